"""Sending rows to their nodes: those of a batch to its children, and at last all to their leaves.

Each block of rows is divided by itself. Once it is known how many of every block go left, each is
moved to its place, so that a child's rows still ascend. A row's bin nearly always tells its side.
Only in the bin that the threshold cuts through is its value read.

Blocks depend on the node alone, so sums taken block by block are the same on any threads and batch.
"""

from reweigh.engine import NONE
from reweigh.engine.arrays import fill, lower_bound
from reweigh.engine.data.codes import BinnedData, value_bins, write_codes
from reweigh.engine.data.matrix import prefetch_cell, value_at
from reweigh.engine.workspace import LEFT, RIGHT, Batch, Node, Workspace, indices_of
from reweigh.runtime.crew import ROW_BLOCK, shared
from reweigh.runtime.jit import Array, hot, inline, inner, lazy, signed

_BOTH = 2  # the side of the bin that the threshold cuts through

_ROWS_PER_RANGE, _ROWS_PER_SEARCH = 16384, 1024


@inner
def partition_rows(work: Workspace, count: int) -> None:
    """Give the children of the batch's `count` parents their rows and their tags."""
    batch, nodes = work.batch, work.tree.nodes
    for seat in range(count):
        list_blocks(batch, seat, size_of(nodes[batch.parents[seat]]))
    n_tasks = deal_blocks(batch, count, work.crew.size)
    _side_bins(work.crew, count, work)
    _divide_block(work.crew, n_tasks, work)
    for seat in range(count):
        parent, n_left = nodes[batch.parents[seat]], 0
        for at in range(batch.first_block[seat], batch.first_block[seat + 1]):
            batch.blocks[at].left_before = n_left
            n_left += batch.blocks[at].n_left
        left, right, middle = nodes[parent.left], nodes[parent.left + 1], parent.start + n_left
        left.start, left.stop, right.start, right.stop = parent.start, middle, middle, parent.stop
        left.tag = right.tag = parent.tag
        if left.depth < work.options.max_depth and not work.options.max_bins:  # tags will be read
            smaller = parent.left + (size_of(left) >= size_of(right))
            nodes[smaller].tag = work.partition.root_tag[0] + smaller
    _place_block(work.crew, n_tasks, work)


@inner
def list_blocks(batch: Batch, seat: int, n_rows: int) -> None:
    """List the blocks of a node, after those of the seats before it."""
    at = batch.first_block[seat]
    for start in range(0, n_rows, ROW_BLOCK):
        block = batch.blocks[at]
        block.seat, block.start, block.stop = seat, start, min(start + ROW_BLOCK, n_rows)
        at += 1
    batch.first_block[seat + 1] = at


