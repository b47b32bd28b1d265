"""The rounds themselves: a worked example, and the cases where AdaBoost usually goes wrong."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, summed_votes
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, make_hastie_10_2, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier as Tree

from reweigh import AdaBoostClassifier

PATIENTS = pd.DataFrame(
    {
        "chest pain": list("YNYYNNYY"),
        "blocked arteries": list("YYNYYYNY"),
        "weight": [205, 180, 210, 167, 156, 125, 168, 172],
    }
)
ILL = list("YYYYNNNN")
XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


class RecordingTree(Tree):
    """A subclass, so it is fitted as any other learner is."""

    n_predictions = 0

    def fit(self, X, y, sample_weight=None):
        self.weight_ = sample_weight
        return super().fit(X, y, sample_weight)

    def predict(self, X):
        self.n_predictions += 1
        return super().predict(X)


either_learner = pytest.mark.parametrize("learner", [Tree, RecordingTree])


@pytest.mark.parametrize(
    ("column", "gini"), [("chest pain", 7 / 15), ("blocked arteries", 0.5), ("weight", 0.2)]
)
@pytest.mark.filterwarnings("ignore:.*no better than chance")
def test_worked_example_gini_of_each_column(column, gini):
    nodes = AdaBoostClassifier().fit(PATIENTS[[column]], ILL)[0].tree_
    children = np.average(nodes.impurity[1:], weights=nodes.weighted_n_node_samples[1:])
    assert children == pytest.approx(gini)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "error"])
def test_worked_example_first_round(criterion):
    model = AdaBoostClassifier(criterion=criterion).fit(PATIENTS, ILL)
    stump = model[0]
    assert (stump.column_, stump.threshold_, stump.polarity_) == (2, 176, 1)
    assert model.estimator_errors_[0] == pytest.approx(1 / 8)
    assert stump.alpha_ / 2 == pytest.approx(0.97, abs=0.005)
    assert str(stump) == "weight <= 176 or missing: N\nweight > 176: Y"


def test_worked_example_weights_after_the_first_round():
    expected = np.where(np.arange(8) == 3, 1 / 2, 1 / 14)
    numbers = np.c_[PATIENTS.iloc[:, :2] == "Y", PATIENTS["weight"]]
    recorded = AdaBoostClassifier(RecordingTree(max_depth=1)).fit(numbers, ILL)[1].weight_
    assert_allclose(recorded / 8, expected)
    second = AdaBoostClassifier().fit(PATIENTS, ILL)[1]
    in_leaves = np.bincount(second.apply(PATIENTS), expected)
    assert_allclose(second.tree_.weighted_n_node_samples[1:], in_leaves[1:])


@pytest.mark.parametrize("options", [{}, {"criterion": "error"}, {"max_depth": 3}], ids=str)
def test_exponential_loss_is_the_product_of_the_normalisers(options):
    X, y = blobs()
    model = AdaBoostClassifier(n_estimators=40, **options).fit(X, y)
    margin = np.diff(summed_votes(model, X))[:, 0] / 2 * (2 * y - 1)
    errors = model.estimator_errors_
    assert np.exp(-margin).mean() == pytest.approx(np.prod(2 * np.sqrt(errors * (1 - errors))))


STEPS = np.arange(60)


@pytest.mark.parametrize(
    "column",
    [
        1.7e9 + STEPS,
        1e-9 * STEPS,
        1e39 * STEPS,
        5e-324 * STEPS,
        1.7e308 + 1e305 * STEPS,
        1 + 2.0**-52 * STEPS,
        (1 + 2.0**-23 * STEPS).astype(np.float32),
        (2**24 + STEPS).astype(np.int32),
        2**62 + STEPS,
        pd.date_range("2025-01-01", periods=60, freq="s"),
        pd.date_range("2025-01-01", periods=60, freq="ns"),
    ],
)
def test_values_keep_their_precision(column):
    for X in (np.asarray(column)[:, None], pd.DataFrame({"x": column})):
        for y in (STEPS >= 25, STEPS >= 26):
            model = AdaBoostClassifier().fit(X, y)
            assert (len(model), model.score(X, y)) == (1, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_value_equal_to_the_threshold_goes_left(dtype, depth):
    X = np.array([[0.1], [0.2], [0.3]], dtype)[: depth + 1]
    model = AdaBoostClassifier(max_depth=depth).fit(X, np.arange(depth + 1))
    threshold = model[0].threshold_
    assert_array_equal(model.predict([[threshold], [math.nextafter(threshold, 1)]]), [0, 1])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"c": pd.Categorical(list("abcd") * 10)}),
        pl.DataFrame({"c": list("abcd") * 10}, {"c": pl.Categorical}),
    ],
)
def test_a_categorical_column_needs_one_stump(frame):
    model = AdaBoostClassifier().fit(frame, [True, False] * 20)
    assert (len(model), model.score(frame, [True, False] * 20)) == (1, 1)


@either_learner
def test_importances_sum_to_one_though_some_trees_have_no_split(learner):
    tree = learner(max_depth=1, min_impurity_decrease=0.05)
    model = AdaBoostClassifier(tree, random_state=0).fit(*load_breast_cancer(return_X_y=True))
    assert any(each.tree_.node_count == 1 for each in model)
    assert model.feature_importances_.min() >= 0
    assert model.feature_importances_.sum() == pytest.approx(1)


@either_learner
@pytest.mark.filterwarnings("ignore:.*no better than chance")
@pytest.mark.parametrize(("X", "y"), [XOR, (np.ones((3, 2)), [0, 0, 1]), (XOR[0], [1] * 4)])
def test_importances_are_zero_when_no_split_gains(X, y, learner):
    model = AdaBoostClassifier(learner(max_depth=1)).fit(X, y)
    assert_array_equal(model.feature_importances_, [0, 0])


@either_learner
@pytest.mark.parametrize("rate", [2, 2.5, 3, 23, 1e6, 1e200, 1e308])
def test_a_large_learning_rate_warns_and_stays_finite(rate, learner):
    X, y = make_hastie_10_2(n_samples=400, random_state=0)
    with pytest.warns(UserWarning, match="learning_rate"):
        model = AdaBoostClassifier(learner(max_depth=1), learning_rate=rate, n_estimators=20).fit(
            X, y
        )
    for each in (model, pickle.loads(pickle.dumps(model))):
        outputs = [each.decision_function(X), each.predict_proba(X), each.feature_importances_]
        assert all(np.isfinite(output).all() for output in [*outputs, each.estimator_weights_])


def test_overflowing_weights_are_reported_in_scikit_learns_words():
    with pytest.warns(UserWarning, match="learning_rate") as caught:
        AdaBoostClassifier(n_estimators=30, learning_rate=23).fit(*load_iris(return_X_y=True))
    assert any("Sample weights have reached infinite values" in str(w.message) for w in caught)


@either_learner
@pytest.mark.parametrize("rate", [0.5, 1, 1.5])
def test_a_perfect_later_learner_is_not_outvoted(rate, learner):
    X = np.random.RandomState(7).rand(30, 2)
    y = (X[:, 0] > 0.5) ^ (X[:, 1] > 0.5)
    model = AdaBoostClassifier(learner(max_depth=3), learning_rate=rate, random_state=0).fit(X, y)
    assert len(model) > 1
    assert (model.stop_reason_, model.score(X, y)) == ("perfect_learner", 1)
    assert np.isfinite(model.estimator_weights_).all()


@either_learner
@pytest.mark.parametrize(
    ("X", "y", "weight"),
    [
        (np.ones((10, 2)), [0, 1] * 5, None),
        (*XOR, None),
        ([[0], [0], [1], [1]], [0, 1, 0, 1], None),
        (np.ones((21, 1)), list(range(7)) * 3, None),
        (np.ones((3, 1)), [0, 0, 1], [0.1, 0.2, 0.3]),
        (np.full((4, 1), np.nan), [0, 1] * 2, None),
    ],
)
def test_a_learner_at_chance_warns_and_gives_the_prior(X, y, weight, learner):
    with pytest.warns(UserWarning, match="deeper"):
        model = AdaBoostClassifier(learner(max_depth=1)).fit(X, y, weight)
    assert_allclose(model.predict_proba(X), 1 / len(set(y)))
    assert_array_equal(model.predict(X), 0)
    assert_allclose(model.decision_function(X), 0, atol=1e-12)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_depth_two_solves_exclusive_or(criterion):
    assert AdaBoostClassifier(max_depth=2, criterion=criterion).fit(*XOR).score(*XOR) == 1


@pytest.mark.parametrize("learner", [SVC(), make_pipeline(StandardScaler(), LogisticRegression())])
def test_regularised_learners_keep_their_strength(learner):
    X, y = make_moons(300, noise=0.2, random_state=0)
    model = AdaBoostClassifier(learner, n_estimators=10, random_state=0).fit(X[::2], y[::2])
    alone = clone(learner).fit(X[::2], y[::2])
    assert_allclose(model[0].decision_function(X), alone.decision_function(X), atol=1e-6)
    assert model.score(X[1::2], y[1::2]) >= alone.score(X[1::2], y[1::2]) - 0.02


@pytest.mark.parametrize("routing", [False, True])
def test_the_last_step_of_a_pipeline_gets_weights_of_mean_one(routing):
    X, y = blobs(100)
    weight = np.arange(1.0, 101)
    learner = make_pipeline(StandardScaler(), make_pipeline(RecordingTree(max_depth=1)))
    with config_context(enable_metadata_routing=routing):
        model = AdaBoostClassifier(learner, n_estimators=3).fit(X, y, sample_weight=weight)
    assert_allclose(model[0][-1][-1].weight_, weight / weight.mean())
    assert_allclose([each[-1][-1].weight_.mean() for each in model], 1)


def test_a_learner_without_weights_is_refused_by_name():
    with pytest.raises(ValueError, match="KNeighborsClassifier doesn't support sample_weight"):
        AdaBoostClassifier(KNeighborsClassifier()).fit(*blobs())


METHODS = ["predict", "predict_proba", "decision_function"]


@either_learner
@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize(
    ("X", "y"), [(blobs(10)[0], np.ones(10)), load_iris(return_X_y=True, as_frame=True), blobs()]
)
def test_the_last_stage_equals_the_plain_method(X, y, depth, learner):
    model = AdaBoostClassifier(learner(max_depth=depth), n_estimators=10).fit(X, y)
    for name in METHODS:
        stages = list(getattr(model, f"staged_{name}")(X))
        assert len(stages) == len(model)
        assert_allclose(stages[-1], getattr(model, name)(X), atol=1e-12, strict=True)
    assert list(model.staged_score(X, y))[-1] == model.score(X, y)


@pytest.mark.parametrize("name", [*METHODS, "predict_log_proba", *(f"staged_{m}" for m in METHODS)])
def test_unfitted_methods_say_so(name):
    with pytest.raises(NotFittedError):
        list(getattr(AdaBoostClassifier(), name)([[0]]))


@pytest.mark.parametrize("name", ["feature_importances_", "estimators_", "estimator_weights_"])
def test_unfitted_attributes_say_so(name):
    with pytest.raises(NotFittedError):
        getattr(AdaBoostClassifier(), name)


def test_a_thousand_stumps_predict_as_their_votes_do_and_pickle_small():
    X, y = load_iris(return_X_y=True)
    model = AdaBoostClassifier(n_estimators=1000).fit(X, y)
    assert_array_equal(model.predict(X), summed_votes(model, X).argmax(axis=1))
    theirs = sklearn.ensemble.AdaBoostClassifier(n_estimators=1000).fit(X, y)
    assert len(pickle.dumps(model)) < 0.6 * len(pickle.dumps(theirs))


def test_stages_evaluate_each_learner_once():
    X, y = blobs()
    model = AdaBoostClassifier(RecordingTree(max_depth=1), n_estimators=5).fit(X, y)
    before = [each.n_predictions for each in model]
    list(model.staged_predict_proba(X))
    assert [each.n_predictions - 1 for each in model] == before


@either_learner
@pytest.mark.parametrize(
    "classes",
    [
        np.array([-1, 1]),
        np.array([1, 2], np.uint8),
        np.array([False, True]),
        np.array([-3.0, 0.0, 8.0]),
        np.array([2**62, 2**62 + 1]),
        np.array(["", "ham", "späm"]),
        np.array(["10", "9"], object),
    ],
    ids=str,
)
def test_labels_of_any_type(classes, learner):
    X, y = blobs(100, len(classes))
    model = AdaBoostClassifier(learner(max_depth=1), n_estimators=5, random_state=0)
    expected = classes[clone(model).fit(X, y).predict(X)]
    model.fit(X, classes[y])
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.classes_, classes, strict=True)
        assert_array_equal(each.predict(X), expected, strict=True)
    accuracies = [np.mean(stage == classes[y]) for stage in model.staged_predict(X)]
    for truth in (classes[y], classes[y].tolist(), classes[y][:, None], pd.Series(classes[y])):
        assert list(model.staged_score(X, truth)) == accuracies


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_without_weight_is_never_predicted(n_classes):
    X, y = blobs(100, n_classes)
    model = AdaBoostClassifier().fit(X, y, y > 0)
    assert_array_equal(model.classes_, range(n_classes))
    assert model.predict(X).min() == 1
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
