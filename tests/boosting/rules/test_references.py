"""Each rule matches its NumPy reference, and each of its splits an exhaustive search."""

from functools import partial
from itertools import islice

import numpy as np
import pytest
from engine.test_splitter import COLUMNS, levelled, problem
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from reference_rules import RULES, Auditor, against_rest, booster, robust_terms, trees_of
from scipy import sparse
from sklearn.datasets import make_friedman1, make_multilabel_classification

from reweigh.boosting.rules.robust import Robust

pytestmark = pytest.mark.filterwarnings("ignore:.*(no better than chance|loss reached 0.5)")
each_criterion = pytest.mark.parametrize("algorithm", ["real", "mh", "residual"])


def check(algorithm, X, y, weight=None, store=np.asarray, **options):
    options = {"n_estimators": 3} | options | ({} if y.dtype == float else {"calibration": None})
    model = booster(algorithm, **options).fit(store(X), y, weight)
    audit = Auditor(trees_of(model), X, options.get("categorical_features", ()))
    rule = RULES[algorithm]
    if algorithm in ("real", "gentle", "mada") and y.max() > 1:
        rule = partial(against_rest, rule)
    expected = rule(audit, y, np.ones(len(y)) if weight is None else weight, model.learning_rate)
    stages = getattr(model, "staged_decision_function", model.staged_predict)(X)
    for ours, theirs in islice(zip(stages, expected, strict=False), len(model) - 1 or 1):
        if model.estimator_errors_[0] > 0:
            assert_allclose(ours, theirs, rtol=1e-8, atol=1e-8 * abs(theirs).max() + 1e-14)
    return model


@pytest.mark.parametrize(
    "algorithm", ["samme.r", "real", "gentle", "logit", "newton", "mh", "mada"]
)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("options", "unit"),
    [({}, None), ({"max_depth": 3, "learning_rate": 0.4}, 3), ({"max_leaf_nodes": 5}, 0.001)],
    ids=str,
)
def test_classifiers(algorithm, n_classes, options, unit):
    X, y = blobs(240, n_classes)
    weight = unit and np.random.default_rng(0).lognormal(size=len(y)) * unit
    assert len(check(algorithm, X, y, weight, n_estimators=7, **options)) == 7


@pytest.mark.parametrize("depth", [1, 4])
@pytest.mark.parametrize("n_labels", [2, 5])
def test_several_labels_on_a_row(depth, n_labels):
    X, Y = make_multilabel_classification(200, 6, n_classes=n_labels, random_state=0)
    assert {0, n_labels} <= set(Y.sum(axis=1))
    model = check("mh", X, Y, max_depth=depth, n_estimators=12)
    assert_array_equal(model.predict(X), model.decision_function(X) > 0)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize(("rate", "spread"), [(1.0, 0), (0.5, 1)])
def test_r2_and_its_best_prefix(loss, rate, spread):
    rng = np.random.default_rng(0)
    X, weight = rng.random((200, 3)), rng.lognormal(0, spread, 200)
    y = 5 * X[:, 0] + rng.lognormal(size=200)
    model = booster("r2", loss=loss, learning_rate=rate, n_estimators=25).fit(X, y, weight)
    rounds = RULES["r2"](Auditor(model, X), y, weight, rate, loss)
    medians, alphas = map(np.array, zip(*islice(rounds, len(model)), strict=True))
    best = np.average((medians - y) ** 2, 1, weight).argmin() + 1
    assert model.best_iteration_ == best
    assert_allclose(model.estimator_weights_, np.pad(alphas[:best], (0, 25 - best)))
    assert_allclose(list(model.staged_predict(X)), medians[np.arange(len(model)).clip(0, best - 1)])
    assert_allclose(model.predict(X), medians[best - 1])


@pytest.mark.parametrize("rate", [1.0, 0.1])
def test_residuals(rate):
    X, y = make_friedman1(200, noise=1, random_state=0)
    weight = np.random.default_rng(0).lognormal(size=len(y))
    assert len(check("residual", X, y, weight, n_estimators=10, learning_rate=rate)) == 10


