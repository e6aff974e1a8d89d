"""The compiled scorers, each written once over predictions for the validation rows.

Every function scores m moves at once and returns (m, folds). The validation rows of all splits lie
end to end along the last axis.
"""

import numpy as np

from fastdimred._data import memory
from fastdimred._engines.base import Job, Validation
from fastdimred._kernels.jit import Kernel, allocating_helper, prange, reduction
from fastdimred._types import Array, Floats, Indices

SQUARED_ERRORS = "r2", "neg_mean_squared_error", "neg_root_mean_squared_error"
REGRESSION = *SQUARED_ERRORS, "neg_mean_absolute_error"
FROM_LABELS = "accuracy", "balanced_accuracy", "f1", "f1_macro"
CLASSIFICATION = *FROM_LABELS, "roc_auc", "neg_log_loss"
SMOOTH = "smooth"  # the log loss without its clipping, which settles ties
_RANK_TIE = 0.01  # of the tie between classes: two rows' scores share most of their rounding
_LOG_EPS = float(np.log(np.finfo(float).eps))  # scikit-learn clips probabilities here


class HeldOut:
    """The validation rows, and the folds that they are scored in."""

    def __init__(self, job: Job, validation: Validation) -> None:
        parts = [split.validation for split in validation.splits]
        self.rows = np.concatenate(parts)
        self.pooled = validation.pooled
        self.split_bounds = np.cumsum([0, *map(len, parts)])
        self.bounds = self.split_bounds[[0, -1]] if self.pooled else self.split_bounds
        self.sizes = self.bounds[1:] - self.bounds[:-1]
        self.weights = np.ones(len(self.rows)) if job.weights is None else job.weights[self.rows]
        self.totals = self.by_fold(self.weights)
        outputs = job.y.size // len(job.y) if job.y is not None else 1
        memory.hold(self, 8 * len(self.rows) * (3 + outputs))  # with its metrics' arrays
        memory.require(8 * len(self.rows) * 4 * outputs)

    def by_fold(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.bounds[:-1], axis=-1)


class RegressionMetric:
    """Averages over targets as scikit-learn does: each is scored alone, with equal weight."""

    def __init__(self, name: str, held_out: HeldOut, targets: Floats) -> None:
        self.name, self.held_out = name, held_out
        self.truth = truth = targets[:, held_out.rows]
        # Measured from each fold's first value, so that a constant fold has no spread at all.
        spread = truth - truth[:, held_out.bounds[:-1]].repeat(held_out.sizes, axis=1)
        means = held_out.by_fold(spread * held_out.weights) / held_out.totals
        spread -= means.repeat(held_out.sizes, axis=1)
        variation = held_out.by_fold(spread**2 * held_out.weights).T[:, :, None]
        totals = held_out.totals[:, None, None]
        self._floor = rounding_floor(targets)[:, None] * totals
        self._flat = variation == 0 if name == "r2" and not variation.all() else None
        divisor = np.where(variation == 0, np.inf, variation) if name == "r2" else totals
        self._scale = np.broadcast_to(1 / divisor, variation.shape)
        self.perfect = float(name == "r2")
        # Where it can be, the mean over folds is `perfect` + Σ weight · max(error, floor).
        self.blend: Floats | None = None
        if name in SQUARED_ERRORS[:2] and self._flat is None and not held_out.pooled:
            self.blend = np.array([self._scale / -self._scale.size, self._floor])[..., 0].copy()

    def from_residuals(self, residuals: Floats) -> Floats:
        """`residuals` is (m, targets, rows)."""
        held_out = self.held_out
        errors = np.empty((len(held_out.sizes), *residuals.shape[1::-1]))
        squared = self.name in SQUARED_ERRORS
        _errors(residuals, held_out.weights, held_out.bounds, squared, errors, work=residuals.size)
        return self.from_errors(errors)

    def from_errors(self, errors: Floats) -> Floats:
        """`errors` (splits, targets, m) are weighted sums of squared, or absolute, residuals."""
        if self.blend is not None and errors.shape[1] == 1:  # the usual case, in few calls
            return self.perfect - (np.maximum(errors, self._floor) * self._scale)[:, 0].T
        if self.held_out.pooled:
            errors = errors.sum(axis=0, keepdims=True)
        losses = np.maximum(errors, self._floor if self.name in SQUARED_ERRORS else 0) * self._scale
        if self.name == "neg_root_mean_squared_error":
            losses = np.sqrt(losses)
        elif self._flat is not None:  # R² of a constant is 1 for a perfect fit, and otherwise 0
            losses = np.where(self._flat, errors > self._floor, losses)
        return (self.perfect - losses.sum(axis=1) / losses.shape[1]).T

    def mean_from_errors(self, errors: Floats) -> Floats:
        """The mean over folds, in one product where the metric allows. Overwrites `errors`."""
        if self.blend is None:
            return self.from_errors(errors).mean(axis=1)
        flat = np.maximum(errors, self._floor, out=errors).reshape(self._floor.size, -1)
        return self.blend[0].ravel() @ flat + self.perfect


