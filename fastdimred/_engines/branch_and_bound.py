"""The best subsets by RSS, without visiting most of them (Hofmann, Gatu and Kontoghiorghes, 2007).

A node is an ordered list of units, of which the first few are fixed, with the triangular factor of
the others and the target. It gives the RSS of every leading subset at once. Child j drops unit j and
fixes those before it. No subset fits better than the node's own, which is the bound.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._engines.base import SubsetRequest
from fastdimred._jit import Kernel, helper, prange
from fastdimred._types import Array, Floats, Indices

TASKS = 64  # subtrees in a round; they share what they found between rounds
FIRST_ROUND, LONGEST_ROUND = 256, 8192  # nodes of one task; short rounds spread the early bounds
SORT_FROM = 12  # columns from which sorting a node's units saves more than it costs


class Problem(NamedTuple):
    """A subset of p columns has the value max(RSS, floor) · times[p] + plus[p]; lower is better."""

    factor: Floats  # (p + 1, p + 1): of all the units' columns, then the target
    starts: Indices  # (units + 1,): where each unit's columns begin
    tiny: Floats  # (units,): a pivot below this is aliased
    floor: float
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
    most, nodes, budget = int(np.clip(2**24 // members.size, 1, TASKS)), 0, FIRST_ROUND
    while len(waiting):
        if nodes > request.max_nodes:
            raise RuntimeError(
                f"Branch and bound had not proved the best subsets after max_nodes="
                f"{request.max_nodes:,.0f} nodes. Ask for fewer sizes, use criterion='bic' with "
                "n_features_to_select='auto', use SequentialFeatureSelector(floating=True), or "
                "raise max_nodes."
            )
        tasks, waiting = waiting[-most:], waiting[:-most]
        best = Best(np.tile(values, (len(tasks), 1, 1)), np.zeros((len(tasks), *members.shape), bool))
        left = np.zeros((len(tasks), n_units + 1, tasks.shape[1]), np.intp)
        visited = np.zeros(len(tasks), np.intp)
        steps = int(min(budget, request.max_nodes))
        explore(problem, tasks, steps, best, left, visited, work=(len(tasks) - 1) * 1e6)
        nodes += visited.sum()
        budget = min(2 * budget, max(LONGEST_ROUND * 40**2 // max(n_units, 40) ** 2, FIRST_ROUND))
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


@helper
def _explore(
    problem: Problem, task: Indices, budget: int, values: Floats, members: Array, stack: Indices
) -> int:
    starts, n_units, size = problem.starts, len(problem.starts) - 1, len(problem.factor)
    factors = np.empty((n_units + 2, size, size))  # the last is scratch space
    edges = np.empty((n_units + 1, n_units + 1), np.intp)  # columns before each unit of a level
    bounds = np.empty((n_units + 1, n_units + 1))  # the least RSS in each child
    limits = np.empty((2, n_units + 2))
    _set_limits(problem.slots, values, limits)
    smallest = 0
    while problem.slots[smallest] < 0:
        smallest += 1

    for i in range(len(task)):
        stack[0, i] = task[i]
    _set_edges(starts, stack[0], edges[0])
    _arrange(problem.factor, size, starts, stack[0, _UNITS:], edges[0], task[_COUNT], factors[-1])
    skip, width = edges[0, task[_FIXED]], edges[0, task[_COUNT]]
    _reduce(factors[-1], 0, 0, size, width + 1, size, factors[1])
    _reduce(factors[1], skip, skip, width + 1, width + 1, 0, factors[0])
    for i in range(n_units + 1):
        bounds[0, i] = factors[0, width - skip, width - skip] ** 2

    depth = nodes = 0
    while depth >= 0:
        level, edge = stack[depth], edges[depth]
        if level[_CURSOR] == _NEW:
            _visit(problem, level, edge, factors[depth], factors[-1], bounds[depth])
            _record(problem, level, edge, factors[depth], values, members, limits)
            nodes += 1
        if nodes >= budget:
            break
        count, fixed, j = level[_COUNT], level[_FIXED], level[_CURSOR]
        while j >= fixed and count > smallest:
            columns = edge[j] + 1
            least = max(bounds[depth, j], problem.floor) * problem.times[1, columns]
            if least + problem.plus[1, columns] < limits[1, j + 1]:
                break
            j -= 1
        if j < fixed or count <= smallest:
            level[_COUNT] = 0
            depth -= 1
            continue
        level[_CURSOR], child = j - 1, stack[depth + 1]
        child[_COUNT], child[_FIXED], child[_CURSOR] = count - 1, j, _NEW
        for i in range(count - 1):
            child[_UNITS + i] = level[_UNITS + i + (i >= j)]
        _set_edges(starts, child, edges[depth + 1])
        first, after, end = edge[j] - edge[fixed], edge[j + 1] - edge[fixed], edge[count] - edge[fixed]
        _reduce(factors[depth], first, after, end + 1, end + 1, after - first, factors[depth + 1])
        depth += 1
    return nodes


@helper
def _set_edges(starts: Indices, level: Indices, edge: Indices) -> None:
    edge[0] = 0
    for i in range(level[_COUNT]):
        unit = level[_UNITS + i]
        edge[i + 1] = edge[i] + starts[unit + 1] - starts[unit]


@helper
def _set_limits(slots: Indices, values: Floats, limits: Floats) -> None:
    """The value to beat at each size, and the greatest of those from each size on."""
    limits[1, len(slots)] = -np.inf
    for size in range(len(slots) - 1, -1, -1):
        limits[0, size] = -np.inf
        for rank in range(values.shape[1] * (slots[size] >= 0)):
            limits[0, size] = max(limits[0, size], values[slots[size], rank])
        limits[1, size] = max(limits[0, size], limits[1, size + 1])


@helper
def _arrange(
    factor: Floats, size: int, sources: Indices, order: Indices, edge: Indices, count: int, out: Floats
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
        for column in range(np.uintp(max(row - band, 0)), np.uintp(width)):
            out[np.uintp(row), column] = source[np.uintp(top + row), np.uintp(left) + column]
    for i in range(np.uintp(width)):
        for row in range(i + np.uintp(1), np.uintp(min(np.intp(i) + band + 1, height))):
            a, b = out[i, i], out[row, i]
            if b != 0:
                length = np.sqrt(a * a + b * b)
                cos, sin = a / length, b / length
                for column in range(i, np.uintp(width)):
                    a, b = out[i, column], out[row, column]
                    out[i, column], out[row, column] = cos * a + sin * b, cos * b - sin * a


@helper
def _visit(
    problem: Problem, level: Indices, edge: Indices, factor: Floats, scratch: Floats, bounds: Floats
) -> None:
    """Bound a new node's children. A large node also puts its most needed units first.

    The large subtrees are then those that lack a needed unit, and most of them are cut.
    """
    count, fixed = level[_COUNT], level[_FIXED]
    width = edge[count] - edge[fixed]
    rss = factor[width, width] ** 2
    for i in range(fixed, count):
        bounds[i] = rss
    if width < SORT_FROM:
        return
    rises = np.zeros(count - fixed)  # at least this much RSS is added by dropping the unit
    row, sound = scratch[0], True
    for i in range(fixed, count):
        for column in range(edge[i] - edge[fixed], edge[i + 1] - edge[fixed]):
            sound &= abs(factor[column, column]) > 1e3 * problem.tiny[level[_UNITS + i]]
            for k in range(column, width + 1):  # solve for this row of the inverse
                row[k] = 1.0 if k == column else 0.0
            variance = 0.0
            for k in range(np.uintp(column), np.uintp(width)):
                entry = row[k] / factor[k, k]
                variance += entry * entry
                for later in range(k + np.uintp(1), np.uintp(width + 1)):
                    row[later] -= entry * factor[k, later]
            rise = row[width] ** 2 / variance
            rises[i - fixed] = max(rises[i - fixed], rise if rise < np.inf else 0.0)
    order = np.empty(count - fixed, np.intp)
    sources, units = np.empty_like(order), np.empty_like(order)
    for i in range(len(order)):  # insertion sort: the parent's order is nearly right
        sources[i], units[i], at = edge[fixed + i] - edge[fixed], level[_UNITS + fixed + i], i
        while at and rises[order[at - 1]] < rises[i]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = i
    for i in range(len(order)):
        level[_UNITS + fixed + i] = units[order[i]]
        bounds[fixed + i] = rss + sound * rises[order[i]] * (1 - 1e-6)
    _set_edges(problem.starts, level, edge)
    _arrange(factor, width + 1, sources, order, edge[fixed:], len(order), scratch)
    _reduce(scratch, 0, 0, width + 1, width + 1, width, factor)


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
        if value < limits[0, size]:
            if rss > problem.floor:  # within rounding, so that a tie goes to the lowest columns
                for i in range(size):
                    value += value * 1e-10 * level[_UNITS + i] / n_units**2
            slot = problem.slots[size]
            for rank in range(values.shape[1]):
                if value < values[slot, rank] == limits[0, size]:
                    values[slot, rank] = value
                    for unit in range(n_units):
                        members[slot, rank, unit] = False
                    for i in range(size):
                        members[slot, rank, level[_UNITS + i]] = True
                    _set_limits(problem.slots, values, limits)
                    break
