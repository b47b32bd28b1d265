"""Deciding whether the weak learner is one of our trees, and with what options."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from reweigh.engine.split.criteria import CRITERIA
from reweigh.engine.workspace import TreeOptions
from reweigh.model.algorithms import Algorithm, traits_of

_NO_LIMIT = 2**40
TREE_DEFAULTS = {
    "max_depth": "auto",
    "max_leaf_nodes": None,
    "min_samples_leaf": 1,
    "min_weight_fraction_leaf": 0.0,
    "max_features": None,
    "criterion": "auto",
}
_SUPPORTED = {*TREE_DEFAULTS, "min_samples_split", "min_impurity_decrease"}


def tree_params(booster: dict[str, Any]) -> dict[str, Any] | None:
    """Give a booster's tree's parameters under scikit-learn's names; None for another learner."""
    name, traits = booster["algorithm"].lower(), traits_of(booster["algorithm"])
    tree = {option: booster[option] for option in TREE_DEFAULTS}
    if booster["estimator"] is not None:
        if changed := [option for option in tree if tree[option] != TREE_DEFAULTS[option]]:
            raise ValueError(
                f"Both estimator and {changed[0]} were given. {changed[0]} shapes the built-in "
                "tree, so set it on the estimator instead, or leave estimator out."
            )
        if (plain := _plain_tree(booster["estimator"], traits)) is None:
            for option in ("max_bins", "monotonic_cst"):
                if booster.get(option) is not None:
                    raise ValueError(
                        f"{option} is for the built-in tree, and cannot go with this estimator."
                    )
            return None
        tree = plain
    if tree["max_depth"] == "auto":
        tree["max_depth"] = None if tree["max_leaf_nodes"] else 3 if traits.regression else 1
    own = traits.criterion
    if tree["criterion"] == "auto":
        tree["criterion"] = own
    if traits.answer == "numbers" and tree["criterion"] != own:
        raise ValueError(
            f"algorithm={name!r} does not fit its trees to classes, so it cannot split by "
            f"criterion={tree['criterion']!r}. Leave the criterion out."
        )
    return tree


def _plain_tree(estimator: Any, traits: Algorithm) -> dict[str, Any] | None:
    """Read the parameters of a scikit-learn tree that the engine can stand in for."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    fits_numbers = traits.answer == "numbers"
    kinds = {
        DecisionTreeClassifier: not traits.regression,
        DecisionTreeRegressor: fits_numbers or traits.least_squares,
    }
    if not kinds.get(type(estimator)):
        return None
    estimator._validate_params()
    params, defaults = estimator.get_params(), type(estimator)().get_params()
    changed = {name for name in params if _differs(params[name], defaults[name])}
    is_regressor = type(estimator) is DecisionTreeRegressor
    if changed - _SUPPORTED - {"random_state", "monotonic_cst"} or (
        is_regressor and "criterion" in changed
    ):
        return None
    if "criterion" not in changed and (fits_numbers or is_regressor):
        params["criterion"] = "auto"
    return {name: params[name] for name in _SUPPORTED}


def _differs(value: Any, default: Any) -> bool:
    return value is not None if default is None else value != default


def engine_options(params: dict[str, Any], n_rows: int, n_columns: int) -> TreeOptions:
    """Turn fractions and names into numbers, as scikit-learn's trees do."""

    def rows(value: float) -> int:
        return min(
            int(value) if isinstance(value, Integral) else math.ceil(value * n_rows), _NO_LIMIT
        )

    features = params["max_features"]
    if isinstance(features, str):
        features = int(math.sqrt(n_columns) if features == "sqrt" else math.log2(n_columns))
    elif not isinstance(features, Integral):
        features = int((features or 1.0) * n_columns)
    signs = params.get("monotonic_cst")
    return TreeOptions(
        criterion=CRITERIA[params["criterion"].replace("log_loss", "entropy")],
        max_depth=min(params["max_depth"] or _NO_LIMIT, _NO_LIMIT),
        max_leaf_nodes=min(int(params["max_leaf_nodes"] or _NO_LIMIT), _NO_LIMIT),
        best_first=params["max_leaf_nodes"] is not None,
        min_samples_leaf=rows(params["min_samples_leaf"]),
        min_samples_split=rows(params.get("min_samples_split", 2)),
        min_weight_fraction_leaf=params["min_weight_fraction_leaf"],
        min_impurity_decrease=params.get("min_impurity_decrease", 0.0),
        max_features=max(1, min(int(features), n_columns)),
        max_bins=params.get("max_bins") or 0,
        monotonic=np.array([] if signs is None else signs, np.int8),
    )
