"""Nearest neighbours on a few columns, through a k-d tree for each subset.

One tree on all the rows serves every split, which only fits its own boxes to the nodes. Validation
rows that lie together walk it together, one in each lane. Equal values are divided by row, and a
node knows its first row, so that ties cost no more than distinct values.
"""

from typing import NamedTuple

import numpy as np

from fastdimred._engines.neighbors.votes import Voting, clear, improves, insert, keys_of, vote
from fastdimred._kernels import lanes
from fastdimred._kernels.jit import Kernel, Thread, helper, inlined, share, unsigned
from fastdimred._kernels.lanes import WIDTH, Lanes
from fastdimred._kernels.simd import aligned
from fastdimred._types import Floats, Indices

LEAF = 32  # the most rows
SAMPLE = 9  # rows whose median divides a node, so that each child has at least four


class RowLists(NamedTuple):
    """Split s has rows[bounds[s] : bounds[s + 1]]."""

    rows: Indices
    bounds: Indices


class _Tree(NamedTuple):
    """Children follow their parent, side by side."""

    child: Indices  # (nodes,): the first, or 0 for a leaf
    leaf_of: Indices  # (n,): the number of each row's leaf, from left to right
    spans: (
        Indices  # (nodes, 2): the rows of each node while it is built, and then its leaf's number
    )
    stack: Indices
    order: Indices  # (2, n)


class _Fitted(NamedTuple):
    """One split's part of the tree."""

    starts: Indices  # (leaves + 2,): leaf l has the points from starts[l] to starts[l + 1]
    rows: Indices
    points: Floats  # (training rows, columns)
    boxes: Floats  # (nodes, 2, columns): the least and the greatest values
    first_row: Indices  # (nodes,), or n if it is empty


def thread_values(n_rows: int, n_columns: int) -> int:
    """How much each thread holds."""
    return n_rows * (3 * n_columns + 9)


@Kernel
def search(
    thread: Thread, values: Floats, scales: Floats, subsets: Indices, train: RowLists,
    held_out: RowLists, voting: Voting, out: Floats,
) -> None:  # fmt: skip
    """Overwrite `out` (m, outputs, held-out rows) with the votes on each of `subsets` (m, w).

    They index `values` (columns, n) and `scales` (splits, columns).
    """
    n, width, n_splits = values.shape[1], subsets.shape[1], len(scales)
    nodes, most = n // 2 + 1, 0
    for s in range(n_splits):
        for bounds in train.bounds, held_out.bounds:
            most = max(most, bounds[s + 1] - bounds[s])
    vectors, pairs = np.empty((4, nodes + 2), np.intp), np.empty((nodes, 2), np.intp)
    tree = _Tree(vectors[0], np.empty(n, np.intp), pairs, vectors[1], np.empty((2, n), np.intp))
    lists, points = np.empty((2, most), np.intp), np.empty((most, width))
    fitted = _Fitted(vectors[2], lists[0], points, np.empty((nodes, 2, width)), vectors[3])
    nearest, queries = aligned(voting.k * WIDTH), aligned((width + 1) * WIDTH)
    scale, built, n_nodes = np.empty(width), -1, 0
    for task in share(thread, len(subsets) * n_splits):
        move, s = task // n_splits, task % n_splits
        columns, first = subsets[move], held_out.bounds[s]
        if move != built:
            built, n_nodes = move, _build(values, scales[0], columns, tree)
        rows = held_out.rows[first : held_out.bounds[s + 1]]
        _sort_by_leaf(rows, tree.leaf_of, n_nodes, fitted.starts, lists[1])
        _fit(
            values,
            columns,
            train.rows[train.bounds[s] : train.bounds[s + 1]],
            tree,
            n_nodes,
            fitted,
        )
        for c in range(width):
            scale[c] = scales[s, columns[c]]
        for start in range(0, len(rows), WIDTH):
            for lane in range(WIDTH):
                row = rows[lists[1, min(start + lane, len(rows) - 1)]]
                for c in range(width):
                    queries[c * WIDTH + lane] = values[columns[c], row]
                queries[width * WIDTH + lane] = row if voting.skips_self else -1
            _walk(tree, fitted, queries, scale, voting, nearest)
            for lane in range(min(WIDTH, len(rows) - start)):
                vote(voting, nearest, lane, out, move, first + lists[1, start + lane])


@helper
def _build(values: Floats, scales: Floats, columns: Indices, tree: _Tree) -> int:
    """Returns the number of nodes."""
    child, leaf_of, spans, stack, order = tree
    rows, spare = order[0], order[1]
    for i in range(len(rows)):
        rows[i] = i
    spans[0, 0], spans[0, 1], stack[0], depth, n_nodes, n_leaves = 0, len(rows), 0, 1, 1, 0
    while depth:
        depth -= 1
        node = stack[depth]
        start, stop = spans[node, 0], spans[node, 1]
        own = rows[start:stop]
        if len(own) <= LEAF:
            for row in own:
                leaf_of[unsigned(row)] = n_leaves
            child[node], spans[node, 0], n_leaves = 0, n_leaves, n_leaves + 1
            continue
        middle = start + _divide(values[_widest(values, scales, columns, own)], own, spare)
        spans[n_nodes, 0], spans[n_nodes, 1] = start, middle
        spans[n_nodes + 1, 0], spans[n_nodes + 1, 1] = middle, stop
        child[node], stack[depth], stack[depth + 1] = n_nodes, n_nodes + 1, n_nodes
        depth, n_nodes = depth + 2, n_nodes + 2
    return n_nodes


