"""Finding a node's exact split when its rows are on several shards.

No shard can walk through a bin, since it has only some of the rows. So each bin that may hold the
best split is cut into sub-bins, whose sums the shards add up, until every such bin has one value.
The ordinary search then needs no rows. All the shards cut a bin at the same values.
"""

from typing import NamedTuple

import numpy as np

from reweigh.engine import NONE
from reweigh.engine.allocate import Sizes, allocate, measure, new_scratch
from reweigh.engine.arrays import copy, fill
from reweigh.engine.data.binning import first_above
from reweigh.engine.data.codes import BinnedData, BinRanges, code_cells
from reweigh.engine.data.matrix import InputMatrix, prefetch_cell, value_at
from reweigh.engine.data.sorting import SortedColumns, in_float_order
from reweigh.engine.split.splitter import bound_columns, choose, prepare, scan_columns
from reweigh.engine.workspace import (
    NodeSearch,
    ThreadScratch,
    TreeBuffers,
    add_row,
    has_channel,
    has_rows,
    histogram_of,
    holds,
)
from reweigh.runtime.intrinsics import bits_of, prefetch
from reweigh.runtime.jit import Array, hot, inline, kernel, signed, unsigned
from reweigh.runtime.threads import blocks, thread_map

# The lines of `SubBins.integers`: the bin that it was cut from, its place in that bin, an upper
# limit on the number of the node's rows in it, and then a line for each channel.
SOURCE, PLACE, SIZE, SUMS = range(4)
WHOLE = -(2**63)  # the place of a bin that is not cut; a part's is the ordinal of its first float
_CHUNK = 512  # rows
LOW, TOP = range(2)  # the lines of `SubBins.ends`

# Bins are cut into about as many parts as take half the bytes of a histogram.
_BINS_PER_PART, _FEWEST_PARTS, _MOST_PARTS = 8, 16, 256
_MOST_BINS_AT_ONCE = 4096


class SubBins(NamedTuple):
    """Ranges of values, by column and ascending, with what a node's rows in each add up to."""

    integers: Array  # (SUMS + channels, bins)
    ends: Array  # (2, bins) the least and the greatest value

    @classmethod
    def join(cls, *lists: "SubBins") -> "SubBins":
        """Lay bins end to end."""
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*lists, strict=True)))

    @classmethod
    def empty(cls, n_channels: int, capacity: int) -> "SubBins":
        """Allocate bins."""
        return cls(np.empty((SUMS + n_channels, capacity), np.int64), np.empty((2, capacity)))

    def take(self, which: slice | Array) -> "SubBins":
        """Copy some bins."""
        return SubBins(self.integers[:, which].copy(), self.ends[:, which].copy())


def add_bins(first: SubBins, second: SubBins) -> SubBins:
    """Merge two lists in their order. Bins with the same source and place become one."""
    both = SubBins.join(first, second)
    merged = SubBins.empty(len(both.integers) - SUMS, both.ends.shape[1])
    return merged.take(slice(_add(*both, first.ends.shape[1], *merged)))


@kernel
def _cut(search: NodeSearch, bins: SubBins, n_parts: int, scratch: tuple, parts: tuple) -> int:
    """Describe the parts as `SubBins` would, but with a line for each, and count them."""
    (integers, ends), (listed, values), (out, out_ends) = bins, scratch, parts
    data, rows, part = search.data, search.rows, -1
    matrix, order = data.matrix, data.order
    for b in range(ends.shape[1]):
        source, low, top = integers[SOURCE, b], ends[LOW, b], ends[TOP, b]
        column = data.bin_column[source]
        start, stop = data.bin_start[source], data.bin_start[source + 1]
        if integers[PLACE, b] != WHOLE:
            below = np.nextafter(low, -np.inf)
            start = first_above(matrix, order, start, stop, column, below) if below < low else start
            stop = first_above(matrix, order, start, stop, column, top)
        width = unsigned(1)
        if integers[SIZE, b] > n_parts:
            width += _floats_between(low, top) // unsigned(n_parts)
        begins, started = unsigned(0), False
        for at in range(start, stop, _CHUNK):
            chunk = order[at : min(at + _CHUNK, stop)]
            for i in range(_fetch(search, column, chunk, listed, values)):
                offset = _floats_between(low, values[i])
                if not started or offset - begins >= width:
                    part, begins, started = part + 1, offset - offset % width, True
                    fill(out[part], 0)
                    out[part, SOURCE], out[part, PLACE] = source, _ordinal(low) + signed(begins)
                    out_ends[part, LOW] = values[i]
                out_ends[part, TOP] = values[i]
                out[part, SIZE] += 1
                add_row(rows, listed[i], out[part, SUMS:])
    return part + 1


