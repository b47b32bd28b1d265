"""`history_`, against staged predictions and the exponential loss."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import make_classification, make_friedman1, make_multilabel_classification
from sklearn.naive_bayes import GaussianNB

from reweigh import AdaBoostClassifier, AdaBoostRegressor, load

ALGORITHMS = ["samme", "samme.r", "real", "gentle", "logit", "mh", "mada", "robust"]


def table(n_classes=2, n_rows=600):
    X, y = make_classification(
        n_rows, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=0
    )
    return X, y, np.random.default_rng(0).integers(0, 4, n_rows)


def staged_errors(model, X, y, weight=None):
    return [np.average(p != y, 0, weight).mean() for p in model.staged_predict(X)]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("n_classes", "depth"), [(2, 1), (2, 3), (4, 1), (4, 7)])
def test_training_error_is_that_of_the_staged_predictions(algorithm, n_classes, depth):
    X, y, weight = table(n_classes)
    X[::7, :3] = np.nan
    model = AdaBoostClassifier(algorithm=algorithm, max_depth=depth, n_estimators=8, error_goal=0.4)
    history = model.fit(X, y, weight).history_
    np.testing.assert_allclose(history["training_error"], staged_errors(model, X, y, weight))
    np.testing.assert_array_equal(history["alpha"], model.estimator_weights_[: len(model)])
    np.testing.assert_array_equal(history["error"], model.estimator_errors_[: len(model)])
    assert (history.get("bound", 1) >= history["training_error"]).all()
    assert ("bound" in history) == (
        algorithm in ("samme", "mh") or (n_classes == 2 and algorithm in ALGORITHMS[1:4])
    )


def test_training_error_on_other_tables_and_learners():
    X, y, _ = table()
    frame = pd.DataFrame({"a": X[:, 0], "b": (X[:, 1] * 2).astype(int).astype(str)})
    labels = make_multilabel_classification(200, random_state=0)
    for model, rows, truth in [
        (AdaBoostClassifier(), frame, y),
        (AdaBoostClassifier(max_depth=2), csr_array(X * (X > 0)), y),
        (AdaBoostClassifier(GaussianNB(), n_estimators=4), X, y),
        (AdaBoostClassifier(algorithm="mh"), *labels),
        (AdaBoostClassifier(), X, np.ones(len(y))),
    ]:
        errors = model.fit(rows, truth).history_["training_error"]
        np.testing.assert_allclose(errors, staged_errors(model, rows, truth))


@pytest.mark.parametrize("algorithm", ["r2", "residual"])
@pytest.mark.parametrize("unit", [1e-150, 1, 1e90])
def test_a_regressor_records_its_root_mean_squared_error(algorithm, unit):
    X, y = make_friedman1(300, noise=2, random_state=0)
    model = AdaBoostRegressor(algorithm=algorithm, n_estimators=40).fit(X, y * unit)
    expected = [np.sqrt(np.mean((p / unit - y) ** 2)) for p in model.staged_predict(X)]
    np.testing.assert_allclose(model.history_["training_error"] / unit, expected)
    assert "bound" not in model.history_


@pytest.mark.parametrize("algorithm", ["samme", "samme.r", "real", "gentle", "mh"])
@pytest.mark.parametrize("rate", [1.0, 0.3])
def test_the_bound_is_the_mean_exponential_loss(algorithm, rate):
    X, y, weight = table()
    model = AdaBoostClassifier(algorithm=algorithm, learning_rate=rate).fit(X, y, weight)
    scores = np.array(list(model.staged_decision_function(X)))
    if algorithm == "samme":
        scores *= model.estimator_weights_.cumsum()[:, None] / 4
    loss = np.average(np.exp(-(2 * y - 1) * scores), 1, weight)
    np.testing.assert_allclose(model.history_["bound"], loss)


def test_a_warm_start_keeps_the_bound_only_on_the_same_rows():
    X, y, _ = table()
    model = AdaBoostClassifier(n_estimators=5, warm_start=True).fit(X, y)
    model.set_params(n_estimators=10).fit(X, y)
    whole = AdaBoostClassifier(n_estimators=10).fit(X, y)
    np.testing.assert_allclose(model.history_["bound"], whole.history_["bound"])
    assert "bound" not in model.set_params(n_estimators=15).fit(X, 1 - y).history_


def test_many_rows_are_sampled():
    X, y, _ = table(n_rows=30_000)
    model = AdaBoostClassifier(n_estimators=10).fit(X, y)
    exact = staged_errors(model, X, y)
    np.testing.assert_allclose(model.history_["training_error"], exact, atol=0.012)


def test_history_has_the_validation_loss_and_survives_a_file(tmp_path):
    X, y, _ = table()
    model = AdaBoostClassifier(scoring="accuracy").fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    expected = staged_errors(model, X[1::2], y[1::2])
    np.testing.assert_allclose(model.history_["validation_loss"], expected)
    model.save(tmp_path / "model.json")
    loaded = pd.DataFrame(load(tmp_path / "model.json").history_)
    assert loaded.shape == (model.n_estimators_, 5)
    assert loaded.equals(pd.DataFrame(model.history_))
