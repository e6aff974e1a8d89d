"""How often each feature is selected, over subsamples of the rows."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.parallel import Parallel, delayed

from fastdimred._api import inputs
from fastdimred._api.options import require
from fastdimred._api.problem import criterion_of
from fastdimred._data.rows import RowGroups, encode
from fastdimred._types import Array, Indices, is_count, is_number


def selection_stability(
    selector: Any,
    X: Any,
    y: Any = None,
    *,
    n_resamples: int = 100,
    fraction: float = 0.5,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> dict[str, float]:
    """Fit a selector on many subsamples, and count how often it selects each feature.

    Subsamples are drawn without replacement and keep the rows' order. They keep each class's share,
    and take groups whole.

    Parameters
    ----------
    selector : selector
        It is cloned, and its `cv` must apply to any subset of the rows.
    X, y, sample_weight, groups
        As for the selector's `fit`.
    n_resamples : int, default=100
    fraction : float, default=0.5
        The share of the rows, or of the groups, in each subsample.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Subsamples to fit at once, through joblib.

    Returns
    -------
    dict
        Feature name → frequency, most frequent first. Unnamed columns are "x0", "x1", ...

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastdimred import SequentialFeatureSelector
    >>> X, y = load_diabetes(return_X_y=True)
    >>> selector = SequentialFeatureSelector(criterion="bic")
    >>> list(selection_stability(selector, X, y, random_state=0))[:2]
    ['x2', 'x8']
    """
    require(hasattr(selector, "get_support"), "selector", selector, "a feature selector")
    require(is_count(n_resamples), "n_resamples", n_resamples, "a count from 1")
    require(is_number(fraction) and 0 < fraction < 1, "fraction", fraction, "in (0, 1)")
    cv = getattr(selector, "cv", None)
    fixed_rows = not (cv is None or is_count(cv) or hasattr(cv, "split"))
    expected = "a number of folds or a splitter, since a subsample has other rows"
    require(not (fixed_rows or hasattr(cv, "test_fold")), "cv", cv, expected)
    matrix = inputs.read_matrix(X)
    n = matrix.shape[0]
    given = {"y": y, "sample_weight": sample_weight, "groups": groups}
    by_row = {
        key: inputs.read_vector(value, n, key) for key, value in given.items() if value is not None
    }

    estimator, strata = getattr(selector, "estimator", None), np.zeros(n, np.intp)
    criterion = criterion_of(selector)
    if (criterion and criterion.classifies) or (estimator is not None and is_classifier(estimator)):
        labels = inputs.read_labels(y, n)
        strata = encode(labels)[1] if labels.ndim == 1 else strata
    sampler = _Sampler(strata, by_row.get("groups"), fraction)
    rng = np.random.default_rng(
        random_state.randint(2**31)
        if isinstance(random_state, np.random.RandomState)
        else random_state
    )
    named = hasattr(type(X), "columns")
    fits = Parallel(n_jobs)(
        delayed(_select)(selector, X if named else matrix, by_row, sampler.draw(rng))
        for _ in range(n_resamples)
    )
    supports, complaints = zip(*fits, strict=True)
    if said := [complaint for complaint in complaints if complaint]:
        warnings.warn(f"{len(said)} of {n_resamples} subsamples warned: {said[0]}", stacklevel=2)
    frequencies = np.mean(supports, axis=0)
    names = list(X.columns) if named else []
    if not (named and all(isinstance(name, str) for name in names)):
        names = [f"x{j}" for j in range(matrix.shape[1])]
    return {names[j]: float(frequencies[j]) for j in np.argsort(-frequencies, kind="stable")}


class _Sampler:
    """Draws units, which are rows or groups, within strata. A group has its commonest class."""

    def __init__(self, classes: Indices, groups: Array | None, fraction: float) -> None:
        self._unit_of, self._fraction = np.arange(len(classes)), fraction
        if groups is not None:
            self._unit_of = encode(groups)[1]
            counts = np.zeros((self._unit_of.max() + 1, classes.max() + 1))
            np.add.at(counts, (self._unit_of, classes), 1)
            classes = counts.argmax(axis=1)
        self._strata = RowGroups.by_class(classes, classes.max() + 1, None).members(len(classes))

    def draw(self, rng: np.random.Generator) -> Indices:
        chosen = np.zeros(len(self._unit_of), bool)
        for units in self._strata:
            chosen[rng.permutation(units)[: max(round(self._fraction * len(units)), 1)]] = True
        return np.flatnonzero(chosen[self._unit_of])


def _select(selector: Any, X: Any, by_row: dict[str, Any], rows: Indices) -> tuple[Array, str]:
    """The support, and the first warning."""
    part = getattr(X, "iloc", X)[rows] if hasattr(X, "columns") else X.take_rows(rows).native()
    arguments = {key: value[rows] for key, value in by_row.items()}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        support = clone(selector).fit(part, arguments.pop("y", None), **arguments).get_support()
    return support, str(caught[0].message) if caught else ""
