"""Binning: each column is sorted once, and cut into bins that never divide equal values.

These bins do not limit the thresholds, as they do in other histogram methods. The sorted order is
kept, so that the search can still try every threshold inside a bin. `quantiles` serves `max_bins`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from threading import get_ident
from typing import Any, NamedTuple, TypeVar

import numpy as np

from reweigh.engine.arrays import lower_bound
from reweigh.engine.constants import NONE
from reweigh.engine.data.matrix import InputMatrix, prefetch_cell, stored, value_at
from reweigh.engine.data.sorting import sort_lines, sort_values
from reweigh.runtime.intrinsics import AHEAD
from reweigh.runtime.jit import inline, inner, kernel
from reweigh.runtime.kernel_struct import KernelStruct
from reweigh.runtime.threads import blocks, thread_map

_MOST_BINS = 20_000  # keeps a bin's number within its column in 16 bits
_MOST_POSITIONS = 2**32 - 1  # they are kept in 32 bits
_CELLS_PER_TASK = 1 << 16
_NO_EDGES = np.empty(0)

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class BinnedData(KernelStruct):
    """The training matrix, binned. Bins are numbered across all columns.

    A column's bins ascend by value; if it has missing values they fill one last bin. A sparse
    column has one bin for all its zeros, whose rows are not listed.

    With `max_bins`, trees are grown as if every value were its bin's top. Each threshold is then
    moved to a bin's edge.
    """

    matrix: InputMatrix
    categorical: np.ndarray  # (columns,) bool; such a column has a bin for each level
    first_bin: np.ndarray  # (columns + 1,)
    zero_bin: np.ndarray  # (columns,) the bin of the zeros; valid only if sparse
    order: np.ndarray  # uint32 rows, by column and then by value
    bin_start: np.ndarray  # (bins + 1,) where each bin's rows begin in `order`
    bin_top: np.ndarray  # (bins,) greatest value; NaN for missing values
    bin_edge: np.ndarray  # (bins,) the threshold after it; empty without `max_bins`
    bin_multivalued: np.ndarray  # (bins,) whether it holds more than one value
    bin_opens: np.ndarray  # (bins,) whether it is its column's first
    bin_column: np.ndarray  # (bins,)
    has_missing: np.ndarray  # (columns,)
    column_codes: np.ndarray  # (columns, rows) uint16 bin within the column; dense only
    entry_bin: np.ndarray  # (entries,) uint32; sparse only


class BinRanges(NamedTuple):
    """The values that each bin spans. All but the first array have an item for each bin."""

    n_bins: np.ndarray  # of each column
    sizes: np.ndarray  # rows listed
    low: np.ndarray  # least value
    top: np.ndarray  # greatest value


class SortedColumns(NamedTuple):
    """A matrix whose columns are sorted, but whose cells do not yet know their bins."""

    matrix: InputMatrix
    order: np.ndarray  # as in `BinnedData`
    entries: np.ndarray  # of a sparse matrix, in that order


class ColumnGroup(NamedTuple):
    """Some sorted columns, end to end. Of a sparse matrix, only the stored values are listed."""

    columns: slice
    ascending: np.ndarray  # the values, with NaN last in each column
    order: np.ndarray  # their rows
    starts: np.ndarray  # where each column begins, and where the last ends


def bin_columns(X: Any, categorical: np.ndarray, n_threads: int, coarseness: float) -> BinnedData:
    """Sort and bin a 2-D float array or a canonical CSR matrix."""
    return code_cells(*sort_and_cut(X, categorical, coarseness, n_threads), categorical, n_threads)


def sort_and_cut(
    X: Any, categorical: np.ndarray, coarseness: float, n_threads: int
) -> tuple[SortedColumns, BinRanges]:
    """Sort each column, and cut it.

    A bin that is r rows from the nearer end of its column holds about `coarseness * sqrt(r)`
    rows, which makes its bound equally tight everywhere. That sets only the speed.
    """
    coarseness = max(coarseness, math.pi * math.sqrt(X.shape[0]) / _MOST_BINS)
    cut = partial(_cut, X.shape[0], not isinstance(X, np.ndarray), categorical, coarseness)
    columns, groups = sort_columns(X, cut, n_threads)
    return columns, join(groups)


def sort_columns(
    X: Any, describe: Callable[[ColumnGroup], T], n_threads: int
) -> tuple[SortedColumns, list[T]]:
    """Sort the columns in groups, and describe each group while its sorted values are at hand."""
    if max(X.shape[0], getattr(X, "nnz", 0)) > _MOST_POSITIONS:
        raise ValueError(
            f"One process can fit at most {_MOST_POSITIONS:,} rows, or stored values of a sparse "
            "matrix. Spread them over workers with reweigh.dask."
        )
    if isinstance(X, np.ndarray):
        return _sort_dense(X, describe, n_threads)
    if not X.data.all():
        X = X.copy()
        X.eliminate_zeros()
    return _sort_sparse(X, describe, n_threads)


def join(groups: list[T]) -> T:
    """Lay named tuples of arrays end to end."""
    return type(groups[0])(*map(np.concatenate, zip(*groups, strict=True)))


def code_cells(
    columns: SortedColumns,
    ranges: BinRanges,
    categorical: np.ndarray,
    n_threads: int,
    edges: np.ndarray = _NO_EDGES,
) -> BinnedData:
    """Give each cell its *code*: the number of its bin within its column."""
    matrix, order, entries = columns
    first_bin = np.concatenate([[0], ranges.n_bins.cumsum()])
    n_negative = np.add.reduceat(ranges.top < 0, first_bin[:-1], dtype=np.int64)
    dense_shape = (0, 0) if matrix.sparse else (matrix.n_columns, matrix.n_rows)
    data = BinnedData(
        matrix=matrix,
        categorical=categorical,
        first_bin=first_bin,
        zero_bin=first_bin[:-1] + np.minimum(n_negative, ranges.n_bins - 1),
        order=order,
        bin_start=np.concatenate([[0], ranges.sizes.cumsum()]),
        bin_top=ranges.top,
        bin_edge=edges,
        bin_multivalued=ranges.low < ranges.top,
        bin_opens=np.zeros(len(ranges.top), np.uint8),
        bin_column=np.repeat(np.arange(len(categorical), dtype=np.int32), ranges.n_bins),
        has_missing=np.isnan(ranges.top[first_bin[1:] - 1]),
        column_codes=np.empty(dense_shape, np.uint16),
        entry_bin=np.empty(len(entries), np.uint32),
    )
    data.bin_opens[first_bin[:-1]] = 1
    if matrix.sparse:
        parts = blocks(len(ranges.top), 1 + len(ranges.top) // (4 * n_threads))
        thread_map(
            lambda part: _code_entries(data, entries, part.start, part.stop), parts, n_threads
        )
    elif matrix.n_rows:
        parts = blocks(matrix.n_columns, 1 + 4 * _CELLS_PER_TASK // matrix.n_rows)
        thread_map(lambda part: _code_columns(data, part.start, part.stop), parts, n_threads)
    return data


@inline
def value_bins(data: BinnedData, column: int) -> tuple[int, int]:
    """Give the range of a column's bins, without the one for missing values."""
    return data.first_bin[column], data.first_bin[column + 1] - data.has_missing[column]


