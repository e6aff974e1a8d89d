"""How a pass over a large dense array is cut up for the kernels.

The rows are divided into parts, each with its own partial result, which are added up at the end.
"""

from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastdimred._data import memory
from fastdimred._data.buffers import zeros
from fastdimred._data.matrix import Products, Request
from fastdimred._kernels import strips, tiles
from fastdimred._kernels.strips import LANES, MOST_VECTORS, STRIP
from fastdimred._kernels.threads import in_threads, thread_count
from fastdimred._types import Array, Floats, Indices

PARTS_VALUES = 2**22  # that the partial results may hold together: 32 MB
ROUND_WORK = 1e11  # operations between Ctrl-C's turns: under a second
MAX_PARTS = 64
PART_WORK = 2e7  # operations that make a part worth its partial result
# Tiles of 256 kB to 512 kB stay in the L2 cache; they are long in the direction that X is stored.
TILE_BY_ROWS, TILE_BY_COLUMNS = (104, 384), (512, 64)
SCATTER_TILE = 256, 1024
# Bytes less their midpoint are at most 128, so 1,024 of their products add up exactly in float32.
BYTE_ROWS = 1024
BYTE_LEAST_WIDTH = 200  # below it, converting costs more than float32's double rate saves


def is_readable(values: Array) -> bool:
    dtype = values.dtype
    known = dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")
    return known and all(step >= 0 and step % dtype.itemsize == 0 for step in values.strides)


