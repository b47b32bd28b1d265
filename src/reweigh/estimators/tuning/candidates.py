"""The options to try: those that the user gives, and a short list for the rest."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from reweigh.boosting.early_stopping import rarity
from reweigh.model.algorithms import traits_of
from reweigh.model.schema import Schema
from reweigh.training.options import PARTNER_OPTIONS, Options
from reweigh.training.targets import Target

SEARCHED = ("algorithm", *PARTNER_OPTIONS)  # so that any two of one algorithm can be averaged
_MAX_BINS, _ROWS_PER_BIN = 255, 8  # with fewer rows, the exact search has fewer bins to go through
_LEVEL_PENALTY = 0.64  # 2 / pi: the best subset of levels of noise gains this much for each
_THOROUGH_ROWS, _QUICK_ROWS = 14_000, 23_000
_MOST_CANDIDATES = 7
_RARE_ROWS = 100  # with fewer, a large tree wins only by luck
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


class Table(NamedTuple):
    """What the candidates depend on."""

    schema: Schema
    target: Target
    n_rows: int  # distinct ones, so that weights and repeats lead to the same options
    rare_share: float  # of them, outside the commonest class
    haste: float

    @property
    def n_candidates(self) -> int:
        """How many candidates to try: at the least, a middling tree and a large one."""
        return round(self.between(_MOST_CANDIDATES, 2))

    @property
    def bins(self) -> Settings:
        """What makes trees quicker to grow."""
        return {"max_bins": _MAX_BINS} if self.n_rows > _MAX_BINS * _ROWS_PER_BIN else {}

    @property
    def middling_tree(self) -> Settings:
        """A tree that suits a noisy table."""
        n_leaves = min(max(16, round(self.n_rows**0.3)), 64)
        quick = {"max_depth": None, "max_leaf_nodes": n_leaves} | self.bins
        size = quick if self.haste else {"max_depth": 4}
        return size | {"max_features": self.between(0.5, 0.7)}

    @property
    def large_tree(self) -> Settings:
        """A tree that suits a table with much to learn."""
        bins = self.bins if self.haste > 0.5 else {}
        return _leaves(self.n_rows) | {"max_features": self.between(0.4, 0.7)} | bins

    def between(self, thorough: float, quick: float) -> float:
        """Give the value for this table's haste."""
        return round(thorough + self.haste * (quick - thorough), 3)


def haste(n_rows: float) -> float:
    """Grade a search from thorough, 0, to quick, 1: on a large table, care gains little."""
    return min(max(0.0, (n_rows - _THOROUGH_ROWS) / (_QUICK_ROWS - _THOROUGH_ROWS)), 1.0)


def complete(given: Settings, table: Table, shared: Options) -> list[Settings]:
    """Fill in what `given` leaves open, in each way that is worth trying, the likeliest first."""
    schema, target, n_rows, *_ = table
    own_tree, is_number = shared.estimator is None, target.task == "regression"
    if target.task == "multilabel":
        given = {"algorithm": "mh"} | given
    recipes = _for_numbers(table) if is_number else _for_classes(table, shared)
    if schema.text_columns and not is_number:
        recipes = _for_text(n_rows, has_others=len(schema.text_columns) < schema.n_columns)
    algorithms = [given["algorithm"]] if "algorithm" in given else [r["algorithm"] for r in recipes]
    is_plain = own_tree and shared.criterion == "auto" and not shared.resample
    if is_plain and given == {"max_depth": 1} and not schema.text_columns:
        recipes = [_for_stumps(table)]
    elif not own_tree or "max_depth" in given or given.get("max_leaf_nodes"):
        tree = {"max_depth": None} if own_tree else {}
        recipes = [
            _recipe(name, rate, **tree) for name in algorithms for rate in traits_of(name).rates
        ]
    elif "algorithm" in given and not traits_of(given["algorithm"]).can_average:
        traits = traits_of(name := given["algorithm"].lower())
        bold, careful = traits.rates
        rate = careful if traits.leaf_steps else bold
        tree = _leafy_tree(n_rows) if traits.leaf_steps else _deep_tree(n_rows, target)
        recipes = [
            _recipe(name, rate, **tree),
            _recipe(name, rate, max_depth=4),
            _recipe(name, bold, max_depth=1),
        ]
    elif "algorithm" in given:
        recipes = [each for each in recipes if traits_of(each["algorithm"]).can_average] or recipes
    has_levels = any(len(column.categories) > 2 for column in schema.special.values())
    penalty = {"level_penalty": _LEVEL_PENALTY} if has_levels and own_tree else {}
    return _distinct([each | penalty | given for each in recipes])


