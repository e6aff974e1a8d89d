"""From `cv` to validation splits, drawn once, and from those to nested ones."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    check_cv,
)

from fastdimred._api.inputs import read_complete
from fastdimred._data import memory
from fastdimred._data.rows import Split
from fastdimred._engines.base import Validation
from fastdimred._types import Array, Floats, Indices

_FOR_INDEPENDENT_ROWS = KFold, RepeatedKFold, ShuffleSplit, LeaveOneOut
MANY_SPLITS = 50  # after so many, the memory for the rest is checked
OUTER_FOLDS = 5
FEW_FOLDS = range(3, 11)  # so many folds serve as their own outer folds


def splitter(cv: Any, y: Array | None, classify: bool, grouped: bool) -> Any:
    """As `check_cv`, but a number of folds respects groups when there are any."""
    if cv is None or isinstance(cv, Integral):
        stratify = classify and y is not None and y.ndim == 1
        if grouped:
            return (StratifiedGroupKFold if stratify else GroupKFold)(5 if cv is None else cv)
        return check_cv(cv, y if stratify else None, classifier=stratify)
    return check_cv(cv)


def ignores_order(cv: Any) -> bool:
    """Whether these splits treat the rows as independent of each other."""
    return cv is None or isinstance(cv, Integral) or type(cv) in _FOR_INDEPENDENT_ROWS


def draw(cv: Any, X: Any, y: Array | None, weights: Floats | None, **params: Any) -> Validation:
    n_rows = X.shape[0]
    if type(cv) is LeaveOneOut:
        rows = weighted_rows(n_rows, weights)
        if len(rows) < 2:
            raise ValueError(f"Leave-one-out needs at least two rows, but n_samples={len(rows)}.")
        return Validation([Split(rows, rows)], leave_one_out=True)
    count = cache(partial(cv.get_n_splits, X, y, params.get("groups"))) if _is_known(cv) else int
    return from_pairs(cv.split(X, y, **params), n_rows, weights, count)


def _is_known(cv: Any) -> bool:
    return type(cv).__module__.startswith("sklearn.")


def weighted_rows(n_rows: int, weights: Floats | None) -> Indices:
    return np.arange(n_rows) if weights is None else np.flatnonzero(weights)


def from_pairs(
    pairs: Iterable[Any], n_rows: int, weights: Floats | None, count: Callable[[], int] = int
) -> Validation:
    """Rows of zero weight are left out, and so are splits with nothing left to validate on.

    `count` tells how many splits will come, if that is known.
    """
    splits = []
    for number, pair in enumerate(pairs):
        split = Split(*(_indices(rows, n_rows, number) for rows in pair))
        if weights is not None:
            split = Split(*(rows[weights[rows] > 0] for rows in split))
            if not len(split.train):
                raise ValueError(f"Every training row of split {number} has zero sample_weight.")
        if len(split.validation):
            splits.append(split)
            memory.charge(split.nbytes)
        if number % MANY_SPLITS == MANY_SPLITS - 1:
            memory.check(split.nbytes * max(count() - number, 0), "These splits", "Use fewer")
    if not splits:
        raise ValueError(
            "cv gave no split with weighted validation rows. If it is a generator, an earlier fit "
            "used it up: pass a list."
        )
    return _closed_form(splits, n_rows)


def _indices(rows: Any, n_rows: int, number: int) -> Indices:
    rows = read_complete(rows, "cv")
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError(f"Split {number} of cv has no training rows, or no validation rows.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.max() >= n_rows or rows.min() < 0:
        raise ValueError(f"Split {number} of cv must list row positions from 0 to {n_rows - 1}.")
    return rows.astype(np.intp, copy=False)


def _closed_form(splits: list[Split], n_rows: int) -> Validation:
    """Recognise leave-one-out by what it does."""
    validation = Validation(splits)
    if validation.pooled and len(splits) > 2 and _partitions(splits, n_rows):
        rows = np.sort([split.validation[0] for split in splits])
        return Validation([Split(rows, rows)], leave_one_out=True)
    return validation


def _partitions(splits: Any, n_rows: int) -> bool:
    """Whether each row is validated once, by a model trained on all the others."""
    counts = np.bincount(np.concatenate([split.validation for split in splits]), minlength=n_rows)
    return counts.max() == 1 and all(
        np.array_equal(np.bincount(np.concatenate(split), minlength=n_rows), counts)
        for split in splits
    )


def has_one_value_a_fold(validation: Validation, y: Array | None) -> bool:
    """As when each fold is a patient, and y describes the patient."""
    if y is None or len(validation.splits) < 2 or validation.pooled:
        return False
    return all((y[rows] == y[rows[0]]).all() for _, rows in validation.splits)


def check_fold_sizes(validation: Validation) -> None:
    """R² is undefined on one row."""
    sizes = [len(split.validation) for split in validation.splits]
    if sum(sizes) == 1 or (min(sizes) == 1 and not validation.pooled):
        raise ValueError(
            f"Too few rows for {len(sizes)} folds: R² is undefined on a validation fold of one "
            "row. Use fewer folds, cv=LeaveOneOut(), or scoring='neg_mean_squared_error'."
        )


def nest(
    validation: Validation,
    n_rows: int,
    groups: Array | None,
    classes: Indices | None,
    ranks: bool,
) -> list[tuple[Validation, Validation]]:
    """The inner splits and the outer split of each outer fold.

    Splits that cannot be scored are left out: those that train on one class, or, if the scorer
    `ranks` rows, validate on one.
    """

    def usable(split: Split) -> bool:
        sides = split if ranks and not validation.pooled else split[:1]
        return classes is None or all(np.ptp(classes[rows]) for rows in sides)

    # Too few groups to nest, such as two, leave only outer folds that cut across them.
    for whole in [groups] if groups is None else [groups, None]:
        pairs = [
            (inner._replace(splits=kept), outer)
            for inner, outer in _nest(validation, n_rows, whole, classes)
            if usable(outer.splits[0]) and (kept := list(filter(usable, inner.splits)))
        ]
        if len(pairs) >= 2:
            return pairs
    raise ValueError(
        "There are too few rows, groups or rows of a class to choose the size by nested "
        "validation. Give n_features_to_select a number, or give tol."
    )


def _nest(
    validation: Validation, n_rows: int, groups: Array | None, classes: Indices | None
) -> list[tuple[Validation, Validation]]:
    splits = validation.splits
    if not validation.leave_one_out and len(splits) >= FEW_FOLDS[0] and _partitions(splits, n_rows):
        if len(splits) in FEW_FOLDS and not validation.pool_folds:
            return [
                (_without(validation, split.validation, n_rows), Validation([split]))
                for split in splits
            ]
        groups = np.zeros(n_rows, np.intp)  # whatever kept a fold's rows together still holds
        for number, split in enumerate(splits):
            groups[split.validation] = number
    pairs = []
    for outer in _outer_splits(validation, groups, classes):
        memory.charge(outer.nbytes)
        barred = outer.validation
        if _time_gap(splits) is not None:
            barred = np.arange(outer.train.max() + 1, n_rows)
        pairs.append((_without(validation, barred, n_rows), Validation([outer])))
    return pairs


def _without(validation: Validation, barred: Indices, n_rows: int) -> Validation:
    whole_size = sum(split.nbytes for split in validation.splits)
    memory.require(whole_size, "Nesting these splits", "Use fewer, or give n_features_to_select")
    allowed = np.ones(n_rows, bool)
    allowed[barred] = False
    splits = []
    for whole in validation.splits:
        split = Split(*(rows[allowed[rows]] for rows in whole))
        if len(split.train) and len(split.validation) >= min(len(whole.validation), 2):
            splits.append(split)
            memory.charge(split.nbytes)
    return validation._replace(splits=splits)


def _time_gap(splits: Any) -> int | None:
    """The rows between training and validation, if every split looks only at the past."""
    gap = min(int(split.validation.min() - split.train.max()) - 1 for split in splits)
    return gap if gap >= 0 and len(splits) > 1 else None


def _outer_splits(
    validation: Validation, groups: Array | None, classes: Indices | None
) -> list[Split]:
    splits = validation.splits
    rows = np.unique(np.concatenate([split.train for split in splits]))
    if (gap := _time_gap(splits)) is not None:
        # They share out the validated rows, after enough of those to search on.
        validated = np.unique(np.concatenate([split.validation for split in splits]))
        first = min(split.validation.max() for split in splits)
        later = validated[
            max(len(validated) // OUTER_FOLDS, 2, validated.searchsorted(first) + 1) :
        ]
        later = later[later > validated[0] + gap + 1]
        window, count = max(len(split.train) for split in splits), min(OUTER_FOLDS, len(later) // 2)
        rows = np.union1d(rows, validated)
        tests = np.array_split(later, count) if count else []
        return [Split(rows[rows < test[0] - gap][-window:], test) for test in tests]
    # Groups, or else rows in class order, are dealt out in turn: every fold is like the whole.
    if groups is not None:
        _, first, turns = np.unique(groups[rows], return_index=True, return_inverse=True)
        if validation.pool_folds and classes is not None:  # each group is of one class
            turns = np.argsort(np.argsort(classes[rows[first]], kind="stable"))[turns]
    elif classes is not None:
        turns = np.argsort(np.argsort(classes[rows], kind="stable"))
    else:
        turns = np.arange(len(rows))
    units = turns.max() + 1  # a fold must have two, if one alone cannot be scored
    count = min(OUTER_FOLDS, units // 2 if validation.pool_folds else units, len(rows) // 2)
    if count < 2:
        return []
    return [Split(rows[turns % count != i], rows[turns % count == i]) for i in range(count)]
