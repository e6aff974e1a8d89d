"""Leave-one-out from the fit to all rows, by each row's leverage."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastdimred._engines.linear.sweep.kernels import CHUNK
from fastdimred._engines.linear.sweep.predictions import Updates, eliminate
from fastdimred._engines.protocol import NO_COLUMNS, Problem
from fastdimred._kernels.jit import Kernel, Thread, helper, share, unsigned
from fastdimred._scoring.validation import LeaveOneOut, Validation
from fastdimred._tolerances import LEVERAGE_MARGIN
from fastdimred._types import Floats, Indices


class HighLeverageRows:
    """The closed form fails for a row that the fit passes through, so it gets a real split."""

    def __init__(self, problem: Problem, make: Callable[[Problem], Any]) -> None:
        """`make` gives an engine or a factorisation, for a problem with just those splits."""
        self._problem, self._make, self._positions = problem, make, NO_COLUMNS
        self._model: Any = None

    def apply(self, joining: Indices, leaving: Indices) -> None:
        if self._model is not None:
            self._model.apply(joining, leaving)

    def fill(self, values: Floats, subset: Indices, predict: Callable[[Any], Floats]) -> None:
        """Overwrite the rows of `values` (m, outputs, rows) that have a NaN."""
        missing = np.flatnonzero(np.isnan(values[:, 0].max(axis=0)))
        if not len(missing):
            return
        if not np.isin(missing, self._positions).all():
            self._positions = np.union1d(self._positions, missing)
            every = LeaveOneOut(self._problem.validation.splits[0].train)
            validation = Validation(list(map(every.without, self._positions.tolist())))
            self._model = self._make(self._problem._replace(validation=validation))
            self._model.apply(subset)
        values[:, :, self._positions] = predict(self._model)


@helper
def _leverage_after(
    updates: Updates,
    move: int,
    start: int,
    before: Floats,
    weights: Floats,
    work: Floats,
    new: Floats,
) -> None:
    """Overwrite `new`, for the rows from `start` on. A swept column's residual z adds w·z² / a."""
    stop = start + len(new)
    eliminate(updates, move, 0, start, stop, work)
    old, w = before[start:stop], weights[start:stop]
    for i in range(len(w)):
        new[i] = old[i]
    for q in range(updates.columns.shape[1]):
        inverse, z = updates.inverses[move, 0, q], work[q]
        for i in range(len(w)):
            new[i] += w[i] * z[i] * (z[i] * inverse)


@Kernel
def leave_out_residuals(
    thread: Thread, updates: Updates, leverage: Floats, weights: Floats, residuals: Floats
) -> None:
    """Overwrite `residuals` e (m, targets, rows) with e / (1 − leverage), or NaN if that is 1."""
    count, width = updates.columns.shape
    for move in share(thread, count):
        work = np.empty((width + 1, CHUNK))
        for start in range(0, len(leverage), CHUNK):
            h = work[-1, : len(leverage) - start]
            _leverage_after(updates, move, start, leverage, weights, work, h)
            for target in range(residuals.shape[1]):
                line = residuals[move, target, start:]
                for i in range(len(h)):
                    line[i] = line[i] / (1 - h[i]) if 1 - h[i] > LEVERAGE_MARGIN else np.nan


class ClassRows(NamedTuple):
    """The rows, and the model without each one."""

    codes: Indices
    weights: Floats
    own_weights: Floats  # of each row's class
    divisors: Floats  # of the pooled scatter
    log_priors: Floats  # (classes, rows)
    margin: float = LEVERAGE_MARGIN


@Kernel
def leave_out_classes(
    thread: Thread,
    updates: Updates,
    leverage: Floats,
    rows: ClassRows,
    gaps: Floats,
    scores: Floats,
) -> None:
    """Overwrite `scores` (m, classes, rows), the indicators' residuals, with held-out scores.

    Products are in the metric W⁻¹, and `gaps` are the squared distances between the class means
    before the moves. Take a row of weight w and leverage h, in a class of weight N, and let e be
    the row less its class mean. Then e·e = h / w − 1 / N, and indicator c's residual is 1 / N or
    0, less e·μ_c. Leaving the row out takes a multiple of eeᵀ from W, which adds w (u·e)² / (1 − h)
    to the squared length of any u, and moves the row's class mean N / (N − w) times as far away.
    Where 1 − h is below rows.margin, the scores are NaN.
    """
    count, width = updates.columns.shape
    for move in share(thread, count):
        work, moved = np.empty((width + 4, CHUNK)), np.empty(gaps.shape)
        _move_gaps(gaps, updates.slopes[move, 0], updates.inverses[move, 0], moved)
        for start in range(0, len(leverage), CHUNK):
            h = work[-1, : len(leverage) - start]
            _leverage_after(updates, move, start, leverage, rows.weights, work, h)
            _class_scores(rows, start, h, moved, work, scores[move])


@helper
def _move_gaps(gaps: Floats, slopes: Floats, inverses: Floats, out: Floats) -> None:
    for c in range(len(gaps)):
        for other in range(len(gaps)):
            out[c, other] = gaps[c, other]
            for q in range(len(slopes)):
                gap, inverse = slopes[q, c] - slopes[q, other], inverses[q]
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
        gain[i] = w[i] / (1 - h[i]) if 1 - h[i] > rows.margin else np.nan
    for c in range(len(scores)):
        line, log_priors, apart = scores[c, start:], rows.log_priors[c, start:], gaps[c]
        for i in range(len(h)):
            lean, stretch = line[i] - own[i], 1.0
            if codes[i] == c:
                lean, stretch = 0.0, total[i] / (total[i] - w[i])
            distance = length[i] + 2 * lean + apart[unsigned(codes[i])]
            distance += gain[i] * (length[i] + lean) ** 2
            line[i] = log_priors[i] - divisors[i] / 2 * stretch**2 * distance
