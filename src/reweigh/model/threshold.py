"""A decision threshold, as the score above which a row gets the second of two classes."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from msgspec.structs import replace

from reweigh.model.model import Model
from reweigh.model.outputs import probabilities

_FARTHEST = int(np.float64(1e100).view(np.int64))  # no score is, as the bits of a float64


def with_threshold(model: Model, threshold: float | None) -> Model:
    """Copy a model, so that it predicts the second class from that probability of it upwards."""
    if threshold is None:
        return replace(model, threshold=None, cutoff=0.0)
    if not isinstance(threshold, Real) or not 0 < float(threshold) < 1:
        raise ValueError(f"The threshold must be a probability between 0 and 1, not {threshold!r}.")
    model = replace(model, threshold=float(threshold))
    cutoff = find_cutoff(lambda score: probabilities(model, score)[0, 1] >= model.threshold)
    return replace(model, cutoff=cutoff)


def with_cutoff(model: Model, cutoff: float) -> Model:
    """Copy a model, so that it predicts the second class above a score."""
    model = replace(model, threshold=0.5, cutoff=cutoff)  # any threshold gives the same link
    below, least = probabilities(model, np.array([[cutoff], [np.nextafter(cutoff, np.inf)]]))[:, 1]
    short = float(f"{least:.14g}")  # as the user typed it, if that makes no difference
    return replace(model, threshold=short if below < short <= least else float(least))


def threshold_of_costs(costs: Mapping[Any, float], classes: list[Any]) -> float:
    """Give the probability of the second class at which both decisions cost the same."""
    if not isinstance(costs, Mapping) or not costs or any(key not in classes for key in costs):
        raise ValueError(
            f"costs must be a dict whose keys are the classes, {classes[0]} and {classes[1]}, "
            f"not {costs!r}."
        )
    first, second = (costs.get(label, 1) for label in classes)
    if not all(isinstance(cost, Real) and 0 < float(cost) < math.inf for cost in (first, second)):
        raise ValueError(f"Each cost must be a finite number above 0, not {costs!r}.")
    return first / (first + second)


def find_cutoff(is_second: Callable[[np.ndarray], Any]) -> float:
    """Find the greatest score that gets the first class, by bisection over all float64.

    Comparing scores with it gives the same decisions everywhere, however `exp` is rounded.
    `is_second` takes one score, in an array of shape (1, 1).
    """

    def score(bits: int) -> float:
        return math.copysign(np.int64(abs(bits)).view(np.float64), bits)

    low, high = -_FARTHEST, _FARTHEST + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_second(np.array([[score(middle)]])) else (middle, high)
    return score(low)
