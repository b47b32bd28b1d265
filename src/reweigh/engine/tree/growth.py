"""Growing one tree: which node is split next, and when a node is a leaf.

A node is searched as soon as it is made. If it has a split worth making it joins a queue, and waits
there with its histogram until its turn comes. Unless trees grow best first, the order does not
matter, and a *batch* of nodes is split at once: a whole level, if it fits. Threads and shards then
wait for each other once for each batch, and not for each node.

Depth-first growth takes the newest node from the queue. Best-first growth takes the one that gains
most, or the oldest that ties with it, and leaves NONE in its place. `best_gain` is a tournament for
that: its second half has the gain at each place, and item i is the greater of 2i and 2i + 1.
"""

import numpy as np

from reweigh.engine import NONE, TIE
from reweigh.engine.arrays import copy, fill
from reweigh.engine.data.hashing import scramble
from reweigh.engine.split.criteria import SQUARED
from reweigh.engine.split.histogram import sum_histograms
from reweigh.engine.split.monotone import NO_LIMIT, clip_values, limit_children
from reweigh.engine.split.splitter import bound_nodes, note_saving, prepare, settle_nodes
from reweigh.engine.tree.node_stats import EPS, describe_nodes, weigh_leaves
from reweigh.engine.tree.partition import partition_rows, size_of
from reweigh.engine.workspace import (
    LEFT,
    RIGHT,
    HistogramPool,
    Node,
    NodeSearch,
    Topic,
    TreeBuffers,
    TreeOptions,
    Workspace,
    has_channel,
    is_shard,
    sync,
)
from reweigh.runtime.jit import Array, inline, inner, lazy

CELLS_BEFORE_PAUSE = 2e7  # a fraction of a second; Python can then see Ctrl-C
_BINS_PER_SORTED_CELL = 6  # what searching a node by sorting costs, against a histogram

_VACANT = -1.0  # below any gain


@lazy
@inner
def grow(work: Workspace, seed: int, starts: bool) -> int:
    """Start a tree, or go on with one. Return its number of nodes, or 0 for a pause.

    It pauses after a while, and when the tree's arrays are full.
    """
    tree, parents, cells = work.tree, work.batch.parents, 0
    if starts:
        _start_tree(work, seed)
    if work.options.best_first:
        rank_queue(tree)
    while tree.queue_length[0] and _may_add_leaf(work.options, tree):
        if cells > CELLS_BEFORE_PAUSE or tree.n_nodes[0] + 2 * len(parents) >= len(tree.nodes):
            return 0
        count = min(len(parents), tree.queue_length[0])
        for seat in range(count):
            parents[seat] = dequeue(tree, work.options.best_first)
            cells += size_of(tree.nodes[parents[seat]]) * work.data.matrix.n_columns
        _split(work, count)
    if len(parents) > 1:
        renumber(tree)
    note_saving(work.splitter)
    weigh_leaves(work)
    if len(work.options.monotonic):
        clip_values(work)
    return tree.n_nodes[0]


@inner
def _start_tree(work: Workspace, seed: int) -> None:
    """Make the root, and search it."""
    tree, partition, root = work.tree, work.partition, work.tree.nodes[0]
    partition.root_tag[0] += tree.n_nodes[0]
    if partition.root_tag[0] > 2**30:  # tags have 32 bits
        for row in partition.active[: partition.n_active[0]]:
            partition.tag[row] = 0
        partition.root_tag[0] = 0
    tree.n_nodes[0], tree.queue_length[0] = 1, 0
    copy(work.rows.total, tree.sums[0])
    fill(work.pool.owner, NONE)
    root.start, root.stop, root.depth, root.seed = 0, partition.n_active[0], 0, seed
    root.tag, root.histogram, root.binned = partition.root_tag[0], 0, True
    root.left, root.every_column, root.column, root.parent_histogram = 0, False, NONE, NONE
    root.lowest, root.highest = -NO_LIMIT, NO_LIMIT
    describe_nodes(work, 0)
    prepare(work.splitter.searches[0], tree, 0, _may_split(work.options, tree, root))
    _search(work, 1)
    _queue_nodes(work, 0)
    work.rows.n_changed[0] = 0  # the root's histogram is now up to date


@inner
def _may_split(options: TreeOptions, tree: TreeBuffers, node: Node) -> bool:
    return (
        node.impurity > (0 if options.criterion == SQUARED else EPS * node.weight)
        and node.depth < options.max_depth
        and node.n_rows >= max(options.min_samples_split, 2 * options.min_samples_leaf)
        and _may_add_leaf(options, tree)
    )


