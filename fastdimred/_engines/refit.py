"""The general engine: it fits the user's estimator again for every move, through joblib."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from fastdimred._data import memory
from fastdimred._data.matrix import UnusableColumns
from fastdimred._data.rows import RowGroups, Split
from fastdimred._engines.pooled import PooledClassifier, PooledRegressor
from fastdimred._engines.protocol import (
    NO_COLUMNS,
    NO_MOVE,
    Engine,
    EngineMaker,
    Model,
    Moves,
    Plan,
    Problem,
)
from fastdimred._scoring.class_metrics import LOG_EPS
from fastdimred._scoring.criterion import Needs
from fastdimred._scoring.losses import margin_probabilities
from fastdimred._scoring.scorers import final_step
from fastdimred._scoring.validation import all_splits
from fastdimred._types import Array, Floats, Indices

# Of a subset's columns: ours, a split's, and about two inside an estimator. What else an
# estimator allocates is its own affair.
REFIT_COPIES = 4


class Refit(Model):
    provides = frozenset({Needs.FITTED_ESTIMATOR})
    max_subsets = 10**6  # hours of work

    def __init__(self, estimator: Any, reason: str) -> None:
        self.estimator, self.activity = estimator, f"Selecting by refitting ({reason})"

    def threads(self, n_jobs: int | None) -> AbstractContextManager[None]:
        return nullcontext()  # the estimator's own settings stand

    def engines(self, problems: Sequence[Problem], plan: Plan) -> list[EngineMaker]:
        X, validations = problems[0].X, [problem.validation for problem in problems]
        X.require_readable(f"Refitting {type(self.estimator).__name__}")
        self._check_finite(problems[0])
        all_splits(validations)
        # A classifier's models are kept for the tie-break score, and they may keep their rows.
        kept = max(len(v.splits) * (v.pooled or is_classifier(self.estimator)) for v in validations)
        native, size = X.native(), (REFIT_COPIES + kept) * plan.most_columns * X.column_bytes
        memory.expect(size, f"Refitting on {plan.most_columns:,} features", "Select fewer")
        return [partial(RefitEngine, p, self.estimator, native, plan.n_jobs) for p in problems]

    def _check_finite(self, problem: Problem) -> None:
        """Raise `UnusableColumns` for NaN or infinity, unless the estimator copes with them."""
        try:
            problem.X.totals(RowGroups.single(), np.zeros((1, problem.X.shape[1])))
        except UnusableColumns as error:
            suspects = problem.X.take(error.columns)
            if not suspects.faults().any():
                return  # extreme sizes are the estimator's own affair
            if not allows_nan(self.estimator):
                raise
            try:  # a scaler lets NaN in only to pass it on, and most that take NaN refuse infinity
                clone(self.estimator).fit(suspects.native(), problem.target.y)
            except ValueError as refusal:
                if "NaN" in str(refusal) or "infinity" in str(refusal):
                    raise error from None


def allows_nan(estimator: Any) -> bool:
    """Whether NaN may reach the estimator. A pipeline's first step stands for it."""
    if isinstance(estimator, Pipeline):
        return allows_nan(next(s for _, s in estimator.steps if s not in (None, "passthrough")))
    return estimator is not None and get_tags(estimator).input_tags.allow_nan


def weight_parameters(estimator: Any) -> list[str]:
    """The names under which `fit` takes sample weights, for every step that takes them."""
    if isinstance(estimator, Pipeline):
        return [
            f"{name}__{key}" for name, step in estimator.steps for key in weight_parameters(step)
        ]
    return ["sample_weight"] if has_fit_parameter(estimator, "sample_weight") else []


class _Outcome(NamedTuple):
    folds: Floats
    tie_break: float = np.nan
    error: Exception | None = None
    predictions: Floats | None = None


