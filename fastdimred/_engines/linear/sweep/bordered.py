"""A log of half the size for a wide tableau, for as long as columns only join.

With S the swept columns and a tilde for swept entries, the rest of row p is

    Ã[p] = A[p] − Ã[p, S]·A[S],    C̃[p] = C[p] − Ã[p, S]·C[S] − C̃[p, S]·A[S].

So a log of the columns S alone will do, bordered with each new one. A and C are mixed from the same
row groups: for each sweep and column, K-fold validation keeps and reads K values, and the log 2K.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from fastdimred._data import buffers, memory
from fastdimred._engines.linear.sweep.kernels import (
    INVERSE,
    Log,
    Rows,
    State,
    U,
    begin_sweep,
    finish_logging,
    h_entry,
    sweep_row,
    sweep_state,
)
from fastdimred._kernels import strips
from fastdimred._kernels.jit import Kernel, helper, prange, signed
from fastdimred._kernels.strips import STRIP
from fastdimred._types import Floats, Indices

LEAST_VALUES = 2**14  # of one row; a log of shorter ones stays in the cache
MOST_GROUPS = 10  # the arithmetic grows with their square, and the log only with their number
TASK_COLUMNS = 32 * STRIP  # columns of one task, whose new entries stay in the L2 cache


def suits(shape: tuple[int, ...], n_groups: int) -> bool:
    """For rows of this shape (splits, sides, D)."""
    fewer = shape[1] == 2 and n_groups < 2 * shape[0] and n_groups <= MOST_GROUPS
    return fewer and prod(shape) >= LEAST_VALUES


class Bordered(NamedTuple):
    narrow: Log  # entry t of its rows is at the column of sweep t
    originals: Floats  # (capacity, groups, padded D): the swept columns' rows, by row group
    last: Log  # the newest sweep, with its whole padded row

    @classmethod
    def empty(cls, capacity: int, mix: Floats, width: int) -> "Bordered":
        n_splits, _, n_groups = mix.shape
        padded = width + -width % STRIP + 8  # the 8 put rows on different cache sets
        originals = memory.track(buffers.zeros((capacity, n_groups, padded)))
        narrow, last = Log.empty(capacity, (n_splits, 2, capacity)), (n_splits, 2, padded)
        memory.track(narrow.rows)
        return cls(narrow, originals, Log.empty(1, last))

    def enlarged(self, capacity: int, mix: Floats, width: int) -> "Bordered":
        larger = self.empty(capacity, mix, width)
        self.narrow.copy_to(larger.narrow)
        larger.originals[: len(self.originals)] = self.originals
        return larger


class _Product(NamedTuple):
    """The new row is `factors`ᵀ times the originals, which are `lines` when laid flat."""

    originals: Floats
    lines: Floats
    no_shift: Floats
    counting: Indices  # 0 to the number of lines
    factors: Floats  # (lines, 2 · splits)
    row: Floats  # (1, 2 · splits, padded D)


@helper
def _border(narrow: Log, length: int, rows: Rows, product: _Product) -> None:
    """Write the new row's entries at S to `narrow`, and fill in the factors."""
    mix, values, slot, factors = rows.mix, rows.values, rows.slots[0], product.factors
    n_groups, row = len(values), narrow.rows[length]
    by_position = Log(narrow.rows, product.counting, narrow.pivots)
    for s in range(len(mix)):
        for side in range(2):
            for t in range(length):
                row[s, side, t] = 0.0
                for group in range(n_groups):
                    row[s, side, t] += mix[s, side, group] * values[group, slot, narrow.columns[t]]
        for t in range(length):  # by symmetry, the row itself has what sweep t logged for it
            g, pivot = row[s, 0, t], narrow.pivots[t, s]
            narrow.rows[t, s, 0, length] = g
            narrow.rows[t, s, 1, length] = h_entry(row[s, 1, t], g * pivot[INVERSE], pivot[U])
            sweep_row(by_position, t, s, length, narrow.rows, length, 0, length)
        for t in range(length + 1):
            a, c = (-row[s, 0, t], -row[s, 1, t]) if t < length else (1.0, 0.0)
            for group in range(n_groups if t == length or narrow.pivots[t, s, INVERSE] != 0 else 0):
                train, validation = mix[s, 0, group], mix[s, 1, group]
                factors[t * n_groups + group, 2 * s] = a * train
                factors[t * n_groups + group, 2 * s + 1] = a * validation + c * train


@helper
def _sweep_chunk(
    state: State, narrow: Log, last: Log, length: int, rows: Rows, product: _Product, start: int,
    end: int,
) -> None:  # fmt: skip
    originals, flat, no_shift, counting, factors, row = product
    lines = strips.Lines(flat, 0, len(factors), row.shape[2], 1, no_shift, True)
    stop = min(end, state.status.shape[1])
    for group in range(len(rows.values)):
        source = rows.values[group, rows.slots[0], start:stop]
        kept = originals[length, group, start:]
        for i in range(len(source)):
            kept[i] = source[i]
    for r in range(row.shape[1]):
        line = row[0, r, start:end]
        for i in range(len(line)):
            line[i] = 0.0
    strips.add_products(
        lines, start, end, counting, counting[-1:], factors, row, row[:, :0], factors[0]
    )
    for s in range(len(state.status)):
        for t in range(length):
            if start <= narrow.columns[t] < stop:
                for side in range(2):
                    last.rows[0, s, side, narrow.columns[t]] = narrow.rows[length, s, side, t]
        finish_logging(state, last, 0, s, start, stop)
        sweep_state(state, last, 0, s, start, stop)


@helper
def _keep(last: Log, narrow: Log, length: int) -> None:
    narrow.columns[length] = last.columns[0]
    for s in range(last.pivots.shape[1]):
        for i in range(4):
            narrow.pivots[length, s, i] = last.pivots[0, s, i]
        for side in range(2):
            for t in range(length + 1):
                narrow.rows[length, s, side, t] = last.rows[0, s, side, narrow.columns[t]]


@Kernel
def sweep(
    state: State, narrow: Log, originals: Floats, last: Log, length: int, rows: Rows, column: int
) -> bool:
    """Sweep a column in by the formulas above, unless it is too imprecise; return whether it was.

    Overwrites `state`, `last`, and entry `length` of `narrow` and `originals`; see `Bordered`.
    """
    precise = begin_sweep(state, last, 0, column, True)
    if precise:
        _, n_groups, padded = originals.shape
        count, row = (length + 1) * n_groups, last.rows.reshape(1, -1, padded)
        product = _Product(
            originals, originals.reshape(-1), np.zeros((1, count)), np.arange(count + 1),
            np.zeros((count, row.shape[1])), row,
        )  # fmt: skip
        _border(narrow, length, rows, product)
        tail = state.targets[0] // STRIP * STRIP  # every other chunk needs the targets' entries
        _sweep_chunk(state, narrow, last, length, rows, product, tail, padded - 8)
        for chunk in prange((tail + TASK_COLUMNS - 1) // TASK_COLUMNS):
            start = signed(chunk) * TASK_COLUMNS
            end = min(start + TASK_COLUMNS, tail)
            _sweep_chunk(state, narrow, last, length, rows, product, start, end)
        _keep(last, narrow, length)
    return precise
