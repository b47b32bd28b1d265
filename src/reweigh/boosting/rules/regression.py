"""Rules for numbers: AdaBoost.R2, and fitting residuals."""

import math
from typing import cast

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, Rule, Run, scaled
from reweigh.engine import FLOOR
from reweigh.engine.tree.runs import RunBuffers, regress_next
from reweigh.engine.workspace import Workspace
from reweigh.learners.protocol import Arrays, GeneralLearner, Member
from reweigh.learners.tree import TreeLearner
from reweigh.learners.weights import normalised
from reweigh.model.model import StopReason
from reweigh.runtime.crew import add_blocks, block_sums, row_pass
from reweigh.runtime.intrinsics import bits_of, exp, from_bits
from reweigh.runtime.jit import Array, kernel

_LINEAR, _SQUARE, _EXPONENTIAL = range(3)
_LOSSES = {"linear": _LINEAR, "square": _SQUARE, "exponential": _EXPONENTIAL}
_LEAST_UNIT, _DIVERGED = 1e-300, 1e110


class R2(Rule):
    """Drucker's rule: rows gain weight by their error, and learners meet in a weighted median."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, self._loss, self._total_alpha = problem, _LOSSES[problem.loss.name], 0.0
        self._weight = normalised(problem.weight, problem.weight > 0, problem.comm)
        self._miss = np.empty(len(self._weight))

    def next_round(self, random: np.random.RandomState) -> Round:
        learner = self._problem.learner
        fit = learner.regress(self._problem.target, self._weight, random)
        members = [Member.of(fit, scaled, factor=1.0)]
        alpha, error = self._update(fit.estimate.ravel(), learner.groups())
        if error == 0:
            return Round(members, alpha, error, "perfect_learner")
        return Round(members, alpha, error) if alpha else Round(members, 0.0, 1.0, "loss_too_high")

    def replay(self, step: Array) -> float:
        return self._update(step[:, 0].copy(), np.arange(len(step)))[0]

    def row_weights(self) -> list[Array]:
        return [self._weight]

    def _update(self, values: Array, groups: Array) -> tuple[float, float]:
        """Reweight the rows by each group's prediction, and give the round's alpha and error."""
        problem, rows = self._problem, (self._miss, self._weight)
        misses = _find_misses(problem.crew, groups, values, problem.target, rows, shape=(1,))
        largest = problem.comm.max(misses.max()) or 1.0
        error = problem.sum(_find_losses, *rows, largest, self._loss).item()
        if error == 0:  # it must outweigh all the earlier rounds together
            alpha = self._total_alpha + 1
        elif error >= 0.5 - NEGLIGIBLE:
            alpha = 0.0
        else:
            alpha = self._problem.learning_rate * math.log((1 - error) / error)
            worst = -math.expm1(-1) if self._loss == _EXPONENTIAL else 1.0
            total = problem.sum(_find_weights, *rows, worst, alpha).item()
            _normalise(problem.crew, *rows, total)
        self._total_alpha += alpha
        return alpha, error


@row_pass
def _find_misses(
    start: int, stop: int, sums: Array, groups: Array, values: Array, target: Array, rows: Arrays
) -> None:
    """Fill in how far each row that has weight is missed, and give the farthest."""
    miss, weight = rows
    largest = 0
    for row in range(start, stop):
        miss[row] = abs(values[groups[row]] - target[row]) * (weight[row] > 0)
    for row in range(start, stop):  # the loop compares integers, to be vectorised
        largest = max(largest, bits_of(miss[row]))
    sums[0] = from_bits(largest)


@row_pass
def _find_losses(
    start: int, stop: int, sums: Array, miss: Array, weight: Array, largest: float, kind: int
) -> None:
    """Turn misses into losses, and give their weighted sum."""
    error = 0.0
    for row in range(start, stop):
        loss = miss[row] / largest
        miss[row] = loss * loss if kind == _SQUARE else loss
    if kind == _EXPONENTIAL:
        for row in range(start, stop):
            miss[row] = 1 - exp(-miss[row])
    for row in range(start, stop):
        error += weight[row] * miss[row]
    sums[0] = error


@row_pass
def _find_weights(
    start: int, stop: int, sums: Array, loss: Array, weight: Array, worst: float, alpha: float
) -> None:
    """Turn losses into new weights, and sum them."""
    total = 0.0
    for row in range(start, stop):
        loss[row] = weight[row] * exp(min(alpha * (loss[row] - worst), 0.0))
        total += loss[row]
    sums[0] = total


@row_pass
def _normalise(start: int, stop: int, sums: Array, new: Array, weight: Array, total: float) -> None:
    for row in range(start, stop):
        weight[row] = max(new[row] * (1 / total), FLOOR if weight[row] else 0.0)


class Residual(Rule):
    """Each learner is fitted to what the sum of the earlier ones has left.

    A round's error is the share of the squared residuals that its learner does not explain.
    """

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, self._residual = problem, problem.target - problem.base[0]
        self._share = problem.weight / problem.comm.sum(problem.weight.sum())
        self._start = self._size = self._measure()

    def next_round(self, random: np.random.RandomState) -> Round:
        problem, rate = self._problem, self._problem.learning_rate
        fit = problem.learner.regress(self._residual, problem.weight, random)
        unit = max(self._size, _LEAST_UNIT)
        step = problem.learner.groups(), fit.estimate.ravel(), rate
        squares = problem.sum(_subtract, self._residual, self._share, step, unit, shape=(3,))
        error, stop = self._judge(squares.tolist())
        members = [Member.of(fit, scaled, factor=rate)]
        return Round(members, 0.0 if stop == "chance_learner" else rate, error, stop)

    def next_run(self, random: np.random.RandomState, n_rounds: int) -> Run | None:
        learner, rate = cast(TreeLearner, self._problem.learner), self._problem.learning_rate
        if not (n_rounds := min(n_rounds, learner.longest_run)):
            return None
        squares, sums = np.empty((n_rounds, 3)), block_sums(len(self._share), (3,))
        rows = self._residual, self._problem.weight, self._share
        given = rate, (self._start, self._size), rows, (sums, squares)
        fit = learner.run(_residual_rounds, random, n_rounds, 1, *given)
        verdicts = list(map(self._judge, squares[: len(fit.hypothesis.root) - 1].tolist()))
        member, errors = Member.of(fit, scaled, factor=rate), [e for e, _ in verdicts]
        return Run(member, [rate] * len(errors), errors, stop=verdicts[-1][1] if errors else None)

    def _judge(self, squares: list[float]) -> tuple[float, StopReason | None]:
        """Give a round's error from the sums of `_subtract`, and say whether it is the last."""
        before, unit = self._size, max(self._size, _LEAST_UNIT)
        left, self._size = unit * math.sqrt(squares[1]), unit * math.sqrt(squares[2])
        error = min(1.0, (left / (before or 1.0)) ** 2)
        if self._size <= NEGLIGIBLE * self._start:
            return error, "perfect_learner"
        if squares[0] <= NEGLIGIBLE**2:
            return error, "chance_learner"
        return error, "weight_overflow" if self._size > _DIVERGED else None

    def replay(self, step: Array) -> None:
        self._residual -= step[:, 0]
        self._size = self._measure()

    def _measure(self) -> float:
        """Give the residuals' root mean square, safely for the tiniest units."""
        comm, sizes = self._problem.comm, np.abs(self._residual) * (self._share > 0)
        largest = float(comm.max(sizes.max())) or 1.0
        sizes /= largest
        # `einsum`, as `dot` would wake the threads of NumPy's linear algebra, in the way of ours.
        return largest * math.sqrt(comm.sum(np.einsum("i,i,i", self._share, sizes, sizes)))


