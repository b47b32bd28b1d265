"""Choosing training rows by their content, so that a weight of 2 acts as a repeated row does.

The choice is also the same however the rows are divided among shards. They share only hashes,
and no more of those for many rows than for few.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from reweigh.engine.data.sorting import sort_values
from reweigh.runtime.collective import LOCAL, Communicator, collective_property

_MOST_COUNTED = 1 << 15  # distinct rows; more are evenly enough spread by their hashes alone
_ESTIMATE_MARGIN = 1.03  # five standard errors, so that rows without twins all count


class Sample(NamedTuple):
    """Rows that stand for all the others, with the weight that each stands for."""

    rows: np.ndarray
    weight: np.ndarray

    @classmethod
    def empty(cls) -> "Sample":
        """Stand in, with one weightless row, on a shard where none was chosen."""
        return cls(np.zeros(1, np.intp), np.zeros(1))


class DistinctRows:
    """The training rows, grouped by equal content.

    Parameters
    ----------
    draw : ndarray of shape (n_rows,)
        A hash of each row's columns, in [0, 1).
    labels : ndarray of shape (n_rows,) or None
        The classes' numbers, if each row has one class.
    weight : ndarray of shape (n_rows,)
    total : float, optional
        What a sample's weights add up to, on average; by default, what `weight` does.
    comm : Communicator, optional
        With one, even of a single shard, the choice is one that any number of shards can make.
    """

    def __init__(
        self,
        draw: np.ndarray,
        labels: np.ndarray | None,
        weight: np.ndarray,
        total: float | None = None,
        comm: Communicator | None = None,
    ) -> None:
        order, hashes = sort_values(draw)
        if not weight.all():
            present = (weight > 0)[order]
            order, hashes = order[present], hashes[present]
        self._order, self._hashes, self._weight = order, hashes, weight
        self._total, self.comm, self._classified = total, comm or LOCAL, labels is not None
        self._limit = _MOST_COUNTED if comm else len(order)
        self._labels = np.zeros(len(weight), np.int8) if labels is None else labels
        least, n_rows = self._least(hashes), self.comm.sum(len(order))
        self._count = len(least)
        if self._count > self._limit:
            self._count = int(min(n_rows, _ESTIMATE_MARGIN * self._limit / least[-1]))

    def __len__(self) -> int:
        """Count the distinct rows; if they are very many and have twins, only roughly."""
        return self._count

    def sample(self, size: int) -> Sample:
        """Draw about `size` rows, with odds by weight; equal rows of one class become one."""
        comm, hashes = self.comm, self._hashes
        total = comm.sum(self._weight.sum())
        rate = size / total if len(self) > size else np.inf
        # If a group is drawn, then some shard would draw it with its part of the weight times
        # the number of shards.
        drawn = np.unique(comm.allgather(self._lucky(rate * comm.size))[0])
        starts = hashes.searchsorted(drawn)
        sizes = hashes.searchsorted(drawn, "right") - starts
        group = np.repeat(np.arange(len(drawn)), sizes)
        rows = self._order[np.arange(len(group)) + (starts + sizes - sizes.cumsum())[group]]
        odds = np.minimum(1, comm.sum(np.bincount(group, self._weight[rows], len(drawn))) * rate)
        stays = (_luck(drawn) < odds)[group]
        rows, group = rows[stays], group[stays]
        if not len(rows):
            return Sample.empty()
        weight = self._weight[rows] / odds[group] * ((self._total or total) / total)
        if not self._classified:
            return Sample(rows, weight)
        key = group * (int(self._labels.max()) + 1) + self._labels[rows]
        _, first, merged = np.unique(key, return_index=True, return_inverse=True)
        return Sample(rows[first], np.bincount(merged, weight))

    def held_out(self, start: float, stop: float) -> np.ndarray:
        """Mark the part of each class between two fractions, but never the whole of a class."""
        held = (start <= self._place) & (self._place < stop)
        remaining = np.bincount(self._labels, self._weight * ~held, self._n_classes)
        return held & (self.comm.sum(remaining) > 0)[self._labels]

    def _lucky(self, rate: float) -> np.ndarray:
        """List the hashes of the groups that this shard's own weights would draw."""
        lucky, hashes = [np.empty(0)], self._hashes
        # Blocks of whole groups spare most of the memory.
        edges = np.unique(np.append(hashes.searchsorted(hashes[:: 1 << 16]), len(hashes)))
        for start, stop in pairwise(edges):
            (opens,) = _opens(hashes[start:stop]).nonzero()
            weight = np.add.reduceat(self._weight[self._order[start:stop]], opens)
            groups = hashes[start:stop][opens]
            lucky.append(groups[_luck(groups) / rate < weight * (1 + 1e-9)])
        return np.concatenate(lucky)

    def _least(self, hashes: np.ndarray) -> np.ndarray:
        """List the least distinct hashes on all the shards, up to one more than can be counted."""
        first = slice(self._limit + 1)
        own = hashes[np.flatnonzero(_opens(hashes))[first]]
        return self.comm.allreduce(own, lambda *both: np.union1d(*both)[first])

    @collective_property
    def _n_classes(self) -> int:
        return int(self.comm.max(self._labels.max())) + 1

    @collective_property
    def _place(self) -> np.ndarray:
        """Spread each class's groups evenly over [0, 1), in the order of their hashes."""
        labels = self._labels[self._order]
        ends = np.bincount(labels, minlength=self._n_classes).cumsum()
        by_class = np.split(self._hashes[labels.argsort(kind="stable")], ends[:-1])
        counted = [
            each if len(each) <= self._limit else each[:0] for each in map(self._least, by_class)
        ]
        label = np.repeat(np.arange(len(counted)), list(map(len, counted)))
        # Twins of different classes stay together, in the first of those classes.
        groups, first = np.unique(np.concatenate(counted), return_index=True)
        label = label[first]
        order, counts = label.argsort(kind="stable"), np.bincount(label)
        rank = np.empty(len(groups))
        rank[order] = np.arange(len(groups)) - np.repeat(counts.cumsum() - counts, counts)
        even, at = np.append((rank + 0.5) / counts[label], 0), groups.searchsorted(self._hashes)
        place = np.full(len(self._labels), np.nan)
        place[self._order] = np.where(
            np.append(groups, 1)[at] == self._hashes, even[at], self._hashes
        )
        return place


def _opens(hashes: np.ndarray) -> np.ndarray:
    """Mark the first of each run of equal hashes."""
    opens = np.ones(len(hashes), bool)
    opens[1:] = hashes[1:] != hashes[:-1]
    return opens


def _luck(draw: np.ndarray) -> np.ndarray:
    """Take the hashes' later digits, since the leading ones decide which rows are held out."""
    shifted = draw * 2.0**24
    return shifted - np.floor(shifted)