def rounding_floor(targets: Floats) -> Floats:
    """The mean squared error of each target (targets, n) that is only rounding: an exact fit."""
    low, high = targets.min(axis=1), targets.max(axis=1)
    return (1e-13 * (high - low)) ** 2 + (1e-15 * np.maximum(high, -low)) ** 2


@reduction
def _weighted_error(residuals: Floats, weights: Floats, squared: bool) -> float:
    total = 0.0
    for i in range(len(residuals)):
        total += weights[i] * (residuals[i] * residuals[i] if squared else abs(residuals[i]))
    return total


@Kernel
def _errors(
    residuals: Floats, weights: Floats, bounds: Indices, squared: bool, out: Floats
) -> None:
    """Overwrite `out` (folds, targets, m) with Σ w·e² or Σ w·|e|."""
    for move in prange(len(residuals)):
        for target in range(residuals.shape[1]):
            for fold in range(len(bounds) - 1):
                start, stop = bounds[fold], bounds[fold + 1]
                line = residuals[move, target, start:stop]
                out[fold, target, move] = _weighted_error(line, weights[start:stop], squared)


class ClassMetric:
    """Takes predicted labels (m, rows), or class scores (m, classes, rows).

    Class scores are log-probabilities, up to a constant for each row. A metric that `ranks` them
    also takes each move's tie.
    """

    def __init__(self, name: str, held_out: HeldOut, classes: Array, codes: Indices) -> None:
        self.name, self.held_out = name, held_out
        self.needs_scores, self.ranks = name not in FROM_LABELS, name == "roc_auc"
        self.truth = codes[held_out.rows].astype(np.int32)
        self._positive = 0 if classes.dtype.kind in "biuf" and classes[0] == 1 else 1
        folds = np.arange(len(held_out.sizes)).repeat(held_out.sizes)
        shape = len(held_out.sizes), len(classes)
        cells = folds * shape[1] + self.truth
        self._actual = np.bincount(cells, held_out.weights, np.prod(shape)).reshape(shape)
        self._shares, self._totals = held_out.weights, held_out.totals  # of each row, and each fold
        if name == "balanced_accuracy":
            self._shares = held_out.weights / self._actual.ravel()[cells]
            self._totals = np.count_nonzero(self._actual, axis=1)

    def __call__(self, predicted: Array, tie: Floats | None = None) -> Floats:
        bounds, work = self.held_out.bounds, predicted.size
        out = np.empty((len(predicted), len(bounds) - 1))
        if self.name in ("accuracy", "balanced_accuracy"):
            _hits(predicted, self.truth, self._shares, bounds, out, work=work)
        elif self.ranks:
            _area_under_curve(predicted, self.truth, self._shares, bounds, tie, out, work=30 * work)
            return out
        elif self.needs_scores:
            least = -np.inf if self.name == SMOOTH else _LOG_EPS
            _log_likelihood(predicted, self.truth, self._shares, bounds, least, out, work=10 * work)
        else:
            counts = np.zeros((2, *out.shape, self._actual.shape[1]))
            _count(predicted, self.truth, self.held_out.weights, bounds, counts, work=2 * work)
            size = counts.sum(axis=0) + self._actual
            f1 = 2 * counts[1] / np.where(size > 0, size, 1)
            if self.name == "f1":
                return f1[:, :, self._positive]
            return f1.sum(axis=2) / np.count_nonzero(size, axis=2)
        return np.minimum(out / self._totals, 1)


