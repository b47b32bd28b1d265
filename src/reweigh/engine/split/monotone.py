"""Monotone constraints, for two classes and for least squares.

A node's *value* is the share of the second class, or the mean target less the centre. As in
scikit-learn, a split on a constrained column must leave its children's values in order and within
their parent's limits. Their midpoint then limits all the nodes below them. Splits on other columns
are free, and so is the one that parts missing values from the rest; leaves are clipped at the end.

Values keep a margin from each other and from their limits, so that rounding upsets no order.
"""

import numpy as np

from reweigh.engine import TIE
from reweigh.engine.data.codes import value_bins
from reweigh.engine.split.criteria import DISTANCE, SQUARED, UNREACHABLE
from reweigh.engine.workspace import Boxes, Node, NodeSearch, Workspace, has_rows
from reweigh.runtime.jit import Array, inline, inner, lazy, relaxed

NO_LIMIT = 4.0  # shares are within 1 of 0, and targets within 2 of their centre
_MARGIN = 1e-12


@inline
def _value(criterion: int, first: int, second: int, unit: Array) -> float:
    """Give the value of rows with these sums in the first two channels."""
    moment = second * unit[1]
    return moment / (first * unit[0] + (criterion != SQUARED) * moment)


@inline
def _margin(search: NodeSearch) -> float:
    return _MARGIN * (search.node[0].reach if search.options.criterion == SQUARED else 1.0)


@inline
def is_allowed(search: NodeSearch, left: Array, column: int) -> bool:
    """Say whether the split with these sums on its left keeps its column's constraint, if any."""
    monotonic = search.options.monotonic
    return not len(monotonic) or not monotonic[column] or _obeys(search, left, monotonic[column])


@lazy
@inner
def _obeys(search: NodeSearch, left: Array, direction: int) -> bool:
    criterion, total, unit = search.options.criterion, search.sums, search.rows.unit
    if left[0] == total[0] and left[1] == total[1]:
        return False
    lower = _value(criterion, left[0], left[1], unit)
    upper = _value(criterion, total[0] - left[0], total[1] - left[1], unit)
    lower, upper = (lower, upper) if direction > 0 else (upper, lower)
    node = search.node[0]
    return min(lower - node.lowest, upper - lower, node.highest - upper) > _margin(search)


@lazy
@inner
def last_with_values(search: NodeSearch, column: int) -> int:
    """Find the bin after which a split leaves only missing values on the right."""
    first, b = value_bins(search.data, column)
    while b > first:
        b -= 1
        if has_rows(search, b):
            break
    return b


@lazy
@inner
def drop_forbidden(search: NodeSearch, boxes: Boxes, start: int, stop: int) -> None:
    """Disregard the edges that may be forbidden, and the bins in which every split surely is."""
    data, node, total = search.data, search.node[0], search.sums
    mean = _value(search.options.criterion, total[0], total[1], search.rows.unit)
    for j in range(start, stop):
        direction, first = search.options.monotonic[j], data.first_bin[start]
        if not direction:
            continue
        end = last_with_values(search, j) if data.has_missing[j] else data.first_bin[j + 1]
        begin, end = data.first_bin[j] - first, end - first
        _require(search, boxes, begin, end, mean, -direction, False)
        if node.lowest > -NO_LIMIT:
            _require(search, boxes, begin, end, node.lowest, 1.0, True)
        if node.highest < NO_LIMIT:
            _require(search, boxes, begin, end, node.highest, -1.0, True)


@relaxed
def _require(
    search: NodeSearch, boxes: Boxes, start: int, stop: int, limit: float, sign: float, both: bool
) -> None:
    """Ask for the left value, or for both, to be above a limit or, for a negative sign, below.

    A side's weight times its distance from the limit is linear in its sums, and so is easily
    bounded over a box.
    """
    is_squared, unit = search.options.criterion == SQUARED, search.rows.unit
    by_first, by_second = -sign * limit, sign * (1.0 if is_squared else 1 - limit)
    whole = by_first * search.sums[0] * unit[0] + by_second * search.sums[1] * unit[1]
    slack = 4 * search.node[0].weight * (_margin(search) + _MARGIN * abs(limit))
    most = whole if both else UNREACHABLE  # more than the whole would leave the right side short
    spread = DISTANCE if is_squared and not search.options.max_bins else 1
    low, high, edge, bound = boxes.low, boxes.high, boxes.edge, boxes.bound
    for b in range(start, stop):
        after = by_first * high[0, b] + by_second * high[1, b]
        middle = (after + by_first * low[0, b] + by_second * low[1, b]) / 2
        half = abs(by_first) * (high[0, b] - low[0, b]) / 2 + slack
        half += abs(by_second) * (high[spread, b] - low[spread, b]) / 2
        edge[b] = edge[b] if (after > slack) & (after < most - slack) else UNREACHABLE
        bound[b] = bound[b] if (middle > -half) & (middle < most + half) else UNREACHABLE


@lazy
@inner
def limit_children(work: Workspace, parent: Node) -> None:
    """Keep the values below a parent's two children apart, if its split is constrained."""
    left, right = work.tree.nodes[parent.left], work.tree.nodes[parent.left + 1]
    direction, middle = work.options.monotonic[parent.column], 0.0
    for child in range(parent.left, parent.left + 2):
        sums = work.tree.sums[child]
        middle += _value(work.options.criterion, sums[0], sums[1], work.rows.unit) / 2
    if direction > 0 and parent.threshold < np.inf:
        left.highest = right.lowest = middle
    elif direction < 0 and parent.threshold < np.inf:
        left.lowest = right.highest = middle


@lazy
@inner
def clip_values(work: Workspace) -> None:
    """Keep a finished tree's means, or else its leaves' `estimate` and votes, to their limits."""
    tree, centre = work.tree, work.rows.centre[0]
    for number in range(tree.n_nodes[0]):
        node, weight = tree.nodes[number], tree.class_weight[number]
        estimate = tree.estimate[number]
        if work.options.criterion == SQUARED:
            node.mean = min(max(node.mean, centre + node.lowest), centre + node.highest)
        for k in range(len(weight)):
            estimate[k] = weight[k]
        if len(weight) == 2 and node.left == 0:
            whole = weight[0] + weight[1]
            lowest, highest = node.lowest + _MARGIN / 4, node.highest - _MARGIN / 4
            share = min(max(weight[1] / whole, lowest), highest)
            if share != weight[1] / whole:
                estimate[0], estimate[1] = whole * (1 - share), whole * share
                node.vote = estimate[1] > estimate[0] * (1 + TIE)
