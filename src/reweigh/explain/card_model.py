"""A card of whole points as an ordinary model, whose stumps' leaves are those points."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from reweigh.explain.curves import Curve
from reweigh.model.forest import LEAF, Forest
from reweigh.model.model import Card, Labels, Model
from reweigh.model.schema import Schema

_FARTHEST = 700  # log-odds; beyond them the odds overflow
_OF_SPLITS = "threshold", "missing_left", "left", "output", "impurity", "gain", "n_levels"
_LEAF = dict.fromkeys(_OF_SPLITS, 0) | {"column": LEAF}


def card_model(
    card: Card, base: int, curves: list[Curve], schema: Schema, classes: np.ndarray
) -> tuple[Model, Forest]:
    """Write the base as a lone leaf, and each curve as stumps. `card` has the curves' counts."""
    for total in (base + sum(end(each.all_points) for each in curves) for end in (min, max)):
        if abs(card.log_odds(total)) > _FARTHEST:
            raise ValueError(f"A total of {total:,} points means odds beyond any real ones.")
    trees = [_tree([card.sign * (base - card.even)], [sum(card.totals)], {})]
    for curve in curves:
        trees += _stumps(curve, np.sum(card.counts[curve.position], axis=1), card.sign)
    model = Model(
        task="classification",
        algorithm="logit",
        schema=schema,
        classes=Labels.of(classes),
        alphas=[1.0] * len(trees),
        errors=[0.5] * len(trees),  # no tree is a classifier by itself
        round_sizes=[1] * len(trees),
        validation_losses=[],
        planned_rounds=len(trees),
        stop_reason="n_estimators",
        base=[0.0],
        probability_scale=math.log(2) / abs(card.pdo),
        probability_shift=card.log_odds(card.even),
        card=card,
    )
    return model, Forest.of_trees(trees)


def _stumps(curve: Curve, rows: np.ndarray, sign: int) -> Iterator[dict[str, Any]]:
    """Give stumps that add up to a curve.

    All rows start at the points of one step, which the first stump adds on both of its sides.
    Each stump then adds a rise to the steps on its right.
    """
    points, places = sign * curve.all_points, np.arange(len(rows))
    splits: list[tuple[np.ndarray, int, dict[str, Any]]] = []
    if curve.column.kind == "category":
        start = points[-1]
        for value in np.setdiff1d(points, [start]):
            splits.append((points == value, value - start, {"levels": places[points == value]}))
    else:
        start, is_missing = points[0], places == places[-1]
        for at, edge in enumerate(curve.thresholds):
            rise = points[at + 1] - points[at]
            splits.append(((places > at) & ~is_missing, rise, {"threshold": edge}))
        splits.append((is_missing, points[-1] - start, {"threshold": np.inf, "missing_left": 0}))
    gain = np.cov(points, aweights=rows, ddof=0) / len(splits)  # which importances add up
    for is_right, rise, test in splits:
        sides = np.bincount(is_right, rows).clip(1e-12 * rows.sum())  # no leaf may be empty
        split = {"column": curve.position, "gain": gain, "impurity": gain} | test
        yield _tree([0, start, start + rise], [rows.sum(), *sides], split)
        start = 0


def _tree(values: list[int], cover: list[float], split: dict[str, Any]) -> dict[str, Any]:
    """Give a stump's part of each of a forest's arrays or, without a split, a lone leaf's."""
    is_leaf, levels = np.arange(len(values)) >= bool(split), split.pop("levels", ())
    root = {"left": 1, "missing_left": True, "n_levels": len(levels)} | split
    return {name: np.where(is_leaf, leaf, root.get(name, 0)) for name, leaf in _LEAF.items()} | {
        "size": [len(values)],
        "seed": [0],
        "cover": cover,
        "value": np.c_[values],
        "levels": levels,
        "n_mixed": is_leaf,
        "mixed_class": np.zeros(is_leaf.sum()),
        "mixed_weight": np.compress(is_leaf, cover),
    }
