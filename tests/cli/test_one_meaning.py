"""A value means the same at the command line, in Python, in a pickle and in every export."""

import pickle
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import polars as pl
import postgres
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from runtimes import RUNTIMES
from scipy.sparse import csr_array

from reweigh import AdaBoostRegressor, load
from reweigh.export import to_c, to_onnx, to_sql

FIT = "-o m.json --task regression --algorithm residual --depth 3 --rounds 5 --holdout 0"
CURLY = "\N{RIGHT SINGLE QUOTATION MARK}"


def fit(reweigh, X, y, options="--no-tuning", name="t.csv"):
    table = X.assign(y=y)
    table.to_csv(name, index=False) if name.endswith("csv") else table.to_parquet(name)
    result = reweigh(f"fit {name} {FIT} {options}")
    assert result.status == 0, result.err
    return load("m.json")


def in_python(X, y, **options):
    model = AdaBoostRegressor(algorithm="residual", n_estimators=5, **options).fit(X, y)
    model.save("m.json")
    return model


def assert_one_answer(reweigh, model, X, expected, runtimes=RUNTIMES):
    X.assign(id=1).to_csv("new.csv", index=False)
    printed = [float(row[0]) for row in reweigh("predict m.json new.csv").rows[1:]]
    assert_allclose(printed, expected, atol=1e-9)
    assert_allclose(model.predict(X), expected, atol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), expected, atol=1e-9)
    for name in runtimes:
        assert_allclose(
            RUNTIMES[name](model, X)[0].astype(float), expected, atol=1e-9, err_msg=name
        )


@pytest.mark.parametrize(
    ("code", "beside"),
    [(-999, {}), (0, {}), (1e30, {}), (-np.inf, {}), (-99.9, {"c": ["a", "b"] * 45})],
)
def test_a_code_for_a_missing_number(reweigh, code, beside):
    X, y = pd.DataFrame({"x": [code, 1.5, 7.0] * 30} | beside), [9, 1, 4] * 30
    model = fit(reweigh, X, y, f"--no-tuning --missing={code}")
    assert_one_answer(reweigh, model, X, y)
    arrow = pl.from_pandas(X).to_arrow()
    for same in X.astype({"x": np.float32}), pl.from_arrow(arrow), arrow:
        assert_allclose(model.predict(same), y, atol=1e-9)
    if not beside:
        assert_allclose(model.predict(csr_array(X.to_numpy())), y, atol=1e-9)
    assert X["x"][0] == code


def test_a_tuned_model_and_a_pool_have_the_codes(reweigh):
    X, y = pd.DataFrame({"x": [-999, 1.5, 7.0] * 30}), [9, 0, 4] * 30
    model = fit(reweigh, X, y, "--missing=-999")
    assert_array_equal(model.predict(X), model.predict(X.replace(-999, np.nan)))
    X.assign(y=["a", "b", "a"] * 30).to_csv("t.csv", index=False)
    assert reweigh("fit t.csv -o m.json --learner pool --holdout 0 --missing=-999").status == 0
    pool = load("m.json")
    assert_array_equal(pool.predict_proba(X), pool.predict_proba(X.replace(-999, np.nan)))


def test_a_code_for_a_missing_date_or_level(reweigh):
    days = np.array(["2199-12-31", "2020-01-01", "2020-01-02", "2020-01-02"] * 30, "M8[s]")
    X, y = pd.DataFrame({"day": days, "c": ["a", "a", "a", "none"] * 30}), [9, 0, 4, 2] * 30
    model = fit(reweigh, X, y, "--no-tuning --missing 2199-12-31 --missing none")
    assert model.schema_.column(1).categories == ("a",)
    assert_array_equal(model.predict(X[:1].assign(day=pd.NaT)), model.predict(X[:1]))
    assert_one_answer(reweigh, model, X, y)


def test_a_code_among_levels_that_are_numbers_and_in_text(reweigh):
    X = pd.DataFrame({"c": ["-9", "1", "2", "2"] * 30, "t": ["a b", "a b", "a b", "-9"] * 30})
    X["t"] = X["t"].where(X["t"] == "-9", X["t"] + " " + X.index.astype(str))
    y = [9, 0, 4, 2] * 30
    model = fit(reweigh, X, y, "--no-tuning --missing=-9 --categorical c --text t")
    assert_array_equal(model.predict(X[:1].assign(c=None)), model.predict(X[:1]))
    assert_one_answer(reweigh, model, X, y, set(RUNTIMES) - {"onnxruntime"})


def composed(text):
    return normalize("NFC", text).replace(CURLY, "'")


def decomposed(text):
    return normalize("NFD", text).replace("'", CURLY)


