"""What a node's rows add up to."""

import numpy as np

from reweigh.engine.constants import NONE, TIE
from reweigh.engine.split.criteria import ABOVE, BELOW, HAMMING, SQUARED, WEIGHT, Z, split_cost
from reweigh.engine.workspace import ADD_LEAVES, ADD_TALLIES, Workspace, meet, members_of
from reweigh.runtime.jit import inline, inner, lazy, relaxed, signed

EPS = 2.0**-52
_LEAST_PRECISE_SUM = 2**44
_LEAST_PRECISE_IMPURITY = 1e-4  # of the root's, for one that is found by subtraction

# A tally of rows: sums, and from HIGHEST on, maxima. The last four are of the targets.
COUNT, COVER, MOMENT, SQUARE, HIGHEST, NEGATED_LOWEST = range(6)


@inner
def summarise(work: Workspace, parent: int) -> None:
    """Fill in the size, cover, weight and impurity of a node's children, or for NONE the root's."""
    nodes, sums = work.tree.nodes, work.tree.sums
    first, count = (0, 1) if parent == NONE else (nodes[parent].left, 2)
    heavier = NONE  # whose targets need no visit, as they are the parent's less the sibling's
    if work.options.criterion == SQUARED and parent != NONE:
        heavier = first + (sums[first + 1, WEIGHT] > sums[first, WEIGHT])
    while True:
        for i in range(count):
            _tally(work, first + i, work.rows.tally[i], first + i != heavier)
        meet(work, ADD_TALLIES, count)
        for i in range(count):
            _describe(work, first + i, work.rows.tally[i])
        if heavier == NONE or _subtract(work, parent, 2 * first + 1 - heavier, heavier):
            return
        heavier = NONE


@inline
def _tally(work: Workspace, node: int, tally: np.ndarray, with_targets: bool) -> None:
    tally[COUNT] = tally[COVER] = len(members_of(work, node))
    tally[MOMENT] = tally[SQUARE] = 0.0
    tally[HIGHEST] = tally[NEGATED_LOWEST] = -np.inf
    if len(work.rows.cover):
        tally[COVER] = _cover(work, node)
    if with_targets and work.options.criterion == SQUARED:
        _tally_targets(work, node, tally)


@lazy
@relaxed
def _cover(work: Workspace, node: int) -> float:
    cover = 0.0
    for row in members_of(work, node):
        cover += work.rows.cover[row]
    return cover


@lazy
@relaxed
def _tally_targets(work: Workspace, node: int, tally: np.ndarray) -> None:
    rows, anchor, members = work.rows, _rough_mean(work, node), members_of(work, node)
    moment, square, highest, lowest = 0.0, 0.0, -np.inf, np.inf
    is_everyone = len(members) == len(rows.target)  # then the loop need gather nothing
    for i in range(len(members)):
        row = i if is_everyone else signed(members[i])
        target = rows.target[row]
        part = rows.extra[row, 0] * (target - anchor)
        moment, square = moment + part, square + part * (target - anchor)
        highest = target if target > highest else highest
        lowest = target if target < lowest else lowest
    tally[MOMENT], tally[SQUARE] = moment, square
    tally[HIGHEST], tally[NEGATED_LOWEST] = highest, -lowest


@inline
def _rough_mean(work: Workspace, node: int) -> float:
    sums, unit = work.tree.sums[node], work.rows.unit
    lead = (sums[ABOVE] - sums[BELOW]) * unit[ABOVE] / (sums[WEIGHT] * unit[WEIGHT])
    return work.progress[0].centre + (lead if node else 0.0)


@inline
def _describe(work: Workspace, node: int, tally: np.ndarray) -> None:
    record, sums, rows = work.tree.nodes[node], work.tree.sums[node], work.rows
    criterion = work.options.criterion
    record.n_rows, record.cover = tally[COUNT], tally[COVER]
    if criterion == SQUARED:
        _describe_targets(work, node, tally)
        return
    record.weight = 0.0
    for k in range(rows.n_classes):
        record.weight += sums[k] * rows.unit[k]
    record.unsplit = split_cost(criterion, sums, sums, rows.unit, rows.weighed, 0.0)
    record.impurity = record.unsplit
    if criterion == HAMMING:
        record.impurity = max(0.0, record.unsplit - record.weight)
    record.scale = record.weight * (1e5 if criterion == Z else 1.0)  # roots magnify rounding


@lazy
@inner
def _describe_targets(work: Workspace, node: int, tally: np.ndarray) -> None:
    record, weight, unit = (
        work.tree.nodes[node],
        work.tree.sums[node, WEIGHT],
        work.rows.unit[WEIGHT],
    )
    shift, centre = tally[MOMENT] / weight, work.progress[0].centre
    record.weight, record.mean = weight * unit, _rough_mean(work, node) + shift
    impurity = (tally[SQUARE] - tally[MOMENT] * shift) * unit
    if tally[HIGHEST] == -tally[NEGATED_LOWEST]:
        record.mean, impurity = tally[HIGHEST], 0.0
    _set_spread(work, node, impurity, max(tally[HIGHEST] - centre, tally[NEGATED_LOWEST] + centre))


@lazy
@inner
def _subtract(work: Workspace, parent: int, lighter: int, heavier: int) -> bool:
    """Describe a child's targets from its parent's and its sibling's, and say if it is precise."""
    nodes = work.tree.nodes
    whole, part, rest = nodes[parent], nodes[lighter], nodes[heavier]
    rest.mean = whole.mean + (whole.mean - part.mean) * (part.weight / rest.weight)
    _set_spread(work, heavier, whole.impurity - whole.gain - part.impurity, whole.reach)
    return rest.impurity > _LEAST_PRECISE_IMPURITY * nodes[0].impurity


@inline
def _set_spread(work: Workspace, node: int, impurity: float, reach: float) -> None:
    record = work.tree.nodes[node]
    record.impurity, record.reach = max(0.0, impurity), reach
    record.unsplit = 2 * record.impurity  # twice, so that a perfect split's ties have a scale
    record.scale = record.weight * reach * reach


@inner
def weigh_leaves(work: Workspace) -> None:
    """Weigh the classes in each leaf. Its vote is the heaviest, or the first that ties with it."""
    tree, unit, n_nodes = work.tree, work.rows.unit, work.progress[0].n_nodes
    any_rough = False
    for node in range(n_nodes):
        weight = tree.class_weight[node]
        for k in range(len(weight)):
            weight[k] = 0.0
        if _is_rough(work, node):  # a tiny error sets a large alpha, so it needs all its digits
            any_rough = True
            for row in members_of(work, node):
                label = work.rows.label[row]
                weight[label] += work.rows.weight[row] * unit[label]
    if any_rough:
        meet(work, ADD_LEAVES, n_nodes)
    for node in range(n_nodes):
        record, weight = tree.nodes[node], tree.class_weight[node]
        from_sums, record.vote = record.left == 0 and not _is_rough(work, node), 0
        for k in range(len(weight)):
            if from_sums:
                weight[k] = tree.sums[node, k] * unit[k]
            if weight[k] > weight[record.vote] * (1 + TIE):
                record.vote = k


@inner
def _is_rough(work: Workspace, node: int) -> bool:
    rough = False
    for k in range(work.rows.n_classes):
        rough |= 0 < work.tree.sums[node, k] < _LEAST_PRECISE_SUM
    return rough and work.tree.nodes[node].left == 0 and work.options.criterion < SQUARED
