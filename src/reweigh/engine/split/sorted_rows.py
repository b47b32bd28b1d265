"""Listing a node's rows in the order of a column, into `scratch.sorted_rows`.

A large node picks its rows out of the order that binning found for all rows. For a small node most
of those would be another's, so it sorts its own.
"""

import numpy as np

from reweigh.engine.data.binning import value_of
from reweigh.engine.data.matrix import stored, value_at
from reweigh.engine.data.sorting import sort_by_key
from reweigh.engine.workspace import PICKED, SCANNED, NodeSearch, ThreadScratch, holds, indices_of
from reweigh.runtime.intrinsics import prefetch
from reweigh.runtime.jit import hot, inline, inner, lazy

_PICKS_PER_SORTED_ROW = 12  # what sorting a row costs, against testing one


@inline
def list_all(search: NodeSearch, scratch: ThreadScratch, column: int) -> int:
    """List all the node's rows, missing values last, and count those that have a value."""
    listed, values = scratch.sorted_rows, scratch.sorted_values
    indices = indices_of(search.partition, search.node[0])
    count, back = 0, len(indices)
    for row in indices:
        value = value_of(search.data, row, column)
        if np.isnan(value):
            back -= 1
            listed[back], values[back] = row, value
        else:
            listed[count], values[count] = row, value
            count += 1
    sort_by_key(values, listed, count, scratch.sorting)
    return count


@hot
def list_bins(search: NodeSearch, scratch: ThreadScratch, column: int, bins: np.ndarray) -> None:
    """List the node's rows in those of some bins that have several values, and fill `bin_stop`."""
    data, node, tags = search.data, search.node[0], search.partition.tag
    n_rows, n_picks, count = node.stop - node.start, 0, 0
    for b in bins:
        n_picks += data.bin_multivalued[b] * (data.bin_start[b + 1] - data.bin_start[b])
    expected = n_picks * n_rows / len(tags)
    scratch.tally[PICKED] += min(n_picks, n_rows)
    scratch.tally[SCANNED] += int(expected)
    if n_picks > n_rows + expected * _PICKS_PER_SORTED_ROW and not data.matrix.sparse:
        _sort_bins(search, scratch, column, bins)
        return
    tag, root_tag = node.tag, search.partition.root_tag[0]
    for c in range(len(bins)):
        start, stop = data.bin_start[bins[c]], data.bin_start[bins[c] + 1]
        if c + 1 < len(bins):
            prefetch(data.order, data.bin_start[bins[c + 1]])
        for at in range(start, stop if data.bin_multivalued[bins[c]] else start):
            scratch.sorted_rows[count] = row = data.order[at]
            count += max(tags[row], root_tag) == tag  # as `holds` does
        scratch.bin_stop[c] = count


@lazy
@inner
def _sort_bins(search: NodeSearch, scratch: ThreadScratch, column: int, bins: np.ndarray) -> None:
    data, listed, wanted = search.data, scratch.sorted_rows, scratch.wanted
    codes, first, count, at = data.column_codes[column], data.first_bin[column], 0, 0
    for b in bins:
        wanted[b - first] = data.bin_multivalued[b]
    for row in indices_of(search.partition, search.node[0]):
        listed[count] = row
        count += wanted[codes[row]]
    for i in range(count):
        scratch.sorted_values[i] = stored(data.matrix, listed[i], column)
    sort_by_key(scratch.sorted_values, listed, count, scratch.sorting)
    for c in range(len(bins)):
        while at < count and codes[listed[at]] == bins[c] - first:
            at += 1
        scratch.bin_stop[c], wanted[bins[c] - first] = at, False


@inner
def extreme_value(search: NodeSearch, column: int, b: int, direction: int) -> float:
    """Find the node's least (`direction` 1) or greatest (-1) value in a bin where it has rows."""
    data = search.data
    if not data.bin_multivalued[b]:
        return data.bin_top[b]
    at = data.bin_start[b] if direction > 0 else data.bin_start[b + 1] - 1
    while not holds(search, data.order[at]):
        at += direction
    return value_at(data.matrix, data.order[at], column)
