"""Cutting a node's bins into sub-bins, whose sums the shards can add up.

All the shards cut a bin at the same values, so their lists of sub-bins can be merged.
"""

from typing import NamedTuple

import numpy as np

from reweigh.engine.arrays import fill
from reweigh.engine.data.matrix import prefetch_cell, value_at
from reweigh.engine.data.sorting import in_float_order
from reweigh.engine.distributed.global_bins import first_above
from reweigh.engine.workspace import NodeSearch, add_row, holds
from reweigh.runtime.intrinsics import bits_of, prefetch
from reweigh.runtime.jit import hot, inline, kernel, signed, unsigned
from reweigh.runtime.threads import blocks, thread_map

# The lines of `SubBins.integers`: the bin that it was cut from, its place in that bin, an upper
# limit on the number of the node's rows in it, and then a line for each channel.
SOURCE, PLACE, SIZE, SUMS = range(4)
WHOLE = -(2**63)  # the place of a bin that is not cut; a part's is the ordinal of its first float
_CHUNK = 512  # rows
LOW, TOP = range(2)  # the lines of `SubBins.ends`


class SubBins(NamedTuple):
    """Ranges of values, by column and ascending, with what a node's rows in each add up to."""

    integers: np.ndarray  # (SUMS + channels, bins)
    ends: np.ndarray  # (2, bins) the least and the greatest value

    @classmethod
    def join(cls, *lists: "SubBins") -> "SubBins":
        """Lay bins end to end."""
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*lists, strict=True)))

    @classmethod
    def empty(cls, n_channels: int, capacity: int) -> "SubBins":
        """Allocate bins."""
        return cls(np.empty((SUMS + n_channels, capacity), np.int64), np.empty((2, capacity)))

    def first(self, count: int) -> "SubBins":
        """Copy the first bins."""
        return SubBins(self.integers[:, :count].copy(), self.ends[:, :count].copy())


def cut(search: NodeSearch, bins: SubBins, n_parts: int, n_threads: int) -> SubBins:
    """Sum this shard's rows of a node in up to `n_parts` parts of each bin.

    A bin with no more rows than that is cut into its values. Parts without rows are left out.
    """

    def cut_some(some: slice) -> SubBins:
        capacity = (some.stop - some.start) * n_parts
        out, out_ends = (
            np.empty((capacity, SUMS + len(search.sums)), np.int64),
            np.empty((capacity, 2)),
        )
        scratch = np.empty(_CHUNK, np.uint32), np.empty(_CHUNK)
        count = _cut(search, *bins, some.start, some.stop, n_parts, *scratch, out, out_ends)
        return SubBins(out[:count].T.copy(), out_ends[:count].T.copy())

    n_bins = bins.ends.shape[1]
    return SubBins.join(*thread_map(cut_some, blocks(n_bins, -(-n_bins // n_threads)), n_threads))


def add(first: SubBins, second: SubBins) -> SubBins:
    """Merge two lists in their order. SubBins with the same source and place become one."""
    both = SubBins.join(first, second)
    merged = SubBins.empty(len(both.integers) - SUMS, both.ends.shape[1])
    return merged.first(_add(*both, first.ends.shape[1], *merged))


@kernel
def _cut(
    search: NodeSearch,
    integers: np.ndarray,
    ends: np.ndarray,
    first: int,
    last: int,
    n_parts: int,
    listed: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    out_ends: np.ndarray,
) -> int:
    """Fill a line of `out` and of `out_ends` for each part, and count them."""
    data, rows, part = search.data, search.rows, -1
    matrix, order = data.matrix, data.order
    for b in range(first, last):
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
            for i in range(
                _fetch(search, column, order[at : min(at + _CHUNK, stop)], listed, values)
            ):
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
def _fetch(
    search: NodeSearch, column: int, order: np.ndarray, listed: np.ndarray, values: np.ndarray
) -> int:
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
def _add(
    integers: np.ndarray, ends: np.ndarray, middle: int, out: np.ndarray, out_ends: np.ndarray
) -> int:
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
def _precedes(one: np.ndarray, i: int, other: np.ndarray, j: int) -> bool:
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
