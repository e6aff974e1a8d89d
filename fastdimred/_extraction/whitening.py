"""The class means, whitened by the pooled covariance, from which Fisher's discriminants follow.

Columns are standardised first, so that the floor on that covariance does not depend on units. Wide
data are then replaced by their coordinates in the span of the rows, where the same steps apply.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fastdimred._data.matrix import Storage
from fastdimred._data.rows import RowGroups
from fastdimred._data.summaries.moments import Moments, inverse_root
from fastdimred._extraction.shrinkage import Shrinkage
from fastdimred._extraction.spectrum import eigenpairs
from fastdimred._extraction.standardized import Standardized
from fastdimred._tolerances import FAINT_VARIANCE, ROUNDING, TINY, VANISHING_RIDGE
from fastdimred._types import Floats

# Plain LDA collapses as the features near the degrees of freedom. From this share of them on, the
# default adds a ridge: one of these multiples of each column's variance within the classes.
CROWDED, RIDGES = 0.5, np.geomspace(1 / 10_000, 10_000, 65)
SEPARATES = 30  # a faint direction is kept if it separates the classes so much better than chance


class Whitened(NamedTuple):
    """For a matrix A with AᵀWA = I, where W is the pooled scatter."""

    means: Floats  # (classes, r): the deviations of the class means, times A
    back: Callable[[Floats], Floats]  # rows (m, r) → rows · Aᵀ
    ridge: Floats | float = 0.0  # that was validated, and added to the diagonal of W


def total_squares(classes: Moments) -> Floats:
    shares = classes.weights / classes.weights.sum()
    return classes.squares.sum(axis=0) + classes.weights @ classes.deviations(shares) ** 2


def is_crowded(total: Floats, counts: Floats) -> Any:
    """Whether the default adds a ridge, given the columns' total squares (..., d)."""
    freedom = counts.sum() - np.count_nonzero(counts)
    return (freedom > 0) & (np.count_nonzero(total, axis=-1) > CROWDED * freedom)


def column_squares(within: Floats, total: Floats, counts: Floats, crowded: Any) -> Floats:
    """What each column is standardised by.

    Under a ridge that is its squares within the classes, so that a column that separates them stays
    decisive; and one more row's worth of the total, so that it stays finite.
    """
    freedom = max(counts.sum() - np.count_nonzero(counts), TINY)
    return np.where(crowded, within + crowded * total / freedom, total)


def validated_ridge(values: Floats, means: Floats, counts: Floats) -> Floats:
    """The least ridge under which new rows' scores would vary no more than LDA assumes.

    Gaussian log odds are calibrated when their variance is twice their mean. With the eigenvalues s
    of W, the between-class scatter b along its axes, h = Σ s / (s + ridge) and
    δ = h / (freedom − h), generalised cross-validation gives those two as
    (1 + δ)² Σ b·s / (s + ridge)² · weight / freedom and Σ b / (s + ridge) − (classes − 1)·δ.
    `values` is (..., r), and `means` (..., classes, r).
    """
    weight, n_classes = counts.sum(), np.count_nonzero(counts)
    between = counts @ (means - (counts @ means)[..., None, :] / weight) ** 2
    freedom, inverses = weight - n_classes, 1 / (values[..., None, :] + RIDGES[:, None])
    used = np.vecdot(inverses, values[..., None, :])
    delta = used / np.where(used < freedom, freedom - used, np.nan)
    spread = np.vecdot(inverses**2, (between * values)[..., None, :]) * (1 + delta) ** 2
    separation = np.vecdot(inverses, between[..., None, :]) - (n_classes - 1) * delta
    calibrated = spread * weight / freedom <= separation
    return RIDGES[np.where(calibrated.any(axis=-1), calibrated.argmax(axis=-1), -1)]


