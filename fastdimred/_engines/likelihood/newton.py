"""Newton's method for logistic regression, from a warm start, for many subsets at once.

There are L logits: one for two classes, where the other class's is zero, and otherwise one for each
class. The objective is Σ weight · (−log p of the true class) + Σ penalty · coefficient² / 2.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._kernels.blas import dot
from fastdimred._kernels.jit import Kernel, Thread, allocating_helper, helper, serial, share
from fastdimred._tolerances import LEAST_LOGIT, NEGLIGIBLE, NEWTON_TOLERANCE
from fastdimred._types import Floats, Indices

MAX_STEPS = 100  # separable data have no optimum; each step then gains a constant factor
# A Hessian serves further steps while each cuts the remaining fall to this share.
REUSE = 0.02


class Fit(NamedTuple):
    """One split, and the current subset's fit on it. Any intercept is column 0."""

    train: Floats  # (columns, rows): the subset's columns, then those that moves would add
    held_out: Floats
    penalty: Floats  # (columns,)
    weights: Floats  # (rows,)
    codes: Indices
    coefficients: Floats  # (subset's columns, L)
    logits: Floats  # (L, rows)
    probabilities: Floats
    hessian: Floats  # (subset's columns · L,) * 2


@helper
def _exp_of_negative(x: float) -> float:
    """exp(x) for x ≤ 0, to 1e-13, in plain arithmetic: a call to libm would not vectorise."""
    r = max(x, -64.0) / 256
    value = 1 + r / 11
    for k in (10.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0):
        value = 1 + r * (1 / k) * value
    value *= r  # exp(r) − 1, which keeps its digits while it is doubled
    for _ in range(4):
        value *= value + 2
    value += 1
    for _ in range(4):
        value *= value
    return value


@allocating_helper
def softmax(logits: Floats, out: Floats) -> None:
    """Overwrite `out` (L, rows) with the probabilities."""
    n_logits, n = logits.shape
    if n_logits == 1:
        for i in range(n):
            small = _exp_of_negative(-abs(logits[0, i]))
            out[0, i] = (1.0 if logits[0, i] > 0 else small) / (1 + small)
        return
    top, total = logits[0].copy(), np.zeros(n)
    for c in range(1, n_logits):
        for i in range(n):
            top[i] = max(top[i], logits[c, i])
    for c in range(n_logits):
        for i in range(n):
            out[c, i] = _exp_of_negative(logits[c, i] - top[i])
            total[i] += out[c, i]
    for c in range(n_logits):
        for i in range(n):
            out[c, i] /= total[i]


@helper
def gradient_in_logits(fit: Fit, probabilities: Floats, out: Floats) -> None:
    """Overwrite `out` (L, rows) with weight · (p − indicator), the gradient in the logits."""
    for c in range(len(out)):
        label = c if len(out) > 1 else 1
        for i in range(out.shape[1]):
            out[c, i] = fit.weights[i] * (probabilities[c, i] - (fit.codes[i] == label))


@allocating_helper
def _hessian(fit: Fit, columns: Indices, known: int, probabilities: Floats, out: Floats) -> None:
    """Overwrite the lower triangle of `out` from the rows of column `known` on."""
    n_logits, n = probabilities.shape
    curvature, scaled = np.empty(n), np.empty(n)
    for c in range(n_logits):
        for other in range(c + 1):
            for i in range(n):
                share = (c == other) - probabilities[other, i]
                curvature[i] = fit.weights[i] * probabilities[c, i] * share
            for q in range(known, len(columns)):
                line = fit.train[columns[q]]
                for i in range(n):
                    scaled[i] = curvature[i] * line[i]
                for r in range(q + 1):
                    entry = dot(scaled, fit.train[columns[r]])
                    if q == r and c == other:
                        entry += fit.penalty[columns[q]]
                    out[q * n_logits + c, r * n_logits + other] = entry
                    out[q * n_logits + other, r * n_logits + c] = entry


