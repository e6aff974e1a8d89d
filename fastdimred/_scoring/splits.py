"""From `cv` to validation splits, which are drawn once for a fit."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection as ms

from fastdimred._data import memory
from fastdimred._data.rows import Split
from fastdimred._data.storage.kinds import read_complete
from fastdimred._scoring.target import Target
from fastdimred._scoring.validation import LeaveOneOut, Validation
from fastdimred._types import Array, Floats, Indices

MANY_SPLITS = 50  # after so many, the memory for the rest is checked


def draw(cv: Any, X: Any, target: Target, stratify: bool, **params: Any) -> Validation:
    """As `check_cv` would split, but a number of folds respects groups when there are any."""
    n_rows, y, groups = X.shape[0], target.y, target.groups
    if groups is not None:
        params["groups"] = groups
        if cv is None or isinstance(cv, Integral):
            cv = (ms.StratifiedGroupKFold if stratify else ms.GroupKFold)(cv or 5)
    cv = ms.check_cv(cv, y if stratify else None, classifier=stratify)
    if type(cv) is ms.LeaveOneOut:
        return LeaveOneOut(weighted_rows(n_rows, target.weights, "Leave-one-out"))
    known = type(cv).__module__.startswith("sklearn.")
    count = cache(partial(cv.get_n_splits, X, y, groups)) if known else int
    return from_pairs(cv.split(X, y, **params), n_rows, target.weights, count)


def weighted_rows(n_rows: int, weights: Floats | None, purpose: str) -> Indices:
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights[:n_rows])
    if len(rows) < 2:
        raise ValueError(f"{purpose} needs at least two rows, but n_samples={len(rows)}.")
    return rows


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
    validation = Validation(splits)
    if validation.pooled and len(splits) > 2 and is_partition(splits, n_rows):
        return LeaveOneOut(np.sort([split.validation[0] for split in splits]))
    return validation


def _indices(rows: Any, n_rows: int, number: int) -> Indices:
    rows = read_complete(rows, "cv")
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError(f"Split {number} of cv has no training rows, or no validation rows.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.max() >= n_rows or rows.min() < 0:
        raise ValueError(f"Split {number} of cv must list row positions from 0 to {n_rows - 1}.")
    return rows.astype(np.intp, copy=False)


def is_partition(splits: Sequence[Split], n_rows: int) -> bool:
    """Whether each row is validated once, by a model trained on all the others."""
    counts = np.bincount(np.concatenate([split.validation for split in splits]), minlength=n_rows)
    return counts.max() == 1 and all(
        np.array_equal(np.bincount(np.concatenate(split), minlength=n_rows), counts)
        for split in splits
    )


def pool_if_constant(validation: Validation, y: Array | None) -> Validation:
    """Pool folds that each have one value of y, as when a fold is a patient and y a diagnosis."""
    if y is None or validation.pooled or len(validation.splits) < 2:
        return validation
    constant = all((y[rows] == y[rows[0]]).all() for _, rows in validation.splits)
    return Validation(validation.splits, pool_folds=True) if constant else validation
