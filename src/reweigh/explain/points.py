"""The lenders' scale of points, on which a fixed number of them doubles the odds."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from reweigh.model.model import Model

_LARGEST = 1e6  # of pdo and base_points, so that totals stay exact in float64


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
