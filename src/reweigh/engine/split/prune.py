"""The quick pass over a histogram that rules out nearly every bin.

It turns the histogram into running sums, from which `box_bounds` gives each bin's bound and the
cost at its edge. A column with missing values is passed twice, to try them on either side.
"""

from reweigh.engine import TIE
from reweigh.engine.arrays import fill
from reweigh.engine.data.codes import BinnedData
from reweigh.engine.split.box_bounds import BOUND_ERROR, bound_boxes
from reweigh.engine.split.criteria import SQUARED, UNREACHABLE
from reweigh.engine.split.monotone import drop_forbidden
from reweigh.engine.workspace import Boxes, NodeSearch, ThreadScratch, channels_of, histogram_of
from reweigh.runtime.intrinsics import atomic_min, bits_of, from_bits
from reweigh.runtime.jit import Array, hot, inline, inner, lazy, signed
from reweigh.runtime.simd import WIDTH, load, running_sum, store, where

CHUNK = 512  # whole columns are taken about this many bins at a time, to stay in the cache


@inner
def lower_ceiling(search: NodeSearch, cost: float) -> None:
    """Note that a split of this cost exists, which rules out all that cost clearly more.

    The least must stay, whichever thread writes last, since shards must rule out the same bins.
    """
    ceiling = cost * (1 + TIE) + 2 * BOUND_ERROR * search.node[0].scale
    if ceiling < search.ceiling[0]:
        atomic_min(search.ceiling, 0, ceiling)


@hot
def bound_bins(search: NodeSearch, scratch: ThreadScratch, start: int, stop: int) -> float:
    """Fill `search.bound` for columns `start:stop`; return the least cost at a bin's edge."""
    options, data, boxes, least = search.options, search.data, scratch.boxes, UNREACHABLE
    while start < stop:
        first, excluded = data.first_bin[start], search.excluded[start]
        end = data.bin_column[min(first + CHUNK, data.first_bin[stop] - 1)] + 1
        for j in range(start + 1, end if options.max_features < data.matrix.n_columns else start):
            if search.excluded[j] != excluded:  # a chunk is excluded whole, or not at all
                end = j
                break
        bound = search.bound[first : data.first_bin[end]]
        has_missing = has_categories = has_multivalued = False
        for b in range(first, data.first_bin[end]):
            has_multivalued |= data.bin_multivalued[b]
        for j in range(start, end):
            has_missing |= data.has_missing[j]
            has_categories |= data.categorical[j]
        if excluded:
            fill(bound, UNREACHABLE)
        for missing_left in range(0 if excluded else 1 + has_missing):
            _fill_boxes(search, scratch, start, end, missing_left, has_multivalued)
            bound_boxes(search, boxes, len(bound), has_multivalued)
            if len(options.monotonic):
                drop_forbidden(search, boxes, start, end)
            if has_categories:
                _keep_categories(data, boxes, start, end)
            if options.min_samples_leaf > 1 or options.min_weight_fraction_leaf > 0:
                _drop_small_sides(search, scratch, start, end, missing_left)
            for b in range(len(bound)):
                bound[b] = min(boxes.bound[b], bound[b] if missing_left else UNREACHABLE)
            least = min(least, least_of(boxes.edge[: len(bound)]))
        start = end
    return least


@inner
def _accumulate(
    search: NodeSearch, running: Array, channel: int, start: int, stop: int, missing_left: int
) -> None:
    """Fill `running` with one channel's sum from each column's first bin to every bin."""
    first, last = search.data.first_bin[start], search.data.first_bin[stop]
    sums, opens = histogram_of(search)[channel, first:last], search.data.bin_opens[first:last]
    # Every column adds up to the node's total, so taking that away starts the next column at 0.
    total = so_far = search.sums[channel]
    in_vectors = len(sums) // WIDTH * WIDTH
    for b in range(0, in_vectors, WIDTH):
        terms = where(load(opens[b:]) > 0, load(sums[b:]) - total, load(sums[b:]))
        store(running[b:], running_sum(terms) + so_far)
        so_far = running[b + WIDTH - 1]
    for b in range(in_vectors, len(sums)):
        so_far += sums[b] - total * opens[b]
        running[b] = so_far
    if missing_left:
        _add_missing(search.data, sums, running, start, stop)


