"""Reading a card back from the table of `Scorecard.to_frame`, which a reviewer may have edited."""

import json
import math
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from reweigh.explain.curves import Curve
from reweigh.model.schema import Schema

BASE = "(base)"
SETTINGS = ("cutoff", "pdo", "base_points", "base_odds")  # which only the base's row has
_NEEDED = ("column", "above", "up_to", "levels", "points")
_BLANK = ("", "None", "nan", "<NA>")


class _Step(NamedTuple):
    above: float | None
    up_to: float | None
    levels: list[Any]  # None stands for missing values, and for levels that training never saw
    points: int


def read_card(table: Any, schema: Schema) -> tuple[int, list[Curve], dict[str, float]]:
    """Give the base, the curves, and those of the `SETTINGS` that the table has."""
    if lacking := [name for name in _NEEDED if name not in table]:
        raise ValueError(f"The card lacks the heading {lacking[0]!r}. Start from its to_frame().")
    heads = [name for name in _NEEDED + SETTINGS if name in table]
    positions = {schema.name(at): at for at in range(schema.n_columns)}
    # In a CSV file, an apostrophe keeps a spreadsheet from running a name as a formula.
    positions = {f"'{name}": at for name, at in positions.items()} | positions
    bases, steps = [], defaultdict(list)
    for cells in zip(*(table[name] for name in heads), strict=True):
        row = {head: str(cell).strip() for head, cell in zip(heads, cells, strict=True)}
        row = {head: "" if cell in _BLANK else cell for head, cell in row.items()}
        if (name := str(cells[0])) == BASE:
            bases.append(row)
        elif name in positions:
            edges = (_number(row, "above"), _number(row, "up_to"))
            steps[positions[name]].append(_Step(*edges, _levels(row), _whole(row, "points")))
        elif any(row.values()):
            raise ValueError(f"The card has a column {row['column']!r}, which the data lacks.")
    if len(bases) != 1:
        raise ValueError(f"The card needs one row for {BASE!r}, and has {len(bases)}.")
    read: Any = dict.fromkeys(SETTINGS, _number) | {"cutoff": _whole}
    settings = {name: read[name](bases[0], name) for name in SETTINGS if bases[0].get(name)}
    return _whole(bases[0], "points"), [_curve(schema, *each) for each in steps.items()], settings


def _refusal(name: str, fault: str) -> ValueError:
    return ValueError(f"In the card, {name!r} {fault}.")


def _number(row: dict[str, str], head: str) -> float | None:
    with suppress(ValueError):
        if not row[head] or not math.isnan(float(row[head])):
            return float(row[head]) if row[head] else None
    raise _refusal(row["column"], f"has {row[head]!r} under {head}, which is not a number")


def _whole(row: dict[str, str], head: str) -> int:
    if (number := _number(row, head)) is None or not number.is_integer() or abs(number) > 1e12:
        raise _refusal(row["column"], f"has {row[head]!r} under {head}, and needs a whole number")
    return int(number)


def _levels(row: dict[str, str]) -> list[Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(levels := json.loads(row["levels"] or "[]"), list):
            return levels
    raise _refusal(row["column"], f'has the levels {row["levels"]}; write them as ["a", "b"]')


def _curve(schema: Schema, position: int, steps: list[_Step]) -> Curve:
    name, column = schema.name(position), schema.column(position)
    # By their text, so that 7 is the same level whether it came from Python or from a file.
    known = {str(level): at for at, level in enumerate(column.categories)}
    points: dict[int, int] = {}
    for step in steps:
        for level in step.levels:
            if (at := -1 if level is None else known.get(str(level))) is None:
                raise _refusal(
                    name, f"has a level {level!r}, which is in under two rows of the data"
                )
            if at in points:
                raise _refusal(name, f"has {json.dumps(level)} in two steps")
            points[at] = step.points
    if -1 not in points:
        raise _refusal(name, "has no step for missing values, which has null among its levels")
    if lacking := [level for level, at in known.items() if at not in points]:
        raise _refusal(name, f"has no step for the level {lacking[0]!r}")
    ranges = [step for step in steps if step[:2] != (None, None) or not step.levels]
    if column.kind != "category":
        edges, values = _ranges(name, ranges or steps)
    elif ranges:
        raise _refusal(name, "holds categories, so each of its steps needs levels, and no range")
    else:
        edges, values = np.empty(0), np.array([points[at] for at in known.values()], int)
    shares, missing = np.zeros(len(values) + 1), np.array(points[-1])
    return Curve(position, name, column, edges - column.offset, values, missing, shares)


def _ranges(name: str, steps: list[_Step]) -> tuple[np.ndarray, np.ndarray]:
    """Give the edges and the points of ranges, which must cover every number once."""
    spans = np.array([(step.above, step.up_to) for step in steps], float)
    spans = np.where(np.isnan(spans), [-np.inf, np.inf], spans)
    order = np.lexsort(spans.T[::-1])
    for low, high in spans[spans[:, 0] >= spans[:, 1]]:
        raise _refusal(name, f"has a step above {low:.15g} and up to {high:.15g}, which is empty")
    lows, highs = spans[order].T
    for end, start in zip([-np.inf, *highs], [*lows, np.inf], strict=True):
        if end != start:
            fault, (low, high) = "a gap" if end < start else "an overlap", sorted([end, start])
            raise _refusal(name, f"has {fault} from {low:.15g} to {high:.15g}")
    return highs[:-1], np.array([steps[at].points for at in order])
