"""Sending other rows than its own through a tree that has just been grown.

`predict` is as quick for each row, but packing a forest for it would cost more than a small round.
A block of rows is divided node by node, so that each loop tests one column.
"""

from typing import NamedTuple

import numpy as np

from reweigh.engine import NONE
from reweigh.engine.arrays import copy
from reweigh.engine.data.matrix import InputMatrix, stored, value_at
from reweigh.engine.workspace import LEFT, Node
from reweigh.runtime.crew import ROW_BLOCK, Crew, block_of, count_row_blocks, shared
from reweigh.runtime.jit import Array, hot, inner, kernel

_NO_LEAVES = np.empty(0, np.intp)
_NO_STEPS = _NO_LEAVES, np.empty((0, 0)), np.empty((0, 0))


class Trees(NamedTuple):
    """What is kept of a grown tree, or of a run. Two sparse tables are kept as flat places."""

    root: Array  # each tree's first node, and then the number of nodes
    nodes: Array
    n_levels: int
    listed: Array  # in (nodes, levels): those that go the other way from the missing values
    n_classes: int
    mixed: Array  # in (nodes, classes): those that a leaf has
    mixed_weight: Array


def route(
    crew: Crew, trees: Trees, X: InputMatrix, leaves: Array = _NO_LEAVES, steps: tuple = _NO_STEPS
) -> None:
    """Find the leaf of each row where `leaves` is NONE, or else take the `steps`.

    Those are each node's output and value, and the scores to which each row's leaves add them.
    """
    is_listed = np.zeros((len(trees.nodes), trees.n_levels), bool)
    is_listed.put(trees.listed, True)
    lists = np.empty((crew.size, 2, ROW_BLOCK), np.uint32)
    spans = np.empty((crew.size, len(trees.nodes), 2), np.uint32)
    crew.run(
        _route, crew, X, (trees.root, trees.nodes, is_listed), (lists, spans), (leaves, *steps)
    )


@kernel
def _route(crew: Crew, matrix: InputMatrix, trees: tuple, scratch: tuple, out: tuple) -> None:
    _route_block(crew, count_row_blocks(matrix.n_rows), matrix, trees, scratch, out)


@shared
@inner
def _route_block(
    task: int, thread: int, matrix: InputMatrix, trees: tuple, scratch: tuple, out: tuple
) -> None:
    (root, nodes, is_listed), (lists, spans), leaves = trees, scratch, out[0]
    rows, spare, span = lists[thread, 0], lists[thread, 1], spans[thread]
    block, count = block_of(task, matrix.n_rows), 0
    for row in range(block.start, block.stop):
        rows[count] = row
        count += not len(leaves) or leaves[row] == NONE
    for tree in range(len(root) - 1):
        span[root[tree], 0], span[root[tree], 1] = 0, count
        for node in range(root[tree], root[tree + 1]):  # children follow their parent
            start, stop, left = span[node, 0], span[node, 1], root[tree] + nodes[node].left
            if not nodes[node].left:
                _reach(node, rows[start:stop], *out)
                continue
            middle = start + _divide(nodes[node], matrix, is_listed[node], rows[start:stop], spare)
            span[left, 0], span[left, 1] = start, middle
            span[left + 1, 0], span[left + 1, 1] = middle, stop


@hot
def _divide(split: Node, matrix: InputMatrix, is_listed: Array, rows: Array, spare: Array) -> int:
    """Move the rows that go left to the front, and count them."""
    column, threshold, missing_left = split.column, split.threshold, split.missing == LEFT
    n_left = n_right = 0
    for row in rows:
        value = value_at(matrix, row, column) if matrix.sparse else stored(matrix, row, column)
        if np.isnan(threshold):
            is_known = value < len(is_listed)
            goes_left = missing_left ^ (is_known & is_listed[int(value if is_known else 0.0)])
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
