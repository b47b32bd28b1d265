"""The exact search of one column of one node.

A scan visits the column's splits in a fixed order: missing values right and then left, each by
rising threshold. It returns the least cost that it meets. The winning column is scanned again,
and stops at the first split that costs at most `stop_at`. That split is then in `search.node`,
and the sums left of it are in `scratch.left`.
"""

import numpy as np

from reweigh.engine import NONE, TIE
from reweigh.engine.arrays import copy, fill
from reweigh.engine.data.codes import value_bins, value_of
from reweigh.engine.data.sorting import sort_by_key
from reweigh.engine.split.criteria import UNREACHABLE, is_weight, level_key, orderings, split_cost
from reweigh.engine.split.histogram import Update, add_rows, clear
from reweigh.engine.split.monotone import is_allowed, last_with_values
from reweigh.engine.split.prune import CHUNK, first_at_most, lower_ceiling
from reweigh.engine.split.sorted_rows import extreme_value, list_all, list_bins, screen_rows
from reweigh.engine.workspace import (
    LEFT,
    RIGHT,
    NodeSearch,
    ThreadScratch,
    add_row,
    channels_of,
    has_channel,
    has_rows,
    histogram_of,
    indices_of,
)
from reweigh.runtime.jit import Array, hot, inline, inner, lazy

_MOST_WORK = 1 << 19  # orderings of a column's levels, times the sums that each of them reads


@lazy
@inner
def scan_column(search: NodeSearch, scratch: ThreadScratch, column: int, stop_at: float) -> float:
    """Search one column; splits that cost more than the ceiling may be passed over."""
    if search.data.categorical[column]:
        return _scan_levels(search, scratch, column, stop_at)
    if search.node[0].binned:
        return _scan_bins(search, scratch, column, stop_at)
    return _scan_small_node(search, scratch, column, stop_at)


@inline
def _scan_bins(search: NodeSearch, scratch: ThreadScratch, column: int, stop_at: float) -> float:
    data, left, least = search.data, scratch.left, scratch.bin_cost
    first, stop = value_bins(data, column)
    bins = scratch.bins[: _find_candidates(search, scratch, first, stop)]
    list_bins(search, scratch, column, bins)
    has_missing, best = data.has_missing[column] and has_rows(search, stop), UNREACHABLE
    is_constrained = has_missing and len(search.options.monotonic) > 0
    free = last_with_values(search, column) if is_constrained else NONE
    for side in range(1 + has_missing):
        missing, summed = side if has_missing else NONE, first
        fill(left[: len(search.sums)], 0)
        _add_bins(search, left, stop, stop + (side == LEFT))
        for c in range(len(bins)):
            b, at, cost = bins[c], scratch.bin_stop[c - 1] if c else 0, UNREACHABLE
            if search.bound[b] > search.ceiling[0]:
                continue
            _add_bins(search, left, summed, b + 1 - data.bin_multivalued[b])
            summed = b + 1
            if data.bin_multivalued[b]:
                cost = _scan_rows(search, scratch, column, at, scratch.bin_stop[c], stop_at)
            if cost > stop_at and (b == free or is_allowed(search, left, column)):
                cost = min(cost, _cost(search, left))
                if cost <= stop_at:
                    search.node[0].threshold = _threshold_after(search, column, b)
            if cost <= stop_at:
                search.node[0].missing = missing
                return cost
            least[c], best = min(least[c], cost), min(best, cost)
    for c in range(len(bins)):  # so that a second scan goes straight to the best bin
        search.bound[bins[c]] = least[c]
    return best


@hot
def _find_candidates(search: NodeSearch, scratch: ThreadScratch, b: int, stop: int) -> int:
    """List the bins from `b` on that have rows and are not ruled out, and count them."""
    bound, ceiling, count = search.bound, search.ceiling[0], 0
    while b < stop:
        if bound[b] > ceiling:
            b += first_at_most(bound[b:stop], ceiling)
        else:
            scratch.bins[count], scratch.bin_cost[count] = b, UNREACHABLE
            b, count = b + 1, count + has_rows(search, b)
    return count


@lazy
@inner
def _scan_small_node(
    search: NodeSearch, scratch: ThreadScratch, column: int, stop_at: float
) -> float:
    n_values, n_rows = list_all(search, scratch, column), search.node[0].stop - search.node[0].start
    has_missing, best = n_values < n_rows, UNREACHABLE
    for side in range(1 + has_missing):
        fill(scratch.left[: len(search.sums)], 0)
        for row in scratch.sorted_rows[n_values : n_rows if side == LEFT else n_values]:
            add_row(search.rows, row, scratch.left)
        # Going on to the first missing value tries the split of the missing from all the others.
        end = n_values + (has_missing and side == RIGHT)
        best = min(best, _scan_rows(search, scratch, column, 0, end, stop_at))
        if best <= stop_at:
            search.node[0].missing = side if has_missing else NONE
            break
    return best


