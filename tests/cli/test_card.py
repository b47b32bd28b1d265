"""Thresholds, points and reasons at the command line."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from loans import loans
from numpy.testing import assert_allclose

from reweigh import load

FIT = "fit loans.csv --no-tuning --holdout 0 -o model.json"
pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")  # pandas's call


@pytest.fixture(autouse=True)
def X():
    X, y = loans(300)
    X = X.rename(columns={"debt": "=debt"}).round(4)
    X.assign(outcome=y).to_csv("loans.csv", index=False)
    return X


def read(path):
    if path.endswith(".csv"):
        return pd.read_csv(path).replace("'=debt", "=debt")
    return pd.read_excel(path, engine="calamine")


@pytest.mark.parametrize("option", ["--threshold 0.8", "--costs bad=4", "--costs good=2,BAD=8"])
def test_a_threshold_is_saved_and_honoured(reweigh, X, option):
    fitted = reweigh(f"fit loans.csv --rounds 9 -o model.json --json {option}").json
    assert fitted["test"]["threshold"] == load("model.json").threshold_ == 0.8
    _, *rows = reweigh("predict model.json loans.csv --proba").rows
    is_good = [float(good) >= 0.8 for *_, good in rows]
    assert [row[0] == "good" for row in rows] == is_good
    confusion = reweigh("evaluate model.json loans.csv --json").json["confusion"]
    assert np.sum(confusion, axis=0)[1] == sum(is_good)
    assert (
        "from a probability of 0.3" in reweigh("evaluate model.json loans.csv --threshold .3").out
    )
    line, (label, bad, _) = next((n, row) for n, row in enumerate(rows, 2) if float(row[2]) < 0.8)
    shown = reweigh(f"explain model.json loans.csv --line {line}").out
    assert f"{label}, with probability {float(bad):.3f}" in shown
    assert "the log-odds of good" in shown


def test_predict_and_sql_give_pythons_points_and_reasons(reweigh, X):
    reweigh(FIT)
    options = "--pdo 40 --base-odds 10 --reasons 3 --adverse good --costs bad=4"
    assert reweigh(f"predict model.json loans.csv {options} -o out.xlsx").status == 0
    model, written = load("model.json").set_threshold(0.8), read("out.xlsx")
    assert written["points"].tolist() == model.scorecard(pdo=40, base_odds=10).score(X).tolist()
    expected = pd.DataFrame(model.reasons(X, 3, adverse="good")).fillna("")
    assert (written.filter(like="reason_").fillna("").to_numpy() == expected.to_numpy()).all()
    query = reweigh(f"export model.json --to sql --schema main {options}").out
    with closing(sqlite3.connect(":memory:")) as connection:
        X.to_sql("data", connection)
        pd.testing.assert_frame_equal(pd.read_sql(query, connection)[written.columns], written)
    assert "those for 'bad'" in reweigh("predict model.json loans.csv --reasons 1").err


@pytest.mark.parametrize("path", ["out.csv", "out.xlsx"])
def test_explain_writes_the_card_or_the_contributions(reweigh, X, path):
    reweigh(FIT)
    model = load("model.json")
    assert reweigh(f"explain model.json --pdo 20 -o {path}").status == 0
    card, written = model.scorecard(pdo=20).to_frame(), read(path)
    pd.testing.assert_frame_equal(
        written.drop(columns="step"), card.drop(columns="step").replace([np.inf, -np.inf], np.nan)
    )
    assert reweigh(f"explain model.json loans.csv --log-odds -o {path}").status == 0
    written = read(path)
    assert written["line"].tolist() == list(range(2, 302))
    assert_allclose(written.iloc[:, 2:-1], model.contributions(X, log_odds=True), atol=1e-12)
    assert_allclose(written["total"], np.diff(model.predict_log_proba(X))[:, 0], atol=1e-12)


def test_onnx_options_and_the_remark_on_class_weights(reweigh, X):
    assert "reweighted classes" in reweigh(f"{FIT} --rounds 1 --class-weight balanced").err
    reweigh("export model.json --to onnx --all-columns --float32 -o model.onnx")
    inputs = onnx.load("model.onnx").graph.input
    assert [each.name for each in inputs] == list(X)
    assert inputs[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT


def test_monotone_effects(reweigh):
    fitted = reweigh("fit loans.csv --rounds 9 --increasing 1,noise --decreasing =DEBT -o m.json")
    assert "the probability of 'good' never falls with 'income'" in fitted.err
    assert load("m.json").monotonic_cst == {"income": 1, "noise": 1, "=debt": -1}


def test_refusals(reweigh):
    reweigh(f"{FIT} --depth 2 --rounds 2")
    for command, reason in [
        (f"{FIT} --increasing purpose", "has no order"),
        (f"{FIT} --increasing outcome", "is not a feature"),
        (f"{FIT} --increasing income --decreasing income", "is also --increasing"),
        (f"{FIT} --increasing income --target purpose", "needs two classes"),
        (f"{FIT} --threshold 0", "between 0 and 1"),
        (f"{FIT} --threshold 0.5 --costs bad=2", "not both"),
        (f"{FIT} --costs 5,1", "as in bad=5,good=1"),
        (f"{FIT} --costs ugly=5", "no class 'ugly'"),
        (f"{FIT} --target purpose --threshold 0.5", "two classes"),
        (f"{FIT} --target noise --threshold 0.5", "is for classification"),
        ("predict model.json loans.csv --pdo 20", "--depth 1"),
        ("predict model.json loans.csv --adverse bad", "only with --reasons"),
        ("explain model.json -o card.csv", "--depth 1"),
        ("explain model.json loans.csv -o loans.csv", "also an input"),
        ("export model.json --to sql --reasons 2", "--depth 1"),
        ("export model.json --to c --base-odds 2", "--base-odds goes only with --to sql"),
    ]:
        assert reason in reweigh(command).error


LEVELS = ["a, b", 'say "x"', "=1+1", "007", "7", "1-2"]
CARD = "fit loans.csv --scorecard --increasing income --pdo 40 --costs bad=4 -o model.json"


def test_a_card_from_a_file_to_its_report_points_and_sql(reweigh, X):
    fitted = reweigh(f"{CARD} --max-steps 3 --report page.html")
    assert "The card has" in fitted.out
    card = load("model.json").scorecard()
    assert max(len(curve.thresholds) for curve in card.curves) <= 2
    assert "otherwise bad. At 600 the odds" in Path("page.html").read_text()
    assert reweigh("explain model.json").out == f"{card}\n"
    assert (
        f"+{card.score(X)[0]}  total points" in reweigh("explain model.json loans.csv --line 2").out
    )
    assert reweigh("evaluate model.json loans.csv --json").json["threshold"] == 0.8
    reweigh("predict model.json loans.csv --reasons 2 -o out.xlsx")
    written = read("out.xlsx")
    assert written["points"].tolist() == card.score(X).tolist()
    with closing(sqlite3.connect(":memory:")) as connection:
        X.to_sql("data", connection)
        found = pd.read_sql(reweigh("export model.json --to sql --reasons 2").out, connection)
    pd.testing.assert_frame_equal(found[written.columns], written)


def test_a_card_survives_a_spreadsheet(reweigh):
    X, y = loans(900)
    level = np.where(y == "bad", X.index % 4, 2 + X.index % 4)
    X = X.rename(columns={"debt": "=debt"}).assign(purpose=np.take(LEVELS, level), outcome=y)
    X.to_csv("loans.csv", index=False)
    reweigh(CARD)
    expected = reweigh("predict model.json loans.csv --proba --reasons 2").rows
    for path in ("card.csv", "card.xlsx"):
        reweigh(f"explain model.json -o {path}")
    table = read("card.xlsx")
    assert "=debt" in set(table["column"])
    listed = table.query("column == 'purpose'")["levels"].map(json.loads).sum()
    assert set(listed) == {*LEVELS, None}
    # As a German Excel saves it, with an emptied row at the end.
    settings = {"sep": ";", "decimal": ",", "float_format": "%.10g", "lineterminator": "\r\n"}
    saved = table.reindex(range(len(table) + 1))
    saved.to_csv("saved.csv", index=False, encoding="utf-8-sig", **settings)
    for path in ("card.csv", "card.xlsx", "saved.csv"):
        assert reweigh(f"fit loans.csv --card {path} -o again.json").status == 0
        assert reweigh("predict again.json loans.csv --proba --reasons 2").rows == expected
    table.drop(table.index[table["column"] == "=debt"][0]).to_csv("gap.csv", index=False)
    assert "'=debt' has a gap" in reweigh("fit loans.csv --card gap.csv").error


def test_a_model_of_counts_is_explained_by_multipliers(reweigh):
    reweigh(f"{FIT} --loss poisson --depth 1 --rounds 9 --report page.html --target income")
    card = load("model.json").scorecard()
    assert reweigh("explain model.json").out == f"{card}\n"
    reweigh("explain model.json -o card.csv")
    assert_allclose((written := read("card.csv"))["multiplier"], np.exp(written["points"]))
    assert f">{np.exp(card.curves[0].missing):#.4g}<" in Path("page.html").read_text()


def test_refusals_of_cards(reweigh):
    for options, reason in [
        ("--pdo 20", "--pdo goes only with --scorecard"),
        ("--scorecard --depth 2", "--depth is not for --scorecard"),
        ("--scorecard --target purpose", "has 4 classes"),
        ("--card loans.csv", "lacks the heading 'column'"),
        ("--card card.csv --max-steps 3", "--max-steps is not for --card"),
    ]:
        assert reason in reweigh(f"fit loans.csv {options}").error
