"""Fisher's discriminants: the class means, whitened by the pooled covariance.

Columns are standardised first, so that the floor on that covariance does not depend on units. Wide
data are then replaced by their coordinates in the span of the rows, where the same steps apply.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular, svd

from fastdimred._data.matrix import Storage
from fastdimred._data.moments import FAINT, NEAR_SQUARE, WITHIN_FLOOR, Moments, moments
from fastdimred._data.rows import RowGroups
from fastdimred._data.standardized import Standardized
from fastdimred._extraction.spectrum import eigenpairs
from fastdimred._types import Floats

SEPARATES = 30  # a FAINT direction is kept if it separates the classes so much better than chance
LEAST_KEPT = 0.01  # of the distance between classes, so that odds on mere noise still give labels
ROUNDING = 1e-14  # eigenvalues below this share of the largest are indistinguishable from zero


class Regularisation(NamedTuple):
    """The pooled scatter becomes Σ kept[c] · S_c + diag(added)."""

    kept: Floats
    added: Floats


class Whitened(NamedTuple):
    """For a matrix A with AᵀWA = I, where W is the pooled scatter."""

    means: Floats  # (classes, r): the deviations of the class means, times A
    back: Callable[[Floats], Floats]  # rows (m, r) → rows · Aᵀ
    confidence: float = 1.0  # the share of the log odds that new rows would bear out


def near_square(n_features: int, freedom: float) -> float:
    """1 where the features are as many as the degrees of freedom, and 0 from a factor of two away.

    There the smallest eigenvalues of a sample covariance fall to zero by chance alone, and
    inverting them makes the classifier no better than a guess.
    """
    return (
        max(1 - abs(np.log(n_features / freedom) / np.log(NEAR_SQUARE)), 0.0)
        if freedom > 0
        else 0.0
    )


def is_wide(X: Storage) -> bool:
    return X.shape[1] > NEAR_SQUARE * X.shape[0] and X.has_gram


def total_squares(classes: Moments) -> Floats:
    shares = classes.weights / classes.weights.sum()
    return classes.squares.sum(axis=0) + classes.weights @ classes.deviations(shares) ** 2


def _freedom(classes: Moments) -> float:
    return float(classes.weights.sum() - np.count_nonzero(classes.weights))


def _lacks_rows(classes: Moments, squares: Floats) -> bool:
    """Whether the pooled scatter is singular whatever the data."""
    return bool(np.count_nonzero(squares) > _freedom(classes) > 0)


def _inverse_root(values: Floats) -> Floats:
    return np.divide(1, np.sqrt(values), out=np.zeros_like(values), where=values > 0)


def whiten_tall(classes: Moments, within: Floats, deviations: Floats, guard: bool) -> Whitened:
    """`guard` raises the floor of a near-square covariance, and doubts a wide one."""
    total = np.maximum(total_squares(classes), within.diagonal())
    nearness = guard * near_square(int(np.count_nonzero(total)) or 1, _freedom(classes))
    # Standardised within the classes, a column that separates them stays decisive under any floor.
    scale = _inverse_root(
        np.maximum(within.diagonal(), WITHIN_FLOOR * total) if nearness else total
    )
    within, doubt = within * scale * scale[:, None], guard and _lacks_rows(classes, total)
    found = _whiten(within, deviations * scale, classes.weights, nearness, doubt)
    return found._replace(back=lambda rows: found.back(rows) * scale)


def _whiten(
    within: Floats, deviations: Floats, counts: Floats, nearness: float = 0.0, doubt: bool = False
) -> Whitened:
    factor, failed = lapack.dpotrf(within, lower=True)
    if not (failed or nearness) and factor.diagonal().min() ** 2 > FAINT:  # the floor is far away
        means = solve_triangular(factor, deviations.T, lower=True).T
        return Whitened(means, lambda rows: solve_triangular(factor, rows.T, 1, lower=True).T)
    values, rows, _ = eigenpairs(within, len(within))
    vectors = rows.T
    null = values < max(WITHIN_FLOOR, ROUNDING * values[0])
    floor = nearness * np.median(values[~null]) if not null.all() else 0.0
    floor, rotated = max(floor, WITHIN_FLOOR), deviations @ vectors
    between = counts @ rotated**2
    chance = np.maximum(values, WITHIN_FLOOR) * len(counts) / counts.sum()
    used = (values > FAINT) | (between > SEPARATES * chance)
    matrix = vectors[:, used] / np.sqrt(np.maximum(values * ~null, floor)[used])
    confidence = floor / max(_held_out_scatter(values, rotated, counts), floor) if doubt else 1.0
    return Whitened(deviations @ matrix, lambda rows: rows @ matrix.T, confidence)


def _held_out_scatter(values: Floats, means: Floats, counts: Floats) -> float:
    """What the floor would have to be for honest odds; `means` are along W's eigenvectors.

    Along q directions V, the rows of each class coincide only because they are too few. Generalised
    cross-validation moves their coordinates Z by K⁺Z / κ, where K is the rows' Gram matrix and κ
    the mean of its inverse eigenvalues. That spreads each class, and draws the classes together.
    """
    real = values > FAINT
    means = (means - counts @ means / counts.sum()) * np.sqrt(counts)[:, None]
    left, gaps, _ = np.linalg.svd(means[:, ~real], full_matrices=False)
    left, gaps = left[:, gaps**2 > FAINT], gaps[gaps**2 > FAINT]
    if not len(gaps):
        return 0.0
    spread = ((left.T @ means[:, real] / gaps[:, None]) ** 2 / values[real]).sum()
    kappa = ((1 / values[real]).sum() + spread + (gaps**-2).sum()) / (real.sum() + len(gaps))
    kept = max(1 - 1 / (kappa * (gaps**2).mean()), LEAST_KEPT)
    return float(spread / (kappa**2 * len(gaps) * kept))


def whiten_wide(
    X: Storage,
    groups: RowGroups,
    classes: Moments,
    priors: Floats,
    regularisation: Regularisation | None,
    guard: bool,
) -> Whitened:
    """Nothing here is larger than n × n, or than the classes by d."""
    shares, squares = classes.weights / classes.weights.sum(), total_squares(classes)
    total = Moments(
        classes.weights.sum(keepdims=True), classes.origin, (shares @ classes.offsets)[None],
        squares[None], classes.scatter,
    )  # fmt: skip
    added = WITHIN_FLOOR * squares
    if regularisation is not None:
        added = np.maximum(added, regularisation.added)
    data = Standardized.of(X, groups.weights, total, _inverse_root(added / WITHIN_FLOOR))
    values, vectors, _ = eigenpairs(data.gram(), X.shape[0])
    real = values > 10 * ROUNDING * values[0]
    lengths, vectors = np.sqrt(values[real]), vectors[real].T

    codes = groups.labels[0]
    roots = np.ones(len(codes)) if groups.weights is None else np.sqrt(groups.weights)
    members = (np.arange(groups.size)[:, None] == codes) * roots
    coordinates = vectors * lengths
    means = members @ coordinates * _inverse_root(classes.weights)[:, None] ** 2
    residuals = coordinates - members.T @ means
    if regularisation is None:
        doubt = guard and _lacks_rows(classes, squares)
        found = _whiten(residuals.T @ residuals, means - priors @ means, classes.weights, 0, doubt)
    else:  # in these units the added diagonal is the floor; a ridge is best solved at size 1
        residuals *= np.sqrt(regularisation.kept / WITHIN_FLOOR)[codes, None]
        within = residuals.T @ residuals + np.eye(len(lengths))
        ridge = _whiten(within, (means - priors @ means) / WITHIN_FLOOR**0.5, classes.weights)
        found = Whitened(ridge.means, lambda rows: ridge.back(rows) / WITHIN_FLOOR**0.5)

    def back(rows: Floats) -> Floats:
        return data.combine_rows(found.back(rows) / lengths @ vectors.T) * data.scale

    return found._replace(back=back)


def fixed_shrinkage(classes: Moments, amount: float) -> Regularisation:
    """Towards the mean variance, as scikit-learn does."""
    squares = classes.squares.sum(axis=0)
    kept = np.full(len(classes.weights), 1.0 - amount)
    return Regularisation(kept, np.full(len(squares), amount * squares.mean()))


def automatic_shrinkage(X: Storage, groups: RowGroups, tall: bool) -> tuple[Regularisation, Floats]:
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
        amount = np.clip(noise / spread, 0, 1) if spread > 1e-12 * size else 0.0
        kept[label] = 1 - amount
        added += amount * count * varies.mean() * variances
        within += kept[label] * own.scatter[0]
    return Regularisation(kept, added), within


def estimated_scatter(X: Storage, groups: RowGroups, estimator: Any) -> Floats:
    """The pooled scatter, from a scikit-learn covariance estimator fitted on each class."""
    within = np.zeros((X.shape[1], X.shape[1]))
    for rows in groups.members(X.shape[0]):
        estimator.fit(X.rows(rows))  # it need not return itself
        within += len(rows) * estimator.covariance_
    return within


def discriminants(whitened: Whitened, priors: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """W⁻¹(m_c − m) for each class; `count` directions with unit scatter; and their eigenvalues."""
    _, singular, directions = svd(whitened.means * np.sqrt(priors)[:, None], full_matrices=False)
    both = whitened.back(np.vstack([whitened.means, directions[:count]]))
    return both[: len(priors)], both[len(priors) :], singular[:count] ** 2
