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
    EngineMaker,
    Job,
    Validation,
)
from fastdimred._engines.linear.engine import FactorisedEngine, makers
from fastdimred._engines.linear.factorisation import Factorisation, Reading
from fastdimred._engines.linear.model import LinearModel
from fastdimred._engines.linear.outputs import outputs, try_moves
from fastdimred._engines.linear.tableau import Tableau
from fastdimred._engines.predicting import ClassificationEngine, Predicted, class_weights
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
        validations = [validation.explicit(job.max_memory) for validation in validations]
        parts = model.factorisations(job, validations, sides=1, vectors=True)
        return makers(partial(DiscriminantEngine, job, self), validations, parts)


def _floor(variances: Floats, weight: Floats) -> Floats:
    return WITHIN_FLOOR * weight * variances


class DiscriminantEngine(FactorisedEngine, ClassificationEngine):
    """Class c scores N·(xᵀW⁻¹μ_c − μ_cᵀW⁻¹μ_c / 2) + log prior."""

    name = "discriminant"

    def __init__(
        self, job: Job, model: Discriminant, validation: Validation, factorisation: Factorisation
    ) -> None:
        super().__init__(job, validation)
        self.factorisation = factorisation
        counts = class_weights(job, validation)
        present = counts > 0
        self._divisor = (counts - model.unbiased * present).sum(axis=1, keepdims=True)
        self._row_divisor = self._divisor[:, 0].repeat(np.diff(self.held_out.split_bounds))
        with np.errstate(divide="ignore", invalid="ignore"):
            log_priors = np.log(counts if model.priors is None else model.priors)
            self._bias = np.where(present, log_priors + self._divisor / counts / 2, -np.inf)

    def predict(self, moves: Indices, scores: bool) -> Predicted:
        return self.factorisation.measure(moves, partial(self._read, as_labels=not scores))

    def _read(self, tableau: Tableau, columns: Indices, as_labels: bool) -> Reading:
        moves, trials = try_moves(tableau, columns)
        before = tableau.vectors.watched * -self._row_divisor
        bias = trials.errors.transpose(2, 0, 1) * (self._divisor / 2) + self._bias
        values = outputs(moves, before, -self._divisor[:, :, None], bias, as_labels)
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
        counts = class_weights(job, validation)[0]
        self._inverse_counts = np.diag(np.divide(1, counts, out=counts * 0, where=counts > 0))
        # From class means to their weighted deviations from the grand mean.
        self._centre = (np.eye(len(counts)) - counts / counts.sum()).T * np.sqrt(counts)

    def _read(self, tableau: Tableau, moves: Indices) -> Reading:
        trials, (edge, _, _, watched) = tableau.try_blocks(moves, factors=True), tableau.state
        border = edge[1:, 0, 0][:, watched]
        np.fill_diagonal(border, edge[0, 0, 0, watched])
        before = -self._centre.T @ (border + self._inverse_counts) @ self._centre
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
