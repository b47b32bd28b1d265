"""The engine's face: weighted rows from which trees are grown, one after another."""

import math
from concurrent.futures import Future
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from reweigh.engine.constants import NONE
from reweigh.engine.data.binning import bin_columns
from reweigh.engine.distributed.grower import DistributedGrower
from reweigh.engine.split import parallel
from reweigh.engine.split.criteria import HAMMING, SQUARED
from reweigh.engine.tree import growth, weights
from reweigh.engine.tree.allocate import new_pool, new_rows, new_sapling, new_search
from reweigh.engine.tree.leaves import mark_leaves
from reweigh.engine.workspace import PROGRESS, TreeBuffers, TreeOptions, Workspace
from reweigh.runtime.collective import Communicator
from reweigh.runtime.threads import pool

_FIRST_ROOM = 255  # nodes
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
        n_classes, n_weighed = {SQUARED: (2, 3), HAMMING: (1, 1 + width)}.get(
            options.criterion, (width, width)
        )
        n_channels = n_weighed + (options.min_samples_leaf > 1)
        self._comm, self._meetings = comm, None
        if comm.size > 1:
            self._meetings = DistributedGrower(X, categorical, n_channels, n_threads, comm)
            columns = self._meetings.columns
        else:
            columns = bin_columns(X, categorical, n_threads, _coarseness(options, X, n_rounds))
        self.matrix = columns.matrix
        level_bins = columns.categorical[columns.bin_column] & ~np.isnan(columns.bin_top)
        self.n_levels = int(columns.bin_top[level_bins].max(initial=-1)) + 1
        progress, by_fours = np.zeros(1, PROGRESS), n_classes < min(n_channels, 4)
        self._work = Workspace(
            options,
            columns,
            new_rows(columns, n_classes, n_weighed, n_channels, cover),
            new_sapling(_FIRST_ROOM, n_classes, n_channels, self.n_levels),
            new_search(columns, new_pool(columns, options, n_channels), n_threads, by_fours),
            progress,
        )
        self._progress = progress[0]
        self._other_shares = range(1, len(self._work.search.share_start) - 1)
        self._helpers: dict[int, Future[None]] = {}

    @property
    def target_unit(self) -> float:
        """What 1 stands for in the nodes' means; their impurities and gains are in its square."""
        return self._progress["target_unit"]

    def set_classes(self, labels: np.ndarray, weight: np.ndarray) -> None:
        """Start from rows with these class numbers and weights."""
        total = self._comm.sum(weight.sum())
        weights.set_classes(self._work, labels.astype(np.int32, copy=False), weight, total)

    def set_targets(self, target: np.ndarray, weight: np.ndarray) -> None:
        """Start from rows with these targets and weights."""
        comm, target = self._comm, np.ascontiguousarray(target)
        largest = comm.max(weights.largest_target(target, weight))
        unit = math.ldexp(1, math.frexp(max(largest, 1e-300))[1])  # a power of two rounds nothing
        given = target, weight, comm.sum(weights.total_magnitude(weight)), unit
        centre = comm.sum(weights.deviations(*given, 0.0)[0])
        spread = comm.sum(weights.deviations(*given, centre)[1])
        weights.set_targets(self._work, *given, centre, max(spread, 1e-100))

    def set_cells(self, signed: np.ndarray) -> None:
        """Start from a weight for each label and row, negative where the row lacks the label."""
        total = self._comm.sum(weights.total_magnitude(signed.ravel()))
        weights.set_cells(self._work, signed, total)

    def set_aside(self) -> list[np.ndarray]:
        """Copy the classes and their weights, so that others can be set for a while."""
        if self._work.search.histograms[0].size > 4 * self.matrix.n_rows + _SUMS_WORTH_KEEPING:
            self._progress["n_changed"] = NONE  # with many classes, copies would fill the memory
        return [part.copy() for part in self._weight_state()]

    def take_up(self, copies: list[np.ndarray]) -> None:
        """Go on from `set_aside`. The same rows must have had weight in the meantime."""
        self._progress["n_changed"] = copies[0][0]
        for part, copy in zip(self._weight_state(), copies, strict=True):
            part[...] = copy

    def leaves(self) -> np.ndarray:
        """Give each row's leaf in the newest tree, or NONE if it was left out."""
        n_rows = self.matrix.n_rows
        out = np.full(n_rows, NONE) if self.leaves_out_rows else np.empty(n_rows, np.int64)
        mark_leaves(self._work, out)
        return out

    @property
    def leaves_out_rows(self) -> bool:
        """Whether some rows have no weight."""
        return self._progress["n_active"] < self.matrix.n_rows

    def grow(self, seed: int) -> GrownTree:
        """Grow a tree on the current weights."""
        grow = self._meetings.grow if self._meetings else growth.grow
        try:
            self._call_helpers()
            while not (n_nodes := grow(self._work, seed)):
                if self._progress["n_nodes"] + 2 > len(self._work.tree.nodes):
                    self._enlarge()
                self._call_helpers()
        except BaseException:
            self._work.search.signals[parallel.GROWING] = 0  # or the helpers would wait for ever
            raise
        tree = self._work.tree
        used = slice(n_nodes)
        return GrownTree(
            tree.nodes[used], tree.sums[used], tree.class_weight[used], tree.level_side[used]
        )

    def scale_weights(self, factor: np.ndarray) -> None:
        """Multiply weights by `factor[leaf, class]` of the newest tree, overwriting `factor`."""
        weights.scale_weights(self._work, factor)

    def _weight_state(self) -> list[np.ndarray]:
        work, rows, n_changed = self._work, self._work.rows, self._progress["n_changed"]
        state = [work.progress["n_changed"], rows.weight, rows.label]
        state += rows.unit, rows.lightest, rows.total
        if n_changed != NONE:  # the root's histogram lacks only those rows
            state += work.search.histograms[0], rows.changed[:n_changed], rows.change[:n_changed]
        return state

    def _enlarge(self) -> None:
        """Double the room for nodes. Helpers hold the old arrays, so they get no more signals."""
        tree, search = self._work.tree, self._work.search
        arrays = (getattr(tree, member.name) for member in fields(tree))
        self._work = replace(
            self._work,
            tree=TreeBuffers(*(np.concatenate([array, array]) for array in arrays)),
            search=replace(search, signals=np.zeros_like(search.signals)),
        )
        self._helpers.clear()

    def _call_helpers(self) -> None:
        for share in self._other_shares:
            if share not in self._helpers or self._helpers[share].done():
                self._helpers[share] = pool().submit(parallel.assist, self._work, share)


def _coarseness(options: TreeOptions, X: Any, n_rounds: int) -> float:
    """Balance the bins that each node scans against the rows that it visits in a few of them."""
    # Late rounds gain little, so that more bins come close to the best.
    for_rounds = min(max((200 / n_rounds) ** 0.2, 0.45), 1)
    if options.criterion == SQUARED:  # whose bounds are looser
        return for_rounds * min(2.0, X.shape[0] ** 0.25 / 4)
    depth = min(options.max_depth, (options.max_leaf_nodes - 1).bit_length(), 10)
    return for_rounds * 1.4 * depth**0.67 * max(1, X.size / X.shape[0] / 50) ** 0.15
