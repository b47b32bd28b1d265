"""Row weights kept outside the learner, and ways of drawing rows by them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reweigh.engine import FLOOR
from reweigh.learners.protocol import GeneralLearner, WeakFit, Weights
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.runtime.jit import Array

Sampler = Callable[[Array, Array, Array], tuple[Array, Array | None]]
"""Takes targets, weights and a uniform number for each row; gives rows, and weights if any."""


def normalised(weight: Array, active: Array, comm: Communicator = LOCAL) -> Array:
    """Scale to sum 1, and raise the active rows to the floor."""
    shares = weight / comm.sum(weight.sum())
    np.maximum(shares, FLOOR, out=shares)
    return shares if active.all() else shares * active


def draw_by_weight(target: Array, weight: Array, uniform: Array) -> tuple[Array, None]:
    """Draw, with replacement, as many rows as have weight, as `RandomState.choice` does."""
    ranges = weight.cumsum()
    return (ranges / ranges[-1]).searchsorted(uniform[: np.count_nonzero(weight)], "right"), None


def draw_balanced(labels: Array, weight: Array, uniform: Array) -> tuple[Array, Array]:
    """Draw every class down to the smallest's size, without replacement.

    The rows drawn carry their class's whole weight, or the learner would aim at another
    distribution than the one that its error is measured on.
    """
    (rows,) = weight.nonzero()
    rows = rows[(labels[rows] + uniform[rows] / 2).argsort()]
    sizes = np.bincount(labels[rows])
    rank = np.arange(len(rows)) - (sizes.cumsum() - sizes)[labels[rows]]
    rows = np.sort(rows[rank < sizes[sizes > 0].min()])
    drawn = labels[rows]
    factor = np.bincount(labels, weight)[drawn] / np.bincount(drawn, weight[rows])[drawn]
    return rows, weight[rows] * factor


# By the option `resample`.
SAMPLERS: dict[Any, Sampler | None] = {False: None, True: draw_by_weight, "balanced": draw_balanced}


class RowWeights(Weights):
    """Weights in a plain array, which are normalised and handed to the learner at each fit."""

    def __init__(
        self, learner: GeneralLearner, labels: Array, weight: Array, comm: Communicator = LOCAL
    ) -> None:
        self._learner, self._labels, self._comm = learner, labels, comm
        self.weight, self._active = weight, weight > 0

    def fit(self, random: np.random.RandomState) -> tuple[WeakFit, Array]:
        self.weight = normalised(self.weight, self._active, self._comm)
        fit = self._learner.classify(self._labels, self.weight, random)
        self._cells = self._learner.groups() * fit.estimate.shape[1] + self._labels
        class_weight = np.bincount(self._cells, self.weight, fit.estimate.size)
        return fit, self._comm.sum(class_weight).reshape(fit.estimate.shape)

    def scale(self, factor: Array) -> None:
        self.weight = self.weight * factor.take(self._cells)

    def scale_rows(self, factor: Array) -> None:
        """Multiply weights by `factor[row, class]`, to replay an earlier fit's round."""
        own = factor[np.arange(len(factor)), self._labels]
        self.weight = normalised(self.weight, self._active, self._comm) * own
