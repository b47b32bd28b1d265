"""Vectorised costs at the edges of bins, and bounds on the cost of the splits inside them.

Each criterion is concave in the sums left of the threshold. Inside a bin those sums stay in a
box, so no inner threshold can cost less than the box's corners do. These figures only rule
splits out, so they may be off by BOUND_ERROR.
"""

import math

import numpy as np

from reweigh.engine.split.criteria import (
    ABOVE,
    BELOW,
    BITS_PER_NAT,
    ENTROPY,
    ERROR,
    GINI,
    HAMMING,
    SQUARED,
    TINY,
    UNREACHABLE,
    WEIGHT,
    Z,
)
from reweigh.runtime.intrinsics import bits_of, from_bits
from reweigh.runtime.jit import inline, inner, lazy, relaxed

BOUND_ERROR = 1e-12  # of a node's `scale`

# The lanes of a chunk of bins. Lanes LOW + 2c and HIGH + 2c hold the sums of the node's c-th
# channel left of each bin and left of the next. A bin of one value has its LOW set to its HIGH.
EDGE, BOUND, ALL_LOW, ALL_HIGH, LOW, HIGH = range(6)


@lazy
@inner
def bound_costs(
    criterion: int,
    lanes: np.ndarray,
    count: int,
    total: np.ndarray,
    unit: np.ndarray,
    channels: np.ndarray,
    unsplit: float,
    mixed: bool,
) -> None:
    """Fill lane EDGE with the cost after each of `count` bins, and BOUND with the least within.

    `mixed` is whether any of them has more than one value.
    """
    if criterion == SQUARED:
        moment = (total[ABOVE] - total[BELOW]) * unit[ABOVE]
        _bound_squared(lanes, count, moment, total[WEIGHT] * unit[WEIGHT], unsplit)
        return
    if criterion == HAMMING:
        _bound_hamming(lanes, count, total, unit[0], len(channels))
        return
    weight = 0.0
    for k in channels:
        weight += total[k] * unit[k]
    if criterion == ERROR:
        _bound_error(lanes, count, total, unit, channels, weight, HIGH, lanes[EDGE])
        _bound_error(lanes, count, total, unit, channels, weight, LOW, lanes[BOUND])
    elif len(channels) == 2 and criterion == GINI and not mixed:
        _price_pair(lanes, count, total[channels[0]] * unit[channels[0]], weight)
    elif len(channels) == 2 and criterion != ENTROPY:
        _bound_pair(criterion, lanes, count, total[channels[0]] * unit[channels[0]], weight)
    else:  # a sum of one concave term for each class against the rest
        _sum_lanes(lanes, count, len(channels))
        for c, k in enumerate(channels):
            _add_class(criterion, lanes, count, 2 * c, total[k] * unit[k], weight)


@inline
def _term(criterion: int, own_left: float, rest_left: float, own: float, weight: float) -> float:
    left, own_right = own_left + rest_left, own - own_left
    if criterion == ENTROPY:
        return _information(own_left, left) + _information(own_right, weight - left)
    if criterion == Z:
        return math.sqrt(own_left * rest_left) + math.sqrt(
            abs(own_right * (weight - left - own_right))
        )
    over, under = gain_fraction(own_left, left, own, weight)
    return own * (1 - own * (1 / weight)) - over / under


@inline
def gain_fraction(left_sum: float, left: float, total: float, weight: float) -> tuple[float, float]:
    """Give the numerator and the denominator of what a split gains by least squares."""
    surplus = left_sum * weight - left * total
    return surplus * surplus, _denominator(left, weight)


@inline
def _denominator(left: float, weight: float) -> float:
    return weight * (abs(left * (weight - left)) + 1e-14 * weight * weight)


@inline
def _box(
    criterion: int,
    low: float,
    high: float,
    rest_low: float,
    rest_high: float,
    own: float,
    weight: float,
) -> tuple[float, float]:
    """Give a class's term at a box's far corner, and its least anywhere in the box.

    Moving a row to the side where its class is commoner always lowers the term. So the least is
    at one of the two corners where the class has gone one way and the rest the other.
    """
    if criterion == GINI:
        return _gini_box(low, high, rest_low, rest_high, own, weight)
    least = min(
        _term(criterion, low, rest_high, own, weight), _term(criterion, high, rest_low, own, weight)
    )
    return _term(criterion, high, rest_high, own, weight), least


@inline
def _gini_box(
    low: float, high: float, rest_low: float, rest_high: float, own: float, weight: float
) -> tuple[float, float]:
    """Do the same with one division, which is what takes the time."""
    edge, edge_under = gain_fraction(high, high + rest_high, own, weight)
    most, most_under = gain_fraction(low, low + rest_high, own, weight)
    other, other_under = gain_fraction(high, high + rest_low, own, weight)
    is_more = other * most_under > most * other_under
    most, most_under = other if is_more else most, other_under if is_more else most_under
    unsplit, per_both = own * (1 - own * (1 / weight)), 1 / (edge_under * most_under)
    return unsplit - edge * most_under * per_both, unsplit - most * edge_under * per_both


@lazy
@relaxed
def _price_pair(lanes: np.ndarray, count: int, own: float, weight: float) -> None:
    for b in range(count):
        cost = 2 * _term(GINI, lanes[HIGH, b], lanes[HIGH + 2, b], own, weight)
        lanes[EDGE, b] = lanes[BOUND, b] = cost


