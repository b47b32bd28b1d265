"""Vectorised costs at the edges of bins, and bounds on the cost of the splits inside them.

Each criterion is concave in the sums left of the threshold. Inside a bin those sums stay in a
box, so no inner threshold can cost less than the box's corners do. These figures only rule
splits out, so they may be off by BOUND_ERROR.

Gini, entropy and Z are each a sum of one term for each class against the rest. Below, `own` is the
node's weight in that class, and `weight` is its whole weight.
"""

import math

from reweigh.engine.arrays import copy, fill
from reweigh.engine.split.criteria import (
    BITS_PER_NAT,
    DEVIATION,
    DISTANCE,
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
from reweigh.engine.workspace import Boxes, NodeSearch, channels_of
from reweigh.runtime.intrinsics import bits_of, from_bits
from reweigh.runtime.jit import Array, inline, inner, lazy, relaxed

BOUND_ERROR = 1e-12  # times a node's `scale`

_Range = tuple[float, float]  # a sum left of a bin, and left of the next


@lazy
@inner
def bound_boxes(search: NodeSearch, boxes: Boxes, count: int, multivalued: bool) -> None:
    """Fill `edge` and `bound` for `count` bins. `multivalued` is whether any has several values."""
    criterion, total, unit = search.options.criterion, search.sums, search.rows.unit
    channels, weight = channels_of(search), search.node[0].weight
    if is_least_squares(search) and not multivalued:
        least_squares_edges(search, boxes.high, boxes.edge[:count])
        copy(boxes.edge, boxes.bound[:count])
    elif criterion == SQUARED:
        moment = total[DEVIATION] * unit[DEVIATION]
        _bound_squared(boxes, count, moment, weight, search.node[0].unsplit)
    elif criterion == HAMMING:
        _bound_hamming(boxes, count, total[: len(channels)], unit[0])
    elif criterion == ERROR:
        _bound_error(search, boxes, boxes.high, boxes.edge[:count])
        _bound_error(search, boxes, boxes.low, boxes.bound[:count])
    elif len(channels) == 2 and criterion != ENTROPY:
        _bound_two_classes(criterion, boxes, count, total[channels[0]] * unit[channels[0]], weight)
    else:
        _bound_classes(search, boxes, count)


@inline
def is_least_squares(search: NodeSearch) -> bool:
    """Gini for two classes is least squares too, on a target of 1 for the second class."""
    criterion = search.options.criterion
    return criterion == SQUARED or (criterion == GINI and len(channels_of(search)) == 2)


@relaxed
def least_squares_edges(search: NodeSearch, left: Array, out: Array) -> None:
    """Give the cost of some splits, from the sums of the node's first two channels on the left."""
    weight, unsplit, second = search.node[0].weight, search.node[0].unsplit, search.channels[1]
    moment = search.sums[second] * search.rows.unit[second]
    # With classes, the second channel is part of the weight, and each class has the same term.
    in_weight, n_terms = (1.0, 2.0) if search.rows.n_classes else (0.0, 1.0)
    for i in range(len(out)):
        over, under = _gain(left[1, i], left[0, i] + in_weight * left[1, i], moment, weight)
        out[i] = unsplit - n_terms * over / under


@lazy
@relaxed
def _bound_two_classes(criterion: int, boxes: Boxes, count: int, own: float, weight: float) -> None:
    # A loop for each criterion, so that neither computes the other's terms.
    for b in range(count if criterion == Z else 0):
        _against_other(Z, boxes, b, own, weight)
    for b in range(count if criterion != Z else 0):
        _against_other(GINI, boxes, b, own, weight)


@inline
def _against_other(criterion: int, boxes: Boxes, b: int, own: float, weight: float) -> None:
    one, other = (boxes.low[0, b], boxes.high[0, b]), (boxes.low[1, b], boxes.high[1, b])
    edge, least = _box(criterion, one, other, own, weight)
    boxes.edge[b], boxes.bound[b] = 2 * edge, 2 * least  # the two classes' terms are equal


@lazy
@relaxed
def _bound_classes(search: NodeSearch, boxes: Boxes, count: int) -> None:
    all_low, all_high = boxes.temporary[0], boxes.temporary[1]
    for sums in (all_low, all_high, boxes.edge, boxes.bound):
        fill(sums[:count], 0.0)
    for c in range(len(channels_of(search))):
        for b in range(count):
            all_low[b] += boxes.low[c, b]
            all_high[b] += boxes.high[c, b]
    is_entropy, weight = search.options.criterion == ENTROPY, search.node[0].weight
    for c, k in enumerate(channels_of(search)):
        own, low, high = search.sums[k] * search.rows.unit[k], boxes.low[c], boxes.high[c]
        for b in range(count if is_entropy else 0):
            _against_rest(ENTROPY, boxes, b, (low[b], high[b]), own, weight)
        for b in range(0 if is_entropy else count):
            _against_rest(GINI, boxes, b, (low[b], high[b]), own, weight)


@inline
def _against_rest(
    criterion: int, boxes: Boxes, b: int, one: _Range, own: float, weight: float
) -> None:
    rest = boxes.temporary[0, b] - one[0], boxes.temporary[1, b] - one[1]
    edge, least = _box(criterion, one, rest, own, weight)
    boxes.edge[b] += edge
    boxes.bound[b] += least


@inline
def _box(criterion: int, one: _Range, rest: _Range, own: float, weight: float) -> _Range:
    """Give one class's term at the bin's edge, and its least anywhere in the box.

    Moving a row to the side where its class is commoner always lowers the term. So the least is
    at one of the two corners where the class has gone one way and the rest the other.
    """
    (low, high), (rest_low, rest_high) = one, rest
    if criterion != GINI:
        class_right = _term(criterion, low, rest_high, own, weight)
        class_left = _term(criterion, high, rest_low, own, weight)
        return _term(criterion, high, rest_high, own, weight), min(class_right, class_left)
    # Gini's three fractions are arranged to need one division, which is what takes the time.
    edge, edge_under = _gain(high, high + rest_high, own, weight)
    most, most_under = _gain(low, low + rest_high, own, weight)
    other, other_under = _gain(high, high + rest_low, own, weight)
    is_more = other * most_under > most * other_under
    most, most_under = other if is_more else most, other_under if is_more else most_under
    unsplit, per_both = own * (1 - own * (1 / weight)), 1 / (edge_under * most_under)
    return unsplit - edge * most_under * per_both, unsplit - most * edge_under * per_both


@inline
def _term(criterion: int, own_left: float, rest_left: float, own: float, weight: float) -> float:
    """Give one class's term of the entropy, or of Z."""
    left, own_right = own_left + rest_left, own - own_left
    if criterion == ENTROPY:
        return _information(own_left, left) + _information(own_right, weight - left)
    return math.sqrt(own_left * rest_left) + math.sqrt(abs(own_right * (weight - left - own_right)))


@inline
def _gain(left_sum: float, left: float, total: float, weight: float) -> tuple[float, float]:
    """Give the numerator and the denominator of what a split gains by least squares.

    A class's term of Gini is least squares too, on a target of 1 for the class and 0 for the rest.
    """
    surplus = left_sum * weight - left * total
    return surplus * surplus, _denominator(left, weight)


@inline
def _denominator(left: float, weight: float) -> float:
    return weight * (abs(left * (weight - left)) + 1e-14 * weight * weight)


@inline
def _information(part: float, whole: float) -> float:
    """Give part * log2(whole / part), in plain arithmetic so that loops over it are vectorised."""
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
def _bound_error(search: NodeSearch, boxes: Boxes, not_right: Array, out: Array) -> None:
    """Give the least error of two sides that vote for different classes.

    The left side has the sums `high`, and the right all but `not_right`. With `low` for that, the
    bin counts on both sides, and no split inside it can do as well.
    """
    most_left, most_right, weight = boxes.temporary[0], boxes.temporary[1], search.node[0].weight
    for b in range(len(out)):
        most_left[b], most_right[b], out[b] = -UNREACHABLE, -UNREACHABLE, UNREACHABLE
    for c, k in enumerate(channels_of(search)):
        own = search.sums[k] * search.rows.unit[k]
        for b in range(len(out)):
            left, right = boxes.high[c, b], own - not_right[c, b]
            out[b] = min(out[b], weight - max(most_left[b] + right, left + most_right[b]))
            most_left[b], most_right[b] = max(most_left[b], left), max(most_right[b], right)


@lazy
@relaxed
def _bound_squared(boxes: Boxes, count: int, moment: float, weight: float, unsplit: float) -> None:
    for b in range(count):
        light, heavy = boxes.low[WEIGHT, b], boxes.high[WEIGHT, b]
        before, after = boxes.low[DEVIATION, b], boxes.high[DEVIATION, b]
        under_light, under_heavy = _denominator(light, weight), _denominator(heavy, weight)
        per_both = 1 / (under_light * under_heavy)
        by_light, by_heavy = under_heavy * per_both, under_light * per_both
        # The gain grows with the left sum's distance from its share of the whole.
        middle = (before + after) * (weight / 2)
        half = (boxes.high[DISTANCE, b] - boxes.low[DISTANCE, b]) * (weight / 2)
        gain = max(
            by_light * (abs(middle - light * moment) + half) ** 2,
            by_heavy * (abs(middle - heavy * moment) + half) ** 2,
        )
        surplus = after * weight - heavy * moment
        boxes.edge[b] = max(0.0, unsplit - by_heavy * surplus * surplus)
        boxes.bound[b] = unsplit - gain


@lazy
@relaxed
def _bound_hamming(boxes: Boxes, count: int, total: Array, unit: float) -> None:
    """Moving a weight across the threshold changes the cost by at most twice that weight."""
    most = 2 * total[0] * unit
    for b in range(count):
        boxes.edge[b], boxes.bound[b] = most, most - (boxes.high[0, b] - boxes.low[0, b])
    for k in range(1, len(total)):
        half, low, high = total[k] * unit / 2, boxes.low[k], boxes.high[k]
        for b in range(count):
            boxes.edge[b] -= 2 * abs(high[b] - half)
            boxes.bound[b] -= abs(low[b] - half) + abs(high[b] - half)
