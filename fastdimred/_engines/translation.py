"""How a model says which estimators it stands for, and with which parameter values.

A compiled engine gives a model's exact solution. So a value passes only if the estimator accepts it
and then solves that model, at least as closely as it does by default. Any other value, and any
parameter that is not listed, goes to the estimator itself by refitting.
"""

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastdimred._engines.protocol import Model, Problem
from fastdimred._types import is_count, is_number

Test = Callable[[Any], Any]
Translate = Callable[[Any, bool, Problem], Model]  # the flag says that a scaler comes first

DEFAULT_TOL = 1e-4  # in scikit-learn's Ridge, LogisticRegression and LDA
DEFAULT_ITERATIONS = 100  # of LogisticRegression; fewer may be meant to stop a solver early


class Translation(NamedTuple):
    parameters: dict[str, Test]
    translate: Translate


TRANSLATIONS: dict[type, Translation] = {}  # by exact type: a subclass may be another model


def translates(kind: type, **parameters: Test) -> Callable[[Translate], Translate]:
    """Register a function that gives the model for an estimator of this type."""

    def register(translate: Translate) -> Translate:
        TRANSLATIONS[kind] = Translation(parameters, translate)
        return translate

    return register


class NotCompiled(Exception):
    """Names what no compiled engine stands for."""


def require_compiled(condition: Any, what: str) -> None:
    if not condition:
        raise NotCompiled(what)


def check_parameters(estimator: Any, tests: dict[str, Test]) -> None:
    for name, value in estimator.get_params(deep=False).items():
        if name not in tests or not tests[name](value):
            raise NotCompiled(f"{name}={reprlib.repr(value)}")


def one_of(*choices: str | None) -> Test:
    return lambda value: isinstance(value, str | None) and value in choices


def between(low: float, high: float = np.finfo(float).max) -> Test:
    return lambda value: is_number(value) and low <= float(value) <= high


def optional(test: Test) -> Test:
    return lambda value: value is None or test(value)


def is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def is_off(value: Any) -> bool:
    return is_flag(value) and not value


def is_seed(value: Any) -> bool:
    return isinstance(value, np.random.RandomState | None) or (is_count(value, 0) and value < 2**32)


def is_n_jobs(value: Any) -> bool:
    return value is None or (is_count(value, -(2**31)) and value != 0)


def is_class_weight(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(between(0), value.values()))
    return one_of(None, "balanced")(value)


def are_priors(value: Any) -> bool:
    listed = isinstance(value, list | tuple) or np.ndim(value) == 1
    return listed and all(map(between(0), value)) and any(value)
