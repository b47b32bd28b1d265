"""Summing the rows of a batch of nodes by channel and bin, which takes most of a fit's time.

As few rows as possible are added. The root's histogram is kept from tree to tree, and gets only
the rows whose weight changed. A larger child's is its parent's less the smaller child's.

The rows that are to be added are laid end to end, and cut into equal *runs*; the columns are cut
too. Each task adds one run to some columns. A run that begins within a node's rows adds those to a
spare histogram, which is then merged into the node's.
"""

from typing import NamedTuple

import numpy as np

from reweigh.engine import NONE
from reweigh.engine.arrays import ahead, copy, fill, lower_bound
from reweigh.engine.data.codes import BinnedData, Strips
from reweigh.engine.workspace import (
    NodeSearch,
    Splitter,
    ThreadScratch,
    WeightedRows,
    amount,
    has_channel,
    histogram_of,
    indices_of,
)
from reweigh.runtime.crew import shared
from reweigh.runtime.intrinsics import add_items, prefetch
from reweigh.runtime.jit import Array, hot, inline, inner, lazy, signed

_CELLS_PER_ROW = 5  # what fetching a row costs, against adding one of its cells
_NS_PER_CELL = 0.15  # what finer bins would add to that


class Update(NamedTuple):
    """`sign` times some rows or, unless `change` is empty, just their changes of weight."""

    indices: Array
    change: Array
    sign: int


