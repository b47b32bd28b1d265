"""Finding the best split of two sibling nodes, with the columns shared among threads."""

import numpy as np

from reweigh.engine.constants import NONE, TIE
from reweigh.engine.data.hashing import uniform
from reweigh.engine.split.criteria import ERROR, HAMMING, UNREACHABLE
from reweigh.engine.split.exact_scan import NO_TARGET, sweep
from reweigh.engine.split.prune import bound_bins, first_at_most, least_of, lower_ceiling
from reweigh.engine.workspace import Workspace, has_channel
from reweigh.runtime.jit import inline, inner, lazy, signed

_LEAST_ERROR_GAIN = 1e-9  # relative; least error has long plateaus, where no split is worth making


@inner
def prepare(work: Workspace, slot: int, node: int) -> None:
    """Put a node, or NONE, in one of the search's two slots."""
    search = work.search
    search.node[slot] = node
    if node == NONE:
        return
    count = 0
    for k in work.rows.weighed:
        if has_channel(work, node, k):
            search.channels[slot, count] = k
            count += 1
    search.n_channels[slot] = count
    search.ceiling[slot] = UNREACHABLE / 2
    lower_ceiling(work, slot, _worst_acceptable(work, node))
    if work.options.max_features < work.columns.matrix.n_columns:
        _draw_columns(work, node, search.allowed[slot])


@lazy
@inner
def bound_share(work: Workspace, share: int) -> None:
    """Bound the costs in a share's columns, and list the columns that may have the best split."""
    search, columns = work.search, work.columns
    start, stop = search.share_start[share], search.share_start[share + 1]
    for slot in range(2):
        node, column, at = search.node[slot], start, start
        binned = node != NONE and work.tree.nodes[node].binned
        if binned:
            lower_ceiling(work, slot, bound_bins(work, share, slot, start, stop))
        while node != NONE and column < stop:
            if binned:
                first, last = columns.first_bin[column], columns.first_bin[stop]
                b = first + first_at_most(search.bound[slot, first:last], search.ceiling[slot])
                if b == last:
                    break
                column = signed(columns.bin_column[b])
            search.contenders[slot, at] = column
            at, column = at + search.allowed[slot, column], column + 1
        search.list_stop[share, slot] = at


@inner
def sweep_share(work: Workspace, share: int) -> None:
    """Find the least cost in each column that a share has listed."""
    for slot in range(2):
        for at in range(work.search.share_start[share], work.search.list_stop[share, slot]):
            sweep_contender(work, share, slot, at)


@inline
def sweep_contender(work: Workspace, share: int, slot: int, at: int) -> None:
    """Find the least cost in one of the listed columns, using a share's room."""
    search = work.search
    search.cost[slot, at] = sweep(work, share, slot, search.contenders[slot, at], NO_TARGET)
    lower_ceiling(work, slot, search.cost[slot, at])


@inner
def choose(work: Workspace, slot: int) -> None:
    """Record in the node its best split, if it has one: the first among those that tie."""
    search, node = work.search, work.search.node[slot]
    record, cost, starts = work.tree.nodes[node], search.cost[slot], search.share_start
    best, record.column = UNREACHABLE, NONE
    for share in range(len(starts) - 1):
        best = min(best, least_of(cost[starts[share] : search.list_stop[share, slot]]))
    if best > _worst_acceptable(work, node):
        return
    target, share = best * (1 + TIE), 0
    while least_of(cost[starts[share] : search.list_stop[share, slot]]) > target:
        share += 1
    at = starts[share]
    while cost[at] > target:
        at += 1
    gain = record.unsplit - sweep(work, 0, slot, search.contenders[slot, at], target)
    record.gain = gain if gain > TIE * record.unsplit else 0.0


@inline
def _worst_acceptable(work: Workspace, node: int) -> float:
    if work.options.criterion == ERROR or work.options.criterion == HAMMING:
        return work.tree.nodes[node].unsplit * (1 - _LEAST_ERROR_GAIN)
    return UNREACHABLE / 4


@lazy
@inner
def _draw_columns(work: Workspace, node: int, allowed: np.ndarray) -> None:
    """Choose `max_features` columns uniformly, by selection sampling."""
    record = work.tree.nodes[node]
    wanted = len(allowed) if record.every_column else work.options.max_features
    for j in range(len(allowed)):
        allowed[j] = uniform(record.seed, j + 2) * (len(allowed) - j) < wanted
        wanted -= allowed[j]
