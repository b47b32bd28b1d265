"""Fitting residuals under other losses than the squared error, as in Friedman (2001).

A learner is fitted to the loss's slope, and each leaf then takes the step that is best for its
rows. A round's error is the share of the loss that it leaves.
"""

import math

import numpy as np
from scipy.special import kl_div

from reweigh.boosting.quantiles import quantile, quantiles
from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, Rule, plain, scaled
from reweigh.boosting.rules.regression import Residual
from reweigh.learners.protocol import Arrays, GeneralLearner, Member, Step, WeakFit
from reweigh.runtime.crew import row_pass
from reweigh.runtime.jit import Array

_SQUARED_SHARE = 0.9  # of the residuals, under Huber's loss
_LEAST_MEAN, _GREATEST_MEAN = 1e-12, 1e100  # in units of the target's mean


class Quantile(Rule):
    """The pinball loss. At the level of a half, it is the absolute error."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, self._level = problem, _level(problem)
        self._residual, self._slope = problem.target.copy(), np.empty(len(problem.target))
        one_group = np.zeros(len(self._slope), np.intp)
        self._start = self._loss = self._subtract(np.array(problem.base), one_group)

    def next_round(self, random: np.random.RandomState) -> Round:
        problem, learner, before = self._problem, self._problem.learner, self._loss
        fit, factor = learner.regress(self._slopes(), problem.weight, random), problem.learning_rate
        if learner.has_free_leaves and not problem.is_monotone:
            steps = self._best_steps(learner.groups(), len(fit.estimate))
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

    def _best_steps(self, groups: Array, n_groups: int) -> Array:
        problem, given = self._problem, (groups, n_groups, self._level)
        return quantiles(self._residual, problem.weight, *given, problem.comm, problem.crew)

    def _best_multiple(self, predicted: Array) -> float:
        """Search along the learner's predictions. That too is a weighted quantile."""
        comm, moves = self._problem.comm, np.abs(predicted) > NEGLIGIBLE
        weight = self._problem.weight * np.abs(predicted) * moves
        levels = np.where(predicted > 0, self._level, 1 - self._level)
        level = comm.sum((weight * levels).sum()) / (comm.sum(weight.sum()) or 1.0)
        multiples = self._residual / np.where(moves, predicted, 1)
        return max(0.0, quantile(multiples, weight, level, comm, self._problem.crew))

    def _subtract(self, steps: Array, groups: Array) -> float:
        rows = self._residual, self._slope, self._problem.weight
        losses = _subtract(self._problem.crew, groups, steps, rows, self._level, shape=(1,))
        return float(self._problem.comm.sum(losses.sum()))


@row_pass
def _subtract(
    start: int, stop: int, sums: Array, groups: Array, steps: Array, rows: Arrays, level: float
) -> None:
    """Take each group's step from its rows' residuals. Fill in their slopes, and sum their loss."""
    residual, slope, weight = rows
    loss = 0.0
    for row in range(start, stop):
        residual[row] -= steps[groups[row]]
    for row in range(start, stop):
        slope[row] = level * (residual[row] > 0) + (level - 1) * (residual[row] < 0)
        loss += weight[row] * slope[row] * residual[row]
    sums[0] = loss


class Huber(Quantile):
    """The squared error for the smaller residuals, and the absolute error for the largest tenth."""

    _limit: float  # between the two, in this round

    def _slopes(self) -> Array:
        sizes, weight, comm = np.abs(self._residual), self._problem.weight, self._problem.comm
        limit = quantile(sizes, weight, _SQUARED_SHARE, comm, self._problem.crew)
        self._limit = limit or comm.ratio((sizes * weight).sum(), weight.sum())
        return self._residual.clip(-self._limit, self._limit, out=sizes)

    def _best_steps(self, groups: Array, n_groups: int) -> Array:
        """Go one step from each leaf's median towards the least loss."""
        problem, medians = self._problem, super()._best_steps(groups, n_groups)
        given = groups, medians, (self._residual, problem.weight), float(self._limit)
        sums = _sum_clipped(problem.crew, *given, shape=(2, n_groups))
        clipped, total = problem.comm.sum(sums.sum(axis=0))
        return medians + clipped / np.where(total, total, 1)

    def _best_multiple(self, predicted: Array) -> float:
        return 1.0  # the slopes are already in the unit of y


