"""Engines for linear discriminant analysis, and for the separability of classes.

With the class indicators fixed in the model, the factorisation is that of the within-class scatter
W. Indicator c's diagonal is then −(1/N_c + μ_cᵀW⁻¹μ_c), and its validation vector is −xᵀW⁻¹μ_c.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fastdimred._data import memory
from fastdimred._data.moments import WITHIN_FLOOR
from fastdimred._data.rows import Split
from fastdimred._engines.base import (
    BATCH_VALUES,
    NO_MOVE,
    UNAVAILABLE,
    Engine,
    EngineMaker,
    Job,
    Validation,
    leave_out,
)
from fastdimred._engines.departures import Conditioning, Departure
from fastdimred._engines.linear.conditioning import (
    Limits,
    mean_products,
    read_conditioning,
    reciprocal,
    screen,
)
from fastdimred._engines.linear.engine import FactorisedEngine, makers
from fastdimred._engines.linear.factorisation import Factorisation, Reading
from fastdimred._engines.linear.leave_one_out import (
    LEAST_SPARE,
    ClassRows,
    LoneRows,
    leave_out_classes,
)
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
    departure: Departure | None = None  # the separability criteria have none

    def engines(self, job: Job, validations: Sequence[Validation]) -> list[EngineMaker]:
        indicators = job.indicators()
        model = LinearModel(indicators, indicators[:0], _floor, classify=True)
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


class _Discriminant(FactorisedEngine, ClassificationEngine):
    """Plain LDA from the factorisation, and the estimator's own answer wherever that may differ."""

    name = "discriminant"
    nearest = 1.0  # the greatest `_nearness` at which plain LDA is used

    def __init__(
        self, job: Job, model: Discriminant, validation: Validation, factorisation: Factorisation
    ) -> None:
        super().__init__(job, validation)
        assert model.departure is not None
        self.factorisation, self._departure = factorisation, model.departure
        self._splits, self._counts = validation.splits, class_weights(job, validation)
        self._weights = self._counts.sum(axis=1)
        freedom = self._weights - np.count_nonzero(self._counts, axis=1)
        priors = np.exp(model.log_priors(self._counts))
        self._limits = Limits(
            self.nearest / self._departure.least_variance,
            self._departure.far_apart(self.n_outputs), self._counts,
            priors / priors.sum(axis=1, keepdims=True),
        )  # fmt: skip
        self._leave_one_out = validation.leave_one_out
        self._freedom = freedom - validation.leave_one_out * self.held_out.weights.max(), freedom

    @abstractmethod
    def _plain(self, moves: Indices, scores: bool, nearness: float) -> Predicted: ...

    @abstractmethod
    def _real_splits(self, split: int) -> Iterable[tuple[Split, slice]]:
        """What a split of the factorisation stands for, and where their validation rows lie."""

    def _screen(self, moves: Indices, subset: Indices) -> float:
        """A quick bound on the nearness of all the moves, which for most data is far below 1."""
        tableau, departure = self.factorisation.tableau, self._departure
        if moves.shape[1] > 1:
            return np.inf
        ridge = tableau.design.penalty
        trace, squared = screen(tableau.state, ridge, self._weights, subset, moves.flatten())
        sizes = np.array([[len(subset) - 1], [len(subset)], [len(subset) + 1]])
        found = Conditioning(np.sqrt(squared), np.inf, False, False, sizes, self._freedom)
        departs = found.separation > self._limits.separation or np.any(departure.applies(found))
        return np.inf if departs else trace * departure.least_variance

    def _nearness(self, moves: Indices, sizes: Indices) -> Floats:
        """(moves, splits): below 1 where the estimator is sure to be plain LDA."""
        least = self._departure.least_variance
        values = self.factorisation.measure(moves, partial(read_conditioning, self._limits))[0]
        inflation, dependencies, separation, narrowest = values.transpose(2, 0, 1)
        if self._leave_one_out:  # a row 4 standard deviations out moves the class means this far
            smallest = self._counts[self._counts > 0].min()
            narrowest = narrowest - 4 / np.sqrt(self._weights * smallest)
        # In leave-one-out, a row that breaks a dependency has leverage 1, and a split of its own.
        published = not (moves.shape[1] or self._leave_one_out)
        dependent, sizes = dependencies > 0, sizes[:, None]
        found = Conditioning(separation, narrowest, dependent, published, sizes, self._freedom)
        departs = self._departure.applies(found)
        return np.where(sizes > 0, np.where(departs, np.inf, inflation * least), 0)

    def predict(self, moves: Indices, scores: bool) -> Predicted:
        subset = self.factorisation.subset
        if (bound := self._screen(moves, subset)) < self.nearest:
            return self._plain(moves, scores, bound)
        sizes = len(subset) + moves.shape[1] - 2 * self.factorisation.selected[moves].sum(axis=1)
        nearness = self._nearness(moves, sizes)
        departs = ~(nearness <= self.nearest)
        if not departs.any():
            return self._plain(moves, scores, nearness.max())
        if self._departure.refits:
            self.name = f"{_Discriminant.name}+refit"
        shape = len(moves), *[self.n_outputs] * scores, len(self.held_out.rows)
        values = np.zeros(shape, float if scores else np.int32)
        available, plain = np.ones(len(moves), bool), ~departs.all(axis=1)
        if plain.any():
            bound = nearness[plain].max()
            values[plain], available[plain] = self._plain(moves[plain], scores, bound)
        for s, size in product(np.flatnonzero(departs.any(axis=0)), np.unique(sizes)):
            if len(at := np.flatnonzero(departs[:, s] & (sizes == size))):
                subsets = np.array([np.setxor1d(subset, move, True) for move in moves[at]])
                for split, place in self._real_splits(s):
                    own = self._departure.class_scores(self.job, split, subsets)
                    available[at] &= ~np.isnan(own[:, 0, 0])
                    own = own if scores else greatest_class(own, self.tie(moves[at]))
                    values[at, ..., place] = own
        if not (moves.shape[1] or available[0]):
            raise ValueError(
                f"{self.job.estimator!r} cannot be fitted on these {len(subset)} features, whose "
                "scatter within the classes is singular. Use shrinkage, or fastdimred's LDA."
            )
        return values, available


