"""The classifier and its trees work with scikit-learn's tools, in threads and in processes."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_model, blobs
from sklearn import config_context, ensemble
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier as Tree
from sklearn.tree import export_graphviz, export_text, plot_tree
from sklearn.utils.estimator_checks import parametrize_with_checks

from reweigh import AdaBoostClassifier


@pytest.mark.filterwarnings("ignore:.*no better than chance")
@parametrize_with_checks(
    [AdaBoostClassifier(), AdaBoostClassifier(max_depth=3), AdaBoostClassifier(Tree(max_depth=3))],
    expected_failed_checks=lambda booster: (
        {"check_class_weight_classifiers": "it sets a tree option beside the estimator"}
        if booster.estimator
        else {}
    ),
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline_finds_what_scikit_learn_finds():
    X, y = blobs(300)
    grid = {
        "adaboostclassifier__estimator__max_depth": [1, 2],
        "adaboostclassifier__n_estimators": [2, 6],
    }
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), kind(Tree(), random_state=0)), grid, cv=2)
        for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    scores = [search.fit(X, y).cv_results_["mean_test_score"] for search in (ours, theirs)]
    assert_allclose(*scores, atol=0.01)  # a new row may lie exactly on a threshold
    assert ours.best_params_ == theirs.best_params_


def test_weights_are_routed_through_a_pipeline():
    X, y = blobs()
    weight = np.arange(len(y)) % 5
    with config_context(enable_metadata_routing=True):
        routed = AdaBoostClassifier().set_fit_request(sample_weight=True)
        make_pipeline(routed).fit(X, y, sample_weight=weight)
    assert_same_model(routed, AdaBoostClassifier().fit(X, y, weight))


def test_a_second_fit_forgets_the_first():
    model = AdaBoostClassifier().fit(*load_iris(return_X_y=True, as_frame=True))
    assert (len(model.estimators_), len(model.estimator_weights_)) == (50, 50)
    model.set_params(n_estimators=3, max_depth=2)
    assert not hasattr(clone(model), "estimators_")
    assert_same_model(model.fit(*blobs()), clone(model).fit(*blobs()))
    assert not hasattr(model, "feature_names_in_")
    assert model.estimator_.max_depth == 2


def test_changing_options_leaves_a_fitted_model_alone():
    X, y = blobs()
    model = AdaBoostClassifier(Tree(max_depth=2)).fit(X, y)
    expected = model.predict_proba(X)
    model.set_params(estimator__max_depth=5, n_estimators=2, learning_rate=0.1)
    assert_array_equal(model.predict_proba(X), expected)
    assert (len(model.estimator_weights_), model[0].max_depth) == (50, 2)


def test_wrong_columns_are_refused():
    X, y = load_iris(return_X_y=True, as_frame=True)
    with pytest.raises(ValueError, match="feature names should match"):
        AdaBoostClassifier().fit(X, y).predict(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="3 features"):
        AdaBoostClassifier().fit(X.to_numpy(), y).predict(X.to_numpy()[:, :3])


@pytest.mark.parametrize("learner", [None, Tree(max_depth=3), LogisticRegression()], ids=str)
def test_copies_predict_bit_for_bit(learner, tmp_path):
    X, y = blobs(n_classes=3)
    model = AdaBoostClassifier(learner, n_estimators=5).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), mapped):
        assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
        assert_array_equal(twin[1].predict(X), model[1].predict(X))


@pytest.fixture(scope="module")
def threaded():
    """A model, a table large enough that it uses threads, and its answer."""
    X, y = blobs(20_000)
    model = AdaBoostClassifier(n_estimators=10, max_depth=3, n_jobs=2)
    return model, X, y, clone(model).fit(X, y).predict_proba(X)


def test_several_threads_at_once(threaded):
    model, X, y, expected = threaded
    shared = clone(model).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        fits = [pool.submit(clone(model).fit, X, y) for _ in range(4)]
        answers = [pool.submit(shared.predict_proba, X) for _ in range(8)]
    for fit in fits:
        assert_array_equal(fit.result().predict_proba(X), expected)
    for answer in answers:
        assert_array_equal(answer.result(), expected)


def test_joblib_workers(threaded):
    model, X, y, expected = threaded
    with joblib.parallel_config("loky", idle_worker_timeout=1):
        workers = joblib.Parallel(2, max_nbytes=1)  # the arrays arrive memory-mapped
        fits = workers(joblib.delayed(clone(model).fit)(X, y) for _ in range(2))
    for fit in fits:
        assert_array_equal(fit.predict_proba(X), expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_after_a_threaded_fit(threaded):
    model, X, y, expected = threaded
    with multiprocessing.get_context("fork").Pool(1) as pool:
        fit = pool.apply_async(clone(model).fit, (X, y)).get(timeout=120)
    assert_array_equal(fit.predict_proba(X), expected)


@pytest.fixture(scope="module")
def trees():
    """Our second tree, and scikit-learn's."""
    X, y = blobs(500, 3)
    labels, learner = np.array(list("abc"))[y], Tree(max_leaf_nodes=5, min_samples_leaf=30)
    kinds = (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    return X, *(kind(learner, n_estimators=2, random_state=0).fit(X, labels)[1] for kind in kinds)


def test_items_answer_as_scikit_learns_do(trees):
    X, ours, theirs = trees
    for tree in (ours, pickle.loads(pickle.dumps(ours))):
        assert_array_equal(tree.predict(X), theirs.predict(X))
        assert_array_equal(tree.apply(X), theirs.apply(X))
        assert_array_equal(tree.decision_path(X).toarray(), theirs.decision_path(X).toarray())
        assert_allclose(tree.predict_proba(X), theirs.predict_proba(X))
        assert_allclose(tree.feature_importances_, theirs.feature_importances_)
        assert tree.get_depth() == theirs.get_depth()
        for name in ("threshold", "impurity", "value", "n_node_samples", "weighted_n_node_samples"):
            assert_allclose(getattr(tree.tree_, name), getattr(theirs.tree_, name))


@pytest.mark.parametrize("export", [export_text, export_graphviz])
def test_items_export_as_scikit_learns_do(trees, export):
    _, ours, theirs = trees
    assert export(ours) == export(theirs)


def test_items_are_drawn_as_scikit_learns_are(trees):
    figure = pytest.importorskip("matplotlib.figure")
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    def labels(tree):
        axes = FigureCanvasAgg(figure.Figure()).figure.subplots()
        return [box.get_text() for box in plot_tree(tree, ax=axes, filled=True)]

    assert labels(trees[1]) == labels(trees[2])


@pytest.mark.parametrize("criterion", ["gini", "error"])
def test_a_stump_is_its_column_threshold_polarity_and_alpha(criterion):
    X, y = blobs()
    model = AdaBoostClassifier(criterion=criterion).fit(X, 2 * y - 1)
    assert_array_equal([stump.alpha_ for stump in model], model.estimator_weights_)
    for stump in (stump for stump in model if stump.polarity_):
        side = np.where(X[:, stump.column_] > stump.threshold_, 1, -1)
        assert_array_equal(stump.predict(X), stump.polarity_ * side)
    assert {-1, 1} <= {stump.polarity_ for stump in model}
