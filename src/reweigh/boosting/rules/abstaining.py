"""SAMME for voters that may abstain. Where none does, it is SAMME itself.

A vote of weight alpha multiplies the rows that it gets right by exp(-alpha (K - 1) / K), and those
that it gets wrong by exp(alpha / K). The others keep their weight.
"""

import math
from functools import partial

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, vote
from reweigh.learners.pool.votes import ABSTAIN
from reweigh.learners.protocol import Learner, Member, Step, WeakFit


def vote_or_abstain(fit: WeakFit, alpha: float) -> Step:
    """Give alpha to the class that is voted for, if any."""
    output, value = vote(fit, alpha)
    return Step(output.clip(0), np.where((fit.votes == ABSTAIN)[:, None], 0.0, value))


class Abstaining:
    """Alpha and the error come from the rows on which the voter speaks."""

    def __init__(self, problem: Problem[Learner]) -> None:
        self._problem, self._total_alpha = problem, 0.0
        self._weights = problem.learner.weigh(problem.target, problem.weight)

    def next_round(self, random: np.random.RandomState) -> Round:
        fit, weight = self._weights.fit(random)
        n_classes, votes = self._problem.n_classes, fit.votes[:, None]
        is_right = votes == np.arange(n_classes)
        is_wrong = (votes != ABSTAIN) & ~is_right
        right, wrong = float(weight[is_right].sum()), float(weight[is_wrong].sum())
        chance = 1 - 1 / n_classes
        error = wrong / (right + wrong) if right + wrong else chance
        if error > chance - NEGLIGIBLE:
            return _round(fit, 0.0, error)._replace(stop="chance_learner")
        if not weight[~is_right].any():  # it must outvote all the earlier rounds together
            return _round(fit, self._total_alpha + 1, error)._replace(stop="perfect_learner")
        smoothing = 0.0 if wrong else 0.5 / self._problem.n_rows  # half a row keeps alpha finite
        odds = (n_classes - 1) * (right + smoothing) / (wrong + smoothing)
        alpha = self._problem.learning_rate * math.log(odds)
        self._total_alpha += alpha
        lead = np.where(is_right, 1.0, np.where(is_wrong, 0.0, 1 / n_classes))
        self._weights.scale(np.exp(-np.minimum(alpha * lead, 600)))
        return _round(fit, alpha, error)

    def replay(self, step: np.ndarray) -> None:
        raise TypeError("A pool is always boosted from the start.")

    def row_weights(self) -> list[np.ndarray]:
        return [self._problem.weight]


def _round(fit: WeakFit, alpha: float, error: float) -> Round:
    return Round([Member.of(fit, partial(vote_or_abstain, alpha=alpha))], alpha, error)
