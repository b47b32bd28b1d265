"""10,000 rounds stay finite, and match the NumPy references to the last of them."""

from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import FLOOR
from reference_rules import RULES, Auditor, booster, class_weights, scores

pytestmark = pytest.mark.slow

ROUNDS = 10_000
X = np.random.default_rng(0).normal(size=(40, 2))
each_noise = pytest.mark.parametrize("noise", [0, 1], ids=["separable", "noisy"])


def amounts(noise):
    return X.sum(axis=1) + noise * np.random.default_rng(1).normal(size=len(X))


def spot_checks(model):
    """Hand out a model's stumps as an `Auditor` does, but search exhaustively for only a few."""
    forest, rounds = model._fitted.ensemble.forest, count()

    def audit(*problem):
        root = forest.root[number := next(rounds)]
        if number % 97 == 0 or forest.column[root] < 0:
            return Auditor([model[number]], X)(*problem)
        left = X[:, forest.column[root]] <= forest.threshold[root]
        return [(left, ~left, True), (~left, left, False)]

    return audit


def samme(audit, y, weight, rate):
    votes = total = 0.0
    while True:
        weight = np.maximum(weight / weight.sum(), FLOOR)
        vote = class_weights(audit, "gini", weight, y).argmax(axis=1)
        alpha = rate * np.log(weight[vote == y].sum() / weight[vote != y].sum())
        votes, total = votes + alpha * (2 * vote - 1), total + alpha
        weight = weight * np.exp(alpha * (vote != y))
        yield 2 * votes / total


@each_noise
@pytest.mark.parametrize("algorithm", ["samme", "samme.r", "real", "gentle", "mh", "mada", "logit"])
def test_classifiers(algorithm, noise):
    y = (amounts(noise) > 0) * 1
    model = booster(algorithm, n_estimators=ROUNDS, calibration="train").fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()
    expected = (RULES | {"samme": samme})[algorithm](spot_checks(model), y, np.ones(len(y)), 1.0)
    for _ in range(ROUNDS):
        last = next(expected)
    assert_allclose(scores(model, X), last, rtol=1e-9)


@each_noise
def test_residuals(noise):
    y, rate = amounts(noise), 0.1  # a larger rate leaves nothing but rounding errors to fit
    model = booster("residual", n_estimators=ROUNDS, max_depth=1, learning_rate=rate).fit(X, y)
    expected = RULES["residual"](spot_checks(model), y, np.ones(len(y)), rate)
    for _ in range(ROUNDS):
        last = next(expected)
    assert_allclose(model.predict(X), last, rtol=1e-9)
