"""What a search leaves behind. Pickles hold these types: see `_pickles.py` before changing one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, overload

from fastdimred._pickles import Stored


class Move(NamedTuple):
    """A `Step` without its subset, which would make a long path quadratic in size."""

    added: tuple[int, ...]
    removed: tuple[int, ...]
    score: float
    fold_scores: tuple[float, ...]


@dataclass(frozen=True)
class Step(Stored):
    """One move of a search, and the subset that it led to.

    Attributes
    ----------
    features : tuple of int
        The subset's columns, ascending.
    added, removed : tuple of int
        The columns that this move changed.
    score : float
        The mean of `fold_scores`, in the units of the scorer or the criterion.
    fold_scores : tuple of float
        One for each split; a single one for leave-one-out and for training criteria.
    """

    features: tuple[int, ...]
    added: tuple[int, ...]
    removed: tuple[int, ...]
    score: float
    fold_scores: tuple[float, ...]


class Path(Stored, Sequence[Step]):
    """The `Step`s of a search, in order. It stores only the moves, and prints as a table.

    Attributes
    ----------
    start : Step
        The subset before the first move.
    feature_names : tuple of str, or None
    """

    _records = {"moves": Move}

    def __init__(
        self, start: Step, moves: list[Move], feature_names: tuple[str, ...] | None = None
    ) -> None:
        self.start, self.moves, self.feature_names = start, moves, feature_names

    def __len__(self) -> int:
        return len(self.moves)

    def _subsets(self) -> Iterator[set[int]]:
        features = set(self.start.features)
        for added, removed, *_ in self.moves:
            features.difference_update(removed)
            features.update(added)
            yield features

    def __iter__(self) -> Iterator[Step]:
        for features, move in zip(self._subsets(), self.moves, strict=True):
            yield Step(tuple(sorted(features)), *move)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> list[Step]: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        position = range(len(self))[index]
        features = next(islice(self._subsets(), position, None))
        return Step(tuple(sorted(features)), *self.moves[position])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Path) and (self.start, self.moves) == (other.start, other.moves)

    def __repr__(self) -> str:
        names, size = self.feature_names, len(self.start.features)
        lines = [f"{'step':>5} {'columns':>8} {'score':>13}  move"]
        lines.append(f"{'start':>5} {size:>8} {self.start.score:>13.6g}")
        for number, (added, removed, score, _) in enumerate(self.moves, 1):
            size += len(added) - len(removed)
            words = [
                f"{sign}{names[column] if names else f'x{column}'}"
                for sign, columns in (("+", added), ("-", removed))
                for column in columns
            ]
            shown = words if len(words) <= 8 else [*words[:7], f"and {len(words) - 7} more"]
            lines.append(f"{number:>5} {size:>8} {score:>13.6g}  {' '.join(shown)}")
        return "\n".join(lines if len(lines) <= 62 else [*lines[:32], "  ...", *lines[-30:]])


class Subsets(Stored, Mapping[int, Step]):
    """Size → the best `Step` seen at that size, looked up in a `Path`."""

    def __init__(self, path: Path, positions: dict[int, int]) -> None:
        self.path, self.positions = path, positions  # −1 is the path's start

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self.positions))

    def __getitem__(self, size: int) -> Step:
        position = self.positions[size]
        return self.path.start if position < 0 else self.path[position]

    def score_by_size(self) -> dict[int, tuple[float, tuple[float, ...]]]:
        """Size → score and fold scores, without listing any features."""
        start, moves = self.path.start, self.path.moves
        return {
            size: (start.score, start.fold_scores) if position < 0 else moves[position][2:]
            for size, position in sorted(self.positions.items())
        }

    def __repr__(self) -> str:
        return repr(dict(self)) if len(self) <= 60 else f"<Subsets of {len(self)} sizes>"
