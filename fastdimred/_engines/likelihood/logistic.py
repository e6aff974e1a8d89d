"""LogisticRegression: L2 or unpenalised, binary and multinomial."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight

from fastdimred._data import memory
from fastdimred._data.rows import Split
from fastdimred._engines import translation as t
from fastdimred._engines.columns import ColumnEngine, take_rows
from fastdimred._engines.likelihood import newton
from fastdimred._engines.predicting import CLASSIFIER, Predictions, class_tie, notable_shrinkage
from fastdimred._engines.protocol import NO_COLUMNS, EngineMaker, Model, Moves, Plan, Problem
from fastdimred._kernels.threads import thread_count
from fastdimred._scoring.target import Target
from fastdimred._scoring.validation import all_splits
from fastdimred._tolerances import CLASS_TIE, TINY, VANISHING_RIDGE
from fastdimred._types import Floats, Indices

BATCH_WORK = 2e9  # operations for one batch of moves: well under a second


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(t.between(0), value.values()))
    return t.one_of(None, "balanced")(value)


@t.translates(
    LogisticRegression,
    C=t.between(TINY, np.inf),
    class_weight=_is_class_weight,
    dual=t.is_off,
    fit_intercept=t.is_flag,
    intercept_scaling=t.between(TINY),
    l1_ratio=t.optional(t.between(0, 1)),
    max_iter=partial(t.is_count, least=t.DEFAULT_ITERATIONS),
    n_jobs=t.is_n_jobs,
    penalty=t.one_of("deprecated", "l2", None),
    random_state=t.is_seed,
    # Not liblinear, which penalises the intercept too.
    solver=t.one_of("lbfgs", "newton-cg", "newton-cholesky", "sag", "saga"),
    tol=t.between(0, t.DEFAULT_TOL),
    verbose=lambda value: t.is_flag(value) or t.is_count(value, 0),
    warm_start=t.is_flag,
)
def _translate(estimator: Any, standardize: bool, problem: Problem) -> Model:
    penalty = getattr(estimator, "penalty", "deprecated")
    t.require_compiled(penalty != "deprecated" or not estimator.l1_ratio, "an L1 penalty")
    strength = 0.0 if penalty is None else 1 / estimator.C
    return Logistic(strength, bool(estimator.fit_intercept), estimator.class_weight, standardize)


@dataclass(frozen=True)
class Logistic(Model):
    penalty: float  # 1 / C
    intercept: bool
    class_weight: Any
    standardize: bool
    provides, is_linear = CLASSIFIER, True

    def engines(self, problems: Sequence[Problem], plan: Plan) -> list[EngineMaker]:
        splits, d = all_splits([each.validation for each in problems]), problems[0].X.shape[1]
        size = 8 * sum(2 * len(split.train) + 4 * d for split in splits)
        size += _working_size(problems[0].target, plan.most_columns)
        memory.expect(
            size, f"Logistic regression on {plan.most_columns:,} features", "Select fewer"
        )
        return [partial(LogisticEngine, problem, self) for problem in problems]


def _working_size(target: Target, n_columns: int) -> int:
    """The bytes that trying one move takes: the columns, and each thread's logits and Hessian."""
    n, n_logits = len(target.y), len(target.classes)
    own = 6 * n * n_logits + (n_columns * n_logits) ** 2
    return 8 * (3 * n * (n_columns + 2) + (1 + thread_count()) * own)


