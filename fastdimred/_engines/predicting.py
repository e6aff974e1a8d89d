"""The engines that score through predictions: a model predicts, and a metric scores."""

from abc import abstractmethod

import numpy as np

from fastdimred._data import memory
from fastdimred._engines.base import (
    BATCH_VALUES,
    NO_MOVE,
    UNAVAILABLE,
    CompiledEngine,
    Job,
    Validation,
)
from fastdimred._engines.metrics import FROM_LABELS, SMOOTH, ClassMetric, HeldOut, RegressionMetric
from fastdimred._kernels.jit import Kernel, prange
from fastdimred._types import Array, Floats, Indices, Mask

# Class scores this close, for their size, are equal but for rounding: the first class then wins.
CLASS_TIE = 1e-8
Predicted = tuple[Array, Mask | None]  # and whether each move is available, if some may not be


class PredictingEngine(CompiledEngine):
    n_outputs: int

    def __init__(self, job: Job, validation: Validation) -> None:
        super().__init__(job)
        self.held_out = HeldOut(job, validation)

    @abstractmethod
    def _fold_scores(self, moves: Indices) -> Predicted: ...

    def fold_scores(self) -> Floats:
        return self._fold_scores(NO_MOVE)[0][0]

    def _score_batch(self, moves: Indices) -> Floats:
        scores, available = self._fold_scores(moves)
        means = scores.sum(axis=1) / scores.shape[1]
        return means if available is None else np.where(available, means, UNAVAILABLE)

    def _batch_size(self, width: int) -> int:
        factors = (len(self.held_out.split_bounds) - 1) * width * (width + self.n_outputs + 1)
        values = (
            len(self.held_out.rows) * self._values_per_row() + factors + self._values_read(width)
        )
        memory.require(8 * 3 * (values + len(self.held_out.rows) * self.n_outputs))
        return memory.batch(BATCH_VALUES) // values

    def _values_read(self, width: int) -> int:
        """Of X, for each move."""
        return 0

    def _values_per_row(self) -> int:
        return self.n_outputs


class RegressionEngine(PredictingEngine):
    def __init__(self, job: Job, validation: Validation) -> None:
        super().__init__(job, validation)
        self.metric = RegressionMetric(job.scoring or "r2", self.held_out, job.targets)
        self.n_outputs = len(job.targets)

    @abstractmethod
    def residuals(self, moves: Indices) -> Predicted:
        """(m, targets, rows)"""

    def _fold_scores(self, moves: Indices) -> Predicted:
        residuals, available = self.residuals(moves)
        return self.metric.from_residuals(residuals), available


class ClassificationEngine(PredictingEngine):
    def __init__(self, job: Job, validation: Validation) -> None:
        super().__init__(job, validation)
        self.metric = ClassMetric(job.scoring or "accuracy", self.held_out, *job.labels)
        self._smooth = ClassMetric(SMOOTH, self.held_out, *job.labels)
        self.n_outputs = len(job.labels[0])

    @abstractmethod
    def predict(self, moves: Indices, scores: bool) -> Predicted:
        """Class scores (m, classes, rows), or else int32 labels (m, rows)."""

    def tie(self, moves: Indices) -> Floats:
        """How close the class scores after each move must be to count as equal."""
        return np.full(len(moves), CLASS_TIE)

    def _fold_scores(self, moves: Indices) -> Predicted:
        predicted, available = self.predict(moves, self.metric.needs_scores)
        return self.metric(predicted, self.tie(moves) if self.metric.ranks else None), available

    def _values_per_row(self) -> int:
        return 1 if self.metric.name in FROM_LABELS else self.n_outputs

    def smooth_scores(self, moves: Indices) -> Floats:
        return self.predict(moves, scores=True)[0]

    def second_scores(self, moves: Indices) -> Floats:
        step = max(self._batch_size(moves.shape[1]) // self.n_outputs, 1)
        parts = [moves[start : start + step] for start in range(0, len(moves), step)]
        return np.concatenate([self._smooth(self.smooth_scores(p)).mean(axis=1) for p in parts])


def notable_shrinkage(shrinkage: Floats) -> Floats | None:
    """None if no column is shrunken enough to matter to `shrunken_size`, as is usual."""
    return shrinkage if ((shrinkage > 0) & (shrinkage < 0.01)).any() else None


def shrunken_size(shrinkage: Floats | None, subset: Indices, moves: Indices) -> Floats:
    """The size of a penalised model's scores after each move, beside that of a free one's.

    A penalty scales column j's effect by shrinkage[j] = Σx² / (Σx² + penalty), which is tiny for a
    column in small units. The least shrunken column of the model sets the size; with none it is 1.
    """
    if shrinkage is None:
        return np.ones(len(moves))
    leaders = subset[np.argsort(-shrinkage[subset])[: moves.shape[1] + 1]]
    staying = shrinkage[leaders] * (moves[:, :, None] != leaders).all(axis=1)
    selected = np.zeros(len(shrinkage), bool)
    selected[subset] = True
    joining = shrinkage[moves] * ~selected[moves]
    size = np.hstack([staying, joining]).max(axis=1, initial=0)
    return np.where(size > 0, size, 1)


def greatest_class(scores: Floats, tie: Floats) -> Array:
    """Labels (m, rows) from class scores (m, classes, rows)."""
    labels = np.empty(scores.shape[::2], np.int32)
    _greatest(scores, tie, labels, work=scores.size)
    return labels


@Kernel
def _greatest(scores: Floats, tie: Floats, labels: Array) -> None:
    for move in prange(len(scores)):
        for i in range(scores.shape[2]):
            label, best = 0, scores[move, 0, i]
            for c in range(1, scores.shape[1]):
                value = scores[move, c, i] - tie[move] * c
                label, best = (c, value) if value > best else (label, best)
            labels[move, i] = label


def class_weights(job: Job, validation: Validation) -> Floats:
    """(splits, classes): the weight of each class among the training rows."""
    classes, codes = job.labels
    return np.array(
        [
            np.bincount(
                codes[rows], None if job.weights is None else job.weights[rows], len(classes)
            )
            for rows, _ in validation.splits
        ],
        dtype=float,
    )
