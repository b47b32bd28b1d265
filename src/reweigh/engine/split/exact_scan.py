"""The exact search of one column of one node.

A sweep visits the column's splits in a fixed order: missing values right and then left, each
by rising threshold. It returns the least cost that it meets. Given a `target`, it stops at the
first split that costs no more, and records that split in the node.
"""

import numpy as np

from reweigh.engine.constants import NONE, TIE
from reweigh.engine.data.matrix import value_at
from reweigh.engine.data.sorting import sort_by_key
from reweigh.engine.split.criteria import UNREACHABLE, is_weight, leaders, level_key, split_cost
from reweigh.engine.split.histogram import build
from reweigh.engine.split.prune import (
    CHUNK,
    channels_of,
    first_at_most,
    has_rows,
    least_of,
    limits_sides,
    lower_ceiling,
)
from reweigh.engine.split.screen import price_rows
from reweigh.engine.split.sorted_rows import extreme_value, list_all, list_candidates
from reweigh.engine.workspace import (
    LEFT,
    RIGHT,
    Workspace,
    amount,
    has_channel,
    members_of,
    value_bins,
)
from reweigh.runtime.jit import hot, inline, inner, lazy

NO_TARGET = -1.0


@lazy
@inner
def sweep(work: Workspace, share: int, slot: int, column: int, target: float) -> float:
    """Search one column; splits that cost more than the ceiling may be passed over."""
    node = work.search.node[slot]
    binned = work.tree.nodes[node].binned
    if work.columns.categorical[column]:
        if not binned:
            build(work, share, node, column, column + 1)
        return _sweep_levels(work, share, slot, column, target)
    if binned:
        return _sweep_bins(work, share, slot, column, target)
    return _sweep_small_node(work, share, slot, column, target)


@inline
def _sweep_bins(work: Workspace, share: int, slot: int, column: int, target: float) -> float:
    columns, search, node = work.columns, work.search, work.search.node[slot]
    first, stop = value_bins(work, column)
    bins = search.candidates[share, : _find_candidates(work, share, slot, first, stop)]
    list_candidates(work, share, node, column, bins)
    stops, least = search.candidate_stop[share], search.candidate_cost[share]
    has_missing = columns.has_missing[column] and has_rows(work, slot, stop)
    best = UNREACHABLE
    for way in range(1 + has_missing):
        missing = way if has_missing else NONE
        _clear(work, share)
        _add_bins(work, share, slot, stop, stop + way)
        summed = first
        for c in range(len(bins)):
            b, at, cost = bins[c], stops[c - 1] if c else 0, UNREACHABLE
            if search.bound[slot, b] > search.ceiling[slot]:
                continue
            _add_bins(work, share, slot, summed, b + 1 - columns.bin_mixed[b])
            summed = b + 1
            if columns.bin_mixed[b]:
                cost = _sweep_rows(work, share, slot, column, at, stops[c], missing, target)
                if cost <= target:
                    return cost
            cost = min(cost, _cost(work, share, slot))
            if cost <= target:
                _record_edge(work, share, slot, column, b, missing)
                return cost
            least[c], best = min(least[c], cost), min(best, cost)
    for c in range(len(bins)):  # so that a second sweep goes straight to the best bin
        search.bound[slot, bins[c]] = least[c]
    return best


@hot
def _find_candidates(work: Workspace, share: int, slot: int, b: int, stop: int) -> int:
    """List the bins from `b` on that have rows and are not ruled out, and count them."""
    search, count = work.search, 0
    bound, ceiling = search.bound[slot], search.ceiling[slot]
    while b < stop:
        if bound[b] > ceiling:
            b += first_at_most(bound[b:stop], ceiling)
        else:
            search.candidates[share, count], search.candidate_cost[share, count] = b, UNREACHABLE
            b, count = b + 1, count + has_rows(work, slot, b)
    return count


@inline
def _record_edge(work: Workspace, share: int, slot: int, column: int, b: int, missing: int) -> None:
    node, above = work.search.node[slot], b + 1
    while not has_rows(work, slot, above):
        above += 1
    low = extreme_value(work, node, column, b, -1)
    high = extreme_value(work, node, column, above, 1)
    _record(work, share, node, column, _threshold(low, high), missing)


@lazy
@inner
def _sweep_small_node(work: Workspace, share: int, slot: int, column: int, target: float) -> float:
    node = work.search.node[slot]
    n_values, n_rows = list_all(work, share, node, column), len(members_of(work, node))
    has_missing = n_values < n_rows
    best = UNREACHABLE
    for way in range(1 + has_missing):
        _clear(work, share)
        for row in work.search.listed[share, n_values : n_rows if way else n_values]:
            _add_row(work, share, row)
        # Going on to the first missing value tries "missing or not".
        end = n_values + (has_missing and not way)
        missing = way if has_missing else NONE
        best = min(best, _sweep_rows(work, share, slot, column, 0, end, missing, target))
        if best <= target:
            break
    return best


