"""Dicts as rows. A record must give what the same row gives in a frame."""

import json
import pickle
import unicodedata
from collections import OrderedDict, defaultdict
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import MappingProxyType
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec.structs import replace
from numpy.testing import assert_array_equal
from scipy.sparse import issparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostRegressor, PoolBoostClassifier
from reweigh.estimators.internal import encode_rows, fitted_model, set_missing_codes
from reweigh.model.outputs import probabilities
from reweigh.tables import records as reading

pytestmark = pytest.mark.filterwarnings(
    "ignore:Column .* (has levels|seems)", "ignore:Boosting stop"
)

CITIES = ["Zürich", "Köln", "L'Aquila", "São Paulo", "", "02134", "(1, 2]"]
WORDS = ["the", "café", "won't", "call", "now", "FREE", "prize", "lunch", "İzmir", "today"]
ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "UTC"]
NO_DATE = pd.Timestamp("1900-01-01")


def times(random, n_rows, unit="s"):
    """Draw times of several decades, a third of them near a change of Berlin's clocks."""
    changes = pd.to_datetime(random.choice(["2023-03-26", "2023-10-29"], n_rows))
    near = changes + pd.to_timedelta(random.integers(0, 8, n_rows) * 30, "min")
    far = pd.to_datetime(random.integers(-(10**17), 18 * 10**17, n_rows)).floor(unit)
    return pd.Series(far.where(random.random(n_rows) < 0.7, near))


def table(random, n_rows, zone, text):
    """Draw a table with each kind of column, and with gaps in most."""
    columns = {
        "float": random.choice([*random.normal(size=30), np.inf, -999], n_rows),
        "narrow": random.normal(size=n_rows).astype(np.float32),
        "count": pd.array(random.integers(-3, 9, n_rows), "Int64"),
        "huge": pd.array(2**60 + random.integers(0, 99, n_rows), "Int64"),
        "price": [Decimal(int(cents)) / 100 for cents in random.integers(0, 999, n_rows)],
        "flag": pd.array(random.random(n_rows) < 0.5, "boolean"),
        "city": random.choice(CITIES, n_rows),
        "rare": random.zipf(1.3, n_rows).astype(str),
        "id": random.random(n_rows).astype(str),
        "code": pd.Categorical(random.choice([3, 0, 20], n_rows)),
        "share": pd.Categorical(random.choice([0.1, 2.0, np.inf], n_rows)),
        "yes": pd.Categorical(random.random(n_rows) < 0.5),
        "size": pd.Categorical(random.choice([*"SML"], n_rows), [*"SML"], ordered=True),
        "holiday": pd.Categorical(
            pd.to_datetime(random.choice(["2024-01-01", "2024-05-01"], n_rows))
        ),
        "day": times(random, n_rows).dt.date,
        "local": times(random, n_rows).mask(random.random(n_rows) < 0.1, NO_DATE),
        "fine": times(random, n_rows, "us"),
        "zoned": times(random, n_rows).dt.tz_localize("UTC").dt.tz_convert(zone),
        "wait": pd.to_timedelta(random.integers(0, 10**9, n_rows), "ms"),
        "opens": [time(hour, 30) for hour in random.integers(0, 24, n_rows)],
    }
    if text:
        columns["note"] = [" ".join(random.choice(WORDS, 7)) for _ in range(n_rows)]
    frame = pd.DataFrame(columns)
    return frame.mask(random.random(frame.shape) < 0.1)


def retyped(text):
    if not isinstance(text, str):
        return text
    return unicodedata.normalize("NFD", text).replace("'", "\u2019").replace("2]", "2.0]")


def as_json(records):
    def spelled(value):
        return float(value) if isinstance(value, Decimal) else value.isoformat()

    filled = [{k: None if pd.isna(v) else v for k, v in each.items()} for each in records]
    return json.loads(json.dumps(filled, default=spelled))


def dense(matrix):
    return matrix.toarray() if issparse(matrix) else matrix