@pytest.mark.parametrize(("old", "new"), [(composed, decomposed), (decomposed, composed)])
def test_a_level_in_another_spelling(reweigh, old, new):
    names, y = pd.Series(["서울", "Hà Nội", "L'Aquila", "Bonn"] * 30), [9, 0, 4, 2] * 30
    model = in_python(pd.DataFrame({"c": names.map(old)}), y)
    for spell in old, new:
        assert_one_answer(reweigh, model, pd.DataFrame({"c": names.map(spell)}), y)
    assert "'c' must be composed Unicode (NFC)" in to_onnx(model).doc_string


@pytest.mark.parametrize("ordered", [False, True])
def test_spellings_in_training_are_one_level(ordered):
    levels = ["18\N{EN DASH}24", "18-24", decomposed("é"), "é", f"l{CURLY}a"]
    X = pd.DataFrame({"c": pd.Categorical(levels * 20, levels, ordered)})
    model = in_python(X, [0, 0, 1, 1, 2] * 20)
    assert set(model.schema_.column(0).categories) == {"18-24", "é", f"l{CURLY}a"}


@pytest.mark.skipif(not postgres.INSTALLED, reason="needs PostgreSQL")
def test_levels_in_a_database_that_is_not_unicode():
    X, y = pd.DataFrame({"c": ["Köln", "a\\b's", "서울"] * 20}), [9, 0, 4] * 20
    model = in_python(X, y)
    with postgres.with_table(X[:2], "data", "WIN1252") as connection:
        rows = connection.execute(to_sql(model, dialect="postgresql")).fetchall()
    assert_allclose(np.ravel(rows), y[:2], atol=1e-9)


def test_text_in_another_spelling(reweigh):
    def table(words):
        return pd.DataFrame({"t": [f"{word} {n}" for n in range(10) for word in words]})

    y = [9, 0, 4, 2, 6, 1] * 10
    old = ["한국", "Việt", "don't", "indirim", "ILIK", "don t"]
    new = ["한국", "VIỆT", f"don{CURLY}t", "İNDİRİM", "\u0131l\u0131k", "don t"]
    for first, second in (old, new), (new, old):
        model = in_python(table([*map(decomposed, first)]), y, text_features=["t"], max_depth=5)
        assert_one_answer(reweigh, model, table(second), y, set(RUNTIMES) - {"onnxruntime"})
        assert_one_answer(reweigh, model, table([*map(decomposed, second)]), y, ())
    exported = reweigh("export m.json --to sql --dialect sqlite")
    for said in exported.out, exported.err, to_c(model):
        assert "must be composed Unicode (NFC)" in said


@pytest.mark.parametrize(("old", "new"), [("America/Denver", None), (None, "America/Denver")])
def test_the_same_wall_time_with_and_without_a_zone(reweigh, old, new):
    wall = pd.Series(pd.date_range("2023-01-01 06:00", periods=900, freq="6h"))
    y = (wall.dt.hour == 12) * 5.0 + (wall.dt.day_of_week > 4)
    model = in_python(wall.dt.tz_localize(old).to_frame("at"), y)
    X = wall.dt.tz_localize(new).to_frame("at")
    assert_one_answer(reweigh, model, X, y, ["sqlite"] if new else ())
    offsets = pd.DataFrame({"at": [pd.Timestamp(str(each)) for each in X["at"]]}, dtype=object)
    for same in pl.from_pandas(X), offsets:
        assert_allclose(model.predict(same), y, atol=1e-9)
    need = "in UTC, unless it has a zone" if old else "the local time, with no zone"
    assert f"-- Column 'at' must be {need}" in to_sql(model, dialect="duckdb")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_file_with_zones_keeps_its_local_weekdays(reweigh, name):
    X = pd.DataFrame({"day": pd.date_range("2021", periods=500, tz="Europe/London")})
    y = 6.0 * (X["day"].dt.day_of_week > 4)
    model = fit(reweigh, X[:300], y[:300], "--no-tuning --report r.html", name)
    assert_one_answer(reweigh, model, X[300:], y[300:], ["sqlite"])
    assert reweigh(f"explain m.json {name}").status == 0


def test_a_file_in_utc_holds_instants(reweigh):
    at = pd.Series(pd.date_range("2023", periods=200, freq="6h", tz="UTC"))
    y = (at.dt.hour == 12) * 5.0
    model = fit(reweigh, at.dt.strftime("%Y-%m-%dT%H:%MZ").to_frame("at"), y)
    assert_one_answer(reweigh, model, at.dt.tz_convert("Asia/Tokyo").to_frame("at"), y)


def test_a_file_may_give_only_some_times_a_zone(reweigh):
    at = pd.Series(pd.date_range("2023", periods=200, freq="6h", tz="America/Denver"))
    in_python(at.to_frame("at"), (at.dt.hour == 12) * 5.0)
    Path("new.csv").write_text("at\n2023-01-05 19:00Z\n2023-01-05 12:00\n2023-01-05 12:00Z\n")
    printed = [float(row[0]) for row in reweigh("predict m.json new.csv").rows[1:]]
    assert_allclose(printed, [5, 5, 0], atol=1e-9)
