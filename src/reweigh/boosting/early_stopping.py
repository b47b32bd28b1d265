"""Early stopping: watching a loss round by round, to find the best round."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from reweigh.boosting.aggregate import Median, Steps, Sum

_LEAST_IMPROVEMENT = 1e-9  # relative; less is rounding


class Losses:
    """A loss for each round so far, and the best of those rounds."""

    def __init__(self) -> None:
        self.best_round, self.losses = 0, list[float]()

    def record(self, loss: float) -> None:
        """Take in one more round's loss."""
        if not self.losses or loss < self.losses[self.best_round - 1] * (1 - _LEAST_IMPROVEMENT):
            self.best_round = len(self.losses) + 1
        self.losses.append(loss)


class EarlyStopping(Losses):
    """Follows the loss on some rows.

    Parameters
    ----------
    X
        The rows, as the learner takes them.
    scores : Sum or Median
    loss : callable
        Of the rows' scores.
    patience : int or None
        How many rounds may pass without a new best.
    """

    def __init__(
        self,
        X: Any,
        scores: Sum | Median,
        loss: Callable[[np.ndarray], float],
        patience: int | None,
    ) -> None:
        super().__init__()
        self.X, self._scores, self._loss, self._patience = X, scores, loss, patience or math.inf

    def add(self, steps: Steps, alpha: float) -> None:
        """Take in one more round."""
        self.record(self._loss(self._scores.add(steps, alpha)))

    @property
    def should_stop(self) -> bool:
        """Whether the best round is too long ago."""
        return len(self.losses) - self.best_round >= self._patience
