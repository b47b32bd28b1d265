"""The search on large tables, within a time limit, and across the sizes at which it changes."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import log_loss

from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, AdaBoostRegressorCV
from reweigh.engine.grower import Grower
from reweigh.estimators.tuning import budget, search, trial
from reweigh.learners.tree import TreeLearner
from reweigh.runtime.collective import LOCAL
from reweigh.training.options import Options, engine_options

X, Y = make_friedman1(45_000, 6, noise=2, random_state=0)
NEW = slice(-5000, None)


def error(model):
    return np.sqrt(np.mean((model.predict(X[NEW]) - Y[NEW]) ** 2))


def test_a_large_table_is_searched_on_a_sample_and_fitted_whole():
    model = AdaBoostRegressorCV().fit(X[:40_000], Y[:40_000])
    assert sum("average_with" not in each for each in model.cv_results_["params"]) == 2
    scored = model.cv_results_["n_estimators"][model.best_index_]
    assert model.n_estimators_ not in scored
    assert model._fitted.ensemble.forest.cover[0] == 40_000
    plain = AdaBoostRegressor(**model.best_params_, random_state=0).fit(X[:40_000], Y[:40_000])
    assert_array_equal(plain.predict(X[NEW]), model.predict(X[NEW]))
    assert error(model) < 1.06 * 2
    low, high = model.predict_interval(X[NEW], 0.9).T
    assert np.mean((low <= Y[NEW]) & (Y[NEW] <= high)) == pytest.approx(0.9, abs=0.02)


def test_rare_claims_are_searched_on_all_the_rows():
    rate = 0.03 * np.exp(X[:, 0] - X[:, 1])
    claims = np.random.default_rng(0).poisson(rate)
    model = AdaBoostRegressorCV(loss="poisson", max_estimators=60).fit(X, claims)
    assert model.n_estimators_ in model.cv_results_["n_estimators"][model.best_index_]
    assert len(model.cv_results_["split_test_scores"][0]) > 1
    assert np.mean((model.predict(X) - rate) ** 2) < 0.25 * rate.var()


@pytest.mark.parametrize("algorithm", ["auto", "gentle", "samme"])
def test_probabilities_hold_when_the_final_fit_has_more_rounds(algorithm):
    y = np.median(Y) < Y
    model = AdaBoostClassifierCV(algorithm=algorithm, max_estimators=150)
    logits = np.diff(model.fit(X[:40_000], y[:40_000]).predict_log_proba(X[NEW]))[:, 0]
    ours, *others = (log_loss(y[NEW], 1 / (1 + np.exp(-s * logits))) for s in (1, 0.8, 1.25))
    assert ours < 1.01 * min(others)


@pytest.mark.parametrize("n_rows", [1999, 2040, 14_000, 18_500, 22_999])
def test_one_more_row_changes_little(n_rows):
    fewer, more = (
        error(AdaBoostRegressorCV(max_estimators=200).fit(X[:n], Y[:n]))
        for n in (n_rows, n_rows + 1)
    )
    assert fewer == pytest.approx(more, rel=0.02)


def test_an_average_is_chosen_and_beats_its_best_booster():
    random, gains = np.random.default_rng(0), []
    for _ in range(4):
        rows = random.normal(size=(4600, 6))
        y = rows[:, :4].sum(axis=1) + rows[:, 4] * rows[:, 5] / 2 + 2 * random.normal(size=4600)
        model = AdaBoostRegressorCV().fit(rows[:600], y[:600])
        if "average_with" in model.best_params_:
            curves, rounds = (model.cv_results_[key][:-1] for key in ("test_loss", "n_estimators"))
            at = np.argmin([curve.min() for curve in curves])
            own = model.cv_results_["params"][at] | {
                "n_estimators": rounds[at][curves[at].argmin()]
            }
            single = AdaBoostRegressor(**own, random_state=0).fit(rows[:600], y[:600])
            gains.append(model.score(rows[600:], y[600:]) - single.score(rows[600:], y[600:]))
    assert len(gains) >= 2
    assert np.mean(gains) > 0


@pytest.fixture
def clock(monkeypatch):
    """Make time pass by a millisecond for each thousand rows that a tree is grown on."""
    now, regress = [0.0], TreeLearner.regress

    def slowly(learner, target, *others):
        now[0] += len(target) * 1e-6
        return regress(learner, target, *others)

    monkeypatch.setattr(TreeLearner, "regress", slowly)
    for module in budget, search:  # nothing else takes time on this clock
        monkeypatch.setattr(module, "AFTER_ROUNDS", 0.01)
    monkeypatch.setattr("reweigh.engine.grower._longest_run", lambda *_: 0)
    for module in budget, trial:
        monkeypatch.setattr(module, "working_time", lambda: now[0])
    return now


@pytest.mark.parametrize("n_rows", [2000, 30_000])
def test_a_time_limit_is_kept_and_best_params_reproduce_the_model(n_rows, clock):
    errors = []
    for limit in (0.6, 2, 6):
        began = clock[0]
        model = AdaBoostRegressorCV(time_limit=limit, n_jobs=1).fit(X[:n_rows], Y[:n_rows])
        assert clock[0] - began < 1.2 * limit
        plain = AdaBoostRegressor(**model.best_params_, random_state=0).fit(X[:n_rows], Y[:n_rows])
        assert_array_equal(plain.predict(X[NEW]), model.predict(X[NEW]))
        assert model.stop_reason_ == "n_estimators"
        errors.append(error(model))
    assert max(errors[1:]) < min(1.01 * errors[0], 1.25 * 2)


@pytest.mark.parametrize("options", [{}, {"max_depth": [1, 2, 3]}, {"algorithm": "robust"}])
def test_no_time_at_all_still_gives_a_model(options):
    model = AdaBoostClassifierCV(time_limit=1e-9, max_estimators=20, **options)
    assert model.fit(X[:300], Y[:300] > 14).score(X[NEW], Y[NEW] > 14) > 0.6


def test_the_monitor_follows_the_time(clock):
    calls = []
    model = AdaBoostRegressorCV(n_jobs=1)
    model.fit(X[:30_000], Y[:30_000], monitor=lambda *call: calls.append((clock[0], *call)))
    spent, done, total = np.transpose(calls)
    judged = (spent / spent[-1] > 0.1) & (spent / spent[-1] < 0.8)
    ratio = (spent * (total / done - 1))[judged] / (spent[-1] - spent[judged])
    assert 0.5 < ratio.min() < ratio.max() < 2


@pytest.mark.parametrize("n_classes", [2, 3])
def test_trials_that_let_go_of_their_rows_give_the_same_curves(n_classes, monkeypatch):
    rows, y = make_classification(300, 8, n_informative=5, n_classes=n_classes, random_state=0)
    frame = pd.DataFrame(rows).add_prefix("x").assign(code=(rows[:, 0] * 9).round().astype(str))
    usual = AdaBoostClassifierCV(max_estimators=40).fit(frame, y).cv_results_["test_loss"]
    monkeypatch.setattr(search, "_MOST_CELLS", 0)
    frugal = AdaBoostClassifierCV(max_estimators=40).fit(frame, y).cv_results_["test_loss"]
    for one, other in zip(usual, frugal, strict=True):
        assert_allclose(one, other, rtol=0.02)


def test_a_wide_table_is_not_held_once_for_each_trial():
    rows = np.random.default_rng(0).normal(size=(200, 6000))
    peaks = []
    for model in AdaBoostClassifier(max_depth=3), AdaBoostClassifierCV(max_estimators=4):
        model.fit(rows[:, :5], rows[:, 0] > 0)  # which may compile
        tracemalloc.start()
        model.fit(rows, rows[:, 0] > 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 3 * peaks[0]


def test_level_penalty_is_charged_for_each_level_beyond_two():
    random = np.random.default_rng(0)
    code, x = random.integers(12, size=600), random.normal(size=600)
    y = (code % 2) * 0.5 + (x > 0) * 0.35 + random.normal(size=600)
    frame = pd.DataFrame({"code": code.astype(str), "x": x})

    def gain(values):
        ordered, sizes = (y - y.mean())[values.argsort()].cumsum()[:-1], np.arange(1, 600)
        return (ordered**2 * 600 / sizes / (600 - sizes))[np.diff(np.sort(values)) > 0].max()

    means = pd.Series(y).groupby(code).transform("mean").to_numpy()
    even = (gain(means) - gain(x)) / y.var() / 10
    for weight in None, np.full(600, 0.003):
        for factor, column in (0.99, 0), (1.01, 1):
            model = AdaBoostRegressor(algorithm="residual", n_estimators=1, max_depth=1)
            model.set_params(level_penalty=factor * even).fit(frame, y, weight)
            assert model.feature_importances_[column] == 1


def test_levels_are_ordered_by_the_heaviest_of_very_many_classes():
    y = np.r_[np.arange(400).repeat(2), np.full(400, 77)]
    code = np.where(y == 77, np.arange(1200) % 2 * 2, y % 200 * 2 + 1)[:, None].repeat(2, axis=1)
    shape = engine_options(Options().tree, 1200, 2)
    grower = Grower(code * 1.0, np.ones(2, bool), 400, None, shape, 1, LOCAL)
    grower.set_classes(y, np.ones(1200))
    side = grower.grow(0).level_side[0]
    assert side[0] == side[2] != side[1] == side[399]
