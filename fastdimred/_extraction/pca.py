"""Principal components: which route to take, and how many to keep."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import gammaln

from fastdimred._data import memory
from fastdimred._data.matrix import Storage, UnusableColumns
from fastdimred._data.rows import RowGroups
from fastdimred._data.summaries.moments import Moments, moments
from fastdimred._extraction.parallel_analysis import chance_variances, count_above
from fastdimred._extraction.projection import rounded
from fastdimred._extraction.spectrum import (
    Spectrum,
    from_gram,
    from_iteration,
    from_scatter,
    krylov_block,
    krylov_cost,
)
from fastdimred._extraction.standardized import Centre, Standardized
from fastdimred._tolerances import (
    LANCZOS_PROBE,
    LANCZOS_TOLERANCE,
    NEGLIGIBLE,
    NO_VARIANCE,
    SIGN_TIE,
    SUM_ROUNDING,
)
from fastdimred._types import Floats, Mask

TYPICAL_ITERATIONS = 14  # of block Krylov, on a spectrum that decays
EIGEN_COST = 7  # a symmetric eigenproblem of size m takes as long as so many m³ operations
SPARSE_DIRECT = 1500  # up to this size, a sparse matrix's scatter is cheaper than iterating


def scales(total: Moments, standardize: bool) -> Floats:
    """What each column is divided by."""
    if not standardize:
        return np.ones(len(total.origin))
    return np.sqrt(np.where(total.squares[0] > 0, total.squares[0] / (total.weights[0] - 1), 1))


def from_moments(
    total: Moments, standardize: bool, count: int, data: Standardized | None
) -> Spectrum:
    scatter, divisor = total.scatter[0], scales(total, standardize)
    scatter = scatter / divisor / divisor[:, None] if standardize else scatter
    return from_scatter(scatter, count, data)


def decompose(
    X: Storage, weights: Floats | None, standardize: bool, count: int
) -> tuple[Moments, Spectrum]:
    """The moments include the scatter, if that route was taken."""
    (n, d), groups = X.shape, RowGroups.single(weights)
    wide = d > n and X.has_gram
    size = n if wide else d
    direct_cost = n * d * size + EIGEN_COST * size**3
    iteration_cost = krylov_cost(n, d, count)
    fits = 32.0 * size**2 <= memory.available()
    if not X.dense:
        iterate = size > SPARSE_DIRECT and 10 * count < size
    elif X.has_gram:
        iterate = TYPICAL_ITERATIONS * iteration_cost < direct_cost or (
            not fits and 10 * count < size
        )
    else:  # every product would be a trip round the cluster
        iterate = not fits

    memory.expect(8.0 * (3 * count + 20) * d, f"{count:,} components", "Ask for fewer")
    if iterate or wide:
        total = moments(X, groups, scatter=False)
        divisor = scales(total, standardize)
        data = Standardized.of(X, weights, total, 1 / divisor)
        if iterate:
            trace = float((total.squares[0] / divisor**2).sum())
            budget = krylov_block(count) * direct_cost / iteration_cost if fits else np.inf
            solve = partial(from_iteration, budget=budget) if X.dense else _lanczos
            if spectrum := solve(data.scatter_times, d, count, trace):
                return total, spectrum
    memory.expect_square(size, "This PCA", "Ask for a number of components well below it")
    if wide:
        return total, from_gram(data, count)
    total = moments(X, groups)
    data = Standardized.of(X, weights, total, 1 / scales(total, standardize))
    return total, from_moments(total, standardize, count, data)


def all_scores(X: Storage, used: Mask, weights: Floats | None) -> Floats:
    """The rows on every component of the `used` columns. To rebuild these is to rebuild X."""
    part: Any = X if used.all() else X.take(np.flatnonzero(used))
    try:
        total, (values, vectors, _) = decompose(part, weights, False, min(part.shape))
    except UnusableColumns as error:
        raise UnusableColumns(np.flatnonzero(used)[error.columns]) from None
    vectors = vectors[: max(np.count_nonzero(values > NO_VARIANCE * values[0]), 1)]
    memory.require(32.0 * X.shape[0] * len(vectors), "Selecting by variance", "Use fewer rows")
    return part.map_rows(
        lambda block: block.times(total.means[0], vectors.T), np.empty(len(vectors))
    )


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
        size, start = min(max(3 * count, 32), d), rng.standard_normal(d)
        return eigsh(operator, count, which="LA", v0=start, ncv=size, tol=tolerance)

    memory.require(8.0 * d * (7 * count + 70), f"{count:,} components", "Ask for fewer")
    if not trace > 0:
        return None
    values, vectors = largest(count, LANCZOS_TOLERANCE)
    found = vectors.T
    # One vector can miss a copy of a repeated eigenvalue, so look for anything larger that is left.
    while values.min() > NEGLIGIBLE:
        if largest(1, LANCZOS_PROBE)[0][0] <= np.sort(values)[-count] * (1 + SUM_ROUNDING):
            break
        more, vectors = largest(1, LANCZOS_TOLERANCE)
        values, found = np.append(values, more), np.vstack([found, vectors.T])
    order = np.argsort(-values)[:count]
    spectrum = Spectrum(values[order] * trace, found[order], trace * (1 - values[order].sum()))
    return spectrum if spectrum.is_resolved(d) else None


def attributes(
    total: Moments, spectrum: Spectrum, size: Any, standardize: bool, n_rows: int, dtype: np.dtype
) -> dict[str, Any]:
    """For the estimator to take. `size` is its `n_components`."""
    weight, divisor, whole = (
        float(total.weights[0]),
        scales(total, standardize),
        spectrum.leading(0).rest,
    )
    count = int(size) if isinstance(size, Integral) else len(spectrum.values)
    variances, more = total.squares[0] / (weight - 1), {}
    if size == "parallel":
        more = {"chance_variance_": chance_variances(variances / divisor**2, weight)}
        count = count_above(spectrum.values / (weight - 1), more["chance_variance_"])
    elif size == "mle":
        count = most_likely_rank(spectrum.values, weight) if whole else 1
    elif size is not None and not isinstance(size, Integral):
        reached = np.cumsum(spectrum.values) > size * whole
        count = int(reached.argmax()) + 1 if reached.any() or not whole else count
    (values, vectors, rest), left_out = spectrum.leading(count), min(n_rows, len(divisor)) - count
    return (
        more
        | {
            "var_": variances,
            "_later_ratios": spectrum.values[count:] / (whole or 1),
            "components_": fix_signs(vectors).astype(dtype, order="C"),
            "explained_variance_": rounded(values / (weight - 1), dtype),
            "explained_variance_ratio_": (values / (whole or 1)).astype(dtype),
            "singular_values_": rounded(np.sqrt(values), dtype),
            "noise_variance_": max(float(rest), 0) / (weight - 1) / left_out if left_out else 0.0,
            "mean_": total.means[0].astype(dtype),
            "scale_": divisor.astype(dtype) if standardize else None,
            "n_components_": count,
            "n_samples_": int(weight) if weight.is_integer() else weight,
            "_centre": Centre.of(total.origin, total.offsets[0], total.squares[0] / weight),
        }
        | ({"_moments": total, "_n_rows": n_rows} if total.scatter.size else {})
    )


def most_likely_rank(variances: Floats, n_rows: float) -> int:
    """Minka's Laplace approximation to the evidence for each rank."""
    d = len(variances)
    real = np.count_nonzero(variances > NEGLIGIBLE**2 * variances[0])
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
    first = (sizes >= (1 - SIGN_TIE) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    return vectors * np.where(vectors[np.arange(len(vectors)), first] < 0, -1.0, 1.0)[:, None]
