"""The queue of nodes that wait to be split.

Depth-first growth takes the newest node. Best-first growth takes the one that gains most, or the
oldest of those that tie with it, and leaves NONE in its place. It finds that node in `best_gain`, a
tournament: the second half has the gain at each place, and item i is the greater of 2i and 2i + 1.
"""

from reweigh.engine.arrays import fill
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
