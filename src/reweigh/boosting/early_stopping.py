"""Early stopping: following a loss round by round, to find the best round."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from reweigh.boosting.aggregate import Median, Steps, Sum

_LEAST_IMPROVEMENT = 1e-9  # relative; less is rounding
_ROUNDS_TIMES_ROWS = 1500


def rarity(share: float) -> float:
    """Grade the share of rows outside the commonest class: 0 from a quarter up, and 1 at none."""
    return max(0.0, 1 - 4 * share)


def minimum_rounds(n_rare: float, n_rows: float) -> int:
    """Give the first round that a loss on held-out rows may choose.

    If few of them lie outside the commonest class, an early round is often best by luck, and too
    few rounds cost far more than too many do.
    """
    return 1 + int(_ROUNDS_TIMES_ROWS * rarity(n_rare / n_rows) / max(n_rare, 1e-3))


class Losses:
    """A loss for each round so far, and the best of those rounds from `least_rounds` on."""

    def __init__(self, least_rounds: int = 1) -> None:
        self.best_round, self.losses, self._least_rounds = 0, list[float](), least_rounds

    def record(self, loss: float) -> None:
        """Take in one more round's loss."""
        self.losses.append(loss)
        best = self.losses[self.best_round - 1]
        if len(self.losses) <= self._least_rounds or loss < best - abs(best) * _LEAST_IMPROVEMENT:
            self.best_round = len(self.losses)


class EarlyStopping(Losses):
    """Follows the loss on some rows.

    Parameters
    ----------
    X
        The rows, as the learner takes them.
    scores : Sum or Median
    loss : callable
        Of the rows' scores and the sum of the alphas.
    patience : int or None
        How many rounds may pass without a new best.
    least_rounds : int
    """

    def __init__(
        self,
        X: Any,
        scores: Sum | Median,
        loss: Callable[[np.ndarray, float], float],
        patience: int | None,
        least_rounds: int,
    ) -> None:
        super().__init__(least_rounds)
        self.X, self._scores, self._loss, self._patience = X, scores, loss, patience or math.inf
        self._total_alpha = 0.0

    def add(self, steps: Steps, alpha: float) -> None:
        """Take in one more round."""
        self._total_alpha += alpha
        self.record(self._loss(self._scores.add(steps, alpha), self._total_alpha))

    @property
    def should_stop(self) -> bool:
        """Whether the best round is too long ago."""
        return len(self.losses) - self.best_round >= self._patience
