"""How near to singular the within-class scatter W would be after each of some moves.

On standardised columns, tr W⁻¹ is at least 1 / the least eigenvalue. Each exact dependency adds
1 / WITHIN_FLOOR to it, and the rest is the *inflation*. A column that joins with variance inflation
factor v makes the inflation at most (inflation + 1)·v, and one that leaves lowers it.

The tableau's penalty is WITHIN_FLOOR times each column's total squares, so it standardises them.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._data.moments import WITHIN_FLOOR
from fastdimred._engines.linear.factorisation import Reading
from fastdimred._engines.linear.sweeps import DEAD, FREE, SWEPT, State
from fastdimred._engines.linear.tableau import Tableau
from fastdimred._kernels.jit import reduction
from fastdimred._types import Floats, Indices


class Limits(NamedTuple):
    """Where `read_conditioning` must look closely."""

    inflation: float
    separation: float
    counts: Floats  # (splits, classes): the weight of each class
    priors: Floats  # (splits, classes)


def reciprocal(counts: Floats) -> Floats:
    return np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0)


def mean_products(tableau: Tableau, counts: Floats) -> Floats:
    """(splits, classes, classes): μ_cᵀW⁻¹μ_k for every two classes."""
    edge, _, _, watched = tableau.state
    products, classes = edge[1:, :, 0][..., watched].swapaxes(0, 1), np.arange(len(watched))
    products[:, classes, classes] = edge[0, :, 0][:, watched] + reciprocal(counts)
    return -products


def read_conditioning(limits: Limits, tableau: Tableau, moves: Indices) -> Reading:
    """(moves, splits, 4): the inflation, the exact dependencies, the separation and the narrowest.

    The inflation is a bound, but for single columns it is exact beyond its limit. The separation is
    the greatest distance of a class mean from the origin, in standard deviations. Beyond its limit,
    the narrowest is the least spread of the class means along a discriminant; otherwise infinite.
    """
    design, trials = tableau.design, tableau.try_blocks(moves, factors=True)
    assert design.penalty is not None
    ridge, d = design.penalty, design.n_features
    swept = tableau.state.status[:, :d] == SWEPT
    trace = -np.einsum("sj,sj->s", ridge * swept, tableau.state.edge[0, :, 0, :d])
    inverses = np.maximum(trials.factors[..., -1], 0)  # (moves, splits, width); 0 unless joining
    shares = ridge[:, moves].swapaxes(0, 1) * inverses
    found = np.empty((len(moves), len(ridge), 4))
    found[..., 0] = np.abs(trace - trace.round()) / WITHIN_FLOOR + moves.shape[1]
    with np.errstate(over="ignore"):
        found[..., 0] *= np.maximum(shares / WITHIN_FLOOR, 1).prod(axis=2)
    found[..., 1] = trace.round()
    found[..., 2] = np.sqrt(np.abs(trials.errors).max(axis=1).T * limits.counts.sum(axis=1))
    if moves.shape[1] == 1 and ((found[..., 0] > limits.inflation) & (inverses[..., 0] > 0)).any():
        inside = np.flatnonzero(swept.any(axis=0))
        slopes = tableau.rows(inside)[:, :, 0][..., moves[:, 0]]
        passed_on = np.einsum("sj,jsm,jsm->ms", (ridge * swept)[:, inside], slopes, slopes)
        trace = trace + shares[..., 0] + passed_on * inverses[..., 0]
        found[..., 0] = np.abs(trace - trace.round()) / WITHIN_FLOOR
        found[..., 1] = trace.round()
    found[..., 3], far = np.inf, found[..., 2] > limits.separation
    if far.any():
        move, split = far.nonzero()
        factors, priors = trials.factors[move, split], limits.priors[split]
        means, inverses = factors[..., moves.shape[1] : -1], factors[..., -1:]
        weighted = np.divide(means, inverses, out=np.zeros_like(means), where=inverses != 0)
        products = mean_products(tableau, limits.counts)[split] + means.mT @ weighted
        centre = (np.eye(priors.shape[1]) - priors[:, None]) * np.sqrt(priors)[:, :, None]
        values = np.linalg.eigvalsh(centre @ products @ centre.mT)
        size = swept.sum(axis=1)[split] + np.sign(inverses).sum(axis=(1, 2)).astype(int)
        count = np.minimum(size, np.count_nonzero(priors, axis=1) - 1)  # of discriminants
        least = values[np.arange(len(values)), -np.maximum(count, 1)]
        found[move, split, 3] = np.sqrt(np.maximum(least, 0) * limits.counts.sum(axis=1)[split])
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
