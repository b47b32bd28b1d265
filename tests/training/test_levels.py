"""Category columns: many levels, rare levels, ids, ordered levels, and levels that are new."""

import pickle
import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from engine.test_distributed import assert_same, fit_shards
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_pinball_loss, roc_auc_score
from sklearn.preprocessing import TargetEncoder

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, AdaBoostRegressorCV
from reweigh.export import to_c, to_sql
from reweigh.training.data import read_data
from reweigh.training.levels import group_levels
from reweigh.training.options import Options

N = 4000  # training rows; as many again are new
TASKS = ["two classes", "four classes", "labels", "numbers"]


def table(task, n_levels, effect, seed=0):
    random = np.random.default_rng(seed)
    numbers, code = random.normal(size=(2 * N, 4)), random.integers(n_levels, size=2 * N)
    latent = numbers + effect * random.normal(size=(n_levels, 4))[code]
    noisy = latent + random.gumbel(size=latent.shape)
    y = {
        "two classes": noisy[:, 0] > noisy[:, 1],
        "four classes": noisy.argmax(axis=1),
        "labels": noisy[:, :2] > 1,
        "numbers": latent[:, 0] + 3 * numbers[:, 1] + random.normal(size=2 * N) / 2,
    }[task]
    return pd.DataFrame(numbers).add_prefix("x").assign(code=code.astype(str)), y


def booster(task, **options):
    options = {
        "n_estimators": 40,
        "max_depth": 2,
        "learning_rate": 0.3,
        "random_state": 0,
    } | options
    if task == "numbers":
        return AdaBoostRegressor(algorithm="residual", **options)
    return AdaBoostClassifier(algorithm="mh" if task == "labels" else "gentle", **options)


def loss(task, X, y):
    model = booster(task).fit(X[:N], y[:N])
    if task == "numbers":
        return np.mean((model.predict(X[N:]) - y[N:]) ** 2)
    proba = model.predict_proba(X[N:])
    return log_loss(y[N:].ravel(), proba.ravel()) if task == "labels" else log_loss(y[N:], proba)


@pytest.mark.filterwarnings("ignore:Column 'code' has levels too rare")
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("n_levels", [100, 300, 3000])
def test_a_column_of_noise_levels_does_no_harm(task, n_levels):
    X, y = table(task, n_levels, 0)
    assert loss(task, X, y) < 1.01 * loss(task, X.drop(columns="code"), y)


@pytest.mark.parametrize("task", ["two classes", "four classes", "numbers"])
@pytest.mark.parametrize("n_levels", [100, 800])
def test_many_or_rare_levels_help_about_as_much_as_target_encoding(task, n_levels):
    X, y = table(task, n_levels, 1.5)
    encoder, numbers = TargetEncoder(), X.drop(columns="code")
    encoded = np.r_[
        encoder.fit_transform(X[["code"]][:N], y[:N]), encoder.transform(X[["code"]][N:])
    ]
    without, reference = loss(task, numbers, y), loss(task, np.c_[numbers, encoded], y)
    assert without - loss(task, X, y) > 0.7 * (without - reference) > 0


@pytest.mark.parametrize("other", ["a number", "a flag", "six levels"])
@pytest.mark.parametrize("task", ["two classes", "numbers"])
def test_levels_that_act_only_with_another_column_are_learned(task, other):
    # No first split gains from such levels, so one draw may be lucky or not.
    assert np.median([match_with_interaction(task, other, seed) for seed in range(8)]) > 0.8


def match_with_interaction(task, other, seed):
    random = np.random.default_rng(seed)
    X, _ = table(task, 40, 0)
    second = random.integers(2 if other == "a flag" else 6, size=2 * N)
    X["second"] = second.astype(str)
    side = X["x0"] if other == "a number" else random.permutation([-1, 1] * 3)[second]
    side = 2 * second - 1 if other == "a flag" else side
    signal = 2 * side * random.permutation([-1, 1] * 20)[X["code"].astype(int)]
    y = signal + random.logistic(size=2 * N)
    model = booster(task, max_depth=3).fit(X[:N], (y if task == "numbers" else y > 0)[:N])
    scores = model.predict(X[N:]) if task == "numbers" else model.decision_function(X[N:])
    return np.corrcoef(scores, signal[N:])[0, 1]


@pytest.mark.parametrize("n_levels", [20, 30, 40, 50, 60])
def test_levels_of_noise_that_stand_alone_cost_little(n_levels):
    X, y = table("two classes", n_levels, 0)
    with_code, without = (
        roc_auc_score(y[N:], booster("two classes").fit(T[:N], y[:N]).decision_function(T[N:]))
        for T in (X, X.drop(columns="code"))
    )
    assert with_code > without - 0.01


