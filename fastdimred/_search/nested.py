"""Choosing the size by nested validation.

The search is repeated inside each outer training set, and every size is scored on rows that took no
part in choosing its features.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastdimred._engines.protocol import Engine, EngineMaker
from fastdimred._search.exhaustive import Exhaustive
from fastdimred._search.progress import Progress
from fastdimred._search.sequential import Sequential
from fastdimred._search.space import Space
from fastdimred._search.state import SearchState
from fastdimred._types import Floats

# A growing search stops this many sizes past the best one, or this share of it if that is more.
PATIENCE, PATIENCE_SHARE = 6, 0.15
# Standard errors by which the best size must beat the empty model, for the data to show a signal.
SIGNAL = 2.0
Search = Sequential | Exhaustive


class _OuterFold:
    """A search on the inner splits, and an engine that scores its subsets on the outer split."""

    def __init__(self, search: Search, state: SearchState, outer: Engine) -> None:
        self.state, self._moves, self._outer = state, replace(search).moves(state), outer
        self.scores = {0: self._score()}
        if state.size:
            outer.apply(np.array(state.path.start.features))
            self.scores[state.size] = self._score()

    def _score(self) -> float:
        return float(self._outer.fold_scores()[0])

    def extend(self) -> bool:
        """Search on to a size not yet seen; False once the search is over."""
        known, state = len(self.scores), self.state
        for move in self._moves:
            self._outer.apply(np.array(move.added, np.intp), np.array(move.removed, np.intp))
            if state.records[state.size].position == len(state.path) - 1:
                self.scores[state.size] = self._score()
            if len(self.scores) > known:
                return True
        return False


class OuterFolds:
    """They keep level with the final search, so that an interrupted fit still has its moves."""

    def __init__(
        self, search: Search, space: Space, makers: Sequence[EngineMaker], progress: Progress
    ) -> None:
        """`makers` alternate: each outer fold's inner engine, then that of its outer split."""
        self._search, self._over = search, False
        self._folds = [
            _OuterFold(search, SearchState(inner(), space, progress), outer())
            for inner, outer in zip(makers[::2], makers[1::2], strict=True)
        ]

    def reach(self, size: int) -> int:
        """Search on to this size, unless past the peak. Returns the largest size still open."""
        sign = 1 if self._search.growing else -1
        while not self._over and not all(
            any(sign * seen >= sign * size for seen in fold.state.records) for fold in self._folds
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
        best = sizes.index(self._folds[0].state.best_size(dict(zip(sizes, means, strict=True))))
        return len(sizes) - 1 - best >= max(PATIENCE, PATIENCE_SHARE * best)


class Verdict(NamedTuple):
    size: int  # the smallest within one standard error of the best, fold by fold
    gain: float  # of the best size over the empty model
    significant: bool


def summarise(scores: dict[int, Floats], state: SearchState) -> Verdict | None:
    """None if no size has a score. Folds on which the scorer is undefined are left out."""
    sizes = [size for size in scores if size]
    usable = np.isfinite([scores[size] for size in sizes]).all(axis=0)
    if not (sizes and usable.any()):
        return None
    best = scores[state.best_size({size: scores[size][usable].mean() for size in sizes})][usable]
    losses = {size: best - scores[size][usable] for size in sizes}
    size = min(size for size, loss in losses.items() if loss.mean() <= _standard_error(loss))
    gains = best - scores[0][usable]
    if not np.isfinite(gains).all():  # this estimator has no model without features
        return Verdict(size, np.inf, True)
    # One fold that gains far more than the others widens the standard error, but is no noise.
    clear = gains.mean() > SIGNAL * _standard_error(gains) or gains.min() > SIGNAL * np.ptp(best)
    clear = clear and state.beats(best.mean(), (best - gains).mean())
    return Verdict(size, gains.mean(), bool(clear))


def _standard_error(values: Floats) -> float:
    return values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else 0.0
