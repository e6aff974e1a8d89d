"""What every storage kind offers: the few operations that the algorithms need from X."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fastdimred._data.rows import RowGroups
from fastdimred._types import Floats, Indices

SAMPLE_ROWS = 9  # the median of so few is near enough to the mean to keep nearly every digit


class Request(NamedTuple):
    """One pass over Z = [X − shift, extra], which has D columns."""

    groups: RowGroups
    shift: Floats  # (1 or groups, d)
    extra: Floats  # (further columns, n), such as targets
    picked: Indices | None = None  # the columns to multiply with all of Z; None is all of them
    totals: bool = True  # whether to fill `sums` and `squares`
    pooled: bool = False  # whether to add the groups' cross-products together

    def between(self, start: int, stop: int) -> "Request":
        """The same pass, over a block of consecutive rows."""
        extra = np.ascontiguousarray(self.extra[:, start:stop])
        return self._replace(groups=self.groups.between(start, stop), extra=extra)


class Products(NamedTuple):
    """Weighted sums by row group. Those of two blocks of rows merge by addition."""

    cross: Floats  # (groups or 1, picked, D)
    sums: Floats  # (groups, D)
    squares: Floats  # (groups, D)

    def merge(self, other: "Products") -> "Products":
        return Products(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Matrix(ABC):
    """A read-only n × d matrix. All arithmetic is in float64, whatever is stored."""

    shape: tuple[int, int]
    remoteness = 1  # what a pass costs, apart from its arithmetic, relative to one through memory

    @abstractmethod
    def products(self, request: Request) -> Products:
        """Sums, squares and cross-products by row group, in one pass."""

    @abstractmethod
    def take(self, columns: Indices) -> "Matrix":
        """Some of the columns, in the same kind of storage."""

    @abstractmethod
    def read(self, columns: Indices) -> Floats:
        """A fresh copy of some columns, one in each row of the result."""

    @abstractmethod
    def rows(self, rows: Indices) -> Floats:
        """A fresh copy of a few rows."""

    @abstractmethod
    def gather(self) -> Any:
        """All of it as a NumPy or SciPy array, for another library's estimator."""

    def totals(self, groups: RowGroups, shift: Floats) -> Products:
        """Checked sums and squares, and no cross-products to speak of."""
        extra = np.empty((0, self.shape[0]))
        products = self.products(Request(groups, shift, extra, np.zeros(1, np.intp)))
        check_squares(products.squares, products.sums)
        return products

    def faults(self) -> tuple[bool, bool]:
        """Whether it holds NaN, and whether infinity. Meant for a few columns."""
        values = self.read(np.arange(self.shape[1]))
        return bool(np.isnan(values).any()), bool(np.isinf(values).any())

    def stand_in(self) -> Any:
        """What a splitter gets as X."""
        return np.broadcast_to(np.nan, self.shape)

    def fetch_size(self, expected_columns: int) -> int:
        """How many columns to multiply in a pass, for a search that will take about so many."""
        return 16  # a pass is bound by memory up to about here

    def typical_row(self) -> Floats:
        """A shift that keeps cross-products from cancelling.

        It holds values of the data, so that constant columns become exactly zero and integers
        stay integers.
        """
        sample = self.rows(np.arange(SAMPLE_ROWS) * (self.shape[0] - 1) // (SAMPLE_ROWS - 1))
        sample.sort(axis=0)
        return sample[SAMPLE_ROWS // 2]


class UnusableColumns(ValueError):
    """Columns whose squares are not finite; the top floor names them and says why."""

    def __init__(self, columns: Any) -> None:
        super().__init__(columns)
        self.columns = np.asarray(columns)


def check_squares(squares: Floats, sums: Floats) -> None:
    """Find NaN, infinity, overflow and underflow from a pass's totals (groups, d), at no cost."""
    total = squares.sum(axis=0)
    usable = (total < 1e290) & ((total > 1e-290) | ~sums.any(axis=0))
    if not usable.all():
        raise UnusableColumns(np.flatnonzero(~usable))
