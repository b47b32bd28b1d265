"""Small models of where a regressor misses: for its prediction intervals, and for outliers.

Intervals are split conformal prediction, with each miss divided by what is expected of it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from reweigh.estimators.tuning.budget import Budget
from reweigh.estimators.tuning.trial import Fold, Trial
from reweigh.model.forest import ForestLists
from reweigh.model.model import Intervals
from reweigh.training.data import TrainingData, TreeData
from reweigh.training.fit import fit_model
from reweigh.training.folds import Folds, Split
from reweigh.training.options import Options
from reweigh.training.outliers import find_excess
from reweigh.training.progress import Progress
from reweigh.training.session import start_fit

_SPREAD = Options(
    algorithm="residual", learning_rate=0.3, loss="poisson", max_bins=32, level_penalty=0.64
)
_ROUNDS = [2, 4, 8, 16, 32]
_N_FOLDS, _N_PERIODS = 3, 5
_LEAF_ROWS = 25
_ENOUGH_ROWS, _CLEAR_GAIN = 5000, 3.0  # to tell outliers from; in their log likelihood
_LEAST_GAIN = 2e-4  # in the log likelihood of a row, for twice the rounds
_CHOICES = 2  # about how many parameters the search has fitted to the held-out rows
_LEVELS = np.linspace(-0.5, 0.5, 201)  # from the median


def add_intervals(
    booster: Any, held: TreeData, predicted: Any, budget: Budget | None = None, exposures: Any = 1.0
) -> None:
    """Give a fitted regressor intervals, from what one like it predicted for held-out rows.

    Their weights are counted in rows. A rate's noise falls with the root of its exposure.
    """
    fitted, y, weight, trees = booster._fitted, held.target.values, held.weight, None
    miss, n_rows = (y - predicted) * exposures**0.5, weight.sum()
    if fitted.predictor and np.count_nonzero(miss) > len(miss) / 2:
        trees, spread = _learn_spread(held, np.abs(miss), budget or Budget())
        miss = miss / spread
    miss = miss * (1 + _CHOICES / n_rows)  # the winner of a search has been lucky on these rows
    # A new row may lie beyond all of these, so each level is taken a little further out.
    levels = (0.5 + _LEVELS * (1 + 2 / n_rows)).clip(0, 1)
    # The misses of one period err together, so the ends are those that held in every period.
    periods = Folds(weight, held.target, weight, times=held.times).periods(_N_PERIODS)
    found = [
        np.quantile(miss, levels, weights=weight * (periods == k), method="inverted_cdf")
        for k in np.unique(periods)
    ]
    quantiles = np.where(_LEVELS < 0, np.min(found, axis=0), np.max(found, axis=0))
    intervals = Intervals(quantiles.tolist(), trees, bool(y.min() >= 0), round(n_rows))
    booster._adopt(fitted.changed(intervals=intervals))


def _learn_spread(
    held: TreeData, size: np.ndarray, budget: Budget
) -> tuple[ForestLists | None, np.ndarray]:
    """Give trees for the log of the misses' sizes, and each row's spread by trees without it."""
    # Square roots are far steadier than the sizes, among which a few large ones would decide.
    root, weight = np.sqrt(size), held.weight
    data = replace(held, target=replace(held.target, values=root))
    mean = np.average(root, weights=weight)
    share = min(0.15, max(0.01, _LEAF_ROWS / weight.sum()))
    options = replace(_SPREAD, min_weight_fraction_leaf=share, random_state=0, n_jobs=1)
    numbers = data.folds(options).numbers(_N_FOLDS)
    folds = [Fold(data, Split(numbers != k, numbers == k)) for k in set(numbers) - {_N_FOLDS}]
    trials = {fold: Trial(options, fold) for fold in folds if fold.train.target.values.any()}
    n_best, best = 0, np.full(len(root), mean)
    for n_rounds in _ROUNDS:
        stage = best.copy()
        for fold, trial in trials.items() if budget.left > 0 else ():
            stage[fold.held_rows] = trial.advance(n_rounds).scores[:, 0]
        gain = np.average(np.log(best / stage) + root / best - root / stage, 0, weight)
        if gain < _LEAST_GAIN:
            break
        n_best, best = n_rounds, stage
    if not n_best:
        return None, np.ones(len(size))
    session = start_fit(replace(options, n_estimators=n_best), data)
    fitted: Any = fit_model(session, Progress())
    trees = ForestLists.of(fitted.ensemble.forest)
    doubled = [2 * value for value in trees.value]
    return structs.replace(trees, value=doubled), (best / mean) ** 2


def predicts_outliers(data: TrainingData, folds: Folds) -> bool:
    """Say whether small trees can tell, out of fold, which rows are outliers."""
    is_far = find_excess(data)[0] != 0
    is_used = is_far | folds.thinned(_ENOUGH_ROWS / folds.n_observations) & (data.weight > 0)
    data = replace(data, target=replace(data.target, values=is_far * 1.0), sample_weight=None)
    options = replace(_SPREAD, max_depth=2, min_weight_fraction_leaf=0.002, random_state=0)
    numbers, gains = folds.numbers(_N_FOLDS, in_time=False), np.zeros(len(_ROUNDS[:-1]))
    for k in range(_N_FOLDS):
        fold = Fold(data, Split(is_used & (numbers != k), is_used & (numbers == k)))
        if len(fold.held_rows) and (rate := fold.train.target.values.mean()):
            trial = Trial(options, fold)
            means = np.array([trial.advance(n).scores[:, 0] for n in _ROUNDS[:-1]])
            gains += (fold.held.target.values * np.log(means / rate) - means + rate).sum(axis=1)
    return gains.max() > _CLEAR_GAIN
