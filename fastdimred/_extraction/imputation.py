"""Missing cells take their expected values under probabilistic PCA of standardised columns."""

from typing import NamedTuple

import numpy as np

from fastdimred._data import memory
from fastdimred._data.matrix import Storage
from fastdimred._data.storage.kinds import wrap
from fastdimred._extraction import pca
from fastdimred._extraction.parallel_analysis import chance_variances, count_above
from fastdimred._tolerances import FAINT_VARIANCE, IMPUTATION_CHANGE
from fastdimred._types import Floats, Mask

MOST_ROUNDS, MOST_RANK = 200, 30


class Imputer(NamedTuple):
    """A standardised row is loadingsᵀ · z + noise, for standard normal z."""

    mean: Floats
    scale: Floats
    loadings: Floats  # (rank, d)
    noise_variance: float
    share_seen: float  # of the fit's cells

    def fill(self, X: Storage) -> Storage:
        if not (X.readable and X.faults()[0].any()):
            return X
        values = _dense(X)
        self.overwrite(values, np.isnan(values))
        return wrap(values.astype(X.dtype, copy=False))

    def overwrite(self, values: Floats, missing: Mask) -> None:
        (rank, d), gappy = self.loadings.shape, np.flatnonzero(missing.any(axis=1))
        outer = (self.loadings[:, None] * self.loadings).reshape(rank * rank, d).T
        step = max(memory.batch_values() // (d + rank * rank), 1)
        for rows in np.split(gappy, range(step, len(gappy), step)):
            seen = ~missing[rows]
            known = np.where(seen, (values[rows] - self.mean) / self.scale, 0)
            precisions = (seen @ outer).reshape(
                len(rows), rank, rank
            ) + self.noise_variance * np.eye(rank)
            factors = np.linalg.solve(precisions, (known @ self.loadings.T)[..., None])[..., 0]
            values[rows] = np.where(
                seen, values[rows], self.mean + factors @ self.loadings * self.scale
            )


def _dense(X: Storage) -> Floats:
    memory.require(20.0 * X.shape[0] * X.shape[1], "Imputing", "Fill in the gaps first")
    return memory.track(X.rows(np.arange(X.shape[0])))


def fit_imputer(X: Storage, weights: Floats | None, least_rank: int) -> tuple[Imputer, Storage]:
    """Fit and fill in turn, until the filled cells settle. Also returns the completed X.

    The rank is what parallel analysis finds after the means are filled in, if that is more.
    """
    values, (n, d) = _dense(X), X.shape
    missing, counts = np.isnan(values), np.ones(n) if weights is None else weights
    values[missing] = 0
    seen, gap_columns = counts @ ~missing, missing.nonzero()[1]
    with np.errstate(invalid="ignore"):  # a column with no values stays missing, and is refused
        np.copyto(values, counts @ values / seen, where=missing)
    most = max(min(MOST_RANK, d - 1, int(np.count_nonzero(counts)) - 2), 0)
    share_seen = float(seen.mean() / counts.sum())
    rank: int | None = None
    for _ in range(MOST_ROUNDS):
        total, spectrum = pca.decompose(wrap(values), weights, True, max(rank or most, 1))
        variances, varies = spectrum.values / (counts.sum() - 1), 1.0 * (total.squares[0] > 0)
        if rank is None:
            found = count_above(variances, chance_variances(varies, counts.sum()))
            rank = min(max(found, least_rank), most)
        noise = max(
            (varies.sum() - variances[:rank].sum()) / max(varies.sum() - rank, 1), FAINT_VARIANCE
        )
        loadings = spectrum.vectors[:rank] * np.sqrt(np.maximum(variances[:rank, None] - noise, 0))
        imputer = Imputer(total.means[0], pca.scales(total, True), loadings, noise, share_seen)
        before = values[missing]
        imputer.overwrite(values, missing)
        changes = (values[missing] - before) / imputer.scale[gap_columns]
        if np.abs(changes).max(initial=0) < IMPUTATION_CHANGE:
            break
    return imputer, wrap(values)
