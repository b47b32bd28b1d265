import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, load
from reweigh.estimators.tuning.budget import Budget


def test_fit_says_what_it_understood_and_how_it_scored(reweigh, people):
    result = reweigh("fit people.csv --rounds 20 --no-tuning")
    assert "120 rows, 5 columns, a header" in result.err
    assert "Target: 'label', 2 classes: 'no', 'yes'" in result.err
    assert "Features: 4 (2 number, 1 category, 1 date)" in result.err
    test = reweigh("fit people.csv --rounds 20 --no-tuning --json").json["test"]
    assert f"Holdout accuracy: {test['accuracy']:.2%} on 30 rows" in result.out
    counts, accuracy = test["confusion"][1], test["class_accuracy"][1]
    row = ["yes", *map(str, counts), str(sum(counts)), f"{accuracy:.2%}"]
    assert row in [line.split() for line in result.out.splitlines()]


def test_the_holdout_is_stratified_and_follows_the_seed(reweigh, people):
    results = [
        reweigh(f"fit people.csv --rounds 1 --no-tuning --json --seed {s}").json
        for s in (0, 0, 1, 2)
    ]
    assert results[0] == results[1]
    assert len({str(result["test"]) for result in results}) > 1
    for result in results:
        assert (result["train"]["rows"], result["test"]["rows"]) == (90, 30)
        assert sum(result["test"]["confusion"][1]) == pytest.approx(
            (people["label"] == "yes").sum() / 4, abs=1
        )


def test_a_class_of_one_row_stays_in_training(reweigh, people):
    people.with_columns(people["label"].scatter(5, "maybe")).write_csv("rare.csv")
    test = reweigh("fit rare.csv --rounds 5 --no-tuning --json").json["test"]
    assert (test["classes"][0], test["class_accuracy"][0]) == ("maybe", None)


@pytest.mark.parametrize(
    ("options", "params"),
    [
        ("--algorithm GENTLE --resample", {"algorithm": "gentle", "resample": True}),
        ("--rusboost", {"resample": "balanced"}),
    ],
)
def test_variants_are_the_librarys(reweigh, people, options, params):
    reweigh(f"fit people.csv --rounds 5 --no-tuning {options} -o m.json")
    X, direct = people.drop("label"), AdaBoostClassifier(n_estimators=5, random_state=0, **params)
    direct.fit(X, people["label"].to_numpy())
    assert load("m.json").decision_function(X).tolist() == direct.decision_function(X).tolist()


def test_without_rounds_one_search_chooses_what_was_not_given(reweigh, people, monkeypatch):
    searches, fit = [], AdaBoostClassifierCV.fit

    def noted(self, X, y, **more):
        searches.append((self, len(y)))
        return fit(self, X, y, **more)

    monkeypatch.setattr(AdaBoostClassifierCV, "fit", noted)
    result = reweigh("fit people.csv --depth 2 --json -o m.json")
    ((search, rows),) = searches
    assert (rows, search.max_depth, search.algorithm) == (90, 2, "auto")
    assert f"n_estimators={search.best_params_['n_estimators']}" in result.err
    assert search.best_params_.items() <= result.json["params"].items()
    X, direct = people.drop("label"), AdaBoostClassifier(random_state=0, **search.best_params_)
    direct.fit(X, people["label"].to_numpy())
    assert load("m.json").predict_proba(X).tolist() == direct.predict_proba(X).tolist()


def test_the_saved_model_is_the_librarys_fit_on_all_rows(reweigh, people):
    options = "--rounds 7 --no-tuning --depth 2 --learning-rate 0.5 --criterion entropy"
    options += " --class-weight balanced"
    assert "refitted on all 120 rows" in reweigh(f"fit people.csv {options} -o m.json").err
    X = people.drop("label")
    direct = AdaBoostClassifier(
        n_estimators=7,
        max_depth=2,
        learning_rate=0.5,
        criterion="entropy",
        class_weight="balanced",
        random_state=0,
    ).fit(X, people["label"].to_numpy())
    assert load("m.json").predict_proba(X).tolist() == direct.predict_proba(X).tolist()


