"""Growing one tree on the rows of several shards.

Each shard runs the ordinary growth on its own rows. Wherever that needs a figure from all the
rows, it calls back to here, and goes on once the team has combined the parts.
"""

import ctypes
from typing import Any

import numpy as np

from reweigh.engine import growth
from reweigh.engine.criteria import SQUARED
from reweigh.engine.narrowing import Narrowing, add_parts
from reweigh.engine.shared_bins import bin_together
from reweigh.engine.state import ADD_LEAVES, ADD_TALLIES, FIND_SPLITS, NONE, Work
from reweigh.engine.summary import HIGHEST
from reweigh.engine.team import Team

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


class Meetings:
    """One shard's columns, binned as the others' are, and its side of their meetings."""

    def __init__(
        self, X: Any, categorical: np.ndarray, n_channels: int, n_threads: int, team: Team
    ) -> None:
        self.columns, self._cuts = bin_together(X, categorical, n_channels, n_threads, team)
        self._team, self._n_threads = team, n_threads

    def grow(self, work: Work, seed: int) -> int:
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

    def _add_tallies(self, work: Work, count: int) -> None:
        tally, root_sums = work.rows.tally[:count], work.tree.sums[: count % 2]
        tally[:], root_sums[:] = self._team.merge((tally, root_sums), _add_tallies)

    def _add_leaves(self, work: Work, n_nodes: int) -> None:
        work.tree.class_weight[:n_nodes] = self._team.sum(work.tree.class_weight[:n_nodes])

    def _find_splits(self, work: Work, _: int) -> None:
        nodes = _searched(work)
        # A histogram leaves the channel of an absent class as it was, so that is not sent.
        kept = (work.tree.sums[nodes] != 0) | (work.options.criterion >= SQUARED)
        slots, channels = kept.nonzero()
        own = work.search.histograms[work.tree.nodes["histogram"][nodes[slots]], channels]
        sums = np.zeros((*kept.shape, own.shape[1]), np.int64)
        sums[kept] = self._team.sum(own)
        searches = [
            Narrowing(work, node, self._cuts, s) for node, s in zip(nodes, sums, strict=True)
        ]
        while searches := [search for search in searches if not search.settle()]:
            parts = [search.cut(self._n_threads) for search in searches]
            parts = self._team.merge(parts, lambda *both: list(map(add_parts, *both)))
            for search, whole in zip(searches, parts, strict=True):
                search.refine(whole)


def _searched(work: Work) -> np.ndarray:
    return work.search.node[work.search.node != NONE]


def _add_tallies(*both: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    (tally, sums), (other, other_sums) = both
    total = np.maximum(tally, other)
    total[:, :HIGHEST] = tally[:, :HIGHEST] + other[:, :HIGHEST]
    return total, sums + other_sums
