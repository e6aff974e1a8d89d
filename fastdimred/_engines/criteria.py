"""Criteria of a least-squares fit on its training rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from fastdimred._types import Array, Floats

PENALISED = "aic", "bic", "ebic", "cp", "adjr2"
FROM_RSS = "rss", *PENALISED
SEPARABILITY = "wilks", "trace"
GREATER_IS_BETTER = "cv", "adjr2", "trace"


def log_choose(d: int, k: Array | int) -> Floats:
    return gammaln(d + 1) - gammaln(k + 1) - gammaln(d - k + 1)


class Criterion(NamedTuple):
    name: str
    n_rows: float  # the total weight
    n_features: int
    intercept: bool
    floor: Floats  # (targets, 1): the RSS of an exact fit
    total: Floats  # (targets, 1): the RSS of the empty model
    variance: Floats  # (targets, 1): of the noise, from the full model; only Cp reads it

    def __call__(self, rss: Floats, rank: Array) -> Floats:
        """The criterion's values for `rss` (targets, m) and the number of effective columns."""
        n, p, rss = self.n_rows, rank + self.intercept, np.maximum(rss, self.floor)
        if self.name == "rss":
            return rss.sum(axis=0)
        if self.name == "cp":
            return (rss / self.variance - n + 2 * p).sum(axis=0)
        if self.name == "adjr2":
            spare = np.where(n > p, n - p, np.nan)
            return 1 - (rss / self.total).mean(axis=0) * (n - self.intercept) / spare
        value = (n * np.log(rss / n) + p * (2 if self.name == "aic" else np.log(n))).sum(axis=0)
        if self.name == "ebic":
            value += 2 * log_choose(self.n_features, rank)
        return value

    def as_linear(self, rank: Array) -> tuple[Floats, Floats]:
        """For one target: `times` and `plus`, so that RSS · times + plus ranks as the criterion."""
        n, ones = self.n_rows, np.ones((1, len(rank)))
        if self.name in ("rss", "cp"):
            return ones[0], 2 * rank * self.variance[0] * (self.name == "cp")
        if self.name == "adjr2":
            return 1 / np.maximum(n - rank - self.intercept, 1e-300), ones[0] * 0
        values = self(ones * self.total, rank)
        return np.exp((values - values[0]) / n), ones[0] * 0
