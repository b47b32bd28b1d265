"""`reweigh explain` and `reweigh trace`."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris

from reweigh import AdaBoostClassifier, load, trace

HEART = """chest pain,blocked arteries,weight,ill
Y,Y,205,Y
N,Y,180,Y
Y,N,210,Y
Y,Y,167,Y
N,Y,156,N
N,Y,125,N
Y,N,168,N
Y,Y,172,N
"""


def figures(pattern, text):
    return [float(found) for found in re.findall(pattern, text, re.MULTILINE)]


def test_the_eight_row_example(reweigh):
    Path("heart.csv").write_text(HEART)
    out = reweigh("trace heart.csv --rounds 1").out
    assert reweigh("trace --rounds 1").out == out
    ginis = figures(r"^ (?:chest|blocked|weight) .* (0\.\d+) *$", out)
    assert ginis == pytest.approx([7 / 15, 1 / 2, 1 / 5], abs=1e-4)
    assert "  weight <= 176: N\n  weight > 176: Y\n" in out
    assert "wrong row = 0.1250 (1/8)" in out
    assert figures(r"^alpha = .* = (.*)", out) == [0.9730]
    assert re.findall(r"\((1/\d+)\) *$", out, re.MULTILINE)[1:] == [
        *["1/14"] * 3,
        "1/2",
        *["1/14"] * 4,
    ]


def test_the_command_prints_what_python_does(reweigh):
    table = pl.read_csv(HEART.encode())
    steps = trace(table.drop("ill"), table["ill"], n_estimators=4, resample=True, random_state=3)
    out = reweigh("trace --rounds 4 --resample --seed 3").out
    assert out.replace("─", "").split() == str(steps).split()


@pytest.mark.parametrize("criterion", ["gini", "entropy", "error"])
def test_a_trace_is_the_fit_itself(reweigh, criterion):
    X, y = load_iris(return_X_y=True)
    pl.DataFrame(X).with_columns(kind=y).write_csv("iris.csv")
    out = reweigh(f"trace iris.csv --rounds 5 --criterion {criterion}").out
    model = AdaBoostClassifier(n_estimators=5, criterion=criterion).fit(X, y)
    assert figures(r"^alpha = .* = (.*)", out) == pytest.approx(
        model.history_["alpha"] / 2, abs=1e-4
    )
    right = [150 * score for score in model.staged_score(X, y)]
    assert figures(r"get (\d+) of", out) == pytest.approx(right)
    after = figures(r" (0\.\d{4})(?: \(\S+\))? *$", out)[-150:]
    assert after == pytest.approx(model.row_weights(X, y), abs=1e-4)


def test_each_draw_picks_the_row_in_whose_range_it_falls(reweigh):
    Path("heart.csv").write_text(HEART)
    out = reweigh("trace heart.csv --rounds 2 --resample --seed 3").out
    ranges, draws, table = re.split("The draws|The new table", out.split("Round 2")[1])
    ends = figures(r" to (\d\.\d+)", ranges)
    assert ends == pytest.approx(np.array([1, 2, 3, 10, 11, 12, 13, 14]) / 14, abs=1e-4)
    picked = np.searchsorted(ends, figures(r"^ (0\.\d+)", draws)) + 1
    assert figures(r" (\d) *$", draws) == picked.tolist()
    rows = [line.split() for line in table.splitlines()[4:12]]
    assert rows == [[str(row), *HEART.splitlines()[row].split(",")] for row in picked]


@pytest.mark.parametrize(
    ("rows", "ending"), [("1,a 2,a 3,b 4,b", "is perfect"), ("1,a 1,b 2,a 2,b", "than chance")]
)
def test_a_trace_says_why_it_stops(reweigh, rows, ending):
    Path("small.csv").write_text("\n".join(["x,y", *rows.split()]))
    out = reweigh("trace small.csv").out
    assert ending in out
    assert "Round 2" not in out


def test_a_large_table_is_not_traced(reweigh, people):
    pl.concat([people, people]).write_csv("more.csv")
    assert "up to 200 rows" in reweigh("trace more.csv").error


def test_a_model_is_described(reweigh, people):
    reweigh("fit people.csv --rounds 20 --no-tuning -o stumps.json")
    assert reweigh("explain stumps.json").out == f"{load('stumps.json').scorecard()}\n"
    assert "more of the" in reweigh("explain stumps.json --top 1").out
    reweigh("fit people.csv --depth 3 -o trees.json")
    shares = np.sort(load("trees.json").gain_importances_)[::-1][:2]
    out = reweigh("explain trees.json --top 2").out
    assert figures(r"([\d.]+)%", out) == pytest.approx(100 * shares, abs=0.05)


@pytest.mark.parametrize(
    "options", ["", "--target city --depth 2", "--target score --algorithm residual"]
)
def test_the_reasons_add_up_to_the_score(reweigh, people, options):
    reweigh(f"fit people.csv --rounds 20 --no-tuning -o model.json {options}")
    model = load("model.json")
    row = people[3].select(model.feature_names_in_.tolist())
    out = reweigh("explain model.json people.csv --line 5 --top 1 --id joined").out
    predicted = model.predict(row)[0]
    verdict = predicted if isinstance(predicted, str) else f"{predicted:.7g}"
    assert out.startswith(f"people.csv, line 5 ({people['joined'][3]}): {verdict}")
    *terms, total = figures(r"^ +([-+]\S+)  ", out)
    assert sum(terms) == pytest.approx(total, abs=2e-3)
    score = getattr(model, "decision_function", model.predict)(row).max()
    assert total == pytest.approx(score, rel=1e-3)
    assert reweigh("explain model.json people.csv").out.count("people.csv, line") == len(people)


def test_a_model_from_python_is_explained(reweigh):
    AdaBoostClassifier().fit([[0, 1], [1, 1]], ["a\x1b[2J", "b"]).save("model.json")
    Path("rows.csv").write_text("0,1\n")
    for out in reweigh("explain model.json").out, reweigh("explain model.json rows.csv").out:
        assert r"a\x1b[2J" in out
        assert "x0" in out


def test_what_cannot_be_explained(reweigh, people):
    reweigh("fit people.csv --target score --rounds 5 --no-tuning -o median.json")
    assert "share of the gain" in reweigh("explain median.json").out
    assert "--algorithm residual" in reweigh("explain median.json people.csv").error
    reweigh("fit people.csv --rounds 5 --no-tuning -o model.json")
    assert "--line 999" in reweigh("explain model.json people.csv --line 999").error
    assert "give DATA" in reweigh("explain model.json --line 2").error
