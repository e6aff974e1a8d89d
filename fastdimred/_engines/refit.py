"""The general engine: it fits the user's estimator again for every move, through joblib."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax
from sklearn import config_context
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    RegressorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from fastdimred._data import memory
from fastdimred._engines.base import Engine, EngineMaker, Job, Validation, explicit
from fastdimred._types import Array, Floats, Indices

# Of a subset's columns: ours, a split's, and about two inside an estimator. What else an
# estimator allocates is its own affair.
REFIT_COPIES = 4


class Refit(NamedTuple):
    reason: str  # why no compiled engine applies

    def engines(self, job: Job, validations: Sequence[Validation]) -> list[EngineMaker]:
        X, validations = job.X.native(), explicit(validations)
        # A classifier's models are kept for the second score, and they may keep their rows.
        kept = max(
            len(each.splits) * (each.pooled or is_classifier(job.estimator)) for each in validations
        )
        column = 8 * X.shape[0] if job.X.dense else 16 * X.size / X.shape[1] + 8
        size = (REFIT_COPIES + kept) * job.most_columns * column
        memory.expect(size, f"Refitting on {job.most_columns:,} features", "Select fewer")
        return [partial(RefitEngine, job, X, validation) for validation in validations]


def final_step(estimator: Any) -> Any:
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def weight_parameters(estimator: Any) -> list[str]:
    """The names under which `fit` takes sample weights, for every step that takes them."""
    if isinstance(estimator, Pipeline):
        return [
            f"{name}__{key}" for name, step in estimator.steps for key in weight_parameters(step)
        ]
    return ["sample_weight"] if has_fit_parameter(estimator, "sample_weight") else []


class _Outcome(NamedTuple):
    folds: Floats
    second: float = np.nan
    error: Exception | None = None


class _Trial(NamedTuple):
    """All that a worker needs to score a subset."""

    X: Any
    y: Array | None
    validation: Validation
    pooled: bool
    scorer: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    plain_weights: bool  # they are addressed to each step by name, which routing does not allow

    def run(self, estimator: Any, columns: Indices, best: float) -> _Outcome:
        """Also takes the second score if the first is at least `best`."""
        with config_context(enable_metadata_routing=False if self.plain_weights else None):
            return self._run(estimator, columns, best)

    def _run(self, estimator: Any, columns: Indices, best: float) -> _Outcome:
        try:
            X = self.X[:, columns] if len(columns) else np.zeros((self.X.shape[0], 1))
            classify = is_classifier(estimator) and self.y is not None and self.y.ndim == 1
            folds, fitted = [], []
            for model, rows, inputs in self._fits(estimator, X):
                params = self._at(self.score_params, rows)
                folds.append(self.scorer(model, inputs, self._targets(rows), **params))
                fitted += [(model, rows, inputs)] * classify
            second = np.nan
            if classify and np.mean(folds) >= best:
                second = float(np.mean([self._log_likelihood(*fit) for fit in fitted]))
            return _Outcome(np.array(folds, float), second)
        except Exception as error:  # as in scikit-learn, a candidate that fails only loses
            return _Outcome(np.array([np.nan]), error=error)

    def _fits(self, estimator: Any, X: Any) -> Any:
        """Each fold's model, validation rows and inputs; pooled splits make a single fold."""
        fits = (
            (self._fit(estimator, X, train), rows, X[rows])
            for train, rows in self.validation.splits
        )
        if not self.pooled:
            return fits
        rows = np.concatenate([split.validation for split in self.validation.splits])
        stand_in = _PooledClassifier if is_classifier(estimator) else _PooledRegressor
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
        own[~true.any(axis=1) | np.isinf(own)] = np.log(np.finfo(float).eps)
        return np.average(own, weights=self._at(self.score_params, rows).get("sample_weight"))


class _Pooled(BaseEstimator):
    """Answers each validation row from the model that did not see it."""

    def __init__(self, fits: list[tuple[Any, Any]]) -> None:
        self.fits = fits

    def predict(self, X: Any) -> Array:
        return np.concatenate([model.predict(rows) for model, rows in self.fits])


class _PooledRegressor(RegressorMixin, _Pooled):
    pass