def floored_inverses(values: Floats, means: Floats, counts: Floats) -> Floats:
    """1 / each eigenvalue, in the limit of a vanishing ridge; 0 where it is only rounding."""
    null = values < np.maximum(VANISHING_RIDGE, ROUNDING * values.max(axis=-1, keepdims=True))
    chance = np.maximum(values, VANISHING_RIDGE) * len(counts) / counts.sum()
    used = (values > FAINT_VARIANCE) | (counts @ means**2 > SEPARATES * chance)
    return used / np.maximum(values * ~null, VANISHING_RIDGE)


def whiten_tall(classes: Moments, within: Floats, deviations: Floats, validate: bool) -> Whitened:
    total = np.maximum(total_squares(classes), within.diagonal())
    crowded = validate and is_crowded(total, classes.weights)
    squares = column_squares(within.diagonal(), total, classes.weights, crowded)
    scale = inverse_root(squares)
    found = _whiten(within * scale * scale[:, None], deviations * scale, classes.weights, crowded)
    return Whitened(found.means, lambda rows: found.back(rows) * scale, found.ridge * squares)


def _whiten(within: Floats, deviations: Floats, counts: Floats, crowded: bool = False) -> Whitened:
    if not crowded:
        factor, failed = lapack.dpotrf(within, lower=True)
        if not failed and factor.diagonal().min() ** 2 > FAINT_VARIANCE:  # the floor is far away
            means = solve_triangular(factor, deviations.T, lower=True).T
            return Whitened(means, lambda rows: solve_triangular(factor, rows.T, 1, lower=True).T)
    values, axes, _ = eigenpairs(within, len(within))
    rotated = deviations @ axes.T
    ridge = float(validated_ridge(values, rotated, counts)) if crowded else 0.0
    inverses = 1 / (values + ridge) if crowded else floored_inverses(values, rotated, counts)
    matrix = axes[inverses > 0].T * np.sqrt(inverses[inverses > 0])
    return Whitened(deviations @ matrix, lambda rows: rows @ matrix.T, ridge)


def whiten_wide(
    X: Storage,
    groups: RowGroups,
    classes: Moments,
    priors: Floats,
    shrinkage: Shrinkage | None,
    validate: bool,
) -> Whitened:
    """Nothing here is larger than n × n, or than the classes by d."""
    shares, squares = classes.weights / classes.weights.sum(), total_squares(classes)
    total = Moments(
        classes.weights.sum(keepdims=True), classes.origin, (shares @ classes.offsets)[None],
        squares[None], classes.scatter,
    )  # fmt: skip
    crowded = validate and is_crowded(squares, classes.weights)
    added = VANISHING_RIDGE * column_squares(
        classes.squares.sum(axis=0), squares, classes.weights, crowded
    )
    if shrinkage is not None:
        added = np.maximum(added, shrinkage.added)
    data = Standardized.of(X, groups.weights, total, inverse_root(added / VANISHING_RIDGE))
    values, vectors, _ = eigenpairs(data.gram(), X.shape[0])
    real = values > 10 * ROUNDING * values[0]
    lengths, vectors = np.sqrt(values[real]), vectors[real].T

    codes = groups.labels[0]
    roots = np.ones(len(codes)) if groups.weights is None else np.sqrt(groups.weights)
    members = (np.arange(groups.size)[:, None] == codes) * roots
    coordinates = vectors * lengths
    means = members @ coordinates * inverse_root(classes.weights)[:, None] ** 2
    residuals = coordinates - members.T @ means
    if shrinkage is None:
        found = _whiten(residuals.T @ residuals, means - priors @ means, classes.weights, crowded)
    else:  # in these units the added diagonal is the floor; a ridge is best solved at size 1
        residuals *= np.sqrt(shrinkage.kept / VANISHING_RIDGE)[codes, None]
        within = residuals.T @ residuals + np.eye(len(lengths))
        ridge = _whiten(within, (means - priors @ means) / VANISHING_RIDGE**0.5, classes.weights)
        found = Whitened(ridge.means, lambda rows: ridge.back(rows) / VANISHING_RIDGE**0.5)

    def back(rows: Floats) -> Floats:
        return data.combine_rows(found.back(rows) / lengths @ vectors.T) * data.scale

    return Whitened(found.means, back)
