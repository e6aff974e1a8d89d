"""What the user's estimator is given: some columns, and parameters that are cut to match."""

from collections.abc import Collection, Mapping
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import has_fit_parameter

from fastdimred._types import Indices

# The fit parameters of LightGBM, XGBoost, CatBoost and scikit-learn that hold other rows of X.
OTHER_ROWS = "eval_set", "eval_X", "X_val"


def _parts(estimator: Any) -> list[Any]:
    return [value for value in estimator.get_params().values() if hasattr(value, "fit")]


def allows_nan(estimator: Any) -> bool:
    """Whether NaN may reach the estimator. Of one that is made of others, only trying tells."""
    return get_tags(estimator).input_tags.allow_nan or bool(_parts(estimator))


def ignores_names(estimator: Any) -> bool:
    """Whether it is all scikit-learn's own, with no parameter that could pick a column by name."""
    values = [v for key, v in estimator.get_params().items() if key.split("__")[-1] != "steps"]
    return all(
        value is None
        or np.isscalar(value)
        or (hasattr(value, "fit") and type(value).__module__.startswith("sklearn."))
        for value in (estimator, *values)
    )


def weight_parameters(estimator: Any) -> list[str]:
    """The names under which `fit` takes sample weights, for every step that takes them."""
    if isinstance(estimator, Pipeline):
        *before, (last, model) = estimator.steps
        names = [f"{name}__sample_weight" for name, step in before if _names_weights(step)]
        return names + [f"{last}__{key}" for key in weight_parameters(model)]
    if _names_weights(estimator):
        return ["sample_weight"]
    kinds = [parameter.kind for parameter in signature(estimator.fit).parameters.values()]
    if Parameter.VAR_KEYWORD not in kinds:
        return []
    inner = getattr(estimator, "regressor", None) or getattr(estimator, "estimator", None)
    return weight_parameters(inner) if isinstance(inner, Pipeline) else ["sample_weight"]


def _names_weights(estimator: Any) -> bool:
    return bool(has_fit_parameter(estimator, "sample_weight"))


def take_columns(X: Any, columns: Indices) -> Any:
    return _safe_indexing(X, columns, axis=1) if hasattr(type(X), "columns") else X[:, columns]


def take_rows(values: Any, rows: Indices) -> Any:
    return values[rows] if isinstance(values, np.ndarray) else _safe_indexing(values, rows)


def at_rows(params: Mapping[str, Any], rows: Indices, n_rows: int) -> dict[str, Any]:
    """Parameters with one value a row follow the rows."""

    def follows(name: str, value: Any) -> bool:
        if name.endswith((*OTHER_ROWS, "y_val")) or name.split("__")[-1].startswith("eval_"):
            return False
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return tuple(shape[:1]) == (n_rows,)

    return {k: take_rows(v, rows) if follows(k, v) else v for k, v in params.items()}


class Narrowing:
    """Cuts an estimator's parameters, and those of its fit, to a subset of X's columns."""

    def __init__(self, estimator: Any, labels: Collection[Any]) -> None:
        self._labels = list(labels)
        self._names = {label for label in labels if isinstance(label, str)}
        self._by_name = {
            key: value
            for key, value in (estimator.get_params() if self._names else {}).items()
            if self._cut(key, value, ()) is not value
        }

    def estimator(self, estimator: Any, columns: Indices) -> Any:
        if not self._by_name:
            return estimator
        return clone(estimator).set_params(**self.params(self._by_name, columns))

    def params(self, params: Mapping[str, Any], columns: Indices) -> dict[str, Any]:
        kept = {self._labels[j] for j in columns.tolist()} if self._names and params else ()
        return {
            key: _cut_rows(value, columns)
            if key.endswith(OTHER_ROWS)
            else self._cut(key, value, kept)
            for key, value in params.items()
        }

    def _cut(self, key: str, value: Any, kept: Collection[str]) -> Any:
        """Lists and dicts of column names, and a ColumnTransformer's."""
        if key.split("__")[-1] == "transformers":
            return [(*each[:2], self._cut_one(each[2], kept)) for each in value]
        listed = isinstance(value, list | tuple | dict) or getattr(value, "ndim", 0) == 1
        if not (listed and len(value) and all(map(self._is_name, value))):
            return value
        if isinstance(value, dict):
            return {name: each for name, each in value.items() if name in kept}
        return [name for name in value if name in kept]

    def _cut_one(self, columns: Any, kept: Collection[str]) -> Any:
        if self._is_name(columns):
            return columns if columns in kept else []
        return self._cut("", columns, kept)

    def _is_name(self, value: Any) -> bool:
        return isinstance(value, str) and value in self._names


def _cut_rows(value: Any, columns: Indices) -> Any:
    """A matrix, a tuple (X, y), or a list or tuple of those."""
    if not isinstance(value, list | tuple):
        return take_columns(value, columns) if len(getattr(value, "shape", ())) == 2 else value
    is_pair = len(value) == 2 and np.shape(getattr(value[0], "shape", ())) == (2,)
    if is_pair and getattr(value[1], "shape", ())[1:] != value[0].shape[1:]:
        return take_columns(value[0], columns), value[1]
    return type(value)(_cut_rows(each, columns) for each in value)