@pytest.mark.parametrize("seed", range(8))
def test_a_record_is_encoded_as_its_row_of_a_frame(seed):
    random, text = np.random.default_rng(seed), seed % 4 == 3
    X = table(random, 300, ZONES[seed % 4], text)
    model = AdaBoostRegressor(algorithm="residual", n_estimators=seed % 3 * 20 + 1, max_depth=4)
    model.fit(X, random.normal(size=len(X)))
    if seed % 2:
        set_missing_codes(model, [-999, 0, np.inf], [NO_DATE.value // 10**9] * (seed > 4), [])
    new = table(random, 40, ZONES[seed // 2], text)
    new["city"] = new["city"].map(retyped).mask(random.random(len(new)) < 0.1, "Oslo")
    if text:
        new["note"] = new["note"].map(retyped)
    if seed % 3 == 1:  # times with a zone for a column without one, and the reverse
        new["zoned"], new["fine"] = new["local"], new["zoned"]
    expected = dense(encode_rows(model, new))
    assert (~np.isnan(expected)).mean() > 0.5
    plain = new.to_dict("records")
    scalars = [{name: new[name].array[row] for name in new} for row in range(len(new))]
    for records in plain, scalars, as_json(plain):
        records = [{key: each[key] for key in random.permutation([*each])} for each in records]
        assert_array_equal(dense(encode_rows(model, records)), expected)
        singly = [dense(encode_rows(model, each | {"other": [1]}))[0] for each in records]
        assert_array_equal(singly, expected)


@pytest.fixture(scope="module")
def shop():
    random, n_rows = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "age": random.integers(18, 80, n_rows),
            "spent": random.exponential(50, n_rows),
            "city": random.choice(CITIES[:4], n_rows),
            "since": pd.date_range("2023-01-01", periods=n_rows)[random.permutation(n_rows)],
            "constant": 1.0,
        }
    )
    y = X["age"] / 20 + X["spent"] / 50 + (X["city"] == "Köln") + (X["since"].dt.day_of_week > 4)
    return X, y + random.normal(0, 0.3, n_rows)


@pytest.fixture(scope="module")
def model(shop):
    return AdaBoostClassifier(n_estimators=60).fit(shop[0], shop[1] > 4)


@pytest.fixture
def record():
    return {"age": 41, "spent": 12.5, "city": "Köln", "since": "2023-06-03"}


def assert_takes_records(calls, X):
    records = as_json(X.drop(columns="constant", errors="ignore").to_dict("records"))
    for call in calls:
        np.testing.assert_equal(call(records), call(X))
        np.testing.assert_equal(call(records[0]), call(X[:1]))


def methods(model, names, *more):
    def call(name):
        def result(X):
            n_rows = 1 if isinstance(X, dict) else len(X)
            found = getattr(model, name)(X, *(each[:n_rows] for each in more))
            return list(found) if name.startswith("staged") else found

        return result

    return map(call, names.split())


def test_every_method_of_a_classifier(shop, model):
    names = """predict predict_proba predict_log_proba decision_function staged_predict reasons
        staged_predict_proba staged_decision_function contributions drift score_drift"""
    X, y = shop[0][:30], shop[1][:30] > 4
    assert_takes_records(methods(model, names), X)
    assert_takes_records(methods(model, "score staged_score margins row_weights", y), X)
    assert_takes_records([model.scorecard().score, model.scorecard(pdo=20).score], X)
    assert_takes_records([model[3].predict, model[3].apply, model.truncated(5).predict_proba], X)
    card = reweigh.ScorecardClassifier().fit(shop[0], shop[1] > 4)
    assert_takes_records([card.predict_proba, card.reasons, card.scorecard().score], X)


def test_every_method_of_a_regressor(shop):
    model = reweigh.AdaBoostRegressorCV(max_estimators=40, algorithm="residual").fit(*shop)
    names = "predict predict_interval staged_predict contributions drift"
    assert_takes_records(methods(model, names), shop[0][:30])
    assert_takes_records(methods(AdaBoostRegressor().fit(*shop), "predict"), shop[0][:30])


def test_an_interval_needs_the_columns_of_its_own_trees():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"level": random.random(3000), "noisy": random.random(3000) < 0.5})
    y = 100 * (X["level"] > 0.5) + random.normal(size=3000) * (0.1 + X["noisy"])
    settings = {"algorithm": "residual", "max_depth": 1, "learning_rate": 1, "max_estimators": 1}
    model = reweigh.AdaBoostRegressorCV(**settings).fit(X, y)
    assert model.feature_order_.tolist() == [0]
    with pytest.raises(ValueError, match="lacks 'noisy'"):
        model.predict_interval({"level": 0.2})


