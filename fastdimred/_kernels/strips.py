"""X times a few vectors, where BLAS would spend its time waiting for memory and packing X.

Each strip of some rows is packed into a panel in the L1 cache. Five vectors at a time then multiply
it in registers, while later strips are fetched.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._kernels.jit import Kernel, Thread, helper, inlined, share, unsigned
from fastdimred._kernels.simd import (
    CACHE_LINE,
    FRACTION,
    LANES,
    STRIP,
    Ahead,
    add_products,
    aligned,
    count_products,
    pack_line,
    transpose,
)
from fastdimred._kernels.source import Source, copy_column, root_weight, shift_of_row, sort_rows
from fastdimred._types import Array, Floats, Indices

RUN = 64  # rows of a panel, which stays in the L1 cache beside the vectors
AHEAD = 64  # values by which fetching leads along a row: about the latency of memory


@inlined
def _pack_row(
    source: Source,
    values: Array,
    at: int,
    row: int,
    shift: Floats,
    k: int,
    panel: Floats,
    line: int,
) -> None:
    less, root = shift_of_row(source, row), root_weight(source, row)
    pack_line(values, at, shift, k, less, root, panel, line * STRIP)


@helper
def pack(source: Source, shift: Floats, rows: Indices, k: int, panel: Floats) -> None:
    """Overwrite a panel with these rows of the strip from column k, as far as Z goes."""
    if source.column_step == 1 and k + STRIP <= len(shift):
        for i in range(len(rows)):
            _pack_row(
                source, source.values, rows[i] * source.row_step + k, rows[i], shift, k, panel, i
            )
    else:
        for column in range(k, min(k + STRIP, len(shift) + len(source.extra))):
            copy_column(source, shift, rows, column, panel, column - k, STRIP)


class _Work(NamedTuple):
    order: Indices  # a stripe's rows, group after group
    ends: Indices  # of the groups
    offsets: Indices  # for `Ahead`: of those rows and RUN more
    vectors: Floats  # (picked + 2, stripe): the picked columns in that order, √weight, and ones
    transposed: Floats  # a strip of the whole stripe, if X is stored by columns
    panel: Floats
    sums: Floats  # (picked + 2, STRIP), for a last strip that is not full


class _Piece(NamedTuple):
    """A stripe of consecutive rows, and some of its columns."""

    top: int
    height: int
    start: int
    stop: int


@Kernel
def multiply(
    thread: Thread, source: Source, labels: Array, picked: Indices, tasks: Indices, stripe: int,
    cross: Floats, totals: Floats,
) -> None:  # fmt: skip
    """Add Z[:, picked]ᵀ·Z of each row group to `cross` (parts, groups or 1, picked, D).

    Adds sums and squares to `totals` (parts, groups, 2 or 0, D). A task is a part, and the start
    and stop of its rows and its columns. Rows are sorted into groups a `stripe` at a time. When
    every column is picked, only the upper triangle is sure to be filled.
    """
    count = len(picked) + 2
    work = _Work(
        np.empty(stripe, np.intp), np.empty(totals.shape[1], np.intp),
        np.empty(stripe + RUN, np.intp),
        np.empty((count, stripe | CACHE_LINE)),  # an odd number of lines spreads over the cache
        aligned(stripe * STRIP * (source.row_step == 1)), aligned(RUN * STRIP),
        np.zeros((count, STRIP)),
    )  # fmt: skip
    for task in share(thread, len(tasks)):
        part, top, bottom = tasks[task, 0], tasks[task, 1], tasks[task, 2]
        for first in range(top, bottom, stripe):
            piece = _Piece(first, min(stripe, bottom - first), tasks[task, 3], tasks[task, 4])
            for layer in range(max(len(labels), 1)):
                sort_rows(labels, layer, first, first + piece.height, work.order, work.ends)
                _multiply_piece(source, picked, piece, work, cross[part], totals[part])


@inlined
def _multiply_piece(
    source: Source, picked: Indices, piece: _Piece, work: _Work, cross: Floats, totals: Floats
) -> None:
    """X is read in the order in which it is stored: along runs of rows, or down the strips."""
    by_rows, (top, height, start, stop) = source.column_step <= source.row_step, piece
    span, vectors = stop - start if by_rows else STRIP, work.vectors
    for i in range(height + RUN):
        row, within = work.order[i] if i < height else top + i, i % CACHE_LINE
        down = top + i - within + within * source.column_step
        work.offsets[i] = row * source.row_step if by_rows else down
    for left in range(start, stop, span):
        is_whole = left + STRIP <= source.shift.shape[1] and height >= LANES
        transposes = is_whole and source.row_step == 1 and not by_rows
        for i in range(0, height * transposes, LANES):
            i, step = min(i, height - LANES), source.column_step
            transpose(source.values, top + i + left * step, step, work.transposed, i * STRIP)
        group, first = 0, 0
        while first < height:
            while work.ends[group] == first:
                group += 1
            size = work.ends[group] - first
            size = -(-size // -(-size // RUN))  # runs of equal length
            rows, at = work.order[first : first + size], 0 if by_rows else first
            shift, out = source.shift[group % len(source.shift)], cross[group % len(cross)]
            if left == start:
                for m in range(len(picked)):
                    copy_column(source, shift, rows, picked[m], vectors[m], at, 1)
                for i in range(size):
                    vectors[-2, at + i], vectors[-1, at + i] = root_weight(source, rows[i]), 1.0
            for k in range(left, min(left + span, stop), STRIP):
                for i in range(size * transposes):
                    line = (rows[i] - top) * STRIP
                    _pack_row(source, work.transposed, line, rows[i], shift, k, work.panel, i)
                if not transposes:
                    pack(source, shift, rows, k, work.panel)
                _multiply_panel(source, piece, work, first, size, at, k, out, totals[group])
            first += size


@inlined
def _multiply_panel(
    source: Source, piece: _Piece, work: _Work, first: int, size: int, at: int, k: int, out: Floats,
    totals: Floats,
) -> None:  # fmt: skip
    count = min(len(out), k + STRIP) if len(out) == out.shape[1] else len(out)
    # A later strip is fetched meanwhile. After the last one come the next rows.
    if source.column_step <= source.row_step:
        later, gap = k + min(AHEAD, piece.stop - piece.start), CACHE_LINE
        if later >= piece.stop:
            later, first = later - piece.stop + piece.start, first + size
    else:
        later, gap = (k + STRIP) * source.column_step, CACHE_LINE * source.column_step
        if k + STRIP >= piece.stop:
            later = piece.start * source.column_step + piece.height
    done, pace = 0, (1 << FRACTION) // max(count_products(count) + len(totals), 1)
    for stage in range(1 + len(totals)):  # the products, the sums and the squares
        for i in range(size * STRIP if stage == 2 else 0):
            work.panel[unsigned(i)] *= work.panel[unsigned(i)]
        vectors = work.vectors[len(out) + stage - 1 if stage else 0 :]
        to = totals[stage - 1 : stage] if stage else out[:count]
        position = (first << FRACTION) + done * size * pace
        ahead = Ahead(source.values, later, gap, work.offsets, position, pace)
        is_full, done = k + STRIP <= to.shape[1], done + count_products(len(to))
        add_products(
            work.panel, size, vectors, at, len(to), to if is_full else work.sums, k * is_full, ahead
        )
        for m in range(0 if is_full else len(to)):
            for j in range(to.shape[1] - k):
                to[m, k + j] += work.sums[m, j]
                work.sums[m, j] = 0.0
