"""How hot loops are compiled, and how they share the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba

T = TypeVar("T")
R = TypeVar("R")

# Everything but the assumption that no value is NaN or infinite.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp", "afn"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop once, cache it on disk, and let it run beside other threads."""
    return numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)


def thread_count() -> int:
    """The cores that this process may use: NUMBA_NUM_THREADS, capped by OMP_NUM_THREADS."""
    cores = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(asked))) if asked.isdigit() else cores


def limit_threads(count: int) -> None:
    """Keep this process, with its numerical libraries, to so many cores."""
    from threadpoolctl import threadpool_limits

    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(count)
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(count)
    threadpool_limits(count)


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map in order over all cores. How the work is split must not depend on their number."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))
