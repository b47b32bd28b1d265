"""Histograms: a node's sum in each channel and bin. Most of a fit's time goes into them.

As few rows as possible are added. The root's histogram is kept from tree to tree, and gets only
the rows whose weight changed. A larger child's is its parent's less the smaller child's.
Each function works on the columns `start:stop`, so threads can fill one histogram together.
"""

from typing import Any

import numpy as np

from reweigh.engine.arrays import copy, fill, lower_bound
from reweigh.engine.constants import NONE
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
from reweigh.runtime.intrinsics import AHEAD, add_four, prefetch
from reweigh.runtime.jit import hot, inline, inner, lazy, signed

BLOCK = 64  # rows
# Wide tables are summed in equal strips of columns, of at most this many sums or else one column.
SUMS_IN_CACHE = 100_000  # so a strip has fewer than 2**16 bins
_CHANGES = 0  # in place of a sign: add each row's change of weight, not its weight


@inline
def update_histograms(splitter: Splitter, scratch: ThreadScratch, start: int, stop: int) -> None:
    """Bring the histograms of the nodes that are about to be searched up to date."""
    left, rows = splitter.left, splitter.left.rows
    if left.node[0].depth:
        _update_children(left, splitter.right, scratch, start, stop)
    elif rows.n_changed[0] == NONE:
        build_histogram(left, scratch, start, stop)
    else:
        _add_rows(left, scratch, rows.changed[: rows.n_changed[0]], _CHANGES, start, stop)


@lazy
@hot
def _update_children(
    left: NodeSearch, right: NodeSearch, scratch: ThreadScratch, start: int, stop: int
) -> None:
    for child in (left, right):
        if child.node[0].binned and child.node[0].parent_histogram == NONE:
            build_histogram(child, scratch, start, stop)
    child, sibling = (left, right) if left.node[0].parent_histogram != NONE else (right, left)
    node, other = child.node[0], sibling.node[0]
    if node.parent_histogram == NONE:
        return
    first, last = child.data.first_bin[start], child.data.first_bin[stop]
    for k in range(len(child.sums)):
        if has_channel(child.options, child.sums, k):
            out = histogram_of(child)[k, first:last]
            if node.parent_histogram != node.histogram:
                copy(child.histograms[node.parent_histogram, k, first:last], out)
            if other.binned and has_channel(child.options, sibling.sums, k):
                part = histogram_of(sibling)[k, first:last]
                for b in range(len(out)):
                    out[b] -= part[b]
    if not other.binned:
        _add_rows(child, scratch, indices_of(child.partition, other), -1, start, stop)


@lazy
@hot
def build_histogram(search: NodeSearch, scratch: ThreadScratch, start: int, stop: int) -> None:
    """Sum a node's rows afresh."""
    first, last = search.data.first_bin[start], search.data.first_bin[stop]
    for k in range(len(search.sums)):
        if has_channel(search.options, search.sums, k):
            fill(histogram_of(search)[k, first:last], 0)
    _add_rows(search, scratch, indices_of(search.partition, search.node[0]), 1, start, stop)


@lazy
@inner
def _add_rows(
    search: NodeSearch,
    scratch: ThreadScratch,
    indices: np.ndarray,
    sign: int,
    start: int,
    stop: int,
) -> None:
    """Add `sign` times some rows to the node's histogram."""
    if not len(indices):
        return
    if search.data.matrix.sparse:
        _add_sparse(search, scratch, indices, sign, start, stop)
        return
    first_bin = search.data.first_bin
    by_fours = scratch.fours.size > 0 and sign != _CHANGES
    by_fours &= len(indices) * (stop - start) > 2 * (first_bin[stop] - first_bin[start])
    while start < stop:
        n_bins = first_bin[stop] - first_bin[start]
        n_strips = 1 + n_bins * (4 if by_fours else max(2, len(search.sums))) // SUMS_IN_CACHE
        limit = first_bin[start] + n_bins // n_strips
        end = lower_bound(first_bin, start + 2, stop + 1, limit + 1) - 1
        if by_fours:
            _add_by_fours(search, scratch, indices, sign, start, end)
        else:
            _add_dense(search, indices, sign, start, end)
        start = end


@hot
def _add_dense(search: NodeSearch, indices: np.ndarray, sign: int, start: int, stop: int) -> None:
    histogram, first = histogram_of(search), search.data.first_bin[start]
    for term in range(_count_terms(search.rows, sign)):
        for i in range(len(indices)):
            _prefetch_row(search, indices, i, sign != _CHANGES, start, stop)
            channel, weight = _term(search.rows, indices, i, sign, term)
            codes = search.data.row_codes[indices[i]]
            for j in range(start, stop):
                histogram[channel, first + _bins_after(first, codes[j])] += weight


