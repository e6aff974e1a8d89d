"""From data as users hold it to checked arrays, with errors that name the columns."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import validate_data

from fastdimred._data import memory
from fastdimred._data.matrix import Matrix, NotReadable, Storage, UnusableColumns
from fastdimred._data.rows import encode
from fastdimred._data.storage.kinds import (
    host_array,
    is_lazy,
    is_storage,
    masked_as_nan,
    read_complete,
    unlabelled,
    wrap,
)
from fastdimred._tolerances import MAX_SPREAD, MAX_WEIGHT
from fastdimred._types import Array, Floats, Indices

SMALL_COPY = 2**20  # bytes: counting a frame as copied takes less time than finding out


def read_matrix(X: Any, name: str = "X") -> Storage:
    """Wrap X, without copying where it is a numeric array. Its values are checked in their pass."""
    if type(X) is not np.ndarray and is_storage(X := unlabelled(X)):
        unreal = "complex" in str(X.dtype) or getattr(X.dtype, "kind", "f") not in "biuf"
        if X.ndim != 2 or 0 in X.shape or unreal:
            raise ValueError(
                f"{name} must be a real matrix with at least one row and one column, but has shape "
                f"{tuple(X.shape)} and dtype {X.dtype}. Complex data not supported."
            )
        return wrap(X)
    if is_lazy(X):
        raise ValueError(f"{name} is a Dask data frame. Pass {name}.to_dask_array(lengths=True).")
    if hasattr(type(X), "collect_schema") and not hasattr(type(X), "to_numpy"):
        raise ValueError(f"{name} is a lazy polars frame. Pass {name}.collect().")
    if hasattr(type(X), "columns") and hasattr(type(X), "dtypes"):
        values = _from_frame(X, name)
        copied = values.nbytes < SMALL_COPY or not np.may_share_memory(values, _first_column(X))
    else:
        values = host_array(X)
        copied = isinstance(X, list | tuple)
    if values.ndim == 2 and values.dtype.kind in "OUSTmM":
        source = np.asarray(X, dtype=object) if isinstance(X, list | tuple) else values
        source = masked_as_nan(source) if source.dtype == object else source
        if text := [j for j, column in enumerate(source.T) if not _holds_numbers(column)]:
            raise _not_numeric(name, text, None)
        values, copied = source.astype(np.float64), True
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        check_array(values, input_name=name)  # raises scikit-learn's familiar message
    if copied or np.ma.is_masked(values):
        memory.charge(values.nbytes)
        if values.nbytes > SMALL_COPY:
            memory.check(0, f"Converting {name} to one array", "Pass a NumPy array")
    return wrap(values)


def _first_column(frame: Any) -> Array:
    return (frame.iloc[:, 0] if hasattr(frame, "iloc") else frame[:, 0]).to_numpy()


def read_named(frame: Any, names: list[str]) -> Storage:
    """Just these columns of a frame, in this order."""
    counts = Counter(frame.columns)
    if wrong := [j for j, name in enumerate(names) if counts[name] != 1]:
        raise ValueError(
            f"X needs exactly one of each column that the model uses, but not so for "
            f"{describe_columns(wrong, names)}. The feature names should match those of the fit."
        )
    return read_matrix(frame[names])


def remember_columns(estimator: Any, X: Any, matrix: Matrix, reset: bool) -> Any:
    """Set, or else check, `n_features_in_` and `feature_names_in_`; return the names or None."""
    names: Any = getattr(estimator, "feature_names_in_", None)
    framed = hasattr(type(X), "columns")
    if not framed and names is None:  # scikit-learn's general check takes as long as a small fit
        if reset:
            estimator.n_features_in_ = matrix.shape[1]
        if estimator.n_features_in_ == matrix.shape[1]:
            return None
    elif framed and not reset and np.array_equal(names, np.asarray(X.columns, object)):
        return names
    named = X if framed else np.broadcast_to(0, (1, matrix.shape[1]))
    validate_data(estimator, named, reset=reset, skip_check_array=True)
    return getattr(estimator, "feature_names_in_", None)


def is_irregular_frame(X: Any) -> bool:
    """Whether X is a pandas frame that is empty, or of mixed dtypes."""
    return hasattr(X, "iloc") and X.ndim == 2 and not (len(X) and _is_uniform(X.dtypes.to_numpy()))


def _is_uniform(dtypes: Array) -> bool:
    return len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "biufc"


def _holds_numbers(column: Array) -> bool:
    return column.dtype == object and not any(isinstance(value, str | bytes) for value in column)


def _from_frame(frame: Any, name: str) -> Array:
    if not hasattr(frame, "iloc"):  # polars
        with suppress(TypeError):  # if a row adds up it holds numbers; listing dtypes is slower
            sum(frame.row(0) if len(frame) else ())
            return frame.to_numpy()
        types: list[Any] = list(map(type, frame.dtypes))
        if unusable := {t for t in set(types) if not (t.is_numeric() or t.__name__ == "Boolean")}:
            raise _not_numeric(
                name, [j for j, t in enumerate(types) if t in unusable], frame.columns
            )
        return frame.to_numpy()
    dtypes = frame.dtypes.to_numpy()
    if _is_uniform(dtypes):
        return frame.to_numpy()
    others = (j for j, dtype in enumerate(dtypes) if dtype.kind not in "biuf")
    text = [j for j in others if dtypes[j].kind != "O" or not _numeric_series(frame.iloc[:, j])]
    if text:
        raise _not_numeric(name, text, frame.columns)
    memory.require(8.0 * frame.size, f"Converting {name} to one array", "Pass a NumPy array")
    return frame.to_numpy(np.float64, na_value=np.nan)


def _numeric_series(series: Any) -> bool:
    return _holds_numbers(series.to_numpy(object))


def _not_numeric(name: str, columns: Any, names: Any) -> ValueError:
    first = repr(names[int(columns[0])]) if names is not None else "'colour'"
    return ValueError(
        f"{name} has text, categories or dates in {describe_columns(columns, names)}, where "
        "numbers are needed. Drop or convert them. For a selector, a categorical column is one "
        f"unit if you dummy-code it as a group:\n    dummies = pandas.get_dummies(X[{first}], "
        f"prefix={first})\n"
        f"    X = X.drop(columns={first}).join(dummies)\n"
        f"    feature_groups={{{first}: list(dummies.columns)}}"
    )


def describe_columns(columns: Sequence[int] | Array, names: Any) -> str:
    shown = [str(j) if names is None else repr(names[int(j)]) for j in columns[:10]]
    more = f" and {len(columns) - 10:,} more" if len(columns) > 10 else ""
    return f"column{'s' * (len(columns) > 1)} {', '.join(shown)}{more}"


@contextmanager
def explaining_errors(X: Matrix, names: Any, name: str = "X") -> Iterator[None]:
    """Turn the data floor's errors into ones that name the columns and the cure."""
    try:
        yield
    except NotReadable as error:
        raise ValueError(
            f"{error} needs the rows of X in memory, and X is {X.kind}, which is never gathered "
            "silently. There, these work: LinearRegression and Ridge scored by squared error on "
            "folds, every criterion other than 'cv', scatter_matrices, PCA and LDA. Otherwise "
            "convert X to a NumPy array."
        ) from None
    except UnusableColumns as error:
        faults = np.zeros((2, X.shape[1]), bool)
        faults[:, error.columns] = X.take(error.columns).faults()
        raise _not_finite(faults, names, name) or ValueError(
            f"Input {name} varies by more than 1e140, or by less than 1e-140, in "
            f"{describe_columns(error.columns, names)}, so squares leave the range of float64. "
            "Multiply by a constant first."
        ) from None


