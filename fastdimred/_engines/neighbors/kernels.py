"""The nearest neighbours of each validation row, after each of many moves.

A column adds one term to each squared distance. So the training rows are roughly sorted, once, by
their distance on the columns that stay, and each move scans them only until that alone is too far.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._kernels.jit import (
    Kernel,
    Thread,
    allocating_helper,
    helper,
    inlined,
    share,
    unsigned,
)
from fastdimred._kernels.simd import aligned
from fastdimred._tolerances import DISTANCE_CANCELLATION, DISTANCE_TIE
from fastdimred._types import Array, Floats, Indices

BUNDLE = 32  # moves that scan together, one in each vector lane
DEPTH = 5  # neighbours that one pass over the lanes updates
TASK_ROWS, RESCAN_ROWS = 16, 64  # of one task, which adds or removes
BUCKETS = 1024  # of distances, on a logarithmic scale
CHECK_EVERY = 8  # training rows between looks at whether the scan can stop


class Queries(NamedTuple):
    """One batch of validation rows, of one split."""

    train: Indices  # ascending
    rows: Indices
    k: int
    by_distance: bool  # weigh the neighbours by 1 / distance
    targets: Floats  # (n, outputs): the target, or the class indicators
    skips_self: bool  # a row is not its own neighbour


@Kernel
def distances(
    thread: Thread, values: Floats, scales: Floats, queries: Queries, out: Floats
) -> None:
    """Overwrite `out` (rows, train) with Σ scale · (x − x′)² over `values` (columns, n)."""
    train, rows = queries.train, queries.rows
    gathered = np.empty((len(values), len(train)))
    for column in range(len(values)):
        for t in range(len(train)):
            gathered[column, t] = values[column, train[t]]
    for i in share(thread, len(rows)):
        line = out[i]
        for t in range(len(train)):
            line[t] = np.inf if queries.skips_self and train[t] == rows[i] else 0.0
        for column in range(len(values)):
            own, scale, others = values[column, rows[i]], scales[column], gathered[column]
            for t in range(len(train)):
                line[t] += scale * (others[t] - own) ** 2


@Kernel
def sort_roughly(thread: Thread, base: Floats, order: Indices, slack: Indices) -> None:
    """Overwrite `order` (rows, train) with each row's counting sort by the bits of its distances.

    The bits of a distance exceed those of no later one by more than the row's `slack`.
    """
    for i in share(thread, len(base)):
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
def _row_bits(queries: Queries) -> int:
    """A mask for the low bits of a key, which hold the training row."""
    mask = 2**14 - 1
    while mask < len(queries.train):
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
def _vote(queries: Queries, keys: Floats, mask: int, out: Floats, i: int) -> None:
    """Overwrite out[:, i] with the mean target of the neighbours, whose keys ascend."""
    total, exact = 0.0, np.float64(keys[0]).view(np.int64) <= mask
    for output in range(len(out)):
        out[output, i] = 0.0
    for rank in range(queries.k):
        bits, weight = np.float64(keys[rank]).view(np.int64), 1.0
        if queries.by_distance:  # as in scikit-learn, neighbours at no distance take the whole vote
            distance = np.sqrt(np.int64(bits & ~mask).view(np.float64))
            weight = 1.0 * (distance == 0) if exact else 1 / distance
        total += weight
        for output in range(len(out)):
            out[output, i] += weight * queries.targets[queries.train[bits & mask], output]
    for output in range(len(out)):
        out[output, i] /= total


@Kernel
def add_columns(
    thread: Thread,
    base: Floats,
    order: Indices,
    slack: Indices,
    values: Floats,
    scales: Floats,
    queries: Queries,
    out: Floats,
) -> None:
    """Overwrite `out` (m, outputs, rows) with the votes after each move adds its columns.

    `base` (rows, train) are the distances so far, as roughly sorted by `order`. `values`
    (m / BUNDLE, n, w, BUNDLE) and `scales` (m / BUNDLE, w, BUNDLE) are those of the moves' columns.
    """
    chunks = (len(base) + TASK_ROWS - 1) // TASK_ROWS
    for task in share(thread, len(values) * chunks):
        bundle, chunk = divmod(task, chunks)
        scratch = aligned(((queries.k + DEPTH - 1) // DEPTH * DEPTH + 1) * BUNDLE)
        added, weights = values[bundle], scales[bundle]
        for i in range(chunk * TASK_ROWS, min((chunk + 1) * TASK_ROWS, len(base))):
            _scan(base[i], order[i], slack[i], queries.rows[i], added, weights, queries, scratch)
            _vote_lanes(queries, scratch, out[bundle * BUNDLE : (bundle + 1) * BUNDLE], i)


@helper
def _vote_lanes(queries: Queries, scratch: Floats, out: Floats, i: int) -> None:
    mask = _row_bits(queries)
    for lane in range(len(out)):
        _vote(queries, scratch[BUNDLE + lane :: BUNDLE], mask, out[lane], i)


@inlined
def _sink(key: float, scratch: Floats, at: int) -> float:
    """Pass a key through DEPTH sorted ones, without a branch; return the one that falls out."""
    for level in range(DEPTH):
        held = scratch[unsigned(at + level * BUNDLE)]
        scratch[unsigned(at + level * BUNDLE)] = key if key < held else held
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
    queries: Queries,
    scratch: Floats,
) -> None:
    """Overwrite `scratch` (1 + neighbours, BUNDLE) with one row's keys, after a line for sums."""
    mask, last, own = _row_bits(queries), values.shape[1] - 1, values[row]
    for i in range(len(scratch)):
        scratch[i] = np.inf
    for number in range(len(order)):
        t = order[number]
        so_far, other = base[t], values[queries.train[t]]
        if number % CHECK_EVERY == 0:
            bits = int(np.float64(so_far).view(np.int64))
            least, open_lanes = np.int64(max(bits - slack, 0)).view(np.float64), 0
            for lane in range(BUNDLE):
                open_lanes += (
                    least * (1 - DISTANCE_TIE) <= scratch[unsigned(queries.k * BUNDLE + lane)]
                )
            if not open_lanes:
                break
        if so_far == np.inf:
            continue
        if last == 0:
            for lane in range(BUNDLE):
                distance = so_far + scales[0, lane] * (other[0, lane] - own[0, lane]) ** 2
                scratch[lane] = _sink(_key(distance, t, mask), scratch, BUNDLE + lane)
        else:
            for q in range(last + 1):
                for lane in range(BUNDLE):
                    term = scales[q, lane] * (other[q, lane] - own[q, lane]) ** 2
                    scratch[lane] = (scratch[lane] if q else so_far) + term
            for lane in range(BUNDLE):
                scratch[lane] = _sink(_key(scratch[lane], t, mask), scratch, BUNDLE + lane)
        for level in range(DEPTH, queries.k, DEPTH):
            deeper = scratch[(1 + level) * BUNDLE :]
            for lane in range(BUNDLE):
                scratch[lane] = _sink(scratch[lane], deeper, lane)


