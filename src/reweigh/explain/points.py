"""What lenders read from a model: points, of which so many double the odds, and adverse reasons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from reweigh.explain.curves import Curve, merge_stumps
from reweigh.model.forest import Forest, by_columns
from reweigh.model.model import Card, Model

_LARGEST = 1e6  # of pdo and base_points, so that totals stay exact in float64
_RESOLUTION = 2.0**-36  # of the largest effect; anything less is rounding

Harms = dict[int, list[tuple[Curve, np.ndarray]]]
"""By column of the table, ascending: its curves, each with the harm of each of its steps."""


class EvenOdds(NamedTuple):
    """The model's scores at which its probability is held at one half, and the points for that.

    There the vote is for one class, and the link's intercept alone would favour the other.
    """

    above: float
    up_to: float
    points: int


@dataclass(frozen=True)
class PointScale:
    """Odds of `base_odds` to 1 score `base_points`, and `pdo` more points double the odds."""

    pdo: float = 20
    base_points: float = 600
    base_odds: float = 50

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, Real) or not abs(float(value)) <= _LARGEST:
                raise ValueError(f"{name} must be a number of at most a million, not {value!r}.")
        if not self.pdo or self.base_odds <= 0:
            raise ValueError("pdo cannot be 0, and base_odds must be above 0.")

    @classmethod
    def of(cls, **given: float | None) -> "PointScale | None":
        """Fill in the usual numbers for those that are None, unless all of them are."""
        numbers = {name: value for name, value in given.items() if value is not None}
        return cls(**numbers) if numbers else None

    def points(self, log_odds: float) -> float:
        """Give the points for some log-odds."""
        return self.base_points + self.pdo * (log_odds - math.log(self.base_odds)) / math.log(2)

    def line(self, model: Model) -> tuple[float, float]:
        """Give the points for each unit of a two-class model's score, and for a score of 0."""
        slope = self.pdo * model.probability_scale / math.log(2)
        return slope, self.points(model.probability_shift + sum(model.probability_intercepts))

    def even_odds(self, model: Model) -> EvenOdds | None:
        """Find where a two-class model's probability leaves that line, if it does."""
        if not model.probability_intercepts or model.threshold is not None:
            return None
        above, up_to = sorted([0.0, -model.probability_intercepts[0] / model.probability_scale])
        return EvenOdds(above, up_to, round(self.points(0)))


def adverse_sign(adverse: Any, classes: list[Any]) -> int:
    """Give the sign of the scores that favour the adverse class, which is the first by default."""
    if adverse is not None and adverse not in classes:
        raise ValueError(f"adverse must be {classes[0]} or {classes[1]}, not {adverse!r}.")
    return 1 if adverse is not None and adverse == classes[1] else -1


def counted(curve: Curve, card: Card) -> Curve:
    """Give the sum of a card's stumps on one column in its points, with each step's rows."""
    curve = curve.converted(lambda score: card.sign * score[:, 0].astype(np.int64))
    counts = np.array(card.counts[curve.position])
    return replace(curve, shares=counts.sum(axis=1) / counts.sum(), counts=counts)


def harms_of_steps(model: Model, stumps: Forest, sign: int) -> Harms:
    """Measure `sign` times the scores in whole numbers, so that SQL gets the same sums and ties."""
    _, merged = merge_stumps(model, stumps, stumps.used_columns.tolist())
    if card := model.card:  # whole points short of the average
        cut = (counted(curve, card) for curve in merged)
        return {c.position: [(c, sign * card.sign * (c.all_points - c.average))] for c in cut}
    curves = [curve.converted(lambda score: score[:, 0]) for curve in merged]
    unit = _RESOLUTION * max((np.abs(curve.all_points).max() for curve in curves), default=0) or 1
    harms: Harms = {}
    for curve in curves:
        harm = np.rint(sign * curve.all_points / unit)
        harms.setdefault(model.schema.source(curve.position), []).append((curve, harm))
    return dict(sorted(harms.items()))


def harms_of_rows(harms: Harms, X: Any) -> np.ndarray:
    """Look up encoded rows' harm from each of those columns."""
    X, found = by_columns(X), np.zeros((X.shape[0], len(harms)))
    for at, curves in enumerate(harms.values()):
        for curve, harm in curves:
            found[:, at] += harm[curve.step_of(X)]
    return found


def without_rounding(contributions: np.ndarray) -> np.ndarray:
    """Set to 0 the contributions that are only rounding errors."""
    size = np.abs(contributions)
    return contributions * (size > _RESOLUTION * size.max(axis=1, keepdims=True))


def top_reasons(harm: np.ndarray, names: Sequence[str], n: int) -> np.ndarray:
    """Name the n columns that harm each row most, and pad with None. The earlier wins a tie."""
    order = (-harm).argsort(axis=1, kind="stable")[:, :n]
    reasons = np.full((len(harm), n), None)
    order[np.take_along_axis(harm, order, axis=1) <= 0] = len(names)
    reasons[:, : order.shape[1]] = np.array([*names, None], object)[order]
    return reasons
