"""LogitBoost."""

from functools import partial

import numpy as np
from scipy.special import expit, softmax

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, at_chance, scaled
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
        probabilities = expit(2 * scores) if len(scores) == 1 else softmax(scores, axis=0)
        members, errors = [], []
        for k, (is_class, probability) in enumerate(
            zip(self._is_class, probabilities, strict=True)
        ):
            residual = np.abs(is_class - probability)
            size = 1 / np.maximum(1 - residual, 1 / _LARGEST_RESPONSE)
            weight = problem.weight * np.maximum(residual, _LEAST_RESIDUAL) / size
            fit = problem.learner.regress(np.copysign(size, is_class - 0.5), weight, random)
            members.append(Member.of(fit, partial(scaled, factor=self._factor, output=k)))
            step = members[-1].step.value[:, 0][problem.learner.groups()]
            scores[k] += step
            errors.append(problem.share(weight, (step > 0) != is_class))
        error = float(np.mean(errors))
        if max(np.abs(member.step.value).max() for member in members) < NEGLIGIBLE * self._factor:
            return at_chance(members, error)
        return Round(members, self._factor, error)

    def replay(self, step: np.ndarray) -> None:
        self._scores += step.T
