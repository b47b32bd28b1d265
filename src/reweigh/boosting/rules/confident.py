"""Rules whose leaves say how sure they are: Real AdaBoost, Gentle AdaBoost and SAMME.R."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from reweigh.boosting.rule import (
    NEGLIGIBLE,
    Problem,
    Round,
    Rule,
    at_chance,
    exponential_factors,
    greatest,
    plain,
    voting_error,
)
from reweigh.learners.protocol import GeneralLearner, Member, Step, StepFunction, WeakFit

# In a tree with two leaves or more for each class, most leaves lack some classes, and smoothing by
# half a row would silence the light ones. Zhu et al. floor the shares at 2e-16, which overshoots.
_LEAST_SHARE = 1e-8


def log_shares(
    fit: WeakFit,
    rate: float,
    smoothing: float = 0.0,
    floor: float = 0.0,
    bonus: float = 0.0,
    absent: Sequence[int] = (),
) -> Step:
    """(K - 1) times the centred logs of the classes' weights; for two, half their log odds.

    `smoothing` is added to each weight, and none counts as less than `floor` of their sum.
    The `absent` classes do not count towards K.
    """
    weight = fit.estimate + smoothing
    if floor:
        total = weight.sum(axis=1, keepdims=True)
        weight = np.maximum(weight / np.where(total > 0, total, 1.0), floor)
    logs = np.log(weight) * rate
    if bonus:
        logs[np.arange(len(logs)), fit.votes] += bonus
    n_classes = logs.shape[1]
    if n_classes <= 2:
        return plain((logs[:, -1:] - logs[:, :1]) / 2)
    centre = (np.delete(logs, absent, axis=1) if absent else logs).mean(axis=1, keepdims=True)
    return plain((n_classes - len(absent) - 1) * (logs - centre))


def mean_sign(fit: WeakFit, rate: float) -> Step:
    """The weighted mean of labels that are -1 or +1."""
    negative, positive = fit.estimate[:, 0], fit.estimate[:, 1]
    total = np.maximum(positive + negative, math.ulp(0))  # a group may have no weight
    return plain((rate * (positive - negative) / total)[:, None])


class Confident(Rule):
    """Steps down the exponential loss: a row's weight is multiplied by exp(-its class's step)."""

    def __init__(self, problem: Problem[GeneralLearner], step_function: StepFunction) -> None:
        self._problem, self._step_function = problem, step_function
        self._weights = problem.labelled_weights()
        self._rate = 1 / (len(problem.present) - 1)
        self._total_reach = 0.0

    def next_round(self, random: np.random.RandomState) -> Round:
        fit, class_weight = self._weights.fit(random)
        return self._decide(fit, voting_error(fit.votes, class_weight))

    def replay(self, step: np.ndarray) -> None:
        self._total_reach += self._problem.reach(step)
        self._weights.scale_rows(exponential_factors(step, self._rate, self._problem.comm))

    def row_weights(self) -> list[np.ndarray]:
        return [self._weights.weight]

    def _decide(self, fit: WeakFit, error: float) -> Round:
        member, rate = Member.of(fit, self._step_function), self._problem.learning_rate
        reach = greatest(abs(member.step.value))
        if reach < NEGLIGIBLE * rate:
            return at_chance([member], error)
        self._total_reach += reach
        self._weights.scale(exponential_factors(member.step.value, self._rate))
        return Round([member], rate, error)


class Gentle(Confident):
    """Gentle AdaBoost: Newton steps."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        super().__init__(problem, partial(mean_sign, rate=problem.learning_rate))


class Real(Confident):
    """Real AdaBoost: the step that is best in each leaf, smoothed by half a row."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        guard: Any = {"smoothing": 0.5 / problem.n_rows}
        if problem.is_monotone:  # smoothing shrinks a light leaf more, which can change the order
            guard = {"floor": 0.5 / (1 + problem.n_rows**0.5)}
        rate, absent = problem.learning_rate, list(problem.absent)
        super().__init__(problem, partial(log_shares, rate=rate, absent=absent, **guard))


class SammeR(Real):
    """Real AdaBoost for any number of classes, which stops at a perfect learner."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        super().__init__(problem)
        self._smoothed: Any = self._step_function

    def _decide(self, fit: WeakFit, error: float) -> Round:
        n_classes, n_leaves = len(self._problem.present), (len(fit.estimate) + 1) // 2
        is_large = n_classes > 2 and n_leaves >= 2 * n_classes
        floored = partial(self._smoothed, smoothing=0.0, floor=_LEAST_SHARE)
        self._step_function = floored if is_large else self._smoothed
        if error:
            return super()._decide(fit, error)
        # The bonus lets a perfect learner outvote all the earlier rounds together.
        members = [Member.of(fit, self._step_function, bonus=2 * self._total_reach)]
        return Round(members, self._problem.learning_rate, error, "perfect_learner")