@lazy
@hot
def _add_by_fours(
    search: NodeSearch,
    scratch: ThreadScratch,
    indices: np.ndarray,
    sign: int,
    start: int,
    stop: int,
) -> None:
    """Sum four channels side by side, so that one SIMD instruction adds a row to a bin."""
    histogram, fours = histogram_of(search), scratch.fours
    first, last = search.data.first_bin[start], search.data.first_bin[stop]
    for k in range(0, len(histogram), 4):
        for begin in range(0, len(indices), BLOCK):
            _gather_block(search.rows, indices[begin : begin + BLOCK], k, scratch.block)
            _add_block(search, scratch, indices[begin:], start, stop)
        for lane in range(min(4, len(histogram) - k)):
            for b in range(last - first):
                histogram[k + lane, first + b] += sign * fours[4 * b + lane]
        fill(fours[: 4 * (last - first)], 0)


@hot
def _gather_block(rows: WeightedRows, indices: np.ndarray, k: int, block: np.ndarray) -> None:
    """Fill a block with what each of its rows adds to the four channels from `k` on."""
    fill(block[: 4 * len(indices)], 0)
    for i in range(len(indices) if k < rows.n_classes else 0):  # there are fewer than four classes
        block[4 * i + rows.label[indices[i]]] = amount(rows.weight[indices[i]])
    for channel in range(max(k, rows.n_classes), min(k + 4, len(rows.total))):
        for i in range(len(indices)):
            block[4 * i + channel - k] = rows.extra[indices[i], channel - rows.n_classes]


@hot
def _add_block(
    search: NodeSearch, scratch: ThreadScratch, indices: np.ndarray, start: int, stop: int
) -> None:
    first, block, fours = search.data.first_bin[start], scratch.block, scratch.fours
    for i in range(min(len(indices), BLOCK)):
        _prefetch_row(search, indices, i, True, start, stop)
        codes = search.data.row_codes[indices[i]]
        amounts = block[4 * i], block[4 * i + 1], block[4 * i + 2], block[4 * i + 3]
        for j in range(start, stop):
            add_four(fours, 4 * _bins_after(first, codes[j]), amounts)


@inline
def _bins_after(first: int, code: Any) -> int:
    """Count the bins from a strip's first to a cell's, of whose number `code` has 16 bits."""
    return (code - first) & 0xFFFF


@inline
def _prefetch_row(
    search: NodeSearch, indices: np.ndarray, i: int, with_weight: bool, start: int, stop: int
) -> None:
    row = indices[min(i + BLOCK, len(indices) - 1)]
    if with_weight:
        prefetch(search.rows.weight, row)
        prefetch(search.rows.extra[row], 0)
    codes = search.data.row_codes[row]
    prefetch(search.rows.label, row)
    prefetch(codes, start)
    prefetch(codes, (start + stop) >> 1)
    prefetch(codes, stop - 1)


@lazy
@hot
def _add_sparse(
    search: NodeSearch,
    scratch: ThreadScratch,
    indices: np.ndarray,
    sign: int,
    start: int,
    stop: int,
) -> None:
    """Add each row to every column's zero bin, and move it from there for each entry it stores."""
    data, matrix, histogram = search.data, search.data.matrix, histogram_of(search)
    fill(scratch.added, 0)
    for i in range(len(indices)):
        later = matrix.row_start[indices[min(i + AHEAD, len(indices) - 1)]]
        prefetch(matrix.entry_column, later)
        prefetch(data.entry_bin, later)
        end = matrix.row_start[indices[i] + 1]
        first_entry = lower_bound(matrix.entry_column, matrix.row_start[indices[i]], end, start)
        for term in range(_count_terms(search.rows, sign)):
            channel, weight = _term(search.rows, indices, i, sign, term)
            sums, entry = histogram[channel], first_entry
            scratch.added[channel] += weight
            while entry < end and matrix.entry_column[entry] < stop:
                sums[data.entry_bin[entry]] += weight
                sums[data.zero_bin[matrix.entry_column[entry]]] -= weight
                entry += 1
    for k in range(len(histogram)):
        if scratch.added[k]:
            for b in data.zero_bin[start:stop]:
                histogram[k, b] += scratch.added[k]


@inline
def _count_terms(rows: WeightedRows, sign: int) -> int:
    return 1 if sign == _CHANGES else 1 + rows.extra.shape[1]


@inline
def _term(rows: WeightedRows, indices: np.ndarray, i: int, sign: int, term: int) -> tuple[int, int]:
    """Give a channel and what the i-th row adds to it: first its class's, then each extra one."""
    if term:
        return rows.n_classes + term - 1, sign * rows.extra[indices[i], term - 1]
    weight = rows.change[i] if sign == _CHANGES else sign * amount(rows.weight[indices[i]])
    return signed(rows.label[indices[i]]), weight
