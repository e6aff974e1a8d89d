"""The parameter values that the compiled engines stand for.

They give a model's exact solution. So a value passes only if the estimator accepts it and then
solves that model, at least as closely as it does by default.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import discriminant_analysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fastdimred._api.lda import LinearDiscriminantAnalysis
from fastdimred._api.options import is_count, is_number

Test = Callable[[Any], Any]
DEFAULT_TOL = 1e-4  # of Ridge and LogisticRegression
DEFAULT_ITERATIONS = 100  # of LogisticRegression; fewer may be meant to stop a solver early


def _one_of(*choices: str | None) -> Test:
    return lambda value: isinstance(value, str | None) and value in choices


def _between(low: float, high: float = np.finfo(float).max) -> Test:
    return lambda value: is_number(value) and low <= float(value) <= high


def _optional(test: Test) -> Test:
    return lambda value: value is None or test(value)


def _flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _off(value: Any) -> bool:
    return _flag(value) and not value


def _seed(value: Any) -> bool:
    return isinstance(value, np.random.RandomState | None) or (is_count(value, 0) and value < 2**32)


def _priors(value: Any) -> bool:
    listed = isinstance(value, list | tuple) or np.ndim(value) == 1
    return listed and all(map(_between(0), value)) and any(value)


def _steps(value: Any) -> bool:
    pairs = isinstance(value, list | tuple) and all(isinstance(s, list | tuple) for s in value)
    names = [step[0] for step in value if len(step) == 2] if pairs else []
    valid = {name for name in names if isinstance(name, str) and "__" not in name}
    return pairs and len(valid - PARAMETERS[Pipeline].keys()) == len(value) > 0


_NONE, _POSITIVE = _one_of(None), _between(1e-300, np.inf)
_JOBS = _optional(lambda value: is_count(value, -(2**31)) and value != 0)
_RIDGE: dict[str, Test] = {
    "alpha": _between(0),
    "copy_X": _flag,
    "fit_intercept": _flag,
    "max_iter": _optional(is_count),  # only some solvers read this and `tol`
    "positive": _off,
    "random_state": _seed,
    "solver": _one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga"),
    "tol": _between(0),
}
_DISCRIMINANT: dict[str, Test] = {
    "covariance_estimator": _NONE,
    "n_components": _optional(is_count),
    "priors": _optional(_priors),
    "shrinkage": _optional(_between(0, 0)),
    "solver": _one_of("svd", "lsqr", "eigen"),
    "store_covariance": _flag,
    "tol": _between(0),
}
_NEIGHBORS: dict[str, Test] = {
    "algorithm": _one_of("auto", "ball_tree", "kd_tree", "brute"),
    "leaf_size": is_count,
    "metric": _one_of("minkowski", "euclidean", "l2"),
    "metric_params": _optional(lambda value: isinstance(value, dict) and not value),
    "n_jobs": _JOBS,
    "n_neighbors": is_count,
    "p": _optional(_POSITIVE),
    "weights": _one_of(None, "uniform", "distance"),
}
PARAMETERS: dict[type, dict[str, Test]] = {
    Pipeline: {
        "memory": lambda value: isinstance(value, str | None) or hasattr(value, "cache"),
        "steps": _steps,
        "transform_input": _NONE,
        "verbose": _flag,
    },
    StandardScaler: {"copy": _flag, "with_mean": _flag, "with_std": _flag},
    LinearRegression: {
        "copy_X": _flag,
        "fit_intercept": _flag,
        "n_jobs": _JOBS,
        "positive": _off,
        "tol": _between(0, 1e-6),
    },
    Ridge: _RIDGE,
    RidgeClassifier: _RIDGE | {"class_weight": _NONE},
    discriminant_analysis.LinearDiscriminantAnalysis: _DISCRIMINANT,
    LinearDiscriminantAnalysis: _DISCRIMINANT
    | {
        "max_memory": _between(1e6, np.inf),
        "solver": _one_of("auto", "svd", "lsqr", "eigen"),
        "unbiased": _flag,
    },
    KNeighborsClassifier: _NEIGHBORS,
    KNeighborsRegressor: _NEIGHBORS,
    LogisticRegression: {
        "C": _POSITIVE,
        "class_weight": lambda value: (
            all(map(_between(0), value.values()))
            if isinstance(value, dict)
            else _one_of(None, "balanced")(value)
        ),
        "dual": _off,
        "fit_intercept": _flag,
        "intercept_scaling": _between(1e-300),
        "l1_ratio": _optional(_between(0, 1)),
        "max_iter": lambda value: is_count(value, DEFAULT_ITERATIONS),
        "n_jobs": _JOBS,
        "penalty": _one_of("deprecated", "l2", None),
        "random_state": _seed,
        # liblinear penalises the intercept too.
        "solver": _one_of("lbfgs", "newton-cg", "newton-cholesky", "sag", "saga"),
        "tol": _between(0, DEFAULT_TOL),
        "verbose": lambda value: _flag(value) or is_count(value, 0),
        "warm_start": _flag,
    },
}
