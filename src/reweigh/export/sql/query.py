"""A query as a chain of SELECTs, in each database's dialect."""

import re
from collections.abc import Iterable
from typing import Any, ClassVar

from reweigh.export.derived import replacements
from reweigh.export.link import Infix, Operation
from reweigh.export.prepared import ExportError, Input, PreparedModel, unused_name
from reweigh.export.sql import terms
from reweigh.export.sql.terms import Dialect, identifier
from reweigh.runtime.threads import blocks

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
    number = staticmethod(terms.number)
    literal = staticmethod(terms.literal)

    def __init__(self, prepared: PreparedModel, dialect: Dialect | None) -> None:
        super().__init__()
        self.prepared, self.dialect = prepared, dialect

    def read_column(self, column: Input, x: str) -> str:
        """Convert the column `x` to a float64, a token or text, or to NULL if it is missing."""
        return terms.read_column(column, x, self.dialect)

    def spell_text(self, text: str) -> str:
        """Write part of a free text. Invisible characters go by number, which no editor changes."""
        if text.isprintable():
            return self.literal(text)
        function = "char" if self.dialect == "sqlite" else "chr"
        return " || ".join(f"{function}({ord(character)})" for character in text)

    def find(self, x: str, *codes: int) -> str:
        """Give a number above 0 if the token `x` is one of the codes; otherwise 0 or NULL."""
        return f"{self.position_in}({terms.token(*codes)}, {x})"

    def write(self, source: list[str], results: list[tuple[str, str]], order: str | None) -> str:
        """Make a SELECT of each stage, which also passes on the names that later ones use.

        `source` names the table, after its schema if it has one.
        """
        prefix, selects = unused_name("stage", source), []
        ending = f"\nORDER BY {prefix}{len(self.stages) - 1}.{order}" if order else ""
        items = [f"{expression} AS {identifier(name)}" for name, expression in results]
        for at in reversed(range(len(self.stages))):
            selects.append(self._select(items, f"{prefix}{at}"))
            used = set(re.findall(r"\bv\d+\b", selects[-1] + ending))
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


def find_terms(ops: Query, column: Input, x: str) -> dict[int, str]:
    """Give, for each term in use, a number that is 0 unless the text `x` contains it.

    Each database has its own `lower`, so `replace` also folds the case.
    """
    if ops.dialect is None:
        raise ExportError(
            f"Column {column.name!r} holds text, whose line breaks each database spells in its "
            "own way. Give a dialect: sqlite, duckdb or postgresql."
        )
    sought, x = ops.prepared.derived_from(column), f"' ' || coalesce({x}, '') || ' '"
    steps = [*replacements(sought.values(), ops.prepared.model.schema.normalized), *_SINGLE_SPACES]
    for part in blocks(len(steps), _NESTED_CALLS):
        for old, new in steps[part]:
            x = f"replace({x}, {ops.spell_text(old)}, {ops.spell_text(new)})"
        (x,) = ops.bind([x])
    return {at: f"{ops.position_in}({x}, {ops.spell_text(term)})" for at, term in sought.items()}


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

    @staticmethod
    def literal(value: Any) -> str:
        """Write a value. A backslash in plain quotes would depend on a setting of the server."""
        if isinstance(value, str) and "\\" in value:
            return "E" + terms.literal(value.replace("\\", "\\\\"))
        return PostgresQuery.number(value) if isinstance(value, float) else terms.literal(value)

    def spell_text(self, text: str) -> str:
        """Write part of a free text by its bytes in UTF-8, which is how `read_column` reads it."""
        if text.isascii() and text.isprintable():
            return self.literal(text)
        return "E'" + "".join(f"\\x{byte:02x}" for byte in text.encode()) + "'"

    def write(self, source: list[str], results: list[tuple[str, str]], order: str | None) -> str:
        _check_distinct(name for name, _ in results)
        _check_distinct(each.name for each in self.prepared.inputs)
        return _NO_JIT + super().write(source, results, order)

    def read_column(self, column: Input, x: str) -> str:
        if column.column.kind == "text":  # the database's encoding may lack characters that we seek
            utf8 = f"convert_to(CAST({x} AS text), 'UTF8')"
            return f'convert_from({utf8}, getdatabaseencoding()) COLLATE "C"'
        if column.is_text and not all(map(str.isascii, column.codes)):
            return terms.look_up(f"convert_to(CAST({x} AS text), 'UTF8')", column, self._bytes)
        if column.column.kind == "category":
            value = f'CAST({x} AS text) COLLATE "C"' if column.is_text else self._number(column, x)
            return terms.look_up(value, column, self.literal)
        if column.column.kind == "number":
            return self._number(column, x)
        # The epoch is an exact decimal. Its parts are rounded as the model rounds them.
        epoch = f"extract(epoch FROM {x})"
        seconds, nanoseconds = (
            f"floor({epoch}) - {column.column.offset}",
            f"{epoch} - floor({epoch})",
        )
        return f"nullif(float8({seconds}) + float8(({nanoseconds}) * 1e9) / 1e9, 'NaN')"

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


def _check_distinct(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        kept = name.encode()[:_NAME_BYTES].decode(errors="ignore")
        if (other := seen.setdefault(kept, name)) != name:
            raise ExportError(
                f"PostgreSQL keeps {_NAME_BYTES} bytes of a name, and cannot tell {other!r} from "
                f"{name!r}. Shorten one, and fit again."
            )
