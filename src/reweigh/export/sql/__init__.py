"""A model as one SQL query: a chain of SELECTs from the table's columns to the prediction."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, get_args

from reweigh.explain.points import adverse_sign, harms_of_steps
from reweigh.export.derived import date_parts
from reweigh.export.link import Value, first_greatest, link
from reweigh.export.prepared import ExportError, PreparedModel
from reweigh.export.sql.card import card_results, look_up, named, rounded_points
from reweigh.export.sql.query import Dialect, PostgresQuery, Query, identifier
from reweigh.export.sql.trees import TreeWriter


def to_sql(
    model: Any,
    *,
    table: str = "data",
    schema: str | None = None,
    keep: Sequence[str] = (),
    dialect: Dialect | None = None,
    pdo: float | None = None,
    base_points: float | None = None,
    base_odds: float | None = None,
    reasons: int = 0,
    adverse: Any = None,
) -> str:
    """Write a model as a SELECT that gives a row of predictions for each row of a table.

    Parameters
    ----------
    model : estimator
        Fitted, over reweigh's own trees.
    table : str
        A table or a view with the training columns' names, or with x0, x1 and so on.
    schema : str, optional
        The database schema that holds it.
    keep : sequence of str
        Columns to copy to the result, such as a key.
    dialect : {"sqlite", "duckdb", "postgresql"}, optional
        Without one the query runs on both SQLite and DuckDB, but cannot read dates, durations
        or free text.
    pdo, base_points, base_odds : float, optional
        Any of these adds the ``points`` of the model's `scorecard` on that scale. A
        `ScorecardClassifier` always gives its own, by one ``CASE`` for each column.
    reasons : int, default=0
        Adds so many of the model's `reasons`, from ``reason_1`` on. It needs stumps.
    adverse : class label, optional
        The class that those are reasons for; by default `classes_[0]`.

    Returns
    -------
    str
        Its columns are those kept, ``prediction``, ``p(label)`` for each class, and any points
        and reasons. A multilabel model has ``prediction(label)`` for each label.

    Raises
    ------
    ExportError
        If the query could not predict exactly as the model does.
    """
    if dialect not in (None, *get_args(Dialect)):
        raise ExportError(f"dialect must be one of {get_args(Dialect)} or None, not {dialect!r}.")
    if not isinstance(reasons, Integral) or reasons < 0:
        raise ExportError(f"reasons must be a count, not {reasons!r}.")
    prepared = PreparedModel.of(model)
    ops = (PostgresQuery if dialect == "postgresql" else Query)(prepared, dialect)
    keep = [keep] if isinstance(keep, str) else list(keep)
    _check_names(prepared)
    scale = {"pdo": pdo, "base_points": base_points, "base_odds": base_odds}
    has_points = any(value is not None for value in scale.values())
    if (has_points or reasons) and not (prepared.model.is_binary and prepared.forest.is_stumps):
        raise ExportError("Points and reasons in SQL need two classes, and stumps: max_depth=1.")
    if card := prepared.model.card:
        results = card_results(ops, model.scorecard(**scale), card, keep)
    else:
        row_number, kept, features = _read_table(ops, keep)
        trees = TreeWriter(ops, features)
        sums = ops.bind(trees.sums()) if prepared.model.summed else [trees.median()]
        results = [*zip(keep, kept, strict=True), *_results(ops, [*sums])]
        if has_points:
            score = ops("Sum", sums[0], prepared.model.base[0])
            results.append(
                ("points", rounded_points(ops, model.scorecard(**scale), features, score))
            )
    if reasons:
        sign, harms = adverse_sign(adverse, list(model.classes_)), {}
        for at, curves in harms_of_steps(prepared.model, prepared.forest, sign).items():
            if card:  # the points are known already
                ((curve, _),) = curves
                lead = f"{named('points', curve.name)} - {curve.average}"
                harms[at] = f"{sign * card.sign} * ({lead})"
            else:
                cases = (look_up(ops, c, features[c.position], x, ops.number) for c, x in curves)
                harms[at] = ops("Sum", *cases)
        results += [(f"reason_{k}", x) for k, x in enumerate(_reasons(ops, harms, reasons), 1)]
    source = [table] if schema is None else [schema, table]
    # DuckDB turns the median's subquery into a join, which loses the order of the rows.
    return ops.write(source, results, None if prepared.model.summed else row_number)


def _read_table(ops: Query, keep: list[str]) -> tuple[str, list[str], dict[int, str]]:
    """Name the row's number, the columns that are kept, and the features by position."""
    inputs, copied = ops.prepared.inputs, [f"t.{identifier(name)}" for name in keep]
    row_number, *names = ops.bind(["row_number() OVER ()", *copied, *map(ops.read_input, inputs)])
    kept, columns = names[: len(keep)], names[len(keep) :]
    features = {each.position: x for each, x in zip(inputs, columns, strict=True)}
    if parts := date_parts(ops, ops.prepared, columns):
        features |= zip(parts, ops.bind([*parts.values()]), strict=True)
    for column in inputs:
        if column.column.kind == "text":
            features |= ops.find_terms(column, features[column.position])
    return row_number, kept, features


def _results(ops: Query, sums: list[Value]) -> list[tuple[str, str]]:
    model, labels = ops.prepared.model, ops.prepared.labels.tolist()
    predictions, probabilities = (list(map(ops.spell, part)) for part in link(ops, model, sums))
    if model.task == "regression":
        return [("prediction", predictions[0])]
    chances = [(f"p({label})", p) for label, p in zip(labels, probabilities, strict=True)]
    if model.task == "multilabel":
        pairs = zip(labels, predictions, strict=True)
        return [(f"prediction({label})", f"CAST({x} AS INTEGER)") for label, x in pairs] + chances
    cases = " ".join(f"WHEN {at} THEN {ops.literal(label)}" for at, label in enumerate(labels))
    return [("prediction", f"CASE {predictions[0]} {cases} END"), *chances]


def _reasons(ops: Query, harms: dict[int, str], n: int) -> list[str]:
    """Name the column that does the most harm, set that harm to 0, and repeat."""
    names, reasons = map(ops.prepared.model.schema.name, harms), []
    cases = " ".join(f"WHEN {at} THEN {ops.literal(name)}" for at, name in enumerate(names))
    left = ops.bind([*harms.values()])
    for _ in range(min(n, len(harms))):
        top, winner = first_greatest(ops, left)
        place = ops.spell(winner)
        reasons.append(f"CASE WHEN {top} > 0 THEN CASE {place} {cases} END END")
        left = ops.bind([ops("Where", f"{place} = {at}", 0.0, x) for at, x in enumerate(left)])
    return reasons + ["CAST(NULL AS TEXT)"] * (n - len(reasons))


def _check_names(prepared: PreparedModel) -> None:
    # As bytes, since SQL ignores the case of ASCII letters only.
    names = [name.encode().lower() for name in prepared.model.schema.names or ()]
    for column in prepared.inputs:
        if names.count(column.name.encode().lower()) > 1:
            raise ExportError(
                f"SQL ignores letter case, and cannot tell column {column.name!r} from another "
                "of that name. Rename one, and fit again."
            )
