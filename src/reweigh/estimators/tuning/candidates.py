"""The options to try: those that the user gives, and a short list for the rest."""

import math
from itertools import product
from typing import Any

import numpy as np

from reweigh.boosting.early_stopping import rarity
from reweigh.model.algorithms import traits_of
from reweigh.model.schema import Schema
from reweigh.training.options import PARTNER_OPTIONS
from reweigh.training.targets import Target

SEARCHED = ("algorithm", *PARTNER_OPTIONS)  # so that any two of one algorithm can be averaged
_MOST_FOR_SMALL_TREES = 5  # classes; more need large trees, and make every candidate costly
_BINS = {"max_bins": 255}  # which save time, and cost small trees no accuracy
_DEEP_ROWS = 10_000  # for each score; past this, deep trees cost far more than the others

Settings = dict[str, Any]  # those of a booster's parameters in which candidates differ

# Where many terms each say a little, drawing a few for each split spreads the weight over more.
_STUMPS = {"algorithm": "gentle", "learning_rate": 0.5, "max_depth": 1}
TEXT_STUMPS = _STUMPS, _STUMPS | {"max_features": "sqrt"}


def given_settings(params: dict[str, Any]) -> list[Settings]:
    """List every combination of the values that the user gave."""
    values = {}
    for name in SEARCHED:
        value = params[name]
        if isinstance(value, list | tuple | range | np.ndarray):
            if not len(value):
                raise ValueError(f"{name} is an empty list. Give a value, or several, or 'auto'.")
            values[name] = value.tolist() if isinstance(value, np.ndarray) else list(value)
        else:
            values[name] = [value]
    combinations = (zip(values, each, strict=True) for each in product(*values.values()))
    return _distinct([{k: v for k, v in each if v != "auto"} for each in combinations])


def complete(
    given: Settings,
    target: Target,
    n_rows: int,
    own_tree: bool,
    rare_share: float,
    schema: Schema,
) -> list[Settings]:
    """Fill in what `given` leaves open, in each of the ways that are worth trying.

    `n_rows` counts distinct rows, so that weights and repeats lead to the same options.
    `rare_share` of them lie outside the commonest class.
    """
    if target.task == "multilabel":
        given = {"algorithm": "mh"} | given
    recipes = (
        _for_numbers(n_rows)
        if target.task == "regression"
        else _for_classes(n_rows, target, rare_share)
    )
    if schema.text_columns and target.task != "regression":
        recipes = _for_text(n_rows, has_others=len(schema.text_columns) < schema.n_columns)
    algorithms = [given["algorithm"]] if "algorithm" in given else [r["algorithm"] for r in recipes]
    if not own_tree or "max_depth" in given or given.get("max_leaf_nodes"):
        tree = {"max_depth": None} if own_tree else {}
        recipes = [
            _recipe(name, rate, **tree) for name in algorithms for rate in traits_of(name).rates
        ]
    elif "algorithm" in given and not traits_of(given["algorithm"]).fits_residuals:
        traits = traits_of(name := given["algorithm"].lower())
        bold, careful = traits.rates
        rate = careful if traits.leaf_steps else bold
        tree = _leafy_tree(n_rows) if traits.leaf_steps else _deep_tree(n_rows, target)
        recipes = [
            _recipe(name, rate, **tree),
            _recipe(name, rate, max_depth=4),
            _recipe(name, bold, max_depth=1),
        ]
    return _distinct([each | given for each in recipes])


