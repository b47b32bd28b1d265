"""How far to doubt each row's y: by a model, or by copies of it that were fitted without it."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable

from reweigh.model.outputs import log_probabilities
from reweigh.model.schema import Schema
from reweigh.training.data import TreeData

_N_FOLDS = 5
_ROWS_PER_SPLIT = 20  # with fewer, a model may have learned the wrong labels too
_USUAL_MISSES = 5  # times the median miss: over three standard deviations


class LabelScores(NamedTuple):
    """For each row: a prediction, how surprising its y is, and whether that is worth a look.

    The surprise is minus the log probability of the label, or the size of a regressor's miss.
    """

    predicted: np.ndarray
    surprise: np.ndarray
    doubtful: np.ndarray
    ranked: np.ndarray  # the rows, the most suspect first


def label_scores(
    model: Any,
    X: Any,
    y: Any,
    n_folds: int | None = None,
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
) -> LabelScores:
    """Judge rows out of fold if `n_folds` is given, or the model may have memorised them."""
    X, y = indexable(X, y)
    predicted, surprise = _judge(model, X, y)
    in_sample = surprise.copy()
    if n_folds or _may_have_memorised(model, X, y):
        numbers = _fold_numbers(model, X, y, groups, times, n_folds := n_folds or _N_FOLDS)
        twin = clone(getattr(model, "best_estimator_", model))
        surprise[:] = np.inf  # a class's only row cannot be held out, and comes first
        for held in filter(np.any, (numbers == k for k in range(n_folds))):
            predicted[held], surprise[held] = _judge_held_out(twin, X, y, sample_weight, held)
    if not hasattr(model, "classes_"):
        is_far = surprise > _USUAL_MISSES * np.median(surprise)
        return LabelScores(predicted, surprise, is_far, (-surprise).argsort(kind="stable"))
    wrong = (predicted != np.asarray(y).reshape(predicted.shape)).reshape(len(surprise), -1)
    # Even a model that has learned a wrong label is less sure of it than of others.
    ranked = (-surprise * in_sample.clip(1e-300)).argsort(kind="stable")
    return LabelScores(predicted, surprise, wrong.any(axis=1), ranked)


def _judge(model: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    fitted, scores = model._fitted, model._scores(X)
    target = fitted.target(y, len(scores))
    if target.task == "regression":
        return scores[:, 0], np.abs(scores[:, 0] - target.values)
    logs = log_probabilities(fitted.model, scores)
    if target.labels is not None:
        return model._labels(scores), -logs[np.arange(len(logs)), target.labels]
    unlikeliest = np.where(target.values, np.exp(logs), -np.expm1(logs)).min(axis=1)
    return model._labels(scores), -np.log(unlikeliest.clip(1e-300))


def _may_have_memorised(model: Any, X: Any, y: Any) -> bool:
    """Say whether the model is large for these rows, and fits them as it did its training rows."""
    fitted, scores = model._fitted, model._scores(X)
    n_rows, forest = len(scores), fitted.ensemble.forest
    if forest is not None and len(forest.splits) * _ROWS_PER_SPLIT < n_rows:
        return False
    error = fitted.target(y, n_rows).loss(scores, np.ones(n_rows))
    in_training = (fitted.model.training_errors or [0.0])[-1]
    return n_rows > _ROWS_PER_SPLIT and error <= 1.5 * in_training + 1e-12


def _fold_numbers(model: Any, X: Any, y: Any, groups: Any, times: Any, n_folds: int) -> np.ndarray:
    rows, schema, options = model._prepare(X), model.schema_, model._fitted_options
    if model._fitted.predictor is None or not model._reads_table:  # equal rows cannot be told
        rows, schema = np.arange(rows.shape[0], dtype=float)[:, None], Schema(1)
    data = TreeData(schema, rows, model._fitted.target(y, rows.shape[0]))
    data = data.with_keys(groups, times, options.seed).with_sorted_date_as_time()
    return data.folds(options).numbers(n_folds)


def _judge_held_out(
    model: Any, X: Any, y: Any, weight: Any, held: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    train, test = np.flatnonzero(~held), np.flatnonzero(held)
    with warnings.catch_warnings(action="ignore"):  # the model's own fit has given them
        given = (_safe_indexing(each, train) for each in (X, y, weight) if each is not None)
        refitted = clone(model).fit(*given)
        return _judge(refitted, _safe_indexing(X, test), _safe_indexing(y, test))
