"""Where cases run: in this process, in local processes, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from typing import TypeVar

from shapeprior.compiled import limit_threads, thread_count
from shapeprior.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

# What a worker needs: the libraries, and a multiple of the largest scan's size on disk.
_BASE_MEMORY, _MEMORY_PER_FILE_BYTE = 400e6, 16
_LARGEST_GROUP, _GROUP_SECONDS = 6, 0.4


@dataclass(frozen=True)
class Pool:
    """An executor, how many calls it may be given ahead, and the errors that mean a dead worker.

    A cluster spends milliseconds on each call, so given the number of its `threads`, items go in groups.
    """

    executor: Executor
    window: int
    deaths: tuple[type[BaseException], ...] = (BrokenExecutor,)
    threads: int = 0


Opener = Callable[[], AbstractContextManager[Pool]]


def choose_workers(jobs: int | None, scheduler: str | None, cases: int, largest_bytes: int) -> Opener:
    if scheduler is not None:
        return partial(_cluster, scheduler)
    if jobs == 1:
        return _this_process
    if jobs is None:
        import psutil

        fitting = psutil.virtual_memory().available // (_BASE_MEMORY + _MEMORY_PER_FILE_BYTE * largest_bytes)
        jobs = min(thread_count(), int(fitting))
    return partial(_local_processes, max(1, min(jobs, cases)))


def completed(
    function: Callable[[T], R], items: Sequence[T], opener: Opener
) -> Generator[tuple[T, R | None], None, None]:
    """Each item with its result, as they finish; None where it killed its worker.

    A death takes innocent items with it, so each item that was lost gets one more try, alone.
    """
    waiting, suspects = deque(items), deque[T]()
    while waiting or suspects:
        with opener() as pool:
            alone = bool(suspects)
            queue, pool = (suspects, replace(pool, window=1, threads=0)) if alone else (waiting, pool)
            for group, future in _until_a_death(partial(_for_a_moment, function), queue, pool):
                if not isinstance(future.exception(), pool.deaths):
                    yield from zip(group, future.result(), strict=False)
                    queue.extend(group[len(future.result()) :])
                elif alone:
                    yield group[0], None
                else:
                    suspects.extend(group)


def _for_a_moment(function: Callable[[T], R], group: list[T]) -> list[R]:
    """The results of the first items; slow ones come back singly, so that a kill loses little."""
    deadline, results = time.monotonic() + _GROUP_SECONDS, []
    for item in group:
        results.append(function(item))
        if time.monotonic() > deadline:
            break
    return results


def _until_a_death(
    function: Callable[[list[T]], R], queue: deque[T], pool: Pool
) -> Iterator[tuple[list[T], Future[R]]]:
    running: dict[Future[R], list[T]] = {}
    healthy = True
    while running or (queue and healthy):
        try:
            while queue and healthy and len(running) < pool.window:
                # Groups shrink towards the end, so that all workers finish together.
                size = min(_LARGEST_GROUP, 1 + len(queue) // (4 * pool.threads)) if pool.threads else 1
                future = pool.executor.submit(function, list(islice(queue, size)))
                running[future] = [queue.popleft() for _ in range(size)]
        except BrokenExecutor:
            healthy = False
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            healthy &= not isinstance(future.exception(), pool.deaths)
            yield running.pop(future), future


class _Immediate(Executor):
    def submit(self, function: Callable[..., R], /, *args: object, **kwargs: object) -> Future[R]:
        future: Future[R] = Future()
        future.set_result(function(*args, **kwargs))
        return future


@contextmanager
def _this_process() -> Iterator[Pool]:
    yield Pool(_Immediate(), window=1)


@contextmanager
def _local_processes(count: int) -> Iterator[Pool]:
    lifeline, our_end = multiprocessing.Pipe(duplex=False)
    setup = max(1, thread_count() // count), lifeline, our_end
    executor: Executor
    if sys.platform == "linux" and threading.active_count() == 1:
        # Forked workers are ready at once, but forking is safe only on Linux and without other threads.
        executor = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_worker, setup)
    else:
        import loky  # Unlike Python's own fresh workers, these do not run the user's script again.

        executor = loky.ProcessPoolExecutor(count, initializer=_start_worker, initargs=setup)
    with executor, lifeline, our_end:
        yield Pool(executor, window=2 * count)
        executor.shutdown()


def _start_worker(threads: int, lifeline: Connection, parents_end: Connection) -> None:
    """Leave Ctrl-C to the parent, and end as soon as it lets go of the lifeline, even by being killed."""

    def leave_with_parent() -> None:
        multiprocessing.connection.wait([lifeline])
        os._exit(0)

    parents_end.close()
    threading.Thread(target=leave_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    limit_threads(threads)


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError as error:
        raise InputError("a cluster needs Dask; install shapeprior with its extra [cluster]") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers; start `dask scheduler` and give its address"
        ) from error
    with client:
        threads = sum(client.nthreads().values())
        if not threads:
            logging.getLogger(__name__).warning("Waiting for workers to join %s.", address)
        try:
            yield Pool(client.get_executor(pure=False), 1000, deaths=(KilledWorker,), threads=max(threads, 1))
        except (CancelledError, CommClosedError) as error:
            raise InputError(
                f"{address}: the scheduler went away; restart it, and run this again to resume"
            ) from error
        except ImportError as error:
            raise InputError(f"{address}: {error}; install shapeprior on all of the cluster") from error
