"""KNeighborsClassifier and KNeighborsRegressor, with Euclidean distance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fastdimred._data import buffers, memory
from fastdimred._engines import translation as t
from fastdimred._engines.columns import ColumnEngine
from fastdimred._engines.neighbors import kernels
from fastdimred._engines.neighbors.kernels import BUNDLE, Queries
from fastdimred._engines.predicting import CLASSIFIER, REGRESSOR, Predictions, greatest_class
from fastdimred._engines.protocol import EngineMaker, Model, Moves, Plan, Problem
from fastdimred._scoring.criterion import Needs
from fastdimred._scoring.validation import LeaveOneOut, all_splits
from fastdimred._tolerances import LAST_TIE_BREAK, TINY
from fastdimred._types import Floats, Indices

BATCH_PAIRS = 2**31  # of rows, for one batch of moves: well under a second
_PARAMETERS: dict[str, t.Test] = {
    "algorithm": t.one_of("auto", "ball_tree", "kd_tree", "brute"),
    "leaf_size": t.is_count,
    "metric": t.one_of("minkowski", "euclidean", "l2"),
    "metric_params": t.optional(lambda value: isinstance(value, dict) and not value),
    "n_jobs": t.is_n_jobs,
    "n_neighbors": t.is_count,
    "p": t.optional(t.between(TINY, np.inf)),
    "weights": t.one_of(None, "uniform", "distance"),
}


@t.translates(KNeighborsClassifier, **_PARAMETERS)
@t.translates(KNeighborsRegressor, **_PARAMETERS)
def _translate(estimator: Any, standardize: bool, problem: Problem) -> Model:
    t.require_compiled(estimator.metric != "minkowski" or estimator.p == 2, "this distance")
    by_distance, classify = estimator.weights == "distance", type(estimator) is KNeighborsClassifier
    return Neighbors(int(estimator.n_neighbors), by_distance, standardize, classify)


@dataclass(frozen=True)
class Neighbors(Model):
    k: int
    by_distance: bool
    standardize: bool
    classify: bool

    @property
    def provides(self) -> frozenset[Needs]:
        return CLASSIFIER if self.classify else REGRESSOR

    def engines(self, problems: Sequence[Problem], plan: Plan) -> list[EngineMaker]:
        (n, d), target = problems[0].X.shape, problems[0].target
        if (fewest := min(each.validation.fewest_training_rows for each in problems)) < self.k:
            raise ValueError(
                f"n_neighbors={self.k} is more than the {fewest} training rows of a split "
                f"(n_samples={n}). Use fewer neighbours."
            )
        # In leave-one-out a row just skips itself, unless each split has scales of its own.
        closed = [
            isinstance(each.validation, LeaveOneOut) and not self.standardize for each in problems
        ]
        problems = [p.in_one_split() if c else p for p, c in zip(problems, closed, strict=True)]
        n_splits = len(all_splits([each.validation for each in problems]))
        outputs = len(target.classes if self.classify else target.columns)
        rows = sum(len(split.validation) for split in problems[0].validation.splits)
        size = 8 * (2 * d * n_splits + n * outputs * len(problems))
        size += _working_size(n, rows * outputs, plan.most_columns, 1)
        memory.expect(size, f"Nearest neighbours on {plan.most_columns:,} features", "Select fewer")
        return [
            partial(NeighborsEngine, self, *each) for each in zip(problems, closed, strict=True)
        ]


def _working_size(n_rows: int, n_votes: int, n_selected: int, width: int) -> int:
    """The bytes of the smallest batch: the selected columns, and a bundle's columns and votes."""
    return 8 * (3 * n_rows * n_selected + BUNDLE * 2 * (n_rows * width + n_votes))


