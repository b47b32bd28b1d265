"""Cutting the rows of a batch's nodes into blocks, which are the tasks of a pass over them.

Blocks depend on the node alone, and their sums are added in order. So floats too come out the
same, whatever the threads and the batch.
"""

import numpy as np

from reweigh.engine.workspace import Batch, Node
from reweigh.runtime.crew import ROW_BLOCK
from reweigh.runtime.jit import Array, inline, inner

# The stats of some rows: sums and, from HIGHEST on, maxima. The last four are of the targets.
COUNT, COVER, MOMENT, SQUARE, HIGHEST, NEGATED_LOWEST, N_STATS = range(7)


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
            first, n_blocks = (
                batch.first_block[seat],
                batch.first_block[seat + 1] - batch.first_block[seat],
            )
            for at in range(thread * n_blocks // n_threads, (thread + 1) * n_blocks // n_threads):
                block = batch.blocks[first + at]
                batch.task_block[task], block.offset = first + at, offset
                task, offset = task + 1, offset + block.stop - block.start
    return task


@inner
def add_blocks(block_stats: Array, first: int, stop: int, out: Array) -> None:
    """Combine the stats of some blocks."""
    for stat in range(N_STATS):
        whole = 0.0 if stat < HIGHEST else -np.inf
        for block in range(first, stop):
            part = block_stats[block, stat]
            whole = whole + part if stat < HIGHEST else max(whole, part)
        out[stat] = whole


@inline
def size_of(node: Node) -> int:
    """Count a node's rows on this shard."""
    return node.stop - node.start