def test_a_pool_of_votes():
    random = np.random.default_rng(0)
    y = random.choice(["ham", "spam"], 200)
    rule = np.where(random.random(200) < 0.8, y, "ham").astype(object)
    rule[::9] = None
    X = pd.DataFrame({"rule": rule, "score": (y == "ham") + random.normal(size=200)})
    model = PoolBoostClassifier(n_estimators=2).fit(X.assign(constant="ham"), y)
    calls = methods(model, "predict predict_proba staged_predict contributions")
    assert_takes_records(calls, X.assign(constant="ham"))
    with pytest.raises(ValueError, match="lacks 'rule'"):
        model.predict({"score": 1})
    with pytest.raises(ValueError, match="'rule': it held votes in training, but 'eggs'"):
        model.predict({"score": 1, "rule": "eggs"})


def test_a_pool_of_callables_gets_its_dicts_as_they_are():
    mails = [{"links": 3}, {"links": 0, "from": "a"}, {"links": 9}, {}]
    rule = lambda X: [each.get("links", 0) > 1 for each in X]  # noqa: E731
    model = PoolBoostClassifier([rule]).fit(mails, [True, False, True, False])
    assert model.predict([{}, {"links": 2}]).tolist() == [False, True]


def test_a_pool_of_estimators_that_were_fitted_to_frames():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
    y = X["a"] * X["b"] + X["a"] > 0
    pool = [LogisticRegression().fit(X, y), DecisionTreeClassifier(max_depth=2).fit(X, y)]
    model = PoolBoostClassifier(pool).fit(X, y)
    records = X[["b", "a"]].assign(id=7).to_dict("records")
    assert_array_equal(model.predict_proba(records), model.predict_proba(X))
    assert_array_equal(model.predict_proba(records[3]), model.predict_proba(X[3:4]))
    with pytest.raises(ValueError, match="lacks 'b'"):
        model.predict({"a": 1})


def test_an_empty_list_is_refused_as_an_empty_frame_is():
    with pytest.raises(ValueError, match="0 sample"):
        AdaBoostClassifier().fit([[0], [1]], [0, 1]).predict([])


def test_another_learner_gets_a_frame(shop):
    X, y = shop[0][["age", "city", "spent"]], shop[1] > 4
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.2)
    X.iloc[0] = np.nan
    columns = make_column_transformer(
        (OneHotEncoder(), ["city"]), (SimpleImputer(), make_column_selector("age|spent"))
    )
    learner = make_pipeline(columns, DecisionTreeClassifier(max_depth=2, random_state=0))
    model = AdaBoostClassifier(learner, n_estimators=5).fit(X, y)
    assert_takes_records(methods(model, "predict_proba staged_predict"), X[:30])
    with pytest.raises(ValueError, match="lacks 'age', 'spent'"):
        model.predict({"city": "Köln"})


def test_another_learner_without_pandas(shop, monkeypatch):
    X = pl.from_pandas(shop[0][["spent", "age"]])
    model = AdaBoostClassifier(LogisticRegression(), n_estimators=3).fit(X, shop[1] > 4)
    monkeypatch.setattr(reading, "find_spec", lambda name: None)
    records = [{"age": 30, "spent": 7}] * 200 + X.to_dicts()
    assert_array_equal(model.predict_proba(records)[200:], model.predict_proba(X))


def test_shap_shows_a_record_in_the_order_of_the_columns(model, record):
    pytest.importorskip("shap")
    shown = model.explanation(dict(reversed(record.items()))).display_data
    assert shown[0, :4].tolist() == [41, 12.5, "Köln", "2023-06-03"]


def test_any_mapping_is_a_record_and_is_not_changed(model, record):
    expected, lenient = model.predict_proba(record), defaultdict(float, record)
    for given in OrderedDict(record), MappingProxyType(record), (record,), lenient:
        assert_array_equal(model.predict_proba(given), expected)
    assert lenient == record