@inner
def value_of(data: BinnedData, row: int, column: int) -> float:
    """Read a cell as the search sees it. With `max_bins`, only a dense matrix is ever read."""
    if len(data.bin_edge):
        return data.bin_top[data.first_bin[column] + data.column_codes[column, row]]
    return value_at(data.matrix, row, column)


def _sort_dense(
    X: np.ndarray, describe: Callable[[ColumnGroup], T], n_threads: int
) -> tuple[SortedColumns, list[T]]:
    n_rows, n_columns = X.shape
    order = np.empty((n_columns, n_rows), np.uint32)
    # Several columns are copied in one pass over the rows, if that leaves each thread some groups.
    group_size = max(1 + _CELLS_PER_TASK // n_rows, min(4, n_columns // (4 * n_threads)))
    matrix, group_size = InputMatrix.of(X), min(n_columns, group_size)

    @cache  # fresh memory for each group would cost as much as sorting it
    def scratch(thread: int) -> np.ndarray:
        return np.empty((2, group_size, n_rows))

    def sort_group(group: slice) -> T:
        values, ascending = scratch(get_ident())[:, : group.stop - group.start]
        _copy_columns(matrix, group.start, values)
        sort_lines(values, order[group], ascending)
        starts = np.arange(len(ascending) + 1) * n_rows
        return describe(ColumnGroup(group, ascending.ravel(), order[group].ravel(), starts))

    groups = thread_map(sort_group, blocks(n_columns, group_size), n_threads)
    return SortedColumns(matrix, order.ravel(), np.empty(0, np.uint32)), groups


def _sort_sparse(
    X: Any, describe: Callable[[ColumnGroup], T], n_threads: int
) -> tuple[SortedColumns, list[T]]:
    from scipy.sparse import csr_array

    by_column = csr_array((np.arange(X.nnz, dtype=np.uint32), X.indices, X.indptr), X.shape).tocsc()
    entries, order = by_column.data, by_column.indices.astype(np.uint32)
    starts = by_column.indptr.astype(np.int64)

    def sort_group(group: slice) -> T:
        own = starts[group.start : group.stop + 1] - starts[group.start]
        part = slice(starts[group.start], starts[group.stop])
        by_value, ascending = sort_values(X.data[entries[part]])
        column = np.arange(len(own) - 1, dtype=np.uint16).repeat(np.diff(own))
        regrouped = column[by_value].argsort(kind="stable")  # a counting sort, for 16 bits
        moves = by_value[regrouped]
        entries[part], order[part] = entries[part][moves], order[part][moves]
        return describe(ColumnGroup(group, ascending[regrouped], order[part], own))

    # With each column counted as a cell, no group has more columns than 16 bits can number.
    task = (starts[:-1] + np.arange(X.shape[1])) // _CELLS_PER_TASK
    ends = [0, *(np.flatnonzero(np.diff(task)) + 1).tolist(), X.shape[1]]
    groups = thread_map(sort_group, list(map(slice, ends, ends[1:])), n_threads)
    return SortedColumns(InputMatrix.of(X), order, entries), groups


def _cut(
    n_rows: int, sparse: bool, categorical: np.ndarray, coarseness: float, group: ColumnGroup
) -> BinRanges:
    categorical, ascending, starts = categorical[group.columns], group.ascending, group.starts
    n_bins = np.empty(len(categorical), np.int64)
    capacity = np.minimum(np.diff(starts) + 1, 1 << 16).sum()
    parts = np.empty(capacity, np.int64), np.empty(capacity), np.empty(capacity)
    _cut_columns(ascending, starts, n_rows, sparse, categorical, coarseness, n_bins, *parts)
    return BinRanges(n_bins, *(part[: n_bins.sum()].copy() for part in parts))


@kernel
def _copy_columns(matrix: InputMatrix, first: int, out: np.ndarray) -> None:
    for start in range(0, matrix.n_rows, 2 * AHEAD):
        for line in range(len(out)):
            for row in range(start, min(start + 2 * AHEAD, matrix.n_rows)):
                prefetch_cell(matrix, row + 2 * AHEAD, first + line)
                out[line, row] = stored(matrix, row, first + line)


@kernel
def _cut_columns(
    ascending: np.ndarray,
    starts: np.ndarray,
    n_rows: int,
    sparse: bool,
    categorical: np.ndarray,
    coarseness: float,
    n_bins: np.ndarray,
    sizes: np.ndarray,
    low: np.ndarray,
    top: np.ndarray,
) -> None:
    """Cut each of the columns `ascending[starts[j] : starts[j + 1]]`; see `sort_and_cut`."""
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
def _end_of_bin(ascending: np.ndarray, start: int, wanted: int, limit: int) -> int:
    """Move the wanted end of a bin off a run of equal values; a long run gets its own bin."""
    if wanted >= limit:
        return limit
    if ascending[wanted] != ascending[start]:
        return lower_bound(ascending, start, wanted, ascending[wanted])
    while wanted < limit and ascending[wanted] == ascending[start]:
        wanted += 1
    return wanted


@kernel
def _code_columns(data: BinnedData, start: int, stop: int) -> None:
    for column in range(start, stop):
        codes, first = data.column_codes[column], data.first_bin[column]
        for b in range(first, data.first_bin[column + 1]):
            for row in data.order[data.bin_start[b] : data.bin_start[b + 1]]:
                codes[row] = b - first


@kernel
def _code_entries(data: BinnedData, entries: np.ndarray, start: int, stop: int) -> None:
    for b in range(start, stop):
        for entry in entries[data.bin_start[b] : data.bin_start[b + 1]]:
            data.entry_bin[entry] = b
