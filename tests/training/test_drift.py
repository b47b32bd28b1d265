"""The summary of the training rows, and what is measured against it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from loans import loans
from scipy.sparse import csr_array
from shards import together
from sklearn import ensemble
from sklearn.naive_bayes import GaussianNB

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostRegressor
from reweigh.tables import learn_schema
from reweigh.training.data import TreeData
from reweigh.training.drift import with_summary
from reweigh.training.fit import fit_model
from reweigh.training.options import Options
from reweigh.training.progress import Progress
from reweigh.training.session import start_fit
from reweigh.training.targets import numbers

X, Y = loans(900)
NEW = loans(2000, seed=1)[0]
RENAMED = NEW.replace({"purpose": {"business": "trade"}})
RESCALED = NEW.assign(income=NEW["income"] * 12)
AMOUNT = X["income"].fillna(50) / 20 - 3 * X["debt"] + (X["purpose"] == "business")


def summary(model):
    return model._fitted.model.summary


def counts(values, edges):
    values = np.asarray(values, float)
    return np.append(
        pd.cut(values, [-np.inf, *edges, np.inf]).value_counts(), np.isnan(values).sum()
    )


def psi(before, after):
    p, q = (each[before + after > 0] + 0.5 for each in (before, after))
    return np.sum((p / p.sum() - q / q.sum()) * np.log(p / p.sum() / (q / q.sum())))


@pytest.fixture(scope="module")
def model():
    return AdaBoostClassifier(n_estimators=60).fit(X, Y)


def test_the_index_is_that_of_numpy(model):
    moved = RESCALED.assign(purpose=NEW["purpose"].replace("car", "home"))
    found = model.drift(moved)
    assert list(found) == list(X.columns[np.sort(model.feature_order_)])
    for name in ("income", "debt", "late payments"):
        edges = summary(model).columns[X.columns.get_loc(name)].edges
        expected = psi(counts(X[name], edges), counts(moved[name], edges))
        assert found[name] == pytest.approx(expected)
    levels = pd.concat([each["purpose"].value_counts() for each in (X, moved)], axis=1).fillna(0)
    assert found["purpose"] == pytest.approx(psi(*levels.to_numpy().T))
    assert summary(model).columns[1].counts == [90] * 10 + [0]
    assert set(model.drift(X).values()) == {0} == {model.score_drift(X)}
    assert (
        model.drift(pl.DataFrame(moved.astype(object).where(moved.notna(), None).to_dict("list")))
        == found
    )


def test_the_index_of_the_scores_is_that_of_numpy():
    model = AdaBoostRegressor(n_estimators=10, random_state=0).fit(X, AMOUNT)
    before, after = (
        counts(model.predict(each), summary(model).scores.edges) for each in (X, RESCALED)
    )
    assert model.score_drift(RESCALED) == pytest.approx(psi(before, after))


@pytest.mark.parametrize(
    ("booster", "y"),
    [
        (AdaBoostClassifier(class_weight={"bad": 9, "good": 1}, n_iter_no_change=20), Y),
        (AdaBoostClassifier(max_depth=2), np.digitize(AMOUNT, [1, 2])),
        (AdaBoostClassifier(algorithm="mh"), np.c_[AMOUNT > 2, Y == "bad"]),
        (AdaBoostClassifier(algorithm="logit", average_with=[{"share": 0.5, "max_depth": 2}]), Y),
        (AdaBoostRegressor(algorithm="residual"), AMOUNT),
        (reweigh.AdaBoostClassifierCV(max_estimators=30, max_depth=1), Y),
        (reweigh.AdaBoostRegressorCV(max_estimators=30, max_depth=2), AMOUNT),
    ],
)
def test_every_model_notices_a_renamed_level_and_other_units(booster, y, tmp_path):
    booster.fit(X, y).save(tmp_path / "model.json")
    for model in (
        booster,
        reweigh.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(booster)),
    ):
        assert model.drift(NEW) == booster.drift(NEW)
        assert max(*model.drift(NEW).values(), model.score_drift(NEW)) < 0.05
        assert [name for name, index in model.drift(RESCALED).items() if index > 0.1] == ["income"]
        assert model.score_drift(RESCALED) > 0.1
        with pytest.warns(UserWarning, match="'purpose' has levels that training never saw"):
            assert model.drift(RENAMED)["purpose"] > 1


def test_a_warm_start_summarises_its_latest_rows():
    model = AdaBoostClassifier(n_estimators=10, warm_start=True).fit(X, Y)
    later = X.assign(income=X["income"] + 50)
    assert model.drift(later)["income"] > 1
    assert model.set_params(n_estimators=20).fit(later, Y).drift(later)["income"] == 0


def test_a_model_without_a_summary_asks_for_a_refit():
    rows = X[["debt", "noise"]]
    old = [reweigh.load(Path(__file__).parents[1] / f"fixtures/v{v}/stumps.json") for v in (1, 2)]
    converted = reweigh.from_sklearn(ensemble.AdaBoostClassifier(n_estimators=2).fit(rows, Y))
    for model in *old, converted, AdaBoostClassifier(GaussianNB(), n_estimators=1).fit(rows, Y):
        with pytest.raises(ValueError, match="Refit"):
            model.drift(rows)


@pytest.mark.filterwarnings("ignore:.*too rare")
@pytest.mark.parametrize("n_rows", [3, 9, 14, 40, 200])
def test_no_row_can_be_read_from_the_summary(n_rows):
    rows = np.random.default_rng(0).normal(size=(n_rows, 2))
    rows[0, 0], rows[1, 0], rows[4:, 1] = np.nan, np.inf, np.nan
    model = AdaBoostRegressor(algorithm="residual").fit(rows, np.arange(n_rows))
    for each in *summary(model).columns.values(), summary(model).scores:
        assert sum(each.counts) == n_rows
        assert min(filter(None, each.counts)) >= min(5, n_rows)
        assert not np.isin(each.edges, np.c_[rows, model.predict(rows)]).any()


def test_a_text_counts_by_its_number_of_terms():
    random = np.random.default_rng(0)
    words = random.choice([a + b + "x" for a in "abcdef" for b in "ghijkl"], (1200, 8))
    texts = pd.DataFrame({"note": [*map(" ".join, words)], "size": random.random(1200)})
    y = np.isin(words, ["agx", "bhx", "cix", "djx"]).sum(axis=1) + texts["size"] > 1.5
    model = AdaBoostClassifier().fit(texts[:600], y[:600])
    assert model.drift(texts[:600]) == {"note": 0, "size": 0}
    assert model.drift(texts[600:])["note"] < 0.1 < 1 < model.drift(texts.assign(note="?"))["note"]


@pytest.mark.filterwarnings("ignore:.*too rare")
@pytest.mark.parametrize("rows_per_level", [1.5, 3, 10])
def test_the_new_levels_that_training_leads_one_to_expect_are_no_drift(rows_per_level):
    random = np.random.default_rng(0)
    code = random.integers(int(900 / rows_per_level), size=5000)
    rows, y = (
        pd.DataFrame({"code": code.astype(str), "noise": random.random(5000)}),
        code % 3 + random.normal(0, 0.1, 5000),
    )
    model = AdaBoostRegressor(algorithm="residual", n_estimators=2, max_depth=1)
    assert model.fit(rows[:900], y[:900]).drift(rows[:900]) == {"code": 0}
    model.predict(rows[900:])  # without a warning
    with pytest.warns(UserWarning, match="'code' has levels that training never saw"):
        model.predict(rows.assign(code="new"))


def test_predict_warns_of_a_few_new_levels_only_among_many_rows(model):
    model.predict(RENAMED[:8])
    some = NEW.assign(purpose=NEW["purpose"].mask(NEW.index % 15 == 0, "boat"))
    with pytest.warns(UserWarning, match="'purpose' has levels that training never saw in 134"):
        model.predict_proba(some)


@pytest.mark.parametrize("n_rows", [300, 12_000])
def test_weights_storage_threads_and_shards_leave_no_trace(n_rows):
    random = np.random.default_rng(0)
    rows = random.normal(size=(n_rows, 4)) * (random.random((n_rows, 4)) < 0.8)
    y, repeats = rows.sum(axis=1).round(), random.integers(3, size=n_rows)
    params = AdaBoostRegressor(algorithm="residual", n_estimators=4, n_jobs=1).get_params()
    weighted = AdaBoostRegressor(**params).fit(rows, y, repeats)
    order = random.permutation(np.arange(n_rows).repeat(repeats))
    sparse = AdaBoostRegressor(**params | {"n_jobs": 2}).fit(csr_array(rows[order]), y[order])
    assert sparse.drift(csr_array(rows + 1)) == weighted.drift(rows + 1)

    def fit(comm):
        own = np.split(order, [1, 100])[comm.rank]
        data = TreeData(learn_schema(rows)[0], rows[own], numbers(y[own], len(own)), None, comm)
        fitted = fit_model(session := start_fit(Options.of(params), data), Progress())
        return with_summary(fitted, fitted, data, session.folds).model.summary

    for other in summary(sparse), *together(fit, 3)[0]:
        assert other.columns == summary(weighted).columns
        assert other.scores.counts == summary(weighted).scores.counts


@pytest.mark.parametrize(
    "damage",
    [
        {"n_rows": 0},
        {"columns": {"7": {"edges": [], "counts": [5, 0]}}},
        {"scores": {"edges": [2, 1], "counts": [5, 5, 5, 0]}},
        {"scores": {"edges": [1], "counts": [5, 5]}},
        {"scores": {"edges": [], "counts": [9, -1]}},
        {"scores": {"edges": [], "counts": [0, 0]}},
    ],
)
def test_a_damaged_summary_is_refused(model, damage, tmp_path):
    model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["model"]["summary"] |= damage
    path.write_text(json.dumps(document))
    with pytest.raises(reweigh.ModelFileError, match="summary"):
        reweigh.load(path)
