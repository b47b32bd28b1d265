"""Adding rows to a histogram, where most of a fit's time goes."""

from typing import Any

import numpy as np

from reweigh.engine.constants import NONE
from reweigh.engine.data.matrix import lower_bound
from reweigh.engine.workspace import Workspace, amount, has_channel, members_of
from reweigh.runtime.intrinsics import AHEAD, add_four, prefetch
from reweigh.runtime.jit import hot, inline, inner, lazy, signed

BLOCK = 64  # rows
# Wide tables are summed in equal strips of columns, of at most this many sums or else one column.
SUMS_IN_CACHE = 100_000  # so a strip has fewer than 2**16 bins


@lazy
@inner
def add_rows(
    work: Workspace, share: int, rows: np.ndarray, sign: int, node: int, start: int, stop: int
) -> None:
    """Add `sign` times the rows' weights to a node's histogram or, for 0, their pending changes."""
    if not len(rows):  # the node may then have no histogram
        return
    first_bin = work.columns.first_bin
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    if work.columns.matrix.sparse:
        _add_sparse(work, share, rows, sign, histogram, start, stop)
        return
    by_fours = work.search.fours.size > 0 and sign != 0
    by_fours &= len(rows) * (stop - start) > 2 * (first_bin[stop] - first_bin[start])
    while start < stop:
        n_bins = first_bin[stop] - first_bin[start]
        n_strips = 1 + n_bins * (4 if by_fours else max(2, len(histogram))) // SUMS_IN_CACHE
        limit = first_bin[start] + n_bins // n_strips
        end = lower_bound(first_bin, start + 2, stop + 1, limit + 1) - 1
        if by_fours:
            _add_by_fours(work, share, rows, sign, histogram, start, end)
        else:
            _add_dense(work, rows, sign, histogram, start, end)
        start = end


@hot
def _add_dense(
    work: Workspace, rows: np.ndarray, sign: int, histogram: np.ndarray, start: int, stop: int
) -> None:
    first = work.columns.first_bin[start]
    for part in range(_count_parts(work, sign)):
        for i in range(len(rows)):
            _prefetch_row(work, rows, i, sign != 0, start, stop)
            channel, weight = _part(work, rows, i, sign, part)
            codes = work.columns.row_codes[rows[i]]
            for j in range(start, stop):
                histogram[channel, first + _bins_after(first, codes[j])] += weight


@lazy
@hot
def _add_by_fours(
    work: Workspace,
    share: int,
    rows: np.ndarray,
    sign: int,
    histogram: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Sum four channels at a time, side by side, where one instruction adds a row to a bin."""
    block, fours = work.search.block[share], work.search.fours[share]
    first, last = work.columns.first_bin[start], work.columns.first_bin[stop]
    for k in range(0, len(histogram), 4):
        for begin in range(0, len(rows), BLOCK):
            _look_up_fours(work, rows[begin : begin + BLOCK], k, block)
            _add_block(work, rows[begin:], block, fours, start, stop)
        for lane in range(min(4, len(histogram) - k)):
            for b in range(last - first):
                histogram[k + lane, first + b] += sign * fours[4 * b + lane]
        for b in range(4 * (last - first)):
            fours[b] = 0


@hot
def _look_up_fours(work: Workspace, rows: np.ndarray, k: int, block: np.ndarray) -> None:
    """Fill a block with what each of its rows adds to the four channels from `k` on."""
    own = work.rows
    for i in range(4 * len(rows)):
        block[i] = 0
    for i in range(len(rows) if k < own.n_classes else 0):  # there are fewer than four classes
        block[4 * i + own.label[rows[i]]] = amount(own.weight[rows[i]])
    for channel in range(max(k, own.n_classes), min(k + 4, len(own.total))):
        for i in range(len(rows)):
            block[4 * i + channel - k] = own.extra[rows[i], channel - own.n_classes]


@hot
def _add_block(
    work: Workspace, rows: np.ndarray, block: np.ndarray, fours: np.ndarray, start: int, stop: int
) -> None:
    first = work.columns.first_bin[start]
    for i in range(min(len(rows), BLOCK)):
        _prefetch_row(work, rows, i, True, start, stop)
        codes = work.columns.row_codes[rows[i]]
        amounts = block[4 * i], block[4 * i + 1], block[4 * i + 2], block[4 * i + 3]
        for j in range(start, stop):
            add_four(fours, 4 * _bins_after(first, codes[j]), amounts)


@inline
def _bins_after(first: int, code: Any) -> int:
    """Say how far past a strip's first bin a cell's is, from the last 16 bits of its number."""
    return (code - first) & 0xFFFF


@inline
def _prefetch_row(
    work: Workspace, rows: np.ndarray, i: int, with_weight: bool, start: int, stop: int
) -> None:
    row = rows[min(i + BLOCK, len(rows) - 1)]
    if with_weight:
        prefetch(work.rows.weight, row)
        prefetch(work.rows.extra[row], 0)
    codes = work.columns.row_codes[row]
    prefetch(work.rows.label, row)
    prefetch(codes, start)
    prefetch(codes, (start + stop) >> 1)
    prefetch(codes, stop - 1)


@lazy
@hot
def _add_sparse(
    work: Workspace,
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
def _count_parts(work: Workspace, sign: int) -> int:
    return 1 + work.rows.extra.shape[1] if sign else 1


@inline
def _part(work: Workspace, rows: np.ndarray, i: int, sign: int, part: int) -> tuple[int, int]:
    """Give one of the channels that the i-th row adds to, and what it adds."""
    if part:
        return work.rows.n_classes + part - 1, sign * work.rows.extra[rows[i], part - 1]
    weight = sign * amount(work.rows.weight[rows[i]]) if sign else work.rows.change[i]
    return signed(work.rows.label[rows[i]]), weight


@inline
def update_histograms(work: Workspace, share: int, start: int, stop: int) -> None:
    """Bring columns `start:stop` up to date for the nodes about to be searched."""
    progress = work.progress[0]
    if progress.parent == NONE and progress.n_changed == NONE:
        build(work, share, 0, start, stop)
    elif progress.parent == NONE:
        add_rows(work, share, work.rows.changed[: progress.n_changed], 0, 0, start, stop)
    else:
        _update_children(work, share, start, stop)


@lazy
@hot
def _update_children(work: Workspace, share: int, start: int, stop: int) -> None:
    progress, nodes, pool = work.progress[0], work.tree.nodes, work.search.histograms
    larger, smaller = progress.larger, progress.smaller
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
        add_rows(work, share, members_of(work, smaller), -1, larger, start, stop)


@lazy
@hot
def build(work: Workspace, share: int, node: int, start: int, stop: int) -> None:
    """Sum a node's rows afresh."""
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    for k in range(len(histogram)):
        if has_channel(work, node, k):
            out = histogram[k, work.columns.first_bin[start] : work.columns.first_bin[stop]]
            for b in range(len(out)):
                out[b] = 0
    add_rows(work, share, members_of(work, node), 1, node, start, stop)
