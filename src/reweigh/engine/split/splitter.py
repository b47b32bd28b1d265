"""Finding a node's best split: every threshold is considered, but few are evaluated.

1. `histogram` sums the node's rows by bin.
2. `prune` gives each bin a *bound*: no split in the bin costs less. It also finds the cost of the
   split after each bin. The least of those is the *ceiling*: the best split costs no more.
3. `exact_scan` visits the rows of the few bins whose bound is under the ceiling.
4. `choose` takes the cheapest split, or the first among those that tie.

The first three phases take one *section* of the columns at a time, so that `parallel` can give each
thread its own.
"""

import numpy as np

from reweigh.engine.arrays import copy
from reweigh.engine.constants import NONE, TIE
from reweigh.engine.data.hashing import uniform
from reweigh.engine.split.criteria import ERROR, HAMMING, UNREACHABLE
from reweigh.engine.split.exact_scan import scan_column
from reweigh.engine.split.prune import bound_bins, first_at_most, least_of, lower_ceiling
from reweigh.engine.workspace import NodeSearch, ThreadScratch, TreeBuffers, has_channel
from reweigh.runtime.jit import inline, inner, lazy, signed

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


@lazy
@inner
def bound_section(search: NodeSearch, scratch: ThreadScratch, section: int) -> None:
    """Bound the costs in a section, and list its contenders: columns that may have the best."""
    data, searched, binned = search.data, search.number[0] != NONE, search.node[0].binned
    column = at = search.section_start[section]
    stop = search.section_start[section + 1]
    if searched and binned:
        lower_ceiling(search, bound_bins(search, scratch, column, stop))
    while searched and column < stop:
        if binned:
            first, last = data.first_bin[column], data.first_bin[stop]
            b = first + first_at_most(search.bound[first:last], search.ceiling[0])
            if b == last:
                break
            column = signed(data.bin_column[b])
        search.contenders[at] = column
        at, column = at + (not search.excluded[column]), column + 1
    search.contenders_stop[section, 0] = at


@inner
def scan_section(search: NodeSearch, scratch: ThreadScratch, section: int) -> None:
    """Find the least cost in each of a section's contenders."""
    for at in range(search.section_start[section], search.contenders_stop[section, 0]):
        scan_contender(search, scratch, at)


@inline
def scan_contender(search: NodeSearch, scratch: ThreadScratch, at: int) -> None:
    """Find the least cost in one contender."""
    search.cost[at] = scan_column(search, scratch, search.contenders[at], _NEVER)
    lower_ceiling(search, search.cost[at])


@inner
def choose(search: NodeSearch, scratch: ThreadScratch, tree: TreeBuffers) -> None:
    """Record in the tree the node's best split, if it has one."""
    number, starts, stops = search.number[0], search.section_start, search.contenders_stop
    node, found = tree.nodes[number], search.node[0]
    best, node.column = UNREACHABLE, NONE
    for section in range(len(stops)):
        best = min(best, least_of(search.cost[starts[section] : stops[section, 0]]))
    if best > _worst_acceptable(search):
        return
    tied, section = best * (1 + TIE), 0
    while least_of(search.cost[starts[section] : stops[section, 0]]) > tied:
        section += 1
    at = starts[section] + first_at_most(search.cost[starts[section] : stops[section, 0]], tied)
    node.column = search.contenders[at]
    gain = node.unsplit - scan_column(search, scratch, node.column, tied)
    node.gain = gain if gain > TIE * node.unsplit else 0.0
    node.threshold, node.missing = found.threshold, found.missing
    copy(scratch.left, tree.left_sums[number])
    for level in range(len(search.level_side) if np.isnan(node.threshold) else 0):
        tree.level_side[number, level] = search.level_side[level]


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
