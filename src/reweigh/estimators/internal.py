"""What the layers above (export, plot, dask and the command line) may ask of an estimator.

This is not public. It spares those layers the estimators' private attributes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from reweigh.estimators.base import BaseBoosting
from reweigh.estimators.tuning.intervals import add_intervals
from reweigh.explain import importances
from reweigh.training.data import TreeData
from reweigh.training.fitted import FittedModel
from reweigh.training.targets import numbers


def fitted_model(estimator: Any) -> FittedModel:
    """Give the model and weak learners of one of our estimators, and refuse anything else."""
    if not isinstance(estimator, BaseBoosting):
        raise TypeError(
            f"This {type(estimator).__name__} is not one of reweigh's boosters. Of a pipeline or a "
            "search, pass the last step or best_estimator_. A scikit-learn AdaBoost can be "
            "converted with reweigh.from_sklearn."
        )
    return estimator._fitted


def encode_rows(estimator: BaseBoosting, X: Any) -> Any:
    """Check a table against the training table, and convert it for the `FittedModel`."""
    return estimator._prepare(X)


def check_column_names(estimator: BaseBoosting, X: Any) -> None:
    """Refuse other column names than the training table's, or warn if only one table has any."""
    estimator._check_names(X)


def main_features(estimator: BaseBoosting) -> dict[int, float]:
    """Give the share of the gain of each column or term that the trees use, the greatest first."""
    return importances.main_features(*estimator._weighted_trees("The gain"), estimator.schema_)


def learn_intervals(regressor: BaseBoosting, X: Any, y: np.ndarray, predicted: np.ndarray) -> None:
    """Give a regressor intervals, from what one like it predicted for rows that it had not seen."""
    held = TreeData(regressor.schema_, regressor._prepare(X), numbers(y, len(y)))
    add_intervals(regressor, held, predicted)


def reads_table(estimator: BaseBoosting) -> bool:
    """Say whether the trees read X's own columns, and not what other models make of X."""
    return estimator._reads_table


def with_column_names(estimator: BaseBoosting, names: Sequence[str] | None) -> Any:
    """Copy an estimator cheaply, so that it takes a table with these names without a warning."""
    other, fitted = object.__new__(type(estimator)), estimator._fitted
    other.__dict__ = dict(vars(estimator))  # `copy` would write the model out and read it back
    if names is None or len(names) == fitted.model.schema.n_columns:
        schema = replace(fitted.model.schema, names=names)
        other._adopt(fitted._replace(model=replace(fitted.model, schema=schema)))
    return other


def set_missing_codes(estimator: Any, numbers: Sequence[float], dates: Sequence[int]) -> None:
    """Tell a fitted model the codes that were read as missing in its training table."""
    codes: Any = tuple(code if math.isfinite(code) else str(code) for code in numbers)
    for each in estimator, getattr(estimator, "best_estimator_", estimator):
        model = each._fitted.model
        schema = replace(model.schema, missing_numbers=codes, missing_dates=tuple(dates))
        each._adopt(each._fitted._replace(model=replace(model, schema=schema)))
