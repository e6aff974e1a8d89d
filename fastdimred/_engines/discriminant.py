"""Engines for linear discriminant analysis, and for the separability of classes.

With the class indicators fixed in the model, the factorisation is that of the within-class scatter
W. Indicator c's diagonal is then −(1/N_c + μ_cᵀW⁻¹μ_c), and its validation vector is −xᵀW⁻¹μ_c.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastdimred._data.moments import WITHIN_FLOOR
from fastdimred._engines.base import (
    BATCH_VALUES,
    NO_MOVE,
    UNAVAILABLE,
    Engine,
    EngineMaker,
    Job,
    Validation,
)
from fastdimred._engines.linear.engine import FactorisedEngine, makers
from fastdimred._engines.linear.factorisation import Factorisation, Reading
from fastdimred._engines.linear.leave_one_out import ClassRows, LoneRows, leave_out_classes
from fastdimred._engines.linear.model import LinearModel
from fastdimred._engines.linear.outputs import outputs, try_moves
from fastdimred._engines.linear.tableau import Tableau
from fastdimred._engines.predicting import (
    ClassificationEngine,
    Predicted,
    class_weights,
    greatest_class,
)
from fastdimred._types import Floats, Indices


class Discriminant(NamedTuple):
    priors: Floats | None = None
    unbiased: bool = False

    def engines(self, job: Job, validations: Sequence[Validation]) -> list[EngineMaker]:
        indicators = job.indicators()
        model = LinearModel(indicators, indicators[:0], _floor)
        if job.criterion != "cv":
            parts = model.factorisations(job, validations, sides=1)
            return makers(partial(SeparabilityEngine, job), validations, parts)

        def build(validation: Validation, factorisation: Factorisation) -> Engine:
            kind = LeaveOneOutEngine if validation.leave_one_out else DiscriminantEngine
            return kind(job, self, validation, factorisation)

        parts = model.factorisations(job, validations, sides=1, vectors=True)
        return makers(build, validations, parts)

    def divisor(self, counts: Floats) -> Floats:
        """Of the pooled scatter, for each row of class weights."""
        return (counts - self.unbiased * (counts > 0)).sum(axis=1)

    def log_priors(self, counts: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(counts if self.priors is None else self.priors * (counts > 0))


def _floor(variances: Floats, weight: Floats) -> Floats:
    return WITHIN_FLOOR * weight * variances


def _reciprocal(counts: Floats) -> Floats:
    return np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0)


def _mean_products(tableau: Tableau, counts: Floats) -> Floats:
    """μ_cᵀW⁻¹μ_k for every two classes, in the first split."""
    edge, _, _, watched = tableau.state
    border = edge[1:, 0, 0][:, watched]
    np.fill_diagonal(border, edge[0, 0, 0, watched] + _reciprocal(counts))
    return -border


class DiscriminantEngine(FactorisedEngine, ClassificationEngine):
    """Class c scores N·(xᵀW⁻¹μ_c − μ_cᵀW⁻¹μ_c / 2) + log prior."""

    name = "discriminant"

    def __init__(
        self, job: Job, model: Discriminant, validation: Validation, factorisation: Factorisation
    ) -> None:
        super().__init__(job, validation)
        self.factorisation = factorisation
        counts = class_weights(job, validation)
        self._divisor = model.divisor(counts)[:, None]
        self._row_divisor = self._divisor[:, 0].repeat(np.diff(self.held_out.split_bounds))
        self._bias = model.log_priors(counts) + self._divisor / 2 * _reciprocal(counts)

    def predict(self, moves: Indices, scores: bool) -> Predicted:
        return self.factorisation.measure(moves, partial(self._read, as_labels=not scores))

    def _read(self, tableau: Tableau, columns: Indices, as_labels: bool) -> Reading:
        moves, trials = try_moves(tableau, columns)
        before = tableau.vectors.watched * -self._row_divisor
        bias = trials.errors.transpose(2, 0, 1) * (self._divisor / 2) + self._bias
        values = outputs(moves, before, -self._divisor[:, :, None], bias, as_labels)
        return Reading(values, trials.doubtful, trials.active)


class LeaveOneOutEngine(FactorisedEngine, ClassificationEngine):
    name = DiscriminantEngine.name

    def __init__(
        self, job: Job, model: Discriminant, validation: Validation, factorisation: Factorisation
    ) -> None:
        super().__init__(job, validation)
        self.factorisation, rows, weights = factorisation, self.held_out.rows, self.held_out.weights
        codes, counts = job.labels[1][rows], class_weights(job, validation)[0]
        left = counts - job.indicators().T[rows] * weights[:, None]  # without each row
        log_priors = np.ascontiguousarray(model.log_priors(left).T)
        self._rows = ClassRows(codes, weights, counts[codes], model.divisor(left), log_priors)
        self._counts = counts
        self._lone = LoneRows(rows, lambda splits: model.engines(job, [splits])[0]())

    def apply(self, columns: Indices) -> None:
        super().apply(columns)
        self._lone.apply(columns)

    def predict(self, moves: Indices, scores: bool) -> Predicted:
        def read(lone: Engine) -> Floats:
            assert isinstance(lone, DiscriminantEngine)
            return lone.smooth_scores(moves)

        values, available = self.factorisation.measure(moves, self._read)
        self._lone.fill(values, self.factorisation.subset, read)
        return values if scores else greatest_class(values), available

    def _values_per_row(self) -> int:
        return self.n_outputs

    def _read(self, tableau: Tableau, columns: Indices) -> Reading:
        (moves, trials), vectors = try_moves(tableau, columns), tableau.vectors
        products = _mean_products(tableau, self._counts)
        gaps = products.diagonal() + products.diagonal()[:, None] - 2 * products
        values = outputs(moves, vectors.watched, 1.0, 0.0, as_labels=False)
        leave_out_classes(moves, vectors.leverage, self._rows, gaps, values, work=8 * values.size)
        return Reading(values, trials.doubtful, trials.active)


class SeparabilityEngine(FactorisedEngine):
    """Both criteria come from the C × C matrix Q, whose eigenvalues are those of W⁻¹B.

    The trace is tr Q, and Wilks' lambda is 1 / det(I + Q).
    """

    name = "separability"

    def __init__(self, job: Job, validation: Validation, factorisation: Factorisation) -> None:
        super().__init__(job)
        self.factorisation = factorisation
        self.sign = -1 if job.criterion == "wilks" else 1
        self._counts = counts = class_weights(job, validation)[0]
        # From class means to their weighted deviations from the grand mean.
        self._centre = (np.eye(len(counts)) - counts / counts.sum()).T * np.sqrt(counts)

    def _read(self, tableau: Tableau, moves: Indices) -> Reading:
        trials = tableau.try_blocks(moves, factors=True)
        before = self._centre.T @ _mean_products(tableau, self._counts) @ self._centre
        factors = trials.factors[:, 0]
        means, inverse = factors[..., moves.shape[1] : -1] @ self._centre, factors[..., -1:]
        weighted = np.divide(means, inverse, out=np.zeros_like(means), where=inverse != 0)
        if self.sign > 0:
            scores = before.trace() + np.einsum("mwc,mwc->m", means, weighted)
        else:
            before += np.eye(len(before))
            if moves.shape[1] < len(before):  # det(M + UVᵀ) = det M · det(I + VᵀM⁻¹U)
                change = means @ np.linalg.inv(before) @ weighted.swapaxes(1, 2)
                growth = np.linalg.det(np.eye(moves.shape[1]) + change)
                scores = -np.exp(-np.linalg.slogdet(before)[1]) / growth
            else:
                scores = -np.exp(-np.linalg.slogdet(before + means.swapaxes(1, 2) @ weighted)[1])
        return Reading(scores, trials.doubtful, trials.active)

    def fold_scores(self) -> Floats:
        return self._read(self.factorisation.tableau, NO_MOVE).values

    def _score_batch(self, moves: Indices) -> Floats:
        scores, available = self.factorisation.measure(moves, self._read)
        return np.where(available, scores, UNAVAILABLE)

    def _batch_size(self, width: int) -> int:
        return BATCH_VALUES // (4 * width * (width + len(self._centre)))