@inner
def _scan_rows(
    search: NodeSearch, scratch: ThreadScratch, column: int, at: int, end: int, stop_at: float
) -> float:
    """Move the sorted rows `at:end` to the left one by one, trying the splits between them."""
    best = UNREACHABLE
    for start in range(at, end, CHUNK):
        listed, added = scratch.sorted_rows[start:], 0
        screen_rows(search, scratch, listed[: min(CHUNK, end - start)])
        rough = scratch.boxes.edge[: min(CHUNK, end - start - 1)]
        i = first_at_most(rough, search.ceiling[0])
        while i < len(rough):
            for row in listed[added : i + 1]:
                add_row(search.rows, row, scratch.left)
            added, cost = i + 1, _cost(search, scratch.left)
            if cost < best:
                # Values are fetched only now, as they are rarely in the cache.
                low = value_of(search.data, listed[i], column)
                high = value_of(search.data, listed[i + 1], column)
                if low != high and (np.isnan(high) or is_allowed(search, scratch.left, column)):
                    if cost <= stop_at:
                        search.node[0].threshold = _threshold(low, high)
                        return cost
                    best = cost
                    lower_ceiling(search, cost)
            i = added + first_at_most(rough[added:], search.ceiling[0])
        copy(scratch.next_left, scratch.left[: len(search.sums)])
    return best


@lazy
@inner
def _scan_levels(search: NodeSearch, scratch: ThreadScratch, column: int, stop_at: float) -> float:
    """Order the levels and try each cut, which is exact for two classes and least squares."""
    data, histogram, bins, keys = search.data, histogram_of(search), scratch.bins, scratch.bin_key
    node = search.node[0]
    if not node.binned:
        indices, no_change = indices_of(search.partition, node), search.rows.change[:0]
        clear(search, histogram, column, column + 1)
        add_rows(search, scratch, histogram, Update(indices, no_change, 1), column, column + 1)
    criterion, channels, best = search.options.criterion, channels_of(search), UNREACHABLE
    n_sums = len(channels) * (data.first_bin[column + 1] - data.first_bin[column])
    most = max(_MOST_WORK // n_sums, 1)
    for c in range(*orderings(criterion, len(channels))):
        if len(channels) > max(most, 2) and _rank(search, c) >= most:  # the heaviest classes do
            continue
        count = 0
        for b in range(data.first_bin[column], data.first_bin[column + 1]):
            if has_rows(search, b):
                key = level_key(criterion, histogram, b, search.rows.unit, channels, channels[c])
                bins[count], keys[count] = b, np.rint(key * 2.0**40)  # so that near ties are ties
                count += 1
        sort_by_key(keys, bins, count, scratch.sorting)
        fill(scratch.left, 0)
        penalty = search.options.level_penalty * max(count - 2, 0) * node.impurity / node.cover
        for cut in range(count):
            _add_bins(search, scratch.left, bins[cut], bins[cut] + 1)
            best = min(best, _cost(search, scratch.left) + penalty)
            if best <= stop_at:
                node.threshold, node.missing, node.penalty = np.nan, NONE, penalty
                fill(search.level_side, NONE)
                for i in range(count):
                    side, level = LEFT if i <= cut else RIGHT, data.bin_top[bins[i]]
                    if np.isnan(level):
                        node.missing = side
                    else:
                        search.level_side[int(level)] = side
                return best
    return best


@lazy
@hot
def _rank(search: NodeSearch, c: int) -> int:
    """Count the node's channels that are heavier than its c-th, or as heavy and before it."""
    sums, unit, own, rank = search.sums, search.rows.unit, search.channels[c], 0
    weight = abs(sums[own]) * unit[own]
    for k in channels_of(search):
        rank += abs(sums[k]) * unit[k] > weight * (1 - TIE if k < own else 1 + TIE)
    return rank


@inline
def _threshold_after(search: NodeSearch, column: int, b: int) -> float:
    above = b + 1
    while not has_rows(search, above):
        above += 1
    return _threshold(extreme_value(search, column, b, -1), extreme_value(search, column, above, 1))


@inline
def _threshold(low: float, high: float) -> float:
    """Choose a value with `low <= value < high`; for a missing `high`, one above all values."""
    middle = low / 2 + high / 2
    if np.isnan(high):
        return np.inf
    return middle if low <= middle < high else low


@inner
def _cost(search: NodeSearch, left: Array) -> float:
    """Give the exact cost of the split with these sums on its left, if neither side is small."""
    options, total, unit = search.options, search.sums, search.rows.unit
    channels, on_left, on_right = channels_of(search), 0.0, 0.0
    for k in channels:
        if is_weight(options.criterion, k):
            on_left += left[k] * unit[k]
            on_right += (total[k] - left[k]) * unit[k]
    lighter, row_count = min(on_left, on_right), len(total) - 1
    if lighter == 0 or lighter < options.min_weight_fraction_leaf * (1 - TIE):
        return UNREACHABLE
    if 1 < options.min_samples_leaf > min(left[row_count], total[row_count] - left[row_count]):
        return UNREACHABLE
    return split_cost(options.criterion, left, total, unit, channels, search.node[0].unsplit)


@hot
def _add_bins(search: NodeSearch, left: Array, first: int, stop: int) -> None:
    histogram = histogram_of(search)
    for k in range(len(histogram)):
        if has_channel(search.options, search.sums, k):
            added = 0
            for b in range(first, stop):
                added += histogram[k, b]
            left[k] += added
