"""Growing one tree on the rows of several shards.

Each shard runs the ordinary growth on its own rows. Wherever that needs a figure from all the rows,
its `sync` calls back to here, and an allreduce combines the shards' parts.
"""

import ctypes

import numpy as np

from reweigh.engine.allocate import Sizes
from reweigh.engine.constants import NONE
from reweigh.engine.data.binning import BinRanges
from reweigh.engine.distributed import sub_bins
from reweigh.engine.distributed.refine import BinRefiner
from reweigh.engine.distributed.sub_bins import PLACE, SIZE, SOURCE, SUMS, WHOLE, SubBins
from reweigh.engine.split.criteria import SQUARED
from reweigh.engine.tree import growth
from reweigh.engine.tree.node_stats import HIGHEST
from reweigh.engine.workspace import ADD_LEAVES, ADD_STATS, FIND_SPLITS, NodeSearch, Workspace
from reweigh.runtime.collective import Communicator

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


class DistributedGrower:
    """One shard's side of each `sync`. `ranges` describes the bins over all the shards."""

    def __init__(
        self, work: Workspace, sizes: Sizes, ranges: BinRanges, n_threads: int, comm: Communicator
    ) -> None:
        self._comm, self._refiner = comm, BinRefiner(work.splitter.left, sizes, n_threads)
        self._histograms: dict[int, np.ndarray] = {}  # of nodes whose children may be searched
        self._ends = np.array([ranges.low, ranges.top])
        self._whole = np.empty((2, SUMS + sizes["channels"], sizes["bins"]), np.int64)  # two nodes'
        self._whole[:, SOURCE], self._whole[:, PLACE] = np.arange(sizes["bins"]), WHOLE
        self._whole[:, SIZE] = ranges.sizes

    def grow(self, work: Workspace, seed: int, starts: bool) -> int:
        """Do as `growth.grow` does, together with the other shards."""
        failures: list[BaseException] = []
        handlers = {
            ADD_STATS: self._add_stats,
            FIND_SPLITS: self._find_splits,
            ADD_LEAVES: self._add_leaves,
        }

        @_Callback
        def sync(topic: int, number: int) -> None:
            # An exception cannot pass through a kernel. So it is kept, and no more splits are
            # found, until the kernel returns.
            try:
                if not failures:
                    handlers[topic](work, number)
            except BaseException as failure:
                failures.append(failure)
            if failures and topic == FIND_SPLITS:
                work.tree.nodes["column"][list(_searches(work))] = NONE

        work.callback[0] = ctypes.cast(sync, ctypes.c_void_p).value
        n_nodes = growth.grow(work, seed, starts)
        if failures:
            raise failures.pop()
        return n_nodes

    def _add_stats(self, work: Workspace, count: int) -> None:
        # Only the root comes alone, and only its sums are not known from a split.
        stats, root_sums = work.tree.stats[:count], work.tree.sums[: 1 if count == 1 else 0]
        stats[:], root_sums[:] = self._comm.allreduce((stats, root_sums), _combine_stats)

    def _add_leaves(self, work: Workspace, n_nodes: int) -> None:
        work.tree.class_weight[:n_nodes] = self._comm.sum(work.tree.class_weight[:n_nodes])

    def _find_splits(self, work: Workspace, parent: int) -> None:
        """Cut the nodes' bins finer and finer, with one allreduce each time, until all settle."""
        refiner, searches = self._refiner, _searches(work)
        bins = dict(zip(searches, self._add_histograms(work, parent, [*searches]), strict=True))
        while True:
            tried = {node: refiner.try_to_settle(work.tree, node, bins[node]) for node in bins}
            if not (unsettled := {node: both for node, both in tried.items() if both}):
                return
            own = [refiner.cut(searches[node], to_cut) for node, (_, to_cut) in unsettled.items()]
            whole = self._comm.allreduce(own, lambda *both: list(map(sub_bins.add, *both)))
            bins = {
                node: sub_bins.add(unsettled[node][0], parts)
                for node, parts in zip(unsettled, whole, strict=True)
            }

    def _add_histograms(self, work: Workspace, parent: int, nodes: list[int]) -> list[SubBins]:
        """Give the nodes' bins over all the shards. Of two siblings, only one need be sent."""
        if parent == NONE:
            self._histograms.clear()
        inherited = self._histograms.pop(parent, None)
        sent = nodes if inherited is None else nodes[:1]
        # The channel of an absent class is stale, so it is not sent.
        used = (work.tree.sums[sent] != 0) | (work.options.criterion >= SQUARED)
        which, channels = used.nonzero()
        own = work.pool.histograms[work.tree.nodes["histogram"][sent][which], channels]
        sums = self._whole[: len(nodes), SUMS:]
        sums[which, channels], sums[: len(sent)][~used] = self._comm.sum(own), 0
        if inherited is not None and len(nodes) == 2:
            np.subtract(inherited, sums[0], out=sums[1])
        for node, histogram in zip(nodes, sums, strict=True):
            has_grandchildren = work.tree.nodes["depth"][node] + 1 < work.options.max_depth
            if has_grandchildren:
                self._histograms[node] = histogram.copy()
            if len(self._histograms) > len(work.pool.histograms):  # the oldest is dropped
                del self._histograms[next(iter(self._histograms))]
        return [SubBins(integers, self._ends) for integers in self._whole[: len(nodes)]]


def _searches(work: Workspace) -> dict[int, NodeSearch]:
    """Give the searches that are under way, by their nodes."""
    both = work.splitter.left, work.splitter.right
    return {int(search.number[0]): search for search in both if search.number[0] != NONE}


def _combine_stats(*both: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    (stats, sums), (other, other_sums) = both
    total = np.maximum(stats, other)
    total[:, :HIGHEST] = stats[:, :HIGHEST] + other[:, :HIGHEST]
    return total, sums + other_sums
