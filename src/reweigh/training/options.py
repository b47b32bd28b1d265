"""The options of a fit, and whether its weak learner is one of our trees."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pandas_series

from reweigh.engine.split.criteria import CRITERIA
from reweigh.engine.workspace import TreeOptions
from reweigh.model.algorithms import ALGORITHMS, Algorithm
from reweigh.model.losses import Loss
from reweigh.model.schema import Schema
from reweigh.runtime.threads import count_threads

_NO_LIMIT = 2**40
_LEAF_SIZE = ("min_samples_leaf", "min_weight_fraction_leaf")
_TREE_SIZE = ("max_depth", "max_leaf_nodes", *_LEAF_SIZE, "max_features")
_TREE_OPTIONS = (*_TREE_SIZE, "criterion")
_SUPPORTED = {*_TREE_OPTIONS, "min_samples_split", "min_impurity_decrease"}
PARTNER_OPTIONS = ("learning_rate", *_TREE_SIZE, "max_bins", "level_penalty")


@dataclass(init=False, eq=False, repr=False)
class Parameters:
    """What `AdaBoostClassifier` and `AdaBoostRegressor` both take, as their docstrings describe."""

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    random_state: Any = None
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | None = None
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_bins: int | None = None
    level_penalty: float = 0.0
    average_with: list[dict[str, Any]] | None = None
    criterion: str = "auto"
    resample: bool | str = False
    categorical_features: Any = "from_dtype"
    text_features: Any = "auto"
    monotonic_cst: Any = None
    n_iter_no_change: int | None = None
    validation_fraction: float | None = 0.1
    scoring: Any = "loss"
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0


@dataclass(kw_only=True)
class Options(Parameters):
    """Any estimator's parameters, as a fit reads them. Defaults serve those that it lacks."""

    algorithm: str = "samme"
    loss: str = "linear"
    quantile: float = 0.5
    power: float = 1.5
    trim: bool | str = False
    error_goal: float | str = "auto"
    class_weight: Any = None
    calibration: str | None = "auto"

    @classmethod
    def of(cls, params: dict[str, Any]) -> Self:
        """Pick the options out of an estimator's parameters."""
        known = {each.name: params[each.name] for each in fields(cls) if each.name in params}
        return cls(**known | {"algorithm": params.get("algorithm", cls.algorithm).lower()})

    @property
    def traits(self) -> Algorithm:
        """What the algorithm needs and gives."""
        return ALGORITHMS[self.algorithm]

    @property
    def objective(self) -> Loss:
        """A regressor's loss, with its quantile or power."""
        return Loss.of(vars(self))

    @property
    def n_threads(self) -> int:
        """The threads that `n_jobs` asks for."""
        return count_threads(self.n_jobs)

    @property
    def seed(self) -> int:
        """What varies the rows that are held out. Only a whole number does."""
        return int(self.random_state) if isinstance(self.random_state, Integral) else 0

    @property
    def constraint(self) -> Any:
        """The booster's own `monotonic_cst`, or else that of its estimator."""
        own, of_tree = self.monotonic_cst, getattr(self.estimator, "monotonic_cst", None)
        if own is not None and of_tree is not None:
            raise ValueError(
                "Both the booster and its estimator have a monotonic_cst. Give only one."
            )
        return of_tree if own is None else own

    def directions(self, schema: Schema) -> np.ndarray | None:
        """Give the `constraint` as 1, -1 or 0 for each feature; None if nothing is constrained."""
        if (constraint := self.constraint) is None:
            return None
        if is_pandas_series(constraint) and constraint.index.dtype.kind not in "iu":
            raise ValueError("monotonic_cst is a Series with names. Give its to_dict().")
        if isinstance(constraint, Mapping):
            if constraint and schema.names is None:
                raise ValueError("monotonic_cst has names, but X has none. Give a list.")
            if unknown := [name for name in constraint if name not in (schema.names or ())]:
                raise ValueError(f"monotonic_cst names columns that X lacks: {unknown}.")
            constraint = [constraint.get(schema.name(at), 0) for at in range(schema.n_columns)]
        signs = np.asarray(constraint)
        if signs.shape != (schema.n_columns,) or not np.isin(signs, (-1, 0, 1)).all():
            raise ValueError(
                f"monotonic_cst must hold 1, -1 or 0 for each of X's {schema.n_columns} columns, "
                "or be a dict from some of their names to those."
            )
        for at, column in schema.special.items():
            if signs[at] and column.kind in ("category", "text") and not column.ordered:
                raise ValueError(
                    f"Column {schema.name(at)!r} has no order, so its effect cannot be monotone. "
                    "Give it as numbers or, in Python, as an ordered category."
                )
        n_derived = schema.n_features - schema.n_columns
        return np.pad(signs.astype(np.int8), (0, n_derived)) if signs.any() else None

    @cached_property
    def tree(self) -> dict[str, Any] | None:
        """Our tree's parameters, under scikit-learn's names; None for another learner."""
        tree, traits = {name: getattr(self, name) for name in _TREE_OPTIONS}, self.traits
        if self.estimator is not None:
            if changed := [name for name in tree if tree[name] != getattr(Options, name)]:
                raise ValueError(
                    f"Both estimator and {changed[0]} were given. {changed[0]} shapes the built-in "
                    "tree, so set it on the estimator instead, or leave estimator out."
                )
            if (plain := _plain_tree(self.estimator, traits)) is None:
                for name in ("max_bins", "level_penalty", "monotonic_cst"):
                    if _differs(getattr(self, name), getattr(Options, name)):
                        raise ValueError(
                            f"{name} is for the built-in tree, and cannot go with this estimator."
                        )
                return None
            tree = plain
        if tree["max_depth"] == "auto":
            tree["max_depth"] = None if tree["max_leaf_nodes"] else 3 if traits.regression else 1
        if tree["criterion"] == "auto":
            tree["criterion"] = traits.criterion
        if traits.answer == "numbers" and tree["criterion"] != traits.criterion:
            raise ValueError(
                f"algorithm={self.algorithm!r} does not fit its trees to classes, so it cannot "
                f"split by criterion={tree['criterion']!r}. Leave the criterion out."
            )
        return tree

    @property
    def shares(self) -> list[float]:
        """Each averaged booster's share of the rounds, this one's first."""
        others = self.average_with or []
        shares = [each.get("share", 0) if isinstance(each, dict) else 0 for each in others]
        if not all(isinstance(share, float) and share > 0 for share in shares) or sum(shares) >= 1:
            raise ValueError(
                "average_with must be a list of dicts, whose values of 'share' add up to less "
                "than 1."
            )
        return [1 - sum(shares), *shares]

    @property
    def fewest_rounds(self) -> int:
        """The rounds until the booster with the least share has had its first turn."""
        return sum(int(share / min(self.shares) / 2 + 0.5) for share in self.shares)

    @cached_property
    def partners(self) -> list[Self]:
        """The options of the other boosters that `average_with` describes."""
        if self.average_with and (self.estimator is not None or not self.traits.can_average):
            raise ValueError("average_with needs logit, newton or residual, and our own trees.")
        others = self.average_with if len(self.shares) > 1 else None
        own = [{name: each[name] for name in each if name != "share"} for each in others or []]
        if unknown := {name for each in own for name in each} - set(PARTNER_OPTIONS):
            allowed = ", ".join(PARTNER_OPTIONS)
            raise ValueError(f"average_with may set only {allowed}; got {unknown}.")
        return [replace(self, average_with=None, **each) for each in own]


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
    unsupported = changed - _SUPPORTED - {"random_state", "monotonic_cst"}
    if unsupported or (is_regressor and "criterion" in changed):
        return None
    if "criterion" not in changed and (fits_numbers or is_regressor):
        params["criterion"] = "auto"
    return {name: params[name] for name in _SUPPORTED}


def _differs(value: Any, default: Any) -> bool:
    return value is not None if default is None else value != default


def engine_options(params: dict[str, Any], n_rows: int, n_columns: int) -> TreeOptions:
    """Turn fractions and names into numbers, as scikit-learn's trees do."""

    def rows(value: float) -> int:
        count = int(value) if isinstance(value, Integral) else math.ceil(value * n_rows)
        return min(count, _NO_LIMIT)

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
        level_penalty=params.get("level_penalty", 0.0),
        max_features=max(1, min(int(features), n_columns)),
        max_bins=params.get("max_bins") or 0,
        monotonic=np.array([] if signs is None else signs, np.int8),
    )
