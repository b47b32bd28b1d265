"""Choosing training rows by their content, so that a weight of 2 acts as a repeated row does.

The choice is also the same however the rows are divided among shards. They share only hashes,
and no more of those for many rows than for few.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from reweigh.engine.data.hashing import hash_rows
from reweigh.engine.data.sorting import sort_values
from reweigh.runtime.collective import LOCAL, Communicator, collective_property
from reweigh.runtime.intrinsics import atomic_add
from reweigh.runtime.jit import Array, kernel, signed
from reweigh.runtime.threads import blocks, thread_map

SAMPLE_SIZE = 10_000  # rows; plenty for a link or a curve
_LEAST_SHARE = 0.2  # of a sample, divided among the classes
_MOST_COUNTED = 1 << 15  # distinct rows; more are evenly enough spread by their hashes alone
_ESTIMATE_MARGIN = 1.03  # five standard errors, so that rows without twins all count
_BLOCK = 1 << 14  # rows
_N_BUCKETS, _CERTAIN = 1 << 17, 2.0**32  # odds are summed in buckets, as integers


class Sample(NamedTuple):
    """Rows that stand for all the others, with the weight that each stands for."""

    rows: Array
    weight: Array


class DistinctRows:
    """The training rows, grouped by equal content.

    `hashes` are of each row's columns, in [0, 1). `labels` are given if each row has one class.
    """

    def __init__(
        self,
        hashes: Array,
        labels: Array | None,
        weight: Array,
        comm: Communicator = LOCAL,
        n_threads: int = 1,
    ) -> None:
        n_rows, self.hashes = np.count_nonzero(weight), hashes
        self._hashes = hashes if n_rows == len(hashes) else np.where(weight > 0, hashes, np.inf)
        self.comm, self._classified = comm, labels is not None
        self._weight, self._n_threads = weight, n_threads
        self.labels = np.zeros(len(weight), np.int32) if labels is None else labels
        least, n_rows = self._least(self._hashes), self.comm.sum(n_rows)
        self._count = len(least)
        if self._count > _MOST_COUNTED:
            self._count = int(min(n_rows, _ESTIMATE_MARGIN * _MOST_COUNTED / least[-1]))

    def __len__(self) -> int:
        """Count the distinct rows; if they are very many and have twins, only roughly."""
        return self._count

    @collective_property
    def _by_class(self) -> Array:
        """Each class's number of rows, and its weight."""
        n_classes = self.n_classes

        def count(rows: slice) -> list[Array]:
            labels, weight = self.labels[rows].astype(np.intp), self._weight[rows]
            return [np.bincount(labels, each, n_classes) for each in (weight > 0, weight)]

        return self.comm.sum(np.sum(self._map_blocks(count), axis=0))

    @property
    def rare_share(self) -> float:
        """The share of the rows that lie outside the commonest class."""
        return float(1 - self._by_class[0].max() / self._by_class[0].sum())

    def sample(self, size: int, n_rows: float | None = None) -> Sample:
        """Draw about `size` rows, with odds by weight; equal rows of one class become one.

        Rows of a rare class get better odds, and stand for fewer others. The weights add up to
        about `n_rows`, if it is given.
        """
        comm, total = self.comm, self._by_class[1].sum()
        rate = size / total if len(self) > size else np.inf
        shares = self._by_class[1] / total
        favour = (_LEAST_SHARE / len(shares) / np.where(shares, shares, 1)).clip(1)
        rows = self._candidates(favour * rate) if len(self) > size else self._weight.nonzero()[0]
        order, hashes = sort_values(self._hashes[rows])
        rows = rows[order]
        favoured = self._weight[rows] * favour[self.labels[rows]]
        opens = np.diff(hashes, prepend=-1) != 0  # the first of each run of equal hashes
        # If a group is drawn, then some shard would draw it with its part of the weight times
        # the number of shards.
        own, part = hashes[opens], np.bincount(opens.cumsum() - 1, favoured)
        lucky = own[later_digits(own) / (rate * comm.size) < part * (1 + 1e-9)]
        drawn = np.unique(comm.allgather(lucky)[0])
        group = drawn.searchsorted(hashes)
        (kept,) = (np.append(drawn, -1)[group] == hashes).nonzero()
        odds = np.minimum(1, comm.sum(np.bincount(group[kept], favoured[kept], len(drawn))) * rate)
        kept = kept[(later_digits(drawn) < odds)[group[kept]]]
        rows, group = rows[kept], group[kept]
        if not len(rows):  # one weightless row stands in, on a shard where none was chosen
            return Sample(np.zeros(1, np.intp), np.zeros(1))
        weight = self._weight[rows] / odds[group] * ((n_rows or total) / total)
        if not self._classified:
            return Sample(rows, weight)
        key = group * self.n_classes + self.labels[rows]
        _, first, merged = np.unique(key, return_index=True, return_inverse=True)
        return Sample(rows[first], np.bincount(merged, weight))

    def _map_blocks(self, function: Callable[[slice], Any]) -> list[Any]:
        return thread_map(function, blocks(len(self._weight), _BLOCK), self._n_threads)

    def _candidates(self, rate: Array) -> Array:
        """List the rows that a sample could draw, at a rate for each class, without sorting them.

        A group's odds are at most the sum of the odds in its hash's bucket.
        """
        hashes, weight, own = self._hashes, self._weight, np.zeros(_N_BUCKETS, np.int64)
        self._map_blocks(
            lambda rows: _sum_odds(hashes[rows], self.labels[rows], weight[rows], rate, own)
        )
        odds = self.comm.sum(own)

        def choose(rows: slice) -> Array:
            (places,) = weight[rows].nonzero()
            draw = hashes[rows][places]
            bound = odds.take((draw * _N_BUCKETS).astype(np.intp))
            return rows.start + places[later_digits(draw) * _CERTAIN < bound]

        return np.concatenate(self._map_blocks(choose))

    def _least(self, hashes: Array) -> Array:
        """List the least distinct hashes on all the shards, up to one more than can be counted."""
        first = slice(_MOST_COUNTED + 1)
        bound = min(1, 1.1 * first.stop / max(len(hashes), 1))  # enough, unless rows have twins
        while len(own := np.unique(hashes.compress(hashes < bound))) < first.stop and bound < 1:
            bound = min(1, 4 * bound)
        return self.comm.allreduce(own[first], lambda *both: np.union1d(*both)[first])

    @collective_property
    def n_classes(self) -> int:
        """One more than the greatest label."""
        return int(self.comm.max(self.labels.max())) + 1

    def _least_by_class(self) -> list[Array]:
        labels = self.labels.astype(np.int16)  # which NumPy sorts by counting
        ends = np.bincount(labels, minlength=self.n_classes).cumsum()
        by_class = np.split(self._hashes[labels.argsort(kind="stable")], ends[:-1])
        return list(map(self._least, by_class))

    @collective_property
    def place(self) -> Array:
        """Spread each class's groups evenly over [0, 1), in the order of their hashes."""
        counted = [own if len(own) <= _MOST_COUNTED else own[:0] for own in self._least_by_class()]
        # Twins of different classes stay together, in the rarest of those classes.
        counted.sort(key=len)
        label = np.repeat(np.arange(len(counted)), list(map(len, counted)))
        groups, first = np.unique(np.concatenate(counted), return_index=True)
        if not len(groups):
            return self._hashes
        label = label[first]
        order, counts = label.argsort(kind="stable"), np.bincount(label)
        rank = np.empty(len(groups))
        rank[order] = np.arange(len(groups)) - np.repeat(counts.cumsum() - counts, counts)
        # The classes take turns, so that any share of the places has its share of the groups.
        turn = ((rank + 0.5) / counts[label]).argsort(kind="stable").argsort()
        even, place = (turn + 1e-6) / len(groups), self._hashes.copy()
        order, hashes = sort_values(place)
        at = groups[:-1].searchsorted(hashes)
        (found,) = (groups[at] == hashes).nonzero()
        place[order[found]] = even[at[found]]
        return place


