"""The regressor: units, stops, best rounds, importances, and agreement with scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference_rules import REGRESSORS, booster
from sklearn import ensemble
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor as Tree
from sklearn.tree import ExtraTreeRegressor

from reweigh import AdaBoostRegressor

each_algorithm = pytest.mark.parametrize("algorithm", REGRESSORS)
may_stop = pytest.mark.filterwarnings("ignore:.*loss reached 0.5")


@each_algorithm
@pytest.mark.parametrize(("unit", "zero"), [(1, 1e9), (1e-9, 0), (-1e90, 0), (1e-120, 0)])
@pytest.mark.parametrize("options", [{}, {"n_iter_no_change": 5}, {"max_leaf_nodes": 9}], ids=str)
def test_units_of_y_change_nothing(algorithm, unit, zero, options):
    X, y = make_friedman1(400, noise=0.5, random_state=0)
    plain, other = (
        booster(algorithm, n_estimators=30, **options).fit(X[::2], target[::2])
        for target in (y, y * unit + zero)
    )
    assert_allclose((other.predict(X[::2]) - zero) / unit, plain.predict(X[::2]), atol=1e-4)
    assert_allclose(other.feature_importances_, plain.feature_importances_, atol=0.02)


def test_a_forced_stop_is_made_known():
    X = np.arange(40.0)[:, None]
    with pytest.warns(UserWarning, match="of 200 rounds.*reached 0.5"):
        model = AdaBoostRegressor(Tree(max_depth=1), n_estimators=200).fit(X, X[:, 0])
    assert model.stop_reason_ == "loss_too_high"
    assert model.n_estimators_ == len(model.estimators_) < 200 == len(model.estimator_weights_)


@may_stop
def test_more_rounds_do_no_harm():
    rng = np.random.RandomState(0)
    X = rng.rand(600, 3)
    y = 5 * X[:, 0] + rng.lognormal(size=600)
    model = AdaBoostRegressor(n_estimators=200).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) >= 0.2
    stages = list(model.staged_score(X[::2], y[::2]))
    assert stages[-1] == max(stages)
    # Sixty held-out rows with a heavy tail are a noisy judge, so take several draws of them.
    model.set_params(n_iter_no_change=20, validation_fraction=0.2)
    fits = (model.set_params(random_state=seed).fit(X[::2], y[::2]) for seed in range(5))
    assert np.mean([fit.score(X[1::2], y[1::2]) for fit in fits]) >= 0.2


@may_stop
@each_algorithm
@pytest.mark.parametrize("learner", [Tree(max_depth=1), Tree(max_depth=1, ccp_alpha=1e-9)])
def test_importances_are_finite(algorithm, learner):
    X, y = np.arange(40.0)[:, None], np.arange(40) % 2 * 1.0
    assert_allclose(booster(algorithm, estimator=learner).fit(X, y).feature_importances_, [1])
    assert_allclose(booster(algorithm, estimator=learner).fit(X * 0, y).feature_importances_, [0])


@may_stop
@each_algorithm
def test_nothing_to_learn_gives_the_mean(algorithm):
    X = np.arange(4.0)[:, None]
    assert_array_equal(booster(algorithm).fit(X, [0.1] * 4).predict(X), 0.1)
    assert_allclose(booster(algorithm).fit(X * 0, [0, 0, 1, 7], [1, 1, 1, 2]).predict(X), 3)
    assert_array_equal(booster(algorithm).fit(X[:1], [5]).predict(X), 5)


@each_algorithm
def test_missing_or_not_is_a_split(algorithm):
    X, y = np.random.RandomState(0).randn(200, 2), np.arange(200) % 2
    X[y == 1, 0] = np.nan
    for table in (X, pd.DataFrame(X).astype("Float64")):
        model = booster(algorithm, max_depth=1).fit(table, y)
        assert (len(model), model.score(table, y), model.stop_reason_) == (1, 1, "perfect_learner")


@pytest.mark.parametrize(
    ("algorithm", "loss"), [("r2", "linear"), ("r2", "square"), ("residual", "linear")]
)
def test_whole_weights_equal_repeated_rows(algorithm, loss):
    X, y = make_friedman1(100, noise=0.5, random_state=0)
    w = np.random.RandomState(0).randint(0, 4, 100)
    model = AdaBoostRegressor(algorithm=algorithm, loss=loss)
    weighted = model.fit(X, np.where(w, y, 1e99), w).predict(X)
    assert_allclose(model.fit(X.repeat(w, 0), y.repeat(w)).predict(X), weighted, atol=1e-9)
    assert_allclose(model.fit(X[w > 0], y[w > 0], w[w > 0]).predict(X), weighted, atol=1e-9)


@each_algorithm
def test_stages_evaluate_each_learner_once(algorithm, monkeypatch):
    X, y = make_friedman1(100, random_state=0)
    model, calls = booster(algorithm, estimator=ExtraTreeRegressor(max_depth=3)).fit(X, y), []
    predict = ExtraTreeRegressor.predict
    monkeypatch.setattr(ExtraTreeRegressor, "predict", lambda *a: calls.append(a) or predict(*a))
    assert len(list(model.staged_predict(X))) == len(calls) == 8


@may_stop
@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize(
    "learner", [ExtraTreeRegressor(max_depth=4), Ridge(), KNeighborsRegressor()], ids=str
)
def test_resampling_agrees_with_scikit_learn_seed_for_seed(learner, loss):
    X, y = make_friedman1(200, noise=0.5, random_state=0)
    weight = np.random.default_rng(0).lognormal(size=200)
    options = {"loss": loss, "n_estimators": 12, "learning_rate": 0.7, "random_state": 3}
    theirs = ensemble.AdaBoostRegressor(learner, **options).fit(X, y, weight)
    resample = not isinstance(learner, KNeighborsRegressor)  # which takes no weights
    ours = AdaBoostRegressor(learner, resample=resample, **options).fit(X, y, weight)
    best, kept = ours.best_iteration_, len(theirs)
    assert len(ours) == kept
    assert_allclose(ours.estimator_errors_[:kept], theirs.estimator_errors_[:kept])
    assert_allclose(ours.estimator_weights_[:best], theirs.estimator_weights_[:best])
    assert_allclose(ours.predict(X), list(theirs.staged_predict(X))[best - 1])


def test_residuals_agree_with_gradient_boosting():
    X, y = make_friedman1(300, noise=0.5, random_state=0)
    X = X.astype(np.float32)
    ours = AdaBoostRegressor(algorithm="residual", learning_rate=0.1).fit(X, y)
    theirs = ensemble.GradientBoostingRegressor(n_estimators=50, random_state=0).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("y", [[0, np.nan], [0, np.inf], [0, 1e200], ["a", "b"], [[0, 1]] * 2, [1]])
def test_bad_targets_are_refused(y):
    with pytest.raises(ValueError, match=r"y|string"):
        AdaBoostRegressor().fit([[0], [1]], y)
