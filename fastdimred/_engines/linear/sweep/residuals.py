"""Each column's residuals on the validation rows, for the scores that need predictions."""

import numpy as np

from fastdimred._data import memory
from fastdimred._engines.linear.sweep.initial import InitialProducts
from fastdimred._kernels.jit import Kernel, Thread, share
from fastdimred._types import Floats, Indices


class Residuals:
    """The rows of all splits lie end to end; split s owns bounds[s] to bounds[s + 1].

    All columns are kept if they fit. For sparse or very large data only the targets ones are: the
    others are read when wanted, and taken through the sweeps so far.
    """

    def __init__(self, initial: InitialProducts) -> None:
        self._initial, design = initial, initial.design
        self.bounds = np.cumsum([0, *(len(split.validation) for split in design.splits)])
        size = 8 * design.width * self.bounds[-1]
        filled = design.X.column_bytes >= 8 * design.X.shape[0]  # so the copy is no larger than X
        # After sweeping most columns, the history would be the larger.
        self.keeps_all = design.starts_full or (filled and size <= memory.for_caches())
        self._columns = np.arange(design.width) if self.keeps_all else design.targets
        self._history: list[tuple[int, Floats, Floats]] = []
        self._kept = np.empty((len(self._columns), self.bounds[-1]))
        memory.track(self._kept, cache=self.keeps_all and not design.starts_full)
        for batch in design.batches(self._columns):
            self._kept[batch] = initial.held_out(self._columns[batch])
        self.targets = self._kept[design.targets[0] :] if self.keeps_all else self._kept
        self.targets = self.targets[: len(design.targets)]
        self.leverage = initial.leverage() if design.leverage else np.empty(0)

    def of(self, moves: Indices) -> tuple[Floats, Indices]:
        """The residuals (columns, rows), and the moves as positions among them."""
        if self.keeps_all or not moves.size:
            return self._kept, moves
        columns, positions = np.unique(moves, return_inverse=True)
        residuals = self._initial.held_out(columns)
        for column, multipliers, pivot in self._history:
            self._sweep(residuals, columns, column, multipliers, pivot)
        return residuals, positions.reshape(moves.shape)

    def sweep(self, column: int, row: Floats, inverse: Floats) -> None:
        """Follow a sweep, given its g (splits, D) and 1 / a (splits, 1)."""
        residuals, position = self.of(np.array([column]))
        pivot, multipliers, design = (
            residuals[position[0]].copy(),
            row * inverse,
            self._initial.design,
        )
        multipliers[:, column] = np.where(inverse[:, 0] == 0, -1, -np.abs(inverse[:, 0]))
        if not pivot.any():  # as for a class indicator, which validation rows do not show
            return
        if design.leverage:
            weighted = pivot * design.root_weights(design.splits[0].train)
            self.leverage += weighted * (weighted * inverse[0])
        self._sweep(self._kept, self._columns, column, multipliers, pivot)
        if not self.keeps_all:
            self._history.append((column, memory.track(multipliers), memory.track(pivot)))

    def _sweep(
        self, residuals: Floats, columns: Indices, column: int, multipliers: Floats, pivot: Floats
    ) -> None:
        residuals[columns == column] = 0
        _subtract(multipliers, columns, pivot, self.bounds, residuals, work=residuals.size)


@Kernel
def _subtract(
    thread: Thread,
    multipliers: Floats,
    columns: Indices,
    pivot: Floats,
    bounds: Indices,
    residuals: Floats,
) -> None:
    """Overwrite `residuals` (columns, rows) with residuals − f · pivot, where f is (splits, D)."""
    for j in share(thread, len(residuals)):
        for s in range(len(multipliers)):
            line, z = residuals[j, bounds[s] : bounds[s + 1]], pivot[bounds[s] : bounds[s + 1]]
            f = multipliers[s, columns[j]]
            for i in range(len(z)):
                line[i] -= f * z[i]
