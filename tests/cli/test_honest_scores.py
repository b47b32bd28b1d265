"""Figures that cannot flatter: baselines, holdouts in time and by group, leaks and ids."""

import html
import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.datasets import load_digits

from reweigh import AdaBoostClassifier, load
from reweigh.cli.results.scores import score_classes
from reweigh.estimators.tuning import search

QUICK = "--rounds 10 --no-tuning"
MONTHS = 199001 + np.arange(400) // 12 * 100 + np.arange(400) % 12


@pytest.fixture
def loans():
    """One loan in twenty is bad, and no loan is likelier bad than good."""
    random = np.random.default_rng(0)
    X = random.normal(size=(1200, 2)).round(1).clip(-1.5, 1.5)
    bad = random.random(1200) < 0.05 * (1 + 0.6 * X[:, 0])
    table = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "state": np.where(bad, "bad", "good")})
    table.write_csv("loans.csv")
    return table


@pytest.fixture
def walk():
    random = np.random.default_rng(3)
    days = [date(2020, 1, 1) + timedelta(day) for day in range(400)]
    level = random.normal(size=400).cumsum().round(3)
    table = pl.DataFrame({"day": days, "noise": random.normal(size=400).round(3), "level": level})
    table.write_csv("walk.csv")
    return table


@pytest.fixture
def searches(monkeypatch):
    """The rows of each search that runs, with its folds."""
    seen = []

    def noted(cv, data, *more, split_rows=search.split_rows):
        seen.append((data, split_rows(cv, data, *more)))
        return seen[-1][1]

    monkeypatch.setattr(search, "split_rows", noted)
    return seen


def test_a_model_that_catches_no_bad_loan_says_so(reweigh, loans):
    result = reweigh(f"fit loans.csv {QUICK}")
    assert re.search(r"Holdout accuracy: (\S+) on 300 rows \(baseline: \1\), AUC: 0\.", result.out)
    assert re.search("Rare class 'bad' .* precision: undefined, recall: 0.00%", result.out)
    assert "no better than the baseline, which always answers 'good'" in result.err
    assert "never predicts 'bad'" in result.err


@pytest.mark.parametrize("target", ["state", "band"])
def test_the_scores_are_scikit_learns(reweigh, loans, target):
    table = loans.with_columns(band=(pl.col("a") + pl.col("b")).round().clip(-1, 1).cast(int))
    table[:900].write_csv("train.csv")
    (test := table[900:]).write_csv("test.csv")
    options = f"--target {target} --columns a,b --class-weight balanced {QUICK} --json"
    fitted = reweigh(f"fit train.csv --test test.csv {options} -o m.json").json
    assert fitted["test"] == reweigh("evaluate m.json test.csv --json").json
    model, y = load("m.json"), test[target].to_numpy()
    chances = model.predict_proba(test["a", "b"])
    ranked = chances[:, 1] if target == "state" else chances
    assert fitted["test"]["auc"] == pytest.approx(
        metrics.roc_auc_score(y, ranked, multi_class="ovr")
    )
    assert fitted["test"]["log_loss"] == pytest.approx(metrics.log_loss(y, chances))
    assert fitted["test"]["baseline"] == (y == table[:900][target].mode()[0]).mean()
    if target == "state":
        bad, called = y == "bad", model.predict(test["a", "b"]) == "bad"
        rare = fitted["test"]["rare_class"]
        assert (rare["precision"], rare["recall"]) == (bad[called].mean(), called[bad].mean())
        assert rare["average_precision"] == metrics.average_precision_score(bad, chances[:, 0])


def test_the_baseline_is_learned_from_the_training_rows(reweigh, loans, walk):
    reweigh(f"fit loans.csv {QUICK} -o loans.json")
    loans.filter(state="bad").write_csv("bad.csv")
    scores = reweigh("evaluate loans.json bad.csv --json").json
    assert (scores["baseline"], scores["auc"]) == (0, None)
    reweigh(f"fit walk.csv {QUICK} -o walk.json")
    walk[:50].write_csv("early.csv")
    miss = ((walk["level"][:50] - walk["level"].mean()) ** 2).mean() ** 0.5
    assert reweigh("evaluate walk.json early.csv --json").json["baseline"] == pytest.approx(miss)


