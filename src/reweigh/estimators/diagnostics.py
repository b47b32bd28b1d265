"""Recovering the rows' boosting weights, by taking the algorithm's own rule through a model."""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable

from reweigh.boosting.aggregate import Steps, round_step
from reweigh.boosting.algorithms import ALGORITHMS
from reweigh.boosting.rule import Problem
from reweigh.boosting.rules.regression import R2
from reweigh.boosting.sampling import DistinctRows
from reweigh.learners.protocol import Learner, WeakFit, Weights
from reweigh.learners.weights import RowWeights
from reweigh.model.model import Model
from reweigh.training.targets import Target


def final_weights(
    model: Model,
    params: dict[str, Any],
    rounds: Iterable[Steps],
    target: Target,
    weight: np.ndarray,
) -> np.ndarray:
    """Give the weights that one more round would be fitted to; for several learners, their mean."""
    if model.algorithm == "residual":  # which changes the targets instead
        return weight / weight.sum()
    make_rule: Any = ALGORITHMS[model.algorithm].rule
    if model.algorithm == "r2":
        make_rule = partial(R2, loss=params.get("loss", "linear"))
    if make_rule is None:
        raise ValueError(
            "RobustBoost's row weights depend on a clock that the model does not keep, and are 0 "
            "for the rows that it gave up on. Use margins or suspects."
        )
    listener = _Listener(len(weight), model.learner_classes)
    rate, n_classes = float(params.get("learning_rate", 1.0)), len(target.classes)
    problem = Problem(cast(Learner, listener), target.values, weight, n_classes, rate, len(weight))
    rule = make_rule(problem)
    # Rounds without a say change no weight, and nor does a perfect one.
    n_rounds = sum(map(bool, model.alphas)) - (model.stop_reason == "perfect_learner")
    for steps in islice(rounds, max(n_rounds, 0)):
        rule.replay(round_step(steps, len(weight), len(model.base)))
    rule.next_round(np.random.RandomState(0))
    if not listener.heard:
        raise ValueError("Boosting would have stopped on these rows. Give all the training rows.")
    return np.mean([heard / heard.sum() for heard in listener.heard], axis=0)


class _Listener:
    """A learner that notes the weights that it is given, and gets every row right."""

    resamples = False

    def __init__(self, n_rows: int, n_classes: int) -> None:
        self.heard: list[np.ndarray] = []
        self._rows, self._n_classes = np.arange(n_rows), n_classes

    def classify(self, labels: np.ndarray, weight: np.ndarray, random: Any) -> WeakFit:
        return self._hear(weight, np.eye(self._n_classes)[labels])

    def regress(self, target: np.ndarray, weight: np.ndarray, random: Any) -> WeakFit:
        return self._hear(weight, target[:, None])

    def separate(self, signed: np.ndarray, random: Any) -> WeakFit:
        return self._hear(np.abs(signed).sum(axis=0), np.sign(signed).T.copy())

    def weigh(self, labels: np.ndarray, weight: np.ndarray) -> Weights:
        return RowWeights(cast(Learner, self), labels, weight)

    def groups(self) -> np.ndarray:
        return self._rows

    def _hear(self, weight: np.ndarray, estimate: np.ndarray) -> WeakFit:
        self.heard.append(weight)
        return WeakFit(None, estimate, estimate.argmax(axis=1))


class Verdicts(NamedTuple):
    """For each row, a prediction, and its margin or minus the size of its miss."""

    predicted: np.ndarray
    trust: np.ndarray


def verdicts(model: Any, X: Any, y: Any) -> Verdicts:
    """Judge rows by the model itself."""
    predicted = model.predict(X)
    if hasattr(model, "margins"):
        return Verdicts(predicted, model.margins(X, y))
    return Verdicts(predicted, -np.abs(predicted - model._target(y, len(predicted)).values))


def held_out_verdicts(model: Any, X: Any, y: Any, n_folds: int) -> Verdicts:
    """Refit on stratified folds. A class's only row cannot be held out, and gets a margin of -1."""
    X, y = indexable(X, y)
    predicted, trust = verdicts(model, X, y)
    trust[:], n_rows = -1, len(trust)
    draw, labels = np.random.default_rng(0).random(n_rows), model._target(y, n_rows).labels
    rows = DistinctRows(draw, labels, np.ones(n_rows))
    twin = clone(getattr(model, "best_estimator_", model))
    if hasattr(twin, "calibration"):  # margins need none, and "auto" may cost further fits
        twin.set_params(calibration="train")
    for fold in range(n_folds):
        if (held := rows.held_out(fold / n_folds, (fold + 1) / n_folds)).any():
            train, test = (
                [_safe_indexing(each, np.flatnonzero(part)) for each in (X, y)]
                for part in (~held, held)
            )
            predicted[held], trust[held] = verdicts(clone(twin).fit(*train), *test)
    return Verdicts(predicted, trust)
