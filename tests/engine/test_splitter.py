"""Every node of every round holds the split that an exhaustive search finds."""

import numpy as np
import pandas as pd
import pytest
from awkward import COLUMNS, problem
from numpy.testing import assert_array_equal
from reference import blobs, check_fit

from reweigh import AdaBoostClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*no better than chance")
each_criterion = pytest.mark.parametrize("criterion", ["gini", "entropy", "error"])

WEIGHTS = {
    "whole": lambda n, rng: np.r_[1, 1, rng.integers(0, 4, n - 2)],
    "skewed": lambda n, rng: rng.lognormal(0, 4, n),
    "beyond the floor": lambda n, rng: 10.0 ** rng.uniform(-30, 0, n),
    "two giants": lambda n, rng: np.r_[1e13, 1e13, np.ones(n - 2)],
    "huge": lambda n, rng: 1e290 * rng.random(n),
    "tiny": lambda n, rng: 1e-300 * rng.random(n),
}
SHAPES = [  # rows, classes, depth
    (2, 2, 1),
    (3, 3, None),
    (7, 2, None),
    (30, 4, None),
    (120, 2, 5),
    (400, 5, 3),
    (1500, 2, 1),
    (1000, 3, 1),
    (2500, 2, 2),
]


def fit(X, y, weight=None, **options):
    model = AdaBoostClassifier(**{"n_estimators": 3, "calibration": None} | options)
    return model.fit(X, y, weight)


@each_criterion
@pytest.mark.parametrize("kind", COLUMNS)
def test_awkward_columns(kind, criterion):
    for n_rows, n_classes, depth in SHAPES:
        X, y, _ = problem(n_rows, n_classes, kind)
        check_fit(fit(X, y, criterion=criterion, max_depth=depth), X, y)


@each_criterion
@pytest.mark.parametrize("weights", WEIGHTS)
def test_awkward_weights(weights, criterion):
    for seed, (n_rows, n_classes, depth) in enumerate(SHAPES):
        X, y, rng = problem(n_rows, n_classes, ["missing", "tied", "smooth"][seed % 3], seed)
        weight = WEIGHTS[weights](n_rows, rng)
        check_fit(fit(X, y, weight, criterion=criterion, max_depth=depth), X, y, weight)


@each_criterion
@pytest.mark.parametrize(("n_classes", "depth", "rate"), [(2, 1, 1), (4, 1, 1), (3, 2, 1.9)])
def test_weights_do_not_drift_over_many_rounds(n_classes, depth, rate, criterion):
    X, y, _ = problem(200, n_classes, "missing")
    options = {"criterion": criterion, "max_depth": depth, "learning_rate": rate}
    check_fit(fit(X, y, n_estimators=100, **options), X, y)


@each_criterion
@pytest.mark.parametrize("least", [2, 7, 60])
def test_least_rows_in_a_leaf(least, criterion):
    for n_rows, kind in [(15, "smooth"), (150, "tied"), (900, "missing")]:
        X, y, rng = problem(n_rows, 3, kind)
        weight = WEIGHTS["whole"](n_rows, rng)
        model = fit(X, y, weight, criterion=criterion, max_depth=4, min_samples_leaf=least)
        check_fit(model, X, y, weight)


@each_criterion
def test_small_tables_full_of_ties(criterion):
    rng = np.random.default_rng(0)
    for n_rows in rng.integers(2, 14, 60):
        X = rng.choice([0, 1, 2, np.nan], (n_rows, 3))
        y = np.r_[0, 1, rng.integers(0, 3, n_rows - 2)]
        check_fit(fit(X, y, criterion=criterion, max_depth=None), X, y)


@pytest.mark.parametrize("kind", ["smooth", "constant", "missing"])
def test_a_drawn_column_gets_its_best_threshold(kind):
    X, y, _ = problem(500, 3, kind)
    model = fit(X, y, max_depth=5, max_features=1, random_state=0)
    check_fit(model, X, y, every_column=False)


@pytest.mark.parametrize(("option", "n_drawn"), [(1, 1), (0.5, 3), ("sqrt", 2), (None, 6)])
def test_columns_are_drawn_uniformly(option, n_drawn):
    """Among copies the lowest drawn wins, and that is column 0 as often as it is drawn."""
    X, y = blobs(100)
    copies = X[:, [0] * 6]
    model = fit(
        copies, y, n_estimators=400, learning_rate=0.01, max_features=option, random_state=0
    )
    roots = np.array([tree.column_ for tree in model])
    assert roots.max() == 6 - n_drawn
    assert (roots == 0).mean() == pytest.approx(n_drawn / 6, abs=0.07)


