"""JSON Lines as input, and it and Parquet as output."""

import gzip
import io
import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from reweigh import AdaBoostRegressor, load
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading import decoding, opening
from reweigh.cli.reading.opening import open_reader

FIT = "--no-tuning --rounds 20 --target label"


def write(records, path="people.jsonl", end="\n", encoding="utf-8", **settings):
    text = "".join(json.dumps(each, default=str, **settings) + end for each in records)
    Path(path).write_bytes(text.encode(encoding))


def cells(text, **options):
    Path("table").write_text(text, "utf-8")
    with open_reader("table", ReadOptions(**options)) as table:
        return table.read()


@pytest.fixture
def records(reweigh, people):
    """The rows of people.csv, which has the model m.json, also saved as people.jsonl."""
    assert not reweigh(f"fit people.csv {FIT} -o m.json").status
    write(people.to_dicts())
    return people.to_dicts()


@pytest.mark.parametrize(
    "command",
    [
        f"fit {{}} {FIT} --json",
        f"fit people.csv --test {{}} {FIT} --json",
        "predict m.json {} --proba --id income",
        "evaluate m.json {} --json",
        "explain m.json {} -o -",
        "trace {} --target label --columns score,income --rounds 2",
    ],
)
def test_each_command_gives_what_it_does_for_csv(reweigh, records, command):
    Path("people.jsonl").write_text("\n" + Path("people.jsonl").read_text())  # lines as in CSV
    result, expected = (reweigh(command.format(f"people.{kind}")) for kind in ("jsonl", "csv"))
    assert not result.status, result.err
    assert result.out == expected.out.replace("people.csv", "people.jsonl")


@pytest.mark.parametrize("seed", range(8))
def test_the_rows_do_not_depend_on_how_they_are_saved_or_cut(reweigh, records, seed, monkeypatch):
    random, expected = np.random.default_rng(seed), reweigh("predict m.json people.csv --proba")
    saved = []
    for record in records:
        if random.random() < 0.2:
            record["extra"] = [None, {"deep": [1, "\u2028"]}, 10**30, "a\nb"][random.integers(4)]
        if random.random() < 0.2:
            record["score"] = str(record["score"])
        if record["income"] is None and seed % 3:
            record["income"] = np.nan
        keys = [key for key in random.permutation([*record]) if record[key] is not None]
        saved.append({str(key): record[key] for key in keys})
    encoding = ["utf-8", "utf-8-sig", "utf-16", "utf-32-be"][seed % 4]
    write(saved, "data.csv", ["\n", "\r\n", "\n \n"][seed % 3], encoding, ensure_ascii=seed > 3)
    if seed % 2:
        Path("data.csv").write_bytes(gzip.compress(Path("data.csv").read_bytes()))
    monkeypatch.setattr(decoding, "BLOCK_BYTES", int(random.integers(50, 5000)))
    monkeypatch.setattr(opening, "BATCH_CELLS", int(random.integers(30, 300)))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("data.csv").read_bytes())))
    assert (
        reweigh(f"predict m.json {'-' if seed > 4 else 'data.csv'} --proba").rows == expected.rows
    )


def test_a_key_may_first_come_in_the_last_line(monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 100)
    batch = cells('{"a": 1}\n' * 300 + '\n{}\n{"b": true, "a": "x"}')
    assert batch.cells.tail(3).rows() == [(None, "1"), (None, None), ("True", "x")]
    assert batch.lines.tail(3).to_list() == [300, 302, 303]