@Kernel
def remove_columns(
    thread: Thread,
    base: Floats,
    values: Floats,
    scales: Floats,
    moves: Array,
    queries: Queries,
    out: Floats,
) -> None:
    """Overwrite `out` (m, outputs, rows) with the votes after each move removes its columns.

    `base` (rows, train) are the distances on all of `values` (columns, n). Each of `moves` (m, w)
    subtracts scale · (x − x′)² for its columns.
    """
    chunks = (len(base) + RESCAN_ROWS - 1) // RESCAN_ROWS
    for task in share(thread, len(moves) * chunks):
        move, chunk = divmod(task, chunks)
        _rescan(base, chunk * RESCAN_ROWS, values, scales, moves[move], queries, out[move])


@allocating_helper
def _rescan(
    base: Floats,
    first: int,
    values: Floats,
    scales: Floats,
    move: Indices,
    queries: Queries,
    out: Floats,
) -> None:
    train, stays = queries.train, np.ones(len(values), np.bool_)
    gathered, line = np.empty((len(move), len(train))), np.empty(len(train))
    keys, mask = np.empty(queries.k), _row_bits(queries)
    for q in range(len(move)):
        stays[move[q]] = False
        for t in range(len(train)):
            gathered[q, t] = values[move[q], train[t]]
    for i in range(first, min(first + RESCAN_ROWS, len(base))):
        row, whole = queries.rows[i], base[i]
        for t in range(len(train)):
            line[t] = whole[t]
        for q in range(len(move)):
            own, scale, others = values[move[q], row], scales[move[q]], gathered[q]
            for t in range(len(train)):
                line[t] -= scale * (others[t] - own) ** 2
        for rank in range(queries.k):
            keys[rank] = np.inf
        for t in range(len(train)):
            distance = line[t]
            if distance - DISTANCE_TIE * whole[t] <= keys[-1]:
                if distance < DISTANCE_CANCELLATION * whole[t]:  # so add up what stays
                    distance = 0.0
                    for c in range(len(values)):
                        if stays[c]:
                            distance += scales[c] * (values[c, train[t]] - values[c, row]) ** 2
                key = _key(distance, t, mask)
                for rank in range(queries.k):
                    keys[rank], key = min(key, keys[rank]), max(key, keys[rank])
        _vote(queries, keys, mask, out, i)