def _for_classes(table: Table, shared: Options) -> list[Settings]:
    _, target, n_rows, rare_share, _ = table
    is_newton = target.n_present > 2 or (table.haste > 0.5 and shared.constraint is None)
    name, pace = "newton" if is_newton else "logit", 1.5 if target.n_present > 2 else 1

    def recipe(rate: float, least_leaf: int, **tree: Any) -> Settings:
        leaf = {} if is_newton else {"min_samples_leaf": min(least_leaf, _least_leaf(n_rows))}
        return _recipe(name, rate, **tree, **leaf)

    # Bold steps fit a few rare rows at once, and leave only a handful of good rounds.
    bold = round(0.6 - 0.4 * rarity(rare_share), 2)
    large = [
        recipe(table.between(0.1, 0.18) * pace, 10, **table.large_tree),
        _recipe("gentle", 0.3, **_leafy_tree(n_rows)),
    ]
    has_few_rare_rows = rare_share * n_rows < _RARE_ROWS * rarity(rare_share)
    return [
        recipe(0.2 * pace, 10, **table.middling_tree),
        *large[: 0 if has_few_rare_rows else 2],
        recipe(0.2, 5, max_depth=5),
        recipe(bold / 2, 10, max_depth=2, max_features=0.5, **table.bins),
        _recipe("samme", 1.0, **_deep_tree(n_rows, target)),
        recipe(bold, 1, max_depth=1, **table.bins),
    ]


def _for_stumps(table: Table) -> Settings:
    """Give the one candidate for a scorecard: at its best round, any other is much the same."""
    # Without a least leaf, a row or two at a column's end would get a huge step of their own.
    _, target, n_rows, *_ = table
    if target.task == "regression":
        leaf = {"min_weight_fraction_leaf": _least_share(n_rows) / 2}
        return _recipe("residual", 0.3, max_depth=1, **leaf, **table.bins)
    return _recipe("logit", 0.4, max_depth=1, min_samples_leaf=_least_leaf(n_rows), **table.bins)


def _for_text(n_rows: int, has_others: bool) -> list[Settings]:
    """Draws of a few features seldom hold a table's other columns, so one tree sees them all."""
    leaf = {"min_samples_leaf": min(3, _least_leaf(n_rows))}
    large = _recipe("gentle", 0.2, max_depth=None, max_leaf_nodes=16, **leaf, max_features="sqrt")
    return [large] + [_recipe("gentle", 0.1, max_depth=4, **leaf)] * has_others


def _for_numbers(table: Table) -> list[Settings]:
    share = _least_share(table.n_rows)
    leaf, small_leaf = ({"min_weight_fraction_leaf": each} for each in (share, share / 2))
    return [
        _recipe("residual", table.between(0.08, 0.18), **table.middling_tree, **small_leaf),
        _recipe("residual", table.between(0.06, 0.14), **table.large_tree, **leaf),
        _recipe("residual", 0.12, max_depth=5, **small_leaf),
        _recipe("residual", 0.15, max_depth=2, **table.bins),
        _recipe("residual", 0.3, max_depth=1, **table.bins),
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
    return {"algorithm": algorithm, "learning_rate": round(learning_rate, 3), **tree}


def _distinct(options: list[Settings]) -> list[Settings]:
    """Drop repeats. They are compared as text, since 1 and 1.0 may be different options."""
    return list({repr(sorted(each.items())): each for each in options}.values())
