"""Summing rows into histograms, for a range of columns so that threads can share the work."""

import numpy as np

from reweigh.engine.intrinsics import AHEAD, add_four, prefetch
from reweigh.engine.jit import hot, inline, inner, lazy, unsigned
from reweigh.engine.matrix import lower_bound
from reweigh.engine.rows import amount, has_channel, members_of
from reweigh.engine.state import NONE, Work

SUMS_IN_CACHE = 100_000  # wide tables are summed in equal strips of columns, at most this large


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
@inner
def _add_rows(
    work: Work, share: int, rows: np.ndarray, sign: int, node: int, start: int, stop: int
) -> None:
    """Add `sign` times the rows' weights to a node's histogram or, for 0, their pending changes."""
    first_bin = work.columns.first_bin
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    if work.columns.matrix.sparse:
        _add_sparse(work, share, rows, sign, histogram, start, stop)
        return
    by_fours = work.search.fours.size > 0 and sign != 0
    by_fours &= len(rows) * (stop - start) > 2 * (first_bin[stop] - first_bin[start])
    while start < stop:
        n_bins = first_bin[stop] - first_bin[start]
        n_strips = 1 + n_bins * (4 if by_fours else len(histogram)) // SUMS_IN_CACHE
        end = lower_bound(first_bin, start + 1, stop, first_bin[start] + n_bins // n_strips)
        if by_fours:
            _add_by_fours(work, share, rows, sign, histogram, start, end)
        else:
            _add_dense(work, rows, sign, histogram, start, end)
        start = end


@hot
def _add_dense(
    work: Work, rows: np.ndarray, sign: int, histogram: np.ndarray, start: int, stop: int
) -> None:
    columns = work.columns
    for i in range(len(rows)):
        _prefetch_row(work, rows, i, sign, start, stop)
        codes = columns.row_codes[rows[i]]
        for part in range(_count_parts(work, sign)):
            channel, weight = _part(work, rows, i, sign, part)
            sums = histogram[channel]
            for j in range(unsigned(start), unsigned(stop)):
                sums[unsigned(columns.first_bin[j]) + codes[j]] += weight


@lazy
@hot
def _add_by_fours(
    work: Work,
    share: int,
    rows: np.ndarray,
    sign: int,
    histogram: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Sum four channels at a time, side by side, where one instruction adds a row to a bin."""
    columns, fours = work.columns, work.search.fours[share]
    first, last = columns.first_bin[start], columns.first_bin[stop]
    for k in range(0, len(histogram), 4):
        for i in range(len(rows)):
            _prefetch_row(work, rows, i, sign, start, stop)
            row, codes = rows[i], columns.row_codes[rows[i]]
            pair = _in_channel(work, row, k), _in_channel(work, row, k + 1)
            amounts = (*pair, _in_channel(work, row, k + 2), _in_channel(work, row, k + 3))
            for j in range(unsigned(start), unsigned(stop)):
                b = unsigned(columns.first_bin[j] - first) + codes[j]
                add_four(fours, unsigned(4) * b, amounts)
        for lane in range(min(4, len(histogram) - k)):
            sums = histogram[k + lane, first:last]
            for b in range(len(sums)):
                sums[b] += sign * fours[unsigned(4 * b + lane)]
        for b in range(4 * (last - first)):
            fours[b] = 0


@lazy
@hot
def _add_sparse(
    work: Work,
    share: int,
    rows: np.ndarray,
    sign: int,
    histogram: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """A row counts as all zeros, but for the entries that it stores."""
    columns, matrix, added = work.columns, work.columns.matrix, work.search.left[share]
    for k in range(len(histogram)):
        added[k] = 0
    for i in range(len(rows)):
        later = matrix.row_start[rows[min(i + AHEAD, len(rows) - 1)]]
        prefetch(matrix.entry_column, later)
        prefetch(columns.entry_bin, later)
        end = matrix.row_start[rows[i] + 1]
        first_entry = lower_bound(matrix.entry_column, matrix.row_start[rows[i]], end, start)
        for part in range(_count_parts(work, sign)):
            channel, weight = _part(work, rows, i, sign, part)
            sums, entry = histogram[channel], first_entry
            added[channel] += weight
            while entry < end and matrix.entry_column[entry] < stop:
                sums[columns.entry_bin[entry]] += weight
                sums[columns.zero_bin[matrix.entry_column[entry]]] -= weight
                entry += 1
    for k in range(len(histogram)):
        if added[k]:
            for b in columns.zero_bin[start:stop]:
                histogram[k, b] += added[k]


@inline
def _count_parts(work: Work, sign: int) -> int:
    return 1 + work.rows.extra.shape[1] if sign else 1


@inline
def _part(work: Work, rows: np.ndarray, i: int, sign: int, part: int) -> tuple[int, int]:
    """Give one of the channels that the i-th row adds to, and what it adds."""
    if part:
        return unsigned(work.rows.n_classes + part - 1), sign * work.rows.extra[rows[i], part - 1]
    weight = sign * amount(work.rows.weight[rows[i]]) if sign else work.rows.change[i]
    return unsigned(work.rows.label[rows[i]]), weight


@inline
def _in_channel(work: Work, row: int, channel: int) -> int:
    rows, extra = work.rows, channel - work.rows.n_classes
    if extra < 0:
        return amount(rows.weight[unsigned(row)]) * (rows.label[unsigned(row)] == channel)
    return rows.extra[unsigned(row), unsigned(extra)] if extra < rows.extra.shape[1] else 0


@inline
def _prefetch_row(work: Work, rows: np.ndarray, i: int, sign: int, start: int, stop: int) -> None:
    row = rows[unsigned(min(i + AHEAD, len(rows) - 1))]
    if sign:
        prefetch(work.rows.weight, row)
        if work.rows.extra.shape[1]:
            prefetch(work.rows.extra[row], 0)
    prefetch(work.rows.label, row)
    codes = work.columns.row_codes[row]
    prefetch(codes, start)
    prefetch(codes, (start + stop) >> 1)
    prefetch(codes, stop - 1)
