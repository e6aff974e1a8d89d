"""Where a tableau starts: A and C before any of its sweeps."""

from abc import ABC, abstractmethod

import numpy as np

from fastdimred._data import buffers, memory
from fastdimred._data.matrix import Request
from fastdimred._data.rows import Split
from fastdimred._data.storage.kinds import wrap
from fastdimred._data.summaries.cross_products import CrossProducts, RowCache
from fastdimred._data.summaries.factors import FACTOR_ROWS
from fastdimred._engines.linear.sweep.design import Design
from fastdimred._engines.linear.sweep.kernels import ALWAYS_ALIASED, State
from fastdimred._types import Floats, Indices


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

    @abstractmethod
    def rows(self) -> RowCache:
        """Of (groups, D, D)."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def among(self, columns: Indices) -> Floats:
        """The entries (splits, sides, columns, columns), without the rest of their rows."""

    @abstractmethod
    def held_out(self, columns: Indices) -> Floats:
        """The columns' residuals on every split's validation rows, end to end."""

    @abstractmethod
    def leverage(self) -> Floats:
        """Of each training row of the first split."""


class ProductsFromData(InitialProducts):
    """The empty model, straight from the data's cross-products. Fast, but squares the condition."""

    def __init__(self, design: Design, products: CrossProducts, mix: Floats) -> None:
        self.design, self._products = design, products
        self.mix, self._both_sides = np.ascontiguousarray(mix[:, : design.sides]), mix
        if self.mix.base is None:
            memory.track(self.mix)
        self._validation = [split.validation for split in design.splits]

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

    def state(self) -> State:
        design, products, d = self.design, self._products, self.design.n_features
        targets, shape = design.targets, (*self.mix.shape[:2], design.width)
        parts = buffers.empty((2 + len(targets), *shape))
        diagonal, magnitude, target_rows = parts[0], parts[1], parts[2:]
        mix, by_group = self.mix.reshape(-1, self.mix.shape[2]), products.extra_rows.swapaxes(0, 1)
        np.matmul(mix, products.totals.squares, out=diagonal.reshape(len(mix), -1))
        np.matmul(
            mix, by_group[targets[0] - d :], out=target_rows.reshape(len(targets), len(mix), -1)
        )
        constant = diagonal[:, 0] == 0
        if design.penalty is not None:  # LDA's is a share of the variance, so it may be 0
            diagonal[:, 0, :d] += design.penalty
            constant[:, :d] = design.penalty == 0
        magnitude[:] = diagonal
        status = constant.view(np.int8) * np.int8(ALWAYS_ALIASED)
        return State(diagonal, magnitude, target_rows, status, targets)

    def among(self, columns: Indices) -> Floats:
        design = self.design
        shift, no_extra = design.offsets[None, columns], design.extra[:0]
        request = Request(self._products.groups, shift, no_extra, totals=False)
        return np.tensordot(self.mix, design.X.take(columns).products(request).cross, 1)

    def held_out(self, columns: Indices) -> Floats:
        return self.design.held_out(self.design.read(columns), columns, np.hstack(self._validation))

    def leverage(self) -> Floats:
        return np.zeros(len(self.design.splits[0].train))
