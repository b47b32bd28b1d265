"""What a fitted model makes of each row: how far to doubt its y, and its last boosting weight."""

import warnings
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable

from reweigh.boosting.aggregate import sum_steps
from reweigh.boosting.rule import Problem
from reweigh.boosting.rules import make_rule
from reweigh.model.outputs import log_probabilities
from reweigh.model.schema import Schema
from reweigh.training.data import TreeData
from reweigh.training.fitted import FittedModel
from reweigh.training.options import Options
from reweigh.training.targets import Target
from reweigh.training.weights import weightless_classes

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
    predicted, surprise = _judge(model, scores := model._scores(X), y)
    in_sample = surprise.copy()
    if n_folds or _may_have_memorised(model._fitted, scores, y):
        numbers = _fold_numbers(model, X, y, groups, times, n_folds := n_folds or _N_FOLDS)
        surprise[:] = np.inf  # a class's only row cannot be held out, and comes first
        for held in filter(np.any, (numbers == k for k in range(n_folds))):
            predicted[held], surprise[held] = _judge_held_out(model, X, y, sample_weight, held)
    if not hasattr(model, "classes_"):
        is_far = surprise > _USUAL_MISSES * np.median(surprise)
        return LabelScores(predicted, surprise, is_far, (-surprise).argsort(kind="stable"))
    wrong = (predicted != np.asarray(y).reshape(predicted.shape)).reshape(len(surprise), -1)
    # Even a model that has learned a wrong label is less sure of it than of others.
    ranked = (-surprise * in_sample.clip(1e-300)).argsort(kind="stable")
    return LabelScores(predicted, surprise, wrong.any(axis=1), ranked)


def _judge(model: Any, scores: np.ndarray, y: Any) -> tuple[np.ndarray, np.ndarray]:
    target = model._fitted.target(y, len(scores))
    if target.task == "regression":
        return scores[:, 0], np.abs(scores[:, 0] - target.values)
    logs = log_probabilities(model._fitted.model, scores)
    if target.labels is not None:
        return model._labels(scores), -logs[np.arange(len(logs)), target.labels]
    unlikeliest = np.where(target.values, np.exp(logs), -np.expm1(logs)).min(axis=1)
    return model._labels(scores), -np.log(unlikeliest.clip(1e-300))


def _may_have_memorised(fitted: FittedModel, scores: np.ndarray, y: Any) -> bool:
    """Say whether the model is large for these rows, and fits them as it did its training rows."""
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
        refitted = clone(getattr(model, "best_estimator_", model)).fit(*given)
        return _judge(refitted, refitted._scores(_safe_indexing(X, test)), _safe_indexing(y, test))


def final_weights(
    fitted: FittedModel, options: Options, X: Any, target: Target, weight: np.ndarray
) -> np.ndarray:
    """Give the weights that one more round would be fitted to; for several learners, their mean."""
    model = fitted.model
    if model.traits.has_goal:
        raise ValueError(
            "RobustBoost's row weights depend on a clock that the model does not keep, and are 0 "
            "for the rows that it gave up on. Use margins or suspects."
        )
    rate, loss = float(options.learning_rate), options.objective
    rows = target.values, weight, model.n_classes
    absent = weightless_classes(target, weight)
    problem = Problem(None, *rows, rate, len(weight), model.base, loss, absent=absent)
    rule = make_rule(model.traits, problem)
    # Rounds of no weight change nothing, and nor does a perfect one.
    n_rounds = sum(map(bool, model.alphas)) - (model.stop_reason == "perfect_learner")
    for steps in islice(fitted.steps_by_round(X, options.n_jobs), max(n_rounds, 0)):
        rule.replay(sum_steps(steps, len(weight), len(model.base)))
    if not (weights := rule.row_weights()):
        raise ValueError("Boosting would have stopped on these rows. Give all the training rows.")
    return np.mean([each / each.sum() for each in weights], axis=0)
