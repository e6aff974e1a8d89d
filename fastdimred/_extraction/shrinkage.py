"""Regularised estimates of the pooled within-class scatter."""

from typing import Any, NamedTuple

import numpy as np

from fastdimred._data.matrix import Storage
from fastdimred._data.rows import RowGroups
from fastdimred._data.summaries.moments import Moments, moments
from fastdimred._extraction.standardized import Standardized
from fastdimred._tolerances import NEGLIGIBLE
from fastdimred._types import Floats


class Shrinkage(NamedTuple):
    """The pooled scatter becomes Σ kept[c] · S_c + diag(added)."""

    kept: Floats
    added: Floats


def fixed(classes: Moments, amount: float) -> Shrinkage:
    """Towards the mean variance, as scikit-learn does."""
    squares = classes.squares.sum(axis=0)
    kept = np.full(len(classes.weights), 1.0 - amount)
    return Shrinkage(kept, np.full(len(squares), amount * squares.mean()))


def ledoit_wolf(X: Storage, groups: RowGroups, tall: bool) -> tuple[Shrinkage, Floats]:
    """Ledoit and Wolf's amount for each class, on its standardised columns, as scikit-learn does.

    Also returns Σ kept[c] · S_c, if `tall`.
    """
    d = X.shape[1]
    kept, added, within = np.ones(groups.size), np.zeros(d), np.zeros((d * tall, d))
    for label, rows in enumerate(groups.members(X.shape[0])):
        weights = None if groups.weights is None else groups.weights[rows]
        if weights is not None and not weights.any():
            continue
        part = X.take_rows(rows)
        own = moments(part, RowGroups.single(weights), scatter=tall)
        count, varies = own.weights[0], own.squares[0] > 0
        variances = np.where(varies, own.squares[0] / count, 1)
        data = Standardized.of(part, weights, own, variances**-0.5)
        products = own.scatter[0] * data.scale * data.scale[:, None] if tall else data.gram()
        size = np.vdot(products, products) / count**2  # ‖correlation‖²
        spread = size - varies.sum() ** 2 / d
        noise = (data.fourth_moment() / count - size) / count
        amount = np.clip(noise / spread, 0, 1) if spread > NEGLIGIBLE * size else 0.0
        kept[label] = 1 - amount
        added += amount * count * varies.mean() * variances
        within += kept[label] * own.scatter[0]
    return Shrinkage(kept, added), within


def estimated_scatter(X: Storage, groups: RowGroups, estimator: Any) -> Floats:
    """The pooled scatter, from a scikit-learn covariance estimator fitted on each class."""
    if groups.weights is not None or not (X.readable and X.dense):
        raise ValueError("covariance_estimator needs a NumPy array, and no sample_weight.")
    within = np.zeros((X.shape[1], X.shape[1]))
    for rows in groups.members(X.shape[0]):
        estimator.fit(X.rows(rows))  # it need not return itself
        within += len(rows) * estimator.covariance_
    return within
