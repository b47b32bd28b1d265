"""Exact path-dependent Shapley values of a sum of trees.

Take a leaf of value v. For each column j on its path, let z_j be the share of the cover that
passes all the path's splits on j, and o_j be 1 if the row passes them, else 0. Column i then gets

    v (o_i - z_i) * integral from 0 to 1 of the product over j != i of (z_j (1 - t) + o_j t) dt,

since Shapley's weights are Beta integrals. The integrand is a polynomial, so a Gauss-Legendre rule
with half as many points as columns is exact. All its terms are positive: deep trees lose no digits.
"""

from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from reweigh.engine.data.matrix import InputMatrix
from reweigh.engine.predict.packed_forest import PackedForest
from reweigh.engine.predict.predictor import Predictor
from reweigh.engine.predict.traversal import any_goes_right, goes_right, load_block
from reweigh.model.forest import Forest
from reweigh.model.model import Model
from reweigh.model.schema import Schema
from reweigh.runtime.jit import inner, kernel
from reweigh.runtime.kernel_struct import KernelStruct
from reweigh.runtime.simd import WIDTH, add_to, aligned_empty, broadcast, load, store, where
from reweigh.runtime.threads import blocks, count_threads, thread_map
from reweigh.tables.containers import as_frame

_WORK_PER_TASK = 1 << 21


class _Paths(KernelStruct):
    """What lies between each node and its root. A node also stands for the branch into it."""

    parent: np.ndarray  # (nodes,) a root is its own
    earlier: np.ndarray  # (nodes,) the nearest branch above on the same column, or the root
    share: np.ndarray  # (nodes,) z, for this branch and the earlier ones
    size: np.ndarray  # (trees,)
    stump_mean: np.ndarray  # (slots, outputs) what the merged stumps give an average row
    points: np.ndarray  # the rule with n points is in [n, :n]
    weights: np.ndarray


class _Scratch(KernelStruct):
    """One thread's working arrays, for a block of rows."""

    tile: np.ndarray  # (slots, WIDTH)
    passes: np.ndarray  # (nodes of a tree, WIDTH) o, for a branch and the earlier ones
    product: np.ndarray  # (points, WIDTH)
    totals: np.ndarray  # (slots, outputs, WIDTH)
    branches: np.ndarray  # (slots,) the last branch on each column of a path
    on_path: np.ndarray  # (slots,) all False between leaves


