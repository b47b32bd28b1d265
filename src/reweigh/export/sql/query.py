"""A query as a chain of SELECTs, with names, numbers and columns in each database's dialect."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, ClassVar, Literal

from reweigh.export.derived import replacements
from reweigh.export.link import Infix, Operation
from reweigh.export.prepared import ExportError, Input, PreparedModel, unused_name
from reweigh.runtime.threads import blocks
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

# Without an OFFSET, SQLite would paste a stage's expressions in wherever their names are used.
_NO_INLINING = f"LIMIT {2**62 - 1} OFFSET 0"
_NESTED_CALLS = 12  # SQLite's parser has a small stack
# Once no tab or line feed is left, these turn each run of spaces into one space.
_SINGLE_SPACES = [(" ", "\t\n"), ("\n\t", ""), ("\t\n", " ")]
_FLAG_THRESHOLDS = {0.5, float("inf")}
_NAME_BYTES = 63
_NO_JIT = "-- First run SET jit = off, or PostgreSQL may take minutes to compile this query.\n"


class Query(Infix):
    """A backend in which each stage becomes a SELECT, for SQLite and DuckDB."""

    forms: ClassVar[dict[Operation, str]] = {
        **Infix.forms,
        "Where": "CASE WHEN {} THEN {} ELSE {} END",
    }
    position_in = "instr"  # the function that finds text in text
    most_columns = 2000  # SQLite's limit

    def __init__(self, prepared: PreparedModel, dialect: Dialect | None) -> None:
        super().__init__()
        self.prepared, self.dialect = prepared, dialect

    @staticmethod
    def number(value: float) -> str:
        """Write a float64, by exact arithmetic if it is a near tie, which SQLite may misround.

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
            is_clear = abs(Fraction(decimal) - Fraction(value)) < 0.49 * math.ulp(value)
            return f"{decimal:f}e0" if is_clear else f"({digits} / 1e{places})"
        fraction, exponent = math.frexp(value)
        whole_steps, rest = divmod(abs(exponent - 53), 62)
        powers = [2**rest] + [2**62] * whole_steps
        sign = " * " if exponent > 53 else " / "
        return f"({sign.join([f'{int(fraction * 2**53)}e0', *map(str, powers)])})"

    def literal(self, value: Any) -> str:
        """Write text, a truth value or a number."""
        if isinstance(value, str):
            return _quoted(value, "'")
        if isinstance(value, float):
            return self.number(value)
        if abs(value) >= 2**63:
            raise ExportError(f"The label {value} is too large for SQLite's integers.")
        return str(value).upper()

    def read_input(self, column: Input) -> str:
        """Read a column of the table, with NULL if it is missing. A category is left as it is."""
        # Unless a name is qualified, SQLite takes it for text when the table lacks that column.
        x = f"t.{identifier(column.name)}"
        x = x if column.column.kind == "category" else self._convert(column, x)
        for code in column.missing:
            x = f"nullif({x}, {self.number(code)})"
        return x

    def by_level(self, column: Input, x: str, results: Sequence[str], otherwise: str) -> str:
        """Give the result for the code of the category `x`."""
        value, levels = self._match(column, x)
        pairs = zip(levels, column.codes.values(), strict=True)
        whens = (f"WHEN {level} THEN {results[code]}" for level, code in pairs)
        return "\n    ".join([f"CASE {value}", *whens, f"ELSE {otherwise} END"])

    def token(self, column: Input, x: str) -> str:
        """Give the code of the category `x`, in the form that `find` takes."""
        tokens = [_token(code) for code in range(len(column.column.categories))]
        return self.by_level(column, x, tokens, "NULL")

    def _match(self, column: Input, x: str) -> tuple[str, Iterable[str]]:
        """Write a category and its levels so that they can be compared."""
        # Not a CAST: DuckDB should refuse a column that has lost its spelling, as "007" in 7.
        value = f'substr({x}, 1) COLLATE "binary"' if column.is_text else _double(x)
        return value, map(self.literal, column.codes)

    def _convert(self, column: Input, x: str) -> str:
        """Convert a number or a time to float64, and free text to text."""
        kind, offset = column.column.kind, self.number(column.column.offset)
        if kind == "text":
            return f'substr({x}, 1) COLLATE "binary"'
        if kind != "number" and self.dialect is None:
            raise ExportError(
                f"Column {column.name!r} holds {kind}s, which each database reads in its own way. "
                "Give a dialect: sqlite, duckdb or postgresql."
            )
        if kind == "date" or (kind == "duration" and self.dialect == "duckdb"):
            template = _SQLITE_DATE if self.dialect == "sqlite" else _DUCKDB_TIME
            return template.format(x=x, offset=offset, counts_zone=int(not column.is_local))
        if not column.column.offset:
            return _double(x)
        rest = f"{x} % {OFFSET_STEP}"  # both parts of a 64-bit integer are exact in float64
        shifted = f"(CAST({x} - {rest} AS DOUBLE) - {offset}) + CAST({rest} AS DOUBLE)"
        return f"CASE WHEN abs({_double(x)}) < 9e999 THEN {shifted} ELSE {_double(x)} END"

    def spell_text(self, text: str) -> str:
        """Write part of a free text. Invisible characters go by number, which no editor changes."""
        if text.isprintable():
            return self.literal(text)
        function = "char" if self.dialect == "sqlite" else "chr"
        return " || ".join(f"{function}({ord(character)})" for character in text)

    def find(self, x: str, *codes: int) -> str:
        """Give a number above 0 if the token `x` is one of the codes; otherwise 0 or NULL."""
        return f"{self.position_in}({_token(*codes)}, {x})"

    def find_terms(self, column: Input, x: str) -> dict[int, str]:
        """Give, for each term in use, a number that is 0 unless the text `x` contains it.

        Each database has its own `lower`, so `replace` also folds the case.
        """
        if self.dialect is None:
            raise ExportError(
                f"Column {column.name!r} holds text, whose line breaks each database spells in its "
                "own way. Give a dialect: sqlite, duckdb or postgresql."
            )
        sought, x = self.prepared.derived_from(column), f"' ' || coalesce({x}, '') || ' '"
        steps = replacements(sought.values(), self.prepared.model.schema.normalized)
        steps += _SINGLE_SPACES
        for part in blocks(len(steps), _NESTED_CALLS):
            for old, new in steps[part]:
                x = f"replace({x}, {self.spell_text(old)}, {self.spell_text(new)})"
            (x,) = self.bind([x])
        return {at: f"{self.position_in}({x}, {self.spell_text(t)})" for at, t in sought.items()}

    def write(self, source: list[str], results: list[tuple[str, str]], order: str | None) -> str:
        """Make a SELECT of each stage, which also passes on the names that later ones use.

        `source` names the table, after its schema if it has one.
        """
        prefix, selects = unused_name("stage", source), []
        ending = f"\nORDER BY {prefix}{len(self.stages) - 1}.{order}" if order else ""
        items = [f"{expression} AS {identifier(name)}" for name, expression in results]
        quoted = [name for stage in self.stages for name in stage if name.startswith('"')]
        for at in reversed(range(len(self.stages))):
            selects.append(self._select(items, f"{prefix}{at}"))
            used = set(re.findall(r"\bv\d+\b", selects[-1] + ending))
            used.update(name for name in quoted if name in selects[-1])
            items = [name for stage in self.stages[:at] for name in stage if name in used]
            items += [f"{x} AS {name}" for name, x in self.stages[at].items() if name in used]
        table = ".".join(map(identifier, source))
        *stages, last = self._select(items, f"{table} AS t"), *reversed(selects)
        named = (f"{prefix}{at} AS (\n{select} {_NO_INLINING})" for at, select in enumerate(stages))
        notes = "".join(f"-- {note}\n" for note in self.prepared.notes())
        return f"{notes}WITH " + ",\n".join(named) + f"\n{last}{ending}\n"

    def _select(self, items: list[str], source: str) -> str:
        if len(items) > self.most_columns:
            raise ExportError(
                f"The query would need {len(items)} columns at once, and SQL allows "
                f"{self.most_columns}. The model uses too many columns or has too many classes."
            )
        return "SELECT\n  " + ",\n  ".join(items or ["NULL"]) + f"\nFROM {source}"