@inner
def _sweep_rows(
    work: Workspace,
    share: int,
    slot: int,
    column: int,
    at: int,
    end: int,
    missing: int,
    target: float,
) -> float:
    """Move listed rows `at:end` to the left one by one, trying the splits between them."""
    search, matrix, node = work.search, work.columns.matrix, work.search.node[slot]
    best = UNREACHABLE
    for start in range(at, end, CHUNK):
        count, listed = min(CHUNK, end - start), search.listed[share, start:]
        rough = price_rows(work, share, slot, start, count)[: end - start - 1]
        if target == NO_TARGET:
            _try_cheapest(work, slot, column, listed, rough)
        added = 0
        i = first_at_most(rough, search.ceiling[slot])
        while i < len(rough):
            for row in listed[added : i + 1]:
                _add_row(work, share, row)
            added, cost = i + 1, _cost(work, share, slot)
            if cost < best:
                # Values are fetched only now, as they are rarely in the cache.
                low = value_at(matrix, listed[i], column)
                high = value_at(matrix, listed[i + 1], column)
                if low != high:
                    if cost <= target:
                        _record(work, share, node, column, _threshold(low, high), missing)
                        return cost
                    best = cost
                    lower_ceiling(work, slot, cost)
            i = added + first_at_most(rough[added:], search.ceiling[slot])
        for k in range(work.tree.sums.shape[1]):
            search.left[share, k] = search.after[share, k]
    return best


@inline
def _try_cheapest(
    work: Workspace, slot: int, column: int, rows: np.ndarray, rough: np.ndarray
) -> None:
    """Lower the ceiling to the cheapest split if it is allowed, to spare the way down to it."""
    least, matrix = least_of(rough), work.columns.matrix
    if 0 < least < work.search.ceiling[slot] and not limits_sides(work):
        i = first_at_most(rough, least)
        if value_at(matrix, rows[i], column) != value_at(matrix, rows[i + 1], column):
            lower_ceiling(work, slot, least)


@lazy
@inner
def _sweep_levels(work: Workspace, share: int, slot: int, column: int, target: float) -> float:
    """Order the levels and try each cut, which is exact for two classes and least squares."""
    columns, node, unit = work.columns, work.search.node[slot], work.rows.unit
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    bins, keys = work.search.listed[share], work.search.listed_key[share]
    criterion, channels = work.options.criterion, channels_of(work, slot)
    best = UNREACHABLE
    for c in range(*leaders(criterion, len(channels))):
        count = 0
        for b in range(columns.first_bin[column], columns.first_bin[column + 1]):
            if has_rows(work, slot, b):
                key = level_key(criterion, histogram, b, unit, channels, channels[c])
                bins[count], keys[count] = b, np.rint(key * 2.0**40)  # so that near ties are ties
                count += 1
        sort_by_key(keys, bins, count, work.search.lanes[share])
        _clear(work, share)
        for cut in range(count):
            _add_bins(work, share, slot, bins[cut], bins[cut] + 1)
            best = min(best, _cost(work, share, slot))
            if best <= target:
                sides, missing = work.tree.level_side[node], NONE
                for level in range(len(sides)):
                    sides[level] = NONE
                for i in range(count):
                    side = LEFT if i <= cut else RIGHT
                    if np.isnan(columns.bin_top[bins[i]]):
                        missing = side
                    else:
                        sides[int(columns.bin_top[bins[i]])] = side
                _record(work, share, node, column, np.nan, missing)
                return best
    return best


@inline
def _threshold(low: float, high: float) -> float:
    """Choose a value with `low <= value < high`; for a missing `high`, one above all values."""
    middle = low / 2 + high / 2
    if np.isnan(high):
        return np.inf
    return middle if low <= middle < high else low


@inner
def _record(
    work: Workspace, share: int, node: int, column: int, threshold: float, missing: int
) -> None:
    record = work.tree.nodes[node]
    record.column, record.threshold, record.missing = column, threshold, missing
    for k in range(work.tree.sums.shape[1]):
        work.tree.left_sums[node, k] = work.search.left[share, k]


@inner
def _cost(work: Workspace, share: int, slot: int) -> float:
    """Cost of the split that the sweep has reached, if both its sides are large enough."""
    node = work.search.node[slot]
    left, total = work.search.left[share], work.tree.sums[node]
    options, channels, unit = work.options, channels_of(work, slot), work.rows.unit
    on_left = on_right = 0.0
    for k in channels:
        if is_weight(options.criterion, k):
            on_left += left[k] * unit[k]
            on_right += (total[k] - left[k]) * unit[k]
    lighter, count = min(on_left, on_right), len(total) - 1
    if lighter == 0 or lighter < options.min_weight_fraction_leaf * (1 - TIE):
        return UNREACHABLE
    if 1 < options.min_samples_leaf > min(left[count], total[count] - left[count]):
        return UNREACHABLE
    unsplit = work.tree.nodes[node].unsplit
    return split_cost(options.criterion, left, total, unit, channels, unsplit)


@inline
def _clear(work: Workspace, share: int) -> None:
    for k in range(work.tree.sums.shape[1]):
        work.search.left[share, k] = 0


@hot
def _add_bins(work: Workspace, share: int, slot: int, first: int, stop: int) -> None:
    node = work.search.node[slot]
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    for k in range(len(histogram)):
        if has_channel(work, node, k):
            added = 0
            for b in range(first, stop):
                added += histogram[k, b]
            work.search.left[share, k] += added


@inline
def _add_row(work: Workspace, share: int, row: int) -> None:
    left = work.search.left[share]
    left[work.rows.label[row]] += amount(work.rows.weight[row])
    for e in range(work.rows.extra.shape[1]):
        left[work.rows.n_classes + e] += work.rows.extra[row, e]
