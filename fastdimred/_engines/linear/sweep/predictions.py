"""What a factorised model would predict for the validation rows, after each of some moves."""

from typing import NamedTuple

import numpy as np

from fastdimred._engines.linear.sweep.lookahead import Outcomes
from fastdimred._engines.linear.sweep.tableau import Tableau
from fastdimred._kernels import lanes
from fastdimred._kernels.jit import Kernel, Thread, inlined, share
from fastdimred._kernels.lanes import WIDTH
from fastdimred._kernels.simd import aligned
from fastdimred._types import Array, Floats, Indices

SHARING_MOVES = 16  # of one task, which go through each chunk of rows together
CHUNK_ROWS = (
    1040  # long enough for the processor to fetch ahead; rows start on different cache sets
)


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


@inlined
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
    if tie is not None:  # an earlier class wins a tie
        biases -= tie[:, None, None] * np.arange(len(before))
    terms = _Outputs(before, biases, -gain * updates.slopes)
    values = np.empty((n_values, *before.shape))
    labels = np.empty((count - n_values, before.shape[1]), np.int32)
    _outputs(updates, terms, values, labels, work=count * before.size * width)
    return values if tie is None else labels


@Kernel
def _outputs(
    thread: Thread, updates: Updates, terms: _Outputs, values: Floats, labels: Array
) -> None:
    """Overwrite `values` (m, outputs, rows) with the outputs, or else `labels` (m, rows)."""
    (count, width), n_outputs, bounds = updates.columns.shape, len(terms.before), updates.bounds
    scratch = aligned((2 * n_outputs + width + 1) * CHUNK_ROWS).reshape(-1, CHUNK_ROWS)
    base, found, z = (
        scratch[:n_outputs],
        scratch[n_outputs : 2 * n_outputs],
        scratch[2 * n_outputs :],
    )
    for task in share(thread, (count + SHARING_MOVES - 1) // SHARING_MOVES):
        moves = task * SHARING_MOVES, min((task + 1) * SHARING_MOVES, count)
        for s in range(len(bounds) - 1):
            for start in range(bounds[s], bounds[s + 1], CHUNK_ROWS):
                rows = start, min(start + CHUNK_ROWS, bounds[s + 1])
                _chunk_outputs(updates, terms, moves, s, rows, base, z, found, values, labels)


@inlined
def _chunk_outputs(
    updates: Updates, terms: _Outputs, moves: tuple[int, int], s: int,
    rows: tuple[int, int], base: Floats, z: Floats, found: Floats, values: Floats, labels: Array,
) -> None:  # fmt: skip
    start, stop = rows
    for c in range(len(base)):
        _copy(terms.before[c, start:stop], base[c], stop - start)
    for move in range(*moves):
        eliminate(updates, move, s, start, stop, z)
        bias, weights = terms.bias[move, s], terms.weights[move, s]
        for i in range(0, stop - start, WIDTH):
            best, label, first = lanes.spread(-np.inf), lanes.spread(0.0), lanes.load(z, i)
            for c in range(len(base)):
                output = lanes.add(lanes.load(base, c * CHUNK_ROWS + i), lanes.spread(bias[c]))
                if len(weights):
                    output = lanes.multiply_add(lanes.spread(weights[0, c]), first, output)
                for q in range(1, len(weights)):
                    slope = lanes.spread(weights[q, c])
                    output = lanes.multiply_add(slope, lanes.load(z, q * CHUNK_ROWS + i), output)
                if not len(labels):
                    lanes.store(found, c * CHUNK_ROWS + i, output)
                label = lanes.where_less(best, output, lanes.spread(float(c)), label)
                best = lanes.greatest(output, best)
            if len(labels):
                lanes.store(found, i, label)
        if len(labels):
            _copy(found[0], labels[move, start:stop], stop - start)
        for c in range(len(base) if len(values) else 0):
            _copy(found[c], values[move, c, start:stop], stop - start)


@inlined
def _copy(source: Floats, out: Array, count: int) -> None:
    for i in range(count):
        out[i] = source[i]
