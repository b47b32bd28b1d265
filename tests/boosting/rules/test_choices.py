"""What each algorithm, other learners and resampling are for, and pairings that cannot work."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from reference_rules import ALGORITHMS, CLASSIFIERS, REGRESSORS, booster, scores, trees_of
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import (
    make_classification,
    make_hastie_10_2,
    make_moons,
    make_multilabel_classification,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from reweigh import AdaBoostClassifier, AdaBoostRegressor
from reweigh.boosting.rules.discrete import Margins

WITH_ANY_LEARNER = [name for name in ALGORITHMS if name not in ("mh", "newton")]
BY_CLASS = [name for name in CLASSIFIERS if name not in ("logit", "newton", "mh")]


@pytest.mark.parametrize(
    ("algorithm", "least"), [("SAMME.R", 0.84), ("Gentle", 0.83), ("real", 0.83), ("logit", 0.83)]
)
def test_real_valued_boosting(algorithm, least):
    X, y = make_hastie_10_2(n_samples=2000, random_state=0)
    model = AdaBoostClassifier(algorithm=algorithm).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) >= least


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_the_old_keyword_names_its_replacement(kind):
    with pytest.raises(TypeError, match="now called estimator"):
        kind(base_estimator=None)


def test_many_classes():
    y = np.repeat(np.arange(30), 10)
    X = (y + 0.1 * np.random.RandomState(0).randn(300))[:, None]
    with pytest.warns(UserWarning, match="predicts only . of the 30"):
        AdaBoostClassifier().fit(X, y)
    for options in ({"max_leaf_nodes": 30}, {"algorithm": "gentle"}, {"algorithm": "real"}):
        assert AdaBoostClassifier(**options).fit(X, y).score(X, y) == 1


def long_servedio(n_rows, rng):
    agrees = np.c_[
        rng.permuted(np.tile(np.arange(11) < 5, (n_rows, 1)), axis=1),
        rng.permuted(np.tile(np.arange(10) < 6, (n_rows, 1)), axis=1),
    ]
    agrees[::4], agrees[1::4] = True, np.arange(21) < 11
    y = rng.choice([-1, 1], n_rows)
    return np.where(agrees, 1, -1) * y[:, None], y


def test_robust_boost_finds_a_goal_that_ignores_flipped_labels():
    rng = np.random.default_rng(0)
    X, y = long_servedio(1000, rng)
    noisy = np.where(rng.random(1000) < 0.1, -y, y)
    plain, robust = (
        AdaBoostClassifier(algorithm=name, n_estimators=200).fit(X, noisy)
        for name in ("samme", "robust")
    )
    assert plain.score(X, y) < 0.8 < 0.95 < robust.score(X, y)
    assert robust.stop_reason_ == "goal_reached"
    assert 0.1 < robust.error_goal_ < 0.3


def test_the_search_for_a_goal_plays_few_rounds_and_leaves_few_unused(monkeypatch):
    played, fit = [], Margins.fit
    monkeypatch.setattr(Margins, "fit", lambda *given: played.append(1) or fit(*given))
    X, y = make_classification(3000, 10, n_informative=6, flip_y=0.05, random_state=0)
    model = AdaBoostClassifier(algorithm="robust", n_estimators=100, calibration="train").fit(X, y)
    assert model.stop_reason_ == "goal_reached"
    assert len(model) > 50
    assert len(played) < 300


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_goal_that_is_found_gives_the_same_model_when_it_is_set(n_classes):
    X, y = blobs(400, n_classes)
    found = booster("robust", error_goal="auto", n_estimators=30, calibration="cv").fit(X, y)
    scores = found.decision_function(X).reshape(len(X), -1)
    for k, goal in enumerate(np.atleast_1d(found.error_goal_)):
        given = clone(found).set_params(error_goal=goal).fit(X, y == k if n_classes > 2 else y)
        assert_allclose(scores[:, k], given.decision_function(X), atol=1e-12)
        if n_classes == 2:
            assert_allclose(found.predict_proba(X), given.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_error_goal_out_of_reach_warns(n_classes, monkeypatch):
    monkeypatch.setattr("reweigh.boosting.rules.robust._STALLED", 1e-4)  # to be quick
    X, y = blobs(60, n_classes)
    X = np.c_[X[:, 0] > np.median(X[:, 0]), y == 2]  # the third class does reach it
    with pytest.warns(UserWarning, match="error_goal=0.001"):
        model = booster("robust", error_goal=0.001, n_estimators=300).fit(X, y)
    assert model.stop_reason_ == "stalled"


class Stump(DecisionTreeClassifier):
    """A subclass is not run on the engine."""


class Step(DecisionTreeRegressor):
    pass


@pytest.mark.parametrize("algorithm", ["samme", "gentle", "logit", "mada", "robust", *REGRESSORS])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.filterwarnings("ignore:Boosting stopped after")
def test_scikit_learns_trees_give_the_engines_model(algorithm, n_classes):
    X, y = blobs(300, n_classes)
    weight = np.random.default_rng(0).lognormal(size=300)
    learner = (Step if algorithm in ("logit", *REGRESSORS) else Stump)(max_depth=2)
    ours = booster(algorithm, max_depth=2).fit(X, y, weight)
    theirs = booster(algorithm, estimator=learner).fit(X, y, weight)
    assert type(trees_of(theirs)[0]) is type(learner)
    assert_allclose(scores(theirs, X), scores(ours, X), atol=1e-6)


@pytest.mark.parametrize("algorithm", WITH_ANY_LEARNER)
@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.filterwarnings("ignore:Boosting stopped after")
def test_other_learners_with_and_without_weights(algorithm, resample):
    X, y = make_moons(300, noise=0.2, random_state=0)
    if algorithm in ("logit", *REGRESSORS):
        learner = KNeighborsRegressor(15) if resample else Ridge()
    else:
        learner = KNeighborsClassifier(15) if resample else LogisticRegression()
    y = y if algorithm in REGRESSORS else np.array(["no", "yes"])[y]
    learner = make_pipeline(StandardScaler(), learner)
    model = booster(algorithm, estimator=learner, resample=resample).fit(X[::2], y[::2])
    predicted = pickle.loads(pickle.dumps(model)).predict(X[1::2])
    right = (predicted.round() if algorithm in REGRESSORS else predicted) == y[1::2]
    assert right.mean() >= (0.9 if resample else 0.78)


def test_neighbours_are_boosted_by_resampling():
    X, y = make_moons(300, noise=0.2, random_state=0)
    model = booster("samme", estimator=KNeighborsClassifier(), resample=True, n_estimators=10)
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) >= 0.92


@pytest.mark.parametrize("algorithm", BY_CLASS)
@pytest.mark.filterwarnings("ignore:.*(error_goal|no better than chance)")
def test_a_draw_may_miss_a_rare_class(algorithm):
    X, y = np.arange(40.0)[:, None], np.arange(40) == 39
    for seed in range(5):
        model = booster(algorithm, estimator=LogisticRegression(), resample=True, random_state=seed)
        assert model.fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("algorithm", BY_CLASS)
def test_other_learners_need_not_cope_with_one_weighted_class(algorithm):
    X, y = blobs(60, 3)
    model = booster(algorithm, estimator=LogisticRegression(), resample=True).fit(X, y, y == 1)
    assert_array_equal(model.predict(X), 1)


@pytest.mark.parametrize("algorithm", ["samme", "mh", "mada", "gentle", "logit"])
def test_an_unlucky_draw_does_not_end_boosting(algorithm):
    X, y = blobs(60)
    model = booster(algorithm, resample=True, n_estimators=100)
    assert len(model.fit(X, y)) == 100
    first = scores(model, X)
    assert_array_equal(scores(model.fit(X, y), X), first)
    assert (scores(model.set_params(random_state=1).fit(X, y), X) != first).any()


@pytest.fixture(scope="module")
def rare():
    y = (np.arange(2000) % 40 < 2) * 1
    X = np.random.RandomState(0).randn(2000, 5) + 0.8 * y[:, None]
    return X[::2], y[::2], X[1::2], y[1::2]


def test_balanced_class_weights(rare):
    X, y, X_test, y_test = rare
    model = AdaBoostClassifier(class_weight="balanced").fit(X, y)
    assert (len(model), recall_score(y_test, model.predict(X_test))) == (50, 0.78)
    assert balanced_accuracy_score(y_test, model.predict(X_test)) == pytest.approx(0.817, abs=1e-3)


@pytest.mark.parametrize("algorithm", ["samme", "samme.r", "real", "gentle", "mada"])
def test_rusboost_keeps_its_rounds(rare, algorithm):
    X, y, X_test, y_test = rare
    for seed in range(5):
        model = booster(algorithm, resample="balanced", n_estimators=50, random_state=seed)
        assert len(model.fit(X, y)) == 50
        assert balanced_accuracy_score(y_test, model.predict(X_test)) > 0.7


def test_rusboost_draws_every_class_down_to_the_smallest(monkeypatch):
    X, y = blobs(300, 3)
    y[:150], drawn, fit = 0, [], Stump.fit

    def recorded(learner, X, y, sample_weight=None):
        drawn.append((len(np.unique(X, axis=0)), *np.bincount(y)))
        return fit(learner, X, y, sample_weight)

    monkeypatch.setattr(Stump, "fit", recorded)
    booster("samme", estimator=Stump(max_depth=2), resample="balanced", calibration=None).fit(X, y)
    assert set(drawn) == {tuple(np.bincount(y).min() * np.array([3, 1, 1, 1]))}


@pytest.mark.parametrize("learner", [LogisticRegression(), KNeighborsClassifier(25)], ids=str)
def test_rusboost_over_other_learners(rare, learner):
    X, y, X_test, y_test = rare
    model = booster("samme", estimator=learner, resample="balanced").fit(X, y)
    assert balanced_accuracy_score(y_test, model.predict(X_test)) > 0.7


def test_several_labels_from_any_container_with_early_stopping():
    X, Y = make_multilabel_classification(400, 8, n_classes=3, random_state=0)
    model = booster("mh", n_estimators=40, n_iter_no_change=10)
    expected = model.fit(X, Y).predict_proba(X)
    assert_array_equal(expected > 0.5, model.predict(X))
    assert (model.predict(X) == Y).mean() > 0.75
    for labels in (sparse.csr_array(Y), Y.tolist(), Y == 1):
        assert_array_equal(model.fit(X, labels).predict_proba(X), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("samme", {"estimator": Ridge()}, "needs a classifier"),
        ("robust", {"estimator": DecisionTreeRegressor()}, "needs a classifier"),
        ("real", {"estimator": SVC()}, "predict_proba"),
        ("samme.r", {"estimator": Ridge()}, "predict_proba"),
        ("logit", {"estimator": SVC()}, "needs a regressor"),
        ("logit", {"estimator": KNeighborsRegressor()}, "resample=True"),
        ("residual", {"estimator": SVC()}, "needs a regressor"),
        ("mh", {"estimator": SVC()}, "its own trees"),
        ("mh", {"criterion": "gini"}, "criterion"),
        ("logit", {"criterion": "error"}, "criterion"),
        ("logit", {"resample": "balanced"}, "class_weight='balanced'"),
        ("r2", {"resample": "balanced"}, "resample"),
        ("r2", {"estimator": Ridge(), "max_depth": 2}, "Both estimator and max_depth"),
        ("adaboost", {}, "must be one of 'samme'"),
    ],
)
def test_a_pairing_that_cannot_work_says_why(algorithm, options, message):
    with pytest.raises(ValueError, match=message):
        booster(algorithm, **options).fit(*blobs(50))


@pytest.mark.parametrize(
    ("options", "Y", "message"),
    [
        ({}, np.eye(3), "algorithm='mh'"),
        ({"algorithm": "mh"}, 2 * np.eye(3), "only 0 and 1"),
        ({"algorithm": "mh", "class_weight": "balanced"}, np.eye(3), "several labels"),
    ],
)
def test_several_labels_are_refused_where_they_cannot_work(options, Y, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**options).fit(np.eye(3), Y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_error_goal_that_the_rounds_do_not_reach_warns(n_classes):
    X, y = blobs(100, n_classes)
    with pytest.warns(UserWarning, match="did not reach error_goal=0.01 in 2 rounds"):
        model = booster("robust", error_goal=0.01, n_estimators=2).fit(X, y)
    assert model.stop_reason_ == "n_estimators"


@pytest.mark.parametrize(
    ("algorithm", "resample"), [("robust", False), *((name, True) for name in ALGORITHMS)]
)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("ignore:Boosting stopped after")
def test_cover_counts_the_rows_that_a_tree_was_not_grown_on(algorithm, resample, weighted):
    X, y = blobs(200, 3)
    y = y[np.where(np.arange(200) % 8, np.arange(200), np.arange(200)[::-1])]  # rows to give up on
    weight = np.arange(200) % 4 if weighted else np.ones(200)
    model = booster(algorithm, resample=resample, max_depth=3)
    for tree in trees_of(model.fit(X, y, weight if weighted else None)):
        nodes, reached = tree.tree_, {0: np.ones(200, bool)}
        for node in range(nodes.node_count):
            assert nodes.n_node_samples[node] == weight[reached[node]].sum()
            if nodes.children_left[node] > 0:
                left = X[:, nodes.feature[node]] <= nodes.threshold[node]
                reached[nodes.children_left[node]] = reached[node] & left
                reached[nodes.children_right[node]] = reached[node] & ~left
