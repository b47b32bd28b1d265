"""A text column's terms in SQL. Each database has its own `lower`, so `replace` does all."""

from reweigh.export.derived import replacements
from reweigh.export.prepared import ExportError, Input
from reweigh.export.sql.query import Query
from reweigh.runtime.threads import blocks

_NESTED_CALLS = 12  # SQLite's parser has a small stack
# Once no tab or line feed is left, these turn each run of spaces into one space.
_SINGLE_SPACES = [(" ", "\t\n"), ("\n\t", ""), ("\t\n", " ")]


def find_terms(ops: Query, column: Input, x: str) -> dict[int, str]:
    """Give, for each term in use, a number that is 0 unless the text `x` contains it."""
    if ops.dialect is None:
        raise ExportError(
            f"Column {column.name!r} holds text, whose line breaks each database spells in its "
            "own way. Give a dialect: sqlite, duckdb or postgresql."
        )
    terms, x = ops.prepared.derived_from(column), f"' ' || coalesce({x}, '') || ' '"
    steps = [*replacements(terms.values()), *_SINGLE_SPACES]
    for part in blocks(len(steps), _NESTED_CALLS):
        for old, new in steps[part]:
            x = f"replace({x}, {ops.spell_text(old)}, {ops.spell_text(new)})"
        (x,) = ops.bind([x])
    return {at: f"{ops.position_in}({x}, {ops.spell_text(term)})" for at, term in terms.items()}