@row_pass
def _sum_clipped(
    start: int, stop: int, sums: Array, groups: Array, centres: Array, rows: Arrays, limit: float
) -> None:
    residual, weight = rows
    for row in range(start, stop):
        group = groups[row]
        miss = residual[row] - centres[group]
        sums[0, group] += weight[row] * min(max(miss, -limit), limit)
        sums[1, group] += weight[row]


def log_ratio(fit: WeakFit, rate: float) -> Step:
    """Take the shorter of Newton's step and the exact one: either can be all but infinite."""
    return plain(rate * np.where(fit.estimate > 0, np.log1p(fit.estimate.clip(0)), fit.estimate))


class Poisson(Rule):
    """The Poisson deviance, for counts and other amounts. Scores are the log of the mean."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, n_rows = problem, len(problem.target)
        self._target = problem.target.clip(0) / math.exp(problem.base[0])
        self._mean = np.ones(n_rows)
        self._response, self._weight = self._target - 1, problem.weight.astype(float)
        loss = (kl_div(self._target, 1) * problem.weight).sum()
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
        rows = self._target, self._problem.weight, self._mean, self._response, self._weight
        factors = np.exp(steps.clip(max=200))
        changes = _multiply(self._problem.crew, groups, steps, factors, rows, shape=(1,))
        self._loss += float(self._problem.comm.sum(changes.sum()))


@row_pass
def _multiply(
    start: int, stop: int, sums: Array, groups: Array, steps: Array, factors: Array, rows: Arrays
) -> None:
    """Move the rows' means, and pose Newton's next problem. Sum the change in the loss."""
    target, given, mean, response, weight = rows
    change = 0.0
    for row in range(start, stop):
        new = min(max(mean[row] * factors[groups[row]], _LEAST_MEAN), _GREATEST_MEAN)
        change += given[row] * (new - mean[row] - target[row] * steps[groups[row]])
        mean[row], response[row], weight[row] = new, target[row] / new - 1, given[row] * new
    sums[0] = change


def _round(member: Member, problem: Problem, start: float, before: float, loss: float) -> Round:
    new = Round([member], problem.learning_rate, min(max(loss / (before or 1.0), 0.0), 1.0))
    if loss <= NEGLIGIBLE * start:
        return new._replace(stop="perfect_learner")
    return new._replace(stop="weight_overflow") if NEGLIGIBLE * loss > start else new


_RULES = {"absolute_error": Quantile, "quantile": Quantile, "huber": Huber, "poisson": Poisson}


def for_loss(problem: Problem[GeneralLearner]) -> Rule:
    """Make the rule that fits residuals under the problem's loss."""
    return _RULES.get(problem.loss, Residual)(problem)


def _level(problem: Problem) -> float:
    return problem.quantile if problem.loss == "quantile" else 0.5


def starting_score(problem: Problem, mean: float) -> float:
    """Give the constant that has the least loss, given the target's mean."""
    if problem.loss != "poisson":
        given = problem.target, problem.weight, _level(problem), problem.comm, problem.crew
        return quantile(*given) if problem.loss in _RULES else mean
    if problem.comm.min(problem.target.min(where=problem.weight > 0, initial=0)) < 0 or mean <= 0:
        raise ValueError("loss='poisson' needs a y that is never negative, and not all 0.")
    return math.log(mean)


def mean_loss(problem: Problem, y: Array, predicted: Array, weight: Array) -> float:
    """Judge any rows by one of these losses. Huber's limit moves, so the absolute error serves."""
    miss = y - predicted
    if problem.loss == "poisson":
        if problem.comm.min(y.min(where=weight > 0, initial=0)) < 0:
            raise ValueError("loss='poisson' cannot judge rows whose y is negative.")
        losses = 2 * kl_div(y.clip(0), predicted)
    elif problem.loss == "quantile":
        losses = miss * (problem.quantile - (miss < 0))
    else:
        losses = np.abs(miss)
    return float(problem.comm.ratio((losses * weight).sum(), weight.sum()))


def is_squared(loss: str) -> bool:
    """Say whether a regressor with this loss is judged by its squared error."""
    return loss not in _RULES
