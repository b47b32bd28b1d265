"""A card that `reweigh explain` wrote, and that a spreadsheet may have saved again."""

from typing import Any

from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_reader
from reweigh.explain.card_table import SETTINGS

_NUMBERS = ("above", "up_to", "points", *SETTINGS)


def read_card_file(path: str) -> dict[str, Any]:
    """Give the table's columns, for `ScorecardClassifier.fit` to check."""
    with open_reader(path, ReadOptions(header=True, comments=False, keep_totals=True)) as table:
        rows = table.read()
    return {
        name: rows.numbers(name, "and try again") if name.lower() in _NUMBERS else rows.raw(name)
        for name in table.names
    }
