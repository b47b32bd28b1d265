"""Probabilities are the softmax of the votes, at a scale and with intercepts that suit new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_model, best_scale_loss, blobs, summed_votes
from scipy.special import softmax
from sklearn import datasets
from sklearn.metrics import log_loss
from sklearn.tree import ExtraTreeClassifier

from reweigh import AdaBoostClassifier


def halves(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return X[::2], y[::2], X[1::2], y[1::2]


def noisy(n_rows, n_classes, noise, seed=0):
    X, y = datasets.make_classification(
        n_rows + 3000, 10, n_informative=5, n_classes=n_classes, flip_y=noise, random_state=seed
    )
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def assert_near_the_best_scale(data, **options):
    X, y, X_new, y_new = data
    model = AdaBoostClassifier(random_state=0, **options).fit(X, y)
    best = best_scale_loss(summed_votes(model, X_new), y_new)
    assert log_loss(y_new, model.predict_proba(X_new)) <= max(1.15 * best, best + 0.04)


@pytest.mark.parametrize(("name", "most"), [("digits", 1.0), ("breast_cancer", 0.22)])
def test_default_probabilities_are_neither_flat_nor_capped(name, most):
    X, y, X_new, y_new = halves(name)
    assert log_loss(y_new, AdaBoostClassifier().fit(X, y).predict_proba(X_new)) <= most


@pytest.mark.parametrize("options", [{}, {"n_estimators": 300}, {"max_depth": 3}], ids=str)
@pytest.mark.parametrize("name", ["breast_cancer", "digits", "wine", "iris"])
def test_real_sets(name, options, request):
    if (name, options) == ("wine", {"n_estimators": 300}):
        reason = "no fold of the 89 training rows shows the confident errors of the other half"
        request.applymarker(pytest.mark.xfail(strict=True, reason=reason))
    assert_near_the_best_scale(halves(name), **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("n_rows", "n_classes", "noise", "options"),
    [
        (100, 2, 0.1, {}),
        (150, 2, 0.2, {"n_estimators": 300}),
        (300, 3, 0.2, {"max_depth": 4}),
        (1000, 2, 0.0, {"max_depth": 3}),
        (1000, 2, 0.2, {"learning_rate": 0.05}),
        (1000, 2, 0.3, {"max_depth": None}),
        (3000, 4, 0.2, {"max_depth": 6, "n_estimators": 30}),
        (6000, 2, 0.2, {"max_depth": 10, "n_estimators": 20}),
        (400, 2, 0.2, {"estimator": ExtraTreeClassifier(max_depth=8), "n_estimators": 15}),
    ],
    ids=str,
)
def test_small_sets_and_deep_trees_over_noisy_labels(n_rows, n_classes, noise, options, seed):
    assert_near_the_best_scale(noisy(n_rows, n_classes, noise, seed), **options)


@pytest.mark.parametrize("counts", [[7, 3], [30, 70], [990, 10], [60, 30, 10]], ids=str)
def test_constant_columns_give_the_class_shares(counts):
    y = np.repeat(np.arange(len(counts)), counts)
    model = AdaBoostClassifier().fit(np.ones((len(y), 2)), y)
    assert_allclose(model.predict_proba([[1, 1]])[0], np.divide(counts, len(y)), atol=0.05)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("calibration", ["auto", "train", "cv", None])
def test_calibration_changes_the_link_and_nothing_else(calibration, n_classes):
    X, y = blobs(200, n_classes)
    model = AdaBoostClassifier(calibration=calibration).fit(X, y)
    assert_same_model(model, AdaBoostClassifier(calibration=None).fit(X, y))
    votes, proba = summed_votes(model, X), model.predict_proba(X)
    link = model._fitted.model
    intercepts = np.append(np.zeros(n_classes), link.probability_intercepts)[-n_classes:]
    expected = softmax(link.probability_scale * votes + intercepts, axis=1)
    agree = expected.argmax(axis=1) == model.predict(X)
    assert agree.mean() > 0.9
    assert_allclose(proba[agree], expected[agree])
    assert calibration or (link.probability_scale, link.probability_intercepts) == (1, [])
    assert_allclose(model.predict_log_proba(X), np.log(proba), atol=1e-12)
    assert_array_equal(proba.argmax(axis=1), model.predict(X))


def test_held_out_rows_temper_an_overfitted_model():
    X, y, X_new, y_new = noisy(300, 2, 0.3)
    train, cv = (AdaBoostClassifier(max_depth=4, calibration=c).fit(X, y) for c in ("train", "cv"))
    assert log_loss(y, train.predict_proba(X)) < log_loss(y, cv.predict_proba(X))
    assert log_loss(y_new, cv.predict_proba(X_new)) < log_loss(y_new, train.predict_proba(X_new))


@pytest.mark.parametrize("calibration", ["auto", "train", "cv"])
@pytest.mark.parametrize("y", [[0, 1], [0, 0, 1], [0, 1, 2], [0, 0, 1, 1], [0] * 20 + [1, 2]])
def test_too_few_rows_for_folds(y, calibration):
    X = np.arange(len(y))[:, None]
    proba = AdaBoostClassifier(max_depth=2, calibration=calibration).fit(X, y).predict_proba(X)
    assert_array_equal(proba.argmax(axis=1), y)
    assert_allclose(proba.sum(axis=1), 1)
    assert proba.min() > 0
