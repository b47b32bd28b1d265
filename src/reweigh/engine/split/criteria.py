"""The exact cost of a split: each side's impurity times its weight.

The class criteria (GINI, ENTROPY, ERROR, and Real AdaBoost's Z) come first, and read one channel
for each class. SQUARED (least squares) reads the weight, and the weighted distance of the targets
from their mean: with its sign and, to bound the splits inside bins, without. HAMMING (AdaBoost.MH)
reads the weight, and then for each label the weight of its positive cells less its negative ones.
"""

import math

from reweigh.runtime.jit import Array, inline

GINI, ENTROPY, ERROR, Z, SQUARED, HAMMING = range(6)
CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "error": ERROR,
    "z": Z,
    "squared_error": SQUARED,
    "hamming": HAMMING,
}
WEIGHT, DEVIATION, DISTANCE = range(3)  # the channels of SQUARED

UNREACHABLE = 1e30  # the cost of a forbidden split; finite, for the sake of relaxed arithmetic
TINY = 1e-150  # keeps an empty side from dividing by 0
BITS_PER_NAT = 1 / math.log(2)


def count_channels(criterion: int, width: int, exact: bool) -> tuple[int, int]:
    """Count the channels that rows choose by their label, and all that the criterion reads."""
    return {SQUARED: (0, 2 + exact), HAMMING: (0, 1 + width)}.get(criterion, (width, width))


@inline
def split_cost(
    criterion: int, left: Array, total: Array, unit: Array, channels: Array, unsplit: float
) -> float:
    """Give the cost of dividing the integer sums `total` into `left` and the rest.

    Least squares knows only its gain, which it takes from the cost `unsplit`.
    """
    if criterion == SQUARED:
        left_weight, right_weight = _sides(left[WEIGHT], total[WEIGHT], unit[WEIGHT])
        left_sum, right_sum = _sides(left[DEVIATION], total[DEVIATION], unit[DEVIATION])
        gap = left_sum * right_weight - right_sum * left_weight
        spread = left_weight * right_weight * (left_weight + right_weight)
        return max(0.0, unsplit - gap * gap / (spread + TINY))
    if criterion == HAMMING:
        cost = 2.0 * total[0]  # twice, or a perfect split would cost 0, and ties are relative
        for k in range(1, len(channels)):
            cost -= abs(2 * left[k] - total[k])
        return cost * unit[0]
    left_weight = left_mix = right_weight = right_mix = 0.0
    for k in channels:
        on_left, on_right = _sides(left[k], total[k], unit[k])
        left_weight, left_mix = _join(criterion, left_weight, left_mix, on_left)
        right_weight, right_mix = _join(criterion, right_weight, right_mix, on_right)
    if criterion == GINI:
        return 2 * (left_mix / (left_weight + TINY) + right_mix / (right_weight + TINY))
    if criterion == Z:
        return 2 * (math.sqrt(left_mix) + math.sqrt(right_mix))
    return left_mix + right_mix


@inline
def _sides(left: int, total: int, unit: float) -> tuple[float, float]:
    return left * unit, (total - left) * unit


@inline
def _join(criterion: int, weight: float, mix: float, added: float) -> tuple[float, float]:
    """Add a class to a side, whose `mix` gathers a term for it against the classes so far.

    Nothing is subtracted, so nearly pure sides keep their precision.
    """
    if criterion == ERROR:  # here `weight` is the heaviest class's
        return max(weight, added), mix + min(weight, added)
    if criterion != ENTROPY:
        return weight + added, mix + weight * added
    if weight > 0 and added > 0:
        nats = added * math.log1p(weight / added) + weight * math.log1p(added / weight)
        mix += nats * BITS_PER_NAT
    return weight + added, mix


@inline
def is_weight(criterion: int, channel: int) -> bool:
    """Say whether a channel that the criterion reads is part of the rows' weight."""
    return criterion < SQUARED or channel == WEIGHT


@inline
def orderings(criterion: int, n_channels: int) -> tuple[int, int]:
    """Give the range of a node's channels by each of which a column's levels are put in order."""
    if criterion == HAMMING:
        return 1, n_channels
    return 0, 1 if criterion == SQUARED or n_channels == 2 else n_channels


@inline
def level_key(criterion: int, sums: Array, b: int, unit: Array, channels: Array, by: int) -> float:
    """Place a level, which is bin `b` of a histogram, by its mean target or a channel's share."""
    if criterion == SQUARED:
        return sums[DEVIATION, b] / sums[WEIGHT, b]
    weight = 0.0
    for k in channels:
        weight += sums[k, b] * unit[k] * is_weight(criterion, k)
    return sums[by, b] * unit[by] / weight
