"""Finding a node's exact split when its rows are on several shards.

No shard can walk through a bin, since it has only some of the rows. So each bin that may hold the
best split is cut into parts, whose sums the shards add up, until every such bin has one value.
The ordinary search then needs no rows.
"""

from typing import NamedTuple

import numpy as np

from reweigh.engine.columns import Cuts, outline
from reweigh.engine.intrinsics import AHEAD, bits_of, prefetch
from reweigh.engine.jit import inline, kernel, signed, unsigned
from reweigh.engine.matrix import prefetch_cell, value_at
from reweigh.engine.room import new_sapling, new_search
from reweigh.engine.rows import amount, holds
from reweigh.engine.search import bound_share, choose, prepare, sweep_share
from reweigh.engine.shared_bins import first_above
from reweigh.engine.state import Work
from reweigh.engine.threads import blocks, thread_map

# A step cuts its bins into about as many parts as take half the bytes of a histogram. A bin with no
# more rows than it may have parts is cut into its values.
_BINS_PER_PART, _FEWEST_PARTS, _MOST_PARTS = 8, 16, 256
_MOST_BINS_AT_ONCE = 4096


class Bins(NamedTuple):
    """Ranges of values, by column and ascending, with what a node's rows in each add up to."""

    home: np.ndarray  # the bin of the shards' columns that it is part of
    low: np.ndarray
    top: np.ndarray
    size: np.ndarray  # at least the number of the node's rows
    sums: np.ndarray  # (channels, bins)

    def take(self, places: np.ndarray) -> "Bins":
        """Select some of the bins."""
        return Bins(*(array.take(places, axis=-1) for array in self))

    @classmethod
    def join(cls, *lists: "Bins") -> "Bins":
        """Lay bins end to end."""
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*lists, strict=True)))


class Parts(NamedTuple):
    """The parts of some bins. Equal names, which ascend, mean the same part on every shard."""

    names: np.ndarray  # (2, parts) the bin that was cut, and the place within it
    bins: Bins


def add_parts(first: Parts, second: Parts) -> Parts:
    """Add up two shards' parts."""
    names = np.hstack([first.names, second.names])
    order = np.lexsort(names[::-1])
    names, (home, low, top, size, sums) = (
        names[:, order],
        Bins.join(first[1], second[1]).take(order),
    )
    starts = np.flatnonzero(np.diff(names, prepend=-1).any(axis=0))
    ends = np.minimum.reduceat(low, starts), np.maximum.reduceat(top, starts)
    totals = np.add.reduceat(size, starts), np.add.reduceat(sums, starts, axis=1)
    return Parts(names[:, starts], Bins(home[starts], *ends, *totals))


