"""Listing a node's rows in the order of a column."""

import numpy as np

from reweigh.engine.data.matrix import stored, value_at
from reweigh.engine.data.sorting import sort_by_key
from reweigh.engine.workspace import Workspace, holds, members_of
from reweigh.runtime.intrinsics import prefetch
from reweigh.runtime.jit import hot, inline, inner, lazy

_WALK_STEPS_PER_SORTED_ROW = 12


@inline
def list_all(work: Workspace, share: int, node: int, column: int) -> int:
    """List a node's rows by value, missing values last, and count those that have a value."""
    listed, keys = work.search.listed[share], work.search.listed_key[share]
    members = members_of(work, node)
    count, back = 0, len(members)
    for row in members:
        value = stored(work.columns.matrix, row, column)
        if np.isnan(value):
            back -= 1
            listed[back], keys[back] = row, value
        else:
            listed[count], keys[count] = row, value
            count += 1
    sort_by_key(keys, listed, count, work.search.lanes[share])
    return count


@hot
def list_candidates(work: Workspace, share: int, node: int, column: int, bins: np.ndarray) -> None:
    """List by value a node's rows in those of some bins that have several values."""
    columns, order = work.columns, work.columns.order
    listed, stops = work.search.listed[share], work.search.candidate_stop[share]
    n_members, steps = len(members_of(work, node)), 0
    for b in bins:
        steps += columns.bin_mixed[b] * (columns.bin_start[b + 1] - columns.bin_start[b])
    expected = steps * n_members / len(work.rows.tag)
    if steps > n_members + expected * _WALK_STEPS_PER_SORTED_ROW and not columns.matrix.sparse:
        _list_from_members(work, share, node, column, bins)
        return
    tags, count = work.rows.tag, 0
    tag, root_tag = work.tree.nodes[node].tag, work.progress[0].root_tag
    for c in range(len(bins)):
        start, stop = columns.bin_start[bins[c]], columns.bin_start[bins[c] + 1]
        if c + 1 < len(bins):
            prefetch(order, columns.bin_start[bins[c + 1]])
        for at in range(start, stop if columns.bin_mixed[bins[c]] else start):
            listed[count] = row = order[at]
            count += max(tags[row], root_tag) == tag
        stops[c] = count


@lazy
@inner
def _list_from_members(
    work: Workspace, share: int, node: int, column: int, bins: np.ndarray
) -> None:
    columns, search, first = work.columns, work.search, work.columns.first_bin[column]
    listed, keys, wanted = search.listed[share], search.listed_key[share], search.wanted[share]
    codes, count, at = columns.column_codes[column], 0, 0
    for b in bins:
        wanted[b - first] = columns.bin_mixed[b]
    for row in members_of(work, node):
        listed[count] = row
        count += wanted[codes[row]]
    for i in range(count):
        keys[i] = stored(columns.matrix, listed[i], column)
    sort_by_key(keys, listed, count, search.lanes[share])
    for c in range(len(bins)):
        while at < count and codes[listed[at]] == bins[c] - first:
            at += 1
        search.candidate_stop[share, c], wanted[bins[c] - first] = at, False


@inner
def extreme_value(work: Workspace, node: int, column: int, b: int, step: int) -> float:
    """Find the node's least (`step` 1) or greatest (-1) value in a bin where it has rows."""
    columns = work.columns
    if not columns.bin_mixed[b]:
        return columns.bin_top[b]
    at = columns.bin_start[b] if step > 0 else columns.bin_start[b + 1] - 1
    while not holds(work, node, columns.order[at]):
        at += step
    return value_at(columns.matrix, columns.order[at], column)
