"""Combining members round by round: by their sum, or by their weighted median."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from reweigh.engine.predict.predictor import Predictor
from reweigh.engine.predict.running_median import RunningMedians
from reweigh.learners.protocol import Ensemble, Step
from reweigh.model.model import Model
from reweigh.runtime.threads import blocks

_VALUES_AT_ONCE = 1 << 19

Steps = Iterable[tuple[np.ndarray, np.ndarray]]


class Sum:
    """Scores that are the sum of the steps so far."""

    def __init__(self, n_rows: int, base: list[float]) -> None:
        self._base, self._sum = np.tile(base, (n_rows, 1)), np.zeros((n_rows, len(base)))

    def add(self, steps: Steps, alpha: float) -> np.ndarray:
        """Take in one round, and give the scores, of shape (n_rows, n_outputs)."""
        for step in steps:
            Step(*step).add_to(self._sum)
        return self._sum + self._base


class Median:
    """Scores that are the weighted median of the steps so far."""

    def __init__(self, n_rows: int) -> None:
        self._medians, self._started = RunningMedians(n_rows), False

    def add(self, steps: Steps, alpha: float) -> np.ndarray:
        """Take in one round, and give the scores, of shape (n_rows, 1)."""
        for _, value in steps:
            if alpha or not self._started:
                self._medians.add(value.T, np.array([alpha]))
                self._started = True
        return self._medians.medians()[:, None]


def new_tally(algorithm: str, n_rows: int, base: list[float]) -> Sum | Median:
    """Start the scores of some rows, to combine rounds as an algorithm does."""
    return Median(n_rows) if algorithm == "r2" else Sum(n_rows, base)


def round_step(steps: Steps, n_rows: int, n_outputs: int) -> np.ndarray:
    """Add up one round's members, to shape (n_rows, n_outputs)."""
    total = np.zeros((n_rows, n_outputs))
    for step in steps:
        Step(*step).add_to(total)
    return total


def weighted_median(
    ensemble: Ensemble, alphas: np.ndarray, X: Any, n_jobs: int | None
) -> np.ndarray:
    """Give the median of an ensemble's first members, of shape (n_rows, 1), in bounded memory."""
    if isinstance(ensemble, Predictor):
        return ensemble.medians(X, alphas, n_jobs)[:, None]

    def of_block(rows: slice) -> np.ndarray:
        steps = islice(ensemble.steps(X[rows]), len(alphas))
        medians = RunningMedians(rows.stop - rows.start, len(alphas))
        medians.add(np.array([value[:, 0] for _, value in steps]), alphas)
        return medians.medians()

    parts = blocks(X.shape[0], max(256, _VALUES_AT_ONCE // len(alphas)))
    return np.concatenate(list(map(of_block, parts)))[:, None]


def staged_scores(
    model: Model, ensemble: Ensemble, X: Any, n_jobs: int | None
) -> Iterator[np.ndarray]:
    """Yield the scores after each round, of shape (n_rows, n_outputs)."""
    if isinstance(ensemble, Predictor) and not model.summed:
        stages = ensemble.staged_medians(X, np.array(model.alphas), n_jobs)
        return (medians[:, None] for medians in stages)
    tally = new_tally(model.algorithm, X.shape[0], model.base)
    return map(tally.add, by_round(ensemble, model.round_sizes, X, n_jobs), model.alphas)


def by_round(
    ensemble: Ensemble, round_sizes: list[int], X: Any, n_jobs: int | None
) -> Iterator[Steps]:
    """Yield the steps of each round's members."""
    steps = ensemble.steps(X, n_jobs)
    for size in round_sizes:
        yield list(islice(steps, size))
