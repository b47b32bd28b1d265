"""The exact search of one column of one node.

A sweep visits the column's splits in a fixed order: missing values right and then left, each
by rising threshold. It returns the least cost that it meets. Given a `target`, it stops at the
first split that costs no more, and records that split in the node.
"""

import numpy as np

from reweigh.engine.bounds import CHUNK, channels_of, price_lanes
from reweigh.engine.corners import EDGE, HIGH, LOW
from reweigh.engine.criteria import UNREACHABLE, is_weight, leaders, level_key, split_cost
from reweigh.engine.histogram import build
from reweigh.engine.jit import hot, inline, inner, lazy, unsigned
from reweigh.engine.matrix import value_at
from reweigh.engine.rows import (
    amount,
    extreme_value,
    has_channel,
    list_all,
    list_wanted,
    members_of,
    value_bins,
)
from reweigh.engine.sorting import sort_by_key
from reweigh.engine.state import LEFT, NONE, RIGHT, TIE, Work

NO_TARGET = -1.0


@lazy
@inner
def sweep(work: Work, share: int, slot: int, column: int, target: float) -> float:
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
def _sweep_bins(work: Work, share: int, slot: int, column: int, target: float) -> float:
    columns, search, node = work.columns, work.search, work.search.node[slot]
    first, stop = value_bins(work, column)
    bound, ceiling = search.bound[slot], search.ceiling[slot]
    wanted, keys = search.wanted[share, : stop - first + 1], search.listed_key[share]
    wanted[stop - first] = False  # missing values have no order
    from_bin, to_bin = stop, first
    for b in range(first, stop):
        wanted[b - first] = False
        if bound[b] <= ceiling and _has_rows(work, slot, b):
            wanted[b - first] = columns.bin_mixed[b]
            from_bin, to_bin = min(from_bin, b), b + 1
    n_listed = list_wanted(work, share, node, column, wanted)
    has_missing = columns.has_missing[column] and _has_rows(work, slot, stop)
    best = UNREACHABLE
    for way in range(1 + has_missing):
        missing = way if has_missing else NONE
        _clear(work, share)
        _add_bins(work, share, slot, stop, stop + way)
        summed, at = first, 0
        for b in range(from_bin, to_bin):
            if bound[b] > ceiling or not _has_rows(work, slot, b):
                continue
            _add_bins(work, share, slot, summed, b + 1 - wanted[b - first])
            summed = b + 1
            if wanted[b - first]:
                end = at
                while end < n_listed and keys[end] == b - first:
                    end += 1
                best = min(best, _sweep_rows(work, share, slot, column, at, end, missing, target))
                if best <= target:
                    return best
                at = end
            best = min(best, _cost(work, share, slot))
            if best <= target:
                above = b + 1
                while not _has_rows(work, slot, above):
                    above += 1
                low = extreme_value(work, node, column, b, -1)
                high = extreme_value(work, node, column, above, 1)
                _record(work, share, node, column, _threshold(low, high), missing)
                return best
    return best


@lazy
@inner
def _sweep_small_node(work: Work, share: int, slot: int, column: int, target: float) -> float:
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
    work: Work, share: int, slot: int, column: int, at: int, end: int, missing: int, target: float
) -> float:
    """Move listed rows `at:end` to the left one by one, trying the splits between them."""
    listed, matrix = work.search.listed[share, at:end], work.columns.matrix
    best, ceiling = UNREACHABLE, work.search.ceiling[slot]
    edge = work.search.lanes[share, EDGE]
    for i in range(len(listed)):
        if i % CHUNK == 0:
            _price_rows(work, share, slot, listed[i : i + CHUNK])
        _add_row(work, share, listed[i])
        if edge[i % CHUNK] > ceiling or i + 1 == len(listed):
            continue
        cost = _cost(work, share, slot)
        if cost < best:
            # Values are fetched only now, as they are rarely in the cache.
            low = value_at(matrix, listed[i], column)
            high = value_at(matrix, listed[i + 1], column)
            if low != high:
                best = cost
                if best <= target:
                    node = work.search.node[slot]
                    _record(work, share, node, column, _threshold(low, high), missing)
                    break
    return best


@inner
def _price_rows(work: Work, share: int, slot: int, rows: np.ndarray) -> None:
    """Put in lane EDGE the rough cost after each of the next rows, taken as bins of one value."""
    lanes, records, n_classes = work.search.lanes[share], work.rows.records, work.rows.n_classes
    for c, k in enumerate(channels_of(work, slot)):
        so_far, unit = work.search.left[share, k], work.rows.unit[k]
        low, high = lanes[LOW + 2 * c], lanes[HIGH + 2 * c]
        for i in range(len(rows)):
            if k < n_classes:
                so_far += amount(records[rows[i]].weight) * (records[rows[i]].label == k)
            else:
                so_far += work.rows.extra[rows[i], k - n_classes]
            low[i] = high[i] = so_far * unit
    price_lanes(work, share, slot, len(rows), False)


@lazy
@inner
def _sweep_levels(work: Work, share: int, slot: int, column: int, target: float) -> float:
    """Order the levels and try each cut, which is exact for two classes and least squares."""
    columns, node, unit = work.columns, work.search.node[slot], work.rows.unit
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    bins, keys = work.search.listed[share], work.search.listed_key[share]
    criterion, channels = work.options.criterion, channels_of(work, slot)
    best = UNREACHABLE
    for c in range(*leaders(criterion, len(channels))):
        count = 0
        for b in range(columns.first_bin[column], columns.first_bin[column + 1]):
            if _has_rows(work, slot, b):
                key = level_key(criterion, histogram, b, unit, channels, channels[c])
                bins[count], keys[count] = b, np.rint(key * 2.0**40)  # so that near ties are ties
                count += 1
        sort_by_key(keys, bins, count)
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
def _record(work: Work, share: int, node: int, column: int, threshold: float, missing: int) -> None:
    record = work.tree.nodes[node]
    record.column, record.threshold, record.missing = column, threshold, missing
    for k in range(work.tree.sums.shape[1]):
        work.tree.left_sums[node, k] = work.search.left[share, k]


@inner
def _cost(work: Work, share: int, slot: int) -> float:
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
def _has_rows(work: Work, slot: int, b: int) -> bool:
    histogram = work.search.histograms[work.tree.nodes[work.search.node[slot]].histogram]
    found = False
    for k in channels_of(work, slot):
        found |= histogram[k, b] != 0
    return found


@inline
def _clear(work: Work, share: int) -> None:
    for k in range(work.tree.sums.shape[1]):
        work.search.left[share, k] = 0


@hot
def _add_bins(work: Work, share: int, slot: int, first: int, stop: int) -> None:
    node = work.search.node[slot]
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    for k in range(len(histogram)):
        if has_channel(work, node, k):
            added = 0
            for b in range(unsigned(first), unsigned(stop)):
                added += histogram[k, b]
            work.search.left[share, k] += added


@inline
def _add_row(work: Work, share: int, row: int) -> None:
    record, left = work.rows.records[row], work.search.left[share]
    left[unsigned(record.label)] += amount(record.weight)
    for e in range(work.rows.extra.shape[1]):
        left[work.rows.n_classes + e] += work.rows.extra[row, e]
