"""A tableau whose digits can be trusted: it goes back to the data whenever they run out.

There are three remedies, from cheap to dear. A worn candidate is recomputed alone. A worn pivot or
target starts a new tableau from a QR of the subset. A block whose own columns are nearly collinear
is solved by itself.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastdimred._engines.linear.origins import CrossProductOrigin
from fastdimred._engines.linear.orthogonal import OrthogonalOrigin, suits_dual
from fastdimred._engines.linear.sweeps import ALIASED, DEAD, FREE, PATCHED, SWEPT
from fastdimred._engines.linear.tableau import Tableau
from fastdimred._types import Array, Floats, Indices, Mask

# An aliased column leans on a selected one if losing that frees this share of its squared norm.
# Rounding alone frees at most WEAR · eps².
LINK = 1e-22


class Reading(NamedTuple):
    """What some moves would lead to."""

    values: Array  # (moves, ...)
    doubtful: Mask  # (moves,)
    active: Mask  # (moves, columns)


Reader = Callable[[Tableau, Indices], Reading]


class Factorisation:
    """In a split where a selected column is aliased, it has no effect, as in R's `lm`."""

    def __init__(self, origin: CrossProductOrigin, blocks: Sequence[Indices], expected_columns: int) -> None:
        self.design, self._blocks = origin.design, blocks
        self._exact = origin.readable_design
        self.selected = np.zeros(self.design.n_features, bool)
        self._order: dict[int, None] = {}  # of entry, which decides who is aliased by whom
        self._block_of = np.full(self.design.n_features, -1)
        for index, block in enumerate(blocks):
            self._block_of[block] = index
        self._settled = np.zeros(len(blocks), bool)
        self._capacity = self.design.n_fixed + min(expected_columns, 128)
        self._aliases = False  # whether any status may be ALIASED
        self.tableau = Tableau(origin, blocks, self._capacity)
        self.tableau.sweep(self.design.fixed, adding=True)
        self._check()

    @property
    def subset(self) -> Indices:
        return np.fromiter(self._order, np.intp, len(self._order))

    def orthogonal(self, features: Indices) -> OrthogonalOrigin:
        return OrthogonalOrigin(self._exact(), features)

    def apply(self, columns: Indices) -> None:
        leaving = self.selected[columns]
        for column in columns[leaving].tolist():
            self._remove(column)
        if not leaving.all():
            self._add(columns[~leaving])
        self._check()

    def _add(self, columns: Indices) -> None:
        if suits_dual(self.design, len(columns) // 2):
            self._select(columns)
            self._restart()
            return
        if 2 * len(columns) > len(self.selected):
            self.design.check_whole()
        unfit = self._sweep_in(columns)
        if len(unfit):
            self._recompute(unfit)
            unfit = self._sweep_in(unfit)
        if len(unfit):
            self._select(unfit)
            self._restart()

    def _select(self, columns: Indices) -> None:
        self.selected[columns] = True
        self._order.update(dict.fromkeys(columns.tolist()))

    def _sweep_in(self, columns: Indices) -> Indices:
        """Add the columns that are fit to pivot on, and return the others."""
        unfit = []
        while len(columns):
            done = self.tableau.sweep(columns, adding=True)
            self._select(columns[:done])
            unfit += columns[done : done + 1].tolist()
            columns = columns[done + 1 :]
        return np.array(unfit, np.intp)

    def _remove(self, column: int) -> None:
        self.selected[column] = False
        del self._order[column]
        if not self.tableau.sweep(np.array([column]), adding=False):
            self._restart()
        elif self._aliases:
            row, inverse = self.tableau.logged(self.tableau.length - 1)
            status = self.tableau.state.status
            freed = (status == ALIASED) & self._leans(row, inverse, self.tableau.state.noise[:, 0])
            status[freed] = FREE
            if self.selected[freed[:, : len(self.selected)].any(axis=0)].any():
                self._restart()

    @staticmethod
    def _leans(entry: Floats, inverse_pivot: Floats, noise: Floats) -> Mask:
        return np.abs(entry * (entry * inverse_pivot)) > LINK * noise

    def _check(self) -> None:
        tableau = self.tableau
        if tableau.length >= tableau.origin.lifetime or tableau.watched_is_worn():
            self._restart()

    def _restart(self) -> None:
        dead = self.tableau.state.status == DEAD
        del self.tableau  # free its memory first
        origin = self.orthogonal(self.subset)
        self.tableau = Tableau(origin, self._blocks, min(self._capacity, 16))
        status = self.tableau.state.status
        status[dead & (status != SWEPT)] = DEAD
        self._aliases = bool((status[:, : len(self.selected)] == ALIASED).any())

    def _recompute(self, columns: Indices) -> None:
        """Renew the worn entries of unselected columns, and find which of them are aliased."""
        state = self.tableau.state
        worn = self.tableau.worn(columns) & np.isin(state.status[:, columns], (FREE, PATCHED))
        if not worn.any():
            return
        columns, worn = columns[worn.any(axis=0)], worn[:, worn.any(axis=0)]
        fresh = self.orthogonal(self.subset).state(columns)
        splits, at = worn.nonzero()
        state.edge[:, splits, :, columns[at]] = fresh.edge[:, splits, :, at]
        state.noise[splits, :, columns[at]] = fresh.noise[splits, :, at]
        aliased = fresh.status[splits, at] == ALIASED
        state.status[splits, columns[at]] = np.where(aliased, ALIASED, PATCHED)
        self._aliases |= bool(aliased.any())

    def _settle(self, columns: Indices) -> None:
        """Mark for good the columns that their own block spans, as in a full set of dummies."""
        status = self.tableau.state.status
        for index in np.unique(self._block_of[columns]):
            if index >= 0 and not self._settled[index]:
                self._settled[index] = True
                block = self._blocks[index]
                alone = self.orthogonal(block).state(block).status
                spanned = (alone == ALIASED) & (status[:, block] != SWEPT)
                status[:, block] = np.where(spanned, DEAD, status[:, block])

    def _repair(self, moves: Indices) -> None:
        columns = np.unique(moves)
        inside = columns[self.selected[columns]]
        if (self.tableau.worn(inside) & (self.tableau.state.status[:, inside] == SWEPT)).any():
            self._restart()
            return
        self._recompute(columns[~self.selected[columns]])
        if moves.shape[1] > 1:
            self._settle(columns)
            if (self.tableau.state.status[:, columns] == PATCHED).any():
                self._restart()

    def redundant(self) -> Mask:
        """The selected columns that have no effect in any split."""
        status = self.tableau.state.status[:, : len(self.selected)]
        return self.selected & (status != SWEPT).all(axis=0)

    def _leaned_on(self) -> Mask:
        """The columns whose place an aliased selected column would take."""

        def passengers() -> Indices:
            status = self.tableau.state.status[:, : len(self.selected)]
            return np.flatnonzero(self.selected & (status == ALIASED).any(axis=0))

        self._settle(passengers())
        columns, state = passengers(), self.tableau.state
        with np.errstate(all="ignore"):
            noise = state.noise[:, 0, columns].T[:, :, None]
            leans = self._leans(self.tableau.rows(columns)[:, :, 0], 1 / state.edge[0, :, 0], noise)
        leans &= (state.status[:, columns] == ALIASED).T[:, :, None] & (state.status == SWEPT)
        return leans.any(axis=(0, 1))

    def measure(self, moves: Indices, read: Reader) -> tuple[Array, Mask]:
        """What `read` finds after each move, and whether each group that it adds has an effect."""
        values, doubtful, active = read(self.tableau, moves)
        if doubtful.any():
            self._repair(moves[doubtful])
            values, doubtful, active = read(self.tableau, moves)
        leaving = self.selected[moves]
        if self._aliases and leaving.any():
            doubtful = doubtful | self._leaned_on()[moves].any(axis=1)
        for index in doubtful.nonzero()[0]:
            values[index], active[index] = self._measure_alone(moves[index], read)
        useful = active | leaving
        if self._blocks and moves.shape[1] > 1:
            labels = self._block_of[moves]
            opens = np.ones(moves.shape, bool)  # where a group's columns begin
            opens[:, 1:] = (labels[:, 1:] != labels[:, :-1]) | (labels[:, 1:] < 0)
            by_group = np.logical_or.reduceat(useful.ravel(), opens.ravel().nonzero()[0])
            useful = by_group[opens.cumsum() - 1].reshape(moves.shape)
        return values, useful[:, 0] if moves.shape[1] == 1 else useful.all(axis=1)

    def _measure_alone(self, move: Indices, read: Reader) -> tuple[Array, Mask]:
        joining, subset = ~self.selected[move], self.subset
        features = np.concatenate([subset[~np.isin(subset, move)], move[joining]])
        tableau = Tableau(OrthogonalOrigin(self._exact().take(features), np.arange(len(features))))
        active = np.ones(len(move), bool)
        status = tableau.state.status[:, len(features) - joining.sum() : len(features)]
        active[joining] = (status == SWEPT).any(axis=0)
        return read(tableau, np.empty((1, 0), np.intp)).values[0], active
