"""Leave-one-out from the fit to all rows, by each row's leverage."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fastdimred._engines.base import Engine, Validation, leave_out
from fastdimred._engines.linear.factorisation import Factorisation
from fastdimred._engines.linear.outputs import ROWS, Moves, eliminate
from fastdimred._kernels.jit import Kernel, helper, prange, signed, unsigned
from fastdimred._types import Floats, Indices

# The closed forms divide by 1 − leverage; below this, the row is really left out instead.
LEAST_SPARE = 1e-6
Held = TypeVar("Held", Engine, Factorisation)


class LoneRows(Generic[Held]):
    """Rows that the fit can pass through have no closed form; each gets a split of its own."""

    def __init__(self, rows: Indices, make: Callable[[Validation], Held]) -> None:
        self._rows, self._positions = rows, np.empty(0, np.intp)
        self._make: Callable[[Validation], Held] = make
        self._held: Held | None = None

    def apply(self, columns: Indices) -> None:
        if self._held is not None:
            self._held.apply(columns)

    def fill(self, values: Floats, subset: Indices, read: Callable[[Held], Floats]) -> None:
        """Overwrite the rows of `values` (m, outputs, rows) that have a NaN."""
        missing = np.flatnonzero(np.isnan(values[:, 0].max(axis=0)))
        if not len(missing):
            return
        if self._held is None or not np.isin(missing, self._positions).all():
            self._positions = np.union1d(self._positions, missing)
            splits = [leave_out(self._rows, position) for position in self._positions.tolist()]
            self._held = self._make(Validation(splits))
            self._held.apply(subset)
        values[:, :, self._positions] = read(self._held)


@helper
def _leverage_after(
    moves: Moves, move: int, start: int, before: Floats, weights: Floats, work: Floats, new: Floats
) -> None:
    """Overwrite `new`, for the rows from `start` on. A moved vector z adds w·z² / a."""
    stop = start + len(new)
    eliminate(moves, move, 0, start, stop, work)
    old, w = before[start:stop], weights[start:stop]
    for i in range(len(w)):
        new[i] = old[i]
    for q in range(moves.columns.shape[1]):
        inverse, z = moves.factors[move, 0, q, -1], work[q]
        for i in range(len(w)):
            new[i] += w[i] * z[i] * (z[i] * inverse)


@Kernel
def leave_out_residuals(moves: Moves, leverage: Floats, weights: Floats, residuals: Floats) -> None:
    """Divide `residuals` (m, targets, rows) by 1 − leverage. Writes NaN for a lone row."""
    count, width = moves.columns.shape
    for move in prange(count):
        work = np.empty((width + 1, ROWS))
        for start in range(0, len(leverage), ROWS):
            h = work[-1, : len(leverage) - start]
            _leverage_after(moves, signed(move), start, leverage, weights, work, h)
            for target in range(residuals.shape[1]):
                line = residuals[move, target, start:]
                for i in range(len(h)):
                    line[i] = line[i] / (1 - h[i]) if 1 - h[i] > LEAST_SPARE else np.nan


class ClassRows(NamedTuple):
    """The rows, and the model without each one."""

    codes: Indices
    weights: Floats
    own_weights: Floats  # of each row's class
    divisors: Floats  # of the pooled scatter
    log_priors: Floats  # (classes, rows)
    least_spare: float = LEAST_SPARE


@Kernel
def leave_out_classes(
    moves: Moves, leverage: Floats, rows: ClassRows, gaps: Floats, scores: Floats
) -> None:
    """Turn `scores` (m, classes, rows) from the indicators' vectors into held-out class scores.

    Products are in the metric W⁻¹, and `gaps` are the squared distances between the class means
    before the moves. Take a row of weight w and leverage h, in a class of weight N, and let e be
    the row less its class mean. Then e·e = h / w − 1 / N, and indicator c's vector is 1 / N or 0,
    less e·μ_c. Leaving the row out takes a multiple of eeᵀ from W, which adds w (u·e)² / (1 − h) to
    the squared length of any u, and moves the row's class mean N / (N − w) times as far away.
    Writes NaN for a lone row.
    """
    count, width = moves.columns.shape
    for move in prange(count):
        work, moved = np.empty((width + 4, ROWS)), np.empty(gaps.shape)
        _move_gaps(gaps, moves.factors[move, 0], moved)
        for start in range(0, len(leverage), ROWS):
            h = work[-1, : len(leverage) - start]
            _leverage_after(moves, signed(move), start, leverage, rows.weights, work, h)
            _class_scores(rows, start, h, moved, work, scores[move])


@helper
def _move_gaps(gaps: Floats, factors: Floats, out: Floats) -> None:
    width = len(factors)
    for c in range(len(gaps)):
        for other in range(len(gaps)):
            out[c, other] = gaps[c, other]
            for q in range(width):
                gap, inverse = factors[q, width + c] - factors[q, width + other], factors[q, -1]
                out[c, other] += gap * (gap / inverse) if inverse != 0 else 0.0


@helper
def _class_scores(
    rows: ClassRows, start: int, h: Floats, gaps: Floats, work: Floats, scores: Floats
) -> None:
    codes, w, total = rows.codes[start:], rows.weights[start:], rows.own_weights[start:]
    own, length, gain, divisors = work[-2], work[-3], work[-4], rows.divisors[start:]
    for i in range(len(h)):
        own[i] = scores[unsigned(codes[i]), unsigned(start + i)] - 1 / total[i]
    for i in range(len(h)):
        length[i] = h[i] / w[i] - 1 / total[i]
        gain[i] = w[i] / (1 - h[i]) if 1 - h[i] > rows.least_spare else np.nan
    for c in range(len(scores)):
        line, log_priors, apart = scores[c, start:], rows.log_priors[c, start:], gaps[c]
        for i in range(len(h)):
            lean, stretch = line[i] - own[i], 1.0
            if codes[i] == c:
                lean, stretch = 0.0, total[i] / (total[i] - w[i])
            distance = length[i] + 2 * lean + apart[unsigned(codes[i])]
            distance += gain[i] * (length[i] + lean) ** 2
            line[i] = log_priors[i] - divisors[i] / 2 * stretch**2 * distance
