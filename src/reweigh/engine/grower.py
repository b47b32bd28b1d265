"""The engine's face for training: weighted rows from which trees are grown, one after another."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from reweigh.engine import NONE
from reweigh.engine.allocate import Sizes, allocate, measure, new_state, new_workspace
from reweigh.engine.arrays import copy_on_threads
from reweigh.engine.data.binning import bin_columns
from reweigh.engine.shard import Shard
from reweigh.engine.split.criteria import HAMMING, SQUARED, count_channels
from reweigh.engine.tree import growth, weights
from reweigh.engine.tree.partition import mark_leaves
from reweigh.engine.tree.runs import RunBuffers
from reweigh.engine.workspace import TreeBuffers, TreeOptions
from reweigh.runtime.collective import Communicator
from reweigh.runtime.crew import ROW_BLOCK
from reweigh.runtime.jit import for_python

_SUMS_WORTH_KEEPING = 1 << 17
_NS_TO_BIN_CELL, _NS_TO_BIN_TABLE = 20, 1e6
_NODES_IN_RUN = 2048

_grow, _mark_leaves = for_python(growth.grow), for_python(mark_leaves)
_set_targets, _scale_weights = for_python(weights.set_targets), for_python(weights.scale_weights)


class GrownTree(NamedTuple):
    """Views of the newest tree, valid until the next is grown."""

    nodes: np.ndarray  # NODE records
    sums: np.ndarray  # (nodes, channels)
    class_weight: np.ndarray  # (nodes, classes); 0 but for leaves
    estimate: np.ndarray  # the same, but for leaves that a monotone constraint has clipped
    level_side: np.ndarray  # (nodes, levels)


class WeightsAside(NamedTuple):
    """Weights that have left the grower. Their root's histogram serves only the same bins."""

    coarseness: float
    n_changed: int
    copies: list[np.ndarray]


