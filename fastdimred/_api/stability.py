"""How often each feature is selected, over subsamples of the rows."""

import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from fastdimred._api import inputs, targets
from fastdimred._api.options import require
from fastdimred._api.problem import criterion_of
from fastdimred._data.matrix import Storage
from fastdimred._data.rows import RowGroups, encode
from fastdimred._data.table.coding import Input
from fastdimred._data.table.frame import Frame
from fastdimred._engines.refit.arguments import take_rows
from fastdimred._search.results import Names
from fastdimred._table import ShownAsTable, Table
from fastdimred._types import Array, Indices, is_count, is_number


class Stability(ShownAsTable, dict[str, float]):
    """Column name → the share of the subsamples that selected it, most frequent first.

    It shows as a table, in which a feature group is one row.

    Attributes
    ----------
    group_names : dict
        Column name → the name of its feature group.
    """

    def __init__(self, frequencies: Any = (), group_names: Mapping[str, str] | None = None) -> None:
        super().__init__(frequencies)
        self.group_names = dict(group_names or {})

    def table(self) -> Table:
        """A row for each column or feature group."""
        units = {self.group_names.get(name, name): value for name, value in self.items()}
        return Table({"feature": list(units), "frequency": list(units.values())})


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
) -> Stability:
    """Fit a selector on many subsamples, and count how often it selects each feature.

    Subsamples are drawn without replacement and keep the rows' order. They keep each class's share,
    and take groups whole.

    Parameters
    ----------
    selector : selector, or a Pipeline that holds one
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
    Stability
        A dict of name → frequency, most frequent first. The names are those of the columns that
        the selector is given. Unnamed columns are "x0", "x1", ...

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastdimred import SequentialFeatureSelector
    >>> X, y = load_diabetes(return_X_y=True)
    >>> selector = SequentialFeatureSelector(criterion="bic")
    >>> list(selection_stability(selector, X, y, random_state=0))[:2]
    ['x2', 'x8']
    """
    before, selector = _split_pipeline(selector)
    require(is_count(n_resamples), "n_resamples", n_resamples, "a count from 1")
    require(is_number(fraction) and 0 < fraction < 1, "fraction", fraction, "in (0, 1)")
    cv = getattr(selector, "cv", None)
    fixed_rows = not (cv is None or is_count(cv) or hasattr(cv, "split"))
    expected = "a number of folds or a splitter, since a subsample has other rows"
    require(not (fixed_rows or hasattr(cv, "test_fold")), "cv", cv, expected)
    table = inputs.read_table(X)
    n = table.shape[0]
    given = {"y": y, "sample_weight": sample_weight, "groups": groups}
    by_row = {
        key: targets.read_vector(value, n, key) for key, value in given.items() if value is not None
    }

    estimator, strata = getattr(selector, "estimator", None), np.zeros(n, np.intp)
    criterion = criterion_of(selector)
    if (criterion and criterion.classifies) or is_classifier(
        selector if estimator is None else estimator
    ):
        labels = targets.read_labels(y, n)
        strata = encode(labels)[1] if labels.ndim == 1 else strata
    sampler = _Sampler(strata, by_row.get("groups"), fraction)
    rng = np.random.default_rng(
        random_state.randint(2**31)
        if isinstance(random_state, np.random.RandomState)
        else random_state
    )
    source = X if isinstance(table, Frame) else table
    fits = Parallel(n_jobs)(
        delayed(_select)(before, selector, source, by_row, sampler.draw(rng))
        for _ in range(n_resamples)
    )
    if said := [fit.complaint for fit in fits if fit.complaint]:
        warnings.warn(f"{len(said)} of {n_resamples} subsamples warned: {said[0]}", stacklevel=2)
    counts = Counter(dict.fromkeys(_column_names(table), 0) if before is None else {})
    for fit in fits:
        names = list(counts) if fit.names is None else fit.names
        counts.update(dict.fromkeys(fit.names or (), 0))
        counts.update(names[j] for j in fit.selected)
    groups = {names[j]: name for j, name in fits[-1].group_names.items()}
    return Stability({name: count / n_resamples for name, count in counts.most_common()}, groups)


def _split_pipeline(model: Any) -> tuple[Pipeline | None, Any]:
    """Any steps before the last selector, and that selector."""
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    places = [at for at, step in enumerate(steps) if hasattr(step, "get_support")]
    require(places, "selector", model, "a feature selector, or a Pipeline that holds one")
    return model[: places[-1]] if places[-1] else None, steps[places[-1]]


def _column_names(table: Input) -> list[str]:
    return list(Names(inputs.labels_of(table)).of(range(table.shape[1])))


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


class _Fit(NamedTuple):
    selected: list[int]
    names: list[str] | None  # of the selector's columns, if earlier steps made them
    group_names: dict[int, str]
    complaint: str  # the first warning


def _select(
    before: Pipeline | None, selector: Any, X: Any, by_row: dict[str, Any], rows: Indices
) -> _Fit:
    part = X.take_rows(rows).native() if isinstance(X, Storage) else take_rows(X, rows)
    arguments, names = {key: value[rows] for key, value in by_row.items()}, None
    y = arguments.pop("y", None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        if before is not None:
            part = (before := clone(before)).fit_transform(part, y)
            try:
                names = before.get_feature_names_out().tolist()
            except AttributeError:  # a step does not name its output
                names = _column_names(inputs.read_table(part))
        fitted = clone(selector).fit(part, y, **arguments)
    groups = getattr(getattr(fitted, "path_", None), "group_names", {})
    complaint = str(caught[0].message) if caught else ""
    return _Fit(np.flatnonzero(fitted.get_support()).tolist(), names, groups, complaint)
