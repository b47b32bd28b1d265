"""LogitBoost."""

from functools import partial

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, at_chance, scaled
from reweigh.engine.jit import relaxed_kernel, unsigned
from reweigh.learners.protocol import Member

_LARGEST_RESPONSE = 3.0
_LEAST_RESIDUAL = 1e-15  # where a probability rounds to 0 or 1, its row keeps some weight


class Logit:
    """Newton steps on the log loss, by least squares: a learner for each score in each round.

    With many classes the scores are kept uncentred, which changes no probability.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, n_classes = problem, problem.n_classes
        classes = np.arange(n_classes)[-problem.n_outputs :]
        self._is_class = problem.target == classes[:, None]
        self._scores = np.zeros(self._is_class.shape)
        self._factor = problem.learning_rate * (n_classes - 1) / n_classes

    def play(self, random: np.random.RandomState) -> Round:
        problem, scores = self._problem, self._scores
        odds, totals = self._odds()
        members, errors = [], []
        for k, is_class in enumerate(self._is_class):
            response, weight = np.empty(len(totals)), np.empty(len(totals))
            _respond(is_class, odds[k], totals, problem.weight, response, weight)
            fit = problem.learner.regress(response, weight, random)
            members.append(Member.of(fit, partial(scaled, factor=self._factor, output=k)))
            steps, groups = members[-1].step.value.ravel(), problem.learner.groups()
            errors.append(problem.team.ratio(*_advance(scores[k], steps, groups, is_class, weight)))
        error = float(sum(errors) / len(errors))
        if max(np.abs(member.step.value).max() for member in members) < NEGLIGIBLE * self._factor:
            return at_chance(members, error)
        return Round(members, self._factor, error)

    def replay(self, step: np.ndarray) -> None:
        self._scores += step.T

    def _odds(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the classes' probabilities up to a factor for each row, and that factor."""
        scores = self._scores
        odds = np.minimum(2 * scores, 700) if len(scores) == 1 else scores - scores.max(axis=0)
        np.exp(odds, out=odds)
        return odds, 1 + odds[0] if len(scores) == 1 else odds.sum(axis=0)


@relaxed_kernel
def _respond(
    is_class: np.ndarray,
    odds: np.ndarray,
    totals: np.ndarray,
    given: np.ndarray,
    response: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Fill in the targets and weights of a Newton step."""
    for row in range(len(odds)):
        residual = abs(is_class[row] - odds[row] / totals[row])
        shrinkage = max(1 - residual, 1 / _LARGEST_RESPONSE)
        response[row] = (1.0 if is_class[row] else -1.0) / shrinkage
        weight[row] = given[row] * max(residual, _LEAST_RESIDUAL) * shrinkage


@relaxed_kernel
def _advance(
    scores: np.ndarray,
    steps: np.ndarray,
    groups: np.ndarray,
    is_class: np.ndarray,
    weight: np.ndarray,
) -> tuple[float, float]:
    """Add each group's step to its rows. Weigh those that it moves the wrong way, and all."""
    wrong = total = 0.0
    for row in range(len(scores)):
        scores[row] += steps[unsigned(groups[row])]
    for row in range(len(scores)):
        wrong += weight[row] * ((steps[unsigned(groups[row])] > 0) != is_class[row])
        total += weight[row]
    return wrong, total