@pytest.mark.parametrize(("depth", "spread", "goal"), [(1, 0, 0.25), (2, 1, 0.15)])
def test_robust_boosts_equations_hold_in_every_round(monkeypatch, depth, spread, goal):
    X, y = blobs(300)
    s, clocks, next_round = (
        np.random.default_rng(0).lognormal(0, spread, 300),
        [0.0],
        Robust.next_round,
    )

    def timed(rule, random):
        played = next_round(rule, random)
        clocks.append(rule.clock)
        return played

    monkeypatch.setattr(Robust, "next_round", timed)
    model = booster("robust", max_depth=depth, n_estimators=500, calibration="train")
    model.set_params(error_goal=goal).fit(X, y, s)
    assert (model.stop_reason_, len(clocks)) == ("goal_reached", len(model) + 1)
    assert len(model) > 3
    audit, sign, before = Auditor(model, X), 2 * y - 1, np.zeros(300)
    potentials = [goal]
    for r, F in enumerate(model.staged_decision_function(X)):
        audit("gini", s * robust_terms(before, clocks[r], goal)[1], y)
        margin, u = sign * F * np.exp(1 - clocks[r + 1]), sign * (2 * model[r].predict(X) - 1)
        step = (margin - before * np.exp(clocks[r] - clocks[r + 1])) * u
        assert 0 < step.min() == pytest.approx(step.max())
        potential, _ = robust_terms(margin, clocks[r + 1], goal)
        # The weight jumps where a row is given up, so the edge may cross 0 without touching it.
        edges = [
            s * u @ robust_terms(margin + a * u, clocks[r + 1], goal)[1] for a in (-1e-6, 1e-6)
        ]
        assert edges[0] > 0 > edges[1]
        potentials.append(np.average(potential, weights=s))
        before = margin
    # The potential may fall in the last round, and where heavy rows give the edge several roots.
    assert np.diff(potentials).max() < 1e-9
    assert np.sum(np.diff(potentials[:-1]) < -1e-7) <= spread


def awkward(algorithm, n_rows, kind):
    X, y, rng = problem(n_rows, {"real": 2, "mh": 3, "residual": 9}[algorithm], kind)
    return X, y + rng.normal(size=n_rows) if algorithm == "residual" else y, rng


@each_criterion
@pytest.mark.parametrize("kind", COLUMNS)
def test_awkward_columns(algorithm, kind):
    for n_rows, depth in [(12, 2), (120, 6), (2500, 1), (1200, 2)]:
        X, y, _ = awkward(algorithm, n_rows, kind)
        check(algorithm, X, y, max_depth=depth)


@each_criterion
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [{}, {"min_samples_leaf": 2}, {"min_samples_leaf": 40}, {"min_weight_fraction_leaf": 0.06}],
    ids=str,
)
def test_limits_on_leaves_under_skewed_weights(algorithm, store, options):
    for n_rows, kind in [(150, "mostly zero"), (900, "missing")]:
        X, y, rng = awkward(algorithm, n_rows, kind)
        check(algorithm, X, y, rng.lognormal(0, 3, n_rows), store, max_depth=5, **options)


@each_criterion
@pytest.mark.parametrize(("n_rows", "depth"), [(200, 4), (1500, 2)])
def test_the_best_subset_of_levels_is_found(algorithm, n_rows, depth):
    X, y, rng = levelled(n_rows, 0)
    y = y + rng.normal(size=n_rows) if algorithm == "residual" else y
    weight = rng.lognormal(size=n_rows)
    check(algorithm, X, y, weight, max_depth=depth, categorical_features=[0, 2])


@pytest.mark.parametrize(
    "tail",
    [
        lambda y: np.exp(y),
        lambda y: y / np.sin(1e3 * y),
        lambda y: np.r_[1e6, y[1:]],
        lambda y: np.r_[1e12, y[1:]],
        lambda y: y + 1e9,
        lambda y: y * 1e-90,
        lambda y: np.maximum(y - 7, 0),
    ],
)
def test_heavy_tailed_targets(tail):
    X, y, _ = awkward("residual", 1500, "smooth")
    model = booster("residual", max_depth=7, n_estimators=1).fit(X, tail(y))
    Auditor(model, X)("squared_error", np.ones(len(y)), tail(y) - tail(y).mean())
