"""How clearly a model gives each row its own class."""

import numpy as np

from reweigh.model.model import Model


def margins(
    model: Model, largest_steps: np.ndarray, scores: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """Give the lead of each row's class over its best rival, as a share of the greatest possible.

    `largest_steps` has an entry for each member. `truth` holds class numbers or a table of labels.
    """
    if model.classes is not None and len(model.classes.values) == 1:
        return np.ones(len(truth))
    widest = np.maximum.reduceat(largest_steps, np.cumsum([0, *model.round_sizes[:-1]])).sum()
    if truth.ndim == 2 or scores.shape[1] == 1:
        widest += np.abs(model.base).max() + abs(model.cutoff)
    else:  # SAMME only adds to a class. The others may also take as much from its rival.
        widest = widest * (1 if model.traits.decision == "votes" else 2) + np.ptp(
            np.compress(model.possible, model.base)
        )
    return (_lead(scores - model.cutoff, truth) / (widest or 1.0)).clip(-1, 1)


def _lead(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    if truth.ndim == 2 or scores.shape[1] == 1:
        return np.where(truth, 1, -1) * scores.reshape(truth.shape)
    own = truth[:, None] == np.arange(scores.shape[1])
    return scores[own] - np.where(own, -np.inf, scores).max(axis=1)
