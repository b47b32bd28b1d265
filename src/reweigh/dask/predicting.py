"""Prediction and scores, partition by partition."""

import uuid
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from distributed import Client
from sklearn.base import is_regressor
from sklearn.metrics import accuracy_score

from reweigh.dask.loading import check_some_weights
from reweigh.dask.partitions import AlignedInputs, count_rows, is_lazy, partitions_of, shuffles_of
from reweigh.dask.supervisor import single_attempt
from reweigh.estimators.internal import check_column_names, with_column_names
from reweigh.tables import column_names
from reweigh.tables.checks import check_width
from reweigh.training.targets import numbers
from reweigh.training.weights import check_weights


def predict_lazily(model: Any, method: str, X: Any, options: dict[str, Any]) -> da.Array:
    """Give the Dask array that a plain model's method makes of each partition."""
    if hasattr(X, "optimize") and shuffles_of(X):
        X = X.optimize()  # so that the rows come in the order that X.compute() gives
    parts = partitions_of(X, "X")
    blank = _blank_result(model, method, options)
    node, task = _as_graph_node(model, X), dask.delayed(partial(_predict, method, options, blank))
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    return da.concatenate(
        [
            da.from_delayed(task(node, part), (length, *blank.shape[1:]), meta=blank)
            for part, length in zip(parts, lengths, strict=True)
        ]
    )


def score(client: Client, model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Give a plain model's accuracy or R²."""
    with single_attempt(client) as supervisor:
        inputs = AlignedInputs(supervisor, {"X": X, "y": y, "sample_weight": sample_weight})
        models = supervisor.hold([client.compute(_as_graph_node(model, X))]) * len(inputs.spans)
        tasks = client.map(_sums, models, *inputs.pieces(inputs.spans), pure=False)
        supervisor.release(but=supervisor.hold(tasks))
        weights, misses, means, spreads = np.array(supervisor.gather(tasks), float).T
    check_weights(weights, weights)
    if not is_regressor(model):
        return float((weights - misses).sum() / weights.sum())
    means -= means[weights.argmax()]  # so that a constant y has a spread of exactly 0
    spread = spreads.sum() + weights @ (means - np.average(means, weights=weights)) ** 2
    return float(1 - misses.sum() / spread if spread else misses.sum() == 0)


def _blank_result(model: Any, method: str, options: dict[str, Any]) -> np.ndarray:
    """Give a result of no rows, or raise if the model cannot give any."""
    row = np.full((1, model.n_features_in_), np.nan)
    return getattr(with_column_names(model, None), method)(row, **options)[:0]


def _as_graph_node(model: Any, X: Any) -> Delayed:
    """Check X's columns here, once, and make the model one node of a graph."""
    if is_lazy(X):
        check_column_names(model, X._meta)
        if not np.isnan(width := X.shape[1]):
            check_width(width, model.n_features_in_, type(model).__name__)
        model = with_column_names(model, column_names(X._meta))
    if model.n_jobs is None:
        model.n_jobs = 1  # Dask runs a task on each of a worker's threads
    return dask.delayed(model, name=f"reweigh-model-{uuid.uuid4().hex}", traverse=False)


def _predict(
    method: str, options: dict[str, Any], blank: np.ndarray, model: Any, X: Any
) -> np.ndarray:
    return getattr(model, method)(X, **options) if count_rows(X) else blank


def _sums(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[float, float, float, float]:
    """Give some rows' weight, their weighted misses and, for numbers, y's mean and spread."""
    predicted = model.predict(X)
    given = np.ones(len(predicted)) if sample_weight is None else check_some_weights(sample_weight)
    if not given.any():
        return 0, 0, 0, 0
    total = given.sum()
    if not is_regressor(model):
        right = accuracy_score(y, predicted, normalize=False, sample_weight=given)
        return total, total - right, 0, 0
    truth = numbers(y, len(predicted)).values
    anchor = truth[given.argmax()]
    mean = anchor + np.average(truth - anchor, weights=given)
    return total, given @ (truth - predicted) ** 2, mean, given @ (truth - mean) ** 2
