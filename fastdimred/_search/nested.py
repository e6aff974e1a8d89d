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


class OuterFolds:
    """They search only as far as the final search asks, so an interrupt leaves that its moves."""

    def __init__(self, search: Search, folds: list[OuterFold]) -> None:
        self._search, self._folds, self._over = search, folds, False

    def reach(self, size: int) -> int:
        """Search on to this size, if it is worth it. Returns the largest size that may yet be."""
        sign = 1 if self._search.growing else -1
        while not self._over and not all(
            any(sign * seen >= sign * size for seen in fold.walk.records) for fold in self._folds
        ):
            self._extend()
        return max(*self._scores(), self._search.low) if self._over else self._search.high

    def finish(self) -> dict[int, Floats]:
        while not self._over:
            self._extend()
        scores, self._folds = self._scores(), []  # their engines' memory is free again
        return scores

    def _extend(self) -> None:
        moved = sum(fold.extend() for fold in self._folds)  # each takes one step
        self._over = not moved or (self._search.growing and self._is_past_peak())

    def _scores(self) -> dict[int, Floats]:
        """Size → outer scores, for the empty model and the sizes in range that all have reached."""
        shared = set.intersection(*(set(fold.scores) for fold in self._folds))
        sizes = [0, *sorted(s for s in shared if self._search.low <= s <= self._search.high)]
        return {size: np.array([fold.scores[size] for fold in self._folds]) for size in sizes}

    def _is_past_peak(self) -> bool:
        scores = self._scores()
        if not (sizes := [size for size in scores if size]):
            return False
        table = np.array([scores[size] for size in sizes])
        means = np.where(np.isnan(table), 0, table).mean(axis=1).tolist()
        best = sizes.index(self._folds[0].walk.best_size(dict(zip(sizes, means, strict=True))))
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
