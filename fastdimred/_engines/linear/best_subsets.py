"""From a least-squares factorisation to the tree that branch and bound searches."""

from math import comb

import numpy as np
from scipy.linalg import lapack

from fastdimred._data.summaries.factors import upper_factor
from fastdimred._engines.linear import branch_and_bound
from fastdimred._engines.linear.sweep.factorisation import Factorisation
from fastdimred._engines.linear.sweep.kernels import ALIASED, FREE, SWEPT
from fastdimred._engines.protocol import SubsetRequest
from fastdimred._scoring.criteria import RSS, Regression
from fastdimred._tolerances import BOUND_MARGIN, MAX_CANCELLATION
from fastdimred._types import Floats, Indices

SORTED_SHARE = 0.8  # sorting a node saves more than it costs only near the root (measured)
MAX_COLUMNS = 400  # each thread's stack of factors grows with the cube: 0.5 GB here


def can_bound(n_rows: int, n_columns: int, n_targets: int) -> bool:
    """With as many columns as rows, every large subset fits exactly and nothing is cut."""
    return n_targets == 1 and n_columns + 1 < n_rows and n_columns <= MAX_COLUMNS


def best_subsets(
    factorisation: Factorisation, criterion: RSS, fit: Regression, request: SubsetRequest
) -> dict[int, list[Indices]] | None:
    """None where enumeration is faster, or is the only way."""
    design, units, rank = factorisation.design, request.units, factorisation.tableau.rank()
    columns = np.concatenate(units)
    if not can_bound(len(design.splits[0].train) - rank, len(columns), len(design.targets)):
        return None
    if sum(comb(len(units), size) for size in request.sizes) < len(units) ** 3 / 4:
        return None

    kept = np.arange(len(units))
    factor, least_pivots = _cholesky(factorisation, columns), np.zeros(len(units))
    if factor is None:
        units = _effective(factorisation, list(units))
        kept = np.flatnonzero([len(unit) for unit in units])
        units = [units[index] for index in kept]
        if not units:
            return {}
        factor, least_pivots, aliased = _orthogonal(factorisation, units)
        if aliased and len(factor) > len(units) + 1:
            return None  # groups that partly span each other

    starts = np.cumsum([0, *map(len, units)])
    scale = np.linalg.norm(factor, axis=0)
    scale[-1] = scale[-1] or 1.0
    grouped = starts[-1] > len(units)
    slopes, offsets = np.ones(starts[-1] + 2), np.zeros(starts[-1] + 2)
    if request.overall or grouped:  # otherwise all subsets in a list have the same penalty
        slopes[:-1], offsets[:-1] = criterion.as_linear(fit, rank + np.arange(starts[-1] + 1))
        slopes[-1], offsets[-1] = slopes[-2], offsets[-2]
    sizes = np.arange(len(units) + 1)
    wanted = (sizes >= request.sizes[0]) & (sizes <= request.sizes[-1])
    if not wanted.any():
        return {}
    factor = np.ascontiguousarray(factor / scale)
    tree = branch_and_bound.Tree(
        factor,
        starts,
        least_pivots / scale[starts[:-1]],
        float(fit.exact_rss[0, 0] / scale[-1] ** 2),
        max(int(SORTED_SHARE * starts[-1]), 12),
        np.zeros(starts[-1]) if least_pivots.any() else _drop_bound_weights(factor[:-1, :-1]),
        _with_least(slopes),
        _with_least(offsets / scale[-1] ** 2),
        np.where(wanted, 0 if request.overall else sizes - request.sizes[0], -1),
    )
    found = branch_and_bound.search(tree, request)
    return {size: [kept[choice] for choice in choices] for size, choices in found.items()}


def _drop_bound_weights(factor: Floats) -> Floats:
    """1 / (λ·Pᵢᵢ); see `branch_and_bound`."""
    inverse = lapack.dtrtri(factor)[0]
    lengths = np.linalg.norm(inverse, axis=1)
    return (1 - BOUND_MARGIN) / (lengths * np.linalg.norm(inverse / lengths[:, None], 2)) ** 2


def _with_least(values: Floats) -> Floats:
    return np.array([values, np.minimum.accumulate(values[::-1])[::-1]])


def _cholesky(factorisation: Factorisation, columns: Indices) -> Floats | None:
    """The factor of [columns, target] from cross-products, unless too few digits would be left."""
    tableau = factorisation.tableau
    if (tableau.status[0, columns] != FREE).any():
        return None
    columns = np.append(columns, tableau.design.targets)
    entries = tableau.rows(columns)[:, 0, 0][:, columns]
    np.fill_diagonal(entries, tableau.diagonal(columns)[0])
    factor, failed = lapack.dpotrf(entries)
    if failed:
        return None
    inflation = (lapack.dtrtri(factor)[0] * np.sqrt(tableau.magnitude(columns).T)) ** 2
    return factor if inflation.sum(axis=1).max() < MAX_CANCELLATION / 100 else None


def _effective(factorisation: Factorisation, units: list[Indices]) -> list[Indices]:
    """Each unit without the columns that the subset, and its own earlier columns, span."""
    subset = factorisation.subset
    free = factorisation.by_qr(subset).state().status[0] != ALIASED
    for unit in units:
        if len(unit) > 1:
            products = factorisation.by_qr(np.concatenate([subset, unit]))
            free[unit] = products.state(unit).status[0] == SWEPT
    return [unit[free[unit]] for unit in units]


def _orthogonal(factorisation: Factorisation, units: list[Indices]) -> tuple[Floats, Floats, bool]:
    """The factor by QR, each unit's smallest true pivot, and whether any column is aliased."""
    design, subset, columns = factorisation.design, factorisation.subset, np.concatenate(units)
    with_target = np.append(columns, design.targets)
    residuals, rounding = factorisation.by_qr(subset).training_residuals(with_target)
    everything = factorisation.by_qr(np.concatenate([subset, columns]))
    aliased = bool((everything.state(columns).status != SWEPT).any())
    least_pivots = 10 * aliased * rounding[np.cumsum([0, *map(len, units[:-1])])]
    return upper_factor(residuals.T), least_pivots, aliased
