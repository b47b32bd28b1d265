"""The quick pass over a histogram that rules out nearly every bin."""

import numpy as np

from reweigh.engine.constants import TIE
from reweigh.engine.split.box_bounds import BOUND, BOUND_ERROR, EDGE, HIGH, LOW, bound_costs
from reweigh.engine.split.criteria import UNREACHABLE, is_weight
from reweigh.engine.workspace import Workspace
from reweigh.runtime.intrinsics import bits_of, from_bits
from reweigh.runtime.jit import hot, inline, inner, lazy
from reweigh.runtime.simd import WIDTH, load, running_sum, store, where

CHUNK = 512  # whole columns are taken about this many bins at a time, to stay in the cache


@inline
def channels_of(work: Workspace, slot: int) -> np.ndarray:
    """List the channels that the criterion reads, in one of the two nodes being searched."""
    return work.search.channels[slot, : work.search.n_channels[slot]]


@inline
def has_rows(work: Workspace, slot: int, b: int) -> bool:
    """Say whether one of the two nodes being searched has rows in a bin."""
    histogram = work.search.histograms[work.tree.nodes[work.search.node[slot]].histogram]
    found = False
    for k in channels_of(work, slot):
        found |= histogram[k, b] != 0
    return found


@inline
def limits_sides(work: Workspace) -> bool:
    """Say whether a split may be forbidden for leaving one side too small."""
    return work.options.min_samples_leaf > 1 or work.options.min_weight_fraction_leaf > 0


@inner
def lower_ceiling(work: Workspace, slot: int, cost: float) -> None:
    """Rule out all that costs more than some split does.

    Threads may race here: whichever value stays is a true ceiling, so only speed can suffer.
    """
    ceiling = cost * (1 + TIE) + 2 * BOUND_ERROR * work.tree.nodes[work.search.node[slot]].scale
    if ceiling < work.search.ceiling[slot]:
        work.search.ceiling[slot] = ceiling


@inner
def price_lanes(work: Workspace, share: int, slot: int, count: int, mixed: bool) -> None:
    """Fill a share's EDGE and BOUND lanes from the sums in its others."""
    node = work.search.node[slot]
    bound_costs(
        work.options.criterion,
        work.search.lanes[share],
        count,
        work.tree.sums[node],
        work.rows.unit,
        channels_of(work, slot),
        work.tree.nodes[node].unsplit,
        mixed,
    )


@hot
def bound_bins(work: Workspace, share: int, slot: int, start: int, stop: int) -> float:
    """Fill `search.bound` for columns `start:stop`; return the least cost at a bin's edge."""
    columns, search = work.columns, work.search
    lanes, least, n_columns = search.lanes[share], UNREACHABLE, columns.matrix.n_columns
    while start < stop:
        first, allowed = columns.first_bin[start], search.allowed[slot, start]
        end = columns.bin_column[min(first + CHUNK, columns.first_bin[stop] - 1)] + 1
        for j in range(start + 1, end if work.options.max_features < n_columns else start):
            if search.allowed[slot, j] != allowed:
                end = j
                break
        bound = search.bound[slot, first : columns.first_bin[end]]
        has_missing = has_categories = has_mixed = False
        for b in range(first, columns.first_bin[end]):
            has_mixed |= columns.bin_mixed[b]
        for j in range(start, end):
            has_missing |= columns.has_missing[j]
            has_categories |= columns.categorical[j]
        if not allowed:
            _rule_out(bound)
        for missing_left in range(1 + has_missing if allowed else 0):
            _fill_lanes(work, share, slot, start, end, missing_left)
            price_lanes(work, share, slot, len(bound), has_mixed)
            if has_categories:
                _pass_categories(work, lanes, start, end)
            if limits_sides(work):
                _drop_small_sides(work, share, slot, start, end, missing_left)
            least = min(least, _collect(lanes, bound, missing_left))
        start = end
    return least


@inner
def _accumulate(
    work: Workspace, share: int, slot: int, channel: int, start: int, stop: int, missing_left: int
) -> None:
    """Fill `search.running` with one channel's sum from each column's first bin to every bin."""
    columns, node = work.columns, work.search.node[slot]
    first, last = columns.first_bin[start], columns.first_bin[stop]
    sums = work.search.histograms[work.tree.nodes[node].histogram, channel, first:last]
    opens, running = columns.bin_opens[first:last], work.search.running[share]
    total = so_far = work.tree.sums[node, channel]  # every column sums to this
    in_vectors = len(sums) // WIDTH * WIDTH
    for b in range(0, in_vectors, WIDTH):
        steps = where(load(opens[b:]) > 0, load(sums[b:]) - total, load(sums[b:]))
        store(running[b:], running_sum(steps) + so_far)
        so_far = running[b + WIDTH - 1]
    for b in range(in_vectors, len(sums)):
        so_far += sums[b] - total * opens[b]
        running[b] = so_far
    if missing_left:
        _add_missing(work, sums, running, start, stop)


