"""The CV regressor on wild, skewed and unevenly noisy targets."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

import reweigh
from reweigh import AdaBoostRegressor, AdaBoostRegressorCV
from reweigh.model.schema import Schema
from reweigh.training.data import TreeData
from reweigh.training.outliers import wild_targets
from reweigh.training.targets import numbers

N = 1000  # training rows
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(5 * N, 4))
NOISE = RANDOM.normal(size=len(X))
MEAN = 30 + 5 * X[:, 0] + 4 * np.tanh(2 * X[:, 1])


def tuned(y, X=X, **options):
    return AdaBoostRegressorCV(max_estimators=100, **options).fit(X[:N], y[:N])


@pytest.mark.parametrize("factors", [[100], [-100], [1e30], [10, 100, 100, 100, 1000] * 2])
def test_a_few_wild_targets_cost_next_to_nothing(factors):
    y = MEAN + NOISE
    typed = y * np.r_[factors, np.ones(len(y) - len(factors))]
    with pytest.warns(UserWarning, match=f"{len(factors)} target") as caught:
        model = tuned(typed)
    assert len(caught) == 1
    assert model.score(X[N:], y[N:]) > tuned(y).score(X[N:], y[N:]) - 0.005
    with pytest.warns(UserWarning, match="left out"):
        again = AdaBoostRegressor(**model.best_params_, random_state=0).fit(X[:N], typed[:N])
    np.testing.assert_array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize("options", [{"loss": "poisson"}, {"algorithm": "r2"}])
def test_a_typo_is_found_in_a_skewed_target_with_heavy_rows(options):
    y = np.exp(X[:, 0] / 2 + NOISE / 2)
    typed, weight = np.r_[100, y[1:N]], np.r_[20, np.full(N - 1, 10)]
    model = AdaBoostRegressorCV(max_estimators=50, **options)
    with pytest.warns(UserWarning, match="1 target"):
        found = model.fit(X[:N], typed, weight).score(X[N:], y[N:])
    assert found > model.fit(X[:N], y[:N], weight).score(X[N:], y[N:]) - 0.03


def test_many_large_targets_are_real():
    y = MEAN + NOISE + 5000 * (np.arange(len(X)) % 60 == 0)
    assert tuned(y).predict(X[:N]).mean() == pytest.approx(y[:N].mean(), rel=0.1)


def test_extremes_that_x_predicts_are_kept():
    y = MEAN + NOISE + 5000 * (flag := np.arange(len(X)) % 100 == 0)
    table = np.c_[X, flag]
    assert tuned(y, table).score(table[N:], y[N:]) > 0.99


def test_a_skewed_target_gets_its_mean():
    y = np.exp(X[:, 0] / 2 + 1.2 * NOISE)
    assert tuned(y).predict(X[:N]).mean() == pytest.approx(y[:N].mean(), rel=0.03)


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, n: random.normal(size=n),
        lambda random, n: random.lognormal(0, 1.5, n),
        lambda random, n: random.pareto(2, n),
        lambda random, n: random.poisson(0.3, n),
        lambda random, n: random.gamma(1, size=n) * (random.random(n) < 0.02),
    ],
)
@pytest.mark.parametrize("n_rows", [60, 1000, 20_000])
def test_real_tails_are_seldom_taken_for_wild(draw, n_rows):
    X = np.arange(n_rows)[:, None] * 1.0
    targets = (numbers(draw(np.random.default_rng(seed), n_rows), n_rows) for seed in range(40))
    assert sum(wild_targets(TreeData(Schema(1), X, target)) is not None for target in targets) <= 6


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile", "poisson"])
def test_the_search_serves_each_loss(loss):
    y = RANDOM.gamma(2, scale := np.exp(X[:, 0] / 2))
    predicted = tuned(y, loss=loss, quantile=0.9 if loss == "quantile" else 0.5).predict(X[N:])
    expected = {"absolute_error": 1.68, "huber": 1.9, "quantile": 3.89, "poisson": 2}[loss]
    assert np.median(predicted / scale[N:]) == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("noise", ["even", "by a column", "skewed"])
def test_intervals_cover_and_widen_with_the_noise(noise):
    scale = np.exp(X[:, 3] * (noise != "even") / 2)
    y = MEAN + 3 * scale * (np.exp(NOISE) if noise == "skewed" else NOISE)
    model = AdaBoostRegressorCV(max_estimators=100, trim=False).fit(X[: 2 * N], y[: 2 * N])
    for coverage in (0.5, 0.9, 0.99):
        low, high = model.predict_interval(X[2 * N :], coverage).T
        assert ((low <= y[2 * N :]) & (y[2 * N :] <= high)).mean() == pytest.approx(
            coverage, abs=0.03
        )
    noisy, quiet = ((high - low)[side * X[2 * N :, 3] > 1].mean() for side in (1, -1))
    assert noisy / quiet == pytest.approx(1, abs=0.15) if noise == "even" else noisy > 2 * quiet


def test_intervals_survive_saving_and_are_checked(tmp_path):
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(X[:, 2] > 0, "calm", "rough"))
    frame["note"] = [f"row {at % 7} of the {at % 11} kinds, number {at}" for at in range(len(X))]
    model = tuned(MEAN + NOISE * np.where(X[:, 2] > 0, 1, 6), frame.drop(columns="x2"))
    rows, path = frame.drop(columns="x2"), tmp_path / "model.json"
    model.save(path)
    for copy in (reweigh.load(path), pickle.loads(pickle.dumps(model)), model.best_estimator_):
        np.testing.assert_array_equal(copy.predict_interval(rows), model.predict_interval(rows))
    content = json.loads(path.read_text())
    content["model"]["intervals"]["trees"]["column"][0] = 999
    path.write_text(json.dumps(content))
    with pytest.raises(reweigh.ModelFileError, match="column is out of range"):
        reweigh.load(path)


def test_intervals_of_other_learners_few_rows_and_amounts():
    y = MEAN + NOISE
    for model in (tuned(y, estimator=Ridge()), AdaBoostRegressorCV().fit(X[:30], y[:30])):
        low, high = model.predict_interval(X[N:], 0.8).T
        assert ((low <= y[N:]) & (y[N:] <= high)).mean() > 0.77
        assert (high - low).mean() < 2 * y.std()
    assert tuned((X[:, 0] + NOISE).clip(0)).predict_interval(X).min() == 0
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, 90)
    with pytest.raises(ValueError, match="no intervals"):
        clone(model.best_estimator_).fit(X, y).predict_interval(X)
