"""A date's weekday, month and hour."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from msgspec.structs import replace
from runtimes import RUNTIMES

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostRegressor
from reweigh.model.schema import Column
from reweigh.tables import encode, learn_schema


def times(n=600, first="2019", last="2023", zone=None, seed=0, unit="s"):
    low, high = np.array([first, last], f"M8[{unit}]").view(np.int64)
    when = pd.Series(np.random.default_rng(seed).integers(low, high, n).view(f"M8[{unit}]"))
    when = when.mask(np.arange(n) % 50 == 7)
    return pd.DataFrame({"when": when.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else when})


def parts_by_pandas(X):
    when = X["when"].dt
    return np.column_stack([when.day_of_week, when.month - 1, when.hour])


def demand(X):
    weekday, month, hour = np.nan_to_num(parts_by_pandas(X)).T
    return 5.0 * (weekday >= 5) + 3 * np.sin(month) + np.cos(hour)


@pytest.mark.parametrize("zone", [None, "America/Chicago", "Australia/Lord_Howe", "+05:30"])
@pytest.mark.parametrize(
    "container", [lambda X: X, pl.from_pandas, pa.table, lambda X: X.astype(object)]
)
def test_parts_are_read_on_the_local_clock(zone, container):
    if zone == "+05:30" and container is pl.from_pandas:
        zone = "Asia/Kolkata"  # Polars has only named zones
    schema, _ = learn_schema(container(times(zone=zone)))
    later = times(5000, "1880", "2090", zone, seed=1)
    np.testing.assert_array_equal(encode(later, schema)[:, 1:], parts_by_pandas(later))


def test_midnights_before_1970_keep_their_weekday():
    X = pd.DataFrame({"when": pd.date_range("1955", "1970", tz="America/New_York")})
    schema, matrix = learn_schema(X)
    assert schema.column(0).derived == ("weekday", "month")
    np.testing.assert_array_equal(matrix[:, 1], X["when"].dt.day_of_week)


def test_a_zones_table_is_built_once():
    when = times(zone="America/New_York")["when"]
    schema, _ = learn_schema(pd.DataFrame({"a": when, "b": when.shift()}))
    assert schema.column(0).clock is schema.column(1).clock is not None


def test_the_training_zone_stands_and_changes_on_the_second():
    schema, _ = learn_schema(times(zone="Europe/London"))
    when = pd.to_datetime(["2031-03-30 00:59:59", "2031-03-30 01:00:00"], utc=True)
    for given in (
        when,
        when.tz_convert("Asia/Tokyo"),
        when.tz_convert("Europe/London").tz_localize(None),
    ):
        assert encode(pd.DataFrame({"when": given}), schema)[:, 3].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("step", "n", "parts"),
    [
        ("min", 600, ()),
        ("h", 100, ("hour",)),
        ("D", 6, ()),
        ("B", 200, ("weekday",)),
        ("D", 800, ("weekday", "month")),
        ("W", 200, ("month",)),
        ("ME", 60, ("month",)),
        ("YS", 60, ()),
    ],
)
def test_only_the_parts_that_the_column_resolves(step, n, parts):
    when = pd.date_range("2020-01-01", periods=n, freq=step, tz="Europe/London")
    assert learn_schema(pd.DataFrame({"when": when}))[0].column(0).derived == parts


def test_later_weeks_are_predicted_and_the_date_is_credited():
    X = pd.DataFrame({"noise": np.arange(700) % 11, "day": pd.date_range("2020", periods=700)})
    y = 10.0 - 6 * (X["day"].dt.day_of_week >= 5)
    model = AdaBoostRegressor(algorithm="residual", max_depth=1).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.999
    assert model.feature_importances_ == pytest.approx([0, 1])
    assert model.gain_importances_ == pytest.approx([0, 1])
    assert model.feature_order_.tolist() == [model[0].column_] == [1]
    assert "day (weekday) in {Sat, Sun}" in str(model[0])
    assert next(model.scorecard()["day (weekday)"].steps())[0] == "Sat, Sun"


def test_a_dates_contribution_is_that_of_its_parts():
    X = times().assign(size=np.arange(600) % 7)
    model = AdaBoostRegressor(algorithm="residual").fit(X, demand(X) * X["size"])
    whole, detailed = model.contributions(X), model.contributions(X, detailed=True)
    assert [*map(model.schema_.name, range(1, 3))] == ["size", "when (weekday)"]
    np.testing.assert_allclose(whole.sum(axis=1), model.predict(X), atol=1e-9)
    np.testing.assert_allclose(whole[:, 0], detailed[:, [0, 2, 3, 4]].sum(axis=1), atol=1e-9)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    ("zone", "unit", "span"),
    [("America/Chicago", "ms", ("1960", "2110")), (None, "s", ("1500", "2500"))],
)
def test_exports_take_the_date_alone(runtime, zone, unit, span):
    X = times(zone=zone, unit=unit)
    model = AdaBoostRegressor(algorithm="residual", n_estimators=30).fit(X, demand(X))
    rows = times(1500, *span, "UTC" if zone else None, seed=1, unit=unit)
    edges = pd.date_range("1999-12-31", periods=500, freq="D", tz=zone, unit=unit)
    edges = edges.append(edges - pd.Timedelta(1, unit)).to_frame(name="when")
    rows = pd.concat([rows, edges.astype(rows["when"].dtype)], ignore_index=True)
    np.testing.assert_array_equal(RUNTIMES[runtime](model, rows)[0], model.predict(rows))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_exports_of_stumps_that_use_only_a_part(runtime):
    X = times().assign(size=np.arange(600) % 3)
    y = (X["when"].dt.day_of_week >= 5) & (X["size"] > 0)
    model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    assert model._fitted.ensemble.forest.used_columns.tolist() == [1, 2]
    chances = RUNTIMES[runtime](model, X)[1]
    np.testing.assert_allclose(chances, model.predict_proba(X), atol=1e-12)


def test_saved_and_warm_started(tmp_path):
    X, path = times(zone="Europe/Paris"), tmp_path / "model.json"
    options = {"algorithm": "residual", "warm_start": True}
    AdaBoostRegressor(n_estimators=5, **options).fit(X, demand(X)).save(path)
    continued = reweigh.load(path).set_params(n_estimators=10).fit(X, demand(X))
    whole = AdaBoostRegressor(n_estimators=10, **options).fit(X, demand(X))
    np.testing.assert_allclose(continued.predict(X), whole.predict(X), atol=1e-9)
    for damage in (
        {"derived": ["year"]},
        {"derived": []},
        {"clock": {"changes": [1], "offsets": [0]}},
    ):
        whole.save(path)
        document = json.loads(path.read_text())
        document["model"]["schema"]["special"]["0"] |= damage
        path.write_text(json.dumps(document))
        with pytest.raises(reweigh.ModelFileError):
            reweigh.load(path)


def test_a_schema_without_parts_gets_none():
    schema, _ = learn_schema(X := times())
    assert encode(X, replace(schema, special={0: Column("date")})).shape == (600, 1)
