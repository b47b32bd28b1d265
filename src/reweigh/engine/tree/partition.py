"""Dividing a node's rows between its children."""

import numpy as np

from reweigh.engine.constants import NONE
from reweigh.engine.data.matrix import lower_bound, prefetch_cell, value_at
from reweigh.engine.workspace import LEFT, RIGHT, Workspace, members_of, value_bins
from reweigh.runtime.intrinsics import AHEAD, pick_sixteen, prefetch
from reweigh.runtime.jit import hot, inline, inner, lazy

_LOOK = 2  # a route: this bin's rows go both ways


@inner
def divide(work: Workspace, node: int) -> int:
    """Put the rows that go left at a node's split before the others, and count them."""
    record = work.tree.nodes[node]
    route, codes = _routes(work, node), _codes(work, record.column)
    members = members_of(work, node)
    left, right = work.rows.members[record.start :], work.rows.changed
    n_left = n_right = 0
    for start in range(0, len(members), len(work.rows.ways)):
        rows, ways = members[start : start + len(work.rows.ways)], work.rows.ways
        _find_ways(work, node, rows, route, codes)
        in_vectors = len(rows) // 16 * 16
        for i in range(0, in_vectors, 16):  # right first, as the left may write over these rows
            n_right += pick_sixteen(right, n_right, rows[i:], ways[i:], RIGHT)
            n_left += pick_sixteen(left, n_left, rows[i:], ways[i:], LEFT)
        for i in range(in_vectors, len(rows)):
            left[n_left] = right[n_right] = rows[i]
            n_left, n_right = n_left + ways[i], n_right + 1 - ways[i]
    _copy(right[:n_right], left[n_left:])
    return n_left


@hot
def _copy(rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        out[i] = rows[i]


@hot
def _find_ways(
    work: Workspace, node: int, rows: np.ndarray, route: np.ndarray, codes: np.ndarray
) -> None:
    record, ways, n_looks = work.tree.nodes[node], work.rows.ways, 0
    for i in range(len(rows)):
        ways[i] = route[codes[rows[i]]]
    for i in range(len(rows)):
        n_looks += ways[i] == _LOOK
    for i in range(len(rows) if n_looks else 0):
        if ways[i] == _LOOK:
            ways[i] = value_at(work.columns.matrix, rows[i], record.column) <= record.threshold


@inner
def _routes(work: Workspace, node: int) -> np.ndarray:
    columns, record, route = work.columns, work.tree.nodes[node], work.rows.route
    first, stop = value_bins(work, record.column)
    if columns.categorical[record.column]:
        _route_levels(work, node, first, stop)
    else:
        cut = lower_bound(columns.bin_top, first, stop, record.threshold)
        for code in range(stop - first):
            route[code] = code < cut - first
        if cut < stop and columns.bin_top[cut] == record.threshold:
            route[cut - first] = LEFT
        elif cut < stop and columns.bin_mixed[cut]:
            route[cut - first] = _LOOK
            rows = columns.order[columns.bin_start[cut] : columns.bin_start[cut + 1]]
            if 8 * len(members_of(work, node)) > len(work.rows.tag):
                for row in rows:
                    prefetch_cell(columns.matrix, row, record.column)
    route[stop - first] = record.missing == LEFT
    return route


@lazy
@inner
def _route_levels(work: Workspace, node: int, first: int, stop: int) -> None:
    for b in range(first, stop):
        side = work.tree.level_side[node, int(work.columns.bin_top[b])]
        work.rows.route[b - first] = RIGHT if side == NONE else side


@inline
def _codes(work: Workspace, column: int) -> np.ndarray:
    """Give every row's bin within a column."""
    if not work.columns.matrix.sparse:
        return work.columns.column_codes[column]
    _spread_codes(work, column)
    return work.rows.codes


@lazy
@hot
def _spread_codes(work: Workspace, column: int) -> None:
    columns, codes = work.columns, work.rows.codes
    first = columns.first_bin[column]
    zero = columns.zero_bin[column] - first
    for row in range(len(codes)):
        codes[row] = zero
    for b in range(first, columns.first_bin[column + 1]):
        for row in columns.order[columns.bin_start[b] : columns.bin_start[b + 1]]:
            codes[row] = b - first


@inner
def retag(work: Workspace, node: int) -> None:
    """Mark a node's rows as its own."""
    tags, members, tag = work.rows.tag, members_of(work, node), work.tree.nodes[node].tag
    for i in range(len(members)):
        prefetch(tags, members[min(i + AHEAD, len(members) - 1)])
        tags[members[i]] = tag
