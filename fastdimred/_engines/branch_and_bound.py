"""The best subsets by RSS, without visiting most of them (Hofmann, Gatu and Kontoghiorghes, 2007).

A node is an ordered list of units, of which the first few are fixed, with the triangular factor of
the others and the target. It gives the RSS of every leading subset at once. Child j drops unit j
and fixes those before it. No subset fits better than the node's own, which is the bound.

Two things sharpen it. Dropping a unit raises the RSS by at least what any one of its columns would.
And with P = (XᵀX)⁻¹ at the root, and λ the greatest eigenvalue of its correlation matrix, dropping
a set of columns raises it by at least Σ βᵢ² / (λ·Pᵢᵢ).
"""

from typing import NamedTuple

import numpy as np

from fastdimred._data import memory
from fastdimred._engines.base import SubsetRequest
from fastdimred._kernels.blas import dot
from fastdimred._kernels.jit import Kernel, allocating_helper, helper, prange, unsigned
from fastdimred._kernels.threads import kernel_threads
from fastdimred._types import Array, Floats, Indices

TASKS = 64  # subtrees in a round; they share what they found between rounds
# Nodes of one task in a round. Rounds stay short until there are enough subtrees to share out.
FIRST_ROUND, LONGEST_ROUND = 256, 8192


class Problem(NamedTuple):
    """A subset of p columns has the value max(RSS, floor) · times[p] + plus[p]; lower is better."""

    factor: Floats  # (p + 1, p + 1): of all the units' columns, then the target
    starts: Indices  # (units + 1,): where each unit's columns begin
    tiny: Floats  # (units,): a pivot below this is aliased
    floor: float
    sort_from: int  # columns from which a node sorts its units
    firmness: Floats  # (p,): 1 / (λ·Pᵢᵢ), or zeros
    times: Floats  # (2, p + 2): by number of columns; then the least for so many or more
    plus: Floats
    slots: Indices  # (units + 1,): which list of the best a size belongs to, or −1


class Best(NamedTuple):
    """Each task's lists of the best subsets, unordered."""

    values: Floats  # (tasks, lists, n_best)
    members: Array  # (tasks, lists, n_best, units); all False for an entry found earlier


# A task or a level of the stack: the numbers of units and of fixed ones, the next child, the units.
_COUNT, _FIXED, _CURSOR, _UNITS = range(4)
_NEW = -2  # as a cursor: the node is yet to be visited