def test_scores_that_are_thinned_for_sending_keep_their_figures():
    random = np.random.default_rng(0)
    chance = random.beta(1, 20, 60_000)
    labels = pl.Series(np.where(random.random(60_000) < chance, "b", "a"))
    model = AdaBoostClassifier(n_estimators=1).fit([[0], [1]], ["a", "b"])
    whole = score_classes(model, labels, np.c_[1 - chance, chance])
    thin = whole.thinned(20_000)
    assert len(thin.truth) < 9000
    assert (thin.accuracy, thin.log_loss) == (whole.accuracy, whole.log_loss)
    assert thin.auc == pytest.approx(whole.auc, abs=0.01)
    assert thin.rare == pytest.approx(whole.rare, abs=0.01)


def test_a_good_model_gets_no_warning(reweigh, people):
    assert "Warning" not in reweigh("fit people.csv --rounds 30").err


def test_rounds_only_limits_the_search(reweigh):
    X, y = load_digits(return_X_y=True)
    pl.DataFrame(X[:800]).with_columns(digit=y[:800]).write_csv("digits.csv")
    tuned = reweigh("fit digits.csv --rounds 30 --json")
    assert tuned.json["rounds"] <= 30
    assert tuned.json["test"]["accuracy"] > 0.93
    plain = reweigh("fit digits.csv --rounds 30 --no-tuning --json")
    assert "Used algorithm=samme, learning_rate=1.0, max_depth=1, n_estimators=30" in plain.err
    assert plain.json["test"]["accuracy"] < 0.8


@pytest.mark.parametrize(
    ("arrange", "options"),
    [
        (lambda table: table, ""),
        (lambda table: table.reverse(), ""),
        (lambda table: table, "--drop day"),
        (lambda table: table[[1, 0, *range(2, 400)]], ""),
        (lambda table: table.with_columns(pl.col("day").dt.strftime("%Y%m%d")), ""),
        (lambda table: table.sample(fraction=1, shuffle=True, seed=0), "--time day"),
        (lambda table: table.with_columns(pl.col("day").cast(int)), "--time day"),
    ],
)
def test_the_holdout_is_the_latest_rows(reweigh, walk, arrange, options):
    arrange(walk).write_csv("rows.csv")
    result = reweigh(f"fit rows.csv {QUICK} --json {options}")
    assert ("in the order of 'day'" in result.err) == ("--time" not in options)
    assert "Held out the latest rows by 'day': 100 of 400 rows" in result.err
    earlier, later = walk["level"][:300], walk["level"][300:]
    pasts = [np.resize(earlier[-n:], 100) for n in (1, 7)]
    best = min(((later - past) ** 2).mean() ** 0.5 for past in pasts)
    assert result.json["test"]["baseline"] == pytest.approx(best)
    assert result.json["test"]["r2"] < 0.1
    assert "better than" in result.err
    assert "gives the target away" not in result.err


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("created_at", 1_640_995_200 + 86_400 * np.arange(400)),
        ("OrderDate", 44_000 + np.arange(400)),
        ("year", 1990 + np.arange(400) // 10),
        ("time", 1990 + np.arange(400) / 12),  # as R writes a series
        ("month", MONTHS),
        ("day", np.datetime64("2024-01-01") + np.arange(400) % 8),  # by shop, and then by date
    ],
)
def test_other_orders_in_time_are_noticed(reweigh, walk, name, times):
    table = walk.drop("day").insert_column(0, pl.Series(name, times))
    table.write_csv("rows.csv")
    assert f"latest rows by '{name}': 100 of 400" in reweigh(f"fit rows.csv {QUICK}").err
    table.sample(fraction=1, shuffle=True, seed=0).write_csv("rows.csv")
    assert "latest rows" not in reweigh(f"fit rows.csv {QUICK}").err


