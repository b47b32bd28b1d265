"""What PostgreSQL spells in its own way."""

from collections.abc import Iterable
from typing import Any, ClassVar

from reweigh.export.link import Operation
from reweigh.export.prepared import ExportError, Input
from reweigh.export.sql import terms
from reweigh.export.sql.query import Query

_FLAG_THRESHOLDS = {0.5, float("inf")}
_NAME_BYTES = 63
_NO_JIT = "-- First run SET jit = off, or PostgreSQL may take minutes to compile this query.\n"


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
