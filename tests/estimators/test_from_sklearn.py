"""Converted models, against the scikit-learn models that they came from."""

import pickle

import numpy as np
import pytest
from runtimes import RUNTIMES, on_thresholds
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from reweigh import from_sklearn, load

# scikit-learn divides by weights of zero.
pytestmark = pytest.mark.filterwarnings(r"ignore::RuntimeWarning:sklearn\..*")


def awkward_rows(original, ours, X):
    """Rows on scikit-learn's thresholds, where float32 rounds across them, and on ours."""
    rng, rows = np.random.default_rng(0), [X, on_thresholds(ours, X, 60)]
    for learner in original.estimators_[:10]:
        for node in np.flatnonzero(learner.tree_.feature >= 0)[:5]:
            near = X[rng.integers(len(X), size=41)]
            nudge = 1 + np.linspace(-2e-7, 2e-7, 41)
            near[:, learner.tree_.feature[node]] = learner.tree_.threshold[node] * nudge
            rows.append(near)
    return np.vstack(rows)


def assert_same(original, ours, X):
    np.testing.assert_array_equal(ours.predict(X), original.predict(X))
    for method in {"decision_function", "predict_proba"} & set(dir(original)):
        found, expected = getattr(ours, method)(X), getattr(original, method)(X)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("load_data", "learner"),
    [
        (load_breast_cancer, None),
        (load_breast_cancer, DecisionTreeClassifier(max_leaf_nodes=5, criterion="entropy")),
        (load_breast_cancer, DecisionTreeClassifier()),
        (load_iris, ExtraTreeClassifier(max_depth=2)),
        (load_iris, DecisionTreeClassifier(max_depth=2, class_weight={0: 1, 1: 3, 2: 1})),
        (load_digits, DecisionTreeClassifier(max_depth=4, ccp_alpha=0.001)),
        (load_diabetes, None),
        (load_diabetes, ExtraTreeRegressor(max_depth=6)),
        (load_diabetes, DecisionTreeRegressor(max_depth=2, criterion="absolute_error")),
    ],
)
def test_same_model_before_and_after_saving(load_data, learner, tmp_path):
    X, y = load_data(return_X_y=True)
    booster = AdaBoostRegressor if load_data is load_diabetes else AdaBoostClassifier
    weight = np.random.default_rng(0).integers(0, 3, len(y))
    original = booster(learner, n_estimators=20, learning_rate=0.7, random_state=0)
    ours = from_sklearn(original.fit(X, y, weight))
    ours.save(tmp_path / "model.json")
    rows = awkward_rows(original, ours, X)
    for model in (ours, load(tmp_path / "model.json"), pickle.loads(pickle.dumps(ours))):
        assert_same(original, model, rows)
    assert_same(original, ours, sparse.csr_array(X.astype(np.float32)))
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(original, name), atol=1e-12)
    for stages in zip(ours.staged_predict(X), original.staged_predict(X), strict=True):
        np.testing.assert_array_equal(*stages)
    np.testing.assert_array_equal(ours[-1].predict(rows), original[-1].predict(rows))


def test_rounding_to_float32_is_kept():
    original = AdaBoostClassifier().fit([[0.1], [0.2]], [0, 1])
    on_threshold = [[original[0].tree_.threshold[0]]]
    assert from_sklearn(original).predict(on_threshold) == original.predict(on_threshold) == 1


def test_it_explains_and_exports_with_names_and_text_labels():
    X, y = load_iris(return_X_y=True, as_frame=True)
    original = AdaBoostClassifier(random_state=0).fit(X, y.map(dict(enumerate("abc"))))
    ours = from_sklearn(original)
    assert list(ours.feature_names_in_) == list(X)
    values, scores = ours.contributions(X), original.decision_function(X)
    np.testing.assert_allclose(values.sum(axis=1), scores, atol=1e-12)
    np.testing.assert_allclose(values[0, -1], scores.mean(axis=0), atol=1e-12)
    rows = on_thresholds(ours, X)
    for run in RUNTIMES.values():
        labels, probabilities = run(ours, rows)
        assert labels.tolist() == original.predict(rows).tolist()
        np.testing.assert_allclose(probabilities, original.predict_proba(rows), atol=1e-12)


@pytest.mark.parametrize(
    ("original", "y", "reason"),
    [
        (AdaBoostClassifier(), np.ones(40), "perfect_learner"),
        (AdaBoostClassifier(), np.arange(40) > 9, "perfect_learner"),
        (AdaBoostClassifier(n_estimators=3), np.arange(40) // 10, "n_estimators"),
        (AdaBoostRegressor(DecisionTreeRegressor(max_depth=1)), np.arange(40) % 2, "loss_too_high"),
    ],
)
def test_fits_that_ended_early(original, y, reason):
    X = np.arange(40.0)[:, None]
    ours = from_sklearn(original.set_params(random_state=0).fit(X, y))
    assert ours.stop_reason_ == reason
    assert_same(original, ours, X)


def test_refusals():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(TypeError, match="RandomForestClassifier"):
        from_sklearn(RandomForestClassifier())
    with pytest.raises(NotFittedError):
        from_sklearn(AdaBoostClassifier())
    with pytest.raises(ValueError, match="over GaussianNB"):
        from_sklearn(AdaBoostClassifier(GaussianNB(), n_estimators=2).fit(X, y))
    old = AdaBoostClassifier(n_estimators=2).fit(X, y)
    old.algorithm = "SAMME.R"  # as in a pickle from before scikit-learn 1.6
    with pytest.raises(ValueError, match=r"samme\.r"):
        from_sklearn(old)


@pytest.mark.skipif(
    "categorical_features" not in DecisionTreeClassifier().get_params(),
    reason="needs scikit-learn 1.10",
)
def test_trees_that_split_by_category_are_refused():
    X = np.arange(60.0)[:, None] % 6
    original = AdaBoostClassifier(DecisionTreeClassifier(categorical_features=[0]))
    with pytest.raises(ValueError, match="categorical_features"):
        from_sklearn(original.fit(X, X[:, 0] % 3 == 1))
