"""Cutting columns into at most `max_bins` bins of about equal weight.

The bins depend on the values and their weights alone, and not on the order of the rows, on shards,
or on whether X is sparse. Of the three steps, shards can combine the results of the first two.

1. Some thousands of each column's distinct values are *sampled*, by a hash of the value. So is the
   last before each power of 2, which parts a far-off value from the others.
2. The *intervals* between those values are weighed. Zero and NaN each have their own.
3. Neighbouring intervals are packed into bins. A heavy value is left with a bin to itself, and
   no bin spans a wide gap.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from reweigh.engine.data.codes import BinnedData, BinRanges, code_cells, join
from reweigh.engine.data.hashing import uniform
from reweigh.engine.data.sorting import ColumnGroup, sort_columns
from reweigh.runtime.collective import Communicator
from reweigh.runtime.intrinsics import bits_of
from reweigh.runtime.jit import Array, inline, inner, kernel

_FEWEST_SAMPLED, _SAMPLED_PER_BIN = 4096, 8
_MOST_LEVELS = 1 << 16
_BINS_PER_GAP = 4  # so that most bins are still cut by weight
_BELOW_ZERO = -5e-324
_N_FIXED_ENDS = 4  # of intervals: just below 0, at 0, at infinity, and NaN


class _Sample(NamedTuple):
    """The distinct values of each column that are sampled at the column's rate, ascending."""

    rate: Array
    length: Array  # of each column's list
    values: Array


class _Intervals(NamedTuple):
    """Like `BinRanges`, but only `sizes` counts rows without weight. Empty ones have low > top."""

    length: Array  # of each column's list
    sizes: Array
    low: Array
    top: Array
    weight: Array


def bin_by_quantiles(
    X: Any, categorical: Array, weight: Array, max_bins: int, n_threads: int, comm: Communicator
) -> BinnedData:
    """Bin a matrix so that thresholds lie only between bins. An empty `weight` is all 1."""
    most = np.where(categorical, _MOST_LEVELS, _FEWEST_SAMPLED + _SAMPLED_PER_BIN * max_bins)
    limit = np.where(categorical, _MOST_LEVELS, max_bins)
    n_weighted = int(np.count_nonzero(weight)) if len(weight) else X.shape[0]
    total = float(weight.sum() if len(weight) else X.shape[0])

    def sample(group: ColumnGroup) -> _Sample:
        return _sample(group, weight, np.ones(len(group.starts) - 1), most[group.columns])

    def weigh(group: ColumnGroup, sampled: _Sample) -> _Intervals:
        count = sampled.length + _N_FIXED_ENDS
        found = _Intervals(count, np.zeros(count.sum(), np.int64), *np.zeros((3, count.sum())))
        _weigh(group, weight, n_weighted, total, sampled.values, found)
        return found

    def cut(group: ColumnGroup) -> BinRanges:
        return _pack(weigh(group, sample(group)), limit[group.columns])

    if comm.size == 1:
        columns, groups = sort_columns(X, cut, n_threads)
        ranges = join(groups)
    else:  # sorting twice needs no more memory, and is as quick as looking values up
        own = join(sort_columns(X, sample, n_threads)[1])
        whole = comm.allreduce(own, lambda one, other: _merge(one, other, most))
        columns, parts = sort_columns(X, lambda g: weigh(g, _part(whole, g.columns)), n_threads)
        local = join(parts)
        ranges = _pack(comm.allreduce(local, _add)._replace(sizes=local.sizes), limit)
    data = code_cells(columns, ranges._replace(low=ranges.top), categorical, n_threads)
    return replace(data, bin_edge=_edges(ranges))


def _sample(group: ColumnGroup, weight: Array, rate: Array, most: Array) -> _Sample:
    count, values = np.empty_like(most), np.empty(np.minimum(np.diff(group.starts), most + 1).sum())
    _sample_values(group, weight, most, _Sample(rate, count, values))
    return _Sample(rate, count, values[: count.sum()])


def _merge(first: _Sample, second: _Sample, most: Array) -> _Sample:
    column = np.concatenate([np.arange(len(most)).repeat(part.length) for part in (first, second)])
    values = np.concatenate([first.values, second.values])
    starts = np.append(0, (first.length + second.length).cumsum())
    both = ColumnGroup(0, values[np.lexsort((values, column))], np.empty(0, "u4"), starts)
    return _sample(both, np.empty(0), np.minimum(first.rate, second.rate), most)


def _part(whole: _Sample, columns: slice) -> _Sample:
    values = whole.values[whole.length[: columns.start].sum() : whole.length[: columns.stop].sum()]
    return _Sample(whole.rate[columns], whole.length[columns], values.copy())


def _add(first: _Intervals, second: _Intervals) -> _Intervals:
    low, top = np.minimum(first.low, second.low), np.maximum(first.top, second.top)
    return first._replace(low=low, top=top, weight=first.weight + second.weight)


def _pack(intervals: _Intervals, limit: Array) -> BinRanges:
    packed = _Intervals(*map(np.copy, intervals))
    _pack_in_place(packed, limit)
    return BinRanges(*packed[:-1]).trimmed()


def _edges(ranges: BinRanges) -> Array:
    """Give the threshold after each bin: infinity after a column's last value."""
    top, next_low = ranges.top, np.roll(ranges.low, -1)
    with np.errstate(invalid="ignore"):
        middle = top / 2 + next_low / 2
    edge = np.where((top <= middle) & (middle < next_low), middle, top)
    edge[ranges.n_bins.cumsum() - 1] = edge[np.isnan(next_low)] = np.inf
    return edge


