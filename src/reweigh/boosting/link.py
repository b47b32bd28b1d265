"""Fitting the link from scores to probabilities: a scale, and a weight for the class prior.

The logits are `scale * scores + prior_weight * log(prior)`, so there are two numbers to fit,
however many classes there are. A scale of 0 with a prior weight of 1 is the base rate.
"""

import math
from typing import NamedTuple

import numpy as np

from reweigh.learners.protocol import Arrays
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.runtime.crew import Crew, row_pass

_LEAST_LOGIT, _GREATEST_LOGIT = 1e-3, 1e4  # of the widest gap between two scores
_MOST_STEPS = 100


class FittedLink(NamedTuple):
    """The logits are `scale * scores + intercepts`. `loss` is the mean log loss that they have.

    `chi_squared` is Wald's statistic for the scale: how much the scores add to the base rate.
    """

    scale: float
    prior_weight: float
    intercepts: np.ndarray
    loss: float
    chi_squared: float


class LinkFitter:
    """Labelled rows, to whose scores a link can be fitted.

    `labels` are class numbers, or a table of whether each row has each label. `weight` is in rows:
    the fewer there are, the less sure the link may be. The `absent` classes, which the model cannot
    predict, get no probability, and their rows no weight.
    """

    def __init__(
        self,
        labels: np.ndarray,
        weight: np.ndarray,
        n_classes: int,
        absent: tuple[int, ...],
        comm: Communicator = LOCAL,
        crew: Crew | None = None,
    ) -> None:
        self._crew, self._is_multilabel = crew or Crew.of(1), labels.ndim == 2
        self._present = present = np.array([k not in absent for k in range(n_classes)])
        if absent:
            weight, labels = weight * present[labels], (present.cumsum() - 1).clip(0)[labels]
            n_classes -= len(absent)
        # Each label of each row is a choice of its own between two classes.
        n_choices, n_classes = (n_classes, 2) if labels.ndim == 2 else (1, n_classes)
        self._labels, self._weight = labels.ravel().astype(np.int32), weight.repeat(n_choices)
        cells = np.arange(labels.size) % n_choices * n_classes + self._labels
        totals = comm.sum(np.bincount(cells, self._weight, n_choices * n_classes))
        totals = totals.reshape(n_choices, n_classes)
        self._log_prior = np.log((totals + 0.5) / (totals + 0.5).sum(axis=1, keepdims=True))
        # Targets are smoothed as Platt's are, so that rows without a mistake give a finite scale.
        self._doubt, self._total, self._comm = 1 / (totals + 2), float(totals.sum()) or 1.0, comm

    def fit(
        self, scores: np.ndarray, start: FittedLink | None = None, tolerance: float = 1e-10
    ) -> FittedLink:
        """Minimise the log loss by Newton's method, from `start` if that is near.

        The last step is the first that gains less than `tolerance` of the mean loss.
        """
        scores = scores if self._present.all() else scores[:, self._present]
        scores = np.ascontiguousarray(scores).reshape(len(self._labels), -1)
        widest = float(self._comm.max(np.ptp(scores) + np.abs(scores).min())) or 1.0
        low, high = _LEAST_LOGIT / widest, _GREATEST_LOGIT / widest
        scale = min(max(start.scale, low), high) if start else 1 / widest
        prior_weight = start.prior_weight if start else 0.5
        least, loss, curve, step = math.inf, math.nan, 0.0, (0.0, 0.0)
        given = self._labels, self._weight, self._log_prior, self._doubt
        for _ in range(_MOST_STEPS):
            tried = scale + step[0], prior_weight + step[1]
            sums = _sum_derivatives(self._crew, scores, given, tried, shape=(7,)).sum(axis=0)
            value, plain, by_scale, by_prior, *hessian = self._comm.sum(sums).tolist()
            # A standard normal prior keeps the prior weight small where the rows say little of it.
            if (value := value + tried[1] ** 2 / 2) > least:
                step = step[0] / 2, step[1] / 2
                continue
            (scale, prior_weight), least, loss = tried, value, plain
            by_prior, cross, prior_curve = by_prior + prior_weight, hessian[1], hessian[2] + 1
            curve = max(hessian[0] - cross * cross / prior_curve, 1e-12 * widest**2)
            wanted = scale - (by_scale - by_prior * cross / prior_curve) / curve
            change = min(max(wanted, low, scale / 100), high, scale * 100) - scale
            step = change, -(by_prior + cross * change) / prior_curve
            if -(by_scale * step[0] + by_prior * step[1]) < tolerance * self._total:
                scale, prior_weight = scale + step[0], prior_weight + step[1]
                break
        intercepts = self.intercepts(prior_weight)
        return FittedLink(scale, prior_weight, intercepts, loss / self._total, curve * scale**2)

    def intercepts(self, prior_weight: float) -> np.ndarray:
        """Give the intercept of each score."""
        prior = self._log_prior
        if len(self._present) == 2 or self._is_multilabel:
            return prior_weight * (prior[:, 1] - prior[:, 0])
        intercepts = np.full(len(self._present), -_GREATEST_LOGIT)
        intercepts[self._present] = prior_weight * (prior[0] - prior.mean())
        return intercepts