def check_finite(X: Matrix, names: Any) -> None:
    if error := _not_finite(X.faults(), names, "X"):
        raise error


def _not_finite(faults: Array, names: Any, name: str) -> ValueError | None:
    found = [
        f"{what} in {describe_columns(np.flatnonzero(columns), names)}"
        for what, columns in zip(("NaN", "infinity"), faults, strict=True)
        if columns.any()
    ]
    cure = "Drop those rows or columns, or impute the values, as sklearn.impute.SimpleImputer does."
    return ValueError(f"Input {name} contains {' and '.join(found)}. {cure}") if found else None


def _vector(values: Any, n_rows: int, name: str, of: str) -> Array:
    array = read_complete(values, name)
    if array.ndim == 0 or len(array) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {of} has {n_rows:,} rows "
            f"but {name} has {len(array) if array.ndim else 'a single value'}. Give one for each "
            "row."
        )
    return array


def _require(y: Any, name: str) -> None:
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")


def read_numbers(y: Any, n_rows: int, name: str = "y", of: str = "X") -> Floats:
    """A regression target: one column or several."""
    _require(y, name)
    array = _vector(y, n_rows, name, of)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    try:
        array = array.astype(np.float64, copy=False)
    except (ValueError, TypeError):
        raise ValueError(
            f"{name} must hold numbers for regression, but holds text or missing values. For class "
            "labels use a classifier, or criterion='wilks'."
        ) from None
    if array.ndim > 2 or not array.size:
        raise ValueError(f"{name} must be a vector or a matrix, but has shape {array.shape}.")
    if not np.abs(array).max() < MAX_SPREAD:
        rows = np.flatnonzero(~(np.abs(array) < MAX_SPREAD).reshape(n_rows, -1).all(axis=1))
        raise ValueError(
            f"Input {name} contains NaN, infinity or values beyond 1e140, in {len(rows):,} rows "
            f"from row {rows[0]} on. Drop those rows."
        )
    return array


