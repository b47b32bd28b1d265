"""What `AdaBoostClassifier` and `AdaBoostRegressor` share: parameters, `fit`, warm starts."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    InvalidParameterError,
    RealNotInt,
    StrOptions,
    validate_parameter_constraints,
)

from reweigh.estimators.base import BaseBoosting
from reweigh.model.model import MAX_ROUNDS
from reweigh.training.averaging import partners
from reweigh.training.data import TrainingData, read_data
from reweigh.training.fit import fit_model
from reweigh.training.fitted import FittedModel
from reweigh.training.monotone import given_constraint
from reweigh.training.progress import Callback, Monitor, Progress
from reweigh.training.session import FitSession
from reweigh.training.targets import read_target
from reweigh.training.tree_options import tree_params
from reweigh.training.trimming.terms import without_unused_terms
from reweigh.training.trimming.trim import trimmed
from reweigh.training.validation.rows import read_validation

COUNT = Interval(Integral, 1, None, closed="left")
_FRACTION = Interval(RealNotInt, 0, 1, closed="neither")


class BaseAdaBoost(BaseBoosting):
    """A booster over our trees, or over any estimator."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "n_estimators": [Interval(Integral, 1, MAX_ROUNDS, closed="both")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "random_state": ["random_state"],
        "algorithm": [str],
        "max_depth": [COUNT, StrOptions({"auto"}), None],
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
        "min_samples_leaf": [COUNT, _FRACTION],
        "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
        "max_features": [
            COUNT,
            Interval(RealNotInt, 0, 1, closed="right"),
            StrOptions({"sqrt", "log2"}),
            None,
        ],
        "max_bins": [Interval(Integral, 2, 65535, closed="both"), None],
        "average_with": [list, None],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "monotonic_cst": ["array-like", dict, None],
        "text_features": ["array-like", StrOptions({"auto"}), None],
        "n_iter_no_change": [COUNT, None],
        "validation_fraction": [_FRACTION, None],
        "scoring": [str, callable, None],
        "warm_start": ["boolean"],
        "n_jobs": [COUNT, Interval(Integral, None, -1, closed="right"), None],
        "verbose": ["verbose"],
    }
    _algorithms: ClassVar[tuple[str, ...]]
    algorithm: str
    n_estimators: int
    warm_start: bool

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if "base_estimator" in keywords and "base_estimator" not in cls._get_param_names():
            raise TypeError(f"{cls.__name__}'s base_estimator is now called estimator.")
        return super().__new__(cls)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        monitor: Monitor | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Boost weak learners on a table and its labels or numbers.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
            For `algorithm="mh"`, also 0 and 1 of shape (n_rows, n_labels).
        sample_weight : array-like of shape (n_rows,), optional
        X_val, y_val : optional
            Rows on which the best number of rounds is chosen, in place of `validation_fraction`.
        sample_weight_val : array-like, optional
            The weights of those rows. `class_weight` multiplies them too.
        monitor : callable, optional
            Called after each round with the rounds played and the rounds expected. The refits
            that calibration may add are not rounds.
        callback : callable, optional
            Called after each round with its number and its validation loss, which is None if no
            rows are watched. Boosting stops if it returns True.

        Returns
        -------
        self
        """
        params = self._check_params()
        earlier = self._earlier(params)
        data = read_data(params, X, sample_weight, earlier)
        target = read_target(y, data.n_rows, self.algorithm)
        validation = read_validation(data, target, X_val, y_val, sample_weight_val)
        data, target, validation = trimmed(params, data, target, validation, earlier)
        progress = Progress(monitor, self.verbose, callback)
        session = FitSession(params, data, target, validation, progress)
        return self._finish(fit_model(session, earlier), params)

    def _fit_encoded(self, data: TrainingData, y: Any, monitor: Monitor | None) -> Self:
        """Fit to a table that a search has already read, which for text takes a while."""
        params = self._check_params()
        rows = trimmed(params, data, read_target(y, data.n_rows, self.algorithm))
        session = FitSession(params, *rows, Progress(monitor, self.verbose))
        return self._finish(fit_model(session), params)

    def _check_params(self) -> dict[str, Any]:
        params = super()._check_params()
        if self.algorithm.lower() not in self._algorithms:
            raise InvalidParameterError(
                f"The 'algorithm' parameter of {type(self).__name__} must be one of "
                f"{', '.join(map(repr, self._algorithms))}. Got {self.algorithm!r} instead."
            )
        for options in partners(params):
            validate_parameter_constraints(self._parameter_constraints, options, "average_with")
        tree_params(params)
        return params

    def _earlier(self, params: dict[str, Any]) -> FittedModel | None:
        """Give the fit that a warm start continues."""
        if not (
            self.warm_start and self.__sklearn_is_fitted__() and any(self._fitted.model.alphas)
        ):
            return None
        if self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {self.n_estimators_} "
                "rounds already fitted when warm_start=True."
            )
        same_learner = (self._fitted.ensemble.forest is None) == (tree_params(params) is None)
        if self.algorithm.lower() != self._fitted_params["algorithm"].lower() or not same_learner:
            raise ValueError("warm_start=True cannot change the algorithm or the kind of learner.")
        for name in ("categorical_features", "text_features"):
            named, before = params[name], self._fitted_params.get(name, params[name])
            if not np.array_equal(np.array(named, object), np.array(before, object)):
                raise ValueError(f"warm_start=True cannot change {name}.")
        now, then = (np.array(given_constraint(p), object) for p in (params, self._fitted_params))
        if self._fitted.predictor and not np.array_equal(now, then):
            raise ValueError("warm_start=True cannot change monotonic_cst.")
        return None if self._fitted.model.traits.has_goal else self._fitted

    def _finish(self, fitted: FittedModel, params: dict[str, Any]) -> Self:
        self._adopt(without_unused_terms(fitted))
        self._fitted_params = params | {"estimator": clone(params["estimator"], safe=False)}
        self.notes_: dict[str, Any] = {}
        return self
