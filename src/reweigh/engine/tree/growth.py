"""Growing one tree: which node is split next, and when a node is a leaf."""

import numpy as np

from reweigh.engine.constants import NONE, TIE
from reweigh.engine.data.hashing import scramble
from reweigh.engine.split.criteria import SQUARED
from reweigh.engine.split.parallel import GROWING, search_together
from reweigh.engine.split.prune import channels_of
from reweigh.engine.split.splitter import choose, prepare
from reweigh.engine.tree.node_stats import EPS, summarise, weigh_leaves
from reweigh.engine.tree.partition import divide, retag
from reweigh.engine.workspace import FIND_SPLITS, LEFT, RIGHT, Workspace, meet, members_of
from reweigh.runtime.intrinsics import atomic_add
from reweigh.runtime.jit import inline, inner, kernel, lazy

_STEPS_BEFORE_PAUSE = 2e8  # a fraction of a second; Python can then see Ctrl-C
_BINS_PER_SORTED_CELL = 6  # what searching a node by sorting costs, against a histogram


@kernel
def grow(work: Workspace, seed: int) -> int:
    """Start or continue a tree. Return its number of nodes, or 0 for a pause.

    It pauses after a while, and when the tree's arrays are full.
    """
    progress, tree = work.progress[0], work.tree
    atomic_add(work.search.signals, GROWING, 1)
    steps = 0
    if not progress.unfinished:
        _plant(work, seed)
    while progress.larger != NONE or (progress.n_open and _may_add_leaf(work)):
        if progress.larger != NONE:
            _search(work)
        elif steps > _STEPS_BEFORE_PAUSE or progress.n_nodes + 2 > len(tree.nodes):
            atomic_add(work.search.signals, GROWING, -1)
            return 0
        else:
            node = _next_node(work)
            _split(work, node)
            steps += 10 * len(members_of(work, node)) * work.columns.matrix.n_columns
    weigh_leaves(work)
    progress.unfinished = False
    atomic_add(work.search.signals, GROWING, -1)
    return progress.n_nodes


@inner
def _plant(work: Workspace, seed: int) -> None:
    progress, root = work.progress[0], work.tree.nodes[0]
    progress.root_tag += progress.n_nodes
    if progress.root_tag > 2**30:  # tags have 32 bits
        for row in work.rows.active[: progress.n_active]:
            work.rows.tag[row] = 0
        progress.root_tag = 0
    progress.unfinished, progress.n_nodes, progress.n_open = True, 1, 0
    progress.parent, progress.larger, progress.smaller = NONE, 0, NONE
    for k in range(len(work.rows.total)):
        work.tree.sums[0, k] = work.rows.total[k]
    for place in range(len(work.search.holder)):
        work.search.holder[place] = NONE
    root.start, root.stop, root.depth, root.seed = 0, progress.n_active, 0, seed
    root.tag, root.histogram, root.binned = progress.root_tag, 0, True
    summarise(work, NONE)
    prepare(work, 0, 0 if _may_split(work, 0) else NONE)
    prepare(work, 1, NONE)


@inner
def _may_split(work: Workspace, node: int) -> bool:
    options, record = work.options, work.tree.nodes[node]
    record.left, record.every_column = 0, False
    return (
        record.impurity > (0 if options.criterion == SQUARED else EPS * record.weight)
        and record.depth < options.max_depth
        and record.n_rows >= max(options.min_samples_split, 2 * options.min_samples_leaf)
        and _may_add_leaf(work)
    )


@inline
def _may_add_leaf(work: Workspace) -> bool:
    return (work.progress[0].n_nodes + 1) // 2 < work.options.max_leaf_nodes


@inner
def _search(work: Workspace) -> None:
    """Search the prepared nodes, and queue those that have a split worth making."""
    progress, search, options = work.progress[0], work.search, work.options
    again = False
    search_together(work)
    meet(work, FIND_SPLITS, 0)
    progress.n_changed, progress.parent, progress.larger = 0, NONE, NONE
    for slot in range(2):
        node = search.node[slot]
        if node == NONE:
            continue
        record = work.tree.nodes[node]
        if not progress.meeting:
            choose(work, slot)
        found = record.column != NONE
        if not (found or record.every_column) and options.max_features < search.cost.shape[1]:
            record.every_column = again = True  # the columns drawn could not be split
            prepare(work, slot, node)
            continue
        search.node[slot] = NONE
        if found and (record.gain + EPS) * progress.target_unit**2 >= options.min_impurity_decrease:
            work.tree.open[progress.n_open] = node
            progress.n_open += 1
            if record.binned:
                continue
        _release(work, node)
    if again:
        progress.larger = 0  # the root, with no changes pending: histograms stay as they are