def check_spread(y: Floats, weights: Floats | None) -> None:
    spread = np.ptp(np.ascontiguousarray(y.reshape(len(y), -1).T), axis=1)
    weighted = spread[spread > 0] * (1 if weights is None else np.sqrt(weights.max()))
    if len(weighted) and not (min(weighted) > 1 / MAX_SPREAD and max(weighted) < 2 * MAX_SPREAD):
        raise ValueError(
            "Input y varies by more than 1e140, or by less than 1e-140, so squares leave the range "
            "of float64. Multiply by a constant first."
        )


def read_labels(y: Any, n_rows: int, name: str = "y", of: str = "X") -> Array:
    """Class labels of any type; several columns of them are left to the estimator."""
    _require(y, name)
    array = _vector(y, n_rows, name, of)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.dtype == object:
        kinds = set(map(type, array.ravel()))
        if not all(issubclass(kind, str) for kind in kinds):
            if any(issubclass(kind, str) for kind in kinds) or not kinds <= {bool, int, float}:
                raise ValueError(
                    f"Unknown label type: {name} has missing labels, or mixes text with numbers. "
                    "Drop those rows, or give every label the same type."
                )
            array = np.array(array.tolist())
    if array.dtype.kind in "fc" and type_of_target(array, name).startswith("continuous"):
        raise ValueError(
            f"Unknown label type: {name} is continuous, but classes are needed. Use a regressor, "
            "or bin the values."
        )
    return array


def read_classes(y: Any, n_rows: int) -> Array:
    """One column of class labels."""
    labels = read_labels(y, n_rows)
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, but has shape {labels.shape}.")
    if len(getattr(y, "shape", ())) == 2:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    return labels


def weighted_classes(labels: Array, weights: Floats | None) -> tuple[Array, Indices]:
    """The classes and each row's code. A class of no weight is absent."""
    if weights is not None:
        labels = np.where(weights > 0, labels, labels[weights.argmax()])
    return encode(labels)


def join_classes(known: Array, new: Array) -> Array:
    if (known.dtype.kind in "biuf") != (new.dtype.kind in "biuf"):
        raise ValueError(f"y mixes text and numbers across batches: {known} and then {new}.")
    return np.union1d(known, new)


def check_several_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}; telling classes apart needs at least "
            "two."
        )


def read_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = np.array(_vector(sample_weight, n_rows, "sample_weight", "X"), dtype=np.float64)
    if weights.ndim != 1 or not (weights.min() >= 0 and weights.max() < np.inf):
        raise ValueError("sample_weight must be one finite number, zero or more, for each row.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one row needs a positive weight.")
    if not 1 / MAX_WEIGHT < weights.max() < MAX_WEIGHT:
        raise ValueError(
            f"The largest sample_weight is {weights.max():.3g}, so weighted squares may leave the "
            "range of float64. Multiply the weights by a constant first."
        )
    return weights


def read_vector(values: Any, n_rows: int, name: str, of: str = "X") -> Array | None:
    return None if values is None else _vector(values, n_rows, name, of)
