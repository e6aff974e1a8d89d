"""Products with a matrix that is kept in panels, because it is multiplied many times.

`panels` is (strips, room · STRIP), of which each strip's first `size` lines are in use.
"""

import numpy as np

from fastdimred._kernels.jit import Kernel, Thread, helper, share
from fastdimred._kernels.simd import (
    CACHE_LINE,
    FRACTION,
    STRIP,
    Ahead,
    add_products,
    aligned,
    count_products,
)
from fastdimred._kernels.source import Source
from fastdimred._kernels.strips import pack
from fastdimred._types import Floats, Indices


def line_offsets(room: int) -> Indices:
    return np.arange(room + 1) * STRIP


@helper
def multiply_strip(
    panel: Floats, size: int, vectors: Floats, offsets: Indices, out: Floats, k: int
) -> None:
    """Overwrite out[:, k : k + STRIP] with vectors[:, :size] · panel, and fetch the next panel."""
    for m in range(len(out)):
        line = out[m, k:]
        for j in range(STRIP):
            line[j] = 0.0
    pace = (1 << FRACTION) // count_products(len(out))
    add_products(
        panel,
        size,
        vectors,
        0,
        len(out),
        out,
        k,
        Ahead(panel, len(panel), CACHE_LINE, offsets, 0, pace),
    )


@Kernel
def pack_all(thread: Thread, source: Source, rows: Indices, panels: Floats) -> None:
    """Overwrite `panels` with these rows of Z, padded with zeros."""
    for strip in share(thread, len(panels)):
        panel = panels[strip]
        for i in range(len(panel) if strip == len(panels) - 1 else 0):
            panel[i] = 0.0
        pack(source, source.shift[0], rows, strip * STRIP, panel)


@Kernel
def multiply(
    thread: Thread, panels: Floats, offsets: Indices, vectors: Floats, squared: bool, out: Floats
) -> None:
    """Overwrite `out` (vectors, strips · STRIP) with the products, of the squares if `squared`."""
    squares = aligned(panels.shape[1] * squared)
    for strip in share(thread, len(panels)):
        panel = panels[strip]
        for i in range(len(squares)):
            squares[i] = panel[i] * panel[i]
        panel = squares if squared else panel
        multiply_strip(panel, vectors.shape[1], vectors, offsets, out, strip * STRIP)
