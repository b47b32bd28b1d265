"""Shapley values, against the definition: every subset of the columns."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

from reweigh import AdaBoostClassifier, AdaBoostRegressor, load


def mixed_table(n_rows=150, seed=0):
    """Numbers, missing values, categories and a constant, with the numbers that decide y."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    X["kind"], X["same"] = rng.choice(list("pqrst"), n_rows), 1.0
    signal = X.a * X.b + X.c + X.kind.isin(["p", "s"]) + rng.normal(size=n_rows) / 2
    X.loc[rng.random(n_rows) < 0.2, "a"] = np.nan
    X.loc[rng.random(n_rows) < 0.1, "kind"] = None
    return X, signal.to_numpy()


def expected_scores(model, row, known):
    """Follow the row at splits on known columns, and both branches, by cover, at the others."""
    forest = model._fitted.ensemble.forest
    scores = np.array(model._fitted.model.base)
    waiting = [(root, 1.0) for root in forest.root[:-1]]
    while waiting:
        node, share = waiting.pop()
        column, left = forest.column[node], forest.child[node]
        if column < 0:
            scores[forest.output[node] :][: forest.value.shape[1]] += share * forest.value[node]
        elif column not in known:
            waiting += [(n, share * forest.cover[n] / forest.cover[node]) for n in (left, left + 1)]
        else:
            value, goes_left = row[column], forest.missing_left[node]
            if forest.n_levels[node]:
                goes_left ^= value in forest.levels[slice(*forest.level_start[node : node + 2])]
            elif not np.isnan(value):
                goes_left = value <= forest.threshold[node]
            waiting.append((left + (not goes_left), share))
    return model._fitted.decision_values(scores[None])[0]


def brute_force(model, row):
    n = len(row)
    subsets = [frozenset(s) for size in range(n + 1) for s in combinations(range(n), size)]
    worth = {subset: expected_scores(model, row, subset) for subset in subsets}
    values = [
        sum((worth[s | {j}] - worth[s]) / (n * comb(n - 1, len(s))) for s in subsets if j not in s)
        for j in range(n)
    ]
    return np.array([*values, worth[frozenset()]])


def fitted(algorithm, task, depth):
    X, signal = mixed_table()
    y = {
        "numbers": signal,
        "two": signal > 0,
        "three": np.digitize(signal, [-0.5, 1]),
        "labels": np.column_stack([signal > 0, abs(signal) > 1]),
    }[task]
    booster = AdaBoostRegressor if task == "numbers" else AdaBoostClassifier
    model = booster(algorithm=algorithm, n_estimators=4, max_depth=depth, random_state=0)
    return model.fit(X, y, np.random.default_rng(1).uniform(0.5, 3, len(X))), X


CLASSIFIERS = ["samme", "samme.r", "real", "gentle", "logit", "mh", "mada", "robust"]
CASES = [(name, task) for name in CLASSIFIERS for task in ("two", "three")]


@pytest.mark.parametrize("depth", [1, 5])
@pytest.mark.parametrize(("algorithm", "task"), [*CASES, ("mh", "labels"), ("residual", "numbers")])
def test_equal_brute_force_and_add_up(algorithm, task, depth):
    model, X = fitted(algorithm, task, depth)
    X.loc[0, ["a", "kind"]] = np.nan, "unseen"
    X.loc[1, "b"] = np.inf
    values = model.contributions(X)
    score = getattr(model, "decision_function", model.predict)(X)
    assert values.shape == (len(X), 6, *score.shape[1:])
    np.testing.assert_allclose(values.sum(axis=1), score, rtol=0, atol=1e-11)
    assert not values[:, 4].any()
    for row, found in zip(model._encode(X)[:3], values, strict=False):
        np.testing.assert_allclose(found, brute_force(model, row), rtol=0, atol=1e-11)


@pytest.mark.parametrize("depth", [1, 4])
def test_the_base_value_is_the_mean_score_under_the_sample_weights(depth):
    X, signal = mixed_table()
    weight = np.random.default_rng(2).integers(0, 4, len(X))
    model = AdaBoostClassifier(max_depth=depth).fit(X, signal > 0, weight)
    mean = np.average(model.decision_function(X), weights=weight)
    np.testing.assert_allclose(model.contributions(X)[:, -1], mean, atol=1e-12)


def test_a_column_tried_by_hand():
    X, y = np.arange(4.0)[:, None], [0.0, 8, 8, 8]
    model = AdaBoostRegressor(algorithm="residual", n_estimators=1, learning_rate=1.0).fit(X, y)
    np.testing.assert_allclose(model.contributions(X), [[-6, 6], [2, 6], [2, 6], [2, 6]])


def test_very_deep_trees_add_up():
    X, y = np.eye(120), 1.2 ** np.arange(120) / 1e9  # each split peels off one row
    model = AdaBoostRegressor(algorithm="residual", n_estimators=2, max_depth=None).fit(X, y)
    assert model[0].tree_.max_depth > 30
    np.testing.assert_allclose(model.contributions(X).sum(1), model.predict(X), rtol=0, atol=1e-12)


def test_a_large_model_adds_up_whatever_the_storage_threads_and_batch(tmp_path):
    X, y = load_digits(return_X_y=True)
    model = AdaBoostClassifier(max_depth=8, calibration="train", n_jobs=1).fit(X, y)
    X = X[:300]
    values = model.contributions(X)
    np.testing.assert_allclose(values.sum(1), model.decision_function(X), rtol=0, atol=1e-12)
    model.set_params(n_jobs=2).save(tmp_path / "model.json")
    for other in (X, X.astype(np.float32), np.asfortranarray(X), sparse.csc_array(X)):
        np.testing.assert_array_equal(model.contributions(other), values)
    np.testing.assert_array_equal(load(tmp_path / "model.json").contributions(X[7:8]), values[7:8])


def test_iris_adds_up():
    X, y = load_iris(return_X_y=True)
    model = AdaBoostClassifier(random_state=0).fit(X, y)
    assert model.contributions(X).shape == (150, 5, 3)
    assert abs(model.contributions(X).sum(axis=1) - model.decision_function(X)).max() < 1e-9


@pytest.mark.filterwarnings("ignore:The first weak learner")
@pytest.mark.parametrize("y", [[0] * 10, [0, 1] * 5, [0] * 7 + [1] * 3])
def test_without_a_split_all_is_base_value(y):
    X = np.ones((10, 2))
    model = AdaBoostClassifier().fit(X, y)
    assert not model.contributions(X)[:, :2].any()
    np.testing.assert_allclose(model.contributions(X)[:, 2], model.decision_function(X))


def test_refusals_say_what_works():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match=r"weighted median.*algorithm='residual'"):
        AdaBoostRegressor(n_estimators=2).fit(X, y).contributions(X)
    with pytest.raises(ValueError, match=r"own trees.*permutation_importance"):
        AdaBoostClassifier(GaussianNB(), n_estimators=2).fit(X, y).contributions(X)
    with pytest.raises(NotFittedError):
        AdaBoostClassifier().contributions(X)
    with pytest.raises(ValueError, match="expecting 4 features"):
        AdaBoostClassifier().fit(X, y).contributions(X[:, :3])
