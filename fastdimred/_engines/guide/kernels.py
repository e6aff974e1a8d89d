"""One forward step of many ridge searches at once. A *run* is one split with one strength.

A run keeps L⁻¹, where LLᵀ is the penalised scatter of its subset. For every column j it also keeps
a pivot aⱼ and, for each target, a product bⱼ: these are the sweep operator's A[j, j] and A[j, y].
Adding column j lowers the penalised loss by Σ bⱼ² / aⱼ. If q is the winner's part orthogonal to the
subset, at unit length, and γ its b / √a, then with p = Xᵀq every a falls by p² and every b by γ·p.
So all the runs need just one matrix product a step.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._kernels.blas import add_product
from fastdimred._kernels.jit import Kernel, Thread, allocating_helper, serial, share
from fastdimred._kernels.numbers import dot
from fastdimred._scoring.losses import HeldOutRows, add_losses
from fastdimred._tolerances import SCORE_TIE
from fastdimred._types import Floats, Indices


class Splits(NamedTuple):
    """The last split trains on all the rows, and validates on none."""

    weights: Floats  # (splits, n), of the training rows
    means: Floats  # (splits, d), of X less its shift
    variations: Floats  # (splits, d): Σ weight · (x − mean)²
    target_means: Floats  # (splits, targets)
    target_units: Floats  # (splits, targets): y / unit has a total variation of 1


class Runs(NamedTuple):
    """Run r has split r % splits, and strength r // splits."""

    strengths: Floats
    pivots: Floats  # (runs, d); infinite for a column that cannot join
    products: Floats  # (runs, targets, d)
    tile_gains: Floats  # (runs, tiles): the greatest gain in each tile of columns
    gammas: Floats  # (runs, targets), of the last step
    explained: Floats  # (runs,)
    predicted: Floats  # (runs, targets, held-out rows), less the mean


class Subsets(NamedTuple):
    """What grows with the size."""

    counts: Indices  # (runs,), of columns
    order: Indices  # (runs, room): the columns, or −1 once none is left
    inverse: Floats  # (runs, room · (room + 1) / 2): the rows of L⁻¹, end to end
    slopes: Floats  # (runs, room · targets)


