"""The swept cross-products of one subset: an origin, and a log of the sweeps made since."""

import warnings
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fastdimred._data import memory
from fastdimred._data.cross_products import RowCache
from fastdimred._engines.linear import bordered, sweeps, trials
from fastdimred._engines.linear.origins import Origin
from fastdimred._engines.linear.sweeps import WEAR, Log, Rows
from fastdimred._engines.linear.trials import Entries, Trials
from fastdimred._engines.linear.vectors import Vectors
from fastdimred._types import Floats, Indices, Mask

FLUSH_LENGTH = 64  # sweeps that are applied to whole matrices at once, enough for BLAS's full rate
LEAST_LOG = 16  # sweeps
FLUSH_BAND = 128  # rows of a matrix in one task
SMALL_WIDTH = 256  # up to here, whole matrices cost less than keeping track of parts


class Tableau:
    """The mechanics of sweeping. `Factorisation` decides when its digits can be trusted."""

    def __init__(self, origin: Origin, blocks: Sequence[Indices] = (), capacity: int = 1) -> None:
        self._rows, self._mix = origin.rows(), origin.mix
        self.origin, self.design, self.state = origin, origin.design, origin.state()
        memory.hold(self, sum(part.nbytes for part in self.state) + 16 * self.design.width)
        self.length, self._capacity = 0, capacity
        whole_length = FLUSH_LENGTH * (2 if self.design.width < FLUSH_LENGTH else 1)
        size = self.state.noise.nbytes  # of one sweep in the log
        if roomy := self._rows.whole is not None and whole_length * size < memory.spare():
            self._capacity = whole_length
        shape, self._bordered = self.state.noise.shape, None
        if not blocks and origin.features is None and bordered.suits(shape, origin.mix.shape[2]):
            memory.require(self._capacity * size)
            self._bordered = bordered.Bordered.empty(self._capacity, origin.mix, shape[2])
        self._log = self._new_log(0 if self._bordered else self._capacity, cache=roomy)
        self._whole: Floats | None = None
        self._blocks = blocks
        self._within: _WithinBlocks | None = None
        self.single_moves = np.arange(self.design.width)[:, None]
        if self.design.vectors:
            self.vectors = Vectors(origin)

    def _new_log(self, capacity: int, cache: bool = False) -> Log:
        memory.require(capacity * self.state.noise.nbytes)
        log = Log.empty(capacity, self.state.noise.shape)
        memory.hold(log.rows, cache=cache)
        return log

    def sweep(self, columns: Indices, adding: bool) -> int:
        """Sweep the columns in turn, until one is unfit to pivot on or the log can grow no more.

        Returns how many were swept.
        """
        pending = len(columns) + self.length * (self._rows.whole is not None)
        if self._bordered and adding and pending <= FLUSH_LENGTH:  # or whole matrices are faster
            return self._sweep_bordered(columns)
        if self._bordered and self.length * self.state.noise.nbytes > memory.room():
            return 0
        self._write_log()
        total = 0
        while total < len(columns):
            values, slots = self._rows.get(columns[total:], self._promise)
            if self.length == len(self._log.columns):
                if not self._make_room():
                    break
                continue
            batch = columns[total : total + min(len(slots), len(self._log.columns) - self.length)]
            done = sweeps.sweep(
                self.state, self._log, self.length, Rows(self._mix, values, slots), batch, adding,
                work=self.state.noise.size * (self.length + len(batch) / 2 + 8),
            )  # fmt: skip
            if self.design.vectors:
                for t, column in enumerate(batch[:done].tolist(), self.length):
                    self.vectors.sweep(column, *self.logged(t))
            self.length += done
            total += done
            if done < len(batch):
                break
        return total

    def _sweep_bordered(self, columns: Indices) -> int:
        for done, column in enumerate(columns.tolist()):
            assert self._bordered is not None
            if self.length == len(self._bordered.originals):
                capacity = self._next_capacity(8 * self._mix.shape[2] * self.design.width)
                if not capacity:
                    return done
                self._bordered = self._bordered.enlarged(capacity, self._mix, self.design.width)
            rows = Rows(self._mix, *self._rows.get(columns[done:], self._promise))
            work = self.state.noise.size * (self.length + 8)
            if not bordered.sweep(
                self.state, *self._bordered, self.length, rows, column, work=work
            ):
                return done
            self.length += 1
        return len(columns)

    def _write_log(self) -> None:
        """Leave the bordered form, if it is in use."""
        if self._bordered is None:
            return
        narrow, length, self._bordered = self._bordered.narrow, self.length, None
        self._log = log = self._new_log(max(length, self._capacity))
        log.columns[:length], log.pivots[:length] = narrow.columns[:length], narrow.pivots[:length]
        for t in range(length):
            self.length = t
            row = log.rows[t] = self.rows(log.columns[t : t + 1])[0]
            log.rows[t, :, 1] -= log.pivots[t, :, :1] * log.pivots[t, :, 1:2] / 2 * row[:, 0]
        self.length = length

    def logged(self, t: int) -> tuple[Floats, Floats]:
        """g (splits, D) and 1 / a (splits, 1) of sweep t."""
        return self._log.rows[t, :, 0], self._log.pivots[t, :, :1]

    def _promise(self) -> Floats:
        """About what moving each column would gain."""
        edge, d = self.state.edge[:, :, 0].sum(axis=1), self.design.n_features
        with np.errstate(all="ignore"):
            watched = edge[1:]
            if not self.design.has_targets:  # class means, of which only the differences count
                watched = watched - watched.mean(axis=0)
            gain = (watched / edge[0] * watched).sum(axis=0)
        gain[d:] = np.nan
        gain[~np.isfinite(gain)] = -1e300
        return gain

    def _next_capacity(self, sweep_size: int) -> int:
        """Of a full log: twice as much if memory allows, and 0 if it allows no more at all."""
        for capacity, free in (2 * self.length, memory.spare()), (self.length + 4, memory.room()):
            if max(capacity, LEAST_LOG) * sweep_size < free:
                return max(capacity, LEAST_LOG)
        warnings.warn(
            "This search has reached max_memory, and goes on within it by reading X again, which "
            "is far slower. Raise max_memory, or bound n_features_to_select.",
            stacklevel=1,
        )
        return 0

    def _make_room(self) -> bool:
        size = self.state.noise.nbytes
        affordable = self._whole is not None or self._whole_size() < memory.room()
        cramped = self.length > 0 and 2 * self.length * size > memory.room()
        if self._rows.whole is not None and affordable and (self.length >= FLUSH_LENGTH or cramped):
            self._flush()
        elif capacity := self._next_capacity(size):
            old, self._log = self._log, self._new_log(capacity)
            old.copy_to(self._log)
        return self.length < len(self._log.columns)

    def _whole_size(self) -> int:
        """The bytes of each split's matrices, and of the row groups' if they are yet to be made."""
        by_group = 8 * self._mix.shape[2] * self.design.width * (self._rows.whole is None)
        return (self.state.noise.nbytes + by_group) * self.design.width

    def rows(self, columns: Indices) -> Floats:
        """The current rows (columns, splits, sides, D), their diagonal entries aside."""
        self._write_log()
        memory.require(len(columns) * self.state.noise.nbytes)
        result = np.empty((len(columns), *self.state.noise.shape))
        done = 0
        while done < len(columns):
            values, slots = self._rows.get(columns[done:], self._promise)
            part = slice(done, done + len(slots))
            sweeps.replay(
                self._log, self.length, Rows(self._mix, values, slots), columns[part], result[part],
                work=result[part].size * self.length,
            )  # fmt: skip
            done += len(slots)
        return result

    def _flush(self) -> Floats:
        """Empty the log into whole matrices (splits, sides, D, D)."""
        if self._whole is None:
            memory.require(self._whole_size(), *self.design.whole_matrices)
            self._write_log()
            self._whole = memory.hold(np.tensordot(self._mix, self._rows.complete(), 1))
            n_splits, sides, width, _ = self._whole.shape
            self._mix = memory.hold(np.eye(n_splits * sides)).reshape(n_splits, sides, -1)
            self._rows = RowCache.of(self._whole.reshape(-1, width, width))
        if self.length:
            swept = np.unique(self._log.columns[: self.length])
            rows, whole = self.rows(swept), self._whole
            sweeps.flush(self._log, self.length, whole, FLUSH_BAND, work=whole.size * self.length)
            sweeps.place(rows, swept, whole, work=8 * rows.size)
            self.length = 0
        return self._whole

    def worn(self, columns: Indices) -> Mask:
        """(splits, columns): where too few digits are left."""
        diagonal = np.abs(self.state.edge[0][:, :, columns]).cumsum(axis=1)
        return (self.state.noise[:, :, columns] > WEAR * diagonal).any(axis=1)

    def watched_is_worn(self) -> bool:
        return sweeps.watched_is_worn(self.state.edge, self.state.noise, self.state.watched)

    def errors(self) -> Floats:
        """(splits, watched, 1): what `Trials.errors` would be for no move."""
        watched = self.state.watched
        return self.state.edge[0, :, -1, watched[0] : watched[-1] + 1, None]

    def try_columns(self, blend: Floats | None = None) -> Trials:
        """The outcome of moving each column alone; for `blend`, see the kernel."""
        outcome = self._new_trials(self.design.width, 1, factors=False, blended=blend is not None)
        blend = np.empty((0, 0, 0)) if blend is None else blend
        trials.try_columns(self.state, blend, outcome, work=2 * self.state.edge[1:].size)
        return outcome

    def try_blocks(self, moves: Indices, factors: bool = False) -> Trials:
        outcome, width = self._new_trials(len(moves), moves.shape[1], factors), moves.shape[1]
        work = outcome.errors.size * (width + 4) ** 2
        trials.try_blocks(self.state, self._entries(moves), moves, outcome, work=work)
        return outcome

    def _new_trials(self, count: int, width: int, factors: bool, blended: bool = False) -> Trials:
        n_splits, n_watched = len(self.state.status), len(self.state.watched)
        return Trials(
            np.empty((1, 1, count) if blended else (n_splits, n_watched, count)),
            np.zeros(count, bool),
            np.zeros((count, width), bool),
            np.empty((count * factors, n_splits, width, width + n_watched + 1)),
        )

    def _entries(self, moves: Indices) -> Entries:
        """Whatever holds the entries between the columns of each move."""
        width = self.design.width
        if moves.shape[1] < 2:
            return Entries(self.state.noise, self.state.watched, self.state.watched)  # never read
        if self._whole is None and self._blocks and width > SMALL_WIDTH:
            self._within = self._within or _WithinBlocks(self.origin, self._blocks)
            if self._within.covers(moves):
                return self._within.after(self._log, self.length)
        whole = self._flush()
        return Entries(
            whole.reshape(*whole.shape[:2], -1), np.arange(width) * width, np.arange(width)
        )


