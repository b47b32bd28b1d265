"""A model's loss beside a rival's on the same rows. The rival is the baseline, or another model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import norm
from scipy.special import stdtrit


@dataclass(frozen=True)
class Loss:
    """Two mean losses, and the standard error of their difference."""

    name: str
    rows: int
    ours: float
    theirs: float
    standard_error: float

    @classmethod
    def of(cls, name: str, ours: np.ndarray, theirs: np.ndarray, counts: Any = 1) -> "Loss":
        """Compare the losses of each row. An entry stands for `counts` rows."""
        ours, theirs, counts = map(np.ravel, np.broadcast_arrays(1.0 * ours, 1.0 * theirs, counts))
        rows, means = int(counts.sum()), [_mean(name, each, counts) for each in (ours, theirs)]
        if name == "RMSE":  # each row's influence on the root, by the delta method
            ours, theirs = ours * (ours / (means[0] or 1)), theirs * (theirs / (means[1] or 1))
        gaps = (ours - theirs) / (2 if name == "RMSE" else 1)
        spread = _mean("RMSE", gaps - np.average(gaps, weights=counts), counts)
        return cls(name, rows, means[0], means[1], spread / max(rows - 1, 1) ** 0.5)

    def __add__(self, other: "Loss") -> "Loss":
        """Give the losses on both sets of rows together."""
        counts, both = np.array([self.rows, other.rows]), (self, other)
        ours, theirs, errors = np.transpose([[x.ours, x.theirs, x.standard_error] for x in both])
        ours, theirs = _mean(self.name, ours, counts), _mean(self.name, theirs, counts)
        rows = self.rows + other.rows
        return Loss(self.name, rows, ours, theirs, np.hypot(*errors * counts / rows))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of ours less theirs, as in a paired t-test. One row gives NaN."""
        reach = float(stdtrit(self.rows - 1, 0.975) * self.standard_error)
        return self.ours - self.theirs - reach, self.ours - self.theirs + reach

    @property
    def standing(self) -> str:
        """Whether the model is "better", "not clearly better" or "no better" than its rival."""
        if self.ours >= self.theirs:
            return "no better"
        return "better" if self.interval[1] < 0 else "not clearly better"

    def as_json(self) -> dict[str, float]:
        """Give the fields that --json prints."""
        fields = {"model": self.ours, "other": self.theirs, "difference": self.ours - self.theirs}
        low, high = self.interval
        return fields | {"standard_error": self.standard_error, "low": low, "high": high}


def _mean(name: str, losses: np.ndarray, counts: np.ndarray) -> float:
    if name == "RMSE":  # unlike a sum of squares, this norm neither overflows nor underflows
        return float(norm(losses * counts**0.5, check_finite=False) / counts.sum() ** 0.5)
    return float(np.average(losses, weights=counts))


def of_numbers(
    truth: np.ndarray, ours: Any, theirs: Any, quantile: float | None = None
) -> dict[str, Loss]:
    """Give the losses of two predictions, of which the first is the one that judges them."""
    misses = np.stack([truth - ours, truth - theirs])
    found = {"RMSE": abs(misses), "MAE": abs(misses)}
    if quantile is not None:
        found = {"pinball loss": misses * (quantile - (misses < 0)), **found}
    return {name: Loss.of(name, *pair) for name, pair in found.items()}
