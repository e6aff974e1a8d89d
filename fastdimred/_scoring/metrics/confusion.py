"""Metrics of predicted labels. Each is a formula in the counts of a confusion matrix."""

from abc import abstractmethod
from typing import Any

import numpy as np

from fastdimred._kernels.jit import Kernel, Thread, reduction, share
from fastdimred._scoring.criterion import Needs
from fastdimred._scoring.metrics.metric import ClassMetric, is_one_of_two
from fastdimred._scoring.target import Target
from fastdimred._scoring.validation import HeldOut
from fastdimred._types import Array, Floats, Indices, is_number


class Accuracy(ClassMetric):
    needs = Needs.LABELS

    def __init__(self, held_out: HeldOut) -> None:
        super().__init__(held_out)
        self.totals = held_out.fold_weights

    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        out = np.empty((len(predicted), len(self.actual)))
        _correct(predicted, self.truth, self.weights, self.bounds, out, work=predicted.size)
        return np.minimum(out / self.totals, 1)


class ErrorRate(Accuracy):
    sign = -1

    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        return super().__call__(predicted, tie) - 1


class BalancedAccuracy(Accuracy):
    def __init__(self, held_out: HeldOut, adjusted: bool = False) -> None:
        super().__init__(held_out)
        self.weights = self.weights / self.actual.ravel()[self.cells]
        self.totals = np.count_nonzero(self.actual, axis=1)
        self._chance = bool(adjusted) / self.totals

    @classmethod
    def suits(cls, target: Target, adjusted: Any = False, **others: Any) -> bool:
        return isinstance(adjusted, bool) and not others

    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        return _ratio(super().__call__(predicted, tie) - self._chance, 1 - self._chance, np.nan)


class _Counts(ClassMetric):
    needs = Needs.LABELS

    @abstractmethod
    def of_counts(self, correct: Floats, predicted: Floats, actual: Floats) -> Floats:
        """(m, folds), from the weight of each class (m, folds, classes)."""

    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        counts = np.zeros((2, len(predicted), *self.actual.shape))
        _count(predicted, self.truth, self.weights, self.bounds, counts, work=2 * predicted.size)
        return self.of_counts(
            counts[1], counts.sum(axis=0), np.broadcast_to(self.actual, counts[1].shape)
        )


class _ByClass(_Counts):
    """A ratio for each class, which is then averaged."""

    def __init__(
        self, held_out: HeldOut, average: str = "binary", pos_label: Any = 1,
        zero_division: Any = "warn", beta: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(held_out)
        self._average, self._undefined, self.beta = average, float(zero_division == 1), beta
        self._positive = self.code_of(pos_label) if average == "binary" else 0

    @classmethod
    def suits(
        cls, target: Target, average: Any = "binary", pos_label: Any = 1,
        zero_division: Any = "warn", **others: Any,
    ) -> bool:  # fmt: skip
        if others or zero_division not in ("warn", 0, 1):
            return False
        if average == "binary":
            return is_one_of_two(target, pos_label)
        return average in ("micro", "macro", "weighted")

    @abstractmethod
    def fraction(self, correct: Floats, predicted: Floats, actual: Floats) -> tuple[Floats, Floats]:
        """Its numerator and denominator."""

    def of_counts(self, correct: Floats, predicted: Floats, actual: Floats) -> Floats:
        above, below = self.fraction(correct, predicted, actual)
        if self._average == "micro":
            return _ratio(above.sum(axis=2), below.sum(axis=2), self._undefined)
        values = _ratio(above, below, self._undefined)
        if self._average == "binary":
            return values[..., self._positive]
        shares = actual if self._average == "weighted" else predicted + actual > 0
        return (values * shares).sum(axis=2) / shares.sum(axis=2)


class Precision(_ByClass):
    def fraction(self, correct: Floats, predicted: Floats, actual: Floats) -> tuple[Floats, Floats]:
        return correct, predicted


class Recall(_ByClass):
    def fraction(self, correct: Floats, predicted: Floats, actual: Floats) -> tuple[Floats, Floats]:
        return correct, actual


class Jaccard(_ByClass):
    def fraction(self, correct: Floats, predicted: Floats, actual: Floats) -> tuple[Floats, Floats]:
        return correct, predicted + actual - correct


class F1(_ByClass):
    def fraction(self, correct: Floats, predicted: Floats, actual: Floats) -> tuple[Floats, Floats]:
        return (1 + self.beta**2) * correct, self.beta**2 * actual + predicted


class FBeta(F1):
    @classmethod
    def suits(cls, target: Target, *_: Any, beta: Any = None, **others: Any) -> bool:
        return is_number(beta) and 0 <= beta < np.inf and super().suits(target, **others)


class Matthews(_Counts):
    def of_counts(self, correct: Floats, predicted: Floats, actual: Floats) -> Floats:
        total = actual.sum(axis=2)
        covariance = correct.sum(axis=2) / total - (predicted * actual).sum(axis=2) / total**2
        shares = [each / each.sum(axis=2, keepdims=True) for each in (predicted, actual)]
        spreads = [(each * (1 - each)).sum(axis=2) for each in shares]
        return _ratio(covariance, np.sqrt(spreads[0] * spreads[1]), 0.0)


class Kappa(_Counts):
    def of_counts(self, correct: Floats, predicted: Floats, actual: Floats) -> Floats:
        total = actual.sum(axis=2)
        chance = (predicted * actual).sum(axis=2) / total / predicted.sum(axis=2)
        return _ratio(correct.sum(axis=2) / total - chance, 1 - chance, np.nan)


class PositiveLikelihoodRatio(_Counts):
    """As in scikit-learn's scorer, it is 1 where it would be infinite."""

    predicted_class = 1

    @classmethod
    def suits(cls, target: Target, **options: Any) -> bool:
        return len(target.classes) == 2 and not options

    def of_counts(self, correct: Floats, predicted: Floats, actual: Floats) -> Floats:
        called = self.predicted_class
        right, wrong = correct[..., called], (predicted - correct)[..., called]
        negatives, positives = (wrong, right) if called else (right, wrong)
        rates = _ratio(positives, actual[..., 1], np.nan), _ratio(negatives, actual[..., 0], 0.0)
        return self.sign * _ratio(*rates, 1.0)


class NegativeLikelihoodRatio(PositiveLikelihoodRatio):
    sign, predicted_class = -1, 0


def _ratio(above: Floats, below: Floats, undefined: float) -> Floats:
    return np.where(below > 0, above / np.where(below > 0, below, 1), undefined)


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
