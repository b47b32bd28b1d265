"""Adding rows to a histogram: a node's sum in each channel and bin. It takes most of a fit's time.

Each function works on the columns `start:stop`, so threads can fill one histogram together.
"""

import numpy as np

from reweigh.engine.arrays import fill, lower_bound
from reweigh.engine.data.strips import Strips
from reweigh.engine.workspace import (
    SUMMED,
    NodeSearch,
    ThreadScratch,
    WeightedRows,
    amount,
    has_channel,
)
from reweigh.runtime.intrinsics import AHEAD, add_items, prefetch
from reweigh.runtime.jit import hot, inline, inner, lazy, signed


@hot
def clear(search: NodeSearch, histogram: np.ndarray, start: int, stop: int) -> None:
    """Set to 0 the channels that a node uses."""
    first, last = search.data.first_bin[start], search.data.first_bin[stop]
    for k in range(len(histogram)):
        if has_channel(search.options, search.sums, k):
            fill(histogram[k, first:last], 0)


@lazy
@inner
def add_rows(
    search: NodeSearch,
    scratch: ThreadScratch,
    histogram: np.ndarray,
    indices: np.ndarray,
    change: np.ndarray,
    sign: int,
    start: int,
    stop: int,
) -> None:
    """Add `sign` times some rows or, unless `change` is empty, just their changes of weight."""
    strips, first_bin = search.strips, search.data.first_bin
    if not len(indices):
        return
    if search.data.matrix.sparse:
        _add_sparse(search, scratch, histogram, indices, change, sign, start, stop)
        return
    scratch.tally[SUMMED] += len(indices) * (stop - start)
    in_lanes = strips.shift > 0 and not len(change)
    in_lanes &= len(indices) * (stop - start) > 2 * (first_bin[stop] - first_bin[start])
    strip = lower_bound(strips.start, 0, len(strips.start), start + 1) - 1
    while start < stop:
        first, end = first_bin[strips.start[strip]], min(strips.start[strip + 1], stop)
        if in_lanes:
            _add_in_lanes(search, scratch.lanes, histogram, indices, sign, first, start, end)
        else:
            _add_singly(search, histogram, indices, change, sign, first, start, end)
        start, strip = end, strip + 1


@hot
def _add_singly(
    search: NodeSearch,
    histogram: np.ndarray,
    indices: np.ndarray,
    change: np.ndarray,
    sign: int,
    first: int,
    start: int,
    stop: int,
) -> None:
    """Add to one channel at a time. `first` is the first bin of the strip."""
    rows, strips = search.rows, search.strips
    for term in range(_count_terms(rows, change)):
        for i in range(len(indices)):
            _prefetch_row(rows, strips, indices, i, not len(change), start, stop)
            channel, added = _term(rows, indices, change, i, term)
            places, added = strips.places[indices[i]], sign * added
            if strips.shift:
                for j in range(start, stop):
                    histogram[channel, first + (places[j] >> strips.shift)] += added
            else:
                for j in range(start, stop):
                    histogram[channel, first + places[j]] += added


@lazy
@hot
def _add_in_lanes(
    search: NodeSearch,
    lanes: np.ndarray,
    histogram: np.ndarray,
    indices: np.ndarray,
    sign: int,
    first: int,
    start: int,
    stop: int,
) -> None:
    """Sum a few channels side by side, so that one SIMD instruction adds a row to a bin."""
    first_bin, width = search.data.first_bin, 1 << search.strips.shift
    for k in range(0, len(histogram), 4):
        if width == 2:
            _fill_two_lanes(search.rows, search.strips, lanes, indices, start, stop)
        else:
            _fill_four_lanes(search.rows, search.strips, lanes, indices, k, start, stop)
        for begin in range(first_bin[start], first_bin[stop], 512):  # these stay in the cache
            end = min(begin + 512, first_bin[stop])
            own = lanes[width * (begin - first) : width * (end - first)]
            for lane in range(min(width, len(histogram) - k)):
                sums = histogram[k + lane, begin:end]
                for b in range(len(sums)):
                    sums[b] += sign * own[width * b + lane]
            fill(own, 0)


