"""Growing a *run* of small trees within one kernel, as Python would take longer than they do.

A rule's own kernel calls these between its updates. The trees must be too small for `grow` to
pause.
"""

import numpy as np

from reweigh.engine.arrays import copy
from reweigh.engine.tree.growth import grow
from reweigh.engine.tree.partition import mark_leaves
from reweigh.engine.tree.weights import set_targets
from reweigh.engine.workspace import NODE, Workspace, zeros
from reweigh.runtime.jit import Array, inline, inner
from reweigh.runtime.kernel_struct import KernelStruct


class RunBuffers(KernelStruct):
    """Copies of the trees so far, end to end."""

    leaves: Array  # (rows,) in the newest tree
    seeds: Array = zeros(np.int64, "trees")
    root: Array = zeros(np.int64, "roots")  # each tree's first node, and then their number
    nodes: Array = zeros(NODE, "nodes")
    class_weight: Array = zeros(np.float64, "nodes", "classes")
    level_side: Array = zeros(np.int8, "nodes", "levels")
    votes: Array = zeros(np.int64, "nodes")
    steps: Array = zeros(np.float64, "nodes")


@inner
def grow_next(work: Workspace, run: RunBuffers, tree: int) -> tuple[int, int]:
    """Grow a tree on the current weights, and give the range of its nodes in the run."""
    first, grown = run.root[tree], work.tree
    run.root[tree + 1] = first + grow(work, run.seeds[tree], True)
    for node in range(grown.n_nodes[0]):
        run.nodes[first + node], run.votes[first + node] = grown.nodes[node], grown.nodes[node].vote
        copy(grown.class_weight[node], run.class_weight[first + node])
        copy(grown.level_side[node], run.level_side[first + node])
    return first, run.root[tree + 1]


@inline
def regress_next(
    work: Workspace, run: RunBuffers, tree: int, target: Array, weight: Array, factor: float
) -> Array:
    """Fit numbers, and give `factor` times each node's mean. Rows of weight 0 stay at the root."""
    set_targets(work, target, weight)
    start, stop = grow_next(work, run, tree)
    to_target_unit(run.nodes[start:stop], work.rows.target_unit[0])
    mark_leaves(work, run.leaves, 0)
    for node in range(start, stop):
        run.steps[node] = factor * run.nodes[node].mean
    return run.steps[start:stop]


@inner
def to_target_unit(nodes: Array, unit: float) -> None:
    """Turn the figures of a least-squares tree from the engine's unit into its target's."""
    for node in range(len(nodes)):
        nodes[node].mean *= unit
        nodes[node].gain *= unit * unit
        nodes[node].impurity *= unit * unit
