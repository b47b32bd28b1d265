"""The CV regressor on outlying, skewed and unevenly noisy targets."""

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
from reweigh.training.options import Options
from reweigh.training.outliers import handle_outliers
from reweigh.training.progress import silenced
from reweigh.training.targets import numbers

N = 1000  # training rows
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(5 * N, 4))
NOISE = RANDOM.normal(size=len(X))
MEAN = 30 + 5 * X[:, 0] + 4 * np.tanh(2 * X[:, 1])


def tuned(y, X=X, **options):
    return AdaBoostRegressorCV(max_estimators=100, **options).fit(X[:N], y[:N])


def spoilt(n_rows, size):
    return MEAN + NOISE + size * (np.arange(len(X)) < n_rows)


def error_beyond_the_shift(model):
    return np.std(model.predict(X[N:]) - (MEAN + NOISE)[N:])


@pytest.fixture(scope="module")
def clean_error():
    return error_beyond_the_shift(tuned(MEAN + NOISE))


@pytest.mark.parametrize("factors", [[100], [-100], [1e9], [10, 100, 100, 100, 1000] * 2])
def test_a_typo_is_named_and_costs_little_more_than_its_shift(factors, clean_error):
    typed = (MEAN + NOISE) * np.r_[factors, np.ones(len(X) - len(factors))]
    with pytest.warns(UserWarning, match=rf"{len(factors)} target.* \(row 0\).*capped") as caught:
        model = tuned(typed)
    assert len(caught) == 1
    shift = (typed - MEAN - NOISE)[:N].mean()
    error = np.hypot(error_beyond_the_shift(model), shift)
    assert error < 1.02 * np.hypot(clean_error, shift)
    assert model.predict(X[:N]).mean() == pytest.approx(typed[:N].mean(), rel=0.001)
    with pytest.warns(UserWarning, match="capped"):
        again = AdaBoostRegressor(**model.best_params_, random_state=0).fit(X[:N], typed[:N])
    np.testing.assert_array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize("factors", [[-100], [1e30], [10, 100, 100, 100, 1000] * 2])
def test_outliers_that_are_left_out_cost_next_to_nothing(factors):
    y = MEAN + NOISE
    typed = y * np.r_[factors, np.ones(len(y) - len(factors))]
    with pytest.warns(UserWarning, match=f"{len(factors)} target.*left out"):
        model = tuned(typed, trim=True)
    assert model.score(X[N:], y[N:]) > tuned(y).score(X[N:], y[N:]) - 0.005


@pytest.mark.parametrize("options", [{"loss": "poisson"}, {"algorithm": "r2"}])
def test_a_typo_is_found_in_a_skewed_target_with_heavy_rows(options):
    y = np.exp(X[:, 0] / 2 + NOISE / 2)
    typed, weight = np.r_[100, y[1:N]], np.r_[20, np.full(N - 1, 10)]
    model = AdaBoostRegressorCV(max_estimators=50, trim=True, **options)
    with pytest.warns(UserWarning, match="1 target"):
        found = model.fit(X[:N], typed, weight).score(X[N:], y[N:])
    assert found > model.fit(X[:N], y[:N], weight).score(X[N:], y[N:]) - 0.03


@pytest.mark.filterwarnings("ignore:.*were capped")
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_large_claims_keep_their_total(loss):
    random, n = np.random.default_rng(0), 2000
    y = np.where(random.random(n) < 0.005, random.lognormal(8, 1, n), random.poisson(0.3, n))
    model = AdaBoostRegressorCV(max_estimators=50, loss=loss).fit(X[:n], y)
    assert model.predict(X[:n]).sum() == pytest.approx(y.sum(), rel=0.02)
    weight, partners = random.integers(4, size=n), [{"share": 0.5, "max_depth": 1}]
    model = AdaBoostRegressor(algorithm="residual", loss=loss, learning_rate=0.1, trim="cap")
    model.set_params(average_with=partners, min_samples_leaf=20).fit(X[:n], y, weight)
    assert model.predict(X[:n]) @ weight == pytest.approx(y @ weight, rel=0.02)


@pytest.mark.filterwarnings("ignore:.*were capped")
def test_the_cap_holds_for_a_warm_start_and_for_validation_rows():
    y, options = spoilt(1, 1e5), {"algorithm": "residual", "learning_rate": 0.2, "trim": "cap"}
    whole = AdaBoostRegressor(**options).fit(X[:N], y[:N])
    warm = AdaBoostRegressor(n_estimators=20, warm_start=True, **options).fit(X[:N], y[:N])
    warm.set_params(n_estimators=50).fit(X[:N], y[:N])
    np.testing.assert_allclose(warm.predict(X), whole.predict(X))
    whole.fit(X[:N], y[:N], X_val=X[N:], y_val=np.r_[1e7, y[N + 1 :]])
    assert whole.history_["validation_loss"][-1] < 2