def signed_levels(n_rows, n_levels):
    random = np.random.default_rng(0)
    code, x = random.integers(n_levels, size=2 * n_rows), random.normal(size=2 * n_rows)
    sign = random.permutation(np.arange(n_levels) % 2 * 2 - 1)[code]
    return pd.DataFrame({"code": code.astype(str), "x": x}), sign, random


@pytest.mark.parametrize(("n", "n_levels"), [(3000, 16), (3000, 17), (3000, 36), (1500, 20)])
@pytest.mark.parametrize("task", ["two classes", "three classes", "numbers"])
def test_levels_that_leave_the_mean_alone_are_learned(task, n, n_levels):
    X, sign, _ = signed_levels(n, n_levels)
    y = sign * (X["x"].abs() - 0.67) > 0
    y = np.digitize(sign * X["x"], [-0.43, 0.43]) if task == "three classes" else y.astype(int)
    model = booster(task, max_depth=5, learning_rate=0.5).fit(X[:n], y[:n])
    assert np.mean(model.predict(X[n:]).round() == y[n:]) > 0.98


@pytest.mark.parametrize("n_levels", [16, 17, 30])
def test_levels_that_set_the_spread_move_a_quantile(n_levels):
    X, sign, random = signed_levels(N, n_levels)
    spread = np.where(sign > 0, 5, 0.5)
    y = spread * random.normal(size=2 * N)
    model = booster("numbers", loss="quantile", quantile=0.9).fit(X[:N], y[:N])
    ours, best = (
        mean_pinball_loss(y[N:], each, alpha=0.9)
        for each in (model.predict(X[N:]), 1.2816 * spread[N:])
    )
    assert ours < 1.06 * best


def share_alone(n_levels, n_rows, weight=1, positives=0.5):
    random, code = np.random.default_rng(0), np.arange(n_levels).repeat(n_rows)
    X = pd.DataFrame({"code": code.astype(str), "x": random.random(len(code))})
    options = Options.of(AdaBoostClassifier().get_params())
    data = read_data(options, X, random.random(len(X)) < positives, np.full(len(X), weight))
    grouped = group_levels(data, data.folds(options), options)
    return 1 - len(grouped.small_levels.get(0, ())) / n_levels


def test_levels_come_to_stand_alone_by_degrees():
    by_rows = [share_alone(60, n_rows) for n_rows in range(55, 126, 5)]
    by_levels = [share_alone(n_levels, 40) for n_levels in range(50, 14, -1)]
    for shares in by_rows, by_levels:
        assert (shares[0], shares[-1]) == (0, 1)
        assert np.abs(np.diff(shares)).max() < 0.2
    assert 0 < share_alone(60, 15, weight=5) == share_alone(60, 75) < 1
    assert abs(share_alone(60, 15, weight=6) - share_alone(60, 75)) < 0.3
    assert share_alone(60, 110, positives=0.05) == 0


@pytest.mark.parametrize(("n_levels", "count"), [(17, 1000), (40, 1000), (40, 30), (200, 14)])
def test_a_frequency_table_gives_the_model_of_its_rows(n_levels, count):
    random = np.random.default_rng(0)
    rate = random.uniform(0.1, 0.9, n_levels)
    rate[0] = 1  # a level of one row
    positives = random.binomial(count, rate)
    X = pd.DataFrame({"code": np.tile(np.arange(n_levels).astype(str), 2)})
    y, weight = np.repeat([1, 0], n_levels), np.r_[positives, count - positives]
    rows = np.arange(len(y)).repeat(weight)
    weighted = booster("two classes").fit(X, y, weight)
    repeated = booster("two classes").fit(X.iloc[rows], y[rows])
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-9)
    assert np.corrcoef(weighted.predict_proba(X[:n_levels])[:, 1], rate)[0, 1] > 0.8
    assert weighted.predict(X[:1]) == 1


def test_small_levels_tell_many_classes_apart():
    random = np.random.default_rng(0)
    code = random.integers(200, size=N)
    X = pd.DataFrame({"code": code.astype(str), "x": random.random(N)})
    model = AdaBoostClassifier(max_depth=None, n_estimators=3).fit(X[:3000], code[:3000] % 100)
    assert model.score(X[3000:], code[3000:] % 100) > 0.9