@kernel
def _sample_values(group: ColumnGroup, weight: Array, most: Array, sample: _Sample) -> None:
    """Halve each column's rate until no more than `most` of its values are sampled."""
    (_, ascending, order, starts), (rate, count, out) = group, sample
    stop = 0
    for column in range(len(most)):
        first, previous = stop, np.nan
        for i in range(starts[column], starts[column + 1]):
            value = ascending[i] + 0.0  # the sum turns -0.0 into 0.0
            if value == previous or not abs(value) > 0 or (len(weight) and weight[order[i]] == 0):
                continue
            if stop > first and not _is_sampled(previous, value, rate[column]):
                stop -= 1
            out[stop], previous, stop = value, value, stop + 1
            while stop - first > most[column]:
                rate[column] /= 2
                end, stop = stop, first
                for at in range(first, end):
                    out[stop] = out[at]
                    stop += at == end - 1 or _is_sampled(out[at], out[at + 1], rate[column])
        count[column] = stop - first


@inline
def _is_sampled(value: float, following: float, rate: float) -> bool:
    bits = bits_of(value)  # the first 12 are the sign and the exponent
    return bits >> 52 != bits_of(following) >> 52 or uniform(bits, 0) < rate


@kernel
def _weigh(
    group: ColumnGroup, row_weight: Array, n_weighted: int, total: float, sampled: Array, out: Any
) -> None:
    """Describe in `out` the `_Intervals` that end at the sampled values and at the fixed ends."""
    (_, ascending, order, starts), (count, sizes, low, top, weight) = group, out
    first = taken = 0
    for column in range(len(count)):
        at, last, zero = starts[column], first + count[column] - 1, first
        n_unlisted, unlisted, n_fixed = n_weighted, total, 0
        for b in range(first, last + 1):
            end = (_BELOW_ZERO, 0.0, np.inf, np.nan)[n_fixed]
            if b - first - n_fixed < count[column] - _N_FIXED_ENDS and sampled[taken] <= end:
                end, taken = sampled[taken], taken + 1
            else:
                zero, n_fixed = b if end == 0 else zero, n_fixed + 1
            start = at
            while at < starts[column + 1] and (ascending[at] <= end or b == last):
                at += 1
            lowest, highest, n_rows, summed = start, at - 1, at - start, float(at - start)
            if len(row_weight):
                lowest, n_rows, summed = at, 0, 0.0
                for i in range(start, at):
                    if row_weight[order[i]]:
                        lowest, highest, n_rows = min(lowest, i), i, n_rows + 1
                        summed += row_weight[order[i]]
            sizes[b], low[b], top[b], weight[b] = at - start, np.inf, -np.inf, summed
            if n_rows:
                low[b], top[b] = ascending[lowest] + 0.0, ascending[highest] + 0.0
            n_unlisted, unlisted = n_unlisted - n_rows, unlisted - summed
        if n_unlisted:  # a sparse column's zeros
            low[zero], top[zero], weight[zero] = 0.0, 0.0, max(unlisted, 0.0)
        first = last + 1


@kernel
def _pack_in_place(intervals: _Intervals, limit: Array) -> None:
    """Turn each column's intervals into bins. A column has at least one."""
    count, sizes, low, top, weight = intervals
    first = b = 0
    for column in range(len(count)):
        stop, first_bin = first + count[column], b
        values = slice(first, stop - 1)
        capacity, wide = _bin_limits(weight[values], low[values], top[values], limit[column])
        held, size, least, greatest, is_empty = 0.0, 0, 0.0, 0.0, True
        for i in range(first, stop):
            own_size, own_low, own_top = sizes[i], low[i], top[i]
            if not own_low > own_top:
                is_closed = held + weight[i] > capacity or own_low - greatest > wide
                if i == stop - 1 or (is_closed and not is_empty):
                    sizes[b], low[b], top[b], b = size, least, greatest, b + 1
                    held, size, is_empty = 0.0, 0, True
                least, greatest = own_low if is_empty else least, own_top
                held, is_empty = held + weight[i], False
            size += own_size
        sizes[b], low[b], top[b], b = size, least, greatest, b + 1
        first, count[column] = stop, b - first_bin


@inner
def _bin_limits(weight: Array, low: Array, top: Array, limit: int) -> tuple[float, float]:
    """Give the most weight, and the widest gap, that each of at most `limit` bins may hold.

    A gap is wide if all the column's values would fit into it at their usual spacing.
    """
    total, n_filled, log_spacing, last = 0.0, 0, 0.0, 0.0
    for i in range(len(weight)):
        total, n_filled = total + weight[i], n_filled + (low[i] <= top[i])
    if n_filled <= limit:
        return -1.0, np.inf
    n_spaces = -1
    for i in range(len(weight)):
        if low[i] <= top[i]:
            log_spacing += math.log(min(top[i] - last, 1e300)) if n_spaces >= 0 else 0.0
            last, n_spaces = top[i], n_spaces + 1
    wide = n_spaces * math.exp(log_spacing / n_spaces)
    while _count_bins(weight, low, top, 2 * total, wide) > 1 + limit // _BINS_PER_GAP:
        wide *= 2
    too_little, enough = -27.0, 0.5  # logarithms of shares, so that no sum of weights ties with one
    for _ in range(14):
        middle = (too_little + enough) / 2
        n_bins = _count_bins(weight, low, top, total * math.exp(middle), wide)
        too_little, enough = (middle, enough) if n_bins > limit else (too_little, middle)
    return total * math.exp(enough), wide


@inner
def _count_bins(weight: Array, low: Array, top: Array, capacity: float, wide: float) -> int:
    held, last, n_bins = np.inf, 0.0, 0
    for i in range(len(weight)):
        if low[i] <= top[i]:
            opens = held + weight[i] > capacity or low[i] - last > wide
            held, last, n_bins = weight[i] + (0.0 if opens else held), top[i], n_bins + opens
    return n_bins
