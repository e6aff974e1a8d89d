"""How near to singular the within-class scatter W would be after each of some moves.

On standardised columns, tr W⁻¹ is at least 1 / the least eigenvalue. Each exact dependency adds
1 / WITHIN_FLOOR to it, and the rest is the *inflation*. A column that joins with variance inflation
factor v makes the inflation at most (inflation + 1)·v, and one that leaves lowers it.

The tableau's penalty is WITHIN_FLOOR times each column's total squares, so it standardises them.
"""

import numpy as np

from fastdimred._data.moments import WITHIN_FLOOR
from fastdimred._engines.linear.factorisation import Reading
from fastdimred._engines.linear.sweeps import DEAD, FREE, SWEPT, State
from fastdimred._engines.linear.tableau import Tableau
from fastdimred._kernels.jit import reduction
from fastdimred._types import Floats, Indices


def read_conditioning(limit: float, tableau: Tableau, moves: Indices) -> Reading:
    """(moves, splits, 3): the inflation, the number of exact dependencies, and max μ_cᵀW⁻¹μ_c.

    The inflation is a bound, but for single columns it is exact where the bound passes `limit`.
    """
    design, trials = tableau.design, tableau.try_blocks(moves, factors=True)
    assert design.penalty is not None
    ridge, d = design.penalty, design.n_features
    swept = tableau.state.status[:, :d] == SWEPT
    trace = -np.einsum("sj,sj->s", ridge * swept, tableau.state.edge[0, :, 0, :d])
    inverses = np.maximum(trials.factors[..., -1], 0)  # (moves, splits, width); 0 unless joining
    shares = ridge[:, moves].swapaxes(0, 1) * inverses
    found = np.empty((len(moves), len(ridge), 3))
    found[..., 0] = np.abs(trace - trace.round()) / WITHIN_FLOOR + moves.shape[1]
    with np.errstate(over="ignore"):
        found[..., 0] *= np.maximum(shares / WITHIN_FLOOR, 1).prod(axis=2)
    found[..., 1], found[..., 2] = trace.round(), -trials.errors.min(axis=1).T
    if moves.shape[1] == 1 and ((found[..., 0] > limit) & (inverses[..., 0] > 0)).any():
        inside = np.flatnonzero(swept.any(axis=0))
        slopes = tableau.rows(inside)[:, :, 0][..., moves[:, 0]]
        passed_on = np.einsum("sj,jsm,jsm->ms", (ridge * swept)[:, inside], slopes, slopes)
        trace = trace + shares[..., 0] + passed_on * inverses[..., 0]
        found[..., 0] = np.abs(trace - trace.round()) / WITHIN_FLOOR
    return Reading(found, trials.doubtful, trials.active)


@reduction
def screen(
    state: State, ridge: Floats, weights: Floats, subset: Indices, columns: Indices
) -> tuple[float, float]:
    """Over all splits, and any one of `columns` joining: the most tr W⁻¹ and weight · μᵀW⁻¹μ."""
    edge, _, status, watched = state
    most_trace = most_distance = 0.0
    for s in range(len(status)):
        diagonal, trace, factor, distance, gain = edge[0, s, 0], 1.0, 1.0, 0.0, 0.0
        for j in subset:
            trace -= ridge[s, j] * diagonal[j] / WITHIN_FLOOR if status[s, j] == SWEPT else 0.0
        for q in range(len(watched)):
            distance = max(distance, -diagonal[watched[q]])
        for j in columns:
            if status[s, j] != SWEPT and status[s, j] != DEAD:
                inverse = 1 / diagonal[j] if status[s, j] == FREE and diagonal[j] > 0 else np.inf
                factor = max(factor, ridge[s, j] * inverse / WITHIN_FLOOR)
                for q in range(len(watched)):
                    gain = max(gain, edge[q + 1, s, 0, j] * inverse * edge[q + 1, s, 0, j])
        most_trace = max(most_trace, trace * factor)
        most_distance = max(most_distance, weights[s] * (distance + gain))
    return most_trace, most_distance
