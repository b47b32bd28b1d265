"""Judging decisions by their cost, and one model against another."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from loans import loans
from scipy import stats
from sklearn import metrics

from reweigh import AdaBoostClassifier, load
from reweigh.cli.results.losses import PairedLoss, tally

QUICK = "--rounds 20 --no-tuning"
FIT = f"fit train.csv {QUICK}"


@pytest.fixture(autouse=True)
def test():
    """Loans in train.csv and test.csv. Gives the latter."""
    X, y = loans(2000)
    table = X.round(4).assign(grade=X["grade"].astype(object), outcome=y)
    table[:1200].to_csv("train.csv", index=False)
    table[1200:].to_csv("test.csv", index=False)
    return table[1200:]


def predictions(path, test):
    model = load(path)
    return model.predict(test[model.feature_names_in_])


def row_costs(truth, predicted, costs):
    return np.array(truth.map(costs).fillna(1) * (truth != predicted), float)


@pytest.mark.parametrize(
    ("target", "costs"), [("outcome", {"bad": 4, "good": 1}), ("purpose", {"car": 5, "home": 0.5})]
)
@pytest.mark.parametrize("how", ["--no-tuning --test test.csv", "--depth 1"])
def test_costs_are_given_beside_the_best_fixed_answer_and_saved(reweigh, test, target, costs, how):
    given = ",".join(f"{label}={cost}" for label, cost in costs.items())
    options = f"--target {target} --rounds 9 --costs {given} {how}"
    fitted = reweigh(f"fit train.csv {options} -o m.json --json").json
    scores, truth = reweigh("evaluate m.json test.csv --json").json, test[target]
    cost = row_costs(truth, predictions("m.json", test), costs).mean()
    best = min(row_costs(truth, label, costs).mean() for label in set(truth))
    assert (scores["cost"], scores["baseline_cost"]) == pytest.approx((cost, best))
    assert fitted["test"]["costs"] == scores["costs"] == costs
    assert (fitted["test"] == scores) == ("--test" in how)
    shown = reweigh("evaluate m.json test.csv").out
    assert f"mean cost: {cost:.6g} on 800 rows (baseline: {best:.6g})" in shown
    assert ("do not change them" in shown) == (target == "purpose")


def test_new_costs_move_the_threshold_and_a_new_threshold_keeps_the_costs(reweigh, test):
    reweigh(f"{FIT} --costs bad=4 -o m.json")
    good = load("m.json").predict_proba(test.drop(columns="outcome"))[:, 1]
    for option, threshold, cost in [("--costs bad=9", 0.9, 9), ("--threshold 0.6", 0.6, 4)]:
        scores = reweigh(f"evaluate m.json test.csv --json {option}").json
        predicted = np.where(good >= threshold, "good", "bad")
        assert scores["threshold"] == threshold
        assert scores["cost"] == row_costs(test["outcome"], predicted, {"bad": cost}).mean()
    warned = reweigh("evaluate m.json test.csv --threshold 0.0001").err
    assert "in cost the model is no better than the baseline" in warned


@pytest.mark.parametrize(("labels", "option"), [([False, True], "true=3"), ([7, 10], "10=3")])
def test_costs_for_a_model_from_python(reweigh, test, labels, option):
    X, y = test[["debt"]], (test["outcome"] == "bad").map(dict(enumerate(labels)).get)
    model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    model.save("m.json")
    X.assign(y=y).to_csv("rows.csv", index=False)
    assert "cost" not in reweigh("evaluate m.json rows.csv --target y --json").json
    scores = reweigh(f"evaluate m.json rows.csv --target y --costs {option} --json").json
    predicted = model.set_threshold(0.25).predict(X)
    assert scores["cost"] == row_costs(y, predicted, {labels[1]: 3}).mean()


def test_a_class_that_comes_only_late_has_its_cost(reweigh):
    kinds = ["a", "b"] * 95 + ["new"] * 10
    pd.DataFrame({"t": range(200), "x": [0, 1] * 100, "y": kinds}).to_csv("late.csv", index=False)
    fitted = reweigh(f"fit late.csv --time t {QUICK} --costs new=7 --json --report r.html -o m")
    assert fitted.json["test"]["cost"] == 7 * 10 / 50


def assert_paired(found, ours, theirs):
    low, high = stats.ttest_rel(ours, theirs).confidence_interval()
    gaps = ours - theirs
    expected = {"model": ours.mean(), "other": theirs.mean(), "difference": gaps.mean()}
    assert found == pytest.approx(
        expected | {"standard_error": stats.sem(gaps), "low": low, "high": high}
    )


def test_two_classifiers_are_compared_row_by_row(reweigh, test):
    reweigh(f"{FIT} --costs bad=4 -o a.json")
    reweigh(f"{FIT} --columns noise -o b.json")
    found = reweigh("evaluate a.json test.csv --against b.json --json").json["against"]
    truth, paths = test["outcome"], ("a.json", "b.json")
    for name, costs in ("cost", {"bad": 4}), ("error", {}):
        losses = (row_costs(truth, predictions(path, test), costs) for path in paths)
        assert_paired(found[name], *losses)
    good = (m.predict_proba(test[m.feature_names_in_])[:, 1] for m in map(load, paths))
    assert_paired(found["log_loss"], *(-np.log(np.where(truth == "good", p, 1 - p)) for p in good))
    for words, said in [
        ("a.json test.csv --against b.json", "In cost, a.json is better than b.json"),
        ("b.json test.csv --against a.json --costs bad=4", "In cost, b.json is worse than a.json"),
        ("b.json test.csv --against b.json", "In error, b.json is not clearly different"),
    ]:
        assert said in reweigh(f"evaluate {words}").out


def test_two_regressors_are_compared_row_by_row(reweigh, test):
    reweigh(f"{FIT} --target debt --loss absolute_error -o a.json")
    reweigh(f"{FIT} --target debt --columns noise -o b.json")
    found = reweigh("evaluate a.json test.csv --against b.json --json").json["against"]
    truth = test["debt"].to_numpy()
    a, b = (abs(truth - predictions(path, test)) for path in ("a.json", "b.json"))
    assert_paired(found["mae"], a, b)
    assert_paired(found["pinball_loss"], a / 2, b / 2)
    assert found["rmse"]["other"] == pytest.approx(metrics.root_mean_squared_error(0 * b, b))
    draws = np.random.default_rng(0).integers(len(a), size=(2000, len(a)))
    gaps = (a[draws] ** 2).mean(axis=1) ** 0.5 - (b[draws] ** 2).mean(axis=1) ** 0.5
    assert found["rmse"]["standard_error"] == pytest.approx(gaps.std(), rel=0.05)


def test_a_comparison_on_one_row_or_with_a_class_that_one_model_lacks(reweigh, test):
    test[test["purpose"] != "car"].to_csv("fewer.csv", index=False)
    reweigh(f"{FIT} --target purpose -o a.json")
    reweigh(f"fit fewer.csv {QUICK} --target purpose -o b.json")
    result = reweigh("evaluate a.json test.csv --against b.json --json")
    wrong = test["purpose"] != predictions("b.json", test)
    assert result.json["against"]["error"]["other"] == wrong.mean()
    assert result.json["against"]["log_loss"]["other"] < 2
    assert re.search("For b.json: .* never saw the labels 'car'", result.err)
    test[test["purpose"] != "car"][:1].to_csv("one.csv", index=False)
    found = reweigh("evaluate a.json one.csv --against b.json --json").json["against"]
    assert found["error"]["low"] is None
    assert "not clearly different" in reweigh("evaluate a.json one.csv --against b.json").out


@pytest.mark.parametrize("name", ["MAE", "RMSE"])
@pytest.mark.parametrize("unit", [1e-250, 1, 1e250])
def test_losses_of_parts_add_up_at_any_scale(name, unit):
    ours, theirs = np.random.default_rng(0).exponential(size=(2, 3000))
    whole = PairedLoss.of(name, ours, theirs, tally(np.ones(len(ours))))
    first, second = (
        PairedLoss.of(name, unit * ours[at], unit * theirs[at], tally(np.ones(len(ours[at]))))
        for at in np.s_[:999, 999:]
    )
    both = first + second
    assert (both.ours / unit, both.theirs / unit) == pytest.approx((whole.ours, whole.theirs))
    assert both.standard_error / unit == pytest.approx(whole.standard_error, rel=0.02)


def test_refusals(reweigh, test):
    for name, options in {
        "outcome": "",
        "purpose": "--target purpose",
        "debt": "--target debt",
        "high": "--target debt --quantile 0.9",
        "income": "--target income",
        "coded": "--target income --missing 50",
    }.items():
        reweigh(f"fit train.csv --rounds 2 --no-tuning --holdout 0 {options} -o {name}")
    AdaBoostClassifier(n_estimators=2).fit(test.drop(columns="owner"), test["owner"]).save("python")
    document = json.loads(Path("outcome").read_text())
    document["notes"]["costs"] = {"bad": -1}
    Path("damaged").write_text(json.dumps(document))
    for words, reason in [
        ("outcome test.csv --against debt", "predicts numbers, but the first model predicts cl"),
        ("outcome test.csv --against purpose", "predicts 'purpose', but the first model"),
        ("debt test.csv --against high", "predicts the quantile 0.9"),
        ("income test.csv --against coded", "reads other true values"),
        ("python test.csv --against outcome", "reads other true values"),
        ("outcome test.csv --costs bad=1e20", "differ by a factor"),
        ("outcome test.csv --against absent", "absent"),
        ("outcome - --against outcome", "not a stream"),
        ("debt test.csv --costs bad=4", "--costs is only for"),
        ("damaged test.csv", "costs are damaged"),
    ]:
        assert reason in reweigh(f"evaluate {words}").error
    assert "two classes" in reweigh("predict purpose test.csv --costs car=2").error
