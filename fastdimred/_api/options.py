"""Checks of single options, and of the columns that options name."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastdimred._api.inputs import describe_columns
from fastdimred._search.space import Space
from fastdimred._types import Indices, is_count, is_number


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


class Columns:
    """Finds columns by index, by name or by the name of their group."""

    def __init__(self, count: int, names: Any) -> None:
        self.count, self.names = count, names

    def find(self, option: str, keys: Any) -> Indices:
        if keys is None:
            return np.empty(0, np.intp)
        keys = list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]
        if keys and all(isinstance(key, bool | np.bool_) for key in keys):
            require(len(keys) == self.count, option, keys, f"a mask of length {self.count}")
            return np.flatnonzero(keys)
        return np.unique([j for key in keys for j in self._one(option, key)]).astype(np.intp)

    def _one(self, option: str, key: Any) -> Any:
        if is_count(key, -self.count) and key < self.count:
            return [key % self.count]
        if isinstance(key, str) and key in self.named:
            return self.named[key]
        cure = "" if self.names is not None else " Names need X to be a data frame."
        raise ValueError(
            f"{option} has {key!r}, which is no column of X: give an index from 0 to "
            f"{self.count - 1}, or the name of a column or a group.{cure}"
        )

    @cached_property
    def named(self) -> dict[Any, Any]:
        return {name: [j] for j, name in enumerate(() if self.names is None else self.names)}

    def space(self, groups: Any, include: Any, exclude: Any, start: Any, full: bool) -> Space:
        """Naming one column of a group names the group. `full` is the start when none is given."""
        valid = groups is None or (isinstance(groups, Iterable) and not isinstance(groups, str))
        require(valid, "feature_groups", groups, "a dict {name: columns} or a list of lists")
        if not isinstance(groups, Mapping):
            groups = dict(enumerate(() if groups is None else groups))
        found = {name: self.find("feature_groups", keys) for name, keys in groups.items()}
        if found:
            require(all(map(len, found.values())), "feature_groups", groups, "free of empty groups")
            uses = np.bincount(np.concatenate(list(found.values())))
            self._refuse(uses > 1, "feature_groups has {} in more than one group.")
            self.named.update(found)
        space = Space(self.count, list(found.values()))
        if include is None and exclude is None and start is None:
            space.start[:] = full
            return space
        space.included[space.unit_of[self.find("include", include)]] = True
        space.excluded[space.unit_of[self.find("exclude", exclude)]] = True
        space.start[space.unit_of[self.find("start", start)]] = True
        for option, mask in ("include", space.included), ("start", space.start):
            both = (mask & space.excluded)[space.unit_of]
            self._refuse(both, f"Both {option} and exclude have {{}}. Remove it from one of them.")
        if space.excluded.all():
            raise ValueError("exclude has every column, which leaves nothing to select.")
        space.start |= space.included | (~space.excluded & (full and start is None))
        return space

    def _refuse(self, mask: Any, message: str) -> None:
        if mask.any():
            raise ValueError(message.format(describe_columns(np.flatnonzero(mask), self.names)))