@inner
def deal_blocks(batch: Batch, count: int, n_threads: int) -> int:
    """Make tasks of the blocks of `count` nodes, and count them.

    Each thread is dealt the same part of every node, and so keeps to the rows in its own cache.
    """
    task = offset = 0
    for thread in range(n_threads):
        for seat in range(count):
            first = batch.first_block[seat]
            n_blocks = batch.first_block[seat + 1] - first
            for at in range(thread * n_blocks // n_threads, (thread + 1) * n_blocks // n_threads):
                block = batch.blocks[first + at]
                batch.task_block[task], block.offset = first + at, offset
                task, offset = task + 1, offset + block.stop - block.start
    return task


@inline
def size_of(node: Node) -> int:
    """Count a node's rows on this shard."""
    return node.stop - node.start


@shared
@inner
def _side_bins(seat: int, thread: int, work: Workspace) -> None:
    """Fill `bin_side` for the column that a parent is split by."""
    data, number, bin_side = work.data, work.batch.parents[seat], work.batch.bin_side[seat]
    node = work.tree.nodes[number]
    first, stop = value_bins(data, node.column)
    if data.matrix.sparse:
        _spread_codes(data, node.column, work.batch.codes[seat])
    bin_side[stop - first] = node.missing == LEFT
    if data.categorical[node.column]:
        for b in range(first, stop):
            side = work.tree.level_side[number, int(data.bin_top[b])]
            bin_side[b - first] = RIGHT if side == NONE else side
        return
    cut = lower_bound(data.bin_top, first, stop, node.threshold)
    if len(data.bin_edge):  # the threshold moves to the edge after the last bin that goes left
        cut -= cut == stop or data.bin_top[cut] > node.threshold
        node.threshold, cut = data.bin_edge[cut], cut + 1
    fill(bin_side[: cut - first], LEFT)
    fill(bin_side[cut - first : stop - first], RIGHT)
    if cut < stop and data.bin_top[cut] == node.threshold:
        bin_side[cut - first] = LEFT
    elif cut < stop and data.bin_multivalued[cut]:
        bin_side[cut - first] = _BOTH
        if 8 * size_of(node) > data.matrix.n_rows:  # then it has many of the bin's rows
            for row in data.order[data.bin_start[cut] : data.bin_start[cut + 1]]:
                prefetch_cell(data.matrix, row, node.column)


@lazy
@hot
def _spread_codes(data: BinnedData, column: int, codes: Array) -> None:
    """Write every row's bin within a sparse column."""
    fill(codes, data.zero_bin[column] - data.first_bin[column])
    write_codes(data, column, codes)


@shared
@hot
def _divide_block(task: int, thread: int, work: Workspace) -> None:
    """Write the rows that go left from the start of the block, and the rest from its end."""
    batch, data, block = work.batch, work.data, work.batch.blocks[work.batch.task_block[task]]
    node, bin_side = work.tree.nodes[batch.parents[block.seat]], batch.bin_side[block.seat]
    codes = batch.codes[block.seat] if data.matrix.sparse else data.column_codes[node.column]
    indices = indices_of(work.partition, node)[block.start : block.stop]
    out = work.partition.divided[block.offset :]
    n_left, last = 0, len(indices) - 1
    for row in indices:
        side = signed(bin_side[codes[row]])
        if side == _BOTH:
            side = signed(value_at(data.matrix, row, node.column) <= node.threshold)
        out[n_left] = out[last] = row  # writing both sides spares a branch that is hard to predict
        n_left, last = n_left + side, last + side - 1
    block.n_left = n_left


@shared
@hot
def _place_block(task: int, thread: int, work: Workspace) -> None:
    partition, nodes = work.partition, work.tree.nodes
    block = work.batch.blocks[work.batch.task_block[task]]
    parent = nodes[work.batch.parents[block.seat]]
    left, right = nodes[parent.left], nodes[parent.left + 1]
    divided = partition.divided[block.offset : block.offset + block.stop - block.start]
    lefts, rights = divided[: block.n_left], divided[block.n_left :]
    out = partition.indices[left.start + block.left_before :]
    for i in range(len(lefts)):
        out[i] = lefts[i]
    out = partition.indices[right.start + block.start - block.left_before :]
    for i in range(len(rights)):
        out[i] = rights[len(rights) - 1 - i]
    if left.tag != right.tag:
        retagged = rights if left.tag == parent.tag else lefts
        _tag_rows(partition.tag, retagged, max(left.tag, right.tag))


@inner
def _tag_rows(tags: Array, indices: Array, tag: int) -> None:
    for row in indices:
        tags[row] = tag


@inline
def count_ranges(work: Workspace) -> int:
    """Say into how many ranges of rows a pass over all the leaves is cut.

    Leaves' rows interleave, so threads that took a leaf each would write to the same cache lines.
    """
    rows_in_range = max(_ROWS_PER_RANGE, _ROWS_PER_SEARCH * work.tree.n_nodes[0] // 2)
    return work.crew.size * (1 + work.data.matrix.n_rows // (work.crew.size * rows_in_range))


@inner
def in_range(work: Workspace, node: Node, task: int, n_ranges: int) -> Array:
    """List the rows that a node has in one range."""
    indices, n_rows = indices_of(work.partition, node), work.data.matrix.n_rows
    if n_ranges == 1:
        return indices
    start = lower_bound(indices, 0, len(indices), task * n_rows // n_ranges)
    stop = lower_bound(indices, start, len(indices), (task + 1) * n_rows // n_ranges)
    return indices[start:stop]


@lazy
@inner
def mark_leaves(work: Workspace, out: Array, otherwise: int) -> None:
    """Write each row's leaf in the newest tree, or `otherwise` if it was not grown on the row."""
    _mark_range(work.crew, count_ranges(work), work, out, otherwise)


@shared
@hot
def _mark_range(task: int, thread: int, work: Workspace, out: Array, otherwise: int) -> None:
    n_ranges = count_ranges(work)
    if work.partition.n_active[0] < len(out):
        fill(out[task * len(out) // n_ranges : (task + 1) * len(out) // n_ranges], otherwise)
    for node in range(work.tree.n_nodes[0]):
        if work.tree.nodes[node].left == 0:
            indices = in_range(work, work.tree.nodes[node], task, n_ranges)
            for i in range(len(indices)):
                out[indices[i]] = node
