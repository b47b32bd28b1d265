import os
from datetime import date, time, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from reweigh import AdaBoostClassifier, load
from reweigh.cli.reading import decoding


@pytest.fixture
def expected(reweigh, people):
    """What `predict` prints for the people, by the model that this saves as m.json."""
    assert reweigh("fit people.csv --rounds 10 --no-tuning --holdout 0 -o m.json").status == 0
    labels = load("m.json").predict(people.drop("label"))
    assert set(labels) == {"yes", "no"}
    return [["prediction"], *([label] for label in labels)]


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table.write_csv("new"),
        lambda table: table.drop("label").write_csv("new"),
        lambda table: table.with_columns(note=pl.lit("x"))[:, ::-1].write_csv("new"),
        lambda table: table.rename(str.upper).write_csv("new"),
        lambda table: table.write_csv("new", separator=";", decimal_comma=True),
        lambda table: table.write_csv("new", include_header=False),
        lambda table: table.drop("label").write_csv("new", include_header=False),
        lambda table: table.cast({"city": pl.Categorical}).write_parquet("new"),
    ],
)
def test_columns_are_found_however_the_file_has_them(reweigh, people, expected, write):
    write(people)
    assert reweigh("predict m.json new").rows == expected


def test_a_missing_column_is_named(reweigh, people, expected):
    people.drop("city", "income").write_csv("new")
    assert "the model needs: 'income', 'city'" in reweigh("predict m.json new").error


def test_an_empty_column_is_named(reweigh, people, expected):
    people.with_columns(score=None).write_csv("new")
    assert "no values in 'score'" in reweigh("predict m.json new").err
    assert "no values" not in reweigh("predict m.json people.csv").err


def test_kinds_come_from_the_model(reweigh, people, expected):
    Path("new").write_text("score,income,city,joined\nhigh,1,Köln,2023-01-01\n", "utf-8")
    assert "new, line 2, 'score': 'high' is not a number" in reweigh("predict m.json new").error
    Path("new").write_text("score,income,city,joined\n?,,7,\n")
    result = reweigh("predict m.json new")
    assert len(result.rows) == 2
    Path("new").write_text("score,income,city,joined\n" + "?,,7,\n" * 9)
    assert "new levels in 'city'" in reweigh("predict m.json new").err


@pytest.mark.parametrize("typed", ["KÖLN", "Köln.", "\uff2böln"])
def test_a_level_typed_another_way_is_that_level(reweigh, people, expected, typed):
    people.with_columns(pl.col("city").replace("Köln", typed)).write_csv("new")
    result = reweigh("predict m.json new")
    assert result.rows == expected
    assert f"in 'city', read '{typed}' as 'Köln'" in result.err
    people.with_columns(people["city"].scatter(0, typed)).write_csv("mixed")
    assert "count as different levels of 'city'" in reweigh("fit mixed --rounds 2 --no-tuning").err


def test_dates_that_could_be_either_are_read_as_in_training(reweigh, people, monkeypatch):
    table = people.select("joined", late=pl.col("joined").dt.month() > 6)
    table.filter(pl.col("joined").dt.year() == 2023).write_csv("old", date_format="%m/%d/%Y")
    reweigh("fit old --rounds 200 --no-tuning -o m.json")
    Path("new").write_text("joined\n01/12/2023\n12/01/2023\n")
    assert reweigh("predict m.json new").rows[1:] == [["false"], ["true"]]
    monkeypatch.setattr("reweigh.cli.reading.decoding.BLOCK_BYTES", 100)
    Path("new").write_text("joined\n" + "01/12/2023\n" * 50 + "31/12/2023\n")
    assert "--dates" in reweigh("predict m.json new").error


@pytest.mark.parametrize("rows", [1, 120])
def test_a_model_without_a_header_takes_rows_with_or_without_the_target(reweigh, people, rows):
    table = people.select("label", "income", "city", "score")
    table.write_csv("old", include_header=False)
    reweigh("fit old --target 1 --drop 2 --rounds 10 --no-tuning -o m.json")
    expected = reweigh("predict m.json old").rows[: rows + 1]
    for left_out in [], ["label"], ["label", "income"]:
        table.head(rows).drop(left_out).write_csv("new", include_header=False)
        assert reweigh("predict m.json new").rows == expected


def test_an_id_is_not_taken_for_a_feature(reweigh, people):
    table = people.select("score", "income", "label")
    table.write_csv("old", include_header=False)
    reweigh("fit old --rounds 10 --no-tuning -o m.json")
    table.drop("label").with_row_index().write_csv("new", include_header=False)
    assert "--id" in reweigh("predict m.json new").error
    got = reweigh("predict m.json new --id 1").rows
    assert [row[1:] for row in got] == reweigh("predict m.json old").rows


