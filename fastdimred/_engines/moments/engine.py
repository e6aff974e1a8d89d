"""The engine that gathers each split's class moments, and hands them to a model's solver."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastdimred._data import memory
from fastdimred._data.summaries.moments import column_moments
from fastdimred._engines.columns import ColumnEngine, take_rows
from fastdimred._engines.predicting import CLASSIFIER, Predictions
from fastdimred._engines.protocol import EngineMaker, Model, Moves, Plan, Problem
from fastdimred._scoring.validation import all_splits
from fastdimred._types import Floats, Indices


class SplitMoments(NamedTuple):
    """The moments of each split's training rows, for the p columns that some moves involve."""

    class_weights: Floats  # (splits, classes); the moments of a class of no weight are 0
    means: Floats  # (splits, classes, p)
    variances: Floats  # (splits, classes, p)
    unweighted_variances: Floats  # (splits, p), of all classes together
    scales: Floats  # (splits, p): what a scaler multiplies each column's variance by, or else 1
    values: Floats  # (p, validation rows); split s owns bounds[s] to bounds[s + 1]
    bounds: Indices


@dataclass(frozen=True)
class MomentsModel(Model):
    standardize: bool
    provides = CLASSIFIER

    @abstractmethod
    def solve(self, moments: SplitMoments, subsets: Indices, out: Floats) -> None:
        """Overwrite `out` (m, classes, rows) with the class scores of each subset (m, k)."""

    def engines(self, problems: Sequence[Problem], plan: Plan) -> list[EngineMaker]:
        X, target, *_ = problems[0]
        n_splits = len(all_splits([problem.validation for problem in problems]))
        values = (2 * len(target.classes) + 3) * n_splits * X.shape[1]
        size = 8 * (values + 3 * X.shape[0] * plan.most_columns)
        memory.expect(size, f"The class moments of {n_splits:,} splits", "Use fewer splits")
        return [partial(MomentsEngine, problem, self) for problem in problems]


class MomentsEngine(ColumnEngine):
    name = "moments"

    def __init__(self, problem: Problem, model: MomentsModel) -> None:
        super().__init__(problem, model.standardize)
        X, target, splits = problem.X, problem.target, problem.validation.splits
        self._model, self._class_weights = model, target.class_weights(splits)
        present, training = self._class_weights > 0, [rows for rows, _ in splits]
        members = [training[s][target.codes[training[s]] == c] for s, c in np.argwhere(present)]
        self._by_class = memory.track(np.zeros((2, *present.shape, X.shape[1])))
        self._by_class[:, present] = column_moments(X, members, target.weights, self.origin)
        self._unweighted = self.variances
        if target.weights is not None:
            self._unweighted = memory.track(column_moments(X, training, None, self.origin)[1])

    def outputs(self, moves: Moves) -> Predictions:
        columns = np.union1d(self.subset, moves.joining)
        means, variances = self._by_class.take(columns, axis=-1)
        moments = SplitMoments(
            self._class_weights, means, variances,
            self._unweighted.take(columns, axis=1), self.scales.take(columns, axis=1),
            take_rows(self.read(columns), self.held_out.rows), self.held_out.split_bounds,
        )  # fmt: skip
        out = np.empty((len(moves), self.n_outputs, len(self.held_out.rows)))
        self._model.solve(moments, columns.searchsorted(moves.subsets(self.subset)), out)
        return Predictions(out)

    def values_per_move(self, width: int) -> int:
        column = self.problem.X.shape[0] + len(self.held_out.rows) + 3 * self._class_weights.size
        memory.require(8 * column * len(self.subset))
        return super().values_per_move(width) + width * column + (width + 3) * len(self.subset)
