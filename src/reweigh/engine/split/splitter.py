"""Finding a node's best split: every threshold is considered, but few are evaluated.

1. `histogram` sums the node's rows by bin.
2. `prune` gives each bin a *bound*: no split in the bin costs less. It also finds the cost of the
   split after each bin. The least of those is the *ceiling*: the best split costs no more.
3. `exact_scan` visits the rows of the few bins whose bound is under the ceiling.
4. `choose` takes the cheapest split, or the first among those that tie.

A batch of nodes is searched together. A task of the second or third phase is one *section* of the
columns of one or two of them.
"""

import numpy as np

from reweigh.engine import NONE, TIE
from reweigh.engine.arrays import copy, fill
from reweigh.engine.data.hashing import uniform
from reweigh.engine.split.criteria import ERROR, HAMMING, UNREACHABLE
from reweigh.engine.split.exact_scan import scan_column
from reweigh.engine.split.histogram import subtract
from reweigh.engine.split.prune import bound_bins, first_at_most, least_of, lower_ceiling
from reweigh.engine.workspace import NodeSearch, Splitter, ThreadScratch, TreeBuffers, has_channel
from reweigh.runtime.crew import shared
from reweigh.runtime.jit import inline, inner, lazy, signed

_NS_PER_BOUND = 2.5  # what finer bins would add, for each sum that is bounded now
_NEVER = -1.0  # as the cost for a scan to stop at
_LEAST_ERROR_GAIN = 1e-9  # relative; least error has long plateaus, where no split is worth making


@inner
def prepare(search: NodeSearch, tree: TreeBuffers, node: int, wanted: bool) -> None:
    """Copy a node into a search. If it is not `wanted`, it serves only its sibling's histogram."""
    search.number[0], search.node[0] = node if wanted else NONE, tree.nodes[node]
    copy(tree.sums[node], search.sums)
    count = 0
    for k in search.rows.channels:
        search.channels[count] = k
        count += has_channel(search.options, search.sums, k)
    search.n_channels[0], search.ceiling[0] = count, UNREACHABLE / 2
    lower_ceiling(search, _worst_acceptable(search))
    if wanted and search.options.max_features < len(search.excluded):
        _draw_columns(search)


@inner
def bound_nodes(splitter: Splitter, count: int, subtracts: bool) -> None:
    """Bound the bins of the first `count` searches, after any subtraction of histograms."""
    n_tasks = (count + 1) // 2 * (len(splitter.section_start) - 1)
    _bound_siblings(splitter.crew, n_tasks, splitter, count, subtracts)


@shared
@inner
def _bound_siblings(
    task: int, thread: int, splitter: Splitter, count: int, subtracts: bool
) -> None:
    pair, start, stop = _section(splitter, task, (count + 1) // 2)
    for i in range(2 * pair, min(2 * pair + 2, count)):
        search, node = splitter.searches[i], splitter.searches[i].node[0]
        if subtracts and node.parent_histogram != NONE and splitter.searches[i ^ 1].node[0].binned:
            subtract(search, splitter.searches[i ^ 1], start, stop)
        if search.number[0] != NONE and node.binned:
            bound_columns(search, splitter.scratch[thread], start, stop)


@inline
def _section(splitter: Splitter, task: int, count: int) -> tuple[int, int, int]:
    """Give a task's one of `count` items, and its columns. A thread keeps to the same columns."""
    section = task // count
    return task % count, splitter.section_start[section], splitter.section_start[section + 1]


@lazy
@inner
def bound_columns(search: NodeSearch, scratch: ThreadScratch, start: int, stop: int) -> None:
    """Bound the costs in some columns, and lower the ceiling to the best of their edges."""
    n_bins = search.data.first_bin[stop] - search.data.first_bin[start]
    scratch.saving[0] -= _NS_PER_BOUND * n_bins * search.n_channels[0]
    lower_ceiling(search, bound_bins(search, scratch, start, stop))


@inner
def settle_nodes(splitter: Splitter, count: int, tree: TreeBuffers) -> None:
    """Scan what the bounds have left of the first `count` searches, and choose their splits."""
    _scan_section(splitter.crew, count * (len(splitter.section_start) - 1), splitter, count)
    _choose_for(splitter.crew, count, splitter, tree)


@shared
@inner
def _scan_section(task: int, thread: int, splitter: Splitter, count: int) -> None:
    i, start, stop = _section(splitter, task, count)
    if splitter.searches[i].number[0] != NONE:
        scan_columns(splitter.searches[i], splitter.scratch[thread], start, stop)


@inner
def scan_columns(search: NodeSearch, scratch: ThreadScratch, column: int, stop: int) -> None:
    """Find the least cost in each of some columns, if its bounds leave it in the running."""
    data = search.data
    fill(search.cost[column:stop], UNREACHABLE)
    while column < stop:
        if search.node[0].binned:
            first, last = data.first_bin[column], data.first_bin[stop]
            b = first + first_at_most(search.bound[first:last], search.ceiling[0])
            if b == last:
                break
            column = signed(data.bin_column[b])
        if not search.excluded[column]:
            search.cost[column] = scan_column(search, scratch, column, _NEVER)
            lower_ceiling(search, search.cost[column])
        column += 1


@shared
@inner
def _choose_for(task: int, thread: int, splitter: Splitter, tree: TreeBuffers) -> None:
    if splitter.searches[task].number[0] != NONE:
        choose(splitter.searches[task], splitter.scratch[thread], tree)


@inner
def choose(search: NodeSearch, scratch: ThreadScratch, tree: TreeBuffers) -> None:
    """Record in the tree the node's best split, if it has one."""
    number, best = search.number[0], least_of(search.cost)
    node, found, tied = tree.nodes[number], search.node[0], best * (1 + TIE)
    node.column = NONE
    if best > _worst_acceptable(search):
        return
    node.column, found.penalty = first_at_most(search.cost, tied), 0.0
    gain = node.unsplit - scan_column(search, scratch, node.column, tied) + found.penalty
    node.gain = gain if gain > TIE * node.unsplit else 0.0
    node.threshold, node.missing, node.penalty = found.threshold, found.missing, found.penalty
    copy(scratch.left, tree.left_sums[number])
    for level in range(len(search.level_side) if np.isnan(node.threshold) else 0):
        tree.level_side[number, level] = search.level_side[level]


@inline
def note_saving(splitter: Splitter) -> None:
    """Add to `saving` about how many nanoseconds the last tree would have saved with finer bins."""
    for scratch in splitter.scratch:
        splitter.saving[0] += scratch.saving[0]
        scratch.saving[0] = 0.0
    splitter.saving[0] = max(splitter.saving[0], 0.0)


@inline
def _worst_acceptable(search: NodeSearch) -> float:
    if search.options.criterion == ERROR or search.options.criterion == HAMMING:
        return search.node[0].unsplit * (1 - _LEAST_ERROR_GAIN)
    return UNREACHABLE / 4


@lazy
@inner
def _draw_columns(search: NodeSearch) -> None:
    """Choose `max_features` columns uniformly, by selection sampling."""
    node, n_columns = search.node[0], len(search.excluded)
    wanted = n_columns if node.every_column else search.options.max_features
    for j in range(n_columns):
        search.excluded[j] = uniform(node.seed, j + 2) * (n_columns - j) >= wanted
        wanted -= not search.excluded[j]
