"""No input breaks a monotone constraint."""

import numpy as np
import pandas as pd
import pytest
from loans import DIRECTIONS, loans
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, AdaBoostRegressorCV

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of fits that can learn nothing
RULES = ["samme", "samme.r", "real", "gentle", "logit", "mada", "robust", "r2", "residual"]


def assert_monotone(model, X, signs, n_rows=25):
    """Move some rows through every value of each constrained column, and beyond."""
    outputs = [model.predict]
    if is_classifier(model):
        outputs = [model.decision_function, lambda rows: model.predict_proba(rows)[:, 1]]
    for name, sign in signs.items():
        values = X[name].dropna().drop_duplicates().sort_values()
        if values.dtype.kind == "f":
            values = pd.Series([-np.inf, *values, np.inf])
        rows = X.iloc[np.arange(min(n_rows, len(X))).repeat(len(values))].copy()
        rows[name] = pd.concat([values] * min(n_rows, len(X))).array
        for output in outputs:
            assert (sign * np.diff(output(rows).reshape(-1, len(values))) >= 0).all(), name


def hostile_case(random, algorithm):
    """Draw a table whose effects go both ways, with ties, gaps and outliers, and any options."""

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    n_rows = one_of(12, 60, 300)
    X = pd.DataFrame(random.standard_cauchy((n_rows, 3)).round(one_of(0, 1, 9)), columns=[*"abc"])
    X["grade"] = pd.Categorical.from_codes(random.integers(20, size=n_rows), range(20, 0, -1), True)
    X["word"] = random.choice([*"pqrs"], n_rows)
    y = (
        np.sin(2 * X.a)
        + np.tanh(X.b * X.c)
        + X.grade.cat.codes % 3
        + (X.word == "p") * X.a.clip(-1, 1)
    )
    y = (y + random.standard_t(2, n_rows) * one_of(0, 1)).to_numpy()
    X = X.mask(random.random(X.shape) < one_of(0, 0.2))
    options = {
        "algorithm": algorithm,
        "monotonic_cst": {name: one_of(1, -1) for name in ("a", "b", "grade")},
        "n_estimators": 15,
        "learning_rate": one_of(0.3, 1.0),
        "max_features": one_of(None, 2),
        "max_bins": one_of(None, 8),
        "random_state": 0,
        "resample": algorithm not in ("samme.r", "real", "gentle") and one_of(False, False, True),
        **one_of({"max_depth": 1}, {"max_depth": 3}, {"max_depth": None}, {"max_leaf_nodes": 6}),
    }
    weight = one_of(None, random.lognormal(0, 4, n_rows), random.integers(3, size=n_rows) + 0.0)
    if algorithm == "residual":
        losses = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "tweedie"]
        options["loss"], y = one_of(*losses), np.abs(y)
    if algorithm in ("r2", "residual"):
        return AdaBoostRegressor(**options), X, y, weight
    if algorithm != "logit":
        options["criterion"] = one_of("auto", "entropy", "error")
    is_high = y.argsort().argsort() >= n_rows * one_of(0.5, 0.9)
    model = AdaBoostClassifier(**options, class_weight=one_of(None, "balanced"), error_goal=0.2)
    return model, X, is_high, weight


@pytest.mark.parametrize("algorithm", RULES)
def test_no_table_breaks_a_constraint(algorithm):
    for seed in range(8):
        model, X, y, weight = hostile_case(
            np.random.default_rng([seed, RULES.index(algorithm)]), algorithm
        )
        assert_monotone(model.fit(X, y, weight), X, model.monotonic_cst)


def test_the_check_finds_a_model_that_is_not_monotone():
    X, y = loans()
    with pytest.raises(AssertionError):
        assert_monotone(AdaBoostClassifier().fit(X, y), X, DIRECTIONS)


