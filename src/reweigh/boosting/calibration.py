"""Fitting the one scale that turns scores into probabilities.

The scale is first fitted to the training rows, which is free. That is too confident wherever the
model overfits. There, models boosted on part of the rows show on the other rows by how much.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from reweigh.boosting.sampling import DistinctRows, Sample

SAMPLE_SIZE = 10_000  # rows; plenty for one number
_N_FOLDS = 3
_ENOUGH_HELD_OUT = 600  # distinct rows
MANY_REPEATS = 5  # where rows recur this often, new rows will be ones already seen
_LEAST_LOGIT, _GREATEST_LOGIT = 1e-3, 1e4  # of the widest gap between a row's scores


class Scored(NamedTuple):
    """Rows with their scores, of shape (n_rows, n_classes), their classes and their weights."""

    scores: np.ndarray
    labels: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> "Scored":
        """Lay out a model's scores with a column for each class, and 0 for each row's greatest."""
        if labels.ndim == 2:  # each label of each row is a choice of two classes
            weight = weight.repeat(labels.shape[1])
            scores, labels = scores.reshape(-1, 1), labels.ravel().view(np.int8)
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        scores = np.asfortranarray(scores)  # sums over few classes are much quicker this way
        return cls(scores - scores.max(axis=1)[:, None], labels, weight)


class Calibration:
    """The training rows, as evidence for a scale.

    Parameters
    ----------
    distinct : DistinctRows
    sample : Sample
        The rows on which models are scored.
    labels : ndarray
        Class numbers, or a table of whether each row has each label.
    n_rows : float
        How many rows the weights stand for.
    """

    def __init__(
        self, distinct: DistinctRows, sample: Sample, labels: np.ndarray, n_rows: float
    ) -> None:
        self._distinct, self._sample, self._n_rows = distinct, sample, n_rows
        self._labels, self._weight = (
            self._gathered(labels[sample.rows]),
            self._gathered(sample.weight),
        )

    def on_training_rows(self, scores: np.ndarray) -> tuple[float, float]:
        """Return the scale that fits the sample's scores, and their log loss under it."""
        scored = Scored.of(self._gathered(scores), self._labels, self._weight)
        scale = fit_scale(scored)
        logits = scale * scored.scores
        own = logits[np.arange(len(logits)), scored.labels]
        return scale, np.average(np.log(np.exp(logits).sum(axis=1)) - own, weights=scored.weight)

    def overfits(self, n_parameters: float, training_loss: float) -> bool:
        """Judge whether the training rows' scale could cost much on new rows."""
        n_rows = self._n_rows
        if n_rows >= MANY_REPEATS * len(self._distinct):
            return False
        # As in Akaike's criterion, each parameter hides some loss. A scale that ignores the
        # hidden loss does little harm until that rivals the loss that is seen.
        hidden = 2 * n_parameters / n_rows
        expected = training_loss + hidden
        return hidden > 1 or hidden**2 / expected > max(0.03, 0.075 * expected)

    def folds(self) -> list[np.ndarray]:
        """Mark the rows to hold out, in as few folds as will do."""
        count = min(_N_FOLDS, -(-_ENOUGH_HELD_OUT * _N_FOLDS // len(self._distinct)))
        folds = [self._distinct.held_out(f / _N_FOLDS, (f + 1) / _N_FOLDS) for f in range(count)]
        return [held for held in folds if 0 < self._gathered(held[self._sample.rows]).mean() < 1]

    def correction(self, refits: Sequence[tuple[np.ndarray, np.ndarray]]) -> float:
        """Find by what factor models' own training scales miss.

        Each model is given by the rows that it lacked, and its scores for the sample.
        """
        parts = []
        for held, scores in refits:
            evidence = self._gathered(scores), self._labels, self._weight
            unseen = self._gathered(held[self._sample.rows])
            own_scale = fit_scale(Scored.of(*(array[~unseen] for array in evidence)))
            scored = Scored.of(*(array[unseen] for array in evidence))
            parts.append(scored._replace(scores=own_scale * scored.scores))
        if not parts:
            return 1.0
        correction = fit_scale(Scored(*map(np.concatenate, zip(*parts, strict=True))))
        return max(correction, 2 / (2 + self._n_rows))  # a few rows cannot show a model useless

    def _gathered(self, of_sample: np.ndarray) -> np.ndarray:
        return self._distinct.comm.allgather(of_sample[self._sample.weight > 0])[0]


def fit_scale(scored: Scored) -> float:
    """Minimise the log loss of softmax(scale * scores), where each row's greatest score is 0.

    Targets are smoothed as Platt's are, so that rows without a mistake give a finite scale.
    """
    scores, labels, weight = np.asfortranarray(scored.scores), scored.labels, scored.weight
    if not (widest := -scores.min()):
        return 1.0
    doubt = 1 / (np.bincount(labels, weight)[labels] + 2)
    own = scores[np.arange(len(labels)), labels]
    others = (scores.sum(axis=1) - own) / (scores.shape[1] - 1)
    observed = (weight * ((1 - doubt) * own + doubt * others)).sum()

    def slope(log_scale: float) -> float:
        odds = np.exp(np.exp(log_scale) * scores)
        return (weight * (odds * scores).sum(axis=1) / odds.sum(axis=1)).sum() - observed

    low, high = np.log(_LEAST_LOGIT / widest), np.log(_GREATEST_LOGIT / widest)
    if slope(low) >= 0 or slope(high) <= 0:
        return float(np.exp(low if slope(low) >= 0 else high))
    return float(np.exp(brentq(slope, low, high)))
