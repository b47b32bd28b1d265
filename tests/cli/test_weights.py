"""Weights and exposure at the command line, against scikit-learn's weighted scores."""

import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from reweigh import AdaBoostClassifier, AdaBoostRegressor, load

QUICK = "--rounds 15 --no-tuning"
FEATURES = ["age", "area"]


@pytest.fixture(autouse=True)
def test():
    """Policies in train.csv and test.csv. Gives the latter."""
    random, n = np.random.default_rng(0), 2400
    table = pd.DataFrame({"age": random.integers(18, 80, n), "area": random.choice([*"abc"], n)})
    table["years"] = random.uniform(0.05, 1, n).round(3)
    table["copies"] = random.integers(0, 4, n) * (1 + 3 * (table["area"] == "a"))
    rate = np.exp(1 - table["age"] / 30 + (table["area"] == "b"))
    table["claims"] = random.poisson(rate * table["years"])
    table["cost"] = random.gamma(table["claims"], 500).round(2)
    table["kind"] = np.where(table["claims"] > 1, "many", "few")
    table[:1600].to_csv("train.csv", index=False)
    table[1600:].to_csv("test.csv", index=False)
    return table[1600:]


def fit(target, more):
    return f"fit train.csv --columns age,area --target {target} {more} -o model.json"


def flat(found, name=""):
    if isinstance(found, dict | list):
        items = found.items() if isinstance(found, dict) else enumerate(found)
        return {k: v for key, each in items for k, v in flat(each, f"{name}/{key}").items()}
    return {name: found}


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("kind", ""),
        ("kind", "--costs many=6"),
        ("claims", "--task classification"),
        ("cost", ""),
        ("cost", "--quantile 0.8"),
        ("cost", "--power 1.3 --learning-rate 0.2"),
        ("claims", "--exposure years"),
    ],
)
def test_every_score_takes_a_whole_weight_as_repeats(reweigh, test, target, options):
    fitted = reweigh(fit(target, f"{options} {QUICK} --weight copies --test test.csv --json")).json
    test.loc[test.index.repeat(test["copies"])].to_csv("repeated.csv", index=False)
    weighed = reweigh("evaluate model.json test.csv --weight copies --json").json
    repeated = reweigh("evaluate model.json repeated.csv --json")
    assert "these rows count equally; --weight would weigh them" in repeated.err
    assert weighed == fitted["test"]
    assert weighed["rows"] == np.count_nonzero(test["copies"])
    assert flat(weighed | {"rows": 0}) == pytest.approx(flat(repeated.json | {"rows": 0}))


@pytest.mark.filterwarnings("ignore:Boosting stopped")
@pytest.mark.parametrize("target", ["kind", "cost"])
def test_weights_reach_the_fit_and_are_no_feature(reweigh, target):
    drop = {"kind": "years,claims,cost", "cost": "years,claims,kind"}[target]
    reweigh(f"fit train.csv --target {target} --drop {drop} --weight copies {QUICK} -o model.json")
    train, model = pd.read_csv("train.csv"), load("model.json")
    kind = AdaBoostClassifier if target == "kind" else AdaBoostRegressor
    own = kind(n_estimators=15, random_state=0).fit(train[FEATURES], train[target], train["copies"])
    assert model.feature_names_in_.tolist() == FEATURES
    np.testing.assert_allclose(model.estimator_weights_, own.estimator_weights_)


def test_fractional_weights_of_classes(reweigh, test):
    found = reweigh(fit("kind", "--weight years --rounds 20 --test test.csv --json")).json["test"]
    model, weight = load("model.json"), {"sample_weight": test["years"]}
    truth, X = test["kind"], test[FEATURES]
    chances, predicted = model.predict_proba(X), model.predict(X)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted, **weight))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, chances[:, 1], **weight))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(truth, chances, **weight))
    expected = metrics.confusion_matrix(truth, predicted, **weight)
    np.testing.assert_allclose(found["confusion"], expected)
    printed = reweigh("evaluate model.json test.csv --weight years").out
    assert f"{expected[0, 0]:.6g}" in printed


