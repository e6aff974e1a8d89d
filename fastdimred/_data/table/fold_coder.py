"""Coding and imputation from each split's training rows alone.

Few values of a coded table depend on the split: its gaps, which take the training median, and the
dummies of levels that the training rows lack. So each row that differs between splits is listed
once for each of its versions, and the splits point to their own. The engines then see one ordinary
matrix, and need know nothing of this.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastdimred._data import memory
from fastdimred._data.matrix import Matrix, Storage
from fastdimred._data.rows import Split
from fastdimred._data.storage.kinds import wrap
from fastdimred._data.summaries.medians import SortedColumns
from fastdimred._data.table.coding import Coded, replace_values
from fastdimred._data.table.levels import UNKNOWN
from fastdimred._types import Array, Floats, Indices

_MIXERS = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)  # those of SplitMix64
_TOO_LARGE = (
    "Coding and filling in each fold from its own rows",
    "Fill in the gaps first, or use fewer splits",
)


class _Changes(NamedTuple):
    """Values to add to some cells."""

    rows: Indices
    columns: Indices
    values: Floats


class _ChangedRows(NamedTuple):
    rows: Indices
    keys: Array  # equal for the same row with the same changes
    changes: _Changes


class Versions(NamedTuple):
    X: Storage
    origin: Indices  # the row that each one is a version of; ascending
    splits: list[Split]


class FoldCoder:
    """`X` is the coded table, with zeros in any gaps that are to be filled."""

    def __init__(self, X: Matrix, coded: Coded, weights: Floats | None, fills_gaps: bool) -> None:
        self.X, self._weights, self._codes = X, weights, coded.codes
        self._n_levels = {position: len(each) for position, each in coded.columns.levels.items()}
        self._starts = coded.columns.starts
        self._gappy = np.flatnonzero(X.faults()[0] if fills_gaps and X.readable else [])
        if len(self._gappy):
            memory.require(40.0 * X.shape[0] * len(self._gappy), "Finding each fold's medians")
            values, d = X.read(self._gappy), X.shape[1]
            self._sorted, self._gaps = SortedColumns(values), np.isnan(values).nonzero()
            self.X = replace_values(X, np.isnan, np.ones(d, bool), np.zeros(d))

    @property
    def has_gaps(self) -> bool:
        return len(self._gappy) > 0

    @property
    def may_vary(self) -> bool:
        return self.has_gaps or bool(self._codes)

    def is_same_without_any(self, rows: Indices) -> bool:
        """Whether these rows give the same coding whichever one is left out."""
        counts = (np.bincount(codes[rows] - UNKNOWN) for codes in self._codes.values())
        return not self.has_gaps and not any((each == 1).any() for each in counts)

    def versions(self, splits: Sequence[Split]) -> Versions | None:
        """None if every split sees X as it is."""
        n, changed = self.X.shape[0], [self._changed_rows(split) for split in splits]
        # Version i < n is row i as it is. The others follow, in the order of their keys.
        keys = np.concatenate([each.keys for each in changed])
        if not len(keys):
            return None
        _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
        origin = np.append(np.arange(n), np.concatenate([each.rows for each in changed])[first])
        is_first, used = np.zeros(len(keys), bool), np.zeros(len(origin), bool)
        is_first[first] = True
        listed, fresh, start = [], [], 0
        for split, (rows, _, changes) in zip(splits, changed, strict=True):
            own, start = slice(start, start + len(rows)), start + len(rows)
            version, is_new = np.arange(n), np.zeros(n, bool)
            version[rows], is_new[rows] = n + numbers[own], is_first[own]
            listed.append((version[split.train], version[split.validation]))
            used[np.concatenate(listed[-1])] = True
            at = is_new[changes.rows]
            fresh.append((version[changes.rows[at]], changes.columns[at], changes.values[at]))
        kept, place = np.flatnonzero(used), np.empty(len(used), np.intp)
        kept = kept[np.argsort(origin[kept], kind="stable")]
        place[kept] = np.arange(len(kept))
        rows, columns, values = map(np.concatenate, zip(*fresh, strict=True))
        X = self._changed(origin[kept], _Changes(place[rows], columns, values))
        splits = [Split(place[train], place[validation]) for train, validation in listed]
        memory.charge(sum(split.nbytes for split in splits))
        return Versions(X, origin[kept], splits)

    def _changed_rows(self, split: Split) -> _ChangedRows:
        changes, keys = self._changes(split), np.zeros(self.X.shape[0], np.uint64)
        np.add.at(keys, changes.rows, _hash(changes))
        rows = np.flatnonzero(keys)
        memory.require(size := 24.0 * len(changes.rows) + 64 * len(rows), *_TOO_LARGE)
        return _ChangedRows(rows, memory.track(keys[rows], size), changes)

    def _changed(self, rows: Indices, changes: _Changes) -> Storage:
        memory.require(
            self.X.column_bytes * self.X.shape[1] * len(rows) / self.X.shape[0], *_TOO_LARGE
        )
        values = self.X.native()[rows].astype(np.float64, copy=False)
        if self.X.dense:
            values[changes.rows, changes.columns] += changes.values
            return wrap(memory.track(values))
        values = values + sparse.csr_array((changes.values, changes[:2]), values.shape)
        return wrap(memory.track(values, 16 * values.nnz))

    def _changes(self, split: Split) -> _Changes:
        n, weights = self.X.shape[0], self._weights
        counts: Any = np.bincount(split.train, None if weights is None else weights[split.train], n)
        inside = counts > 0
        inside[split.validation] = True
        parts = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
        if self.has_gaps:
            which, rows = self._gaps
            parts.append((rows, self._gappy[which], self._sorted.medians(counts)[which]))
        for position, codes in self._codes.items():
            totals = np.bincount(codes - UNKNOWN, counts, self._n_levels[position] + 1)
            if not totals[1:].all() or (codes[split.validation] == UNKNOWN).any():
                parts += _without_absent(codes, totals[1:] / totals.sum(), self._starts[position])
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        at = inside[rows] & (values != 0)
        return _Changes(rows[at], columns[at], values[at])


def _without_absent(
    codes: Indices, shares: Floats, start: int
) -> Iterator[tuple[Indices, Indices, Floats]]:
    """The changes to one factor's dummies, if its levels have these `shares` of the training rows.

    The first level present is the reference. An absent one has the mean of each dummy, and so the
    average effect.
    """
    reference, *others = np.flatnonzero(shares)
    absent = (codes == UNKNOWN) | (shares[codes] == 0)
    rows = np.flatnonzero((absent | (codes == reference)) & (codes > 0))
    yield rows, start + codes[rows] - 1, np.full(len(rows), -1.0)
    rows, levels = np.flatnonzero(absent), np.array(others, np.intp)
    columns = np.tile(start + levels - 1, len(rows))
    yield rows.repeat(len(levels)), columns, np.tile(shares[levels], len(rows))


def _hash(changes: _Changes) -> Array:
    """64 bits for each change, so that their sum over a row tells its versions apart."""
    key = np.zeros(len(changes.rows), np.uint64)
    for part in changes:
        key ^= part.astype(np.float64).view(np.uint64)
        for mixer in _MIXERS:
            key = (key ^ key >> np.uint64(30)) * mixer
        key ^= key >> np.uint64(31)
    return key
