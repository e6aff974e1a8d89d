"""Compile flags for every kernel."""

import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from fastdimred._kernels.cache import KernelCache
from fastdimred._kernels.threads import launch

# Operations below which a launch (up to 50 µs) and compiling the parallel twin do not pay.
PARALLEL_WORK = 200_000

prange: Callable[..., range] = numba.prange
# A parallel loop counts in unsigned integers, which would compile its helpers a second time.
signed: Callable[[Any], int] = np.intp  # type: ignore[assignment]
# Unsigned indices spare numba its check for negative ones, so that loops vectorise.
unsigned: Callable[[Any], int] = np.uintp  # type: ignore[assignment]


def _compile(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    # Only `reduction` may reorder: f * (f * x) must not overflow as (f * f) * x.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, **options}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # numba found no writable cache folder
        compiled._cache = KernelCache(function)
    return compiled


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
        if work < PARALLEL_WORK:
            return self.serial(*arguments)
        return launch(self.parallel, self.serial, *arguments)


# Left to itself, numba would launch threads for every small array expression too.
_ONLY_PRANGE = dict.fromkeys(
    ["comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion"], False
) | {"prange": True}
