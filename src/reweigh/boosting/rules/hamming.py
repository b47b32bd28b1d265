"""AdaBoost.MH."""

import math

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, Rule, beat_chance, plain
from reweigh.engine import FLOOR
from reweigh.learners.protocol import Member, Step, WeakFit
from reweigh.learners.tree import TreeLearner
from reweigh.model.model import StopReason
from reweigh.runtime.crew import row_pass
from reweigh.runtime.jit import Array


def _votes(fit: WeakFit, alpha: float, absent: tuple[int, ...]) -> Step:
    """Give alpha for or against each label, and nothing to the classes that the tree lacks."""
    if not absent:
        return plain(alpha * fit.estimate)
    places = [k - before for before, k in enumerate(absent)]
    return plain(alpha * np.insert(fit.estimate, places, 0, axis=1))


class Hamming(Rule):
    """Discrete AdaBoost on pairs of a row and a label, with one tree for all the labels."""

    def __init__(self, problem: Problem[TreeLearner]) -> None:
        self._problem, self._learner = problem, problem.learner
        if problem.target.ndim == 1:  # two classes mirror each other, so one of them will do
            has = problem.target == np.array(problem.present[-len(problem.base) :])[:, None]
        else:
            has = np.ascontiguousarray(problem.target.T)
        # Half of a row's weight goes to the labels that it has, and half to the others.
        n_has, share = has.sum(axis=0), problem.weight / problem.comm.sum(problem.weight.sum())
        half = share / (1 + (n_has > 0) * (n_has < len(has)))
        floor = FLOOR * (problem.weight > 0)
        own, other = (np.maximum(half / n.clip(1), floor) for n in (n_has, len(has) - n_has))
        self._cells = np.where(has, own, -other)  # by label and row
        self._total_alpha = 0.0

    def next_round(self, random: np.random.RandomState) -> Round:
        fit, error = beat_chance(self._attempt, 0.5, self._learner, random)
        smoothing = 0.01 / self._problem.n_rows
        odds = (1 - error + smoothing) / (error + smoothing)
        alpha = self._problem.learning_rate * math.log(odds) / 2
        stop: StopReason | None = None
        if error == 0:
            alpha, stop = alpha + self._total_alpha, "perfect_learner"
        elif error > 0.5 - NEGLIGIBLE:
            alpha, stop = 0.0, "chance_learner"
        self._update(alpha)
        member = Member.of(fit, _votes, alpha=alpha, absent=self._problem.absent)
        return Round([member], alpha, error, stop)

    def replay(self, step: Array) -> None:
        self._error_of(np.delete(step, self._problem.absent, axis=1), np.arange(len(step)))
        self._update(self._problem.reach(step))

    def row_weights(self) -> list[Array]:
        return [np.abs(self._cells).sum(axis=0)]

    def _attempt(self, random: np.random.RandomState) -> tuple[WeakFit, float]:
        fit = self._learner.separate(self._cells, random)
        return fit, self._error_of(fit.estimate, self._learner.groups())

    def _error_of(self, votes: Array, groups: Array) -> float:
        """Note each group's votes on the labels, and give their weighted error."""
        self._votes, self._groups = np.ascontiguousarray(votes.T), groups
        sums = self._problem.sum(_weigh_votes, groups, self._votes, self._cells, shape=(2,))
        self._wrong, self._right = sums.tolist()
        return self._wrong / (self._wrong + self._right)

    def _update(self, alpha: float) -> None:
        self._total_alpha += alpha
        factor = math.exp(max(-2 * alpha, -600))
        total = self._wrong + factor * self._right
        given = self._groups, self._votes, self._cells
        _scale(self._problem.crew, *given, (1 / total, factor / total))


@row_pass
def _weigh_votes(
    start: int, stop: int, sums: Array, groups: Array, votes: Array, cells: Array
) -> None:
    """Weigh the cells that their group's vote gets wrong, and the others."""
    wrong = right = 0.0
    for label in range(len(cells)):
        for row in range(start, stop):
            cell = cells[label, row]
            is_wrong = cell * votes[label, groups[row]] < 0
            wrong += abs(cell) * is_wrong
            right += abs(cell) * (not is_wrong)
    sums[0], sums[1] = wrong, right


@row_pass
def _scale(
    start: int, stop: int, sums: Array, groups: Array, votes: Array, cells: Array, factors: tuple
) -> None:
    of_wrong, of_right = factors
    for label in range(len(cells)):
        for row in range(start, stop):
            cell = cells[label, row]
            factor = of_wrong if cell * votes[label, groups[row]] < 0 else of_right
            size = max(abs(cell) * factor, FLOOR if cell else 0.0)
            cells[label, row] = math.copysign(size, cell)