@kernel
def _sum_odds(hashes: Array, labels: Array, weight: Array, rate: Array, odds: Array) -> None:
    """Add each row's odds, rounded up, to its bucket. Threads may do so at once."""
    for row in range(len(hashes)):
        if weight[row]:
            own = min(weight[row] * rate[labels[row]], 1.0)
            atomic_add(odds, signed(hashes[row] * _N_BUCKETS), signed(own * _CERTAIN) + 2)


def tell_twins_apart(content: Array, comm: Communicator) -> Array:
    """Give each row of some floats a number in [0, 1) of its own, even among equal rows.

    Equal rows are numbered through the shards, so they get the same numbers however they lie.
    """
    hashes = hash_rows(content, 0, 1)
    order = hashes.argsort(kind="stable")
    kinds, starts, counts = np.unique(hashes[order], return_index=True, return_counts=True)
    theirs, their_counts, rank = comm.allgather(kinds, counts, np.full(len(kinds), comm.rank))
    earlier = (rank < comm.rank) & np.isin(theirs, kinds)
    before = np.bincount(kinds.searchsorted(theirs[earlier]), their_counts[earlier], len(kinds))
    number = np.empty(len(hashes))
    number[order] = np.arange(len(hashes)) + np.repeat(before - starts, counts)
    return hash_rows(np.column_stack([hashes, number]), 0, 1)


def later_digits(hashes: Array, n_bits: int = 24) -> Array:
    """Give other hashes, by dropping the leading bits, which decide what rows are held out."""
    shifted = hashes * 2.0**n_bits
    return shifted - np.floor(shifted)
