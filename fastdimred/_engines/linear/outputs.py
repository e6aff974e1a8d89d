"""What a factorised model predicts for the validation rows, after each of some moves."""

from typing import NamedTuple

import numpy as np

from fastdimred._engines.linear.tableau import Tableau
from fastdimred._engines.linear.trials import Trials
from fastdimred._kernels.jit import Kernel, helper, inlined, prange, signed
from fastdimred._types import Array, Floats, Indices

ROWS = 512  # handled at once, so that every output stays in the L1 cache
RUN = 8  # moves of one task, which share those rows


class Moves(NamedTuple):
    """Moves and what their trials found; see `Tableau.try_blocks`."""

    vectors: Floats  # (D, rows)
    bounds: Indices
    columns: Indices  # (m, w)
    factors: Floats


@helper
def eliminate(moves: Moves, move: int, s: int, start: int, stop: int, out: Floats) -> None:
    """Overwrite `out` (w, rows) with the move's vectors, each less its part along earlier ones."""
    for q in range(moves.columns.shape[1]):
        line, vector = out[q], moves.vectors[moves.columns[move, q], start:stop]
        for i in range(len(vector)):
            line[i] = vector[i]
        for r in range(q):
            f, earlier = moves.factors[move, s, q, r], out[r]
            for i in range(len(vector)):
                line[i] -= f * earlier[i]


@inlined
def _combine(before: Floats, bias: float, weights: Floats, vectors: Floats, out: Floats) -> None:
    """out = before + bias + weights · vectors"""
    f, vector = (weights[0], vectors[0]) if len(weights) else (0.0, before)
    for i in range(len(before)):
        out[i] = before[i] + bias + f * vector[i]
    for q in range(1, len(weights)):
        f, vector = weights[q], vectors[q]
        for i in range(len(before)):
            out[i] += f * vector[i]


class _Change(NamedTuple):
    """Output c is before[c] + bias[move, s, c] + weights[move, s, c] · the move's vectors."""

    before: Floats
    bias: Floats
    weights: Floats


@Kernel
def _outputs(moves: Moves, change: _Change, values: Floats, labels: Array) -> None:
    """Overwrite `values` (m, outputs, rows), or else `labels` with the greatest output."""
    count, width = moves.columns.shape
    for run in prange((count + RUN - 1) // RUN):
        scratch = np.empty((width + 2, ROWS))
        _run_outputs(moves, change, signed(run) * RUN, scratch, values, labels)


@helper
def _run_outputs(
    moves: Moves, change: _Change, first: int, scratch: Floats, values: Floats, labels: Array
) -> None:
    (before, bias, weights), best, line = change, scratch[-1], scratch[-2]
    for s in range(len(moves.bounds) - 1):
        for start in range(moves.bounds[s], moves.bounds[s + 1], ROWS):
            stop = min(start + ROWS, moves.bounds[s + 1])
            for move in range(first, min(first + RUN, len(bias))):
                if len(labels) and moves.columns.shape[1] == 1:
                    z = moves.vectors[moves.columns[move, 0], start:stop]
                    _choose(
                        before,
                        start,
                        bias[move, s],
                        weights[move, s],
                        z,
                        best,
                        labels[move, start:stop],
                    )
                    continue
                eliminate(moves, move, s, start, stop, scratch)
                for c in range(len(before)):
                    out = values[move, c, start:stop] if len(values) else line if c else best
                    _combine(
                        before[c, start:stop], bias[move, s, c], weights[move, s, c], scratch, out
                    )
                    if len(labels):
                        chosen = labels[move, start:stop]
                        for i in range(len(chosen)):
                            chosen[i] = c if c == 0 or out[i] > best[i] else chosen[i]
                            best[i] = max(out[i], best[i])


@inlined
def _choose(
    before: Floats,
    start: int,
    bias: Floats,
    weights: Floats,
    z: Floats,
    best: Floats,
    chosen: Array,
) -> None:
    """The usual case, labels after one column z: two classes a pass, and no outputs stored."""
    for c in range(0, len(before), 2):
        other = min(c + 1, len(before) - 1)
        line, next_line = before[c, start:], before[other, start:]
        level, slope, next_level, next_slope = (
            bias[c],
            weights[c, 0],
            bias[other],
            weights[other, 0],
        )
        for i in range(len(z)):
            first, second = (
                line[i] + level + slope * z[i],
                next_line[i] + next_level + next_slope * z[i],
            )
            value, label = (second, np.int32(other)) if second > first else (first, np.int32(c))
            held, held_label = best[i], chosen[i]
            wins = (c == 0) | (value > held)
            best[i], chosen[i] = value if wins else held, label if wins else held_label


def try_moves(tableau: Tableau, columns: Indices) -> tuple[Moves, Trials]:
    trials, (vectors, positions) = (
        tableau.try_blocks(columns, factors=True),
        tableau.vectors.of(columns),
    )
    return Moves(vectors, tableau.vectors.bounds, positions, trials.factors), trials


def outputs(
    moves: Moves,
    before: Floats,
    gain: Floats | float,
    bias: Floats | float,
    tie: Floats | None = None,
) -> Array:
    """`before` (watched, rows) + `bias` + `gain` (splits, 1, 1) × the watched vectors' change.

    With each move's `tie`, the result is the label of the greatest output instead.
    """
    as_labels = tie is not None
    (count, width), n_splits = moves.columns.shape, len(moves.bounds) - 1
    weights = np.ascontiguousarray(-gain * moves.factors[..., width:-1].swapaxes(2, 3))
    values = np.empty((count * (not as_labels), *before.shape))
    labels = np.empty((count * as_labels, before.shape[1]), np.int32)
    biases = np.empty((count, n_splits, len(before)))
    biases[:] = bias if tie is None else bias - tie[:, None, None] * np.arange(len(before))
    _outputs(
        moves, _Change(before, biases, weights), values, labels, work=count * before.size * width
    )
    return labels if as_labels else values
