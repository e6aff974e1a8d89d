"""Choosing the size by nested validation.

The search is repeated inside each outer training set, and every size is scored on rows that took no
part in choosing its features.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastdimred._engines.base import Engine
from fastdimred._search.exhaustive import Exhaustive
from fastdimred._search.results import Move
from fastdimred._search.sequential import Sequential
from fastdimred._search.walk import Walk
from fastdimred._types import Floats

# A growing search stops this many sizes past the best one, or this share of it if that is more.
PATIENCE, PATIENCE_SHARE = 6, 0.15
# Standard errors by which the best size must beat the empty model, for the data to show a signal.
SIGNAL = 2.0
Search = Sequential | Exhaustive


class OuterFold:
    """A search on the inner splits, and a judge that follows it on the outer split."""

    def __init__(self, walk: Walk, moves: Iterator[Move], judge: Engine) -> None:
        self.walk, self._moves, self._judge = walk, moves, judge
        self.scores = {0: self._verdict()}
        if walk.size:
            judge.apply(np.array(walk.path.start.features))
            self.scores[walk.size] = self._verdict()

    def _verdict(self) -> float:
        return float(self._judge.fold_scores()[0])

    def extend(self) -> bool:
        """Search on to a size not yet seen; False once the search is over."""
        known, walk = len(self.scores), self.walk
        for added, removed, *_ in self._moves:
            self._judge.apply(np.array(added + removed, np.intp))
            if walk.records[walk.size].position == len(walk.path) - 1:
                self.scores[walk.size] = self._verdict()
            if len(self.scores) > known:
                return True
        return False


def outer_scores(folds: list[OuterFold], low: int, high: int) -> dict[int, Floats]:
    """Size → outer scores, for the empty model and the sizes in range that every fold reached."""
    shared = set.intersection(*(set(fold.scores) for fold in folds))
    sizes = sorted(size for size in shared if low <= size <= high or size == 0)
    return {size: np.array([fold.scores[size] for fold in folds]) for size in sizes}


def in_step(search: Search, walk: Walk, folds: list[OuterFold]) -> Iterator[Move]:
    """The final search's moves, a size at a time beside the folds', until their scores peak."""
    moves = search.moves(walk)
    while sum(fold.extend() for fold in folds):
        known = len(walk.records)
        for move in moves:
            yield move
            if len(walk.records) > known:
                break
        if search.growing and _is_past_peak(outer_scores(folds, search.low, search.high), walk):
            break
    rest = search.up_to(max(*outer_scores(folds, search.low, search.high), search.low, walk.size))
    yield from moves if rest == search else rest.moves(walk)


def _is_past_peak(scores: dict[int, Floats], walk: Walk) -> bool:
    sizes = [size for size in scores if size]
    if not sizes:
        return False
    table = np.array([scores[size] for size in sizes])
    means = np.where(np.isnan(table), 0, table).mean(axis=1)
    best = sizes.index(walk.best_size(dict(zip(sizes, means.tolist(), strict=True))))
    return len(sizes) - 1 - best >= max(PATIENCE, PATIENCE_SHARE * best)


class Verdict(NamedTuple):
    size: int  # the smallest within one standard error of the best, fold by fold
    gain: float  # of the best size over the empty model
    significant: bool


def judge(scores: dict[int, Floats], walk: Walk) -> Verdict | None:
    """None if no size has a score. Folds on which the scorer is undefined are left out."""
    sizes = [size for size in scores if size]
    usable = np.isfinite([scores[size] for size in sizes]).all(axis=0)
    if not (sizes and usable.any()):
        return None
    best = scores[walk.best_size({size: scores[size][usable].mean() for size in sizes})][usable]
    losses = {size: best - scores[size][usable] for size in sizes}
    size = min(size for size, loss in losses.items() if loss.mean() <= _standard_error(loss))
    gains = best - scores[0][usable]
    if not np.isfinite(gains).all():  # this estimator has no model without features
        return Verdict(size, np.inf, True)
    # One fold that gains far more than the others widens the standard error, but is no noise.
    clear = gains.mean() > SIGNAL * _standard_error(gains) or gains.min() > SIGNAL * np.ptp(best)
    return Verdict(
        size, gains.mean(), bool(clear) and walk.beats(best.mean(), (best - gains).mean())
    )


def _standard_error(values: Floats) -> float:
    return values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else 0.0
