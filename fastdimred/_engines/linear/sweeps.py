"""Kernels that move a column into or out of the model, by the sweep operator.

A holds the training cross-products and C the validation ones; index 0 and −1 of a `side` axis pick
them. Sweeping column p, with g = A[p], a = g[p], f = g / a, u = C[p, p] and h = C[p] − f·u / 2:

    A −= f gᵀ,   C −= f hᵀ + h fᵀ,   then A[p] = g / |a|,  C[p] = (h − f·u / 2) / |a|,
    A[p, p] = −1 / a,  C[p, p] = u / a².

Sweeping again undoes it, so adding and removing are one operation. Only the diagonal and the
watched rows are kept up to date. Any other row is rebuilt on demand, from the log of g and h.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._data import buffers
from fastdimred._kernels.blas import add_product
from fastdimred._kernels.jit import Kernel, helper, inlined, prange, signed, unsigned
from fastdimred._types import Array, Floats, Indices

# A column's status in one split.
FREE, SWEPT = 0, 1
PATCHED = 2  # free; its diagonal was recomputed from the data, but its row is still inexact
ALIASED = 3  # spanned by the model's columns, so it has no effect
DEAD = 4  # aliased for good: constant, or spanned by its own group

# A diagonal entry is worn once the terms that made it are this much larger than it: nine digits
# are then left, one more than scores must keep.
WEAR = 1e7
MIRROR = 32  # rows that are transposed together
CHUNK = 512  # columns of a row that one task updates: both sides stay in the L1 cache


class State(NamedTuple):
    edge: Floats  # (1 + watched, splits, sides, D): the diagonal, then the watched rows
    noise: Floats  # (splits, sides, D): the size of the terms that made each diagonal entry
    status: Array  # (splits, D)
    watched: Indices


class Log(NamedTuple):
    rows: Floats  # (capacity, splits, sides, D): g and h
    columns: Indices  # (capacity,): p
    pivots: Floats  # (capacity, splits, 4): 1 / a (0 where the split sat out), u, and their noises

    @classmethod
    def empty(cls, capacity: int, shape: tuple[int, ...]) -> "Log":
        rows, pivots = buffers.empty((capacity, *shape)), np.empty((capacity, shape[0], 4))
        return cls(rows, np.empty(capacity, np.intp), pivots)

    def copy_to(self, larger: "Log") -> None:
        for source, target in zip(self, larger, strict=True):
            target[tuple(map(slice, source.shape))] = source


class Rows(NamedTuple):
    """Rows from before the log: that of a split and side is mix[split, side] @ values[:, slot]."""

    mix: Floats
    values: Floats
    slots: Indices


@inlined
def advance(log: Log, t: int, s: int, j: int, out: Floats, r: int, start: int, stop: int) -> None:
    """Apply sweep t to out[r, s, :, start:stop], which is part of row j."""
    inverse, half = log.pivots[t, s, 0], log.pivots[t, s, 1] / 2
    if inverse == 0:
        return
    p, scale, both = log.columns[t], abs(inverse), out.shape[2] == 2
    g, h = log.rows[t, s, 0, start:stop], log.rows[t, s, -1, start:stop]
    train, validation = out[r, s, 0, start:stop], out[r, s, -1, start:stop]
    if j == p:
        for i in range(len(g)):
            validation[i] = (h[i] - half * (g[i] * inverse)) * scale
            train[i] = g[i] * scale
        return
    g_j, h_j = log.rows[t, s, 0, j], log.rows[t, s, -1, j]
    f, e = g_j * inverse, h_j * inverse
    if both:
        for i in range(len(g)):
            g_i = g[i]
            validation[i] = validation[i] - f * h[i] - e * g_i
            train[i] -= f * g_i
    else:
        for i in range(len(g)):
            train[i] -= f * g[i]
    if start <= p < stop:
        validation[p - start] = (h_j - half * f) * scale
        train[p - start] = g_j * scale


@helper
def _replay(
    log: Log, length: int, rows: Rows, slot: int, s: int, j: int, out: Floats, r: int, start: int
) -> None:
    """Overwrite a chunk of out[r, s] with row j as it is after `length` sweeps."""
    stop, since = min(start + CHUNK, out.shape[3]), -1
    for t in range(length):  # its own sweep writes a row afresh
        since = t if log.columns[t] == j and log.pivots[t, s, 0] != 0 else since
    for side in range(out.shape[2] if since < 0 else 0):
        line = out[r, s, side, start:stop]
        for i in range(len(line)):
            line[i] = 0.0
        for group in range(len(rows.values)):
            times = rows.mix[s, side, group]
            if times != 0:
                values = rows.values[group, slot, start:stop]
                for i in range(len(line)):
                    line[i] += times * values[i]
    for t in range(max(since, 0), length):
        advance(log, t, s, j, out, r, start, stop)


@helper
def complete(state: State, log: Log, t: int, s: int, start: int, stop: int) -> None:
    """Turn a chunk of row p, which has been written to the log, into g and h."""
    p = log.columns[t]
    for q in range(len(state.edge)):  # the edge has the penalty, and any recomputed digits
        column = state.watched[q - 1] if q else p
        if start <= column < stop and (q == 0 or column != p):
            for side in range(log.rows.shape[2]):
                log.rows[t, s, side, column] = state.edge[q, s, side, p]
    if log.rows.shape[2] == 2:
        g, h = log.rows[t, s, 0, start:stop], log.rows[t, s, 1, start:stop]
        share = log.pivots[t, s, 0] * log.pivots[t, s, 1] / 2
        for i in range(len(g)):
            h[i] -= share * g[i]


@helper
def update(state: State, log: Log, t: int, s: int, start: int, stop: int) -> None:
    """Apply sweep t to a chunk of the edge and its noise."""
    edge, noise, _, watched = state
    p, inverse = log.columns[t], log.pivots[t, s, 0]
    if inverse == 0:
        return
    for q in range(len(watched)):
        advance(log, t, s, watched[q], edge, q + 1, start, stop)
    g = log.rows[t, s, 0, start:stop]
    for side in range(edge.shape[2]):
        line, inherited = log.rows[t, s, side, start:stop], log.pivots[t, s, 2 + side]
        diagonal, wear = edge[0, s, side, start:stop], noise[s, side, start:stop]
        times = side + 1.0
        for i in range(len(g)):
            f = g[i] * inverse
            diagonal[i] -= times * f * line[i]
            wear[i] += f * (f * inherited)
        if start <= p < stop:
            diagonal[p - start] = log.pivots[t, s, 1] * inverse * inverse if side else -inverse
            wear[p - start] = inherited * inverse * inverse


@helper
def is_worn(train: float, validation: float, train_noise: float, validation_noise: float) -> bool:
    """Whether a column's diagonal entries have lost too many digits."""
    size = abs(train)
    return (train_noise > WEAR * size) | (validation_noise > WEAR * (size + abs(validation)))


