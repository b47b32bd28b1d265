"""A model that is a card, as a query to be read against it: one CASE for each column."""

from dataclasses import replace
from typing import cast

from reweigh.explain.curves import Curve
from reweigh.explain.scorecard import Scorecard, whole_cutoff
from reweigh.export.sql.query import Query, identifier
from reweigh.model.model import Card


def card_results(ops: Query, card: Scorecard, keep: list[str]) -> list[tuple[str, str]]:
    """Write the stages, and give the result's columns, each with its expression."""
    model, inputs = ops.prepared.model, {each.position: each for each in ops.prepared.inputs}
    values = {_named("kept", name): f"t.{identifier(name)}" for name in keep}
    cases = {}
    for curve in card.curves:
        column, x = inputs[curve.position], _named("value", curve.name)
        values[x] = f"t.{identifier(curve.name)}"
        if curve.column.kind == "category":
            case = ops.read_column(replace(column, points=curve.all_points.tolist()), x)
        else:
            values[x], case = ops.read_input(column), _by_range(ops, curve, x)
        cases[_named("points", curve.name)] = case
    scale, total = cast(Card, model.card), ops("Sum", str(card.base), *cases)
    doublings = f'("points" - {ops.number(scale.base_points)}) / {ops.number(scale.pdo)}'
    odds = f"{ops.number(scale.base_odds)} * power(2e0, {doublings})"
    ops.stages += [values, cases, {'"points"': f"CAST({total} AS BIGINT)"}, {'"odds"': odds}]
    first, second = labels = ops.prepared.labels.tolist()
    is_second = f'"points" {">" if scale.pdo > 0 else "<"} {whole_cutoff(model)}'
    return [
        *((name, _named("kept", name)) for name in keep),
        ("prediction", ops("Where", is_second, *map(ops.literal, labels[::-1]))),
        (f"p({first})", '1 / (1 + "odds")'),
        (f"p({second})", '"odds" / (1 + "odds")'),
        ("points", '"points"'),
    ]


def shortfall(curve: Curve, sign: int) -> str:
    """Say how far a row's points for a column lie from the average, in the adverse direction."""
    return f"({sign} * ({_named('points', curve.name)} - {curve.average}))"


def _by_range(ops: Query, curve: Curve, x: str) -> str:
    *points, last = curve.points.tolist()
    whens = [f"WHEN {x} IS NULL THEN {curve.missing}"]
    for edge, value in zip(curve.thresholds, points, strict=True):
        whens.append(f"WHEN {x} <= {ops.number(edge)} THEN {value}")
    return "\n    ".join(["CASE", *whens, f"ELSE {last} END"])


def _named(role: str, name: str) -> str:
    return identifier(f"{role}({name})")