@pytest.mark.parametrize("kind", [AdaBoostClassifierCV, AdaBoostRegressorCV])
def test_a_search_keeps_it_and_so_does_a_saved_model(kind, tmp_path):
    X, y = loans(300)
    model = kind(monotonic_cst=DIRECTIONS, max_estimators=20, cv=2).fit(X, 1 * (y == "good"))
    assert_monotone(model, X, DIRECTIONS)
    model.save(tmp_path / "model.json")
    loaded = reweigh.load(tmp_path / "model.json").set_params(warm_start=True, n_estimators=30)
    assert_monotone(loaded.fit(X, 1 * (y == "good")), X, DIRECTIONS)
    assert loaded.estimator_.monotonic_cst == [1, -1, -1, 1, 0, 0, 0]
    with pytest.raises(ValueError, match="cannot change monotonic_cst"):
        loaded.set_params(monotonic_cst=None).fit(X, 1 * (y == "good"))


def test_a_constrained_date_has_no_weekday():
    days = pd.Series(pd.date_range("2024", periods=400))
    X = pd.DataFrame({"day": days, "free": days.sample(frac=1, random_state=0).to_numpy()})
    y = days.index / 400 + (days.dt.day_of_week == 5) + (X["free"].dt.day_of_week == 2)
    model = AdaBoostRegressor(algorithm="residual", monotonic_cst={"day": 1})
    assert_monotone(model.fit(X, y, X_val=X, y_val=y), X, {"day": 1})
    assert "free (weekday)" in [*map(model.schema_.name, range(model.schema_.n_features))]


def test_sparse_rows_give_the_dense_model():
    X, y = loans()
    X = X[["debt", "late payments", "noise"]].round().to_numpy()
    model = AdaBoostClassifier(algorithm="gentle", max_depth=3, monotonic_cst=np.array([-1, 1, 1]))
    expected = clone(model).fit(X, y).decision_function(X)
    assert_array_equal(model.fit(sparse.csr_array(X), y).decision_function(X), expected)


def test_scikit_learns_trees_run_on_the_engine_and_give_its_stumps():
    X, y = loans()
    X = X[["debt", "late payments", "noise"]].astype(np.float32)
    tree = DecisionTreeClassifier(max_depth=1, monotonic_cst=[-1, -1, 1])
    ours, theirs = (
        kind(tree, n_estimators=10).fit(X, y)
        for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    assert ours.scorecard().curves  # which only the engine's trees have
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    deep = DecisionTreeRegressor(max_depth=4, monotonic_cst=[1, -1, 1])
    model = AdaBoostRegressor(deep, algorithm="residual").fit(X, X["debt"] * X["noise"])
    assert_monotone(model, X, dict(zip(X, deep.monotonic_cst, strict=True)))


def test_a_series_is_not_read_by_position():
    X, signs = pd.DataFrame({"a": [0, 1], "b": [1, 0]}), pd.Series({"b": -1, "a": 1})
    with pytest.raises(ValueError, match="to_dict"):
        AdaBoostClassifier(monotonic_cst=signs).fit(X, [0, 1])


def test_refusals():
    X, y = loans(100)
    for options, target, reason in [
        ({"monotonic_cst": [1, 0]}, y, "each of X's 7 columns"),
        ({"monotonic_cst": {"debt": 2}}, y, "1, -1 or 0"),
        ({"monotonic_cst": {"age": 1}}, y, "X lacks"),
        ({"monotonic_cst": {"purpose": 1}}, y, "has no order"),
        ({}, X["purpose"], "two classes"),
        ({"algorithm": "mh"}, y, "cannot keep"),
        ({"algorithm": "gentle", "resample": True}, y, "cannot keep"),
        ({"estimator": DecisionTreeClassifier(monotonic_cst=[0] * 7)}, y, "only one"),
        ({"estimator": DecisionTreeClassifier(ccp_alpha=0.1)}, y, "for the built-in tree"),
    ]:
        with pytest.raises(ValueError, match=reason):
            AdaBoostClassifier(**{"monotonic_cst": DIRECTIONS} | options).fit(X, target)
    with pytest.raises(ValueError, match="X has none"):
        AdaBoostClassifier(monotonic_cst={"debt": 1}).fit(X[["debt"]].to_numpy(), y)