class DiscriminantEngine(_Discriminant):
    """Class c scores N·(xᵀW⁻¹μ_c − μ_cᵀW⁻¹μ_c / 2) + log prior."""

    def __init__(
        self, job: Job, model: Discriminant, validation: Validation, factorisation: Factorisation
    ) -> None:
        super().__init__(job, model, validation, factorisation)
        self._divisor = model.divisor(self._counts)[:, None]
        self._row_divisor = self._divisor[:, 0].repeat(np.diff(self.held_out.split_bounds))
        self._bias = model.log_priors(self._counts) + self._divisor / 2 * reciprocal(self._counts)

    def _real_splits(self, split: int) -> Iterable[tuple[Split, slice]]:
        return [(self._splits[split], slice(*self.held_out.split_bounds[split : split + 2]))]

    def _plain(self, moves: Indices, scores: bool, nearness: float) -> Predicted:
        return self.factorisation.measure(moves, partial(self._read, as_labels=not scores))

    def _read(self, tableau: Tableau, columns: Indices, as_labels: bool) -> Reading:
        moves, trials = try_moves(tableau, columns)
        before = tableau.vectors.watched * -self._row_divisor
        bias = trials.errors.transpose(2, 0, 1) * (self._divisor / 2) + self._bias
        tie = self.tie(columns) if as_labels else None
        values = outputs(moves, before, -self._divisor[:, :, None], bias, tie)
        return Reading(values, trials.doubtful, trials.active)


class LeaveOneOutEngine(_Discriminant):
    """Without a row, W's least eigenvalue may fall to 1 − leverage of what it was.

    So the rows for which that is below the nearness get splits of their own.
    """

    nearest = 0.5  # beyond it, most rows would

    def __init__(
        self, job: Job, model: Discriminant, validation: Validation, factorisation: Factorisation
    ) -> None:
        super().__init__(job, model, validation, factorisation)
        rows, weights = self.held_out.rows, self.held_out.weights
        codes, counts = job.labels[1][rows], self._counts[0]
        left = counts - job.indicators().T[rows] * weights[:, None]  # without each row
        log_priors = memory.hold(np.ascontiguousarray(model.log_priors(left).T))
        self._rows = ClassRows(codes, weights, counts[codes], model.divisor(left), log_priors)
        self._lone = LoneRows(rows, lambda splits: model.engines(job, [splits])[0]())

    def apply(self, columns: Indices) -> None:
        super().apply(columns)
        self._lone.apply(columns)

    def _real_splits(self, split: int) -> Iterable[tuple[Split, slice]]:
        rows = self.held_out.rows
        return ((leave_out(rows, i), slice(i, i + 1)) for i in range(len(rows)))

    def _plain(self, moves: Indices, scores: bool, nearness: float) -> Predicted:
        def read(lone: Engine) -> Floats:
            assert isinstance(lone, DiscriminantEngine)
            return lone.smooth_scores(moves)

        rows = self._rows._replace(least_spare=max(float(nearness), LEAST_SPARE))
        values, available = self.factorisation.measure(moves, partial(self._read, rows))
        self._lone.fill(values, self.factorisation.subset, read)
        return values if scores else greatest_class(values, self.tie(moves)), available

    def _values_per_row(self) -> int:
        return self.n_outputs

    def _read(self, rows: ClassRows, tableau: Tableau, columns: Indices) -> Reading:
        (moves, trials), vectors = try_moves(tableau, columns), tableau.vectors
        products = mean_products(tableau, self._counts)[0]
        gaps = products.diagonal() + products.diagonal()[:, None] - 2 * products
        values = outputs(moves, vectors.watched, 1.0, 0.0)
        leave_out_classes(moves, vectors.leverage, rows, gaps, values, work=8 * values.size)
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
        before = self._centre.T @ mean_products(tableau, self._counts[None])[0] @ self._centre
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
        return memory.batch(BATCH_VALUES) // (4 * width * (width + len(self._centre)))
