"""Checks of single options."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastdimred._search.space import Space
from fastdimred._types import is_count, is_number


class InvalidOption(ValueError, TypeError):
    """Both, like scikit-learn's own error for a bad parameter."""


def require(condition: Any, name: str, value: Any, expected: str) -> None:
    if not condition:
        raise InvalidOption(f"The {name!r} parameter must be {expected}. Got {value!r} instead.")


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    valid = (value is None or isinstance(value, str | bool | np.bool_)) and value in choices
    require(valid, name, value, f"one of {', '.join(map(repr, choices))}")


def require_flags(estimator: Any, *names: str) -> None:
    for name in names:
        require_choice(name, getattr(estimator, name), (False, True))


def require_limit(name: str, value: Any) -> None:
    require(is_number(value) and value > 0, name, value, "a positive number")


class Sizes(NamedTuple):
    """The least and the most units that `n_features_to_select` allows."""

    low: int
    high: int
    automatic: bool = False


def size_range(size: Any, space: Space) -> Sizes:
    included, available = space.n_included, space.n_available
    if isinstance(size, str) and size == "auto":
        return Sizes(included, available, automatic=True)
    if isinstance(size, tuple | list) and len(size) == 2 and all(map(is_count, size)):
        require(size[0] <= size[1], "n_features_to_select", size, "(min, max) in that order")
        low, high = map(int, size)
    elif is_count(size):
        low = high = int(size)
    else:
        expected = "'auto', a count from 1, a fraction in (0, 1], or a pair of counts (min, max)"
        fraction = is_number(size) and not isinstance(size, Integral) and 0 < size <= 1
        require(fraction, "n_features_to_select", size, expected)
        low = high = max(int(size * available), 1)
    if low > available:
        raise ValueError(
            f"n_features_to_select must be <= n_features: {size!r} is more than the {available} "
            "feature(s) to choose from, a group counting as one."
        )
    if high < included:
        raise ValueError(
            f"n_features_to_select={size!r} is fewer than the {included} features in include, "
            "which count towards the size."
        )
    return Sizes(max(low, included), min(high, available))
