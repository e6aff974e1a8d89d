"""What PCA and LDA share: reading X, and mapping its rows wherever they are stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastdimred._api import inputs
from fastdimred._api.options import require_limit
from fastdimred._data import memory
from fastdimred._data.dense import SMALL_VALUES
from fastdimred._data.matrix import Block, Storage
from fastdimred._data.standardized import Centre
from fastdimred._kernels.threads import kernel_threads
from fastdimred._types import Array, Floats

# Of an attribute's largest value; those down to 1e-13 of it must keep their digits too.
FLOAT32_RANGE = 1e-24, 1e37
Method = TypeVar("Method", bound=Callable[..., Any])


class Extractor(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The public attributes are the state. Private ones only add the digits that those lack.

    A mean of 1e9 leaves few digits for what varies, and float32 none. So the fit keeps fuller
    copies, which count for as long as the public attributes are still their rounded values.
    """

    _centre: tuple[Floats, Floats]  # a `Centre`, as a plain tuple for the sake of pickles

    def _read_fitted(self, X: Any, n_features: int) -> Storage:
        matrix = inputs.read_matrix(X)
        if hasattr(self, "n_features_in_"):
            inputs.remember_columns(self, X, matrix, reset=False)
        if matrix.shape[1] != n_features:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but the fitted attributes are for {n_features}."
            )
        return matrix

    def _fitted(self, name: str, ndmin: int = 1) -> Array:
        if not hasattr(self, name):
            check_is_fitted(self, name)
        return np.array(getattr(self, name), ndmin=ndmin, copy=None)

    def _centre_at(self, name: str, n_features: int) -> Centre:
        """The centre that a public attribute gives."""
        mean = self._fitted(name)
        if hasattr(self, "_centre") and is_rounded(mean, (own := Centre(*self._centre)).mean):
            return own
        return Centre(np.broadcast_to(mean, n_features).astype(float), np.zeros(n_features))

    def _map(
        self,
        matrix: Storage,
        centre: Centre,
        right: Floats,
        like: Array,
        finish: Callable[[Block, Any], Any] | None = None,
        reads_block: bool = False,
    ) -> Any:
        """`finish(block, (block − mean) · right)` for each block of rows."""
        matrix = matrix if reads_block else matrix.for_product(right.shape[1])
        names = getattr(self, "feature_names_in_", None)
        right = np.ascontiguousarray(right, float)
        return matrix.export(matrix.map_rows(partial(_project, centre, right, finish, names), like))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def is_rounded(public: Array, exact: Floats) -> bool:
    alike = public.dtype.kind == "f" and public.shape == exact.shape
    return alike and bool((public == exact.astype(public.dtype, copy=False)).all())


def rounded(values: Floats, dtype: np.dtype) -> Array:
    """In the data's dtype, unless that is float32 and they are beyond its range."""
    if dtype == np.float32:
        size = np.abs(values).max(initial=0, where=np.isfinite(values))
        dtype = dtype if size == 0 or FLOAT32_RANGE[0] < size < FLOAT32_RANGE[1] else values.dtype
    return values.astype(dtype, order="C")


@contextmanager
def fitting(matrix: Storage, names: Any) -> Iterator[None]:
    """The setting of a fit. Small data start no threads, so they skip arranging them."""
    small = matrix.shape[0] * matrix.shape[1] <= SMALL_VALUES
    with inputs.naming_columns(matrix, names), nullcontext() if small else kernel_threads():
        yield


def _project(centre: Centre, right: Floats, finish: Any, names: Any, block: Block) -> Any:
    with np.errstate(all="ignore"):
        projected = centre.project(block, right)
        # NaN and infinity spread to the result, which is far smaller to check than the block.
        if not (right.shape[1] and bool(block.xp.isfinite(block.xp.sum(projected[:, 0])))):
            inputs.check_finite(block, names)
    return projected if finish is None else finish(block, projected)


def within_budget(method: Method) -> Method:
    """Run an estimator's method within its `max_memory`."""

    @wraps(method)
    def budgeted(self: Any, *arguments: Any, **options: Any) -> Any:
        require_limit("max_memory", self.max_memory)
        with memory.budget(self.max_memory):
            return method(self, *arguments, **options)

    return cast(Method, budgeted)


def replace_state(estimator: Any, fitted: Any) -> None:
    """Fits are made on a copy, so that one that fails leaves the estimator as it was."""
    vars(estimator).clear()
    vars(estimator).update(vars(fitted))


def working_copy(estimator: Any, keep: bool) -> Any:
    """A shallow copy; without what an earlier fit learnt, unless `keep`."""
    copy = object.__new__(type(estimator))
    learnt = ("_centre", "_moments", "_decision")
    vars(copy).update(
        (name, value)
        for name, value in vars(estimator).items()
        if keep or not (name.endswith("_") or name in learnt)
    )
    return copy


def copy_to_extend(estimator: Any) -> tuple[Any, bool]:
    """A working copy for `partial_fit`, and whether this is its first batch."""
    first = not hasattr(estimator, "n_features_in_")
    if not first and not hasattr(estimator, "_moments"):
        raise ValueError(
            "fit took a route that keeps no d × d scatter, so partial_fit cannot carry on from "
            "it. Give every batch to partial_fit."
        )
    return working_copy(estimator, keep=True), first
