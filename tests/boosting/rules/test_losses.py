"""Residual boosting under each loss, against scikit-learn and a slow reference."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance
from sklearn.tree import DecisionTreeRegressor

import reweigh
from reweigh import AdaBoostRegressor, AdaBoostRegressorCV
from reweigh.boosting.quantiles import quantiles
from reweigh.runtime.collective import LOCAL
from reweigh.runtime.crew import Crew

LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "tweedie", "gamma"]
POWERS = {"poisson": 1, "tweedie": 1.3, "gamma": 2}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(601, 4)).astype(np.float32)
Y = RANDOM.gamma(2, np.exp(X[:, 0] / 2 + (X[:, 1] > 0)))
TREE = {"max_depth": 2, "min_samples_leaf": 30}  # in smaller leaves, splits tie
WEIGHT = RANDOM.uniform(0.5, 2, len(Y))


def booster(loss, **options):
    usual = {"n_estimators": 12, "learning_rate": 0.3, "random_state": 0}
    usual["quantile"] = 0.8 if loss == "quantile" else 0.5
    usual["power"] = POWERS[loss] if loss == "tweedie" else 1.5
    return AdaBoostRegressor(algorithm="residual", loss=loss, **usual | options)


def weighted_quantile(values, weight, level):
    return np.quantile(values, level, weights=weight, method="inverted_cdf")


@pytest.mark.parametrize("seed", range(30))
def test_quantiles_of_groups_are_numpys(seed):
    random = np.random.default_rng(seed)
    n_rows, level = random.integers(1, 9000), random.choice([0.01, 0.5, 0.9])
    values = random.standard_cauchy(n_rows).round(random.choice([0, 12])) ** random.choice([1, 9])
    groups, weight = random.integers(7, size=n_rows), random.integers(3, size=n_rows).astype(float)
    expected = [
        weighted_quantile(values[own], weight[own], level) if weight[own].any() else 0
        for own in (groups == group for group in range(9))
    ]
    found = quantiles(values, weight, groups, 9, level, LOCAL, Crew.of(2))
    np.testing.assert_array_equal(found, expected)


def slow_quantile_fit(loss, y, n_rounds=12, rate=0.3):
    level = 0.8 if loss == "quantile" else 0.5
    scores = np.full(len(y), weighted_quantile(y, WEIGHT, level))
    is_tied = y == scores
    usual_miss = weighted_quantile(abs(y - scores), WEIGHT * ~is_tied, 0.5)
    for n in range(n_rounds):
        miss = y - scores
        width = usual_miss * np.average(is_tied, 0, WEIGHT) / (1 + n * rate)
        if loss == "huber":
            width = 2 * weighted_quantile(abs(miss), WEIGHT, 0.9)
        corner = (level - 1) * width, level * width
        leaves = DecisionTreeRegressor(**TREE).fit(X, miss.clip(*corner) / width, WEIGHT).apply(X)
        for own in (leaves == leaf for leaf in set(leaves)):
            step = weighted_quantile(miss[own], WEIGHT[own], level)
            step += np.average((miss[own] - step).clip(*corner), 0, WEIGHT[own])
            scores[own] += rate * step
    return scores


def slow_tweedie_fit(power, y, n_rounds=12, rate=0.3):
    mean = np.full(len(y), np.average(y, 0, WEIGHT))
    for _ in range(n_rounds):
        response, weight = y / mean - 1, WEIGHT * mean ** (2 - power)
        leaves = DecisionTreeRegressor(**TREE).fit(X, response, weight).apply(X)
        for own in (leaves == leaf for leaf in set(leaves)):
            newton = np.average(response[own], 0, weight[own])
            mean[own] *= np.exp(rate * (np.log1p(newton) if newton > 0 else newton))
    return mean * (WEIGHT @ y) / (WEIGHT @ mean)


@pytest.mark.parametrize("loss", LOSSES[1:])
@pytest.mark.parametrize("is_whole", [False, True])
def test_each_loss_is_its_slow_reference(loss, is_whole):
    y = np.floor(Y) + (loss == "gamma") if is_whole else Y
    expected = slow_tweedie_fit(POWERS[loss], y) if loss in POWERS else slow_quantile_fit(loss, y)
    predicted = booster(loss, **TREE).fit(X, y, WEIGHT).predict(X)
    np.testing.assert_allclose(predicted, expected, rtol=1e-9)


@pytest.mark.parametrize(("power", "loss"), [(1, "poisson"), (2, "gamma")])
def test_poisson_and_gamma_are_the_ends_of_tweedie(power, loss):
    tweedie = booster("tweedie", power=power).fit(X, Y)
    np.testing.assert_array_equal(tweedie.predict(X), booster(loss).fit(X, Y).predict(X))


@pytest.mark.parametrize("loss", POWERS)
@pytest.mark.parametrize("kind", [AdaBoostRegressor, AdaBoostRegressorCV])
def test_predictions_of_skewed_amounts_add_up_to_the_training_total(kind, loss):
    cost = np.exp(X[:, 0] + 1.5 * np.random.default_rng(1).normal(size=len(X)))
    cost *= (loss == "gamma") | (Y > 3)
    model = kind(algorithm="residual", loss=loss).fit(X, cost, WEIGHT)
    assert WEIGHT @ model.predict(X) == pytest.approx(WEIGHT @ cost)


@pytest.mark.parametrize("kind", [AdaBoostRegressor, AdaBoostRegressorCV])
def test_a_low_quantile_of_counts_leaves_zero(kind):
    random = np.random.default_rng(0)
    rows = random.uniform(size=(8000, 3))
    y = random.poisson(np.exp(-1.1 + rows @ [2, 1.5, 0.5]))
    shared = {"loss": "quantile", "quantile": 0.1, "monotonic_cst": [1, 1, 0]}
    plain = {"n_estimators": 100, "learning_rate": 0.1} if kind is AdaBoostRegressor else {}
    models = kind(algorithm="residual", **shared, **plain), HistGradientBoostingRegressor(**shared)
    ours, theirs = (
        mean_pinball_loss(y[4000:], each.fit(rows[:4000], y[:4000]).predict(rows[4000:]), alpha=0.1)
        for each in models
    )
    assert ours < 1.03 * theirs
    assert models[0].predict([[1, 1, 1]])[0] > 6


@pytest.mark.parametrize("seed", range(3))
def test_stumps_find_the_median_of_ratings(seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(6000, 5))
    liking = 3 + rows @ [0.4, 0.3, 0.2, 0.1, 0] + 0.4 * random.normal(size=6000)
    y = liking.round().clip(1, 5)
    ours = AdaBoostRegressorCV(max_depth=1, loss="absolute_error")
    theirs = HistGradientBoostingRegressor(max_depth=1, loss="absolute_error", max_iter=500)
    found, expected = (
        abs(each.fit(rows[:3000], y[:3000]).predict(rows[3000:]) - y[3000:]).mean()
        for each in (ours, theirs)
    )
    assert found < min(1.03 * expected, 0.9 * abs(y[3000:] - 3).mean())


@pytest.mark.parametrize("loss", LOSSES[:4])
def test_each_loss_does_as_well_as_scikit_learns(loss):
    level = 0.8 if loss == "quantile" else 0.5
    theirs = GradientBoostingRegressor(loss=loss, alpha=0.8 if loss == "quantile" else 0.9)
    theirs.set_params(n_estimators=12, learning_rate=0.3, random_state=0)
    ours, expected = (
        mean_pinball_loss(Y, model.fit(X, Y).predict(X), alpha=level)
        for model in (booster(loss), theirs)
    )
    assert ours == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("loss", LOSSES)
def test_weights_warm_starts_stages_and_files_agree(loss, tmp_path):
    repeats = np.arange(len(Y)) % 3
    model = booster(loss).fit(X, Y, repeats)
    expected = model.predict(X)
    repeated = booster(loss).fit(X.repeat(repeats, 0), Y.repeat(repeats))
    np.testing.assert_allclose(repeated.predict(X), expected, rtol=1e-9)
    np.testing.assert_allclose([*model.staged_predict(X)][-1], expected, rtol=1e-12)
    error = np.sqrt(np.average((expected - Y) ** 2, 0, repeats))
    assert model.history_["training_error"][-1] == pytest.approx(error)
    total = model.contributions(X).sum(axis=1)
    np.testing.assert_allclose(np.exp(total) if loss in POWERS else total, expected)
    booster(loss, n_estimators=5, warm_start=True).fit(X, Y, repeats).save(tmp_path / "m.json")
    resumed = reweigh.load(tmp_path / "m.json").set_params(n_estimators=12).fit(X, Y, repeats)
    np.testing.assert_allclose(resumed.predict(X), expected, rtol=1e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_boosts_another_learner(loss):
    model = booster(loss, estimator=LinearRegression(), n_estimators=40).fit(X, Y)
    predicted = pickle.loads(pickle.dumps(model)).predict(X)
    assert np.corrcoef(predicted, Y)[0, 1] > 0.45
    if loss in ("quantile", "absolute_error"):
        assert (predicted > Y).mean() == pytest.approx(0.8 if loss == "quantile" else 0.5, abs=0.03)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("unit", [1e-90, 1e90])
def test_the_unit_of_y_and_a_constant_do_not_matter(loss, unit):
    expected = booster(loss).fit(X, Y).predict(X)
    np.testing.assert_allclose(booster(loss).fit(X, Y * unit).predict(X) / unit, expected, 1e-9)
    np.testing.assert_allclose(booster(loss).fit(X, np.full(len(X), unit)).predict(X), unit)


@pytest.mark.parametrize("loss", LOSSES[:-1])
def test_a_target_that_is_nearly_always_zero_is_learned(loss):
    y = 7.0 * (X[:, 0] > 1.7)
    predicted = booster(loss, n_estimators=60).fit(X, y).predict(X)
    np.testing.assert_allclose(predicted, y, atol=0.01)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_shrug_off_wild_targets(loss):
    wild = np.where(np.arange(len(Y)) % 100, Y, 1e6)
    clean, found = (booster(loss, min_samples_leaf=10).fit(X, y).predict(X) for y in (Y, wild))
    assert np.abs(found - Y).mean() < 1.03 * np.abs(clean - Y).mean()


def test_early_stopping_watches_the_models_own_loss():
    for loss, measure in [
        ("quantile", lambda *both: mean_pinball_loss(*both, alpha=0.8)),
        *((loss, partial(mean_tweedie_deviance, power=POWERS[loss])) for loss in POWERS),
    ]:
        model = booster(loss).fit(X[:400], Y[:400], X_val=X[400:], y_val=Y[400:])
        # The rounds start from the mean. Predictions are scaled to the total only after them.
        scale = np.exp(model._fitted.model.base[0]) / Y[:400].mean() if loss in POWERS else 1
        expected = [measure(Y[400:], stage / scale) for stage in model.staged_predict(X[400:])]
        np.testing.assert_allclose(model.history_["validation_loss"], expected)


def test_a_loss_that_does_not_belong_is_refused():
    with pytest.raises(ValueError, match="'square' is for algorithm='r2'"):
        booster("square").fit(X, Y)
    with pytest.raises(ValueError, match="'huber' is for algorithm='residual'"):
        AdaBoostRegressor(loss="huber").fit(X, Y)
    with pytest.raises(ValueError, match="quantile is for loss='quantile'"):
        booster("linear", quantile=0.9).fit(X, Y)
    with pytest.raises(ValueError, match="never negative"):
        booster("poisson").fit(X, Y, X_val=X, y_val=Y - 1)
    with pytest.raises(ValueError, match="power is for loss='tweedie'"):
        booster("poisson", power=1.2).fit(X, Y)
    with pytest.raises(ValueError, match="always above 0, but it has 0"):
        booster("gamma").fit(X, Y.round())
    booster("poisson").fit(X, Y - 1, Y > 1)  # rows of no weight are not there
    with pytest.raises(ValueError, match="never negative"):
        booster("poisson").fit(X, Y - 1)
    with pytest.raises(ValueError, match="to or from one with a log link"):
        booster("huber", warm_start=True).fit(X, Y).set_params(loss="poisson").fit(X, Y)


@pytest.mark.parametrize("task", ["numbers", "two classes", "three classes"])
def test_an_average_is_the_mean_of_its_boosters(task):
    y = Y if task == "numbers" else np.digitize(Y, [2, 5][: 1 + (task == "three classes")])
    first = booster("linear")
    if task != "numbers":
        first = reweigh.AdaBoostClassifier(algorithm="logit", n_estimators=12, max_depth=3)
    other, method = {"max_depth": 1, "learning_rate": 0.5}, "decision_function"
    method = "predict" if task == "numbers" else method
    both = clone(first).set_params(n_estimators=32, average_with=[other | {"share": 20 / 32}])
    parts = first, clone(first).set_params(n_estimators=20, **other)
    expected = np.mean([getattr(each.fit(X, y), method)(X) for each in parts], axis=0)
    np.testing.assert_allclose(getattr(both.fit(X, y), method)(X), expected, atol=1e-9)
    both.set_params(n_estimators=9).fit(X, y).set_params(n_estimators=32, warm_start=True)
    np.testing.assert_allclose(getattr(both.fit(X, y), method)(X), expected, atol=1e-9)


@pytest.mark.parametrize(
    "others",
    [[{}], [{"share": 1.0}], [{"share": 0.5, "loss": "huber"}], [{"share": 0.5, "max_depth": 0}]],
)
def test_a_bad_average_is_refused(others):
    with pytest.raises(ValueError, match="average_with"):
        booster("linear", average_with=others).fit(X, Y)


@pytest.mark.parametrize("loss", ["huber", "absolute_error", "squared_error", "poisson"])
def test_a_quantile_is_refused_with_another_loss(loss):
    X, y = np.arange(40.0)[:, None], np.arange(40.0)
    for kind in (AdaBoostRegressor, AdaBoostRegressorCV):
        with pytest.raises(ValueError, match="quantile is for loss='quantile'"):
            kind(algorithm="residual", loss=loss, quantile=0.9).fit(X, y)


@pytest.mark.parametrize("share", [0.01, 0.99])
def test_each_booster_of_an_average_must_get_a_round(share):
    X, y = np.arange(40.0)[:, None], np.arange(40.0) > 20
    model = AdaBoostRegressor(algorithm="residual", average_with=[{"share": share}])
    with pytest.raises(ValueError, match=r"a share of 0\.01 gets none of the 20 rounds"):
        model.set_params(n_estimators=20).fit(X, y)
    np.testing.assert_allclose(model.set_params(n_estimators=51).fit(X, y).predict(X), y, atol=1e-9)
