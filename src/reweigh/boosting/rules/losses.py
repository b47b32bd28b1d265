"""Fitting residuals under other losses than the squared error, as in Friedman (2001).

A learner is fitted to the loss's slope, and each leaf then takes the step that is best for its
rows. A round's error is the share of the loss that it leaves.
"""

import math

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import exprel

from reweigh.boosting.quantiles import quantile, quantiles
from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, Rule, plain, scaled
from reweigh.boosting.rules.regression import Residual
from reweigh.learners.protocol import Arrays, GeneralLearner, Member, Step, WeakFit
from reweigh.runtime.crew import row_pass
from reweigh.runtime.jit import Array

_SQUARED_SHARE = 0.9  # of the residuals, under Huber's loss
_LEAST_MEAN, _GREATEST_MEAN = 1e-12, 1e100  # in units of the target's mean

Pair = tuple[float, float]


class Quantile(Rule):
    """The pinball loss. At the level of a half, it is the absolute error.

    Where targets tie, as whole numbers do, its corner can leave no tree that lowers it. So the
    corner is rounded off, over a width that follows the share of ties and shrinks with the rounds.
    """

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, self._level, self._n_rounds = problem, problem.loss.level, -1
        self._residual = problem.target - problem.base[0]
        self._slope = np.empty(len(problem.target))
        weight, is_tied = problem.weight, self._residual == 0
        usual = quantile(np.abs(self._residual), weight * ~is_tied, 0.5, problem.comm, problem.crew)
        self._first_width = usual * problem.fraction(weight, is_tied)
        self._start = self._loss = self._subtract(np.zeros(1), np.zeros(len(weight), np.intp))

    def next_round(self, random: np.random.RandomState) -> Round:
        problem, learner, before = self._problem, self._problem.learner, self._loss
        fit, factor = learner.regress(self._slopes(), problem.weight, random), problem.learning_rate
        if learner.has_free_leaves:
            steps = self._best_steps(learner.groups(), fit.estimate[:, 0])
            fit = fit._replace(estimate=steps[:, None])
        else:
            factor *= self._best_multiple(fit.estimate[learner.groups(), 0])
        member = Member.of(fit, scaled, factor=factor)
        self._loss = self._subtract(member.step.value.ravel(), learner.groups())
        return _round(member, problem, self._start, before, self._loss)

    def replay(self, step: Array) -> None:
        self._loss = self._subtract(step[:, 0].copy(), np.arange(len(step)))

    def _slopes(self) -> Array:
        return self._slope

    def _best_steps(self, groups: Array, slopes: Array) -> Array:
        """Go one step from each leaf's quantile towards the least loss."""
        problem, rows = self._problem, (self._residual, self._problem.weight)
        centres = quantiles(*rows, groups, len(slopes), self._level, problem.comm, problem.crew)
        limits = (self._level - 1) * self._width, self._level * self._width
        given = groups, centres, rows, limits
        clipped, total = problem.sum(_sum_clipped, *given, shape=(2, len(slopes)))
        steps = centres + clipped / np.where(total, total, 1)
        if problem.is_monotone:  # the slopes obey the constraints, and so do steps in their order
            order = np.lexsort((-steps, slopes))
            order = order[total[order] > 0]
            steps[order] = isotonic_regression(steps[order], weights=total[order]).x
        return steps

    def _best_multiple(self, predicted: Array) -> float:
        """Search along the learner's predictions. That too is a weighted quantile."""
        comm, moves = self._problem.comm, np.abs(predicted) > NEGLIGIBLE
        weight = self._problem.weight * np.abs(predicted) * moves
        levels = np.where(predicted > 0, self._level, 1 - self._level)
        level = comm.sum((weight * levels).sum()) / (comm.sum(weight.sum()) or 1.0)
        multiples = self._residual / np.where(moves, predicted, 1)
        return max(self._width, quantile(multiples, weight, level, comm, self._problem.crew))

    def _subtract(self, steps: Array, groups: Array) -> float:
        problem, rows = self._problem, (self._residual, self._slope, self._problem.weight)
        self._n_rounds += 1
        self._width = self._first_width / (1 + self._n_rounds * problem.learning_rate)
        corner = self._level, 1 / max(self._width, 1e-300)
        return problem.sum(_subtract, groups, steps, rows, corner).item()


@row_pass
def _subtract(
    start: int, stop: int, sums: Array, groups: Array, steps: Array, rows: Arrays, corner: Pair
) -> None:
    """Take each group's step from its rows' residuals. Fill in their slopes, and sum their loss."""
    (residual, slope, weight), (level, sharpness) = rows, corner
    loss = 0.0
    for row in range(start, stop):
        residual[row] -= steps[groups[row]]
    for row in range(start, stop):
        slope[row] = min(max(residual[row] * sharpness, level - 1), level)
        loss += weight[row] * (level - (residual[row] < 0)) * residual[row]
    sums[0] = loss


@row_pass
def _sum_clipped(
    start: int, stop: int, sums: Array, groups: Array, centres: Array, rows: Arrays, limits: Pair
) -> None:
    (residual, weight), (low, high) = rows, limits
    for row in range(start, stop):
        group = groups[row]
        sums[0, group] += weight[row] * min(max(residual[row] - centres[group], low), high)
        sums[1, group] += weight[row]