@lazy
@hot
def _add_missing(data: BinnedData, sums: Array, running: Array, start: int, stop: int) -> None:
    first = data.first_bin[start]
    for j in range(start, stop):
        if data.has_missing[j]:
            missing = data.first_bin[j + 1] - 1 - first
            for b in range(data.first_bin[j] - first, missing):
                running[b] += sums[missing]


@hot
def _fill_boxes(
    search: NodeSearch,
    scratch: ThreadScratch,
    start: int,
    stop: int,
    missing_left: int,
    has_multivalued: bool,
) -> None:
    first, last = search.data.first_bin[start], search.data.first_bin[stop]
    running, multivalued = scratch.running, search.data.bin_multivalued[first:last]
    for c, k in enumerate(channels_of(search)):
        _accumulate(search, running, k, start, stop, missing_left)
        sums, unit = histogram_of(search)[k, first:last], search.rows.unit[k]
        low, high = scratch.boxes.low[c], scratch.boxes.high[c]
        for b in range(len(sums)):
            high[b] = _to_float(running[b]) * unit
        for b in range(len(sums) if has_multivalued else 0):
            low[b] = _to_float(running[b] - (sums[b] & -signed(multivalued[b]))) * unit
        for b in range(0 if has_multivalued else len(sums)):
            low[b] = high[b]


@inline
def _to_float(number: int) -> float:
    """Convert as `float` does, but by halves of 32 bits, which is vectorised without AVX-512."""
    upper = from_bits((number >> 32 & 0xFFFFFFFF) ^ 0x4530000080000000)  # 2**84 + 2**63 + its part
    return upper - (2.0**84 + 2.0**63 + 2.0**52) + from_bits(number & 0xFFFFFFFF | 0x433 << 52)


@lazy
@inner
def _keep_categories(data: BinnedData, boxes: Boxes, start: int, stop: int) -> None:
    """Levels have no order, so bounds rule out nothing among them."""
    first = data.first_bin[start]
    for j in range(start, stop):
        if data.categorical[j]:
            for b in range(data.first_bin[j] - first, data.first_bin[j + 1] - first):
                boxes.edge[b], boxes.bound[b] = UNREACHABLE, 0.0


@lazy
@hot
def _drop_small_sides(
    search: NodeSearch, scratch: ThreadScratch, start: int, stop: int, missing_left: int
) -> None:
    """Disregard the edges that would leave a side too few rows or too little weight."""
    options, boxes, counts = search.options, scratch.boxes, scratch.running
    edge = boxes.edge[: search.data.first_bin[stop] - search.data.first_bin[start]]
    if options.min_samples_leaf > 1:
        fewest, n_rows = options.min_samples_leaf, search.sums[len(search.sums) - 1]
        _accumulate(search, counts, len(search.sums) - 1, start, stop, missing_left)
        for b in range(len(edge)):
            edge[b] = UNREACHABLE if min(counts[b], n_rows - counts[b]) < fewest else edge[b]
    if options.min_weight_fraction_leaf:
        least, weight = options.min_weight_fraction_leaf, search.node[0].weight
        left = boxes.high[0]
        for c in range(1, search.n_channels[0] if options.criterion < SQUARED else 1):
            for b in range(len(edge)):
                boxes.temporary[0, b] = left[b] + boxes.high[c, b]
            left = boxes.temporary[0]
        for b in range(len(edge)):
            edge[b] = UNREACHABLE if (left[b] < least) | (weight - left[b] < least) else edge[b]


@hot
def least_of(costs: Array) -> float:
    """Give the least cost, but not less than 0. The loop compares integers, to be vectorised."""
    least = bits_of(UNREACHABLE)
    for i in range(len(costs)):
        least = min(least, bits_of(costs[i]))
    return from_bits(max(least, 0))


@hot
def first_at_most(values: Array, limit: float) -> int:
    """Find the first of `values` that is at most `limit`, or their length."""
    start = 0
    while start + 16 <= len(values):  # sixteen at a time, with no early exit, are vectorised
        found = False
        for i in range(16):
            found |= values[start + i] <= limit
        if found:
            break
        start += 16
    while start < len(values) and values[start] > limit:
        start += 1
    return start