@helper
def _factorise(matrix: Floats) -> None:
    """Cholesky in place, storing 1 / pivot. A flat direction gets 0, and so never moves."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j] - dot(matrix[i, :j], matrix[j, :j])
            if j < i:
                matrix[i, j] = rest * matrix[j, j]
            else:
                matrix[i, i] = 1 / np.sqrt(rest) if rest > NEGLIGIBLE * matrix[i, i] > 0 else 0.0


@helper
def _solve(factor: Floats, vector: Floats) -> float:
    """Overwrite `vector` g with H⁻¹g, and return gᵀH⁻¹g."""
    for i in range(len(vector)):
        vector[i] = (vector[i] - dot(factor[i, :i], vector[:i])) * factor[i, i]
    decrement = dot(vector, vector)
    for i in range(len(vector) - 1, -1, -1):
        vector[i] *= factor[i, i]
        for j in range(i):
            vector[j] -= factor[i, j] * vector[i]
    return decrement


@helper
def predict(values: Floats, columns: Indices, coefficients: Floats, out: Floats) -> None:
    """Overwrite `out` (L, rows) with the logits."""
    for c in range(len(out)):
        line = out[c]
        for i in range(len(line)):
            line[i] = 0.0
        for q in range(len(columns)):
            coefficient, column = coefficients[q * len(out) + c], values[columns[q]]
            for i in range(len(line)):
                line[i] += coefficient * column[i]


@allocating_helper
def _newton(fit: Fit, columns: Indices, coefficients: Floats, known: int, goal: float) -> None:
    """Improve `coefficients` (columns · L) in place, to the optimum.

    If `known` is positive, the start is the current fit, whose Hessian only needs a border.
    """
    n_logits, n = fit.logits.shape
    size = len(coefficients)
    logits, probabilities = fit.logits.copy(), fit.probabilities.copy()
    errors, change = np.empty((n_logits, n)), np.empty((n_logits, n))
    hessian, step = np.empty((size, size)), np.empty(size)
    if known:
        for i in range(known * n_logits):
            for j in range(i + 1):
                hessian[i, j] = fit.hessian[i, j]
    else:
        predict(fit.train, columns, coefficients, logits)
        softmax(logits, probabilities)
    gradient_in_logits(fit, probabilities, errors)
    previous = np.inf
    for number in range(MAX_STEPS):
        for attempt in range(2):
            if attempt or not number:
                _hessian(fit, columns, 0 if number else known, probabilities, hessian)
                _factorise(hessian)
            for i in range(size):
                column = columns[i // n_logits]
                step[i] = dot(fit.train[column], errors[i % n_logits])
                step[i] += fit.penalty[column] * coefficients[i]
            decrement = _solve(hessian, step)
            if decrement < REUSE * previous:
                break
        previous, length = decrement, 1.0
        if decrement > goal:
            predict(fit.train, columns, step, change)
            length = line_search(
                fit, columns, coefficients, step, decrement, change, logits, probabilities, errors
            )
        for i in range(size):
            coefficients[i] -= length * step[i]
        if not decrement > goal:
            break


@allocating_helper
def line_search(
    fit: Fit,
    columns: Indices,
    coefficients: Floats,
    step: Floats,
    decrement: float,
    change: Floats,
    logits: Floats,
    probabilities: Floats,
    errors: Floats,
) -> float:
    """Halve the step until the objective no longer climbs steeply at its end.

    Moves `logits` by −length · `change`, with their probabilities and errors; returns the length.
    """
    n_logits, length, taken = len(logits), 1.0, 0.0
    while True:
        slope = 0.0
        for c in range(n_logits):
            for i in range(logits.shape[1]):
                logits[c, i] -= (length - taken) * change[c, i]
        softmax(logits, probabilities)
        gradient_in_logits(fit, probabilities, errors)
        for c in range(n_logits):
            slope -= dot(errors[c], change[c])
        for i in range(len(step)):
            penalty = fit.penalty[columns[i // n_logits]]
            slope -= penalty * (coefficients[i] - length * step[i]) * step[i]
        # Far from the start the slope levels off, and says little: there it must not climb at all.
        far = slope > 0 and length * np.abs(change).max() > 2
        if (slope < decrement / 4 and not far) or length < NEGLIGIBLE:
            return length
        taken, length = length, length / 2


@allocating_helper
def _refit(fit: Fit, move: Indices, size: float, out: Floats) -> Floats:
    """The coefficients after a move of these columns; overwrites `out` with the held-out logits."""
    n_selected, n_logits = fit.coefficients.shape
    columns = np.empty(n_selected + len(move), np.intp)
    coefficients, count = np.zeros(len(columns) * n_logits), 0
    for column in range(n_selected):
        if not (move == column).any():
            for c in range(n_logits):
                coefficients[count * n_logits + c] = fit.coefficients[column, c]
            columns[count] = column
            count += 1
    known = count if count == n_selected else 0
    for column in move:
        if column >= n_selected:
            columns[count] = column
            count += 1
    columns, coefficients = columns[:count], coefficients[: count * n_logits]
    goal = NEWTON_TOLERANCE * fit.weights.sum() * max(size, LEAST_LOGIT) ** 2
    _newton(fit, columns, coefficients, known, goal)
    predict(fit.held_out, columns, coefficients, out)
    return coefficients


@Kernel
def try_moves(
    thread: Thread, fit: Fit, moves: Indices, sizes: Floats, coefficients: Floats, logits: Floats
) -> None:
    """Minimise the objective after each of `moves` (m, w), whose columns leave if they are in.

    Overwrites `logits` (m, L, held-out rows), and the start of each row of `coefficients`.
    `sizes` are about how large each move's logits will be, at most 1.
    """
    for move in share(thread, len(moves)):
        found = _refit(fit, moves[move], sizes[move], logits[move])
        for i in range(len(found)):
            coefficients[move, i] = found[i]


@serial
def prepare(fit: Fit) -> None:
    """Overwrite the fit's logits, probabilities and Hessian, from its coefficients."""
    columns = np.arange(len(fit.coefficients))
    predict(fit.train, columns, fit.coefficients.ravel(), fit.logits)
    softmax(fit.logits, fit.probabilities)
    _hessian(fit, columns, 0, fit.probabilities, fit.hessian)
