"""Coding the rows that a fitted model is given later."""

import numpy as np

from fastdimred._data.matrix import Matrix, Storage
from fastdimred._data.summaries.medians import SortedColumns, medians
from fastdimred._data.summaries.moments import column_moments
from fastdimred._data.table.coding import Input, coded_matrix, read_codes, replace_values
from fastdimred._data.table.column_map import ColumnMap
from fastdimred._data.table.frame import Frame
from fastdimred._data.table.levels import read_labels
from fastdimred._types import Floats, Indices


def typical_values(
    X: Matrix, selected: Indices, dummies: Indices, rows: Indices, weights: Floats | None
) -> Floats:
    """On these rows, the mean of each dummy and the median of each selected number; else NaN."""
    values = np.full(X.shape[1], np.nan)
    if len(dummies):
        zeros = np.zeros(len(dummies))
        values[dummies] = column_moments(X.take(dummies), [rows], weights, zeros)[0]
    for column in np.setdiff1d(selected, dummies) if X.readable else ():
        own = X.read(np.array([column])).take(rows, axis=1)
        values[column] = medians(own, None if weights is None else weights[rows])[0]
    return values


def code_new_rows(X: Input, columns: ColumnMap, fills: Floats) -> Storage:
    """`fills` has a value for each coded column, to stand for a missing number or a new level."""
    used = np.ones(columns.n_inputs, bool)
    matrix = coded_matrix(X, columns, used, read_codes(X, columns, used), fills)
    if not (matrix.readable and matrix.faults()[0].any()):
        return matrix
    return replace_values(matrix, np.isnan, np.ones(len(fills), bool), fills)


def code_afresh(X: Input, columns: ColumnMap, weights: Floats | None) -> tuple[ColumnMap, Storage]:
    """With the levels and the medians of these rows. Levels that the fit knew keep their order."""
    levels = {}
    for position, known in columns.levels.items() if isinstance(X, Frame) else ():
        assert isinstance(X, Frame)
        (column := read_labels(X, position, as_text=False)).check_against(known)
        own = column._replace(declared=True).levels(weights)
        levels[position] = list(dict.fromkeys([*(v for v in known if v in own), *own]))
    columns = columns._replace(levels=levels or columns.levels)
    fills = np.full(columns.starts[-1], np.nan)
    fills[columns.coded(np.array(list(levels), np.intp))] = 0  # for rows of no weight
    matrix = code_new_rows(X, columns, fills)
    if matrix.readable and len(gappy := np.flatnonzero(matrix.faults()[0])):
        counts = np.ones(X.shape[0]) if weights is None else weights
        fills[gappy] = SortedColumns(matrix.read(gappy)).medians(counts)
        matrix = code_new_rows(X, columns, fills)
    return columns, matrix
