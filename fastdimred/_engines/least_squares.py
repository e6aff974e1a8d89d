"""Engines for LinearRegression, Ridge and RidgeClassifier."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastdimred._data import memory
from fastdimred._engines.base import (
    BATCH_VALUES,
    UNAVAILABLE,
    EngineMaker,
    Job,
    Model,
    SubsetRequest,
    Validation,
    explicit,
)
from fastdimred._engines.best_subsets import best_subsets
from fastdimred._engines.criteria import GREATER_IS_BETTER, Criterion
from fastdimred._engines.linear.engine import FactorisedEngine, makers
from fastdimred._engines.linear.factorisation import Factorisation, Reading
from fastdimred._engines.linear.leave_one_out import LoneRows, leave_out_residuals
from fastdimred._engines.linear.model import LinearModel
from fastdimred._engines.linear.outputs import outputs, try_moves
from fastdimred._engines.linear.sweeps import SWEPT
from fastdimred._engines.linear.tableau import Tableau
from fastdimred._engines.linear.trials import Trials
from fastdimred._engines.metrics import SQUARED_ERRORS, HeldOut, RegressionMetric, rounding_floor
from fastdimred._engines.predicting import (
    CLASS_TIE,
    ClassificationEngine,
    Predicted,
    RegressionEngine,
    class_weights,
    greatest_class,
    shrunken_size,
)
from fastdimred._types import Floats, Indices, Mask

NAME = "least_squares"


class LeastSquares(NamedTuple):
    intercept: bool = True
    alpha: float = 0.0
    standardize: bool = False  # the penalty applies to standardised columns
    classify: bool = False  # the targets are ±1 for each class

    def engines(self, job: Job, validations: Sequence[Validation]) -> list[EngineMaker]:
        targets = 2 * job.indicators() - 1 if self.classify else job.targets
        fixed = np.ones((int(self.intercept), job.X.shape[0]))
        model = LinearModel(fixed, targets, self._penalty if self.alpha else None, self.classify)
        if self.alpha and self.standardize:  # each split has its own scales: no closed form
            validations = explicit(validations)
        build: Callable[..., FactorisedEngine]
        if job.criterion != "cv":
            parts = model.factorisations(job, validations, sides=1)
            build = partial(CriterionEngine, job, parts[0])
        elif self.classify or not _suits_shortcut(job, validations):
            parts = model.factorisations(job, validations, sides=1, vectors=True)
            build = partial(RidgeClassifierEngine if self.classify else ResidualEngine, job, model)
        else:
            parts = model.factorisations(job, validations, sides=2)
            build = partial(SquaredErrorEngine, job)
        return makers(build, validations, parts)

    def _penalty(self, variances: Floats, weight: Floats) -> Floats:
        return self.alpha * np.where(self.standardize & (variances > 0), variances, 1.0)


def is_plain(model: Model) -> bool:
    """Whether this is ordinary least squares, for which the RSS criteria are defined."""
    return isinstance(model, LeastSquares) and not (model.alpha or model.classify)


def _suits_shortcut(job: Job, validations: Sequence[Validation]) -> bool:
    squared = (job.scoring or "r2") in SQUARED_ERRORS
    return squared and not any(validation.leave_one_out for validation in validations)


class _ErrorEngine(FactorisedEngine):
    """Scores from sums of squared errors, which the factorisation has without predicting."""

    name = NAME

    def _from_errors(
        self, tableau: Tableau, errors: Floats, columns: Indices, active: Mask
    ) -> Floats:
        raise NotImplementedError

    def _read(self, tableau: Tableau, moves: Indices) -> Reading:
        if moves.shape[1] != 1:
            trials = tableau.try_blocks(moves)
            scores = self._from_errors(tableau, trials.errors, moves, trials.active)
            return Reading(scores, trials.doubtful, trials.active)
        scores, (_, doubtful, active, _) = self._try_columns(tableau)
        columns = moves[:, 0]
        if np.count_nonzero(doubtful) or np.count_nonzero(active) < len(active):
            return Reading(scores[columns], doubtful[columns], active.take(columns, axis=0))
        return Reading(scores.take(columns), doubtful[: len(columns)], active[: len(columns)])

    def _try_columns(self, tableau: Tableau) -> tuple[Floats, Trials]:
        trials = tableau.try_columns()
        return self._from_errors(
            tableau, trials.errors, tableau.single_moves, trials.active
        ), trials

    def _score_batch(self, moves: Indices) -> Floats:
        scores, available = self.factorisation.measure(moves, self._read)
        scores[~available] = UNAVAILABLE
        return scores

    def _batch_size(self, width: int) -> int:
        state = self.factorisation.tableau.state
        if width == 1:
            return state.status.shape[1]
        return memory.batch(BATCH_VALUES) // (
            len(state.status) * len(state.watched) + width * width
        )


class SquaredErrorEngine(_ErrorEngine):
    def __init__(self, job: Job, validation: Validation, factorisation: Factorisation) -> None:
        super().__init__(job)
        self.factorisation = factorisation
        self.metric = RegressionMetric(job.scoring or "r2", HeldOut(job, validation), job.targets)

    def _from_errors(
        self, tableau: Tableau, errors: Floats, columns: Indices, active: Mask
    ) -> Floats:
        return self.metric.mean_from_errors(errors)

    def _try_columns(self, tableau: Tableau) -> tuple[Floats, Trials]:
        if self.metric.blend is None:
            return super()._try_columns(tableau)
        trials = tableau.try_columns(self.metric.blend)
        return trials.errors[0, 0] + self.metric.perfect, trials

    def fold_scores(self) -> Floats:
        return self.metric.from_errors(self.factorisation.tableau.errors())[0]


class CriterionEngine(_ErrorEngine):
    """RSS on the training rows, and the criteria built on it."""

    def __init__(
        self,
        job: Job,
        factorise: Callable[[], Factorisation],
        validation: Validation,
        factorisation: Factorisation,
    ) -> None:
        super().__init__(job)
        self.factorisation = factorisation
        self.sign = 1 if job.criterion in GREATER_IS_BETTER else -1
        rows, d = validation.splits[0].train, job.X.shape[1]
        n = float(len(rows) if job.weights is None else job.weights[rows].sum())
        floor = np.maximum(n * rounding_floor(job.targets)[:, None], 1e-300)
        total = variance = np.maximum(factorisation.tableau.errors()[0], floor)
        intercept = factorisation.design.n_fixed > 0
        if job.criterion == "cp":
            full = factorise()
            full.apply(np.arange(d))
            spare = n - intercept - _rank(full.tableau)
            variance = np.maximum(full.tableau.errors()[0], floor) / spare
        self.criterion = Criterion(job.criterion, n, d, intercept, floor, total, variance)

    def _from_errors(
        self, tableau: Tableau, errors: Floats, columns: Indices, active: Mask
    ) -> Floats:
        change = np.where(tableau.state.status[0, columns] == SWEPT, -1, 1) * active
        with np.errstate(all="ignore"):  # the columns that are no features come along
            return self.sign * self.criterion(errors[0], _rank(tableau) + change.sum(axis=1))

    def fold_scores(self) -> Floats:
        tableau = self.factorisation.tableau
        return self.sign * self.criterion(tableau.errors()[0], np.array([_rank(tableau)]))

    def best_subsets(self, request: SubsetRequest) -> dict[int, list[Indices]] | None:
        rank = _rank(self.factorisation.tableau)
        return best_subsets(self.factorisation, self.criterion, rank, request)


def _rank(tableau: Tableau) -> int:
    return int(np.count_nonzero(tableau.state.status[0, : tableau.design.n_features] == SWEPT))


class _Residuals(FactorisedEngine):
    """Keeps each column's validation residuals: for absolute error, classes and leave-one-out."""

    name = NAME

    def _hold(self, model: LinearModel, factorisation: Factorisation) -> None:
        def separately(validation: Validation) -> Factorisation:
            return model.factorisations(self.job, [validation], sides=1, vectors=True)[0]()

        self.factorisation = factorisation
        self._lone = LoneRows(factorisation.design.splits[0].train, separately)

    def apply(self, columns: Indices) -> None:
        super().apply(columns)
        self._lone.apply(columns)

    def residuals(self, moves: Indices) -> Predicted:
        residuals, available = self.factorisation.measure(moves, _read_residuals)
        if self.factorisation.design.leverage:
            self._lone.fill(
                residuals,
                self.factorisation.subset,
                lambda lone: lone.measure(moves, _read_residuals)[0],
            )
        return residuals, available


