"""A regressor's loss: what it aims at, and what it makes of each row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import boxcox

_POWERS = {"poisson": 1.0, "gamma": 2.0}


class Loss(NamedTuple):
    """A value of the parameter `loss`, with the number that goes with it."""

    name: str = "linear"
    level: float = 0.0  # of the quantile that it aims at; 0 if it aims at the mean
    power: float = 0.0  # Tweedie's, if scores are the log of the mean; otherwise 0

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Loss":
        """Read an estimator's parameters."""
        name = params.get("loss", "linear")
        levels = {"quantile": params.get("quantile"), "absolute_error": 0.5, "huber": 0.5}
        powers = _POWERS | {"tweedie": params.get("power")}
        return cls(name, float(levels.get(name) or 0), float(powers.get(name) or 0))

    @property
    def is_squared(self) -> bool:
        """Whether a regressor with this loss is judged by its squared error."""
        return not self.level and not self.power

    def check(self, least: float) -> None:
        """Refuse a target whose least value this loss cannot take."""
        if self.power == 2 and least <= 0:
            raise ValueError(
                f"loss={self.name!r} with a power of 2 needs a y that is always above 0, but it "
                f"has {least:g}. For amounts with zeros, use loss='tweedie' with a lower power."
            )
        if self.power and least < 0:
            raise ValueError(
                f"loss={self.name!r} needs a y that is never negative, but it has {least:g}."
            )

    def of_rows(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Give each row's loss. Huber's limit moves, so the absolute error stands in for it."""
        miss = y - predicted
        if self.power:  # the deviance, in a form that holds at powers of 1 and 2 as well
            ratio = np.where(y > 0, y, 1) / np.where(y > 0, predicted, 1)
            first, second = (boxcox(ratio, each - self.power) for each in (1, 2))
            half = np.where(y > 0, ratio * first - second, 1 / (2 - self.power or 1))
            return 2 * predicted ** (2 - self.power) * half
        if self.name == "quantile":
            return miss * (self.level - (miss < 0))
        return np.abs(miss) if self.level else miss * miss