@helper
def watched_is_worn(edge: Floats, noise: Floats, watched: Indices) -> bool:
    for s in range(len(noise)):
        for j in watched:
            if is_worn(edge[0, s, 0, j], edge[0, s, -1, j], noise[s, 0, j], noise[s, -1, j]):
                return True
    return False


@helper
def begin(state: State, log: Log, t: int, p: int, adding: bool) -> bool:
    """Write the pivots of sweep t and flip the status, unless column p is unfit to pivot on."""
    edge, noise, status, _ = state
    movable = FREE if adding else SWEPT
    for s in range(len(status)):
        worn = is_worn(edge[0, s, 0, p], edge[0, s, -1, p], noise[s, 0, p], noise[s, -1, p])
        if (status[s, p] == movable and worn) or (status[s, p] == PATCHED and adding):
            return False
    log.columns[t] = p
    for s in range(len(status)):
        moves = status[s, p] == movable
        log.pivots[t, s, 0] = 1 / edge[0, s, 0, p] if moves else 0.0
        log.pivots[t, s, 1] = edge[0, s, -1, p]
        log.pivots[t, s, 2] = noise[s, 0, p]
        log.pivots[t, s, 3] = max(noise[s, -1, p], edge[0, s, -1, p])
        if moves:
            status[s, p] = SWEPT if adding else FREE
    return True