class _SplitFit:
    """The fit on one split, which knows only the classes among its training rows."""

    def __init__(
        self, target: Target, model: Logistic, split: Split, scales: Floats, variances: Floats
    ) -> None:
        self.split, self.weights = split, target.weights_of(split.train)
        self.present, self.codes = np.unique(target.codes[split.train], return_inverse=True)
        if len(self.present) < 2:
            raise ValueError(
                "The training rows of a split hold only one class, so LogisticRegression cannot be "
                "fitted on them. Use stratified folds, and more rows of each class."
            )
        if model.class_weight is not None:
            by_class = compute_class_weight(
                model.class_weight, classes=target.classes[self.present], y=target.y[split.train],
                sample_weight=self.weights,
            )  # fmt: skip
            self.weights = self.weights * by_class[self.codes]
        # Without a penalty, separable data have no optimum. A vanishing ridge gives them one.
        squares = self.weights.sum() * variances
        least = VANISHING_RIDGE * np.where(squares > 0, squares, self.weights.sum())
        self.penalty = np.maximum(model.penalty / scales, least)
        self.shrinkage = squares / (squares + self.penalty)
        memory.track(self, 8 * (2 * len(split.train) + 2 * len(scales)))
        self.n_logits = len(self.present) if len(self.present) > 2 else 1
        self.coefficients = np.zeros((int(model.intercept), self.n_logits))

    def try_moves(
        self, values: Floats, columns: Indices, moves: Indices, sizes: Floats
    ) -> tuple[Floats, Floats]:
        """Coefficients and held-out logits. `moves` index `values`: intercept, then `columns`."""
        (train, rows), size, count = self.split, self.coefficients.size, len(moves)
        penalty = np.concatenate([np.zeros(len(values) - len(columns)), self.penalty[columns]])
        logits, probabilities = np.empty((2, self.n_logits, len(train)))
        fit = newton.Fit(
            take_rows(values, train), take_rows(values, rows), penalty, self.weights, self.codes,
            self.coefficients, logits, probabilities, np.empty((size, size)),
        )  # fmt: skip
        newton.prepare(fit)
        coefficients = np.empty((count, size + moves.shape[1] * self.n_logits))
        held_out = np.empty((count, self.n_logits, len(rows)))
        work = (count - 1) * 100 * logits.size
        newton.try_moves(fit, moves, sizes, coefficients, held_out, work=work)
        return coefficients, held_out


class LogisticEngine(ColumnEngine):
    name = "logistic"

    def __init__(self, problem: Problem, model: Logistic) -> None:
        super().__init__(problem, model.standardize, shift=model.intercept)
        by_split = zip(problem.validation.splits, self.scales, self.variances, strict=True)
        self._fits = [_SplitFit(problem.target, model, *parts) for parts in by_split]
        self._shrinkage = notable_shrinkage(np.max([fit.shrinkage for fit in self._fits], axis=0))
        self._ones = np.ones((int(model.intercept), problem.X.shape[0]))
        self.apply(NO_COLUMNS)

    def _gather(self, moves: Moves) -> tuple[Floats, Indices, Indices, Floats]:
        """The arguments of `_SplitFit.try_moves`."""
        columns = np.concatenate([self.subset, np.unique(moves.joining)])
        position = np.empty(self.problem.X.shape[1], np.intp)
        position[columns] = len(self._ones) + np.arange(len(columns))
        values = np.concatenate([self._ones, self.read(columns)])
        return values, columns, position[moves.columns], self.class_tie(moves) / CLASS_TIE

    def class_tie(self, moves: Moves) -> Floats:
        return class_tie(moves, self._shrinkage, self.subset)

    def apply(self, joining: Indices, leaving: Indices = NO_COLUMNS) -> None:
        gathered = self._gather(Moves(np.concatenate([leaving, joining])[None], len(leaving)))
        super().apply(joining, leaving)
        for fit in self._fits:
            size = (len(self._ones) + len(self.subset)) * fit.n_logits
            fit.coefficients = fit.try_moves(*gathered)[0][0, :size].reshape(-1, fit.n_logits)

    def outputs(self, moves: Moves) -> Predictions:
        gathered, bounds = self._gather(moves), self.held_out.split_bounds
        out = np.full((len(moves), self.n_outputs, bounds[-1]), -np.inf)
        for fit, start, stop in zip(self._fits, bounds, bounds[1:], strict=False):
            out[:, fit.present[0], start:stop] = 0
            out[:, fit.present[-fit.n_logits :], start:stop] = fit.try_moves(*gathered)[1]
        return Predictions(out)

    def batch_size(self, width: int) -> int:
        size = (len(self.subset) + width + 1) * self._fits[0].n_logits
        work = sum(len(fit.codes) for fit in self._fits) * (size * size + 50 * size)
        values = self.values_per_move(width) + 3 * self.problem.X.shape[0] * width + size
        memory.require(_working_size(self.problem.target, len(self.subset) + 2 * width))
        return int(max(min(memory.batch_values() // values, BATCH_WORK // work), 2))
