"""`fit --scheduler`, beside `fit` on the same rows in one file."""

import logging
import sys
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import LocalCluster

from reweigh import load
from reweigh.cli.fitting import cluster as command
from reweigh.dask import ClusterError
from reweigh.dask.driver import Driver

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scheduler():
    options = {
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
        "memory_limit": None,
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield f"--scheduler {cluster.scheduler_address}"


def write_parts(table, kind):
    """Save a table whole, and in parts of which one is empty and the first has one class."""
    Path("parts").mkdir()
    table = table.sort("label").with_columns(
        late=pl.when(pl.col("label") == "yes").then(pl.lit("x"))
    )
    getattr(table, f"write_{kind}")(f"whole.{kind}")
    for at, (start, stop) in enumerate([(0, 25), (25, 25), (25, 70), (70, None)]):
        getattr(table[start:stop], f"write_{kind}")(f"parts/{at}.{kind}")


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize(
    "options", ["--target label --depth 2 --costs no=3", "--target score --drop income"]
)
def test_same_model_and_scores(reweigh, scheduler, people, kind, options):
    write_parts(people, kind)
    assert_as_on_one_machine(reweigh, scheduler, kind, options)


def assert_as_on_one_machine(reweigh, scheduler, kind, options):
    options += " --rounds 4 --no-tuning --json --test"
    alone = reweigh(f"fit whole.{kind} {options} whole.{kind} -o alone.json").json
    Path("parts/1." + kind).rename("parts/empty." + kind)
    shared = reweigh(f"fit parts/*.{kind} {options} parts/?.{kind} -o shared.json {scheduler}").json
    for part in "train", "test":
        ours, theirs = shared.pop(part), alone.pop(part)
        # Tenths are estimated from parts of each file. Their totals are among the other scores.
        assert len(ours.pop("tenths", ())) > 1 or "tenths" not in theirs
        for name in ours:
            exact = not isinstance(ours[name], float)
            assert ours[name] == (theirs[name] if exact else pytest.approx(theirs[name]))
    assert shared == alone
    ours, theirs = load("shared.json"), load("alone.json")
    assert ours.notes_.pop("baseline") == pytest.approx(theirs.notes_.pop("baseline"))
    assert (ours.notes_, ours.schema_) == (theirs.notes_, theirs.schema_)
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, 1e-9)
    ours, theirs = (reweigh(f"evaluate {m}.json whole.{kind}").out for m in ("shared", "alone"))
    assert ours == theirs != ""


@pytest.fixture
def policies(people):
    """The people, with whole weights of which some are 0, an exposure and a count."""
    random = np.random.default_rng(1)
    years = random.uniform(0.1, 1, 120).round(2)
    claims = random.poisson(years * np.exp(1 + people["score"].to_numpy()))
    return people.with_columns(copies=random.integers(0, 4, 120), years=years, claims=claims)


@pytest.mark.parametrize(
    "options",
    [
        "--target label --weight copies",
        "--target score --weight years",
        "--target claims --task regression --exposure years",
        "--target claims --exposure years --weight copies --power 1.3",
    ],
)
def test_weights_and_exposure(reweigh, scheduler, policies, options):
    write_parts(policies, "csv")
    assert_as_on_one_machine(reweigh, scheduler, "csv", options)


@pytest.mark.parametrize("options", ["--target label", "--target claims --exposure years"])
def test_a_file_without_weight_adds_no_rows(reweigh, scheduler, policies, options):
    table = policies.sort("label")
    table = table.with_columns(table["copies"].scatter(range(25), 0))
    write_parts(table, "csv")
    assert pl.read_csv("parts/0.csv")["copies"].max() == 0
    options += " --weight copies"
    assert_as_on_one_machine(reweigh, scheduler, "csv", options)
    fit = f"{options} --rounds 2 --no-tuning --json {scheduler}"
    assert reweigh(f"fit parts/*.csv {fit} -o m.json").json["rows"] == (table["copies"] > 0).sum()
    assert "every row has a weight or an exposure of 0" in reweigh(f"fit parts/0.csv {fit}").error
    refusal = reweigh(f"fit parts/*.csv {fit} --test parts/0.csv").error
    assert "every row has a weight or an exposure of 0" in refusal


