"""The line on which `predict` and `evaluate` name the columns that have changed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from loans import loans

from reweigh import AdaBoostClassifier, load
from reweigh.cli.reading import decoding


def table(n_rows, seed):
    X, y = loans(n_rows, seed)
    return X.assign(outcome=y)


NEW = table(1500, 1)
RENAMED = NEW.replace({"purpose": {"business": "trade"}})
WARNING = "Warning: new.csv: since training, {}\n"


@pytest.fixture
def said(reweigh):
    """Fit the loans, and give what a command then says of some rows."""
    table(2000, 0).to_csv("loans.csv", index=False)
    assert reweigh("fit loans.csv -o m.json --no-tuning").status == 0

    def run(rows, command="predict"):
        rows.to_csv("new.csv", index=False)
        result = reweigh(f"{command} m.json new.csv")
        assert result.status == 0
        return result.err

    return run


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_renamed_level_and_other_units_are_named(said, command):
    assert "since training" not in said(NEW, command)
    assert WARNING.format("new levels in 'purpose'") in said(RENAMED, command)
    both = said(RENAMED.assign(income=NEW["income"] * 1000, debt=NEW["debt"] + 0.15), command)
    assert WARNING.format("new levels in 'purpose'; a clear shift in 'income', 'debt'") in both


def test_few_rows_are_no_evidence(said):
    for n_rows in 1, 3, 8:
        assert "since training" not in said(RENAMED[:n_rows].assign(income=9e3))
    assert said(NEW[:40].assign(income=9e3)) == WARNING.format("a clear shift in 'income'")


def test_all_the_blocks_of_a_file_count(said, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 8192)
    monkeypatch.setattr("reweigh.cli.dataset.drift._SAMPLE", 50)
    assert said(NEW.sort_values("debt")) == ""
    late = NEW.assign(income=NEW["income"].mask(NEW.index > 700, NEW["income"] * 12))
    assert said(late) == WARNING.format("a clear shift in 'income'")


def test_time_and_a_counter_may_move_on(reweigh):
    row = np.arange(1200)
    X = pd.DataFrame(
        {
            "row": row,
            "day": pd.Timestamp("2020") + pd.to_timedelta(row * 7 % 600 + row // 600 * 600, "D"),
        }
    )
    y = (row > 200) * 1 + (X["day"] > "2020-09-01") > 1
    AdaBoostClassifier().fit(X[:600], y[:600]).save("m.json")
    assert min(map(load("m.json").drift(X[600:]).get, X)) > 1
    X[600:].to_csv("new.csv", index=False)
    assert reweigh("predict m.json new.csv").err == ""
    X[600:].assign(day=X["day"].mask(row % 2 == 0)).to_csv("new.csv", index=False)
    assert reweigh("predict m.json new.csv").err == WARNING.format("a clear shift in 'day'")


def test_a_model_without_a_summary_still_notices_new_levels(reweigh):
    Path("new.csv").write_text("size,colour,day\n" + "1,pink,2024-01-05\n" * 19)
    model = str(Path(__file__).parents[1] / "fixtures/v2/residual.json")
    assert reweigh("predict", model, "new.csv").err == WARNING.format("new levels in 'colour'")
