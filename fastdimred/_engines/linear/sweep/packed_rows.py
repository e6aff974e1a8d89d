"""A sweep whose row is one product of small factors with a packed matrix.

`direct` multiplies the data themselves, and `bordered` the rows that earlier sweeps fetched.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._data import buffers
from fastdimred._engines.linear.sweep.kernels import INVERSE, State, sweep_state
from fastdimred._kernels.jit import Kernel, Thread, helper, share
from fastdimred._kernels.panels import line_offsets, multiply_strip
from fastdimred._kernels.simd import STRIP
from fastdimred._types import Floats, Indices

TASK_COLUMNS = 256  # whose new entries stay in the L1 cache until they are used


class RowProduct(NamedTuple):
    """row[s, side] is factors[s · sides + side] times the matrix, except at the swept columns."""

    panels: Floats
    offsets: Indices
    factors: Floats
    at_swept: Floats  # (splits, sides, capacity): entry t is at the column of sweep t
    row: Floats  # (splits, sides, padded D)

    @classmethod
    def of(cls, panels: Floats, state: State, capacity: int) -> "RowProduct":
        (n_splits, sides, _), room = state.diagonal.shape, panels.shape[1] // STRIP
        return cls(
            panels, line_offsets(room), np.empty((n_splits * sides, room)),
            np.empty((n_splits, sides, capacity)),
            buffers.empty((n_splits, sides, len(panels) * STRIP)),
        )  # fmt: skip

    def sweep(self, state: State, columns: Indices, pivots: Floats, t: int, n_lines: int) -> None:
        """Finish sweep t, whose column and pivots have been logged."""
        work = self.row.shape[2] * n_lines + self.row.size * (n_lines / 4 + 16)
        _sweep(state, self, columns, pivots, t, n_lines, work=work)


@Kernel
def _sweep(
    thread: Thread, state: State, product: RowProduct, columns: Indices, pivots: Floats, t: int,
    n_lines: int,
) -> None:  # fmt: skip
    """Overwrite product.row with g and h, and `state` with what the sweep leaves."""
    for task in share(thread, (product.row.shape[2] + TASK_COLUMNS - 1) // TASK_COLUMNS):
        _sweep_columns(state, product, columns, pivots, t, n_lines, task * TASK_COLUMNS)


@helper
def _sweep_columns(
    state: State, product: RowProduct, columns: Indices, pivots: Floats, t: int, n_lines: int,
    start: int,
) -> None:  # fmt: skip
    panels, offsets, factors, at_swept, row = product
    lines, stop = row.reshape(-1, row.shape[2]), min(start + TASK_COLUMNS, state.status.shape[1])
    for k in range(start, stop, STRIP):
        multiply_strip(panels[k // STRIP], n_lines, factors, offsets, lines, k)
    for earlier in range(t):
        for s in range(len(row) if start <= columns[earlier] < stop else 0):
            for side in range(row.shape[1] if pivots[earlier, s, INVERSE] != 0 else 0):
                row[s, side, columns[earlier]] = at_swept[s, side, earlier]
    for s in range(len(row)):
        sweep_state(state, s, columns[t], pivots[t, s], row[s], start, stop)