def test_threshold_is_the_midpoint_of_the_nodes_own_values():
    X, y = blobs(1500)
    tree = fit(X, y, max_depth=6)[2]
    paths = tree.decision_path(X).toarray() > 0
    for node in np.flatnonzero(tree.tree_.feature >= 0):
        values, threshold = X[paths[:, node], tree.tree_.feature[node]], tree.tree_.threshold[node]
        assert (
            threshold == (values[values <= threshold].max() + values[values > threshold].min()) / 2
        )


def test_zeros_of_either_sign_are_one_value():
    assert fit([[-0.0], [0.0]] * 50, [0, 1] * 50)[0].tree_.node_count == 1


@pytest.mark.parametrize(("criterion", "n_nodes"), [("error", 1), ("gini", 3)])
def test_least_error_makes_no_split_that_gains_nothing(criterion, n_nodes):
    X, y = np.arange(7.0)[:, None], [0, 0, 0, 1, 0, 0, 0]
    assert fit(X, y, criterion=criterion)[0].tree_.node_count == n_nodes


def test_missing_or_not_is_a_split():
    X, y = np.random.RandomState(0).randn(200, 2), np.arange(200) % 2
    X[y == 1, 0] = np.nan
    for table in (X, pd.DataFrame(X).astype("Float64")):
        model = fit(table, y)
        assert (len(model), model.score(table, y)) == (1, 1)
        assert_array_equal(model.predict([[np.inf, 0], [-np.inf, 0], [np.nan, 0]]), [0, 0, 1])


@pytest.mark.parametrize(
    ("weight", "expected"), [([1, 1, 1], 0), ([1, 1, 3], 1), ([1, 1, 2], 0), ([0.1, 0.2, 0.3], 0)]
)
def test_a_first_missing_value_follows_the_heavier_child(weight, expected):
    assert fit([[0], [1], [2]], [0, 0, 1], weight).predict([[np.nan]]) == expected


def levelled(n_rows, seed):
    """Two category columns, one with missing values, around a numeric one."""
    rng = np.random.default_rng(seed)
    first, last = (rng.permutation(n_rows) % n_levels for n_levels in (6, 5))
    X = np.c_[first, rng.normal(size=n_rows), np.where(last, last, np.nan)]
    score = rng.normal(size=6)[first] + rng.normal(size=5)[last] + X[:, 1] / 2
    return X, (score + rng.normal(size=n_rows) > np.median(score)) * 1, rng


@each_criterion
@pytest.mark.parametrize(("n_rows", "depth"), [(30, None), (200, 4), (2000, 1), (1500, 3)])
def test_the_best_subset_of_levels_is_found(n_rows, depth, criterion):
    for seed in range(2):
        X, y, rng = levelled(n_rows, seed)
        weight = rng.lognormal(0, 2, n_rows) if seed else None
        model = fit(X, y, weight, criterion=criterion, max_depth=depth, categorical_features=[0, 2])
        check_fit(model, X, y, weight, categorical=(0, 2))


def test_absent_and_unseen_levels_follow_the_missing_values():
    X, y, _ = levelled(150, 0)
    n_absent = 0
    for tree in fit(X, y, max_depth=5, categorical_features=[0, 2]):
        nodes, paths = tree.tree_, tree.decision_path(X).toarray() > 0
        for node in np.flatnonzero(np.isin(nodes.feature, [0, 2])):
            column, rows = nodes.feature[node], X[paths[:, node]]
            absent = np.r_[np.setdiff1d(range(6), rows[:, column]), 99, np.nan]
            probes = np.repeat(rows[:1], len(absent), axis=0)
            probes[:, column] = absent
            passed = tree.decision_path(probes).toarray() > 0
            went_left = passed[passed[:, node], nodes.children_left[node]]
            assert (went_left == nodes.missing_go_to_left[node]).all()
            n_absent += len(went_left)
    assert n_absent > 10


def test_many_classes_are_told_apart_by_their_levels():
    X = pd.DataFrame({"letter": list("abcdefgh") * 10})
    y = np.tile([0, 1, 2, 3, 3, 1, 0, 2], 10)
    model = fit(X, y, max_leaf_nodes=4)
    assert (len(model), model.score(X, y)) == (1, 1)


def test_a_column_of_ids_cannot_win_by_memorising():
    X, y = blobs()
    frame = pd.DataFrame({"id": [f"row {i}" for i in range(len(y))], "x": X[:, 0]})
    with pytest.warns(UserWarning, match="too rare to learn from"):
        with_ids = fit(frame, y, n_estimators=20)
    without = fit(frame[["x"]], y, n_estimators=20)
    assert_array_equal(with_ids.feature_importances_, [0, 1])
    assert_array_equal(with_ids.estimator_errors_, without.estimator_errors_)
