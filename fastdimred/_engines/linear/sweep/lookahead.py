"""Kernels that work out what moves would do, without making them.

Let column j have the diagonal entries a and u, and the entries b and v in a target's row (of A and
of C; see `kernels`). Sweeping j changes the target's training error by −b² / a, and its validation
error by −2(b / a)v + (b / a)²u. A move of several columns eliminates them one after another.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._engines.linear.sweep.kernels import (
    ALIASED,
    CHUNK,
    RECOMPUTED,
    State,
    h_entry,
    lost_precision,
    swept,
)
from fastdimred._kernels.jit import Kernel, Thread, allocating_helper, helper, inlined, share
from fastdimred._tolerances import ROUNDING
from fastdimred._types import Floats, Indices, Mask

TASK_MOVES = 128  # consecutive moves of one task, which share the work on a common prefix


class Outcomes(NamedTuple):
    """Of m moves of w columns."""

    errors: Floats  # (splits, targets, m): each target's diagonal entry, on the last side
    needs_recompute: Mask  # (m,): a pivot had too few digits left
    active: Mask  # (m, w): whether the column has an effect in any split


class Eliminations(NamedTuple):
    """How each move's columns were eliminated. All begin with (m, splits, w)."""

    multipliers: Floats  # (…, w): f of the move's column, for each earlier one's sweep
    slopes: Floats  # (…, targets): f of each target, for this column's sweep
    inverses: Floats  # 1 / a, or 0 where the column has no effect

    def target_products(self) -> Floats:
        """g of each target, for each column's sweep."""
        inverses = self.inverses[..., None]
        return np.divide(self.slopes, inverses, out=np.zeros_like(self.slopes), where=inverses != 0)


class Entries(NamedTuple):
    """Off-diagonal entry (i, j) is values[split, side, start[i] + position[j]]."""

    values: Floats
    start: Indices
    position: Indices


@inlined
def _error_after(error: float, f: float, b: float, h: float, validates: bool) -> float:
    training, validation = swept(error, error, f, h, f, b, h)
    return validation if validates else training


@inlined
def _beyond_rounding(error: float, magnitude: float) -> float:
    return error if abs(error) > ROUNDING * magnitude else 0.0


