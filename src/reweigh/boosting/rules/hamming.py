"""AdaBoost.MH."""

import math
from functools import partial

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, beat_chance, plain
from reweigh.engine.constants import FLOOR
from reweigh.learners.protocol import Member, Step, WeakFit
from reweigh.learners.tree import TreeLearner
from reweigh.learners.weights import normalised
from reweigh.model.model import StopReason
from reweigh.runtime.jit import relaxed_kernel


def _votes(fit: WeakFit, alpha: float, absent: tuple[int, ...]) -> Step:
    """Give alpha for or against each label, and nothing to the classes that the tree lacks."""
    places = [k - before for before, k in enumerate(absent)]
    return plain(alpha * (np.insert(fit.estimate, places, 0, axis=1) if absent else fit.estimate))


class Hamming:
    """Discrete AdaBoost on pairs of a row and a label, with one tree for all the labels."""

    def __init__(self, problem: Problem[TreeLearner]) -> None:
        self._problem, self._learner = problem, problem.learner
        has = problem.target
        if has.ndim == 1:  # two classes mirror each other, so one of them will do
            has = has[:, None] == np.array(problem.present[-len(problem.base) :])
        n_has = has.sum(axis=1, keepdims=True)
        # Half of a row's weight goes to the labels that it has, and half to the others.
        share = 1 / np.where(has, n_has, has.shape[1] - n_has)
        weight = share * (problem.weight[:, None] / share.sum(axis=1, keepdims=True))
        weight = normalised(weight, problem.weight[:, None] > 0, problem.comm)
        self._cells = np.ascontiguousarray(np.where(has, weight, -weight).T)  # by label and row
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
        step_function = partial(_votes, alpha=alpha, absent=self._problem.absent)
        return Round([Member.of(fit, step_function)], alpha, error, stop)

    def replay(self, step: np.ndarray) -> None:
        self._error_of(np.delete(step, self._problem.absent, axis=1), np.arange(len(step)))
        self._update(self._problem.reach(step))

    def row_weights(self) -> list[np.ndarray]:
        return [np.abs(self._cells).sum(axis=0)]

    def _attempt(self, random: np.random.RandomState) -> tuple[WeakFit, float]:
        fit = self._learner.separate(self._cells, random)
        return fit, self._error_of(fit.estimate, self._learner.groups())

    def _error_of(self, votes: np.ndarray, groups: np.ndarray) -> float:
        """Note each group's votes on the labels, and give their weighted error."""
        self._votes, self._groups = np.ascontiguousarray(votes.T), groups
        sums = _weigh_votes(self._cells, self._votes, groups)
        self._wrong, self._right = self._problem.comm.sum(sums)
        return float(self._wrong / (self._wrong + self._right))

    def _update(self, alpha: float) -> None:
        self._total_alpha += alpha
        factor = math.exp(max(-2 * alpha, -600))
        total = self._wrong + factor * self._right
        _scale(self._cells, self._votes, self._groups, 1 / total, factor / total)


@relaxed_kernel
def _weigh_votes(cells: np.ndarray, votes: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    wrong = right = 0.0
    for label in range(len(cells)):
        for row in range(len(groups)):
            cell = cells[label, row]
            is_wrong = cell * votes[label, groups[row]] < 0
            wrong += abs(cell) * is_wrong
            right += abs(cell) * (not is_wrong)
    return wrong, right


@relaxed_kernel
def _scale(
    cells: np.ndarray, votes: np.ndarray, groups: np.ndarray, of_wrong: float, of_right: float
) -> None:
    for label in range(len(cells)):
        for row in range(len(groups)):
            cell = cells[label, row]
            factor = of_wrong if cell * votes[label, groups[row]] < 0 else of_right
            size = max(abs(cell) * factor, FLOOR if cell else 0.0)
            cells[label, row] = math.copysign(size, cell)
