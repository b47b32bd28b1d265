"""How far to trust each row's y: by a model, or by copies of it that were fitted without it."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable

from reweigh.boosting.sampling import DistinctRows


class LabelScores(NamedTuple):
    """For each row, a prediction, and its margin or minus the size of its miss."""

    predicted: np.ndarray
    trust: np.ndarray


def label_scores(model: Any, X: Any, y: Any) -> LabelScores:
    """Judge rows by the model itself."""
    predicted = model.predict(X)
    if hasattr(model, "margins"):
        return LabelScores(predicted, model.margins(X, y))
    return LabelScores(
        predicted, -np.abs(predicted - model._fitted.target(y, len(predicted)).values)
    )


def held_out_label_scores(model: Any, X: Any, y: Any, n_folds: int) -> LabelScores:
    """Refit on stratified folds. A class's only row cannot be held out, and gets a margin of -1."""
    X, y = indexable(X, y)
    predicted, trust = label_scores(model, X, y)
    trust[:], n_rows = -1, len(trust)
    draw, labels = np.random.default_rng(0).random(n_rows), model._fitted.target(y, n_rows).labels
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
            predicted[held], trust[held] = label_scores(clone(twin).fit(*train), *test)
    return LabelScores(predicted, trust)
