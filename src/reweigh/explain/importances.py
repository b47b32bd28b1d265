"""How much each column matters to a forest."""

import numpy as np

from reweigh.model.forest import Forest


def split_importances(forest: Forest, tree_weight: np.ndarray, n_columns: int) -> np.ndarray:
    """Average, over the trees, each column's share of its tree's gain, as scikit-learn does."""
    tree_gain = forest.per_tree(np.add, forest.gain)
    shares = forest.gain / np.where(tree_gain, tree_gain, 1)[forest.tree]
    return _by_column(forest, shares * tree_weight[forest.tree], n_columns)


def gain_importances(forest: Forest, tree_weight: np.ndarray, n_columns: int) -> np.ndarray:
    """Give each column's share of the total gain, with each tree's gain times its weight."""
    weight = normalised(tree_weight)[forest.tree]
    return _by_column(forest, forest.gain * weight, n_columns)


def order_of_use(forest: Forest, tree_weight: np.ndarray) -> np.ndarray:
    """List the columns that trees of weight above 0 split on, in the order of their first split."""
    splits = forest.splits[tree_weight[forest.tree[forest.splits]] > 0]
    columns, first = np.unique(forest.column[splits], return_index=True)
    return columns[first.argsort()].astype(np.intp)


def _by_column(forest: Forest, per_node: np.ndarray, n_columns: int) -> np.ndarray:
    return normalised(np.bincount(forest.column[forest.splits], per_node[forest.splits], n_columns))


def normalised(importances: np.ndarray) -> np.ndarray:
    """Scale to sum 1, unless all are 0."""
    return importances / (importances.sum() or 1.0)
