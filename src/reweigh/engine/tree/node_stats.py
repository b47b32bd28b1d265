"""A new node's size, cover, weight and impurity, and a finished leaf's class weights.

The integer sums give most of these. The rest need a pass over the node's rows, into `tree.stats`.
"""

import numpy as np

from reweigh.engine.arrays import fill
from reweigh.engine.constants import NONE, TIE
from reweigh.engine.split.criteria import ABOVE, BELOW, HAMMING, SQUARED, WEIGHT, Z, split_cost
from reweigh.engine.workspace import (
    ADD_LEAVES,
    ADD_STATS,
    Node,
    WeightedRows,
    Workspace,
    indices_of,
    sync,
)
from reweigh.runtime.jit import inline, inner, lazy, relaxed, signed

EPS = 2.0**-52
_LEAST_PRECISE_SUM = 2**44
_LEAST_PRECISE_IMPURITY = 1e-4  # of the root's, for one that is found by subtraction

# The stats of some rows: sums and, from HIGHEST on, maxima. The last four are of the targets.
COUNT, COVER, MOMENT, SQUARE, HIGHEST, NEGATED_LOWEST, N_STATS = range(7)


@inner
def describe_nodes(work: Workspace, parent: int) -> None:
    """Describe a node's two children or, for NONE, the root."""
    tree, criterion = work.tree, work.options.criterion
    first, count = (0, 1) if parent == NONE else (tree.nodes[parent].left, 2)
    heavier = NONE  # a child whose targets are not visited: they are the parent's less the other's
    if criterion == SQUARED and parent != NONE:
        heavier = first + (tree.sums[first + 1, WEIGHT] > tree.sums[first, WEIGHT])
    while True:
        for i in range(count):
            _gather(work, first + i, tree.stats[i], criterion == SQUARED and first + i != heavier)
        sync(work, ADD_STATS, count)
        for i in range(count):
            node, sums, stats = tree.nodes[first + i], tree.sums[first + i], tree.stats[i]
            node.n_rows, node.cover = stats[COUNT], stats[COVER]
            if criterion == SQUARED:
                _describe_targets(work.rows, node, sums, stats)
            else:
                _describe_classes(criterion, work.rows, node, sums)
        if heavier == NONE or _subtract(tree.nodes, parent, 2 * first + 1 - heavier, heavier):
            return
        heavier = NONE  # the subtraction lost too many digits


@inline
def _gather(work: Workspace, node: int, stats: np.ndarray, with_targets: bool) -> None:
    rows, indices = work.rows, indices_of(work.partition, work.tree.nodes[node])
    stats[COUNT] = stats[COVER] = len(indices)
    stats[MOMENT] = stats[SQUARE] = 0.0
    stats[HIGHEST] = stats[NEGATED_LOWEST] = -np.inf
    if len(rows.sample_weight):
        stats[COVER] = _cover(rows.sample_weight, indices)
    if with_targets:
        _gather_targets(rows, indices, work.tree.nodes[node], work.tree.sums[node], stats)


@lazy
@relaxed
def _cover(sample_weight: np.ndarray, indices: np.ndarray) -> float:
    cover = 0.0
    for row in indices:
        cover += sample_weight[row]
    return cover


@lazy
@relaxed
def _gather_targets(
    rows: WeightedRows, indices: np.ndarray, node: Node, sums: np.ndarray, stats: np.ndarray
) -> None:
    """Moments are taken about the node's rough mean, so that they lose no digits."""
    anchor = _rough_mean(rows, node, sums)
    moment, square, highest, lowest = 0.0, 0.0, -np.inf, np.inf
    has_all_rows = len(indices) == len(rows.target)  # then they can be read in order
    for i in range(len(indices)):
        row = i if has_all_rows else signed(indices[i])
        target = rows.target[row]
        part = rows.extra[row, 0] * (target - anchor)
        moment, square = moment + part, square + part * (target - anchor)
        highest = target if target > highest else highest
        lowest = target if target < lowest else lowest
    stats[MOMENT], stats[SQUARE] = moment, square
    stats[HIGHEST], stats[NEGATED_LOWEST] = highest, -lowest