@reduction
def _share_correct(labels: Array, truth: Array, shares: Floats) -> float:
    total = 0.0
    for i in range(len(labels)):
        total += shares[i] * (labels[i] == truth[i])
    return total


@Kernel
def _hits(labels: Array, truth: Array, shares: Floats, bounds: Indices, out: Floats) -> None:
    for move in prange(len(labels)):
        for fold in range(len(bounds) - 1):
            rows = slice(bounds[fold], bounds[fold + 1])
            out[move, fold] = _share_correct(labels[move, rows], truth[rows], shares[rows])


@Kernel
def _count(labels: Array, truth: Array, weights: Floats, bounds: Indices, out: Floats) -> None:
    """Add the weight predicted to be each class to `out` (wrong or right, m, folds, classes)."""
    for move in prange(len(labels)):
        for fold in range(len(bounds) - 1):
            for i in range(bounds[fold], bounds[fold + 1]):
                label = labels[move, i]
                out[np.intp(label == truth[i]), move, fold, label] += weights[i]


@Kernel
def _log_likelihood(
    scores: Floats, truth: Array, shares: Floats, bounds: Indices, least: float, out: Floats
) -> None:
    """The summed log-probability of the true class, each at least `least`."""
    for move in prange(len(scores)):
        for fold in range(len(bounds) - 1):
            total = 0.0
            for i in range(bounds[fold], bounds[fold + 1]):
                best, rest = 0, 0.0
                for c in range(1, scores.shape[1]):
                    best = c if scores[move, c, i] > scores[move, best, i] else best
                for c in range(scores.shape[1]):
                    if c != best:
                        rest += np.exp(scores[move, c, i] - scores[move, best, i])
                value = scores[move, truth[i], i] - scores[move, best, i] - np.log1p(rest)
                total += shares[i] * (max(value, least) if value > -np.inf else _LOG_EPS)
            out[move, fold] = total


@Kernel
def _area_under_curve(
    scores: Floats, truth: Array, shares: Floats, bounds: Indices, tie: Floats, out: Floats
) -> None:
    """The chance that a positive row outscores a negative one; a tie counts half."""
    for move in prange(len(scores)):
        for fold in range(len(bounds) - 1):
            rows = slice(bounds[fold], bounds[fold + 1])
            out[move, fold] = _area(
                scores[move, :, rows], truth[rows], shares[rows], _RANK_TIE * tie[move]
            )


@allocating_helper
def _area(scores: Floats, truth: Array, shares: Floats, tie: float) -> float:
    margins = scores[1] - scores[0]
    order = np.argsort(margins, kind="mergesort")
    area = negatives = positives = tied_negatives = tied_positives = 0.0
    for rank, row in enumerate(order):
        tied_positives += shares[row] * truth[row]
        tied_negatives += shares[row] * (1 - truth[row])
        if rank + 1 == len(order) or margins[order[rank + 1]] > margins[row] + tie:
            area += tied_positives * (negatives + tied_negatives / 2)
            negatives, positives = negatives + tied_negatives, positives + tied_positives
            tied_negatives = tied_positives = 0.0
    return area / (negatives * positives)
