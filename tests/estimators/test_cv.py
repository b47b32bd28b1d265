"""The CV estimators, against plain boosters fitted fold by fold."""

import itertools
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from loans import loans
from scipy.sparse import coo_array
from sklearn.datasets import (
    load_iris,
    make_classification,
    make_friedman1,
    make_hastie_10_2,
    make_multilabel_classification,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import reweigh
from reweigh import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    AdaBoostRegressorCV,
)

Classifier = partial(AdaBoostClassifierCV, max_estimators=12, n_jobs=1)
Regressor = partial(AdaBoostRegressorCV, max_estimators=12, n_jobs=1)
STUMPS = {"algorithm": "samme", "max_depth": 1, "learning_rate": 1.0}
FOLDS = KFold(3, shuffle=True, random_state=0)


def noisy(n_rows=150, n_classes=2, seed=0):
    return make_classification(
        n_rows, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=seed
    )


def held_out_rows(X, y, groups=None, **options):
    """Find the folds, by a scorer that notes the frame's index."""
    seen = []

    def scorer(model, X, y):
        seen.append(X.index.to_numpy())
        return 0.0

    model = Classifier(**STUMPS, max_estimators=1, scoring=scorer, **options)
    model.fit(pd.DataFrame(X), y, groups=groups)
    return seen


@pytest.mark.filterwarnings("ignore:.*no better than chance")
@parametrize_with_checks([Classifier(max_estimators=2, cv=2), Regressor(max_estimators=8, cv=2)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("algorithm", "n_classes", "scoring"),
    [
        ("samme", 3, None),
        ("gentle", 2, "roc_auc"),
        ("logit", 3, "f1_macro"),
        ("mh", 3, "balanced_accuracy"),
        ("residual", 0, "neg_mean_absolute_error"),
    ],
)
def test_curves_are_the_scores_of_plain_boosters_on_each_fold(algorithm, n_classes, scoring):
    X, y = noisy(n_classes=n_classes) if n_classes else make_friedman1(150, random_state=0)
    search, plain = (
        (Classifier, AdaBoostClassifier) if n_classes else (Regressor, AdaBoostRegressor)
    )
    weight = np.random.default_rng(0).random(150)
    options = {"algorithm": algorithm, "max_depth": 2, "learning_rate": 0.5, "max_features": 3}
    model = search(**options, cv=FOLDS, scoring=scoring, max_estimators=6).fit(X, y, weight)
    scorer, expected = get_scorer(scoring or "accuracy"), np.empty((3, 6))
    for fold, (train, held) in enumerate(FOLDS.split(X)):
        for at in range(6):
            booster = plain(**options, n_estimators=at + 1, random_state=0)
            booster.fit(X[train], y[train], weight[train])
            expected[fold, at] = scorer(booster, X[held], y[held], sample_weight=weight[held])
    results = model.cv_results_
    assert results["params"] == [options]
    assert results["n_estimators"][0].tolist() == [1, 2, 3, 4, 5, 6]
    np.testing.assert_allclose(results["split_test_scores"][0], expected)
    np.testing.assert_allclose(results["mean_test_score"][0], expected.mean(axis=0))
    assert model.best_score_ == pytest.approx(expected.mean(axis=0)[model.n_estimators_ - 1])
    assert scoring is None or model.best_score_ == pytest.approx(expected.mean(axis=0).max())


def test_it_becomes_the_booster_that_best_params_describe(tmp_path):
    X, y = noisy(n_classes=3)
    model = Classifier().fit(X, y)
    assert model.best_params_.keys() >= {"algorithm", "max_depth", "learning_rate", "n_estimators"}
    assert model.cv_results_["params"][model.best_index_].items() <= model.best_params_.items()
    plain = AdaBoostClassifier(**model.best_params_, random_state=0, n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X), plain.decision_function(X))
    np.testing.assert_array_equal(model.feature_importances_, plain.feature_importances_)
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], plain.predict(X))
    model.notes_ = {"by": "a test"}
    model.save(tmp_path / "model.json")
    loaded, unpickled = reweigh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))
    assert loaded.notes_ == model.notes_
    assert loaded.get_params() == model.best_estimator_.get_params() == plain.get_params()
    assert unpickled.best_params_ == model.best_params_
    for copy in loaded, unpickled, model.best_estimator_, unpickled.best_estimator_:
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    assert model.fit(X, y > 0).best_estimator_.n_classes_ == 2


def test_a_value_is_fixed_and_a_list_is_searched():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = X[:, 0] * X[:, 1] > 0
    model = Classifier(algorithm="REAL", max_depth=np.array([1, 3]), learning_rate=(0.5, 1.0))
    tried = model.fit(X, y).cv_results_["params"]
    assert [tuple(each[k] for k in STUMPS) for each in tried] == [
        ("REAL", depth, rate) for rate in (0.5, 1.0) for depth in (1, 3)
    ]
    assert model.best_params_["max_depth"] == 3
    for name, value in ("learning_rate", 0.37), ("max_depth", None), ("max_leaf_nodes", 5):
        tried = Classifier(**{name: value}, max_estimators=2).fit(X, y).cv_results_["params"]
        assert len(tried) > 1
        assert all(each[name] == value for each in tried)


