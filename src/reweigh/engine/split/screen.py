"""Rough costs of the splits between listed rows, which leave few to be worked out exactly."""

import numpy as np

from reweigh.engine.split.box_bounds import EDGE, HIGH, LOW, gain_fraction
from reweigh.engine.split.criteria import GINI, SQUARED, TINY, UNREACHABLE, WEIGHT
from reweigh.engine.split.prune import channels_of, price_lanes
from reweigh.engine.workspace import Workspace, amount
from reweigh.runtime.jit import hot, inline, lazy, relaxed


@inline
def price_rows(work: Workspace, share: int, slot: int, start: int, count: int) -> np.ndarray:
    """Give the cost after each of some listed rows, to within BOUND_ERROR.

    This also sets `search.after` to the sums left of the last.
    """
    search, rows = work.search, work.search.listed[share, start : start + count]
    left, after, rough = search.left[share], search.after[share], search.lanes[share, EDGE, :count]
    for k in range(len(work.rows.total)):
        after[k] = left[k] + (0 if k < len(work.rows.weighed) else count)
    if work.options.criterion == GINI and len(channels_of(work, slot)) > 2:
        _price_by_squares(work, share, slot, rows)
    elif work.options.criterion == GINI or work.options.criterion == SQUARED:
        _price_by_moments(work, share, slot, rows)
    else:
        _fill_lanes(work, share, slot, rows)
        price_lanes(work, share, slot, count, False)
    if not work.tree.nodes[search.node[slot]].binned:  # then the values are at hand
        _rule_out_ties(rough, search.listed_key[share, start:])
    return rough


@lazy
@hot
def _fill_lanes(work: Workspace, share: int, slot: int, listed: np.ndarray) -> None:
    """Take each row as a bin of one value."""
    lanes, after, rows = work.search.lanes[share], work.search.after[share], work.rows
    channels = channels_of(work, slot)
    for c in range(len(channels)):
        k, low, high = channels[c], lanes[LOW + 2 * c], lanes[HIGH + 2 * c]
        so_far, unit = after[k], rows.unit[k]
        for i in range(len(listed) if k < rows.n_classes else 0):
            so_far += amount(rows.weight[listed[i]]) * (rows.label[listed[i]] == k)
            low[i] = high[i] = so_far * unit
        for i in range(len(listed) if k >= rows.n_classes else 0):
            so_far += rows.extra[listed[i], k - rows.n_classes]
            low[i] = high[i] = so_far * unit
        after[k] = so_far


@relaxed
def _price_by_moments(work: Workspace, share: int, slot: int, listed: np.ndarray) -> None:
    """Gini with two classes is least squares, and both need only a weight and a weighted sum."""
    search, rows, record = work.search, work.rows, work.tree.nodes[work.search.node[slot]]
    after, lanes, unit = search.after[share], search.lanes[share], rows.unit
    one, other = channels_of(work, slot)[0], channels_of(work, slot)[1]
    is_squared, total = work.options.criterion == SQUARED, work.tree.sums[search.node[slot]]
    first, second, weight = after[one], after[other], after[WEIGHT] if is_squared else 0
    for i in range(len(listed)):
        added = amount(rows.weight[listed[i]])
        own = added * (rows.label[listed[i]] == one)
        first, second = first + own, second + added - own
        weight += rows.extra[listed[i], 0] if is_squared else 0
        lanes[LOW, i] = second - first if is_squared else second
        lanes[HIGH, i] = weight if is_squared else first
    after[one], after[other] = first, second
    if is_squared:
        after[WEIGHT] = weight
    moment = (total[other] - total[one] * is_squared) * unit[other]
    for i in range(len(listed)):
        left_sum = lanes[LOW, i] * unit[other]
        left = (
            lanes[HIGH, i] * unit[WEIGHT] if is_squared else lanes[HIGH, i] * unit[one] + left_sum
        )
        over, under = gain_fraction(left_sum, left, moment, record.weight)
        lanes[EDGE, i] = record.unsplit - (1 if is_squared else 2) * over / under


@lazy
@relaxed
def _price_by_squares(work: Workspace, share: int, slot: int, listed: np.ndarray) -> None:
    """Gini needs only each side's weight and sum of squares, however many classes there are.

    Each side grows from its own end, so that nothing is subtracted.
    """
    search, node = work.search, work.search.node[slot]
    after, side, rough = search.after[share], search.running[share], search.lanes[share, EDGE]
    weight, squares = _weigh_side(work, slot, after)
    for i in range(len(listed)):
        weight, squares = _join(work, after, listed[i], weight, squares)
        rough[i] = weight - squares / weight
    for k in channels_of(work, slot):
        side[k] = work.tree.sums[node, k] - after[k]
    weight, squares = _weigh_side(work, slot, side)
    for i in range(len(listed) - 1, -1, -1):
        rough[i] += weight - squares / (weight + TINY)
        weight, squares = _join(work, side, listed[i], weight, squares)


@inline
def _weigh_side(work: Workspace, slot: int, sums: np.ndarray) -> tuple[float, float]:
    weight = squares = 0.0
    for k in channels_of(work, slot):
        own = sums[k] * work.rows.unit[k]
        weight, squares = weight + own, squares + own * own
    return weight, squares


@inline
def _join(
    work: Workspace, sums: np.ndarray, row: int, weight: float, squares: float
) -> tuple[float, float]:
    k, added = work.rows.label[row], amount(work.rows.weight[row])
    own, more = sums[k] * work.rows.unit[k], added * work.rows.unit[k]
    sums[k] += added
    return weight + more, squares + more * (2 * own + more)


@lazy
@hot
def _rule_out_ties(rough: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(rough)):
        rough[i] = UNREACHABLE if values[i] == values[i + 1] else rough[i]