def test_the_classes_are_those_of_rows_with_weight(reweigh, scheduler, policies, monkeypatch):
    monkeypatch.setattr(command, "_SAMPLE_ROWS", 12)
    labels = policies["label"].scatter([5, 6, 7], ["void", "rare", "rare"])
    policies.with_columns(labels, policies["copies"].scatter([5, 6, 7], [0, 0, 1])).write_csv(
        "0.csv"
    )
    fit = "fit ?.csv --target label --columns score --weight copies --rounds 2 --no-tuning --json"
    assert reweigh(f"{fit} {scheduler}").json["classes"] == ["no", "rare", "yes"]


def test_holdout_refits_and_a_sample_finds_rare_labels(reweigh, scheduler, people, monkeypatch):
    monkeypatch.setattr(command, "_SAMPLE_ROWS", 12)
    write_parts(people.with_columns(people["label"].scatter([5, 6], ["rare", None])), "parquet")
    options = "--target label --columns score,city,late --rounds 3 --no-tuning"
    result = reweigh(f"fit parts/*.parquet {options} -o shared.json --json {scheduler}")
    assert result.json["classes"] == ["no", "rare", "yes"]
    assert result.json["train"]["rows"] + result.json["test"]["rows"] == result.json["rows"] == 119
    assert 29 <= result.json["test"]["rows"] <= 32
    assert "Left out 1 row with no label" in result.err
    assert "1.parquet, which has no rows" in result.err
    reweigh(f"fit whole.parquet {options} -o alone.json")
    ours, theirs = (reweigh(f"predict {m}.json whole.parquet").rows for m in ("shared", "alone"))
    assert ours == theirs


@pytest.mark.parametrize("has_index", [(True, True), (True, False), (False, True)])
def test_saved_indexes_are_left_out(reweigh, scheduler, people, has_index):
    table = people.select("score", "city", "label").sort("label")  # so that an index would tell
    for at, rows in enumerate([slice(90), slice(90, None)]):
        frame = dd.from_pandas(table.to_pandas()[rows], npartitions=1)
        frame.to_parquet(f"parts/{at}", write_index=has_index[at])
    found = reweigh(f"fit parts/*/*.parquet --rounds 2 --no-tuning --json {scheduler}").json
    assert (found["target"], found["features"], found["rows"]) == ("label", ["score", "city"], 120)


def test_a_cluster_fit_is_tuned_and_says_what_it_used(reweigh, scheduler, people):
    fit = "fit people.csv --rounds 8 --holdout 0 --json"
    shared = reweigh(f"{fit} {scheduler}")
    assert shared.json["params"] == reweigh(fit).json["params"]
    assert f"used algorithm={shared.json['params']['algorithm']}, " in shared.err


def test_the_latest_rows_and_whole_groups_are_held_out_across_files(reweigh, scheduler, people):
    table = people.sort("joined").with_columns(who=pl.int_range(120) % 12)
    for at in range(3):
        table[40 * at : 40 * at + 40].write_csv(f"{at}.csv")
    table.write_csv("whole.txt")
    options = "--target label --rounds 3 --no-tuning --json"
    shared, alone = reweigh(f"fit ?.csv {options} {scheduler}"), reweigh(f"fit whole.txt {options}")
    assert "in the order of 'joined'" in shared.err
    assert shared.json["test"]["confusion"] == alone.json["test"]["confusion"]
    grouped = reweigh(f"fit ?.csv {options} --group who {scheduler}").json
    assert "who" not in grouped["features"]
    assert grouped["test"]["rows"] in range(10, 70, 10)


