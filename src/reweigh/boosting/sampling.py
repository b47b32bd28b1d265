"""Choosing training rows by their content, so that a weight of 2 acts as a repeated row does.

The choice is also the same however the rows are divided among shards. They share only hashes,
and no more of those for many rows than for few.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from reweigh.engine.data.hashing import hash_rows
from reweigh.engine.data.sorting import sort_values
from reweigh.runtime.collective import LOCAL, Communicator, collective_property

SAMPLE_SIZE = 10_000  # rows; plenty for a link or a curve
MANY_REPEATS = 5  # where rows recur this often, new rows will be ones already seen
_LEAST_SHARE = 0.2  # of a sample, divided among the classes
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

    @collective_property
    def _by_class(self) -> np.ndarray:
        """Each class's share of the rows, and of the weight."""
        labels, weight, n_classes = self._labels, self._weight, self._n_classes
        totals = [np.bincount(labels, each, n_classes) for each in (weight > 0, weight)]
        totals = self.comm.sum(np.array(totals))
        return totals / np.sum(totals, axis=1, keepdims=True)

    @property
    def n_rare(self) -> int:
        """Count the distinct rows outside the commonest class; if they are very many, too few."""
        counts = list(map(len, self._least_by_class))
        return sum(counts) - max(counts)

    @property
    def balanced_size(self) -> float:
        """How many rows tell as much as these do if no class is rare: a quarter or more."""
        rare = 1 - self._by_class[0].max()
        return len(self) * min(1, 4 * rare) if rare else len(self)

    @property
    def efficiency(self) -> float:
        """What a row is worth on average, where the weights favour some classes: at most 1."""
        rows, weight = self._by_class[:, self._by_class[0] > 0]
        return 1 / (weight**2 / rows).sum()

    def sample(self, size: int) -> Sample:
        """Draw about `size` rows, with odds by weight; equal rows of one class become one.

        Rows of a rare class get better odds, and stand for fewer others.
        """
        comm, hashes, pull = self.comm, self._hashes, self._weight
        total = comm.sum(pull.sum())
        rate = size / total if len(self) > size else np.inf
        shares = self._by_class[1]
        favour = (_LEAST_SHARE / len(shares) / np.where(shares, shares, 1)).clip(1)
        pull = pull * favour[self._labels] if favour.max() > 1 else pull
        # If a group is drawn, then some shard would draw it with its part of the weight times
        # the number of shards.
        drawn = np.unique(comm.allgather(self._lucky(pull, rate * comm.size))[0])
        starts = hashes.searchsorted(drawn)
        sizes = hashes.searchsorted(drawn, "right") - starts
        group = np.repeat(np.arange(len(drawn)), sizes)
        rows = self._order[np.arange(len(group)) + (starts + sizes - sizes.cumsum())[group]]
        odds = np.minimum(1, comm.sum(np.bincount(group, pull[rows], len(drawn))) * rate)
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

    def _lucky(self, pull: np.ndarray, rate: float) -> np.ndarray:
        """List the hashes of the groups that this shard's own weights would draw."""
        lucky, hashes = [np.empty(0)], self._hashes
        # Blocks of whole groups spare most of the memory.
        edges = np.unique(np.append(hashes.searchsorted(hashes[:: 1 << 16]), len(hashes)))
        for start, stop in pairwise(edges):
            (opens,) = _opens(hashes[start:stop]).nonzero()
            weight = np.add.reduceat(pull[self._order[start:stop]], opens)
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
    def _least_by_class(self) -> list[np.ndarray]:
        labels = self._labels[self._order]
        ends = np.bincount(labels, minlength=self._n_classes).cumsum()
        by_class = np.split(self._hashes[labels.argsort(kind="stable")], ends[:-1])
        return list(map(self._least, by_class))

    @collective_property
    def _place(self) -> np.ndarray:
        """Spread each class's groups evenly over [0, 1), in the order of their hashes."""
        counted = [each if len(each) <= self._limit else each[:0] for each in self._least_by_class]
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


def tell_twins_apart(content: np.ndarray, comm: Communicator) -> np.ndarray:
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


def _opens(hashes: np.ndarray) -> np.ndarray:
    """Mark the first of each run of equal hashes."""
    opens = np.ones(len(hashes), bool)
    opens[1:] = hashes[1:] != hashes[:-1]
    return opens


def _luck(draw: np.ndarray) -> np.ndarray:
    """Take the hashes' later digits, since the leading ones decide which rows are held out."""
    shifted = draw * 2.0**24
    return shifted - np.floor(shifted)
