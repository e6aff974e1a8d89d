"""A tableau whose digits can be trusted: it goes back to the data whenever they run out.

There are three remedies, from cheap to dear. A worn candidate or target is recomputed alone. A worn
pivot starts a new tableau from a QR of the subset. Moves whose own columns are nearly collinear are
measured in a small tableau that already holds those columns.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastdimred._data import memory
from fastdimred._engines.linear.design import Design
from fastdimred._engines.linear.origins import Origin
from fastdimred._engines.linear.orthogonal import OrthogonalOrigin, peak_size, suits_dual
from fastdimred._engines.linear.sweeps import ALIASED, DEAD, FREE, PATCHED, SWEPT
from fastdimred._engines.linear.tableau import LEAST_LOG, Tableau
from fastdimred._types import Array, Floats, Indices, Mask

# An aliased column leans on a selected one if losing that frees this share of its squared norm.
# Rounding alone frees at most WEAR · eps².
LINK = 1e-22
WIDEST_CORE = 32  # wider moves are groups, which share no columns


class Reading(NamedTuple):
    """What some moves would lead to."""

    values: Array  # (moves, ...)
    doubtful: Mask  # (moves,)
    active: Mask  # (moves, columns)


Reader = Callable[[Tableau, Indices], Reading]


class Factorisation:
    """In a split where a selected column is aliased, it has no effect, as in R's `lm`."""

    def __init__(
        self, origin: Origin, blocks: Sequence[Indices] = (), expected_columns: int = 0
    ) -> None:
        self.design, self._blocks = origin.design, blocks
        self._readable = origin.readable_design
        self.selected = np.zeros(self.design.n_features, bool)
        self._order: dict[int, None] = {}  # of entry, which decides who is aliased by whom
        self._block_of = np.full(self.design.n_features, -1)
        for index, block in enumerate(blocks):
            self._block_of[block] = index
        self._settled = np.zeros(len(blocks), bool)
        self._capacity = self.design.n_fixed + expected_columns
        self.tableau = Tableau(origin, blocks, self._capacity)
        self._aliases = origin.features is not None  # whether any status may be ALIASED
        if origin.features is None:
            self.tableau.sweep(self.design.fixed, adding=True)
            self._check()
        else:
            self._select(origin.features)

    @property
    def subset(self) -> Indices:
        return np.fromiter(self._order, np.intp, len(self._order))

    def _exact(self, size: int, vectors: bool) -> Design:
        """For a QR of so many features. Short of memory, it has fewer rows, unless `vectors`."""
        needed = peak_size(self.design, size + self.design.n_fixed)
        return self._readable(not vectors and needed > memory.room())

    def orthogonal(self, features: Indices, vectors: bool = False) -> OrthogonalOrigin:
        return OrthogonalOrigin(self._exact(len(features), vectors), features)

    def apply(self, columns: Indices) -> None:
        joining = [column for column in columns.tolist() if column not in self._order]
        if len(joining) < len(columns):
            for column in columns[self.selected[columns]].tolist():
                self._remove(column)
        if joining:
            self._add(np.array(joining))
        self._check()

    def _add(self, columns: Indices) -> None:
        if self.design.penalty is not None and suits_dual(self.design, len(columns) // 2):
            self._select(columns)
            self._restart()
            return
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
        worn = tableau.watched_is_worn()
        if tableau.length >= tableau.origin.lifetime or (worn and not self.design.has_targets):
            self._restart()
        elif (
            worn
        ):  # a nearly exact fit; the other entries of a target's row lose half as many digits
            edge, noise, _, watched = tableau.state
            fresh = self.orthogonal(self.subset).state(watched)
            edge[0][:, :, watched], noise[:, :, watched] = fresh.edge[0], fresh.noise

    def _restart(self) -> None:
        dead = self.tableau.state.status == DEAD
        del self.tableau  # free its memory first
        origin = self.orthogonal(self.subset, self.design.vectors)
        self.tableau = Tableau(origin, self._blocks, min(self._capacity, LEAST_LOG))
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
        return np.asarray(leans.any(axis=(0, 1)))

    def measure(self, moves: Indices, read: Reader) -> tuple[Array, Mask]:
        """What `read` finds after each move, and whether each group that it adds has an effect."""
        values, useful = self._measure(moves, read)
        if np.count_nonzero(useful) < useful.size:
            useful |= self.selected[moves]
        if self._blocks and moves.shape[1] > 1:
            labels = self._block_of[moves]
            opens = np.ones(moves.shape, bool)  # where a group's columns begin
            opens[:, 1:] = (labels[:, 1:] != labels[:, :-1]) | (labels[:, 1:] < 0)
            by_group = np.logical_or.reduceat(useful.ravel(), opens.ravel().nonzero()[0])
            useful = by_group[opens.cumsum() - 1].reshape(moves.shape)
        return values, useful[:, 0] if moves.shape[1] == 1 else np.asarray(useful.all(axis=1))

    def _measure(self, moves: Indices, read: Reader) -> tuple[Array, Mask]:
        values, doubtful, active = read(self.tableau, moves)
        if np.count_nonzero(doubtful):
            self._repair(moves[doubtful])
            values, doubtful, active = read(self.tableau, moves)
        if self._aliases and self.selected[moves].any():
            doubtful = doubtful | self._leaned_on()[moves].any(axis=1)
        left = doubtful.nonzero()[0]
        while len(left):
            core = self._core(moves[left[0]])
            shares = np.isin(moves[left], core).sum(axis=1) == len(core)
            alike, left = left[shares], left[~shares]
            values[alike], active[alike] = self._measure_from(core, moves[alike], read)
        return values, active

    def _core(self, move: Indices) -> Indices:
        """A small part of a doubtful move that is doubtful by itself, and that others may share."""
        while 2 < len(move) <= WIDEST_CORE:
            parts = np.tile(move, (len(move), 1))[~np.eye(len(move), dtype=bool)].reshape(
                len(move), -1
            )
            doubtful = self.tableau.try_blocks(parts).doubtful
            if not doubtful.any():
                break
            move = parts[doubtful][-1]
        return move

    def _measure_from(self, core: Indices, moves: Indices, read: Reader) -> tuple[Array, Mask]:
        """Make the core's move in a small factorisation, and measure the moves' rest there."""
        subset, in_core = self.subset, np.isin(moves, core)
        subset = np.concatenate([subset[~np.isin(subset, core)], core[~self.selected[core]]])
        features = np.union1d(subset, moves)
        design = self._exact(len(features), self.design.vectors)
        origin = OrthogonalOrigin(design.take(features), features.searchsorted(subset))
        small, moves = Factorisation(origin), features.searchsorted(moves)
        active = (small.tableau.state.status == SWEPT).any(axis=0)[moves]
        values, rest = small._measure(moves[~in_core].reshape(len(moves), -1), read)
        active[~in_core] = rest.ravel()
        return values, active
