"""Lower weighted medians of a finished forest's trees, found from the ranks of its leaves.

Weights are summed as integers, so the last stage and the whole forest give the same median.
"""

import numpy as np

from reweigh.engine.constants import TIE
from reweigh.model.forest import LEAF, Forest
from reweigh.runtime.jit import kernel, unsigned
from reweigh.runtime.simd import aligned_empty, broadcast, load, store, where

_LINK = np.dtype([("weight", "i8"), ("before", "u4"), ("after", "u4"), ("rank", "u8")])


class Ranking:
    """A forest's leaves in the order of their values.

    Its methods take the rows' leaves, of shape (n_blocks, n_trees, WIDTH), and overwrite them.

    Attributes
    ----------
    values : ndarray of shape (n_leaves,)
        Ascending.
    """

    def __init__(self, forest: Forest) -> None:
        leaves = np.flatnonzero(forest.column == LEAF)
        leaves = leaves[forest.value[leaves, 0].argsort(kind="stable")]
        self.values, self._tree = forest.value[leaves, 0], forest.tree[leaves].astype(np.uint32)
        self._rank = np.zeros(len(forest.column), np.uint32)
        self._rank[leaves] = np.arange(len(leaves))

    def medians(self, leaves: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """Give each row's median."""
        weights, halves = _to_integers(alphas)
        ranks = aligned_empty(np.uint32, len(leaves))
        _look_up(self._rank, leaves.ravel())
        _bisect(leaves, weights, halves[-1], (len(self.values) - 1).bit_length(), ranks)
        return self.values.take(ranks.ravel())

    def staged_ranks(self, leaves: np.ndarray, alphas: np.ndarray, n_rows: int) -> np.ndarray:
        """Give the rank of each row's median after each tree, of shape (n_trees, n_rows)."""
        _look_up(self._rank, leaves.ravel())
        ranks = leaves.swapaxes(1, 2).copy().reshape(-1, len(alphas))[:n_rows]
        ranks.sort()
        links, place = np.zeros(len(alphas) + 2, _LINK), np.empty(len(alphas), np.uint32)
        _unwind(ranks, self._tree, *_to_integers(alphas), links, place)
        return ranks.T


def _to_integers(alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the weights and, after each of them, the cumulative weight at which the median lies."""
    weights = (alphas / (alphas.sum() or 1.0) * 2.0**62).astype(np.int64)
    weights[0] += 1  # while all weights are 0, the median is the first tree's
    return weights, np.ceil(weights.cumsum() * ((1 - TIE) / 2)).astype(np.int64)


@kernel
def _look_up(table: np.ndarray, items: np.ndarray) -> None:
    for i in range(unsigned(len(items))):
        items[i] = table[items[i]]


@kernel
def _bisect(
    ranks: np.ndarray, weights: np.ndarray, half: int, n_bits: int, out: np.ndarray
) -> None:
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
    ranks: np.ndarray,
    tree: np.ndarray,
    weights: np.ndarray,
    halves: np.ndarray,
    links: np.ndarray,
    place: np.ndarray,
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
