"""Fitting residuals under other losses than the squared error, as in Friedman (2001).

A learner is fitted to the loss's slope, and each leaf then takes the step that is best for its
rows. A round's error is the share of the loss that it leaves.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import kl_div

from reweigh.boosting.quantiles import quantile, quantiles
from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, Rule, plain, scaled
from reweigh.boosting.rules.regression import Residual
from reweigh.learners.protocol import GeneralLearner, Member, Step, WeakFit
from reweigh.runtime.jit import relaxed_kernel

_SQUARED_SHARE = 0.9  # of the residuals, under Huber's loss
_LEAST_MEAN, _GREATEST_MEAN = 1e-12, 1e100  # in units of the target's mean


class Quantile:
    """The pinball loss. At the level of a half, it is the absolute error."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, self._level = problem, _level(problem)
        self._residual, self._slope = problem.target.copy(), np.empty(len(problem.target))
        self._start = self._loss = self._subtract(np.array(problem.base), None)

    def next_round(self, random: np.random.RandomState) -> Round:
        problem, learner, before = self._problem, self._problem.learner, self._loss
        fit, factor = learner.regress(self._slopes(), problem.weight, random), problem.learning_rate
        if learner.has_free_leaves:
            steps = self._best_steps(learner.groups(), len(fit.estimate))
            fit = fit._replace(estimate=steps[:, None])
        else:
            factor *= self._best_multiple(fit.estimate[learner.groups(), 0])
        member = Member.of(fit, partial(scaled, factor=factor))
        self._loss = self._subtract(member.step.value.ravel(), learner.groups())
        return _round(member, problem, self._start, before, self._loss)

    def replay(self, step: np.ndarray) -> None:
        self._loss = self._subtract(step[:, 0].copy(), np.arange(len(step)))

    def row_weights(self) -> list[np.ndarray]:
        return [self._problem.weight]

    def _slopes(self) -> np.ndarray:
        return self._slope

    def _best_steps(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        weight, comm = self._problem.weight, self._problem.comm
        return quantiles(self._residual, weight, groups, n_groups, self._level, comm)

    def _best_multiple(self, predicted: np.ndarray) -> float:
        """Search along the learner's predictions. That too is a weighted quantile."""
        comm, moves = self._problem.comm, np.abs(predicted) > NEGLIGIBLE
        weight = self._problem.weight * np.abs(predicted) * moves
        levels = np.where(predicted > 0, self._level, 1 - self._level)
        level = comm.sum((weight * levels).sum()) / (comm.sum(weight.sum()) or 1.0)
        return max(
            0.0, quantile(self._residual / np.where(moves, predicted, 1), weight, level, comm)
        )

    def _subtract(self, steps: np.ndarray, groups: np.ndarray | None) -> float:
        groups = np.zeros(len(self._slope), np.intp) if groups is None else groups
        given = steps, groups, self._problem.weight, self._level
        return float(self._problem.comm.sum(_subtract(self._residual, self._slope, *given)))


@relaxed_kernel
def _subtract(
    residual: np.ndarray,
    slope: np.ndarray,
    steps: np.ndarray,
    groups: np.ndarray,
    weight: np.ndarray,
    level: float,
) -> float:
    """Take each group's step from its rows' residuals. Fill in their slopes, and sum their loss."""
    loss = 0.0
    for row in range(len(residual)):
        residual[row] -= steps[groups[row]]
    for row in range(len(residual)):
        slope[row] = level * (residual[row] > 0) + (level - 1) * (residual[row] < 0)
        loss += weight[row] * slope[row] * residual[row]
    return loss


class Huber(Quantile):
    """The squared error for the smaller residuals, and the absolute error for the largest tenth."""

    def _slopes(self) -> np.ndarray:
        sizes, weight, comm = np.abs(self._residual), self._problem.weight, self._problem.comm
        limit = quantile(sizes, weight, _SQUARED_SHARE, comm)
        self._limit = limit or comm.ratio((sizes * weight).sum(), weight.sum())
        return self._residual.clip(-self._limit, self._limit, out=sizes)

    def _best_steps(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """Go one step from each leaf's median towards the least loss."""
        medians, sums = super()._best_steps(groups, n_groups), np.zeros((2, n_groups))
        _sum_clipped(self._residual, self._problem.weight, groups, medians, self._limit, sums)
        clipped, total = self._problem.comm.sum(sums)
        return medians + clipped / np.where(total, total, 1)

    def _best_multiple(self, predicted: np.ndarray) -> float:
        return 1.0  # the slopes are already in the unit of y


@relaxed_kernel
def _sum_clipped(
    residual: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray,
    centres: np.ndarray,
    limit: float,
    sums: np.ndarray,
) -> None:
    for row in range(len(residual)):
        group = groups[row]
        sums[0, group] += weight[row] * min(max(residual[row] - centres[group], -limit), limit)
        sums[1, group] += weight[row]


def log_ratio(fit: WeakFit, rate: float) -> Step:
    """Take the shorter of Newton's step and the exact one: either can be all but infinite."""
    return plain(rate * np.where(fit.estimate > 0, np.log1p(fit.estimate.clip(0)), fit.estimate))


class Poisson:
    """The Poisson deviance, for counts and other amounts. Scores are the log of the mean."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, n_rows = problem, len(problem.target)
        self._target, self._mean = problem.target / math.exp(problem.base[0]), np.ones(n_rows)
        self._response, self._weight = self._target - 1, problem.weight.astype(float)
        loss = (kl_div(self._target, 1) * problem.weight).sum()
        self._start = self._loss = float(problem.comm.sum(loss))

    def next_round(self, random: np.random.RandomState) -> Round:
        problem, before = self._problem, self._loss
        fit = problem.learner.regress(self._response, self._weight, random)
        member = Member.of(fit, partial(log_ratio, rate=problem.learning_rate))
        self._add(member.step.value.ravel(), problem.learner.groups())
        return _round(member, problem, self._start, before, self._loss)

    def replay(self, step: np.ndarray) -> None:
        self._add(step[:, 0].copy(), np.arange(len(step)))

    def row_weights(self) -> list[np.ndarray]:
        return [self._weight]

    def _add(self, steps: np.ndarray, groups: np.ndarray) -> None:
        given = steps, np.exp(steps.clip(max=200)), groups, self._target, self._problem.weight
        change = _multiply(self._mean, self._response, self._weight, *given)
        self._loss += float(self._problem.comm.sum(change))


@relaxed_kernel
def _multiply(
    mean: np.ndarray,
    response: np.ndarray,
    weight: np.ndarray,
    steps: np.ndarray,
    factors: np.ndarray,
    groups: np.ndarray,
    target: np.ndarray,
    given: np.ndarray,
) -> float:
    """Move the rows' means, and pose Newton's next problem. Return the change in the loss."""
    change = 0.0
    for row in range(len(mean)):
        new = min(max(mean[row] * factors[groups[row]], _LEAST_MEAN), _GREATEST_MEAN)
        change += given[row] * (new - mean[row] - target[row] * steps[groups[row]])
        mean[row], response[row], weight[row] = new, target[row] / new - 1, given[row] * new
    return change


def _round(member: Member, problem: Problem, start: float, before: float, loss: float) -> Round:
    played = Round([member], problem.learning_rate, min(max(loss / (before or 1.0), 0.0), 1.0))
    if loss <= NEGLIGIBLE * start:
        return played._replace(stop="perfect_learner")
    return played._replace(stop="weight_overflow") if NEGLIGIBLE * loss > start else played


_RULES: dict[str, Callable[[Problem], Rule]] = {
    "absolute_error": Quantile,
    "quantile": Quantile,
    "huber": Huber,
    "poisson": Poisson,
}


def for_loss(problem: Problem[GeneralLearner]) -> Rule:
    """Make the rule that fits residuals under the problem's loss."""
    return _RULES.get(problem.loss, Residual)(problem)


def _level(problem: Problem) -> float:
    return problem.quantile if problem.loss == "quantile" else 0.5


def starting_score(problem: Problem, mean: float) -> float:
    """Give the constant that has the least loss, given the target's mean."""
    if problem.loss != "poisson":
        given = problem.target, problem.weight, _level(problem), problem.comm
        return quantile(*given) if problem.loss in _RULES else mean
    if problem.comm.min(problem.target.min()) < 0 or mean <= 0:
        raise ValueError("loss='poisson' needs a y that is never negative, and not all 0.")
    return math.log(mean)


def mean_loss(problem: Problem, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
    """Judge any rows by one of these losses. Huber's limit moves, so the absolute error serves."""
    miss = y - predicted
    if problem.loss == "poisson":
        losses = 2 * kl_div(y, predicted)
    elif problem.loss == "quantile":
        losses = miss * (problem.quantile - (miss < 0))
    else:
        losses = np.abs(miss)
    return float(problem.comm.ratio((losses * weight).sum(), weight.sum()))


def is_squared(loss: str) -> bool:
    """Say whether a regressor with this loss is judged by its squared error."""
    return loss not in _RULES
