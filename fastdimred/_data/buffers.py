"""Work arrays. On large jobs, the first touch of new memory costs as much as the arithmetic."""

from math import prod

import numpy as np

from fastdimred._data import memory
from fastdimred._kernels.jit import Kernel, Thread, share
from fastdimred._types import Floats

HUGE_PAGE = 2**18  # values. NumPy asks the system for such pages, for arrays of two or more
LARGE = HUGE_PAGE // 2
ROOMY = 2**29  # free bytes from which the padding of every such array does not matter


def empty(shape: tuple[int, ...]) -> Floats:
    """A large array gets whole huge pages: one costs as much as sixty of its 512 small ones."""
    size = prod(shape)
    if size < LARGE or memory.for_caches() < ROOMY:
        return np.empty(shape)
    # The first page is left out: earlier arrays have often touched it, which splits it up.
    values = np.empty(size + -size % HUGE_PAGE + 2 * HUGE_PAGE)[HUGE_PAGE:]
    return values[-values.ctypes.data // 8 % HUGE_PAGE :][:size].reshape(shape)


def zeros(shape: tuple[int, ...]) -> Floats:
    """To add to. Reading `np.zeros` before writing it costs a fault for every small page."""
    if prod(shape) < LARGE:
        return np.zeros(shape)
    result = empty(shape)
    _clear(result.reshape(-1), work=result.size)
    return result


@Kernel
def _clear(thread: Thread, values: Floats) -> None:
    """Overwrite a vector with zeros."""
    for i in share(thread, len(values)):
        values[i] = 0.0