class Huber(Quantile):
    """The squared error for the smaller residuals, and the absolute error for the largest tenth."""

    def _slopes(self) -> Array:
        sizes, weight, comm = np.abs(self._residual), self._problem.weight, self._problem.comm
        limit = quantile(sizes, weight, _SQUARED_SHARE, comm, self._problem.crew)
        limit = limit or float(comm.ratio((sizes * weight).sum(), weight.sum()))
        self._width = 2 * limit
        return self._residual.clip(-limit, limit, out=sizes)

    def _best_multiple(self, predicted: Array) -> float:
        return 1.0  # the slopes are already in the unit of y


def log_ratio(fit: WeakFit, rate: float) -> Step:
    """Take the shorter of Newton's step and the exact one: either can be all but infinite."""
    return plain(rate * np.where(fit.estimate > 0, np.log1p(fit.estimate.clip(0)), fit.estimate))


class Tweedie(Rule):
    """The deviance of an amount whose variance is a power of its mean: 1 is Poisson's, 2 gamma's.

    Scores are the log of the mean. A tree fits `target / mean - 1`, with the weight
    `mean ** (2 - power)`, which is Fisher's scoring.
    """

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, n_rows = problem, len(problem.target)
        self._target = problem.target.clip(0) / math.exp(problem.base[0])
        self._mean, self._information = np.ones(n_rows), np.ones(n_rows)
        self._response, self._weight = self._target - 1, problem.weight.astype(float)
        loss = (problem.loss.of_rows(self._target, self._mean) * problem.weight).sum() / 2
        self._start = self._loss = float(problem.comm.sum(loss))

    def next_round(self, random: np.random.RandomState) -> Round:
        problem, before = self._problem, self._loss
        fit = problem.learner.regress(self._response, self._weight, random)
        member = Member.of(fit, log_ratio, rate=problem.learning_rate)
        self._add(member.step.value.ravel(), problem.learner.groups())
        return _round(member, problem, self._start, before, self._loss)

    def replay(self, step: Array) -> None:
        self._add(step[:, 0].copy(), np.arange(len(step)))

    def row_weights(self) -> list[Array]:
        return [self._weight]

    def _add(self, steps: Array, groups: Array) -> None:
        problem, steps = self._problem, steps.clip(-200, 200)
        low, high = (each - problem.loss.power for each in (1, 2))
        # A row's loss grows by its weight times `rise - fall * target / mean`.
        rise, fall = steps * exprel(high * steps), steps * exprel(low * steps)
        by_group = np.exp(steps), np.exp(high * steps), rise, fall
        rows = self._target, problem.weight, self._mean, self._information
        posed = self._response, self._weight
        self._loss += problem.sum(_multiply, groups, by_group, rows, posed).item()


@row_pass
def _multiply(
    start: int, stop: int, sums: Array, groups: Array, by_group: Arrays, rows: Arrays, posed: Arrays
) -> None:
    """Move the rows' means, and pose the next problem. Sum the change in the loss."""
    (factor, growth, rise, fall), (target, given, mean, information) = by_group, rows
    (response, weight), change = posed, 0.0
    for row in range(start, stop):
        group = groups[row]
        change += weight[row] * (rise[group] - fall[group] * (response[row] + 1))
        mean[row] = min(max(mean[row] * factor[group], _LEAST_MEAN), _GREATEST_MEAN)
        information[row] = min(max(information[row] * growth[group], _LEAST_MEAN), _GREATEST_MEAN)
        response[row], weight[row] = target[row] / mean[row] - 1, given[row] * information[row]
    sums[0] = change


def _round(member: Member, problem: Problem, start: float, before: float, loss: float) -> Round:
    new = Round([member], problem.learning_rate, min(max(loss / (before or 1.0), 0.0), 1.0))
    if loss <= NEGLIGIBLE * start:
        return new._replace(stop="perfect_learner")
    return new._replace(stop="weight_overflow") if NEGLIGIBLE * loss > start else new


def for_loss(problem: Problem[GeneralLearner]) -> Rule:
    """Make the rule that fits residuals under the problem's loss."""
    if (loss := problem.loss).level:
        return Huber(problem) if loss.name == "huber" else Quantile(problem)
    return Tweedie(problem) if loss.power else Residual(problem)


def best_constant(problem: Problem, mean: float) -> float:
    """Give the prediction that has the least loss, given the target's mean."""
    loss, y, weight = problem.loss, problem.target, problem.weight
    if loss.power:
        loss.check(problem.comm.min(y.min(where=weight > 0, initial=1)))
        if mean <= 0:
            raise ValueError(f"loss={loss.name!r} needs a y that is not all 0.")
    return quantile(y, weight, loss.level, problem.comm, problem.crew) if loss.level else mean


def mean_loss(problem: Problem, y: Array, predicted: Array, weight: Array) -> float:
    """Judge any rows by the problem's loss."""
    problem.loss.check(problem.comm.min(y.min(where=weight > 0, initial=1)))
    losses = problem.loss.of_rows(y, predicted)
    return float(problem.comm.ratio((losses * weight).sum(), weight.sum()))
