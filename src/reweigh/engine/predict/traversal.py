"""Kernels that send rows through trees.

Rows come in blocks of `WIDTH`, one in each lane of a SIMD vector. A block's *tile* has a line for
each slot, with the keys of the rows' values. Lanes past the last row hold leftovers, which reach
some leaf and are ignored. For a single row, lines are one item long, so that one vector converts
many slots; `WIDTH` spare lines then follow.

Kernels take `tiles` for several blocks, which go through a tree together, so that a large tree is
fetched once for them all. A forest of stumps has None for `plan`, and compiles no tree code.
"""

from typing import Any

import numpy as np

from reweigh.engine.data.matrix import InputMatrix, stored
from reweigh.engine.predict.packed_forest import SIGN, PackedForest, TraversalPlan
from reweigh.runtime.intrinsics import bits_of, from_bits, prefetch
from reweigh.runtime.jit import Array, inline, inner, kernel, lazy, signed, unsigned
from reweigh.runtime.simd import WIDTH, broadcast, load, store, where

_FEW_ROWS = 12  # so few are quicker one by one than as a block
_STRIP = 8  # rows that are read together: no more than the prefetcher can follow


@kernel
def score_rows(
    packed: PackedForest,
    plan: TraversalPlan | None,
    matrix: InputMatrix,
    start: int,
    tiles: Array,
    spare: Array,
    at: Array,
    out: Array,
) -> None:
    """Fill `out` with the scores of the rows from `start` on. `spare` and `at` are scratch."""
    for first in range(0, len(out), len(tiles) * WIDTH):
        n_blocks = min(len(tiles), (len(out) - first + WIDTH - 1) // WIDTH)
        for block in range(n_blocks):
            row = first + block * WIDTH
            load_block(packed, matrix, start + row, tiles[block])
            _score_stumps(packed, tiles[block], spare, out[row : row + WIDTH])
        if plan is not None:
            if len(out) <= _FEW_ROWS:
                _add_singly(packed, plan, tiles[0], at, out)
                return
            for tree in packed.unfolded:
                for block in range(n_blocks):
                    row = first + block * WIDTH
                    if n_blocks > 1:
                        _fetch_part(packed, tree + 1, block, n_blocks)
                    descend(packed, plan, tree, tiles[block], at)
                    add_leaves(packed, at, out[row : row + WIDTH])


@kernel
def find_leaves(
    packed: PackedForest,
    plan: TraversalPlan,
    matrix: InputMatrix,
    start: int,
    tiles: Array,
    trees: Array,
    out: Array,
) -> None:
    """Fill `out`, of shape (blocks, trees, WIDTH), with the leaves of the rows from `start` on."""
    for first in range(0, len(out), len(tiles)):
        n_blocks = min(len(tiles), len(out) - first)
        for block in range(n_blocks):
            load_block(packed, matrix, start + (first + block) * WIDTH, tiles[block])
        if matrix.n_rows - start <= _FEW_ROWS:
            for t in range(len(trees)):
                store(out[0, t], 0)
            for row in range(matrix.n_rows - start):
                _walk_row(packed, plan, trees, tiles[0], row, out[0, :, row])
            return
        for t in range(len(trees)):
            for block in range(n_blocks):
                if n_blocks > 1:
                    _fetch_part(packed, trees[t] + 1, block, n_blocks)
                descend(packed, plan, trees[t], tiles[block], out[first + block, t])


@inner
def load_block(packed: PackedForest, matrix: InputMatrix, first: int, tile: Array) -> None:
    """Fill the tile for the block that begins at row `first`."""
    count = min(WIDTH, matrix.n_rows - first)
    if matrix.sparse:
        _load_sparse(packed, matrix, first, count, tile)
    else:
        for strip in range(0, count, _STRIP):
            for slot in range(unsigned(len(packed.used))):
                column = packed.used[slot]
                for r in range(unsigned(strip), unsigned(min(strip + _STRIP, count))):
                    tile[slot, r] = bits_of(stored(matrix, unsigned(first) + r, column))
    # As `to_keys` does, but on the values' bits: those of a NaN are above infinity's.
    for slot in range(0, len(packed.used), WIDTH // tile.shape[1]):
        bits = load(tile[slot])
        keys = where(bits > SIGN, bits ^ -1, bits | SIGN)
        store(tile[slot], where(bits & ~SIGN > bits_of(np.inf), 0, keys))


@lazy
@inner
def _load_sparse(
    packed: PackedForest, matrix: InputMatrix, first: int, count: int, tile: Array
) -> None:
    for slot in range(0, len(packed.used), WIDTH // tile.shape[1]):
        store(tile[slot], 0)
    for r in range(count):
        for entry in range(matrix.row_start[first + r], matrix.row_start[first + r + 1]):
            column = matrix.entry_column[entry]
            if 0 <= column < len(packed.slot_of) and packed.slot_of[column] >= 0:
                tile[packed.slot_of[column], r] = bits_of(stored(matrix, 0, entry))


@inline
def _score_stumps(packed: PackedForest, tile: Array, spare: Array, out: Array) -> None:
    """Start the scores. The stumps are in the order of their outputs."""
    i = 0
    for k in range(unsigned(len(packed.constant))):
        score = broadcast(packed.constant[k])
        while i < len(packed.stumps) and packed.stumps[unsigned(i)].output == k:
            stump = packed.stumps[unsigned(i)]
            score = where(goes_right(load(tile[stump.slot]), stump), score + stump.gain, score)
            i += 1
        store(spare, score)
        for r in range(unsigned(len(out))):
            out[r, k] = spare[r]


@lazy
@inner
def _add_singly(
    packed: PackedForest, plan: TraversalPlan, tile: Array, at: Array, scores: Array
) -> None:
    for row in range(len(scores)):
        for first in range(0, len(packed.unfolded), WIDTH):
            trees = packed.unfolded[first : first + WIDTH]
            _walk_row(packed, plan, trees, tile, row, at)
            for leaf in at[: len(trees)]:
                for k in range(unsigned(packed.value.shape[1])):
                    scores[row, unsigned(packed.output[leaf]) + k] += packed.value[leaf, k]


@inner
def _walk_row(
    packed: PackedForest, plan: TraversalPlan, trees: Array, tile: Array, row: int, at: Array
) -> None:
    """Find one row's leaves, a level of each tree in turn, so that the loads overlap."""
    depth, by_category = 0, len(plan.levels) > 0
    for t in range(unsigned(len(trees))):
        at[t], depth = packed.root[trees[t]], max(depth, plan.depth[trees[t]])
    for _ in range(depth):
        for t in range(unsigned(len(trees))):
            at[t] = _child(packed, at[t], tile, unsigned(row), by_category)


@inner
def _fetch_part(packed: PackedForest, tree: int, part: int, n_parts: int) -> None:
    """Start loading a part of the next tree, so that it arrives while this one is in use."""
    if tree + 1 < len(packed.root):
        root, size = packed.root[tree], packed.root[tree + 1] - packed.root[tree]
        for node in range(root + size * part // n_parts, root + size * (part + 1) // n_parts, 2):
            prefetch(packed.splits, node)
            prefetch(packed.value[node], 0)


@inline
def descend(packed: PackedForest, plan: TraversalPlan, tree: int, tile: Array, at: Array) -> None:
    """Put the leaves of a block's rows in `at`."""
    if plan.by_category[tree]:  # a constant flag gives other trees a loop without the test
        _descend_block(packed, plan, tree, tile, at, True)
    else:
        _descend_block(packed, plan, tree, tile, at, False)


@inline
def _descend_block(
    packed: PackedForest, plan: TraversalPlan, tree: int, tile: Array, at: Array, by_category: bool
) -> None:
    """Try every split of the top on every row. Below it, take each row down a level in turn."""
    nodes = broadcast(plan.entry[tree])
    for i in range(unsigned(plan.turn_start[tree]), unsigned(plan.turn_start[tree + 1])):
        turn = plan.turns[i]
        keys = load(tile[turn.slot])
        right = goes_right(keys, turn)
        if by_category:
            for j in range(plan.level_span[i, 0], plan.level_span[i, 1]):
                right = right ^ (keys == plan.levels[unsigned(j)])
        nodes = where(right & (nodes == turn.replaces), turn.node, nodes)
    store(at, nodes)
    for _ in range(plan.below[tree]):
        for r in range(unsigned(WIDTH)):
            at[r] = _child(packed, at[r], tile, r, by_category)


@inline
def _child(packed: PackedForest, node: Any, tile: Array, row: Any, by_category: bool) -> int:
    split = packed.splits[node]
    key = tile[split.slot, row]
    right = any_goes_right(packed, key, split) if by_category else goes_right(key, split)
    return unsigned(split.left) + unsigned(right)


@inline
def add_leaves(packed: PackedForest, at: Array, scores: Array) -> None:
    """Add each row's leaf to its scores, of shape (rows, outputs)."""
    rows = range(unsigned(len(scores)))
    if scores.shape[1] == 1:
        for r in rows:
            scores[r, 0] += packed.value[at[r], 0]
    elif packed.value.shape[1] == 1:
        for r in rows:
            scores[r, unsigned(packed.output[at[r]])] += packed.value[at[r], 0]
    else:
        for r in rows:
            leaf = at[r]
            for k in range(unsigned(scores.shape[1])):
                scores[r, k] += packed.value[leaf, k]


@inline
def goes_right(key: Any, test: Any) -> Any:
    """Say which way a split by threshold sends a key, or each of a vector."""
    return key - test.missing_right > test.limit


@inline
def any_goes_right(packed: PackedForest, key: Any, split: Any) -> bool:
    """Say which way a split of either kind sends a key, without a branch."""
    bits = min(key ^ SIGN, unsigned(bits_of(float(split.n_codes))))  # NaN's come above any code's
    code = int(from_bits(signed(bits)))
    return goes_right(key, split) ^ packed.listed[unsigned(split.table + code)]