class _PooledClassifier(ClassifierMixin, _Pooled):
    @property
    def classes_(self) -> Array:
        return np.unique(np.concatenate([model.classes_ for model, _ in self.fits]))

    @available_if(lambda self: hasattr(self.fits[0][0], "predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        return self._by_class("predict_proba", 0.0)

    @available_if(lambda self: hasattr(self.fits[0][0], "decision_function"))
    def decision_function(self, X: Any) -> Floats:
        scores = self._by_class("decision_function", -np.inf)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _by_class(self, method: str, absent: float) -> Floats:
        classes, parts = self.classes_, []
        for model, rows in self.fits:
            values = getattr(model, method)(rows)
            if values.ndim == 1:
                values = np.column_stack([np.zeros_like(values), values])
            parts.append(np.full((len(values), len(classes)), absent))
            parts[-1][:, classes.searchsorted(model.classes_)] = values
        return np.concatenate(parts)


class RefitEngine(Engine):
    name = "refit"

    def __init__(self, job: Job, X: Any, validation: Validation) -> None:
        super().__init__(job)
        weighted = job.weights is not None
        params = job.routed or {
            "fit": dict.fromkeys(weight_parameters(job.estimator) * weighted, job.weights),
            "score": {"sample_weight": job.weights} if weighted else {},
        }
        scorer = _own_score if job.scoring is None else check_scoring(job.estimator, job.scoring)
        pooled = validation.pooled and _scores_predictions(job)
        self._trial = _Trial(
            X, job.y, validation, pooled, scorer, params["fit"], params["score"], weighted
        )
        self._selected = np.zeros(X.shape[1], bool)
        self._leaders: dict[bytes, _Outcome] = {}  # the best moves from the current subset
        self._best = -np.inf
        self._current: Floats | None = None
        self._error: Exception | None = None

    def apply(self, columns: Indices) -> None:
        known = self._leaders.get(columns.tobytes())
        self._current = None if known is None else known.folds
        self._selected[columns] ^= True
        self._leaders, self._best = {}, -np.inf

    def fold_scores(self) -> Floats:
        if self._current is None:
            self._current = next(iter(self._run(np.empty((1, 0), np.intp), np.inf))).folds
        return self._current

    def _run(self, moves: Indices, best: float | None = None) -> Any:
        def tasks() -> Any:
            for move in moves:
                selected = self._selected.copy()
                selected[move] ^= True
                trial, estimator = self._trial, self.job.estimator
                if not selected.any():
                    trial, estimator = self._featureless()
                bar = self._best - self.rounding(self._best) if best is None else best
                yield delayed(trial.run)(estimator, selected.nonzero()[0], bar)

        return Parallel(self.job.n_jobs if len(moves) > 1 else 1, return_as="generator")(tasks())

    def _featureless(self) -> tuple[_Trial, Any]:
        """The model with no features: the mean or the priors, scored as the estimator would be."""
        trial, model = self._trial, final_step(self.job.estimator)
        if not (is_classifier(model) or is_regressor(model)):
            return trial, None  # there is none, so the empty subset has no score
        if not _scores_predictions(self.job):
            return trial, self.job.estimator  # only it knows its score; it gets a constant column
        if is_classifier(model):
            dummy = DummyClassifier()
        elif getattr(model, "fit_intercept", True):
            dummy = DummyRegressor()
        else:
            dummy = DummyRegressor(strategy="constant", constant=np.zeros(len(self.job.targets)))
        weights = [v for key, v in trial.fit_params.items() if key.endswith("sample_weight")]
        return trial._replace(fit_params={"sample_weight": weights[0]} if weights else {}), dummy

    def scores(self, moves: Indices) -> Floats:
        scores, errors = np.empty(len(moves)), []
        for index, outcome in enumerate(self._run(moves)):
            mean = outcome.folds.mean()
            scores[index] = score = mean if mean > -np.inf else np.nan
            if score >= self._best - self.rounding(self._best):
                self._best = max(self._best, score)
                self._leaders[moves[index].tobytes()] = outcome
            errors += [outcome.error] if outcome.error else []
            self.job.tick(1)
        if errors:
            self._error = errors[0]
            if len(errors) < len(moves):
                message = f"{len(errors)} of {len(moves)} candidates failed and lost: {errors[0]!r}"
                warnings.warn(message, FitFailedWarning, stacklevel=2)
        return scores

    def second_scores(self, moves: Indices) -> Floats | None:
        if not is_classifier(self.job.estimator):
            return None
        known = [self._leaders.get(move.tobytes()) for move in moves]
        missing = [index for index, outcome in enumerate(known) if outcome is None]
        for index, outcome in zip(missing, list(self._run(moves[missing], -np.inf)), strict=True):
            known[index] = outcome
        return np.array([outcome.second for outcome in known if outcome is not None])

    def failure(self) -> Exception:
        return self._error or super().failure()


def _scores_predictions(job: Job) -> bool:
    """Whether the score is known to depend on nothing but the predictions."""
    if job.scoring is not None:
        return job.y is not None
    model = final_step(job.estimator)
    own = getattr(type(model), "score", None)
    if own and is_classifier(model) and own.__module__.startswith(("sklearn.", "fastdimred.")):
        return getattr(model, "scoring", None) is None  # accuracy, unless it is a grid search
    return own in (ClassifierMixin.score, RegressorMixin.score)


def _own_score(model: Any, X: Any, y: Any, **params: Any) -> float:
    return model.score(X, **params) if y is None else model.score(X, y, **params)
