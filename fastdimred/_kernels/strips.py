"""X times a few vectors, with X read once and in place, whatever its dtype and order.

BLAS wants a shifted float64 copy, and waits for memory when it has few vectors. Here five products
at a time stay in registers while later strips of X are fetched.
"""

from typing import Any, NamedTuple

import numpy as np

from fastdimred._kernels.jit import (
    Kernel,
    allocating_helper,
    helper,
    inlined,
    prange,
    signed,
    unsigned,
)
from fastdimred._kernels.simd import (
    LANES,
    REGISTERS,
    add_to,
    aligned,
    load,
    multiply,
    multiply_add,
    prefetch,
    spread,
    subtract,
    transpose,
)
from fastdimred._types import Array, Floats, Indices

STRIP = REGISTERS * LANES
VECTORS = 5  # that multiply a strip together
MOST_VECTORS = 64  # beyond these, copying X is a small part of the work, and BLAS is as fast
L1_LINES = 52  # lines that are summed at once: they stay in the L1 cache beside the vectors
AHEAD = 64  # values by which fetching leads along a line: about the latency of memory
PROJECTED_ROWS, PROJECTED_COLUMNS = 512, 4 * L1_LINES  # of X at once, which stay in the L2 cache


class Lines(NamedTuple):
    """Z[i, k] = values[at + i · line_step + k · step] − shift, for i < size. One step is 1."""

    values: Array
    at: int
    size: int  # at least LANES
    line_step: int
    step: int
    shifts: Floats  # (1 or groups, k); or (1, i) if `shift_by_line`
    shift_by_line: bool


class _Strip(NamedTuple):
    """Line i starts at values[at + i · step]."""

    values: Array
    at: int
    step: int


@inlined
def _fetch(z: Lines, k: int, i: int) -> None:
    """Ask for line i's share of a later strip."""
    if z.step == 1:
        prefetch(z.values, z.at + i * z.line_step + k + AHEAD, LANES)
    else:
        lane = i & LANES - 1
        prefetch(z.values, z.at + i - lane + (k + STRIP + lane) * z.step, LANES * z.step)


@inlined
def _centred(z: Lines, strip: _Strip, i: int, shift: Any) -> Any:
    values = load(strip.values, strip.at + i * strip.step, LANES)
    return subtract(values, spread(z.shifts[0, unsigned(i)]) if z.shift_by_line else shift)


@inlined
def _add_run(
    z: Lines, strip: _Strip, k: int, group: int, lines: Indices, vectors: Floats, out: Floats,
    totals: Floats,
) -> None:  # fmt: skip
    zero = shift = spread(0.0)
    if not z.shift_by_line:
        shift = load(z.shifts[group % len(z.shifts)], k, LANES)
    # Memory must never idle, so the fetches are spread evenly over all the loops.
    fetched, pace = 0, 2**16 // max((len(out) + VECTORS - 1) // VECTORS + len(totals) // 2, 1)
    for m in range(0, len(out), VECTORS):
        a = b = c = d = e = zero
        for q in range(m, min(m + VECTORS, len(out))):
            prefetch(out[q], k + STRIP, LANES)
        last = len(out) - 1  # it stands in for the vectors beyond it
        m0, m1, m2 = unsigned(m), unsigned(min(m + 1, last)), unsigned(min(m + 2, last))
        m3, m4 = unsigned(min(m + 3, last)), unsigned(min(m + 4, last))
        for i in range(len(lines)):
            _fetch(z, k, lines[unsigned(fetched >> 16)])
            fetched += pace
            x, v = _centred(z, strip, lines[i], shift), vectors[i]
            a, b = multiply_add(x, spread(v[m0]), a), multiply_add(x, spread(v[m1]), b)
            c, d = multiply_add(x, spread(v[m2]), c), multiply_add(x, spread(v[m3]), d)
            e = multiply_add(x, spread(v[m4]), e)
        for q, total in enumerate((a, b, c, d, e), m):
            if q < len(out):
                add_to(out[q], k, LANES, total)
    if len(totals):
        sums = squares = zero
        for i in range(len(lines)):
            _fetch(z, k, lines[unsigned(fetched >> 16)])
            fetched += pace
            x, weight = _centred(z, strip, lines[i], shift), spread(vectors[i, len(out)])
            sums = multiply_add(x, weight, sums)
            squares = multiply_add(multiply(x, weight), x, squares)
        add_to(totals[0], k, LANES, sums)
        add_to(totals[1], k, LANES, squares)