@hot
def _fetch(search: NodeSearch, column: int, order: Array, listed: Array, values: Array) -> int:
    """List the node's among some rows, with their values, and count them.

    The loops are short and have no branches, so that many reads from memory overlap.
    """
    rows, matrix, count = search.rows, search.data.matrix, 0
    for row in order:
        prefetch(search.partition.tag, row)
    for row in order:
        listed[count] = row
        count += holds(search, row)
    for row in listed[:count]:
        prefetch_cell(matrix, row, column)
        prefetch(rows.weight, row)
        prefetch(rows.label, row)
        prefetch(rows.extra, (row, 0))
    for i in range(count):
        values[i] = value_at(matrix, listed[i], column)
    return count


@kernel
def _add(integers: Array, ends: Array, middle: int, out: Array, out_ends: Array) -> int:
    """Merge the bins before `middle` with those after, and count the result."""
    i, j, at, n_bins = 0, middle, -1, ends.shape[1]
    for _ in range(n_bins):
        takes_second = i == middle or (j < n_bins and _precedes(integers, j, integers, i))
        b = j if takes_second else i
        i, j = i + (not takes_second), j + takes_second
        if at < 0 or _precedes(out, at, integers, b):
            at += 1
            for line in range(len(out)):
                out[line, at] = integers[line, b]
            out_ends[LOW, at], out_ends[TOP, at] = ends[LOW, b], ends[TOP, b]
        else:
            for line in range(SIZE, len(out)):
                out[line, at] += integers[line, b]
            out_ends[LOW, at] = min(out_ends[LOW, at], ends[LOW, b])
            out_ends[TOP, at] = max(out_ends[TOP, at], ends[TOP, b])
    return at + 1


@inline
def _precedes(one: Array, i: int, other: Array, j: int) -> bool:
    if one[SOURCE, i] != other[SOURCE, j]:
        return one[SOURCE, i] < other[SOURCE, j]
    return one[PLACE, i] < other[PLACE, j]


@inline
def _floats_between(low: float, high: float) -> int:
    """Count the floats in a range. Cutting by this count isolates any value in a few passes."""
    return unsigned(_ordinal(high)) - unsigned(_ordinal(low))


@inline
def _ordinal(value: float) -> int:
    return in_float_order(bits_of(value + 0.0))  # the sum turns -0.0 into 0.0


