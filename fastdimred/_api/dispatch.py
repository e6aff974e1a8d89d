"""Which engine runs a job: an exact type match that honours every parameter, or else refitting."""

import reprlib
from typing import Any

import numpy as np
from sklearn import discriminant_analysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fastdimred._api.lda import LinearDiscriminantAnalysis
from fastdimred._api.parameters import DEFAULT_ITERATIONS, DEFAULT_TOL, PARAMETERS
from fastdimred._engines.base import Job, Model
from fastdimred._engines.criteria import FROM_RSS, SEPARABILITY
from fastdimred._engines.departures import Departure, OurDeparture, Truncation
from fastdimred._engines.discriminant import Discriminant
from fastdimred._engines.least_squares import LeastSquares, is_plain
from fastdimred._engines.logistic import Logistic
from fastdimred._engines.metrics import CLASSIFICATION, REGRESSION
from fastdimred._engines.neighbors import Neighbors
from fastdimred._engines.refit import Refit
from fastdimred._types import Floats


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
        _check_parameters(estimator)
        *before, estimator = (step for _, step in estimator.steps)
        _honour([type(step) for step in before] in ([], [StandardScaler]), "this pipeline")
        if before:
            _check_parameters(scaler := before[0])
    _honour(type(estimator) in _TRANSLATORS, type(estimator).__name__)
    _check_parameters(estimator)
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


def _check_parameters(estimator: Any) -> None:
    """Any other value goes to the estimator itself, which then rejects it or gives it meaning."""
    known = PARAMETERS[type(estimator)]
    for name, value in estimator.get_params(deep=False).items():
        if name not in known or not known[name](value):
            raise _Unsupported(f"no compiled engine for {name}={reprlib.repr(value)}")


def _least_squares(estimator: Any, standardize: bool, job: Job) -> Model:
    alpha, classify = getattr(estimator, "alpha", 0.0), type(estimator) is RidgeClassifier
    solver = getattr(estimator, "solver", "auto")
    direct = solver in ("svd", "cholesky") or (solver == "auto" and job.X.dense)
    iterations = getattr(estimator, "max_iter", None) or DEFAULT_ITERATIONS
    converges = estimator.tol <= DEFAULT_TOL and iterations >= DEFAULT_ITERATIONS
    _honour(direct or converges, "a solver that stops early")
    _honour(job.scoring != "neg_log_loss", "the log loss of a model without probabilities")
    return LeastSquares(bool(estimator.fit_intercept), float(alpha), standardize, classify)


def _priors(estimator: Any, job: Job) -> Floats | None:
    n_classes = len(job.labels[0])
    _honour((estimator.n_components or 0) < n_classes, "so many components")
    if estimator.priors is None:
        return None
    priors = np.asarray(estimator.priors, float)
    _honour(len(priors) == n_classes, "these priors")
    return priors


def _their_discriminant(estimator: Any, standardize: bool, job: Job) -> Model:
    priors = _priors(estimator, job)
    if estimator.solver == "svd":
        _honour(estimator.shrinkage is None, "shrinkage")
        return Discriminant(priors, departure=Truncation(float(estimator.tol), priors))
    _honour(priors is None, "priors that reweigh the covariance")
    return Discriminant(departure=Departure())


def _our_discriminant(estimator: Any, standardize: bool, job: Job) -> Model:
    priors = _priors(estimator, job)
    odds_matter = priors is not None or job.scoring == "neg_log_loss"
    departure = OurDeparture(estimator.shrinkage is None, odds_matter)
    return Discriminant(priors, bool(estimator.unbiased), departure)


def _neighbors(estimator: Any, standardize: bool, job: Job) -> Model:
    _honour(estimator.metric != "minkowski" or estimator.p == 2, "a distance that is not Euclidean")
    classify = type(estimator) is KNeighborsClassifier
    return Neighbors(
        int(estimator.n_neighbors), estimator.weights == "distance", standardize, classify
    )


def _logistic(estimator: Any, standardize: bool, job: Job) -> Model:
    penalty = getattr(estimator, "penalty", "deprecated")
    _honour(penalty != "deprecated" or not estimator.l1_ratio, "an L1 penalty")
    strength = 0.0 if penalty is None else 1 / estimator.C
    return Logistic(strength, bool(estimator.fit_intercept), estimator.class_weight, standardize)


_TRANSLATORS: dict[type, tuple[Any, tuple[str, ...]]] = {
    LinearRegression: (_least_squares, REGRESSION),
    Ridge: (_least_squares, REGRESSION),
    RidgeClassifier: (_least_squares, CLASSIFICATION),
    discriminant_analysis.LinearDiscriminantAnalysis: (_their_discriminant, CLASSIFICATION),
    LinearDiscriminantAnalysis: (_our_discriminant, CLASSIFICATION),
    KNeighborsClassifier: (_neighbors, CLASSIFICATION),
    KNeighborsRegressor: (_neighbors, REGRESSION),
    LogisticRegression: (_logistic, CLASSIFICATION),
}
