"""A query as a chain of SELECTs, in the SQL that SQLite and DuckDB share."""

import re
from typing import ClassVar

from reweigh.export.infix import Infix
from reweigh.export.link import Operation
from reweigh.export.prepared import ExportError, Input, PreparedModel, unused_name
from reweigh.export.sql import terms
from reweigh.export.sql.terms import Dialect, identifier

# Without an OFFSET, SQLite would paste a stage's expressions in wherever their names are used.
_NO_INLINING = f"LIMIT {2**62 - 1} OFFSET 0"


class Query(Infix):
    """A backend in which each stage becomes a SELECT. A dialect overrides what differs."""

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
        return "WITH " + ",\n".join(named) + f"\n{last}{ending}\n"

    def _select(self, items: list[str], source: str) -> str:
        if len(items) > self.most_columns:
            raise ExportError(
                f"The query would need {len(items)} columns at once, and SQL allows "
                f"{self.most_columns}. The model uses too many columns or has too many classes."
            )
        return "SELECT\n  " + ",\n  ".join(items or ["NULL"]) + f"\nFROM {source}"