def test_an_absent_key_is_named(model, record):
    with pytest.raises(ValueError, match="Record 0 lacks 'age', 'city', which the model uses"):
        model.predict({"spent": 1, "since": None, "Age": 41})
    with pytest.raises(ValueError, match="Record 2 lacks 'age', 'city', 'since', 'spent'"):
        model.predict([record, record, {}])
    with pytest.raises(TypeError, match="Record 1 is a list, not a dict"):
        model.predict([record, [*record.values()]])


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("age", "forty", "could not convert"),
        ("age", [41], "not 'list'"),
        ("age", np.array([41]), "not 'ndarray'"),
        ("age", date(2024, 1, 1), "held number values in training, not date"),
        ("age", np.timedelta64(3, "ns"), "not duration"),
        ("age", 10**400, "too large"),
        ("age", 1j, "Complex"),
        ("city", 3, "held text values in training, not number"),
        ("city", {"name": "Köln"}, "not 'dict'"),
        ("since", "31/01/2024", "'31/01/2024' is no date in ISO 8601"),
        ("since", "", "'' is no date"),
        ("since", 1_700_000_000, "held date values in training, not number"),
        ("since", timedelta(1), "not duration"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_type_is_named(model, record, name, value, cause):
    for given in record | {name: value}, [record | {name: value}] * 2:
        with pytest.raises((ValueError, TypeError), match=f"column '{name}': .*{cause}"):
            model.predict(given)


def test_a_number_may_be_spelled(model, record):
    assert_array_equal(encode_rows(model, record | {"age": "41"}), encode_rows(model, record))


def test_equal_times_keep_their_own_offsets(shop):
    twice = datetime(2023, 10, 29, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    X, y = shop[0][["since"]], shop[1]
    zoned = AdaBoostRegressor().fit(X.assign(since=X["since"].dt.tz_localize("CET")), y)
    first, second = encode_rows(zoned, [{"since": twice}, {"since": twice.replace(fold=1)}])[:, 0]
    assert (first, second) == (twice.timestamp(), twice.timestamp() + 3600)
    one_instant = [{"since": "2024-01-01T12:00+02:00"}, {"since": "2024-01-01T10:00Z"}]
    first, second = encode_rows(AdaBoostRegressor().fit(X, y), one_instant)[:, 0]
    assert first - second == 7200  # as local times


def test_nanoseconds_are_kept():
    X = pd.DataFrame({"at": pd.Timestamp("2024-01-01") + pd.to_timedelta(range(20), "ns")})
    model = AdaBoostClassifier(n_estimators=1).fit(X, np.arange(20) >= 10)
    assert [model.predict({"at": X["at"][row]})[0] for row in (9, 10)] == [False, True]


def test_many_new_levels_are_warned_of(model, record):
    with pytest.warns(UserWarning, match="'city' has levels that training never saw in 20 of"):
        model.predict([record | {"city": "Oslo"}] * 20)


def test_records_need_names():
    X = np.random.default_rng(0).random((50, 2))
    model = AdaBoostRegressor(n_estimators=3).fit(X, X[:, 1])
    with pytest.raises(ValueError, match="have no distinct names"):
        model.predict({"x0": 0.5, "x1": 0.2})
    model.set_feature_names(["a", "b"])
    assert model.predict({"b": X[0, 1], "a": X[0, 0]}) == model.predict(pl.DataFrame(X, [*"ab"]))[0]
    with pytest.raises(ValueError, match="have no distinct names"):
        model.set_feature_names(["a", "a"]).predict({"a": 0.5})


def test_fit_asks_for_a_frame(model, record):
    for X in record, [record] * 2:
        with pytest.raises(TypeError, match="make a data frame"):
            AdaBoostClassifier().fit(X, [0, 1])


def test_records_follow_a_model_that_is_saved_or_refitted(shop, record, tmp_path):
    X, y = shop
    model = AdaBoostRegressor(n_estimators=5).fit(X, y)
    before = pickle.dumps(model)
    expected = model.predict(record)
    assert pickle.dumps(model) == before
    model.save(tmp_path / "model.json")
    assert reweigh.load(tmp_path / "model.json").predict(record) == expected
    assert model.fit(X[["age"]], y).predict({"age": X["age"][0]}) == model.predict(X[["age"]])[0]


@pytest.mark.parametrize("threshold", [None, 0.2])
@pytest.mark.parametrize("intercepts", [[], [-1.5], [1e-9]])
def test_one_row_gets_the_probabilities_of_a_batch(model, threshold, intercepts):
    sizes = [0, *np.geomspace(1e-18, 1e4, 400)]
    scores = np.outer(sizes, [-1, 1]).reshape(-1, 1)
    for shift in 0.0, 0.3:
        link = {"probability_intercepts": intercepts, "probability_shift": shift}
        linked = replace(fitted_model(model).model, threshold=threshold, **link)
        singly = [probabilities(linked, score[None])[0] for score in scores]
        assert_array_equal(singly, probabilities(linked, scores))
