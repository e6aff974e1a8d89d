"""Metrics of numeric predictions other than squared errors: sums over rows, and their order.

As in scikit-learn, each target is scored alone, and the targets count equally.
"""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.special import xlogy

from fastdimred._data.summaries.medians import medians
from fastdimred._scoring.criterion import Needs
from fastdimred._scoring.metrics.metric import Metric, by_chunks, skill
from fastdimred._scoring.target import Target
from fastdimred._scoring.validation import HeldOut
from fastdimred._types import Array, Floats, is_number


class _OfResiduals(Metric):
    needs, sign = Needs.RESIDUALS, -1

    def __init__(self, held_out: HeldOut) -> None:
        super().__init__(held_out)
        self.truth = held_out.target.columns[:, held_out.rows]

    @abstractmethod
    def by_fold(self, residuals: Floats) -> Floats:
        """(m, targets, folds): the function's own values."""

    def __call__(self, predicted: Array, tie: Floats) -> Floats:
        return self.sign * by_chunks(
            lambda part, _: self.by_fold(part).mean(axis=1), predicted, tie
        )

    def less_fold_means(self, values: Floats) -> Floats:
        """Measured from each fold's first value, so that a constant fold gives exactly zero."""
        sizes = self.held_out.fold_sizes
        values = values - values[..., self.bounds[:-1]].repeat(sizes, axis=-1)
        return values - self.means(values).repeat(sizes, axis=-1)


class AbsoluteError(_OfResiduals):
    def by_fold(self, residuals: Floats) -> Floats:
        return self.means(np.abs(residuals))


class AbsoluteErrorSkill(AbsoluteError):
    sign = 1

    def __init__(self, held_out: HeldOut) -> None:
        super().__init__(held_out)
        centres = [medians(self.truth[:, rows], self.weights[rows]) for rows in self.folds]
        self._null = super().by_fold(
            self.truth - np.transpose(centres).repeat(held_out.fold_sizes, 1)
        )

    def by_fold(self, residuals: Floats) -> Floats:
        return skill(super().by_fold(residuals), self._null)


class PercentageError(_OfResiduals):
    def by_fold(self, residuals: Floats) -> Floats:
        return self.means(np.abs(residuals) / np.maximum(np.abs(self.truth), np.finfo(float).eps))


class Pinball(_OfResiduals):
    def __init__(self, held_out: HeldOut, alpha: float = 0.5) -> None:
        super().__init__(held_out)
        self._alpha = alpha

    @classmethod
    def suits(cls, target: Target, alpha: Any = 0.5, **others: Any) -> bool:
        return is_number(alpha) and 0 <= alpha <= 1 and not others

    def by_fold(self, residuals: Floats) -> Floats:
        return self.means(np.maximum(self._alpha * residuals, (self._alpha - 1) * residuals))


class SquaredLogError(_OfResiduals):
    @classmethod
    def suits(cls, target: Target, **options: Any) -> bool:
        return not options and target.y.min() > -1

    def by_fold(self, residuals: Floats) -> Floats:
        ratios = 1 - residuals / (1 + self.truth)
        return self.means(np.log(np.where(ratios > 0, ratios, np.nan)) ** 2)


class RootSquaredLogError(SquaredLogError):
    def by_fold(self, residuals: Floats) -> Floats:
        return np.sqrt(super().by_fold(residuals))


class Deviance(_OfResiduals):
    """Poisson's for a power of 1, and Gamma's for 2. A prediction must be positive."""

    def __init__(self, held_out: HeldOut, power: float) -> None:
        super().__init__(held_out)
        self._power, self._own = power, xlogy(self.truth, self.truth)

    @classmethod
    def suits(cls, target: Target, power: Any = 0, **others: Any) -> bool:
        in_range = target.y.min() > 0 if power == 2 else power == 1 and target.y.min() >= 0
        return in_range and len(target.columns) == 1 and not others

    def by_fold(self, residuals: Floats) -> Floats:
        means = self.truth - residuals
        means[~(means > 0)] = np.nan
        if self._power == 1:
            return 2 * self.means(self._own - self.truth * np.log(means) - residuals)
        return 2 * self.means(np.log(means / self.truth) + residuals / means)


class DevianceSkill(Deviance):
    sign = 1

    def __init__(self, held_out: HeldOut, power: float) -> None:
        super().__init__(held_out, power)
        self._null = super().by_fold(self.less_fold_means(self.truth))

    def by_fold(self, residuals: Floats) -> Floats:
        return 1 - super().by_fold(residuals) / np.where(self._null > 0, self._null, np.nan)


class ExplainedVariance(_OfResiduals):
    sign = 1

    def __init__(self, held_out: HeldOut) -> None:
        super().__init__(held_out)
        self._null = self.means(self.less_fold_means(self.truth) ** 2)

    def by_fold(self, residuals: Floats) -> Floats:
        return skill(self.means(self.less_fold_means(residuals) ** 2), self._null)


class GreatestError(_OfResiduals):
    @classmethod
    def suits(cls, target: Target, **options: Any) -> bool:
        return not options and len(target.columns) == 1 and target.weights is None

    def by_fold(self, residuals: Floats) -> Floats:
        return np.maximum.reduceat(np.abs(residuals), self.bounds[:-1], axis=-1)


class MedianError(_OfResiduals):
    def by_fold(self, residuals: Floats) -> Floats:
        sizes, found = np.abs(residuals).reshape(-1, residuals.shape[2]), []
        for rows in self.folds:
            if self.held_out.target.weights is None:
                ordered = np.sort(sizes[:, rows])  # faster than `np.median`, which partitions twice
                found.append(
                    (ordered[:, (ordered.shape[1] - 1) // 2] + ordered[:, ordered.shape[1] // 2])
                    / 2
                )
            else:
                found.append(medians(sizes[:, rows], self.weights[rows]))
        return np.transpose(found).reshape(*residuals.shape[:2], -1)
