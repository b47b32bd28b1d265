"""Best-first growth takes the greatest gain, and the oldest node among those that tie."""

from collections import defaultdict

import numpy as np
import pytest

from reweigh import AdaBoostRegressor
from reweigh.engine import TIE
from reweigh.engine.allocate import allocate
from reweigh.engine.tree.growth import dequeue, enqueue, rank_queue
from reweigh.engine.workspace import TreeBuffers
from reweigh.runtime.jit import kernel


@kernel
def play(tree, adds, taken):
    """Add the next node wherever `adds` is true, and take one everywhere else."""
    rank_queue(tree)
    n_added = 0
    for turn in range(len(adds)):
        if adds[turn]:
            enqueue(tree, n_added, True)
            n_added += 1
        else:
            taken[turn - n_added] = dequeue(tree, True)


def order_taken(gain, adds):
    tree = allocate(TreeBuffers, defaultdict(lambda: 1, nodes=len(gain), tournament=2 * len(gain)))
    tree.nodes["gain"], taken = gain, np.empty(len(gain), int)
    play(tree, adds, taken)
    assert tree.queue_length[0] == 0
    return taken.tolist()


def test_gains_that_nearly_tie_are_taken_oldest_first():
    random = np.random.default_rng(0)
    gain = random.integers(4, size=512) * (1 + 0.4 * TIE * random.integers(8, size=512))
    adds = np.r_[[True] * 128, np.tile([True, False], 384), [False] * 128]
    waiting, expected, arrivals = [], [], iter(range(512))
    for add in adds:
        if add:
            waiting.append(next(arrivals))
        else:
            expected.append(
                waiting.pop(np.argmax(gain[waiting] >= gain[waiting].max() * (1 - TIE)))
            )
    assert order_taken(gain, adds) == expected


def test_half_a_million_waiting_nodes():
    """Looking through the queue for each of them would take some minutes."""
    gain = np.random.default_rng(0).integers(1000, size=2**19)
    assert (
        order_taken(gain, np.repeat([True, False], 2**19))
        == np.argsort(-gain, kind="stable").tolist()
    )


@pytest.mark.parametrize("n_leaves", [100, 700])
def test_a_tree_that_outgrows_its_arrays_keeps_to_the_order(n_leaves):
    X, y = np.random.default_rng(0).random((3000, 2)), np.random.default_rng(1).random(3000)
    model = AdaBoostRegressor(algorithm="residual", n_estimators=2, max_leaf_nodes=n_leaves)
    forest = model.fit(X, y)._fitted.ensemble.forest[1:]
    assert forest.size[0] == 2 * n_leaves - 1
    for node in forest.splits:  # the others that were waiting when its children were made
        waiting = forest.left[: forest.left[node]] > forest.left[node]
        assert forest.gain[node] >= forest.gain[: len(waiting)][waiting].max(initial=0) * (
            1 - 2 * TIE
        )