@inner
def sum_histograms(splitter: Splitter, count: int) -> None:
    """Add rows to the histograms of the first `count` searches."""
    data, row_start = splitter.searches[0].data, splitter.row_start
    for i in range(count):
        row_start[i + 1] = row_start[i]
        if _is_summed(splitter, i):  # its rows follow a gap, which stands for the work on its bins
            row_start[i + 1] += _gap(data) + len(_rows_to_add(splitter, i))
    if not row_start[count]:
        return
    n_runs = _count_runs(splitter, row_start[count]) if splitter.crew.size > 1 else 1
    n_parts = min(splitter.crew.size // n_runs, data.matrix.n_columns)
    _sum_run(splitter.crew, n_runs * n_parts, splitter, count, n_runs, n_parts)
    if n_runs > 1:
        _merge_runs(splitter, count, n_runs)


@inline
def _is_summed(splitter: Splitter, i: int) -> bool:
    node = splitter.searches[i].node[0]
    if node.parent_histogram == NONE:
        return node.binned
    return not splitter.searches[i ^ 1].node[0].binned


@inner
def _rows_to_add(splitter: Splitter, i: int) -> Array:
    """If the smaller child has no histogram, its rows are taken out of the parent's one by one."""
    search = splitter.searches[i]
    if _adds_changes(search):
        return search.rows.changed[: search.rows.n_changed[0]]
    source = splitter.searches[i if search.node[0].parent_histogram == NONE else i ^ 1]
    return indices_of(search.partition, source.node[0])


@inline
def _adds_changes(search: NodeSearch) -> bool:
    return search.node[0].depth == 0 and search.rows.n_changed[0] != NONE


@inline
def _gap(data: BinnedData) -> int:
    return 1 + len(data.bin_top) * data.matrix.n_rows // (1 + data.bin_start[len(data.bin_top)])


@lazy
@inner
def _count_runs(splitter: Splitter, n_rows: int) -> int:
    """More runs have more sums to merge. With fewer, more threads fetch each row."""
    data, n_threads, best, least = splitter.searches[0].data, splitter.crew.size, 1, np.inf
    n_columns, n_sums = data.matrix.n_columns, splitter.searches[0].histograms[0].size
    density = data.bin_start[len(data.bin_top)] / (data.matrix.n_rows * n_columns)
    for n_runs in range(1, min(len(splitter.spares) + 1, n_rows) + 1):
        n_parts = min(n_threads // n_runs, n_columns)
        cells = (n_columns + n_parts - 1) // n_parts * density + _CELLS_PER_ROW
        cost = n_rows / n_runs * cells + (n_runs > 1) * 1.5 * n_sums / n_parts
        if cost < least:
            best, least = n_runs, cost
    return best


@shared
@inner
def _sum_run(
    task: int, thread: int, splitter: Splitter, count: int, n_runs: int, n_parts: int
) -> None:
    run, part, row_start = task // n_parts, task % n_parts, splitter.row_start
    first, last = run * row_start[count] // n_runs, (run + 1) * row_start[count] // n_runs
    data, scratch = splitter.searches[0].data, splitter.scratch[thread]
    start, stop = _first_column(data, part, n_parts), _first_column(data, part + 1, n_parts)
    for i in range(count):
        if max(first, row_start[i]) >= min(last, row_start[i + 1]) or start == stop:
            continue
        search, is_spare = splitter.searches[i], row_start[i] < first
        histogram = splitter.spares[run - 1] if is_spare else histogram_of(search)
        sign = 1 if search.node[0].parent_histogram == NONE else -1
        if is_spare or (sign == 1 and not _adds_changes(search)):
            clear(search, histogram, start, stop)
        offset, indices = row_start[i] + _gap(data), _rows_to_add(splitter, i)
        begin, end = max(0, first - offset), min(max(0, last - offset), len(indices))
        change = search.rows.change[begin : end if _adds_changes(search) else begin]
        add_rows(search, scratch, histogram, Update(indices[begin:end], change, sign), start, stop)


@inner
def _first_column(data: BinnedData, part: int, n_parts: int) -> int:
    """Cut the columns into parts with equally many cells."""
    if not data.matrix.sparse or part == 0 or part == n_parts:
        return part * data.matrix.n_columns // n_parts
    n_bins = len(data.bin_top)
    b = lower_bound(data.bin_start, 0, n_bins - 1, part * data.bin_start[n_bins] // n_parts)
    return signed(data.bin_column[b])


@lazy
@inner
def _merge_runs(splitter: Splitter, count: int, n_runs: int) -> None:
    _merge_section(splitter.crew, len(splitter.section_start) - 1, splitter, count, n_runs)


@shared
@hot
def _merge_section(task: int, thread: int, splitter: Splitter, count: int, n_runs: int) -> None:
    first_bin, sections = splitter.searches[0].data.first_bin, splitter.section_start
    bins = slice(first_bin[sections[task]], first_bin[sections[task + 1]])
    row_start = splitter.row_start
    for run in range(1, n_runs):
        first = run * row_start[count] // n_runs
        after = lower_bound(row_start, 0, count, first)
        search = splitter.searches[after - 1]
        for k in range(len(search.sums) if first < row_start[after] else 0):
            if has_channel(search.options, search.sums, k):
                out, part = histogram_of(search)[k, bins], splitter.spares[run - 1, k, bins]
                for b in range(len(out)):
                    out[b] += part[b]


@lazy
@hot
def subtract(search: NodeSearch, sibling: NodeSearch, start: int, stop: int) -> None:
    """Find some columns of a larger child's histogram, from its parent's and its sibling's."""
    node, first, last = search.node[0], search.data.first_bin[start], search.data.first_bin[stop]
    for k in range(len(search.sums)):
        if has_channel(search.options, search.sums, k):
            out = histogram_of(search)[k, first:last]
            if node.parent_histogram != node.histogram:
                copy(search.histograms[node.parent_histogram, k, first:last], out)
            if has_channel(search.options, sibling.sums, k):
                part = histogram_of(sibling)[k, first:last]
                for b in range(len(out)):
                    out[b] -= part[b]


@hot
def clear(search: NodeSearch, histogram: Array, start: int, stop: int) -> None:
    """Set to 0 the channels that a node uses."""
    first, last = search.data.first_bin[start], search.data.first_bin[stop]
    for k in range(len(histogram)):
        if has_channel(search.options, search.sums, k):
            fill(histogram[k, first:last], 0)


@lazy
@inner
def add_rows(
    search: NodeSearch, scratch: ThreadScratch, out: Array, update: Update, start: int, stop: int
) -> None:
    """Add to the columns `start:stop` of the histogram `out`."""
    strips, first_bin, (indices, change, _) = search.strips, search.data.first_bin, update
    if not len(indices):
        return
    if search.data.matrix.sparse:
        _add_sparse(search, scratch, out, update, start, stop)
        return
    scratch.saving[0] -= _NS_PER_CELL * len(indices) * (stop - start)
    in_lanes = strips.shift > 0 and not len(change)
    in_lanes &= len(indices) * (stop - start) > 2 * (first_bin[stop] - first_bin[start])
    strip = lower_bound(strips.start, 0, len(strips.start), start + 1) - 1
    while start < stop:
        first, end = first_bin[strips.start[strip]], min(strips.start[strip + 1], stop)
        if in_lanes:
            _add_in_lanes(search, scratch.lanes, out, update, first, start, end)
        else:
            _add_singly(search, out, update, first, start, end)
        start, strip = end, strip + 1


@hot
def _add_singly(
    search: NodeSearch, histogram: Array, update: Update, first: int, start: int, stop: int
) -> None:
    """Add to one channel at a time. `first` is the first bin of the strip."""
    rows, strips, (indices, change, sign) = search.rows, search.strips, update
    for term in range(_count_terms(rows, change)):
        for i in range(len(indices)):
            _prefetch_row(rows, strips, ahead(indices, i), not len(change), start, stop)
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
    search: NodeSearch, lanes: Array, out: Array, update: Update, first: int, start: int, stop: int
) -> None:
    """Sum a few channels side by side, so that one SIMD instruction adds a row to a bin."""
    first_bin, width, (indices, _, sign) = search.data.first_bin, 1 << search.strips.shift, update
    for k in range(0, len(out), 4):
        if width == 2:
            _fill_two_lanes(search.rows, search.strips, lanes, indices, start, stop)
        else:
            _fill_four_lanes(search.rows, search.strips, lanes, indices, k, start, stop)
        for begin in range(first_bin[start], first_bin[stop], 512):  # these stay in the cache
            end = min(begin + 512, first_bin[stop])
            own = lanes[width * (begin - first) : width * (end - first)]
            for lane in range(min(width, len(out) - k)):
                sums = out[k + lane, begin:end]
                for b in range(len(sums)):
                    sums[b] += sign * own[width * b + lane]
            fill(own, 0)


@lazy
@hot
def _fill_two_lanes(
    rows: WeightedRows, strips: Strips, lanes: Array, indices: Array, start: int, stop: int
) -> None:
    for i in range(len(indices)):
        _prefetch_row(rows, strips, ahead(indices, i), True, start, stop)
        places, extra = strips.places[indices[i]], rows.extra[indices[i]]
        two = extra[0], extra[1]
        for j in range(start, stop):
            add_items(lanes, places[j], two)


@lazy
@hot
def _fill_four_lanes(
    rows: WeightedRows, strips: Strips, lanes: Array, indices: Array, k: int, start: int, stop: int
) -> None:
    """Sum the channels from `k` on. A lane beyond the last channel is never read."""
    last = len(rows.total) - 1
    second, third, fourth = min(k + 1, last), min(k + 2, last), min(k + 3, last)
    for i in range(len(indices)):
        _prefetch_row(rows, strips, ahead(indices, i), True, start, stop)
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
    rows: WeightedRows, strips: Strips, row: int, with_weight: bool, start: int, stop: int
) -> None:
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
    search: NodeSearch, scratch: ThreadScratch, out: Array, update: Update, start: int, stop: int
) -> None:
    """Add each row to every column's zero bin, and move it from there for each entry it stores."""
    data, matrix, (indices, change, sign) = search.data, search.data.matrix, update
    fill(scratch.added, 0)
    for i in range(len(indices)):
        later = matrix.row_start[ahead(indices, i)]
        prefetch(matrix.entry_column, later)
        prefetch(data.entry_bin, later)
        end = matrix.row_start[indices[i] + 1]
        first_entry = lower_bound(matrix.entry_column, matrix.row_start[indices[i]], end, start)
        for term in range(_count_terms(search.rows, change)):
            channel, added = _term(search.rows, indices, change, i, term)
            sums, entry, added = out[channel], first_entry, sign * added
            scratch.added[channel] += added
            while entry < end and matrix.entry_column[entry] < stop:
                sums[data.entry_bin[entry]] += added
                sums[data.zero_bin[matrix.entry_column[entry]]] -= added
                entry += 1
    for k in range(len(out)):
        if scratch.added[k]:
            for b in data.zero_bin[start:stop]:
                out[k, b] += scratch.added[k]


@inline
def _count_terms(rows: WeightedRows, change: Array) -> int:
    return 1 if len(change) else (rows.n_classes > 0) + rows.extra.shape[1]


@inline
def _term(rows: WeightedRows, indices: Array, change: Array, i: int, term: int) -> tuple[int, int]:
    """Give a channel and what the i-th row adds to it."""
    row = indices[i]
    if not rows.n_classes:
        return term, rows.extra[row, term]
    if term:
        return rows.n_classes, 1
    return signed(rows.label[row]), change[i] if len(change) else amount(rows.weight[row])
