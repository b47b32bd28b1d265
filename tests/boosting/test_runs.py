"""Rounds that are fitted in one kernel are those that Python fits one by one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import blobs
from reference_rules import REGRESSORS, booster

from reweigh.learners.tree import TreeLearner

pytestmark = pytest.mark.filterwarnings("ignore:.*(no better than chance|overshoots|infinite)")


def tables():
    random = np.random.default_rng(0)
    X, y = blobs(300, 3)
    levels = np.c_[X, random.integers(9, size=300)]
    levels[::11, 0] = np.nan
    long, two = blobs(5000, 2)
    yield "three classes", X, y, None, {}
    yield "weights", X, y, random.integers(3, size=300), {"max_depth": 3, "max_features": 2}
    yield "levels", levels, y > 0, None, {"max_leaf_nodes": 6, "categorical_features": [X.shape[1]]}
    yield "blocks", long, two, None, {"max_bins": 40, "n_jobs": 2}
    yield "perfect", X, X[:, 0] * X[:, 1] > 0, None, {"max_depth": 5}
    yield "separable", X, X[:, 0] > 0, None, {"n_estimators": 400}
    yield "chance", np.array([[0.0], [0], [1], [1], [1]]), np.array([0, 1, 0, 1, 1]), None, {}
    yield "diverging", X, y, None, {"learning_rate": 50.0, "n_estimators": 100}


@pytest.mark.parametrize("algorithm", ["samme", "logit", "residual"])
@pytest.mark.parametrize("table", list(tables()), ids=lambda table: table[0])
def test_a_run_gives_the_same_model(algorithm, table, monkeypatch):
    _, X, y, weight, options = table
    y, runs, run = y * 1.0 if algorithm in REGRESSORS else y, [], TreeLearner.run
    monkeypatch.setattr(TreeLearner, "run", lambda *given: runs.append(1) or run(*given))
    states = [np.random.RandomState(0) for _ in range(2)]
    at_once, singly = (
        booster(algorithm, **{"n_estimators": 30, "random_state": state} | options)
        for state in states
    )
    at_once.fit(X, y, weight)
    assert runs
    singly.fit(X, y, weight, monitor=lambda *_: None)
    assert at_once._fitted.model == singly._fitted.model
    for name, values in vars(singly._fitted.ensemble.forest).items():
        assert_array_equal(getattr(at_once._fitted.ensemble.forest, name), values, name)
    assert states[0].rand() == states[1].rand()