@lazy
@hot
def _fill_two_lanes(
    rows: WeightedRows,
    strips: Strips,
    lanes: np.ndarray,
    indices: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(len(indices)):
        _prefetch_row(rows, strips, indices, i, True, start, stop)
        places, extra = strips.places[indices[i]], rows.extra[indices[i]]
        two = extra[0], extra[1]
        for j in range(start, stop):
            add_items(lanes, places[j], two)


@lazy
@hot
def _fill_four_lanes(
    rows: WeightedRows,
    strips: Strips,
    lanes: np.ndarray,
    indices: np.ndarray,
    k: int,
    start: int,
    stop: int,
) -> None:
    """Sum the channels from `k` on. A lane beyond the last channel is never read."""
    last = len(rows.total) - 1
    second, third, fourth = min(k + 1, last), min(k + 2, last), min(k + 3, last)
    for i in range(len(indices)):
        _prefetch_row(rows, strips, indices, i, True, start, stop)
        row, places = indices[i], strips.places[indices[i]]
        if rows.n_classes:  # two or three, and then the count of rows
            own, label = amount(rows.weight[row]), rows.label[row]
            four = own * (label == 0), own * (label == 1), own * (label == 2) + (last == 2), 1
        else:
            extra = rows.extra[row]
            four = extra[k], extra[second], extra[third], extra[fourth]
        for j in range(start, stop):
            add_items(lanes, places[j], four)


@inline
def _prefetch_row(
    rows: WeightedRows,
    strips: Strips,
    indices: np.ndarray,
    i: int,
    with_weight: bool,
    start: int,
    stop: int,
) -> None:
    row = indices[min(i + AHEAD, len(indices) - 1)]
    if not rows.n_classes:
        prefetch(rows.extra, (row, 0))
        prefetch(rows.extra, (row, rows.extra.shape[1] - 1))
    else:
        prefetch(rows.label, row)
        if with_weight:
            prefetch(rows.weight, row)
    prefetch(strips.places, (row, start))
    prefetch(strips.places, (row, (start + stop) >> 1))
    prefetch(strips.places, (row, stop - 1))


@lazy
@hot
def _add_sparse(
    search: NodeSearch,
    scratch: ThreadScratch,
    histogram: np.ndarray,
    indices: np.ndarray,
    change: np.ndarray,
    sign: int,
    start: int,
    stop: int,
) -> None:
    """Add each row to every column's zero bin, and move it from there for each entry it stores."""
    data, matrix = search.data, search.data.matrix
    fill(scratch.added, 0)
    for i in range(len(indices)):
        later = matrix.row_start[indices[min(i + AHEAD, len(indices) - 1)]]
        prefetch(matrix.entry_column, later)
        prefetch(data.entry_bin, later)
        end = matrix.row_start[indices[i] + 1]
        first_entry = lower_bound(matrix.entry_column, matrix.row_start[indices[i]], end, start)
        for term in range(_count_terms(search.rows, change)):
            channel, added = _term(search.rows, indices, change, i, term)
            sums, entry, added = histogram[channel], first_entry, sign * added
            scratch.added[channel] += added
            while entry < end and matrix.entry_column[entry] < stop:
                sums[data.entry_bin[entry]] += added
                sums[data.zero_bin[matrix.entry_column[entry]]] -= added
                entry += 1
    for k in range(len(histogram)):
        if scratch.added[k]:
            for b in data.zero_bin[start:stop]:
                histogram[k, b] += scratch.added[k]


@inline
def _count_terms(rows: WeightedRows, change: np.ndarray) -> int:
    return 1 if len(change) else (rows.n_classes > 0) + rows.extra.shape[1]


@inline
def _term(
    rows: WeightedRows, indices: np.ndarray, change: np.ndarray, i: int, term: int
) -> tuple[int, int]:
    """Give a channel and what the i-th row adds to it."""
    row = indices[i]
    if not rows.n_classes:
        return term, rows.extra[row, term]
    if term:
        return rows.n_classes, 1
    return signed(rows.label[row]), change[i] if len(change) else amount(rows.weight[row])
