"""Deciding whether a regressor's search leaves out wild targets."""

from typing import Any

import numpy as np
from sklearn.base import clone

from reweigh.boosting.sampling import DistinctRows
from reweigh.estimators.tuning.candidates import BoosterOptions
from reweigh.estimators.tuning.trial import out_of_fold
from reweigh.training.data import TrainingData
from reweigh.training.targets import Target
from reweigh.training.trimming.wild import wild_targets

_UNPREDICTED = 0.8  # of the squared error of never expecting a wild target


def settle_trim(trim: Any, template: Any, data: TrainingData, target: Target) -> BoosterOptions:
    """Set the template's `trim`. Give it as an option of the choice, if "auto" finds a use."""
    if target.task != "regression":
        return {}
    if trim != "auto":
        template.set_params(trim=trim)
        return {}
    wild = wild_targets(data, target)
    if template.loss == "quantile" or (wild is not None and _is_predictable(wild, template, data)):
        return {}
    template.set_params(trim=True)
    return {} if wild is None else {"trim": True}


def _is_predictable(wild: np.ndarray, template: Any, data: TrainingData) -> bool:
    """Say whether X tells which rows have wild targets, which are then no mistakes."""
    rows = DistinctRows(data.hashes(0, 1), wild.astype(np.intp), data.weight)
    options = {"algorithm": "residual", "loss": "squared_error", "learning_rate": 0.5}
    (predicted,) = out_of_fold(clone(template).set_params(**options), data, wild * 1.0, rows, [10])
    left = ((predicted - wild) ** 2 * data.weight).sum()
    return bool(left < _UNPREDICTED * data.weight[wild].sum())
