"""A pass over a dense X, which is copied tile by tile into float64, for BLAS to multiply.

`strips` multiplies instead where it is faster: narrow tiles, and X itself by a few columns.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._kernels import strips
from fastdimred._kernels.blas import add_product
from fastdimred._kernels.jit import (
    Kernel,
    allocating_helper,
    helper,
    prange,
    reduction,
    signed,
    unsigned,
)
from fastdimred._kernels.simd import aligned
from fastdimred._types import Array, Floats, Indices

NARROW = 33, 320  # columns of a scatter for which BLAS spends most of its time packing the tiles


class Source(NamedTuple):
    """[X − shift, extra] · √weight. X is flat with strides, so each dtype compiles only once."""

    values: Array
    row_step: int
    column_step: int
    shift: Floats  # (1 or groups, d)
    extra: Floats  # (further columns, n)
    root_weights: Floats  # (n,), or empty


class Tiling(NamedTuple):
    """How a pass is cut up."""

    tasks: Indices  # each: part, then start and stop of its rows, its columns and its picks
    rows: int  # of a tile
    columns: int
    stripe: int  # rows that are sorted into groups together
    in_strips: int  # how many columns `strips` may take


@helper
def _load(source: Source, group: int, rows: Indices, columns: Indices, tile: Floats) -> None:
    """Overwrite `tile` with the given rows and ascending columns, laid out the way X is."""
    values, row_step, column_step, shifts, extra, root_weights = source
    shift = shifts[group if len(shifts) > 1 else 0]
    height, width = len(rows), len(columns)
    stored = width  # how many of the columns are in X
    while stored and columns[stored - 1] >= len(shift):
        stored -= 1
    by_rows = column_step <= row_step
    if by_rows:
        first = columns[0] if stored else 0
        run = column_step == 1 and stored > 0 and columns[stored - 1] - first == stored - 1
        for i in range(height):
            at, to = unsigned(rows[i] * row_step), unsigned(i * width)
            if run:
                for j in range(unsigned(stored)):
                    column = unsigned(first) + j
                    tile[to + j] = values[at + column] - shift[column]
            else:
                for j in range(unsigned(stored)):
                    column = unsigned(columns[j])
                    tile[to + j] = values[at + column * unsigned(column_step)] - shift[column]
    else:
        run = row_step == 1 and rows[height - 1] - rows[0] == height - 1
        for c in range(stored):
            at, to = unsigned(columns[c] * column_step), unsigned(c * height)
            offset = shift[columns[c]]
            if run:
                at += unsigned(rows[0])
                for j in range(unsigned(height)):
                    tile[to + j] = values[at + j] - offset
            else:
                for j in range(unsigned(height)):
                    tile[to + j] = values[at + unsigned(rows[j] * row_step)] - offset
    down, across = (width, 1) if by_rows else (1, height)
    for c in range(stored, width):
        for i in range(height):
            tile[i * down + c * across] = extra[columns[c] - len(shift), rows[i]]
    if len(root_weights):
        _weigh(root_weights, rows, width, by_rows, tile)


@helper
def _weigh(root_weights: Floats, rows: Indices, width: int, by_rows: bool, tile: Floats) -> None:
    height = len(rows)
    for outer in range(height if by_rows else width):
        if by_rows:
            line, weight = tile[outer * width :], root_weights[rows[outer]]
            for j in range(width):
                line[j] *= weight
        else:
            line = tile[outer * height :]
            for i in range(height):
                line[i] *= root_weights[rows[i]]


@reduction
def _add_totals(
    tile: Floats, height: int, by_rows: bool, roots: Floats, sums: Floats, squares: Floats
) -> None:
    """Add a tile's weighted column sums and squares; `roots` are its rows' √weights."""
    width = len(sums)
    if by_rows:
        for i in range(height):
            line, root = tile[i * width :], roots[i]
            for j in range(width):
                sums[j] += root * line[j]
                squares[j] += line[j] * line[j]
    else:
        for j in range(width):
            line, total, square = tile[j * height :], 0.0, 0.0
            for i in range(height):
                total += roots[i] * line[i]
                square += line[i] * line[i]
            sums[j] += total
            squares[j] += square


@helper
def _sort_rows(
    labels: Array, layer: int, start: int, stop: int, order: Indices, ends: Indices
) -> None:
    """Overwrite `order` with rows start to stop, group after group; `ends` with where each ends."""
    if not len(labels):
        for i in range(stop - start):
            order[i] = start + i
        ends[0] = stop - start
        return
    for group in range(len(ends)):
        ends[group] = 0
    for row in range(start, stop):
        ends[labels[layer, row]] += 1
    position = 0
    for group in range(len(ends)):
        position, ends[group] = position + ends[group], position
    for row in range(start, stop):
        order[ends[labels[layer, row]]] = row
        ends[labels[layer, row]] += 1


@helper
def _root_weights(source: Source, rows: Indices, roots: Floats) -> None:
    for i in range(len(rows)):
        roots[i] = source.root_weights[rows[i]] if len(source.root_weights) else 1.0


@helper
def _as_vectors(picks: Floats, width: int, by_rows: bool, roots: Floats, vectors: Floats) -> None:
    """Overwrite `vectors` (rows, width + 1) with the fully weighted picks, then the weights."""
    down, across = (width, 1) if by_rows else (1, len(vectors))
    for i in range(len(vectors)):
        for m in range(width):
            vectors[i, m] = picks[i * down + m * across] * roots[i]
        vectors[i, width] = roots[i] * roots[i]


@Kernel
def accumulate(
    source: Source,
    labels: Array,
    columns: Indices,
    picked: Indices,
    tiling: Tiling,
    cross: Floats,
    totals: Floats,
) -> None:
    """Add Z[:, picked]ᵀ·Z of each row group to `cross` (parts, groups or 1, picked, D).

    Adds sums and squares to `totals` (parts, groups, 2 or 0, D). When every column is picked, only
    the upper triangle is sure to be filled.
    """
    for task in prange(len(tiling.tasks)):
        part = tiling.tasks[task, 0]
        _accumulate(
            source, labels, columns, picked, tiling, signed(task), cross[part], totals[part]
        )


@allocating_helper
def _accumulate(
    source: Source,
    labels: Array,
    columns: Indices,
    picked: Indices,
    tiling: Tiling,
    task: int,
    cross: Floats,
    totals: Floats,
) -> None:
    """One task. Columns before `tiled` go to `strips` in place, and the others through tiles."""
    by_rows = source.column_step <= source.row_step
    tasks, tile_rows, tile_columns, stripe_rows, in_strips = tiling
    _, row_start, row_stop, start, stop, pick_start, pick_stop = tasks[task]
    picks, with_totals = picked[pick_start:pick_stop], totals.shape[1] > 0 and pick_start == 0
    diagonal = len(picked) == len(columns) and start == pick_start
    right = np.zeros(tile_rows * len(picks) + strips.STRIP)
    left = right if diagonal else np.zeros(tile_rows * tile_columns + strips.STRIP)
    narrow = by_rows and len(picked) == len(columns) and NARROW[0] <= len(columns) <= NARROW[1]
    roots = np.empty(tile_rows)
    order, ends = np.empty(stripe_rows, np.intp), np.empty(len(totals), np.intp)
    stripped = start + max(min(stop, in_strips) - start, 0) // strips.STRIP * strips.STRIP
    held = stripe_rows * (stripped > start)
    vectors, buffer = np.empty((held, len(picks) + 1)), aligned(held * strips.STRIP)
    for stripe in range(row_start, row_stop, stripe_rows):
        count = min(stripe_rows, row_stop - stripe)
        tiled = stripped if count >= strips.LANES else start
        for layer in range(max(len(labels), 1)):
            _sort_rows(labels, layer, stripe, stripe + count, order, ends)
            group, done = 0, 0
            while group < len(ends):
                rows = order[done : min(done + tile_rows, ends[group])]
                height = len(rows)
                if height == 0:
                    group += 1
                    continue
                _load(source, group, rows, picks, right)
                _root_weights(source, rows, roots)
                if tiled > start:
                    _as_vectors(right, len(picks), by_rows, roots, vectors[done : done + height])
                done += height
                for first in range(tiled, stop, tile_columns):
                    last = min(first + tile_columns, stop)
                    if not diagonal:
                        _load(source, group, rows, columns[first:last], left)
                    out = cross[group % len(cross), pick_start:, first:]
                    if narrow:
                        factors = right[: height * len(picks)].reshape(height, len(picks))
                        strips.add_tile_product(factors, left, last - first, diagonal, out)
                    elif len(picks):
                        add_product(
                            last - first, len(picks), height,
                            np.intp(left.ctypes.data), last - first if by_rows else height,
                            np.intp(right.ctypes.data), len(picks) if by_rows else height,
                            np.intp(out.ctypes.data), len(columns), not by_rows,
                        )  # fmt: skip
                    if with_totals:
                        sums, squares = totals[group, 0, first:last], totals[group, 1, first:last]
                        _add_totals(left, height, by_rows, roots, sums, squares)
            if tiled > start:
                for i in range(count):
                    order[i] -= stripe
                lines = strips.Lines(
                    source.values, stripe * source.row_step, count, source.row_step,
                    source.column_step, source.shift, False,
                )  # fmt: skip
                strips.add_products(
                    lines, start, tiled, order, ends, vectors, cross, totals, buffer
                )
