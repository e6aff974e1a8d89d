"""Exhaustive search: the engine's own method where it has one, and otherwise enumeration."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import comb

import numpy as np

from fastdimred._data import memory
from fastdimred._engines.base import SubsetRequest
from fastdimred._search.results import Move, Step
from fastdimred._search.walk import Walk
from fastdimred._types import Indices

STEP_BYTES = 100  # of Python's objects, for each column or score in a kept `Step`
MANY_SIZES = 400  # no search of more ends


@dataclass(frozen=True)
class Exhaustive:
    """Sizes count units, the included ones too."""

    low: int
    high: int
    n_best: int = 1
    overall: bool = False  # only the best subsets of all sizes together are wanted
    max_subsets: float = np.inf
    max_nodes: float = np.inf
    price: float = 0.0  # that each unit must earn, when the size is chosen
    best_subsets: dict[int, list[Step]] = field(default_factory=dict, init=False)  # the result

    growing = True

    def paced_by(self, pace: Callable[[int], int]) -> "Exhaustive":
        return self  # the best subsets of the other sizes are results too

    def moves(self, walk: Walk) -> Iterator[Move]:
        """One move for each size, to its best subset."""
        start, base = walk.chosen.copy(), walk.size
        ranked = self._ranked(walk)
        if self.low > base:
            for size in range(self.low - 1, base, -1):  # the sizes wanted may all be above the rank
                if any(ranked.values()):
                    break
                ranked = replace(self, low=size, high=size)._ranked(walk)
        else:
            self.best_subsets[base] = [walk.path.start]

        def go_to(choice: Indices) -> Indices:
            target = start.copy()
            target[choice] = True
            return np.flatnonzero(target != walk.chosen)

        for size, choices in ranked.items():
            if choices:
                move = walk.move(go_to(choices[0]))
                others = walk.peek([go_to(choice) for choice in choices[1:]])
                self.best_subsets[base + size] = [Step(walk.features(), *move), *others]
                yield move

    def _ranked(self, walk: Walk) -> dict[int, list[Indices]]:
        """The number of units to add → the best choices of them."""
        free, base = walk.candidates(adding=True), walk.size
        sizes = range(max(self.low - base, 1), self.high - base + 1)
        kept = sum(
            min(comb(len(free), size), self.n_best) * (size + 8) for size in sizes[:MANY_SIZES]
        )
        memory.require(STEP_BYTES * kept, f"Keeping n_best={self.n_best:,} subsets", "Keep fewer")
        units = [walk.space.columns(unit) for unit in free[:, None]]
        request = SubsetRequest(units, sizes, self.n_best, self.overall, self.max_nodes)
        found = walk.engine.best_subsets(request) if sizes else {}
        if found is not None:
            return {size: [free[choice] for choice in found[size]] for size in sorted(found)}
        self.check_size(base, len(free))
        return {size: [o.units for o in walk.rank(True, size, self.n_best)] for size in sizes}

    def final_size(self, walk: Walk) -> int:
        scores = {
            size: walk.records[size].score - self.price * size
            for size in walk.records
            if size >= self.low
        }
        return walk.best_size(scores) if scores else walk.size

    def total_candidates(self, size: int, n_candidates: int) -> int:
        total = 0
        for added in range(max(self.low - size, 1), self.high - size + 1):
            total += comb(n_candidates, added)
            if total > 1e30:
                break
        return total

    def check_size(self, size: int, n_candidates: int) -> None:
        total = self.total_candidates(size, n_candidates)
        if total > self.max_subsets:
            raise ValueError(
                f"Exhaustive search would score {describe_count(total)} subsets, above "
                f"max_subsets={self.max_subsets:,.0f}. Ask for fewer features with "
                "n_features_to_select, use SequentialFeatureSelector(floating=True), use a "
                "criterion such as 'bic' (on more rows than features), or raise max_subsets."
            )


def describe_count(count: int) -> str:
    return f"{count:,}" if count < 1e30 else "over 1e30"