class _Trial(NamedTuple):
    """All that a worker needs to score a subset."""

    X: Any
    y: Array | None
    splits: Sequence[Split]
    pooled: bool
    scorer: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    plain_weights: bool  # they are addressed to each step by name, which routing does not allow
    predict: Callable[[Any, Any], Floats] | None = None  # of a model and inputs, if wanted

    def run(self, estimator: Any, columns: Indices, best: float) -> _Outcome:
        """Also takes the tie-break score if the score is at least `best`."""
        with config_context(enable_metadata_routing=False if self.plain_weights else None):
            return self._run(estimator, columns, best)

    def _run(self, estimator: Any, columns: Indices, best: float) -> _Outcome:
        try:
            X = self.X[:, columns] if len(columns) else np.zeros((self.X.shape[0], 1))
            classify = is_classifier(estimator) and self.y is not None and self.y.ndim == 1
            folds, fitted, predicted = [], [], []
            for model, rows, inputs in self._fits(estimator, X):
                params = self._at(self.score_params, rows)
                folds.append(self.scorer(model, inputs, self._targets(rows), **params))
                if classify:
                    fitted.append((model, rows, inputs))
                if self.predict:
                    predicted.append(self.predict(model, inputs))
            outcome = _Outcome(np.array(folds, float))
            if predicted:
                return outcome._replace(predictions=np.hstack(predicted))
            if classify and np.mean(folds) >= best:
                likelihoods = [self._log_likelihood(*fit) for fit in fitted]
                return outcome._replace(tie_break=float(np.mean(likelihoods)))
            return outcome
        except Exception as error:  # as in scikit-learn, a candidate that fails only loses
            return _Outcome(np.array([np.nan]), error=error)

    def _fits(self, estimator: Any, X: Any) -> Any:
        """Each fold's model, validation rows and inputs; pooled splits make a single fold."""
        fits = ((self._fit(estimator, X, train), rows, X[rows]) for train, rows in self.splits)
        if not self.pooled:
            return fits
        rows = np.concatenate([split.validation for split in self.splits])
        stand_in = PooledClassifier if is_classifier(estimator) else PooledRegressor
        return [(stand_in([(model, inputs) for model, _, inputs in fits]), rows, X[rows])]

    def _fit(self, estimator: Any, X: Any, rows: Indices) -> Any:
        model = clone(estimator)
        model.fit(X[rows], self._targets(rows), **self._at(self.fit_params, rows))
        return model

    def _targets(self, rows: Indices) -> Any:
        return None if self.y is None else self.y[rows]

    def _at(self, params: dict[str, Any], rows: Indices) -> dict[str, Any]:
        """Metadata with one value a row follows the rows."""
        n = self.X.shape[0]
        return {
            name: np.asarray(value)[rows] if np.shape(value)[:1] == (n,) else value
            for name, value in params.items()
        }

    def _log_likelihood(self, model: Any, rows: Indices, inputs: Any) -> float:
        if hasattr(model, "decision_function"):  # it does not saturate as probabilities do
            scores = model.decision_function(inputs)
            if scores.ndim == 1:
                scores = np.column_stack([np.zeros_like(scores), scores])
            if scores.shape[1] != len(model.classes_):  # one against one
                return np.nan
            logs = log_softmax(scores, axis=1)
        elif hasattr(model, "predict_proba"):
            logs = np.log(np.maximum(model.predict_proba(inputs), np.finfo(float).eps))
        else:
            return np.nan
        true = self._targets(rows)[:, None] == model.classes_
        own = np.where(true, logs, 0).sum(axis=1)
        own[~true.any(axis=1) | np.isinf(own)] = LOG_EPS
        return np.average(own, weights=self._at(self.score_params, rows).get("sample_weight"))


