"""A model as one SQL query: a chain of SELECTs from the table's columns to the prediction."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar, get_args

from reweigh.export.derived import date_parts
from reweigh.export.infix import Infix
from reweigh.export.link import Operation, Value, link
from reweigh.export.prepared import ExportError, PreparedModel, unused_name
from reweigh.export.sql_terms import Dialect, identifier, literal, number, read_column
from reweigh.export.sql_trees import TreeWriter

_MOST_COLUMNS = 2000  # SQLite's limit
# Without an OFFSET, SQLite would paste a stage's expressions in wherever their names are used.
_NO_INLINING = f"LIMIT {2**62 - 1} OFFSET 0"


def to_sql(
    model: Any, *, table: str = "data", keep: Sequence[str] = (), dialect: Dialect | None = None
) -> str:
    """Write a model as a SELECT that gives a row of predictions for each row of a table.

    Parameters
    ----------
    model : estimator
        Fitted, over reweigh's own trees.
    table : str
        A table or a view with the training columns' names, or with x0, x1 and so on.
    keep : sequence of str
        Columns to copy to the result, such as a key.
    dialect : {"sqlite", "duckdb"}, optional
        Needed only for dates and durations. Any other query runs on both.

    Returns
    -------
    str
        Its columns are those kept, ``prediction``, and ``p(label)`` for each class. A multilabel
        model has ``prediction(label)`` for each label.

    Raises
    ------
    ExportError
        If the query could not predict exactly as the model does.
    """
    if dialect not in (None, *get_args(Dialect)):
        raise ExportError(f"dialect must be 'sqlite', 'duckdb' or None, not {dialect!r}.")
    prepared, ops = PreparedModel.of(model), _Query()
    keep = [keep] if isinstance(keep, str) else list(keep)
    _check_names(prepared)
    # Unless a name is qualified, SQLite takes it for text when the table lacks that column.
    columns = [read_column(each, f"t.{identifier(each.name)}", dialect) for each in prepared.inputs]
    copied = [f"t.{identifier(name)}" for name in keep]
    row_number, *names = ops.bind(["row_number() OVER ()", *copied, *columns])
    if parts := date_parts(ops, prepared, names[len(keep) :]):
        pairs = zip(prepared.derived, ops.bind([*parts]), strict=True)
        names += ops.bind([read_column(part, x, dialect) for part, x in pairs])
    trees = TreeWriter(ops, prepared, names[len(keep) :])
    sums: list[Value] = trees.sums() if prepared.model.summed else [trees.median()]
    results = [*zip(keep, names, strict=False), *_results(ops, prepared, sums)]
    # DuckDB turns the median's subquery into a join, which loses the order of the rows.
    return ops.write(table, results, None if prepared.model.summed else row_number)


class _Query(Infix):
    forms: ClassVar[dict[Operation, str]] = {
        **Infix.forms,
        "Where": "CASE WHEN {} THEN {} ELSE {} END",
    }
    number = staticmethod(number)

    def write(self, table: str, results: list[tuple[str, str]], order: str | None) -> str:
        """Make a SELECT of each stage, which also passes on the names that later ones use."""
        prefix, selects = unused_name("stage", [table]), []
        ending = f"\nORDER BY {prefix}{len(self.stages) - 1}.{order}" if order else ""
        items = [f"{expression} AS {identifier(name)}" for name, expression in results]
        for at in reversed(range(len(self.stages))):
            selects.append(_select(items, f"{prefix}{at}"))
            used = set(re.findall(r"\bv\d+\b", selects[-1] + ending))
            items = [name for stage in self.stages[:at] for name in stage if name in used]
            items += [f"{x} AS {name}" for name, x in self.stages[at].items() if name in used]
        *stages, last = _select(items, f"{identifier(table)} AS t"), *reversed(selects)
        named = (f"{prefix}{at} AS (\n{select} {_NO_INLINING})" for at, select in enumerate(stages))
        return "WITH " + ",\n".join(named) + f"\n{last}{ending}\n"


def _select(items: list[str], source: str) -> str:
    if len(items) > _MOST_COLUMNS:
        raise ExportError(
            f"The query would need {len(items)} columns at once, and SQLite allows "
            f"{_MOST_COLUMNS}. The model uses too many columns or has too many classes."
        )
    return "SELECT\n  " + ",\n  ".join(items or ["NULL"]) + f"\nFROM {source}"


def _results(ops: _Query, prepared: PreparedModel, sums: list[Value]) -> list[tuple[str, str]]:
    predictions, probabilities = (
        list(map(ops.spell, part)) for part in link(ops, prepared.model, sums)
    )
    labels = prepared.labels.tolist()
    named_probabilities = [
        (f"p({label})", p) for label, p in zip(labels, probabilities, strict=True)
    ]
    if prepared.model.task == "regression":
        return [("prediction", predictions[0])]
    if prepared.model.task == "multilabel":
        chosen = [f"CAST({each} AS INTEGER)" for each in predictions]
        return [
            *zip((f"prediction({label})" for label in labels), chosen, strict=True),
            *named_probabilities,
        ]
    cases = " ".join(f"WHEN {at} THEN {literal(label)}" for at, label in enumerate(labels))
    return [("prediction", f"CASE {predictions[0]} {cases} END"), *named_probabilities]


def _check_names(prepared: PreparedModel) -> None:
    # As bytes, since SQL ignores the case of ASCII letters only.
    names = [name.encode().lower() for name in prepared.model.schema.names or ()]
    for column in prepared.inputs:
        if names.count(column.name.encode().lower()) > 1:
            raise ExportError(
                f"SQL ignores letter case, and cannot tell column {column.name!r} from another "
                "of that name. Rename one, and fit again."
            )
