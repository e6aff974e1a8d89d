"""The nearest neighbours of each validation row, after each of many moves.

A column adds one term to each squared distance. So the training rows are roughly sorted, once, by
their distance on the columns that stay, and each move scans them only until that alone is too far.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._data.buffers import aligned
from fastdimred._kernels.jit import (
    Kernel,
    allocating_helper,
    helper,
    inlined,
    prange,
    signed,
    unsigned,
)
from fastdimred._types import Array, Floats, Indices

LANES = 32  # moves that scan together, in vector operations
DEPTH = 5  # neighbours that one pass over the lanes updates
TASK_ROWS, RESCAN_ROWS = 16, 64  # of one task, which adds or removes
BUCKETS = 1024  # of distances, on a logarithmic scale
CHECK_EVERY = 8  # training rows between looks at whether the scan can stop


class Neighborhood(NamedTuple):
    """One batch of validation rows, of one split."""

    train: Indices  # ascending
    rows: Indices
    k: int
    by_distance: bool  # weigh the neighbours by 1 / distance
    targets: Floats  # (n, outputs): the target, or the class indicators
    leave_out: bool  # a row is not its own neighbour


@Kernel
def distances(values: Floats, scales: Floats, where: Neighborhood, out: Floats) -> None:
    """Overwrite `out` (rows, train) with Σ scale · (x − x′)² over `values` (columns, n)."""
    train, rows = where.train, where.rows
    gathered = np.empty((len(values), len(train)))
    for column in range(len(values)):
        for t in range(len(train)):
            gathered[column, t] = values[column, train[t]]
    for i in prange(len(rows)):
        line = out[i]
        for t in range(len(train)):
            line[t] = np.inf if where.leave_out and train[t] == rows[i] else 0.0
        for column in range(len(values)):
            own, scale, others = values[column, rows[i]], scales[column], gathered[column]
            for t in range(len(train)):
                line[t] += scale * (others[t] - own) ** 2


@Kernel
def sort_roughly(base: Floats, order: Indices, slack: Indices) -> None:
    """Overwrite `order` (rows, train) with each row's counting sort by the bits of its distances.

    The bits of a distance exceed those of no later one by more than the row's `slack`.
    """
    for i in prange(len(base)):
        slack[i] = _sort_row(base[i].view(np.int64), order[i], np.zeros(BUCKETS + 3, np.intp))


@helper
def _sort_row(bits: Indices, order: Indices, starts: Indices) -> int:
    infinity = np.float64(np.inf).view(np.int64)
    low, high, shift = infinity, 0, 0
    for t in range(len(bits)):  # zero and infinity would stretch the scale
        low = min(low, bits[t] if bits[t] > 0 else infinity)
        high = max(high, bits[t] if bits[t] < infinity else 0)
    while (high - low) >> shift >= BUCKETS:
        shift += 1
    for t in range(len(bits)):
        starts[_bucket(bits[t], low, shift) + unsigned(1)] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for t in range(len(bits)):
        bucket = _bucket(bits[t], low, shift)
        order[unsigned(starts[bucket])] = t
        starts[bucket] += 1
    return 1 << shift


@inlined
def _bucket(bits: int, low: int, shift: int) -> int:
    return unsigned(min(max((bits - low) >> shift, -1), BUCKETS) + 1)


@helper
def _row_bits(where: Neighborhood) -> int:
    """A mask for the low bits of a key, which hold the training row."""
    mask = 2**14 - 1
    while mask < len(where.train):
        mask = 2 * mask + 1
    return mask


@inlined
def _key(distance: float, t: int, mask: int) -> float:
    """The distance to 11 digits, with the training row in its last bits.

    Keys sort by distance, and by row where distances are equal but for rounding. The odd offset
    keeps round numbers away from the edges of a rounding interval.
    """
    bits = (np.float64(distance).view(np.int64) + mask // 7 * 3) & ~mask
    return np.int64(bits | t).view(np.float64)


@helper
def _vote(where: Neighborhood, keys: Floats, mask: int, out: Floats, i: int) -> None:
    """Overwrite out[:, i] with the mean target of the neighbours, whose keys ascend."""
    total, exact = 0.0, np.float64(keys[0]).view(np.int64) <= mask
    for output in range(len(out)):
        out[output, i] = 0.0
    for rank in range(where.k):
        bits, weight = np.float64(keys[rank]).view(np.int64), 1.0
        if where.by_distance:  # as in scikit-learn, neighbours at no distance take the whole vote
            distance = np.sqrt(np.int64(bits & ~mask).view(np.float64))
            weight = 1.0 * (distance == 0) if exact else 1 / distance
        total += weight
        for output in range(len(out)):
            out[output, i] += weight * where.targets[where.train[bits & mask], output]
    for output in range(len(out)):
        out[output, i] /= total


@Kernel
def add_columns(
    base: Floats,
    order: Indices,
    slack: Indices,
    values: Floats,
    scales: Floats,
    where: Neighborhood,
    out: Floats,
) -> None:
    """Overwrite `out` (m, outputs, rows) with the votes after each move adds its columns.

    `base` (rows, train) are the distances so far, as roughly sorted by `order`. `values`
    (m / LANES, n, w, LANES) and `scales` (m / LANES, w, LANES) are those of the moves' columns.
    """
    chunks = (len(base) + TASK_ROWS - 1) // TASK_ROWS
    for task in prange(len(values) * chunks):
        bundle, chunk = divmod(signed(task), chunks)
        scratch = aligned(((where.k + DEPTH - 1) // DEPTH * DEPTH + 1) * LANES)
        for i in range(chunk * TASK_ROWS, min((chunk + 1) * TASK_ROWS, len(base))):
            _scan(
                base[i],
                order[i],
                slack[i],
                where.rows[i],
                values[bundle],
                scales[bundle],
                where,
                scratch,
            )
            _vote_lanes(where, scratch, out[bundle * LANES : (bundle + 1) * LANES], i)


@helper
def _vote_lanes(where: Neighborhood, scratch: Floats, out: Floats, i: int) -> None:
    mask = _row_bits(where)
    for lane in range(len(out)):
        _vote(where, scratch[LANES + lane :: LANES], mask, out[lane], i)


@inlined
def _sink(key: float, scratch: Floats, at: int) -> float:
    """Pass a key through DEPTH sorted ones, without a branch; return the one that falls out."""
    for level in range(DEPTH):
        held = scratch[unsigned(at + level * LANES)]
        scratch[unsigned(at + level * LANES)] = key if key < held else held
        key = held if key < held else key
    return key


@helper
def _scan(
    base: Floats,
    order: Indices,
    slack: int,
    row: int,
    values: Floats,
    scales: Floats,
    where: Neighborhood,
    scratch: Floats,
) -> None:
    """Overwrite `scratch` (1 + neighbours, LANES) with one row's keys, after a line for sums."""
    mask, last, own = _row_bits(where), values.shape[1] - 1, values[row]
    for i in range(len(scratch)):
        scratch[i] = np.inf
    for number in range(len(order)):
        t = order[number]
        so_far, other = base[t], values[where.train[t]]
        if number % CHECK_EVERY == 0:
            bits = int(np.float64(so_far).view(np.int64))
            least, open_lanes = np.int64(max(bits - slack, 0)).view(np.float64), 0
            for lane in range(LANES):
                open_lanes += least * (1 - 1e-8) <= scratch[unsigned(where.k * LANES + lane)]
            if not open_lanes:
                break
        if so_far == np.inf:
            continue
        if last == 0:
            for lane in range(LANES):
                distance = so_far + scales[0, lane] * (other[0, lane] - own[0, lane]) ** 2
                scratch[lane] = _sink(_key(distance, t, mask), scratch, LANES + lane)
        else:
            for q in range(last + 1):
                for lane in range(LANES):
                    term = scales[q, lane] * (other[q, lane] - own[q, lane]) ** 2
                    scratch[lane] = (scratch[lane] if q else so_far) + term
            for lane in range(LANES):
                scratch[lane] = _sink(_key(scratch[lane], t, mask), scratch, LANES + lane)
        for level in range(DEPTH, where.k, DEPTH):
            deeper = scratch[(1 + level) * LANES :]
            for lane in range(LANES):
                scratch[lane] = _sink(scratch[lane], deeper, lane)


