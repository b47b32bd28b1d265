"""`reweigh export`."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import onnx
import pytest

from reweigh import load
from reweigh.export import to_c, to_onnx


@pytest.fixture
def model(reweigh, people):
    assert reweigh("fit people.csv --rounds 30 --no-tuning --depth 3 -o model.json").status == 0
    return "model.json"


def test_sql_on_the_training_file_equals_predict(reweigh, people):
    late = (people["joined"].dt.month() > 6) ^ (people["label"] == "yes")
    people = people.with_columns(label=late.replace_strict({False: "early", True: "late"}))
    people.write_csv("people.csv")
    reweigh("fit people.csv --rounds 30 --no-tuning --depth 3 -o model.json")
    assert "Give a dialect" in reweigh("export model.json --to sql").error
    _, *expected = reweigh("predict model.json people.csv --id city").rows
    command = "export model.json --to sql --table people --keep city --dialect"
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE people AS FROM 'people.csv'")
        rows = connection.execute(reweigh(command, "duckdb").out).fetchall()
        assert [list(row[:2]) for row in rows] == expected
    with closing(sqlite3.connect(":memory:")) as connection:  # all text, as `.import` leaves it
        connection.execute(f"CREATE TABLE people ({' TEXT, '.join(people.columns)} TEXT)")
        cells = [line.split(",") for line in Path("people.csv").read_text("utf-8").splitlines()[1:]]
        connection.executemany("INSERT INTO people VALUES (?, ?, ?, ?, ?)", cells)
        rows = connection.execute(reweigh(command, "sqlite").out).fetchall()
        assert [list(row[:2]) for row in rows] == expected


def test_c_and_onnx_are_what_the_library_writes(reweigh, model):
    assert reweigh(f"export {model} --to C --name churn").out == to_c(load(model), name="churn")
    note, wrote = reweigh(f"export {model} --to onnx -o model.onnx").err.splitlines()
    assert note.startswith("Note: Column 'city' must be composed Unicode")
    assert wrote == "Wrote model.onnx"
    assert onnx.load("model.onnx") == to_onnx(load(model))


def test_refusals_leave_no_file(reweigh, model, monkeypatch):
    assert "only with --to sql" in reweigh(f"export {model} --to c --table t -o out").error
    assert "name in C" in reweigh(f"export {model} --to c --name 2x -o out").error
    assert "not a reweigh model" in reweigh("export people.csv --to c -o out").error
    assert "also an input" in reweigh(f"export {model} --to c -o {model}").error
    assert "--to" in reweigh(f"export {model} -o out").error
    assert not Path("out").exists()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "give -o" in reweigh(f"export {model} --to onnx").error
    assert "give -o" in reweigh(f"export {model} --to sql --dialect sqlite --table \x1b[2J").error
    assert reweigh(f"export {model} --to c").status == 0
