"""The engine's face for prediction: a forest's scores, leaves or medians, on threads."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from reweigh.engine.data.matrix import InputMatrix
from reweigh.engine.predict.median import Ranking
from reweigh.engine.predict.packed_forest import PackedForest, TraversalPlan
from reweigh.engine.predict.traversal import find_leaves, score_rows
from reweigh.model.forest import Forest
from reweigh.runtime.simd import WIDTH, aligned_empty, count_blocks
from reweigh.runtime.threads import blocks, count_threads, thread_map

_WORK_PER_TASK = 1 << 21
_LEAVES_AT_ONCE = 1 << 22
_CACHE = 1 << 19  # bytes that stay close to a core
_MOST_BLOCKS = 48


class Predictor:
    """Scores rows. Stumps are merged, so their cost follows the distinct splits.

    Leaf values are rounded to about 1e-16 of their greatest possible sum. Sums of them are
    then exact, so every order of addition (merged, staged, by row or batch) gives the same bits.
    Values that are not `summed` stay as they are. `reach` has the largest step of each tree.
    """

    def __init__(self, forest: Forest, n_outputs: int, summed: bool = True) -> None:
        self.forest, self._n_outputs, self._summed = forest, n_outputs, summed
        reach = forest.per_tree(np.maximum, np.abs(forest.value).max(axis=1))
        self._grid = 2.0 ** max(np.frexp(reach.sum())[1] - 51, -1000)
        self.reach = np.rint(reach / self._grid) * self._grid

    @cached_property
    def packed(self) -> PackedForest:
        """The trees as kernels read them. It waits, as most of `estimators_` never predict."""
        value, grid = self.forest.value, self._grid
        value = np.rint(value / grid) * grid if self._summed else value
        return PackedForest.of(self.forest, value, self._n_outputs)

    @cached_property
    def plan(self) -> TraversalPlan:
        """How rows get down the trees."""
        return TraversalPlan.of(self.forest, self.packed)

    def scores(self, X: Any, n_jobs: int | None = 1) -> np.ndarray:
        """Sum all the trees, to shape (n_rows, n_outputs)."""
        packed, matrix = self.packed, InputMatrix.of(X)
        plan = self.plan if len(packed.unfolded) else None
        out = np.empty((X.shape[0], len(packed.constant)))

        def run(rows: slice) -> None:
            scratch = self._tiles(rows), np.empty(WIDTH), np.empty(WIDTH, np.uint32)
            score_rows(packed, plan, matrix, rows.start, *scratch, out[rows])

        self._map_rows(run, len(out), len(packed.stumps) // 8 + 4 * len(packed.unfolded), n_jobs)
        return out

    def medians(self, X: Any, alphas: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        """Give each row's lower weighted median of the first `len(alphas)` trees."""
        ranking, matrix, out = self._ranking, InputMatrix.of(X), np.empty(X.shape[0])

        def run(rows: slice) -> None:
            leaves = self._find_leaves(matrix, rows, np.arange(len(alphas)))
            out[rows] = ranking.medians(leaves, alphas)[: rows.stop - rows.start]

        self._map_rows(run, len(out), 8 * len(alphas), n_jobs)
        return out

    def staged_medians(
        self, X: Any, alphas: np.ndarray, n_jobs: int | None = 1
    ) -> Iterator[np.ndarray]:
        """Yield `medians` after each tree."""
        ranking, matrix = self._ranking, InputMatrix.of(X)
        ranks = np.empty((len(alphas), X.shape[0]), np.uint32)

        def run(rows: slice) -> None:
            leaves = self._find_leaves(matrix, rows, np.arange(len(alphas)))
            ranks[:, rows] = ranking.staged_ranks(leaves, alphas, rows.stop - rows.start)

        self._map_rows(run, X.shape[0], 32 * len(alphas), n_jobs)
        return map(ranking.values.take, ranks)

    def leaves(self, X: Any, n_jobs: int | None = 1) -> Iterator[np.ndarray]:
        """Yield, tree by tree, the node of the forest that each row reaches."""
        matrix = InputMatrix.of(X)
        for part in blocks(len(self.reach), 1 + _LEAVES_AT_ONCE // max(WIDTH, matrix.n_rows)):
            trees = np.arange(part.start, part.stop)
            run = partial(self._find_leaves, matrix, trees=trees)
            parts = self._map_rows(run, matrix.n_rows, 4 * len(trees), n_jobs)
            for leaves in np.concatenate(parts).swapaxes(0, 1):
                yield leaves.astype(np.intp).ravel()[: matrix.n_rows]

    def steps(self, X: Any, n_jobs: int | None = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, tree by tree, the first score that each row's leaf adds to, and what it adds."""
        for leaves in self.leaves(X, n_jobs):
            yield self.packed.output.take(leaves), self.packed.value.take(leaves, axis=0)

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self.forest)

    def _find_leaves(self, matrix: InputMatrix, rows: slice, trees: np.ndarray) -> np.ndarray:
        """Give the leaves, of shape (n_blocks, n_trees, WIDTH)."""
        out = aligned_empty(np.uint32, count_blocks(rows.stop - rows.start), len(trees))
        find_leaves(self.packed, self.plan, matrix, rows.start, self._tiles(rows), trees, out)
        return out

    @cached_property
    def _blocks_together(self) -> int:
        """How many blocks go through a tree together: several, if the trees outgrow the cache."""
        if self.packed.splits.nbytes < _CACHE:
            return 1
        fitting = _CACHE // (8 * WIDTH * len(self.packed.used))
        return max(1, min(int(self.forest.size.mean()) // WIDTH, fitting, _MOST_BLOCKS))

    def _tiles(self, rows: slice) -> np.ndarray:
        n_rows, n_slots = rows.stop - rows.start, len(self.packed.used)
        if n_rows == 1:
            return np.empty((1, n_slots + WIDTH, 1), np.uint64)
        n_blocks = min(self._blocks_together, count_blocks(n_rows) or 1)
        return aligned_empty(np.uint64, n_blocks, n_slots)

    def _map_rows(
        self, run: Callable[[slice], Any], n_rows: int, work: int, n_jobs: int | None
    ) -> list[Any]:
        """Run a function on slices of whole blocks, on threads. Each row takes about `work`."""
        unit = WIDTH * self._blocks_together
        size = unit * (1 + _WORK_PER_TASK // (unit * (work + len(self.packed.used))))
        if n_rows <= size:
            return [run(slice(0, n_rows))]
        return thread_map(run, blocks(n_rows, size), count_threads(n_jobs))
