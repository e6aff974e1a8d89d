"""The nearest neighbours of each validation row, after each of many moves.

A column adds one term to each squared distance. So the training rows are sorted once by their
distance on the columns that stay, and each move scans them only until that alone is too far.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._jit import Kernel, helper, prange
from fastdimred._types import Array, Floats, Indices

# Distances this close, relatively, are equal but for rounding; the earlier training row then wins.
TIE = 1e-11
LANES = 16  # moves that scan together, in one vector operation
TASK_ROWS = 16


class Neighborhood(NamedTuple):
    """One batch of validation rows, of one split."""

    train: Indices  # ascending
    rows: Indices
    k: int
    by_distance: bool  # weigh the neighbours by 1 / distance
    targets: Floats  # (n, outputs): the target, or the class indicators
    leave_out: bool  # a row is not its own neighbour


@Kernel
def distances(values: Floats, scales: Floats, where: Neighborhood, out: Floats) -> None:
    """Overwrite `out` (rows, train) with Σ scale · (x − x′)² over `values` (columns, n)."""
    train, rows = where.train, where.rows
    gathered = np.empty((len(values), len(train)))
    for column in range(len(values)):
        for t in range(len(train)):
            gathered[column, t] = values[column, train[t]]
    for i in prange(len(rows)):
        line = out[i]
        for t in range(len(train)):
            line[t] = np.inf if where.leave_out and train[t] == rows[i] else 0.0
        for column in range(len(values)):
            own, scale, others = values[column, rows[i]], scales[column], gathered[column]
            for t in range(len(train)):
                line[t] += scale * (others[t] - own) ** 2


@helper
def _admit(distance: float, t: int, nearest: Floats, who: Indices) -> float:
    """Enter training row t among the sorted neighbours if it belongs; return the new reach."""
    at = len(who)
    while at and (
        distance < nearest[at - 1] * (1 - TIE)
        or (distance <= nearest[at - 1] * (1 + TIE) and t < who[at - 1])
    ):
        if at < len(who):
            nearest[at], who[at] = nearest[at - 1], who[at - 1]
        at -= 1
    if at < len(who):
        nearest[at], who[at] = distance, t
    return nearest[-1] * (1 + TIE)


@helper
def _vote(where: Neighborhood, nearest: Floats, who: Indices, out: Floats, i: int) -> None:
    """Overwrite out[:, i] with the neighbours' mean target."""
    total = 0.0
    for output in range(len(out)):
        out[output, i] = 0.0
    for rank in range(len(who)):
        weight = 1.0
        if where.by_distance:  # as in scikit-learn, neighbours at no distance take the whole vote
            weight = 1 / np.sqrt(nearest[rank]) if nearest[0] > 0 else 1.0 * (nearest[rank] == 0)
        total += weight
        for output in range(len(out)):
            out[output, i] += weight * where.targets[where.train[who[rank]], output]
    for output in range(len(out)):
        out[output, i] /= total


@Kernel
def add_columns(
    base: Floats, order: Indices, values: Floats, scales: Floats, where: Neighborhood, out: Floats
) -> None:
    """Overwrite `out` (m, outputs, rows) with the votes after each move adds its columns.

    `base` (rows, train) are the distances so far and `order` sorts them. `values`
    (m / LANES, n, w, LANES) and `scales` (m / LANES, w, LANES) are those of the moves' columns.
    """
    chunks = (len(base) + TASK_ROWS - 1) // TASK_ROWS
    for task in prange(len(values) * chunks):
        bundle, chunk = divmod(np.intp(task), chunks)
        _scan(base, order, chunk * TASK_ROWS, values[bundle], scales[bundle], where, out[bundle * LANES :])


@helper
def _scan(
    base: Floats,
    order: Indices,
    first: int,
    values: Floats,
    scales: Floats,
    where: Neighborhood,
    out: Floats,
) -> None:
    nearest, who = np.empty((LANES, where.k)), np.empty((LANES, where.k), np.intp)
    reach, total = np.empty(LANES), np.empty(LANES)
    width, lanes = values.shape[1], min(LANES, len(out))
    for i in range(first, min(first + TASK_ROWS, len(base))):
        own = values[where.rows[i]]
        for lane in range(LANES):
            reach[lane] = np.inf if lane < lanes else -1.0
            for rank in range(where.k):
                nearest[lane, rank], who[lane, rank] = np.inf, len(where.train)
        farthest = np.inf
        for t in order[i]:
            so_far, row = base[i, t], np.uintp(where.train[t])
            if so_far > farthest:
                break
            for lane in range(LANES):
                total[lane] = so_far
            for q in range(width):
                for lane in range(LANES):
                    total[lane] += scales[q, lane] * (values[row, q, lane] - own[q, lane]) ** 2
            within = 0
            for lane in range(LANES):
                within |= np.intp(total[lane] <= reach[lane]) << lane
            if within:
                farthest = 0.0
                for lane in range(LANES):
                    if within >> lane & 1:
                        reach[lane] = _admit(total[lane], t, nearest[lane], who[lane])
                    farthest = max(farthest, reach[lane])
        for lane in range(lanes):
            _vote(where, nearest[lane], who[lane], out[lane], i)


@Kernel
def remove_columns(
    base: Floats, values: Floats, scales: Floats, moves: Array, where: Neighborhood, out: Floats
) -> None:
    """Overwrite `out` (m, outputs, rows) with the votes after each move removes its columns.

    `base` (rows, train) are the distances on all of `values` (columns, n).
    """
    for move in prange(len(moves)):
        _rescan(base, values, scales, moves[move], where, out[move])


@helper
def _rescan(
    base: Floats, values: Floats, scales: Floats, move: Indices, where: Neighborhood, out: Floats
) -> None:
    train, stays = where.train, np.ones(len(values), np.bool_)
    gathered, line = np.empty((len(move), len(train))), np.empty(len(train))
    nearest, who = np.empty(where.k), np.empty(where.k, np.intp)
    for q in range(len(move)):
        stays[move[q]] = False
        for t in range(len(train)):
            gathered[q, t] = values[move[q], train[t]]
    for i in range(len(base)):
        row, whole = where.rows[i], base[i]
        for t in range(len(train)):
            line[t] = whole[t]
        for q in range(len(move)):
            own, scale, others = values[move[q], row], scales[move[q]], gathered[q]
            for t in range(len(train)):
                line[t] -= scale * (others[t] - own) ** 2
        for rank in range(where.k):
            nearest[rank], who[rank] = np.inf, len(train)
        reach = np.inf
        for t in range(len(train)):
            distance = line[t]
            if distance - 1e-13 * whole[t] <= reach:
                if distance < 1e-3 * whole[t]:  # the subtraction cancelled: add up what stays
                    distance = 0.0
                    for c in range(len(values)):
                        distance += stays[c] * scales[c] * (values[c, train[t]] - values[c, row]) ** 2
                reach = _admit(distance, t, nearest, who)
        _vote(where, nearest, who, out, i)
