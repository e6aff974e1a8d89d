"""Principal components: which route to take, and how many to keep."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import gammaln

from fastdimred._data import memory
from fastdimred._data.matrix import Storage
from fastdimred._data.moments import Moments, moments
from fastdimred._data.rows import RowGroups
from fastdimred._data.standardized import Standardized
from fastdimred._extraction.spectrum import (
    Spectrum,
    from_gram,
    from_iteration,
    from_scatter,
    krylov_block,
)
from fastdimred._types import Floats

TYPICAL_ITERATIONS = 14  # of block Krylov, on a spectrum that decays
EIGEN_COST = (
    12  # a symmetric eigenproblem of size m takes as long as this many m³ operations in BLAS
)
SPARSE_DIRECT = 1500  # up to this size, a sparse matrix's scatter is cheaper than iterating


class Components(NamedTuple):
    moments: Moments  # with the scatter, if that route was taken
    spectrum: Spectrum


def scales(total: Moments, standardize: bool) -> Floats:
    """What each column is divided by."""
    if not standardize:
        return np.ones(len(total.origin))
    return np.sqrt(np.where(total.squares[0] > 0, total.squares[0] / (total.weights[0] - 1), 1))


def from_moments(
    total: Moments, standardize: bool, count: int, data: Standardized | None
) -> Spectrum:
    scatter, divisor = total.scatter[0], scales(total, standardize)
    return from_scatter(
        scatter / divisor / divisor[:, None] if standardize else scatter, count, data
    )


def decompose(X: Storage, weights: Floats | None, standardize: bool, count: int) -> Components:
    (n, d), groups = X.shape, RowGroups.single(weights)
    wide = d > n and X.has_gram
    size = n if wide else d
    direct_cost = n * d * size + EIGEN_COST * size**3
    fits = 32.0 * size**2 <= memory.room()
    if not X.dense:
        iterate = size > SPARSE_DIRECT and 10 * count < size
    elif X.has_gram:
        iterate = 4 * n * d * krylov_block(count) * TYPICAL_ITERATIONS < direct_cost
    else:  # every product would be a trip round the cluster
        iterate = not fits

    memory.expect(8.0 * (3 * count + 20) * d, f"{count:,} components", "Ask for fewer")
    if iterate or wide:
        total = moments(X, groups, scatter=False)
        divisor = scales(total, standardize)
        data = Standardized.of(X, weights, total, 1 / divisor)
        if iterate:
            trace = float((total.squares[0] / divisor**2).sum())
            budget = direct_cost / (4 * n * d) if fits else np.inf
            solve = partial(from_iteration, budget=budget) if X.dense else _lanczos
            if spectrum := solve(data.scatter_times, d, count, trace):
                return Components(total, spectrum)
    memory.expect_square(size, "This PCA", "Ask for a number of components well below it")
    if wide:
        return Components(total, from_gram(data, count))
    total = moments(X, groups)
    data = Standardized.of(X, weights, total, 1 / scales(total, standardize))
    return Components(total, from_moments(total, standardize, count, data))


def _lanczos(
    multiply: Callable[[Floats], Floats], d: int, count: int, trace: float
) -> Spectrum | None:
    """For sparse data, where a block of vectors costs as much as each of them alone."""
    rng, found = np.random.default_rng(0), np.empty((0, d))

    def deflated(vector: Floats) -> Floats:
        image = multiply(vector.reshape(d, 1))[:, 0] / trace
        return image - found.T @ (found @ image)

    def largest(count: int, tolerance: float) -> tuple[Floats, Floats]:
        operator = LinearOperator((d, d), deflated, dtype=np.float64)
        size = min(max(3 * count, 32), d)
        return eigsh(
            operator, count, which="LA", v0=rng.standard_normal(d), ncv=size, tol=tolerance
        )

    memory.require(8.0 * d * (7 * count + 70), f"{count:,} components", "Ask for fewer")
    if not trace > 0:
        return None
    values, vectors = largest(count, 1e-13)
    found = vectors.T
    # One vector can miss a copy of a repeated eigenvalue, so look for anything larger that is left.
    while values.min() > 1e-12 and largest(1, 1e-3)[0][0] > np.sort(values)[-count] * (1 + 1e-9):
        more, vectors = largest(1, 1e-13)
        values, found = np.append(values, more), np.vstack([found, vectors.T])
    order = np.argsort(-values)[:count]
    spectrum = Spectrum(values[order] * trace, found[order], trace * (1 - values[order].sum()))
    return spectrum if spectrum.is_resolved(d) else None


def most_likely_rank(variances: Floats, n_rows: float) -> int:
    """Minka's Laplace approximation to the evidence for each rank."""
    d = len(variances)
    real = np.count_nonzero(variances > 1e-24 * variances[0])
    if real < d or d == 1:
        return max(int(real), 1)  # the data lie in a subspace
    values, ranks = variances / variances[0], np.arange(1, d)
    noise = np.cumsum(values[::-1])[-2::-1] / (d - ranks)
    halves = (d - ranks + 1) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    likelihood = -n_rows / 2 * (np.cumsum(np.log(values))[:-1] + (d - ranks) * np.log(noise))
    free = d * ranks - ranks * (ranks + 1) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = np.cumsum([np.log(values[k - 1] - values[k:]).sum() for k in ranks])
        inner = np.cumsum([np.log(1 / values[k - 1] - 1 / values[: k - 1]).sum() for k in ranks])
        outer = [(d - k) * np.log(1 / noise[k - 1] - 1 / values[:k]).sum() for k in ranks]
    curvature = gaps + inner + outer + free * np.log(n_rows)
    evidence = prior + likelihood + (free + ranks) / 2 * np.log(2 * np.pi) - curvature / 2
    evidence -= ranks / 2 * np.log(n_rows)
    return int(np.where(np.isfinite(evidence), evidence, -np.inf).argmax()) + 1


def fix_signs(vectors: Floats) -> Floats:
    """Make each row's largest entry positive: the first, where several tie."""
    sizes = np.abs(vectors)
    first = (sizes >= (1 - 1e-8) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    return vectors * np.where(vectors[np.arange(len(vectors)), first] < 0, -1.0, 1.0)[:, None]