def test_the_last_column_is_the_key_that_ends_the_lines(reweigh):
    more = [{}, {"promo": "u"}, {"coupon": 3}]
    write([{"x": row % 10, **more[row // 30], "y": "ab"[row % 10 > 4]} for row in range(90)])
    assert reweigh("fit people.jsonl --no-tuning --json").json["target"] == "y"


def test_a_number_keeps_its_digits_and_its_point():
    batch = cells('{"id": 12345678901234567890123, "x": 1.10}\n{"id": "007", "x": 1.234}')
    assert batch.raw("id").to_list() == ["12345678901234567890123", "007"]
    assert batch.raw("x").to_list() == ["1.10", "1.234"]
    for options in {}, {"decimal": ","}:
        batch = cells('{"x": 1.234, "y": "2,5"}\n{"x": 7.125, "y": "1.000,5"}', **options)
        assert batch.numbers("x").to_list() == [1.234, 7.125]
        assert batch.numbers("y").to_list() == [2.5, 1000.5]


def test_any_key_names_a_column():
    batch = cells('{"": 1, "*": 2, "^a$": 3, " b ": 4, "b": 5}')
    assert batch.cells.columns == ["column 1", "*", "^a$ (3)", "b", "b (5)"]
    assert [batch.numbers(name)[0] for name in batch.cells.columns] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "line",
    ['{"score": 1', "[1, 2]", "3", "null", "{} {}", '{"city": "\\ud83d"}', "[" * 10**5, "# note"],
    ids=lambda line: line[:20],
)
def test_a_bad_line_is_named_before_anything_is_written(reweigh, records, line):
    lines = Path("people.jsonl").read_text().splitlines()
    Path("bad.jsonl").write_text("\n".join([*lines[:110], line, *lines[110:]]))
    result = reweigh("predict m.json bad.jsonl")
    assert "bad.jsonl, line 111: " in result.error
    assert "--skip 111" in result.error
    assert not result.out
    expected = reweigh("predict m.json people.csv").rows
    assert reweigh("predict m.json bad.jsonl --skip 111").rows == expected


@pytest.mark.parametrize("line", ["# exported today", "// people", "```json"])
def test_a_comment_on_top_does_not_make_a_csv_of_the_objects(reweigh, records, line):
    Path("bad.jsonl").write_text(f"{line}\n" + Path("people.jsonl").read_text())
    assert "bad.jsonl, line 1: " in reweigh("fit bad.jsonl").error
    expected = reweigh("predict m.json people.csv").rows
    assert reweigh("predict m.json bad.jsonl --skip 1").rows == expected


@pytest.mark.parametrize("value", ["high", [1], {"value": 1}])
def test_a_bad_value_is_named(reweigh, records, value):
    records[70]["score"] = value
    write(records)
    assert "people.jsonl, line 71, 'score': " in reweigh("predict m.json people.jsonl").error


@pytest.mark.parametrize("indent", [None, 2])
def test_one_json_document_is_refused(reweigh, records, indent):
    write([records], indent=indent)
    assert "line 1: '[" in reweigh("fit people.jsonl").error


def test_keys_that_no_line_has_are_named(reweigh, records):
    write([{"score": 1, "joined": None}, {"city": "Köln"}])
    assert "needs: 'income'" in reweigh("predict m.json people.jsonl").error
    write([{}, {}])
    assert "no rows of data" in reweigh("predict m.json people.jsonl").error


def test_keys_are_never_matched_by_their_position(reweigh):
    X = np.random.default_rng(0).random((50, 2))
    (model := AdaBoostRegressor(n_estimators=3).fit(X, X[:, 1])).save("m.json")
    write([{"x1": b, "x0": a} for a, b in X.tolist()])
    rows = reweigh("predict m.json people.jsonl").rows
    assert [float(value) for (value,) in rows[1:]] == model.predict(X).tolist()
    write([{"a": 1, "b": 2}])
    assert "needs: 'x0', 'x1'" in reweigh("predict m.json people.jsonl").error


def test_a_separator_makes_a_table_of_lines_that_start_with_an_object():
    assert cells('{"a":1}\tx\n{"a":2}\ty', separator="\t", header=False).cells.shape == (2, 2)


def test_a_line_means_the_same_in_python(reweigh, records):
    rows, model = reweigh("predict m.json people.jsonl --proba").rows[1:], load("m.json")
    lines = Path("people.jsonl").read_text().splitlines()
    chances = [model.predict_proba(json.loads(line))[0, 1] for line in lines]
    assert [float(row[2]) for row in rows] == chances


@pytest.mark.parametrize("name", ["out.jsonl", "out.NDJSON", "out.parquet"])
@pytest.mark.parametrize(
    "command",
    [
        "predict m.json people.csv --proba --id city --reasons 4",
        "explain m.json people.csv",
        "explain m.json",
    ],
)
def test_the_name_of_the_output_gives_its_format(reweigh, records, command, name, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1000)
    assert not reweigh(f"{command} -o out.csv").status
    assert not reweigh(f"{command} -o {name}").status
    if name.endswith("parquet"):
        written = pl.read_parquet(name)
    else:
        lines = Path(name).read_text("utf-8").splitlines()
        written = pl.DataFrame([*map(json.loads, lines)], infer_schema_length=None)
    unguarded = Path("out.csv").read_bytes().replace(b",'-", b",-")  # only CSV needs the guard
    expected = pl.read_csv(unguarded, infer_schema_length=None)
    assert_frame_equal(written, expected, check_dtypes=False, check_exact=True)


def test_text_is_written_as_it_is(reweigh, records):
    write([records[0] | {"name": '=1+1 "é"'}])
    reweigh("predict m.json people.jsonl --id name -o out.jsonl")
    assert json.loads(Path("out.jsonl").read_bytes())["name"] == '=1+1 "é"'


def test_no_parquet_file_is_left_by_a_failure(reweigh, records):
    write([*records, records[0] | {"score": "high"}])
    assert reweigh("predict m.json people.jsonl -o out.parquet").error
    assert not list(Path().glob("*out*"))
