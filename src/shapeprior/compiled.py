"""How hot loops are compiled, and how they share the cores."""

import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, update_wrapper
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Everything but the assumption that no value is NaN or infinite.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp", "afn"}
_PREPARING = threading.Lock()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop once, cache it on disk, and let it run beside other threads."""
    return update_wrapper(_Kernel(function), function)


class _Kernel:
    """Stands in for Numba's function, so that a command which runs no loop never loads Numba."""

    def __init__(self, function: Callable[..., Any]):
        self._function = function
        self._compiled: Any = None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return (self._compiled or self._prepare())(*arguments, **named)

    @property
    def _numba_type_(self) -> Any:
        """What Numba asks for when one kernel calls another."""
        return self._prepare()._numba_type_

    def _prepare(self) -> Any:
        with _PREPARING:
            if self._compiled is None:
                self._compiled = _cached(self._function)
        return self._compiled


def _cached(function: Callable[..., Any]) -> Any:
    import numba

    _announce_compiling()
    compiler = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    try:
        return compiler(function)
    except RuntimeError:  # Numba can write neither beside the package nor in the home folder.
        numba.config.CACHE_DIR = _private_folder()  # type: ignore[attr-defined]
        return compiler(function)


def _private_folder() -> str:
    """A temporary folder that lasts between runs, unless someone else could plant code in it."""
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"shapeprior-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        state = folder.lstat()
        if state.st_uid == os.getuid() and not state.st_mode & 0o077:
            return str(folder)
    return tempfile.mkdtemp(prefix="shapeprior-")


@cache
def _announce_compiling() -> None:
    from numba.core import event

    class Notice(event.Listener):
        given = False

        def on_start(self, started: event.Event) -> None:
            if not self.given and started.data["dispatcher"].py_func.__module__.startswith("shapeprior."):
                self.given = True
                logging.getLogger(__name__).warning("Compiling for this processor; later runs start at once.")

        def on_end(self, ended: event.Event) -> None:
            pass

    event.register("numba:compile", Notice())


def thread_count() -> int:
    """The cores that this process may use, capped by OMP_NUM_THREADS and NUMBA_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    caps = (os.environ.get(variable, "") for variable in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    return max(1, min([cores, *(int(cap) for cap in caps if cap.isdigit())]))


def limit_threads(count: int) -> None:
    """Keep this process to so many cores, and its BLAS to one."""
    from threadpoolctl import threadpool_limits

    os.environ.update(OMP_NUM_THREADS=str(count), OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    threadpool_limits(1)


def serial_blas() -> AbstractContextManager[object]:
    """Keep BLAS to one thread, for work that is made of small products.

    Its threads wait for each other by spinning, which on a busy machine makes such work several times
    slower; and how they split a sum depends on their number.
    """
    return _loaded_blas().limit(limits=1)


@cache
def _loaded_blas() -> Any:
    import scipy.linalg  # noqa: F401 (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map in order over all cores. How the work is split must not depend on their number."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))


def alongside(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """Run `first` in this thread, and `second` beside it if there is another core."""
    if thread_count() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()


def reuse_freed_memory() -> None:
    """Let the C library keep some freed pages. Mapping new ones for each array can double a scan's time."""
    if sys.platform == "linux":
        import ctypes

        trim_threshold, mmap_threshold = -1, -3
        if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
            set_option(trim_threshold, 64 * 2**20)
            set_option(mmap_threshold, 32 * 2**20)
