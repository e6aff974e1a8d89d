"""The separability of classes, from the factorisation of their within-class scatter W.

With the class indicators fixed in a least-squares model, its cross-products are W. Indicator c's
diagonal entry is then −(1 / N_c + μ_cᵀW⁻¹μ_c), and its validation residual is −xᵀW⁻¹μ_c.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastdimred._data import memory
from fastdimred._engines.linear.engine import SweepEngine
from fastdimred._engines.linear.sweep.factorisation import Measurement
from fastdimred._engines.linear.sweep.system import Factorise, LinearSystem
from fastdimred._engines.linear.sweep.tableau import Tableau
from fastdimred._engines.protocol import NO_MOVE, EngineMaker, Model, Moves, Plan, Problem
from fastdimred._scoring.criteria import Separability
from fastdimred._scoring.criterion import Needs
from fastdimred._scoring.target import Target
from fastdimred._tolerances import VANISHING_RIDGE
from fastdimred._types import Floats


def within_class_system(target: Target) -> LinearSystem:
    def ridge(variances: Floats, weight: Floats) -> Floats:
        return VANISHING_RIDGE * weight * variances

    indicators = target.indicators()
    return LinearSystem(indicators, indicators[:0], ridge, classify=True)


def reciprocal(counts: Floats) -> Floats:
    return np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0)


def mean_products(tableau: Tableau, counts: Floats) -> Floats:
    """(splits, classes, classes): μ_cᵀW⁻¹μ_k for every two classes, whose weights are `counts`."""
    return -tableau.among_targets() - np.eye(counts.shape[1]) * reciprocal(counts)[:, None]


class ClassScatter(Model):
    provides = frozenset({Needs.CLASS_SCATTER})

    def engines(self, problems: Sequence[Problem], plan: Plan) -> list[EngineMaker]:
        prepared = within_class_system(problems[0].target).prepare(problems, plan)
        return [partial(SeparabilityEngine, *each) for each in prepared]


class SeparabilityEngine(SweepEngine):
    name = "separability"

    def __init__(self, problem: Problem, factorise: Factorise) -> None:
        super().__init__(problem, factorise())
        (counts,) = self._counts = problem.target.class_weights(problem.validation.splits)
        # From class means to their weighted deviations from the grand mean.
        self._centre = (np.eye(len(counts)) - counts / counts.sum()).T * np.sqrt(counts)

    def measure(self, tableau: Tableau, moves: Moves) -> Measurement:
        criterion, centre = self.problem.criterion, self._centre
        assert isinstance(criterion, Separability)
        outcomes, steps = tableau.try_moves(moves.columns, keep_steps=True)
        before = centre.T @ mean_products(tableau, self._counts)[0] @ centre
        left, right = steps.slopes[:, 0] @ centre, steps.target_products()[:, 0] @ centre
        return Measurement(criterion.sign * criterion.value(before, left, right), outcomes)

    def fold_scores(self) -> Floats:
        return self.measure(self.factorisation.tableau, NO_MOVE).values

    def batch_size(self, width: int) -> int:
        return memory.batch_values() // (4 * width * (width + len(self._centre)))
