"""Honest baselines and intervals for a series in time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

from reweigh import AdaBoostRegressorCV, load

QUICK = "--rounds 30 --json"
MONTHS = pd.date_range("2005-01", periods=144, freq="MS")


def series(season=12, swing=0.3, growth=0.005, n=144, seed=0):
    steps, noise = np.arange(n), np.random.default_rng(seed).normal(0, 0.01, n)
    return 100 * np.exp(growth * steps + swing * np.sin(2 * np.pi * steps / season) + noise)


def rmse(truth, answers):
    return np.sqrt(np.mean((truth - answers) ** 2))


@pytest.mark.parametrize(
    ("times", "season"),
    [
        (MONTHS, 12),
        (MONTHS.strftime("%Y%m"), 12),
        (MONTHS.year + (MONTHS.month - 1) / 12, 12),
        (np.arange(144), 12),
        (pd.date_range("1980", periods=144, freq="QS"), 4),
        (pd.date_range("2020", periods=144, freq="D"), 7),
        (pd.date_range("2020", periods=144, freq="B"), 5),
        (pd.date_range("2020", periods=144, freq="h"), 24),
    ],
)
def test_the_baseline_repeats_the_last_season(reweigh, times, season):
    y = series(season)
    table = pd.DataFrame({"when": times, "sales": y})
    table.sample(frac=1, random_state=0).to_csv("sales.csv", index=False)
    done = reweigh(f"fit sales.csv --time when {QUICK}")
    assert done.json["test"]["baseline_answer"] == "last season"
    expected = rmse(y[108:], np.resize(y[108 - season : 108], 36))
    assert done.json["test"]["baseline"] == pytest.approx(expected)
    assert "the baseline, which always answers with the last season" in done.err


def test_a_season_of_counts_may_have_zeros(reweigh):
    days = pd.date_range("2020", periods=280)
    is_open = days.day_of_week < 6
    y = np.random.default_rng(0).poisson(is_open * (100 + 30 * days.day_of_week))
    pd.DataFrame({"day": days, "sales": y}).to_csv("sales.csv", index=False)
    found = reweigh(f"fit sales.csv --loss poisson {QUICK}").json["test"]
    assert found["baseline_answer"] == "last season"
    expected = mean_poisson_deviance(y[210:], np.resize(y[203:210], 70).clip(1e-12))
    assert found["baseline_deviance"] == pytest.approx(expected)


def test_without_seasons_it_repeats_the_last_value_and_the_trend_is_named(reweigh):
    y = series(swing=0, growth=0.01)
    table = pd.DataFrame({"month": MONTHS, "sales": y})
    table.to_csv("sales.csv", index=False)
    done = reweigh(f"fit sales.csv {QUICK} --report page.html")
    assert done.json["test"]["baseline"] == pytest.approx(rmse(y[108:], y[107]))
    assert "rises with 'month', and trees cannot continue a trend" in done.err
    assert "than repeating the past" in Path("page.html").read_text()
    table[:108].to_csv("past.csv", index=False)
    table[108:].to_csv("next.csv", index=False)
    later = reweigh(f"fit past.csv --test next.csv {QUICK}").json["test"]
    assert later["baseline"] == done.json["test"]["baseline"]
    assert (
        reweigh(f"fit next.csv --test past.csv {QUICK}").json["test"]["baseline_answer"] == "mean"
    )


def test_several_series_have_the_mean_for_a_baseline_and_no_false_trend(reweigh):
    shops = [pd.DataFrame({"month": MONTHS, "sales": series(growth=0, seed=k)}) for k in range(3)]
    pd.concat(shops).to_csv("sales.csv", index=False)
    done = reweigh(f"fit sales.csv --time month {QUICK}")
    assert done.json["test"]["baseline_answer"] == "mean"
    assert "trend" not in done.err


def test_a_last_count_of_zero_is_no_baseline_for_a_deviance(reweigh):
    counts = np.random.default_rng(0).poisson(1, 144) * (np.arange(144) != 107)
    pd.DataFrame({"month": MONTHS, "calls": counts}).to_csv("calls.csv", index=False)
    found = reweigh(f"fit calls.csv --loss poisson {QUICK}").json["test"]
    assert found["baseline_answer"] == "mean"
    assert 0 < found["baseline_deviance"] < 2


def test_intervals_of_a_growing_series_hold_their_prediction_and_are_scored(reweigh):
    months = pd.date_range("1985-01", periods=400, freq="MS")
    table = pd.DataFrame({"month": months, "sales": series(swing=0.05, n=400)})
    table[:360].to_csv("past.csv", index=False)
    table[360:].to_csv("next.csv", index=False)
    assert reweigh("fit past.csv -o model.json").status == 0
    predicted, low, high = np.array(
        reweigh("predict model.json next.csv --interval 0.9").rows[1:], float
    ).T
    assert ((low <= predicted) & (predicted <= high)).all()
    found = reweigh("evaluate model.json next.csv --interval 0.9 --json").json
    assert found["coverage"] == pytest.approx(table["sales"][360:].between(low, high).mean())
    assert found["coverage"] >= 0.75
    assert found["interval_width"] == pytest.approx(np.mean(high - low))
    assert "Intervals of 90% cover" in reweigh("evaluate model.json next.csv --interval 0.9").out
    for command in "predict", "evaluate":
        refusal = reweigh(f"{command} model.json next.csv --interval 0.99").error
        assert "takes 199 held-out rows, but this model had 90" in refusal


def test_python_draws_the_same_folds_in_time_as_the_command_line(reweigh):
    table = pd.DataFrame({"month": MONTHS, "sales": series().round(2)})
    table.to_csv("sales.csv", index=False)
    assert reweigh("fit sales.csv --holdout 0 -o model.json").status == 0
    X = table[["month"]]
    own = AdaBoostRegressorCV().fit(X, table["sales"])
    np.testing.assert_allclose(own.predict_interval(X), load("model.json").predict_interval(X))
