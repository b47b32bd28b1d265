"""The validation rows, and the loss on them that early stopping follows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from reweigh.boosting.aggregate import running_scores
from reweigh.boosting.early_stopping import EarlyStopping, minimum_rounds
from reweigh.boosting.link import FittedLink, LinkFitter
from reweigh.boosting.rule import Problem
from reweigh.boosting.rules.losses import mean_loss
from reweigh.model.model import Model
from reweigh.tables.checks import check_paired
from reweigh.training.data import TrainingData
from reweigh.training.options import Options
from reweigh.training.scorer import StageScorer, needs_scorer
from reweigh.training.targets import Target
from reweigh.training.weights import check_weights, count_rows, scale


class ValidationRows(NamedTuple):
    """Encoded rows, with their targets. `given` is X as the user gave it, for a scorer."""

    X: Any
    target: Target
    sample_weight: np.ndarray
    given: Any = None


def read_validation(
    data: TrainingData, X_val: Any, y_val: Any, sample_weight_val: Any
) -> ValidationRows | None:
    """Check and encode the validation rows that the user gives, if any."""
    check_paired(X_val, y_val, sample_weight_val)
    if X_val is None:
        return None
    X = data.encode(X_val, "X_val")
    weight = check_weights(sample_weight_val, X)
    weight = np.ones(X.shape[0]) if weight is None else weight
    return ValidationRows(X, data.target.like(y_val, X.shape[0]), weight, X_val)


def hold_out(
    data: TrainingData, given: ValidationRows | None, options: Options
) -> tuple[TrainingData, ValidationRows | None]:
    """Give the rows to train on and the validation rows, which early stopping may have to take."""
    if given:
        if not data.comm.max(data.class_weighted(given.sample_weight, given.target).any()):
            raise ValueError("None of the rows of X_val has weight, by class_weight or by its own.")
        return data, given if len(given.sample_weight) else _some_of(data, 0.0, options)
    if options.n_iter_no_change is None:
        return data, None
    if (fraction := options.validation_fraction) is None:
        X = data.take(slice(None))
        return data, ValidationRows(X, data.target, data.given_weight, data.given)
    train, held = data.folds(options).holdout(fraction)
    if not data.comm.max((held * data.weight).any()):
        raise ValueError(
            f"With {data.comm.sum(len(held))} sample(s), validation_fraction={fraction} holds "
            "out no rows. Raise it, or set it to None to stop on the training error."
        )
    return data.scaled(train), _some_of(data, held, options)


def _some_of(data: TrainingData, factor: np.ndarray | float, options: Options) -> ValidationRows:
    """Copy the rows that keep some weight. A shard that has none gets one without weight."""
    weight = scale(data.given_weight, factor)
    rows = weight.nonzero()[0] if weight.any() else np.zeros(1, np.intp)
    given = data.take_given(rows, options.scoring)
    return ValidationRows(data.take(rows), data.target[rows], weight[rows], given)


def early_stopping(
    rows: ValidationRows, data: TrainingData, options: Options, model: Model, problem: Problem
) -> EarlyStopping:
    """Start to follow a model, which has no rounds yet, on the validation rows."""
    weight = data.class_weighted(rows.sample_weight, rows.target)
    labels, least = rows.target.labels, 1
    if options.scoring == "loss" and labels is not None and data.target.n_present > 1:
        counts = data.comm.sum(np.bincount(labels, weight > 0, model.n_classes))
        least = minimum_rounds(counts.sum() - counts.max(), counts.sum())
    scores = running_scores(model, len(weight))
    loss = _loss(options.scoring, model, rows, weight, problem)
    return EarlyStopping(rows.X, scores, loss, options.n_iter_no_change, least_rounds=least)


def _loss(
    scoring: Any, model: Model, rows: ValidationRows, weight: np.ndarray, problem: Problem
) -> Callable[[np.ndarray, float], float]:
    """Make the function from the rows' scores, and the sum of the alphas, to what is minimised."""
    target, comm = rows.target, problem.comm
    if scoring == "loss" and not problem.loss.is_squared:
        return lambda scores, _: mean_loss(problem, target.values, scores[:, 0], weight)
    if not needs_scorer(scoring) and (scoring != "loss" or model.n_classes < 2):
        return lambda scores, _: target.loss(scores, weight, comm)
    given = scoring, rows.given, target, rows.sample_weight
    scorer = StageScorer(*given) if needs_scorer(scoring) else None
    in_rows = weight * (count_rows(weight, comm) / comm.sum(weight.sum()))
    fitter = None
    if model.n_classes > 1:
        classes = model.n_classes, problem.absent
        fitter = LinkFitter(target.values, in_rows, *classes, comm, problem.crew)
    link: FittedLink | None = None

    # The link is fitted anew each round. Under a fixed one the loss would mostly follow how large
    # the scores have grown, and not how well they tell the classes apart.
    def loss(scores: np.ndarray, total_alpha: float) -> float:
        nonlocal link
        link = fitter.fit(scores, link) if fitter else None
        if not scorer:
            return link.loss if link else 0.0
        stage = model.calibrated(link.scale, link.intercepts) if link else model
        if not math.isfinite(score := scorer(stage, scores, total_alpha)):
            raise ValueError(f"scoring={scoring!r} is {score} on the validation rows.")
        return -score

    return loss