@pytest.mark.parametrize(
    ("options", "target", "features"),
    [
        ("--target 3", "city", ["score", "income", "joined", "label"]),
        ("--target CITY --drop 1-2 --drop joined", "city", ["label"]),
        ("--columns city,1 --target -1", "label", ["city", "score"]),
    ],
)
def test_columns_are_chosen_by_name_or_number(reweigh, people, options, target, features):
    result = reweigh(f"fit people.csv --rounds 2 --no-tuning --json {options}").json
    assert (result["target"], result["features"]) == (target, features)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("people.csv --test absent.csv", "absent.csv: No such file"),
        ("people.csv --target lable", "did you mean 'label'?"),
        ("people.csv --drop 0", "numbered from 1 to 5"),
        ("people.csv --drop 1-4", "no columns to learn from"),
        ("people.csv --holdout 25", "--holdout"),
        ("people.csv --learning-rate nan", "--learning-rate"),
        ("people.csv --rounds 0", "--rounds"),
        ("people.csv --algorithm residual --loss square", "--loss"),
        ("people.csv --algorithm gbm", "--algorithm"),
        ("people.csv --algorithm r2", "line 2, 'label': 'no' is not a number"),
        ("people.csv --task classification --loss square", "--loss is for regression"),
        ("people.csv --target score --rusboost", "--rusboost is for classification"),
        ("people.csv --target score --task classification", "a measurement"),
        ("people.csv --encoding klingon", "--encoding"),
        ("people.csv --holdout 0.5 --test people.csv", "not both"),
        ("people.csv -o ./people.csv", "is also an input"),
        ("people.csv -o link.csv", "is also an input"),
        ("people.csv -o absent/m.json", "there is no folder"),
        ("people.csv -o .", "is a folder"),
    ],
)
def test_a_refusal_comes_before_the_fit(reweigh, people, monkeypatch, words, message):
    monkeypatch.setattr(AdaBoostClassifier, "fit", lambda *_, **__: pytest.fail("fitted"))
    os.link("people.csv", "link.csv")
    assert message in reweigh(f"fit {words}").error
    assert Path("people.csv").read_text("utf-8") == people.write_csv()


def test_labels_reach_the_terminal_as_text(reweigh, people):
    labels = {"yes": "[bold]y[/x]", "no": "\x1b[2Jn"}
    people.with_columns(pl.col("label").replace(labels)).write_csv("marked.csv")
    result = reweigh("fit marked.csv --rounds 2 --no-tuning")
    for text in result.out, result.err:
        assert "[bold]y[/x]" in text
        assert "\\x1b[2Jn" in text
        assert "\x1b" not in text


def test_many_classes_are_listed_with_their_commonest_mistake(reweigh):
    rows = "".join(f"{number % 60},class {number % 60}\n" for number in range(240))
    Path("many.csv").write_text(f"x,y\n{rows}")
    result = reweigh("fit many.csv --rounds 2 --no-tuning")
    assert "most often taken for" in result.out
    assert all(f"class {number} " in result.out for number in range(60))


def test_the_demo_shows_stumps_a_falling_error_and_a_scorecard(reweigh):
    out = reweigh("demo").out
    assert re.search(r"^  \w[\w ]+ <= [\d.]+: benign$", out, re.MULTILINE)
    errors = np.array(re.findall(r"^ \d+ .* ([\d.]+)% +([\d.]+)%", out, re.MULTILINE), float)
    assert (errors[-1] < errors[0] - 3).all()
    assert "Start at" in out
    assert float(re.search(r"Holdout accuracy: ([\d.]+)", out)[1]) > 93


def test_help_loads_no_heavy_library():
    code = "import sys, reweigh.cli as c; c.main(['fit', '--help']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "--rounds" in printed
    assert not {"numba", "sklearn", "polars"} & set(printed.split())


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_fit_without_a_traceback_or_a_file(people):
    words = [
        "-m",
        "reweigh",
        "fit",
        "people.csv",
        "--target",
        "city",
        "--rounds",
        "10000000",
        "--no-tuning",
        "-o",
        "m.json",
    ]
    with subprocess.Popen(
        [sys.executable, *words],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(line.startswith(b"Features") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == -signal.SIGINT
    assert os.listdir() == ["people.csv"]


def test_ctrl_c_ends_the_search_and_saves_the_best_model_so_far(reweigh, people, monkeypatch):
    report = Budget.report

    def interrupt_once(*_):
        monkeypatch.setattr(Budget, "report", report)
        signal.raise_signal(signal.SIGINT)
        assert signal.getsignal(signal.SIGINT) is signal.SIG_DFL  # so a second one quits

    monkeypatch.setattr(Budget, "report", interrupt_once)
    monkeypatch.setattr("reweigh.estimators.tuning.budget._LEAST_GRACE", 0)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = reweigh("fit people.csv --target city -o m.json --json")
    finally:
        signal.signal(signal.SIGINT, before)
    assert "no time to refit" in result.err
    assert load("m.json").n_estimators_ == result.json["rounds"]


def test_a_time_limit_is_for_the_search(reweigh, people):
    assert reweigh("fit people.csv --time-limit 0.000001 -o m.json --json").json["rounds"] == 1
    assert "refitted on all" in reweigh("fit people.csv --rounds 3 --time-limit 500 -o m.json").err
    assert "give --rounds instead" in reweigh("fit people.csv --time-limit 5 --no-tuning").err
