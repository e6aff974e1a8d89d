"""Partial least squares. A subset of k columns has at most k components."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from fastdimred._engines import translation as t
from fastdimred._engines.moments.algebra import fill, find_covariance, find_residuals
from fastdimred._engines.moments.engine import MomentsModel, SplitMoments
from fastdimred._engines.predicting import REGRESSOR
from fastdimred._engines.protocol import Model, Problem
from fastdimred._kernels.jit import Kernel, Thread, helper, share
from fastdimred._kernels.numbers import dot
from fastdimred._tolerances import NEGLIGIBLE, NO_VARIANCE
from fastdimred._types import Floats, Indices

MOST_ITERATIONS = 2000  # of the power method, for several targets


@t.translates(
    PLSRegression,
    copy=t.is_flag,
    max_iter=partial(t.is_count, least=t.DEFAULT_ITERATIONS),
    n_components=t.is_count,
    scale=t.is_flag,
    tol=t.between(0, PLSRegression().tol),
)
def _translate(estimator: Any, standardize: bool, problem: Problem) -> Model:
    count, scale = int(estimator.n_components), bool(estimator.scale)
    t.require_compiled(
        count <= problem.validation.fewest_training_rows, "more components than rows"
    )
    return PartialLeastSquares(standardize or scale, count, scale)


@dataclass(frozen=True)
class PartialLeastSquares(MomentsModel):
    n_components: int
    scales_targets: bool
    provides, is_linear = REGRESSOR, True

    def solve(self, moments: SplitMoments, subsets: Indices, out: Floats) -> None:
        spreads = np.sqrt(moments.variances[:, 0, : out.shape[1]])
        units = np.where(self.scales_targets & (spreads > 0), spreads, 1.0)
        count, work = min(self.n_components, subsets.shape[1]), out.size * (subsets.shape[1] + 4)
        _residuals(moments, units, count, subsets, out, work=work)


@Kernel
def _residuals(
    thread: Thread, moments: SplitMoments, units: Floats, count: int, subsets: Indices, out: Floats
) -> None:
    """Overwrite `out` with the residuals of `count` components. The targets have these `units`."""
    k, n_targets = subsets.shape[1], out.shape[1]
    covariance, by_target = np.empty((k, k)), np.empty((2, n_targets, k))
    by_component, vectors = np.empty((2, count, k)), np.empty((3, k))
    for move in share(thread, len(subsets)):
        for s in range(len(units)):
            _fit(
                moments,
                s,
                units[s],
                subsets[move],
                covariance,
                by_target,
                by_component,
                vectors,
                out[move],
            )


@helper
def _fit(
    moments: SplitMoments, s: int, units: Floats, subset: Indices, covariance: Floats,
    by_target: Floats, by_component: Floats, vectors: Floats, out: Floats,
) -> None:  # fmt: skip
    """Each component's weights w lead the targets' remaining covariances S with the columns.

    Its rotation r is w less the parts of earlier components. With A the columns' covariance, its
    loadings are p = Ar / rᵀAr, and those of the targets q = Sw / rᵀAr. Then S falls by q·(Ar)ᵀ.
    """
    cross, slopes, rotations, loadings = (
        by_target[0],
        by_target[1],
        by_component[0],
        by_component[1],
    )
    roots, weights, k, total = vectors[0], vectors[1], len(subset), 0.0
    find_covariance(moments, s, 0, subset, roots, covariance)
    for y in range(len(cross)):
        fill(slopes[y], 0.0)
        for a, j in enumerate(subset):
            cross[y, a] = (
                moments.covariances[s, 0, y, j] * roots[a] / units[y] * (covariance[a, a] > 0)
            )
        total += dot(cross[y], cross[y])
    for component in range(len(rotations)):
        if not _leading_direction(cross, weights, vectors[2]) > NO_VARIANCE * total:
            break
        r, p, size = rotations[component], loadings[component], 0.0
        for a in range(k):
            r[a] = weights[a]
        for earlier in range(component):
            along = dot(loadings[earlier], weights)
            for a in range(k):
                r[a] -= along * rotations[earlier, a]
        for a in range(k):
            p[a], size = dot(covariance[a], r), size + covariance[a, a] * r[a] * r[a]
        variance = dot(p, r)
        if not variance > NEGLIGIBLE * size:
            break
        for y in range(len(cross)):
            q = dot(cross[y], weights) / variance
            for a in range(k):
                cross[y, a] -= q * p[a]
                slopes[y, a] += q * r[a] * units[y]
        for a in range(k):
            p[a] /= variance
    for y in range(len(cross)):
        find_residuals(moments, s, y, subset, slopes[y], roots, out)


@helper
def _leading_direction(cross: Floats, out: Floats, image: Floats) -> float:
    """Overwrite `out` with the first right singular vector, and return its squared value."""
    best, value = 0, 0.0
    for y in range(len(cross)):
        if dot(cross[y], cross[y]) > value:
            best, value = y, dot(cross[y], cross[y])
    for a in range(len(out)):
        out[a] = cross[best, a] / np.sqrt(value)
    for _ in range(MOST_ITERATIONS if len(cross) > 1 and value > 0 else 0):
        fill(image, 0.0)
        for y in range(len(cross)):
            along = dot(cross[y], out) / value
            for a in range(len(out)):
                image[a] += along * cross[y, a]
        norm, change = np.sqrt(dot(image, image)), 0.0
        for a in range(len(out)):
            change, out[a] = max(change, abs(image[a] / norm - out[a])), image[a] / norm
        if change < NEGLIGIBLE:
            break
    return value
