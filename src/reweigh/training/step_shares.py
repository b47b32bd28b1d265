"""Counting, at the end of a fit of stumps, the rows in each step of the scorecard."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.sparse import issparse

from reweigh.model.forest import by_columns, step_edges
from reweigh.runtime.jit import kernel
from reweigh.runtime.threads import blocks, thread_map
from reweigh.training.fitted import FittedModel
from reweigh.training.session import FitSession

_DIGITS = 10  # so that the order in which shards are summed leaves no trace
_CELLS_PER_TASK = 1 << 18


def with_step_shares(session: FitSession, fitted: FittedModel, is_warm: bool) -> FittedModel:
    """Give the model each step's share of the sample weight, unless its covers already tell."""
    model, forest, data = fitted.model, fitted.ensemble.forest, session.data
    if forest is None or not forest.is_stumps or not model.summed:
        return fitted
    given = 1.0 if data.sample_weight is None else data.sample_weight
    # A cover counts class weights, lacks the held-out rows, and hides levels and missing values.
    is_weighted = (session.problem.weight != given).any()
    hides = (
        is_warm
        or is_weighted
        or forest.n_levels.any()
        or _has_gaps(data.X, session.options.n_threads)
    )
    shares = {}
    if data.comm.max(hides):
        X, columns = by_columns(data.X), forest.used_columns.tolist()
        weight = np.full(data.n_rows, given)

        def weigh(at: int) -> np.ndarray:
            return _weigh_steps(X, at, step_edges(forest, at, model.schema.column(at)), weight)

        n_threads = min(
            session.options.n_threads, 1 + len(columns) * data.n_rows // _CELLS_PER_TASK
        )
        for at, own in zip(columns, thread_map(weigh, columns, n_threads), strict=True):
            totals = data.comm.sum(own)
            shares[at] = (totals / totals.sum()).round(_DIGITS).tolist()
    return fitted._replace(model=replace(model, step_shares=shares))


def _has_gaps(X: Any, n_threads: int) -> bool:
    values = X.data if issparse(X) else X.T if X.flags.f_contiguous else X
    parts = blocks(len(values), 1 + _CELLS_PER_TASK * len(values) // max(values.size, 1))
    return any(thread_map(lambda part: np.isnan(values[part].min()), parts, n_threads))


def _weigh_steps(X: Any, at: int, edges: np.ndarray, weight: np.ndarray) -> np.ndarray:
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
def _add_to_steps(
    values: np.ndarray, edges: np.ndarray, weight: np.ndarray, totals: np.ndarray
) -> None:
    """Add each weight to its value's step. Without branches, this is far quicker than `step_of`."""
    for row in range(len(values)):
        value, step, length = values[row], 0, len(edges)
        while length > 1:
            half = length >> 1
            step, length = step + half * (edges[step + half - 1] < value), length - half
        totals[step + len(edges) * (value != value)] += weight[row]