@inlined
def _widest(values: Floats, scales: Floats, columns: Indices, rows: Indices) -> int:
    best, widest = columns[0], 0.0
    for column in columns[: len(columns) * (len(columns) > 1)]:
        low, high = np.inf, -np.inf
        for row in rows:
            value = values[unsigned(column), unsigned(row)]
            low, high = low if low < value else value, high if high > value else value
        extent = scales[column] * (high - low) ** 2
        if extent > widest:
            best, widest = column, extent
    return best


@inlined
def _precedes(x: Floats, row: int, other: int) -> bool:
    value, pivot = x[unsigned(row)], x[unsigned(other)]
    return (value < pivot) | ((value == pivot) & (row < other))


@inlined
def _divide(x: Floats, rows: Indices, spare: Indices) -> int:
    """Move the rows that precede a sample's median to the front, and count them."""
    step, pivot = len(rows) // SAMPLE, 0
    for i in range(step // 2, step * SAMPLE, step):
        rank = 0
        for j in range(step // 2, step * SAMPLE, step):
            rank += _precedes(x, rows[unsigned(j)], rows[unsigned(i)])
        pivot = rows[i] if rank == SAMPLE // 2 else pivot
    low = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[unsigned(low)] = spare[unsigned(i - low)] = row
        low += _precedes(x, row, pivot)
    for i in range(len(rows) - low):
        rows[unsigned(low + i)] = spare[i]
    return low


@helper
def _sort_by_leaf(
    rows: Indices, leaf_of: Indices, n_nodes: int, starts: Indices, order: Indices
) -> None:
    """Overwrite `order` with positions in `rows`, and `starts` with where each leaf's begin."""
    count = n_nodes // 2 + 3
    for leaf in range(count):
        starts[leaf] = 0
    for row in rows:
        starts[unsigned(leaf_of[unsigned(row)] + 2)] += 1
    for leaf in range(1, count):
        starts[leaf] += starts[leaf - 1]
    for i in range(len(rows)):
        place = unsigned(leaf_of[unsigned(rows[i])] + 1)
        order[unsigned(starts[place])] = i
        starts[place] += 1


@helper
def _fit(
    values: Floats, columns: Indices, rows: Indices, tree: _Tree, n_nodes: int, fitted: _Fitted
) -> None:
    starts, own, points, boxes, first_row = fitted
    _sort_by_leaf(rows, tree.leaf_of, n_nodes, starts, own)
    for i in range(len(rows)):
        own[i] = rows[unsigned(own[i])]
    for node in range(n_nodes - 1, -1, -1):
        left = tree.child[node]
        if left:
            first_row[node] = min(first_row[left], first_row[left + 1])
            for c in range(len(columns)):
                boxes[node, 0, c] = min(boxes[left, 0, c], boxes[left + 1, 0, c])
                boxes[node, 1, c] = max(boxes[left, 1, c], boxes[left + 1, 1, c])
            continue
        leaf, first = tree.spans[node, 0], values.shape[1]
        for c in range(len(columns)):
            x, low, high = values[columns[c]], np.inf, -np.inf
            for i in range(unsigned(starts[leaf]), unsigned(starts[leaf + 1])):
                value = points[i, c] = x[unsigned(own[i])]
                low, high = low if low < value else value, high if high > value else value
                first = min(first, own[i])
            boxes[node, 0, c], boxes[node, 1, c] = low, high
        first_row[node] = first


@inlined
def _bound(fitted: _Fitted, node: int, queries: Floats, scale: Floats, voting: Voting) -> Lanes:
    """No key in the node is less."""
    if fitted.first_row[unsigned(node)] == len(voting.targets):
        return lanes.spread(np.inf)
    box, total = fitted.boxes[unsigned(node)], lanes.spread(0.0)
    for c in range(len(scale)):
        x = lanes.load(queries, c * WIDTH)
        closest = lanes.least(lanes.greatest(x, lanes.spread(box[0, c])), lanes.spread(box[1, c]))
        total = lanes.add_square(total, lanes.spread(scale[c]), closest, x)
    return keys_of(total, fitted.first_row[unsigned(node)], voting.row_bits)


@helper
def _walk(
    tree: _Tree, fitted: _Fitted, queries: Floats, scale: Floats, voting: Voting, nearest: Floats
) -> None:
    """Overwrite `nearest`. `queries` (columns + 1, WIDTH) end with the rows that they must skip."""
    clear(nearest)
    stack, depth, node, skipped = tree.stack, 0, 0, lanes.load(queries, len(scale) * WIDTH)
    while True:
        near = tree.child[unsigned(node)]
        if near:
            keys, far = _bound(fitted, near, queries, scale, voting), near + 1
            others = _bound(fitted, far, queries, scale, voting)
            if 2 * lanes.count_less(others, keys) > WIDTH:
                near, far, keys = far, near, others
            stack[unsigned(depth)], depth, node = far, depth + 1, near
            if improves(keys, nearest):
                continue
        else:
            leaf = unsigned(tree.spans[unsigned(node), 0])
            for i in range(unsigned(fitted.starts[leaf]), unsigned(fitted.starts[1:][leaf])):
                total, row = lanes.spread(0.0), fitted.rows[i]
                for c in range(len(scale)):
                    point, x = lanes.spread(fitted.points[i, c]), lanes.load(queries, c * WIDTH)
                    total = lanes.add_square(total, lanes.spread(scale[c]), point, x)
                keys, itself = keys_of(total, row, voting.row_bits), lanes.spread(float(row))
                insert(lanes.where_equal(itself, skipped, lanes.spread(np.inf), keys), nearest)
        while True:
            if not depth:
                return
            depth -= 1
            node = stack[unsigned(depth)]
            if improves(_bound(fitted, node, queries, scale, voting), nearest):
                break
