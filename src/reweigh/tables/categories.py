"""Choose the levels of a category column that get a code, and look codes up."""

import math
import re
from collections import Counter
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from msgspec.structs import replace

from reweigh.model.schema import MAX_LEVELS, Column, Level
from reweigh.model.terms import normal_form
from reweigh.tables.cells import Cells
from reweigh.tables.numeric import to_floats

FEWEST_ROWS = 2


def learn_levels(cells: Cells, row_counts: np.ndarray | None) -> tuple[tuple[Level, ...], float]:
    """List the levels that recur, sorted, and give the share of the rows that the others have."""
    cells = distinct(cells)
    totals = cells.totals(row_counts)
    recurs = totals >= FEWEST_ROWS
    rows: Counter[Level] = Counter()
    for level, total in zip(as_levels(cells.values[recurs]), totals[recurs].tolist(), strict=True):
        rows[level] += total
    levels = sorted(rows, key=_order)
    if len(levels) > MAX_LEVELS:
        levels = sorted(sorted(levels, key=rows.__getitem__, reverse=True)[:MAX_LEVELS], key=_order)
    n_rows = float(totals.sum())
    return tuple(levels), (n_rows - sum(map(rows.__getitem__, levels))) / (n_rows or 1)


def with_levels_of(column: Column, other: Column) -> Column:
    """Add another column's levels, as far as they fit and keep this one's order and spellings."""
    known, spelling = set(column.categories), {normal_level(x): x for x in column.categories}
    levels = tuple(spelling.get(normal_level(level), level) for level in other.categories)
    if not column.ordered:
        others = [level for level in levels if level not in known][: MAX_LEVELS - len(known)]
        levels = tuple(sorted([*known, *others], key=_order))
    elif not other.ordered or tuple(filter(known.__contains__, levels)) != column.categories:
        return column
    return replace(column, categories=levels, uncoded=other.uncoded)


class Codes(dict[Level, float]):
    """Each level's position, however it is spelled or printed, and NaN for any other level."""

    def __init__(self, levels: tuple[Level, ...], normalized: bool) -> None:
        super().__init__(zip(levels, count()))
        self._normalized = normalized

    def __missing__(self, level: Level) -> float:
        return self._loose.get(self._loosely(level), math.nan)

    @cached_property
    def _loose(self) -> dict[Level | None, float]:
        return {self._loosely(level): code for level, code in self.items()} | {None: math.nan}

    def _loosely(self, level: Level) -> Level | None:
        if not isinstance(level, str):  # 0.1 in float32 is the same level as 0.1 in float64
            return float(np.float32(level)) if isinstance(level, float) else None
        if level.startswith(("(", "[")):  # an interval or a tuple
            level = re.sub(r"\.0(?=[,)\]])", "", re.sub(r"np\.\w+\((.*?)\)", r"\1", level))
        return normal_form(level) if self._normalized else level


def to_codes(cells: Cells, levels: tuple[Level, ...], normalized: bool = False) -> np.ndarray:
    """Give each row the position of its value in `levels`, or NaN."""
    cells, codes = distinct(cells), Codes(levels, normalized)
    return cells.per_row(np.array([codes[x] for x in as_levels(cells.values)], np.float32))


def distinct(cells: Cells) -> Cells:
    """Give the same cells, with each value listed once."""
    if cells.values.dtype == object:  # objects are read as distinct values
        return cells
    values, positions = np.unique(cells.values, return_inverse=True)
    if values.size and values[-1] != values[-1]:
        values = values[:-1]
        positions[positions == values.size] = -1
    if cells.positions is not None:
        positions = np.append(positions, -1)[cells.positions]
    return Cells(values, positions)


def as_levels(values: np.ndarray) -> list[Level]:
    """Spell values in one way, whatever their dtype or unit, that JSON keeps exactly."""
    if values.dtype.kind == "M":
        days_or_finer = values.astype(np.result_type(values, "M8[D]"))
        return np.datetime_as_string(days_or_finer, "auto").tolist()
    return [*map(as_level, (to_floats(values) if values.dtype.kind == "m" else values).tolist())]


def as_level(item: Any) -> Level:
    """Do the same for one string or number."""
    if type(item) in (str, int, bool):
        return item
    if math.isinf(item):  # JSON has no infinite numbers
        return str(float(item))
    return int(item) if item == int(item) else float(item)


def normal_level(level: Level) -> Level:
    """Give what all the spellings of a level have in common."""
    return normal_form(level) if isinstance(level, str) else level


def _order(level: Level) -> tuple[bool, Level]:
    return isinstance(level, str), level
