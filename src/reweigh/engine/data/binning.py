"""Binning: each column is sorted once, and cut into bins that never divide equal values.

These bins do not limit the thresholds, as they do in other histogram methods. The sorted order is
kept, so that the search can still try every threshold inside a bin. `quantiles` serves `max_bins`.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from reweigh.engine import NONE
from reweigh.engine.arrays import lower_bound
from reweigh.engine.data.codes import BinnedData, BinRanges, code_cells, join
from reweigh.engine.data.matrix import InputMatrix, value_at
from reweigh.engine.data.quantiles import bin_by_quantiles
from reweigh.engine.data.sorting import ColumnGroup, SortedColumns, sort_columns
from reweigh.runtime.collective import Communicator
from reweigh.runtime.jit import Array, inner, kernel

_MOST_BINS = 20_000  # keeps a bin's number within its column in 16 bits

# However many rows the shards have, a histogram holds about this many sums.
_SUMS, _FEWEST_SHARED_BINS, _MOST_SHARED_BINS = 1 << 16, 32, 1024


def bin_columns(
    X: Any,
    categorical: Array,
    weight: Array,
    max_bins: int,
    n_channels: int,
    n_threads: int,
    comm: Communicator,
    coarseness: float,
) -> tuple[BinnedData, BinRanges | None]:
    """Sort and bin a 2-D float array or a canonical CSR matrix. All shards get the same bins.

    A bin that is r rows from the nearer end of its column holds about `coarseness * sqrt(r)`
    rows, which makes its bound equally tight everywhere. That sets only the speed.
    For exact splits on shards, this also describes the bins as they are over all the rows.
    """
    if max_bins:
        return bin_by_quantiles(X, categorical, weight, max_bins, n_threads, comm), None
    wanted = min(max(_SUMS // (X.shape[1] * n_channels), _FEWEST_SHARED_BINS), _MOST_SHARED_BINS)
    span = math.pi * math.sqrt(X.shape[0])  # the number of bins times their coarseness
    coarseness = span / (2 * wanted) if comm.size > 1 else max(coarseness, span / _MOST_BINS)
    cut = partial(_cut, X.shape[0], not isinstance(X, np.ndarray), categorical, coarseness)
    columns, parts = sort_columns(X, cut, n_threads)
    if comm.size == 1:
        return code_cells(columns, join(parts), categorical, n_threads), None
    ranges = _agree_on_bins(columns, join(parts), categorical, wanted, comm)
    data = code_cells(columns, ranges, categorical, n_threads)
    return data, ranges._replace(sizes=comm.sum(ranges.sizes))


def _cut(
    n_rows: int, sparse: bool, categorical: Array, coarseness: float, group: ColumnGroup
) -> BinRanges:
    n_bins = np.empty(len(group.starts) - 1, np.int64)
    capacity = np.minimum(np.diff(group.starts) + 1, 1 << 16).sum()
    out = BinRanges(n_bins, np.empty(capacity, np.int64), *np.empty((2, capacity)))
    _cut_group(group, n_rows, sparse, categorical[group.columns], coarseness, out)
    return out.trimmed()


@kernel
def _cut_group(
    group: ColumnGroup, n_rows: int, sparse: bool, categorical: Array, coarseness: float, out: Any
) -> None:
    """Fill the `BinRanges` `out`; see `bin_columns`."""
    ascending, starts, (n_bins, sizes, low, top) = group.ascending, group.starts, out
    b = 0
    for column in range(len(n_bins)):
        first, at, stop = b, starts[column], starts[column + 1]
        present = stop
        while present > at and np.isnan(ascending[present - 1]):
            present -= 1
        distinct = 1
        for i in range(at + 1, present):
            distinct += ascending[i] != ascending[i - 1]
        few_values = categorical[column] or distinct * coarseness <= math.sqrt(present - at)
        zero = lower_bound(ascending, at, present, 0.0) if sparse else NONE
        while at < stop or at == zero:
            if at == zero:
                sizes[b], low[b], top[b], zero = 0, 0.0, 0.0, NONE
            elif at == present:
                sizes[b], low[b], top[b], at = stop - at, np.nan, np.nan, stop
            else:
                rank = at - starts[column] if at < zero or not sparse else stop - at
                size = coarseness * math.sqrt(rank * (1.0 - rank / n_rows))
                limit = zero if at < zero else present
                end = _end_of_bin(ascending, at, at + 1 + (0 if few_values else int(size)), limit)
                sizes[b], low[b], top[b], at = end - at, ascending[at], ascending[end - 1], end
            b += 1
        n_bins[column] = b - first


@inner
def _end_of_bin(ascending: Array, start: int, wanted: int, limit: int) -> int:
    """Move the wanted end of a bin off a run of equal values; a long run gets its own bin."""
    if wanted >= limit:
        return limit
    if ascending[wanted] != ascending[start]:
        return lower_bound(ascending, start, wanted, ascending[wanted])
    while wanted < limit and ascending[wanted] == ascending[start]:
        wanted += 1
    return wanted


def _agree_on_bins(
    local: SortedColumns, own: BinRanges, categorical: Array, wanted: int, comm: Communicator
) -> BinRanges:
    """Merge the shards' own bins, and count this shard's rows in the result."""
    column = np.repeat(np.arange(len(categorical)), own.n_bins)
    thin: Any = partial(_thin, categorical=categorical, wanted=wanted)
    column, top, _ = comm.allreduce((column, own.top, own.sizes), thin)
    starts = np.concatenate([[0], own.sizes.cumsum()])[np.concatenate([[0], own.n_bins.cumsum()])]
    out = BinRanges(np.bincount(column), np.empty_like(column), np.empty(len(top)), np.array(top))
    _count_rows(local.matrix, local.order, starts, column, out)
    return out._replace(low=np.minimum(comm.min(out.low), top))


def _thin(*both: tuple[Array, ...], categorical: Array, wanted: int) -> tuple[Array, ...]:
    """Merge two lists of bins, each a column, a top and a size, into about `wanted` a column."""
    column, top, size = map(np.concatenate, zip(*both, strict=True))
    order = np.lexsort((top, column))
    column, top, rank = column[order], top[order], size[order].cumsum()
    same = (column[1:] == column[:-1]) & ((top[1:] == top[:-1]) | np.isnan(top[:-1]))
    distinct = np.append(~same, True)
    column, top, rank = column[distinct], top[distinct], rank[distinct]
    last = np.append(column[1:] != column[:-1], True)
    before = np.append(0, rank[last])
    share = (rank - before[column]) / np.maximum(np.diff(before), 1)[column]
    # As on one machine, bins shrink towards the ends of a column.
    advance = np.diff(np.floor(np.arcsin(np.sqrt(share)) * (2 * wanted / math.pi)), prepend=0)
    apart = (advance > 1) | (top == 0) | np.isnan(top)  # these have a bin to themselves
    keep = (advance != 0) | last | apart | np.append(apart[1:], True)
    keep |= (categorical | (np.bincount(column) <= wanted))[column]
    return column[keep], top[keep], np.diff(rank[keep], prepend=0)


@kernel
def _count_rows(
    matrix: InputMatrix, order: Array, starts: Array, column: Array, out: BinRanges
) -> None:
    """Find how many of the sorted rows each bin has, and their least value."""
    at, (_, sizes, low, top) = 0, out
    for b in range(len(top)):
        end = starts[column[b] + 1]
        if not np.isnan(top[b]):
            end = first_above(matrix, order, at, end, column[b], top[b])
        sizes[b] = end - at
        low[b] = value_at(matrix, order[at], column[b]) if end > at else np.inf
        at = end


@inner
def first_above(
    matrix: InputMatrix, order: Array, start: int, stop: int, column: int, value: float
) -> int:
    """Find the first of the sorted rows `order[start:stop]` that is above a value, or missing."""
    while start < stop:
        middle = (start + stop) >> 1
        if value_at(matrix, order[middle], column) <= value:
            start = middle + 1
        else:
            stop = middle
    return start