class Shapley:
    """Divides rows' scores among the features, and gives a derived one's share to its column."""

    def __init__(self, predictor: Predictor, schema: Schema) -> None:
        self._schema, self._sources = schema, schema.sources(predictor.packed.used)
        forest, self._packed = predictor.forest, predictor.packed
        self._paths, self._mean = _paths(forest, self._packed), _mean_scores(forest, self._packed)
        self._work_per_row = int(forest.depth.sum()) + self._paths.stump_mean.size

    def values(self, X: Any, n_jobs: int | None = 1, detailed: bool = False) -> np.ndarray:
        """Give shape (n_rows, n_columns + 1, n_outputs), with the mean scores last.

        With `detailed`, each derived feature keeps its own share.
        """
        packed, paths, matrix = self._packed, self._paths, InputMatrix.of(X)
        n_slots, n_outputs = paths.stump_mean.shape
        places = packed.used if detailed else self._sources
        width = self._schema.n_features if detailed else self._schema.n_columns
        out = np.zeros((X.shape[0], width + 1, n_outputs))
        out[:, -1] = self._mean

        def run(rows: slice) -> None:
            scratch = _Scratch(
                tile=aligned_empty(np.uint64, n_slots),
                passes=aligned_empty(np.uint8, paths.size.max()),
                product=aligned_empty(np.float64, len(paths.points)),
                totals=aligned_empty(np.float64, n_slots, n_outputs),
                branches=np.empty(n_slots, np.int64),
                on_path=np.zeros(n_slots, np.bool_),
            )
            scratch.passes[0] = 1  # a root
            _explain_rows(packed, paths, matrix, rows.start, rows.stop, scratch, places, out)

        tasks = blocks(X.shape[0], WIDTH * (1 + _WORK_PER_TASK // (WIDTH * self._work_per_row)))
        thread_map(run, tasks, count_threads(n_jobs))
        return out


def _mean_scores(forest: Forest, packed: PackedForest) -> np.ndarray:
    (leaves,) = (forest.left == 0).nonzero()
    share = forest.cover[leaves] / forest.cover[forest.root[forest.tree[leaves]]]
    parts = share[:, None] * packed.value[leaves]
    return np.bincount(forest.outputs(leaves).ravel(), parts.ravel(), len(packed.constant))


def _paths(forest: Forest, packed: PackedForest) -> _Paths:
    parent = forest.parent
    earlier, share = np.empty_like(parent), forest.cover / forest.cover[parent]
    _link_branches(forest.column[parent], parent, earlier, share)
    most_points = (min(forest.depth.max(), len(packed.used)) + 1) // 2
    points, weights = _gauss_rules(int(most_points))
    return _Paths(parent, earlier, share, forest.size, _stump_mean(forest, packed), points, weights)


def _stump_mean(forest: Forest, packed: PackedForest) -> np.ndarray:
    """Give the mean of what the merged stumps add, which is 0 for a row in every stump's origin."""
    roots = np.delete(packed.root, packed.unfolded)
    slots = packed.splits["slot"][roots, None]
    mean = np.zeros((len(packed.used), len(packed.constant)))
    for leaves in (roots + 1, roots + 2):
        share = forest.cover[leaves] / forest.cover[roots] - (leaves == packed.origin)
        np.add.at(mean, (slots, forest.outputs(leaves)), share[:, None] * packed.value[leaves])
    return mean


@cache
def _gauss_rules(most_points: int) -> np.ndarray:
    rules = np.zeros((2, most_points + 1, most_points + 1))
    for n in range(1, most_points + 1):
        points, weights = np.polynomial.legendre.leggauss(n)
        rules[:, n, :n] = (points + 1) / 2, weights / 2
    return rules


@kernel
def _link_branches(
    column: np.ndarray, parent: np.ndarray, earlier: np.ndarray, share: np.ndarray
) -> None:
    for node in range(len(parent)):
        above = parent[node]
        while above != parent[above] and column[above] != column[node]:
            above = parent[above]
        earlier[node] = above
        share[node] *= share[above]


@kernel
def _explain_rows(
    packed: PackedForest,
    paths: _Paths,
    matrix: InputMatrix,
    start: int,
    stop: int,
    scratch: _Scratch,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each slot's values to its place in `out[start:stop]`."""
    for first in range(start, stop, WIDTH):
        load_block(packed, matrix, first, scratch.tile)
        _explain_stumps(packed, paths, scratch)
        for tree in packed.unfolded:
            root = packed.root[tree]
            for node in range(root, root + paths.size[tree]):
                if packed.splits[node].left == node:
                    _explain_leaf(packed, paths, scratch, root, node)
                else:
                    _pass_split(packed, paths, scratch, root, node)
        for r in range(min(WIDTH, stop - first)):
            for slot in range(len(packed.used)):
                for k in range(len(packed.constant)):
                    out[first + r, places[slot], k] += scratch.totals[slot, k, r]


@inner
def _explain_stumps(packed: PackedForest, paths: _Paths, scratch: _Scratch) -> None:
    """Start the totals: a column's stumps give it their sum, less their mean."""
    for slot in range(len(packed.used)):
        for k in range(len(packed.constant)):
            store(scratch.totals[slot, k], -paths.stump_mean[slot, k])
    for i in range(len(packed.stumps)):
        stump = packed.stumps[i]
        right = goes_right(load(scratch.tile[stump.slot]), stump)
        add_to(scratch.totals[stump.slot, stump.output], where(right, stump.gain, 0.0))


@inner
def _pass_split(
    packed: PackedForest, paths: _Paths, scratch: _Scratch, root: int, node: int
) -> None:
    split = packed.splits[node]
    keys, before = scratch.tile[split.slot], load(scratch.passes[paths.earlier[split.left] - root])
    left, right = scratch.passes[split.left - root], scratch.passes[split.left + 1 - root]
    if split.n_codes:
        for r in range(WIDTH):
            right[r] = any_goes_right(packed, keys[r], split)
        turns = load(right) != 0
    else:
        turns = goes_right(load(keys), split)
    store(left, where(turns, 0, before))
    store(right, where(turns, before, 0))


@inner
def _list_branches(
    packed: PackedForest, paths: _Paths, scratch: _Scratch, root: int, node: int
) -> int:
    """List the last branch on each column of a leaf's path, and count them."""
    n_branches = 0
    while node != root:
        slot = packed.splits[paths.parent[node]].slot
        if not scratch.on_path[slot]:
            scratch.on_path[slot], scratch.branches[n_branches] = True, node
            n_branches += 1
        node = paths.parent[node]
    for branch in scratch.branches[:n_branches]:
        scratch.on_path[packed.splits[paths.parent[branch]].slot] = False
    return n_branches


@inner
def _explain_leaf(
    packed: PackedForest, paths: _Paths, scratch: _Scratch, root: int, leaf: int
) -> None:
    branches = scratch.branches[: _list_branches(packed, paths, scratch, root, leaf)]
    n_points = (len(branches) + 1) // 2
    for q in range(n_points):
        t, product = paths.points[n_points, q], broadcast(paths.weights[n_points, q])
        for branch in branches:
            passes, absent = load(scratch.passes[branch - root]) != 0, paths.share[branch] * (1 - t)
            product = product * where(passes, absent + t, absent)
        store(scratch.product[q], product)
    for branch in branches:
        passes = load(scratch.passes[branch - root]) != 0
        z, credit = paths.share[branch], broadcast(0.0)
        for q in range(n_points):  # (o - z), over the column's own factor
            t = paths.points[n_points, q]
            passed, failed = (1 - z) / (z * (1 - t) + t), -1 / (1 - t)
            credit = credit + load(scratch.product[q]) * where(passes, passed, failed)
        totals = scratch.totals[packed.splits[paths.parent[branch]].slot]
        for k in range(packed.value.shape[1]):
            add_to(totals[packed.output[leaf] + k], credit * packed.value[leaf, k])


def to_shap(model: Model, contributions: np.ndarray, X: Any, encoded: Any) -> Any:
    """Wrap contributions for SHAP's plots, which colour by `encoded` and print the cells of X."""
    import shap

    n_columns = model.schema.n_columns
    numbers = encoded[:, :n_columns]
    return shap.Explanation(
        contributions[:, :-1],
        base_values=contributions[:, -1],
        data=numbers.toarray() if issparse(numbers) else numbers,
        display_data=_cells(X) if model.schema.special else None,
        feature_names=[*map(model.schema.name, range(n_columns))],
        output_names=model.class_names if contributions.ndim == 3 else None,
    )


def _cells(X: Any) -> np.ndarray:
    """Copy a table cell by cell, as its columns may have no type in common."""

    def printable(cell: Any) -> Any:  # SHAP's plots take any cell that is not text for a number
        return np.nan if cell is None else cell if isinstance(cell, Real) else str(cell)

    cells = np.array(X if (frame := as_frame(X)) is None else frame.rows(), object)
    return np.frompyfunc(printable, 1, 1)(cells.reshape(len(cells), -1))
