"""The boosters for Dask collections, which predict and score partition by partition."""

import uuid
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from functools import wraps
from inspect import signature
from numbers import Integral
from typing import Any, ClassVar, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from distributed import Client
from sklearn.base import is_regressor
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import _num_samples, check_is_fitted

from reweigh.dask.driver import Driver
from reweigh.dask.loading import check_some_weights
from reweigh.dask.partitions import AlignedInputs, is_lazy, partitions_of, shuffles_of
from reweigh.dask.supervisor import ClusterError, connected, single_attempt
from reweigh.dask.worker import Job, pack, unpack
from reweigh.estimators import classifier, regressor
from reweigh.estimators.adaboost import BaseAdaBoost
from reweigh.estimators.methods import BaseClassifier, BaseRegressor
from reweigh.runtime.collective import LOCAL
from reweigh.tables import column_names
from reweigh.tables.checks import check_given, check_paired, check_width
from reweigh.training.options import Options
from reweigh.training.progress import Callback
from reweigh.training.scorer import needs_scorer
from reweigh.training.targets import numbers
from reweigh.training.weights import check_weights

_TRAINING = ("X", "y", "sample_weight", "groups", "times")  # in the order of a Piece's fields
_VALIDATION = ("X_val", "y_val", "sample_weight_val")


def _lazy(method: Callable[..., Any]) -> Any:
    """Extend a plain estimator's method, so that it makes a Dask array of a Dask collection."""

    @wraps(method)
    def apply(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_lazy(X):
            return method(self, X, *arguments, **options)
        check_is_fitted(self)
        return _predict_lazily(self.to_local(), lambda *own: method(*own, *arguments, **options), X)

    return apply


class OnCluster(BaseAdaBoost):
    """Mixin that takes Dask collections, and leaves any other input to the plain estimator."""

    _plain: ClassVar[type]
    client: Client | None = None

    @wraps(BaseAdaBoost.fit)
    def fit(self, *arguments: Any, **keywords: Any) -> Self:
        given = signature(super().fit).bind(*arguments, **keywords).arguments
        if not any(map(is_lazy, given.values())):
            return super().fit(**given)
        training = {name: given.get(name) for name in _TRAINING}
        validation = {name: given.get(name) for name in _VALIDATION}
        check_paired(*validation.values())
        params = self._check_params()
        _check_shardable(options := Options.of(params), given.get("callback"))
        check_given(training["y"])
        validation = {} if validation["X_val"] is None else validation
        earlier = self._earlier(options)
        with connected(self.client) as client:
            job = Job(self._for_workers(options), pack(earlier) if earlier else None)
            driver = Driver(client, job, training, validation, given.get("monitor"))
            try:
                fitted, traffic = driver.finish()
            except ClusterError as error:
                if driver.checkpoint is None:
                    raise
                self._finish(unpack(driver.checkpoint), params)
                error.add_note(f"The estimator keeps the {self.n_estimators_} round(s) so far.")
                raise
        self._finish(unpack(fitted), params).traffic_ = traffic
        return self

    contributions = _lazy(BaseAdaBoost.contributions)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy, or a regressor's R². Only sums leave the workers."""
        if not any(map(is_lazy, (X, y, sample_weight))):
            return super().score(X, y, sample_weight)
        check_is_fitted(self)
        node = _as_graph_node(self.to_local(), X)
        with connected(self.client) as client, single_attempt(client) as supervisor:
            inputs = AlignedInputs(supervisor, {"X": X, "y": y, "sample_weight": sample_weight})
            models = supervisor.hold([client.compute(node)]) * len(inputs.spans)
            tasks = client.map(_sums, models, *inputs.pieces(inputs.spans), pure=False)
            supervisor.release(but=supervisor.hold(tasks))
            weights, misses, means, spreads = np.array(supervisor.gather(tasks), float).T
        check_weights(weights, weights)
        if not is_regressor(self):
            return float((weights - misses).sum() / weights.sum())
        means -= means[weights.argmax()]  # so that a constant y has a spread of exactly 0
        spread = spreads.sum() + weights @ (means - np.average(means, weights=weights)) ** 2
        return float(1 - misses.sum() / spread if spread else misses.sum() == 0)

    def to_local(self) -> Any:
        """Give the plain estimator with the same parameters and model, which needs no Dask."""
        plain: Any = object.__new__(self._plain)
        plain.__dict__ = {k: v for k, v in vars(self).items() if k not in ("client", "traffic_")}
        if self.__sklearn_is_fitted__():
            plain.notes_ = copy(self.notes_)
        return plain

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "client"}

    def __sklearn_clone__(self) -> Self:
        other = super().__sklearn_clone__()
        if self.client is not None:
            other.client = self.client
        return other

    def _finish(self, fitted: Any, params: dict[str, Any]) -> Self:
        self.__dict__.pop("traffic_", None)
        return super()._finish(fitted, params)

    def _prepare(self, X: Any) -> Any:
        if is_lazy(X):  # which would be gathered here, whatever its size
            raise TypeError("This method takes no Dask collection. Compute some of its rows first.")
        return super()._prepare(X)

    def _for_workers(self, options: Options) -> Options:
        """Give options under which all the workers draw the same random numbers."""
        if isinstance(self.random_state, Integral):
            return options
        random = check_random_state(self.random_state)
        shared = replace(options, random_state=deepcopy(random))
        random.randint(2**31 - 1, size=self.n_estimators)  # so that the next fit draws others
        return shared


