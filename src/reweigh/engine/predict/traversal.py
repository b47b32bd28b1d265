"""Kernels that send rows through trees.

Rows come in blocks of `LANES`. A block's *tile* has a line for each slot, with the keys of the
rows' values. The lanes past the last row hold anything, and are routed as harmlessly as any.
A lone row's lines are one item long, so a vector spans many, and `LANES` more follow the slots'.

Kernels take `tiles` for several blocks, which go through a tree together, so that a large tree is
fetched once for them all. A forest of stumps has None for `descent`, and compiles no tree code.
"""

from typing import Any

import numpy as np

from reweigh.engine.data.matrix import Matrix, stored
from reweigh.engine.predict.packed_forest import SIGN, Descent, Program
from reweigh.runtime.intrinsics import bits_of, from_bits, prefetch
from reweigh.runtime.jit import inline, inner, kernel, lazy, signed, unsigned
from reweigh.runtime.simd import LANES, load, repeat, store, where

_FEW_ROWS = 12  # are quicker one by one than as a block
_STRIP = 8  # rows that are read together: no more than the prefetcher can follow


@kernel
def score_rows(
    program: Program,
    descent: Descent | None,
    matrix: Matrix,
    start: int,
    tiles: np.ndarray,
    spare: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with the scores of the rows from `start` on. `spare` has `LANES` floats."""
    for first in range(0, len(out), len(tiles) * LANES):
        n_blocks = min(len(tiles), (len(out) - first + LANES - 1) // LANES)
        for block in range(n_blocks):
            row = first + block * LANES
            load_block(program, matrix, start + row, tiles[block])
            _score_stumps(program, tiles[block], spare, out[row : row + LANES])
        if descent is not None:
            at = spare.view(np.uint32)
            if len(out) <= _FEW_ROWS:
                _add_singly(program, descent, tiles[0], at, out)
                return
            for tree in program.unfolded:
                for block in range(n_blocks):
                    row = first + block * LANES
                    if n_blocks > 1:
                        _fetch_part(program, tree + 1, block, n_blocks)
                    descend(program, descent, tree, tiles[block], at)
                    add_leaves(program, at, out[row : row + LANES])


@kernel
def find_leaves(
    program: Program,
    descent: Descent,
    matrix: Matrix,
    start: int,
    tiles: np.ndarray,
    trees: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, of shape (blocks, trees, LANES), with the leaves of the rows from `start` on."""
    for first in range(0, len(out), len(tiles)):
        n_blocks = min(len(tiles), len(out) - first)
        for block in range(n_blocks):
            load_block(program, matrix, start + (first + block) * LANES, tiles[block])
        if matrix.n_rows - start <= _FEW_ROWS:
            for t in range(len(trees)):
                store(out[0, t], 0)
            for row in range(matrix.n_rows - start):
                _walk_row(program, descent, trees, tiles[0], row, out[0, :, row])
            return
        for t in range(len(trees)):
            for block in range(n_blocks):
                if n_blocks > 1:
                    _fetch_part(program, trees[t] + 1, block, n_blocks)
                descend(program, descent, trees[t], tiles[block], out[first + block, t])


@inner
def load_block(program: Program, matrix: Matrix, first: int, tile: np.ndarray) -> None:
    """Fill the tile for the block that begins at row `first`."""
    count, values = min(LANES, matrix.n_rows - first), tile.view(np.float64)
    if matrix.sparse:
        _load_sparse(program, matrix, first, count, values)
    else:
        for strip in range(0, count, _STRIP):
            for slot in range(unsigned(len(program.used))):
                column = program.used[slot]
                for r in range(unsigned(strip), unsigned(min(strip + _STRIP, count))):
                    values[slot, r] = stored(matrix, unsigned(first) + r, column)
    for slot in range(0, len(program.used), LANES // tile.shape[1]):  # as `to_keys` does
        value, bits = load(values[slot]), load(tile[slot])
        keys = where(value < 0, bits ^ -1, bits | SIGN)
        store(tile[slot], where(value == value, keys, 0))


@lazy
@inner
def _load_sparse(
    program: Program, matrix: Matrix, first: int, count: int, values: np.ndarray
) -> None:
    for slot in range(0, len(program.used), LANES // values.shape[1]):
        store(values[slot], 0.0)
    for r in range(count):
        for entry in range(matrix.row_start[first + r], matrix.row_start[first + r + 1]):
            column = matrix.entry_column[entry]
            if 0 <= column < len(program.slot_of) and program.slot_of[column] >= 0:
                values[program.slot_of[column], r] = stored(matrix, 0, entry)


@inline
def _score_stumps(program: Program, tile: np.ndarray, spare: np.ndarray, out: np.ndarray) -> None:
    """Start the scores. The steps are in the order of their outputs."""
    i = 0
    for k in range(unsigned(len(program.constant))):
        score = repeat(program.constant[k])
        while i < len(program.steps) and program.steps[unsigned(i)].output == k:
            step = program.steps[unsigned(i)]
            score = where(goes_right(load(tile[step.slot]), step), score + step.gain, score)
            i += 1
        store(spare, score)
        for r in range(unsigned(len(out))):
            out[r, k] = spare[r]


@lazy
@inner
def _add_singly(
    program: Program, descent: Descent, tile: np.ndarray, at: np.ndarray, scores: np.ndarray
) -> None:
    for row in range(len(scores)):
        for first in range(0, len(program.unfolded), LANES):
            trees = program.unfolded[first : first + LANES]
            _walk_row(program, descent, trees, tile, row, at)
            for leaf in at[: len(trees)]:
                for k in range(unsigned(program.value.shape[1])):
                    scores[row, unsigned(program.output[leaf]) + k] += program.value[leaf, k]


@inner
def _walk_row(
    program: Program,
    descent: Descent,
    trees: np.ndarray,
    tile: np.ndarray,
    row: int,
    at: np.ndarray,
) -> None:
    """Find one row's leaves, a level of each tree in turn, so that no step waits for the last."""
    depth, by_category = 0, len(descent.levels) > 0
    for t in range(unsigned(len(trees))):
        at[t], depth = program.root[trees[t]], max(depth, descent.depth[trees[t]])
    for _ in range(depth):
        for t in range(unsigned(len(trees))):
            at[t] = _step(program, at[t], tile, unsigned(row), by_category)


@inner
def _fetch_part(program: Program, tree: int, part: int, n_parts: int) -> None:
    """Start loading a share of the next tree, so that it arrives while this one is at work."""
    if tree + 1 < len(program.root):
        root, size = program.root[tree], program.root[tree + 1] - program.root[tree]
        for node in range(root + size * part // n_parts, root + size * (part + 1) // n_parts, 2):
            prefetch(program.splits, node)
            prefetch(program.value[node], 0)


@inline
def descend(
    program: Program, descent: Descent, tree: int, tile: np.ndarray, at: np.ndarray
) -> None:
    """Put the leaves of a block's rows in `at`."""
    if descent.by_category[tree]:  # compiled apart, or all trees would pay for the chance of it
        _descend_block(program, descent, tree, tile, at, True)
    else:
        _descend_block(program, descent, tree, tile, at, False)


@inline
def _descend_block(
    program: Program,
    descent: Descent,
    tree: int,
    tile: np.ndarray,
    at: np.ndarray,
    by_category: bool,
) -> None:
    """Try every split of the top on every row. Below it, take each row down a level in turn."""
    nodes = repeat(descent.entry[tree])
    for i in range(unsigned(descent.turn_start[tree]), unsigned(descent.turn_start[tree + 1])):
        turn = descent.turns[i]
        keys = load(tile[turn.slot])
        right = goes_right(keys, turn)
        if by_category:
            for j in range(descent.level_span[i, 0], descent.level_span[i, 1]):
                right = right ^ (keys == descent.levels[unsigned(j)])
        nodes = where(right & (nodes == turn.source), turn.target, nodes)
    store(at, nodes)
    for _ in range(descent.below[tree]):
        for r in range(unsigned(LANES)):
            at[r] = _step(program, at[r], tile, r, by_category)


@inline
def _step(program: Program, node: Any, tile: np.ndarray, row: Any, by_category: bool) -> int:
    split = program.splits[node]
    key = tile[split.slot, row]
    right = any_goes_right(program, key, split) if by_category else goes_right(key, split)
    return unsigned(split.left) + unsigned(right)


@inline
def add_leaves(program: Program, at: np.ndarray, scores: np.ndarray) -> None:
    """Add each row's leaf to its scores, of shape (rows, outputs)."""
    rows = range(unsigned(len(scores)))
    if scores.shape[1] == 1:
        for r in rows:
            scores[r, 0] += program.value[at[r], 0]
    elif program.value.shape[1] == 1:
        for r in rows:
            scores[r, unsigned(program.output[at[r]])] += program.value[at[r], 0]
    else:
        for r in rows:
            leaf = at[r]
            for k in range(unsigned(scores.shape[1])):
                scores[r, k] += program.value[leaf, k]


@inline
def goes_right(key: Any, test: Any) -> Any:
    """Say which way a split by threshold sends a key, or each of a vector."""
    return key - test.missing_right > test.limit


@inline
def any_goes_right(program: Program, key: Any, split: Any) -> bool:
    """Say which way a split of either kind sends a key, without a branch."""
    bits = min(key ^ SIGN, unsigned(bits_of(float(split.n_codes))))  # NaN's come above any code's
    code = int(from_bits(signed(bits)))
    return goes_right(key, split) ^ program.listed[unsigned(split.table + code)]
