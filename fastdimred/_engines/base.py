"""What a search may ask of an engine, and what an engine is told about the job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastdimred._data import memory
from fastdimred._data.matrix import Matrix
from fastdimred._data.rows import Split, encode
from fastdimred._types import Array, Floats, Indices, Mask

UNAVAILABLE = -np.inf  # the score of a move that adds nothing new: its columns are aliased
NO_MOVE = np.empty((1, 0), np.intp)
BATCH_VALUES = 2**21  # of the intermediate results for one batch of moves: 16 MB


class Validation(NamedTuple):
    """The rows that a subset is fitted and scored on."""

    splits: Sequence[Split]
    leave_one_out: bool = False  # then the one split lists the rows, on both sides
    pool_folds: bool = False  # no fold can be scored alone, although some have several rows

    @property
    def pooled(self) -> bool:
        """Whether the predictions for all folds are scored together; one row has no R² or AUC."""
        return (
            self.leave_one_out
            or self.pool_folds
            or all(len(split.validation) == 1 for split in self.splits)
        )


def explicit(validations: Sequence[Validation]) -> list[Validation]:
    """The same, with leave-one-out written out as n splits."""
    if sizes := [len(each.splits[0].train) for each in validations if each.leave_one_out]:
        what = f"Leave-one-out on {sizes[0]:,} rows has no closed form for this model, and"
        squares = float(sum(size**2 for size in sizes))
        memory.require(40 * squares, what, "Use a few folds, such as cv=10")
        memory.charge(8 * squares + 400 * sum(sizes))
    return [
        Validation([leave_out(splits[0].train, i) for i in range(len(splits[0].train))])
        if leave_one_out
        else Validation(splits, False, pool_folds)
        for splits, leave_one_out, pool_folds in validations
    ]


def leave_out(rows: Indices, position: int) -> Split:
    return Split(np.delete(rows, position), rows[position : position + 1])


@dataclass(frozen=True)
class Job:
    """One fit's model, data and limits."""

    estimator: Any
    X: Matrix
    y: Array | None
    weights: Floats | None
    criterion: str
    scoring: Any
    blocks: Sequence[Indices]  # columns that only move together
    start_columns: int  # how many are selected at first
    expected_columns: int  # about how many more will be; a hint
    moves_tuples: bool  # whether moves may join columns of different blocks
    n_jobs: int | None = None
    routed: dict[str, dict[str, Any]] | None = None  # "fit" and "score" metadata, when routed
    tick: Callable[[int], None] = field(default=lambda count: None)  # told of moves scored

    @cached_property
    def targets(self) -> Floats:
        """y as (targets, n)."""
        assert self.y is not None
        return np.ascontiguousarray(self.y.reshape(len(self.y), -1).T, dtype=np.float64)

    @cached_property
    def labels(self) -> tuple[Array, Indices]:
        """The classes, and each row's position among them."""
        assert self.y is not None
        return encode(self.y)

    @property
    def most_columns(self) -> int:
        return self.start_columns + self.expected_columns

    def indicators(self) -> Floats:
        """(classes, n): 1 where the row is of the class, and otherwise 0."""
        classes, codes = self.labels
        memory.require(24.0 * len(classes) * len(codes))  # its users make two more like it
        return memory.hold((np.arange(len(classes))[:, None] == codes).astype(float))


EngineMaker = Callable[[], "Engine"]  # engines of one fit share work, but are built when needed


class Model(Protocol):
    """An estimator, translated for one family of engines."""

    def engines(self, job: Job, validations: Sequence[Validation]) -> list[EngineMaker]:
        """A maker of one engine for each validation."""


class Engine(ABC):
    """Holds one subset, empty at first. Greater scores are better.

    A move is a block of columns: those in the subset leave it and the others join it.
    """

    name: str
    sign = 1  # times a score gives the criterion's own value

    def __init__(self, job: Job) -> None:
        self.job = job
        name = job.scoring if job.criterion == "cv" else job.criterion
        loss = callable(name) or (name or "").startswith(("neg_", "rss", "wilks", "trace"))
        # Rounding error grows with the distance from a perfect score; for AIC and its kind, with n.
        counts = name in ("aic", "bic", "ebic", "cp")
        self.rounding = partial(rounding, perfect=float(not loss), least=counts * job.X.shape[0])

    @abstractmethod
    def apply(self, columns: Indices) -> None:
        """Make one move."""

    @abstractmethod
    def fold_scores(self) -> Floats:
        """The current subset's score on each split."""

    @abstractmethod
    def scores(self, moves: Indices) -> Floats:
        """The mean score after each move (one a row); NaN where it has none, or UNAVAILABLE."""

    def second_scores(self, moves: Indices) -> Floats | None:
        """A smooth score to settle ties between these moves, if the first one is coarse."""
        return None

    def redundant(self) -> Mask | None:
        """The selected columns that the others already span, where the model can tell."""
        return None

    def best_subsets(self, request: "SubsetRequest") -> dict[int, list[Indices]] | None:
        """Size → the best choices of units, best first, if the engine can beat enumeration."""
        return None

    def failure(self) -> Exception:
        """Why no move had a score."""
        return ValueError(
            f"The scorer (scoring={self.job.scoring!r}) gave NaN for every "
            "candidate. Check that it is defined on every validation fold: roc_auc needs both "
            "classes in each, and r2 two rows."
        )


class CompiledEngine(Engine):
    @abstractmethod
    def _score_batch(self, moves: Indices) -> Floats: ...

    @abstractmethod
    def _batch_size(self, width: int) -> int:
        """How many moves to score at once: memory stays bounded, and Ctrl-C gets its turn."""

    def scores(self, moves: Indices) -> Floats:
        step = max(self._batch_size(moves.shape[1]), 1)
        parts = []
        for start in range(0, len(moves), step):
            parts.append(self._score_batch(moves[start : start + step]))
            self.job.tick(len(parts[-1]))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class SubsetRequest(NamedTuple):
    """Which units to add to the current subset, in an exhaustive search."""

    units: Sequence[Indices]  # the columns of each
    sizes: range  # numbers of units
    n_best: int
    overall: bool  # whether only the best of all sizes is wanted
    max_nodes: float


def rounding(score: float, perfect: float = 0.0, least: float = 0.0) -> float:
    """Scores this close to `score` tie with it: a share of what it lacks of a perfect one."""
    if abs(score) == np.inf:
        return 0.0
    return 1e-10 * (abs(score - perfect) + least) + 4e-15 * abs(score)