def test_a_second_date_that_drifts_with_the_time_is_no_leak(reweigh, walk):
    walk.with_columns(sent=pl.col("day") + timedelta(2), level=pl.int_range(400) / 3).write_csv("t")
    assert "target away" not in reweigh(f"fit t --target level {QUICK}").err


@pytest.mark.parametrize("seed", [0, 1])
def test_the_holdout_is_random_in_a_table_that_its_own_seed_simulated(reweigh, seed):
    x = np.random.default_rng(seed).random(400)
    pl.DataFrame({"x": x, "y": 10 * x}).write_csv("rows.csv")
    assert reweigh(f"fit rows.csv {QUICK} --seed {seed} --json").json["test"]["r2"] > 0.9


def test_a_holdout_of_one_class_is_named(reweigh, walk):
    walk.with_columns(level=pl.Series(["a"] * 200 + ["b"] * 200)).write_csv("rows.csv")
    assert "the holdout has only the class 'b'" in reweigh(f"fit rows.csv {QUICK}").err


def test_shuffling_can_be_asked_for(reweigh, walk):
    result = reweigh("fit walk.csv --rounds 50 --no-tuning --shuffle --json")
    assert result.json["test"]["r2"] > 0.7
    assert "order of" not in result.err
    assert "not both" in reweigh("fit walk.csv --shuffle --time day").error


def test_the_folds_keep_to_time_and_one_time_stays_on_one_side(reweigh, walk, searches):
    walk.with_columns(pl.col("day").dt.truncate("1mo")).write_csv("months.csv")
    assert reweigh("fit months.csv --rounds 5 --json").json["train"]["rows"] == 305
    ((data, splits),) = searches
    assert len(splits) == 5
    assert all(data.times[train].max() < data.times[held].min() for train, held in splits)


def test_a_class_that_comes_only_late_counts_as_wrong(reweigh, walk):
    kinds = pl.Series(["a", "b"] * 195 + ["new"] * 10)
    walk.with_columns(level=kinds).write_csv("late.csv")
    test = reweigh(f"fit late.csv {QUICK} --json --report r.html").json["test"]
    assert (test["unseen_labels"], test["class_accuracy"][-1]) == (["new"], 0)
    walk.with_columns(level=pl.int_range(400) > 350).write_csv("late.csv")
    assert "earlier rows all have one target" in reweigh("fit late.csv").error


@pytest.mark.parametrize("options", ["", "--time visit"])
def test_groups_stay_whole(reweigh, searches, options):
    random = np.random.default_rng(0)
    patient = np.arange(800) % 80
    marks = random.normal(size=(80, 3))[patient] + random.normal(0, 0.1, (800, 3))
    ill = random.permutation(80)[patient] % 2
    visit = np.arange(800) // 80 + patient // 8
    pl.DataFrame(marks).with_columns(visit=visit, ill=ill, patient=patient).write_csv("rows.csv")
    result = reweigh(f"fit rows.csv --group patient --rounds 20 --json {options}").json
    assert (result["target"], result["test"]["rows"]) == ("ill", 200)
    assert "patient" not in result["features"]
    assert result["test"]["accuracy"] < 0.75
    ((data, splits),) = searches
    assert set(np.unique(data.groups, return_counts=True)[1]) == {10}
    assert all(set(data.groups[train]).isdisjoint(data.groups[held]) for train, held in splits)


def test_groups_that_begin_with_different_classes_can_be_held_out(reweigh):
    Path("t.csv").write_text("site,x,y\n" + "p,1,a\nq,2,b\np,2,b\nq,1,a\n" * 10)
    assert reweigh(f"fit t.csv --group site {QUICK} --json").json["test"]["rows"] == 20


