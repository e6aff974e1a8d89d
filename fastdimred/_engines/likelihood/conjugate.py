"""Newton's method with conjugate gradients, which never forms the Hessian.

It suits one large model on about orthogonal columns. `newton.py` has the objective.
"""

from typing import Any

import numpy as np

from fastdimred._engines.likelihood.losses import push
from fastdimred._engines.likelihood.newton import (
    MAX_STEPS,
    Fit,
    Work,
    copy,
    find_gradient,
    line_search,
    load,
    new_work,
    predict,
    pull_back,
    start,
)
from fastdimred._kernels.jit import helper, serial
from fastdimred._kernels.numbers import dot
from fastdimred._tolerances import TINY
from fastdimred._types import Floats

INEXACT = 0.01  # each Newton step is solved until its squared residual has fallen to this share


@serial
def minimise(loss: Any, fit: Fit, goal: float) -> None:
    """Improve the fit's coefficients and η in place, until a step gains less than `goal`."""
    work, scratch = (
        new_work(fit, 0, len(fit.offset), False, ()),
        np.empty((4, len(fit.coefficients))),
    )
    load(fit, work)
    start(loss, fit, work)
    find_gradient(fit, work, work.coefficients)
    for _ in range(MAX_STEPS):
        _solve(loss, fit, work, scratch)
        decrement = dot(work.gradient, work.step)
        if not decrement > 0:
            break
        line_search(loss, fit, work, decrement, 1.0, 1.0 * (decrement > goal))
        if decrement < goal:
            break
    copy(work.coefficients, fit.coefficients, len(fit.coefficients))
    copy(work.eta, fit.eta, len(fit.eta))


@helper
def _solve(loss: Any, fit: Fit, work: Work, scratch: Floats) -> None:
    """Overwrite the step with about H⁻¹ · gradient, scaling by H's diagonal."""
    (k, n), step, count = fit.train.shape, work.step, len(fit.eta) // len(fit.offset)
    scales, residual, direction, pulled = scratch[0], scratch[1], scratch[2], scratch[3]
    squares, norm = work.vector[:n], 0.0
    for column in range(k):
        for i in range(n):
            squares[i] = fit.train[column, i] * fit.train[column, i]
        for c in range(count):
            at = column * count + c
            scales[at] = 1 / max(dot(squares, work.state[c * n :]) + work.penalty[at], TINY)
            step[at], residual[at] = 0.0, work.gradient[at]
            direction[at] = scales[at] * residual[at]
            norm += residual[at] * direction[at]
    enough = INEXACT * norm
    for _ in range(len(step)):
        if not norm > enough:
            break
        predict(fit.train, work.own, fit.offset[:0], direction, count, work.vector)
        push(loss, work.state, work.vector, work.pushed)
        pull_back(fit, work.own, work.pushed, k, pulled)
        for i in range(len(step)):
            pulled[i] += work.penalty[i] * direction[i]
        length, previous, norm = norm / max(dot(direction, pulled), TINY), norm, 0.0
        for i in range(len(step)):
            step[i] += length * direction[i]
            residual[i] -= length * pulled[i]
            norm += scales[i] * residual[i] * residual[i]
        for i in range(len(step)):
            direction[i] = scales[i] * residual[i] + norm / previous * direction[i]