class Grower:
    """All the work on rows: it holds their weights, grows a tree on them, and reweights them.

    `X` is a 2-D float array or a CSR matrix. `width` is the number of classes, or of labels for
    the Hamming criterion. `cover` has the sample weights that each node sums; None counts rows.
    Weights may be in any unit, and rows of weight 0 are left out. With other shards in `comm`,
    each tree is grown on the rows of them all.
    """

    def __init__(
        self,
        X: Any,
        categorical: np.ndarray,
        width: int,
        cover: np.ndarray | None,
        options: TreeOptions,
        n_threads: int,
        comm: Communicator,
    ) -> None:
        n_classes, n_channels = count_channels(options.criterion, width, not options.max_bins)
        if len(options.monotonic) and (
            n_classes > 2 or options.criterion == HAMMING or options.monotonic[categorical].any()
        ):
            raise ValueError("A monotone constraint needs one score, and a column with an order.")
        n_channels += options.min_samples_leaf > 1
        self.cover = np.empty(0) if cover is None else np.ascontiguousarray(cover)
        given = X, categorical, self.cover, options.max_bins, n_channels, n_threads, comm
        self._bin, self._coarseness = partial(bin_columns, *given), _coarseness(options, X)
        data, ranges = self._bin(self._coarseness)
        self._sizes = sizes = measure(options, data, n_channels, n_threads, comm.size)
        state = new_state(options, self.cover, sizes)
        self._work = work = new_workspace(options, data, sizes, state)
        self._rows, self._partition, self.crew = work.rows, work.partition, work.crew
        self._run = Shard(work, sizes, ranges, comm).run if comm.size > 1 else self.crew.run
        self._saving = work.splitter.saving
        self._cost_of_binning = _NS_TO_BIN_CELL * len(data.order) + _NS_TO_BIN_TABLE
        self._leaves = np.empty(data.matrix.n_rows, np.int64)
        self.matrix, self.comm = data.matrix, comm
        is_simple = comm.size == 1 and not len(options.monotonic)
        self.longest_run = is_simple * _longest_run(options, X.shape, sizes)

    @property
    def target_unit(self) -> float:
        """What 1 stands for in the nodes' means; their impurities and gains are in its square."""
        return self._rows.target_unit[0]

    def set_classes(self, labels: np.ndarray, weight: np.ndarray) -> None:
        """Start from rows with these class numbers and weights."""
        self._run(weights.set_classes, self._work, labels.astype(np.int32, copy=False), weight)

    def set_targets(self, target: np.ndarray, weight: np.ndarray) -> None:
        """Start from rows with these targets and weights."""
        self._run(_set_targets, self._work, np.ascontiguousarray(target), weight)

    def set_cells(self, cells: np.ndarray) -> None:
        """Start from a weight for each label and row, negative where the row lacks the label."""
        self._run(weights.set_cells, self._work, cells)

    def set_aside(self) -> WeightsAside:
        """Copy the classes and their weights, so that others can be set for a while."""
        if self._work.pool.histograms[0].size > 4 * self.matrix.n_rows + _SUMS_WORTH_KEEPING:
            self._rows.n_changed[0] = NONE  # with many classes, copies would fill the memory
        copies = [self._copy(part, np.empty_like(part)) for part in self._weight_state()]
        return WeightsAside(self._coarseness, self._rows.n_changed[0], copies)

    def take_up(self, aside: WeightsAside) -> None:
        """Go on from `set_aside`. The same rows must have had weight in the meantime."""
        self._rows.n_changed[0] = aside.n_changed if aside.coarseness == self._coarseness else NONE
        for part, copy in zip(self._weight_state(), aside.copies, strict=False):
            self._copy(copy, part)

    def leaves(self) -> np.ndarray:
        """Give each row's leaf in the newest tree, or NONE if it was left out, in one array."""
        self.crew.run(_mark_leaves, self._work, self._leaves, NONE)
        return self._leaves

    @property
    def leaves_out_rows(self) -> bool:
        """Whether some rows have no weight."""
        return self._partition.n_active[0] < self.matrix.n_rows

    def grow(self, seed: int) -> GrownTree:
        """Grow a tree on the current weights."""
        self._refine_bins()
        n_nodes = self._run(_grow, self._work, seed, True)
        while not n_nodes:
            if self._work.tree.n_nodes[0] + self._sizes["children"] >= self._sizes["nodes"]:
                self._enlarge_tree()
            n_nodes = self._run(_grow, self._work, seed, False)
        tree, used = self._work.tree, slice(n_nodes)
        weight = tree.class_weight[used]
        estimate = tree.estimate[used] if len(self._work.options.monotonic) else weight
        return GrownTree(tree.nodes[used], tree.sums[used], weight, estimate, tree.level_side[used])

    def run(self, rounds: Callable[..., int], seeds: np.ndarray, *arguments: Any) -> tuple:
        """Call a kernel that grows a tree for each of some seeds. Give its count, and the trees."""
        self._refine_bins()
        self._buffers.seeds[: len(seeds)] = seeds
        return self._run(rounds, self._work, self._buffers, *arguments), self._buffers

    @cached_property
    def _buffers(self) -> RunBuffers:
        count = self.longest_run
        axes: Sizes = {"trees": count, "roots": count + 1, "nodes": _NODES_IN_RUN}
        return allocate(RunBuffers, self._sizes | axes, self._leaves)

    def scale_weights(self, factor: np.ndarray) -> None:
        """Multiply weights by `factor[leaf, class]` of the newest tree, overwriting `factor`."""
        self.crew.run(_scale_weights, self._work, factor)

    def _weight_state(self) -> list[np.ndarray]:
        rows, n_changed = self._rows, self._rows.n_changed[0]
        state = [rows.weight, rows.label, rows.unit, rows.lightest, rows.total]
        if n_changed != NONE:  # the root's histogram lacks only those rows
            root = self._work.pool.histograms[0]
            state += root, rows.changed[:n_changed], rows.change[:n_changed]
        return state

    def _copy(self, source: np.ndarray, out: np.ndarray) -> np.ndarray:
        if self.crew.size > 1 and source.size > 8 * ROW_BLOCK:
            as_bytes = (part.ravel().view(np.uint8) for part in (source, out))
            self.crew.run(copy_on_threads, self.crew, *as_bytes)
        else:
            out[...] = source
        return out

    def _refine_bins(self) -> None:
        """Halve the bins, once the time that this takes has been lost in scanning them.

        Late rounds gain little, so that many more bins come close to the best.
        """
        if self._saving[0] <= self._cost_of_binning:
            return
        work, sizes = self._work, self._sizes
        options, state = work.options, (work.rows, work.partition, work.crew, work.tree)
        del work, self._work  # so that the old bins and the new are not in memory together
        self._coarseness /= 2
        data, _ = self._bin(self._coarseness)
        self._sizes = measure(options, data, sizes["channels"], sizes["threads"], 1)
        if self._sizes["bins"] <= sizes["bins"]:  # they are as fine as they can be
            self._cost_of_binning = math.inf
        self._sizes |= {axis: sizes[axis] for axis in ("nodes", "tournament")}
        self._work = new_workspace(options, data, self._sizes, state)
        self._saving, self._rows.n_changed[0] = self._work.splitter.saving, NONE

    def _enlarge_tree(self) -> None:
        self._sizes["nodes"] *= 2
        self._sizes["tournament"] *= 2
        tree = allocate(TreeBuffers, self._sizes)
        for field in fields(tree):
            old = getattr(self._work.tree, field.name)
            getattr(tree, field.name)[: len(old)] = old
        self._work = replace(self._work, tree=tree)


def _longest_run(options: TreeOptions, shape: tuple[int, int], sizes: Sizes) -> int:
    """Count the trees that a run has room for, and that take no longer than `grow` may."""
    depth = min(options.max_depth, options.max_leaf_nodes - 1, sizes["nodes"])
    n_nodes = 2 * min(options.max_leaf_nodes, 2**depth)
    if n_nodes + sizes["children"] >= sizes["nodes"]:
        return 0
    return min(_NODES_IN_RUN // n_nodes, int(growth.CELLS_BEFORE_PAUSE / depth / math.prod(shape)))


def _coarseness(options: TreeOptions, X: Any) -> float:
    """Balance the bins that each node bounds against the rows that it visits in a few of them."""
    width = max(1, X.size / X.shape[0] / 50) ** 0.15
    if options.criterion == SQUARED:  # whose bounds are looser
        return min(3.5, X.shape[0] ** 0.25 / 4) * width**2
    depth = min(options.max_depth, (options.max_leaf_nodes - 1).bit_length(), 10)
    return max(2.2, 1.4 * depth**0.67) * width
