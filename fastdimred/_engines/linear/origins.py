"""Where a tableau starts: A and C before any logged sweep."""

from abc import ABC, abstractmethod

import numpy as np

from fastdimred._data import buffers, memory
from fastdimred._data.cross_products import CrossProducts, RowCache
from fastdimred._data.dense import Dense
from fastdimred._data.factors import FACTOR_ROWS
from fastdimred._data.matrix import Request
from fastdimred._data.rows import Split
from fastdimred._engines.linear.design import Design
from fastdimred._engines.linear.sweeps import DEAD, State
from fastdimred._types import Floats, Indices


class Origin(ABC):
    design: Design
    mix: Floats  # (splits, sides, groups)
    features: Indices | None = None  # in the model; None if not even the fixed columns are
    lifetime = np.inf  # sweeps after which a new origin is cheaper than a longer log

    def readable_design(self, compress: bool) -> Design:
        return self.design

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
    def leverage(self) -> Floats: ...


class CrossProductOrigin(Origin):
    """The empty model, straight from the data's cross-products. Fast, but squares the condition."""

    def __init__(self, design: Design, products: CrossProducts, mix: Floats) -> None:
        self.design, self._products = design, products
        self.mix, self._both_sides = np.ascontiguousarray(mix[:, : design.sides]), mix
        if self.mix.base is None:
            memory.hold(self.mix)
        self._validation = [split.validation for split in design.splits]

    def rows(self) -> RowCache:
        return self._products.rows

    def readable_design(self, compress: bool) -> Design:
        """The design, or an equivalent one of few rows: if asked, or if the data stay elsewhere.

        Its rows are each row group's triangular factor, which has the same geometry.
        """
        design = self.design
        shortens = FACTOR_ROWS * design.width * self.mix.shape[2] < design.X.shape[0]
        if design.X.local and not (compress and shortens):
            return design
        factors = self._products.factors()
        rows = memory.hold(np.concatenate(factors))
        groups = np.arange(len(factors)).repeat([len(factor) for factor in factors])
        splits = [
            Split(*(np.arange(len(rows)).repeat(side[groups].astype(int)) for side in sides))
            for sides in self._both_sides
        ]
        # The offsets now only size the rounding of stored values, whose total is unchanged.
        weight = self._products.groups.totals(design.X.shape[0]).sum()
        return design._replace(
            X=Dense(rows[:, : design.n_features]),
            extra=rows[:, design.n_features :].T,
            offsets=design.offsets * np.sqrt(weight / len(rows)),
            weights=None,
            splits=splits,
            vectors=False,
            leverage=False,
            compressed=True,
        )

    def state(self) -> State:
        design, products, d = self.design, self._products, self.design.n_features
        watched = design.watched
        both = buffers.empty((2 + len(watched), *self.mix.shape[:2], design.width))
        edge, noise = both[:-1], both[-1]
        mix, flat = (
            self.mix.reshape(-1, self.mix.shape[2]),
            edge.reshape(len(edge), -1, design.width),
        )
        np.matmul(mix, products.totals.squares, out=flat[0])
        np.matmul(mix, products.extra_rows[:, watched[0] - d :].swapaxes(0, 1), out=flat[1:])
        constant = edge[0, :, 0] == 0
        if design.penalty is not None:  # LDA's is a share of the variance, so it may be 0
            edge[0, :, 0, :d] += design.penalty
            constant[:, :d] = design.penalty == 0
        status = constant.view(np.int8) * np.int8(DEAD)
        noise[:] = edge[0]
        return State(edge, noise, status, watched)

    def among(self, columns: Indices) -> Floats:
        design = self.design
        request = Request(
            self._products.groups, design.offsets[None, columns], design.extra[:0], totals=False
        )
        return np.tensordot(self.mix, design.X.take(columns).products(request).cross, 1)

    def held_out(self, columns: Indices) -> Floats:
        return self.design.held_out(self.design.read(columns), columns, np.hstack(self._validation))

    def leverage(self) -> Floats:
        return np.zeros(len(self.design.splits[0].train))