@inline
def _may_add_leaf(options: TreeOptions, tree: TreeBuffers) -> bool:
    return (tree.n_nodes[0] + 1) // 2 < options.max_leaf_nodes


@inner
def _search(work: Workspace, count: int) -> None:
    """Find the best splits of the nodes in the first `count` searches."""
    sum_histograms(work.splitter, count)
    sync(work, Topic.HISTOGRAMS, count)
    for attempt in range(2):  # the second is for nodes whose drawn columns had no split
        bound_nodes(work.splitter, count, attempt == 0)
        if is_shard(work) and not work.options.max_bins:
            sync(work, Topic.SPLITS, count)
        else:
            settle_nodes(work.splitter, count, work.tree)
        again = False
        for i in range(count):
            again |= _prepare_again(work.splitter.searches[i], work.tree)
        if not again:
            break


@inline
def _prepare_again(search: NodeSearch, tree: TreeBuffers) -> bool:
    """Offer every column to a node whose drawn ones had no split, and say if it is such a node."""
    number, search.number[0] = search.number[0], NONE
    if number == NONE or search.options.max_features == len(search.cost):
        return False
    node = tree.nodes[number]
    if node.column != NONE or node.every_column:
        return False
    node.every_column = True
    prepare(search, tree, number, True)
    return True


@inner
def _queue_nodes(work: Workspace, first: int) -> None:
    """Queue those of the nodes from `first` on that have a split worth making."""
    for number in range(first, work.tree.n_nodes[0]):
        node, unit = work.tree.nodes[number], work.rows.target_unit[0]
        gains_enough = (node.gain + EPS) * (unit * unit) >= work.options.min_impurity_decrease
        queued = node.column != NONE and gains_enough
        if queued:
            enqueue(work.tree, number, work.options.best_first)
        if not (queued and node.binned):
            _release(work.pool, node)


@inner
def _split(work: Workspace, count: int) -> None:
    """Make the splits of the batch's `count` parents, and search their children."""
    tree, first = work.tree, work.tree.n_nodes[0]
    for seat in range(count):
        _add_children(work, work.batch.parents[seat])
    partition_rows(work, count)
    describe_nodes(work, count)
    n_searches = 0
    for seat in range(count):
        parent = tree.nodes[work.batch.parents[seat]]
        left, right = tree.nodes[parent.left], tree.nodes[parent.left + 1]
        inherited = parent.histogram
        if parent.missing == NONE:
            parent.missing = RIGHT if right.cover > left.cover * (1 + TIE) else LEFT
        _release(work.pool, parent)
        wanted = _may_split(work.options, tree, left), _may_split(work.options, tree, right)
        if wanted[0] or wanted[1]:
            _prepare_children(work, parent.left, inherited, wanted, first, n_searches)
            n_searches += 2
    if n_searches:
        _search(work, n_searches)
        _queue_nodes(work, first)


@inline
def _add_children(work: Workspace, node: int) -> None:
    tree, parent = work.tree, work.tree.nodes[node]
    parent.left = first = tree.n_nodes[0]
    tree.n_nodes[0] += 2
    for k in range(tree.sums.shape[1]):
        tree.sums[first, k] = tree.left_sums[node, k]
        tree.sums[first + 1, k] = tree.sums[node, k] - tree.left_sums[node, k]
    for i in range(2):
        child = tree.nodes[first + i]
        child.depth, child.seed = parent.depth + 1, scramble(parent.seed, i)
        child.column = child.histogram = child.parent_histogram = NONE
        child.left, child.binned, child.every_column = 0, False, False
        child.lowest, child.highest = parent.lowest, parent.highest
    if len(work.options.monotonic):
        limit_children(work, parent)


@lazy
@inner
def _prepare_children(
    work: Workspace, left: int, inherited: int, wanted: tuple[bool, bool], first: int, at: int
) -> None:
    """Lend two siblings histograms, and give them the searches from `at` on.

    `inherited` is the parent's histogram, or NONE. `first` is the first child in the batch.
    """
    nodes, pool = work.tree.nodes, work.pool
    larger = left + (nodes[left].n_rows < nodes[left + 1].n_rows)
    smaller = 2 * left + 1 - larger
    if wanted[larger - left]:  # its histogram replaces its parent's, unless that is the root's
        _lend(pool, nodes, larger, inherited if inherited > 0 else _free_place(pool, nodes, first))
        nodes[larger].binned = _is_worth_binning(work, larger)
        nodes[larger].parent_histogram = inherited if nodes[larger].binned else NONE
    # Rows can be taken out of a histogram one by one only in place, and on one machine.
    is_needed = nodes[larger].parent_histogram != NONE and (inherited == 0 or is_shard(work))
    if wanted[smaller - left] or is_needed:
        _lend(pool, nodes, smaller, _free_place(pool, nodes, first))
        nodes[smaller].binned = is_needed or _is_worth_binning(work, smaller)
    for i in range(2):
        prepare(work.splitter.searches[at + i], work.tree, left + i, wanted[i])


