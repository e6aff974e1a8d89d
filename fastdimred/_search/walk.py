"""A position in the space of subsets: it ranks moves, makes them and keeps the records."""

from collections.abc import Callable
from math import comb, isnan
from typing import Any, NamedTuple

import numpy as np

from fastdimred._engines.base import NO_MOVE, Engine, rounding
from fastdimred._search.results import Move, Path, Step
from fastdimred._search.space import Space, tuples_of
from fastdimred._types import Floats, Indices, Mask

# Moves whose scores tie within the engine's rounding are still told apart if they differ by this
# share of the change that they make, plus this share of that rounding: some tens of eps.
CHANGE_TIE, FINEST_TIE = 1e-4, 1e-4


class Option(NamedTuple):
    units: Indices
    score: float


class Record(NamedTuple):
    score: float
    position: int  # in the path; −1 is its start


class Walk:
    """Scores here are the engine's, so greater is better; those in `path` have their own sign."""

    def __init__(
        self, engine: Engine, space: Space, announce: Callable[[int], None] = lambda count: None
    ) -> None:
        self.engine, self.space, self._announce = engine, space, announce
        self.chosen = space.start.copy()
        self.movable = ~(space.included | space.excluded)
        self.size = int(np.count_nonzero(self.chosen))
        columns = space.columns(self.chosen.nonzero()[0])
        if self.size:  # included columns first, so that the others are the aliased ones
            engine.apply(
                columns[np.argsort(~space.included[space.unit_of[columns]], kind="stable")]
            )
        start = Step(tuple(sorted(columns.tolist())), (), (), *self._read_score())
        self.path = Path(start, [])
        self._promised: dict[int, float] = {}
        self.records = {self.size: Record(self.score, -1)}

    def _read_score(self) -> tuple[float, tuple[float, ...]]:
        folds = (self.engine.sign * self.engine.fold_scores()).tolist()
        mean = sum(folds) / len(folds)
        self.score = -np.inf if isnan(mean) else self.engine.sign * mean
        return mean, tuple(folds)

    def beats(self, score: float, other: float) -> bool:
        return score > other + self.engine.rounding(other)

    def best_size(self, scores: dict[int, float]) -> int:
        """The smallest size whose score ties with the best."""
        best = max(scores.values())
        return min(size for size, score in scores.items() if not self.beats(best, score))

    def candidates(self, adding: bool) -> Indices:
        return (self.movable & (self.chosen != adding)).nonzero()[0]

    def best(self, adding: bool, size: int = 1) -> Option | None:
        """The best way to add or remove `size` units, if there is one."""
        options = self.rank(adding, size, 1)
        return options[0] if options else None

    def rank(self, adding: bool, size: int, count: int) -> list[Option]:
        """The `count` best ways to add or remove `size` units, best first."""
        candidates = self.candidates(adding)
        if len(candidates) < size:
            return []
        self._announce(comb(len(candidates), size))
        leaders, leading, failed = np.empty((0, size), np.intp), np.empty(0), False
        for tuples in tuples_of(candidates, size, self.space.widest):
            scores = self._scores(tuples, self.engine.scores)
            assert scores is not None
            if isnan(scores[scores.argmax()]):  # argmax stops at a NaN
                scores[np.isnan(scores)], failed = -np.inf, True
            if len(leaders):
                tuples, scores = (
                    np.concatenate([leaders, tuples]),
                    np.concatenate([leading, scores]),
                )
            top = self._top(tuples, scores, count)
            leaders, leading = tuples.take(top, axis=0), scores.take(top)
        if failed and not len(leaders) and (adding or size < self.size):
            raise self.engine.failure()
        return list(map(Option, leaders, leading.tolist()))

    def _scores(self, tuples: Indices, score: Callable[[Indices], Floats | None]) -> Floats | None:
        if not self.space.blocks:
            return score(tuples)
        scores = np.empty(len(tuples))
        for rows, moves in self.space.moves(tuples):
            if (part := score(moves)) is None:
                return None
            scores[rows] = part
        return scores

    def _top(self, tuples: Indices, scores: Floats, count: int) -> list[int]:
        """Ties go to the better second score, then to the earlier tuple."""

        def settle(tied: Indices, wanted: int) -> list[int]:
            second = self._scores(tuples[tied], self.engine.second_scores)
            fine = scores[tied] if second is None else np.nan_to_num(second, nan=-1e300)

            def by_change(close: Indices, wanted: int) -> list[int]:
                """Scores can be close because a penalty lets no move change the model much."""
                margin = FINEST_TIE * self.engine.rounding(fine[close[0]])
                if np.ptp(fine[close]) > margin:
                    now: Any = self.score if second is None else self.engine.second_scores(NO_MOVE)
                    margin += CHANGE_TIE * np.nan_to_num(np.abs(fine[close] - now).max(), nan=1e300)
                return close[_descending(fine[close], wanted, lambda _: margin)].tolist()

            tolerance = self.engine.rounding if second is None else rounding
            return tied[_descending(fine, wanted, tolerance, by_change)].tolist()

        return _descending(scores, count, self.engine.rounding, settle)

    def would_set_record(self, size: int, score: float) -> bool:
        if size not in self.records:
            return True
        return self.beats(score, max(self.records[size].score, self._promised.get(size, -np.inf)))

    def would_undo(self, units: Indices) -> bool:
        added, removed, *_ = self.path.moves[-1]
        return set(self.space.columns(units).tolist()) == {*added, *removed}

    def take(self, option: Option) -> Move:
        """What a move promised counts as seen, so that no rounding can make a search go round."""
        move = self.move(option.units)
        self._promised[self.size] = max(self._promised.get(self.size, -np.inf), option.score)
        return move

    def move(self, units: Indices) -> Move:
        """Add those of the units that are out, and remove those that are in."""
        columns = self.space.columns(units)
        self.engine.apply(columns)
        sides: tuple[list[int], list[int]] = [], []  # added, removed
        for column in columns.tolist():
            sides[self.chosen.item(self.space.unit_of[column])].append(column)
        move = tuple(sides[0]), tuple(sides[1]), *self._read_score()
        self.chosen[units] ^= True
        self.size = int(np.count_nonzero(self.chosen))
        self.path.moves.append(move)
        if self.size not in self.records or self.beats(self.score, self.records[self.size].score):
            self.records[self.size] = Record(self.score, len(self.path) - 1)
        return move

    def features(self) -> tuple[int, ...]:
        return tuple(self.chosen[self.space.unit_of].nonzero()[0].tolist())

    def peek(self, moves: list[Indices]) -> list[Step]:
        """The Step that each of these moves would be. The walk ends where it began."""
        steps, score, here = [], self.score, self.chosen[self.space.unit_of]
        at = here
        for units in moves:
            there = here.copy()
            there[self.space.columns(units)] ^= True
            self.engine.apply(self._difference(at, there))
            features, added, removed = (
                tuple(mask.nonzero()[0].tolist()) for mask in (there, there > here, there < here)
            )
            steps.append(Step(features, added, removed, *self._read_score()))
            at = there
        if moves:
            self.engine.apply(self._difference(at, here))
        self.score = score
        return steps

    def _difference(self, first: Mask, second: Mask) -> Indices:
        return self.space.columns(np.unique(self.space.unit_of[first != second]))

    def redundant(self) -> Indices:
        """The removable units that the rest of the subset spans."""
        columns = self.engine.redundant()
        if columns is None or not columns.any():
            return np.empty(0, np.intp)
        needed = np.bincount(self.space.unit_of[~columns], minlength=self.space.count)
        return np.flatnonzero(self.movable & (needed == 0))


def _descending(
    scores: Floats,
    count: int,
    rounding: Callable[[float], float] = rounding,
    settle: Callable[[Indices, int], list[int]] = lambda tied, wanted: tied[:wanted].tolist(),
) -> list[int]:
    """The positions of the `count` greatest scores above −∞; `settle` orders those that tie."""
    last = scores.item(scores.argmax()) if count == 1 else np.sort(scores)[-min(count, len(scores))]
    left = (scores >= max(last - rounding(last), -1.79e308)).nonzero()[0]
    if len(left) <= 1:
        return left.tolist()
    order: list[int] = []
    while len(left) and len(order) < count:
        best = scores[left].max()
        ties = scores[left] >= best - rounding(best)
        tied, left = left[ties], left[~ties]
        order += settle(tied, count - len(order)) if len(tied) > 1 else tied.tolist()
    return order