@row_pass
def _sum_derivatives(
    start: int, stop: int, sums: np.ndarray, scores: np.ndarray, given: Arrays, link: tuple
) -> None:
    """Add up the smoothed loss, the plain loss, and the former's gradient and Hessian.

    scores    : (n_rows, n_classes), or (n_rows, 1) where the first of two classes scores 0
    log_prior : (n_choices, n_classes), as is `doubt`; the rows take the choices in turn
    """
    (labels, weight, log_prior, doubt), (scale, prior_weight) = given, link
    n_classes = log_prior.shape[1]
    first = n_classes - scores.shape[1]
    smoothed = plain = by_scale = by_prior = curve = cross = prior_curve = 0.0
    for row in range(start, stop):
        choice, label = row % len(log_prior), labels[row]
        own = scores[row, label - first] if label >= first else 0.0
        top = 0.0
        for k in range(n_classes):
            x = (scores[row, k - first] if k >= first else 0.0) - own
            z = log_prior[choice, k] - log_prior[choice, label]
            top = max(top, scale * x + prior_weight * z)
        # Moments of x and z: a class's score and log prior, less those of the row's own class.
        total = mean_x = mean_z = xx = xz = zz = all_x = all_z = 0.0
        for k in range(n_classes):
            x = (scores[row, k - first] if k >= first else 0.0) - own
            z = log_prior[choice, k] - log_prior[choice, label]
            logit = scale * x + prior_weight * z
            odds = math.exp(logit - top) if logit < top else 1.0
            total, mean_x, mean_z = total + odds, mean_x + odds * x, mean_z + odds * z
            xx, xz, zz = xx + odds * x * x, xz + odds * x * z, zz + odds * z * z
            all_x, all_z = all_x + x, all_z + z
        each, per_total = doubt[choice, label] / (n_classes - 1), 1 / total
        loss, mean_x, mean_z = top + math.log(total), mean_x * per_total, mean_z * per_total
        smoothed += weight[row] * (loss - each * (scale * all_x + prior_weight * all_z))
        plain += weight[row] * loss
        by_scale += weight[row] * (mean_x - each * all_x)
        by_prior += weight[row] * (mean_z - each * all_z)
        curve += weight[row] * (xx * per_total - mean_x * mean_x)
        cross += weight[row] * (xz * per_total - mean_x * mean_z)
        prior_curve += weight[row] * (zz * per_total - mean_z * mean_z)
    sums[0], sums[1] = smoothed, plain
    sums[2], sums[3] = by_scale, by_prior
    sums[4], sums[5], sums[6] = curve, cross, prior_curve
