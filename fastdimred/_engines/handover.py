"""A compiled engine that leaves some sizes to refitting."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastdimred._engines.base import Engine, EngineMaker, Job, Model, Validation
from fastdimred._engines.refit import RefitEngine
from fastdimred._types import Floats, Indices, Mask


class Handover(NamedTuple):
    model: Model
    refits: Callable[[Job, Validation], range]  # the numbers of columns that `model` gets wrong

    def engines(self, job: Job, validations: Sequence[Validation]) -> list[EngineMaker]:
        pairs = zip(self.model.engines(job, validations), validations, strict=True)
        return [partial(_Handover, job, make, v, self.refits(job, v)) for make, v in pairs]


class _Handover(Engine):
    def __init__(self, job: Job, make: EngineMaker, validation: Validation, refits: range) -> None:
        super().__init__(job)
        self._compiled, self._validation, self._refits = make(), validation, refits
        self._refit: Engine | None = None
        self._selected = np.zeros(job.X.shape[1], bool)
        self.name = self._compiled.name

    def _after(self, move: Indices) -> Engine:
        if (
            np.count_nonzero(self._selected) + len(move) - 2 * self._selected[move].sum()
            not in self._refits
        ):
            return self._compiled
        if self._refit is None:
            self._refit = RefitEngine(self.job, self.job.X.native(), self._validation)
            self._refit.apply(np.flatnonzero(self._selected))
            self.name += "+refit"
        return self._refit

    def apply(self, columns: Indices) -> None:
        self._selected[columns] ^= True
        for engine in filter(None, (self._compiled, self._refit)):
            engine.apply(columns)

    def fold_scores(self) -> Floats:
        return self._after(np.empty(0, np.intp)).fold_scores()

    def scores(self, moves: Indices) -> Floats:
        return self._after(moves[0]).scores(moves)

    def second_scores(self, moves: Indices) -> Floats | None:
        return self._after(moves[0]).second_scores(moves)

    def redundant(self) -> Mask | None:
        return self._compiled.redundant()
