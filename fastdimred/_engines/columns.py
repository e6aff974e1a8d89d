"""Columns as the engines without a factorisation want them: centred, and scaled for each split."""

from collections.abc import Sequence

import numpy as np

from fastdimred._data import memory
from fastdimred._data.moments import variances
from fastdimred._data.rows import Split, group_rows
from fastdimred._engines.base import Job
from fastdimred._kernels.jit import Kernel, prange
from fastdimred._types import Floats, Indices


class Columns:
    """Reads a few columns at a time, so that sparse and mapped data are never made dense."""

    def __init__(self, job: Job, splits: Sequence[Split], centre: bool, standardize: bool) -> None:
        if not job.X.local:
            raise job.X.refusal(type(job.estimator).__name__)
        n, d = job.X.shape
        shift = job.X.typical_row(job.weights)
        self._X, self._shift = job.X, shift if centre else np.zeros(d)
        memory.require(8 * 6 * len(splits) * d)
        groups, mix = group_rows([Split(train, train[:0]) for train, _ in splits], n, job.weights)
        spread = variances(job.X, groups, mix[:, 0], job.X.totals(groups, shift[None]), shift)
        memory.hold(self, 2 * spread.nbytes + shift.nbytes)
        self.variances = spread  # (splits, d)
        self.scales = 1 / np.where(standardize & (spread > 0), spread, 1.0)  # of squares

    def read(self, columns: Indices) -> Floats:
        """(columns, n)"""
        if not len(columns):
            return np.empty((0, self._X.shape[0]))
        values = self._X.read(columns)
        values -= self._shift[columns, None]
        return values


def take_rows(values: Floats, rows: Indices) -> Floats:
    """values[:, rows], on every core."""
    out = np.empty((len(values), len(rows)))
    _take_rows(values, np.ascontiguousarray(rows), out, work=8 * out.size)
    return out


@Kernel
def _take_rows(values: Floats, rows: Indices, out: Floats) -> None:
    for column in prange(len(values)):
        for i in range(len(rows)):
            out[column, i] = values[column, rows[i]]
