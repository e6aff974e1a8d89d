"""The engine for LogisticRegression: L2 or unpenalised, binary and multinomial."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from fastdimred._data import memory
from fastdimred._data.rows import Split
from fastdimred._engines import logistic_kernels as kernels
from fastdimred._engines.base import BATCH_VALUES, EngineMaker, Job, Validation, explicit
from fastdimred._engines.columns import Columns, take_rows
from fastdimred._engines.predicting import (
    CLASS_TIE,
    ClassificationEngine,
    Predicted,
    greatest_class,
    notable_shrinkage,
    shrunken_size,
)
from fastdimred._kernels.threads import thread_count
from fastdimred._types import Floats, Indices

# With no penalty, separable data have no optimum. This ridge on standardised columns, over the
# total weight, gives them one, and moves any other optimum by less than rounding does.
LEAST_PENALTY = 1e-12
BATCH_WORK = 2e9  # operations for one batch of moves: well under a second


class Logistic(NamedTuple):
    penalty: float  # 1 / C
    intercept: bool
    class_weight: Any
    standardize: bool

    def engines(self, job: Job, validations: Sequence[Validation]) -> list[EngineMaker]:
        validations, d = explicit(validations), job.X.shape[1]
        kept = sum(2 * len(split.train) + 4 * d for each in validations for split in each.splits)
        size = 8 * kept + _working_size(job, job.most_columns)
        memory.expect(size, f"Logistic regression on {job.most_columns:,} features", "Select fewer")
        return [partial(LogisticEngine, job, self, validation) for validation in validations]


def _working_size(job: Job, n_columns: int) -> float:
    """The bytes that trying one move takes: the columns, and each thread's logits and Hessian."""
    n, n_logits = job.X.shape[0], len(job.labels[0])
    own = 6 * n * n_logits + (n_columns * n_logits) ** 2
    return 8.0 * (3 * n * (n_columns + 2) + (1 + thread_count()) * own)


class _SplitModel:
    """The fit on one split, which knows only the classes among its training rows."""

    def __init__(
        self, job: Job, model: Logistic, split: Split, scales: Floats, variances: Floats
    ) -> None:
        classes, codes = job.labels
        self.split = split
        self.present, self.codes = np.unique(codes[split.train], return_inverse=True)
        if len(self.present) < 2:
            raise ValueError(
                "The training rows of a split hold only one class, so LogisticRegression cannot be "
                "fitted on them. Use stratified folds, and more rows of each class."
            )
        self.weights = (
            np.ones(len(split.train)) if job.weights is None else job.weights[split.train]
        )
        if model.class_weight is not None:
            by_class = compute_class_weight(
                model.class_weight, classes=classes[self.present], y=classes[codes[split.train]],
                sample_weight=self.weights,
            )  # fmt: skip
            self.weights = self.weights * by_class[self.codes]
        squares = self.weights.sum() * variances
        self.penalty = np.maximum(
            model.penalty / scales,
            LEAST_PENALTY * np.where(squares > 0, squares, self.weights.sum()),
        )
        self.shrinkage = squares / (squares + self.penalty)
        memory.hold(self, 8 * (2 * len(split.train) + 2 * len(scales)))
        self.n_logits = len(self.present) if len(self.present) > 2 else 1
        self.coefficients = np.zeros((int(model.intercept), self.n_logits))

    def try_moves(
        self, values: Floats, columns: Indices, moves: Indices, sizes: Floats
    ) -> tuple[Floats, Floats]:
        """Coefficients and held-out logits. `moves` index `values`: intercept, then `columns`."""
        (train, rows), size, count = self.split, self.coefficients.size, len(moves)
        penalty = np.concatenate([np.zeros(len(values) - len(columns)), self.penalty[columns]])
        logits, probabilities = np.empty((2, self.n_logits, len(train)))
        fit = kernels.Fit(
            take_rows(values, train), take_rows(values, rows), penalty, self.weights, self.codes,
            self.coefficients, logits, probabilities, np.empty((size, size)),
        )  # fmt: skip
        kernels.prepare(fit)
        coefficients = np.empty((count, size + moves.shape[1] * self.n_logits))
        held_out = np.empty((count, self.n_logits, len(rows)))
        kernels.try_moves(
            fit, moves, sizes, coefficients, held_out, work=(count - 1) * 100 * logits.size
        )
        return coefficients, held_out


class LogisticEngine(ClassificationEngine):
    name = "logistic"

    def __init__(self, job: Job, model: Logistic, validation: Validation) -> None:
        super().__init__(job, validation)
        self._columns = columns = Columns(
            job, validation.splits, model.intercept, model.standardize
        )
        self._models = [
            _SplitModel(job, model, *parts)
            for parts in zip(validation.splits, columns.scales, columns.variances, strict=True)
        ]
        self._shrinkage = notable_shrinkage(
            np.max([model.shrinkage for model in self._models], axis=0)
        )
        self._ones = np.ones((int(model.intercept), job.X.shape[0]))
        self._selected = np.empty(0, np.intp)  # in the order of the coefficients
        self.apply(self._selected)

    def _gather(self, moves: Indices) -> tuple[Floats, Indices, Indices, Floats]:
        """The arguments of `_SplitModel.try_moves`."""
        columns = np.concatenate([self._selected, np.setdiff1d(moves, self._selected)])
        position = np.empty(self.job.X.shape[1], np.intp)
        position[columns] = len(self._ones) + np.arange(len(columns))
        values = np.concatenate([self._ones, self._columns.read(columns)])
        return values, columns, position[moves], self.tie(moves) / CLASS_TIE

    def tie(self, moves: Indices) -> Floats:
        return CLASS_TIE * shrunken_size(self._shrinkage, self._selected, moves)

    def apply(self, columns: Indices) -> None:
        gathered, selected = self._gather(columns[None]), self._selected
        staying, joining = ~np.isin(selected, columns), ~np.isin(columns, selected)
        self._selected = np.concatenate([selected[staying], columns[joining]])
        for model in self._models:
            shape = len(self._ones) + len(self._selected), model.n_logits
            found = model.try_moves(*gathered)[0]
            model.coefficients = found[0, : shape[0] * shape[1]].reshape(shape)

    def predict(self, moves: Indices, scores: bool) -> Predicted:
        gathered, bounds = self._gather(moves), self.held_out.split_bounds
        out = np.full((len(moves), self.n_outputs, bounds[-1]), -np.inf)
        for model, start, stop in zip(self._models, bounds, bounds[1:], strict=False):
            out[:, model.present[0], start:stop] = 0
            out[:, model.present[-model.n_logits :], start:stop] = model.try_moves(*gathered)[1]
        return out if scores else greatest_class(out, self.tie(moves)), None

    def _batch_size(self, width: int) -> int:
        size = (len(self._selected) + width + 1) * self._models[0].n_logits
        work = sum(len(model.codes) for model in self._models) * (size * size + 50 * size)
        values = len(self.held_out.rows) * self.n_outputs + 3 * self.job.X.shape[0] * width
        memory.require(_working_size(self.job, len(self._selected) + 2 * width))
        return int(max(min(memory.batch(BATCH_VALUES) // (values + size), BATCH_WORK // work), 2))
