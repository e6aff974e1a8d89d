"""The scatter of a dense X, which is copied tile by tile into float64, for BLAS to multiply."""

import numpy as np

from fastdimred._kernels.blas import add_product
from fastdimred._kernels.jit import Kernel, Thread, helper, reduction, share, unsigned
from fastdimred._kernels.source import Source, copy_column, root_weight, sort_rows
from fastdimred._types import Array, Floats, Indices

MOST_TILE_ROWS, MOST_TILE_COLUMNS = 256, 1024  # enough for BLAS to reach its full rate


@helper
def _load(
    source: Source, shift: Floats, rows: Indices, start: int, stop: int, tile: Floats
) -> None:
    """Overwrite `tile` with these rows and columns of Z, laid out the way X is."""
    own, width = shift[start:stop], stop - start
    by_rows, done = source.column_step <= source.row_step, 0
    if by_rows and source.column_step == 1:
        for i in range(len(rows)):
            line, root = (
                source.values[rows[i] * source.row_step + start :],
                root_weight(source, rows[i]),
            )
            for j in range(len(own)):
                tile[unsigned(i * width + j)] = (line[j] - own[j]) * root
        done = len(own)
    down, across = (width, 1) if by_rows else (1, len(rows))
    for j in range(done, width):
        copy_column(source, shift, rows, start + j, tile, j * across, down)


@reduction
def _add_totals(source: Source, rows: Indices, tile: Floats, sums: Floats, squares: Floats) -> None:
    """Add a tile's weighted column sums and squares."""
    if source.column_step <= source.row_step:
        for i in range(len(rows)):
            line, root = tile[i * len(sums) :], root_weight(source, rows[i])
            for j in range(len(sums)):
                sums[j] += root * line[j]
                squares[j] += line[j] * line[j]
    else:
        for j in range(len(sums)):
            line, total, square = tile[j * len(rows) :], 0.0, 0.0
            for i in range(len(rows)):
                total += root_weight(source, rows[i]) * line[i]
                square += line[i] * line[i]
            sums[j] += total
            squares[j] += square


@Kernel
def scatter(
    thread: Thread, source: Source, labels: Array, tasks: Indices, stripe: int, cross: Floats,
    totals: Floats,
) -> None:  # fmt: skip
    """Add the upper triangle of each row group's ZᵀZ to `cross` (parts, groups or 1, D, D).

    The rest is as in `strips.multiply`, but a task has two ranges of columns, to multiply together.
    """
    by_rows, width = source.column_step <= source.row_step, cross.shape[3]
    order, ends = np.empty(stripe, np.intp), np.empty(totals.shape[1], np.intp)
    tiles = np.empty((2, MOST_TILE_ROWS * min(width, MOST_TILE_COLUMNS)))
    for task in share(thread, len(tasks)):
        part, top, bottom, start, stop, other_start, other_stop = tasks[task]
        left, right = tiles[0], tiles[int(start != other_start)]
        for first in range(top, bottom, stripe):
            for layer in range(max(len(labels), 1)):
                sort_rows(labels, layer, first, min(first + stripe, bottom), order, ends)
                for group in range(len(ends)):
                    shift = source.shift[group % len(source.shift)]
                    for at in range(ends[group - 1] if group else 0, ends[group], MOST_TILE_ROWS):
                        rows = order[at : min(at + MOST_TILE_ROWS, ends[group])]
                        _load(source, shift, rows, start, stop, left)
                        if start != other_start:
                            _load(source, shift, rows, other_start, other_stop, right)
                        m, n, k = stop - start, other_stop - other_start, len(rows)
                        out = cross[part, group % cross.shape[1], other_start, start:]
                        add_product(
                            m, n, k, np.intp(left.ctypes.data), m if by_rows else k,
                            np.intp(right.ctypes.data), n if by_rows else k,
                            np.intp(out.ctypes.data), width, not by_rows,
                        )  # fmt: skip
                        if totals.shape[2] and not other_start:
                            own = totals[part, group]
                            _add_totals(source, rows, left, own[0, start:stop], own[1, start:stop])
