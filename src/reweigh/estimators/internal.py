"""What the layers above (export, plot and the command line) may ask of an estimator.

This is not public. It spares those layers the estimators' private attributes.
"""

import math
from typing import Any

import numpy as np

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


def main_features(estimator: BaseBoosting) -> dict[int, float]:
    """Give the share of the gain of each column or term that the trees use, the greatest first."""
    return importances.main_features(*estimator._weighted_trees("The gain"), estimator.schema_)


def learn_intervals(
    regressor: BaseBoosting, twin: Any, X: Any, y: Any, weight: Any, times: Any, exposures: Any
) -> None:
    """Give a regressor intervals, from what one like it predicts for rows that it has not seen.

    With exposures, `y` is a rate and `weight` includes them. The intervals are then for one unit.
    """
    exposures = 1.0 if exposures is None else exposures
    rows, target, weight = regressor._prepare(X), numbers(y, len(y)), weight / exposures
    held = TreeData(regressor.schema_, rows, target, weight / weight.mean())
    add_intervals(regressor, held.with_keys(None, times, 0), twin.predict(X), exposures=exposures)


def amount_intervals(regressor: Any, X: Any, coverage: float, exposures: Any) -> np.ndarray:
    """Give the low ends and the high ends, of the target or of a rate times its exposure."""
    exposures = np.ones(1) if exposures is None else exposures
    return regressor._interval(X, coverage, np.where(exposures, exposures, 1)).T * exposures


def forget_intervals(regressor: BaseBoosting) -> None:
    """Take away any intervals."""
    regressor._adopt(regressor._fitted.changed(intervals=None))


def reads_table(estimator: BaseBoosting) -> bool:
    """Say whether the trees read X's own columns, and not what other models make of X."""
    return estimator._reads_table


def set_missing_codes(estimator: Any, numbers: list[float], dates: list[int], words: list) -> None:
    """Tell a fitted model the codes that were read as missing in its training table."""
    codes: Any = tuple(code if math.isfinite(code) else str(code) for code in numbers)
    others = {"missing_dates": tuple(dates), "missing_levels": tuple(words)}
    for each in estimator, getattr(estimator, "best_estimator_", estimator):
        each._change_schema(missing_numbers=codes, **others)