@pytest.mark.parametrize("algorithm", [*AdaBoostClassifier._algorithms, "r2", "residual"])
def test_every_algorithm_can_be_tuned(algorithm):
    X, y = load_iris(return_X_y=True)
    search = Regressor if algorithm in ("r2", "residual") else Classifier
    model = search(algorithm=algorithm, cv=2, max_estimators=10).fit(X, y)
    assert model.best_params_["algorithm"] == algorithm
    assert model.best_score_ > 0.85
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": DecisionTreeClassifier(max_depth=2)},
        {"estimator": DecisionTreeRegressor(max_depth=2)},
        {"estimator": LogisticRegression(max_iter=500)},
        {"estimator": KNeighborsClassifier(), "resample": True},
        {"resample": "balanced"},
        {"criterion": "entropy"},
    ],
)
def test_the_built_in_list_adapts_to_the_other_options(options):
    X, y = load_iris(return_X_y=True)
    assert Classifier(**options, cv=2, max_estimators=3).fit(X, y).score(X, y) > 0.9


def test_rounds_stop_short_on_noise_and_go_on_while_they_help():
    X, y = make_friedman1(300, noise=5, random_state=0)
    options = {"algorithm": "residual", "max_depth": 4, "learning_rate": 0.5}
    model = Regressor(**options, max_estimators=1000).fit(X, y)
    assert model.n_estimators_ < 10
    assert model.cv_results_["n_estimators"][0][-1] < 100
    X, y = make_hastie_10_2(n_samples=600, random_state=0)
    assert Classifier(**STUMPS, max_estimators=150).fit(X, y).n_estimators_ > 100


def test_a_slow_learning_rate_that_the_user_lists_is_not_dropped_early():
    X, y = make_friedman1(200, noise=3, random_state=0)
    model = Regressor(algorithm="residual", max_depth=3, learning_rate=[1.0, 0.01], cv=2)
    assert model.set_params(max_estimators=400).fit(X, y).best_params_["learning_rate"] == 0.01


def test_a_perfect_tree_in_the_final_fit_does_not_replace_the_ensemble():
    X, y = noisy(70, seed=29)
    options = {"algorithm": "samme", "max_depth": 4, "learning_rate": 1.0}
    plain = AdaBoostClassifier(**options, n_estimators=12).fit(X, y)
    assert (plain.stop_reason_, len(plain)) == ("perfect_learner", 9)
    rising = itertools.count()  # a score by which the last round is best
    model = Classifier(**options, scoring=lambda *_: next(rising)).fit(X, y)
    assert model.cv_results_["n_estimators"][0][-1] == 12
    assert (model.stop_reason_, model.best_params_["n_estimators"]) == ("n_estimators", 8)


def test_the_result_depends_on_neither_threads_nor_global_random_state():
    X, y = noisy(n_classes=3)
    first, second = (Classifier(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    other = Classifier(random_state=np.random.RandomState(0)).fit(X, y)
    assert other.cv_results_["test_loss"][0][-1] != first.cv_results_["test_loss"][0][-1]


def test_regression_ignores_the_units_of_y_and_takes_weights_as_repeats():
    X, y = make_friedman1(120, noise=1, random_state=0)
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = Regressor().fit(X, y, weight)
    repeated = Regressor().fit(X.repeat(weight, axis=0), 1e-120 * y.repeat(weight))
    assert weighted.best_params_ == repeated.best_params_
    assert weighted.best_score_ == pytest.approx(repeated.best_score_)
    np.testing.assert_allclose(weighted.predict(X), 1e120 * repeated.predict(X))


def test_neither_copies_nor_groups_give_random_labels_away():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(100, 4)).repeat(3, axis=0), random.integers(2, size=100).repeat(3)
    near, groups = X + 1e-6 * random.normal(size=X.shape), np.arange(300) // 3
    assert Classifier().fit(near, y).best_score_ > 0.8  # the leak to be avoided
    assert Classifier().fit(X, y).best_score_ < 0.65
    assert Classifier().fit(near, y, groups=groups.astype(str)).best_score_ < 0.65
    assert Classifier(cv=GroupKFold(3)).fit(near, y, groups=groups).best_score_ < 0.65


def test_folds_are_stratified_and_fewer_for_more_rows():
    X, y = noisy(200)
    y = np.arange(200) < 20
    folds = held_out_rows(X, y)
    assert sorted(np.concatenate(folds)) == list(range(200))
    assert [y[rows].sum() for rows in folds] == [4] * 5
    assert len(held_out_rows(X, y, cv=3)) == 3
    assert [round(len(rows), -2) for rows in held_out_rows(*noisy(10_000))] == [2000, 2000]
    assert [*map(len, held_out_rows(*noisy(150_000)))] == [pytest.approx(10_000, rel=0.02)]


def test_a_few_rows_repeated_many_times_are_learned():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]).repeat(25, axis=0)
    model = Classifier().fit(X, X.sum(axis=1) == 1)
    assert model.best_score_ == model.score(X, X.sum(axis=1) == 1) == 1