def _read_residuals(tableau: Tableau, columns: Indices) -> Reading:
    """(m, targets, rows): each target less its prediction."""
    (moves, trials), design, vectors = try_moves(tableau, columns), tableau.design, tableau.vectors
    residuals = outputs(moves, vectors.watched, 1.0, 0.0)
    if design.leverage:
        weights = design.root_weights(design.splits[0].train) ** 2
        leave_out_residuals(moves, vectors.leverage, weights, residuals, work=4 * residuals.size)
    return Reading(residuals, trials.doubtful, trials.active)


class ResidualEngine(_Residuals, RegressionEngine):
    def __init__(
        self, job: Job, model: LinearModel, validation: Validation, factorisation: Factorisation
    ) -> None:
        super().__init__(job, validation)
        self._hold(model, factorisation)


class RidgeClassifierEngine(_Residuals, ClassificationEngine):
    def __init__(
        self, job: Job, model: LinearModel, validation: Validation, factorisation: Factorisation
    ) -> None:
        super().__init__(job, validation)
        self._hold(model, factorisation)
        self._signs = np.ascontiguousarray(model.targets[:, self.held_out.rows])
        self._absent = np.where(class_weights(job, validation) > 0, 0.0, -np.inf)

    def tie(self, moves: Indices) -> Floats:
        return _tie(self.factorisation.tableau, moves)

    def predict(self, moves: Indices, scores: bool) -> Predicted:
        if not self.factorisation.design.leverage:
            return self.factorisation.measure(moves, partial(self._read, as_labels=not scores))
        residuals, available = self.residuals(moves)
        values = self._signs - residuals
        return values if scores else greatest_class(values, self.tie(moves)), available

    def _values_per_row(self) -> int:
        return self.n_outputs

    def _read(self, tableau: Tableau, columns: Indices, as_labels: bool) -> Reading:
        moves, trials = try_moves(tableau, columns)
        tie = _tie(tableau, columns) if as_labels else None
        values = outputs(moves, -tableau.vectors.watched, -1.0, self._absent, tie)
        return Reading(values, trials.doubtful, trials.active)


def _tie(tableau: Tableau, moves: Indices) -> Floats:
    if (shrinkage := tableau.design.shrinkage) is None:
        return np.full(len(moves), CLASS_TIE)
    subset = np.flatnonzero((tableau.state.status[:, : len(shrinkage)] == SWEPT).any(axis=0))
    return CLASS_TIE * shrunken_size(shrinkage, subset, moves)
