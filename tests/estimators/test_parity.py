"""Changing the import from scikit-learn's to ours changes no answer."""

from inspect import isgenerator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from scipy import sparse
from sklearn import ensemble
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier as Tree
from sklearn.tree import ExtraTreeClassifier

from reweigh import AdaBoostClassifier


def both(X, y, weight=None, estimator=None, **options):
    options = {"n_estimators": 15, "random_state": 0} | options
    kinds = (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    return [kind(estimator, **options).fit(X, y, weight) for kind in kinds]


def assert_agree(ours, theirs, X):
    assert len(ours) == len(theirs)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=0, atol=1e-9)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, rtol=0, atol=1e-9)
    scores = theirs.decision_function(X).astype(float)
    assert_allclose(ours.decision_function(X), scores, atol=1e-9, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize(("weighted", "rate"), [(False, 1), (True, 1), (True, 0.3), (True, 1.5)])
def test_rounds_and_predictions(n_classes, depth, weighted, rate):
    X, y = blobs(800, n_classes)
    weight = np.random.default_rng(0).lognormal(size=len(y)) if weighted else None
    ours, theirs = both(X, y, weight, Tree(max_depth=depth), learning_rate=rate)
    assert_agree(ours, theirs, X)
    if depth == 1:
        assert_agree(ours, theirs, np.random.default_rng(1).uniform(-4, 10, X.shape).astype("f"))
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


TREES = [
    {"max_depth": 1, "criterion": "entropy"},
    {"max_depth": 3, "criterion": "log_loss"},
    {"max_leaf_nodes": 7},
    {"max_leaf_nodes": 6, "max_depth": 3, "criterion": "entropy"},
    {"max_depth": 4, "min_samples_leaf": 25},
    {"max_depth": None, "min_samples_leaf": 0.11},
    {"max_depth": 4, "min_samples_split": 150},
    {"max_depth": 4, "min_samples_split": 0.3},
    {"max_depth": 4, "min_impurity_decrease": 0.004},
    {"max_depth": 4, "min_impurity_decrease": 0.015, "criterion": "entropy"},
]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("options", TREES, ids=str)
def test_tree_options(options, n_classes):
    X, y = blobs(600, n_classes, seed=1)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours, theirs = both(X, y, weight, Tree(**options), n_estimators=8)
    assert_agree(ours, theirs, X)
    assert [tree.get_n_leaves() for tree in ours] == [tree.get_n_leaves() for tree in theirs]
    if options.keys() <= ours.get_params().keys():
        direct = AdaBoostClassifier(n_estimators=8, **options).fit(X, y, weight)
        assert_agree(direct, theirs, X)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_importances_of_deeper_trees(n_classes):
    ours, theirs = both(*blobs(600, n_classes), None, Tree(max_depth=3, min_samples_leaf=20))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_staged_methods(n_classes):
    X, y = blobs(300, n_classes)
    ours, theirs = both(X, y)
    calls = {
        "staged_predict": (X,),
        "staged_decision_function": (X,),
        "staged_score": (X, y, np.arange(len(y))),
    }
    for name, arguments in calls.items():
        stages = getattr(ours, name)(*arguments)
        assert isgenerator(stages)
        assert_allclose(list(stages), list(getattr(theirs, name)(*arguments)), atol=1e-9)
    winners = np.argmax(list(ours.staged_predict_proba(X)), axis=2)
    assert_array_equal(winners, list(theirs.staged_predict(X)))


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
def test_rows_without_weight_give_no_thresholds():
    X, y = blobs()
    ours, theirs = both(X, y, np.random.default_rng(0).random(len(y)) * (np.arange(len(y)) % 3))
    assert [tree.threshold_ for tree in ours] == [tree.tree_.threshold[0] for tree in theirs]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "learner",
    [
        GaussianNB(),
        ExtraTreeClassifier(max_depth=3),
        Tree(max_depth=2, splitter="random"),
        Tree(max_depth=2, class_weight="balanced"),
        Tree(max_depth=2, class_weight={0: 1.3}),
        ensemble.BaggingClassifier(ExtraTreeClassifier(max_depth=2), 2),
    ],
    ids=str,
)
def test_other_learners_agree_seed_for_seed(learner, n_classes):
    X, y = blobs(300, n_classes)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))  # so that no leaf is tied
    ours, theirs = both(X, y, weight, learner, n_estimators=5, random_state=3)
    assert_agree(ours, theirs, X)
    for one, other in zip(ours, theirs, strict=True):
        assert (type(one), repr(one)) == (type(other), repr(other))
    assert not hasattr(learner, "classes_")