def test_probabilities_are_honest_where_the_trees_overfit():
    X, y = noisy(2300)
    y[::8] ^= 1
    options = {"algorithm": "samme", "max_depth": 5, "learning_rate": 1.0, "max_estimators": 30}
    held_out, trained = (
        log_loss(y[300:], model.fit(X[:300], y[:300]).predict_proba(X[300:]))
        for model in (Classifier(**options), Classifier(**options, calibration="train"))
    )
    assert held_out < min(0.62, trained - 0.1)


@pytest.mark.parametrize(
    "options", [{}, {"scoring": "neg_log_loss"}, {"class_weight": "balanced", "cv": LeaveOneOut()}]
)
def test_rare_classes_survive(options):
    y = np.array(["b"] * 10 + ["c"] * 10 + ["a"] * 2 + ["z"])
    X = np.unique(y, return_inverse=True)[1][:, None] + np.linspace(0, 0.5, len(y))[:, None]
    model = Classifier(**options, max_estimators=5).fit(X, y)
    assert model.classes_.tolist() == list("abcz")
    assert model.score(X, y) > 0.85
    assert np.isfinite(model.best_score_)


@pytest.mark.parametrize("y", [[0], [0, 1], [0, 0, 1], [0, 1, 2], [1, 1, 1, 1], [0, 0, 1, 1]])
def test_tiny_tables_are_fitted(y):
    X = np.arange(len(y))[:, None]
    assert Classifier().fit(X, y).predict(X).tolist() == y
    assert np.abs(Regressor().fit(X, y).predict(X) - y).max() <= np.ptp(y)


def test_frames_and_sparse_matrices_give_the_same_model_as_arrays():
    X, y = noisy()
    X[::7, 0] = np.nan
    expected = Classifier().fit(X, y).decision_function(X)
    for table in X.tolist(), coo_array(X), pd.DataFrame(X, index=-np.arange(150)), pl.DataFrame(X):
        np.testing.assert_allclose(Classifier().fit(table, y).decision_function(table), expected)
    frame = pl.DataFrame({"letter": list("abcde") * 20, "noise": X[:100, 1]})
    model = Classifier().fit(frame, frame["letter"].is_in(["a", "d"]))
    assert model.best_score_ == 1
    assert model.feature_names_in_.tolist() == ["letter", "noise"]


@pytest.mark.parametrize("scoring", [None, "f1_micro"])
def test_several_labels_are_boosted_by_mh(scoring):
    X, y = make_multilabel_classification(120, 8, n_classes=3, random_state=0)
    model = Classifier(scoring=scoring).fit(X, y)
    assert model.best_params_["algorithm"] == "mh"
    assert (model.predict(X) == y).mean() > 0.75


def test_the_monitor_counts_up_to_its_total():
    calls = []
    Classifier(max_depth=[1, 2]).fit(*noisy(), monitor=lambda *call: calls.append(call))
    done, total = np.transpose(calls)
    assert (np.diff(done) > 0).all()
    assert (done <= total).all()
    assert done[-1] == total[-1]


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"max_depth": []}, None, "max_depth is an empty list"),
        ({"max_depth": [2, 0]}, None, "'max_depth' parameter"),
        ({"algorithm": "r2"}, None, "'algorithm' parameter"),
        ({"scoring": "acuracy"}, None, "'scoring' parameter"),
        ({"cv": 1}, None, "'cv' parameter"),
        ({"cv": []}, None, "no fold"),
        ({"estimator": DecisionTreeClassifier(), "max_depth": 2}, None, "Both estimator and"),
        ({"estimator": KNeighborsClassifier()}, None, "resample=True"),
        ({"scoring": "roc_auc", "cv": [([0, 1, 2, 3, 4, 5], [6])]}, None, "undefined"),
        ({}, [1, 2], "groups has 2"),
        ({}, [1] * 150, "two groups"),
    ],
)
def test_bad_input_is_named(options, groups, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**options).fit(*noisy(), groups=groups)


def test_stumps_need_one_candidate_unless_an_option_rules_it_out():
    X, y = loans(200)
    model = AdaBoostClassifierCV(max_depth=1, max_estimators=5, cv=2)
    assert [each["algorithm"] for each in model.fit(X, y).cv_results_["params"]] == ["logit"]
    assert len(model.set_params(criterion="entropy").fit(X, y).cv_results_["params"]) > 1
