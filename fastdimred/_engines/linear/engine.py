"""The two kinds of engine on a factorisation: with and without predictions for each row."""

from abc import abstractmethod
from collections.abc import Iterator

from fastdimred._engines.linear.sweep.factorisation import Factorisation, Measurement
from fastdimred._engines.linear.sweep.tableau import Tableau
from fastdimred._engines.predicting import PredictingEngine
from fastdimred._engines.protocol import NO_COLUMNS, UNAVAILABLE, Engine, Moves, Problem
from fastdimred._scoring.criterion import Needs
from fastdimred._types import Floats, Indices, Mask


class SweepEngine(Engine):
    """Scores moves from the tableau's entries alone, at a cost that does not depend on n."""

    def __init__(self, problem: Problem, factorisation: Factorisation) -> None:
        super().__init__(problem)
        self.factorisation = factorisation

    @abstractmethod
    def measure(self, tableau: Tableau, moves: Moves) -> Measurement:
        """The score after each move."""

    @abstractmethod
    def batch_size(self, width: int) -> int: ...

    def scores(self, moves: Moves) -> Iterator[Floats]:
        for batch in moves.batches(self.batch_size(moves.width)):
            scores, available = self.factorisation.measure(batch, self.measure)
            scores[~available] = UNAVAILABLE
            yield scores

    def apply(self, joining: Indices, leaving: Indices = NO_COLUMNS) -> None:
        self.factorisation.apply(joining, leaving)

    def aliased(self) -> Mask:
        return self.factorisation.aliased()


class PredictingSweepEngine(PredictingEngine):
    """Predicts from every column's validation residuals, which follow the sweeps."""

    def __init__(self, problem: Problem, factorisation: Factorisation) -> None:
        super().__init__(problem)
        self.factorisation, self.by_leverage = factorisation, factorisation.design.leverage

    def apply(self, joining: Indices, leaving: Indices = NO_COLUMNS) -> None:
        self.factorisation.apply(joining, leaving)

    def aliased(self) -> Mask:
        return self.factorisation.aliased()

    def values_per_move(self, width: int) -> int:
        only_labels = self.problem.criterion.needs is Needs.LABELS and not self.by_leverage
        predictions = len(self.held_out.rows) * (1 if only_labels else self.n_outputs)
        steps = len(self.problem.validation.splits) * width * (width + self.n_outputs + 1)
        read = 0 if self.factorisation.tableau.residuals.keeps_all else self.problem.X.shape[0]
        return predictions + steps + width * read