@lazy
@relaxed
def _bound_pair(criterion: int, lanes: np.ndarray, count: int, own: float, weight: float) -> None:
    # A loop for each criterion, so that neither computes the other's terms.
    for b in range(count if criterion == Z else 0):
        _pair(Z, lanes, b, own, weight)
    for b in range(count if criterion != Z else 0):
        _pair(GINI, lanes, b, own, weight)


@inline
def _pair(criterion: int, lanes: np.ndarray, b: int, own: float, weight: float) -> None:
    sums = lanes[LOW, b], lanes[HIGH, b], lanes[LOW + 2, b], lanes[HIGH + 2, b]
    edge, least = _box(criterion, *sums, own, weight)
    lanes[EDGE, b], lanes[BOUND, b] = 2 * edge, 2 * least


@lazy
@relaxed
def _sum_lanes(lanes: np.ndarray, count: int, n_channels: int) -> None:
    for lane in range(LOW):
        for b in range(count):
            lanes[lane, b] = 0.0
    for lane in range(2 * n_channels):
        into, part = lanes[ALL_LOW + lane % 2], lanes[LOW + lane]
        for b in range(count):
            into[b] += part[b]


@lazy
@relaxed
def _add_class(
    criterion: int, lanes: np.ndarray, count: int, shift: int, own: float, weight: float
) -> None:
    low, high = lanes[LOW + shift], lanes[HIGH + shift]
    for b in range(count if criterion == ENTROPY else 0):
        _against_rest(ENTROPY, lanes, b, low[b], high[b], own, weight)
    for b in range(count if criterion != ENTROPY else 0):
        _against_rest(GINI, lanes, b, low[b], high[b], own, weight)


@inline
def _against_rest(
    criterion: int, lanes: np.ndarray, b: int, low: float, high: float, own: float, weight: float
) -> None:
    rest_low, rest_high = lanes[ALL_LOW, b] - low, lanes[ALL_HIGH, b] - high
    edge, least = _box(criterion, low, high, rest_low, rest_high, own, weight)
    lanes[EDGE, b] += edge
    lanes[BOUND, b] += least


@inline
def _information(part: float, whole: float) -> float:
    """part * log2(whole / part), in plain arithmetic so that loops over it are vectorised."""
    bits = bits_of(max(1.0, whole / (abs(part) + TINY)))
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa within sqrt(2) of 1
    mantissa = from_bits(bits - (exponent << 52))
    z = (mantissa - 1) / (mantissa + 1)
    s = z * z
    tail = 1 / 9 + s * (1 / 11 + s * (1 / 13 + s * (1 / 15)))
    atanh = z * (1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * tail))))
    return part * (exponent + 2 * BITS_PER_NAT * atanh)


@lazy
@relaxed
def _bound_error(
    lanes: np.ndarray,
    count: int,
    total: np.ndarray,
    unit: np.ndarray,
    channels: np.ndarray,
    weight: float,
    right_from: int,
    out: np.ndarray,
) -> None:
    """Least error of two sides that vote differently, the right beginning at LOW or at HIGH."""
    most_left, most_right = lanes[ALL_LOW], lanes[ALL_HIGH]
    for b in range(count):
        most_left[b] = most_right[b] = -UNREACHABLE
        out[b] = UNREACHABLE
    for c, k in enumerate(channels):
        own, high, start = total[k] * unit[k], lanes[HIGH + 2 * c], lanes[right_from + 2 * c]
        for b in range(count):
            left, right = high[b], own - start[b]
            out[b] = min(out[b], weight - max(most_left[b] + right, left + most_right[b]))
            most_left[b], most_right[b] = max(most_left[b], left), max(most_right[b], right)


@lazy
@relaxed
def _bound_squared(
    lanes: np.ndarray, count: int, moment: float, weight: float, unsplit: float
) -> None:
    for b in range(count):
        light, heavy = lanes[LOW + 2 * WEIGHT, b], lanes[HIGH + 2 * WEIGHT, b]
        above, below = lanes[HIGH + 2 * ABOVE, b], lanes[HIGH + 2 * BELOW, b]
        least, most = lanes[LOW + 2 * ABOVE, b] - below, above - lanes[LOW + 2 * BELOW, b]
        under_light, under_heavy = _denominator(light, weight), _denominator(heavy, weight)
        per_both = 1 / (under_light * under_heavy)
        by_light, by_heavy = under_heavy * per_both, under_light * per_both
        # The gain grows with the left sum's distance from its share of the whole.
        middle, half = (least + most) * (weight / 2), (most - least) * (weight / 2)
        gain = max(
            by_light * (abs(middle - light * moment) + half) ** 2,
            by_heavy * (abs(middle - heavy * moment) + half) ** 2,
        )
        surplus = (above - below) * weight - heavy * moment
        lanes[EDGE, b] = max(0.0, unsplit - by_heavy * surplus * surplus)
        lanes[BOUND, b] = unsplit - gain


@lazy
@relaxed
def _bound_hamming(
    lanes: np.ndarray, count: int, total: np.ndarray, unit: float, n_channels: int
) -> None:
    """Moving a weight across the threshold changes the cost by at most twice that weight."""
    for b in range(count):
        lanes[EDGE, b] = 2 * total[0] * unit
        lanes[BOUND, b] = 2 * total[0] * unit - (lanes[HIGH, b] - lanes[LOW, b])
    for k in range(1, n_channels):
        half, low, high = total[k] * unit / 2, lanes[LOW + 2 * k], lanes[HIGH + 2 * k]
        for b in range(count):
            lanes[EDGE, b] -= 2 * abs(high[b] - half)
            lanes[BOUND, b] -= abs(low[b] - half) + abs(high[b] - half)
