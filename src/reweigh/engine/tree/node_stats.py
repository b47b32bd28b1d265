"""A new node's size, cover, weight and impurity, and a finished leaf's class weights.

The integer sums give most of these. The rest need a pass over the node's rows, into `batch.stats`.
"""

import numpy as np

from reweigh.engine import TIE
from reweigh.engine.arrays import ahead, fill
from reweigh.engine.split.criteria import (
    DEVIATION,
    HAMMING,
    SQUARED,
    WEIGHT,
    Z,
    is_weight,
    split_cost,
)
from reweigh.engine.tree.partition import deal_blocks, list_blocks, size_of
from reweigh.engine.workspace import Node, Topic, WeightedRows, Workspace, indices_of, sync
from reweigh.runtime.crew import shared
from reweigh.runtime.intrinsics import prefetch
from reweigh.runtime.jit import Array, inline, inner, lazy, relaxed

# The stats of some rows: sums and, from HIGHEST on, maxima. The last four are of the targets.
COUNT, COVER, MOMENT, SQUARE, HIGHEST, NEGATED_LOWEST, N_STATS = range(7)

EPS = 2.0**-52
_LEAST_PRECISE_SUM = 2**44
_LEAST_PRECISE_IMPURITY = 1e-4  # of the root's, for one that is found by subtraction