class BinRefiner:
    """Runs the ordinary search on sub-bins, in a `NodeSearch` of its own that is like `local`."""

    def __init__(self, local: NodeSearch, sizes: Sizes, ranges: BinRanges) -> None:
        self._local, self._sizes = local, sizes
        integers = [np.arange(sizes["bins"]), np.full(sizes["bins"], WHOLE), ranges.sizes]
        self._whole = SubBins(np.array(integers), np.array([ranges.low, ranges.top]))
        self._allocate(sizes["bins"])

    def begin(self, search: NodeSearch) -> tuple[SubBins, SubBins]:
        """Divide the bins of a node that has just been bounded, as `try_to_settle` does."""
        return self._divide(search, self._whole)

    def try_to_settle(
        self, tree: TreeBuffers, node: int, bins: SubBins
    ) -> tuple[SubBins, SubBins] | None:
        """Record the node's best split in the tree, if the bins are fine enough.

        If not, give the bins to keep, with those that are ruled out merged, and the bins to cut.
        """
        if bins.ends.shape[1] > self._out.ends.shape[1]:
            self._allocate(2 * bins.ends.shape[1])
        search = self._search
        _load(search.data, search.histograms[0], self._local.data.bin_column, *bins)
        if _settle(search, self._scratch, tree, node, bins.ends.shape[1]):
            return None
        return self._divide(search, bins)

    def _divide(self, search: NodeSearch, bins: SubBins) -> tuple[SubBins, SubBins]:
        bins = self._out.take(slice(_condense(search, *bins, *self._out)))
        (multivalued,) = (bins.ends[LOW] < bins.ends[TOP]).nonzero()
        likeliest = search.bound[multivalued].argsort(kind="stable")[:_MOST_BINS_AT_ONCE]
        to_cut = np.zeros(bins.ends.shape[1], bool)
        to_cut[multivalued[likeliest]] = True
        return bins.take(~to_cut), bins.take(to_cut)

    def cut(self, search: NodeSearch, bins: SubBins) -> SubBins:
        """Sum this shard's rows of a node in the parts of some bins, leaving out empty parts.

        A bin with no more rows than parts is cut into its values.
        """
        n_bins, n_threads = bins.ends.shape[1], self._sizes["threads"]
        affordable = self._sizes["bins"] // _BINS_PER_PART // n_bins
        n_parts = min(max(affordable, _FEWEST_PARTS), _MOST_PARTS)

        def cut_some(some: slice) -> SubBins:
            most = (some.stop - some.start) * n_parts
            parts = np.empty((most, SUMS + len(search.sums)), np.int64), np.empty((most, 2))
            scratch = np.empty(_CHUNK, np.uint32), np.empty(_CHUNK)
            count = _cut(search, bins.take(some), n_parts, scratch, parts)
            return SubBins(*(array[:count].T.copy() for array in parts))

        tasks = blocks(n_bins, -(-n_bins // n_threads))
        return SubBins.join(*thread_map(cut_some, tasks, n_threads))

    def _allocate(self, n_bins: int) -> None:
        local, n_channels, n_columns = self._local, self._sizes["channels"], self._sizes["columns"]
        counts = np.ones(n_columns, np.int64)
        counts[0] += n_bins - n_columns  # any one column may have nearly all of them
        ranges = BinRanges(counts, np.zeros(n_bins, np.int64), np.zeros(n_bins), np.zeros(n_bins))
        no_rows = np.empty(0, np.uint32)
        columns = SortedColumns(InputMatrix.of(np.empty((0, n_columns))), no_rows, no_rows)
        data = code_cells(columns, ranges, local.data.categorical, 1)
        sizes = measure(local.options, data, n_channels, 1, 1)
        sizes["levels"] = self._sizes["levels"]
        histograms = np.empty((1, n_channels, n_bins), np.int64)
        given = local.options, data, local.rows, local.partition, local.strips, histograms
        self._search, self._scratch = allocate(NodeSearch, sizes, *given), new_scratch(sizes, 0)
        self._out = SubBins.empty(n_channels, n_bins)


@kernel
def _load(
    data: BinnedData, histogram: Array, source_column: Array, integers: Array, ends: Array
) -> None:
    """Make sub-bins the bins of `data`, and their sums its histogram."""
    n_bins = ends.shape[1]
    for k in range(len(histogram)):
        copy(integers[SUMS + k], histogram[k, :n_bins])
    for b in range(n_bins):
        data.bin_top[b], data.bin_multivalued[b] = ends[TOP, b], ends[LOW, b] < ends[TOP, b]
    for b in range(n_bins):
        data.bin_column[b] = column = source_column[integers[SOURCE, b]]
        data.bin_opens[b], data.first_bin[column + 1] = 0, b + 1
    for column in range(len(data.categorical)):
        data.bin_opens[data.first_bin[column]] = 1
        data.has_missing[column] = np.isnan(ends[TOP, data.first_bin[column + 1] - 1])


@kernel
def _settle(
    search: NodeSearch, scratch: ThreadScratch, tree: TreeBuffers, node: int, n_bins: int
) -> bool:
    """Choose the node's split, unless a bin of several values may hold it. Say which."""
    multivalued = search.data.bin_multivalued[:n_bins]
    prepare(search, tree, node, True)
    search.node[0].histogram = 0  # this search has only one
    bound_columns(search, scratch, 0, len(search.cost))
    for b in range(n_bins):
        if search.bound[b] <= search.ceiling[0] and multivalued[b] and has_rows(search, b):
            return False
    fill(multivalued, False)
    scan_columns(search, scratch, 0, len(search.cost))
    choose(search, scratch, tree)
    return True


@kernel
def _condense(search: NodeSearch, integers: Array, ends: Array, out: Array, out_ends: Array) -> int:
    """Drop the empty bins, merge each run that is ruled out, and count what is left.

    Bounds move with their bins. Of a run, only the least value is kept, since the best threshold
    may lie just below it. That value is then one of the node's own: a bin of several values next
    to the best threshold is never ruled out.
    """
    bound, histogram, at, run_column = search.bound, histogram_of(search), -1, NONE
    for b in range(ends.shape[1]):
        stays = bound[b] <= search.ceiling[0] or np.isnan(ends[TOP, b])
        if stays or search.data.bin_column[b] != run_column:
            if not has_rows(search, b):
                continue
            at, run_column = at + 1, NONE if stays else search.data.bin_column[b]
            for line in range(len(out)):
                out[line, at] = integers[line, b] if line < SUMS else 0
            out_ends[LOW, at], out_ends[TOP, at] = ends[LOW, b], ends[TOP if stays else LOW, b]
            bound[at] = bound[b]
        for k in range(len(histogram)):
            if has_channel(search.options, search.sums, k):
                out[SUMS + k, at] += histogram[k, b]
    return at + 1
