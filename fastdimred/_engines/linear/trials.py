"""Kernels that work out what moves would do, without making them.

Moving a column with diagonal a, u and watched entries b, v (see `sweeps`) changes the watched
column's training diagonal by −b²/a and its validation diagonal by −2(b/a)v + (b/a)²u. For a target
those are its squared errors. A block of columns is eliminated one column after another.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._engines.linear.sweeps import ALIASED, CHUNK, PATCHED, State, is_worn
from fastdimred._kernels.jit import Kernel, helper, inlined, prange, signed
from fastdimred._types import Floats, Indices, Mask

RESOLUTION = 1e-14  # an error this far below the terms that made it is zero but for rounding
RUN = 128  # consecutive moves of one task, which share the work on a common prefix


class Trials(NamedTuple):
    """The outcomes of m moves of w columns."""

    errors: Floats  # (splits, watched, m): the watched diagonal, on the last side
    doubtful: Mask  # (m,): too few digits were left
    active: Mask  # (m, w): whether the column has an effect in any split
    factors: Floats  # (m or 0, splits, w, w + watched + 1): multipliers, watched ones, then 1 / a


class Entries(NamedTuple):
    """Off-diagonal entry (i, j) is values[split, side, start[i] + position[j]]."""

    values: Floats
    start: Indices
    position: Indices


@Kernel
def try_columns(state: State, blend: Floats, trials: Trials) -> None:
    """Overwrite `trials` with the outcome of moving each of the D columns alone.

    With a `blend` (2, splits, watched) of weights and floors, the errors are (1, 1, D): the sum of
    weight · max(error, floor).
    """
    for chunk in prange((len(trials.doubtful) + CHUNK - 1) // CHUNK):
        _try_columns(state, blend, signed(chunk) * CHUNK, trials)


@helper
def _try_columns(state: State, blend: Floats, start: int, trials: Trials) -> None:
    edge, noise, status, watched = state
    n_splits, sides, width = noise.shape
    stop, blends = min(start + CHUNK, width), len(blend) > 0
    doubtful, active = trials.doubtful[start:stop], trials.active.reshape(-1)[start:stop]
    for s in range(n_splits):
        a, u, codes = edge[0, s, 0, start:stop], edge[0, s, -1, start:stop], status[s, start:stop]
        train_noise, wear = noise[s, 0, start:stop], noise[s, -1, start:stop]
        for i in range(len(a)):
            live = codes[i] < ALIASED
            doubtful[i] |= live & is_worn(a[i], u[i], train_noise[i], wear[i])
            active[i] |= live
        for q in range(len(watched)):
            b, v = edge[q + 1, s, 0, start:stop], edge[q + 1, s, -1, start:stop]
            before, floor = edge[0, s, -1, watched[q]], noise[s, -1, watched[q]]
            errors = trials.errors[s * (not blends), q * (not blends), start:stop]
            weight, least = (blend[0, s, q], blend[1, s, q]) if blends else (1.0, -np.inf)
            adds = blends and s + q > 0
            for i in range(len(a)):
                f = b[i] / a[i] if codes[i] < ALIASED else 0.0
                after = before + f * (f * u[i] - 2 * v[i] if sides == 2 else -b[i])
                error = weight * max(_resolved(after, floor + f * (f * wear[i])), least)
                errors[i] = errors[i] + error if adds else error


@helper
def _resolved(error: float, noise: float) -> float:
    return error if abs(error) > RESOLUTION * noise else 0.0


# What `_extend` keeps for each column of a block, beside its multipliers.
_INVERSE, _SPREAD, _TRAIN_NOISE, _NOISE, _DOUBT = range(5)


@inlined
def _extend(
    state: State, entries: Entries, s: int, move: Indices, q: int, work: Floats, pivots: Floats
) -> None:
    """Eliminate columns 0 to q − 1 of a block from column q, and column q from the watched ones.

    work[0, q] and work[1, q] take f and h: for the earlier columns, then for the watched ones.
    work[2, q + 1] takes the watched diagonals and work[3, q + 1] their noise.
    """
    edge, noise, status, watched = state
    j, width, both = move[q], len(move), noise.shape[1] == 2
    a, u = edge[0, s, 0, j], edge[0, s, -1, j]
    train_noise, wear = noise[s, 0, j], noise[s, -1, j]
    for t in range(q):
        at = entries.start[move[t]] + entries.position[j]
        g, c = entries.values[s, 0, at], entries.values[s, -1, at]
        for r in range(t):
            g -= work[0, t, r] * work[4, q, r]
            c -= work[0, t, r] * work[1, q, r] + work[1, t, r] * work[0, q, r]
        f = g * pivots[t, _INVERSE]
        h = c - f * pivots[t, _SPREAD] / 2
        work[0, q, t], work[1, q, t], work[4, q, t] = f, h, g
        a -= f * g
        u -= 2 * f * h
        train_noise += f * (f * pivots[t, _TRAIN_NOISE])
        wear += f * (f * pivots[t, _NOISE])
    if not both:
        u = a
    live = status[s, j] < ALIASED
    doubt = is_worn(a, u, train_noise, wear) or (status[s, j] == PATCHED and width > 1)
    inverse = 1 / a if live and not doubt else 0.0
    pivots[q, _INVERSE], pivots[q, _SPREAD] = inverse, u
    pivots[q, _TRAIN_NOISE], pivots[q, _NOISE], pivots[q, _DOUBT] = (
        train_noise,
        wear,
        live and doubt,
    )
    for y in range(len(watched)):
        b, v = edge[y + 1, s, 0, j], edge[y + 1, s, -1, j]
        for r in range(q):
            b -= work[0, r, width + y] * work[4, q, r]
            v -= work[0, r, width + y] * work[1, q, r] + work[1, r, width + y] * work[0, q, r]
        f = b * inverse
        work[0, q, width + y], work[1, q, width + y] = f, v - f * u / 2
        work[2, q + 1, y] = work[2, q, y] + f * (f * u - 2 * v if both else -b)
        work[3, q + 1, y] = work[3, q, y] + f * (f * wear)


@Kernel
def try_blocks(state: State, entries: Entries, moves: Indices, trials: Trials) -> None:
    """Overwrite `trials` with the outcome of each move (m, w).

    A move that starts like the one before it reuses that part, so lexicographic order is fastest.
    """
    width = moves.shape[1]
    for run in prange((len(moves) + RUN - 1) // RUN):
        work, pivots = np.empty((5, width + 1, width + len(state.watched))), np.empty((width, 5))
        _try_run(state, entries, moves, signed(run) * RUN, work, pivots, trials)


@helper
def _try_run(
    state: State,
    entries: Entries,
    moves: Indices,
    first: int,
    work: Floats,
    pivots: Floats,
    trials: Trials,
) -> None:
    edge, noise, status, watched = state
    last, width, n_watched = min(first + RUN, len(moves)), moves.shape[1], len(watched)
    for s in range(len(status)):
        for y in range(n_watched):
            work[2, 0, y], work[3, 0, y] = edge[0, s, -1, watched[y]], noise[s, -1, watched[y]]
        for i in range(first, last):
            shared = 0
            while i > first and shared < width and moves[i, shared] == moves[i - 1, shared]:
                shared += 1
            for q in range(width):
                if q >= shared:
                    _extend(state, entries, s, moves[i], q, work, pivots)
                trials.doubtful[i] |= pivots[q, _DOUBT] != 0
                trials.active[i, q] |= pivots[q, _INVERSE] != 0
                if len(trials.factors):
                    for r in range(width + n_watched):
                        trials.factors[i, s, q, r] = work[0, q, r]
                    trials.factors[i, s, q, width + n_watched] = pivots[q, _INVERSE]
            for y in range(n_watched):
                trials.errors[s, y, i] = _resolved(work[2, width, y], work[3, width, y])