@Kernel
def try_columns(thread: Thread, state: State, out: Outcomes) -> None:
    """Overwrite `out` with the outcome of sweeping each of the D columns alone."""
    imprecise, active = out.needs_recompute, out.active.reshape(-1)
    for chunk in share(thread, (len(active) + CHUNK - 1) // CHUNK):
        start, stop = chunk * CHUNK, min((chunk + 1) * CHUNK, len(active))
        for s in range(len(state.status)):
            _add_flags(state, s, start, imprecise[start:stop], active[start:stop])
            for y in range(len(state.targets)):
                _errors_after(state, s, y, start, out.errors[s, y, start:stop])


@Kernel
def rank_columns(
    thread: Thread, state: State, weights: Floats, floors: Floats, candidates: Mask, adding: bool,
    losses: Floats,
) -> None:  # fmt: skip
    """Overwrite `losses` (d,) with Σ weight · max(error, floor), after sweeping each column alone.

    `weights` and `floors` are (splits, targets). A loss is +∞ for what is no candidate or cannot
    join, and −∞ for a candidate that needs a closer look.
    """
    errors, flags = np.empty(CHUNK), np.empty((2, CHUNK), np.bool_)
    for chunk in share(thread, (len(losses) + CHUNK - 1) // CHUNK):
        start, stop = chunk * CHUNK, min((chunk + 1) * CHUNK, len(losses))
        total, wanted = losses[start:stop], candidates[start:stop]
        imprecise, active = flags[0, : len(total)], flags[1, : len(total)]
        for j in range(len(total)):
            total[j], imprecise[j], active[j] = 0.0, False, False
        for s in range(len(state.status)):
            _add_flags(state, s, start, imprecise, active)
            for y in range(len(state.targets)):
                _errors_after(state, s, y, start, errors[: len(total)])
                weight, floor = weights[s, y], floors[s, y]
                for j in range(len(total)):
                    total[j] += weight * (floor if errors[j] < floor else errors[j])
        for j in range(len(total)):
            loss = total[j] if active[j] else np.inf if adding else -np.inf
            total[j] = np.inf if not wanted[j] else -np.inf if imprecise[j] else loss


@inlined
def _add_flags(state: State, s: int, start: int, imprecise: Mask, active: Mask) -> None:
    a, u, codes = (
        state.diagonal[s, 0, start:],
        state.diagonal[s, -1, start:],
        state.status[s, start:],
    )
    a_size, u_size = state.magnitude[s, 0, start:], state.magnitude[s, -1, start:]
    for j in range(len(active)):
        live = codes[j] < ALIASED
        imprecise[j] |= live & lost_precision(a[j], u[j], a_size[j], u_size[j])
        active[j] |= live


@inlined
def _errors_after(state: State, s: int, y: int, start: int, errors: Floats) -> None:
    diagonal, magnitude, target_rows, status, targets = state
    a, u, codes = diagonal[s, 0, start:], diagonal[s, -1, start:], status[s, start:]
    b, v, u_size = (
        target_rows[y, s, 0, start:],
        target_rows[y, s, -1, start:],
        magnitude[s, -1, start:],
    )
    error, size = diagonal[s, -1, targets[y]], magnitude[s, -1, targets[y]]
    for j in range(len(errors)):
        f = b[j] / a[j] if codes[j] < ALIASED else 0.0
        after = _error_after(error, f, b[j], h_entry(v[j], f, u[j]), diagonal.shape[1] == 2)
        errors[j] = _beyond_rounding(after, size + f * (f * u_size[j]))


class _Work(NamedTuple):
    """One move in one split. Entry [q, t] is column q's, for the sweep of column t."""

    f: Floats  # (w, w)
    g: Floats
    h: Floats
    target_f: Floats  # (w, targets): entry [t, y] is target y's
    target_h: Floats
    errors: Floats  # (w + 1, targets), after so many columns
    error_sizes: Floats
    inverse: Floats  # (w,) from here on
    u: Floats
    a_size: Floats
    u_size: Floats
    imprecise: Mask


@inlined
def _eliminate(state: State, entries: Entries, s: int, move: Indices, q: int, w: _Work) -> None:
    """Sweep the move's first q columns out of column q, and then column q out of the targets."""
    diagonal, magnitude, target_rows, status, targets = state
    j, validates, f, g, h = move[q], diagonal.shape[1] == 2, w.f, w.g, w.h
    a, u = diagonal[s, 0, j], diagonal[s, -1, j]
    a_size, u_size = magnitude[s, 0, j], magnitude[s, -1, j]
    for t in range(q):
        at = entries.start[move[t]] + entries.position[j]
        g_t, c_t = entries.values[s, 0, at], entries.values[s, -1, at]
        for r in range(t):
            g_t, c_t = swept(g_t, c_t, f[t, r], h[t, r], f[q, r], g[q, r], h[q, r])
        f_t = g_t * w.inverse[t]
        h_t = h_entry(c_t, f_t, w.u[t])
        f[q, t], g[q, t], h[q, t] = f_t, g_t, h_t
        a, u = swept(a, u, f_t, h_t, f_t, g_t, h_t)
        a_size += f_t * (f_t * w.a_size[t])
        u_size += f_t * (f_t * w.u_size[t])
    u, live = u if validates else a, status[s, j] < ALIASED
    lost = lost_precision(a, u, a_size, u_size) or (status[s, j] == RECOMPUTED and len(move) > 1)
    inverse = 1 / a if live and not lost else 0.0
    w.inverse[q], w.u[q], w.a_size[q], w.u_size[q] = inverse, u, a_size, u_size
    w.imprecise[q] = live and lost
    for y in range(len(targets)):
        b, v = target_rows[y, s, 0, j], target_rows[y, s, -1, j]
        for r in range(q):
            b, v = swept(b, v, w.target_f[r, y], w.target_h[r, y], f[q, r], g[q, r], h[q, r])
        f_y = b * inverse
        h_y = h_entry(v, f_y, u)
        w.target_f[q, y], w.target_h[q, y] = f_y, h_y
        w.errors[q + 1, y] = _error_after(w.errors[q, y], f_y, b, h_y, validates)
        w.error_sizes[q + 1, y] = w.error_sizes[q, y] + f_y * (f_y * u_size)


@Kernel
def try_moves(
    thread: Thread,
    state: State,
    entries: Entries,
    moves: Indices,
    out: Outcomes,
    steps: Eliminations,
) -> None:
    """Overwrite `out` with the outcomes of `moves` (m, w), and `steps` too unless it is empty.

    A move that starts like the one before it reuses that part, so lexicographic order is fastest.
    """
    for task in share(thread, (len(moves) + TASK_MOVES - 1) // TASK_MOVES):
        _try_task(state, entries, moves, task * TASK_MOVES, out, steps)


@allocating_helper
def _try_task(
    state: State, entries: Entries, moves: Indices, first: int, out: Outcomes, steps: Eliminations
) -> None:
    width, n_targets = moves.shape[1], len(state.targets)
    a, b, c = np.zeros((3, width, width)), np.empty((4, width + 1, n_targets)), np.empty((4, width))
    flags = np.empty(width, np.bool_)
    work = _Work(a[0], a[1], a[2], b[0], b[1], b[2], b[3], c[0], c[1], c[2], c[3], flags)
    _try_run(state, entries, moves, first, work, out, steps)


@helper
def _try_run(
    state: State, entries: Entries, moves: Indices, first: int, work: _Work, out: Outcomes,
    steps: Eliminations,
) -> None:  # fmt: skip
    width, targets = moves.shape[1], state.targets
    for s in range(len(state.status)):
        for y in range(len(targets)):
            work.errors[0, y] = state.diagonal[s, -1, targets[y]]
            work.error_sizes[0, y] = state.magnitude[s, -1, targets[y]]
        for i in range(first, min(first + TASK_MOVES, len(moves))):
            shared = 0
            while i > first and shared < width and moves[i, shared] == moves[i - 1, shared]:
                shared += 1
            for q in range(width):
                if q >= shared:
                    _eliminate(state, entries, s, moves[i], q, work)
                if work.inverse[q] != 0:
                    out.active[i, q] = True
                elif work.imprecise[q]:
                    out.needs_recompute[i] = True
            for q in range(width if len(steps.inverses) else 0):
                steps.inverses[i, s, q] = work.inverse[q]
                for r in range(width):
                    steps.multipliers[i, s, q, r] = work.f[q, r]
                for y in range(len(targets)):
                    steps.slopes[i, s, q, y] = work.target_f[q, y]
            for y in range(len(targets)):
                error, size = work.errors[width, y], work.error_sizes[width, y]
                out.errors[s, y, i] = _beyond_rounding(error, size)
