"""Early stopping: following a loss round by round, to find the best round."""

from collections.abc import Callable
from dataclasses import dataclass, field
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


@dataclass(kw_only=True)
class Losses:
    """A loss for each round so far, and the best of those rounds from `least_rounds` on."""

    least_rounds: int = 1
    best_round: int = 0
    losses: list[float] = field(default_factory=list)

    def record(self, loss: float) -> None:
        """Take in one more round's loss."""
        self.losses.append(loss)
        best = self.losses[self.best_round - 1]
        if len(self.losses) <= self.least_rounds or loss < best - abs(best) * _LEAST_IMPROVEMENT:
            self.best_round = len(self.losses)


@dataclass
class EarlyStopping(Losses):
    """Follows the loss on some rows."""

    X: Any  # as the learner takes them
    scores: Sum | Median
    loss: Callable[[np.ndarray, float], float]  # of their scores and the sum of the alphas
    patience: int | None  # how many rounds may pass without a new best
    total_alpha: float = 0.0

    def add(self, steps: Steps, alpha: float) -> None:
        """Take in one more round."""
        self.total_alpha += alpha
        self.record(self.loss(self.scores.add(steps, alpha), self.total_alpha))

    @property
    def should_stop(self) -> bool:
        """Whether the best round is too long ago."""
        return len(self.losses) - self.best_round >= (self.patience or np.inf)
