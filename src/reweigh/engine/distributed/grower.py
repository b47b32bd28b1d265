"""Growing one tree on the rows of several shards.

Each shard runs the ordinary growth on its own rows. Wherever that needs a figure from all the
rows, it calls back to here, and goes on once the team has combined the parts.
"""

import ctypes
from typing import Any

import numpy as np

from reweigh.engine.constants import NONE
from reweigh.engine.distributed import sub_bins
from reweigh.engine.distributed.global_bins import bin_together
from reweigh.engine.distributed.refine import BinRefiner
from reweigh.engine.distributed.sub_bins import HOME, PLACE, SIZE, SUMS, WHOLE, Bins
from reweigh.engine.split.criteria import SQUARED
from reweigh.engine.tree import growth
from reweigh.engine.tree.node_stats import HIGHEST
from reweigh.engine.workspace import ADD_LEAVES, ADD_TALLIES, FIND_SPLITS, Workspace
from reweigh.runtime.collective import Communicator

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


class DistributedGrower:
    """One shard's columns, binned as the others' are, and its side of their meetings."""

    def __init__(
        self, X: Any, categorical: np.ndarray, n_channels: int, n_threads: int, comm: Communicator
    ) -> None:
        self.columns, cuts = bin_together(X, categorical, n_channels, n_threads, comm)
        self._comm, self._n_threads = comm, n_threads
        self._surveyor: BinRefiner | None = None
        self._histograms: dict[int, np.ndarray] = {}  # of nodes whose children may be searched
        self._ends = np.array([cuts.low, cuts.top])
        self._whole = np.empty((2, SUMS + n_channels, len(cuts.top)), np.int64)  # for two nodes
        self._whole[:, HOME], self._whole[:, PLACE] = np.arange(len(cuts.top)), WHOLE
        self._whole[:, SIZE] = cuts.sizes

    def grow(self, work: Workspace, seed: int) -> int:
        """Do as `growth.grow` does, together with the other shards."""
        failures: list[BaseException] = []
        agenda = {
            ADD_TALLIES: self._add_tallies,
            FIND_SPLITS: self._find_splits,
            ADD_LEAVES: self._add_leaves,
        }

        @_Callback
        def meet(topic: int, number: int) -> None:
            # An exception cannot pass through a kernel, so the tree is first left to die out.
            try:
                if not failures:
                    agenda[topic](work, number)
            except BaseException as failure:
                failures.append(failure)
            if failures and topic == FIND_SPLITS:
                work.tree.nodes["column"][_searched(work)] = NONE

        work.progress["meeting"] = ctypes.cast(meet, ctypes.c_void_p).value
        n_nodes = growth.grow(work, seed)
        if failures:
            raise failures.pop()
        return n_nodes

    def _add_tallies(self, work: Workspace, count: int) -> None:
        # Only the root comes alone, and only its sums are not known from a split.
        tally, root_sums = work.rows.tally[:count], work.tree.sums[: 1 if count == 1 else 0]
        tally[:], root_sums[:] = self._comm.allreduce((tally, root_sums), _combine_tallies)

    def _add_leaves(self, work: Workspace, n_nodes: int) -> None:
        work.tree.class_weight[:n_nodes] = self._comm.sum(work.tree.class_weight[:n_nodes])

    def _find_splits(self, work: Workspace, _: int) -> None:
        if self._surveyor is None or self._surveyor.work is not work:
            self._surveyor = BinRefiner(work)
        surveyor, nodes = self._surveyor, _searched(work).tolist()
        unsettled = dict(zip(nodes, self._add_histograms(work, nodes), strict=True))
        while True:
            found = {node: surveyor.survey(node, bins) for node, bins in unsettled.items()}
            if not (split := {node: both for node, both in found.items() if both}):
                return
            own = [surveyor.cut(node, go, self._n_threads) for node, (_, go) in split.items()]
            whole = self._comm.allreduce(own, lambda *both: list(map(sub_bins.add, *both)))
            unsettled = {
                node: sub_bins.add(split[node][0], cut)
                for node, cut in zip(split, whole, strict=True)
            }

    def _add_histograms(self, work: Workspace, nodes: list[int]) -> list[Bins]:
        """Give the nodes' bins over all the shards. Of two siblings, only one need be sent."""
        if nodes == [0]:
            self._histograms.clear()
        parent = self._histograms.pop(int(work.progress["parent"][0]), None)
        sent = nodes if parent is None else nodes[:1]
        # A histogram leaves the channel of an absent class as it was, so that is not sent.
        kept = (work.tree.sums[sent] != 0) | (work.options.criterion >= SQUARED)
        slots, channels = kept.nonzero()
        own = work.search.histograms[work.tree.nodes["histogram"][sent][slots], channels]
        sums = self._whole[: len(nodes), SUMS:]
        sums[slots, channels], sums[: len(sent)][~kept] = self._comm.sum(own), 0
        if parent is not None and len(nodes) == 2:
            np.subtract(parent, sums[0], out=sums[1])
        for node, histogram in zip(nodes, sums, strict=True):
            has_grandchildren = work.tree.nodes["depth"][node] + 1 < work.options.max_depth
            if has_grandchildren:
                self._histograms[node] = histogram.copy()
            if len(self._histograms) > len(work.search.histograms):  # the oldest makes way
                del self._histograms[next(iter(self._histograms))]
        return [Bins(integers, self._ends) for integers in self._whole[: len(nodes)]]


def _searched(work: Workspace) -> np.ndarray:
    return work.search.node[work.search.node != NONE]


def _combine_tallies(*both: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    (tally, sums), (other, other_sums) = both
    total = np.maximum(tally, other)
    total[:, :HIGHEST] = tally[:, :HIGHEST] + other[:, :HIGHEST]
    return total, sums + other_sums
