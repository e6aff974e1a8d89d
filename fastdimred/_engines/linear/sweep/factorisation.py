"""A tableau that is recomputed from the data, by QR, wherever it has lost too much precision.

There are three remedies, in order of cost. An imprecise candidate or target is recomputed alone. An
imprecise pivot starts a new tableau at the current subset. A move whose own columns are nearly
collinear is measured in a small tableau that already holds those columns.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastdimred._data import memory
from fastdimred._engines.linear.sweep.design import Design
from fastdimred._engines.linear.sweep.history import LEAST_LOG
from fastdimred._engines.linear.sweep.initial import InitialProducts
from fastdimred._engines.linear.sweep.kernels import (
    ALIASED,
    ALWAYS_ALIASED,
    FREE,
    RECOMPUTED,
    SWEPT,
)
from fastdimred._engines.linear.sweep.lookahead import Outcomes
from fastdimred._engines.linear.sweep.qr import ProductsByQR, peak_size, suits_dual
from fastdimred._engines.linear.sweep.tableau import Tableau
from fastdimred._engines.protocol import NO_COLUMNS, Moves
from fastdimred._types import Array, Indices, Mask

FEW_FEATURES = 8  # whose QR costs little more than that of one
WIDEST_CORE = 32  # wider moves are feature groups, which have no columns in common


class Measurement(NamedTuple):
    """What an engine has worked out from a tableau for some moves, and how far to trust it."""

    values: Array  # (moves, ...)
    outcomes: Outcomes


Measure = Callable[[Tableau, Moves], Measurement]


class Factorisation:
    """In a split where a selected column is aliased, it has no effect, as in R's `lm`."""

    def __init__(
        self, initial: InitialProducts, feature_groups: Sequence[Indices] = (), capacity: int = 0
    ) -> None:
        self.design, self._groups, self._readable = initial.design, feature_groups, initial.readable
        self.means = initial.means
        self._selected = np.zeros(self.design.n_features, bool)
        self._order: dict[int, None] = {}  # of entry: a later column is aliased by earlier ones
        self._group_of = np.full(self.design.n_features, -1)
        for index, group in enumerate(feature_groups):
            self._group_of[group] = index
        self._aliased_in_group: Mask | bool = False  # see `_find_aliases`
        self._group_checked = np.zeros(len(feature_groups), bool)
        self._capacity, self._targets = self.design.n_fixed + capacity, self.design.targets
        self.tableau = Tableau(initial, feature_groups, self._capacity)
        self.has_aliases = initial.features is not None  # False only if no status is ALIASED
        if initial.features is None:
            self.tableau.sweep(self.design.fixed, adding=True)
            self._check_precision()
        else:
            self._select(initial.features)

    @property
    def subset(self) -> Indices:
        return np.fromiter(self._order, np.intp, len(self._order))

    def _design_for_qr(self, size: int, residuals: bool) -> Design:
        """For so many features. Short of memory it is compressed, unless `residuals` are wanted."""
        needed = peak_size(self.design, size + self.design.n_fixed)
        return self._readable(not residuals and needed > memory.available())

    def by_qr(self, features: Indices, residuals: bool = False) -> ProductsByQR:
        return ProductsByQR(self._design_for_qr(len(features), residuals), features)

    def apply(self, joining: Indices, leaving: Indices = NO_COLUMNS) -> None:
        for column in leaving.tolist():
            self._remove(column)
        if len(joining):
            self._add(joining)
        self._check_precision()

    def _add(self, columns: Indices) -> None:
        if (
            self.design.penalty is None
            or len(columns) < 2
            or not suits_dual(self.design, len(columns) // 2)
        ):
            columns = self._sweep_in(columns)
            if len(columns):
                self._recompute(columns)
                columns = self._sweep_in(columns)
        if len(columns):
            self._select(columns)
            self._restart()

    def _select(self, columns: Indices) -> None:
        self._selected[columns] = True
        self._order.update(dict.fromkeys(columns.tolist()))

    def _sweep_in(self, columns: Indices) -> Indices:
        """Add the columns that are precise enough to pivot on, and return the others."""
        others = []
        while len(columns):
            done = self.tableau.sweep(columns, adding=True)
            self._select(columns[:done])
            others += columns[done : done + 1].tolist()
            columns = columns[done + 1 :]
        return np.array(others, np.intp)

    def _remove(self, column: int) -> None:
        self._forget_group_aliases()
        self._selected[column] = False
        del self._order[column]
        swept = self.tableau.sweep(np.array([column]), adding=False)
        # A selected column that was aliased by this one now has to take its place.
        if not swept or (self.has_aliases and self._selected[self.tableau.release_aliases()].any()):
            self._restart()

    def _check_precision(self) -> None:
        imprecise = self.tableau.imprecise(self._targets) is not None
        if self.tableau.is_too_long or (imprecise and not self.design.has_targets):
            self._restart()
        elif imprecise:  # a nearly exact fit; the rest of a target's row loses half as many digits
            self.tableau.replace_errors(self.by_qr(self.subset).state(self._targets))

    def _restart(self) -> None:
        self._aliased_in_group = False
        always_aliased = self.tableau.status == ALWAYS_ALIASED
        del self.tableau  # free its memory first
        initial = self.by_qr(self.subset, self.design.residuals)
        self.tableau = Tableau(initial, self._groups, min(self._capacity, LEAST_LOG))
        self.tableau.mark_always_aliased(slice(None), always_aliased)
        self.has_aliases = bool((self.tableau.status == ALIASED).any())

    def _imprecise(self, columns: Indices, *statuses: int) -> Mask:
        found = self.tableau.imprecise(columns)
        return (found is not None and found) & np.isin(self.tableau.status[:, columns], statuses)

    def _recompute(self, columns: Indices) -> None:
        """Renew the imprecise entries of unselected columns, and find which of them are aliased."""
        where = self._imprecise(columns, FREE, RECOMPUTED)
        if len(self._order) > FEW_FEATURES and where.any():
            self._find_aliases(columns[where.any(axis=0), None])
            where = self._imprecise(columns, FREE, RECOMPUTED)
        if (wanted := where.any(axis=0)).any():
            fresh = self.by_qr(self.subset).state(columns[wanted])
            self.tableau.replace_columns(columns[wanted], fresh, where[:, wanted])
            self.has_aliases |= bool((self.tableau.status[:, columns] == ALIASED).any())

    def _find_aliases(self, units: Indices) -> None:
        """Prove exact dependencies of these units (m, w) by a QR of just the columns involved.

        A group's column may be spanned only with the help of its earlier ones. That holds until
        some column leaves the subset.
        """
        subset, found = self.subset, np.zeros(self.tableau.status.shape, bool)
        for some in units[:, None] if units.shape[1] > 1 else [units]:
            involved = self.tableau.likely_spanning(list(some), subset[-1:])
            features, columns = subset[involved[subset]], some[involved[some]]
            if len(columns):
                features = np.append(features, columns) if units.shape[1] > 1 else features
                found[:, columns] = self.by_qr(features).aliased(columns)
        self.tableau.set_aliased(found, True)
        self.has_aliases |= bool(found.any())
        if units.shape[1] > 1:
            self._aliased_in_group = found | self._aliased_in_group

    def _forget_group_aliases(self) -> None:
        if self._aliased_in_group is not False:
            self.tableau.set_aliased(self._aliased_in_group & ~self._selected, False)
            self._aliased_in_group = False

    def _check_groups(self, columns: Indices) -> None:
        """Find the columns that their own feature group spans, as in a full set of dummies."""
        for index in np.unique(self._group_of[columns]):
            if index >= 0 and not self._group_checked[index]:
                self._group_checked[index], group = True, self._groups[index]
                alone = self.by_qr(group).state(group)
                self.tableau.mark_always_aliased(group, alone.status == ALIASED)

    def _repair(self, moves: Indices) -> None:
        columns = np.unique(moves)
        if self._imprecise(columns[self._selected[columns]], SWEPT).any():
            self._restart()
            return
        self._recompute(columns[~self._selected[columns]])
        if moves.shape[1] > 1:
            self._check_groups(columns)
            groups = self._group_of[moves]
            joins_one = (groups == groups[:, :1]).all(axis=1) & (groups[:, 0] >= 0)
            if (joins_one := joins_one & ~self._selected[moves[:, 0]]).any():
                self._find_aliases(moves[joins_one])
            if (self.tableau.status[:, columns] == RECOMPUTED).any():
                self._restart()

    def aliased(self) -> Mask:
        """The selected columns that have no effect in any split."""
        return self._selected & (self.tableau.status != SWEPT).all(axis=0)

    def _aliased_selected(self) -> Indices:
        return np.flatnonzero(self._selected & (self.tableau.status == ALIASED).any(axis=0))

    def measure(self, moves: Moves, measure: Measure) -> tuple[Array, Mask]:
        """The values after each move, and whether every feature or group that joins has effect."""
        if 0 < moves.n_leaving < moves.width:
            self._forget_group_aliases()
        values, useful = self._measure(moves, measure)
        if moves.n_leaving:
            useful[:, : moves.n_leaving] = True
        if self._groups and moves.width > 1:
            labels = self._group_of[moves.columns]
            opens = np.ones(labels.shape, bool)  # where a group's columns begin
            opens[:, 1:] = (labels[:, 1:] != labels[:, :-1]) | (labels[:, 1:] < 0)
            by_group = np.logical_or.reduceat(useful.ravel(), opens.ravel().nonzero()[0])
            useful = by_group[opens.cumsum() - 1].reshape(labels.shape)
        return values, useful[:, 0] if moves.width == 1 else np.asarray(useful.all(axis=1))

    def _measure(self, moves: Moves, measure: Measure) -> tuple[Array, Mask]:
        values, (_, needs_recompute, active) = measure(self.tableau, moves)
        if np.count_nonzero(needs_recompute):
            self._repair(moves.columns[needs_recompute])
            values, (_, needs_recompute, active) = measure(self.tableau, moves)
        if self.has_aliases and moves.n_leaving:  # an aliased column may take a leaver's place
            self._check_groups(self._aliased_selected())
            replaced = self.tableau.spanning(self._aliased_selected())
            needs_recompute = needs_recompute | replaced[moves.leaving].any(axis=1)
        left = needs_recompute.nonzero()[0]
        while len(left):
            core = self._core(moves.columns[left[0]])
            shares = np.isin(moves.columns[left], core).sum(axis=1) == len(core)
            alike, left = left[shares], left[~shares]
            values[alike], active[alike] = self._measure_from(core, moves[alike], measure)
        return values, active

    def _core(self, move: Indices) -> Indices:
        """A small part of an imprecise move that is imprecise by itself, and others may share."""
        while 2 < (width := len(move)) <= WIDEST_CORE:
            parts = np.tile(move, (width, 1))[~np.eye(width, dtype=bool)].reshape(width, -1)
            imprecise = self.tableau.try_moves(parts)[0].needs_recompute
            if not imprecise.any():
                break
            move = parts[imprecise][-1]
        return move

    def _measure_from(self, core: Indices, moves: Moves, measure: Measure) -> tuple[Array, Mask]:
        """Make the core's move in a small factorisation, and measure the moves' rest there."""
        subset, in_core, leaves = self.subset, np.isin(moves.columns, core), self._selected[core]
        subset = np.concatenate([subset[~np.isin(subset, core)], core[~leaves]])
        features = np.union1d(subset, moves.columns)
        design = self._design_for_qr(len(features), self.design.residuals).take(features)
        small = Factorisation(ProductsByQR(design, features.searchsorted(subset)))
        columns = features.searchsorted(moves.columns)
        active = (small.tableau.status == SWEPT).any(axis=0)[columns]
        rest = Moves(columns[~in_core].reshape(len(moves), -1), moves.n_leaving - leaves.sum())
        values, rest_active = small._measure(rest, measure)
        active[~in_core] = rest_active.ravel()
        return values, active