class NeighborsEngine(ColumnEngine):
    name = "neighbors"

    def __init__(self, model: Neighbors, problem: Problem, skips_self: bool) -> None:
        super().__init__(problem, model.standardize, shift=False)
        self._model, self._skips_self, self._splits = model, skips_self, problem.validation.splits
        targets = problem.target.indicators() if model.classify else problem.target.columns
        self._targets = memory.track(np.array(targets.T, order="C"))

    def outputs(self, moves: Moves) -> Predictions:
        if not self.classifies:
            return Predictions(self.metric.truth - self._votes(moves))
        with np.errstate(divide="ignore"):
            return Predictions(np.log(self._votes(moves)))

    def labels(self, moves: Moves) -> Predictions:
        return Predictions(greatest_class(self._votes(moves), self.class_tie(moves)))

    def batch_size(self, width: int) -> int:
        pairs = sum(len(train) * len(rows) for train, rows in self._splits) * max(width, 1)
        n, votes = self.problem.X.shape[0], len(self.held_out.rows) * self.n_outputs
        memory.require(_working_size(n, votes, len(self.subset), width))
        most = min(
            memory.batch_values(2 * memory.BATCH_VALUES) // (votes + n * width),
            BATCH_PAIRS // pairs,
        )
        return max(most // BUNDLE, 1) * BUNDLE

    def _queries(self) -> Iterator[tuple[int, Queries, slice]]:
        """Each split's validation rows, some at a time, and their place among all of them."""
        k, by_distance = self._model.k, self._model.by_distance
        for s, (train, rows) in enumerate(self._splits):
            step = max(memory.batch_values() // (2 * len(train)), 1)  # distances, and their order
            offset = self.held_out.split_bounds[s]
            for start in range(0, len(rows), step):
                part = np.array(rows[start : start + step])
                found = Queries(
                    np.sort(train), part, k, by_distance, self._targets, self._skips_self
                )
                yield s, found, slice(offset + start, offset + start + len(part))

    def _votes(self, moves: Moves) -> Floats:
        """(m, outputs, rows): the mean target of each row's neighbours."""
        out = np.empty((len(moves), self.n_outputs, len(self.held_out.rows)))
        subset = np.sort(self.subset)
        if not moves.n_leaving and moves.width:
            self._add(subset, moves.joining, out)
        elif moves.n_leaving < moves.width:  # swaps, which are rare
            for i, (leaving, joining) in enumerate(zip(moves.leaving, moves.joining, strict=True)):
                self._add(np.setdiff1d(subset, leaving), joining[None], out[i : i + 1])
        elif moves.n_leaving < len(subset):
            self._remove(subset, moves.leaving, out)
        else:
            self._average(out)
        return out

    def _distances(self, subset: Indices) -> Iterator[tuple[int, Queries, slice, Floats, Floats]]:
        """`_queries`, with the subset's columns and its squared distances (rows, train)."""
        values = self.read(subset)
        for s, queries, place in self._queries():
            found, scales = (
                np.empty((len(queries.rows), len(queries.train))),
                self.scales[s, subset],
            )
            kernels.distances(values, scales, queries, found, work=found.size * len(values))
            yield s, queries, place, values, found

    def _add(self, subset: Indices, joining: Indices, out: Floats) -> None:
        count, width = joining.shape
        padded = np.resize(joining, (-(-count // BUNDLE) * BUNDLE, width))
        bundles = padded.reshape(-1, BUNDLE, width).swapaxes(1, 2)
        added = buffers.empty((len(bundles), self.problem.X.shape[0], width, BUNDLE))
        added[:] = self.read(bundles.ravel()).reshape(*bundles.shape, -1).transpose(0, 3, 1, 2)
        for s, queries, place, _, base in self._distances(subset):
            order, slack = np.empty(base.shape, np.intp), np.empty(len(base), np.intp)
            kernels.sort_roughly(base, order, slack, work=8 * base.size)
            votes, scales = np.empty(out[..., place].shape), self.scales[s][bundles].copy()
            kernels.add_columns(
                base, order, slack, added, scales, queries, votes, work=base.size * count
            )
            out[..., place] = votes

    def _remove(self, subset: Indices, leaving: Indices, out: Floats) -> None:
        positions = subset.searchsorted(leaving)
        for s, queries, place, values, base in self._distances(subset):
            votes, work = np.empty(out[..., place].shape), base.size * len(out)
            kernels.remove_columns(
                base, values, self.scales[s, subset], positions, queries, votes, work=work
            )
            out[..., place] = votes

    def _average(self, out: Floats) -> None:
        """With no features, every training row is a neighbour."""
        for _, queries, place in self._queries():
            total, count = self._targets[queries.train].sum(axis=0)[:, None], len(queries.train)
            if queries.skips_self:
                total, count = total - self._targets[queries.rows].T, count - 1
            out[..., place] = total / count

    def tie_break_scores(self, moves: Moves) -> Floats | None:
        """Votes are coarse too, so the distance to each class's centre settles what they leave."""
        if (scores := super().tie_break_scores(moves)) is None:
            return None
        subsets = (moves[i : i + 1].subsets(self.subset)[0] for i in range(len(moves)))
        return scores + LAST_TIE_BREAK * np.array(list(map(self._explained_spread, subsets)))

    def _explained_spread(self, columns: Indices) -> float:
        """The share of the validation rows' spread that their classes' training means explain."""
        values, within, total = self.read(columns).T, 0.0, 0.0
        for scales, (train, rows) in zip(self.scales[:, columns], self._splits, strict=True):
            members, centred = self._targets[train], values - values[train].mean(axis=0)
            means = members.T @ centred[train] / np.maximum(members.sum(axis=0), 1)[:, None]
            total += (centred[rows] ** 2).sum(axis=0) @ scales
            within += ((centred[rows] - self._targets[rows] @ means) ** 2).sum(axis=0) @ scales
        return 1 - within / total if total else 0.0