def _for_classes(n_rows: int, target: Target, rare_share: float) -> list[Settings]:
    leaf, bins = {"min_samples_leaf": _least_leaf(n_rows)}, _BINS
    large = [
        _recipe("gentle", 0.3, **_leafy_tree(n_rows)),
        _recipe("samme", 1.0, **_deep_tree(n_rows, target)),
    ]
    middling = _recipe("logit", 0.2, max_depth=4, **leaf, max_features=0.5, **bins)
    if target.n_present > _MOST_FOR_SMALL_TREES:
        return [*large, middling]
    # Bold steps fit a few rare rows at once, and leave only a handful of good rounds.
    rate = round(0.6 - 0.4 * rarity(rare_share), 2)
    return [
        *large,
        middling,
        _recipe("logit", 0.2, max_depth=5, min_samples_leaf=min(5, _least_leaf(n_rows))),
        _recipe("logit", rate / 2, max_depth=2, **leaf, max_features=0.5, **bins),
        _recipe("logit", rate, max_depth=1, **bins),
    ]


def for_stumps(n_rows: int, target: Target) -> Settings:
    """Give the one candidate for a scorecard: at its best round, any other is much the same."""
    # Without a least leaf, a row or two at a column's end would get a huge step of their own.
    if target.task == "regression":
        leaf = {"min_weight_fraction_leaf": _least_share(n_rows) / 2}
        return _recipe("residual", 0.3, max_depth=1, **leaf, **_BINS)
    return _recipe("logit", 0.4, max_depth=1, min_samples_leaf=_least_leaf(n_rows), **_BINS)


def _for_text(n_rows: int, has_others: bool) -> list[Settings]:
    """Draws of a few features seldom hold a table's other columns, so one tree sees them all."""
    leaf = {"min_samples_leaf": min(3, _least_leaf(n_rows))}
    large = _recipe("gentle", 0.2, max_depth=None, max_leaf_nodes=16, **leaf, max_features="sqrt")
    return [large] + [_recipe("gentle", 0.1, max_depth=4, **leaf)] * has_others


def _for_numbers(n_rows: int) -> list[Settings]:
    share, bins = _least_share(n_rows), _BINS
    leaf, small_leaf = ({"min_weight_fraction_leaf": each} for each in (share, share / 2))
    return [
        _recipe("residual", 0.06, **_leaves(n_rows), **leaf, max_features=0.4),
        _recipe("residual", 0.08, max_depth=4, **small_leaf, max_features=0.5, **bins),
        _recipe("residual", 0.12, max_depth=5, **small_leaf),
        _recipe("residual", 0.15, max_depth=2, **bins),
        _recipe("residual", 0.3, max_depth=1, **bins),
    ]


def _leafy_tree(n_rows: int) -> Settings:
    """A large tree for rules that give each leaf its own step."""
    return {**_leaves(n_rows), "min_samples_leaf": _least_leaf(n_rows), "max_features": "sqrt"}


def _deep_tree(n_rows: int, target: Target) -> Settings:
    """A large tree for rules that vote. Leaves of two rows seldom make a perfect one."""
    n_scores = target.n_present if target.n_present > 2 else 1
    affordable = n_rows <= _DEEP_ROWS * n_scores
    size = {"max_depth": n_rows.bit_length() + 1} if affordable else _leaves(n_rows, n_scores)
    return {**size, "min_samples_leaf": min(2, _least_leaf(n_rows)), "max_features": "sqrt"}


def _leaves(n_rows: int, n_scores: int = 1) -> Settings:
    n_leaves = min(max(16, math.isqrt(n_rows) // 2), 256)
    return {"max_depth": None, "max_leaf_nodes": n_leaves * n_scores}


def _least_leaf(n_rows: int) -> int:
    return min(max(1, n_rows // 20), 10)


def _least_share(n_rows: int) -> float:
    return float(f"{min(0.02, _least_leaf(n_rows) / n_rows):.2g}")


def _recipe(algorithm: str, learning_rate: float, **tree: Any) -> Settings:
    return {"algorithm": algorithm, "learning_rate": learning_rate, **tree}


def _distinct(options: list[Settings]) -> list[Settings]:
    """Drop repeats. They are compared as text, since 1 and 1.0 may be different options."""
    return list({repr(sorted(each.items())): each for each in options}.values())
