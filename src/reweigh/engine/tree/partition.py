"""Partitioning a node's rows between its children.

A row's bin nearly always tells its side. Only in the bin that the threshold cuts through is its
value read.
"""

import numpy as np

from reweigh.engine.arrays import copy, fill, lower_bound
from reweigh.engine.constants import NONE
from reweigh.engine.data.binning import BinnedData, value_bins
from reweigh.engine.data.matrix import prefetch_cell, value_at
from reweigh.engine.workspace import LEFT, RIGHT, Node, RowPartition, indices_of
from reweigh.runtime.intrinsics import AHEAD, prefetch
from reweigh.runtime.jit import hot, inner, lazy

_BOTH = 2  # the side of the bin that the threshold cuts through


@inner
def partition_rows(
    partition: RowPartition, data: BinnedData, node: Node, level_side: np.ndarray
) -> int:
    """Put the rows that go left at a node's split before the others, and count them."""
    _side_bins(partition, data, node, level_side)
    if data.matrix.sparse:
        _spread_codes(data, node.column, partition.codes)
    indices, sides = indices_of(partition, node), partition.row_side
    left, right = partition.indices[node.start :], partition.right_rows
    n_left = n_right = 0
    for start in range(0, len(indices), len(sides)):
        batch = indices[start : start + len(sides)]
        _side_rows(partition, data, node, batch)
        for i in range(len(batch)):  # writing both sides spares a branch that is hard to predict
            left[n_left] = right[n_right] = batch[i]
            n_left, n_right = n_left + sides[i], n_right + 1 - sides[i]
    copy(right, left[n_left : n_left + n_right])
    return n_left


@inner
def _side_bins(
    partition: RowPartition, data: BinnedData, node: Node, level_side: np.ndarray
) -> None:
    """Fill `bin_side` for the column that is split."""
    (first, stop), bin_side = value_bins(data, node.column), partition.bin_side
    bin_side[stop - first] = node.missing == LEFT
    if data.categorical[node.column]:
        for b in range(first, stop):
            side = level_side[int(data.bin_top[b])]
            bin_side[b - first] = RIGHT if side == NONE else side
        return
    cut = lower_bound(data.bin_top, first, stop, node.threshold)
    if len(data.bin_edge):  # the threshold moves to the edge after the last bin that goes left
        cut -= cut == stop or data.bin_top[cut] > node.threshold
        node.threshold, cut = data.bin_edge[cut], cut + 1
    for code in range(stop - first):
        bin_side[code] = code < cut - first
    if cut < stop and data.bin_top[cut] == node.threshold:
        bin_side[cut - first] = LEFT
    elif cut < stop and data.bin_multivalued[cut]:
        bin_side[cut - first] = _BOTH
        if 8 * (node.stop - node.start) > len(partition.tag):  # then it has many of the bin's rows
            for row in data.order[data.bin_start[cut] : data.bin_start[cut + 1]]:
                prefetch_cell(data.matrix, row, node.column)


@hot
def _side_rows(partition: RowPartition, data: BinnedData, node: Node, batch: np.ndarray) -> None:
    """Fill `row_side` for some rows."""
    codes = partition.codes if data.matrix.sparse else data.column_codes[node.column]
    sides, n_unknown = partition.row_side, 0
    for i in range(len(batch)):
        sides[i] = partition.bin_side[codes[batch[i]]]
    for i in range(len(batch)):
        n_unknown += sides[i] == _BOTH
    for i in range(len(batch) if n_unknown else 0):
        if sides[i] == _BOTH:
            sides[i] = value_at(data.matrix, batch[i], node.column) <= node.threshold


@lazy
@hot
def _spread_codes(data: BinnedData, column: int, codes: np.ndarray) -> None:
    """Write every row's bin within a sparse column."""
    first = data.first_bin[column]
    fill(codes, data.zero_bin[column] - first)
    for b in range(first, data.first_bin[column + 1]):
        for row in data.order[data.bin_start[b] : data.bin_start[b + 1]]:
            codes[row] = b - first


@inner
def tag_rows(partition: RowPartition, node: Node) -> None:
    """Give a node's rows its tag."""
    tags, indices, tag = partition.tag, indices_of(partition, node), node.tag
    for i in range(len(indices)):
        prefetch(tags, indices[min(i + AHEAD, len(indices) - 1)])
        tags[indices[i]] = tag