@pytest.mark.parametrize(
    ("target", "options", "power"),
    [("claims", "", 1), ("cost", "--loss tweedie", 1.5), ("cost", "--power 1.2", 1.2)],
)
def test_exposure_fits_a_rate_and_predicts_an_amount(reweigh, test, target, options, power):
    assert reweigh(fit(target, f"--exposure years --rounds 40 {options}")).status == 0
    train, model = pd.read_csv("train.csv"), load("model.json")
    assert model.predict(train[FEATURES]) @ train["years"] == pytest.approx(train[target].sum())
    rate, years = model.predict(test[FEATURES]), test["years"]
    head, *rows = reweigh("predict model.json test.csv --interval 0.8").rows
    assert head == ["prediction", "rate", "low", "high"]
    high = rate * years + (model.predict_interval(test[FEATURES], 0.8)[:, 1] - rate) * years**0.5
    below, above = np.quantile(model._fitted.model.intervals.quantiles, [0.1, 0.9])
    low = (rate * years + (high - rate * years) * min(below, 0) / above).clip(0)
    np.testing.assert_allclose(np.array(rows, float).T, [rate * years, rate, low, high])

    found = reweigh("evaluate model.json test.csv --json").json
    constant = np.full(len(test), train[target].sum() / train["years"].sum())
    ours, theirs = (
        metrics.mean_tweedie_deviance(test[target] / years, each, sample_weight=years, power=power)
        for each in (rate, constant)
    )
    assert [found["deviance"], found["baseline_deviance"]] == pytest.approx([ours, theirs])
    assert ours < 0.9 * theirs
    assert [found["actual"], found["expected"]] == pytest.approx([test[target].sum(), rate @ years])
    tenths = pd.DataFrame(found["tenths"])
    assert tenths.sum().tolist() == pytest.approx([years.sum(), test[target].sum(), rate @ years])
    assert (tenths["expected"] / tenths["weight"]).is_monotonic_increasing
    largest_tie = years.groupby(rate).sum().max()
    edges = np.arange(1, 11) * years.sum() / 10
    np.testing.assert_allclose(tenths["weight"].cumsum(), edges, atol=largest_tie / 2)
    printed = reweigh("evaluate model.json test.csv").out
    assert f"mean deviance: {ours:,.6g} on 800 rows (baseline: {theirs:,.6g})" in printed


def test_exposure_in_files_without_a_header(reweigh, test):
    columns = ["age", "years", "area", "claims"]
    test[columns].to_csv("bare.csv", header=False, index=False)
    test[columns[:3]].to_csv("new.csv", header=False, index=False)
    assert reweigh(f"fit bare.csv --exposure 2 {QUICK} -o model.json").status == 0
    for path in "bare.csv", "new.csv":
        amount, rate = np.array(reweigh(f"predict model.json {path}").rows[1:], float).T
        np.testing.assert_allclose(amount, rate * test["years"])


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (-1, "is negative"),
        (None, "is missing"),
        ("inf", "is too large"),
        ("soon", "is not a number"),
        (0, "is no exposure, yet the target is 2"),
    ],
)
def test_a_bad_exposure_is_named(reweigh, test, cell, words):
    reweigh(command := fit("claims", f"--exposure years {QUICK}"))
    bad = test.astype({"years": object}).reset_index(drop=True)
    bad.loc[7, ["years", "claims"]] = cell, 2
    bad.to_csv("train.csv", index=False)
    commands = [command, "evaluate model.json train.csv"]
    for each in commands + ["predict model.json train.csv"] * (cell != 0):
        assert re.search(f"line 9, .years.: .*{words}", reweigh(each).error)


def test_no_exposure_and_no_claim_is_no_fault(reweigh, test):
    idle = test.assign(years=test["years"].where(test["claims"] > 0, 0))
    idle.to_csv("train.csv", index=False)
    done = reweigh(fit("claims", f"--exposure years --loss gamma {QUICK}"))
    assert f"Left out {sum(test['claims'] == 0)} rows with a weight or an exposure of 0" in done.err
    amount, _ = np.array(reweigh("predict model.json train.csv").rows[1:], float).T
    np.testing.assert_array_equal(amount == 0, test["claims"] == 0)
    assert "always above 0" in reweigh("evaluate model.json test.csv").error