@pytest.mark.filterwarnings("ignore:Column 'code' has")
def test_a_customers_id_does_not_crowd_out_what_new_customers_have():
    random = np.random.default_rng(0)
    customer, traits = np.arange(2 * N) // 8, random.normal(size=(N // 4, 3))
    X = pd.DataFrame(traits[customer] + random.normal(size=(2 * N, 3)) / 2).add_prefix("x")
    y = (traits.sum(axis=1) + random.logistic(size=N // 4) > 0)[customer]
    without, with_id = (
        roc_auc_score(y[N:], AdaBoostClassifier().fit(T[:N], y[:N]).decision_function(T[N:]))
        for T in (X, X.assign(code=customer.astype(str)))
    )
    assert with_id > without - 0.03


def test_one_outlier_does_not_hide_the_levels():
    X, y = table("numbers", 800, 1.5)
    y[0] = 1e4
    with_code, without = (
        booster("numbers", loss="huber").fit(T[:N], y[:N]).score(T[N:], y[N:])
        for T in (X, X.drop(columns="code"))
    )
    assert with_code > without + 0.05


def test_a_column_that_is_the_whole_table_is_still_learned():
    random = np.random.default_rng(0)
    code = random.integers(150, size=2 * N)
    X, y = pd.DataFrame({"code": code.astype(str)}), (code % 2 == 0) ^ (random.random(2 * N) < 0.3)
    assert AdaBoostClassifier().fit(X[:N], y[:N]).score(X[N:], y[N:]) > 0.67


@pytest.mark.parametrize("form", ["once", "repeated", "weighted", "heavy", "ordered"])
def test_ids_neither_win_nor_are_stored(form):
    X, y = table("two classes", 2, 0)
    X, y = X[:500].assign(code=[f"person {i}" for i in range(500)]), y[:500]
    X = X.astype({"code": pd.CategoricalDtype(ordered=True)}) if form == "ordered" else X
    rows = np.arange(500).repeat(3 if form == "repeated" else 1)
    weight = {"weighted": np.arange(500) % 5 + 1, "heavy": np.full(500, 1000)}.get(form)
    with pytest.warns(UserWarning, match="'code' has levels too rare") as caught:
        model = AdaBoostClassifier().fit(X.iloc[rows], y[rows], weight)
    assert len(caught) == 1
    assert model.schema_.column(4).categories == ()
    assert model.feature_importances_[4] == 0


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("n_secrets", [3, 90])
@pytest.mark.parametrize("weight", [0, 1, 2, 1000])
def test_a_level_of_one_row_is_in_no_file(weight, n_secrets, ordered, tmp_path):
    X, y = table("two classes", 4, 2)
    X, y, weights = X[:600].copy(), y[:600], np.full(600, weight or 1)
    X.loc[: n_secrets - 1, "code"] = [f"1secret{i}@example.com" for i in range(n_secrets)]
    X["code"], weights[:n_secrets] = pd.Categorical(X["code"], ordered=ordered), weight
    model = booster("two classes").fit(X, y, weights)
    assert model.schema_.column(4).categories == ("0", "1", "2", "3")
    model.save(tmp_path / "model.json")
    are_new = weight == 0 and n_secrets == 90  # as rows without weight took no part
    with pytest.warns(UserWarning, match="never saw") if are_new else nullcontext():
        assert_array_equal(reweigh.load(tmp_path / "model.json").predict(X), model.predict(X))
    assert "secret" not in (tmp_path / "model.json").read_text() + to_sql(model) + to_c(model)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_column_that_no_tree_uses_is_forgotten_until_a_warm_start_needs_it(ordered):
    X, y = table("numbers", 10, 1)
    X["code"] = pd.Categorical(X["code"], ordered=ordered)
    model = booster("numbers", n_estimators=1, warm_start=True).fit(X, y)
    assert model.schema_.column(4).categories == ()
    model.predict(X)  # without a warning of new levels
    model.set_params(n_estimators=30).fit(X, y)
    assert len(model.schema_.column(4).categories) == 10
    assert_allclose(model.predict(X), booster("numbers", n_estimators=30).fit(X, y).predict(X))


def test_a_small_level_is_stored_only_if_a_split_lists_it():
    X, y = table("two classes", 800, 1.5)
    model = booster("two classes", n_estimators=2).fit(X, y)
    listed = model._fitted.ensemble.forest.levels
    assert 100 < len(set(listed)) == len(model.schema_.column(4).categories) < 700
    model.predict(X)  # without a warning of new levels
    with pytest.warns(UserWarning, match="'code' has levels that training never saw"):
        model.predict(X.assign(code="new"))


def test_intervals_keep_the_levels_that_only_they_use():
    X, sign, random = signed_levels(1000, 6)
    y = 20 * (X["x"] > 0) + np.where(sign > 0, 1, 0.1) * random.normal(size=len(X))
    model = AdaBoostRegressorCV(max_estimators=2, max_depth=1, learning_rate=1.0).fit(X, y)
    assert model.feature_importances_[0] < 0.01
    width = np.diff(pickle.loads(pickle.dumps(model)).predict_interval(X))[:, 0]
    assert width[sign > 0].mean() > 2 * width[sign < 0].mean()


@pytest.mark.parametrize("task", TASKS)
def test_weights_shards_warm_starts_and_files_give_one_model(task, tmp_path):
    X, y = table(task, 400, 1.5)
    X, y, X_new = X[:N].mask(np.random.default_rng(0).random((N, 5)) < 0.02), y[:N], X[N:]
    weight = np.random.default_rng(1).integers(4, size=N)
    model = booster(task, n_estimators=10).fit(X, y, weight)
    assert model.feature_importances_[4] > 0.05
    assert_same(fit_shards(model, X, y, weight.astype(float), edges=[1, 1500]), model, X_new)
    rows = np.arange(N).repeat(weight)
    repeated = booster(task, n_estimators=10).fit(X.iloc[rows], y[rows])
    booster(task, n_estimators=4, warm_start=True).fit(X, y, weight).save(tmp_path / "model.json")
    warm = reweigh.load(tmp_path / "model.json").set_params(n_estimators=10).fit(X, y, weight)
    for other in (repeated, warm):
        assert other.schema_ == model.schema_
        assert_allclose(other._scores(X_new), model._scores(X_new), atol=1e-9)


def test_watched_rows_are_scored_as_the_model_scores_them():
    X, y = table("numbers", 900, 1.5)
    model = booster("numbers").fit(X[:N], y[:N], X_val=X[N:], y_val=y[N:])
    stages = [np.sqrt(np.mean((each - y[N:]) ** 2)) for each in model.staged_predict(X[N:])]
    assert_allclose(model.history_["validation_loss"], stages)


def test_the_search_gains_from_levels_and_not_from_noise():
    scores = {}
    for name, effect in ("signal", 1.5), ("noise", 0):
        X, y = table("two classes", 200, effect)
        for columns in (list(X), list(X)[:4]):
            model = AdaBoostClassifierCV(max_estimators=30).fit(X[columns][:N], y[:N])
            scores[name, len(columns)] = model.score(X[columns][N:], y[N:])
    assert scores["signal", 5] > scores["signal", 4] + 0.08
    assert scores["noise", 5] > scores["noise", 4] - 0.01


GRADES = [f"grade {n}" for n in np.random.default_rng(0).permutation(30)]


@pytest.mark.parametrize("container", [pd.DataFrame, pa.table])
def test_ordered_levels_are_split_by_one_threshold(container):
    rank = np.arange(30).repeat(8)
    X = container(pd.DataFrame({"grade": pd.Categorical.from_codes(rank, GRADES, ordered=True)}))
    model = AdaBoostClassifier().fit(X, rank >= 15)
    assert (model.n_estimators_, model.score(X, rank >= 15)) == (1, 1)
    assert model.schema_.column(0).categories == tuple(GRADES)
    assert_array_equal(model.predict(pl.DataFrame({"grade": GRADES})), np.arange(30) >= 15)


@pytest.mark.parametrize("algorithm", ["samme", "logit"])
def test_ordered_levels_act_as_their_ranks_do(algorithm):
    random = np.random.default_rng(0)
    rank = random.choice(np.r_[-1, 0:30:2], 600)  # the odd ranks come only later
    y = np.sin(rank / 3) + random.normal(size=600) > 0
    new = np.r_[-1:30]
    as_levels, as_ranks = (
        lambda r: pd.DataFrame({"g": pd.Categorical.from_codes(r, GRADES, ordered=True)}),
        lambda r: np.where(r < 0, np.nan, r)[:, None],
    )
    ours, plain = (
        AdaBoostClassifier(algorithm=algorithm, max_depth=2)
        .fit(form(rank), y)
        .decision_function(form(new))
        for form in (as_levels, as_ranks)
    )
    assert_array_equal(ours, plain)


def test_levels_of_a_few_rows_are_learned():
    X = pd.DataFrame({"grade": np.repeat(GRADES, 8), "size": 1})
    assert AdaBoostClassifier().fit(X, np.arange(240) >= 120).score(X, np.arange(240) >= 120) == 1
    X["size"] = np.random.default_rng(0).random(240)
    assert AdaBoostClassifier().fit(X, np.arange(240) >= 120).score(X, np.arange(240) >= 120) == 1


def test_levels_that_training_never_saw_are_named_once():
    X, y = table("two classes", 10, 1.5)
    model = AdaBoostClassifier(n_estimators=5, warm_start=True).fit(X, y)
    model.predict(X.assign(code=X["code"].mask(np.arange(2 * N) % 100 == 0, "new")))
    model.predict(X.assign(code=None))
    with pytest.warns(UserWarning, match="'code' has levels that training never saw") as caught:
        model.predict(X.assign(code=X["code"] + " "))
    assert [each.filename for each in caught] == [__file__]
    with pytest.warns(UserWarning, match="'code' has levels that training never saw"):
        model.set_params(n_estimators=6).fit(X.replace({"code": {"3": "new"}}), y)


def test_what_cannot_be_used_or_checked_is_not_passed_over():
    X, y = table("two classes", 10, 0)
    X = X.drop(columns="code")
    mixed = X.rename(columns={"x0": 2024})
    for learner in (None, LogisticRegression()):
        with pytest.raises(TypeError, match="only supported if all input features have string"):
            AdaBoostClassifier(learner, n_estimators=1).fit(mixed, y)
    with pytest.raises(TypeError, match="only supported if all input features have string"):
        AdaBoostClassifier(n_estimators=1).fit(X.to_numpy(), y).predict(mixed)
    with pytest.warns(UserWarning, match="categorical_features is ignored"):
        AdaBoostClassifier(LogisticRegression(), n_estimators=1, categorical_features=[0]).fit(X, y)
    with pytest.warns(UserWarning, match="Only one of X_val and the training table"):
        model = AdaBoostClassifier(warm_start=True).fit(X, y, X_val=X.to_numpy(), y_val=y)
    with pytest.warns(UserWarning, match="Only one of X and the training table"):
        model.fit(X.to_numpy(), y)
    with pytest.raises(ValueError, match="cannot change categorical_features"):
        model.set_params(categorical_features=["x0"]).fit(X, y)


def test_another_learner_gets_the_frame_as_it_was_given():
    code = np.random.default_rng(0).integers(40, size=2000)
    X, y = pd.DataFrame({"code": pd.Categorical(code)}), code % 2
    learner = HistGradientBoostingClassifier(max_iter=3, max_depth=1)
    model = AdaBoostClassifier(learner, n_estimators=2).fit(X, y)
    assert pickle.loads(pickle.dumps(model)).score(X, y) == 1
    assert model[0].is_categorical_.tolist() == [True]
    on_arrays = AdaBoostClassifier(LogisticRegression(), n_estimators=2).fit(
        code[:, None], code > 9
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        on_arrays.predict(pd.DataFrame({"code": code}))
    assert len(caught) == 1  # ours, and none from the learners


def test_the_scorecard_names_every_level():
    X, y = table("two classes", 40, 1.5)
    card = AdaBoostClassifier(n_estimators=6).fit(X, y).scorecard()
    words = [level for step, _ in card["code"].steps() for level in step.split(", ")]
    assert sorted(words) == sorted([*set(X["code"]), "other or missing"])
    assert set(X["code"]) <= set(str(card).replace(",", " ").split())


def test_the_search_learns_smaller_levels_that_leave_the_mean_alone():
    X, sign, random = signed_levels(3000, 60)
    y = sign * X["x"] + 0.4 * random.normal(size=6000)
    model = AdaBoostRegressorCV(max_estimators=200).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.75  # the best possible is 0.86


def test_levels_that_follow_each_other_in_time_are_learned():
    random, code = np.random.default_rng(0), np.arange(100).repeat(20)
    X = pd.DataFrame({"day": pd.date_range("2020", periods=2000), "code": code.astype(str)})
    effect = random.choice([-2, 2], 100)[code]
    model = booster("numbers").fit(X, effect + random.normal(size=2000))
    assert np.corrcoef(model.predict(X.assign(day=X["day"].max())), effect)[0, 1] > 0.9


def test_weights_of_two_do_not_make_a_table_of_ids_a_frequency_table():
    X = pd.DataFrame({"mail": [f"{at}@example.com" for at in range(60)], "x": np.arange(60) % 2})
    with pytest.warns(UserWarning, match="too rare"):
        model = booster("two classes").fit(X, np.arange(60) % 4 == 0, np.full(60, 2))
    assert model.schema_.column(0).categories == ()
