"""How a pass over a large dense array is cut up for the kernels.

The rows are divided into parts, each with its own partial result, which are added up at the end.
"""

from functools import reduce
from itertools import pairwise

import numpy as np

from fastdimred._data import memory
from fastdimred._data.buffers import zeros
from fastdimred._data.matrix import Products, Request
from fastdimred._data.rows import RowGroups
from fastdimred._kernels import strips, tiles
from fastdimred._kernels.simd import LANES, STRIP
from fastdimred._kernels.source import Source
from fastdimred._kernels.threads import in_threads, thread_count
from fastdimred._types import Array, Floats, Indices

PARTS_VALUES = 2**22  # that the partial results may hold together: 32 MB
ROUND_WORK = 1e11  # operations between Ctrl-C's turns: under a second
MAX_PARTS = 64
PART_WORK = 2e7  # operations that make a part worth its partial result
# Columns of a scatter, up to which BLAS spends much of its time packing the tiles. That counts for
# more on AVX-512, which multiplies faster.
NARROW = 320 if LANES == 8 else 32
# Bytes less their midpoint are at most 128, so 1,024 of their products add up exactly in float32.
BYTE_ROWS = 1024
BYTE_LEAST_WIDTH = 200  # below it, converting costs more than float32's double rate saves


def project(values: Array, shift: Floats, right: Floats) -> Floats:
    """(X − shift) · right, which is a pass over Xᵀ."""
    n, vectors = len(values), np.ascontiguousarray(right.T)
    picked = n + np.arange(len(vectors))
    request = Request(RowGroups.single(), np.zeros((1, n)), vectors, picked, totals=False)
    return products(values.T, request, shift).cross[0, :, :n].T


def products(values: Array, request: Request, row_shift: Floats | None = None) -> Products:
    groups, n, width = request.groups, values.shape[0], values.shape[1] + len(request.extra)
    picked = np.arange(width) if request.picked is None else request.picked
    shape = 1 if request.pooled else groups.size, len(picked), width
    work = 2.0 * n * max(len(groups.labels), 1) * width * (len(picked) + 8)
    # Parts depend on the shape and the budget alone, so sums round alike for any number of threads.
    size = int(np.prod(shape)) + 2 * groups.size * width * request.totals
    is_scatter = len(picked) == width  # any other pass is bound by memory, which the parts add to
    affordable = max(PARTS_VALUES, n * width / 16) if is_scatter else n * width / 64
    affordable = min(affordable, memory.for_caches() / 8) // max(size, 1)
    parts = int(max(min(MAX_PARTS, affordable, work // PART_WORK, n // 1024), 1))
    parts = 1 << parts.bit_length() - 1

    # Each part's columns are cut into enough pieces to keep every thread busy.
    wanted = -(-thread_count() // parts)
    if is_scatter and not STRIP <= width <= NARROW:
        kernel, arguments, pieces = tiles.scatter, [], _pairs_of_tiles(width, wanted)
        stripe = min(tiles.MOST_TILE_ROWS * groups.size, n)
        scratch = 2 * tiles.MOST_TILE_ROWS * min(width, tiles.MOST_TILE_COLUMNS) + stripe
    else:
        kernel, arguments = strips.multiply, [picked]
        pieces = _cuts(width, -(-width // (wanted * STRIP)) * STRIP)
        stripe = min(strips.RUN * max(groups.size, 8), n)
        scratch = (stripe + 2 * STRIP) * (len(picked) + 3) + strips.RUN * STRIP
    # A thread takes consecutive tasks; dealing them out in turn evens out the large and the small.
    pieces = [piece for turn in range(wanted) for piece in pieces[turn::wanted]]
    tasks = np.array(
        [
            (p, n * p // parts, n * (p + 1) // parts, *piece)
            for p in range(parts)
            for piece in pieces
        ]
    )

    memory.require(8.0 * ((parts + (parts > 1)) * size + thread_count() * scratch))
    cross = zeros((parts, *shape))
    totals = zeros((parts, groups.size, 2 * request.totals, width))
    source = Source.of(values, request.shift, request.extra, groups.weights)
    if row_shift is not None:
        source = source._replace(row_shift=np.array(row_shift, float))
    rounds, (start, stop) = int(work // ROUND_WORK) + 1, tasks[:, 1:3].T.copy()
    for done in range(rounds):
        tasks[:, 1] = start + (stop - start) * done // rounds
        tasks[:, 2] = start + (stop - start) * (done + 1) // rounds
        kernel(source, groups.labels, *arguments, tasks, stripe, cross, totals, work=work)
    cross, totals = (each[0] if parts == 1 else each.sum(axis=0) for each in (cross, totals))
    if is_scatter:
        mirror_upper(cross)
    totals = totals if request.totals else np.zeros((groups.size, 2, width))
    return Products(cross, *totals.swapaxes(0, 1))


def _cuts(width: int, step: int) -> list[tuple[int, ...]]:
    return list(pairwise([*range(0, width, step), width]))


def _pairs_of_tiles(width: int, wanted: int) -> list[tuple[int, ...]]:
    count = 1 if wanted == 1 else min(wanted + 2, -(-width // 128))
    cuts = _cuts(width, -(-width // max(-(-width // tiles.MOST_TILE_COLUMNS), count)))
    return [(*left, *right) for i, left in enumerate(cuts) for right in cuts[: i + 1]]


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
