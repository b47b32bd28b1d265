"""The queue of nodes that wait to be split.

Depth-first growth takes the newest node. Best-first growth takes the one that gains most, or the
oldest of those that tie with it, and leaves NONE in its place. It finds that node in `best_gain`, a
tournament: the second half has the gain at each place, and item i is the greater of 2i and 2i + 1.
"""

from reweigh.engine.arrays import copy, fill
from reweigh.engine.constants import NONE, TIE
from reweigh.engine.workspace import TreeBuffers
from reweigh.runtime.jit import inline, inner, lazy

_VACANT = -1.0  # below any gain


@inline
def enqueue(tree: TreeBuffers, node: int, best_first: bool) -> None:
    """Add a node whose best split is known."""
    place = tree.queue_length[0]
    tree.queue[place], tree.queue_length[0] = node, place + 1
    if best_first:
        _set_gain(tree, place, tree.nodes[node].gain)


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
            _set_gain(tree, place, tree.nodes[tree.queue[place]].gain)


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