def _check_shardable(options: Options, callback: Callback | None) -> None:
    if callback:
        raise ValueError(
            "callback cannot stop the workers of a cluster at the round that it sees. Use monitor "
            "to follow the fit, and n_iter_no_change to stop it."
        )
    if needs_scorer(options.scoring):
        raise ValueError(
            f"scoring={options.scoring!r} needs all the validation rows on one machine. On a "
            "cluster, use 'loss' or 'accuracy'."
        )
    if options.resample:
        raise ValueError(
            f"resample={options.resample!r} draws from all the rows at once, so it cannot run on "
            "a cluster. Leave it out; for rare classes, use class_weight='balanced'."
        )
    if options.tree is None:
        raise ValueError(
            f"estimator={options.estimator!r} needs all the rows on one machine. On a cluster, "
            "use reweigh's own trees: leave estimator out, and set max_depth."
        )


class AdaBoostClassifier(OnCluster, classifier.AdaBoostClassifier):
    """`reweigh.AdaBoostClassifier` for Dask arrays and data frames, with the same parameters.

    `fit` runs on the workers if any of its inputs is a Dask collection, and matches their rows by
    position. If the cluster cannot go on it raises `ClusterError`, and keeps the rounds so far.
    The predictions, contributions and reasons of a Dask collection are a lazy Dask array.

    Attributes
    ----------
    client : Client or None
        Set it to name a cluster; by default the current client is used. It is never pickled.
    traffic_ : dict
        The "attempts" that the fit took and, of the last, its "workers", their "merges" and
        the "bytes" that the busiest one sent, also as "merges_per_round" and "bytes_per_round".
    """

    _plain = classifier.AdaBoostClassifier
    predict = _lazy(BaseClassifier.predict)
    decision_function = _lazy(BaseClassifier.decision_function)
    predict_proba = _lazy(BaseClassifier.predict_proba)
    predict_log_proba = _lazy(BaseClassifier.predict_log_proba)
    reasons = _lazy(BaseClassifier.reasons)


class AdaBoostRegressor(OnCluster, regressor.AdaBoostRegressor):
    """`reweigh.AdaBoostRegressor` for Dask arrays and data frames, with the same parameters.

    It works like `reweigh.dask.AdaBoostClassifier`, and has its `client` and `traffic_`.
    """

    _plain = regressor.AdaBoostRegressor
    predict = _lazy(BaseRegressor.predict)


def _predict_lazily(model: Any, call: Callable[[Any, Any], Any], X: Any) -> da.Array:
    """Give the Dask array that `call(model, rows)` makes of each partition."""
    if hasattr(X, "optimize") and shuffles_of(X):
        X = X.optimize()  # so that the rows come in the order that X.compute() gives
    parts = partitions_of(X, "X")
    # A result of no rows. This raises at once if the model cannot give any.
    blank = call(_with_names(model, None), np.full((1, model.n_features_in_), np.nan))[:0]
    node = _as_graph_node(model, X)
    task = dask.delayed(lambda model, rows: call(model, rows) if _num_samples(rows) else blank)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    shapes = [(length, *blank.shape[1:]) for length in lengths]
    results = zip((task(node, part) for part in parts), shapes, strict=True)
    return da.concatenate([da.from_delayed(result, shape, meta=blank) for result, shape in results])


def _with_names(model: Any, names: tuple[str, ...] | None) -> Any:
    """Copy an estimator, so that it takes a table with these names without a warning."""
    other = copy(model)
    if names is None or len(names) == model.n_features_in_:
        other._change_schema(names=names)
    return other


def _as_graph_node(model: Any, X: Any) -> Delayed:
    """Check X's columns here, once, and make the model one node of a graph."""
    if is_lazy(X):
        model._check_names(X._meta)
        if not np.isnan(width := X.shape[1]):
            check_width(width, model.n_features_in_, type(model).__name__)
        model = _with_names(model, column_names(X._meta))
    if model.n_jobs is None:
        model.n_jobs = 1  # Dask runs a task on each of a worker's threads
    return dask.delayed(model, name=f"reweigh-model-{uuid.uuid4().hex}", traverse=False)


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
    target = numbers(y, len(predicted))
    truth, mean = target.values, target.mean(given, LOCAL)
    return total, given @ (truth - predicted) ** 2, mean, given @ (truth - mean) ** 2