def test_rows_keep_their_order_and_ids_across_batches(reweigh, people, expected, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 500)
    ids = [f"{number:05}" for number in range(120)]
    people.with_columns(id=pl.Series(ids)).write_csv("new")
    header, *rows = reweigh("predict m.json new --id id --proba").rows
    assert header == ["id", "prediction", "p(no)", "p(yes)"]
    assert [row[0] for row in rows] == ids
    assert [row[1:2] for row in rows] == expected[1:]
    chances = load("m.json").predict_proba(people.drop("label"))
    assert [list(map(float, row[2:])) for row in rows] == chances.tolist()


@pytest.mark.parametrize("block", [100, 10_000])
def test_a_record_of_empty_cells_keeps_its_place(reweigh, people, expected, monkeypatch, block):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    empty = people.clear(1)
    table = pl.concat([empty, people[:9], empty, empty, people[9:]])
    Path("new").write_text(table.write_csv().replace("no\n", "no\n\n") + ",,,,\n" * 3, "utf-8")
    labels = load("m.json").predict(table.drop("label"))
    result = reweigh("predict m.json new")
    assert result.rows[1:] == [[label] for label in labels]
    assert "new, line 2: a row of empty cells counts as a row of missing values" in result.err


def test_a_header_of_words_over_words_is_no_row(reweigh):
    rows = "red,big,no\nblue,small,yes\n" * 15
    Path("old").write_text(rows)
    reweigh("fit old --rounds 200 --no-tuning -o m.json")
    for text, count in (f"hue,size,y\n{rows}", 30), ("red,big\nblue,small\n", 2):
        Path("new").write_text(text)
        assert len(reweigh("predict m.json new").rows[1:]) == count


def test_text_that_looks_like_a_formula_stays_text(reweigh, people, expected):
    ids = ["=1+1", "@x", "-5", "+a,b", "http://x", "{=1}"]
    people.head(6).with_columns(pl.Series("=id", ids)).write_csv("new")
    rows = reweigh("predict m.json new --id =id").rows
    assert [row[0] for row in rows] == ["'=id", "'=1+1", "'@x", "-5", "'+a,b", "http://x", "{=1}"]
    reweigh("predict m.json new --id =id -o out.xlsx")
    with CalamineWorkbook.from_path("out.xlsx") as book:
        assert [
            row[0] for row in book.get_sheet_by_index(0, load_merged_cells=False).to_python()
        ] == ["=id", *ids]


def test_a_late_fault_leaves_the_old_output(reweigh, people, expected, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 5000)
    Path("new").write_text(pl.concat([people] * 10).write_csv() + "oops,1,x,,no\n", "utf-8")
    for output in "out.csv", "out.xlsx":
        Path(output).write_text("old")
        before = set(os.listdir())
        assert "line 1202" in reweigh(f"predict m.json new -o {output}").error
        assert (Path(output).read_text(), set(os.listdir())) == ("old", before)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("m.json people.csv -o m.json", "is also an input"),
        ("m.json people.csv -o people.csv", "is also an input"),
        ("m.json people.csv -o out.feather", "use .csv"),
        ("people.csv m.json", "people.csv"),
        ("absent.json people.csv", "absent.json"),
    ],
)
def test_refusals(reweigh, expected, words, message):
    assert message in reweigh(f"predict {words}").error


def test_evaluate_agrees_with_predict_and_with_a_test_file(reweigh, people, expected):
    scores = reweigh("evaluate m.json people.csv --json").json
    right = np.ravel(expected[1:]) == people["label"].to_numpy()
    assert (scores["rows"], scores["accuracy"]) == (120, right.mean())
    assert (
        reweigh("fit people.csv --rounds 10 --no-tuning --test people.csv --json").json["test"]
        == scores
    )


def test_labels_spelled_another_way_are_matched(reweigh, people, expected):
    people.with_columns(pl.col("label").str.to_titlecase() + ".").write_csv("new")
    result = reweigh("evaluate m.json new --json")
    assert result.json == reweigh("evaluate m.json people.csv --json").json
    assert "read the labels 'No.', 'Yes.' as 'no', 'yes'" in result.err


