"""The class means, whitened by the pooled covariance, from which Fisher's discriminants follow.

Columns are standardised first, so that the floor on that covariance does not depend on units. Wide
data are then replaced by their coordinates in the span of the rows, where the same steps apply.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fastdimred._data.matrix import Storage
from fastdimred._data.rows import RowGroups
from fastdimred._data.summaries.moments import Moments
from fastdimred._extraction.shrinkage import Shrinkage
from fastdimred._extraction.spectrum import eigenpairs
from fastdimred._extraction.standardized import Standardized
from fastdimred._tolerances import FAINT_VARIANCE, ROUNDING, VANISHING_RIDGE
from fastdimred._types import Floats

NEAR_SQUARE = 2.0  # the ratio of features to degrees of freedom within which plain LDA collapses
SEPARATES = 30  # a faint direction is kept if it separates the classes so much better than chance
LEAST_DISTANCE = (
    0.01  # of that between the classes is kept, so that odds on noise still give labels
)


class Whitened(NamedTuple):
    """For a matrix A with AᵀWA = I, where W is the pooled scatter."""

    means: Floats  # (classes, r): the deviations of the class means, times A
    back: Callable[[Floats], Floats]  # rows (m, r) → rows · Aᵀ
    confidence: float = 1.0  # the share of the log odds that would hold on new rows


def near_square(n_features: int, freedom: float) -> float:
    """1 where the features are as many as the degrees of freedom, and 0 from a factor of two away.

    There the smallest eigenvalues of a sample covariance fall to zero by chance alone, and
    inverting them makes the classifier no better than a guess.
    """
    if freedom <= 0:
        return 0.0
    return max(1 - abs(np.log(n_features / freedom) / np.log(NEAR_SQUARE)), 0.0)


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
    """`guard` raises the floor of a near-square covariance, and calibrates a wide one's odds."""
    total = np.maximum(total_squares(classes), within.diagonal())
    nearness = guard * near_square(int(np.count_nonzero(total)) or 1, _freedom(classes))
    # Standardised within the classes, a column that separates them stays decisive under any floor.
    squares = np.maximum(within.diagonal(), VANISHING_RIDGE * total) if nearness else total
    scale = _inverse_root(squares)
    within, calibrate = within * scale * scale[:, None], guard and _lacks_rows(classes, total)
    found = _whiten(within, deviations * scale, classes.weights, nearness, calibrate)
    return found._replace(back=lambda rows: found.back(rows) * scale)


def _whiten(
    within: Floats,
    deviations: Floats,
    counts: Floats,
    nearness: float = 0.0,
    calibrate: bool = False,
) -> Whitened:
    factor, failed = lapack.dpotrf(within, lower=True)
    if (
        not (failed or nearness) and factor.diagonal().min() ** 2 > FAINT_VARIANCE
    ):  # the floor is far away
        means = solve_triangular(factor, deviations.T, lower=True).T
        return Whitened(means, lambda rows: solve_triangular(factor, rows.T, 1, lower=True).T)
    values, rows, _ = eigenpairs(within, len(within))
    vectors = rows.T
    null = values < max(VANISHING_RIDGE, ROUNDING * values[0])
    floor = nearness * np.median(values[~null]) if not null.all() else 0.0
    floor, rotated = max(floor, VANISHING_RIDGE), deviations @ vectors
    between = counts @ rotated**2
    chance = np.maximum(values, VANISHING_RIDGE) * len(counts) / counts.sum()
    used = (values > FAINT_VARIANCE) | (between > SEPARATES * chance)
    matrix = vectors[:, used] / np.sqrt(np.maximum(values * ~null, floor)[used])
    confidence = (
        floor / max(_held_out_scatter(values, rotated, counts), floor) if calibrate else 1.0
    )
    return Whitened(deviations @ matrix, lambda rows: rows @ matrix.T, confidence)


def _held_out_scatter(values: Floats, means: Floats, counts: Floats) -> float:
    """What the floor would have to be for calibrated odds; `means` are along W's eigenvectors.

    Along q directions V, the rows of each class coincide only because they are too few. Generalised
    cross-validation moves their coordinates Z by K⁺Z / κ, where K is the rows' Gram matrix and κ
    the mean of its inverse eigenvalues. That spreads each class, and draws the classes together.
    """
    real = values > FAINT_VARIANCE
    means = (means - counts @ means / counts.sum()) * np.sqrt(counts)[:, None]
    left, gaps, _ = np.linalg.svd(means[:, ~real], full_matrices=False)
    left, gaps = left[:, gaps**2 > FAINT_VARIANCE], gaps[gaps**2 > FAINT_VARIANCE]
    if not len(gaps):
        return 0.0
    spread = ((left.T @ means[:, real] / gaps[:, None]) ** 2 / values[real]).sum()
    kappa = ((1 / values[real]).sum() + spread + (gaps**-2).sum()) / (real.sum() + len(gaps))
    kept = max(1 - 1 / (kappa * (gaps**2).mean()), LEAST_DISTANCE)
    return float(spread / (kappa**2 * len(gaps) * kept))


def whiten_wide(
    X: Storage,
    groups: RowGroups,
    classes: Moments,
    priors: Floats,
    shrinkage: Shrinkage | None,
    guard: bool,
) -> Whitened:
    """Nothing here is larger than n × n, or than the classes by d."""
    shares, squares = classes.weights / classes.weights.sum(), total_squares(classes)
    total = Moments(
        classes.weights.sum(keepdims=True), classes.origin, (shares @ classes.offsets)[None],
        squares[None], classes.scatter,
    )  # fmt: skip
    added = VANISHING_RIDGE * squares
    if shrinkage is not None:
        added = np.maximum(added, shrinkage.added)
    data = Standardized.of(X, groups.weights, total, _inverse_root(added / VANISHING_RIDGE))
    values, vectors, _ = eigenpairs(data.gram(), X.shape[0])
    real = values > 10 * ROUNDING * values[0]
    lengths, vectors = np.sqrt(values[real]), vectors[real].T

    codes = groups.labels[0]
    roots = np.ones(len(codes)) if groups.weights is None else np.sqrt(groups.weights)
    members = (np.arange(groups.size)[:, None] == codes) * roots
    coordinates = vectors * lengths
    means = members @ coordinates * _inverse_root(classes.weights)[:, None] ** 2
    residuals = coordinates - members.T @ means
    if shrinkage is None:
        calibrate = guard and _lacks_rows(classes, squares)
        found = _whiten(
            residuals.T @ residuals, means - priors @ means, classes.weights, 0, calibrate
        )
    else:  # in these units the added diagonal is the floor; a ridge is best solved at size 1
        residuals *= np.sqrt(shrinkage.kept / VANISHING_RIDGE)[codes, None]
        within = residuals.T @ residuals + np.eye(len(lengths))
        ridge = _whiten(within, (means - priors @ means) / VANISHING_RIDGE**0.5, classes.weights)
        found = Whitened(ridge.means, lambda rows: ridge.back(rows) / VANISHING_RIDGE**0.5)

    def back(rows: Floats) -> Floats:
        return data.combine_rows(found.back(rows) / lengths @ vectors.T) * data.scale

    return found._replace(back=back)
