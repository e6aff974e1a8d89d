"""Fitting LDA: which route to take, and the attributes that the discriminants give."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import svd
from sklearn.base import clone

from fastdimred._data import memory
from fastdimred._data.matrix import Storage
from fastdimred._data.rows import RowGroups
from fastdimred._data.summaries.moments import Moments, moments
from fastdimred._extraction import shrinkage
from fastdimred._extraction.lda_model import Decision
from fastdimred._extraction.pca import fix_signs
from fastdimred._extraction.projection import rounded
from fastdimred._extraction.standardized import Centre
from fastdimred._extraction.whitening import (
    Whitened,
    total_squares,
    whiten_tall,
    whiten_wide,
)
from fastdimred._types import Floats

WIDE = 2  # columns for each row, from which the n × n Gram matrix is the faster route
Attributes = dict[str, Any]  # for the estimator to take


class LDAFit(NamedTuple):
    """The estimator's parameters, once checked."""

    shrinkage: Any
    covariance_estimator: Any
    unbiased: bool
    n_components: int | None
    needs_covariance: bool
    wants_covariance: bool  # if it comes at no cost
    dtype: np.dtype

    @property
    def _validates(self) -> bool:
        return self.shrinkage is None and self.covariance_estimator is None

    def _divisor(self, classes: Moments) -> float:
        return classes.weights.sum() - self.unbiased * np.count_nonzero(classes.weights)

    def from_data(self, X: Storage, groups: RowGroups, priors: Floats) -> Attributes:
        (n, d), estimator, automatic = X.shape, self.covariance_estimator, self.shrinkage == "auto"
        wide = d > WIDE * n and X.has_gram and not self.needs_covariance and estimator is None
        memory.charge(8.0 * (12 * groups.size + 8) * d + 32.0 * n)
        instead = "Select features, or reduce them with PCA, first"
        memory.expect_square(n if wide else d, "This LDA", instead, copies=5)
        classes = moments(X, groups, scatter=not (wide or automatic or estimator is not None))
        if estimator is not None:
            within = shrinkage.estimated_scatter(X, groups, clone(estimator, safe=False))
            return self._from_scatter(classes, priors, within)
        amounts = None
        if automatic:
            amounts, within = shrinkage.ledoit_wolf(X, groups, tall=not wide)
            if not wide:
                within[np.diag_indices(d)] += amounts.added
                return self._from_scatter(classes, priors, within)
        elif not wide:
            return self.from_moments(classes, priors)
        elif self.shrinkage:
            amounts = shrinkage.fixed(classes, float(self.shrinkage))
        whitened = whiten_wide(X, groups, classes, priors, amounts, self._validates)
        return self._attributes(classes, priors, whitened)

    def from_moments(self, classes: Moments, priors: Floats) -> Attributes:
        within = classes.scatter[0]
        if self.shrinkage:
            kept, added = shrinkage.fixed(classes, float(self.shrinkage))
            within = kept[0] * within + np.diag(added)
        return self._from_scatter(classes, priors, within) | {"_moments": classes}

    def _from_scatter(self, classes: Moments, priors: Floats, within: Floats) -> Attributes:
        whitened = whiten_tall(classes, within, classes.deviations(priors), self._validates)
        found = self._attributes(classes, priors, whitened)
        if self.needs_covariance or self.wants_covariance:
            within = within + np.eye(len(within)) * whitened.ridge
            found["covariance_"] = rounded(within / self._divisor(classes), self.dtype)
        return found

    def _attributes(self, classes: Moments, priors: Floats, whitened: Whitened) -> Attributes:
        divisor, squares, dtype = self._divisor(classes), total_squares(classes), self.dtype
        (means, back, _), weight = whitened, classes.weights.sum()
        count = min(int(np.count_nonzero(classes.weights)) - 1, len(squares))
        _, singular, directions = svd(means * np.sqrt(priors)[:, None], full_matrices=False)
        both, values = back(np.vstack([means, directions[:count]])), singular[:count] ** 2
        slopes, directions = both[: len(priors)] * divisor, both[len(priors) :]
        with np.errstate(divide="ignore"):
            bias = np.log(priors) - divisor / 2 * (means**2).sum(axis=1)
        if two_classes := len(priors) == 2:
            slopes, bias = np.diff(slopes, axis=0), np.diff(bias)
        centre = Centre.of(classes.origin, priors @ classes.offsets, squares / weight)
        decision = Decision(slopes, bias)
        intercept = decision.intercept(centre)
        spread = np.sqrt(np.where(squares > 0, squares, 1))  # so that units do not choose the signs
        scalings = fix_signs(directions * spread) / spread * np.sqrt(divisor)
        shares = values / (values.sum() or 1)
        found = {
            "scalings_": rounded(scalings.T, dtype),
            "explained_variance_ratio_": shares[: self.n_components].astype(dtype),
            "coef_": rounded(slopes, dtype),
            "intercept_": rounded(intercept, dtype),
            "priors_": priors.astype(dtype),
            "xbar_": centre.mean.astype(dtype),
            "means_": np.where(classes.weights[:, None] > 0, classes.means, np.nan).astype(dtype),
            "scale_": np.sqrt(squares / weight).astype(dtype),
            "_centre": centre,
            "_decision": decision,
        }
        if two_classes:
            found["fisher_direction_"] = rounded(-slopes[0] / divisor, dtype)
            found["fisher_threshold_"] = float(intercept[0]) / divisor
        return found


def between_scatter(classes: Moments, shares: Floats) -> Floats:
    """S_B, about the average of the class means in these proportions."""
    deviations = classes.deviations(shares / shares.sum()) * np.sqrt(classes.weights)[:, None]
    return deviations.T @ deviations


def fisher_criterion(W: Floats, within: Floats, between: Floats, total: Floats, rank: int) -> float:
    """det(WᵀS_B W) / det(WᵀS_W W), where S_B has at most this `rank`."""
    standardised = W * np.sqrt(total.diagonal())[:, None]
    lengths = np.linalg.norm(standardised, axis=0)
    if not lengths.all() or np.linalg.matrix_rank(standardised / lengths) < W.shape[1]:
        raise ValueError("J is 0 / 0: W has dependent columns, or X does not vary along one.")
    if W.shape[1] > rank:
        return 0.0
    above, below = (np.linalg.slogdet(W.T @ scatter @ W)[1] for scatter in (between, within))
    return float(np.exp(above - below))
