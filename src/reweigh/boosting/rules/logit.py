"""LogitBoost."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, at_chance, scaled
from reweigh.learners.protocol import GeneralLearner, Member
from reweigh.runtime.jit import kernel, relaxed_kernel

_LARGEST_RESPONSE = 3.0
_LEAST_RESIDUAL = 1e-200
_SAFE_LEAD = 100.0  # in log odds: a probability is 1, and the others are far from underflow


class Logit:
    """Newton steps on the log loss, by least squares: a learner for each score in each round.

    With many classes the scores are kept uncentred, which changes no probability.
    """

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, n_classes = problem, len(problem.present)
        classes = problem.present[-len(problem.base) :]
        self._outputs = classes if problem.n_classes > 2 else [0]
        self._is_class = problem.target == np.array(classes)[:, None]
        self._scores = np.zeros(self._is_class.shape)
        self._total_weight = problem.comm.sum(problem.weight.sum())
        self._factor = problem.learning_rate * (n_classes - 1) / n_classes

    def next_round(self, random: np.random.RandomState) -> Round:
        problem, scores = self._problem, self._scores
        members, errors, heaviest = [], [], 0.0
        for k, (response, weight) in enumerate(self._newton_problems()):
            fit = problem.learner.regress(response, weight, random)
            members.append(
                Member.of(fit, partial(scaled, factor=self._factor, output=self._outputs[k]))
            )
            steps, groups = members[-1].step.value.ravel(), problem.learner.groups()
            rises = steps > NEGLIGIBLE * self._factor  # a step of 0 may have either sign
            sums = _advance(scores[k], steps, rises, groups, self._is_class[k], weight)
            wrong, total = problem.comm.sum(sums)
            errors.append(wrong / total)
            heaviest = max(heaviest, total)
        if heaviest < self._total_weight * math.exp(-2 * _SAFE_LEAD):
            self._shorten_leads()
        error = float(sum(errors) / len(errors))
        if max(np.abs(member.step.value).max() for member in members) < NEGLIGIBLE * self._factor:
            return at_chance(members, error)
        return Round(members, self._factor, error)

    def replay(self, step: np.ndarray) -> None:
        self._scores += step.T[self._outputs]
        self._shorten_leads()

    def row_weights(self) -> list[np.ndarray]:
        return [weight for _, weight in self._newton_problems()]

    def _newton_problems(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each score's targets and weights, all from the scores as they stand now."""
        odds, others = self._odds()
        for k, is_class in enumerate(self._is_class):
            response, weight = np.empty(len(others)), np.empty(len(others))
            _respond(is_class, odds[k], others, self._problem.weight, response, weight)
            yield response, weight

    def _shorten_leads(self) -> None:
        """Once every row is surely right, take the same from all their leads.

        That multiplies all the weights alike, and keeps them from underflowing.
        """
        scores, is_class, problem = self._scores, self._is_class, self._problem
        if len(scores) == 1:
            direction = is_class - 0.5
            leads = 4 * direction[0] * scores[0]
        else:
            direction = is_class
            leads = scores.sum(0, where=is_class) - scores.max(0, initial=-np.inf, where=~is_class)
        least = problem.comm.min(leads.min(initial=np.inf, where=problem.weight > 0))
        scores -= direction * max(0.0, least - _SAFE_LEAD)

    def _odds(self) -> tuple[np.ndarray, np.ndarray]:
        """Give each class's odds against a reference class, and the sum of all but that one's."""
        scores = self._scores
        if len(scores) == 1:
            odds = np.minimum(2 * scores, 700)
            return np.exp(odds, out=odds), odds[0]
        odds, (below, n_ones) = scores - scores.max(axis=0), np.zeros((2, scores.shape[1]))
        _sum_apart(np.exp(odds, out=odds), below, n_ones)
        return odds, below + (n_ones - 1)


@kernel
def _sum_apart(odds: np.ndarray, below: np.ndarray, n_ones: np.ndarray) -> None:
    """Sum each row's odds below 1 apart from its ones, beside which they could be rounded away."""
    for k in range(len(odds)):
        for row in range(len(below)):
            below[row] += odds[k, row] if odds[k, row] < 1 else 0.0
            n_ones[row] += odds[k, row] == 1


@kernel
def _respond(
    is_class: np.ndarray,
    odds: np.ndarray,
    others: np.ndarray,
    given: np.ndarray,
    response: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Fill in the targets and weights of a Newton step."""
    for row in range(len(odds)):
        own, rest = odds[row], others[row] if odds[row] == 1 else 1 + (others[row] - odds[row])
        residual = (rest if is_class[row] else own) / (1 + others[row])
        shrinkage = max(1 - residual, 1 / _LARGEST_RESPONSE)
        response[row] = (1.0 if is_class[row] else -1.0) / shrinkage
        weight[row] = given[row] * max(residual, _LEAST_RESIDUAL) * shrinkage


@relaxed_kernel
def _advance(
    scores: np.ndarray,
    steps: np.ndarray,
    rises: np.ndarray,
    groups: np.ndarray,
    is_class: np.ndarray,
    weight: np.ndarray,
) -> tuple[float, float]:
    """Add each group's step to its rows. Weigh those that it moves the wrong way, and all."""
    wrong = total = 0.0
    for row in range(len(scores)):
        scores[row] += steps[groups[row]]
    for row in range(len(scores)):
        wrong += weight[row] * (rises[groups[row]] != is_class[row])
        total += weight[row]
    return wrong, total
