"""How much each column matters to a forest. A derived feature counts for its column."""

from collections import defaultdict

import numpy as np

from reweigh.model.forest import Forest
from reweigh.model.schema import Schema


def split_importances(forest: Forest, tree_weight: np.ndarray, schema: Schema) -> np.ndarray:
    """Average, over the trees, each column's share of its tree's gain, as scikit-learn does."""
    tree_gain = forest.per_tree(np.add, forest.gain)
    shares = forest.gain / np.where(tree_gain, tree_gain, 1)[forest.tree]
    return _by_column(forest, shares * tree_weight[forest.tree], schema)


def gain_importances(forest: Forest, tree_weight: np.ndarray, schema: Schema) -> np.ndarray:
    """Give each column's share of the total gain, with each tree's gain times its weight."""
    return _by_column(forest, forest.gain * normalised(tree_weight)[forest.tree], schema)


def feature_gains(forest: Forest, tree_weight: np.ndarray) -> dict[int, float]:
    """Give that share for each feature in use, the greatest first. Derived ones stand alone."""
    gain = forest.gain * normalised(tree_weight)[forest.tree]
    shares = normalised(np.bincount(forest.column[forest.splits], gain[forest.splits])).tolist()
    used = sorted(_features_in_use(forest, tree_weight), key=lambda at: -shares[at])
    return {at: shares[at] for at in used}


def main_features(forest: Forest, tree_weight: np.ndarray, schema: Schema) -> dict[int, float]:
    """Give `feature_gains` as people read them: each term alone, but a date with its parts."""
    shares: defaultdict[int, float] = defaultdict(float)
    for feature, share in feature_gains(forest, tree_weight).items():
        shares[feature if schema.is_term(feature) else schema.source(feature)] += share
    return dict(sorted(shares.items(), key=lambda item: (-item[1], item[0])))


def order_of_use(forest: Forest, tree_weight: np.ndarray, schema: Schema) -> np.ndarray:
    """List the columns that trees of weight above 0 split on, in the order of their first split."""
    columns = map(schema.source, _features_in_use(forest, tree_weight))
    return np.fromiter(dict.fromkeys(columns), int)


def _features_in_use(forest: Forest, tree_weight: np.ndarray) -> list[int]:
    splits = forest.splits[tree_weight[forest.tree[forest.splits]] > 0]
    return list(dict.fromkeys(forest.column[splits].tolist()))


def _by_column(forest: Forest, per_node: np.ndarray, schema: Schema) -> np.ndarray:
    columns = schema.sources(forest.column[forest.splits])
    return normalised(np.bincount(columns, per_node[forest.splits], schema.n_columns))


def normalised(importances: np.ndarray) -> np.ndarray:
    """Scale to sum 1, unless all are 0."""
    return importances / (importances.sum() or 1.0)
