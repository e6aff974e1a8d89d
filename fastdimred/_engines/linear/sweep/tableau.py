"""The swept cross-products of one subset, in every split at once."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import isfinite

import numpy as np

from fastdimred._data import memory
from fastdimred._data.summaries.moments import inverse_root
from fastdimred._engines.linear.sweep import kernels, lookahead
from fastdimred._engines.linear.sweep.direct import Direct, ProductsFromCopy
from fastdimred._engines.linear.sweep.history import History
from fastdimred._engines.linear.sweep.initial import InitialProducts
from fastdimred._engines.linear.sweep.kernels import (
    ALIASED,
    ALWAYS_ALIASED,
    FREE,
    RECOMPUTED,
    SWEPT,
    Log,
    State,
)
from fastdimred._engines.linear.sweep.lookahead import Eliminations, Entries, Outcomes
from fastdimred._engines.linear.sweep.residuals import Residuals
from fastdimred._tolerances import DEPENDENCE, MAX_CANCELLATION, PART_OF_DEPENDENCY
from fastdimred._types import Array, Floats, Indices, Mask

WHOLE_WIDTH = 256  # up to here, whole matrices cost less than keeping track of feature groups


class Tableau:
    """Sweeps columns, and tells what sweeps would do. Only it writes to its state."""

    def __init__(
        self, initial: InitialProducts, feature_groups: Sequence[Indices], capacity: int
    ) -> None:
        self._state = state = initial.state()
        memory.track(self, sum(part.nbytes for part in state) + 24 * initial.design.width)
        self._sweeps: Direct | History
        if isinstance(initial, ProductsFromCopy):
            self._sweeps = Direct(initial, state, capacity)
        else:
            may_border = not feature_groups and initial.features is None
            self._sweeps = History(initial, state, capacity, may_border)
        self._losses, self._is_ranked = np.empty(initial.design.n_features), False
        self.initial, self.design, self._feature_groups = initial, initial.design, feature_groups
        self.view = State(*map(_read_only, self._state))  # for kernels that only look
        self.status = self.view.status[:, : self.design.n_features]  # (splits, d)
        self._within: _GroupEntries | None = None
        if self.design.residuals:
            self.residuals = Residuals(initial)

    def sweep(self, columns: Indices, adding: bool) -> int:
        """Sweep the columns in turn, until one is too imprecise or the log can grow no more.

        Returns how many were swept.
        """
        follow = self._sweep_residuals if self.design.residuals else None
        priority, self._is_ranked = self._priority if self._is_ranked else None, False
        return self._sweeps.sweep(columns, adding, follow, priority)

    def _priority(self) -> Floats:
        priority = np.full(self.design.width, np.finfo(float).min)
        np.negative(
            self._losses, out=priority[: len(self._losses)], where=np.isfinite(self._losses)
        )
        return priority

    def _sweep_residuals(self, t: int) -> None:
        self.residuals.sweep(*self._sweeps.logged(t))

    @property
    def is_too_long(self) -> bool:
        """Whether a new start would be cheaper than more sweeps."""
        return self._sweeps.length >= self.initial.most_sweeps

    @property
    def _history(self) -> History:
        assert isinstance(self._sweeps, History), "the plan promised only to add single columns"
        return self._sweeps

    def rows(self, columns: Indices) -> Floats:
        """The current rows (columns, splits, sides, D), but for their diagonal entries."""
        return self._history.rows(columns)

    # The current model.

    def rank(self) -> int:
        """The number of independent features in the first split."""
        return int(np.count_nonzero(self.status[0] == SWEPT))

    def errors(self) -> Floats:
        """(splits, targets, 1): what `Outcomes.errors` would be for no move."""
        targets = self._state.targets
        return self.view.diagonal[:, -1, targets[0] : targets[-1] + 1, None]

    def coefficients(self, columns: Indices) -> Floats:
        """(targets, columns), in the first split. An aliased column has none."""
        swept = self._state.status[0, columns] == SWEPT
        return np.where(swept, self._state.target_rows[:, 0, 0, columns], 0.0)

    def diagonal(self, columns: Indices | slice) -> Floats:
        """(splits, columns), of A."""
        return self.view.diagonal[:, 0, columns]

    def magnitude(self, columns: Indices) -> Floats:
        """(splits, columns): the size of the terms that made the diagonal of A."""
        return self.view.magnitude[:, 0, columns]

    def among_targets(self) -> Floats:
        """(splits, targets, targets), of A."""
        targets = self._state.targets
        entries = self._state.target_rows[:, :, 0][..., targets].swapaxes(0, 1)
        entries[:, range(len(targets)), range(len(targets))] = self.diagonal(targets)
        return entries

    # Precision and aliasing.

    def imprecise(self, columns: Indices) -> Mask | None:
        """(splits, columns): where too few digits are left; None if that is nowhere."""
        state, out = self._state, np.empty((len(self.status), len(columns)), bool)
        return (
            out if kernels.find_imprecise(state.diagonal, state.magnitude, columns, out) else None
        )

    def replace_errors(self, fresh: State) -> None:
        """Take the targets' diagonal entries from a state of just those columns."""
        state = self._state
        state.diagonal[..., state.targets] = fresh.diagonal
        state.magnitude[..., state.targets] = fresh.magnitude

    def replace_columns(self, columns: Indices, fresh: State, where: Mask) -> None:
        """Take unswept columns from a state of just those, `where` (splits, columns) says."""
        state, (splits, at) = self._state, where.nonzero()
        state.diagonal[splits, :, columns[at]] = fresh.diagonal[splits, :, at]
        state.magnitude[splits, :, columns[at]] = fresh.magnitude[splits, :, at]
        state.target_rows[:, splits, :, columns[at]] = fresh.target_rows[:, splits, :, at]
        aliased = fresh.status[splits, at] == ALIASED
        state.status[splits, columns[at]] = np.where(aliased, ALIASED, RECOMPUTED)

    def mark_always_aliased(self, columns: Indices | slice, where: Mask) -> None:
        status = self._state.status[:, : self.design.n_features]
        own = status[:, columns]
        status[:, columns] = np.where(where & (own != SWEPT), ALWAYS_ALIASED, own)

    def release_aliases(self) -> Mask:
        """Free the aliased columns that depended on the one just removed. Returns them, (d,)."""
        (_, row, inverse), state = self._sweeps.logged(self._sweeps.length - 1), self._state
        freed = (state.status == ALIASED) & _depends(row, inverse, state.magnitude[:, 0])
        state.status[freed] = FREE
        return np.asarray(freed[:, : self.design.n_features].any(axis=0))

    def spanning(self, aliased: Indices) -> Mask:
        """(D,): the swept columns on which any of these aliased ones depends."""
        status, magnitude = self._state.status, self.magnitude(aliased).T[:, :, None]
        with np.errstate(all="ignore"):
            found = _depends(self.rows(aliased)[:, :, 0], 1 / self.diagonal(slice(None)), magnitude)
        found &= (status[:, aliased] == ALIASED).T[:, :, None] & (status == SWEPT)
        return np.asarray(found.any(axis=(0, 1)))

    def likely_spanning(self, units: Sequence[Indices], newest: Indices) -> Mask:
        """(D,): the columns that seem to take part in dependencies of the subset with each unit.

        A unit is a column or a feature group. Without rows at hand, the guess is the `newest`.
        """
        found, columns = np.zeros(self.design.width, bool), np.concatenate(units)
        if not (isinstance(self._sweeps, History) and self._sweeps.has_rows):
            found[newest] = found[columns] = True
            return found
        status, sizes = self._state.status, np.abs(self._state.magnitude[:, 0])
        rows = self.rows(columns)[:, :, 0].swapaxes(0, 1)
        rows[:, range(len(columns)), columns] = self.diagonal(columns)
        rows *= (scales := inverse_root(sizes[:, columns] * (status[:, columns] < ALIASED)))[
            ..., None
        ]
        # A coefficient, over the root of its column's diagonal entry, is the size of its own part.
        shares = inverse_root(np.abs(self._state.diagonal[:, 0]) * (status == SWEPT))[:, None]
        for start, stop in pairwise(accumulate(map(len, units), initial=0)):
            own, unit = rows[:, start:stop], columns[start:stop]
            block = own[..., unit] * scales[:, None, start:stop]
            block[:, range(len(unit)), range(len(unit))] += scales[:, start:stop] == 0
            values, vectors = np.linalg.eigh(block)
            vectors *= (values < 10 / MAX_CANCELLATION)[:, None]
            found |= (np.abs(vectors.mT @ own * shares) > PART_OF_DEPENDENCY).any(axis=(0, 1))
            found[unit] |= (np.abs(vectors) > PART_OF_DEPENDENCY).any(axis=(0, 2))
        return found

    def set_aliased(self, where: Mask, aliased: bool) -> None:
        """Change free columns to aliased, or back; `where` is (splits, d)."""
        status, (old, new) = (
            self._state.status[:, : self.design.n_features],
            ((FREE, ALIASED) if aliased else (ALIASED, FREE)),
        )
        status[where & (status == old)] = new

    # What moves would do.

    def least_losses(
        self, weights: Floats, floors: Floats, candidates: Mask, adding: bool
    ) -> tuple[int, Floats] | None:
        """The best column by `rank_columns`, and the two least losses; None if any is in doubt."""
        state, losses, self._is_ranked = self._state, self._losses, adding
        work = 16 * state.target_rows.size
        lookahead.rank_columns(state, weights, floors, candidates, adding, losses, work=work)
        least = losses.item(best := int(losses.argmin()))  # argmin stops at a NaN
        losses[best] = np.inf
        return (best, np.array([least, losses.item(losses.argmin())])) if isfinite(least) else None

    def try_columns(self) -> Outcomes:
        """Of each of the D columns alone."""
        out = self._new_outcomes(self.design.width, 1)
        lookahead.try_columns(self._state, out, work=2 * self._state.target_rows.size)
        return out

    def try_moves(self, moves: Indices, keep_steps: bool = False) -> tuple[Outcomes, Eliminations]:
        (count, width), n_targets = moves.shape, len(self._state.targets)
        out, shape = self._new_outcomes(count, width), (count * keep_steps, len(self.status), width)
        steps = Eliminations(
            np.empty((*shape, width)), np.empty((*shape, n_targets)), np.empty(shape)
        )
        work = out.errors.size * (width + 4) ** 2
        lookahead.try_moves(self._state, self._entries(moves), moves, out, steps, work=work)
        return out, steps

    def _new_outcomes(self, count: int, width: int) -> Outcomes:
        errors = np.empty((len(self.status), len(self._state.targets), count))
        return Outcomes(errors, np.zeros(count, bool), np.zeros((count, width), bool))

    def _entries(self, moves: Indices) -> Entries:
        """Whatever holds the entries between the columns of each move."""
        width = self.design.width
        if moves.shape[1] < 2:  # there are none
            return Entries(self._state.diagonal, self._state.targets, self._state.targets)
        history = self._history
        if not history.is_whole and self._feature_groups and width > WHOLE_WIDTH:
            self._within = self._within or _GroupEntries(self.initial, self._feature_groups)
            if self._within.covers(moves):
                return self._within.after(history.log, history.length)
        flat = history.flush().reshape(*self._state.diagonal.shape[:2], -1)
        return Entries(flat, np.arange(width) * width, np.arange(width))


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _depends(entry: Floats, inverse_pivot: Floats, magnitude: Floats) -> Mask:
    return np.abs(entry * (entry * inverse_pivot)) > DEPENDENCE * magnitude


