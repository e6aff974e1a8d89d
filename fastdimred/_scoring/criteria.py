"""The criteria that score the training rows: those of least squares, and class separability."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression

from fastdimred._scoring.criterion import Criterion, Needs, rounding
from fastdimred._scoring.scorers import final_step
from fastdimred._scoring.target import Target
from fastdimred._scoring.validation import Validation
from fastdimred._tolerances import SUM_ROUNDING, TINY
from fastdimred._types import Array, Floats


class Regression(NamedTuple):
    """What least-squares criteria need to know beside a subset's RSS. Arrays are (targets, 1)."""

    n_rows: float  # the total weight
    n_features: int
    intercept: bool
    exact_rss: Floats  # that rounding alone leaves
    total_rss: Floats  # of the empty model
    noise_variance: Floats  # from the full model, if the criterion `uses_full_model`


class RSS(Criterion):
    name, needs, sign, regresses = "rss", Needs.TRAINING_RSS, -1, True
    uses_full_model, label = False, "residual sum of squares"

    def value(self, fit: Regression, rss: Floats, rank: Array) -> Floats:
        """(m,), for m subsets with this `rss` (targets, m) and so many independent columns."""
        return rss.sum(axis=0)

    def as_linear(self, fit: Regression, rank: Array) -> tuple[Floats, Floats]:
        """For one target: slopes and offsets, so that slope · RSS + offset ranks subsets alike."""
        return np.ones(len(rank)), np.zeros(len(rank))


class Variance(RSS):
    """The share of X's variance that the subset reconstructs. Its targets are X's components."""

    name, label, sign, perfect, limit, needs_y = (
        "variance",
        "proportion of variance",
        1,
        1.0,
        1.0,
        False,
    )

    def value(self, fit: Regression, rss: Floats, rank: Array) -> Floats:
        return 1 - rss.sum(axis=0) / fit.total_rss.sum()


class Rank(RSS):
    """For models that only ask least squares how many columns are independent."""

    sign = 1

    def value(self, fit: Regression, rss: Floats, rank: Array) -> Floats:
        return rank.astype(float)


class _Penalised(RSS):
    chooses_size, perfect = True, 1.0

    def rounding(self, n_rows: int, score: float) -> float:
        return rounding(score, self.perfect, terms=n_rows)

    def check(self, target: Target, validation: Validation, n_features: int) -> None:
        least = min(validation.fewest_training_rows, n_features + 2) * (1 - SUM_ROUNDING)
        if target.weights is not None and target.weights.sum() < least:
            raise ValueError(
                f"criterion={self.name!r} counts sample_weight as frequencies, but they sum to "
                f"only {target.weights.sum():.3g}. Scale them to sum to the number of observations."
            )

    def check_size_choice(self, n_rows: int, n_candidates: int) -> None:
        if n_candidates + 1 >= n_rows:
            raise ValueError(
                f"With {n_candidates:,} features and n_samples={n_rows}, criterion={self.name!r} "
                "improves until the fit is exact. Use criterion='ebic', or give "
                "n_features_to_select."
            )


class AIC(_Penalised):
    name, label = "aic", "AIC"

    def value(self, fit: Regression, rss: Floats, rank: Array) -> Floats:
        deviance = fit.n_rows * np.log(rss / fit.n_rows)
        values = (deviance + (rank + fit.intercept) * self.price(fit.n_rows)).sum(axis=0)
        return values + self.search_price(rank, fit.n_features)

    def for_estimator(self, estimator: Any) -> Criterion:
        if estimator is None or isinstance(final_step(estimator), LinearRegression):
            return self
        own = copy(self)
        own.needs, own.classifies = Needs.LIKELIHOOD, is_classifier(estimator)
        own.regresses = not own.classifies
        return own

    def search_price(self, rank: Array, n_features: int) -> Floats | float:
        """Of having chosen among the subsets of this size."""
        return 0.0

    def price(self, n_rows: float) -> float:
        """Of one parameter."""
        return 2.0

    def as_linear(self, fit: Regression, rank: Array) -> tuple[Floats, Floats]:
        values = self.value(fit, fit.total_rss.repeat(len(rank), axis=1), rank)
        return np.exp((values - values[0]) / fit.n_rows), np.zeros(len(rank))


