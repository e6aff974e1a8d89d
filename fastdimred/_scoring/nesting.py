"""Nested splits: outer folds, and the user's splits restricted to each outer training set."""

from collections.abc import Sequence

import numpy as np

from fastdimred._data import memory
from fastdimred._data.rows import Split
from fastdimred._scoring.scorers import Scorer
from fastdimred._scoring.splits import is_partition
from fastdimred._scoring.target import Target
from fastdimred._scoring.validation import LeaveOneOut, Validation
from fastdimred._types import Array, Indices

OUTER_FOLDS = 5
FEW_FOLDS = range(3, 11)  # so many folds serve as their own outer folds


def nest(
    validation: Validation, n_rows: int, target: Target, scorer: Scorer
) -> list[tuple[Validation, Validation]]:
    """The inner splits and the outer split of each outer fold.

    Splits that cannot be scored are left out: those that train on one class, or, if the scorer
    ranks rows, validate on one.
    """
    classes = target.codes if scorer.classifies and target.y.ndim == 1 else None

    def usable(split: Split) -> bool:
        sides = split if scorer.ranks_rows and not validation.pooled else split[:1]
        return classes is None or all(np.ptp(classes[rows]) for rows in sides)

    def restricted(barred: Indices) -> Validation | None:
        if isinstance(validation, LeaveOneOut):
            return LeaveOneOut(np.setdiff1d(validation.rows, barred, assume_unique=True))
        kept = list(filter(usable, _without(validation.splits, barred, n_rows)))
        return Validation(kept, validation.pool_folds) if kept else None

    # Too few groups to nest, such as two, leave only outer folds that cut across them.
    for groups in [None] if target.groups is None else [target.groups, None]:
        pairs = [
            (inner, Validation([outer]))
            for outer, barred in _outer_folds(validation, n_rows, groups, classes)
            if usable(outer) and (inner := restricted(barred))
        ]
        if len(pairs) >= 2:
            return pairs
    raise ValueError(
        "There are too few rows, groups or rows of a class to choose the size by nested "
        "validation. Give n_features_to_select a number, or give tol."
    )


def _outer_folds(
    validation: Validation, n_rows: int, groups: Array | None, classes: Indices | None
) -> list[tuple[Split, Indices]]:
    """Each outer split, with the rows that its inner search must not see."""
    splits = (validation.one_split() if isinstance(validation, LeaveOneOut) else validation).splits
    if len(splits) >= FEW_FOLDS[0] and is_partition(splits, n_rows):
        if len(splits) in FEW_FOLDS and not validation.pool_folds:
            return [(split, split.validation) for split in splits]
        groups = np.zeros(n_rows, np.intp)  # whatever kept a fold's rows together still holds
        for number, split in enumerate(splits):
            groups[split.validation] = number
    rows = np.unique(np.concatenate([split.train for split in splits]))
    gap = min(int(split.validation.min() - split.train.max()) - 1 for split in splits)
    if gap >= 0 and len(splits) > 1:  # every split trains on the past
        outer = _in_time_order(splits, rows, gap)
        barred = [np.arange(split.train.max() + 1, n_rows) for split in outer]
    else:
        outer = _dealt_out(rows, groups, classes, validation.pool_folds)
        barred = [split.validation for split in outer]
    memory.charge(sum(split.nbytes for split in outer))
    return list(zip(outer, barred, strict=True))


def _without(splits: Sequence[Split], barred: Indices, n_rows: int) -> list[Split]:
    size = sum(split.nbytes for split in splits)
    memory.require(size, "Nesting these splits", "Use fewer, or give n_features_to_select")
    allowed, kept = np.ones(n_rows, bool), []
    allowed[barred] = False
    for whole in splits:
        split = Split(*(rows[allowed[rows]] for rows in whole))
        if len(split.train) and len(split.validation) >= min(len(whole.validation), 2):
            kept.append(split)
            memory.charge(split.nbytes)
    return kept


def _in_time_order(splits: Sequence[Split], rows: Indices, gap: int) -> list[Split]:
    """Share out the validated rows, after leaving enough of them for the first inner search."""
    validated = np.unique(np.concatenate([split.validation for split in splits]))
    first = min(split.validation.max() for split in splits)
    later = validated[max(len(validated) // OUTER_FOLDS, 2, validated.searchsorted(first) + 1) :]
    later = later[later > validated[0] + gap + 1]
    window, count = max(len(split.train) for split in splits), min(OUTER_FOLDS, len(later) // 2)
    rows, tests = np.union1d(rows, validated), np.array_split(later, count) if count else []
    return [Split(rows[rows < test[0] - gap][-window:], test) for test in tests]


def _dealt_out(
    rows: Indices, groups: Array | None, classes: Indices | None, constant_groups: bool
) -> list[Split]:
    """Deal out the groups, or else the rows in class order, so that each fold is like the whole."""
    if groups is not None:
        _, first, turns = np.unique(groups[rows], return_index=True, return_inverse=True)
        if constant_groups and classes is not None:
            turns = np.argsort(np.argsort(classes[rows[first]], kind="stable"))[turns]
    elif classes is not None:
        turns = np.argsort(np.argsort(classes[rows], kind="stable"))
    else:
        turns = np.arange(len(rows))
    units = turns.max() + 1  # a fold needs two groups, if one alone cannot be scored
    count = min(OUTER_FOLDS, units // 2 if constant_groups else units, len(rows) // 2)
    if count < 2:
        return []
    return [Split(rows[turns % count != i], rows[turns % count == i]) for i in range(count)]
