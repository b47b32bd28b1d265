"""Learning prediction intervals from a regressor's misses on rows that it has not seen.

This is split conformal prediction, with each miss divided by what a small model expects of it.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from reweigh.boosting.sampling import DistinctRows
from reweigh.estimators.regressor import AdaBoostRegressor
from reweigh.estimators.tuning.trial import out_of_fold
from reweigh.model.forest_lists import ForestLists
from reweigh.model.intervals import Intervals
from reweigh.training.data import TreeData
from reweigh.training.fit import fit_model
from reweigh.training.inputs import count_rows
from reweigh.training.session import FitSession
from reweigh.training.targets import Target

_ROUNDS = [4, 8, 16, 32, 64]
_LEAST_ROWS = 100  # for a model of the spread
_LEVELS = np.linspace(-0.5, 0.5, 201)  # from the median


def add_intervals(
    booster: Any, X: Any, rows: np.ndarray, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray
) -> None:
    """Give a fitted regressor intervals, from what one like it predicted for some rows of X."""
    fitted, miss, trees = booster._fitted, y - predicted, None
    n_rows = count_rows(weight)
    if fitted.predictor and n_rows >= _LEAST_ROWS and np.count_nonzero(miss) > len(miss) / 2:
        data = TreeData(fitted.model.schema, booster._encode(X)[rows], weight)
        trees, spread = _learn_spread(data, np.abs(miss), weight)
        miss = miss / spread
    # A new row may lie beyond all of these, so each level is taken a little further out.
    levels = (0.5 + _LEVELS * (1 + 2 / n_rows)).clip(0, 1)
    quantiles = np.quantile(miss, levels, weights=weight, method="inverted_cdf")
    intervals = Intervals(quantiles.tolist(), trees, never_negative=bool(y.min() >= 0))
    booster._adopt(fitted._replace(model=replace(fitted.model, intervals=intervals)))


def _learn_spread(
    data: TreeData, size: np.ndarray, weight: np.ndarray
) -> tuple[ForestLists | None, np.ndarray]:
    """Give trees for the log of the misses' sizes, and each row's spread by trees without it."""
    share = min(0.15, max(0.01, 25 / count_rows(weight)))
    model = AdaBoostRegressor(algorithm="residual", loss="poisson", learning_rate=0.15, n_jobs=1)
    model.set_params(min_weight_fraction_leaf=share, random_state=0)
    # Square roots are far steadier than the sizes, among which a few large ones would decide.
    root = np.sqrt(size)
    mean = np.average(root, weights=weight)
    stages = out_of_fold(model, data, root, DistinctRows(data.hashes(1, 1), None, weight), _ROUNDS)
    stages = np.vstack([np.full(len(root), mean), stages])
    best = np.average(np.log(stages) + root / stages, 1, weight).round(9).argmin()
    if not best:
        return None, np.ones(len(size))
    params = model.set_params(n_estimators=_ROUNDS[best - 1])._check_params()
    fitted: Any = fit_model(FitSession(params, data, Target("regression", root, np.empty(0))))
    trees = ForestLists.of(fitted.ensemble.forest)
    return replace(trees, value=[2 * value for value in trees.value]), (stages[best] / mean) ** 2
