"""Combining members round by round: by their sum, or by their weighted median."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from reweigh.engine.predict.median import RunningMedians
from reweigh.learners.protocol import Learner, Member, Step
from reweigh.model.model import Model
from reweigh.model.outputs import from_logs

Steps = Iterable[tuple[np.ndarray, np.ndarray]]
"""The `Step` of each of a round's members, for every row."""


class Sum:
    """Scores that are the sum of the steps so far or, with `is_log`, whose log is."""

    def __init__(self, n_rows: int, base: list[float], is_log: bool = False) -> None:
        self._base, self._sum, self._is_log = np.array(base), np.zeros((n_rows, len(base))), is_log

    def add(self, steps: Steps, alpha: float) -> np.ndarray:
        """Take in one round, and give the scores, of shape (n_rows, n_outputs)."""
        for step in steps:
            Step(*step).add_to(self._sum)
        return self.scores()

    def add_member(self, learner: Learner, member: Member, X: Any, alpha: float) -> None:
        """Take in what one member, of a round with that alpha, makes of the rows."""
        learner.add_step(member, X, self._sum)

    def scores(self) -> np.ndarray:
        """Give the scores so far."""
        return from_logs(self._sum + self._base) if self._is_log else self._sum + self._base


class Median:
    """Scores that are the weighted median of the steps so far."""

    def __init__(self, n_rows: int) -> None:
        self._medians, self._started = RunningMedians(n_rows), False

    def add(self, steps: Steps, alpha: float) -> np.ndarray:
        """Take in one round, and give the scores, of shape (n_rows, 1)."""
        for _, value in steps:
            if alpha or not self._started:
                self._medians.add(value.T, np.array([alpha]))
                self._started = True
        return self.scores()

    def add_member(self, learner: Learner, member: Member, X: Any, alpha: float) -> None:
        """Take in what a round's member makes of the rows."""
        self.add([learner.step(member, X)], alpha)

    def scores(self) -> np.ndarray:
        """Give the scores so far."""
        return self._medians.medians()[:, None]


def running_scores(model: Model, n_rows: int) -> Sum | Median:
    """Start the scores of some rows, to combine rounds as a model does."""
    return Sum(n_rows, model.base, model.link == "exp") if model.summed else Median(n_rows)


def sum_steps(steps: Steps, n_rows: int, n_outputs: int) -> np.ndarray:
    """Add up some members, to shape (n_rows, n_outputs)."""
    return Sum(n_rows, [0.0] * n_outputs).add(steps, 1.0)
