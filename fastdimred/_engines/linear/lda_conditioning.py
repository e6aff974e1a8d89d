"""How near to singular the within-class scatter W would be after each of some moves.

On standardised columns, tr W⁻¹ is at least 1 / the least eigenvalue. Each exact dependency adds
1 / VANISHING_RIDGE to it, and the rest is the *inflation*. A column that joins with variance
inflation factor v makes the inflation at most (inflation + 1)·v, and one that leaves lowers it.

The tableau's penalty is VANISHING_RIDGE times each column's total squares, so it standardises them.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._engines.linear.separability import mean_products
from fastdimred._engines.linear.sweep.factorisation import Measurement
from fastdimred._engines.linear.sweep.kernels import ALWAYS_ALIASED, FREE, SWEPT, State
from fastdimred._engines.linear.sweep.tableau import Tableau
from fastdimred._engines.protocol import Moves
from fastdimred._kernels.jit import serial
from fastdimred._tolerances import VANISHING_RIDGE
from fastdimred._types import Floats, Indices


class Limits(NamedTuple):
    """Where `conditioning` must look closely."""

    inflation: float
    separation: float
    counts: Floats  # (splits, classes): the weight of each class
    priors: Floats  # (splits, classes)


def conditioning(limits: Limits, tableau: Tableau, moves: Moves) -> Measurement:
    """(moves, splits, 4): the inflation, the exact dependencies, the separation and the narrowest.

    The inflation is a bound, but for single columns it is exact beyond its limit. The separation is
    the greatest distance of a class mean from the origin, in standard deviations. Beyond its limit,
    the narrowest is the least spread of the class means along a discriminant; otherwise infinite.
    """
    outcomes, steps = tableau.try_moves(moves.columns, keep_steps=True)
    ridge, swept, weights = tableau.design.penalty, tableau.status == SWEPT, limits.counts.sum(1)
    assert ridge is not None
    trace = -np.einsum("sj,sj->s", ridge * swept, tableau.diagonal(slice(swept.shape[1])))
    inverses = np.maximum(steps.inverses, 0)  # (moves, splits, width); 0 unless joining
    shares = ridge[:, moves.columns].swapaxes(0, 1) * inverses
    found = np.empty((4, len(moves), len(ridge)))
    inflation, dependencies, separation, narrowest = found
    with np.errstate(over="ignore"):
        growth = np.maximum(shares / VANISHING_RIDGE, 1).prod(axis=2)
        inflation[:] = (np.abs(trace - trace.round()) / VANISHING_RIDGE + moves.width) * growth
    if moves.width == 1 and ((inflation > limits.inflation) & (inverses[..., 0] > 0)).any():
        inside = np.flatnonzero(swept.any(axis=0))
        slopes = tableau.rows(inside)[:, :, 0][..., moves.columns[:, 0]]
        passed_on = np.einsum("sj,jsm,jsm->ms", (ridge * swept)[:, inside], slopes, slopes)
        trace = trace + shares[..., 0] + passed_on * inverses[..., 0]
        inflation[:] = np.abs(trace - trace.round()) / VANISHING_RIDGE
    dependencies[:], narrowest[:] = trace.round(), np.inf
    separation[:] = np.sqrt(np.abs(outcomes.errors).max(axis=1).T * weights)
    if (far := separation > limits.separation).any():
        split = far.nonzero()[1]
        change, priors = steps.slopes[far].mT @ steps.target_products()[far], limits.priors[split]
        products = mean_products(tableau, limits.counts)[split] + change
        centre = (np.eye(priors.shape[1]) - priors[:, None]) * np.sqrt(priors)[:, :, None]
        values = np.linalg.eigvalsh(centre @ products @ centre.mT)
        size = swept.sum(axis=1)[split] + np.sign(steps.inverses[far]).sum(axis=1).astype(int)
        count = np.minimum(size, np.count_nonzero(priors, axis=1) - 1)  # of discriminants
        least = values[np.arange(len(values)), -np.maximum(count, 1)]
        narrowest[far] = np.sqrt(np.maximum(least, 0) * weights[split])
    return Measurement(found.transpose(1, 2, 0), outcomes)


@serial
def bound_conditioning(
    state: State, ridge: Floats, weights: Floats, subset: Indices, columns: Indices
) -> tuple[float, float]:
    """Over all splits, and any one of `columns` joining: the most tr W⁻¹ and weight · μᵀW⁻¹μ."""
    status, most_trace, most_distance = state.status, 0.0, 0.0
    for s in range(len(status)):
        diagonal, means = state.diagonal[s, 0], state.target_rows[:, s, 0]
        trace, factor, distance, gain = 1.0, 1.0, 0.0, 0.0
        for j in subset:
            trace -= ridge[s, j] * diagonal[j] / VANISHING_RIDGE if status[s, j] == SWEPT else 0.0
        for c in state.targets:
            distance = max(distance, -diagonal[c])
        for j in columns:
            if status[s, j] != ALWAYS_ALIASED:
                inverse = 1 / diagonal[j] if status[s, j] == FREE and diagonal[j] > 0 else np.inf
                factor = max(factor, ridge[s, j] * inverse / VANISHING_RIDGE)
                for c in range(len(means)):
                    gain = max(gain, means[c, j] * inverse * means[c, j])
        most_trace = max(most_trace, trace * factor)
        most_distance = max(most_distance, weights[s] * (distance + gain))
    return most_trace, most_distance
