"""Reading a card back from the table of `Scorecard.to_frame`, which a reviewer may have edited."""

import json
import math
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from reweigh.explain.curves import Curve
from reweigh.model.schema import Schema

BASE = "(base)"
SETTINGS = ("cutoff", "pdo", "base_points", "base_odds")  # which only the base's row has
_NEEDED = ("column", "above", "up_to", "levels", "points")
_BLANK = ("None", "nan", "<NA>")

Row = dict[str, str]


def read_card(table: Any, schema: Schema) -> tuple[int, list[Curve], dict[str, float]]:
    """Give the base, the curves, and those of the `SETTINGS` that the table has."""
    heads = {str(head).lower(): head for head in getattr(table, "columns", table)}
    if lacking := [head for head in _NEEDED if head not in heads]:
        raise ValueError(f"The card lacks the heading {lacking[0]!r}. Start from its to_frame().")
    positions = {schema.name(at): at for at in range(schema.n_columns)}
    # In a CSV file, an apostrophe keeps a spreadsheet from running a name as a formula.
    positions = {f"'{name}": at for name, at in positions.items()} | positions
    bases, steps = [], defaultdict(list)
    for cells in zip(*(map(str, table[head]) for head in heads.values()), strict=True):
        typed = dict(zip(heads, cells, strict=True))
        row = {head: "" if cell in _BLANK else cell.strip() for head, cell in typed.items()}
        if (at := positions.get(typed["column"], positions.get(row["column"]))) is not None:
            steps[at].append(row)
        elif row["column"] == BASE:
            bases.append(row)
        elif any(row[head] for head in _NEEDED):
            raise ValueError(f"The card has a column {row['column']!r}, which the data lacks.")
    if len(bases) != 1:
        raise ValueError(f"The card needs one row for {BASE!r}, and has {len(bases)}.")
    settings = {head: _number(bases[0], head) for head in SETTINGS if bases[0].get(head)}
    curves = [_curve(schema, at, rows) for at, rows in steps.items()]
    return int(_number(bases[0], "points")), curves, settings


def _refusal(row: Row, fault: str) -> ValueError:
    return ValueError(f"In the card, {row['column']!r} {fault}.")


def _number(row: Row, head: str, blank: str = "") -> float:
    is_whole = head in ("points", "cutoff")
    with suppress(ValueError):
        number = float(row[head] or blank)
        if (number.is_integer() and abs(number) < 1e12) if is_whole else not math.isnan(number):
            return number
    raise _refusal(row, f"has {row[head]!r} under {head}, and needs a {'whole ' * is_whole}number")


def _levels(row: Row) -> list[Any]:
    """Give a step's levels. None stands for missing values, and for new levels."""
    with suppress(ValueError, RecursionError):
        if isinstance(levels := json.loads(row["levels"] or "[]"), list):
            return levels
    raise _refusal(row, f'has the levels {row["levels"]}; write them as ["a", "b"]')


def _curve(schema: Schema, position: int, rows: list[Row]) -> Curve:
    column, points = schema.column(position), {}
    # By their text, so that 7 is the same level whether it came from Python or from a file.
    codes = {str(level): code for code, level in enumerate(column.categories)}
    for row in rows:
        for level in _levels(row):
            if (code := -1 if level is None else codes.get(str(level))) is None:
                raise _refusal(row, f"has a level {level!r}, which the data has once or never")
            if code in points:
                raise _refusal(row, f"has {json.dumps(level)} in two steps")
            points[code] = _number(row, "points")
    if -1 not in points:
        raise _refusal(row, "has no step for missing values, which has null among its levels")
    if lacking := [level for level, code in codes.items() if code not in points]:
        raise _refusal(row, f"has no step for the level {lacking[0]!r}")
    ranges = [row for row in rows if row["above"] or row["up_to"] or not _levels(row)]
    if column.kind != "category":
        edges, values = _ranges(row, ranges)
    elif ranges:
        raise _refusal(row, "holds categories, so each of its steps needs levels, and no range")
    else:
        edges, values = [], [points[code] for code in codes.values()]
    return Curve.of(schema, position, np.array(edges) - column.offset, np.r_[values, points[-1]])


def _ranges(named: Row, rows: list[Row]) -> tuple[list[float], list[float]]:
    """Give the edges and the points of ranges, which must cover every number once."""
    spans = sorted(
        (_number(row, "above", "-inf"), _number(row, "up_to", "inf"), _number(row, "points"))
        for row in rows
    )
    lows, highs, points = ([span[k] for span in spans] for k in range(3))
    if empty := [span[:2] for span in spans if span[0] >= span[1]]:
        raise _refusal(named, "has an empty step from {:.15g} to {:.15g}".format(*empty[0]))
    for end, start in zip([-math.inf, *highs], [*lows, math.inf], strict=True):
        if end < start:
            raise _refusal(named, f"has a gap from {end:.15g} to {start:.15g}")
        if end > start:
            raise _refusal(named, f"has an overlap from {start:.15g} to {end:.15g}")
    return highs[:-1], points
