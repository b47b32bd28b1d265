"""From a classifier's scores to what users see: classes, decision values and probabilities.

Scores have the shape (n_rows, n_outputs). Two classes have one output: the second's lead.
A decision threshold is kept as a cutoff: the score above which a row gets the second class.
"""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.special import log_expit, log_softmax

from reweigh.model.model import Model

HELD_SLOPE = 1e-6  # of a logit that is held at the vote's boundary, so that rows keep their order
_FARTHEST = 1e100  # a score beyond any real one


def from_logs(scores: np.ndarray) -> np.ndarray:
    """Give the exponential, which is held far above any target so that it cannot overflow."""
    return np.exp(np.minimum(scores, 300))


def winners(scores: np.ndarray, n_classes: int) -> np.ndarray:
    """Give the class with the highest score, or the first of those that tie."""
    return (scores[:, 0] > 0).view(np.int8) if n_classes == 2 else scores.argmax(axis=1)


def labels(model: Model, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give each row's class or, for several labels, 0 or 1 for each."""
    if model.task == "multilabel":
        return (scores > 0).astype(np.int64)
    return classes.take(winners(scores - model.cutoff if model.cutoff else scores, len(classes)))


def decision_values(model: Model, scores: np.ndarray, total_alpha: float) -> np.ndarray:
    """Give `decision_function`, or a regressor's numbers. It is linear, as contributions need."""
    decision, n_classes = model.traits.decision, model.n_classes
    if n_classes == 1:
        return np.zeros_like(scores)
    if decision == "votes":
        scores = scores / (total_alpha or 1.0)
        if n_classes == 2:
            return 2 * scores[:, 0]
        return (n_classes * scores - scores.sum(axis=1, keepdims=True)) / (n_classes - 1)
    if scores.shape[1] == 1:
        return scores[:, 0]
    if decision == "centred":
        return scores - scores.mean(axis=1, keepdims=True, where=model.possible)
    return scores


def log_probabilities(model: Model, scores: np.ndarray) -> np.ndarray:
    """Give logs that are finite even where a probability rounds to 0."""
    logits = _logits(model, scores)
    if model.task == "multilabel":
        return log_expit(logits)
    if model.n_classes == 2:
        return log_expit(logits * [-1, 1])
    logs = log_softmax(log_expit(logits) if model.link == "sigmoid" else logits, axis=1)
    return _break_ties(model, logs, winners(scores, model.n_classes))


def probabilities(model: Model, scores: np.ndarray) -> np.ndarray:
    """Give the exponential of `log_probabilities`, by a way that is several times as quick."""
    if scores.size == 1 and model.is_binary:  # for one row, NumPy's calls would outlast the trees
        plain = (score := scores.item()) * model.probability_scale + model.probability_shift
        logit = plain + sum(model.probability_intercepts)
        # Only a logit that is neither held nor tied, and cannot overflow.
        if logit * score > 0 and HELD_SLOPE * (1 + abs(plain)) < abs(logit) < 700:
            return 1 / (1 + np.exp([[logit, -logit]]))
    logits = _logits(model, scores)
    if model.task == "multilabel":
        return _sigmoid(logits)
    winner = winners(scores, model.n_classes)
    if model.n_classes == 2:
        odds = _sigmoid(np.concatenate([-logits, logits], axis=1))
    else:
        logits = log_expit(logits) if model.link == "sigmoid" else logits
        logits -= logits[np.arange(len(logits)), winner, None]
        odds = np.exp(logits, out=logits)
        odds /= odds.sum(axis=1, keepdims=True)
    return _break_ties(model, odds, winner)


def _break_ties(model: Model, chances: np.ndarray, winner: np.ndarray) -> np.ndarray:
    """Make the predicted class the likeliest, where it is held level or rounding makes a tie."""
    (tied,) = (chances.argmax(axis=1) != winner).nonzero()
    if len(tied) and model.threshold is None:
        chances[tied, winner[tied]] = np.nextafter(chances[tied].max(axis=1), 1)
    return chances


def in_log_odds(model: Model, parts: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Convert contributions to the scores, whose last along axis 1 is the base value.

    Where a logit is held at the vote's boundary, that row's base value takes up the difference.
    """
    intercepts = model.probability_intercepts or 0.0
    unheld = scores * model.probability_scale + model.probability_shift + intercepts
    parts = parts * model.probability_scale
    parts[:, -1] += np.add(model.probability_shift, intercepts) + (_logits(model, scores) - unheld)
    return parts[:, :, 0] if parts.shape[2] == 1 else parts


def _logits(model: Model, scores: np.ndarray) -> np.ndarray:
    logits = scores * model.probability_scale
    logits += model.probability_shift
    if not model.probability_intercepts:
        return logits
    moved = logits + model.probability_intercepts
    if model.threshold is not None:  # the class need not be the likeliest
        return moved
    # The intercepts may make the predicted class only as likely as its rival, and never less so.
    if model.task == "multilabel" or scores.shape[1] == 1:
        logits *= HELD_SLOPE
        return np.where((scores > 0) == (moved > logits), moved, logits)
    rows = np.arange(len(moved))
    moved[rows, scores.argmax(axis=1)] = moved[rows, moved.argmax(axis=1)]
    return moved


@np.errstate(over="ignore")
def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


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
    short = float(f"{least:.14g}")  # so that a threshold of 0.3 reads back as 0.3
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
    """Find the greatest score that gets the first class. `is_second` takes one, in shape (1, 1).

    Comparing scores with it gives the same decisions everywhere, however `exp` is rounded.
    """
    return bisect_floats(lambda score: is_second(np.array([[score]])), _FARTHEST)


def bisect_floats(is_past: Callable[[float], Any], limit: float) -> float:
    """Find the greatest float64 within +-`limit` that is not past some point, or else -`limit`."""

    def number(bits: int) -> float:
        return math.copysign(np.int64(abs(bits)).view(np.float64), bits)

    bits = int(np.float64(limit).view(np.int64))
    low, high = -bits, bits + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_past(number(middle)) else (middle, high)
    return number(low)


def margins(
    model: Model, largest_steps: np.ndarray, scores: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """Give the lead of each row's class over its best rival, as a share of the greatest possible.

    `largest_steps` has an entry for each member. `truth` holds class numbers or a table of labels.
    """
    if model.n_classes == 1:
        return np.ones(len(truth))
    widest = np.maximum.reduceat(largest_steps, np.cumsum([0, *model.round_sizes[:-1]])).sum()
    if truth.ndim == 2 or scores.shape[1] == 1:
        lead = np.where(truth, 1, -1) * (scores - model.cutoff).reshape(truth.shape)
        widest += np.abs(model.base).max() + abs(model.cutoff)
    else:
        own = truth[:, None] == np.arange(scores.shape[1])
        lead = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
        # SAMME only adds to a class. The others may also take as much from its rival.
        widest *= 1 if model.traits.decision == "votes" else 2
        widest += np.ptp(np.compress(model.possible, model.base))
    return (lead / (widest or 1.0)).clip(-1, 1)
