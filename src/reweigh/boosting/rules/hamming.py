"""AdaBoost.MH."""

import math
from functools import partial
from typing import cast

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, beat_chance, scaled
from reweigh.learners.protocol import Fit, Member
from reweigh.learners.tree import TreeLearner
from reweigh.learners.weights import normalised
from reweigh.model.model import StopReason


class Hamming:
    """Discrete AdaBoost on pairs of a row and a label, with one tree for all the labels."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._learner = problem, cast(TreeLearner, problem.learner)
        has = problem.target
        if has.ndim == 1:  # two classes mirror each other, so one of them will do
            has = has[:, None] == np.arange(problem.n_classes)[-problem.n_outputs :]
        n_has = has.sum(axis=1, keepdims=True)
        # Half of a row's weight goes to the labels that it has, and half to the others.
        share = 1 / np.where(has, n_has, has.shape[1] - n_has)
        weight = share * (problem.weight[:, None] / share.sum(axis=1, keepdims=True))
        self._sign, self._active = np.where(has, 1.0, -1.0), problem.weight[:, None] > 0
        self._weight = normalised(weight, self._active, problem.team)
        self._total_alpha = 0.0

    def play(self, random: np.random.RandomState) -> Round:
        fit, error = beat_chance(self._attempt, 0.5, self._learner, random)
        smoothing = 0.01 / self._problem.n_rows
        odds = (1 - error + smoothing) / (error + smoothing)
        alpha = self._problem.learning_rate * math.log(odds) / 2
        stop: StopReason | None = None
        if error == 0:
            alpha, stop = alpha + self._total_alpha, "perfect_learner"
        elif error > 0.5 - NEGLIGIBLE:
            alpha, stop = 0.0, "chance_learner"
        self._update(self._wrong, alpha)
        return Round([Member.of(fit, partial(scaled, factor=alpha))], alpha, error, stop)

    def replay(self, step: np.ndarray) -> None:
        self._update(step * self._sign < 0, self._problem.reach(step))

    def _attempt(self, random: np.random.RandomState) -> tuple[Fit, float]:
        fit = self._learner.separate(self._weight * self._sign, random)
        self._wrong = fit.belief[self._learner.groups()] != self._sign
        return fit, self._problem.share(self._weight, self._wrong)

    def _update(self, wrong: np.ndarray, alpha: float) -> None:
        self._total_alpha += alpha
        factor = np.where(wrong, 1.0, math.exp(max(-2 * alpha, -600)))
        self._weight = normalised(self._weight * factor, self._active, self._problem.team)