def test_unseen_labels_are_named_and_absent_ones_left_out(reweigh, people, expected):
    labels = people["label"].scatter([0, 1], "maybe").scatter(2, None)
    people.with_columns(labels).write_csv("new")
    result = reweigh("evaluate m.json new --json")
    assert "never saw the labels 'maybe', so 2 rows" in result.err
    assert (result.json["rows"], result.json["unseen_labels"]) == (119, ["maybe"])
    assert result.json["accuracy"] == (np.ravel(expected[4:]) == labels[3:].to_numpy()).sum() / 119
    people.with_columns(label=pl.col("label") == "yes").write_csv("new")
    assert "the model's classes are 'no', 'yes'" in reweigh("evaluate m.json new").error
    people.drop("label").write_csv("new")
    assert "no target column 'label'" in reweigh("evaluate m.json new").error


@pytest.mark.parametrize("form", ["array", "frame", "integer levels"])
def test_models_saved_from_python(reweigh, people, form):
    table = people.select("score", kind=pl.col("city").rank("dense"), y=pl.col("label") == "yes")
    table = table.cast({"y": pl.Float64})
    X = table.drop("y").to_numpy() if form == "array" else table.drop("y")
    categorical = ["kind"] if form == "integer levels" else None
    model = AdaBoostClassifier(categorical_features=categorical).fit(X, table["y"].to_numpy())
    model.save("m.json")
    for header in True, False:
        table.write_csv("new", include_header=header)
        result = reweigh("predict m.json new")
        assert [float(label) for (label,) in result.rows[1:]] == model.predict(X).tolist()
        assert "Warning" not in result.err
        accuracy = reweigh("evaluate m.json new --json").json["accuracy"]
        assert accuracy == model.score(X, table["y"].to_numpy())


@pytest.mark.parametrize(
    ("values", "categorical", "written"),
    [
        ([timedelta(seconds=s) for s in (0.5, 1, 9e4)], None, ["0.5", "1", "90000"]),
        ([timedelta(seconds=s) for s in (0.5, 1, 9e4)], [0], ["0.5", "1", "90000"]),
        ([time(hour) for hour in (1, 2, 3)], None, ["3600", "7200", "10800"]),
        ([date(2024, 1, d) for d in (1, 2, 3)], [0], ["2024-01-01", "2024-01-02", "2024-01-03"]),
        ([1, 2, "many"], [0], ["1", "2", "many"]),
    ],
)
def test_columns_that_only_python_can_train_on(reweigh, values, categorical, written):
    mixed = len(set(map(type, values))) > 1
    X = pl.Series("x", values * 5, dtype=pl.Object if mixed else None).to_frame()
    model = AdaBoostClassifier(max_depth=2, categorical_features=categorical)
    model.fit(X, list("abc") * 5).save("m.json")
    Path("new.csv").write_text("\n".join(["x", *written]))
    assert reweigh("predict m.json new.csv").rows[1:] == [["a"], ["b"], ["c"]]
    if not mixed:
        X[:3].write_parquet("new.parquet")
        assert reweigh("predict m.json new.parquet").rows[1:] == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize("header", ["a,b,y", "^a.*$,*,^y$"])
@pytest.mark.parametrize("start", [0, 2**63 - 99, 2**64 - 99])
def test_odd_names_and_the_largest_integers(reweigh, header, start):
    rows = [f"{start + 2 * row},{'pq'[row % 2]},{'xz'[row > 20]}" for row in range(40)]
    Path("odd.csv").write_text("\n".join([header, *rows]))
    assert reweigh("fit odd.csv --rounds 1 --no-tuning -o m.json").status == 0
    assert reweigh("evaluate m.json odd.csv --json").json["accuracy"] == 1


def test_classes_that_are_dates_are_written_as_dates(reweigh):
    days = ["2020-01-01", "2021-06-30"]
    AdaBoostClassifier().fit([[0], [1]], np.array(days, "M8[ns]")).save("m.json")
    Path("new.csv").write_text(f"0,{days[0]}\n1,{days[1]}\n")
    assert reweigh("predict m.json new.csv").rows[1:] == [[day] for day in days]
    assert reweigh("evaluate m.json new.csv --json").json["accuracy"] == 1


def test_a_wide_table_comes_whole_and_in_order_from_short_blocks(reweigh, monkeypatch):
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(101, 60)).round(3))
    model = AdaBoostClassifier().fit(X, X["column_0"] + X["column_59"] > 0)
    model.save("m.json")
    X.rename(str.upper).with_row_index("id").write_csv("new")
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1500)
    ids, labels, _, chances = zip(
        *reweigh("predict m.json new --proba --id id").rows[1:], strict=True
    )
    assert ids == tuple(map(str, range(101)))
    assert [label == "true" for label in labels] == model.predict(X).tolist()
    assert list(map(float, chances)) == model.predict_proba(X)[:, 1].tolist()
