"""A scorecard in SQL: one CASE for each curve."""

from collections.abc import Callable, Iterable
from typing import Any

from reweigh.explain.curves import Curve
from reweigh.explain.scorecard import Scorecard
from reweigh.export.sql.query import Query, identifier
from reweigh.model.model import Card


def look_up(ops: Query, curve: Curve, x: str, values: Iterable[Any], spell: Callable) -> str:
    """Give the value for the step that `x` is in. The last one is for missing values."""
    *results, missing = map(spell, values)
    if curve.column.kind == "category":
        return ops.by_level(ops.prepared.features[curve.position], x, results, missing)
    pairs = zip(map(ops.number, curve.thresholds), results, strict=False)
    whens = [f"WHEN {x} <= {edge} THEN {result}" for edge, result in pairs]
    return "\n    ".join(
        ["CASE", f"WHEN {x} IS NULL THEN {missing}", *whens, f"ELSE {results[-1]} END"]
    )


def rounded_points(ops: Query, card: Scorecard, features: dict[int, str], score: str) -> str:
    """Add up a card that was rounded from stumps. `score` is the model's own."""
    cases = (look_up(ops, c, features[c.position], c.all_points, ops.number) for c in card.curves)
    total = ops("Sum", float(card.base), *cases)
    if held := card.even_odds:
        is_held = f"{ops('Greater', score, held.above)} AND {score} <= {ops.number(held.up_to)}"
        total = ops("Where", is_held, float(held.points), total)
    return f"CAST({total} AS BIGINT)"


def card_results(
    ops: Query, card: Scorecard, scale: Card, keep: list[str]
) -> list[tuple[str, str]]:
    """Write a model that is a card, in names and numbers that can be read against it."""
    read = {named("kept", name): f"t.{identifier(name)}" for name in keep}
    cases = {}
    for curve in card.curves:
        x = named("value", curve.name)
        read[x] = ops.read_input(ops.prepared.features[curve.position])
        cases[named("points", curve.name)] = look_up(ops, curve, x, curve.all_points, str)
    total = f"CAST({ops('Sum', str(card.base), *cases)} AS BIGINT)"
    doublings = f'("points" - {ops.number(scale.base_points)}) / {ops.number(scale.pdo)}'
    odds = f"{ops.number(scale.base_odds)} * power(2e0, {doublings})"
    ops.stages += [read, cases, {'"points"': total}, {'"odds"': odds}]
    first, second = ops.prepared.labels.tolist()
    is_second = f'"points" {">" if scale.pdo > 0 else "<"} {scale.total(ops.prepared.model.cutoff)}'
    return [
        *((name, named("kept", name)) for name in keep),
        ("prediction", ops("Where", is_second, ops.literal(second), ops.literal(first))),
        (f"p({first})", '1 / (1 + "odds")'),
        (f"p({second})", '"odds" / (1 + "odds")'),
        ("points", '"points"'),
    ]


def named(role: str, name: str) -> str:
    """Name what a card's query works out for a column, as in "points(income)"."""
    return identifier(f"{role}({name})")
