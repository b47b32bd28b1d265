"""Listing a node's rows in the order of a column, and *screening* the splits between them.

A large node picks its rows out of the order that binning found for all rows. For a small node most
of those would be another's, so it sorts its own.

Screening gives rough costs, which leave few to be worked out exactly. Any criterion can take each
row as a bin for `box_bounds`. Gini and least squares have quicker ways, of one pass over the rows.
"""

import numpy as np

from reweigh.engine.data.codes import value_of
from reweigh.engine.data.matrix import stored, value_at
from reweigh.engine.data.sorting import sort_by_key
from reweigh.engine.split.box_bounds import bound_boxes, is_least_squares, least_squares_edges
from reweigh.engine.split.criteria import DEVIATION, GINI, TINY, WEIGHT
from reweigh.engine.workspace import (
    NodeSearch,
    ThreadScratch,
    WeightedRows,
    amount,
    channels_of,
    holds,
    indices_of,
)
from reweigh.runtime.intrinsics import prefetch
from reweigh.runtime.jit import Array, hot, inline, inner, lazy, relaxed

_PICKS_PER_SORTED_ROW = 12  # what sorting a row costs, against testing one
_NS_PER_PICK, _NS_PER_SCAN = 1.0, 2.5  # what finer bins would save, for each such row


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
def list_bins(search: NodeSearch, scratch: ThreadScratch, column: int, bins: Array) -> None:
    """List the node's rows in those of some bins that have several values, and fill `bin_stop`."""
    data, node, tags = search.data, search.node[0], search.partition.tag
    n_rows, n_picks, count = node.stop - node.start, 0, 0
    for b in bins:
        n_picks += data.bin_multivalued[b] * (data.bin_start[b + 1] - data.bin_start[b])
    expected = n_picks * n_rows / len(tags)
    scratch.saving[0] += _NS_PER_PICK * min(n_picks, n_rows) + _NS_PER_SCAN * int(expected)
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
def _sort_bins(search: NodeSearch, scratch: ThreadScratch, column: int, bins: Array) -> None:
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


@inline
def screen_rows(search: NodeSearch, scratch: ThreadScratch, indices: Array) -> None:
    """Put in `boxes.edge` the cost of a split after each of some sorted rows, within BOUND_ERROR.

    It starts from the sums `scratch.left`, and leaves those after the last row in `next_left`.
    """
    for k in range(len(search.sums)):  # the channel that counts rows, if any, is finished here
        scratch.next_left[k] = scratch.left[k] + (k >= len(search.rows.channels)) * len(indices)
    if is_least_squares(search):
        _screen_two_channels(search, scratch, indices)
    elif search.options.criterion == GINI:
        _screen_by_squares(search, scratch, indices)
    else:
        _screen_as_bins(search, scratch, indices)


@lazy
@hot
def _screen_as_bins(search: NodeSearch, scratch: ThreadScratch, indices: Array) -> None:
    rows = search.rows
    for c, k in enumerate(channels_of(search)):
        low, high = scratch.boxes.low[c], scratch.boxes.high[c]
        so_far, unit = scratch.next_left[k], rows.unit[k]
        for i in range(len(indices) if k < rows.n_classes else 0):
            so_far += amount(rows.weight[indices[i]]) * (rows.label[indices[i]] == k)
            low[i] = high[i] = so_far * unit
        for i in range(len(indices) if k >= rows.n_classes else 0):
            so_far += rows.extra[indices[i], k - rows.n_classes]
            low[i] = high[i] = so_far * unit
        scratch.next_left[k] = so_far
    bound_boxes(search, scratch.boxes, len(indices), False)


@lazy
@hot
def _screen_two_channels(search: NodeSearch, scratch: ThreadScratch, indices: Array) -> None:
    """The sum of the distances without their signs is not kept up, as no exact cost reads it."""
    rows, after, left = search.rows, scratch.next_left, scratch.boxes.temporary
    one, other = search.channels[0], search.channels[1]
    first, second, unit, other_unit = after[one], after[other], rows.unit[one], rows.unit[other]
    for i in range(len(indices)):
        row = indices[i]
        if rows.n_classes:
            added = amount(rows.weight[row])
            own = added * (rows.label[row] == one)
            first, second = first + own, second + added - own
        else:
            first, second = first + rows.extra[row, WEIGHT], second + rows.extra[row, DEVIATION]
        left[0, i], left[1, i] = first * unit, second * other_unit
    after[one], after[other] = first, second
    least_squares_edges(search, left, scratch.boxes.edge[: len(indices)])


@lazy
@relaxed
def _screen_by_squares(search: NodeSearch, scratch: ThreadScratch, indices: Array) -> None:
    """Gini needs only each side's weight and sum of squares, however many classes there are.

    Each side grows from its own end, so that nothing is subtracted.
    """
    left, right, rough = scratch.next_left, scratch.next_right, scratch.boxes.edge
    weight, squares = _weigh_side(search, left)
    for i in range(len(indices)):
        weight, squares = _add_to_side(search.rows, left, indices[i], weight, squares)
        rough[i] = weight - squares / weight
    for k in channels_of(search):
        right[k] = search.sums[k] - left[k]
    weight, squares = _weigh_side(search, right)
    for i in range(len(indices) - 1, -1, -1):
        rough[i] += weight - squares / (weight + TINY)
        weight, squares = _add_to_side(search.rows, right, indices[i], weight, squares)


@inline
def _weigh_side(search: NodeSearch, sums: Array) -> tuple[float, float]:
    weight = squares = 0.0
    for k in channels_of(search):
        own = sums[k] * search.rows.unit[k]
        weight, squares = weight + own, squares + own * own
    return weight, squares


@inline
def _add_to_side(
    rows: WeightedRows, sums: Array, row: int, weight: float, squares: float
) -> tuple[float, float]:
    k, added = rows.label[row], amount(rows.weight[row])
    own, more = sums[k] * rows.unit[k], added * rows.unit[k]
    sums[k] += added
    return weight + more, squares + more * (2 * own + more)
