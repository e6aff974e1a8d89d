"""The small matrices of one subset, in the units that the estimator sees after any scaler."""

import numpy as np

from fastdimred._engines.moments.engine import SplitMoments
from fastdimred._kernels.jit import helper, inlined
from fastdimred._tolerances import NEGLIGIBLE
from fastdimred._types import Floats, Indices


@helper
def find_covariance(
    moments: SplitMoments, s: int, c: int, subset: Indices, roots: Floats, out: Floats
) -> None:
    """Overwrite `roots` with what the scaler multiplies each column by, and `out` (k, k)."""
    variances, covariances = moments.variances[s, c], moments.covariances[s, c]
    for a, i in enumerate(subset):
        roots[a] = np.sqrt(moments.scales[s, i])
        out[a, a] = variances[i] * moments.scales[s, i]
        for b in range(a):
            j = subset[b]
            varies = variances[i] > 0 and variances[j] > 0
            out[a, b] = out[b, a] = covariances[min(i, j), max(i, j)] * roots[a] * roots[b] * varies


@helper
def factorise(matrix: Floats, k: int, shift: float) -> bool:
    """Cholesky of its first k rows less shift · I, in place, storing 1 / pivot.

    Returns whether it is positive definite. A direction without variance gets 0.
    """
    definite = True
    for i in range(k):
        for j in range(i + 1):
            rest = matrix[i, j]
            for r in range(j):
                rest -= matrix[i, r] * matrix[j, r]
            if j < i:
                matrix[i, j] = rest * matrix[j, j]
            elif rest - shift > NEGLIGIBLE / 10 * matrix[i, i]:
                matrix[i, i] = 1 / np.sqrt(rest - shift)
            else:
                matrix[i, i], definite = 0.0, False
    return definite


@helper
def solve(factor: Floats, vector: Floats) -> None:
    """Overwrite `vector` with the inverse of the factorised matrix times it."""
    for i in range(len(vector)):
        for j in range(i):
            vector[i] -= factor[i, j] * vector[j]
        vector[i] *= factor[i, i]
    for i in range(len(vector) - 1, -1, -1):
        vector[i] *= factor[i, i]
        for j in range(i):
            vector[j] -= factor[i, j] * vector[i]


@inlined
def fill(line: Floats, value: float) -> None:
    for i in range(len(line)):
        line[i] = value


@inlined
def add_term(line: Floats, slope: float, x: Floats, mean: float) -> None:
    for i in range(len(line) * (slope != 0)):
        line[i] += slope * (x[i] - mean)


@helper
def find_residuals(
    moments: SplitMoments, s: int, target: int, subset: Indices, slopes: Floats, roots: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """Overwrite split s's part of `out` (targets, rows), for a linear model through the means."""
    start, stop, means = moments.bounds[s], moments.bounds[s + 1], moments.means[s, 0]
    line = out[target, start:stop]
    fill(line, 0.0)
    add_term(line, 1.0, moments.values[target, start:stop], means[target])
    for a, j in enumerate(subset):
        add_term(line, -slopes[a] * roots[a], moments.values[j, start:stop], means[j])
