"""Engines for KNeighborsClassifier and KNeighborsRegressor, with Euclidean distance."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastdimred._data import buffers, memory
from fastdimred._engines import neighbor_kernels as kernels
from fastdimred._engines.base import CompiledEngine, EngineMaker, Job, Validation, explicit
from fastdimred._engines.columns import Columns
from fastdimred._engines.metrics import HeldOut
from fastdimred._engines.neighbor_kernels import LANES, Neighborhood
from fastdimred._engines.predicting import (
    ClassificationEngine,
    Predicted,
    RegressionEngine,
    greatest_class,
)
from fastdimred._types import Floats, Indices

BLOCK_DISTANCES = 2**20  # that are held at once: 8 MB, and as much for their order
BATCH_VALUES = 2**22  # of the votes and the columns of one batch of moves: 32 MB
BATCH_PAIRS = 2**31  # of rows, for one batch of moves: well under a second


class Neighbors(NamedTuple):
    k: int
    by_distance: bool
    standardize: bool
    classify: bool

    def engines(self, job: Job, validations: Sequence[Validation]) -> list[EngineMaker]:
        if self.standardize:  # each split has its own scales
            validations = explicit(validations)
        fewest = min(len(split.train) - v.leave_one_out for v in validations for split in v.splits)
        if fewest < self.k:
            raise ValueError(
                f"n_neighbors={self.k} is more than the {fewest} training rows of a split "
                f"(n_samples={job.X.shape[0]}). Use fewer neighbours."
            )
        (n, d), outputs = job.X.shape, len(job.labels[0] if self.classify else job.targets)
        rows = max(sum(len(split.validation) for split in each.splits) for each in validations)
        kept = sum(2 * d * len(each.splits) + n * outputs for each in validations)
        size = 8 * kept + _working_size(n, rows * outputs, job.most_columns, 1)
        memory.expect(size, f"Nearest neighbours on {job.most_columns:,} features", "Select fewer")
        engine = NeighborsClassifierEngine if self.classify else NeighborsRegressorEngine
        return [partial(engine, job, self, validation) for validation in validations]


def _working_size(n_rows: int, n_votes: int, n_selected: int, width: int) -> float:
    """The bytes of the smallest batch: the selected columns, and LANES moves' columns and votes."""
    return 8.0 * (3 * n_rows * n_selected + LANES * 2 * (n_rows * width + n_votes))