def test_defaults_attributes_and_items():
    X, y = blobs(n_classes=3)
    defaults = ensemble.AdaBoostClassifier().get_params()
    assert defaults.items() <= AdaBoostClassifier().get_params().items()
    ours, theirs = both(X, y)
    assert {name for name in dir(theirs) if name[0] != "_"} - set(dir(ours)) <= {"estimator_params"}
    for name in ("classes_", "n_classes_", "n_features_in_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert ours.estimator_.get_params() == theirs.estimator_.get_params()
    assert list(ours) == ours.estimators_
    assert ours[-1] is ours.estimators_[14]
    assert [tree.random_state for tree in ours] == [tree.random_state for tree in theirs]


def test_a_perfect_first_learner_stops_and_pads():
    X, y = [[0], [1], [2]], [0, 0, 1]
    ours, theirs = both(X, y, n_estimators=4, learning_rate=0.5)
    assert_agree(ours, theirs, X)
    assert (ours.n_estimators_, ours.stop_reason_) == (1, "perfect_learner")


def test_a_later_learner_at_chance_is_dropped():
    X, y = np.ones((4, 1)), [0, 0, 0, 1]
    model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    assert_allclose(model.estimator_errors_, [0.25, 1, 1])
    assert (len(model), model.stop_reason_) == (1, "chance_learner")


def test_a_first_learner_worse_than_chance_is_refused():
    with pytest.raises(ValueError, match="worse than random"):
        AdaBoostClassifier(DummyClassifier(strategy="constant", constant=1)).fit(
            np.ones((4, 1)), [0, 0, 0, 1]
        )


def test_one_class():
    X = blobs(10)[0]
    ours, theirs = both(X, np.ones(10))
    assert_agree(ours, theirs, X)
    assert_array_equal(ours.predict_proba(X), np.ones((10, 1)), strict=True)


class Spy(DummyClassifier):
    def fit(self, X, y, sample_weight=None):
        self.seen_ = X
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_array,
        sparse.csc_matrix,
        sparse.coo_array,
        sparse.lil_matrix,
        lambda X: X.astype(np.int16),
        lambda X: X.reshape(-1, 2, 3),
    ],
)
def test_other_learners_are_given_the_same_input(convert):
    X, y = convert(blobs(20)[0]), np.arange(20) < 5
    ours, theirs = (model[0].seen_ for model in both(X, y, None, Spy(), n_estimators=1))
    assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)


def test_importances_need_a_learner_that_has_them():
    model = AdaBoostClassifier(LogisticRegression(), n_estimators=2).fit(*blobs())
    with pytest.raises(AttributeError, match="feature_importances_"):
        _ = model.feature_importances_


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 0},
        {"learning_rate": 0},
        {"learning_rate": np.nan},
        {"estimator": "tree"},
        {"estimator": Tree(), "max_depth": 2},
        {"max_depth": 0},
        {"criterion": "best"},
        {"calibration": "isotonic"},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_bad_options_are_named_at_fit(options):
    model = AdaBoostClassifier(**options)
    with pytest.raises(ValueError, match=next(iter(options))):
        model.fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("weight", [[1, -1], [0, 0], [1, np.nan], [1, np.inf], [1], [[1, 1]] * 2])
def test_bad_weights_are_refused(weight):
    with pytest.raises(ValueError, match="weight"):
        AdaBoostClassifier().fit([[0], [1]], [0, 1], weight)
