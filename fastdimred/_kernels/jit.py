"""Compile flags for every kernel."""

import types
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from fastdimred._kernels import team
from fastdimred._kernels.cache import cached
from fastdimred._kernels.deferred import Deferred
from fastdimred._kernels.threads import launch

PARALLEL_WORK = 200_000  # operations, below which starting the threads (up to 50 µs) does not pay

Thread = tuple[int, int]  # its number, and how many run the kernel
# Unsigned indices spare numba its check for negative ones, so that loops vectorise.
unsigned: Callable[[Any], int] = np.uintp  # type: ignore[assignment]


def _compile(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    # Only `reduction` may reorder: f * (f * x) must not overflow as (f * f) * x.
    usual: Any = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"contract"},
        "no_cfunc_wrapper": True,
    }
    compiled: Any = numba.njit(**usual | options)(function)
    return compiled


def _included(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    compiled: Any = _compile(function, pipeline_class=Deferred, no_cpython_wrapper=True, **options)
    for_types = compiled.get_call_template  # it would compile again for each constant argument
    compiled.get_call_template = lambda kinds, named: for_types(
        list(map(numba.types.unliteral, kinds)), named
    )
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only compiled code can call. It may not allocate.

    That spares it reference counts, which are atomic: threads that slice one array fight over them.
    """
    return _included(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper that is called too often to pay for passing its arrays."""
    return _included(function, _nrt=False, forceinline=True)


def allocating_helper(function: Callable[..., Any]) -> Callable[..., Any]:
    return _included(function)


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper whose sums may be reordered, so that they vectorise."""
    return _included(function, _nrt=False, fastmath={"contract", "reassoc"})


def serial(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and that runs on its thread alone."""
    return cached(_compile(function), function)


@inlined
def share(thread: Thread, count: int) -> range:
    """This thread's part of range(count)."""
    return range(count * thread[0] // thread[1], count * (thread[0] + 1) // thread[1])


def _entry(address: int, count: int, *arguments: Any) -> None:
    if run(kernel, address, count, arguments):  # type: ignore[name-defined]  # noqa: F821
        raise MemoryError  # kernels raise nothing else


class Kernel:
    """A loop that each thread runs on its `share` of the tasks. It returns nothing.

    Its first parameter is the `Thread`, which callers leave out.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        kernel = _included(function)
        names = {"__name__": function.__module__, "run": team.run, "kernel": kernel}
        entry = types.FunctionType(_entry.__code__, names)
        entry.__qualname__ = f"{function.__qualname__}_entry"  # its symbol must be unique
        self.__doc__, self._entry = function.__doc__, cached(_compile(entry), function)

    def __call__(self, *arguments: Any, work: float) -> None:
        """Run the loop; `work` estimates its arithmetic operations."""
        if work < PARALLEL_WORK:
            self._entry(0, 1, *arguments)
        else:
            launch(self._entry, arguments)