@row_pass
def _subtract(
    start: int, stop: int, sums: Array, residual: Array, share: Array, step: tuple, unit: float
) -> None:
    """Take `rate` times each group's value from its rows' residuals.

    Give the mean squares, in a unit, of the values, of what they would leave, and of the rest.
    """
    groups, values, rate = step
    of_values = of_rest = of_new = 0.0
    for row in range(start, stop):
        value, per_unit = values[groups[row]], 1 / unit if share[row] else 0.0
        new = residual[row] - rate * value
        of_values += share[row] * (value * per_unit) ** 2
        of_rest += share[row] * ((residual[row] - value) * per_unit) ** 2
        of_new += share[row] * (new * per_unit) ** 2
        residual[row] = new
    sums[0], sums[1], sums[2] = of_values, of_rest, of_new


_subtract_all = _subtract.in_kernel


@kernel
def _residual_rounds(
    work: Workspace, run: RunBuffers, rate: float, sizes: tuple, rows: Arrays, out: Arrays
) -> int:
    (start, size), (residual, weight, share), (sums, squares) = sizes, rows, out
    for i in range(len(squares)):
        means, unit = regress_next(work, run, i, residual, weight, 1.0), max(size, _LEAST_UNIT)
        _subtract_all(work.crew, sums, (residual, share, (run.leaves, means, rate), unit))
        add_blocks(sums, squares[i])
        size, has_moved = unit * math.sqrt(squares[i, 2]), squares[i, 0] > NEGLIGIBLE**2
        if not (has_moved and NEGLIGIBLE * start < size <= _DIVERGED):
            return i + has_moved
    return len(squares)
