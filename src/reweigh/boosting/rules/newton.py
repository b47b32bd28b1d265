"""Newton boosting on the log loss, with one tree for all the classes.

Each round's tree is grown for one random contrast of the classes, which costs no more than a tree
for two classes. Its leaves then take a step for every class. Iosipoi and Vakhrushev (2022) find
splits on such sketches of the gradient.
"""

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, Rule, at_chance, greatest, scaled
from reweigh.learners.protocol import Arrays, Member
from reweigh.learners.tree import TreeLearner
from reweigh.runtime.crew import row_pass
from reweigh.runtime.jit import Array

_LARGEST_STEP = 3.0
_RIDGE = 1.0  # added to a leaf's curvature, in rows of weight 1
_LEAST_PROBABILITY, _LEAST_START = 1e-100, -40.0  # the latter for a class that has no weight


class Newton(Rule):
    """The first round also adds the log of the class prior, from which the probabilities start."""

    def __init__(self, problem: Problem[TreeLearner]) -> None:
        self._problem, self._n_rounds, n_rows = problem, 0, len(problem.target)
        totals = problem.comm.sum(np.bincount(problem.target, problem.weight, problem.n_classes))
        self._total, prior = totals.sum().item(), (totals / totals.sum()).clip(_LEAST_PROBABILITY)
        self._start = (np.log(prior) - np.log(prior[problem.present]).mean()).clip(_LEAST_START)
        self._probabilities = np.tile(prior, (n_rows, 1))
        self._rows = self._probabilities, problem.target, problem.weight
        self._factor = problem.learning_rate * (1 - 1 / len(problem.present))
        self._response, self._weight = np.empty((2, n_rows))
        self._advance(np.zeros(n_rows, np.intp), np.zeros((1, problem.n_classes)))

    def next_round(self, random: np.random.RandomState) -> Round:
        problem, error = self._problem, self._error
        fit = problem.learner.regress(self._response, self._weight, random)
        groups, shape = problem.learner.groups(), (len(fit.votes), 2, problem.n_classes)
        sums = problem.sum(_sum_leaves, groups, self._rows, shape=shape)
        steps = sums[:, 0] / (sums[:, 1] + _RIDGE * self._total / problem.n_rows)
        steps = self._factor * steps.clip(-_LARGEST_STEP, _LARGEST_STEP)
        added = steps if self._n_rounds else steps + self._start
        added = added[:, 1:] - added[:, :1] if problem.n_classes == 2 else added
        members = [Member.of(fit._replace(estimate=added), scaled, factor=1.0)]
        if greatest(abs(steps)) < NEGLIGIBLE * self._factor:
            return at_chance(members, error)
        self._n_rounds += 1
        self._advance(groups, steps)
        return Round(members, self._factor, error)

    def replay(self, step: Array) -> None:
        step = step * (0, 1) if self._problem.n_classes == 2 else step
        self._n_rounds += 1
        self._advance(np.arange(len(step)), step - self._start * (self._n_rounds == 1))

    def row_weights(self) -> list[Array]:
        return [self._problem.weight * (1 - (self._probabilities**2).sum(axis=1)).clip(NEGLIGIBLE)]

    def _advance(self, groups: Array, steps: Array) -> None:
        """Take each group's steps, and pose the next round. Its error is the expected one."""
        problem, contrast = self._problem, np.arange(self._problem.n_classes, dtype=float)
        if len(problem.present) > 2:
            draw = np.random.default_rng(self._n_rounds).normal(size=len(problem.present))
            contrast[problem.present] = draw
        factors = np.exp((steps - steps.max(axis=1, keepdims=True)).clip(-200))
        rows = *self._rows, self._response, self._weight
        self._error = problem.sum(_advance, groups, factors, contrast, rows).item() / self._total


@row_pass
def _sum_leaves(start: int, stop: int, sums: Array, groups: Array, rows: Arrays) -> None:
    """Sum the slope and the curvature of the log likelihood, by leaf and class."""
    probabilities, labels, given = rows
    for row in range(start, stop):
        own, weight, leaf = probabilities[row], given[row], sums[groups[row]]
        for k in range(len(own)):
            leaf[0, k] -= weight * own[k]
            leaf[1, k] += weight * own[k] * (1 - own[k])
        leaf[0, labels[row]] += weight


@row_pass
def _advance(
    start: int, stop: int, sums: Array, groups: Array, factors: Array, contrast: Array, rows: Arrays
) -> None:
    """Multiply the odds by their group's factors, and pose a Newton step along a contrast."""
    probabilities, labels, given, response, weight = rows
    missed = 0.0
    for row in range(start, stop):
        own, factor, lead = probabilities[row], factors[groups[row]], contrast[labels[row]]
        total = slope = square = 0.0  # the last two are moments of the row's lead in the contrast
        for k in range(len(own)):
            total += own[k] * factor[k]
        for k in range(len(own)):
            own[k] = p = max(own[k] * factor[k] * (1 / total), _LEAST_PROBABILITY)
            slope, square = slope + p * (lead - contrast[k]), square + p * (lead - contrast[k]) ** 2
        curvature = max(square - slope * slope, abs(slope) / _LARGEST_STEP, _LEAST_PROBABILITY)
        response[row], weight[row] = slope / curvature, given[row] * curvature
        missed += given[row] * (1 - own[labels[row]])
    sums[0] = missed