def search(problem: Problem, request: SubsetRequest) -> dict[int, list[Indices]]:
    n_units, n_lists = len(problem.starts) - 1, problem.slots.max() + 1
    values = np.full((n_lists, request.n_best), np.inf)
    members = np.zeros((*values.shape, n_units), bool)
    waiting = np.array([[n_units, 0, _NEW, *range(n_units)]])
    task_size = 3 * (members.size + 16 * values.size + 8 * (n_units + 3) ** 2)
    stack_size = 8 * (n_units + 2) * (len(problem.factor) ** 2 + n_units)  # of a thread
    most = int(np.clip(min(3 * 2**24, memory.spare()) // task_size, 1, TASKS))
    what = f"Branch and bound among {n_units:,} features"
    memory.require(most * task_size + stack_size, what, "Ask for fewer, or lower n_best")
    threads = int(np.clip((memory.room() - most * task_size) / stack_size, 1, TASKS))
    nodes, budget = 0, FIRST_ROUND
    while len(waiting):
        if nodes > request.max_nodes:
            raise RuntimeError(
                f"Branch and bound had not proved the best subsets after max_nodes="
                f"{request.max_nodes:,.0f} nodes. Ask for fewer sizes, use criterion='bic' with "
                "n_features_to_select='auto', use SequentialFeatureSelector(floating=True), or "
                "raise max_nodes."
            )
        tasks, waiting = waiting[-most:], waiting[:-most]
        tasks = tasks[np.argsort(np.arange(len(tasks)) * 0.618 % 1)]  # neighbours are alike in size
        best = Best(
            np.tile(values, (len(tasks), 1, 1)), np.zeros((len(tasks), *members.shape), bool)
        )
        left = np.zeros((len(tasks), n_units + 1, tasks.shape[1]), np.intp)
        visited = np.zeros(len(tasks), np.intp)
        steps = int(min(budget, request.max_nodes))
        with kernel_threads(threads):
            explore(problem, tasks, steps, best, left, visited, work=(len(tasks) - 1) * 1e6)
        nodes += visited.sum()
        longest = LONGEST_ROUND * 40**2 // max(n_units, 40) ** 2  # Ctrl-C waits for a round
        budget = max(min(nodes // TASKS // 2, longest), FIRST_ROUND)
        waiting = np.concatenate([waiting, left[left[:, :, _COUNT] > 0]])
        new = np.where(best.members.any(axis=3), best.values, np.inf)
        values = np.concatenate([values, *new], axis=1)
        order = np.argsort(values, axis=1, kind="stable")[:, : request.n_best]
        lists = np.arange(n_lists)[:, None]
        values = values[lists, order]
        members = np.concatenate([members, *best.members], axis=1)[lists, order]

    found: dict[int, list[Indices]] = {}
    for choice in members[np.isfinite(values)]:
        found.setdefault(int(choice.sum()), []).append(choice.nonzero()[0])
    return found


@Kernel
def explore(
    problem: Problem, tasks: Indices, budget: int, best: Best, stacks: Indices, visited: Indices
) -> None:
    """Search each task's subtree depth first, for `budget` nodes; `stacks` keeps what is left."""
    for task in prange(len(tasks)):
        visited[task] = _explore(
            problem, tasks[task], budget, best.values[task], best.members[task], stacks[task]
        )


class _Space(NamedTuple):
    """One task's working memory; the first axis is the depth."""

    factors: Floats  # the last is scratch space
    edges: Indices  # the number of columns before each unit
    rises: (
        Floats  # (depth, 3, units + 1): each unit's rise alone, its share, the sum of later shares
    )
    limits: Floats  # the value to beat at each size
    lists: Indices  # scratch space for sorting


@allocating_helper
def _explore(
    problem: Problem, task: Indices, budget: int, values: Floats, members: Array, stack: Indices
) -> int:
    levels, size = len(problem.starts), len(problem.factor)
    space = _Space(
        np.empty((levels + 1, size, size)),
        np.empty((levels, levels), np.intp),
        np.empty((levels, 3, levels)),
        np.empty(levels),
        np.empty((3, levels), np.intp),
    )
    return _descend(problem, task, budget, values, members, stack, space)


@helper
def _descend(
    problem: Problem,
    task: Indices,
    budget: int,
    values: Floats,
    members: Array,
    stack: Indices,
    space: _Space,
) -> int:
    factors, edges, rises, limits, _ = space
    starts, size = problem.starts, len(problem.factor)
    for units in range(len(limits)):
        limits[units] = _worst(values, problem.slots[units])
    for i in range(len(task)):
        stack[0, i] = task[i]
    _set_edges(starts, stack[0], edges[0])
    _arrange(problem.factor, size, starts, stack[0, _UNITS:], edges[0], task[_COUNT], factors[-1])
    skip, width = edges[0, task[_FIXED]], edges[0, task[_COUNT]]
    _reduce(factors[-1], 0, 0, size, width + 1, size, factors[1])
    _reduce(factors[1], skip, skip, width + 1, width + 1, 0, factors[0])
    _measure(problem, stack[0], edges[0], factors[0], factors[-1, 0], rises[0])
    _add_up(stack[0], rises[0])

    depth = nodes = 0
    while depth >= 0:
        level, edge, factor = stack[depth], edges[depth], factors[depth]
        count, fixed = level[_COUNT], level[_FIXED]
        width = edge[count] - edge[fixed]
        if level[_CURSOR] == _NEW:
            _measure(problem, level, edge, factor, factors[-1, 0], rises[depth])
            if width >= problem.sort_from:
                _sort(problem, level, edge, factor, rises[depth], space)
            _add_up(level, rises[depth])
            _record(problem, level, edge, factor, values, members, limits)
            nodes += 1
        if nodes >= budget:
            break
        j = _next_child(problem, level, edge, factor[width, width] ** 2, rises[depth], limits)
        if j < fixed:
            level[_COUNT] = 0
            depth -= 1
            continue
        level[_CURSOR], child = j - 1, stack[depth + 1]
        child[_COUNT], child[_FIXED], child[_CURSOR] = count - 1, j, _NEW
        for i in range(count - 1):
            child[_UNITS + i] = level[_UNITS + i + (i >= j)]
        _set_edges(starts, child, edges[depth + 1])
        first, after = edge[j] - edge[fixed], edge[j + 1] - edge[fixed]
        _reduce(factor, first, after, width + 1, width + 1, after - first, factors[depth + 1])
        depth += 1
    return nodes


@helper
def _next_child(
    problem: Problem, level: Indices, edge: Indices, rss: float, rises: Floats, limits: Floats
) -> int:
    """The last child not yet seen in which a subset of some size might enter its list."""
    for j in range(level[_CURSOR], level[_FIXED] - 1, -1):
        for size in range(j + 1, level[_COUNT]):
            least = max(rss + max(rises[0, j], rises[1, j] + rises[2, size + 1]), problem.floor)
            columns = edge[j] + size - j
            if least * problem.times[1, columns] + problem.plus[1, columns] < limits[size]:
                return j
    return -1


@helper
def _set_edges(starts: Indices, level: Indices, edge: Indices) -> None:
    edge[0] = 0
    for i in range(level[_COUNT]):
        unit = level[_UNITS + i]
        edge[i + 1] = edge[i] + starts[unit + 1] - starts[unit]


@helper
def _worst(values: Floats, slot: int) -> float:
    worst = -np.inf
    for rank in range(values.shape[1] * (slot >= 0)):
        worst = max(worst, values[slot, rank])
    return worst


@helper
def _arrange(
    factor: Floats,
    size: int,
    sources: Indices,
    order: Indices,
    edge: Indices,
    count: int,
    out: Floats,
) -> None:
    """Copy the units of a triangular factor, whose columns begin at `sources`, in a new order."""
    for row in range(size):
        for i in range(count):
            for offset in range(edge[i + 1] - edge[i]):
                column = sources[order[i]] + offset
                out[row, edge[i] - edge[0] + offset] = factor[row, column] if row <= column else 0.0
        out[row, edge[count] - edge[0]] = factor[row, size - 1]


@helper
def _reduce(
    source: Floats, top: int, left: int, bottom: int, right: int, band: int, out: Floats
) -> None:
    """Overwrite `out` with the triangular factor of source[top:bottom, left:right], by rotations.

    That block is zero more than `band` places below its diagonal, whatever is stored there.
    """
    height, width = bottom - top, right - left
    for row in range(height):
        for column in range(unsigned(max(row - band, 0)), unsigned(width)):
            out[unsigned(row), column] = source[unsigned(top + row), unsigned(left) + column]
    for i in range(unsigned(width)):
        for row in range(i + unsigned(1), unsigned(min(np.intp(i) + band + 1, height))):
            a, b = out[i, i], out[row, i]
            if b != 0:
                length = np.sqrt(a * a + b * b)
                cos, sin = a / length, b / length
                for column in range(i, unsigned(width)):
                    a, b = out[i, column], out[row, column]
                    out[i, column], out[row, column] = cos * a + sin * b, cos * b - sin * a


@helper
def _measure(
    problem: Problem, level: Indices, edge: Indices, factor: Floats, row: Floats, rises: Floats
) -> None:
    """Overwrite rises[:2] with what dropping each unit adds to the RSS: alone, and among others."""
    count, fixed = level[_COUNT], level[_FIXED]
    width, sound = edge[count] - edge[fixed], problem.firmness[0] > 0
    for i in range(count - 1, fixed - 1, -1):
        rises[0, i] = rises[1, i] = 0.0
        for offset in range(edge[i + 1] - edge[i] - 1, -1, -1):
            k = edge[i] - edge[fixed] + offset
            row[k] = (factor[k, width] - dot(factor[k, k + 1 : width], row[k + 1 :])) / factor[k, k]
            if sound:
                rises[1, i] += (
                    row[k] ** 2 * problem.firmness[problem.starts[level[_UNITS + i]] + offset]
                )
    if width < problem.sort_from:
        return
    for i in range(fixed, count):
        for column in range(edge[i] - edge[fixed], edge[i + 1] - edge[fixed]):
            for k in range(column, width + 1):  # solve for this row of the inverse
                row[k] = 1.0 if k == column else 0.0
            variance = 0.0
            for k in range(unsigned(column), unsigned(width)):
                entry = row[k] / factor[k, k]
                variance += entry * entry
                for later in range(k + unsigned(1), unsigned(width + 1)):
                    row[later] -= entry * factor[k, later]
            rise = row[width] ** 2 / variance * (1 - 1e-6)
            rises[0, i] = max(rises[0, i], rise if rise < np.inf else 0.0)
    for i in range(fixed, count):
        if (
            abs(factor[edge[i] - edge[fixed], edge[i] - edge[fixed]])
            <= 1e3 * problem.tiny[level[_UNITS + i]]
        ):
            for other in range(
                fixed, count
            ):  # near an aliased column they still order, but bound nothing
                rises[0, other] *= 1e-30
            break


@helper
def _add_up(level: Indices, rises: Floats) -> None:
    """Overwrite rises[2, i] with the least that the shares of any count − i units add up to."""
    count, fixed = level[_COUNT], level[_FIXED]
    for i in range(fixed, count):  # insertion sort, descending: they are nearly in order
        at = i
        while at > fixed and rises[2, at - 1] < rises[1, i]:
            rises[2, at] = rises[2, at - 1]
            at -= 1
        rises[2, at] = rises[1, i]
    rises[2, count] = 0.0
    for i in range(count - 1, fixed - 1, -1):
        rises[2, i] += rises[2, i + 1]


@helper
def _sort(
    problem: Problem, level: Indices, edge: Indices, factor: Floats, rises: Floats, space: _Space
) -> None:
    """Put the most needed units first: the large subtrees then lack one, and most are cut."""
    fixed, free = level[_FIXED], level[_COUNT] - level[_FIXED]
    order, sources, size = space.lists[0], space.lists[1], edge[fixed + free] - edge[fixed] + 1
    for i in range(free):
        at, unit, alone, share = (
            fixed + i,
            level[_UNITS + fixed + i],
            rises[0, fixed + i],
            rises[1, fixed + i],
        )
        while at > fixed and rises[0, at - 1] < alone:
            level[_UNITS + at], order[at - fixed] = level[_UNITS + at - 1], order[at - fixed - 1]
            rises[0, at], rises[1, at] = rises[0, at - 1], rises[1, at - 1]
            at -= 1
        level[_UNITS + at], order[at - fixed], rises[0, at], rises[1, at] = unit, i, alone, share
        sources[i] = edge[fixed + i] - edge[fixed]
    _set_edges(problem.starts, level, edge)
    _arrange(factor, size, sources, order, edge[fixed:], free, space.factors[-1])
    _reduce(space.factors[-1], 0, 0, size, size, size, factor)


@helper
def _record(
    problem: Problem,
    level: Indices,
    edge: Indices,
    factor: Floats,
    values: Floats,
    members: Array,
    limits: Floats,
) -> None:
    """Enter a new node's leading subsets in the lists of the best, and set its cursor."""
    count, fixed, n_units = level[_COUNT], level[_FIXED], members.shape[2]
    base, width = edge[fixed], edge[count] - edge[fixed]
    usable = fixed  # subsets that reach an aliased unit do not count
    while usable < count:
        column = edge[usable] - base
        if abs(factor[column, column]) <= problem.tiny[level[_UNITS + usable]]:
            break
        usable += 1
    level[_CURSOR] = min(count - 2, usable)
    rss, row = 0.0, width
    for size in range(usable, fixed, -1):
        while row >= edge[size] - base:
            rss += factor[row, width] ** 2
            row -= 1
        value = max(rss, problem.floor) * problem.times[0, edge[size]] + problem.plus[0, edge[size]]
        if value < limits[size]:
            if rss > problem.floor:  # within rounding, so that a tie goes to the lowest columns
                for i in range(size):
                    value += value * 1e-10 * level[_UNITS + i] / n_units**2
            slot = problem.slots[size]
            for rank in range(values.shape[1]):
                if value < values[slot, rank] == limits[size]:
                    values[slot, rank] = value
                    for unit in range(n_units):
                        members[slot, rank, unit] = False
                    for i in range(size):
                        members[slot, rank, level[_UNITS + i]] = True
                    worst = _worst(values, slot)
                    for other in range(len(limits)):
                        limits[other] = worst if problem.slots[other] == slot else limits[other]
                    break