class _GroupEntries:
    """The entries between the columns of each feature group, so that groups need nothing D × D."""

    def __init__(self, initial: InitialProducts, groups: Sequence[Indices]) -> None:
        sizes, width = np.array([len(group) for group in groups]), initial.design.width
        members, ends, own_size = np.concatenate(groups), sizes.cumsum(), sizes.repeat(sizes)
        self._label = -1 - np.arange(width)
        self._label[members] = np.arange(len(groups)).repeat(sizes)
        start, position = np.zeros((2, width), np.intp)
        start[members] = own_size.cumsum() - own_size
        position[members] = np.arange(len(members)) - (ends - sizes).repeat(sizes)
        size = 8 * own_size.sum() * (3 + initial.mix[..., 0].size)
        memory.require(2 * size, "The products within these groups", "Use smaller groups")
        memory.track(self, size)
        self._first = members.repeat(own_size)
        self._second = np.concatenate([np.tile(group, len(group)) for group in groups])
        parts, cuts = [], np.unique(ends // 64, return_index=True)[1]  # some 64 columns at once
        for first, last in pairwise([*cuts, len(groups)]):
            columns = np.concatenate(groups[first:last])
            together = self._label[columns, None] == self._label[columns]
            parts.append(initial.among(columns)[:, :, together])
        values = np.ascontiguousarray(np.concatenate(parts, axis=2))
        self._entries, self._length = Entries(values, start, position), 0

    def covers(self, moves: Indices) -> bool:
        return bool((self._label[moves] == self._label[moves[:, :1]]).all())

    def after(self, log: Log, length: int) -> Entries:
        values = self._entries.values
        for t in range(self._length, length):
            kernels.sweep_entries(log, t, self._first, self._second, values, work=8 * values.size)
        self._length = length
        return self._entries
