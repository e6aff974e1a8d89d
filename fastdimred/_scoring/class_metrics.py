"""The compiled classification metrics. Each scores m candidates at once, and gives (m, folds).

The validation rows of all splits lie end to end; fold f owns bounds[f] to bounds[f + 1].
"""

from abc import ABC, abstractmethod

import numpy as np

from fastdimred._kernels.jit import Kernel, Thread, allocating_helper, reduction, share
from fastdimred._scoring.criterion import Needs
from fastdimred._scoring.validation import HeldOut
from fastdimred._tolerances import RANK_TIE
from fastdimred._types import Array, Floats, Indices

LOG_EPS = float(np.log(np.finfo(float).eps))  # scikit-learn clips log-probabilities here


class ClassMetric(ABC):
    needs = Needs.LABELS
    two_classes_only = False

    def __init__(self, held_out: HeldOut) -> None:
        self.held_out, self.bounds, self.weights = held_out, held_out.fold_bounds, held_out.weights
        self.truth = held_out.target.codes[held_out.rows].astype(np.int32)
        shape = len(held_out.fold_sizes), len(held_out.target.classes)
        self.cells = np.arange(shape[0]).repeat(held_out.fold_sizes) * shape[1] + self.truth
        self.actual = np.bincount(self.cells, self.weights, shape[0] * shape[1]).reshape(shape)

    @abstractmethod
    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        """`predicted` is labels (m, rows) or class scores (m, classes, rows), as `needs` says.

        Each candidate's class scores count as equal within its `tie`.
        """


class Accuracy(ClassMetric):
    def __init__(self, held_out: HeldOut) -> None:
        super().__init__(held_out)
        self.totals = held_out.fold_weights

    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        out = np.empty((len(predicted), len(self.actual)))
        _correct(predicted, self.truth, self.weights, self.bounds, out, work=predicted.size)
        return np.minimum(out / self.totals, 1)


class BalancedAccuracy(Accuracy):
    def __init__(self, held_out: HeldOut) -> None:
        super().__init__(held_out)
        self.weights = self.weights / self.actual.ravel()[self.cells]
        self.totals = np.count_nonzero(self.actual, axis=1)


class MacroF1(ClassMetric):
    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        f1, occurs = self._by_class(predicted)
        return f1.sum(axis=2) / occurs.sum(axis=2)

    def _by_class(self, labels: Array) -> tuple[Floats, Array]:
        counts = np.zeros((2, len(labels), *self.actual.shape))
        _count(labels, self.truth, self.weights, self.bounds, counts, work=2 * labels.size)
        size = counts.sum(axis=0) + self.actual
        return 2 * counts[1] / np.where(size > 0, size, 1), size > 0


class F1(MacroF1):
    two_classes_only = True

    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        return self._by_class(predicted)[0][..., self.held_out.target.classes.tolist().index(1)]


class AreaUnderCurve(ClassMetric):
    needs, two_classes_only = Needs.CLASS_SCORES, True

    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        out, work = np.empty((len(predicted), len(self.actual))), 30 * predicted.size
        _areas(predicted, self.truth, self.weights, self.bounds, RANK_TIE * tie, out, work=work)
        return out


class LogLoss(ClassMetric):
    needs, least = Needs.LOG_PROBABILITIES, LOG_EPS

    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        out, work = np.empty((len(predicted), len(self.actual))), 10 * predicted.size
        _likelihood(predicted, self.truth, self.weights, self.bounds, self.least, out, work=work)
        return out / self.held_out.fold_weights


class UnclippedLogLoss(LogLoss):
    """It settles ties, even between candidates that are confidently wrong."""

    least = -np.inf


@reduction
def _weight_correct(labels: Array, truth: Array, weights: Floats) -> float:
    total = 0.0
    for i in range(len(labels)):
        total += weights[i] * (labels[i] == truth[i])
    return total


@Kernel
def _correct(
    thread: Thread, labels: Array, truth: Array, weights: Floats, bounds: Indices, out: Floats
) -> None:
    """Overwrite `out` (m, folds) with Σ weight · [label = truth], for `labels` (m, rows)."""
    for move in share(thread, len(labels)):
        for fold in range(len(bounds) - 1):
            rows = slice(bounds[fold], bounds[fold + 1])
            out[move, fold] = _weight_correct(labels[move, rows], truth[rows], weights[rows])


@Kernel
def _count(
    thread: Thread, labels: Array, truth: Array, weights: Floats, bounds: Indices, out: Floats
) -> None:
    """Add each row's weight to out[label = truth, move, fold, label], for `labels` (m, rows)."""
    for move in share(thread, len(labels)):
        for fold in range(len(bounds) - 1):
            for i in range(bounds[fold], bounds[fold + 1]):
                label = labels[move, i]
                out[np.intp(label == truth[i]), move, fold, label] += weights[i]


@Kernel
def _likelihood(
    thread: Thread,
    scores: Floats,
    truth: Array,
    weights: Floats,
    bounds: Indices,
    least: float,
    out: Floats,
) -> None:
    """Overwrite `out` (m, folds) with Σ weight · max(log softmax(scores)[truth], least).

    `scores` is (m, classes, rows). A class with a score of −∞ counts as LOG_EPS.
    """
    for move in share(thread, len(scores)):
        for fold in range(len(bounds) - 1):
            total = 0.0
            for i in range(bounds[fold], bounds[fold + 1]):
                top, rest = 0, 0.0
                for c in range(1, scores.shape[1]):
                    top = c if scores[move, c, i] > scores[move, top, i] else top
                for c in range(scores.shape[1]):
                    if c != top:
                        rest += np.exp(scores[move, c, i] - scores[move, top, i])
                value = scores[move, truth[i], i] - scores[move, top, i] - np.log1p(rest)
                total += weights[i] * (max(value, least) if value > -np.inf else LOG_EPS)
            out[move, fold] = total


@Kernel
def _areas(
    thread: Thread,
    scores: Floats,
    truth: Array,
    weights: Floats,
    bounds: Indices,
    tie: Floats,
    out: Floats,
) -> None:
    """Overwrite `out` (m, folds) with the chance that a positive row outscores a negative one.

    `scores` is (m, 2, rows). Two rows within the move's `tie` of each other count half.
    """
    for move in share(thread, len(scores)):
        for fold in range(len(bounds) - 1):
            rows = slice(bounds[fold], bounds[fold + 1])
            out[move, fold] = _area(scores[move, :, rows], truth[rows], weights[rows], tie[move])


@allocating_helper
def _area(scores: Floats, truth: Array, weights: Floats, tie: float) -> float:
    margins = scores[1] - scores[0]
    order = np.argsort(margins, kind="mergesort")
    area = negatives = positives = tied_negatives = tied_positives = 0.0
    for rank, row in enumerate(order):
        tied_positives += weights[row] * truth[row]
        tied_negatives += weights[row] * (1 - truth[row])
        if rank + 1 == len(order) or margins[order[rank + 1]] > margins[row] + tie:
            area += tied_positives * (negatives + tied_negatives / 2)
            negatives, positives = negatives + tied_negatives, positives + tied_positives
            tied_negatives = tied_positives = 0.0
    return area / (negatives * positives)