@pytest.mark.parametrize(
    "options",
    [{"trim": False}, {"loss": "huber"}, {"loss": "absolute_error"}, {"loss": "quantile"}],
)
def test_nothing_is_capped_for_a_robust_loss_or_when_told_not_to(options):
    assert "trim" not in tuned(spoilt(1, 3000), max_depth=1, **options).best_params_


def capped(y):
    data = TreeData(Schema(1), np.arange(len(y))[:, None] * 1.0, numbers(y, len(y)))
    with silenced():
        return handle_outliers(data, None, Options(trim="cap"))[0].target.values


def test_the_cap_has_no_cliff_in_the_size_of_an_outlier():
    sizes = np.linspace(0, 200, 201)
    tops = [capped(spoilt(1, size)[:N])[0] for size in sizes]
    assert np.diff(tops).max() < 1.5
    assert tops[-1] < tops[0] + 100


@pytest.mark.filterwarnings("ignore:.*were capped")
@pytest.mark.parametrize("count", [5, 6, 12, 13, 40, 150])
def test_any_number_of_outliers_costs_little_more_than_their_shift(count, clean_error):
    model, shift = tuned(y := spoilt(count, 3000)), 3000 * count / N
    assert model.predict(X[:N]).mean() == pytest.approx(y[:N].mean(), rel=0.001)
    assert np.hypot(error_beyond_the_shift(model), shift) < 1.02 * np.hypot(clean_error, shift)


def test_many_large_targets_are_real():
    y = MEAN + NOISE + 5000 * (np.arange(len(X)) % 60 == 0)
    with pytest.warns(UserWarning, match="17 target"):
        assert tuned(y).predict(X[:N]).mean() == pytest.approx(y[:N].mean(), rel=0.001)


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
def test_real_tails_are_seldom_taken_for_outliers(draw, n_rows):
    targets = (draw(np.random.default_rng(seed), n_rows) for seed in range(200))
    assert np.mean([(capped(y) != y).any() for y in targets]) <= 0.02


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile", "poisson"])
def test_the_search_serves_each_loss(loss):
    y = RANDOM.gamma(2, scale := np.exp(X[:, 0] / 2))
    predicted = tuned(y, loss=loss, quantile=0.9 if loss == "quantile" else 0.5).predict(X[N:])
    expected = {"absolute_error": 1.68, "huber": 1.9, "quantile": 3.89, "poisson": 2}[loss]
    assert np.median(predicted / scale[N:]) == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("noise", ["even", "by a column", "skewed"])
def test_intervals_cover_and_widen_with_the_noise(noise):
    random = np.random.default_rng(0)
    rows, draw = random.normal(size=(24 * N, 4)), random.normal(size=24 * N)
    scale = np.exp(rows[:, 3] * (noise != "even") / 2)
    y = 5 * rows[:, 0] + 3 * scale * (np.exp(draw) if noise == "skewed" else draw)
    model = AdaBoostRegressorCV(max_estimators=100, trim=False).fit(rows[: 4 * N], y[: 4 * N])
    rows, y = rows[4 * N :], y[4 * N :]
    for coverage in (0.5, 0.9, 0.99):
        low, high = model.predict_interval(rows, coverage).T
        assert ((low <= y) & (y <= high)).mean() == pytest.approx(coverage, abs=0.03)
    noisy, quiet = ((high - low)[side * rows[:, 3] > 1].mean() for side in (1, -1))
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


@pytest.mark.parametrize(("n_rows", "most", "refused"), [(20, 0.9, 0.95), (40, 0.95, 0.99)])
def test_few_rows_give_the_coverage_asked_for_or_a_refusal(n_rows, most, refused):
    y, shares = MEAN + NOISE, []
    for rows in np.arange(30 * n_rows).reshape(30, -1):
        model = AdaBoostRegressorCV(max_estimators=30, n_jobs=1).fit(X[rows], y[rows])
        low, high = model.predict_interval(X[-500:], most).T
        shares.append(np.mean((low <= y[-500:]) & (y[-500:] <= high)))
    assert np.mean(shares) > most - 0.015
    needed = {0.95: 39, 0.99: 199}[refused]
    with pytest.raises(
        ValueError, match=f"takes {needed} held-out rows, but this model had {n_rows}"
    ):
        model.predict_interval(X, refused)


@pytest.mark.parametrize("seed", range(4))
def test_large_claims_of_one_segment_stay_in_it(seed):
    random, rows = np.random.default_rng(seed), X[: 4 * N]
    inside = rows[:, 0] > 1.28
    is_large = inside & (random.random(4 * N) < 0.05)
    y = np.where(is_large, random.lognormal(8, 1, 4 * N), random.poisson(0.3, 4 * N))
    predicted = AdaBoostRegressorCV(max_estimators=50).fit(rows, y).predict(rows)
    assert predicted[inside].mean() > 2 * predicted[~inside].mean()
