"""The limits that a fitted PCA sets for some rows."""

import numpy as np
from numpy.linalg import norm
from scipy.special import fdtri

from fastdimred._data.matrix import Storage
from fastdimred._data.summaries.moments import Moments
from fastdimred._extraction.limits import normal_limit, row_limit
from fastdimred._extraction.pca_model import PCAModel
from fastdimred._tolerances import NO_VARIANCE_FLOAT32, SAME_SCATTER
from fastdimred._types import Floats

SAMPLE_VALUES, SAMPLE_ROWS = 2**23, 2000  # the limits come from so many values, or so many rows
TALL = 10  # rows for each column, from which the fit's own covariance is a sound guide to new rows
LEAST_PEERS = 10


def _for_new_rows(axes: Floats, scatter: Floats, n: float, level: float) -> tuple[float, float]:
    """After a fit on n rows."""
    k, residual = len(axes), np.eye(len(scatter)) - axes.T @ axes
    inflation = (n + 1) / n * (n - 1) / (n - k)  # new rows lie a little farther out
    variances = np.linalg.eigvalsh(residual @ scatter @ residual) / (n - k - 1) * inflation
    return float(k * inflation * fdtri(max(k, 1), n - k, level)), normal_limit(variances, level)


def limits(
    model: PCAModel, mean: Floats, X: Storage, fit: Moments | None, share_seen: float, level: float
) -> tuple[float, float]:
    """Of T² and of Q. `fit` are the moments of the fit's rows, if it kept them.

    `share_seen` of their cells were not imputed.
    """
    (n, d), k = X.shape, len(model.components)
    count = min(n, max(SAMPLE_VALUES // d, SAMPLE_ROWS))
    rows = (X.rows(np.arange(count) * n // count) - mean) / model.divisors
    axes = model.components.astype(float)
    scores = rows @ axes.T
    rounding = NO_VARIANCE_FLOAT32 * float((rows**2).sum(axis=1).max())
    # A filled cell has no residual, so a complete row has more Q than those that set the limit.
    widening = max(d - k, 1) / max(share_seen * d - k, 1)
    if fit is not None and (size := float(fit.weights[0])) >= TALL * d:
        scatter = fit.scatter[0] / model.divisors / model.divisors[:, None]
        if count != size or norm(rows.T @ rows - scatter) > SAME_SCATTER * norm(scatter):
            t2, q = _for_new_rows(axes, scatter, size, level)
            return t2, widening * q + rounding
    if n < LEAST_PEERS:
        raise ValueError(
            f"A fit on fewer than {TALL} rows for each column sets no limits for new rows, so they "
            f"are compared with each other. Pass at least {LEAST_PEERS}."
        )
    whitened = rows * model.divisors @ model.axes(whiten=True)
    return row_limit(whitened, level), widening * row_limit(rows - scores @ axes, level) + rounding