def test_a_quantile_and_its_intervals_come_from_a_sample(reweigh, scheduler, people):
    people.write_csv("0.csv")
    fit = "fit ?.csv --target score --quantile 0.8 --rounds 3 --no-tuning --json"
    shared = reweigh(f"{fit} {scheduler} -o m.json").json["test"]["quantile"]
    assert shared == pytest.approx(reweigh(fit.replace("?", "0")).json["test"]["quantile"])
    assert len(reweigh("predict m.json 0.csv --interval 0.5").rows[1]) == 3


def test_free_text_is_learned_across_files(reweigh, scheduler, people):
    said = pl.format("they said {} on day {} of it", "label", pl.int_range(120))
    for at, part in enumerate(people.select(said.alias("note"), "label").iter_slices(60)):
        part.write_csv(f"{at}.csv")
    result = reweigh(f"fit ?.csv --rounds 3 --no-tuning --json {scheduler}")
    assert "Text: 'note'" in result.err
    assert result.json["test"]["accuracy"] == 1


def test_the_rounds_so_far_are_saved(reweigh, scheduler, people, monkeypatch):
    def fail_at_the_end(run, finish=Driver.finish):
        run.checkpoint, _ = finish(run)
        raise ClusterError("No worker is left.")

    monkeypatch.setattr(Driver, "finish", fail_at_the_end)
    result = reweigh(
        f"fit people.csv --target label --rounds 2 --no-tuning -o model.json {scheduler}"
    )
    assert "No worker is left" in result.error
    assert load("model.json.partial").n_estimators_ == 2
    assert not Path("model.json").exists()


def test_bad_files_are_named(reweigh, scheduler, people):
    write_parts(people, "csv")
    fit = f"fit parts/*.csv --target label --rounds 2 --no-tuning {scheduler}"
    assert "is also an input" in reweigh(f"{fit} -o parts/2.csv").error
    with Path("parts/2.csv").open("a") as file:
        file.write("oops,1,Köln,2023-01-01,no,\n")
    assert "2.csv, line 47, 'score': 'oops' is not a number" in reweigh(fit).error
    people.drop("city").write_csv("parts/2.csv")
    assert ".csv in the columns 'city'" in reweigh(fit).error
    people[:40].write_csv("parts/2.csv", include_header=False)
    people.write_csv("parts/0.csv")
    assert "2.csv: has no header, unlike" in reweigh(fit).error


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("people.csv", "give --rounds"),
        ("people.csv --rounds 2 --no-tuning --resample", "--resample cannot run"),
        ("people.csv --rounds 2 --no-tuning --report page.html", "--report cannot run"),
        ("people.csv --learner pool", "--learner pool cannot run"),
        ("none/*.parquet --rounds 2 --no-tuning", "matches no file"),
        (". --rounds 2 --no-tuning", "is a folder"),
        ("people.csv --rounds 2 --no-tuning", "cannot reach a Dask scheduler"),
    ],
)
def test_refusals(reweigh, people, words, message):
    with LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0") as closed:
        address = closed.scheduler_address
    with dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        assert message in reweigh(f"fit {words} --scheduler {address}").error


def test_the_extra_is_missing(reweigh, people, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("reweigh.dask")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(sys.modules, command.__name__)
    monkeypatch.delattr("reweigh.cli.fitting.cluster")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert (
        'pip install "dask[' in reweigh("fit people.csv --rounds 2 --no-tuning --scheduler x").error
    )


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_codes_and_zones_reach_the_model(reweigh, scheduler, people, kind):
    zoned = pl.col("joined").cast(pl.Datetime).dt.replace_time_zone("Europe/London")
    write_parts(people.with_columns(zoned, people["income"].scatter(range(30), -999)), kind)
    options = "--target label --rounds 4 --no-tuning --holdout 0 --missing=-999"
    reweigh(f"fit whole.{kind} {options} -o alone.json")
    reweigh(f"fit parts/*.{kind} {options} -o shared.json {scheduler}")
    schema = load("shared.json").schema_
    assert schema == load("alone.json").schema_
    assert schema.missing_numbers == (-999,)
    assert schema.column(3).derived == ("weekday", "month")  # in UTC, the hour would vary
