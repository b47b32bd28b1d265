"""Rules for numbers: AdaBoost.R2, and fitting residuals."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, scaled
from reweigh.learners.protocol import Member
from reweigh.learners.weights import normalised

LOSSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda relative: relative,
    "square": np.square,
    "exponential": lambda relative: -np.expm1(-relative),
}
_DIVERGED = 1e110


class R2:
    """Drucker's rule: rows gain weight by their error, and learners meet in a weighted median."""

    def __init__(self, problem: Problem, loss: str) -> None:
        self._problem, self._loss, self._active = problem, LOSSES[loss], problem.weight > 0
        self._weight = normalised(problem.weight, self._active, problem.team)
        self._total_alpha = 0.0

    def play(self, random: np.random.RandomState) -> Round:
        learner = self._problem.learner
        fit = learner.regress(self._problem.target, self._weight, random)
        members = [Member.of(fit, partial(scaled, factor=1.0))]
        alpha, error = self._update(fit.belief[:, 0][learner.groups()])
        if error == 0:
            return Round(members, alpha, error, "perfect_learner")
        return Round(members, alpha, error) if alpha else Round(members, 0.0, 1.0, "loss_too_high")

    def replay(self, step: np.ndarray) -> float:
        return self._update(step[:, 0])[0]

    def _update(self, predicted: np.ndarray) -> tuple[float, float]:
        team = self._problem.team
        miss = np.abs(predicted - self._problem.target) * self._active
        loss = self._loss(miss / (team.max(miss.max()) or 1.0))
        error = float(team.sum((self._weight * loss).sum()))
        if error == 0:  # it must outweigh all the earlier rounds together
            alpha = self._total_alpha + 1
        elif error >= 0.5 - NEGLIGIBLE:
            alpha = 0.0
        else:
            alpha = self._problem.learning_rate * math.log((1 - error) / error)
            factor = np.exp(alpha * (loss - self._loss(np.array(1.0))))
            self._weight = normalised(self._weight * factor, self._active, team)
        self._total_alpha += alpha
        return alpha, error


class Residual:
    """Each learner is fitted to what the sum of the earlier ones has left.

    A round's error is the share of the squared residuals that its learner does not explain.
    """

    def __init__(self, problem: Problem, base: float) -> None:
        self._problem, self._residual = problem, problem.target - base
        self._share = problem.weight / problem.team.sum(problem.weight.sum())
        self._start = self._size(self._residual)

    def play(self, random: np.random.RandomState) -> Round:
        problem, rate = self._problem, self._problem.learning_rate
        fit = problem.learner.regress(self._residual, problem.weight, random)
        predicted = fit.belief[:, 0][problem.learner.groups()]
        before = self._size(self._residual)
        error = min(1.0, (self._size(self._residual - predicted) / (before or 1.0)) ** 2)
        self._residual = self._residual - rate * predicted
        played = Round([Member.of(fit, partial(scaled, factor=rate))], rate, error)
        after = self._size(self._residual)
        if after <= NEGLIGIBLE * self._start:
            return played._replace(stop="perfect_learner")
        if self._size(predicted) <= NEGLIGIBLE * before:
            return played._replace(alpha=0.0, stop="chance_learner")
        return played._replace(stop="weight_overflow") if after > _DIVERGED else played

    def replay(self, step: np.ndarray) -> None:
        self._residual = self._residual - step[:, 0]

    def _size(self, values: np.ndarray) -> float:
        """Root mean square, safe for the tiniest units."""
        team = self._problem.team
        largest = float(team.max(max(values.max(), -values.min()))) or 1.0
        scaled_down = values / largest
        return largest * math.sqrt(
            team.sum(np.einsum("i,i,i", self._share, scaled_down, scaled_down))
        )
