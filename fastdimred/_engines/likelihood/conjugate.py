"""Newton's method with conjugate gradients, which never forms the Hessian.

It suits one large logistic model on about orthogonal columns. `newton.py` has the objective.
"""

import numpy as np

from fastdimred._engines.likelihood.newton import (
    MAX_STEPS,
    Fit,
    gradient_in_logits,
    line_search,
    predict,
    softmax,
)
from fastdimred._kernels.blas import dot
from fastdimred._kernels.jit import allocating_helper, helper, serial
from fastdimred._tolerances import TINY
from fastdimred._types import Floats, Indices

INEXACT = 0.01  # each Newton step is solved until its squared residual has fallen to this share


@serial
def minimise(fit: Fit, goal: float) -> None:
    """Improve the fit's coefficients in place, until a step gains less than `goal`."""
    coefficients, columns = fit.coefficients.ravel(), np.arange(len(fit.train))
    logits, probabilities = fit.logits, fit.probabilities
    errors, change, size = np.empty(logits.shape), np.empty(logits.shape), len(coefficients)
    gradient, step = np.empty(size), np.empty(size)
    predict(fit.train, columns, coefficients, logits)
    softmax(logits, probabilities)
    gradient_in_logits(fit, probabilities, errors)
    for _ in range(MAX_STEPS):
        _pull_back(fit, errors, coefficients, gradient)
        _solve(fit, columns, gradient, step, change)
        decrement = dot(gradient, step)
        if not decrement > 0:
            break
        predict(fit.train, columns, step, change)
        length = line_search(
            fit, columns, coefficients, step, decrement, change, logits, probabilities, errors
        )
        for i in range(size):
            coefficients[i] -= length * step[i]
        if decrement < goal:
            break


@helper
def _pull_back(fit: Fit, by_row: Floats, coefficients: Floats, out: Floats) -> None:
    """Overwrite `out` (columns · L) with X · by_row + penalty · coefficients."""
    for i in range(len(out)):
        column = i // len(by_row)
        out[i] = (
            dot(fit.train[column], by_row[i % len(by_row)]) + fit.penalty[column] * coefficients[i]
        )


@allocating_helper
def _solve(fit: Fit, columns: Indices, gradient: Floats, step: Floats, change: Floats) -> None:
    """Overwrite `step` with about H⁻¹ · gradient, scaling by H's diagonal. `change` is scratch."""
    p, (n_logits, n), size = fit.probabilities, change.shape, len(step)
    scales, residual, direction, pushed = (
        np.empty(size),
        np.empty(size),
        np.empty(size),
        np.empty(size),
    )
    mean = np.empty(n)
    for c in range(n_logits):
        for i in range(n):
            change[c, i] = fit.weights[i] * p[c, i] * (1 - p[c, i])
    norm = 0.0
    for column in range(len(columns)):
        for i in range(n):
            mean[i] = fit.train[column, i] * fit.train[column, i]
        for c in range(n_logits):
            at = column * n_logits + c
            scales[at] = 1 / max(dot(mean, change[c]) + fit.penalty[column], TINY)
            step[at], residual[at], direction[at] = 0.0, gradient[at], scales[at] * gradient[at]
            norm += residual[at] * direction[at]
    enough = INEXACT * norm
    for _ in range(size):
        if not norm > enough:
            break
        predict(fit.train, columns, direction, change)
        for i in range(n):
            mean[i] = 0.0
        for c in range(n_logits):
            for i in range(n):
                mean[i] += p[c, i] * change[c, i]
        for c in range(n_logits):
            for i in range(n):
                change[c, i] = fit.weights[i] * p[c, i] * (change[c, i] - mean[i])
        _pull_back(fit, change, direction, pushed)
        length, previous, norm = norm / max(dot(direction, pushed), TINY), norm, 0.0
        for i in range(size):
            step[i] += length * direction[i]
            residual[i] -= length * pushed[i]
            norm += scales[i] * residual[i] * residual[i]
        for i in range(size):
            direction[i] = scales[i] * residual[i] + norm / previous * direction[i]
