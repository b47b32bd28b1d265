"""Sample weights and class weights."""

from typing import Any

import numpy as np
from sklearn.utils.validation import _check_sample_weight

from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.training.options import Options
from reweigh.training.targets import Target

_WIDEST_RANGE = 1e100


def check_weights(sample_weight: Any, X: Any) -> np.ndarray | None:
    """Return float64 weights, at least one of them positive, that can safely be summed."""
    if sample_weight is None:
        return None
    weight = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    return usable(weight)


def usable(weight: np.ndarray, comm: Communicator = LOCAL) -> np.ndarray:
    """Copy sample weights into a unit in which they can be summed, and refuse all zeros."""
    if not (largest := comm.max(weight.max(initial=0))):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return _summable(weight, largest)


def count_rows(weight: np.ndarray, comm: Communicator = LOCAL) -> float:
    """Say how many rows some weights stand for. Whole numbers are repeats; others have no unit."""
    counts = np.count_nonzero(weight), weight.sum(), np.count_nonzero(weight != np.rint(weight))
    n_rows, total, n_fractions = comm.sum(np.array(counts))
    return float(n_rows if n_fractions else total)


def scale(weight: np.ndarray, factor: Any) -> np.ndarray:
    """Take a share of each weight. A whole number of repeats stays exactly whole."""
    whole = np.rint(scaled := weight * factor)
    return np.where(np.abs(scaled - whole) < 1e-12 * whole, whole, scaled)


def class_factors(
    options: Options, target: Target, weight: np.ndarray, comm: Communicator = LOCAL
) -> np.ndarray | None:
    """Give the factor by which a booster multiplies each class's weights, or None."""
    class_weight, classes = options.class_weight, target.classes
    if class_weight is None and options.resample == "balanced":  # RUSBoost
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


def starting_weights(options: Options, target: Target, sample_weight: Any) -> np.ndarray:
    """Give each row's sample weight times its class's."""
    weight = check_weights(sample_weight, target.values)
    weight = np.ones(len(target.values)) if weight is None else weight
    factor = class_factors(options, target, weight)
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


def weightless_classes(
    target: Target, weight: np.ndarray, comm: Communicator = LOCAL
) -> tuple[int, ...]:
    """List the classes whose rows have no weight, if at least two others are left."""
    if target.labels is None:
        return ()
    (absent,) = (comm.sum(np.bincount(target.labels, weight, len(target.classes))) == 0).nonzero()
    return tuple(absent.tolist()) if len(target.classes) - len(absent) >= 2 else ()
