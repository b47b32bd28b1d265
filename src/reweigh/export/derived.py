"""Derived features, worked out in the export from the columns that it is given."""

import sys
from collections.abc import Iterable, Sequence

from reweigh.export.link import Backend, Value
from reweigh.export.prepared import PreparedModel
from reweigh.model.schema import Column
from reweigh.model.terms import MARKS, PLAIN_LETTERS, PLAIN_MARKS, SPACES
from reweigh.tables.dates import DAY, HOUR

_DAYS_BEFORE_1970 = 719_468  # since 1 March of the year 0
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS, _DAYS_IN_5_MONTHS = 146_097, 1461, 153


def date_parts(ops: Backend, prepared: PreparedModel, inputs: Sequence[Value]) -> dict[int, str]:
    """Give the code of each part of a date that the trees use, from the values of the inputs."""
    codes: dict[int, str] = {}
    for column, x in zip(prepared.inputs, inputs, strict=True):
        if column.column.kind == "date" and (parts := prepared.derived_from(column)):
            seconds = _local_seconds(ops, x, column.column)
            codes |= {at: _part(ops, part, seconds) for at, part in parts.items()}
    return codes


def replacements(terms: Iterable[str], normalized: bool) -> list[tuple[str, str]]:
    """List, sorted, the characters to replace in a text before these terms are looked for.

    All that is then left to do is to put a space at each end, and to make spaces single. A letter
    need not be case-folded if the result would be in none of the terms.
    """
    letters = set("".join(terms))
    cased = (each for each in map(chr, range(sys.maxunicode + 1)) if each.casefold() != each)
    table = {each: each.casefold() for each in cased if not letters.isdisjoint(each.casefold())}
    table |= {mark: f" {mark} " for mark in MARKS} | dict.fromkeys(SPACES.replace(" ", ""), " ")
    for other, plain in (PLAIN_MARKS | PLAIN_LETTERS).items() if normalized else ():
        table[other] = "".join(table.get(each, each) for each in plain)
    return sorted(table.items())


def _local_seconds(ops: Backend, x: Value, column: Column) -> str:
    (seconds,) = ops.bind([ops("Sum", ops("Floor", x), float(column.offset))])
    if column.clock is None:
        return seconds

    def offset(changes: Sequence[int], offsets: Sequence[int]) -> Value:
        if not changes:
            return float(offsets[0])
        half = len(changes) // 2
        before = offset(changes[:half], offsets[: half + 1])
        after = offset(changes[half + 1 :], offsets[half + 1 :])
        return ops("Where", ops("Greater", float(changes[half]), seconds), before, after)

    return ops.bind([ops("Sum", seconds, offset(column.clock.changes, column.clock.offsets))])[0]


def _part(ops: Backend, part: str, seconds: Value) -> str:
    """Every value here is a whole number, which float64 holds exactly."""

    def quotient(x: Value, divisor: int) -> str:
        return ops("Floor", ops("Div", x, float(divisor)))

    def remainder(x: Value, divisor: int) -> str:
        (x,) = ops.bind([x])
        return ops("Sub", x, ops("Mul", quotient(x, divisor), float(divisor)))

    def line(x: Value, slope: int, intercept: int) -> str:
        return ops("Add", ops("Mul", x, float(slope)), float(intercept))

    if part == "hour":
        return remainder(quotient(seconds, HOUR), 24)
    days = quotient(seconds, DAY)
    if part == "weekday":
        return remainder(ops("Add", days, 3.0), 7)  # 1970 began on a Thursday
    # Years begin in March here, so that a leap day is the last of its year.
    days = ops("Add", days, float(_DAYS_BEFORE_1970))
    day_of_century = quotient(remainder(line(days, 4, 3), _DAYS_IN_400_YEARS), 4)
    day_of_year = quotient(remainder(line(day_of_century, 4, 3), _DAYS_IN_4_YEARS), 4)
    since_march = quotient(line(day_of_year, 5, 2), _DAYS_IN_5_MONTHS)
    return remainder(ops("Add", since_march, 2.0), 12)
