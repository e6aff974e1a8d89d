"""The sequential searches. Each is a generator of the moves that it makes on a walk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import comb

from fastdimred._search.results import Move
from fastdimred._search.walk import Option, Walk


@dataclass(frozen=True)
class Sequential:
    """Sizes count units. Between `low` and `high`, a move must gain `tol`, if there is one."""

    low: int
    high: int
    tol: float | None = None
    direction: str = "forward"
    floating: bool = False
    step: int = 1
    plus_minus: tuple[int, int] | None = None
    # Told how far the next round may go, it gives `high`, which it may lower as the search goes on.
    pace: Callable[[int], int] | None = None

    @property
    def growing(self) -> bool:
        return self.direction != "backward"

    def paced_by(self, pace: Callable[[int], int]) -> "Sequential":
        return replace(self, pace=pace)

    def moves(self, walk: Walk) -> Iterator[Move]:
        if self.direction != "forward":
            for unit in walk.redundant()[::-1, None]:
                yield walk.move(unit)
        yield from (self._both if self.direction == "both" else self._one_way)(walk)

    def final_size(self, walk: Walk) -> int:
        """The size of the answer, once the moves have run out."""
        sizes = sorted(size for size in walk.records if self.low <= size <= self.high)
        retraces = self.floating or self.plus_minus
        if not sizes or walk.size < self.low or (self.tol is not None and not retraces):
            return walk.size
        price = (self.tol or 0) / self.step * (1 if self.growing else -1)
        return walk.best_size({size: walk.records[size].score - price * size for size in sizes})

    def _room(self, walk: Walk) -> int:
        stride = self.step * (self.plus_minus or (1,))[0] * (1 if self.growing else -1)
        high = self.high if self.pace is None else self.pace(walk.size + stride)
        return high - walk.size if self.growing else walk.size - self.low

    def _worthwhile(self, walk: Walk, option: Option, adding: bool) -> bool:
        if self.tol is None or (walk.size < self.low if adding else walk.size > self.high):
            return True
        if adding and not walk.beats(option.score, walk.score):
            return False  # a tie goes to the smaller subset
        return option.score >= walk.score + self.tol - walk.engine.rounding(walk.score)

    def _one_way(self, walk: Walk) -> Iterator[Move]:
        ahead, back = self.plus_minus or (1, 0)
        while (room := self._room(walk)) > 0:
            # The last round is cut short, so that it ends on the size.
            left, made = min(room + back * self.step, ahead * self.step), 0
            while left > 0:
                option = self._best_step(walk, self.growing, left)
                if option is None or (
                    not made and not self._worthwhile(walk, option, self.growing)
                ):
                    break
                yield walk.take(option)
                left, made = left - len(option.units), made + len(option.units)
            if not made:
                return
            left = min(back * self.step, made - 1)
            while left > 0 and (option := self._best_step(walk, not self.growing, left)):
                yield walk.take(option)
                left -= len(option.units)
            while self.floating and (option := self._new_record(walk, not self.growing)):
                yield walk.take(option)

    def _best_step(self, walk: Walk, adding: bool, most: int) -> Option | None:
        """The best move of `step` units; fewer where the size, or the rank, leaves no room."""
        for size in range(min(self.step, most), 0, -1):
            if option := walk.best(adding, size):
                return option
        return None

    def _new_record(self, walk: Walk, adding: bool) -> Option | None:
        """The best move, if it beats every subset seen at that size. Records rise, so this ends."""
        size = walk.size + (self.step if adding else -self.step)
        option = walk.best(adding, self.step) if size in walk.records else None
        if option is None or walk.would_undo(option.units):  # only rounding could make that a gain
            return None
        return option if walk.would_set_record(size, option.score) else None

    def _both(self, walk: Walk) -> Iterator[Move]:
        """The best add or drop. A drop must improve and set a record, so there is no cycle."""
        while True:
            if (room := self._room(walk)) < 0:
                option = self._best_step(walk, False, -room)
            else:
                add, drop = self._best_step(walk, True, room), self._drop(walk)
                if add and not self._worthwhile(walk, add, True):
                    add = None
                option = add if add and (not drop or walk.beats(add.score, drop.score)) else drop
            if option is None:
                return
            yield walk.take(option)

    def _drop(self, walk: Walk) -> Option | None:
        drop = walk.best(False, self.step)
        if drop is None or drop.score < walk.score + (self.tol or 0) - walk.engine.rounding(
            walk.score
        ):
            return None
        return drop if walk.would_set_record(walk.size - self.step, drop.score) else None

    def largest_round(self, n_movable: int) -> int:
        """The most candidates that one move can have."""
        return comb(n_movable, min(self.step, n_movable // 2)) if self.step > 1 else 0

    def total_candidates(self, size: int, n_candidates: int) -> int | None:
        """How many will be scored, from a start of this size, where that is known beforehand."""
        if self.tol is not None or self.floating or self.plus_minus or self.direction == "both":
            return None
        room = self.high - size if self.growing else size - self.low
        steps = range(0, room, self.step)
        return sum(comb(n_candidates - done, min(self.step, room - done)) for done in steps)
