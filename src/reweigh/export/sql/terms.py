"""Names, literals and columns, written so that SQLite and DuckDB read them exactly."""

import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from reweigh.export.prepared import ExportError, Input
from reweigh.tables.numeric import EXACT_INTEGERS, OFFSET_STEP

Dialect = Literal["sqlite", "duckdb", "postgresql"]

# The seconds of a time {x}, less {offset}. The fraction is added last, to keep all its digits.
_WIDE = "{x} + INTERVAL 0 SECOND"  # or DuckDB would cast a TIMESTAMP_S to nanoseconds, and overflow
_NANOSECONDS = (
    f"(CASE typeof({{x}}) WHEN 'TIMESTAMP_NS' THEN nanosecond({{x}}) ELSE nanosecond({_WIDE}) END"
    " % 1000000000 + 1000000000) % 1000000000"
)
_DUCKDB_TIME = f"(round(epoch({_WIDE}) - {_NANOSECONDS} / 1e9) - {{offset}}) + {_NANOSECONDS} / 1e9"
# SQLite's own reader rounds the fraction, and knows no zone but Z and +HH:MM. So it gets only the
# day and the clock. The zone is brought to the form +HHMMSS; one that does not fit it gives NULL.
# The OFFSET keeps SQLite from working the zone out again wherever it is named.
_SQLITE_DATE = """(
    SELECT (CAST(strftime('%s', day || substr(clock, 1, 8)) AS DOUBLE)
        - (substr(zone, 1, 1) || {counts_zone})
          * (substr(zone, 2, 2) * 3600 + substr(zone, 4, 2) * 60 + substr(zone, 6, 2)) - {offset})
      + CASE substr(clock, 9, 1) WHEN '.' THEN round(substr(clock, 9) * 1e9) ELSE 0 END / 1e9
    FROM (SELECT day, clock, CASE
          WHEN zone IN ('', 'Z') THEN '+00'
          WHEN zone GLOB '[+-][0-9]' OR zone GLOB '[+-][0-9]:*'
            THEN substr(zone, 1, 1) || '0' || replace(substr(zone, 2), ':', '')
          ELSE replace(zone, ':', '') END AS zone
      FROM (SELECT day,
          substr(rest, 1, length(rest) - length(ltrim(rest, '0123456789:.'))) AS clock,
          trim(replace(replace(ltrim(rest, '0123456789:.'), 'UTC', ''), 'GMT', '')) AS zone
        FROM (SELECT substr(trim(upper({x})), 1, 11) AS day,
          replace(substr(trim(upper({x})), 12), ',', '.') AS rest))
      LIMIT 1 OFFSET 0)
    WHERE zone GLOB '[+-][0-2][0-9]*' AND substr(zone, 2) NOT GLOB '*[^0-9]*'
      AND length(zone) IN (3, 5, 7)
  )"""


def identifier(name: str) -> str:
    """Quote a name."""
    if not name:
        raise ExportError("A name in SQL cannot be empty.")
    return _quoted(name, '"')


def literal(value: Any) -> str:
    """Write text, a truth value or a number."""
    if isinstance(value, str):
        return _quoted(value, "'")
    if isinstance(value, float):
        return number(value)
    if abs(value) >= 2**63:
        raise ExportError(f"The label {value} is too large for SQLite's integers.")
    return str(value).upper()


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ExportError(f"A query cannot hold the NUL character in {text!r}.")
    return mark + text.replace(mark, 2 * mark) + mark


def number(value: float) -> str:
    """Write a float64 by exact arithmetic, since SQLite may misround a decimal fraction.

    The exponent in "5e0" keeps DuckDB from reading an INTEGER or a DECIMAL.
    """
    value = float(value)
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    if value == int(value) and abs(value) <= EXACT_INTEGERS:
        return f"{int(value)}e0"
    decimal = Decimal(repr(value))
    places = -int(decimal.as_tuple().exponent)
    digits = int(Fraction(decimal) * 10 ** max(places, 0))
    if 0 < places <= 18 and abs(digits) <= EXACT_INTEGERS:
        return f"{decimal:f}e0" if Fraction(decimal) == value else f"({digits} / 1e{places})"
    fraction, exponent = math.frexp(value)
    whole_steps, rest = divmod(abs(exponent - 53), 62)
    powers = [2**rest] + [2**62] * whole_steps
    sign = " * " if exponent > 53 else " / "
    return f"({sign.join([f'{int(fraction * 2**53)}e0', *map(str, powers)])})"


def token(*codes: int) -> str:
    """Write codes as text in which `instr` finds one. DuckDB makes a join of each long IN list."""
    return f"' {' '.join(map(str, codes))} '"


def look_up(value: str, column: Input, spell: Callable[[Any], str]) -> str:
    """Give the token of a category's code. `spell` writes a level as a literal."""
    cases = (f"WHEN {spell(level)} THEN {token(at)}" for level, at in column.codes.items())
    return f"CASE {value} {' '.join(cases)} END"


def read_column(column: Input, x: str, dialect: Dialect | None) -> str:
    """Convert the table's column `x` to a float64 or a token, or to NULL if it is missing."""
    kind, offset = column.column.kind, number(column.column.offset)
    if kind == "text":
        return f'substr({x}, 1) COLLATE "binary"'
    if kind == "category":
        # Not a CAST: DuckDB should refuse a column that has lost its spelling, as "007" in 7.
        value = f'substr({x}, 1) COLLATE "binary"' if column.is_text else _double(x)
        return look_up(value, column, literal)
    if kind != "number" and dialect is None:
        raise ExportError(
            f"Column {column.name!r} holds {kind}s, which each database reads in its own way. "
            "Give a dialect: sqlite, duckdb or postgresql."
        )
    if kind == "date" or (kind == "duration" and dialect == "duckdb"):
        template = _SQLITE_DATE if dialect == "sqlite" else _DUCKDB_TIME
        return template.format(x=x, offset=offset, counts_zone=int(not column.is_local))
    if not column.column.offset:
        return _double(x)
    rest = f"{x} % {OFFSET_STEP}"  # both parts of a 64-bit integer are exact in float64
    shifted = f"(CAST({x} - {rest} AS DOUBLE) - {offset}) + CAST({rest} AS DOUBLE)"
    return f"CASE WHEN abs({_double(x)}) < 9e999 THEN {shifted} ELSE {_double(x)} END"


def _double(x: str) -> str:
    """Cast to float64, with NULL for '' and NaN: SQLite casts '' to 0; DuckDB sorts NaN last."""
    cast = f"CAST({x} AS DOUBLE)"
    return f"CASE WHEN typeof({x}) <> 'text' OR {x} = {cast} THEN nullif({cast}, 9e999 - 9e999) END"