class _WithinBlocks:
    """The entries between the columns of each block, so that groups need nothing d × d."""

    def __init__(self, origin: Origin, blocks: Sequence[Indices]) -> None:
        sizes = np.array([len(block) for block in blocks])
        members, ends = np.concatenate(blocks), sizes.cumsum()
        self._label = -1 - np.arange(origin.design.width)
        self._label[members] = np.arange(len(blocks)).repeat(sizes)
        start, position = np.zeros((2, origin.design.width), np.intp)
        start[members] = sizes.repeat(sizes).cumsum() - sizes.repeat(sizes)
        position[members] = np.arange(len(members)) - (ends - sizes).repeat(sizes)
        size = 8 * (sizes**2).sum() * (3 + origin.mix[..., 0].size)
        memory.require(2 * size, "The products within these groups", "Use smaller groups")
        memory.hold(self, size)
        self._first = members.repeat(sizes.repeat(sizes))
        self._second = np.concatenate([np.tile(block, len(block)) for block in blocks])
        parts = []
        cuts = np.unique(ends // 64, return_index=True)[1]  # read some 64 columns at once
        for first, last in pairwise([*cuts, len(blocks)]):
            columns = np.concatenate(blocks[first:last])
            together = self._label[columns, None] == self._label[columns]
            parts.append(origin.among(columns)[:, :, together])
        self._entries = Entries(
            np.ascontiguousarray(np.concatenate(parts, axis=2)), start, position
        )
        self._length = 0

    def covers(self, moves: Indices) -> bool:
        return bool((self._label[moves] == self._label[moves[:, :1]]).all())

    def after(self, log: Log, length: int) -> Entries:
        values = self._entries.values
        for t in range(self._length, length):
            sweeps.sweep_entries(log, t, self._first, self._second, values, work=8 * values.size)
        self._length = length
        return self._entries
