"""What a fit records at its end: how its error fell, and the rows in each step of a scorecard."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from reweigh.engine.predict.staged_loss import staged_errors
from reweigh.model.forest import Forest, by_columns, step_edges
from reweigh.model.model import Model
from reweigh.runtime.jit import Array, kernel
from reweigh.runtime.threads import blocks, thread_map
from reweigh.training.fitted import FittedModel
from reweigh.training.sampling import SAMPLE_SIZE
from reweigh.training.session import FitSession

_DIGITS = 10  # so that the order in which shards are summed leaves no trace
_CELLS_PER_TASK = 1 << 18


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
    return fitted.changed(training_errors=errors, error_bounds=kept)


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


def training_error_bound(model: Model, weighed: Forest | None) -> Array | None:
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


def _of_votes(steps: Array, errors: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.logaddexp(np.log1p(-errors) - steps, np.log(errors) + steps)


def _of_leaves(forest: Forest) -> Array:
    leaf = np.repeat(np.arange(len(forest.left)), forest.n_mixed)
    margin = forest.value[leaf, 0] * (2 * forest.mixed_class - 1)
    starts = forest.mixed_start[forest.root[:-1]]
    after = np.logaddexp.reduceat(np.log(forest.mixed_weight) - margin, starts)
    return after - np.log(np.add.reduceat(forest.mixed_weight, starts))


def with_step_shares(session: FitSession, fitted: FittedModel, is_warm: bool) -> FittedModel:
    """Give the model each step's share of the sample weight, unless its covers already tell."""
    model, forest, data = fitted.model, fitted.ensemble.forest, session.data
    if forest is None or not forest.is_stumps or not model.summed:
        return fitted
    n_threads = session.options.n_threads
    given = 1.0 if data.sample_weight is None else data.sample_weight
    # A cover counts class weights, lacks the held-out rows, and hides levels and missing values.
    is_weighted = (session.problem.weight != given).any()
    hides = is_warm or is_weighted or forest.n_levels.any() or _has_gaps(data.X, n_threads)
    shares = {}
    if data.comm.max(hides):
        X, columns = by_columns(data.X), forest.used_columns.tolist()
        weight = np.full(data.n_rows, given)

        def weigh(at: int) -> Array:
            return weigh_steps(X, at, step_edges(forest, at, model.schema.column(at)), weight)

        n_threads = min(n_threads, 1 + len(columns) * data.n_rows // _CELLS_PER_TASK)
        for at, own in zip(columns, thread_map(weigh, columns, n_threads), strict=True):
            totals = data.comm.sum(own)
            shares[at] = (totals / totals.sum()).round(_DIGITS).tolist()
    return fitted.changed(step_shares=shares)


def _has_gaps(X: Any, n_threads: int) -> bool:
    values = X.data if issparse(X) else X.T if X.flags.f_contiguous else X
    parts = blocks(len(values), 1 + _CELLS_PER_TASK * len(values) // max(values.size, 1))
    return any(thread_map(lambda part: np.isnan(values[part].min()), parts, n_threads))


def weigh_steps(X: Any, at: int, edges: Array, weight: Array) -> Array:
    """Sum the weight in each step of a column, and then that of its missing values."""
    if issparse(X):  # one more value stands for all the zeros
        stored = X[:, [at]].tocoo()
        of_zeros = max(weight.sum() - weight[stored.row].sum(), 0)
        values, weight = np.append(stored.data, 0), np.append(weight[stored.row], of_zeros)
    else:
        values = X[:, at]
    totals = np.zeros(len(edges) + 2)
    _add_to_steps(values.astype(np.float64), np.append(edges, np.inf), weight, totals)
    return totals


@kernel
def _add_to_steps(values: Array, edges: Array, weight: Array, totals: Array) -> None:
    """Add each weight to its value's step. Without branches, this is far quicker than `step_of`."""
    for row in range(len(values)):
        value, step, length = values[row], 0, len(edges)
        while length > 1:
            half = length >> 1
            step, length = step + half * (edges[step + half - 1] < value), length - half
        totals[step + len(edges) * (value != value)] += weight[row]