def products(values: Array, request: Request) -> Products:
    groups, n = request.groups, values.shape[0]
    source = _source(values, request)
    columns = np.arange(values.shape[1] + len(request.extra))
    picked = columns if request.picked is None else request.picked
    shape = 1 if request.pooled else groups.size, len(picked), len(columns)
    work = 2.0 * n * max(len(groups.labels), 1) * len(columns) * (len(picked) + 8)
    # Parts depend on the shape and the budget alone, so sums round alike for any number of threads.
    size = int(np.prod(shape)) + 2 * groups.size * len(columns) * request.totals
    affordable = min(max(PARTS_VALUES, n * len(columns) // 16), memory.for_caches() / 8) // max(
        size, 1
    )
    parts = int(max(min(MAX_PARTS, affordable, work // PART_WORK, n // 1024), 1))
    parts = 1 << parts.bit_length() - 1
    tiling = _tiling(source, shape, groups.size, parts)

    tile_values = tiling.rows * (tiling.columns + min(len(picked), SCATTER_TILE[1]))
    tile_values += tiling.stripe * (len(picked) + STRIP + 2) * (tiling.in_strips > 0)
    threads = min(thread_count(), len(tiling.tasks))
    memory.require(8.0 * ((parts + (parts > 1)) * size + threads * tile_values))
    cross = zeros((parts, *shape))
    totals = zeros((parts, groups.size, 2 * request.totals, len(columns)))
    rounds, (start, stop) = int(work // ROUND_WORK) + 1, tiling.tasks[:, 1:3].T.copy()
    for done in range(rounds):
        tiling.tasks[:, 1] = start + (stop - start) * done // rounds
        tiling.tasks[:, 2] = start + (stop - start) * (done + 1) // rounds
        tiles.accumulate(source, groups.labels, columns, picked, tiling, cross, totals, work=work)
    cross, totals = (each[0] if parts == 1 else each.sum(axis=0) for each in (cross, totals))
    if len(picked) == len(columns):
        mirror_upper(cross)
    totals = totals if request.totals else np.zeros((groups.size, 2, len(columns)))
    return Products(cross, *totals.swapaxes(0, 1))


def suits_projection(values: Array, width: int) -> bool:
    roomy = len(values) >= STRIP and values.shape[1] >= LANES and 0 < width <= MOST_VECTORS
    return roomy and is_readable(values) and values.itemsize in values.strides


def project(values: Array, shift: Floats, right: Floats) -> Floats:
    """(X − shift) · right"""
    flat, row_step, column_step = _flatten(values)
    columns = strips.Lines(flat, 0, len(right), column_step, row_step, shift[None].copy(), True)
    out = np.empty((len(values), right.shape[1]))
    strips.project(
        columns, np.require(right, float, ["C", "W"]), out, thread_count(), work=values.size
    )
    return out


def _flatten(values: Array) -> tuple[Array, int, int]:
    """With its steps between rows and between columns, so that each dtype compiles only once."""
    (n, d), size = values.shape, values.itemsize
    values = values.view(np.uint8) if values.dtype == bool else values
    row_step, column_step = (step // size for step in values.strides)
    span = (n - 1) * row_step + (d - 1) * column_step + 1
    return as_strided(values, (span,), (size,), writeable=False), row_step, column_step


def _source(values: Array, request: Request) -> tiles.Source:
    weights = request.groups.weights
    roots = np.empty(0) if weights is None else np.sqrt(weights)
    shift = np.ascontiguousarray(request.shift)
    return tiles.Source(*_flatten(values), shift, request.extra, roots)


def _tiling(
    source: tiles.Source, shape: tuple[int, int, int], n_groups: int, parts: int
) -> tiles.Tiling:
    """Cut each part's rows into panels of columns, enough of them to keep every thread busy."""
    (_, n_picked, width), n_rows, in_strips = shape, source.extra.shape[1], 0
    wanted = -(-thread_count() // parts)
    if n_picked == width:
        rows, widest = SCATTER_TILE
        panels = max(-(-width // widest), 1 if wanted == 1 else min(wanted + 2, -(-width // 128)))
        columns = -(-width // panels)
        cuts = list(pairwise([*range(0, width, columns), width]))
        pieces = [(*left, *right) for i, left in enumerate(cuts) for right in cuts[: i + 1]]
    else:
        if n_picked <= MOST_VECTORS and 1 in (source.row_step, source.column_step):
            in_strips = source.shift.shape[1]
        by_rows = in_strips or source.column_step <= source.row_step
        rows, columns = TILE_BY_ROWS if by_rows else TILE_BY_COLUMNS
        step = -(-width // (wanted * STRIP)) * STRIP
        pieces = [(start, min(start + step, width), 0, n_picked) for start in range(0, width, step)]
    # A thread takes consecutive tasks; dealing them out in turn evens out the large and the small.
    pieces = [piece for turn in range(wanted) for piece in pieces[turn::wanted]]
    tasks = [
        (part, n_rows * part // parts, n_rows * (part + 1) // parts, *piece)
        for part in range(parts)
        for piece in pieces
    ]
    return tiles.Tiling(np.array(tasks), rows, columns, min(rows * n_groups, n_rows), in_strips)


def mirror_upper(matrices: Floats) -> None:
    """Copy the upper triangles of (count, D, D) onto the lower ones, in cache-sized blocks."""
    size, step = matrices.shape[-1], 128
    below = np.tri(min(step, size), k=-1, dtype=bool)
    for start in range(0, size, step):
        band, rest = slice(start, start + step), slice(start + step, None)
        matrices[:, rest, band] = matrices[:, band, rest].swapaxes(1, 2)
        corner = matrices[:, band, band]
        np.copyto(corner, corner.swapaxes(1, 2), where=below[: size - start, : size - start])


def suits_bytes(values: Array, request: Request) -> bool:
    """Whether this is a scatter of bytes, such as pixels, that float32 can compute exactly."""
    plain = request.picked is None and not len(request.extra) and request.groups.weights is None
    whole = plain and np.array_equal(request.shift, request.shift.round())
    return whole and values.itemsize == 1 and values.shape[1] >= BYTE_LEAST_WIDTH


def byte_products(values: Array, request: Request) -> Products:
    """Every number on the way is an integer that its type holds exactly."""
    (n, d), count = values.shape, request.groups.size
    middle, members = np.float32(128 * (values.dtype.kind == "u")), request.groups.members(n)
    outputs = 1 if request.pooled else count

    def summarise(blocks: list[tuple[int, Indices]]) -> Products:
        cross, (sums, squares) = zeros((outputs, d, d)), np.zeros((2, count, d))
        for group, rows in blocks:
            tile = values[rows] - middle
            product = tile.T @ tile
            cross[group % outputs] += product
            sums[group] += np.ones(len(rows), np.float32) @ tile
            squares[group] += product.diagonal()
        return Products(cross, sums, squares)

    blocks = [
        (group, rows[start : start + BYTE_ROWS])
        for group, rows in enumerate(members)
        for start in range(0, len(rows), BYTE_ROWS)
    ]
    size = 8 * d * ((2 * outputs + 1) * d + BYTE_ROWS)  # of a thread
    memory.require(size)
    cross, sums, squares = reduce(
        Products.merge, in_threads(summarise, blocks, memory.for_caches() / size)
    )
    change = np.broadcast_to(middle - request.shift, sums.shape)
    shifted = sums + change * np.array([[len(rows)] for rows in members])
    for output in range(outputs):
        groups = slice(output, None, outputs)
        cross[output] += change[groups].T @ shifted[groups] + sums[groups].T @ change[groups]
    return Products(cross, shifted, squares + change * (sums + shifted))
