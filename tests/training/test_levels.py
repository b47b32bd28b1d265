"""Category columns: many levels, rare levels, ids, ordered levels, and levels that are new."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from engine.test_distributed import assert_same, fit_shards
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import TargetEncoder

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor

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
@pytest.mark.parametrize("n_levels", [30, 300, 3000])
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
    random = np.random.default_rng(0)
    X, _ = table(task, 40, 0)
    second = random.integers(2 if other == "a flag" else 6, size=2 * N)
    X["second"] = second.astype(str)
    side = X["x0"] if other == "a number" else random.permutation([-1, 1] * 3)[second]
    side = 2 * second - 1 if other == "a flag" else side
    signal = 2 * side * random.permutation([-1, 1] * 20)[X["code"].astype(int)]
    y = signal + random.logistic(size=2 * N)
    model = booster(task, max_depth=3).fit(X[:N], (y if task == "numbers" else y > 0)[:N])
    scores = model.predict(X[N:]) if task == "numbers" else model.decision_function(X[N:])
    assert np.corrcoef(scores, signal[N:])[0, 1] > 0.6


@pytest.mark.parametrize("n_levels", [20, 50])
def test_large_levels_of_noise_win_no_split(n_levels):
    X, y = table("numbers", n_levels, 0)
    assert booster("numbers", max_depth=4).fit(X, y).feature_importances_[4] == 0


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


def test_one_wild_target_does_not_hide_the_levels():
    X, y = table("numbers", 800, 1.5)
    y[0] = 1e4
    model = booster("numbers", n_estimators=1).fit(X[:N], y[:N])
    assert len(model.schema_.column(4).categories) > 700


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


def test_a_column_of_plain_text_is_not_emptied_in_silence():
    X = pd.DataFrame({"grade": np.repeat(GRADES, 8), "size": 1})
    with pytest.warns(
        UserWarning, match="'grade' has levels too rare|no better than chance"
    ) as caught:
        AdaBoostClassifier().fit(X, np.arange(240) >= 120)
    assert "'grade'" in str(caught[0].message)
    X["size"] = np.random.default_rng(0).random(240)  # rows that differ are evidence
    assert AdaBoostClassifier().fit(X, np.arange(240) >= 120).score(X, np.arange(240) >= 120) == 1


def test_levels_that_training_never_saw_are_named_once():
    X, y = table("two classes", 10, 1.5)
    model = AdaBoostClassifier(n_estimators=5, warm_start=True).fit(X, y)
    model.predict(X.assign(code=X["code"].mask(np.arange(2 * N) % 3 == 0, "new")))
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
