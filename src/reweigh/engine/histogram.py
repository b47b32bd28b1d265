"""Summing rows into histograms, for a range of columns so that threads can share the work."""

import numpy as np

from reweigh.engine.intrinsics import AHEAD, prefetch
from reweigh.engine.jit import hot, inline, lazy, signed, unsigned
from reweigh.engine.matrix import lower_bound
from reweigh.engine.rows import amount, has_channel, members_of
from reweigh.engine.state import NONE, Work

_SUMS_IN_CACHE = 100_000  # wide tables are summed in equal strips of columns, at most this large


@hot
def update_histograms(work: Work, share: int, start: int, stop: int) -> None:
    """Bring columns `start:stop` up to date for the nodes about to be searched."""
    progress, nodes, pool = work.progress[0], work.tree.nodes, work.search.histograms
    larger, smaller = progress.larger, progress.smaller
    if progress.parent == NONE:
        if progress.n_changed == NONE:
            build(work, share, larger, start, stop)
        else:
            changed = work.rows.changed[: progress.n_changed]
            _add_rows(work, share, changed, 0, larger, start, stop)
        return
    if nodes[smaller].binned:
        build(work, share, smaller, start, stop)
    if not nodes[larger].binned:
        return
    if progress.parent_histogram == NONE:
        build(work, share, larger, start, stop)
        return
    first, last = work.columns.first_bin[start], work.columns.first_bin[stop]
    for k in range(pool.shape[1]):
        if has_channel(work, larger, k):
            out = pool[nodes[larger].histogram, k, first:last]
            if progress.parent_histogram != nodes[larger].histogram:
                whole = pool[progress.parent_histogram, k, first:last]
                for b in range(len(out)):
                    out[b] = whole[b]
            if nodes[smaller].binned and has_channel(work, smaller, k):
                part = pool[nodes[smaller].histogram, k, first:last]
                for b in range(len(out)):
                    out[b] -= part[b]
    if not nodes[smaller].binned:
        _add_rows(work, share, members_of(work, smaller), -1, larger, start, stop)


@lazy
@hot
def build(work: Work, share: int, node: int, start: int, stop: int) -> None:
    """Sum a node's rows afresh."""
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    for k in range(len(histogram)):
        if has_channel(work, node, k):
            out = histogram[k, work.columns.first_bin[start] : work.columns.first_bin[stop]]
            for b in range(len(out)):
                out[b] = 0
    _add_rows(work, share, members_of(work, node), 1, node, start, stop)


@lazy
@hot
def _add_rows(
    work: Work, share: int, rows: np.ndarray, sign: int, node: int, start: int, stop: int
) -> None:
    """Add `sign` times the rows' weights to a node's histogram or, for 0, their pending changes."""
    columns, records = work.columns, work.rows.records
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    n_classes, extra = work.rows.n_classes, work.rows.extra
    added = work.search.left[share]
    for k in range(len(histogram)):
        added[k] = 0
    strip_start = start
    while strip_start < stop:
        n_bins = columns.first_bin[stop] - columns.first_bin[strip_start]
        n_strips = 1 + n_bins * len(histogram) // _SUMS_IN_CACHE
        limit = columns.first_bin[strip_start] + n_bins // n_strips
        strip_stop = lower_bound(columns.first_bin, strip_start + 1, stop, limit)
        if columns.matrix.sparse:
            strip_stop = stop
        for i in range(len(rows)):
            row, later = signed(rows[i]), signed(rows[min(i + AHEAD, len(rows) - 1)])
            _prefetch_row(work, later, strip_start, strip_stop)
            if sign:
                prefetch(records, later)
                channel, weight = signed(records[row].label), sign * amount(records[row].weight)
            else:
                channel, weight = signed(work.rows.changed_label[i]), work.rows.change[i]
            paired = sign != 0 and extra.shape[1] > 0 and not columns.matrix.sparse
            if paired:  # one pass over the row's bins serves two channels
                own, other, more = histogram[channel], histogram[n_classes], sign * extra[row, 0]
                for j in range(unsigned(strip_start), unsigned(strip_stop)):
                    b = unsigned(columns.first_bin[j]) + columns.row_codes[unsigned(row), j]
                    own[b] += weight
                    other[b] += more
            else:
                _add_row(work, added, row, weight, histogram, channel, strip_start, strip_stop)
            for e in range(signed(paired), extra.shape[1] if sign else 0):
                weight, channel = sign * extra[row, e], n_classes + e
                _add_row(work, added, row, weight, histogram, channel, strip_start, strip_stop)
        strip_start = strip_stop
    for k in range(len(histogram)):
        if added[k]:
            for b in columns.zero_bin[start:stop]:
                histogram[k, b] += added[k]


@inline
def _prefetch_row(work: Work, row: int, start: int, stop: int) -> None:
    columns = work.columns
    if work.rows.extra.shape[1]:
        prefetch(work.rows.extra[unsigned(row)], 0)
    if columns.matrix.sparse:
        prefetch(columns.matrix.entry_column, columns.matrix.row_start[row])
        prefetch(columns.entry_bin, columns.matrix.row_start[row])
    else:
        codes = columns.row_codes[unsigned(row)]
        prefetch(codes, start)
        prefetch(codes, (start + stop) >> 1)
        prefetch(codes, stop - 1)


@inline
def _add_row(
    work: Work,
    added: np.ndarray,
    row: int,
    weight: int,
    histogram: np.ndarray,
    channel: int,
    start: int,
    stop: int,
) -> None:
    columns, sums = work.columns, histogram[unsigned(channel)]
    if not columns.matrix.sparse:
        for j in range(unsigned(start), unsigned(stop)):
            sums[unsigned(columns.first_bin[j]) + columns.row_codes[unsigned(row), j]] += weight
        return
    # A sparse row counts as all zeros, through `added`, but for the entries that it stores.
    added[channel] += weight
    entry_column, end = columns.matrix.entry_column, columns.matrix.row_start[row + 1]
    entry = lower_bound(entry_column, columns.matrix.row_start[row], end, start)
    while entry < end and entry_column[entry] < stop:
        sums[columns.entry_bin[entry]] += weight
        sums[columns.zero_bin[entry_column[entry]]] -= weight
        entry += 1
