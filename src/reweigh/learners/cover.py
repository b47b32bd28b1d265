"""The cover of a tree that was grown on only some of the training rows."""

import numpy as np

from reweigh.runtime.collective import Communicator
from reweigh.runtime.crew import Crew
from reweigh.runtime.jit import kernel
from reweigh.runtime.passes import row_pass, rows_of


def count_cover(
    nodes: np.ndarray, leaves: np.ndarray, weight: np.ndarray | None, crew: Crew, comm: Communicator
) -> None:
    """Set each node's cover from every row's leaf, and its sample weight if it has one."""
    given = leaves, np.empty(0) if weight is None else weight
    _add_upwards(nodes, comm.sum(_weigh_leaves(crew, *given, shape=nodes.shape).sum(axis=0)))


@row_pass
def _weigh_leaves(
    block: int,
    thread: int,
    sums: np.ndarray,
    leaves: np.ndarray,
    weight: np.ndarray,
) -> None:
    start, stop = rows_of(block, sums, len(leaves))
    for row in range(start, stop):
        sums[block, leaves[row]] += weight[row] if len(weight) else 1.0


@kernel
def _add_upwards(nodes: np.ndarray, of_leaf: np.ndarray) -> None:
    for node in range(len(nodes) - 1, -1, -1):  # children follow their parent
        left = nodes[node].left
        nodes[node].cover = nodes[left].cover + nodes[left + 1].cover if left else of_leaf[node]
