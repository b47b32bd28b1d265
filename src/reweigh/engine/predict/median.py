"""Lower weighted medians, for AdaBoost.R2.

`Ranking` serves a finished forest. It sums weights as integers, so the last stage and the whole
forest agree. `RunningMedians` is slower, and serves learners that come one by one or are not trees.
"""

from typing import Any

import numpy as np

from reweigh.engine import TIE
from reweigh.model.forest import LEAF, Forest
from reweigh.runtime.jit import Array, inline, kernel, unsigned
from reweigh.runtime.simd import aligned_empty, broadcast, load, store, where

_LINK = np.dtype([("weight", "i8"), ("before", "u4"), ("after", "u4"), ("rank", "u8")])

_ENTRY = np.dtype([("key", "f8"), ("weight", "f8")])
_ROW = np.dtype([("n_lower", "i8"), ("surplus", "f8")])


class Ranking:
    """A forest's leaves in the order of their `values`, which ascend.

    Its methods take the rows' leaves, of shape (n_blocks, n_trees, WIDTH), and overwrite them.
    """

    def __init__(self, forest: Forest) -> None:
        leaves = np.flatnonzero(forest.column == LEAF)
        leaves = leaves[forest.value[leaves, 0].argsort(kind="stable")]
        self.values, self._tree = forest.value[leaves, 0], forest.tree[leaves].astype(np.uint32)
        self._rank = np.zeros(len(forest.column), np.uint32)
        self._rank[leaves] = np.arange(len(leaves))

    def medians(self, leaves: Array, alphas: Array) -> Array:
        """Give each row's median."""
        weights, halves = _to_integers(alphas)
        ranks = aligned_empty(np.uint32, len(leaves))
        _look_up(self._rank, leaves.ravel())
        _bisect(leaves, weights, halves[-1], (len(self.values) - 1).bit_length(), ranks)
        return self.values.take(ranks.ravel())

    def staged_ranks(self, leaves: Array, alphas: Array, n_rows: int) -> Array:
        """Give the rank of each row's median after each tree, of shape (n_trees, n_rows)."""
        _look_up(self._rank, leaves.ravel())
        ranks = leaves.swapaxes(1, 2).copy().reshape(-1, len(alphas))[:n_rows]
        ranks.sort()
        links, place = np.zeros(len(alphas) + 2, _LINK), np.empty(len(alphas), np.uint32)
        _unwind(ranks, self._tree, *_to_integers(alphas), links, place)
        return ranks.T


def _to_integers(alphas: Array) -> tuple[Array, Array]:
    """Give the weights and, after each of them, the cumulative weight at which the median lies."""
    weights = (alphas / (alphas.sum() or 1.0) * 2.0**62).astype(np.int64)
    weights[0] += 1  # while all weights are 0, the median is the first tree's
    return weights, np.ceil(weights.cumsum() * ((1 - TIE) / 2)).astype(np.int64)


@kernel
def _look_up(table: Array, items: Array) -> None:
    for i in range(unsigned(len(items))):
        items[i] = table[items[i]]


@kernel
def _bisect(ranks: Array, weights: Array, half: int, n_bits: int, out: Array) -> None:
    """Find, bit by bit, the highest rank that has less than half of the weight below it."""
    for block in range(len(ranks)):
        found = broadcast(np.uint32(0))
        for bit in range(n_bits - 1, -1, -1):
            trial, below = found | (1 << bit), broadcast(0)
            for t in range(unsigned(len(weights))):
                below = where(load(ranks[block, t]) < trial, below + weights[t], below)
            found = where(below < half, trial, found)
        store(out[block], found)


