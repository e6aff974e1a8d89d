"""Where an LDA estimator differs from plain LDA, and how to get its own predictions there.

The factorisation inverts the within-class scatter W plus a vanishing ridge. Estimators do the same
until W is nearly singular, and then each handles that differently.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from fastdimred._data import memory
from fastdimred._data.rows import Split
from fastdimred._data.summaries.factors import upper_factor
from fastdimred._engines.protocol import Problem
from fastdimred._engines.refit import REFIT_COPIES, weight_parameters
from fastdimred._engines.translation import DEFAULT_TOL
from fastdimred._extraction.whitening import NEAR_SQUARE
from fastdimred._tolerances import FAINT_VARIANCE
from fastdimred._types import Floats, Indices, Mask

# In standard deviations. Classes that differ along a direction in which they do not vary are much
# further apart; and with classes nearer, no direction that matters is narrow enough to drop.
FAR_APART = 100.0
SHARED = 32  # subsets that share one QR factor of their columns


class Conditioning(NamedTuple):
    """What decides it, beside small variances; see `conditioning`. All broadcast together."""

    separation: Any
    narrowest: Any
    dependent: Any  # whether W is exactly singular
    published: bool  # whether this is the score of the subset itself, and not of a candidate
    size: Any  # the number of columns
    freedom: tuple[Floats, Floats]  # the least and the most rows, less the classes


class RefitFallback:
    """Fits the estimator itself. As it stands, it serves the "lsqr" and "eigen" solvers."""

    refits = True
    least_variance = FAINT_VARIANCE  # an eigenvalue below this may be treated as zero

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def far_apart(self, n_classes: int) -> float:
        """The separation from which the narrowest discriminant matters."""
        return np.inf

    def applies(self, found: Conditioning) -> Mask:
        """Where the estimator may differ from plain LDA, for a reason other than small variance.

        A dependency matters if it separates the classes, or else only to a rare validation row that
        breaks it. Candidates may guess for such a row.
        """
        return found.dependent & ((found.separation > FAR_APART) | found.published)

    def class_scores(
        self, problem: Problem, split: Split, subsets: Indices, n_jobs: int | None
    ) -> Floats:
        """(subsets, classes, validation rows), or NaN where the estimator cannot be fitted."""
        (X, target, *_), (train, rows) = problem, split
        memory.require(8 * REFIT_COPIES * X.shape[0] * subsets.shape[1])
        names = [] if target.weights is None else weight_parameters(self.estimator)
        codes, weights = target.codes[train], dict.fromkeys(names, target.weights_of(train))
        fits = (
            delayed(_refit)(self.estimator, Z[train], codes, weights, Z[rows], len(target.classes))
            for Z in (X.read(subset).T for subset in subsets)
        )
        return np.array(Parallel(n_jobs if len(subsets) > 1 else 1)(fits))


def _refit(
    estimator: Any, X: Floats, codes: Indices, weights: Any, X_val: Floats, n_classes: int
) -> Floats:
    try:
        with config_context(enable_metadata_routing=False):
            model = clone(estimator).fit(X, codes, **weights)
    except (np.linalg.LinAlgError, ValueError):
        return np.full((n_classes, len(X_val)), np.nan)
    scores, found = np.full((n_classes, len(X_val)), -np.inf), model.decision_function(X_val).T
    scores[model.classes_] = found if found.ndim == 2 else [np.zeros_like(found), found]
    return scores


class OurFallback(RefitFallback):
    """By default our LDA raises its floor near a square W, and scales its odds beyond that."""

    def __init__(self, estimator: Any, odds_matter: bool) -> None:
        super().__init__(estimator)
        self.guarded, self.odds_matter = estimator.shrinkage is None, odds_matter

    def applies(self, found: Conditioning) -> Mask:
        least, most = found.freedom
        below = (found.size < most * NEAR_SQUARE) | self.odds_matter
        return self.guarded & (found.size > least / NEAR_SQUARE) & below


class TruncatedSVD(RefitFallback):
    """scikit-learn's "svd" solver, which drops the directions whose spread is below `tol`.

    It drops those within the classes, and then those between them, relative to the widest.
    """

    refits = False

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.tol, self.priors = float(estimator.tol), estimator.priors
        self.least_variance = max(self.tol**2, FAINT_VARIANCE)  # below that, our ridge would show

    def far_apart(self, n_classes: int) -> float:
        return np.inf if n_classes == 2 else FAR_APART * (self.tol <= DEFAULT_TOL)

    def applies(self, found: Conditioning) -> Mask:
        return super().applies(found) | (found.narrowest < 2 * self.tol * found.separation)

    def class_scores(
        self, problem: Problem, split: Split, subsets: Indices, n_jobs: int | None
    ) -> Floats:
        size, n = subsets.shape[1], problem.X.shape[0]
        each = size * (4 * min(size, n) + len(split.validation))
        step = int(np.clip(memory.batch_values() // each, 1, SHARED))
        memory.require(8 * (each + 5 * n * len(np.unique(subsets[:step]))))
        parts = (subsets[start : start + step] for start in range(0, len(subsets), step))
        return np.concatenate([self._class_scores(problem, split, part) for part in parts])

    def _class_scores(self, problem: Problem, split: Split, subsets: Indices) -> Floats:
        (train, rows), classes, codes = split, problem.target.classes, problem.target.codes
        columns, positions = np.unique(subsets, return_inverse=True)
        positions, values = positions.reshape(subsets.shape), problem.X.read(columns).T
        members = np.arange(len(classes))[:, None] == codes[train]
        counts = members.sum(axis=1)
        priors = counts if self.priors is None else self.priors * (counts > 0)
        priors = priors / priors.sum()

        # Measured from a row of its class, a column that is constant there is exactly zero.
        values -= values[train[0]]
        anchors = values[train[members.argmax(axis=1)]]
        within = values[train] - anchors[codes[train]]
        means = members @ within / np.maximum(counts, 1)[:, None]
        within -= means[codes[train]]
        means += anchors
        centre, spread = priors @ means, np.sqrt(np.mean(within**2, axis=0))
        spread[spread == 0] = 1

        def of_each(matrix: Floats) -> Floats:
            """(subsets, rows of the matrix, k)"""
            return (matrix / spread)[:, positions].swapaxes(0, 1)

        factor = of_each(upper_factor(within) / np.sqrt(len(train)))
        _, sizes, directions = np.linalg.svd(factor, full_matrices=False)
        scales = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > self.tol)
        whiten = directions.mT * scales[:, None]
        means, failed = of_each(means - centre) @ whiten, ~scales.any(axis=1)
        _, sizes, directions = np.linalg.svd(means * np.sqrt(priors)[:, None], full_matrices=False)
        directions *= (sizes > self.tol * sizes[:, :1])[:, :, None]
        means = means @ directions.mT
        slopes = means @ directions @ whiten.mT
        with np.errstate(divide="ignore"):
            bias = np.log(priors) - (means**2).sum(axis=2) / 2
        bias[failed] = np.nan
        return slopes @ of_each(values[rows] - centre).mT + bias[:, :, None]