class _Neighbors(CompiledEngine):
    name = "neighbors"
    held_out: HeldOut
    n_outputs: int

    def _hold(self, model: Neighbors, validation: Validation, targets: Floats) -> None:
        self.model, self.validation = model, validation
        self._targets = memory.hold(np.array(targets.T, order="C"))
        self._columns = Columns(self.job, validation.splits, False, model.standardize)
        self._inside = np.zeros(self.job.X.shape[1], bool)
        self._selected = np.empty(0, np.intp)

    def apply(self, columns: Indices) -> None:
        self._inside[columns] ^= True
        self._selected = np.flatnonzero(self._inside)

    def _batch_size(self, width: int) -> int:
        pairs = sum(len(train) * len(rows) for train, rows in self.validation.splits)
        n, votes = self.job.X.shape[0], len(self.held_out.rows) * self.n_outputs
        memory.require(_working_size(n, votes, len(self._selected), width))
        return (
            max(
                min(
                    memory.batch(BATCH_VALUES) // (votes + n * width),
                    BATCH_PAIRS // (pairs * max(width, 1)),
                )
                // LANES,
                1,
            )
            * LANES
        )

    def _blocks(self) -> Iterator[tuple[int, Neighborhood, slice]]:
        """Each split's validation rows, a block at a time, and their place among all of them."""
        model, validation = self.model, self.validation
        for s, (train, rows) in enumerate(validation.splits):
            step, offset = (
                max(memory.batch(BLOCK_DISTANCES) // len(train), 1),
                self.held_out.split_bounds[s],
            )
            for start in range(0, len(rows), step):
                part = np.array(rows[start : start + step])
                where = Neighborhood(
                    np.sort(train), part, model.k, model.by_distance, self._targets,
                    validation.leave_one_out,
                )  # fmt: skip
                yield s, where, slice(offset + start, offset + start + len(part))

    def _votes(self, moves: Indices) -> Floats:
        """(m, outputs, rows): the mean target of each row's neighbours."""
        leaving = self._inside[moves]
        if leaving.all() or not leaving.any():
            return self._votes_from(self._selected, moves)
        # Moves that drop the same columns add theirs to the same distances.
        out = np.empty((len(moves), self.n_outputs, len(self.held_out.rows)))
        kinds, kind_of = np.unique(np.where(leaving, moves, -1), axis=0, return_inverse=True)
        for number, dropped in enumerate(kinds):
            alike = kind_of == number
            if (dropped < 0).any():
                staying = np.setdiff1d(self._selected, dropped)
                out[alike] = self._votes_from(staying, moves[alike][:, dropped < 0])
            else:
                out[alike] = self._votes_from(self._selected, moves[alike])
        return out

    def _votes_from(self, selected: Indices, moves: Indices) -> Floats:
        """The same, for moves that all add to this subset, or all remove from it."""
        count, width = moves.shape
        out = np.empty((count, self.n_outputs, len(self.held_out.rows)))
        removing = width == 0 or moves[0, 0] in selected
        if removing and width == len(selected):
            return self._featureless(out)
        values, scales = self._columns.read(selected), self._columns.scales
        if not removing:
            padded = np.resize(moves, (-(-count // LANES) * LANES, width))
            bundles = padded.reshape(-1, LANES, width).swapaxes(1, 2)
            added = buffers.empty((len(bundles), self.job.X.shape[0], width, LANES))
            read = self._columns.read(bundles.ravel()).reshape(*bundles.shape, -1)
            added[:] = read.transpose(0, 3, 1, 2)
        for s, where, place in self._blocks():
            base = np.empty((len(where.rows), len(where.train)))
            votes = np.empty((count, self.n_outputs, len(base)))
            kernels.distances(
                values, scales[s, selected], where, base, work=base.size * len(values)
            )
            if removing:
                positions = selected.searchsorted(moves)
                arguments = base, values, scales[s, selected], positions, where, votes
                kernels.remove_columns(*arguments, work=base.size * count)
            else:
                order, slack = np.empty(base.shape, np.intp), np.empty(len(base), np.intp)
                kernels.sort_roughly(base, order, slack, work=8 * base.size)
                adding = base, order, slack, added, scales[s][bundles].copy(), where, votes
                kernels.add_columns(*adding, work=base.size * count)
            out[:, :, place] = votes
        return out

    def _featureless(self, out: Floats) -> Floats:
        """The mean target of the training rows."""
        for _, where, place in self._blocks():
            total, count = self._targets[where.train].sum(axis=0)[:, None], len(where.train)
            if where.leave_out:
                total, count = total - self._targets[where.rows].T, count - 1
            out[:, :, place] = total / count
        return out


class NeighborsRegressorEngine(_Neighbors, RegressionEngine):
    def __init__(self, job: Job, model: Neighbors, validation: Validation) -> None:
        super().__init__(job, validation)
        self._hold(model, validation, job.targets)

    def residuals(self, moves: Indices) -> Predicted:
        return self.metric.truth - self._votes(moves), None


class NeighborsClassifierEngine(_Neighbors, ClassificationEngine):
    def __init__(self, job: Job, model: Neighbors, validation: Validation) -> None:
        super().__init__(job, validation)
        self._hold(model, validation, job.indicators())

    def predict(self, moves: Indices, scores: bool) -> Predicted:
        votes = self._votes(moves)
        if not scores:
            return greatest_class(votes, self.tie(moves)), None
        with np.errstate(divide="ignore"):
            return np.log(votes), None

    def second_scores(self, moves: Indices) -> Floats:
        """Votes are coarse too, so the distance to each class's centre settles what they leave."""
        return super().second_scores(moves) + 1e-6 * np.array([self._closeness(m) for m in moves])

    def _closeness(self, move: Indices) -> float:
        """The share of the validation rows' spread that their classes' training means explain."""
        columns = np.setxor1d(self._selected, move)
        values, explained, spread = self._columns.read(columns).T, 0.0, 0.0
        for scales, (train, rows) in zip(self._columns.scales, self.validation.splits, strict=True):
            members, centred = self._targets[train], values - values[train].mean(axis=0)
            means = members.T @ centred[train] / np.maximum(members.sum(axis=0), 1)[:, None]
            spread += (centred[rows] ** 2).sum(axis=0) @ scales[columns]
            explained -= ((centred[rows] - self._targets[rows] @ means) ** 2).sum(0) @ scales[
                columns
            ]
        return 1 + explained / spread if spread else 0.0