@kernel
def _unwind(
    ranks: Array, tree: Array, weights: Array, halves: Array, links: Array, place: Array
) -> None:
    """Replace each row's sorted ranks with the rank of its median after each tree.

    The ranks are linked in order, from `links[1]` on, and the trees are taken out from the last
    to the first. Each moves the median by a link or so.
    """
    for row in ranks:
        for i in range(unsigned(len(row))):
            t, link = tree[row[i]], links[i + unsigned(1)]
            place[t], link.weight, link.rank = i + 1, weights[t], row[i]
            link.before, link.after = i, i + 2
        links[0].after, median, so_far = 1, np.uint32(0), 0
        for t in range(len(row) - 1, -1, -1):
            half = halves[unsigned(t)]
            while so_far < half:
                median = links[median].after
                so_far += links[median].weight
            while so_far - links[median].weight >= half:
                so_far -= links[median].weight
                median = links[median].before
            row[unsigned(t)] = links[median].rank
            gone = place[unsigned(t)]
            link = links[gone]
            links[link.before].after, links[link.after].before = link.after, link.before
            so_far -= link.weight * (gone <= median)
            median = link.before if gone == median else median


class RunningMedians:
    """Two heaps for each row: the values up to its median, and those above."""

    def __init__(self, n_rows: int, capacity: int = 16) -> None:
        # Rows come last, so that the heaps' tops lie together and their spare items are untouched.
        self._heaps = np.empty((capacity, 2, n_rows), _ENTRY)
        self._rows = np.zeros(n_rows, _ROW)
        self._count, self._total = 0, 0.0

    def add(self, values: Array, weights: Array) -> None:
        """Give every row more values, of shape (n_values, n_rows), with a weight for each line."""
        if (count := self._count + len(values)) > len(self._heaps):
            old, self._heaps = self._heaps, np.empty((2 * count, 2, len(self._rows)), _ENTRY)
            n_lower = self._rows["n_lower"]
            used = np.maximum(n_lower, self._count - n_lower).max(initial=0)
            self._heaps[:used].view(np.float64)[:] = old[:used].view(np.float64)
        values = np.array(values, np.float64, order="C")
        _add(self._heaps, self._rows, self._count, self._total, values, np.array(weights, float))
        self._count = count
        self._total += float(np.sum(weights))

    def medians(self) -> Array:
        """Give each row's least value whose cumulative weight reaches half of the total."""
        return self._heaps["key"][0, 0].copy()


@kernel
def _add(
    heaps: Array, rows: Array, count: int, total: float, values: Array, weights: Array
) -> None:
    for row in range(len(rows)):
        so_far, own = total, heaps[:, :, row]
        for i in range(len(weights)):
            so_far += weights[i]
            _insert(own, rows[row], count + i, values[i, row], weights[i], TIE * so_far)


@inline
def _insert(heaps: Array, row: Any, count: int, value: float, weight: float, tie: float) -> None:
    """Both heaps keep their greatest key on top, so the upper one holds its values negated."""
    lower, upper = heaps[:, 0], heaps[:, 1]
    n_lower, surplus = row.n_lower, row.surplus  # the lower heap's weight less the upper's
    if n_lower == 0 or value <= lower[0].key:
        _push(lower, n_lower, value, weight)
        n_lower, surplus = n_lower + 1, surplus + weight
    else:
        _push(upper, count - n_lower, -value, weight)
        surplus -= weight
    while surplus < -tie and n_lower <= count:
        surplus += 2 * _move(upper, count + 1 - n_lower, lower, n_lower)
        n_lower += 1
    while n_lower > 1 and surplus - 2 * lower[0].weight >= -tie:
        surplus -= 2 * _move(lower, n_lower, upper, count + 1 - n_lower)
        n_lower -= 1
    row.n_lower, row.surplus = n_lower, surplus


@inline
def _push(heap: Array, size: int, key: float, weight: float) -> None:
    while size and heap[(size - 1) // 2].key < key:
        heap[size] = heap[(size - 1) // 2]
        size = (size - 1) // 2
    heap[size].key, heap[size].weight = key, weight


@inline
def _move(source: Array, size: int, other: Array, other_size: int) -> float:
    """Move one heap's top to the other heap, and return its weight."""
    weight = source[0].weight
    _push(other, other_size, -source[0].key, weight)
    at, last = 0, size - 1
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += child + 1 < last and source[child + 1].key > source[child].key
        if source[child].key <= source[last].key:
            break
        source[at] = source[child]
        at = child
    source[at] = source[last]
    return weight
