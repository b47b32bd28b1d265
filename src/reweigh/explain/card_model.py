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


def card_model(
    card: Card, base: int, curves: list[Curve], schema: Schema, classes: np.ndarray
) -> tuple[Model, Forest]:
    """Write the base as a lone leaf, and each curve as stumps. `card` has the curves' counts."""
    for total in (base + sum(end(each.all_points) for each in curves) for end in (min, max)):
        if abs(card.log_odds(total)) > _FARTHEST:
            raise ValueError(f"A total of {total:,} points means odds beyond any real ones.")
    trees = [_tree([card.sign * (base - card.even)], [sum(card.totals)])]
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
    """Give a stump for each step but the first, whose points the first stump adds on both sides."""
    points, places = sign * curve.all_points, np.arange(len(rows))
    splits: list[tuple[np.ndarray, int, dict[str, Any]]] = []
    if curve.column.kind == "category":
        start = points[-1]
        for value in np.setdiff1d(points, [start]):
            splits.append((points == value, value - start, {"levels": places[points == value]}))
    else:
        start = points[0]
        for at, edge in enumerate(curve.thresholds):
            above = (at < places) & (places < places[-1])
            splits.append((above, points[at + 1] - points[at], {"threshold": edge}))
        splits.append(
            (places == places[-1], points[-1] - start, {"threshold": np.inf, "missing_left": False})
        )
    variance = np.average((points - np.average(points, weights=rows)) ** 2, weights=rows)
    for right, rise, test in splits:
        sides = np.bincount(right, rows).clip(1e-12 * rows.sum())  # no leaf may be empty
        values, cover = [0, start, start + rise], [rows.sum(), *sides]
        yield _tree(values, cover, curve.position, variance / len(splits), **test)
        start = 0


def _tree(
    values: list[int],
    cover: list[float],
    column: int = LEAF,
    gain: float = 0.0,
    threshold: float = 0.0,
    missing_left: bool = True,
    levels: Any = (),
) -> dict[str, Any]:
    """Give a leaf's or a stump's part of each of a forest's arrays."""
    is_split = (np.arange(len(values)) == 0) & (column != LEAF)
    of_split = {"threshold": threshold, "missing_left": missing_left, "left": 1, "output": 0}
    of_split |= {"impurity": gain, "gain": gain, "n_levels": len(levels)}
    return {name: np.where(is_split, value, 0) for name, value in of_split.items()} | {
        "size": [len(values)],
        "seed": [0],
        "column": np.where(is_split, column, LEAF),
        "cover": cover,
        "value": np.c_[values],
        "levels": levels,
        "n_mixed": ~is_split,
        "mixed_class": np.zeros(np.count_nonzero(~is_split)),
        "mixed_weight": np.compress(~is_split, cover),
    }
