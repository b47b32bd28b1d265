"""A pool's members as small trees, so that they predict, save and export as any others do.

Each is a chain. Split g, which is node 2 g, sends group g + 1 to the leaf on its left, and the rest
on. The last leaf abstains.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reweigh.learners.pool.votes import Voter
from reweigh.learners.protocol import Step
from reweigh.model.forest import LEAF, Forest

_TRACE = 1e-30  # of the whole weight; a forest's nodes are never empty, but a group may be


class Chosen(NamedTuple):
    """A voter, with each group's boosting weight by class and its sample weight."""

    voter: Voter
    class_weight: np.ndarray
    cover: np.ndarray


def to_forest(kept: Sequence[tuple[Chosen, Step]]) -> Forest:
    """Lay the members' chains end to end."""
    return Forest.of_trees([_chain(*member) for member in kept])


def side_votes(forest: Forest, n_classes: int) -> np.ndarray:
    """Give, for each chain, the classes that its first two groups vote for."""
    leaves = forest.root[:-1, None] + [1, 3]
    return (forest.value[leaves, 0] > 0).astype(int) if n_classes == 2 else forest.output[leaves]


def silences(forest: Forest) -> np.ndarray:
    """Give the share of the training rows, by weight, on which each member abstained."""
    shares = forest.cover[forest.root[1:] - 1] / forest.cover[forest.root[:-1]]
    return np.where(shares > 2 * _TRACE, shares, 0.0)


def _chain(chosen: Chosen, step: Step) -> dict[str, Any]:
    voter, n_splits = chosen.voter, len(chosen.voter.votes) - 1
    node = np.arange(2 * n_splits + 1)
    is_split = (node % 2 == 0) & (node < 2 * n_splits)
    group = (node // 2 + 1) % (n_splits + 1)  # of a leaf, or the first under a split

    def by_node(per_group: np.ndarray) -> np.ndarray:
        values = per_group[group]
        values[is_split] = per_group[:0:-1].cumsum(axis=0)[::-1] + per_group[0]
        return values

    class_weight = chosen.class_weight.copy()
    class_weight[~class_weight.any(axis=1), 0] = _TRACE
    weight = by_node(class_weight)
    total = weight.sum(axis=1)
    impurity = (total - (weight**2).sum(axis=1) / total).clip(0)
    gain, threshold = np.zeros((2, len(node)))
    gain[is_split] = (impurity[is_split] - impurity[1::2] - impurity[2::2]).clip(0)
    by_vote = voter.threshold is None
    threshold[is_split] = 0.0 if by_vote else np.array([voter.threshold, np.inf])
    mixed = (weight > 0) & ~is_split[:, None]
    return {
        "size": [len(node)],
        "seed": [0],
        "column": np.where(is_split, voter.column, LEAF),
        "threshold": threshold,
        "missing_left": np.zeros(len(node), bool),
        "left": np.where(is_split, node + 1, 0),
        "cover": by_node(np.maximum(chosen.cover, _TRACE * chosen.cover.sum())),
        "impurity": impurity,
        "gain": gain,
        "output": np.where(is_split, 0, step.output[group]),
        "value": np.where(is_split[:, None], 0.0, step.value[group]),
        "n_levels": is_split & by_vote,
        "levels": np.arange(n_splits * by_vote),
        "n_mixed": mixed.sum(axis=1),
        "mixed_class": mixed.nonzero()[1],
        "mixed_weight": weight[mixed],
    }
