"""The limits that a fitted PCA sets for some rows."""

import numpy as np
from scipy.special import fdtri

from fastdimred._data.matrix import Storage
from fastdimred._data.summaries.moments import Moments
from fastdimred._extraction.limits import normal_limit, row_limit
from fastdimred._extraction.pca_model import PCAModel
from fastdimred._tolerances import NO_VARIANCE_FLOAT32
from fastdimred._types import Floats

SAMPLE_VALUES, SAMPLE_ROWS = 2**23, 2000  # the limits come from so many values, or so many rows
TALL = 10  # rows for each column, from which the fit's own covariance is a sound guide to new rows
LEAST_PEERS = 10


def limits(
    model: PCAModel, mean: Floats, X: Storage, fit: Moments | None, level: float
) -> tuple[float, float]:
    """Of T² and of Q. `fit` are the moments of the fit's rows, if it kept them."""
    (n, d), k = X.shape, len(model.components)
    count = min(n, max(SAMPLE_VALUES // d, SAMPLE_ROWS))
    rows = (X.rows(np.arange(count) * n // count) - mean) / model.divisors
    axes = model.components.astype(float)
    scores = rows @ axes.T
    rounding = NO_VARIANCE_FLOAT32 * float((rows**2).sum(axis=1).max())
    if fit is not None and TALL * d <= (size := float(fit.weights[0])) != n:
        residual = np.eye(d) - axes.T @ axes
        covariance = (
            residual @ (fit.scatter[0] / model.divisors / model.divisors[:, None]) @ residual
        )
        inflation = (size + 1) / size * (size - 1) / (size - k)  # new rows lie a little farther out
        q = normal_limit(np.linalg.eigvalsh(covariance) / (size - k - 1) * inflation, level)
        return float(k * inflation * fdtri(k, size - k, level)), q + rounding
    if n < LEAST_PEERS:
        raise ValueError(
            f"A fit on fewer than {TALL} rows for each column sets no limits for new rows, so they "
            f"are compared with each other. Pass at least {LEAST_PEERS}."
        )
    whitened = rows * model.divisors @ model.axes(whiten=True)
    return row_limit(whitened, level), row_limit(rows - scores @ axes, level) + rounding