def test_misuse_is_refused(reweigh, test):
    for options, words in [
        ("--exposure years --task classification", "--exposure is for regression"),
        ("--exposure years --scorecard", "--exposure is not for --scorecard"),
        ("--exposure claims", "is the target, so no --exposure"),
        ("--exposure years --weight years", "already weighs"),
        ("--weight area", "is not a number"),
        ("--weight mass", "no column"),
    ]:
        assert words in reweigh(fit("claims", options)).error
    assert reweigh(fit("claims", "--power 1.2 --loss gamma")).status == 2
    reweigh(fit("claims", f"--exposure years {QUICK}"))
    test.drop(columns="years").to_csv("test.csv", index=False)
    assert "the model's exposure" in reweigh("predict model.json test.csv").error
    assert reweigh("explain model.json test.csv --line 2").status == 0


def test_a_test_file_may_lack_the_weights(reweigh, test):
    test.drop(columns="copies").to_csv("test.csv", index=False)
    done = reweigh(fit("kind", f"--weight copies --test test.csv {QUICK} --json"))
    assert "these rows count equally; it lacks that column" in done.err
    assert np.sum(done.json["test"]["confusion"]) == len(test)


def pictures(path):
    found = re.findall(r'alt="(.*?)" src="data:.*?,(.*?)"', Path(path).read_text())
    return {title: base64.b64decode(image).decode() for title, image in found}


def test_the_report_of_a_rate(reweigh):
    assert reweigh(fit("claims", "--exposure years --rounds 30 --report page.html")).status == 0
    assert "mean deviance is" in Path("page.html").read_text()
    assert ">mean deviance<" in pictures("page.html")["Deviance by round"]
    assert ">expected<" in pictures("page.html")["Actual against expected"]


def test_the_report_draws_weighted_rows(reweigh, test):
    command = fit("kind", f"--weight copies --test test.csv {QUICK} --report page.html --json")
    found, drawn = reweigh(command).json["test"], pictures("page.html")
    assert f">area {found['auc']:.3f}<" in drawn["ROC"]
    cells = [cell for row in found["confusion"] for cell in row if cell]
    assert sum(cells) == test["copies"].sum()
    assert all(f">{cell}<" in drawn["Confusion matrix"] for cell in cells)


def test_an_export_says_that_it_gives_a_rate(reweigh):
    reweigh(fit("claims", f"--exposure years {QUICK}"))
    assert re.search("a rate; multiply it by .years.", reweigh("export model.json --to sql").err)


def test_intervals_hold_amounts_at_any_exposure(reweigh):
    random, n = np.random.default_rng(1), 12_000
    years = np.exp(random.uniform(0, 7, n)).round(2)
    table = pd.DataFrame({"age": random.integers(18, 80, n), "area": "a", "years": years})
    table["claims"] = random.poisson(years * 8 / table["age"])
    table[:4000].to_csv("train.csv", index=False)
    (new := table[4000:]).to_csv("test.csv", index=False)
    assert not reweigh(fit("claims", "--exposure years --rounds 100")).status
    low, high = np.array(reweigh("predict model.json test.csv --interval .9").rows[1:], float).T[2:]
    holds = new["claims"].between(low, high)
    assert holds.mean() == pytest.approx(0.9, abs=0.03)
    assert holds.groupby(pd.qcut(new["years"], 5, labels=False)).mean().min() > 0.8
    found = reweigh("evaluate model.json test.csv --interval .9 --json").json
    assert found["coverage"] == pytest.approx(holds.mean())
    assert found["interval_width"] == pytest.approx(np.mean(high - low))

    assert not reweigh(fit("claims", "--exposure years --rounds 5 --holdout 0")).status
    assert "with a --holdout" in reweigh("predict model.json test.csv --interval .9").error
