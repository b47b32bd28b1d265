"""Sending other rows than its own through a tree that has just been grown.

`predict` is as quick for each row, but packing a forest for it would cost more than a small round.
A block of rows is divided node by node, so that each loop tests one column.
"""

from typing import NamedTuple

import numpy as np

from reweigh.engine import NONE
from reweigh.engine.arrays import copy, lower_bound
from reweigh.engine.data.matrix import InputMatrix, stored, value_at
from reweigh.engine.workspace import LEFT, Node
from reweigh.runtime.crew import ROW_BLOCK, Crew, block_of, count_row_blocks, shared
from reweigh.runtime.jit import Array, hot, inline, inner, kernel

NO_STEPS = np.empty(0, np.intp), np.empty((0, 0)), np.empty((0, 0))


class Trees(NamedTuple):
    """One or more grown trees, end to end.

    `listed` holds, ascending, `node * n_levels + level` for each level that goes the other way
    from the missing values.
    """

    root: Array  # each tree's first node, and then the number of nodes
    nodes: Array
    listed: Array


class Router:
    """Routes rows on a crew's threads. No category column has more than `n_levels` codes."""

    def __init__(self, crew: Crew, n_levels: int) -> None:
        self._crew = crew
        self._lists = np.empty((crew.size, 2, ROW_BLOCK), np.uint32)
        self._is_listed = np.zeros((crew.size, n_levels + 1), bool)

    def mark(self, tree: Trees, matrix: InputMatrix, leaves: Array) -> Array:
        """Find the leaf of each row where `leaves` is NONE."""
        self._run(tree, matrix, leaves, *NO_STEPS)
        return leaves

    def add(self, trees: Trees, matrix: InputMatrix, step: tuple, scores: Array) -> None:
        """Add the outputs and values of each row's leaves to its scores."""
        self._run(trees, matrix, NO_STEPS[0], *step, scores)

    def _run(self, trees: Trees, matrix: InputMatrix, *out: Array) -> None:
        spans = np.empty((self._crew.size, len(trees.nodes), 2), np.uint32)
        scratch = self._lists, self._is_listed, spans
        self._crew.run(_route, self._crew, matrix, trees, scratch, out)


@kernel
def _route(crew: Crew, matrix: InputMatrix, trees: Trees, scratch: tuple, out: tuple) -> None:
    _route_block(crew, count_row_blocks(matrix.n_rows), matrix, trees, scratch, out)


@shared
@inner
def _route_block(
    task: int, thread: int, matrix: InputMatrix, trees: Trees, scratch: tuple, out: tuple
) -> None:
    (root, nodes, listed), (lists, is_listed, spans), leaves = trees, scratch, out[0]
    rows, span, table = lists[thread, 0], spans[thread], is_listed[thread]
    count = 0
    for row in range(*block_of(task, matrix.n_rows)):
        rows[count] = row
        count += not len(leaves) or leaves[row] == NONE
    for tree in range(len(root) - 1):
        span[root[tree], 0], span[root[tree], 1] = 0, count
        for node in range(root[tree], root[tree + 1]):  # children follow their parent
            start, stop, left = span[node, 0], span[node, 1], root[tree] + nodes[node].left
            if not nodes[node].left:
                _reach(node, rows[start:stop], *out)
                continue
            _list_levels(listed, node, table, True)
            middle = start + _divide(nodes[node], matrix, table, rows[start:stop], lists[thread, 1])
            _list_levels(listed, node, table, False)
            span[left, 0], span[left, 1] = start, middle
            span[left + 1, 0], span[left + 1, 1] = middle, stop


@inline
def _list_levels(listed: Array, node: int, table: Array, mark: bool) -> None:
    first, last = node * (len(table) - 1), (node + 1) * (len(table) - 1)
    at = lower_bound(listed, 0, len(listed), first)
    while at < len(listed) and listed[at] < last:
        table[listed[at] - first], at = mark, at + 1


@hot
def _divide(split: Node, matrix: InputMatrix, is_listed: Array, rows: Array, spare: Array) -> int:
    """Move the rows that go left to the front, and count them."""
    column, threshold, missing_left = split.column, split.threshold, split.missing == LEFT
    n_left, n_right, n_levels = 0, 0, len(is_listed) - 1
    for row in rows:
        value = value_at(matrix, row, column) if matrix.sparse else stored(matrix, row, column)
        if np.isnan(threshold):
            goes_left = missing_left ^ is_listed[int(value if value < n_levels else n_levels)]
        else:
            goes_left = (value <= threshold) | (missing_left & np.isnan(value))
        rows[n_left] = spare[n_right] = row  # writing both sides spares a branch
        n_left, n_right = n_left + goes_left, n_right + 1 - goes_left
    copy(spare, rows[n_left:])
    return n_left


@hot
def _reach(
    leaf: int, rows: Array, leaves: Array, output: Array, value: Array, scores: Array
) -> None:
    for row in rows:
        if len(leaves):
            leaves[row] = leaf
        elif value.shape[1] == 1:
            scores[row, output[leaf]] += value[leaf, 0]
        else:
            for k in range(value.shape[1]):
                scores[row, k] += value[leaf, k]
