"""Two numbers for each row of X that depend on its values alone, and not on the columns' units."""

from functools import partial

import numpy as np

from fastdimred._data.matrix import Block, Matrix, UnusableColumns
from fastdimred._data.rows import RowGroups
from fastdimred._data.summaries.moments import inverse_root, moments
from fastdimred._types import Floats, Mask


def row_keys(X: Matrix, used: Mask, weights: Floats | None) -> Floats:
    """(2, n): the mean of each row's standardised values, and a random projection of them.

    The projection has a variance of about 1, and is equal only for equal rows. Columns that are not
    `used`, or not finite, play no part.
    """
    if not used.any():
        return np.zeros((2, X.shape[0]))
    try:
        total = moments(X, RowGroups.single(weights), scatter=False)
    except UnusableColumns as error:
        finite = np.setdiff1d(np.flatnonzero(used), error.columns)
        return row_keys(X.take(finite), np.ones(len(finite), bool), weights)
    variances, d = total.squares[0] / total.weights[0], X.shape[1]
    scales = inverse_root(variances * used)
    directions = np.array([np.full(d, 1 / d), np.random.default_rng(0).normal(size=d) / np.sqrt(d)])
    right = (directions * scales).T
    keys = X.reduce_rows(partial(_project, total.origin, right), list.__add__, lambda *_: None)
    return (np.vstack(keys) - total.offsets[0] @ right).T


def _project(shift: Floats, right: Floats, block: Block, _: None) -> list[Floats]:
    return [block.fetch(block.times(shift, right))]
