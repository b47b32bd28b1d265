"""Checking what `fit` is given."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array
from sklearn.utils.validation import _check_sample_weight

from reweigh.model.schema import Schema
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables import column_names
from reweigh.tables.checks import check_width
from reweigh.training.targets import Target

_MOST_REPEATS = 20
_WIDEST_RANGE = 1e100


def check_weights(sample_weight: Any, X: Any) -> np.ndarray | None:
    """Return float64 weights, at least one of them positive, that can safely be summed."""
    if sample_weight is None:
        return None
    return usable(
        _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    )


def usable(weight: np.ndarray, comm: Communicator = LOCAL) -> np.ndarray:
    """Copy sample weights into a unit in which they can be summed, and refuse all zeros."""
    if not (largest := comm.max(weight.max(initial=0))):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return _summable(weight, largest)


def count_rows(weight: np.ndarray, comm: Communicator = LOCAL) -> float:
    """Say how many rows some weights stand for. Only small whole numbers are taken for repeats."""
    counts = np.count_nonzero(weight), weight.sum(), np.count_nonzero(weight != np.rint(weight))
    n_rows, total, n_fractions = comm.sum(np.array(counts))
    return float(total if total <= _MOST_REPEATS * n_rows and not n_fractions else n_rows)


def class_factors(
    params: dict[str, Any], target: Target, weight: np.ndarray, comm: Communicator = LOCAL
) -> np.ndarray | None:
    """Give the factor by which a booster multiplies each class's weights, or None."""
    class_weight, classes = params.get("class_weight"), target.classes
    if class_weight is None and params.get("resample") == "balanced":  # RUSBoost
        class_weight = "balanced"
    if class_weight is None:
        return None
    if target.task == "multilabel":
        raise ValueError("class_weight needs one class for each row, but y has several labels.")
    totals = comm.sum(np.bincount(target.values, weight, len(classes)))
    if class_weight == "balanced":
        factor = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1)
    else:
        factor = _listed_factors(class_weight, classes)
    if not (np.isfinite(factor).all() and factor.min() >= 0 and totals[factor > 0].any()):
        raise ValueError("class_weight must be finite and not negative, and leave some weight.")
    return factor


def starting_weights(params: dict[str, Any], target: Target, sample_weight: Any) -> np.ndarray:
    """Give each row's sample weight times its class's."""
    weight = check_weights(sample_weight, target.values)
    weight = np.ones(len(target.values)) if weight is None else weight
    factor = class_factors(params, target, weight)
    return weight if factor is None else weight * factor[target.values]


def _listed_factors(class_weight: dict[Any, float], classes: np.ndarray) -> np.ndarray:
    """Look classes up as they are: scikit-learn would take the label "1" for the number."""
    unlisted = np.array([label not in class_weight for label in classes])
    # Spare keys alone are no fault, since a fold may lack a class.
    if unlisted.any() and len(class_weight) > np.count_nonzero(~unlisted):
        raise ValueError(
            f"The classes, {classes[unlisted].tolist()}, are not in class_weight, which lists "
            f"{list(class_weight)}."
        )
    factor = np.array([class_weight.get(label, 1.0) for label in classes], np.float64)
    return _summable(factor, factor.max())


def _summable(weight: np.ndarray, largest: float) -> np.ndarray:
    """Copy weights, in another unit if theirs is so extreme that sums and products could fail."""
    extreme = 0 < largest < np.inf and not 1 / _WIDEST_RANGE < largest < _WIDEST_RANGE
    return weight / largest if extreme else np.array(weight)


def for_sklearn_learner(
    X: Any, estimator: Any, as_frame: bool, n_columns: int | None = None, name: str = "the model"
) -> tuple[Schema, Any]:
    """Pass X on as scikit-learn does, but leave it to the learner to accept NaN or text.

    With `as_frame`, a data frame stays as it is. Learners that were fitted to arrays get one only
    if they are pipelines, which may pick columns by name, or if it holds more than numbers.
    """
    rows = X
    if not (is_into_dataframe(X) and (as_frame or isinstance(estimator, Pipeline))) or 0 in X.shape:
        rows = check_array(
            X, accept_sparse=["csr", "csc"], allow_nd=True, dtype=None, ensure_all_finite=False
        )
        rows = X if is_into_dataframe(X) and rows.dtype == object else rows
    if n_columns is not None:
        check_width(rows.shape[1], n_columns, name)
    return Schema(rows.shape[1], column_names(X)), rows