class BIC(AIC):
    name, label = "bic", "BIC"

    def price(self, n_rows: float) -> float:
        return float(np.log(n_rows))


class ExtendedBIC(BIC):
    name, label = "ebic", "extended BIC"

    def search_price(self, rank: Array, n_features: int) -> Floats | float:
        return 2 * (gammaln(n_features + 1) - gammaln(rank + 1) - gammaln(n_features - rank + 1))

    def check_size_choice(self, n_rows: int, n_candidates: int) -> None:
        """Its penalty grows with the number of columns, so any number will do."""


class MallowsCp(_Penalised):
    name, label, uses_full_model = "cp", "Mallows' Cp", True

    def value(self, fit: Regression, rss: Floats, rank: Array) -> Floats:
        return (rss / fit.noise_variance - fit.n_rows + 2 * (rank + fit.intercept)).sum(axis=0)

    def as_linear(self, fit: Regression, rank: Array) -> tuple[Floats, Floats]:
        return np.ones(len(rank)), 2 * rank * fit.noise_variance[0]

    def check(self, target: Target, validation: Validation, n_features: int) -> None:
        if n_features + 1 >= (n_rows := validation.fewest_training_rows):
            raise ValueError(
                f"criterion='cp' takes the noise from the model with all {n_features:,} features, "
                f"which needs more rows than n_samples={n_rows}. Use criterion='ebic'."
            )
        super().check(target, validation, n_features)


class AdjustedR2(_Penalised):
    name, label, sign, rounding = "adjr2", "adjusted R²", 1, Criterion.rounding

    def value(self, fit: Regression, rss: Floats, rank: Array) -> Floats:
        freedom = fit.n_rows - fit.intercept
        left = np.where(freedom > rank, freedom - rank, np.nan)
        return 1 - (rss / fit.total_rss).mean(axis=0) * freedom / left

    def as_linear(self, fit: Regression, rank: Array) -> tuple[Floats, Floats]:
        return 1 / np.maximum(fit.n_rows - fit.intercept - rank, TINY), np.zeros(len(rank))


class Separability(Criterion, ABC):
    """A function of the C × C matrix Q whose eigenvalues are those of S_W⁻¹S_B."""

    needs, classifies = Needs.CLASS_SCATTER, True

    @abstractmethod
    def value(self, before: Floats, left: Floats, right: Floats) -> Floats:
        """(m,), for Q = before + leftᵀ · right, where those two are (m, move's columns, C)."""

    def check(self, target: Target, validation: Validation, n_features: int) -> None:
        if target.y.ndim != 1:
            raise ValueError(f"criterion={self.name!r} needs one column of class labels as y.")


class Trace(Separability):
    name, label = "trace", "trace of the scatter ratio"

    def value(self, before: Floats, left: Floats, right: Floats) -> Floats:
        return before.trace() + np.einsum("mwc,mwc->m", left, right)


class WilksLambda(Separability):
    """1 / det(I + Q)"""

    name, label, sign = "wilks", "Wilks' lambda", -1

    def value(self, before: Floats, left: Floats, right: Floats) -> Floats:
        matrix, width = before + np.eye(len(before)), left.shape[1]
        if width >= len(matrix):
            return np.exp(-np.linalg.slogdet(matrix + left.mT @ right)[1])
        # det(M + UᵀV) = det M · det(I + UM⁻¹Vᵀ), which is the smaller determinant here.
        growth = np.linalg.det(np.eye(width) + left @ np.linalg.inv(matrix) @ right.mT)
        return np.exp(-np.linalg.slogdet(matrix)[1]) / growth


CRITERIA: dict[str, Criterion] = {
    kind.name: kind()
    for kind in (RSS, AIC, BIC, ExtendedBIC, MallowsCp, AdjustedR2, WilksLambda, Trace, Variance)
}
