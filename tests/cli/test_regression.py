from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from reweigh import AdaBoostRegressor, load
from reweigh.cli.dataset.training_set import read_training_set
from reweigh.cli.options import ColumnChoice
from reweigh.cli.read_options import ReadOptions

RANDOM = np.random.default_rng(0)


@pytest.fixture
def houses():
    random = np.random.default_rng(1)
    area, age = random.uniform(30, 200, 80).round(1), random.integers(0, 90, 80)
    table = pl.DataFrame({"area": area, "age": age, "price": (31 * area - 5 * age).round(2)})
    table.write_csv("houses.csv")
    return table


def read(cells):
    Path("t.csv").write_text("x;y\n" + "".join(f"1;{cell}\n" for cell in cells))
    return read_training_set("t.csv", ReadOptions(), ColumnChoice())


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([1, 2, 3, 5, 7] * 20, "classification"),
        ([0.5, 1.5] * 20, "classification"),
        (list(range(26)) * 10, "classification"),
        ([f"{code:03}" for code in range(0, 90, 3)] * 5, "classification"),
        (["1", "2", "3", "other"] * 10, "classification"),
        ([0.5, 1, 1.5, 2] * 20, "regression"),
        ([310_000, 125_000, 99_000, 450_000], "regression"),
        (list(range(18, 66)) * 5, "regression"),
        ([*RANDOM.poisson(10, 2000), *range(30)], "regression"),
        (RANDOM.choice(10**6, 100, replace=False), "regression"),
        (np.arange(50) ** 2, "regression"),
        *[(list(range(1, n + 1)) * 5, "classification") for n in (19, 20, 21, 22)],
        *[(np.arange(n) * 1000, "regression") for n in (19, 20, 21, 22)],
        *[([*np.arange(n) + 0.5] * 3, "regression") for n in (19, 20, 21, 22)],
    ],
)
def test_the_task_follows_from_the_target(values, task):
    assert read(values).task == task


def test_a_numeric_target_is_read_as_people_write_it(capsys):
    assert read(["1,5", "", "1.200,25", "-", "?", "3 €"]).y.tolist() == [1.5, 1200.25, 3]
    assert "Left out 3 rows with no label, the first at t.csv, line 3" in capsys.readouterr().err


@pytest.mark.parametrize(("cell", "cause"), [("ask", "not a number"), ("inf", "not finite")])
def test_a_stray_target_is_named(reweigh, houses, cell, cause):
    houses.with_columns(houses["price"].cast(pl.String).scatter(7, cell)).write_csv("stray.csv")
    assert (
        f"line 9, 'price': '{cell}' is {cause}"
        in reweigh("fit stray.csv --rounds 2 --no-tuning").error
    )


