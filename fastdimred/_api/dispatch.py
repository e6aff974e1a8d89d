"""Which engine runs a job: an exact type match that honours every parameter, or else refitting."""

from functools import partial
from math import ceil
from typing import Any

import numpy as np
from sklearn import discriminant_analysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fastdimred._api.lda import LinearDiscriminantAnalysis
from fastdimred._api.options import is_count, is_number
from fastdimred._engines.base import Job, Model, Validation
from fastdimred._engines.criteria import FROM_RSS, SEPARABILITY
from fastdimred._engines.discriminant import Discriminant
from fastdimred._engines.handover import Handover
from fastdimred._engines.least_squares import LeastSquares, is_plain
from fastdimred._engines.logistic import Logistic
from fastdimred._engines.metrics import CLASSIFICATION, REGRESSION
from fastdimred._engines.neighbors import Neighbors
from fastdimred._engines.predicting import class_weights
from fastdimred._engines.refit import Refit
from fastdimred._extraction.discriminant import NEAR_SQUARE


class _Unsupported(Exception):
    """Says what the compiled engine does not honour."""


def choose_model(job: Job) -> Model:
    if job.criterion in SEPARABILITY:
        return Discriminant()
    if job.criterion in FROM_RSS and job.estimator is None:
        return LeastSquares()
    try:
        model = _compiled(job)
    except _Unsupported as reason:
        model = Refit(str(reason))
    if job.criterion in FROM_RSS and not is_plain(model):
        raise ValueError(
            f"criterion={job.criterion!r} is defined for plain LinearRegression, not for "
            f"{job.estimator!r}. Leave the estimator out, or use criterion='cv'."
        )
    return model


def _compiled(job: Job) -> Model:
    estimator, scaler = job.estimator, None
    if type(estimator) is Pipeline:
        *before, estimator = (step for _, step in estimator.steps)
        _honour([type(step) for step in before] in ([], [StandardScaler]), "this pipeline")
        scaler = before[0] if before else None
    _honour(type(estimator) in _TRANSLATORS, type(estimator).__name__)
    translate, scorers = _TRANSLATORS[type(estimator)]
    _honour(job.scoring is None or job.scoring in scorers, "this scorer")
    _honour(job.routed is None, "routed metadata, other than the same weights throughout")
    if scorers is CLASSIFICATION:
        _honour(job.y is not None and job.y.ndim == 1, "several columns of labels")
        binary = len(job.labels[0]) == 2
        _honour(binary or job.scoring not in ("f1", "roc_auc"), f"{job.scoring} with many classes")
    centres = scaler is not None and scaler.with_mean
    _honour(not centres or getattr(estimator, "fit_intercept", True), "centring with no intercept")
    return translate(estimator, scaler is not None and scaler.with_std, job)


def _honour(condition: Any, what: str) -> None:
    if not condition:
        raise _Unsupported(f"no compiled engine for {what}")


def _least_squares(estimator: Any, standardize: bool, job: Job) -> Model:
    alpha, classify = getattr(estimator, "alpha", 0.0), type(estimator) is RidgeClassifier
    _honour(is_number(alpha) and 0 <= alpha < np.inf, f"alpha={alpha!r}")
    _honour(not estimator.positive, "positive=True")
    if classify:
        _honour(estimator.class_weight is None, "RidgeClassifier with class_weight")
        _honour(job.scoring != "neg_log_loss", "the log loss of a model without probabilities")
    return LeastSquares(bool(estimator.fit_intercept), float(alpha), standardize, classify)


def _discriminant(estimator: Any, standardize: bool, job: Job) -> Model:
    _honour(not estimator.shrinkage and estimator.covariance_estimator is None, "shrinkage")
    priors = None if estimator.priors is None else np.asarray(estimator.priors, float)
    if priors is not None:
        _honour(priors.shape == job.labels[0].shape and priors.min() >= 0, "these priors")
        reweighs = type(estimator) is _THEIR_LDA and estimator.solver != "svd"
        _honour(not reweighs, "priors that reweigh the covariance")
    model = Discriminant(priors, getattr(estimator, "unbiased", False))
    guarded = type(estimator) is LinearDiscriminantAnalysis and estimator.shrinkage is None
    odds_matter = priors is not None or job.scoring == "neg_log_loss"
    return Handover(model, partial(_guarded_sizes, odds_matter)) if guarded else model


def _guarded_sizes(odds_matter: bool, job: Job, validation: Validation) -> range:
    """Where our LDA raises its floor or scales its odds, by amounts that each candidate changes."""
    counts = class_weights(job, validation)
    freedom = counts.sum(axis=1) - np.count_nonzero(counts, axis=1)
    spared = validation.leave_one_out * (1 if job.weights is None else job.weights.max())
    stop = job.X.shape[1] + 1 if odds_matter else ceil(freedom.max() * NEAR_SQUARE)
    return range(max(int((freedom.min() - spared) / NEAR_SQUARE), 0) + 1, stop)


def _neighbors(estimator: Any, standardize: bool, job: Job) -> Model:
    metric = estimator.metric
    euclidean = metric in ("euclidean", "l2") or (metric == "minkowski" and estimator.p == 2)
    _honour(euclidean and not estimator.metric_params, "a distance that is not Euclidean")
    _honour(estimator.weights in (None, "uniform", "distance"), "these weights")
    _honour(is_count(estimator.n_neighbors), f"n_neighbors={estimator.n_neighbors!r}")
    classify = type(estimator) is KNeighborsClassifier
    return Neighbors(
        int(estimator.n_neighbors), estimator.weights == "distance", standardize, classify
    )


def _logistic(estimator: Any, standardize: bool, job: Job) -> Model:
    penalty = getattr(estimator, "penalty", "deprecated")
    smooth = penalty in (None, "l2") or (penalty == "deprecated" and not estimator.l1_ratio)
    _honour(smooth, "an L1 penalty")
    _honour(estimator.solver != "liblinear", "liblinear, which penalises the intercept")
    _honour(is_number(estimator.C) and estimator.C > 0, f"C={estimator.C!r}")
    strength = 0.0 if penalty is None else 1 / estimator.C
    return Logistic(strength, bool(estimator.fit_intercept), estimator.class_weight, standardize)


_THEIR_LDA = discriminant_analysis.LinearDiscriminantAnalysis
_TRANSLATORS: dict[type, tuple[Any, tuple[str, ...]]] = {
    LinearRegression: (_least_squares, REGRESSION),
    Ridge: (_least_squares, REGRESSION),
    RidgeClassifier: (_least_squares, CLASSIFICATION),
    _THEIR_LDA: (_discriminant, CLASSIFICATION),
    LinearDiscriminantAnalysis: (_discriminant, CLASSIFICATION),
    KNeighborsClassifier: (_neighbors, CLASSIFICATION),
    KNeighborsRegressor: (_neighbors, REGRESSION),
    LogisticRegression: (_logistic, CLASSIFICATION),
}
