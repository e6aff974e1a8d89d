"""Compile flags, caching and thread policy for every kernel.

numba owns the threads. BLAS runs single-threaded inside them, because its idle threads spin and
starve a `prange` loop that follows.
"""

import multiprocessing
import os
import threading
import types
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

# Operations below which a launch (up to 50 µs) and compiling the parallel twin do not pay.
PARALLEL_WORK = 200_000

# The size of a matrix from which LAPACK's own threads gain more than their spinning then costs.
THREADED_LAPACK = 1000

Item = TypeVar("Item")
Result = TypeVar("Result")
prange: Callable[..., range] = numba.prange
# A parallel loop counts in unsigned integers, which would compile its helpers a second time.
signed: Callable[[Any], int] = np.intp  # type: ignore[assignment]
# Unsigned indices spare numba its check for negative ones, so that loops vectorise.
unsigned: Callable[[Any], int] = np.uintp  # type: ignore[assignment]
_thread_cap: ContextVar[int | None] = ContextVar("thread_cap", default=None)


def _compile(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    # Only `reduction` may reorder: f * (f * x) must not overflow as (f * f) * x.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # numba found no writable cache folder
        return numba.njit(**options)(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial function for kernels to call. It may not allocate.

    That spares it reference counts, which are atomic: threads that slice one array fight over them.
    """
    return _compile(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper that is called too often to pay for passing its arrays."""
    return _compile(function, _nrt=False, forceinline=True)


def allocating_helper(function: Callable[..., Any]) -> Callable[..., Any]:
    return _compile(function)


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper whose sums may be reordered, so that they vectorise."""
    return _compile(function, _nrt=False, fastmath={"contract", "reassoc"})


class Kernel:
    """A `prange` loop compiled twice: in parallel, and serially for when that is unsafe or slow.

    The loop must write to an array inside a tuple through a helper: the parallel compiler takes
    such a write for dead code.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        twin = types.FunctionType(function.__code__, function.__globals__)
        twin.__qualname__ = f"{function.__qualname__}_parallel"  # options are not in the cache key
        self.__doc__ = function.__doc__
        self.serial = _compile(function)
        self.parallel = _compile(twin, parallel=_ONLY_PRANGE.copy())

    def __call__(self, *arguments: Any, work: float) -> Any:
        """Run the loop; `work` estimates its arithmetic operations."""
        # The workqueue layer aborts when two Python threads launch at once.
        if work < PARALLEL_WORK or thread_count() == 1 or not _process.launch.acquire(False):
            return self.serial(*arguments)
        try:
            if _thread_cap.get() is None:
                return self.parallel(*arguments)
            previous = numba.get_num_threads()
            numba.set_num_threads(min(previous, thread_count()))
            try:
                return self.parallel(*arguments)
            finally:
                numba.set_num_threads(previous)
        finally:
            _process.launch.release()


# Left to itself, numba would launch threads for every small array expression too.
_ONLY_PRANGE = dict.fromkeys(
    ["comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion"], False
) | {"prange": True}


class _Process:
    """What all the Python threads of one process share."""

    def __init__(self, forked: bool) -> None:
        self.forked = forked  # GNU OpenMP kills a forked child at its first launch
        self.launch = threading.Lock()
        self.blas_lock = threading.Lock()
        self.blas_users = 0
        self.blas_limit: Any = None


def _imported_in_forked_child() -> bool:
    with suppress(ValueError):  # no threads were started yet, so none were inherited
        return numba.threading_layer() == "omp" and multiprocessing.parent_process() is not None
    return False


def _after_fork() -> None:
    global _process
    _process = _Process(forked=True)


_process = _Process(forked=_imported_in_forked_child())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count() -> int:
    """How many threads a kernel launched from here may use."""
    if _process.forked:
        return 1
    available: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    cap = _thread_cap.get() or available
    return min(cap, available) if cap > 0 else max(available + 1 + cap, 1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def kernel_threads(n_jobs: int | None = None) -> Iterator[None]:
    """Give the cores to the kernels, at most `n_jobs` of them (negative: as in joblib)."""
    process = _process
    with process.blas_lock:  # the limit is process-wide: first in sets it, last out lifts it
        if process.blas_users == 0:
            process.blas_limit = _blas().limit(limits=1)
        process.blas_users += 1
    token = _thread_cap.set(n_jobs or _thread_cap.get())
    try:
        yield
    finally:
        _thread_cap.reset(token)
        with process.blas_lock:
            process.blas_users -= 1
            if process.blas_users == 0:
                process.blas_limit.restore_original_limits()


@contextmanager
def lapack_threads(size: int) -> Iterator[None]:
    """Within `kernel_threads`, lend the cores to LAPACK, for a matrix that is worth it."""
    process = _process
    lend = size >= THREADED_LAPACK and thread_count() > 1
    with process.blas_lock:
        if lend := lend and process.blas_users == 1:
            process.blas_limit.restore_original_limits()
    try:
        yield
    finally:
        if lend:
            _blas().limit(limits=1)


def in_lanes(work: Callable[[list[Item]], Result], items: list[Item]) -> list[Result]:
    """Share out consecutive items among threads, for work that NumPy does without the GIL."""
    count = min(thread_count(), len(items))
    if count <= 1:
        return [work(items)]

    def lane(number: int) -> Result:
        _thread_cap.set(1)
        return work(items[len(items) * number // count : len(items) * (number + 1) // count])

    with kernel_threads(), ThreadPoolExecutor(count - 1) as pool:
        others = pool.map(lane, range(1, count))
        return [copy_context().run(lane, 0), *others]
