"""The engine's face for training: weighted rows from which trees are grown, one after another."""

import math
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from reweigh.engine.allocate import allocate, measure, new_scratch, new_workspace
from reweigh.engine.constants import NONE
from reweigh.engine.data.binning import BinRanges, bin_columns
from reweigh.engine.data.quantiles import bin_by_quantiles
from reweigh.engine.distributed.global_bins import bin_together
from reweigh.engine.distributed.sync import DistributedGrower
from reweigh.engine.split import parallel
from reweigh.engine.split.criteria import SQUARED, count_channels
from reweigh.engine.tree import growth, weights
from reweigh.engine.tree.leaves import mark_leaves
from reweigh.engine.workspace import TreeBuffers, TreeOptions
from reweigh.runtime.collective import Communicator
from reweigh.runtime.crew import Crew

_SUMS_WORTH_KEEPING = 1 << 17


class GrownTree(NamedTuple):
    """Views of the newest tree, valid until the next is grown."""

    nodes: np.ndarray  # NODE records
    sums: np.ndarray  # (nodes, channels)
    class_weight: np.ndarray  # (nodes, classes); 0 but for leaves
    level_side: np.ndarray  # (nodes, levels)


class Grower:
    """All the work on rows: it holds their weights, grows a tree on them, and reweights them.

    Weights may be in any unit, and rows of weight 0 are left out.

    Parameters
    ----------
    X : 2-D float array or CSR matrix
    categorical : ndarray of bool, one for each column
    width : int
        The number of classes, or of labels for the Hamming criterion. Unused by least squares.
    cover : ndarray of shape (n_rows,) or None
        Sample weights, summed for each node's cover. None counts rows.
    options : TreeOptions
    n_rounds : int
        About how many trees are to come. It bears only on speed.
    n_threads : int
    comm : Communicator
        With other shards, each tree is grown on the rows of them all.
    """

    def __init__(
        self,
        X: Any,
        categorical: np.ndarray,
        width: int,
        cover: np.ndarray | None,
        options: TreeOptions,
        n_rounds: int,
        n_threads: int,
        comm: Communicator,
    ) -> None:
        n_classes, n_channels = count_channels(options.criterion, width)
        n_channels += options.min_samples_leaf > 1
        sample_weight = np.empty(0) if cover is None else np.ascontiguousarray(cover)
        if options.max_bins:
            given = X, categorical, sample_weight, options.max_bins
            data = bin_by_quantiles(*given, n_threads, comm)
            ranges = BinRanges(data.first_bin, data.bin_start[1:], data.bin_top, data.bin_top)
        elif comm.size > 1:
            data, ranges = bin_together(X, categorical, n_channels, n_threads, comm)
        else:
            data = bin_columns(X, categorical, n_threads, _coarseness(options, X, n_rounds))
        self._sizes = sizes = measure(options, data, n_classes, n_channels, n_threads)
        self._work = work = new_workspace(options, data, sample_weight, sizes)
        self._comm, self._rows, self._partition = comm, work.rows, work.partition
        self._grow = growth.grow
        if comm.size > 1:
            self._grow = DistributedGrower(work, sizes, ranges, n_threads, comm).grow
        scratch = [new_scratch(sizes) for _ in range(sizes["sections"] - 1)]
        self._workers = parallel.Workers(work.splitter, scratch)
        self.crew = Crew.of(sizes["sections"])
        self.matrix, self.n_levels = data.matrix, sizes["levels"]

    @property
    def target_unit(self) -> float:
        """What 1 stands for in the nodes' means; their impurities and gains are in its square."""
        return self._rows.target_unit[0]

    def set_classes(self, labels: np.ndarray, weight: np.ndarray) -> None:
        """Start from rows with these class numbers and weights."""
        labels, total = labels.astype(np.int32, copy=False), self._comm.sum(weight.sum())
        weights.set_classes(self._rows, self._partition, labels, weight, total)

    def set_targets(self, target: np.ndarray, weight: np.ndarray) -> None:
        """Start from rows with these targets and weights."""
        comm, rows, target = self._comm, self._rows, np.ascontiguousarray(target)
        largest = comm.max(weights.largest_target(target, weight))
        unit = math.ldexp(1, math.frexp(max(largest, 1e-300))[1])  # a power of two rounds nothing
        given = target, weight, comm.sum(weights.total_magnitude(weight)), unit
        centre = comm.sum(weights.deviations(*given, 0.0)[0])
        spread = comm.sum(weights.deviations(*given, centre)[1])
        weights.set_targets(rows, self._partition, *given, centre, max(spread, 1e-100))

    def set_cells(self, cells: np.ndarray) -> None:
        """Start from a weight for each label and row, negative where the row lacks the label."""
        total = self._comm.sum(weights.total_magnitude(cells.ravel()))
        weights.set_cells(self._rows, self._partition, cells, total)

    def set_aside(self) -> list[np.ndarray]:
        """Copy the classes and their weights, so that others can be set for a while."""
        if self._work.pool.histograms[0].size > 4 * self.matrix.n_rows + _SUMS_WORTH_KEEPING:
            self._rows.n_changed[0] = NONE  # with many classes, copies would fill the memory
        return [part.copy() for part in self._weight_state()]

    def take_up(self, copies: list[np.ndarray]) -> None:
        """Go on from `set_aside`. The same rows must have had weight in the meantime."""
        self._rows.n_changed[:] = copies[0]
        for part, copy in zip(self._weight_state(), copies, strict=True):
            part[...] = copy

    def leaves(self) -> np.ndarray:
        """Give each row's leaf in the newest tree, or NONE if it was left out."""
        n_rows = self.matrix.n_rows
        out = np.full(n_rows, NONE) if self.leaves_out_rows else np.empty(n_rows, np.int64)
        mark_leaves(self._partition, self._work.tree, out)
        return out

    @property
    def leaves_out_rows(self) -> bool:
        """Whether some rows have no weight."""
        return self._partition.n_active[0] < self.matrix.n_rows

    def grow(self, seed: int) -> GrownTree:
        """Grow a tree on the current weights."""
        signals = self._work.splitter.signals
        try:
            signals[parallel.GROWING] = 1
            self._workers.start()
            n_nodes = self._grow(self._work, seed, True)
            while not n_nodes:
                if self._work.tree.n_nodes[0] + 2 > self._sizes["nodes"]:
                    self._enlarge_tree()
                self._workers.start()
                n_nodes = self._grow(self._work, seed, False)
        except parallel.WorkerFailed:
            pass  # its own error is raised below
        finally:
            signals[parallel.GROWING] = 0  # or the workers would wait for ever
        self._workers.raise_error()
        tree, used = self._work.tree, slice(n_nodes)
        return GrownTree(
            tree.nodes[used], tree.sums[used], tree.class_weight[used], tree.level_side[used]
        )

    def scale_weights(self, factor: np.ndarray) -> None:
        """Multiply weights by `factor[leaf, class]` of the newest tree, overwriting `factor`."""
        weights.scale_weights(self._work, factor)

    def _weight_state(self) -> list[np.ndarray]:
        rows, n_changed = self._rows, self._rows.n_changed[0]
        state = [rows.n_changed, rows.weight, rows.label, rows.unit, rows.lightest, rows.total]
        if n_changed != NONE:  # the root's histogram lacks only those rows
            root = self._work.pool.histograms[0]
            state += root, rows.changed[:n_changed], rows.change[:n_changed]
        return state

    def _enlarge_tree(self) -> None:
        self._sizes["nodes"] *= 2
        self._sizes["tournament"] *= 2
        tree = allocate(TreeBuffers, self._sizes)
        for field in fields(tree):
            old = getattr(self._work.tree, field.name)
            getattr(tree, field.name)[: len(old)] = old
        self._work = replace(self._work, tree=tree)


def _coarseness(options: TreeOptions, X: Any, n_rounds: int) -> float:
    """Balance the bins that each node bounds against the rows that it visits in a few of them."""
    # Late rounds gain little, so that more bins come close to the best.
    for_rounds = min(max((200 / n_rounds) ** 0.2, 0.45), 1)
    if options.criterion == SQUARED:  # whose bounds are looser
        return for_rounds * min(2.0, X.shape[0] ** 0.25 / 4)
    depth = min(options.max_depth, (options.max_leaf_nodes - 1).bit_length(), 10)
    return for_rounds * 1.4 * depth**0.67 * max(1, X.size / X.shape[0] / 50) ** 0.15
