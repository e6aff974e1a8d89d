"""Linear discriminant analysis as a classifier, on the factorisation of `separability`.

Class c scores N·(xᵀW⁻¹μ_c − μ_cᵀW⁻¹μ_c / 2) + log prior, where N divides the pooled scatter W.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fastdimred._data import memory
from fastdimred._data.rows import Split
from fastdimred._engines import translation as t
from fastdimred._engines.linear.engine import PredictingSweepEngine
from fastdimred._engines.linear.lda_conditioning import Limits, bound_conditioning, conditioning
from fastdimred._engines.linear.lda_fallback import (
    Conditioning,
    OurFallback,
    RefitFallback,
    TruncatedSVD,
)
from fastdimred._engines.linear.leave_one_out import ClassRows, HighLeverageRows, leave_out_classes
from fastdimred._engines.linear.separability import mean_products, reciprocal, within_class_system
from fastdimred._engines.linear.sweep.factorisation import Measurement
from fastdimred._engines.linear.sweep.predictions import outputs, try_updates
from fastdimred._engines.linear.sweep.system import Factorise
from fastdimred._engines.linear.sweep.tableau import Tableau
from fastdimred._engines.moments.discriminant import Shrunken, amount, is_shrinkage
from fastdimred._engines.predicting import CLASSIFIER, Predictions, greatest_class
from fastdimred._engines.protocol import NO_COLUMNS, EngineMaker, Model, Moves, Plan, Problem
from fastdimred._scoring.validation import LeaveOneOut
from fastdimred._tolerances import LEVERAGE_MARGIN
from fastdimred._types import Floats, Indices

_PARAMETERS: dict[str, t.Test] = {
    "covariance_estimator": t.one_of(None),
    "n_components": t.optional(t.is_count),
    "priors": t.optional(t.are_priors),
    "shrinkage": is_shrinkage,
    "solver": t.one_of("svd", "lsqr", "eigen"),
    "store_covariance": t.is_flag,
    "tol": t.between(0),
}
OUR_PARAMETERS = _PARAMETERS | {
    "max_memory": t.between(1e6, np.inf),
    "solver": t.one_of("auto", "svd", "lsqr", "eigen"),
    "unbiased": t.is_flag,
}


@t.translates(LinearDiscriminantAnalysis, **_PARAMETERS)
def _translate(estimator: Any, standardize: bool, problem: Problem) -> Model:
    priors = _priors(estimator, problem)
    if estimator.solver == "svd":
        t.require_compiled(estimator.shrinkage is None, "shrinkage")
        return LDA(TruncatedSVD(estimator), priors)
    if estimator.shrinkage:
        return Shrunken(standardize, amount(estimator.shrinkage), priors, by_priors=True)
    t.require_compiled(priors is None, "priors that reweigh the covariance")
    return LDA(RefitFallback(estimator))


def translate_ours(estimator: Any, standardize: bool, problem: Problem) -> Model:
    priors = _priors(estimator, problem)
    if estimator.shrinkage:
        return Shrunken(
            standardize, amount(estimator.shrinkage), priors, False, bool(estimator.unbiased)
        )
    return LDA(OurFallback(estimator), priors, bool(estimator.unbiased))


def _priors(estimator: Any, problem: Problem) -> Floats | None:
    priors, n_classes = estimator.priors, len(problem.target.classes)
    t.require_compiled((estimator.n_components or 0) < n_classes, "so many components")
    t.require_compiled(priors is None or len(priors) == n_classes, "these priors")
    return None if priors is None else np.asarray(priors, float)


@dataclass(frozen=True)
class LDA(Model):
    fallback: RefitFallback
    priors: Floats | None = None
    unbiased: bool = False
    provides, is_linear = CLASSIFIER, True

    def engines(self, problems: Sequence[Problem], plan: Plan) -> list[EngineMaker]:
        prepared = within_class_system(problems[0].target).prepare(problems, plan, residuals=True)
        kinds = [
            _ByLeverage if isinstance(p.validation, LeaveOneOut) else _BySplit for p in problems
        ]
        return [
            partial(kind, *each, self, plan) for kind, each in zip(kinds, prepared, strict=True)
        ]

    def divisor(self, counts: Floats) -> Floats:
        """N, for each row of class weights."""
        return (counts - self.unbiased * (counts > 0)).sum(axis=1)

    def log_priors(self, counts: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(counts if self.priors is None else self.priors * (counts > 0))


class _LDAEngine(PredictingSweepEngine):
    """Plain LDA from the factorisation, and the estimator's own answer wherever that may differ.

    A subset's *singularity* is the least variance that the estimator keeps, over a lower bound on
    the least eigenvalue of W. Up to `max_singularity`, the estimator is sure to be plain LDA.
    """

    name, max_singularity = "discriminant", 1.0

    def __init__(self, problem: Problem, factorise: Factorise, model: LDA, plan: Plan) -> None:
        super().__init__(problem, factorise())
        self._fallback, self._n_jobs = model.fallback, plan.n_jobs
        self._counts = counts = problem.target.class_weights(problem.validation.splits)
        self._weights, priors = counts.sum(axis=1), np.exp(model.log_priors(counts))
        freedom = self._weights - np.count_nonzero(counts, axis=1)
        self._freedom = freedom - self.by_leverage * self.held_out.weights.max()
        self._limits = Limits(
            self.max_singularity / model.fallback.least_variance,
            model.fallback.far_apart(self.n_outputs), counts, priors / priors.sum(axis=1)[:, None],
        )  # fmt: skip

    @abstractmethod
    def _plain(self, moves: Moves, as_labels: bool, singularity: float) -> Predictions: ...

    @abstractmethod
    def _real_splits(self, split: int) -> Iterable[tuple[Split, slice]]:
        """What a split of the factorisation stands for, and where their validation rows lie."""

    def _singularity_bound(self, moves: Moves, subset: Indices) -> float:
        """One quick bound for all the moves, which for most data is far below 1."""
        if moves.width > 1:
            return np.inf
        tableau, columns = self.factorisation.tableau, moves.joining.flatten()
        ridge = tableau.design.penalty
        trace, squared = bound_conditioning(tableau.view, ridge, self._weights, subset, columns)
        sizes = len(subset) + np.array([[-1], [0], [1]])
        found = Conditioning(np.sqrt(squared), np.inf, False, False, sizes, self._freedom)
        differs = found.separation > self._limits.separation or np.any(
            self._fallback.applies(found)
        )
        return np.inf if differs else trace * self._fallback.least_variance

    def _singularity(self, moves: Moves, size: int) -> Floats:
        """(moves, splits), for moves that lead to so many columns."""
        values = self.factorisation.measure(moves, partial(conditioning, self._limits))[0]
        inflation, dependencies, separation, narrowest = values.transpose(2, 0, 1)
        if self.by_leverage:  # a row 4 standard deviations out moves the class means this far
            narrowest -= 4 / np.sqrt(self._weights * self._counts[self._counts > 0].min())
        # In leave-one-out, a row that breaks a dependency has leverage 1, and a split of its own.
        published = not (moves.width or self.by_leverage)
        found = Conditioning(
            separation, narrowest, dependencies > 0, published, size, self._freedom
        )
        return np.where(
            self._fallback.applies(found), np.inf, inflation * self._fallback.least_variance
        )

    def outputs(self, moves: Moves) -> Predictions:
        return self._predict(moves, as_labels=False)

    def labels(self, moves: Moves) -> Predictions:
        return self._predict(moves, as_labels=True)

    def _predict(self, moves: Moves, as_labels: bool) -> Predictions:
        subset = self.factorisation.subset
        if not (size := len(subset) + moves.width - 2 * moves.n_leaving):
            return self._plain(moves, as_labels, 0.0)
        if (bound := self._singularity_bound(moves, subset)) < self.max_singularity:
            return self._plain(moves, as_labels, bound)
        singularity = self._singularity(moves, size)
        differs = ~(singularity <= self.max_singularity)
        if not differs.any():
            return self._plain(moves, as_labels, singularity.max())
        if self._fallback.refits:
            self.name = f"{_LDAEngine.name}+refit"
        shape = len(moves), *([] if as_labels else [self.n_outputs]), len(self.held_out.rows)
        values, available = (
            np.zeros(shape, np.int32 if as_labels else float),
            np.ones(len(moves), bool),
        )
        if len(plain := np.flatnonzero(~differs.all(axis=1))):
            bound = singularity[plain].max()
            values[plain], available[plain] = self._plain(moves[plain], as_labels, bound)
        for s in np.flatnonzero(differs.any(axis=0)).tolist():
            at = np.flatnonzero(differs[:, s])
            subsets, tie = moves[at].subsets(subset), self.class_tie(moves[at])
            for split, place in self._real_splits(s):
                own = self._fallback.class_scores(self.problem, split, subsets, self._n_jobs)
                available[at] &= ~np.isnan(own[:, 0, 0])
                values[at, ..., place] = greatest_class(own, tie) if as_labels else own
        if not (moves.width or available[0]):
            raise ValueError(
                f"{self._fallback.estimator!r} cannot be fitted on these {size} features, whose "
                "scatter within the classes is singular. Use shrinkage, or fastdimred's LDA."
            )
        return Predictions(values, available)


class _BySplit(_LDAEngine):
    def __init__(self, problem: Problem, factorise: Factorise, model: LDA, plan: Plan) -> None:
        super().__init__(problem, factorise, model, plan)
        self._divisor = model.divisor(self._counts)[:, None]
        self._row_divisor = self._divisor[:, 0].repeat(np.diff(self.held_out.split_bounds))
        self._bias = model.log_priors(self._counts) + self._divisor / 2 * reciprocal(self._counts)

    def _real_splits(self, split: int) -> Iterable[tuple[Split, slice]]:
        place = slice(*self.held_out.split_bounds[split : split + 2])
        return [(self.problem.validation.splits[split], place)]

    def _plain(self, moves: Moves, as_labels: bool, singularity: float) -> Predictions:
        return Predictions(*self.factorisation.measure(moves, partial(self._measure, as_labels)))

    def _measure(self, as_labels: bool, tableau: Tableau, moves: Moves) -> Measurement:
        updates, outcomes = try_updates(tableau, moves.columns)
        before = tableau.residuals.targets * -self._row_divisor
        bias = outcomes.errors.transpose(2, 0, 1) * (self._divisor / 2) + self._bias
        tie = self.class_tie(moves) if as_labels else None
        return Measurement(outputs(updates, before, -self._divisor[..., None], bias, tie), outcomes)


class _ByLeverage(_LDAEngine):
    """Leave-one-out. Without a row, W's least eigenvalue may fall to 1 − leverage of what it was.

    So the rows for which that is below the singularity get splits of their own.
    """

    max_singularity = 0.5  # beyond it, most rows would

    def __init__(self, problem: Problem, factorise: Factorise, model: LDA, plan: Plan) -> None:
        super().__init__(problem, factorise, model, plan)
        rows, weights, counts = self.held_out.rows, self.held_out.weights, self._counts[0]
        codes = problem.target.codes[rows]
        left = counts - problem.target.indicators().T[rows] * weights[:, None]  # without each row
        log_priors = memory.track(np.ascontiguousarray(model.log_priors(left).T))
        self._rows = ClassRows(codes, weights, counts[codes], model.divisor(left), log_priors)
        self._high_leverage = HighLeverageRows(problem, lambda p: model.engines([p], plan)[0]())

    def apply(self, joining: Indices, leaving: Indices = NO_COLUMNS) -> None:
        super().apply(joining, leaving)
        self._high_leverage.apply(joining, leaving)

    def _real_splits(self, split: int) -> Iterable[tuple[Split, slice]]:
        splits = LeaveOneOut(self.held_out.rows)
        return ((splits.without(i), slice(i, i + 1)) for i in range(len(splits.rows)))

    def _plain(self, moves: Moves, as_labels: bool, singularity: float) -> Predictions:
        rows = self._rows._replace(margin=max(float(singularity), LEVERAGE_MARGIN))
        scores, available = self.factorisation.measure(moves, partial(self._measure, rows))
        self._high_leverage.fill(scores, self.factorisation.subset, lambda e: e.outputs(moves)[0])
        values = greatest_class(scores, self.class_tie(moves)) if as_labels else scores
        return Predictions(values, available)

    def _measure(self, rows: ClassRows, tableau: Tableau, moves: Moves) -> Measurement:
        (updates, outcomes), residuals = try_updates(tableau, moves.columns), tableau.residuals
        products = mean_products(tableau, self._counts)[0]
        gaps = products.diagonal() + products.diagonal()[:, None] - 2 * products
        scores = outputs(updates, residuals.targets, 1.0, 0.0)
        leave_out_classes(updates, residuals.leverage, rows, gaps, scores, work=8 * scores.size)
        return Measurement(scores, outcomes)