@helper
def add_products(
    z: Lines, start: int, stop: int, order: Indices, ends: Indices, vectors: Floats, out: Floats,
    totals: Floats, buffer: Floats,
) -> None:  # fmt: skip
    """out[group, m, k] += Σ vectors[p, m] · Z[order[p], k], over each group's positions p.

    k runs from `start` to `stop`, a multiple of STRIP apart; each group's p stop at its `ends`.
    `totals` (groups, 2 or 0, k) gains Σ w·Z and Σ w·Z², where w is the vector after the last.
    """
    width = max(stop - start, 1) if z.step == 1 else STRIP
    for left in range(start, stop, width):
        for i in range(0, z.size * (z.step != 1), LANES):
            i = min(i, z.size - LANES)
            transpose(z.values, z.at + i + left * z.step, z.step, buffer, i * STRIP)
        for group in range(len(ends)):
            products, sums = out[group % len(out)], totals[group]
            for first in range(ends[group - 1] if group else 0, ends[group], L1_LINES):
                lines, factors = order[first : min(first + L1_LINES, ends[group])], vectors[first:]
                if z.step != 1:
                    _add_run(
                        z, _Strip(buffer, 0, STRIP), left, group, lines, factors, products, sums
                    )
                    continue
                for k in range(start, stop, STRIP):
                    strip = _Strip(z.values, z.at + k, z.line_step)
                    _add_run(z, strip, k, group, lines, factors, products, sums)


@allocating_helper
def add_tile_product(vectors: Floats, tile: Floats, width: int, upper: bool, out: Floats) -> None:
    """out[m, k] += Σᵢ vectors[i, m] · tile[i · width + k], perhaps only in the `upper` triangle.

    `tile` has room for STRIP more values.
    """
    (size, count), no_shift = vectors.shape, np.zeros((1, STRIP))
    order = np.arange(size + 1)
    for k in range(0, width, STRIP):
        sums = np.zeros((1, min(k + STRIP, count) if upper else count, STRIP))
        z = Lines(tile, k, size, width, 1, no_shift, False)
        add_products(z, 0, STRIP, order, order[-1:], vectors, sums, sums[:, :0], tile)
        for m in range(sums.shape[1]):
            line = out[m, k : min(k + STRIP, width)]
            for i in range(len(line)):
                line[i] += sums[0, m, i]


@Kernel
def project(x: Lines, vectors: Floats, out: Floats, threads: int) -> None:
    """Overwrite `out` (k, m) with Zᵀ · vectors, where the lines are X's columns; k ≥ STRIP."""
    step = min(PROJECTED_ROWS, (len(out) // STRIP + threads - 1) // threads * STRIP)
    for task in prange((len(out) + step - 1) // step):
        first = signed(task) * step
        _project(x, first, min(first + step, len(out)), vectors, out)


@allocating_helper
def _project(x: Lines, first: int, last: int, vectors: Floats, out: Floats) -> None:
    start = first - (first - last) % STRIP  # a short strip overlaps the one before it
    sums, buffer = np.zeros((1, out.shape[1], last - start)), aligned(PROJECTED_COLUMNS * STRIP)
    order, stripes = np.arange(PROJECTED_COLUMNS + 1), -(-x.size // PROJECTED_COLUMNS)
    for stripe in range(stripes):
        left = x.size * stripe // stripes
        size, at = x.size * (stripe + 1) // stripes - left, start * x.step + left * x.line_step
        z = Lines(x.values, at, size, x.line_step, x.step, x.shifts[0, left:].reshape(1, -1), True)
        ends = order[size : size + 1]
        add_products(z, 0, last - start, order, ends, vectors[left:], sums, sums[:, :0], buffer)
    for i in range(first, last):
        for m in range(out.shape[1]):
            out[i, m] = sums[0, m, i - start]
