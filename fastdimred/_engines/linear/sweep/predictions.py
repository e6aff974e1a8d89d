"""What a factorised model would predict for the validation rows, after each of some moves."""

from typing import NamedTuple

import numpy as np

from fastdimred._engines.linear.sweep.kernels import CHUNK
from fastdimred._engines.linear.sweep.lookahead import Outcomes
from fastdimred._engines.linear.sweep.tableau import Tableau
from fastdimred._engines.predicting import leader
from fastdimred._kernels.jit import Kernel, Thread, helper, inlined, share
from fastdimred._types import Array, Floats, Indices

SHARING_MOVES = 8  # of one task, which go through each chunk of rows together


class Updates(NamedTuple):
    """How m moves would change the validation residuals."""

    residuals: Floats  # (columns, rows), before the moves
    bounds: Indices  # of each split's rows
    columns: Indices  # (m, w), as positions in `residuals`
    multipliers: Floats  # these three are the moves' `Eliminations`
    slopes: Floats
    inverses: Floats


def try_updates(tableau: Tableau, moves: Indices) -> tuple[Updates, Outcomes]:
    outcomes, steps = tableau.try_moves(moves, keep_steps=True)
    residuals, positions = tableau.residuals.of(moves)
    return Updates(residuals, tableau.residuals.bounds, positions, *steps), outcomes


@helper
def eliminate(updates: Updates, move: int, s: int, start: int, stop: int, out: Floats) -> None:
    """Overwrite `out` (w, rows) with z[q] = residuals of the move's column q − Σ f[q, r] · z[r]."""
    for q in range(updates.columns.shape[1]):
        z, residuals = out[q], updates.residuals[updates.columns[move, q], start:stop]
        for i in range(len(residuals)):
            z[i] = residuals[i]
        for r in range(q):
            f, earlier = updates.multipliers[move, s, q, r], out[r]
            for i in range(len(residuals)):
                z[i] -= f * earlier[i]


class _Outputs(NamedTuple):
    """Output c is before[c] + bias[move, s, c] + Σ weights[move, s, q, c] · z[q]."""

    before: Floats
    bias: Floats
    weights: Floats


def outputs(
    updates: Updates,
    before: Floats,
    gain: Floats | float,
    bias: Floats | float,
    tie: Floats | None = None,
) -> Array:
    """`before` (targets, rows) + `bias` + `gain` (splits, 1, 1) × the targets' change in residuals.

    That is (m, targets, rows). Given each move's `tie`, it is the label of the greatest instead.
    """
    (count, width), n_values = updates.columns.shape, len(updates.columns) * (tie is None)
    biases = np.empty((count, len(updates.bounds) - 1, len(before)))
    biases[:] = bias
    terms = _Outputs(before, biases, -gain * updates.slopes)
    values = np.empty((n_values, *before.shape))
    labels = np.empty((count - n_values, before.shape[1]), np.int32)
    ties = np.empty(0) if tie is None else tie
    _outputs(updates, terms, ties, values, labels, work=count * before.size * width)
    return values if tie is None else labels


@Kernel
def _outputs(
    thread: Thread, updates: Updates, terms: _Outputs, tie: Floats, values: Floats, labels: Array
) -> None:
    """Overwrite `values` (m, outputs, rows) with the outputs, or else `labels` (m, rows)."""
    count, width = updates.columns.shape
    for task in share(thread, (count + SHARING_MOVES - 1) // SHARING_MOVES):
        scratch = np.empty((width + 3, CHUNK))
        _task_outputs(updates, terms, tie, task * SHARING_MOVES, scratch, values, labels)


@helper
def _task_outputs(
    updates: Updates, terms: _Outputs, tie: Floats, first: int, scratch: Floats, values: Floats,
    labels: Array,
) -> None:  # fmt: skip
    width, bounds, n_outputs = updates.columns.shape[1], updates.bounds, len(terms.before)
    best = scratch[-1]
    for s in range(len(bounds) - 1):
        for start in range(bounds[s], bounds[s + 1], CHUNK):
            stop = min(start + CHUNK, bounds[s + 1])
            for move in range(first, min(first + SHARING_MOVES, len(terms.bias))):
                if width == 1:  # the usual case, which needs no copy
                    z = updates.residuals[updates.columns[move, 0], start:stop]
                else:
                    scratch[0, :] = 0.0
                    eliminate(updates, move, s, start, stop, scratch)
                    z = scratch[0, : stop - start]
                for c in range(0, n_outputs, 2 if len(labels) else 1):
                    base, bias, slope = _line(terms, move, s, c, start, stop, scratch, -2)
                    if not len(labels):
                        out = values[move, c, start:stop]
                        for i in range(len(z)):
                            out[i] = base[i] + bias + slope * z[i]
                        continue
                    # Two classes a pass halve the loads and stores of the leader.
                    c2, chosen, margin = (
                        min(c + 1, n_outputs - 1),
                        labels[move, start:stop],
                        tie[move],
                    )
                    base2, bias2, slope2 = _line(terms, move, s, c2, start, stop, scratch, -3)
                    bias, bias2 = bias - c * margin, bias2 - c2 * margin
                    for i in range(len(z)):
                        one, other = base[i] + bias + slope * z[i], base2[i] + bias2 + slope2 * z[i]
                        top, label = leader(other, c2, one, c, False)
                        best[i], chosen[i] = leader(top, label, best[i], chosen[i], c == 0)


@inlined
def _line(
    terms: _Outputs, move: int, s: int, c: int, start: int, stop: int, scratch: Floats, spare: int
) -> tuple[Floats, float, float]:
    """Output c as base + bias + slope · z[0]. The base may be written to `scratch[spare]`."""
    base, weights = terms.before[c, start:stop], terms.weights[move, s, :, c]
    for q in range(1, len(weights)):
        for i in range(stop - start):
            scratch[spare, i] = base[i] + weights[q] * scratch[q, i]
        base = scratch[spare]
    return base, terms.bias[move, s, c], weights[0] if len(weights) else 0.0
