"""The sweeps that a tableau has made, from which any row of A and C can be rebuilt.

They are stored in one of three forms. A log costs O(D) a sweep, so a forward search needs nothing
D × D. The `bordered` log is half its size, while columns only join. Where the data's whole matrices
are at hand, a long log is flushed into each split's own.
"""

import warnings
from collections.abc import Callable

import numpy as np

from fastdimred._data import memory
from fastdimred._data.summaries.cross_products import RowCache
from fastdimred._engines.linear.sweep import bordered, kernels
from fastdimred._engines.linear.sweep.initial import InitialProducts
from fastdimred._engines.linear.sweep.kernels import INVERSE, Log, Rows, State, U
from fastdimred._types import Floats, Indices

FLUSH_LENGTH = 64  # sweeps that are applied to whole matrices at once, enough for BLAS's full rate
LEAST_LOG = 16  # sweeps
FLUSH_BAND = 128  # rows of a matrix in one task


Priority = Callable[[], Floats]  # how likely each column is to be swept soon


class History:
    def __init__(
        self, initial: InitialProducts, state: State, capacity: int, may_border: bool
    ) -> None:
        self._rows, self._mix, self._design = initial.rows(), initial.mix, initial.design
        self._state, self._shape, self._row_bytes = (
            state,
            state.diagonal.shape,
            state.diagonal.nbytes,
        )
        flushed_at = FLUSH_LENGTH * (2 if self._design.width < FLUSH_LENGTH else 1)
        roomy = self._rows.whole is not None and flushed_at * self._row_bytes < memory.for_caches()
        self.length, self._capacity = 0, flushed_at if roomy else capacity
        self._bordered = None
        if may_border and bordered.suits(self._shape, self._mix.shape[2]):
            memory.require(self._capacity * self._row_bytes)
            self._bordered = bordered.Bordered.empty(self._capacity, state, self._mix.shape[2])
        self.log = self._new_log(0 if self._bordered else self._capacity, cache=roomy)
        self._whole: Floats | None = None

    @property
    def is_whole(self) -> bool:
        return self._whole is not None

    @property
    def has_rows(self) -> bool:
        """Whether `rows` are to be had without changing the form of the log."""
        return self._bordered is None

    def _new_log(self, capacity: int, cache: bool = False) -> Log:
        memory.require(capacity * self._row_bytes)
        log = Log.empty(capacity, self._state, self._shape[2])
        memory.track(log.rows, cache=cache)
        return log

    def _fetch(self, columns: Indices, priority: Priority | None = None) -> Rows:
        """The initial rows of the first one or more of these columns."""
        return Rows(self._mix, *self._rows.get(columns, priority or self._likely_gains))

    def _likely_gains(self) -> Floats:
        """About what sweeping each column would gain, to guess whose rows will be wanted next."""
        rows = self._state.target_rows[:, :, 0].sum(axis=1)
        with np.errstate(all="ignore"):
            if not self._design.has_targets:  # class means, of which only the differences count
                rows = rows - rows.mean(axis=0)
            gain = (rows / self._state.diagonal[:, 0].sum(axis=0) * rows).sum(axis=0)
        gain[self._design.n_features :] = np.nan
        gain[~np.isfinite(gain)] = np.finfo(float).min
        return gain

    def sweep(
        self, columns: Indices, adding: bool, follow: Callable[[int], None] | None,
        priority: Priority | None,
    ) -> int:  # fmt: skip
        """See `Tableau.sweep`. `follow` is told each new sweep's position in the log."""
        pending = len(columns) + self.length * (self._rows.whole is not None)
        if self._bordered and adding and pending <= FLUSH_LENGTH:  # or whole matrices are faster
            return self._sweep_bordered(columns, priority)
        if self._bordered and self.length * self._row_bytes > memory.available():
            return 0
        self._leave_bordered()
        done, state = 0, self._state
        while done < len(columns):
            if self.length == len(self.log.columns) and not self._make_room():
                break
            rows, log = self._fetch(columns[done:], priority), self.log
            for slot in rows.slots[: len(log.columns) - self.length].tolist():
                t, column = self.length, columns.item(done)
                if not kernels.begin_sweep(state, log.columns, log.pivots, t, column, adding):
                    return done
                kernels.sweep(state, log, t, rows, slot, work=state.diagonal.size * (t + 8))
                self.length, done = t + 1, done + 1
                if follow is not None:
                    follow(t)
        return done

    def _sweep_bordered(self, columns: Indices, priority: Priority | None) -> int:
        state, n_groups = self._state, self._mix.shape[2]
        for done, column in enumerate(columns.tolist()):
            assert self._bordered is not None
            if self.length == len(self._bordered.narrow.columns):
                if not (capacity := self._next_capacity(8 * n_groups * self._design.width)):
                    return done
                self._bordered = self._bordered.enlarged(capacity, state, n_groups)
            rows = self._fetch(columns[done:], priority)
            if not self._bordered.sweep(state, self.length, rows, column):
                return done
            self.length += 1
        return len(columns)

    def _leave_bordered(self) -> None:
        if self._bordered is None:
            return
        narrow, length, self._bordered = self._bordered.narrow, self.length, None
        self.log = log = self._new_log(max(length, self._capacity))
        log.columns[:length], log.pivots[:length] = narrow.columns[:length], narrow.pivots[:length]
        for t in range(length):
            self.length = t
            (row,), pivots = self.rows(log.columns[t : t + 1]), log.pivots[t, :, :, None]
            row[:, :, log.columns[t]] = narrow.rows[t, :, :, t] * [1, 2]  # a, and u from h
            row[:, 1] -= row[:, 0] * pivots[:, INVERSE] * (pivots[:, U] / 2)
            log.rows[t] = row
        self.length = length

    def logged(self, t: int) -> tuple[int, Floats, Floats]:
        """p, g (splits, D) and 1 / a (splits, 1) of sweep t."""
        log = self.log
        return log.columns.item(t), log.rows[t, :, 0], log.pivots[t, :, INVERSE, None]

    def _next_capacity(self, sweep_bytes: int) -> int:
        """Of a full log: twice as much if memory allows, and 0 if it allows no more at all."""
        choices = (2 * self.length, memory.for_caches()), (self.length + 4, memory.available())
        for capacity, free in choices:
            if max(capacity, LEAST_LOG) * sweep_bytes < free:
                return max(capacity, LEAST_LOG)
        warnings.warn(
            "This search has reached max_memory, and goes on within it by reading X again, which "
            "is far slower. Raise max_memory, or bound n_features_to_select.",
            stacklevel=1,
        )
        return 0

    def _make_room(self) -> bool:
        affordable = self._whole is not None or self._whole_bytes() < memory.available()
        cramped = self.length > 0 and 2 * self.length * self._row_bytes > memory.available()
        if self._rows.whole is not None and affordable and (self.length >= FLUSH_LENGTH or cramped):
            self.flush()
        elif capacity := self._next_capacity(self._row_bytes):
            old, self.log = self.log, self._new_log(capacity)
            old.copy_to(self.log)
        return self.length < len(self.log.columns)

    def _whole_bytes(self) -> int:
        """Of each split's matrices, and of the row groups' if those are yet to be made."""
        by_group = 8 * self._mix.shape[2] * self._design.width * (self._rows.whole is None)
        return (self._row_bytes + by_group) * self._design.width

    def rows(self, columns: Indices) -> Floats:
        """The current rows (columns, splits, sides, D), but for their diagonal entries."""
        self._leave_bordered()
        memory.require(len(columns) * self._row_bytes)
        result, done = np.empty((len(columns), *self._shape)), 0
        while done < len(columns):
            rows = self._fetch(columns[done:])
            part = slice(done, done := done + len(rows.slots))
            work = result[part].size * self.length
            kernels.replay(self.log, self.length, rows, columns[part], result[part], work=work)
        return result

    def flush(self) -> Floats:
        """Empty the log into whole matrices (splits, sides, D, D)."""
        if self._whole is None:
            memory.require(self._whole_bytes(), *self._design.whole_matrices)
            self._leave_bordered()
            self._whole = memory.track(np.tensordot(self._mix, self._rows.complete(), 1))
            n_splits, sides, width = self._shape
            self._mix = memory.track(np.eye(n_splits * sides)).reshape(n_splits, sides, -1)
            self._rows = RowCache.of(self._whole.reshape(-1, width, width))
        if self.length:
            swept = np.unique(self.log.columns[: self.length])
            rows, whole = self.rows(swept), self._whole
            kernels.flush(self.log, self.length, whole, FLUSH_BAND, work=whole.size * self.length)
            kernels.place(rows, swept, whole, work=8 * rows.size)
            self.length = 0
        return self._whole
