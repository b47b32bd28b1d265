"""Turning the trees that the engine grows into a model's forest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reweigh.engine.grower import GrownTree
from reweigh.engine.workspace import LEFT
from reweigh.learners.protocol import Step
from reweigh.model.forest import LEAF, Forest

_NO_LEVELS = np.empty(0, np.int64)


class Tree(NamedTuple):
    """What is kept of a grown tree. Two sparse tables are kept as flat places."""

    nodes: np.ndarray
    listed_levels: np.ndarray  # in (nodes, levels)
    n_classes: int
    mixed: np.ndarray  # in (nodes, classes)
    mixed_weight: np.ndarray


def listed_levels(grown: GrownTree) -> np.ndarray:
    """Find the levels that part from the missing values, at each split by category."""
    if not grown.level_side.size:
        return _NO_LEVELS
    by_category = (grown.nodes["left"] != 0) & np.isnan(grown.nodes["threshold"])
    other_way = grown.level_side == 1 - grown.nodes["missing"][:, None]
    return np.flatnonzero(other_way & by_category[:, None])


def to_forest(kept: Sequence[tuple[Tree, Step]], n_levels: int) -> Forest:
    """Lay trees end to end, with their steps in their leaves."""
    trees, steps = zip(*kept, strict=True)
    nodes, listed, n_classes, mixed, mixed_weight = zip(*trees, strict=True)
    outputs, values = zip(*steps, strict=True)
    size = np.array([len(tree) for tree in nodes])
    # Joined as bytes: NumPy would compare the fields of every pair of record arrays.
    node = np.frombuffer(b"".join(nodes), nodes[0].dtype)
    is_leaf = node["left"] == 0
    n_listed, levels = _by_node(listed, size, max(n_levels, 1))
    n_mixed, mixed_class = _by_node(mixed, size, n_classes[0])
    return Forest.of(
        size=size,
        seed=node["seed"][size.cumsum() - size],
        column=np.where(is_leaf, LEAF, node["column"]),
        threshold=np.where(is_leaf | (n_listed > 0), 0.0, node["threshold"]),
        missing_left=~is_leaf & (node["missing"] == LEFT),
        left=node["left"],
        cover=node["cover"],
        impurity=node["impurity"],
        gain=np.where(is_leaf, 0.0, node["gain"]),
        output=np.where(is_leaf, np.concatenate(outputs), 0),
        value=np.where(is_leaf[:, None], np.concatenate(values), 0.0),
        n_levels=n_listed,
        levels=levels,
        n_mixed=n_mixed,
        mixed_class=mixed_class,
        mixed_weight=np.concatenate(mixed_weight),
    )


def _by_node(
    places: Sequence[np.ndarray], size: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Turn each tree's flat places in a (nodes, width) table into counts by node, and columns."""
    node, column = np.divmod(np.concatenate(places), width)
    node += np.repeat(size.cumsum() - size, [len(part) for part in places])
    return np.bincount(node, minlength=size.sum()), column