@inline
def _is_worth_binning(work: Workspace, node: int) -> bool:
    data, n_sums = work.data, 0
    for k in work.rows.channels:
        n_sums += has_channel(work.options, work.tree.sums[node], k) * len(data.bin_top)
    cells = work.tree.nodes[node].n_rows * data.matrix.n_columns
    return data.matrix.sparse or is_shard(work) or cells * _BINS_PER_SORTED_CELL > n_sums


@inner
def _free_place(pool: HistogramPool, nodes: Array, first: int) -> int:
    """Find a free place in the pool, or else take it from the smallest node older than `first`."""
    place, fewest = NONE, np.inf
    for other in range(1, len(pool.owner)):
        owner = pool.owner[other]
        n_rows = 0 if owner == NONE else nodes[owner].n_rows
        if n_rows < fewest and owner < first:
            place, fewest = other, n_rows
    if pool.owner[place] != NONE:
        _release(pool, nodes[pool.owner[place]])
    return place


@inline
def _lend(pool: HistogramPool, nodes: Array, node: int, place: int) -> None:
    pool.owner[place], nodes[node].histogram = node, place


@inline
def _release(pool: HistogramPool, node: Node) -> None:
    if node.histogram != NONE:
        pool.owner[node.histogram] = NONE
    node.histogram = NONE


@inline
def enqueue(tree: TreeBuffers, node: int, best_first: bool) -> None:
    """Add a node whose best split is known."""
    place = tree.queue_length[0]
    tree.queue[place], tree.queue_length[0] = node, place + 1
    if best_first:
        _set_gain(tree, place, _net_gain(tree.nodes[node]))


@inline
def _net_gain(node: Node) -> float:
    return max(node.gain - node.penalty, 0.0)


@inline
def dequeue(tree: TreeBuffers, best_first: bool) -> int:
    """Take the node that is to be split next. The queue's length is 0 once none is left."""
    place = _take_best(tree) if best_first else tree.queue_length[0] - 1
    node, tree.queue[place] = tree.queue[place], NONE
    while tree.queue_length[0] and tree.queue[tree.queue_length[0] - 1] == NONE:
        tree.queue_length[0] -= 1
    return node


@lazy
@inner
def rank_queue(tree: TreeBuffers) -> None:
    """Fill the tournament afresh, for a new tree or for arrays that have been enlarged."""
    fill(tree.best_gain, _VACANT)
    for place in range(tree.queue_length[0]):
        if tree.queue[place] != NONE:
            _set_gain(tree, place, _net_gain(tree.nodes[tree.queue[place]]))


@lazy
@inner
def _take_best(tree: TreeBuffers) -> int:
    tied, i = tree.best_gain[1] * (1 - TIE), 1
    while i < len(tree.queue):
        i = 2 * i + (tree.best_gain[2 * i] < tied)
    _set_gain(tree, i - len(tree.queue), _VACANT)
    return i - len(tree.queue)


@lazy
@inner
def _set_gain(tree: TreeBuffers, place: int, gain: float) -> None:
    i = len(tree.queue) + place
    tree.best_gain[i] = gain
    while i > 1:
        i >>= 1
        tree.best_gain[i] = max(tree.best_gain[2 * i], tree.best_gain[2 * i + 1])


@lazy
@inner
def renumber(tree: TreeBuffers) -> None:
    """Number a finished tree's nodes as if they had been split one by one, whatever the batches."""
    number, stack, height, n_nodes = tree.number, tree.queue, 1, 1
    number[0] = stack[0] = 0
    while height:
        height -= 1
        node = tree.nodes[stack[height]]
        if node.left:
            for i in range(2):
                number[node.left + i], stack[height + i] = n_nodes + i, node.left + i
            node.left, n_nodes, height = n_nodes, n_nodes + 2, height + 2
    for at in range(n_nodes):
        while number[at] != at:  # swap it with the node in its place, by way of a spare one
            place = number[at]
            _move(tree, place, n_nodes)
            _move(tree, at, place)
            _move(tree, n_nodes, at)


@inner
def _move(tree: TreeBuffers, source: int, out: int) -> None:
    tree.nodes[out], tree.number[out] = tree.nodes[source], tree.number[source]
    copy(tree.sums[source], tree.sums[out])
    for level in range(tree.level_side.shape[1]):
        tree.level_side[out, level] = tree.level_side[source, level]
