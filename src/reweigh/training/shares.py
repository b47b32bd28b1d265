"""Counting, at the end of a fit of stumps, the rows in each step of the scorecard."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.sparse import issparse

from reweigh.model.steps import by_columns, step_edges, step_of
from reweigh.training.fitted import FittedModel
from reweigh.training.session import FitSession

_DIGITS = 10  # so that the order in which shards are summed leaves no trace


def with_step_shares(session: FitSession, fitted: FittedModel, is_warm: bool) -> FittedModel:
    """Give the model each step's share of the sample weight, unless its covers already tell."""
    model, forest, data = fitted.model, fitted.ensemble.forest, session.given_data
    if forest is None or not forest.is_stumps or not model.summed:
        return fitted
    weight = np.ones(data.n_rows) if data.sample_weight is None else data.sample_weight
    # A cover counts class weights, lacks the held-out rows, and hides levels and missing values.
    is_plain = np.array_equal(weight, session.problem.weight) and not np.isnan(data.X.min())
    shares = {}
    if session.comm.max(is_warm or not is_plain or forest.n_levels.any()):
        X = by_columns(data.X)
        for at in forest.used_columns.tolist():
            edges = step_edges(forest, at, model.schema.column(at))
            totals = session.comm.sum(_weigh_steps(X, at, edges, weight))
            shares[at] = (totals / totals.sum()).round(_DIGITS).tolist()
    return fitted._replace(model=replace(model, step_shares=shares))


def _weigh_steps(X: Any, at: int, edges: np.ndarray, weight: np.ndarray) -> np.ndarray:
    if issparse(X):  # one more value stands for all the zeros
        stored = X[:, [at]].tocoo()
        of_zeros = max(weight.sum() - weight[stored.row].sum(), 0)
        values, weight = np.append(stored.data, 0), np.append(weight[stored.row], of_zeros)
    else:
        values = X[:, at]
    return np.bincount(step_of(values, edges), weight, len(edges) + 2)