class RefitEngine(Engine):
    name = "refit"

    def __init__(self, problem: Problem, estimator: Any, X: Any, n_jobs: int | None) -> None:
        super().__init__(problem)
        (_, target, validation, _), scoring = problem, problem.scorer.scoring
        self._estimator, self._n_jobs, weighted = estimator, n_jobs, target.weights is not None
        self._reads_predictions = problem.scorer.reads_predictions and target.y is not None
        params = target.routed or {
            "fit": dict.fromkeys(weight_parameters(estimator) if weighted else [], target.weights),
            "score": {"sample_weight": target.weights} if weighted else {},
        }
        self._trial = _Trial(
            X, target.y, validation.splits, validation.pooled and self._reads_predictions,
            _own_score if scoring is None else check_scoring(estimator, scoring),
            params["fit"], params["score"], weighted,
        )  # fmt: skip
        self._subset = NO_COLUMNS
        self._leaders: dict[bytes, _Outcome] = {}  # the best moves from the current subset
        self._best = -np.inf
        self._current: _Outcome | None = None
        self._error: Exception | None = None

    def apply(self, joining: Indices, leaving: Indices = NO_COLUMNS) -> None:
        self._current = self._leaders.get(np.concatenate([leaving, joining]).tobytes())
        self._subset = np.union1d(np.setdiff1d(self._subset, leaving), joining)
        self._leaders, self._best = {}, -np.inf

    def fold_scores(self) -> Floats:
        if self._current is None:
            (self._current,) = self._run(NO_MOVE, np.inf)
        if len(self._subset):
            self._error = self._current.error or self._error
        return self._current.folds

    def scores_and_predictions(self) -> tuple[Floats, Floats]:
        target, classifies = self.problem.target, self.problem.criterion.classifies
        predict = partial(_probabilities, target.classes) if classifies else _values
        trial, model = self._trial_for(self._subset)
        self._current = trial._replace(predict=predict).run(model, self._subset, np.inf)
        predictions = self._current.predictions
        if predictions is None:
            n_rows = sum(len(rows) for _, rows in self.problem.validation.splits)
            predictions = np.full(
                (len(target.classes if classifies else target.columns), n_rows), np.nan
            )
        return self.fold_scores(), predictions

    def _ties_from(self) -> float:
        """The least score that ties with the best so far."""
        return self._best - self.problem.criterion.rounding(self.problem.X.shape[0], self._best)

    def _run(self, moves: Moves, best: float | None = None) -> Iterator[_Outcome]:
        def task(move: Moves) -> Any:
            subset = move.subsets(self._subset)[0]
            trial, model = self._trial_for(subset)
            return delayed(trial.run)(model, subset, self._ties_from() if best is None else best)

        parallel = Parallel(self._n_jobs if len(moves) > 1 else 1, return_as="generator")
        return parallel(map(task, moves.batches(1)))

    def _trial_for(self, subset: Indices) -> tuple[_Trial, Any]:
        """With no features the model is the mean or the priors, scored as the estimator is."""
        if len(subset):
            return self._trial, self._estimator
        trial, model = self._trial, final_step(self._estimator)
        if not (is_classifier(model) or is_regressor(model)):
            return trial, None  # there is none, so the empty subset has no score
        if not self._reads_predictions:
            return trial, self._estimator  # only it knows its score; it gets a constant column
        if is_classifier(model):
            dummy = DummyClassifier()
        elif getattr(model, "fit_intercept", True):
            dummy = DummyRegressor()
        else:
            zeros = np.zeros(len(self.problem.target.columns))
            dummy = DummyRegressor(strategy="constant", constant=zeros)
        weights = [v for key, v in trial.fit_params.items() if key.endswith("sample_weight")]
        return trial._replace(fit_params={"sample_weight": weights[0]} if weights else {}), dummy

    def scores(self, moves: Moves) -> Iterator[Floats]:
        errors = []
        for outcome, move in zip(self._run(moves), moves.columns, strict=True):
            score = outcome.folds.mean() if outcome.folds.mean() > -np.inf else np.nan
            if score >= self._ties_from():
                self._best, self._leaders[move.tobytes()] = max(self._best, score), outcome
            if outcome.error:
                errors.append(outcome.error)
            yield np.array([score])
        if errors:
            self._error = errors[0]
            if len(errors) < len(moves):
                message = f"{len(errors)} of {len(moves)} candidates failed and lost: {errors[0]!r}"
                warnings.warn(message, FitFailedWarning, stacklevel=2)

    def tie_break_scores(self, moves: Moves) -> Floats | None:
        if not self.problem.criterion.classifies:
            return None
        keys = [move.tobytes() for move in moves.columns]
        missing = np.flatnonzero([key not in self._leaders for key in keys])
        for outcome, index in zip(self._run(moves[missing], -np.inf), missing, strict=True):
            self._leaders[keys[index]] = outcome
        return np.array([self._leaders[key].tie_break for key in keys])

    def failure(self) -> Exception:
        return self._error or super().failure()


def _values(model: Any, X: Any) -> Floats:
    return np.reshape(model.predict(X), (X.shape[0], -1)).T


def _probabilities(classes: Array, model: Any, X: Any) -> Floats:
    """(classes, rows), from the most that the classifier tells."""
    own = None
    if hasattr(model, "predict_proba"):
        own = model.predict_proba(X).T
    elif hasattr(model, "decision_function"):
        margins = model.decision_function(X).T
        own = margin_probabilities(np.array([-margins, margins]) if margins.ndim == 1 else margins)
    if own is None or len(own) != len(model.classes_):
        return (classes[:, None] == model.predict(X)).astype(float)
    probabilities = np.zeros((len(classes), X.shape[0]))
    probabilities[classes.searchsorted(model.classes_)] = own
    return probabilities


def _own_score(model: Any, X: Any, y: Any, **params: Any) -> float:
    return model.score(X, **params) if y is None else model.score(X, y, **params)
