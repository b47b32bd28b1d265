"""Recording, at the end of a fit, how its training error fell."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from reweigh.engine.predict.staged_loss import staged_errors
from reweigh.model.forest import Forest
from reweigh.model.model import Model
from reweigh.training.fitted import FittedModel
from reweigh.training.sampling import SAMPLE_SIZE
from reweigh.training.session import FitSession


def with_history(
    session: FitSession, fitted: FittedModel, earlier: FittedModel | None = None
) -> FittedModel:
    """Give the model its training error after each round and, where it holds, the bound."""
    model, ensemble = fitted
    errors = model.training_errors or _training_errors(session, fitted)
    weighed = None if session.options.resample else ensemble.forest
    bounds = training_error_bound(model, weighed)
    # The rounds' errors bound nothing once a warm start has moved on to other rows.
    before = earlier.model if earlier else None
    holds = not before or (
        before.error_bounds and np.allclose(before.training_errors, errors[: len(before.alphas)])
    )
    holds = holds and not getattr(session.train, "level_groups", None)  # which were out of fold
    kept = bounds.tolist() if holds and bounds is not None else []
    return FittedModel(replace(model, training_errors=errors, error_bounds=kept), ensemble)


def _training_errors(session: FitSession, fitted: FittedModel) -> list[float]:
    (model, ensemble), data = fitted, session.data
    is_large = data.comm.sum(data.n_rows) > SAMPLE_SIZE
    rows, weight = session.sample if is_large else (slice(None), session.problem.weight)
    X, target = data.take(rows, ensemble), data.target[rows]
    if fitted.predictor and model.summed and model.link != "exp":
        errors = partial(staged_errors, model, fitted.predictor, X, target.values)
        return target.over_shards(errors, weight, data.comm).tolist()
    scores = fitted.staged_scores(X, 1)
    return list(map(partial(target.loss, weight=weight, comm=data.comm), scores))


def training_error_bound(model: Model, weighed: Forest | None) -> np.ndarray | None:
    """Give the bound after each round, or None for an algorithm that has none.

    `weighed` is the model's forest, if its leaves hold the boosting weights of all the rows.
    """
    alphas, errors, n_scores = np.array(model.alphas), np.array(model.errors), len(model.base)
    start = 0.0
    if model.traits.bound == "votes":
        # With any number of classes, a wrong row has at most half of the votes for its own.
        log_z = _of_votes(alphas / 2, errors)
    elif model.traits.bound == "labels" and model.task == "classification":
        log_z, start = _of_votes(alphas, errors), np.log(max(n_scores - 1, 1)) / 2
    elif model.traits.bound == "leaves" and n_scores == 1 and weighed:
        log_z = _of_leaves(weighed)
    else:
        return None
    return np.exp(np.minimum(start + log_z.cumsum(), 0))


def _of_votes(steps: np.ndarray, errors: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.logaddexp(np.log1p(-errors) - steps, np.log(errors) + steps)


def _of_leaves(forest: Forest) -> np.ndarray:
    leaf = np.repeat(np.arange(len(forest.left)), forest.n_mixed)
    margin = forest.value[leaf, 0] * (2 * forest.mixed_class - 1)
    starts = forest.mixed_start[forest.root[:-1]]
    after = np.logaddexp.reduceat(np.log(forest.mixed_weight) - margin, starts)
    return after - np.log(np.add.reduceat(forest.mixed_weight, starts))
