"""Finding the best split of two sibling nodes, with the columns shared among threads."""

import numpy as np

from reweigh.engine.bounds import bound_bins, least_of
from reweigh.engine.corners import BOUND_ERROR
from reweigh.engine.criteria import ERROR, HAMMING, UNREACHABLE
from reweigh.engine.hashing import uniform
from reweigh.engine.histogram import update_histograms
from reweigh.engine.jit import hot, inline, inner, lazy, signed
from reweigh.engine.rows import has_channel
from reweigh.engine.state import NONE, TIE, Work
from reweigh.engine.sweep import NO_TARGET, sweep

_LEAST_ERROR_GAIN = 1e-9  # relative; least error has long plateaus, where no split is worth making


@inner
def prepare(work: Work, slot: int, node: int) -> None:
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
    _lower_ceiling(work, slot, _worst_acceptable(work, node))
    if work.options.max_features < work.columns.matrix.n_columns:
        _draw_columns(work, node, search.allowed[slot])


@lazy
@inner
def search_columns(work: Work, share: int, start: int, stop: int) -> None:
    """Search columns `start:stop`. Disjoint ranges may run at once."""
    update_histograms(work, share, start, stop)
    if not work.progress[0].meeting:  # shards must first add up their histograms
        bound_columns(work, share, start, stop)
        sweep_columns(work, share, start, stop)


@inner
def bound_columns(work: Work, share: int, start: int, stop: int) -> None:
    """Bound the cost in each bin, and lower the ceilings to the best edges."""
    for slot in range(2):
        node = work.search.node[slot]
        if node != NONE and work.tree.nodes[node].binned:
            _lower_ceiling(work, slot, bound_bins(work, share, slot, start, stop))


@inner
def sweep_columns(work: Work, share: int, start: int, stop: int) -> None:
    """Find the least cost in each column that the bounds have left in the running."""
    search, columns = work.search, work.columns
    for slot in range(2):
        node, cost, bound = search.node[slot], search.cost[slot], search.bound[slot]
        if node == NONE:
            continue
        column = at = start
        while column < stop:
            if work.tree.nodes[node].binned:
                first, last = columns.first_bin[column], columns.first_bin[stop]
                b = first + _first_at_most(bound[first:last], search.ceiling[slot])
                if b == last:
                    break
                column = signed(columns.bin_column[b])
            if search.allowed[slot, column]:
                search.swept[slot, at], cost[at] = (
                    column,
                    sweep(work, share, slot, column, NO_TARGET),
                )
                _lower_ceiling(work, slot, cost[at])
                at += 1
            column += 1
        search.swept_stop[share, slot] = at


@inner
def choose(work: Work, slot: int) -> None:
    """Record in the node its best split, if it has one: the first among those that tie."""
    search, node = work.search, work.search.node[slot]
    record, cost, starts = work.tree.nodes[node], search.cost[slot], search.share_start
    best, record.column = UNREACHABLE, NONE
    for share in range(len(starts) - 1):
        best = min(best, least_of(cost[starts[share] : search.swept_stop[share, slot]]))
    if best > _worst_acceptable(work, node):
        return
    target, share = best * (1 + TIE), 0
    while least_of(cost[starts[share] : search.swept_stop[share, slot]]) > target:
        share += 1
    at = starts[share]
    while cost[at] > target:
        at += 1
    gain = record.unsplit - sweep(work, 0, slot, search.swept[slot, at], target)
    record.gain = gain if gain > TIE * record.unsplit else 0.0


@inline
def _worst_acceptable(work: Work, node: int) -> float:
    if work.options.criterion == ERROR or work.options.criterion == HAMMING:
        return work.tree.nodes[node].unsplit * (1 - _LEAST_ERROR_GAIN)
    return UNREACHABLE / 4


@inner
def _lower_ceiling(work: Work, slot: int, cost: float) -> None:
    """Threads may race here: whichever value stays is a true ceiling, so only speed can suffer."""
    ceiling = cost * (1 + TIE) + 2 * BOUND_ERROR * work.tree.nodes[work.search.node[slot]].scale
    if ceiling < work.search.ceiling[slot]:
        work.search.ceiling[slot] = ceiling


@hot
def _first_at_most(values: np.ndarray, limit: float) -> int:
    """Find the first of `values` that is at most `limit`, or their length."""
    start = 0
    while start < len(values):  # blocks without an early exit are vectorised
        block, found = values[start : start + 128], 0
        for i in range(len(block)):
            found += block[i] <= limit
        if found:
            break
        start += len(block)
    while start < len(values) and values[start] > limit:
        start += 1
    return start


@lazy
@inner
def _draw_columns(work: Work, node: int, allowed: np.ndarray) -> None:
    """Choose `max_features` columns uniformly, by selection sampling."""
    record = work.tree.nodes[node]
    wanted = len(allowed) if record.every_column else work.options.max_features
    for j in range(len(allowed)):
        allowed[j] = uniform(record.seed, j + 2) * (len(allowed) - j) < wanted
        wanted -= allowed[j]
