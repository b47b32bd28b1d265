"""Growing one tree on the rows of several shards.

Each shard runs the ordinary growth on its own rows. Wherever that needs a figure from all the rows,
its `sync` calls back to here, and one allreduce combines the shards' parts for the whole batch.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from reweigh.engine import NONE
from reweigh.engine.allocate import Sizes
from reweigh.engine.data.codes import BinRanges
from reweigh.engine.split.criteria import SQUARED
from reweigh.engine.sub_bins import BinRefiner, add_bins
from reweigh.engine.tree.node_stats import HIGHEST
from reweigh.engine.workspace import SyncFailed, Topic, Workspace
from reweigh.runtime.collective import Communicator
from reweigh.runtime.intrinsics import Callback


class Shard:
    """One shard's side of each `sync`. For exact splits, `ranges` describes all shards' bins."""

    def __init__(
        self, work: Workspace, sizes: Sizes, ranges: BinRanges | None, comm: Communicator
    ) -> None:
        self._comm = comm
        if ranges:
            self._refiner = BinRefiner(work.splitter.searches[0], sizes, ranges)

    def run(self, function: Callable[..., Any], work: Workspace, *arguments: Any) -> Any:
        """Call a kernel, together with the other shards."""
        failures: list[BaseException] = []

        @Callback
        def sync(topic: int, count: int) -> None:
            work.callback[1] = True
            try:
                self._combine(work, topic, count)
                work.callback[1] = False
            except BaseException as failure:  # which cannot pass through a kernel
                failures.append(failure)

        work.callback[0] = ctypes.cast(sync, ctypes.c_void_p).value
        try:
            return work.crew.run(function, work, *arguments)
        except SyncFailed:
            raise failures.pop() from None

    def _combine(self, work: Workspace, topic: int, count: int) -> None:
        comm, stats, tree = self._comm, work.batch.stats, work.tree
        if topic == Topic.STATS:
            stats[:count] = comm.allreduce(stats[:count], _combine_stats)
        elif topic == Topic.ROOT:  # only the root's sums are not known from a split
            stats[:1], tree.sums[0] = comm.allreduce(
                (stats[:1], tree.sums[0]), lambda a, b: (_combine_stats(a[0], b[0]), a[1] + b[1])
            )
        elif topic == Topic.LEAVES:
            tree.class_weight[:count] = comm.sum(tree.class_weight[:count])
        elif topic == Topic.HISTOGRAMS:
            self._add_histograms(work, count)
        else:
            self._find_splits(work, count)

    def _add_histograms(self, work: Workspace, count: int) -> None:
        """Add up those that rows were summed into. The others then follow by subtraction."""
        searches, pool = work.splitter.searches[:count], work.pool
        nodes = np.concatenate([search.node for search in searches])
        # The channel of an absent class is stale, so it is not sent.
        used = np.array([search.sums for search in searches]) != 0
        used |= work.options.criterion >= SQUARED
        is_summed = nodes["binned"] & (nodes["parent_histogram"] == NONE)
        which, channels = (used & is_summed[:, None]).nonzero()
        places = nodes["histogram"][which]
        whole = self._comm.sum(pool.histograms[places, channels])
        if nodes["depth"][0] == 0:  # this shard's part of the root's is kept for the next tree
            places = searches[0].node["histogram"] = work.tree.nodes["histogram"][0] = 1
            pool.owner[1] = 0
        pool.histograms[places, channels] = whole

    def _find_splits(self, work: Workspace, count: int) -> None:
        """Cut the nodes' bins finer and finer, with one allreduce each time, until all settle."""
        refiner, searches = self._refiner, work.splitter.searches[:count]
        left = {search: refiner.begin(search) for search in searches if search.number[0] != NONE}
        while left:
            bins = {search: to_keep for search, (to_keep, _) in left.items()}
            own = {s: refiner.cut(s, to_cut) for s, (_, to_cut) in left.items() if to_cut.ends.size}
            if own:
                whole = self._comm.allreduce([*own.values()], lambda a, b: [*map(add_bins, a, b)])
                for search, parts in zip(own, whole, strict=True):
                    bins[search] = add_bins(bins[search], parts)
            tried = {s: refiner.try_to_settle(work.tree, s.number[0], bins[s]) for s in bins}
            left = {search: both for search, both in tried.items() if both}


def _combine_stats(stats: np.ndarray, other: np.ndarray) -> np.ndarray:
    total = np.maximum(stats, other)
    total[:, :HIGHEST] = stats[:, :HIGHEST] + other[:, :HIGHEST]
    return total
