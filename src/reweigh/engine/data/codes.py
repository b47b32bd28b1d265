"""The binned matrix: each cell's *code* by column and, for a dense matrix, also by row.

Histograms are summed from the codes by row. Each instruction in that loop costs a tenth of its
time, so a cell holds the very place to add to. For that to fit in 16 bits, and the sums in the
cache, the columns are taken in *strips*.
"""

from typing import Any, NamedTuple

import numpy as np

from reweigh.engine.data.matrix import InputMatrix, value_at
from reweigh.engine.data.sorting import SortedColumns
from reweigh.runtime.crew import Crew, row_pass
from reweigh.runtime.jit import Array, inline, inner, kernel
from reweigh.runtime.kernel_struct import KernelStruct
from reweigh.runtime.threads import blocks, thread_map

SUMS_IN_STRIP = 1 << 16
_CODES_PER_TASK = 1 << 18


class BinnedData(KernelStruct):
    """The training matrix, binned. Bins are numbered across all columns.

    A column's bins ascend by value; if it has missing values they fill one last bin. A sparse
    column has one bin for all its zeros, whose rows are not listed.

    With `max_bins`, trees are grown as if every value were its bin's top. Each threshold is then
    moved to a bin's edge.
    """

    matrix: InputMatrix
    categorical: Array  # (columns,) bool; such a column has a bin for each level
    first_bin: Array  # (columns + 1,)
    zero_bin: Array  # (columns,) the bin of the zeros; valid only if sparse
    order: Array  # uint32 rows, by column and then by value
    bin_start: Array  # (bins + 1,) where each bin's rows begin in `order`
    bin_top: Array  # (bins,) greatest value; NaN for missing values
    bin_edge: Array  # (bins,) the threshold after it; empty without `max_bins`
    bin_multivalued: Array  # (bins,) whether it holds more than one value
    bin_opens: Array  # (bins,) whether it is its column's first
    bin_column: Array  # (bins,)
    has_missing: Array  # (columns,)
    column_codes: Array  # (columns, rows) uint16 bin within the column; dense only
    entry_bin: Array  # (entries,) uint32; sparse only


class BinRanges(NamedTuple):
    """The values that each bin spans. All but the first array have an item for each bin."""

    n_bins: Array  # of each column
    sizes: Array  # rows listed
    low: Array  # least value
    top: Array  # greatest value

    def trimmed(self) -> "BinRanges":
        """Copy the bins out of arrays that have room to spare."""
        return BinRanges(self.n_bins, *(part[: self.n_bins.sum()].copy() for part in self[1:]))


def join(groups: list[Any]) -> Any:
    """Lay named tuples of arrays end to end."""
    return type(groups[0])(*map(np.concatenate, zip(*groups, strict=True)))


def code_cells(
    columns: SortedColumns, ranges: BinRanges, categorical: Array, n_threads: int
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
        bin_edge=np.empty(0),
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
        thread_map(lambda b: _code_entries(data, entries, b.start, b.stop), parts, n_threads)
    elif matrix.n_rows:
        parts = blocks(matrix.n_columns, 1 + _CODES_PER_TASK // matrix.n_rows)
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


@kernel
def _code_columns(data: BinnedData, start: int, stop: int) -> None:
    for column in range(start, stop):
        write_codes(data, column, data.column_codes[column])


@inline
def write_codes(data: BinnedData, column: int, codes: Array) -> None:
    """Write the code of each row that a column lists."""
    first = data.first_bin[column]
    for b in range(first, data.first_bin[column + 1]):
        for row in data.order[data.bin_start[b] : data.bin_start[b + 1]]:
            codes[row] = b - first


@kernel
def _code_entries(data: BinnedData, entries: Array, start: int, stop: int) -> None:
    for b in range(start, stop):
        for entry in entries[data.bin_start[b] : data.bin_start[b + 1]]:
            data.entry_bin[entry] = b


class Strips(KernelStruct):
    """Where each cell's bin lies in its strip. Each bin takes `1 << shift` places."""

    shift: int  # 1 or 2 where two or four channels are summed side by side, in *lanes*
    start: Array  # the first column of each strip, and then the number of columns
    places: Array  # (rows, columns) uint16


def cut_strips(data: BinnedData, n_classes: int, n_channels: int, crew: Crew) -> Strips:
    """Lay out a table for these channels. A sparse one needs nothing."""
    first_bin, most_bins = data.first_bin, int(np.diff(data.first_bin).max())
    shift = 1 if n_channels == 2 else 2
    # Lanes pay only if a row adds to most of the channels.
    has_lanes = n_classes == 0 or 1 < n_classes < n_channels <= 4
    shift *= has_lanes and most_bins << shift <= SUMS_IN_STRIP and not data.matrix.sparse
    most = SUMS_IN_STRIP // (1 << shift if shift else n_channels)
    most = min(most, first_bin[-1] // (1 + first_bin[-1] // (most + 1)) + most_bins)  # equal strips
    start = [0]
    while start[-1] < data.matrix.n_columns:
        end = first_bin.searchsorted(first_bin[start[-1]] + most, "right") - 1
        start.append(max(end, start[-1] + 1))
    strips = Strips(shift, np.array(start), np.empty(data.column_codes.shape[::-1], np.uint16))
    _transpose(crew, strips.places, data, strips.start, shift)
    return strips


@row_pass
def _transpose(
    start: int, stop: int, sums: Array, places: Array, data: BinnedData, starts: Array, shift: int
) -> None:
    """Take a few rows at a time, so that they stay in the cache."""
    for begin in range(start, stop, 128):
        for strip in range(len(starts) - 1):
            first = data.first_bin[starts[strip]]
            for column in range(starts[strip], starts[strip + 1]):
                codes, offset = data.column_codes[column], data.first_bin[column] - first
                for row in range(begin, min(begin + 128, stop)):
                    places[row, column] = (offset + codes[row]) << shift