@lazy
@hot
def _add_missing(
    work: Workspace, sums: np.ndarray, running: np.ndarray, start: int, stop: int
) -> None:
    columns, first = work.columns, work.columns.first_bin[start]
    for j in range(start, stop):
        if columns.has_missing[j]:
            missing = columns.first_bin[j + 1] - 1 - first
            for b in range(columns.first_bin[j] - first, missing):
                running[b] += sums[missing]


@hot
def _fill_lanes(
    work: Workspace, share: int, slot: int, start: int, stop: int, missing_left: int
) -> None:
    first, last = work.columns.first_bin[start], work.columns.first_bin[stop]
    histogram = work.search.histograms[work.tree.nodes[work.search.node[slot]].histogram]
    lanes, mixed = work.search.lanes[share], work.columns.bin_mixed[first:last]
    for c, k in enumerate(channels_of(work, slot)):
        _accumulate(work, share, slot, k, start, stop, missing_left)
        running, sums, unit = (
            work.search.running[share],
            histogram[k, first:last],
            work.rows.unit[k],
        )
        low, high = lanes[LOW + 2 * c], lanes[HIGH + 2 * c]
        for b in range(len(sums)):
            low[b] = (running[b] - sums[b] * mixed[b]) * unit
            high[b] = running[b] * unit


@lazy
@inner
def _pass_categories(work: Workspace, lanes: np.ndarray, start: int, stop: int) -> None:
    """Levels have no order, so bounds rule out nothing among them."""
    columns = work.columns
    first = columns.first_bin[start]
    for j in range(start, stop):
        if columns.categorical[j]:
            for b in range(columns.first_bin[j] - first, columns.first_bin[j + 1] - first):
                lanes[EDGE, b], lanes[BOUND, b] = UNREACHABLE, 0.0


@lazy
@hot
def _rule_out(costs: np.ndarray) -> None:
    for i in range(len(costs)):
        costs[i] = UNREACHABLE


@lazy
@inner
def _drop_small_sides(
    work: Workspace, share: int, slot: int, start: int, stop: int, missing_left: int
) -> None:
    """Disregard the edges that would leave a side too few rows or too little weight."""
    options, lanes, node = work.options, work.search.lanes[share], work.search.node[slot]
    total, counts = work.tree.sums[node], work.search.running[share]
    _accumulate(work, share, slot, len(total) - 1, start, stop, missing_left)
    for b in range(work.columns.first_bin[stop] - work.columns.first_bin[start]):
        if 1 < options.min_samples_leaf > min(counts[b], total[len(total) - 1] - counts[b]):
            lanes[EDGE, b] = UNREACHABLE
        if options.min_weight_fraction_leaf:
            left = 0.0
            for c, k in enumerate(channels_of(work, slot)):
                left += lanes[HIGH + 2 * c, b] * is_weight(options.criterion, k)
            if min(left, work.tree.nodes[node].weight - left) < options.min_weight_fraction_leaf:
                lanes[EDGE, b] = UNREACHABLE


@hot
def _collect(lanes: np.ndarray, bound: np.ndarray, again: int) -> float:
    for b in range(len(bound)):
        bound[b] = min(lanes[BOUND, b], bound[b] if again else UNREACHABLE)
    return least_of(lanes[EDGE, : len(bound)])


@hot
def least_of(costs: np.ndarray) -> float:
    """Give the least cost, or 0 if that is less. Compared as integers, they are vectorised."""
    least = bits_of(UNREACHABLE)
    for i in range(len(costs)):
        least = min(least, bits_of(costs[i]))
    return from_bits(max(least, 0))


@hot
def first_at_most(values: np.ndarray, limit: float) -> int:
    """Find the first of `values` that is at most `limit`, or their length."""
    start = 0
    while start + 16 <= len(values):  # no early exit within a block: vectorised
        found = False
        for i in range(16):
            found |= values[start + i] <= limit
        if found:
            break
        start += 16
    while start < len(values) and values[start] > limit:
        start += 1
    return start