@inner
def describe_nodes(work: Workspace, n_parents: int) -> None:
    """Describe the newest nodes: the children of the batch's parents or, if none, the root."""
    tree, batch, criterion = work.tree, work.batch, work.options.criterion
    count = max(1, 2 * n_parents)
    first = tree.n_nodes[0] - count
    for seat in range(count):  # the heavier child's targets are the parent's less the other's
        is_heavier = n_parents > 0 and seat == _heavier(tree.sums, first, seat // 2)
        batch.visited[seat] = criterion == SQUARED and not is_heavier
    _gather(work, first, Topic.STATS if n_parents else Topic.ROOT)
    for seat in range(count):
        node = tree.nodes[first + seat]
        node.n_rows, node.cover = batch.stats[seat, COUNT], batch.stats[seat, COVER]
        _describe_sums(criterion, work.rows, node, tree.sums[first + seat])
    if criterion == SQUARED:
        _describe_all_targets(work, first, n_parents)


@inline
def _heavier(sums: Array, first: int, parent: int) -> int:
    """Give the seat of a parent's heavier child, for least squares."""
    left = 2 * parent
    return left + (sums[first + left + 1, WEIGHT] > sums[first + left, WEIGHT])


@inner
def _gather(work: Workspace, first: int, topic: int) -> None:
    """Fill in the stats of the nodes from `first` on."""
    batch, nodes, count = work.batch, work.tree.nodes, work.tree.n_nodes[0] - first
    is_weighted = len(work.rows.sample_weight) > 0
    for seat in range(count):
        is_read = is_weighted or batch.visited[seat]
        list_blocks(batch, seat, size_of(nodes[first + seat]) * is_read)
    if batch.first_block[count]:
        _gather_blocks(work, count, first)
    for seat in range(count):
        stats = batch.stats[seat]
        add_blocks(batch.block_stats, batch.first_block[seat], batch.first_block[seat + 1], stats)
        stats[COUNT] = size_of(nodes[first + seat])
        stats[COVER] = stats[COVER if is_weighted else COUNT]
    sync(work, topic, count)


@inner
def add_blocks(block_stats: Array, first: int, stop: int, out: Array) -> None:
    """Combine the stats of some blocks."""
    for stat in range(N_STATS):
        whole = 0.0 if stat < HIGHEST else -np.inf
        for block in range(first, stop):
            part = block_stats[block, stat]
            whole = whole + part if stat < HIGHEST else max(whole, part)
        out[stat] = whole


@lazy
@inner
def _gather_blocks(work: Workspace, count: int, first: int) -> None:
    _gather_block(work.crew, deal_blocks(work.batch, count, work.crew.size), work, first)


@shared
@inner
def _gather_block(task: int, thread: int, work: Workspace, first: int) -> None:
    at = work.batch.task_block[task]
    rows, block, stats = work.rows, work.batch.blocks[at], work.batch.block_stats[at]
    node, sums = work.tree.nodes[first + block.seat], work.tree.sums[first + block.seat]
    indices = indices_of(work.partition, node)[block.start : block.stop]
    if len(rows.sample_weight):
        stats[COVER] = _cover(rows.sample_weight, indices)
    if work.batch.visited[block.seat]:
        _gather_targets(rows, indices, node, sums, stats)


@relaxed
def _cover(sample_weight: Array, indices: Array) -> float:
    cover = 0.0
    for row in indices:
        cover += sample_weight[row]
    return cover


@lazy
@relaxed
def _gather_targets(
    rows: WeightedRows, indices: Array, node: Node, sums: Array, stats: Array
) -> None:
    """Moments are taken about the node's rough mean, so that they lose no digits."""
    anchor = _rough_mean(rows, node, sums)
    moment, square, highest, lowest = 0.0, 0.0, -np.inf, np.inf
    for i in range(len(indices)):
        row, later = indices[i], ahead(indices, i)
        prefetch(rows.target, later)
        prefetch(rows.extra, (later, WEIGHT))
        target = rows.target[row]
        part = rows.extra[row, WEIGHT] * (target - anchor)
        moment, square = moment + part, square + part * (target - anchor)
        highest = target if target > highest else highest
        lowest = target if target < lowest else lowest
    stats[MOMENT], stats[SQUARE] = moment, square
    stats[HIGHEST], stats[NEGATED_LOWEST] = highest, -lowest


@inline
def _rough_mean(rows: WeightedRows, node: Node, sums: Array) -> float:
    lead = sums[DEVIATION] * rows.unit[DEVIATION] / (sums[WEIGHT] * rows.unit[WEIGHT])
    return rows.centre[0] + (lead if node.depth else 0.0)


@inline
def _describe_sums(criterion: int, rows: WeightedRows, node: Node, sums: Array) -> None:
    node.weight = 0.0
    for k in rows.channels:
        node.weight += sums[k] * rows.unit[k] * is_weight(criterion, k)
    node.unsplit = split_cost(criterion, sums, sums, rows.unit, rows.channels, 0.0)
    node.impurity = max(0.0, node.unsplit - node.weight) if criterion == HAMMING else node.unsplit
    node.scale = node.weight * (1e5 if criterion == Z else 1.0)  # square roots magnify rounding


@lazy
@inner
def _describe_all_targets(work: Workspace, first: int, n_parents: int) -> None:
    tree, batch, again = work.tree, work.batch, False
    _describe_visited(work, first)
    for parent in range(n_parents):
        seat = _heavier(tree.sums, first, parent)
        is_precise = _subtract(tree.nodes, batch.parents[parent], first + (seat ^ 1), first + seat)
        batch.visited[seat], batch.visited[seat ^ 1] = not is_precise, False
        again |= not is_precise
    if again:
        _gather(work, first, Topic.STATS)
        _describe_visited(work, first)


@inner
def _describe_visited(work: Workspace, first: int) -> None:
    tree, batch = work.tree, work.batch
    for seat, node in enumerate(range(first, tree.n_nodes[0])):
        if batch.visited[seat]:
            _describe_targets(work.rows, tree.nodes[node], tree.sums[node], batch.stats[seat])


@inline
def _describe_targets(rows: WeightedRows, node: Node, sums: Array, stats: Array) -> None:
    shift, unit, centre = stats[MOMENT] / sums[WEIGHT], rows.unit[WEIGHT], rows.centre[0]
    node.mean = _rough_mean(rows, node, sums) + shift
    impurity = (stats[SQUARE] - stats[MOMENT] * shift) * unit
    if stats[HIGHEST] == -stats[NEGATED_LOWEST]:
        node.mean, impurity = stats[HIGHEST], 0.0
    _set_spread(node, impurity, max(stats[HIGHEST] - centre, stats[NEGATED_LOWEST] + centre))


@inline
def _subtract(nodes: Array, parent: int, lighter: int, heavier: int) -> bool:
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
        fill(tree.class_weight[node], 0.0)
        any_rough |= _is_rough(work, node)
    if any_rough:
        _weigh_rough_leaves(work)
    for node in range(n_nodes):
        record, weight = tree.nodes[node], tree.class_weight[node]
        from_sums, record.vote = record.left == 0 and not _is_rough(work, node), 0
        for k in range(len(weight)):
            if from_sums:
                weight[k] = tree.sums[node, k] * rows.unit[k]
            if weight[k] > weight[record.vote] * (1 + TIE):
                record.vote = k


@lazy
@inner
def _weigh_rough_leaves(work: Workspace) -> None:
    """A tiny error sets a large alpha, so it needs all its digits."""
    _weigh_if_rough(work.crew, work.tree.n_nodes[0], work)
    sync(work, Topic.LEAVES, work.tree.n_nodes[0])


@shared
@inner
def _weigh_if_rough(node: int, thread: int, work: Workspace) -> None:
    rows, weight = work.rows, work.scratch[thread].by_class[: work.rows.n_classes]
    if _is_rough(work, node):
        fill(weight, 0.0)
        for row in indices_of(work.partition, work.tree.nodes[node]):
            weight[rows.label[row]] += rows.weight[row] * rows.unit[rows.label[row]]
        for k in range(len(weight)):
            work.tree.class_weight[node, k] = weight[k]


@inner
def _is_rough(work: Workspace, node: int) -> bool:
    """Say whether a node is a leaf with a class so light that its integer sum has few digits."""
    rough = False
    for k in range(work.rows.n_classes):
        rough |= 0 < work.tree.sums[node, k] < _LEAST_PRECISE_SUM
    return rough and work.tree.nodes[node].left == 0
