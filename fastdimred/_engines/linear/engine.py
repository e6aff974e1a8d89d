"""What every engine on a factorisation has in common."""

from collections.abc import Callable, Sequence
from functools import partial

from fastdimred._engines.base import CompiledEngine, Engine, EngineMaker, Validation
from fastdimred._engines.linear.factorisation import Factorisation
from fastdimred._types import Indices, Mask


class FactorisedEngine(CompiledEngine):
    factorisation: Factorisation

    def apply(self, columns: Indices) -> None:
        self.factorisation.apply(columns)

    def _values_read(self, width: int) -> int:
        return 0 if self.factorisation.tableau.vectors.keeps_all else width * self.job.X.shape[0]

    def redundant(self) -> Mask:
        return self.factorisation.redundant()


def makers(
    build: Callable[[Validation, Factorisation], Engine],
    validations: Sequence[Validation],
    factorisations: Sequence[Callable[[], Factorisation]],
) -> list[EngineMaker]:
    def make(validation: Validation, factorise: Callable[[], Factorisation]) -> Engine:
        return build(validation, factorise())

    return [partial(make, *pair) for pair in zip(validations, factorisations, strict=True)]