class Narrowing:
    """The search of one node, from its histogram over all the shards."""

    def __init__(self, work: Work, node: int, cuts: Cuts, sums: np.ndarray) -> None:
        self._work, self._node = work, node
        self._bins = Bins(np.arange(len(cuts.top)), cuts.low, cuts.top, cuts.sizes, sums)
        tree = work.tree
        self._tree = new_sapling(1, work.rows.n_classes, len(sums), tree.level_side.shape[1])
        self._tree.nodes[0], self._tree.sums[0] = tree.nodes[node], tree.sums[node]
        record = self._tree.nodes[0]
        record["histogram"] = record["start"] = record["stop"] = 0

    def settle(self) -> bool:
        """Record the node's best split if the bins are fine enough, and say whether they are."""
        work, (home, low, top, size, sums) = self._work, self._bins
        column = work.columns.bin_column[home]
        columns = outline(Cuts(np.bincount(column), size, low, top), work.columns.categorical)
        search = new_search(columns, sums[None], 1)
        if not _survey(Work(work.options, columns, work.rows, self._tree, search, work.progress)):
            self._condense(column, search.bound[0], search.ceiling[0])
            return False
        for name in ("column", "threshold", "missing", "gain"):
            work.tree.nodes[name][self._node] = self._tree.nodes[name][0]
        work.tree.left_sums[self._node] = self._tree.left_sums[0]
        work.tree.level_side[self._node] = self._tree.level_side[0]
        return True

    def cut(self, n_threads: int) -> Parts:
        """Sum this shard's rows in the parts of the bins that are still in the running."""
        affordable = len(self._work.columns.bin_top) // _BINS_PER_PART
        n_parts = min(max(affordable // len(self._chosen), _FEWEST_PARTS), _MOST_PARTS)

        def cut_some(some: slice) -> Parts:
            chosen = self._chosen[some]
            room = len(chosen) * n_parts
            names, ends = np.empty((2, room), np.int64), np.empty((2, room))
            sums = np.zeros((1 + len(self._bins.sums), room), np.int64)
            given = self._work, self._node, chosen, n_parts, *self._bins[:4]
            found = slice(_cut_bins(*given, names, ends, sums))
            home = self._bins.home[names[0, found]]
            return Parts(
                names[:, found],
                Bins(home, ends[0, found], ends[1, found], sums[0, found], sums[1:, found]),
            )

        size = -(-len(self._chosen) // n_threads)
        names, bins = zip(
            *thread_map(cut_some, blocks(len(self._chosen), size), n_threads), strict=True
        )
        return Parts(np.hstack(names), Bins.join(*bins))

    def refine(self, parts: Parts) -> None:
        """Put all the shards' parts in the place of the bins that were cut."""
        n_bins = len(self._bins.home)
        place = np.concatenate([np.arange(n_bins), parts.names[0]])
        place[self._chosen] = -1
        order = place.argsort(kind="stable")[len(self._chosen) :]
        self._bins = Bins.join(self._bins, parts.bins).take(order)

    def _condense(self, column: np.ndarray, bound: np.ndarray, ceiling: float) -> None:
        """Drop the empty bins, merge each run that is ruled out, and choose the bins to cut."""
        home, low, top, size, sums = self._bins
        filled = np.flatnonzero(sums.any(axis=0))
        stays, column = ((bound <= ceiling) | np.isnan(top))[filled], column[filled]
        opens = stays | np.append(True, stays[:-1] | (column[1:] != column[:-1]))
        starts, stays = filled[opens], stays[opens]
        # Of a run, only the least value matters: a threshold may lie just below it. If that is
        # the best, a bin of several values there is bound to be still in the running.
        low, top = low[starts], np.where(stays, top[starts], low[starts])
        self._bins = Bins(home[starts], low, top, size[starts], np.add.reduceat(sums, starts, 1))
        (mixed,) = (low < top).nonzero()
        self._chosen = np.sort(
            mixed[bound[starts[mixed]].argsort(kind="stable")[:_MOST_BINS_AT_ONCE]]
        )


@kernel
def _survey(work: Work) -> bool:
    """Bound the root's bins. If none in the running has several values, choose its split."""
    search, mixed = work.search, work.columns.bin_mixed
    for slot in range(2):
        prepare(work, slot, -slot)  # the root, and NONE
    bound_share(work, 0)
    for b in range(len(mixed)):
        if mixed[b] and search.bound[0, b] <= search.ceiling[0]:
            for k in search.channels[0, : search.n_channels[0]]:
                if search.histograms[0, k, b]:
                    return False
    for b in range(len(mixed)):
        mixed[b] = False
    sweep_share(work, 0)
    choose(work, 0)
    return True


@kernel
def _cut_bins(
    work: Work,
    node: int,
    chosen: np.ndarray,
    n_parts: int,
    home: np.ndarray,
    low: np.ndarray,
    top: np.ndarray,
    size: np.ndarray,
    names: np.ndarray,
    ends: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Fill in the parts that hold any of the node's rows, and count them. `sums[0]` counts rows."""
    columns, rows, part = work.columns, work.rows, -1
    matrix, order = columns.matrix, columns.order
    for b in chosen:
        column = columns.bin_column[home[b]]
        start, stop = columns.bin_start[home[b]], columns.bin_start[home[b] + 1]
        if low[b] > -np.inf:
            start = first_above(matrix, order, start, stop, column, np.nextafter(low[b], -np.inf))
        stop = first_above(matrix, order, start, stop, column, top[b])
        width = unsigned(1)
        if size[b] > n_parts:
            width += _floats_between(low[b], top[b]) // unsigned(n_parts)
        begins, started = unsigned(0), False
        for at in range(start, stop):
            prefetch(rows.tag, order[min(at + AHEAD, stop - 1)])
            soon = order[min(at + AHEAD // 2, stop - 1)]
            if holds(work, node, soon):
                prefetch_cell(matrix, soon, column)
                prefetch(rows.weight, soon)
                prefetch(rows.label, soon)
            row = order[at]
            if not holds(work, node, row):
                continue
            value = value_at(matrix, row, column)
            offset = _floats_between(low[b], value)
            if not started or offset - begins >= width:
                part, begins, started = part + 1, offset - offset % width, True
                # Shifted, so that names ascend as signed numbers.
                names[0, part], names[1, part] = b, signed(begins ^ unsigned(1 << 63))
                ends[0, part] = value
            ends[1, part] = value
            sums[0, part] += 1
            sums[1 + rows.label[row], part] += amount(rows.weight[row])
            for e in range(rows.extra.shape[1]):
                sums[1 + rows.n_classes + e, part] += rows.extra[row, e]
    return part + 1


@inline
def _floats_between(low: float, high: float) -> int:
    """Count the steps from one float64 to another. Parts of equal steps reach any value quickly."""
    return unsigned(_ordinal(high)) - unsigned(_ordinal(low))


@inline
def _ordinal(value: float) -> int:
    return bits_of(abs(value)) if value > 0 else -bits_of(abs(value))
