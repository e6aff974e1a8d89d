"""Rows straight from the data, for a forward search on few rows.

Each split keeps the residuals z₀, z₁, … of its swept columns, each made orthogonal to the earlier
ones on the training rows. Let z be that of column p, and T and V weigh the training and validation
rows. Then the rest of row p is

    A[p] = (T·z)ᵀX,    C[p] = (V·z − T·Σ eₜzₜ)ᵀX,    where eₜ = zₜᵀV·z / zₜᵀT·zₜ.

So a sweep is one product with X, and nothing is guessed or logged. Nor does a row inherit the
rounding errors of earlier rows, so collinear columns stay as precise as by QR.

A residual is followed by its coefficients on the swept columns. T weighs those by the penalty.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastdimred._data import memory
from fastdimred._data.matrix import check_squares
from fastdimred._data.packed import Packed
from fastdimred._engines.linear.sweep.design import Design
from fastdimred._engines.linear.sweep.initial import EmptyModel, Totals
from fastdimred._engines.linear.sweep.kernels import (
    INVERSE,
    MAGNITUDE,
    TARGETS,
    State,
    U,
    begin_sweep,
    empty_pivots,
    h_entry,
)
from fastdimred._engines.linear.sweep.packed_rows import RowProduct
from fastdimred._kernels.jit import helper, inlined, serial
from fastdimred._kernels.numbers import dot
from fastdimred._kernels.simd import STRIP
from fastdimred._types import Floats, Indices

MOST_VALUES = 2**21  # of X: its copy should stay in the cache
MOST_WORK = 4000  # rows × splits × sides; beyond it a log, whose cost has no rows in it, is faster
MOST_ROWS_A_COLUMN, FEW_ROWS = 3, 300  # beyond both, the data's whole matrices are faster


def suits(designs: Sequence[Design], capacity: int) -> bool:
    """For searches that only add, about so many columns."""
    design, splits = designs[0], [len(each.splits) for each in designs]
    n, width = design.X.shape[0], design.width
    size = n * (width + STRIP) + 2 * sum(splits) * capacity * (n + capacity)
    fits = design.X.readable and 2 * 8 * size < memory.for_caches()
    small = n * width <= MOST_VALUES and n <= max(MOST_ROWS_A_COLUMN * width, FEW_ROWS)
    return design.has_targets and fits and small and n * max(splits) * design.sides <= MOST_WORK


class ProductsFromCopy(EmptyModel):
    def __init__(self, design: Design, packed: Packed) -> None:
        self.design, self.packed, n = design, packed, design.X.shape[0]
        sides = [rows for split in design.splits for rows in split[: design.sides]]
        # How often each row counts; the copy holds the weights.
        self.counts = np.array([np.bincount(rows, minlength=n) for rows in sides], float)
        self._roots = design.root_weights(np.arange(n))
        self.targets = design.extra[design.n_fixed :] * self._roots

    @cached_property
    def _sums(self) -> Floats:
        return self.packed.times(self.counts[:: self.design.sides] * self._roots)

    def means(self, columns: Indices) -> Floats:
        return self._sums[0, columns] / self._sums[0, self.design.n_features]

    def training_totals(self) -> Totals:
        counts = np.ascontiguousarray(self.counts[:: self.design.sides])
        totals = counts @ self._roots[:, None] ** 2, self._sums, self.packed.times(counts, True)
        check_squares(totals[2][:, : self.design.n_features], self._sums)
        return Totals(*totals)

    def fill(self, diagonal: Floats, target_rows: Floats) -> None:
        vectors, d = self.targets[:, None] * self.counts, self.design.n_features
        diagonal[:] = self.packed.times(self.counts, squared=True)
        products = self.packed.times(vectors.reshape(-1, vectors.shape[2]))
        target_rows[:] = products.reshape(target_rows.shape)
        check_squares(diagonal[:, :d], products)


class _Basis(NamedTuple):
    residuals: Floats  # (splits, capacity, n + capacity)
    weights: Floats  # (splits, sides, n + capacity): T and V
    penalty: Floats  # (splits, d), or empty
    targets: Floats  # (targets, n)
    columns: Indices  # these two are as in a `Log`
    pivots: Floats
    scratch: Floats  # (2, n + capacity)


class Direct:
    """The sweeps of a tableau, as in `History`. It cannot undo one."""

    def __init__(self, initial: ProductsFromCopy, state: State, capacity: int) -> None:
        self._initial, self._state, self.length = initial, state, 0
        self._n_rows = initial.counts.shape[1]
        self._make_room(max(capacity, 1))

    def _make_room(self, capacity: int) -> None:
        initial, state, n, t = self._initial, self._state, self._n_rows, self.length
        (n_splits, sides, _), penalty = state.diagonal.shape, initial.design.penalty
        new = _Basis(
            memory.track(np.zeros((n_splits, capacity, n + capacity))),
            np.zeros((n_splits, sides, n + capacity)),
            np.empty((0, 0)) if penalty is None else penalty, initial.targets,
            np.empty(capacity, np.intp), empty_pivots(capacity, state), np.empty((2, n + capacity)),
        )  # fmt: skip
        new.weights[..., :n] = initial.counts.reshape(n_splits, sides, n)
        if t:
            old = self._basis
            new.residuals[:, :t, : n + t], new.weights[..., : n + t] = old.residuals, old.weights
            new.columns[:t], new.pivots[:t] = old.columns, old.pivots
        self._basis: _Basis = new
        self._product = RowProduct.of(initial.packed.panels, state, capacity)
        memory.track(self._product.row)

    def sweep(
        self, columns: Indices, adding: bool, follow: Callable[[int], None] | None, _: object
    ) -> int:
        for done, column in enumerate(columns.tolist() if adding else ()):
            if self.length == len(self._basis.columns):
                if 4 * self._basis.residuals.nbytes > memory.available():
                    return done
                self._make_room(2 * self.length)
            state, basis, product, t = self._state, self._basis, self._product, self.length
            if not _begin(state, basis, product, t, column):
                return done
            product.sweep(state, basis.columns, basis.pivots, t, self._n_rows)
            self.length += 1
            if follow is not None:
                follow(t)
        return len(columns) * adding

    def logged(self, t: int) -> tuple[int, Floats, Floats]:
        """Of the last sweep only."""
        row = self._product.row[:, 0, : self._state.status.shape[1]]
        return self._basis.columns.item(t), row, self._basis.pivots[t, :, INVERSE, None]


@inlined
def _weigh(weights: Floats, values: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = weights[i] * values[i]


@helper
def _subtract_parts(basis: _Basis, s: int, t: int, weighted: Floats, out: Floats) -> float:
    """out −= Σ eᵣzᵣ over the first t residuals, with eᵣ = zᵣᵀ·weighted / aᵣ. Returns Σ eᵣ²aᵣ."""
    size = 0.0
    for r in range(t):
        z = basis.residuals[s, r]
        product = dot(weighted, z)
        part = product * basis.pivots[r, s, INVERSE]
        size += part * product
        for i in range(len(out)):
            out[i] -= part * z[i]
    return size


@serial
def _begin(state: State, basis: _Basis, product: RowProduct, t: int, p: int) -> bool:
    """`begin_sweep`; then add column p's residual, and take the pivots and the factors from it."""
    if not begin_sweep(state, basis.columns, basis.pivots, t, p, True):
        return False
    n, sides, panel = basis.targets.shape[1], basis.weights.shape[1], product.panels[p // STRIP]
    weighted, projection = basis.scratch[0, : n + t + 1], basis.scratch[1, : n + t + 1]
    for s in range(len(state.status)):
        z, pivot = basis.residuals[s, t, : n + t + 1], basis.pivots[t, s]
        train, first, last = basis.weights[s, 0], s * sides, s * sides + sides - 1
        for i in range(n):
            z[i] = panel[i * STRIP + p % STRIP] if pivot[INVERSE] != 0 else 0.0
        z[n + t], train[n + t] = 1.0, basis.penalty[s, p] if p < basis.penalty.shape[1] else 0.0
        for _ in range(2):  # twice is enough to be orthogonal to working precision
            _weigh(train, z, weighted)
            _subtract_parts(basis, s, t, weighted, z)
        _weigh(train, z, weighted)
        a = u = u_size = dot(weighted, z)
        for i in range(n):
            product.factors[first, i] = weighted[i]
        for r in range(t):
            product.at_swept[s, 0, r] = -z[n + r]
        if sides == 2:
            _weigh(basis.weights[s, 1], z, weighted)
            for i in range(len(projection)):
                projection[i] = 0.0
            u = dot(weighted, z)
            u_size = u + _subtract_parts(basis, s, t, weighted, projection)
            for i in range(n):
                product.factors[last, i] = weighted[i] + train[i] * projection[i]
            for r in range(t):
                product.at_swept[s, 1, r] = -projection[n + r]
        pivot[INVERSE], pivot[U] = 1 / a if pivot[INVERSE] != 0 else 0.0, u
        pivot[MAGNITUDE], pivot[MAGNITUDE + 1] = a, u_size
        for y, target in enumerate(basis.targets):
            g, c = dot(target, product.factors[first]), dot(target, product.factors[last])
            pivot[TARGETS + 2 * y], pivot[TARGETS + 2 * y + 1] = (
                g,
                h_entry(c, g * pivot[INVERSE], u),
            )
    return True