class PostgresQuery(Query):
    """A query for PostgreSQL 14 or later."""

    # An exp that underflows is an error there.
    forms: ClassVar[dict[Operation, str]] = {**Query.forms, "Exp": "exp(greatest({}, -700))"}
    position_in = "strpos"
    most_columns = 1600

    @staticmethod
    def number(value: float) -> str:
        """Write a float64. PostgreSQL rounds a decimal correctly."""
        return f"float8 '{float(value)!r}'"

    def literal(self, value: Any) -> str:
        """Write a value. A backslash in plain quotes would depend on a setting of the server."""
        if isinstance(value, str) and "\\" in value:
            return "E" + super().literal(value.replace("\\", "\\\\"))
        return super().literal(value)

    def spell_text(self, text: str) -> str:
        """Write part of a free text by its bytes in UTF-8, which is how `_convert` reads it."""
        if text.isascii() and text.isprintable():
            return self.literal(text)
        return "E'" + "".join(f"\\x{byte:02x}" for byte in text.encode()) + "'"

    def write(self, source: list[str], results: list[tuple[str, str]], order: str | None) -> str:
        _check_distinct(name for name, _ in results)
        _check_distinct(each.name for each in self.prepared.inputs)
        _check_distinct(name.strip('"') for stage in self.stages for name in stage)
        return _NO_JIT + super().write(source, results, order)

    def _match(self, column: Input, x: str) -> tuple[str, Iterable[str]]:
        if column.is_text and not all(map(str.isascii, column.codes)):
            return f"convert_to(CAST({x} AS text), 'UTF8')", map(self._bytes, column.codes)
        value = f'CAST({x} AS text) COLLATE "C"' if column.is_text else self._number(column, x)
        return value, map(self.literal, column.codes)

    def _convert(self, column: Input, x: str) -> str:
        if column.column.kind == "text":  # the database's encoding may lack characters that we seek
            utf8 = f"convert_to(CAST({x} AS text), 'UTF8')"
            return f'convert_from({utf8}, getdatabaseencoding()) COLLATE "C"'
        if column.column.kind == "number":
            return self._number(column, x)
        # The epoch is an exact decimal. Its parts are rounded as the model rounds them.
        epoch = f"extract(epoch FROM {x})"
        seconds, fraction = f"floor({epoch}) - {column.column.offset}", f"{epoch} - floor({epoch})"
        return f"nullif(float8({seconds}) + float8(({fraction}) * 1e9) / 1e9, 'NaN')"

    def _bytes(self, level: str) -> str:
        """Write a level in UTF-8, as the database's own encoding may lack its characters."""
        escaped = re.sub(rb"[\\\x80-\xff]", lambda byte: b"\\%03o" % byte[0][0], level.encode())
        return f"bytea {self.literal(escaped.decode())}"

    def _number(self, column: Input, x: str) -> str:
        if offset := column.column.offset:
            x = f"{x} - numeric '{offset}'"
        elif self._may_be_flag(column):  # a boolean can be cast to text, but not to a float
            text = f"CAST({x} AS text)"
            x = f"CASE {text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"
        return f"nullif(CAST({x} AS float8), 'NaN')"

    def _may_be_flag(self, column: Input) -> bool:
        if column.codes:
            return column.codes.keys() <= {0, 1}
        forest = self.prepared.forest
        return set(forest.threshold[forest.column == column.position].tolist()) <= _FLAG_THRESHOLDS


def identifier(name: str) -> str:
    """Quote a name."""
    if not name:
        raise ExportError("A name in SQL cannot be empty.")
    return _quoted(name, '"')


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ExportError(f"A query cannot hold the NUL character in {text!r}.")
    return mark + text.replace(mark, 2 * mark) + mark


def _token(*codes: int) -> str:
    """Write codes as text in which `instr` finds one. DuckDB makes a join of each long IN list."""
    return f"' {' '.join(map(str, codes))} '"


def _double(x: str) -> str:
    """Cast to float64, with NULL for '' and NaN: SQLite casts '' to 0; DuckDB sorts NaN last."""
    cast = f"CAST({x} AS DOUBLE)"
    return f"CASE WHEN typeof({x}) <> 'text' OR {x} = {cast} THEN nullif({cast}, 9e999 - 9e999) END"


def _check_distinct(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        kept = name.encode()[:_NAME_BYTES].decode(errors="ignore")
        if (other := seen.setdefault(kept, name)) != name:
            raise ExportError(
                f"PostgreSQL keeps {_NAME_BYTES} bytes of a name, and cannot tell {other!r} from "
                f"{name!r}. Shorten one, and fit again."
            )