@Kernel
def remove_columns(
    base: Floats, values: Floats, scales: Floats, moves: Array, where: Neighborhood, out: Floats
) -> None:
    """Overwrite `out` (m, outputs, rows) with the votes after each move removes its columns.

    `base` (rows, train) are the distances on all of `values` (columns, n).
    """
    chunks = (len(base) + RESCAN_ROWS - 1) // RESCAN_ROWS
    for task in prange(len(moves) * chunks):
        move, chunk = divmod(signed(task), chunks)
        _rescan(base, chunk * RESCAN_ROWS, values, scales, moves[move], where, out[move])


@allocating_helper
def _rescan(
    base: Floats,
    first: int,
    values: Floats,
    scales: Floats,
    move: Indices,
    where: Neighborhood,
    out: Floats,
) -> None:
    train, stays = where.train, np.ones(len(values), np.bool_)
    gathered, line = np.empty((len(move), len(train))), np.empty(len(train))
    keys, mask = np.empty(where.k), _row_bits(where)
    for q in range(len(move)):
        stays[move[q]] = False
        for t in range(len(train)):
            gathered[q, t] = values[move[q], train[t]]
    for i in range(first, min(first + RESCAN_ROWS, len(base))):
        row, whole = where.rows[i], base[i]
        for t in range(len(train)):
            line[t] = whole[t]
        for q in range(len(move)):
            own, scale, others = values[move[q], row], scales[move[q]], gathered[q]
            for t in range(len(train)):
                line[t] -= scale * (others[t] - own) ** 2
        for rank in range(where.k):
            keys[rank] = np.inf
        for t in range(len(train)):
            distance = line[t]
            if distance - 1e-8 * whole[t] <= keys[-1]:
                if distance < 1e-2 * whole[t]:  # the subtraction cancelled: add up what stays
                    distance = 0.0
                    for c in range(len(values)):
                        distance += (
                            stays[c] * scales[c] * (values[c, train[t]] - values[c, row]) ** 2
                        )
                key = _key(distance, t, mask)
                for rank in range(where.k):
                    keys[rank], key = min(key, keys[rank]), max(key, keys[rank])
        _vote(where, keys, mask, out, i)
