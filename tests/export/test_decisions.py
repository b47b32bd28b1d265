"""Thresholds, points and reasons in exports; PostgreSQL's own ways; ONNX signatures."""

import numpy as np
import pandas as pd
import postgres
import pytest
from loans import held_model, loans
from numpy.testing import assert_array_equal
from runtimes import DATABASES, RUNTIMES, duckdb_of, on_thresholds, run_onnx, sqlite_of

from reweigh import AdaBoostClassifier, AdaBoostRegressor
from reweigh.export import ExportError, to_onnx, to_sql

X, y = loans(3000)
needs_postgresql = pytest.mark.skipif(not postgres.INSTALLED, reason="initdb is not on the PATH")


def query(dialect, model, rows, **options):
    with DATABASES[dialect](rows) as connection:
        cursor = connection.execute(to_sql(model, dialect=dialect, **options))
        names = [column[0] for column in cursor.description]
        return dict(zip(names, map(list, zip(*cursor.fetchall(), strict=True)), strict=True))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_threshold_on_a_rows_own_probability(runtime):
    model, rows = held_model(X, y).set_threshold(0.5), X[:200]
    chance = np.sort(model.predict_proba(rows)[:, 1])[100]
    for threshold in (chance, np.nextafter(chance, 1)):
        predicted, chances = RUNTIMES[runtime](model.set_threshold(threshold), rows)
        assert_array_equal(predicted == "good", model.predict_proba(rows)[:, 1] >= threshold)
        np.testing.assert_allclose(chances, model.predict_proba(rows), atol=1e-12)


def with_dates(X, y):
    X = X.assign(day=pd.Timestamp("2024") + pd.to_timedelta(np.arange(len(X)) % 400, "D"))
    return X, AdaBoostClassifier().fit(X, np.where(X["day"].dt.day_of_week == 6, "bad", y))


@pytest.mark.parametrize("dialect", DATABASES)
@pytest.mark.parametrize("fit", [with_dates, lambda X, y: (X, held_model(X, y))])
def test_points_and_reasons(dialect, fit):
    rows, model = fit(X, y)
    rows = pd.concat([rows[:500], on_thresholds(model, rows, 20)]).astype({"owner": float})
    rows.iloc[:5, 4] = "unknown"
    found = query(dialect, model, rows, pdo=-40, reasons=9, adverse="good")
    assert found["points"] == model.scorecard(pdo=-40).score(rows).tolist()
    reasons = [found[f"reason_{rank}"] for rank in range(1, 10)]
    assert reasons == model.reasons(rows, 9, adverse="good").T.tolist()


@pytest.mark.parametrize("dialect", DATABASES)
def test_tied_reasons_and_names_that_need_quoting(dialect):
    rows = pd.DataFrame({"it's\\": [0, 0, 1, 1] * 5, 'b"; --': [0, 1, 0, 1] * 5})
    model = AdaBoostClassifier(algorithm="gentle").fit(rows, rows.all(axis=1))
    for each in (model, AdaBoostClassifier().fit(rows, rows.iloc[:, 0])):
        found = query(dialect, each, rows, reasons=2)
        assert [found["reason_1"], found["reason_2"]] == each.reasons(rows, 2).T.tolist()


def test_a_card_in_sql_needs_stumps():
    with pytest.raises(ExportError, match="max_depth=1"):
        to_sql(AdaBoostClassifier(max_depth=2, n_estimators=2).fit(X, y), reasons=2)


def test_a_table_in_a_schema():
    model = AdaBoostClassifier().fit(X, y)
    for connect, schema in [(sqlite_of, "main"), (duckdb_of, "temp")]:
        with connect(X[:20], "a.b") as connection:
            rows = connection.execute(to_sql(model, schema=schema, table="a.b")).fetchall()
        assert [row[0] for row in rows] == model.predict(X[:20]).tolist()


@needs_postgresql
def test_postgresql_reads_its_own_types_in_a_schema():
    rows = X[:300].astype({"debt": np.float32}).assign(day=pd.date_range("2024", periods=300))
    model = AdaBoostRegressor(max_depth=None, n_estimators=1).fit(rows, np.arange(300) % 97)
    assert model.feature_importances_.all()
    with DATABASES["postgresql"](rows) as connection:
        connection.execute("""
            CREATE SCHEMA "Risk"; CREATE TYPE grade AS ENUM ('A', 'B', 'C', 'D', 'E');
            SET standard_conforming_strings = off; SET extra_float_digits = -10;
            SET TIME ZONE 'Asia/Tokyo';
            CREATE TABLE "Risk".loans AS SELECT coalesce(income, 'NaN')::numeric AS income,
                debt::real, "late payments"::smallint, grade::grade, purpose::char(12), owner,
                noise, day::date FROM data""")
        sql = to_sql(model, dialect="postgresql", schema="Risk", table="loans")
        found = connection.execute(sql, binary=True).fetchall()
    assert_array_equal(np.ravel(found), model.predict(rows))


@needs_postgresql
def test_postgresql_takes_probabilities_that_underflow():
    model = AdaBoostClassifier(n_estimators=2000, calibration=None)
    model.fit(rows := pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}), [0, 1, 2, 2])
    assert model.predict_proba(rows).min() == 0
    assert query("postgresql", model, rows)["prediction"] == [0, 1, 2, 2]


@pytest.mark.parametrize("columns", [["debt", "noise"], list(X)])
def test_an_onnx_signature_that_survives_a_refit(columns):
    signatures, rows = [], X[columns].astype({"debt": np.float32, "noise": np.float32})
    for n_rounds in (1, 30):
        model = AdaBoostClassifier(n_estimators=n_rounds).fit(X[columns], y)
        signatures.append(list(to_onnx(model, all_columns=True, float32=True).graph.input))
        predicted, chances = run_onnx(model, rows, all_columns=True, float32=True)
        assert_array_equal(predicted, model.predict(rows))
        np.testing.assert_allclose(chances, model.predict_proba(rows), atol=1e-12)
    assert signatures[0] == signatures[1]
    assert [each.name for each in signatures[0]] in (["X"], list(X))
    assert {each.type.tensor_type.elem_type for each in signatures[0]} <= {1, 8}  # float, string
