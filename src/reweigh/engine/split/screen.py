"""Rough costs of the splits between sorted rows, which leave few to be worked out exactly.

Any criterion can be screened by taking each row as a bin for `box_bounds`. Gini and least squares,
the usual ones, have quicker ways that need only one pass over the rows.
"""

import numpy as np

from reweigh.engine.split.box_bounds import bound_boxes, gain_fraction
from reweigh.engine.split.criteria import DEVIATION, GINI, SQUARED, TINY, WEIGHT
from reweigh.engine.workspace import NodeSearch, ThreadScratch, WeightedRows, amount, channels_of
from reweigh.runtime.jit import hot, inline, lazy, relaxed


@inline
def screen_rows(search: NodeSearch, scratch: ThreadScratch, indices: np.ndarray) -> None:
    """Put in `boxes.edge` the cost of a split after each of some sorted rows, within BOUND_ERROR.

    It starts from the sums `scratch.left`, and leaves those after the last row in `next_left`.
    """
    for k in range(len(search.sums)):  # the channel that counts rows, if any, is finished here
        scratch.next_left[k] = scratch.left[k] + (k >= len(search.rows.channels)) * len(indices)
    if search.options.criterion == GINI and len(channels_of(search)) > 2:
        _screen_by_squares(search, scratch, indices)
    elif search.options.criterion == GINI:
        _screen_two_classes(search, scratch, indices)
    elif search.options.criterion == SQUARED:
        _screen_targets(search, scratch, indices)
    else:
        _screen_as_bins(search, scratch, indices)


@lazy
@hot
def _screen_as_bins(search: NodeSearch, scratch: ThreadScratch, indices: np.ndarray) -> None:
    rows = search.rows
    for c, k in enumerate(channels_of(search)):
        low, high = scratch.boxes.low[c], scratch.boxes.high[c]
        so_far, unit = scratch.next_left[k], rows.unit[k]
        for i in range(len(indices) if k < rows.n_classes else 0):
            so_far += amount(rows.weight[indices[i]]) * (rows.label[indices[i]] == k)
            low[i] = high[i] = so_far * unit
        for i in range(len(indices) if k >= rows.n_classes else 0):
            so_far += rows.extra[indices[i], k - rows.n_classes]
            low[i] = high[i] = so_far * unit
        scratch.next_left[k] = so_far
    bound_boxes(search, scratch.boxes, len(indices), False)


@lazy
@relaxed
def _screen_two_classes(search: NodeSearch, scratch: ThreadScratch, indices: np.ndarray) -> None:
    rows, node, after = search.rows, search.node[0], scratch.next_left
    firsts, seconds = scratch.boxes.temporary[0], scratch.boxes.temporary[1]
    one, other = search.channels[0], search.channels[1]
    first, second, unit, other_unit = after[one], after[other], rows.unit[one], rows.unit[other]
    for i in range(len(indices)):
        added = amount(rows.weight[indices[i]])
        own = added * (rows.label[indices[i]] == one)
        firsts[i] = first = first + own
        seconds[i] = second = second + added - own
    after[one], after[other] = first, second
    moment, weight, unsplit = search.sums[other] * other_unit, node.weight, node.unsplit
    for i in range(len(indices)):
        left_sum = seconds[i] * other_unit
        over, under = gain_fraction(left_sum, firsts[i] * unit + left_sum, moment, weight)
        scratch.boxes.edge[i] = unsplit - 2 * over / under


@lazy
@relaxed
def _screen_targets(search: NodeSearch, scratch: ThreadScratch, indices: np.ndarray) -> None:
    """The sum of the distances without their signs is not kept up, as no exact cost reads it."""
    rows, node, after = search.rows, search.node[0], scratch.next_left
    weights, moments = scratch.boxes.temporary[0], scratch.boxes.temporary[1]
    left, left_sum = after[WEIGHT], after[DEVIATION]
    for i in range(len(indices)):
        weights[i] = left = left + rows.extra[indices[i], WEIGHT]
        moments[i] = left_sum = left_sum + rows.extra[indices[i], DEVIATION]
    after[WEIGHT], after[DEVIATION] = left, left_sum
    unit, sum_unit, weight, unsplit = (
        rows.unit[WEIGHT],
        rows.unit[DEVIATION],
        node.weight,
        node.unsplit,
    )
    moment = search.sums[DEVIATION] * sum_unit
    for i in range(len(indices)):
        over, under = gain_fraction(moments[i] * sum_unit, weights[i] * unit, moment, weight)
        scratch.boxes.edge[i] = unsplit - over / under


@lazy
@relaxed
def _screen_by_squares(search: NodeSearch, scratch: ThreadScratch, indices: np.ndarray) -> None:
    """Gini needs only each side's weight and sum of squares, however many classes there are.

    Each side grows from its own end, so that nothing is subtracted.
    """
    left, right, rough = scratch.next_left, scratch.next_right, scratch.boxes.edge
    weight, squares = _weigh_side(search, left)
    for i in range(len(indices)):
        weight, squares = _add_to_side(search.rows, left, indices[i], weight, squares)
        rough[i] = weight - squares / weight
    for k in channels_of(search):
        right[k] = search.sums[k] - left[k]
    weight, squares = _weigh_side(search, right)
    for i in range(len(indices) - 1, -1, -1):
        rough[i] += weight - squares / (weight + TINY)
        weight, squares = _add_to_side(search.rows, right, indices[i], weight, squares)


@inline
def _weigh_side(search: NodeSearch, sums: np.ndarray) -> tuple[float, float]:
    weight = squares = 0.0
    for k in channels_of(search):
        own = sums[k] * search.rows.unit[k]
        weight, squares = weight + own, squares + own * own
    return weight, squares


@inline
def _add_to_side(
    rows: WeightedRows, sums: np.ndarray, row: int, weight: float, squares: float
) -> tuple[float, float]:
    k, added = rows.label[row], amount(rows.weight[row])
    own, more = sums[k] * rows.unit[k], added * rows.unit[k]
    sums[k] += added
    return weight + more, squares + more * (2 * own + more)
