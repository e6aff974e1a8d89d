"""Where a tableau starts: A and C before any of its sweeps."""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fastdimred._data import buffers, memory
from fastdimred._data.rows import Split
from fastdimred._data.storage.kinds import wrap
from fastdimred._data.summaries.cross_products import CrossProducts, RowCache
from fastdimred._data.summaries.factors import FACTOR_ROWS
from fastdimred._data.summaries.moments import variances
from fastdimred._engines.linear.sweep.design import Design
from fastdimred._engines.linear.sweep.kernels import ALWAYS_ALIASED, State
from fastdimred._types import Floats, Indices


class Totals(NamedTuple):
    """Of each split's training rows."""

    weight: Floats  # (splits, 1)
    sums: Floats  # (splits, D)
    squares: Floats


class InitialProducts(ABC):
    design: Design
    mix: Floats  # (splits, sides, groups)
    features: Indices | None = None  # in the model; None if not even the fixed columns are
    most_sweeps = np.inf  # sweeps after which a new start is cheaper than a longer log

    def readable(self, compress: bool) -> Design:
        """A design whose rows can be read, for a QR."""
        return self.design

    def means(self, columns: Indices) -> Floats:
        """On the first split's training rows, less the offsets. Only if there are fixed columns."""
        raise NotImplementedError

    def rows(self) -> RowCache:
        """Of (groups, D, D). This and `among` are for a `History`."""
        raise NotImplementedError

    def among(self, columns: Indices) -> Floats:
        """The entries (splits, sides, columns, columns), without the rest of their rows."""
        raise NotImplementedError

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def held_out(self, columns: Indices) -> Floats:
        """The columns' residuals on every split's validation rows, end to end."""

    @abstractmethod
    def leverage(self) -> Floats:
        """Of each training row of the first split."""


class EmptyModel(InitialProducts):
    """The data's own cross-products."""

    @abstractmethod
    def training_totals(self) -> Totals: ...

    @abstractmethod
    def fill(self, diagonal: Floats, target_rows: Floats) -> None:
        """Overwrite these parts of the state, in which splits and sides are one axis."""

    @cached_property
    def spread(self) -> tuple[Floats, Floats]:
        """Each split's training variances (splits, d), and its weight (splits, 1)."""
        design, (weight, sums, squares) = self.design, self.training_totals()
        training, d = [split.train for split in design.splits], design.n_features
        totals = weight, sums[:, :d], squares[:, :d]
        return variances(design.X, training, design.weights, design.offsets[:d], *totals), weight

    def penalised(self, penalty: Floats, shrinkage: Floats | None) -> Self:
        other = copy(self)
        other.design = self.design._replace(penalty=penalty, shrinkage=shrinkage)
        return other

    def state(self) -> State:
        design, d, targets = self.design, self.design.n_features, self.design.targets
        parts = buffers.empty((2 + len(targets), len(design.splits), design.sides, design.width))
        diagonal, magnitude, target_rows = parts[0], parts[1], parts[2:]
        flat = parts.reshape(len(parts), -1, design.width)
        self.fill(flat[0], flat[2:])
        constant = diagonal[:, 0] == 0
        if design.penalty is not None:  # LDA's is a share of the variance, so it may be 0
            diagonal[:, 0, :d] += design.penalty
            constant[:, :d] = design.penalty == 0
        magnitude[:] = diagonal
        status = constant.view(np.int8) * np.int8(ALWAYS_ALIASED)
        return State(diagonal, magnitude, target_rows, status, targets)

    def held_out(self, columns: Indices) -> Floats:
        rows = np.hstack([split.validation for split in self.design.splits])
        return self.design.held_out(self.design.read(columns), columns, rows)

    def leverage(self) -> Floats:
        return np.zeros(len(self.design.splits[0].train))


class ProductsFromData(EmptyModel):
    """From sums by row group. Fast, but it squares the condition."""

    def __init__(self, design: Design, products: CrossProducts, mix: Floats) -> None:
        self.design, self._products = design, products
        self.mix, self._both_sides = np.ascontiguousarray(mix[:, : design.sides]), mix
        if self.mix.base is None:
            memory.track(self.mix)

    def rows(self) -> RowCache:
        return self._products.rows

    def means(self, columns: Indices) -> Floats:
        sums = self.mix[0, 0] @ self._products.totals.sums[:, np.append(columns, self.design.fixed)]
        return sums[: len(columns)] / sums[len(columns) :].sum()

    def readable(self, compress: bool) -> Design:
        """The design, or an equivalent one of few rows: if asked, or if the data stay elsewhere.

        Its rows are each row group's triangular factor, which has the same geometry.
        """
        design = self.design
        shortens = FACTOR_ROWS * design.width * self.mix.shape[2] < design.X.shape[0]
        if design.X.readable and not (compress and shortens):
            return design
        factors = self._products.factors()
        rows = memory.track(np.concatenate(factors))
        groups = np.arange(len(factors)).repeat([len(factor) for factor in factors])
        splits = [
            Split(*(np.arange(len(rows)).repeat(side[groups].astype(int)) for side in sides))
            for sides in self._both_sides
        ]
        # The offsets now only size the rounding of stored values, whose total is unchanged.
        weight = self._products.groups.totals(design.X.shape[0]).sum()
        return design._replace(
            X=wrap(rows[:, : design.n_features]),
            extra=rows[:, design.n_features :].T,
            offsets=design.offsets * np.sqrt(weight / len(rows)),
            weights=None,
            splits=splits,
            residuals=False,
            leverage=False,
            compressed=True,
        )

    def training_totals(self) -> Totals:
        mix, totals = self.mix[:, 0], self._products.totals
        weights = self._products.groups.totals(self.design.X.shape[0])[:, None]
        return Totals(mix @ weights, mix @ totals.sums, mix @ totals.squares)

    def fill(self, diagonal: Floats, target_rows: Floats) -> None:
        mix, products = self.mix.reshape(len(diagonal), -1), self._products
        np.matmul(mix, products.totals.squares, out=diagonal)
        np.matmul(mix, products.extra_rows.swapaxes(0, 1)[-len(target_rows) :], out=target_rows)

    def among(self, columns: Indices) -> Floats:
        return np.tensordot(self.mix, self._products.among(columns), 1)