@inline
def _rough_mean(rows: WeightedRows, node: Node, sums: np.ndarray) -> float:
    lead = (sums[ABOVE] - sums[BELOW]) * rows.unit[ABOVE] / (sums[WEIGHT] * rows.unit[WEIGHT])
    return rows.centre[0] + (lead if node.depth else 0.0)


@inline
def _describe_classes(criterion: int, rows: WeightedRows, node: Node, sums: np.ndarray) -> None:
    node.weight = 0.0
    for k in range(rows.n_classes):
        node.weight += sums[k] * rows.unit[k]
    node.unsplit = split_cost(criterion, sums, sums, rows.unit, rows.channels, 0.0)
    node.impurity = max(0.0, node.unsplit - node.weight) if criterion == HAMMING else node.unsplit
    node.scale = node.weight * (1e5 if criterion == Z else 1.0)  # square roots magnify rounding


@lazy
@inner
def _describe_targets(rows: WeightedRows, node: Node, sums: np.ndarray, stats: np.ndarray) -> None:
    shift, unit, centre = stats[MOMENT] / sums[WEIGHT], rows.unit[WEIGHT], rows.centre[0]
    node.weight, node.mean = sums[WEIGHT] * unit, _rough_mean(rows, node, sums) + shift
    impurity = (stats[SQUARE] - stats[MOMENT] * shift) * unit
    if stats[HIGHEST] == -stats[NEGATED_LOWEST]:
        node.mean, impurity = stats[HIGHEST], 0.0
    _set_spread(node, impurity, max(stats[HIGHEST] - centre, stats[NEGATED_LOWEST] + centre))


@lazy
@inner
def _subtract(nodes: np.ndarray, parent: int, lighter: int, heavier: int) -> bool:
    """Describe a child's targets from its parent's and its sibling's, and say if it is precise."""
    whole, part, rest = nodes[parent], nodes[lighter], nodes[heavier]
    rest.mean = whole.mean + (whole.mean - part.mean) * (part.weight / rest.weight)
    _set_spread(rest, whole.impurity - whole.gain - part.impurity, whole.reach)
    return rest.impurity > _LEAST_PRECISE_IMPURITY * nodes[0].impurity


@inline
def _set_spread(node: Node, impurity: float, reach: float) -> None:
    node.impurity, node.reach = max(0.0, impurity), reach
    node.unsplit = 2 * node.impurity  # or a perfect split would cost 0, and ties are relative
    node.scale = node.weight * reach * reach


@inner
def weigh_leaves(work: Workspace) -> None:
    """Weigh the classes in each leaf. Its vote is the heaviest, or the first that ties with it."""
    tree, rows, n_nodes, any_rough = work.tree, work.rows, work.tree.n_nodes[0], False
    for node in range(n_nodes):
        weight = tree.class_weight[node]
        fill(weight, 0.0)
        if _is_rough(work, node):  # a tiny error sets a large alpha, so it needs all its digits
            any_rough = True
            for row in indices_of(work.partition, tree.nodes[node]):
                weight[rows.label[row]] += rows.weight[row] * rows.unit[rows.label[row]]
    if any_rough:
        sync(work, ADD_LEAVES, n_nodes)
    for node in range(n_nodes):
        record, weight = tree.nodes[node], tree.class_weight[node]
        from_sums, record.vote = record.left == 0 and not _is_rough(work, node), 0
        for k in range(len(weight)):
            if from_sums:
                weight[k] = tree.sums[node, k] * rows.unit[k]
            if weight[k] > weight[record.vote] * (1 + TIE):
                record.vote = k


@inner
def _is_rough(work: Workspace, node: int) -> bool:
    """Say whether a node is a leaf with a class so light that its integer sum has few digits."""
    rough = False
    for k in range(work.rows.n_classes):
        rough |= 0 < work.tree.sums[node, k] < _LEAST_PRECISE_SUM
    return rough and work.tree.nodes[node].left == 0 and work.options.criterion < SQUARED
