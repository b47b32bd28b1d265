"""Rules whose learners cast one vote: SAMME, which is AdaBoost for two classes, and MadaBoost."""

import math
import sys
from functools import partial

import numpy as np

from reweigh.boosting.rule import (
    NEGLIGIBLE,
    Problem,
    Round,
    beat_chance,
    exponential_factors,
    vote,
    voting_error,
)
from reweigh.learners.protocol import GeneralLearner, Member, WeakFit
from reweigh.runtime.jit import kernel

_LARGEST_EXPONENT = math.log(sys.float_info.max)


class WorseThanRandom(ValueError):
    """The first weak learner errs more often than guessing would."""


class Discrete:
    """What the voting rules share: a vote's weight, and when to stop."""

    def __init__(self, problem: Problem[GeneralLearner], rate: float) -> None:
        self._problem, self._rate = problem, rate
        self._n_classes = len(problem.present)
        self._chance = 1 - 1 / self._n_classes
        self._total_alpha = 0.0

    def _vote(self, fit: WeakFit, error: float) -> Round:
        if error == 0:  # it must outvote all the earlier rounds together
            return _round(fit, self._total_alpha + 1, error)._replace(stop="perfect_learner")
        if error > self._chance - NEGLIGIBLE:
            if not self._total_alpha and error > self._chance + NEGLIGIBLE:
                raise WorseThanRandom(
                    f"The first weak learner is worse than random (its error is {error:.3g}), "
                    "so the ensemble cannot be fitted."
                )
            return _round(fit, 0.0, error)._replace(stop="chance_learner")
        alpha = self._rate * (math.log((1 - error) / error) + math.log(self._n_classes - 1))
        self._total_alpha += alpha
        return _round(fit, alpha, error)


def _round(fit: WeakFit, alpha: float, error: float) -> Round:
    return Round([Member.of(fit, partial(vote, alpha=alpha))], alpha, error)


class Samme(Discrete):
    """Each learner votes with weight alpha, and the rows that it gets wrong gain exp(alpha)."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        super().__init__(problem, problem.learning_rate)
        self._weights = problem.labelled_weights()

    def next_round(self, random: np.random.RandomState) -> Round:
        fit, error = beat_chance(self._attempt, self._chance, self._problem.learner, random)
        played = self._vote(fit, error)
        if played.stop:
            return played
        if played.alpha + math.log(played.error) > _LARGEST_EXPONENT:
            return played._replace(stop="weight_overflow")
        factor = np.empty((len(fit.votes), self._problem.n_classes))
        _fill_factors(fit.votes, math.exp(-played.alpha), factor)
        self._weights.scale(factor)
        return played

    def replay(self, step: np.ndarray) -> None:
        self._total_alpha += self._problem.reach(step)
        rate = 0.5 if step.shape[1] == 1 else 1.0
        self._weights.scale_rows(exponential_factors(step, rate, self._problem.comm))

    def _attempt(self, random: np.random.RandomState) -> tuple[WeakFit, float]:
        fit, class_weight = self._weights.fit(random)
        return fit, voting_error(fit.votes, class_weight)

    def row_weights(self) -> list[np.ndarray]:
        return [self._weights.weight]


@kernel
def _fill_factors(votes: np.ndarray, of_right: float, factor: np.ndarray) -> None:
    for group in range(len(votes)):
        for k in range(factor.shape[1]):
            factor[group, k] = of_right if k == votes[group] else 1.0


class Mada(Discrete):
    """Discrete AdaBoost in which no row's weight rises above its starting weight."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        super().__init__(problem, problem.learning_rate / 2)
        self._sign = 2.0 * problem.target - 1
        self._margin = np.zeros(len(problem.target))
        self._left_out, self._perfect = np.where(problem.weight > 0, 0, np.inf), False

    def next_round(self, random: np.random.RandomState) -> Round:
        if self._perfect:
            return Round([], 0.0, 0.0, "perfect_learner")
        fit, error = beat_chance(self._attempt, self._chance, self._problem.learner, random)
        played = self._vote(fit, error)
        self._margin += played.alpha - 2 * played.alpha * self._wrong
        return played

    def replay(self, step: np.ndarray) -> None:
        gained = self._sign * step[:, 0]
        self._margin += gained
        self._total_alpha += self._problem.reach(step)
        self._perfect |= not self._problem.fraction(self._problem.weight, gained <= 0)

    def row_weights(self) -> list[np.ndarray]:
        if self._perfect:
            return []
        problem = self._problem
        least = problem.comm.min((self._margin + self._left_out).min())
        weight = np.subtract(max(least, 0), self._margin).clip(-400, 0)
        return [np.multiply(np.exp(weight, out=weight), problem.weight, out=weight)]

    def _attempt(self, random: np.random.RandomState) -> tuple[WeakFit, float]:
        problem, (weight,) = self._problem, self.row_weights()
        fit = problem.learner.classify(problem.target, weight, random)
        self._wrong = fit.votes.take(problem.learner.groups()) != problem.target
        return fit, problem.fraction(weight, self._wrong)
