"""Growing one tree: which node is split next, and when a node is a leaf.

A node is searched as soon as it is made, together with its sibling. If it has a split worth making
it joins a queue, and waits there with its histogram until its turn comes.
"""

import numpy as np

from reweigh.engine.arrays import copy, fill
from reweigh.engine.constants import NONE, TIE
from reweigh.engine.data.hashing import scramble
from reweigh.engine.split.criteria import SQUARED
from reweigh.engine.split.parallel import BOUND, SCAN, SUM, run_phases
from reweigh.engine.split.splitter import choose, prepare
from reweigh.engine.tree.node_stats import EPS, describe_nodes, weigh_leaves
from reweigh.engine.tree.partition import partition_rows, tag_rows
from reweigh.engine.tree.queue import dequeue, enqueue, rank_queue
from reweigh.engine.workspace import (
    FIND_SPLITS,
    LEFT,
    RIGHT,
    HistogramPool,
    Node,
    TreeBuffers,
    TreeOptions,
    Workspace,
    has_channel,
    sync,
)
from reweigh.runtime.jit import inline, inner, kernel, lazy

_CELLS_BEFORE_PAUSE = 2e7  # a fraction of a second; Python can then see Ctrl-C
_BINS_PER_SORTED_CELL = 6  # what searching a node by sorting costs, against a histogram


@kernel
def grow(work: Workspace, seed: int, starts: bool) -> int:
    """Start a tree, or go on with one. Return its number of nodes, or 0 for a pause.

    It pauses after a while, and when the tree's arrays are full.
    """
    tree, cells = work.tree, 0
    if starts:
        _start_tree(work, seed)
    if work.options.best_first:
        rank_queue(tree)
    while tree.queue_length[0] and _may_add_leaf(work.options, tree):
        if cells > _CELLS_BEFORE_PAUSE or tree.n_nodes[0] + 2 > len(tree.nodes):
            return 0
        node = dequeue(tree, work.options.best_first)
        _split(work, node)
        cells += _size(tree.nodes[node]) * work.data.matrix.n_columns
    weigh_leaves(work)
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
    root.left, root.every_column = 0, False
    describe_nodes(work, NONE)
    prepare(work.splitter.left, tree, 0, _may_split(work.options, tree, root))
    prepare(work.splitter.right, tree, 0, False)
    _search(work, NONE)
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
def _search(work: Workspace, parent: int) -> None:
    """Search the prepared nodes, and queue those that have a split worth making."""
    tree, options, searches = work.tree, work.options, (work.splitter.left, work.splitter.right)
    alone = work.callback[0] == 0  # shards only sum their histograms here; `sync` does the rest
    for first_phase in (SUM, BOUND):  # the second try is for nodes whose drawn columns had no split
        run_phases(work.splitter, work.scratch, first_phase, SCAN if alone else SUM)
        sync(work, FIND_SPLITS, parent)
        for search in searches:
            number = search.number[0]
            if number == NONE:
                continue
            if alone:
                choose(search, work.scratch, tree)
            node = tree.nodes[number]
            found = node.column != NONE
            if not (found or node.every_column) and options.max_features < len(search.cost):
                node.every_column = True
                prepare(search, tree, number, True)
                continue
            search.number[0], gain = NONE, (node.gain + EPS) * work.rows.target_unit[0] ** 2
            queued = found and gain >= options.min_impurity_decrease
            if queued:
                enqueue(tree, number, options.best_first)
            if not (queued and node.binned):
                _release(work.pool, node)
        if searches[0].number[0] == searches[1].number[0] == NONE:
            break


@inner
def _split(work: Workspace, node: int) -> None:
    """Make a node's split, and search its children."""
    tree, parent = work.tree, work.tree.nodes[node]
    parent.left = first = tree.n_nodes[0]
    tree.n_nodes[0] += 2
    left, right = tree.nodes[first], tree.nodes[first + 1]
    middle = parent.start + partition_rows(work.partition, work.data, parent, tree.level_side[node])
    left.start, left.stop, right.start, right.stop = parent.start, middle, middle, parent.stop
    for k in range(tree.sums.shape[1]):
        tree.sums[first, k] = tree.left_sums[node, k]
        tree.sums[first + 1, k] = tree.sums[node, k] - tree.left_sums[node, k]
    for i in range(2):
        child = tree.nodes[first + i]
        child.depth, child.seed, child.tag = parent.depth + 1, scramble(parent.seed, i), parent.tag
        child.histogram = child.parent_histogram = NONE
        child.left, child.binned, child.every_column = 0, False, False
    describe_nodes(work, node)
    if parent.missing == NONE:
        parent.missing = RIGHT if right.cover > left.cover * (1 + TIE) else LEFT
    inherited = parent.histogram
    _release(work.pool, parent)
    wanted = _may_split(work.options, tree, left), _may_split(work.options, tree, right)
    if wanted[0] or wanted[1]:
        _prepare_children(work, first, inherited, wanted)
        _search(work, node)


@lazy
@inner
def _prepare_children(
    work: Workspace, left: int, inherited: int, wanted: tuple[bool, bool]
) -> None:
    """Tag the smaller child's rows, and lend histograms. `inherited` is the parent's, or NONE."""
    nodes = work.tree.nodes
    larger = left + (_size(nodes[left]) < _size(nodes[left + 1]))
    smaller = 2 * left + 1 - larger
    nodes[smaller].tag = work.partition.root_tag[0] + smaller
    tag_rows(work.partition, nodes[smaller])
    for child in (larger, smaller):
        if wanted[child - left]:
            # The larger child's histogram is written over its parent's, unless that is the root's.
            reuses = child == larger and inherited > 0
            place = inherited if reuses else _free_histogram(work.pool, nodes, larger)
            work.pool.owner[place], nodes[child].histogram = child, place
            nodes[child].binned = _is_worth_binning(work, child)
    nodes[larger].parent_histogram = inherited if nodes[larger].binned else NONE
    prepare(work.splitter.left, work.tree, left, wanted[0])
    prepare(work.splitter.right, work.tree, left + 1, wanted[1])


@inline
def _is_worth_binning(work: Workspace, node: int) -> bool:
    data, n_sums = work.data, 0
    for k in work.rows.channels:
        n_sums += has_channel(work.options, work.tree.sums[node], k) * len(data.bin_top)
    cells = _size(work.tree.nodes[node]) * data.matrix.n_columns
    return data.matrix.sparse or work.callback[0] != 0 or cells * _BINS_PER_SORTED_CELL > n_sums


@inner
def _free_histogram(pool: HistogramPool, nodes: np.ndarray, keep: int) -> int:
    """Find a free place in the pool, or else take that of the smallest node other than `keep`."""
    place, fewest = NONE, np.inf
    for other in range(1, len(pool.owner)):
        n_rows = 0 if pool.owner[other] == NONE else _size(nodes[pool.owner[other]])
        if n_rows < fewest and pool.owner[other] != keep:
            place, fewest = other, n_rows
    if pool.owner[place] != NONE:
        _release(pool, nodes[pool.owner[place]])
    return place


@inline
def _release(pool: HistogramPool, node: Node) -> None:
    if node.histogram != NONE:
        pool.owner[node.histogram] = NONE
    node.histogram = NONE


@inline
def _size(node: Node) -> int:
    """Count a node's rows on this shard."""
    return node.stop - node.start
