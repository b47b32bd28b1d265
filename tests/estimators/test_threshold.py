"""A decision threshold that a model holds."""

import pickle

import numpy as np
import pytest
from loans import held_model, loans
from numpy.testing import assert_array_equal
from sklearn import ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, from_sklearn

X, y = loans(3000)


def test_the_second_class_is_predicted_from_the_threshold_up():
    model = held_model(X, y)
    held, votes = model.predict_proba(X), model.predict(X)
    chances = model.set_threshold(0.9).predict_proba(X)
    assert_array_equal((chances != held).any(axis=1), abs(held[:, 1] - 0.5) < 1e-5)
    for threshold in [1e-300, 0.5, 1 - 1e-16, *np.unique(chances[:, 1])[::5]]:
        model.set_threshold(threshold)
        assert_array_equal(model.predict(X) == "good", chances[:, 1] >= threshold)
    assert_array_equal(model.set_threshold().predict(X), votes)


def test_costs_give_the_cheaper_decision_and_it_is_kept(tmp_path):
    model = AdaBoostClassifierCV(max_estimators=10, cv=2).fit(X[:500], y[:500])
    assert model.best_estimator_.threshold_ is None
    bad, good = model.set_threshold(costs={"bad": 4}).predict_proba(X).T
    model.save(tmp_path / "model.json")
    copies = reweigh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))
    for each in (model, model.best_estimator_, *copies):
        assert each.threshold_ == 0.8
        assert_array_equal(each.predict(X) == "good", 4 * bad <= good)
    assert_array_equal([*model.staged_predict(X)][-1], model.predict(X))
    assert copies[0].fit(X, y).threshold_ is None


@pytest.mark.parametrize(
    "wrap",
    [
        FixedThresholdClassifier,
        lambda model: FixedThresholdClassifier(model, threshold=0.8),
        lambda model: FixedThresholdClassifier(model, threshold=0.1, pos_label="bad"),
        lambda model: FixedThresholdClassifier(
            model, threshold=0.3, response_method="decision_function"
        ),
        lambda model: TunedThresholdClassifierCV(model, cv=2),
        lambda model: FixedThresholdClassifier(FrozenEstimator(model), threshold=0.6),
    ],
)
@pytest.mark.parametrize("kind", [AdaBoostClassifier, ensemble.AdaBoostClassifier])
def test_scikit_learns_threshold_wrappers_convert(wrap, kind, tmp_path):
    rows = X[["debt", "late payments"]]
    inner = kind(n_estimators=10).fit(rows, y)
    wrapper, votes = wrap(inner).fit(rows, y), inner.predict(rows)
    from_sklearn(wrapper).save(tmp_path / "model.json")
    assert_array_equal(reweigh.load(tmp_path / "model.json").predict(rows), wrapper.predict(rows))
    assert_array_equal(inner.predict(rows), votes)


def test_a_wrapper_around_a_fitted_model_keeps_its_number():
    wrapper = FixedThresholdClassifier(AdaBoostClassifier().fit(X, y), threshold=0.8)
    assert from_sklearn(wrapper).threshold_ == 0.8
    assert wrapper.estimator.threshold_ is None


def test_a_single_tree_has_neither_the_threshold_nor_the_shares_of_its_model():
    model = AdaBoostClassifier(n_estimators=20).fit(X, y)
    votes = model[0].predict(X)
    tree = pickle.loads(pickle.dumps(model.set_threshold(0.999)[0]))
    assert_array_equal(tree.predict(X), votes)


def test_margins_are_negative_where_the_decision_is_wrong():
    model = AdaBoostClassifier().fit(X, y).set_threshold(0.2)
    assert_array_equal(model.margins(X, y) < 0, model.predict(X) != y)


def test_refusals():
    model = AdaBoostClassifier(n_estimators=2).fit(X, y)
    for options, reason in [
        *(({"threshold": bad}, "between 0 and 1") for bad in (0, 1, np.nan, "0.5")),
        ({"threshold": 0.5, "costs": {"bad": 2}}, "not both"),
        ({"costs": {"ugly": 2}}, "bad and good"),
        ({"costs": (1, 2)}, "must be a dict"),
        ({"costs": {"bad": 0}}, "above 0"),
    ]:
        with pytest.raises(ValueError, match=reason):
            model.set_threshold(**options)
    with pytest.raises(ValueError, match="two classes"):
        model.fit(X, X["purpose"]).set_threshold(0.5)
