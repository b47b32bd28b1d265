"""A forest's error after each round, in one pass over the rows.

Every fit pays for this, so it is a kernel: `staged_predict` would cost as much as fitting stumps.
"""

from typing import Any

import numpy as np

from reweigh.engine.data.matrix import InputMatrix
from reweigh.engine.predict.packed_forest import PackedForest, TraversalPlan
from reweigh.engine.predict.predictor import Predictor
from reweigh.engine.predict.traversal import add_leaves, descend, goes_right, load_block
from reweigh.model.model import Model
from reweigh.runtime.jit import Array, inline, kernel
from reweigh.runtime.kernel_struct import KernelStruct, strided
from reweigh.runtime.simd import (
    WIDTH,
    add_to,
    aligned_empty,
    broadcast,
    count_blocks,
    load,
    store,
    total,
    where,
)

_SIGNS, _CLASSES, _NUMBERS = range(3)


class _LossPass(KernelStruct):
    kind: int
    scale: float  # of numbers, so that their squares neither overflow nor vanish
    base: Array  # (outputs,)
    round_of: Array  # (trees,) the round that each tree ends, or -1
    truth: Array  # (1 or labels, blocks, WIDTH)
    weight: Array  # (blocks, WIDTH)
    losses: Array  # (rounds,)
    tile: Array  # (slots, WIDTH)
    at: Array  # (WIDTH,) each row's node
    scores: Array  # (outputs, WIDTH)
    scores_by_row: Array = strided()


def staged_errors(model: Model, predictor: Predictor, X: Any, truth: Array, weight: Array) -> Array:
    """Give the weighted share of wrong labels, or the root mean squared error, after each round.

    `truth` holds class numbers, a table of whether each row has each label, or numbers.
    """
    forest, packed = predictor.forest, predictor.packed
    truth = np.array(truth.reshape(len(weight), -1).T, np.float64, order="C")
    numeric = model.task == "regression"
    kind = _NUMBERS if numeric else _CLASSES if len(model.base) > len(truth) else _SIGNS
    unit = np.abs(truth - model.base).max() + predictor.reach.sum() if numeric else 1.0
    round_of = np.full(len(forest), -1)
    round_of[np.cumsum(model.round_sizes) - 1] = np.arange(len(model.alphas))
    scores = aligned_empty(np.float64, len(model.base))
    padded = np.arange(WIDTH * count_blocks(len(weight)))
    shares = weight.take(padded, mode="clip") * (padded < len(weight)) / (weight.sum() * len(truth))
    state = _LossPass(
        kind,
        1 / max(float(unit), 1e-300),
        np.array(model.base),
        round_of,
        truth.take(padded, 1, mode="clip").reshape(len(truth), -1, WIDTH),
        shares.reshape(-1, WIDTH),
        np.zeros(len(model.alphas)),
        aligned_empty(np.uint64, len(packed.used)),
        aligned_empty(np.uint32),
        scores,
        scores.T,
    )
    all_by_threshold = not len(packed.unfolded) and not len(forest.levels)
    _sum_losses(packed, None if all_by_threshold else predictor.plan, InputMatrix.of(X), state)
    return np.sqrt(state.losses) / state.scale if numeric else state.losses.clip(max=1)


@kernel
def _sum_losses(
    packed: PackedForest, plan: TraversalPlan | None, matrix: InputMatrix, state: _LossPass
) -> None:
    for block in range(len(state.weight)):
        load_block(packed, matrix, block * WIDTH, state.tile)
        for k in range(len(state.base)):
            store(state.scores[k], 0.0)
        for tree in range(len(state.round_of)):
            if plan is None:
                _add_stump(packed, packed.root[tree], state)
            else:
                descend(packed, plan, tree, state.tile, state.at)
                add_leaves(packed, state.at, state.scores_by_row)
            if state.round_of[tree] >= 0:
                state.losses[state.round_of[tree]] += _loss(state, block)


@inline
def _add_stump(packed: PackedForest, root: int, state: _LossPass) -> None:
    split = packed.splits[root]
    right = goes_right(load(state.tile[split.slot]), split)
    left_output, right_output = packed.output[root + 1], packed.output[root + 2]
    for t in range(packed.value.shape[1]):
        if_left, if_right = packed.value[root + 1, t], packed.value[root + 2, t]
        if left_output != right_output:
            add_to(state.scores[right_output + t], where(right, if_right, 0.0))
            if_right = 0.0
        add_to(state.scores[left_output + t], where(right, if_right, if_left))


@inline
def _loss(state: _LossPass, block: int) -> float:
    """Sum the block's weighted losses. A tie goes to the first class, as in `predict`."""
    losses, truth = broadcast(0.0), load(state.truth[0, block])
    if state.kind == _NUMBERS:
        miss = (load(state.scores[0]) + state.base[0] - truth) * state.scale
        losses = miss * miss
    elif state.kind == _SIGNS:
        for k in range(len(state.base)):
            wrong = (load(state.scores[k]) > -state.base[k]) ^ (load(state.truth[k, block]) > 0.0)
            losses = where(wrong, losses + 1.0, losses)
    else:
        highest, winner = broadcast(-np.inf), broadcast(0.0)
        for k in range(len(state.base)):
            score = load(state.scores[k]) + state.base[k]
            higher = score > highest
            highest, winner = where(higher, score, highest), where(higher, k, winner)
        losses = where(winner == truth, 0.0, 1.0)
    return total(losses * load(state.weight[block]))