@serial
def choose(runs: Runs, active: Indices, tile: int, chosen: Indices) -> None:
    """Overwrite `chosen` with each active run's first column that ties with its best, or −1."""
    d = runs.pivots.shape[1]
    for at, run in enumerate(active):
        best, chosen[at] = 0.0, -1
        for gain in runs.tile_gains[run]:
            best = max(best, gain)
        least = best - SCORE_TIE * abs(1 - runs.explained[run] - best)
        for start in range(0, d, tile):
            if chosen[at] < 0 and runs.tile_gains[run, start // tile] >= least:
                for j in range(start, min(start + tile, d)):
                    squares = 0.0
                    for t in range(runs.products.shape[1]):
                        squares += runs.products[run, t, j] * runs.products[run, t, j]
                    if runs.pivots[run, j] < np.inf and squares >= least * runs.pivots[run, j]:
                        chosen[at] = j
                        break


@Kernel
def extend(
    thread: Thread, splits: Splits, runs: Runs, subsets: Subsets, rows: HeldOutRows, values: Floats,
    slots: Indices, active: Indices, chosen: Indices, directions: Floats, losses: Floats,
) -> None:  # fmt: skip
    """Add its `chosen` column to each active run.

    Column j of X, less its shift, is values[slots[j]]. Overwrites `directions` (active, n) with
    weight · q, and `losses` (runs, bins + 3) with those of the new subsets.
    """
    for at in share(thread, len(active)):
        run, k = active[at], subsets.counts[active[at]]
        subsets.order[run, k], subsets.counts[run] = chosen[at], k + 1
        _extend(splits, runs, subsets, values, slots, run, k, directions[at], rows)
        for i in range(losses.shape[1]):
            losses[run, i] = 0.0
        _validate(splits, runs, subsets, rows, run, k + 1, losses[run])


@allocating_helper
def _extend(
    splits: Splits, runs: Runs, subsets: Subsets, values: Floats, slots: Indices, run: int, k: int,
    out: Floats, rows: HeldOutRows,
) -> None:  # fmt: skip
    s, order, inverse = run % len(splits.weights), subsets.order[run], subsets.inverse[run]
    weights, means, gammas, j = splits.weights[s], splits.means[s], runs.gammas[run], order[k]
    scale = 1 / np.sqrt(runs.pivots[run, j]) if j >= 0 else 0.0
    q, x = np.empty(len(out)), values[slots[max(j, 0)]]
    for i in range(len(out)):
        q[i] = (x[i] - means[j]) * scale
        out[i] = q[i] * weights[i]
    # The new row of L⁻¹ is [−L⁻ᵀL⁻¹g, 1] / √a, where g holds the products with the subset.
    row, g = inverse[k * (k + 1) // 2 : (k + 1) * (k + 2) // 2], np.empty(k)
    for r in range(k):
        g[r], row[r] = dot(values[slots[max(order[r], 0)]], out), 0.0
    for r in range(k):
        earlier = inverse[r * (r + 1) // 2 : (r + 1) * (r + 2) // 2]
        along = dot(earlier, g[: r + 1])
        for c in range(r + 1):
            row[c] -= along * earlier[c]
    row[k] = scale
    for r in range(k):
        x, mean, slope = values[slots[max(order[r], 0)]], means[order[r]], row[r]
        for i in range(len(q)):
            q[i] += slope * (x[i] - mean)
    for i in range(len(q)):
        out[i] = q[i] * weights[i]

    for t in range(len(gammas)):
        gammas[t] = runs.products[run, t, j] * scale
        runs.explained[run] += gammas[t] * gammas[t]
        if s < len(rows.bounds) - 1:
            for i in range(rows.bounds[s + 1] - rows.bounds[s]):
                runs.predicted[run, t, i] += gammas[t] * q[rows.rows[rows.bounds[s] + i]]
    for r in range(k + 1):
        for t in range(len(gammas)):
            subsets.slopes[run, r * len(gammas) + t] += row[r] * gammas[t]
    runs.pivots[run, j] = np.inf


@allocating_helper
def _validate(
    splits: Splits, runs: Runs, subsets: Subsets, rows: HeldOutRows, run: int, k: int, out: Floats
) -> None:
    """Add the losses of the predictions, scaled by their slope on the training rows, to `out`."""
    s, (n_targets, n_rows) = run % len(splits.weights), runs.predicted[run].shape
    if s == len(rows.bounds) - 1:
        return
    fitted = runs.explained[run]
    for r in range(k):
        slopes = subsets.slopes[run, r * n_targets : (r + 1) * n_targets]
        variation = splits.variations[s, subsets.order[run, r]]
        fitted -= runs.strengths[run // len(splits.weights)] * variation * dot(slopes, slopes)
    slope, scaled = (
        runs.explained[run] / fitted if fitted > 0 else 1.0,
        np.empty((n_targets, n_rows)),
    )
    for t in range(n_targets):
        mean, factor = splits.target_means[s, t], slope * splits.target_units[s, t]
        for i in range(n_rows):
            scaled[t, i] = mean + factor * runs.predicted[run, t, i]
    add_losses(rows, s, scaled, out)


@Kernel
def update(
    thread: Thread,
    runs: Runs,
    active: Indices,
    values: Floats,
    directions: Floats,
    known: Floats,
    tile: int,
) -> None:
    """Overwrite the active runs' pivots, products and gains.

    p is `known` (active, d); or, if that is empty, `values` (d, n) · `directions` (active, n).
    """
    for number in share(thread, runs.tile_gains.shape[1]):
        _update_tile(runs, active, values, directions, known, tile, number)


@allocating_helper
def _update_tile(
    runs: Runs, active: Indices, values: Floats, directions: Floats, known: Floats, tile: int,
    number: int,
) -> None:  # fmt: skip
    start, n = number * tile, directions.shape[1]
    width = min(tile, runs.pivots.shape[1] - start)
    found, gains = np.zeros((len(active) * (not len(known)), width)), np.empty(width)
    if len(found):
        a, b, c = values[start:].ctypes.data, directions.ctypes.data, found.ctypes.data
        add_product(width, len(active), n, np.intp(a), n, np.intp(b), n, np.intp(c), width, True)
    bits = gains.view(np.int64)  # they order as the gains do, and their maximum vectorises
    for at, run in enumerate(active):
        p = found[at] if len(found) else known[at, start : start + width]
        for t in range(runs.products.shape[1]):
            products, gamma = runs.products[run, t, start : start + width], runs.gammas[run, t]
            for j in range(width):
                products[j] -= gamma * p[j]
                gains[j] = products[j] * products[j] + (gains[j] if t else 0.0)
        pivots, best = runs.pivots[run, start : start + width], 0
        for j in range(width):
            pivots[j] -= p[j] * p[j]
            gains[j] /= pivots[j]
        for j in range(width):
            best = max(best, bits[j])
        bits[0] = best
        runs.tile_gains[run, number] = gains[0]
