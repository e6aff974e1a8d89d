"""Each column's residuals on the validation rows, for the scores that need predictions."""

import numpy as np

from fastdimred._data import memory
from fastdimred._engines.linear.origins import Origin
from fastdimred._kernels.jit import Kernel, prange
from fastdimred._types import Floats, Indices


class Vectors:
    """The rows of all splits lie end to end; split s owns bounds[s] to bounds[s + 1].

    All columns are kept if they fit. For sparse or very large data only the watched ones are: the
    others are read when wanted, and taken through the sweeps so far.
    """

    def __init__(self, origin: Origin) -> None:
        self._origin, design = origin, origin.design
        self.bounds = np.cumsum([0, *(len(split.validation) for split in design.splits)])
        size = 8 * design.width * self.bounds[-1]
        # After sweeping most columns, the history would be the larger.
        self.keeps_all = design.starts_full or (design.X.dense and size <= memory.spare())
        self._columns = np.arange(design.width) if self.keeps_all else design.watched
        self._history: list[tuple[int, Floats, Floats]] = []
        self._kept = np.empty((len(self._columns), self.bounds[-1]))
        memory.hold(self._kept, cache=self.keeps_all and not design.starts_full)
        for block in design.blocks(self._columns):
            self._kept[block] = origin.held_out(self._columns[block])
        self.watched = self._kept[design.watched[0] :] if self.keeps_all else self._kept
        self.watched = self.watched[: len(design.watched)]
        self.leverage = origin.leverage() if design.leverage else np.empty(0)

    def of(self, moves: Indices) -> tuple[Floats, Indices]:
        """Vectors (columns, rows), and the moves as positions among them."""
        if self.keeps_all or not moves.size:
            return self._kept, moves
        columns, positions = np.unique(moves, return_inverse=True)
        vectors = self._origin.held_out(columns)
        for column, shares, pivot in self._history:
            self._sweep(vectors, columns, column, shares, pivot)
        return vectors, positions.reshape(moves.shape)

    def sweep(self, column: int, row: Floats, inverse: Floats) -> None:
        """Follow a sweep, given its g (splits, D) and 1 / a (splits, 1)."""
        vectors, position = self.of(np.array([column]))
        pivot, shares, design = vectors[position[0]].copy(), row * inverse, self._origin.design
        shares[:, column] = np.where(inverse[:, 0] == 0, -1, -np.abs(inverse[:, 0]))
        if not pivot.any():  # as for a class indicator, which validation rows do not show
            return
        if design.leverage:
            weighted = pivot * design.root_weights(design.splits[0].train)
            self.leverage += weighted * (weighted * inverse[0])
        self._sweep(self._kept, self._columns, column, shares, pivot)
        if not self.keeps_all:
            self._history.append((column, memory.hold(shares), memory.hold(pivot)))

    def _sweep(
        self, vectors: Floats, columns: Indices, column: int, shares: Floats, pivot: Floats
    ) -> None:
        vectors[columns == column] = 0
        _subtract(shares, columns, pivot, self.bounds, vectors, work=vectors.size)


@Kernel
def _subtract(
    shares: Floats, columns: Indices, pivot: Floats, bounds: Indices, vectors: Floats
) -> None:
    """From each vector subtract shares[split, its column] · pivot."""
    for j in prange(len(vectors)):
        for s in range(len(shares)):
            line, z = vectors[j, bounds[s] : bounds[s + 1]], pivot[bounds[s] : bounds[s + 1]]
            share = shares[s, columns[j]]
            for i in range(len(z)):
                line[i] -= share * z[i]
