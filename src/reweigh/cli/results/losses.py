"""A model's loss beside a rival's on the same rows. The rival is the baseline, or another model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import norm
from scipy.special import stdtrit

from reweigh.model.losses import Loss


@dataclass(frozen=True)
class PairedLoss:
    """Two weighted mean losses, and the standard error of their difference."""

    name: str
    rows: int
    weight: float
    ours: float
    theirs: float
    standard_error: float

    @classmethod
    def of(cls, name: str, ours: np.ndarray, theirs: np.ndarray, tally: np.ndarray) -> "PairedLoss":
        """Compare the losses of each row, or of each set of rows whose tallies are added up."""
        ours, theirs, (counts, weight, squares) = 1.0 * ours, 1.0 * theirs, tally
        rows, means = int(counts.sum()), [_mean(name, each, weight) for each in (ours, theirs)]
        if name == "RMSE":  # each row's influence on the root, by the delta method
            ours, theirs = ours * (ours / (means[0] or 1)), theirs * (theirs / (means[1] or 1))
        gaps = (ours - theirs) / (2 if name == "RMSE" else 1)
        spread = norm((gaps - np.average(gaps, weights=weight)) * squares**0.5, check_finite=False)
        error = spread / weight.sum() * (rows / max(rows - 1, 1)) ** 0.5
        return cls(name, rows, float(weight.sum()), means[0], means[1], float(error))

    def __add__(self, other: "PairedLoss") -> "PairedLoss":
        """Give the losses on both sets of rows together."""
        weight, both = np.array([self.weight, other.weight]), (self, other)
        ours, theirs, errors = np.transpose([[x.ours, x.theirs, x.standard_error] for x in both])
        ours, theirs = _mean(self.name, ours, weight), _mean(self.name, theirs, weight)
        error = np.hypot(*errors * weight / weight.sum())
        return PairedLoss(self.name, self.rows + other.rows, weight.sum(), ours, theirs, error)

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


def tally(weight: np.ndarray) -> np.ndarray:
    """Give each row's count, weight and squared weight: all that a mean and its error need."""
    return np.stack([np.ones(len(weight)), weight, weight * weight])


def _mean(name: str, losses: np.ndarray, weight: np.ndarray) -> float:
    if name == "RMSE":  # unlike a sum of squares, this norm neither overflows nor underflows
        return float(norm(losses * weight**0.5, check_finite=False) / weight.sum() ** 0.5)
    return float(np.average(losses, weights=weight))


def of_numbers(
    aim: Loss, truth: np.ndarray, ours: Any, theirs: Any, weight: np.ndarray
) -> dict[str, PairedLoss]:
    """Give the losses of two predictions, of which the first is the one that judges them."""
    both, found = np.stack(np.broadcast_arrays(ours, theirs)), {}
    if aim.power and np.where(truth > 0, both > 0, both >= 0).all():  # or a deviance is infinite
        found["deviance"] = aim.of_rows(truth, both)
    if aim.name == "quantile":
        found["pinball loss"] = aim.of_rows(truth, both)
    found |= dict.fromkeys(["RMSE", "MAE"], abs(truth - both))
    return {name: PairedLoss.of(name, a, b, tally(weight)) for name, (a, b) in found.items()}


def means_by(key: np.ndarray, n_parts: int, weight: np.ndarray, *values: np.ndarray) -> np.ndarray:
    """Cut rows by a key into parts of about equal weight; rows with one key stay together.

    Give each part's weight, and then its mean of each of the values.
    """
    which = np.unique(key, return_inverse=True)[1]
    shares = np.bincount(which, weight) / weight.sum()
    part = (n_parts * (shares.cumsum() - shares / 2)).astype(int).clip(max=n_parts - 1)[which]
    sums = np.array([np.bincount(part, weight * each) for each in (1, *values)])
    total, *others = sums[:, sums[0] > 0]
    return np.array([total, *(each / total for each in others)])
