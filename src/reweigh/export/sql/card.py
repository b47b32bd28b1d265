"""A scorecard's points and reasons, as columns of a query."""

import numpy as np

from reweigh.explain.curves import Curve
from reweigh.explain.reasons import Harms
from reweigh.explain.scorecard import Scorecard
from reweigh.export.link import first_greatest
from reweigh.export.sql.query import Query


class CardWriter:
    """Writes a model's curves, given the name of the column in each slot."""

    def __init__(self, ops: Query, columns: list[str]) -> None:
        self._do = ops
        self._columns = dict(zip(ops.prepared.packed.used.tolist(), columns, strict=True))

    def points(self, card: Scorecard, score: str) -> str:
        """Add up a card of whole points. `score` is the model's own."""
        ops = self._do
        looked_up = (self._look_up(curve, curve.all_points) for curve in card.curves)
        total = ops("Sum", float(card.base), *looked_up)
        if held := card.even_odds:
            is_held = f"{ops('Greater', score, held.above)} AND {score} <= {ops.number(held.up_to)}"
            total = ops("Where", is_held, float(held.points), total)
        return f"CAST({total} AS BIGINT)"

    def reasons(self, harms: Harms, n: int) -> list[str]:
        """Name the column that does the most harm, set that harm to 0, and repeat."""
        ops, reasons = self._do, []
        names = map(ops.prepared.model.schema.name, harms)
        cases = " ".join(f"WHEN {at} THEN {ops.literal(name)}" for at, name in enumerate(names))
        left = ops.bind(
            [ops("Sum", *(self._look_up(*curve) for curve in curves)) for curves in harms.values()]
        )
        for _ in range(min(n, len(harms))):
            top, winner = first_greatest(ops, left)
            place = ops.spell(winner)
            reasons.append(f"CASE WHEN {top} > 0 THEN CASE {place} {cases} END END")
            left = ops.bind([ops("Where", f"{place} = {at}", 0.0, x) for at, x in enumerate(left)])
        return reasons + ["CAST(NULL AS TEXT)"] * (n - len(reasons))

    def _look_up(self, curve: Curve, values: np.ndarray) -> str:
        """Give the value for a row's step; the last is for a missing value."""
        ops, x = self._do, self._columns[curve.position]
        if curve.column.kind == "category":
            steps = {
                f"{ops.find(x, *np.flatnonzero(values == value))} > 0": value
                for value in np.setdiff1d(values, values[-1:])
            }
        else:
            conditions = [f"{x} <= {ops.number(threshold)}" for threshold in curve.thresholds]
            steps = dict(zip([*conditions, f"{x} IS NOT NULL"], values, strict=False))
        whens = "".join(f"WHEN {test} THEN {ops.number(value)} " for test, value in steps.items())
        return f"CASE {whens}ELSE {ops.number(values[-1])} END" if whens else ops.number(values[-1])
