"""Bins that all the shards agree on, so that their histograms can be added up."""

import math
from functools import partial
from typing import Any

import numpy as np

from reweigh.engine.data.binning import BinnedData, BinRanges, code_cells, sort_and_cut
from reweigh.engine.data.matrix import InputMatrix, value_at
from reweigh.runtime.collective import Communicator
from reweigh.runtime.jit import inner, kernel

# However many rows there are, a histogram holds about this many sums.
_SUMS, _FEWEST_BINS, _MOST_BINS = 1 << 16, 32, 1024


def bin_together(
    X: Any, categorical: np.ndarray, n_channels: int, n_threads: int, comm: Communicator
) -> tuple[BinnedData, BinRanges]:
    """Bin this shard's columns. Also describe the bins as they are over all the shards."""
    wanted = min(max(_SUMS // (X.shape[1] * n_channels), _FEWEST_BINS), _MOST_BINS)
    coarseness = math.pi * math.sqrt(X.shape[0]) / (2 * wanted)
    local, own = sort_and_cut(X, categorical, coarseness, n_threads)
    column = np.repeat(np.arange(X.shape[1]), own.n_bins)
    thin: Any = partial(_thin, categorical=categorical, wanted=wanted)
    column, top, _ = comm.allreduce((column, own.top, own.sizes), thin)
    starts = np.concatenate([[0], own.sizes.cumsum()])[np.concatenate([[0], own.n_bins.cumsum()])]
    sizes, low = np.empty(len(top), np.int64), np.empty(len(top))
    _count_rows(local.matrix, local.order, starts, column, np.array(top), sizes, low)
    ranges = BinRanges(np.bincount(column), sizes, np.minimum(comm.min(low), top), np.array(top))
    data = code_cells(local, ranges, categorical, n_threads)
    return data, ranges._replace(sizes=comm.sum(sizes))


def _thin(
    *both: tuple[np.ndarray, ...], categorical: np.ndarray, wanted: int
) -> tuple[np.ndarray, ...]:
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
    matrix: InputMatrix,
    order: np.ndarray,
    starts: np.ndarray,
    column: np.ndarray,
    top: np.ndarray,
    sizes: np.ndarray,
    low: np.ndarray,
) -> None:
    """Find how many of the sorted rows each bin has, and their least value."""
    at = 0
    for b in range(len(top)):
        end = starts[column[b] + 1]
        if not np.isnan(top[b]):
            end = first_above(matrix, order, at, end, column[b], top[b])
        sizes[b] = end - at
        low[b] = value_at(matrix, order[at], column[b]) if end > at else np.inf
        at = end


@inner
def first_above(
    matrix: InputMatrix, order: np.ndarray, start: int, stop: int, column: int, value: float
) -> int:
    """Find the first of the sorted rows `order[start:stop]` that is above a value, or missing."""
    while start < stop:
        middle = (start + stop) >> 1
        if value_at(matrix, order[middle], column) <= value:
            start = middle + 1
        else:
            stop = middle
    return start
