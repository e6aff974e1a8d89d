"""Least squares scored row by row: for absolute error, for classes, and for leave-one-out."""

from functools import partial

import numpy as np

from fastdimred._engines.linear.engine import PredictingSweepEngine
from fastdimred._engines.linear.leave_one_out import HighLeverageRows, leave_out_residuals
from fastdimred._engines.linear.sweep.factorisation import Factorisation, Measurement
from fastdimred._engines.linear.sweep.kernels import SWEPT
from fastdimred._engines.linear.sweep.predictions import outputs, try_updates
from fastdimred._engines.linear.sweep.system import Factorise, LinearSystem
from fastdimred._engines.linear.sweep.tableau import Tableau
from fastdimred._engines.predicting import Predictions, class_tie
from fastdimred._engines.protocol import NO_COLUMNS, Moves, Plan, Problem
from fastdimred._scoring.losses import margin_probabilities
from fastdimred._types import Floats, Indices


class ResidualEngine(PredictingSweepEngine):
    name = "least_squares"

    def __init__(
        self, problem: Problem, factorise: Factorise, system: LinearSystem, plan: Plan
    ) -> None:
        def separately(problem: Problem) -> Factorisation:
            return system.prepare([problem], plan, residuals=True)[0][1]()

        super().__init__(problem, factorise())
        self._high_leverage = HighLeverageRows(problem, separately)

    def apply(self, joining: Indices, leaving: Indices = NO_COLUMNS) -> None:
        super().apply(joining, leaving)
        self._high_leverage.apply(joining, leaving)

    def outputs(self, moves: Moves) -> Predictions:
        residuals, available = self.factorisation.measure(moves, _residuals)
        if self.by_leverage:
            subset = self.factorisation.subset
            self._high_leverage.fill(residuals, subset, lambda f: f.measure(moves, _residuals)[0])
        return Predictions(residuals, available)


def _residuals(tableau: Tableau, moves: Moves) -> Measurement:
    """(m, targets, rows): each target less its prediction."""
    (updates, outcomes), design = try_updates(tableau, moves.columns), tableau.design
    values = outputs(updates, tableau.residuals.targets, 1.0, 0.0)
    if design.leverage:
        weights, leverage = (
            design.root_weights(design.splits[0].train) ** 2,
            tableau.residuals.leverage,
        )
        leave_out_residuals(updates, leverage, weights, values, work=4 * values.size)
    return Measurement(values, outcomes)


class RidgeClassifierEngine(ResidualEngine):
    def __init__(
        self, problem: Problem, factorise: Factorise, system: LinearSystem, plan: Plan
    ) -> None:
        super().__init__(problem, factorise, system, plan)
        self._signs = np.ascontiguousarray(system.targets[:, self.held_out.rows])
        present = problem.target.class_weights(problem.validation.splits) > 0
        self._bias = np.where(present, 0.0, -np.inf)

    def class_tie(self, moves: Moves) -> Floats:
        return _class_tie(self.factorisation.tableau, moves)

    def outputs(self, moves: Moves) -> Predictions:
        if self.by_leverage:
            residuals, available = super().outputs(moves)
            return Predictions(self._signs - residuals, available)
        return Predictions(*self.factorisation.measure(moves, partial(self._predict, False)))

    def probabilities(self, class_scores: Floats) -> Floats:
        return margin_probabilities(class_scores)

    def labels(self, moves: Moves) -> Predictions:
        if self.by_leverage:
            return super().labels(moves)
        return Predictions(*self.factorisation.measure(moves, partial(self._predict, True)))

    def _predict(self, as_labels: bool, tableau: Tableau, moves: Moves) -> Measurement:
        updates, outcomes = try_updates(tableau, moves.columns)
        tie = _class_tie(tableau, moves) if as_labels else None
        return Measurement(
            outputs(updates, -tableau.residuals.targets, -1.0, self._bias, tie), outcomes
        )


def _class_tie(tableau: Tableau, moves: Moves) -> Floats:
    shrinkage = tableau.design.shrinkage
    subset = NO_COLUMNS if shrinkage is None else (tableau.status == SWEPT).any(axis=0).nonzero()[0]
    return class_tie(moves, shrinkage, subset)
