"""The default size: nested validation, with the extended BIC as a floor where that is sound."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from fastdimred._api.problem import Problem
from fastdimred._api.progress import Progress
from fastdimred._data import memory
from fastdimred._data.rows import Split
from fastdimred._engines.base import EngineMaker, Model, Validation
from fastdimred._engines.criteria import log_choose
from fastdimred._engines.least_squares import is_plain
from fastdimred._search import nested
from fastdimred._search.nested import OuterFold, OuterFolds, Search
from fastdimred._search.space import Space
from fastdimred._search.walk import Walk
from fastdimred._types import Floats

ROWS_PER_COLUMN = 8  # with fewer, BIC's large-sample penalty is too weak to trust
ORDERED = 1e-4  # the p-value below which folds differ


def outer_folds(
    search: Search, space: Space, makers: Sequence[EngineMaker], progress: Progress
) -> OuterFolds:
    """`makers` alternate: the inner engine and the judge of each outer fold."""
    folds = []
    for inner, judge in zip(makers[::2], makers[1::2], strict=True):
        walk = Walk(inner(), space, progress.announce)
        folds.append(OuterFold(walk, replace(search).moves(walk), judge()))
    return OuterFolds(search, folds)


def choose_size(
    scores: dict[int, Floats], low: int, walk: Walk, problem: Problem, model: Model
) -> int:
    """Among the sizes that both the outer folds and the final `walk` reached."""
    scores = {size: folds for size, folds in scores.items() if not size or size in walk.records}
    verdict = nested.judge(scores, walk)
    low = min(size for size in walk.records if size >= low)  # steps of several units may skip it
    if verdict is None:
        return low
    sound = is_plain(model) and problem.independent_rows
    if sound and not _folds_differ(problem) and verdict.gain > 0:
        # Inner searches see 64% of the rows and miss weak features that the final search finds.
        # They must gain something, though: alone, the extended BIC fits outliers of a skewed y.
        floor = _extended_bic_size(walk, [size for size in scores if size], problem, model)
        if floor:
            return max(floor, verdict.size)
    if verdict.significant:
        return verdict.size
    warnings.warn(
        "The data show no signal: under nested validation no subset beat the model without "
        f"features by more than noise. Keeping {low} feature{'s' * (low > 1)}.",
        stacklevel=4,
    )
    return low


def _folds_differ(problem: Problem) -> bool:
    """Whether y differs between the folds by more than chance, as in sorted rows or a trend."""
    splits, targets = problem.validation.splits, problem.job.targets
    if len(splits) < 2 or problem.validation.pooled:
        return False
    folds = [targets[:, rows] - targets[:, :1] for _, rows in splits]
    sizes, means = (
        np.array([fold.shape[1] for fold in folds]),
        np.array([fold.mean(1) for fold in folds]),
    )
    between = sizes @ (means - sizes @ means / sizes.sum()) ** 2 / (len(folds) - 1)
    within = sizes @ [fold.var(axis=1) for fold in folds] / (sizes - 1).sum()
    with np.errstate(all="ignore"):  # a constant y has no p-value
        p_values = fdtrc(len(folds) - 1, (sizes - 1).sum(), between / within)
    if differ := bool((p_values * len(targets) < ORDERED).any()):
        warnings.warn(
            "y differs between the folds by more than chance, so the rows seem to be in some "
            "order, and each fold is scored by extrapolating. For sorted rows use "
            "cv=KFold(shuffle=True); for a series, cv=TimeSeriesSplit().",
            stacklevel=5,
        )
    return differ


def _extended_bic_size(walk: Walk, sizes: list[int], problem: Problem, model: Model) -> int:
    job, path = problem.job, walk.path
    used = np.unique(np.concatenate([path.start.features, *(move[0] for move in path.moves)]))
    used, (n, d) = used.astype(np.intp), job.X.shape
    expected = len(used)
    if len(used) == d or 16 * n * len(used) > memory.spare():
        X, used = job.X, np.arange(d)
    else:
        X = job.X.take(used)
    rows = np.arange(n)
    fits = replace(
        job,
        X=X,
        criterion="bic",
        scoring=None,
        blocks=(),
        expected_columns=expected,
        start_columns=0,
        moves_tuples=False,
    )
    engine = model.engines(fits, [Validation([Split(rows, rows[:0])])])[0]()
    scores, count = {0: engine.fold_scores()[0]}, 0
    at = {walk.records[size].position: size for size in sizes}
    for position, (added, removed) in enumerate(
        [(path.start.features, ()), *(move[:2] for move in path.moves)], -1
    ):
        engine.apply(used.searchsorted(np.array(added + removed, np.intp)))
        count += len(added) - len(removed)
        if position in at and ROWS_PER_COLUMN * count <= n:
            # Past d / 2 the number of subsets falls again, which is no reason to take more.
            scores[at[position]] = engine.fold_scores()[0] - 2 * log_choose(d, min(count, d // 2))
    return walk.best_size(scores)