def test_the_task_can_be_given(reweigh, houses):
    houses.with_columns(price=pl.col("price").cast(int) // 1000).write_csv("bands.csv")
    options = ["", "--task regression", "--algorithm residual"]
    tasks = [
        reweigh(f"fit bands.csv --rounds 2 --no-tuning --json {o}").json["task"] for o in options
    ]
    assert tasks == ["classification", "regression", "regression"]


def test_fit_predict_and_evaluate_agree_with_the_library(reweigh, houses):
    fitted = reweigh("fit houses.csv --rounds 9 --no-tuning --loss square --json -o m.json")
    assert "Task: regression" in fitted.err
    assert (fitted.json["train"]["rows"], fitted.json["test"]["rows"]) == (60, 20)
    X, y = houses.drop("price"), houses["price"].to_numpy()
    predicted = AdaBoostRegressor(n_estimators=9, loss="square").fit(X, y).predict(X)
    rows = reweigh("predict m.json houses.csv").rows
    assert [float(row[0]) for row in rows[1:]] == predicted.tolist()
    expected = {
        "rows": 80,
        "r2": r2_score(y, predicted),
        "rmse": root_mean_squared_error(y, predicted),
        "mae": mean_absolute_error(y, predicted),
        "baseline": y.std(),
        "baseline_answer": "mean",
    }
    assert reweigh("evaluate m.json houses.csv --json").json == pytest.approx(expected)
    assert f"R2: {expected['r2']:.4f}, RMSE" in reweigh("evaluate m.json houses.csv").out
    assert "no --proba" in reweigh("predict m.json houses.csv --proba").error
    houses[:1].write_csv("one.csv")
    assert reweigh("evaluate m.json one.csv --json").json["r2"] is None


def test_without_rounds_a_regressor_tunes_itself(reweigh, houses):
    result = reweigh("fit houses.csv --json")
    assert "Chose " in result.err
    assert result.json["test"]["r2"] > 0.95


def test_without_names_an_id_does_not_shift_the_features(reweigh, houses):
    houses.write_csv("bare.csv", include_header=False)
    reweigh("fit bare.csv --rounds 5 --no-tuning -o m.json")
    expected = reweigh("predict m.json bare.csv").rows
    houses.drop("price").with_row_index().write_csv("new.csv", include_header=False)
    assert "--id" in reweigh("predict m.json new.csv").error
    assert [row[1:] for row in reweigh("predict m.json new.csv --id 1").rows] == expected


def test_training_on_decimal_commas_puts_a_later_point_in_doubt(reweigh, houses):
    houses.write_csv("comma.tsv", separator="\t", decimal_comma=True)
    reweigh("fit comma.tsv --rounds 2 --no-tuning -o m.json")
    assert load("m.json").notes_["table"]["decimal_comma"]
    Path("new.tsv").write_text("area\tage\n1.200\t3\n")
    assert "--decimal" in reweigh("predict m.json new.tsv").error


@pytest.fixture
def spreading():
    """The noise grows with x, and is skewed."""
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, 2400)
    table = pl.DataFrame({"x": x, "y": x * random.exponential(size=2400)})
    table[:1200].write_csv("train.csv")
    table[1200:].write_csv("new.csv")
    return table


@pytest.mark.parametrize(
    "options", ["", "--holdout 0", "--no-tuning --algorithm residual --depth 1"]
)
def test_intervals_hold_their_share_of_new_rows(reweigh, spreading, options):
    assert "average_with" not in reweigh(f"fit train.csv --rounds 40 -o m.json {options}").err
    heads, *rows = reweigh("predict m.json new.csv --interval 0.8").rows
    _, low, high = np.array(rows, float).T
    y = spreading["y"][1200:].to_numpy()
    assert heads == ["prediction", "low", "high"]
    assert ((low <= y) & (y <= high)).mean() == pytest.approx(0.8, abs=0.06)


def test_a_model_without_intervals_says_so(reweigh, people):
    reweigh("fit people.csv --no-tuning -o m.json")
    assert "predicts classes" in reweigh("predict m.json people.csv --interval 0.9").error
    reweigh("fit people.csv --target score --no-tuning --holdout 0 -o m.json")
    assert "with a --holdout" in reweigh("predict m.json people.csv --interval 0.9").error
    assert "between 0 and 1" in reweigh("predict m.json people.csv --interval 90").error


@pytest.mark.parametrize(
    ("option", "level"), [("--quantile 0.9", 0.9), ("--loss absolute_error", 0.5)]
)
def test_a_quantile_is_scored_by_its_own_loss(reweigh, spreading, option, level):
    fit = f"fit train.csv --test new.csv {option} --rounds 60 -o m.json"
    fitted = reweigh(f"{fit} --report r.html")
    assert "Warning" not in fitted.err
    assert "Test pinball loss" in fitted.out
    y, predicted = spreading["y"].to_numpy(), load("m.json").predict(spreading[1200:, ["x"]])
    fixed = np.sort(y[:1200])[round(1200 * level) - 1]  # the least of the best fixed answers
    misses = y[1200:] - [predicted, np.full(1200, fixed)]
    losses = np.maximum(level * misses, (level - 1) * misses).mean(axis=1)
    scores = reweigh("evaluate m.json new.csv --json").json["quantile"]
    assert [*scores.values()] == pytest.approx([level, *losses, (misses[0] <= 0).mean()])