@inner
def _next_node(work: Workspace) -> int:
    """Take from the queue the newest node or, for best-first growth, the oldest that gains most."""
    progress, queue, nodes = work.progress[0], work.tree.open, work.tree.nodes
    progress.n_open -= 1
    pick = progress.n_open
    if work.options.best_first:
        most = 0.0
        for node in queue[: progress.n_open + 1]:
            most = max(most, nodes[node].gain)
        pick = 0
        while nodes[queue[pick]].gain < most * (1 - TIE):
            pick += 1
    node = queue[pick]
    for i in range(pick, progress.n_open):
        queue[i] = queue[i + 1]
    return node


@inner
def _split(work: Workspace, node: int) -> None:
    """Make a node's split, and prepare the search of its children."""
    progress, tree, parent = work.progress[0], work.tree, work.tree.nodes[node]
    left = parent.left = progress.n_nodes
    progress.n_nodes += 2
    middle = parent.start + divide(work, node)
    for k in range(tree.sums.shape[1]):
        tree.sums[left, k] = tree.left_sums[node, k]
        tree.sums[left + 1, k] = tree.sums[node, k] - tree.left_sums[node, k]
    for step in range(2):
        child = tree.nodes[left + step]
        child.start, child.stop = (middle, parent.stop) if step else (parent.start, middle)
        child.depth, child.seed = parent.depth + 1, scramble(parent.seed, step)
        child.tag, child.histogram, child.binned = parent.tag, NONE, False
    summarise(work, node)
    splittable = (_may_split(work, left), _may_split(work, left + 1))
    if parent.missing == NONE:
        heavier_right = tree.nodes[left + 1].cover > tree.nodes[left].cover * (1 + TIE)
        parent.missing = RIGHT if heavier_right else LEFT
    inherited = parent.histogram
    _release(work, node)
    if splittable[0] or splittable[1]:
        _prepare_children(work, node, inherited, splittable)


@lazy
@inner
def _prepare_children(
    work: Workspace, node: int, inherited: int, splittable: tuple[bool, bool]
) -> None:
    """Tag the smaller child's rows, and find room for histograms. `inherited` was the parent's."""
    progress, tree, left = work.progress[0], work.tree, work.tree.nodes[node].left
    larger = left + (len(members_of(work, left)) < len(members_of(work, left + 1)))
    smaller = 2 * left + 1 - larger
    progress.parent, progress.parent_histogram = node, inherited
    progress.larger, progress.smaller = larger, smaller
    tree.nodes[smaller].tag = progress.root_tag + smaller
    retag(work, smaller)
    for slot in range(2):
        prepare(work, slot, left + slot if splittable[slot] else NONE)
    for child in (larger, smaller):
        if splittable[child - left]:
            _lend_histogram(work, child, inherited if child == larger else NONE)
            tree.nodes[child].binned = _is_worth_binning(work, child - left)
    if not tree.nodes[larger].binned:
        progress.parent_histogram = NONE


@inline
def _is_worth_binning(work: Workspace, slot: int) -> bool:
    columns = work.columns
    cells = len(members_of(work, work.search.node[slot])) * columns.matrix.n_columns
    sums = len(channels_of(work, slot)) * len(columns.bin_top)
    return (
        columns.matrix.sparse
        or work.progress[0].meeting != 0
        or cells * _BINS_PER_SORTED_CELL > sums
    )


@inner
def _lend_histogram(work: Workspace, node: int, preferred: int) -> None:
    """Give a node a place in the pool: a free one, or else that of the smallest node waiting."""
    holder, progress = work.search.holder, work.progress[0]
    place, fewest = preferred, np.inf
    for other in range(1, len(holder) if preferred < 1 else 1):
        n_rows = 0 if holder[other] == NONE else len(members_of(work, holder[other]))
        if n_rows < fewest and holder[other] != progress.larger:
            place, fewest = other, n_rows
    if holder[place] != NONE:
        _release(work, holder[place])
    holder[place], work.tree.nodes[node].histogram = node, place


@inline
def _release(work: Workspace, node: int) -> None:
    record = work.tree.nodes[node]
    if record.histogram != NONE:
        work.search.holder[record.histogram] = NONE
    record.histogram = NONE