DAY = (pl.col("b").abs() * 10 + 1).cast(int)
LEAKS = {
    "filled": pl.when(state="bad").then(pl.col("b")),
    "filled for some": pl.when(pl.col("b") > 0, state="bad").then(pl.lit("x")),
    "empty": pl.when(state="good").then(pl.col("b")),
    "zero": pl.when(pl.col("b") > -0.5, state="bad").then(pl.col("b") + 9).otherwise(0),
    "date": pl.when(state="bad").then(date(9999, 12, 31)).otherwise(pl.date(2023, 1, DAY)),
    "renamed": pl.col("state").replace({"bad": "written off", "good": "paid"}),
    "shifted": pl.col("b") + 10 * (pl.col("state") == "bad"),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_that_gives_the_target_away_is_named(reweigh, loans, leak):
    loans.with_columns(later=LEAKS[leak]).write_csv("rows.csv")
    notes = reweigh(f"fit rows.csv --target state {QUICK}").err.splitlines()
    (note,) = (line for line in notes if "gives the target away" in line)
    assert note.startswith("Warning: 'later'")


@pytest.mark.parametrize("n_distinct", [20, 21, 99, 100, 101, 199, 200, 201])
def test_a_leak_is_named_among_any_number_of_rows(reweigh, n_distinct):
    honest = np.random.default_rng(0).normal(size=n_distinct)
    ill = np.arange(n_distinct) % 2
    pl.DataFrame({"honest": honest, "bill": honest + 10 * ill, "ill": ill}).write_csv("rows.csv")
    assert "Warning: 'bill' alone gives" in reweigh(f"fit rows.csv {QUICK}").err


def test_a_number_that_gives_the_target_away_is_named(reweigh, walk):
    walk.with_columns(exp=pl.col("level").exp()).write_csv("rows.csv")
    assert "'exp' alone gives" in reweigh(f"fit rows.csv --target level {QUICK}").err


@pytest.mark.parametrize(
    ("name", "values", "is_named"),
    [
        ("size", np.arange(1, 121), True),
        ("size", np.random.default_rng(0).permutation(120) + 5000, True),
        ("age", np.arange(120), True),
        ("customer_id", np.arange(120) // 2, False),
        ("year", np.random.default_rng(0).permutation(120) + 1900, False),
        ("n", np.arange(120) // 2, False),
        ("n", [0, 2, 2, *range(3, 120)], False),
    ],
)
def test_a_column_that_may_number_the_rows_is_named_and_kept(
    reweigh, people, name, values, is_named
):
    people.insert_column(0, pl.Series(name, values)).write_csv("rows.csv")
    result = reweigh(f"fit rows.csv {QUICK} --json")
    assert name in result.json["features"]
    assert (f"Warning: '{name}' may only number the rows" in result.err) == is_named
    assert "number the rows" not in reweigh(f"fit rows.csv {QUICK} --id {name}").err


@pytest.mark.parametrize("name", ["Id", "customer_id", "PassengerId", "No.", None])
def test_an_id_does_not_give_away_the_class_by_which_rows_are_sorted(reweigh, name):
    ids = np.arange(1, 201) * (1 if name is None else 7)
    noise = np.random.default_rng(0).random(200)
    table = pl.DataFrame({name or "id": ids, "noise": noise, "kind": np.repeat(["a", "b"], 100)})
    table.write_csv("rows.csv", include_header=name is not None)
    result = reweigh(f"fit rows.csv {QUICK} --json")
    assert len(result.json["features"]) == 1
    assert "(row numbers)" in result.err
    assert len(reweigh(f"fit rows.csv {QUICK} --columns 1-2 --json").json["features"]) == 2


@pytest.mark.parametrize("n_rows", [19, 20, 21, 120, 121])
@pytest.mark.parametrize("start", [0, 2, 1699, 1700])
def test_a_measurement_that_never_repeats_is_learned_from(reweigh, n_rows, start):
    dose = np.random.default_rng(0).permutation(n_rows)
    table = pl.DataFrame({"dose": dose + start, "ward": dose % 2, "cured": dose > n_rows / 2})
    table.write_csv("rows.csv")
    assert reweigh(f"fit rows.csv {QUICK} --holdout 0 --json").json["train"]["accuracy"] == 1


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "row.names", "rownames"])
def test_an_index_that_pandas_or_r_added_is_left_out(reweigh, people, name):
    Path("rows.csv").write_text(name + people.with_row_index("_").write_csv()[1:])
    result = reweigh(f"fit rows.csv {QUICK} --json")
    assert (len(result.json["features"]), "(row numbers)" in result.err) == (4, True)
    assert len(reweigh(f"fit rows.csv {QUICK} --json --columns 1-5").json["features"]) == 5


@pytest.mark.parametrize("n_own", [180, 199, 201, 220, 300])
def test_common_codes_are_learned_among_any_number_of_single_ones(reweigh, n_own):
    codes = [f"k{row}" if row < n_own else "ab"[row % 2] for row in range(400)]
    table = pl.DataFrame({"code": codes, "x": np.arange(400) % 3})
    table.with_columns(y=pl.col("code") == "a").write_csv("rows.csv")
    assert reweigh(f"fit rows.csv {QUICK} --json").json["test"]["accuracy"] == 1


def test_an_id_that_repeats_once_changes_nothing(reweigh, people):
    ids, scores = [f"k{row}" for row in range(120)], []
    for last in "k119", "k0":
        people.insert_column(0, pl.Series("id", [*ids[:-1], last])).write_csv("rows.csv")
        people.drop_in_place("id")
        result = reweigh(f"fit rows.csv {QUICK} --json")
        assert ("Left out 'id' (ids)" in result.err) == (last == "k119")
        scores.append(result.json["test"]["accuracy"])
    assert scores[0] == scores[1]


def test_the_report_opens_with_a_verdict_and_every_note(reweigh, loans):
    Path("private").mkdir()
    ids = pl.Series([f"{row:05}" for row in range(1200)])
    later = pl.when(pl.col("b") > -0.8, state="bad").then(pl.lit("x"))
    table = loans.with_columns(loan=ids, n=pl.int_range(1200), later=later)
    table.write_csv("private/rows.csv")
    result = reweigh(
        f"fit private/rows.csv --target state --id loan {QUICK} --report r.html --json"
    )
    assert result.json["features"] == ["a", "b", "later"]
    page = Path("r.html").read_text("utf-8")
    top = html.unescape(re.sub("<.*?>", "", page.split("<h2>")[0]))
    assert "On 300 rows that it had not seen, the model is right" in top
    *notes, _ = (line for line in result.err.splitlines() if "Compiling" not in line)
    assert any("'later' is filled only for the class 'bad'" in note for note in notes)
    assert all(note.replace("private/", "") in top for note in notes)
    assert "The model's answers are better than always giving the same answer." in top
    assert re.search(r"The 10% of rows that it finds likeliest to be 'bad' hold [4-9]\d%", top)
    assert "private" not in top
    suspects = re.findall(r"<tr><td[^>]*>(\d+)</td><td>(\d+)<", page.split('id="suspects"')[1])
    assert suspects
    assert all(loan == ids[int(line) - 2] for line, loan in suspects)


@pytest.mark.parametrize("tuning", [[], ["--no-tuning", "--algorithm", "gentle", "--depth", "4"]])
@pytest.mark.parametrize("key", ["--group", "--time"])
def test_the_saved_model_is_as_good_as_the_one_that_was_scored(reweigh, key, tuning):
    def visits(n, seed, path):
        random = np.random.default_rng(seed)
        own = random.normal(size=(n, 5))
        ill = random.random(n) < 1 / (1 + np.exp(-1.5 * own[:, 0]))
        X = own.repeat(10, axis=0) + random.normal(size=(10 * n, 5)) / 100
        frame = pl.DataFrame(X).with_columns(patient=np.arange(n).repeat(10), ill=ill.repeat(10))
        frame.sample(fraction=1, shuffle=True, seed=0).write_csv(path)

    visits(300, 0, "known.csv")
    visits(1000, 1, "new.csv")
    fit = f"fit known.csv {key} patient --drop patient --json"
    scored = reweigh(f"{fit} --test new.csv", *tuning).json["test"]
    assert reweigh(f"{fit} -o m.json", *tuning).status == 0
    saved = reweigh("evaluate m.json new.csv --json").json
    assert saved["log_loss"] < min(scored["log_loss"] + 0.03, 0.64)
