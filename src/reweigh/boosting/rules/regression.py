"""Rules for numbers: AdaBoost.R2, and fitting residuals."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, scaled
from reweigh.engine.constants import FLOOR
from reweigh.learners.protocol import GeneralLearner, Member
from reweigh.learners.weights import normalised
from reweigh.runtime.jit import kernel, relaxed_kernel

LOSSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda relative: relative,
    "square": np.square,
    "exponential": lambda relative: -np.expm1(-relative),
}
_LEAST_UNIT, _DIVERGED = 1e-300, 1e110


class R2:
    """Drucker's rule: rows gain weight by their error, and learners meet in a weighted median."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, self._loss, self._total_alpha = problem, LOSSES[problem.loss], 0.0
        self._weight = normalised(problem.weight, problem.weight > 0, problem.comm)

    def next_round(self, random: np.random.RandomState) -> Round:
        learner = self._problem.learner
        fit = learner.regress(self._problem.target, self._weight, random)
        members = [Member.of(fit, partial(scaled, factor=1.0))]
        alpha, error = self._update(fit.estimate.ravel(), learner.groups())
        if error == 0:
            return Round(members, alpha, error, "perfect_learner")
        return Round(members, alpha, error) if alpha else Round(members, 0.0, 1.0, "loss_too_high")

    def replay(self, step: np.ndarray) -> float:
        return self._update(step[:, 0].copy(), np.arange(len(step)))[0]

    def row_weights(self) -> list[np.ndarray]:
        return [self._weight]

    def _update(self, values: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
        """Reweight the rows by each group's prediction, and give the round's alpha and error."""
        comm, miss = self._problem.comm, np.empty(len(groups))
        _find_misses(values, groups, self._problem.target, self._weight, miss)
        loss = self._loss(np.divide(miss, comm.max(miss.max()) or 1.0, out=miss))
        error = float(comm.sum(_dot(self._weight, loss)))
        if error == 0:  # it must outweigh all the earlier rounds together
            alpha = self._total_alpha + 1
        elif error >= 0.5 - NEGLIGIBLE:
            alpha = 0.0
        else:
            alpha = self._problem.learning_rate * math.log((1 - error) / error)
            loss -= self._loss(np.array(1.0))
            factor = np.exp(np.multiply(loss, alpha, out=loss), out=loss)
            _reweigh(self._weight, factor, comm.sum(_dot(self._weight, factor)))
        self._total_alpha += alpha
        return alpha, error


@kernel
def _find_misses(
    values: np.ndarray, groups: np.ndarray, target: np.ndarray, weight: np.ndarray, miss: np.ndarray
) -> None:
    for row in range(len(miss)):
        miss[row] = abs(values[groups[row]] - target[row]) * (weight[row] > 0)


@kernel
def _reweigh(weight: np.ndarray, factor: np.ndarray, total: float) -> None:
    for row in range(len(weight)):
        weight[row] = max(weight[row] * factor[row] * (1 / total), FLOOR if weight[row] else 0.0)


class Residual:
    """Each learner is fitted to what the sum of the earlier ones has left.

    A round's error is the share of the squared residuals that its learner does not explain.
    """

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, self._residual = problem, problem.target - problem.base[0]
        self._share = problem.weight / problem.comm.sum(problem.weight.sum())
        self._start = self._size = self._measure()

    def next_round(self, random: np.random.RandomState) -> Round:
        problem, rate, before = self._problem, self._problem.learning_rate, self._size
        fit = problem.learner.regress(self._residual, problem.weight, random)
        unit = max(before, _LEAST_UNIT)
        given = fit.estimate.ravel(), problem.learner.groups(), rate, self._share, unit
        squares = problem.comm.sum(_subtract(self._residual, *given))
        step, left, self._size = (unit * math.sqrt(square) for square in squares)
        error = min(1.0, (left / (before or 1.0)) ** 2)
        played = Round([Member.of(fit, partial(scaled, factor=rate))], rate, error)
        if self._size <= NEGLIGIBLE * self._start:
            return played._replace(stop="perfect_learner")
        if step <= NEGLIGIBLE * before:
            return played._replace(alpha=0.0, stop="chance_learner")
        return played._replace(stop="weight_overflow") if self._size > _DIVERGED else played

    def replay(self, step: np.ndarray) -> None:
        self._residual -= step[:, 0]
        self._size = self._measure()

    def row_weights(self) -> list[np.ndarray]:
        return [self._problem.weight]  # this rule changes the targets instead

    def _measure(self) -> float:
        """Give the residuals' root mean square, safely for the tiniest units."""
        comm, sizes = self._problem.comm, np.abs(self._residual) * (self._share > 0)
        largest = float(comm.max(sizes.max())) or 1.0
        return largest * math.sqrt(comm.sum(_dot(self._share, (sizes / largest) ** 2)))


@relaxed_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    """NumPy's would wake the threads of its linear algebra, which then get in the way of ours."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@relaxed_kernel
def _subtract(
    residual: np.ndarray,
    values: np.ndarray,
    groups: np.ndarray,
    rate: float,
    share: np.ndarray,
    unit: float,
) -> tuple[float, float, float]:
    """Take `rate` times each group's value from its rows' residuals.

    Return the mean squares, in a unit, of the values, of what they would leave, and of the rest.
    """
    of_values = of_rest = of_new = 0.0
    for row in range(len(residual)):
        value, per_unit = values[groups[row]], 1 / unit if share[row] else 0.0
        new = residual[row] - rate * value
        of_values += share[row] * (value * per_unit) ** 2
        of_rest += share[row] * ((residual[row] - value) * per_unit) ** 2
        of_new += share[row] * (new * per_unit) ** 2
        residual[row] = new
    return of_values, of_rest, of_new
