"""The default size: nested validation, with the extended BIC as a floor where that is sound."""

import warnings

import numpy as np
from scipy.special import fdtrc

from fastdimred._data import memory
from fastdimred._engines.protocol import Model, Plan, Problem
from fastdimred._scoring.criteria import BIC, ExtendedBIC
from fastdimred._scoring.validation import Validation
from fastdimred._search.nested import summarise
from fastdimred._search.results import Move
from fastdimred._search.state import SearchState
from fastdimred._types import Floats

ROWS_PER_COLUMN = 8  # with fewer, BIC's large-sample penalty is too weak to trust
ORDERED = 1 / 10_000  # the p-value below which folds differ


def choose_size(
    scores: dict[int, Floats], low: int, state: SearchState, problem: Problem, model: Model
) -> int:
    """From the outer folds' `scores`, among the sizes that the final search reached too."""
    scores = {size: folds for size, folds in scores.items() if not size or size in state.records}
    verdict = summarise(scores, state)
    low = min(size for size in state.records if size >= low)  # steps of several units may skip it
    if verdict is None:
        return low
    sound = BIC.needs in model.provides and problem.validation.independent_rows
    # Inner searches see 64% of the rows and miss weak features that the final search finds.
    # They must gain something, though: alone, the extended BIC fits outliers of a skewed y.
    if sound and not _folds_differ(problem) and verdict.gain > 0:
        floor = _extended_bic_size(state, [size for size in scores if size], problem, model)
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
    if problem.validation.pooled or len(problem.validation.splits) < 2:
        return False
    y = problem.target.columns
    folds = [y[:, rows] - y[:, :1] for _, rows in problem.validation.splits]
    sizes = np.array([fold.shape[1] for fold in folds])
    means = np.array([fold.mean(axis=1) for fold in folds])
    between = sizes @ (means - sizes @ means / sizes.sum()) ** 2 / (len(folds) - 1)
    within = sizes @ [fold.var(axis=1) for fold in folds] / (sizes - 1).sum()
    with np.errstate(all="ignore"):  # a constant y has no p-value
        p_values = fdtrc(len(folds) - 1, (sizes - 1).sum(), between / within)
    if differ := bool((p_values * len(y) < ORDERED).any()):
        warnings.warn(
            "y differs between the folds by more than chance, so the rows seem to be in some "
            "order, and each fold is scored by extrapolating. For sorted rows use "
            "cv=KFold(shuffle=True); for a series, cv=TimeSeriesSplit().",
            stacklevel=5,
        )
    return differ


def _extended_bic_size(state: SearchState, sizes: list[int], problem: Problem, model: Model) -> int:
    """Replay the path on all rows, on a copy of just its columns if there is room for one."""
    X, target, *_ = problem
    moves = [Move(state.path.start.features, (), 0, ()), *state.path.moves]
    used, (n, d) = np.unique([j for move in moves for j in move.added]).astype(np.intp), X.shape
    plan = Plan(added_columns=len(used))
    if len(used) < d and 16 * n * len(used) <= memory.for_caches():
        X = X.take(used)
    else:
        used = np.arange(d)
    problem = Problem(X, target, Validation.training_only(np.arange(n)), BIC())
    engine = model.engines([problem], plan)[0]()
    scores, count = {0: engine.fold_scores()[0]}, 0
    size_at = {state.records[size].position: size for size in sizes}
    for position, move in enumerate(moves, -1):
        engine.apply(used.searchsorted(move.added), used.searchsorted(move.removed))
        count += len(move.added) - len(move.removed)
        if position in size_at and ROWS_PER_COLUMN * count <= n:
            # Past d / 2 the number of subsets falls again, which is no reason to take more.
            penalty = ExtendedBIC.search_penalty(d, min(count, d // 2))
            scores[size_at[position]] = engine.fold_scores()[0] - penalty
    return state.best_size(scores)
