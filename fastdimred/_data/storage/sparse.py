"""SciPy's sparse matrices and arrays, in time that follows the number of non-zeros.

Centring is implicit. Only columns that are mostly non-zero are shifted, which at most doubles them;
the mean of any other column is no larger than its spread, so subtracting it later cancels nothing.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from fastdimred._data import memory
from fastdimred._data.buffers import zeros
from fastdimred._data.matrix import Products, Request
from fastdimred._data.rows import RowGroups
from fastdimred._data.storage.host import HostBlock
from fastdimred._kernels.threads import thread_count
from fastdimred._types import Array, Floats, Indices

LEAST_BLOCK_NONZEROS = 2**17  # worth a thread
COPIES, FEWER = "The working copies of sparse X", "Pass fewer rows"


class Sparse(HostBlock):
    kind = "sparse"
    dense = False

    def __init__(self, values: Any) -> None:
        if values.format not in ("csr", "csc"):
            values = _copy(
                values, sparse.csr_matrix if sparse.isspmatrix(values) else sparse.csr_array
            )
        super().__init__(values)
        self._groups: tuple[RowGroups, Floats, list[tuple[Indices, Any, Any]]] | None = None
        self._blocks: dict[tuple[int, int], HostBlock] = {}

    @cached_property
    def _by_rows(self) -> Any:
        return _copy(self.values, partial(sparse.csr_array, dtype=np.float64))

    @cached_property
    def _by_columns(self) -> Any:
        return _copy(self.values, partial(sparse.csc_array, dtype=np.float64))

    def _block_rows(self) -> int:
        blocks = max(min(thread_count(), self.values.nnz // LEAST_BLOCK_NONZEROS), 1)
        return -(-self.shape[0] // blocks)

    def _between(self, start: int, stop: int) -> HostBlock:
        if (start, stop) not in self._blocks:  # slicing copies, and iterations come back for more
            self._blocks[start, stop] = Sparse(_counted(self._by_rows[start:stop]))
        return self._blocks[start, stop]

    def rows(self, rows: Indices) -> Floats:
        return self.values[rows].toarray().astype(np.float64, copy=False)

    def read(self, columns: Indices) -> Floats:
        return np.ascontiguousarray(self._by_columns[:, columns].T.toarray())

    def centred(self, shift: Floats) -> Floats:
        return self._by_rows.toarray() - shift

    def faults(self) -> Array:
        data, columns = self._by_rows.data, self._by_rows.indices
        tests = np.isnan, np.isinf
        return np.array([np.bincount(columns[t(data)], minlength=self.shape[1]) > 0 for t in tests])

    @property
    def column_bytes(self) -> float:
        return 16.0 * self.values.nnz / self.shape[1] + 8

    def fetch_size(self, expected_columns: int) -> int:
        return 1  # a column's products cost only the rows that it has

    @cached_property
    def _filled(self) -> Array:
        return 2 * np.bincount(self._by_rows.indices, minlength=self.shape[1]) > self.shape[0]

    def cheap_shift(self, shift: Floats) -> Floats:
        return np.where(self._filled, shift, 0.0)

    def _shifted(self, shift: Floats) -> tuple[Any, Floats]:
        """X less the cheap part of the shift, and the rest of the shift."""
        cheap = self.cheap_shift(shift)
        return _subtract(self._by_rows, cheap), shift - cheap

    def times(self, shift: Floats, right: Floats) -> Floats:
        values, rest = self._shifted(shift)
        return values @ right - rest @ right

    def round_trip(self, shift: Floats, right: Floats, weights: Floats | None) -> Floats:
        values, rest = self._shifted(shift)
        forth = values @ right - rest @ right
        if weights is not None:
            forth *= weights[:, None]
        return values.T @ forth - rest[:, None] * forth.sum(axis=0)

    def squared_norms(self, shift: Floats, scale: Floats) -> Floats:
        values, rest = self._shifted(shift)
        values, rest = values @ sparse.diags_array(scale), rest * scale
        return (values * values).sum(axis=1) - 2 * (values @ rest) + rest @ rest

    def gram(self, shift: Floats, scale: Floats) -> Floats:
        values, rest = self._shifted(shift)
        values, rest = values @ sparse.diags_array(scale), rest * scale
        along = values @ rest - rest @ rest / 2
        return (values @ values.T).toarray() - along - along[:, None]

    def _by_group(self, groups: RowGroups, shifts: Floats) -> list[tuple[Indices, Any, Any]]:
        """Each group's rows, and their shifted and weighted values by rows and by columns."""
        if self._groups is None or self._groups[0] is not groups or self._groups[1] is not shifts:
            parts, self._groups = [], None
            # Each layer of groups is a copy, by rows and by columns; a shift at most doubles it.
            layers, copies = max(len(groups.labels), 1), 4 if shifts.any() else 2
            memory.require(_size(self._by_rows) * layers * copies, COPIES, FEWER)
            for group, rows in enumerate(groups.members(self.shape[0])):
                values = self._by_rows if groups.size == 1 else self._by_rows[rows]
                values = _subtract(values, shifts[group % len(shifts)])
                if groups.weights is not None:
                    values = sparse.diags_array(np.sqrt(groups.weights[rows])) @ values
                by_columns = cache(values.tocsc)  # made when first wanted
                memory.track(by_columns, 2 * _size(values) + 8 * self.shape[1] + rows.nbytes)
                parts.append((rows, values, by_columns))
            self._groups = groups, shifts, parts
        return self._groups[2]

    def products(self, request: Request) -> Products:
        groups, d = request.groups, self.shape[1]
        width = d + len(request.extra)
        picked = np.arange(width) if request.picked is None else request.picked
        stored = picked[picked < d]
        memory.require(8.0 * width * (len(picked) * (groups.size + 3) + 4 * groups.size))
        cross = zeros((1 if request.pooled else groups.size, len(picked), width))
        sums, squares = np.zeros((2, groups.size, width))
        for group, (rows, values, columns) in enumerate(self._by_group(groups, request.shift)):
            roots = np.ones(len(rows)) if groups.weights is None else np.sqrt(groups.weights[rows])
            extra, out = request.extra[:, rows] * roots, cross[group % len(cross)]
            if len(stored):
                left = columns()[:, stored].T
                out[: len(stored), :d] += (left @ values).toarray()
                out[: len(stored), d:] += left @ extra.T
            if len(stored) < len(picked):
                left = extra[picked[len(stored) :] - d]
                out[len(stored) :] += np.hstack([left @ values, left @ extra.T])
            if request.totals:
                sums[group] = np.concatenate([roots @ values, extra @ roots])
                values = values if values.has_canonical_format else values.tocoo().tocsr()
                with np.errstate(over="ignore"):
                    squares[group, :d] = np.bincount(values.indices, values.data**2, d)
                squares[group, d:] = (extra**2).sum(axis=1)
        return Products(cross, sums, squares)


def _size(values: Any) -> int:
    """The bytes of a float64 copy."""
    return (8 + values.indices.itemsize) * values.nnz + 8 * values.shape[0]


def _counted(values: Any) -> Any:
    return memory.track(values, values.data.nbytes + values.indices.nbytes + values.indptr.nbytes)


def _copy(values: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert, and count the result unless it shares the user's values."""
    converted = convert(values)
    if converted.format != values.format or converted.dtype != values.dtype:
        _counted(converted)
        memory.check(0, COPIES, FEWER)
    return converted


def _subtract(values: Any, shift: Floats) -> Any:
    if not shift.any():
        return values
    return values - sparse.csr_array(np.ones((values.shape[0], 1))) @ sparse.csr_array(shift[None])