@Kernel
def sweep(state: State, log: Log, length: int, rows: Rows, columns: Indices, adding: bool) -> int:
    """Sweep the columns in turn, until one is unfit; return how many were swept.

    Overwrites `state`, and `log` from `length` on.
    """
    n_splits, width = state.status.shape
    chunks = (width + CHUNK - 1) // CHUNK
    done = 0
    while done < len(columns) and begin(state, log, length + done, columns[done], adding):
        t, slot = length + done, rows.slots[done]
        for task in prange(n_splits * chunks):
            s, start = signed(task) // chunks, task % chunks * CHUNK
            _replay(log, t, rows, slot, s, columns[done], log.rows, t, start)
            complete(state, log, t, s, start, min(start + CHUNK, width))
        for task in prange(n_splits * chunks):
            start = task % chunks * CHUNK
            update(state, log, t, signed(task) // chunks, start, min(start + CHUNK, width))
        done += 1
    return done


@Kernel
def replay(log: Log, length: int, rows: Rows, columns: Indices, out: Floats) -> None:
    """Overwrite `out` (columns, splits, sides, D) with current rows, their diagonal entry aside."""
    n_splits = out.shape[1]
    for task in prange(len(columns) * n_splits):
        s, r = divmod(signed(task), len(columns))
        for start in range(0, out.shape[3], CHUNK):
            _replay(log, length, rows, rows.slots[r], s, columns[r], out, r, start)


@Kernel
def flush(log: Log, length: int, entries: Floats, band: int) -> None:
    """Apply the log to `entries` (splits, sides, D, D), on and above the diagonal."""
    n_splits, sides, width, _ = entries.shape
    bands, step = (width + band - 1) // band, n_splits * sides * width
    for task in prange(n_splits * bands):
        s, start = signed(task) // bands, task % bands * band
        height = min(band, width - start)
        factors = np.empty((sides, length, height))  # −g / a and −h / a, for this band of rows
        for side in range(sides):
            for t in range(length):
                line, inverse = log.rows[t, s, side, start:], log.pivots[t, s, 0]
                for i in range(height):
                    factors[side, t, i] = -line[i] * inverse
        for term in range(2 * sides - 1):  # f gᵀ, then f hᵀ and (h / a) gᵀ
            add_product(
                width - start, height, length,
                np.intp(log.rows[0, s, term % 2, start:].ctypes.data), step,
                np.intp(factors[term // 2].ctypes.data), height,
                np.intp(entries[s, min(term, 1), start, start:].ctypes.data), width, False,
            )  # fmt: skip


@Kernel
def sweep_entries(log: Log, t: int, first: Indices, second: Indices, values: Floats) -> None:
    """Apply sweep t to `values` (splits, sides, pairs), the entries (first, second)."""
    p = log.columns[t]
    for pair in prange(len(first)):
        i, j = (second[pair], first[pair]) if second[pair] == p else (first[pair], second[pair])
        for s in range(len(values)):
            inverse, g, h = log.pivots[t, s, 0], log.rows[t, s, 0], log.rows[t, s, -1]
            train, validation = values[s, 0, pair], values[s, -1, pair]
            if i == p and inverse != 0:
                values[s, -1, pair] = (h[j] - log.pivots[t, s, 1] / 2 * (g[j] * inverse)) * abs(
                    inverse
                )
                values[s, 0, pair] = g[j] * abs(inverse)
            else:
                values[s, -1, pair] = validation - g[i] * inverse * h[j] - g[j] * inverse * h[i]
                values[s, 0, pair] = train - g[i] * inverse * g[j]


@Kernel
def place(rows: Floats, columns: Indices, entries: Floats) -> None:
    """Write the swept `rows` (columns, splits, sides, D) into `entries`, and make it symmetric."""
    n_splits, sides, width, _ = entries.shape
    for task in prange(n_splits * sides):
        s, side = divmod(signed(task), sides)
        matrix = entries[s, side]
        for top in range(0, width, MIRROR):
            for r in range(len(columns)):
                for i in range(top, min(top + MIRROR, width)):
                    matrix[i, columns[r]] = matrix[columns[r], i] = rows[r, s, side, i]
        for left in range(0, width, MIRROR):
            for j in range(unsigned(left), unsigned(width)):
                for i in range(unsigned(left), min(unsigned(left + MIRROR), j)):
                    matrix[j, i] = matrix[i, j]
