"""Finding rows' leaves in a tree that has just been grown.

`predict` is quicker for each row, but packing a forest for it would cost more than a small round.
"""

import numpy as np

from reweigh.engine.arrays import fill, lower_bound
from reweigh.engine.constants import NONE
from reweigh.engine.data.matrix import InputMatrix, value_at
from reweigh.engine.workspace import LEFT, Node, Workspace, indices_of
from reweigh.runtime.crew import Crew, block_of, count_row_blocks, shared
from reweigh.runtime.jit import hot, inline, inner, kernel

_ROWS_PER_RANGE, _ROWS_PER_SEARCH = 16384, 1024


@inline
def count_ranges(work: Workspace) -> int:
    """Say into how many ranges of rows a pass over all the leaves is cut.

    Leaves' rows interleave, so threads that took a leaf each would write to the same cache lines.
    """
    rows_in_range = max(_ROWS_PER_RANGE, _ROWS_PER_SEARCH * work.tree.n_nodes[0] // 2)
    return work.crew.size * (1 + work.data.matrix.n_rows // (work.crew.size * rows_in_range))


@inner
def in_range(work: Workspace, node: Node, task: int, n_ranges: int) -> np.ndarray:
    """List the rows that a node has in one range."""
    indices, n_rows = indices_of(work.partition, node), work.data.matrix.n_rows
    if n_ranges == 1:
        return indices
    start = lower_bound(indices, 0, len(indices), task * n_rows // n_ranges)
    return indices[
        start : lower_bound(indices, start, len(indices), (task + 1) * n_rows // n_ranges)
    ]


@kernel
def mark_leaves(work: Workspace, out: np.ndarray) -> None:
    """Write each row's leaf in the newest tree, or NONE if the tree was not grown on it."""
    _mark_range(work.crew, count_ranges(work), work, out)


@shared
@hot
def _mark_range(task: int, thread: int, work: Workspace, out: np.ndarray) -> None:
    n_ranges = count_ranges(work)
    if work.partition.n_active[0] < len(out):
        fill(out[task * len(out) // n_ranges : (task + 1) * len(out) // n_ranges], NONE)
    for node in range(work.tree.n_nodes[0]):
        if work.tree.nodes[node].left == 0:
            indices = in_range(work, work.tree.nodes[node], task, n_ranges)
            for i in range(len(indices)):
                out[indices[i]] = node


@kernel
def route_unmarked(
    crew: Crew,
    nodes: np.ndarray,
    listed: np.ndarray,
    n_levels: int,
    matrix: InputMatrix,
    out: np.ndarray,
) -> None:
    """Find the leaf of each row where `out` is NONE.

    `listed` holds, ascending, `node * n_levels + level` for each level that goes the other
    way from the missing values.
    """
    _route_block(crew, count_row_blocks(len(out)), nodes, listed, n_levels, matrix, out)


@shared
@inner
def _route_block(
    task: int,
    thread: int,
    nodes: np.ndarray,
    listed: np.ndarray,
    n_levels: int,
    matrix: InputMatrix,
    out: np.ndarray,
) -> None:
    for row in range(*block_of(task, len(out))):
        if out[row] != NONE:
            continue
        node = 0
        while nodes[node].left:
            split = nodes[node]
            value = value_at(matrix, row, split.column)
            goes_left = split.missing == LEFT
            if not np.isnan(split.threshold):
                goes_left = goes_left if np.isnan(value) else value <= split.threshold
            elif value < n_levels:
                place = node * n_levels + int(value)
                at = lower_bound(listed, 0, len(listed), place)
                goes_left ^= at < len(listed) and listed[at] == place
            node = split.left + (not goes_left)
        out[row] = node
