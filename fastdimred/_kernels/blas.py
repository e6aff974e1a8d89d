"""BLAS from inside kernels. Unlike `np.dot`, these accumulate in place, into part of an array.

Matrices are addresses with a leading dimension, in BLAS's column-major terms.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from fastdimred._kernels.jit import allocating_helper

_PLAIN, _TRANSPOSED, _LOWER = ord("N"), ord("T"), ord("L")


def _routine(name: str, n_arguments: int) -> Callable[..., None]:
    # Linked by name, since a kernel that holds an address cannot be cached.
    symbol = f"fastdimred_{name}"
    add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", name))
    routine: Any = types.ExternalFunction(symbol, types.void(*[types.intp] * n_arguments))
    return routine


_dgemm, _dsyrk = _routine("dgemm", 13), _routine("dsyrk", 10)


@allocating_helper
def add_product(
    m: int, n: int, k: int, a: int, lda: int, b: int, ldb: int, c: int, ldc: int, transposed: bool
) -> int:
    """C (m × n) += A·Bᵀ, or AᵀB if `transposed`, summing k terms.

    When A is B, only the lower triangle of C is sure to be updated.
    """
    # Fortran takes every scalar by address. SciPy's BLAS reads either 64 bits there or the first
    # 32, which hold the same number: numba runs on little-endian processors only.
    words = np.empty(6, np.int64)
    words[0], words[1], words[2], words[3], words[4], words[5] = m, n, k, lda, ldb, ldc
    flags = np.empty(3, np.uint8)
    flags[0] = _TRANSPOSED if transposed else _PLAIN
    flags[1] = _PLAIN if transposed else _TRANSPOSED
    flags[2] = _LOWER
    unit = np.empty(1)
    unit[0] = 1.0
    w, f, one = np.intp(words.ctypes.data), np.intp(flags.ctypes.data), np.intp(unit.ctypes.data)
    if a == b and m == n and m > 32:  # below that, the general product is the faster
        _dsyrk(f + 2, f, w, w + 16, one, a, w + 24, one, c, w + 40)
    else:
        _dgemm(f, f + 1, w, w + 8, w + 16, one, a, w + 24, b, w + 32, one, c, w + 40)
    return words[0] + flags[0] + int(unit[0])  # a last use, or numba frees them before the call
