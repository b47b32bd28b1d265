"""Finding rows' leaves in a tree that has just been grown.

`predict` is quicker for each row, but packing a forest for it would cost more than a small round.
"""

import numpy as np

from reweigh.engine.arrays import lower_bound
from reweigh.engine.constants import NONE
from reweigh.engine.data.matrix import InputMatrix, value_at
from reweigh.engine.workspace import LEFT, RowPartition, TreeBuffers, indices_of
from reweigh.runtime.jit import kernel


@kernel
def mark_leaves(partition: RowPartition, tree: TreeBuffers, out: np.ndarray) -> None:
    """Write the leaf of each row that the newest tree was grown on."""
    for node in range(tree.n_nodes[0]):
        if tree.nodes[node].left == 0:
            for row in indices_of(partition, tree.nodes[node]):
                out[row] = node


@kernel
def route_unmarked(
    nodes: np.ndarray, listed: np.ndarray, n_levels: int, matrix: InputMatrix, out: np.ndarray
) -> None:
    """Find the leaf of each row where `out` is NONE.

    `listed` holds, ascending, `node * n_levels + level` for each level that goes the other
    way from the missing values.
    """
    for row in range(len(out)):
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
