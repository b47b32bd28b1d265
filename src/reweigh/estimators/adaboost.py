"""What `AdaBoostClassifier` and `AdaBoostRegressor` share: parameters, `fit`, warm starts."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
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
from reweigh.training.data import read_data
from reweigh.training.drift import with_summary
from reweigh.training.fit import fit_model
from reweigh.training.fitted import FittedModel
from reweigh.training.options import PARTNER_OPTIONS, Options, Parameters
from reweigh.training.progress import Callback, Monitor, Progress
from reweigh.training.session import start_fit
from reweigh.training.validation import read_validation

COUNT = Interval(Integral, 1, None, closed="left")
_FRACTION = Interval(RealNotInt, 0, 1, closed="neither")


class BaseAdaBoost(BaseBoosting, Parameters):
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
        "level_penalty": [Interval(Real, 0, None, closed="left")],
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
    # Where metadata is routed, these may be meant for a splitter alone.
    __metadata_request__fit: ClassVar = {"groups": False, "times": False}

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
        groups: Any = None,
        times: Any = None,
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
        groups : array-like of shape (n_rows,), optional
            Where early stopping or calibration holds rows out, those of one group stay together.
        times : array-like of shape (n_rows,), optional
            Dates or numbers, of which the latest are held out. By default, a column of dates by
            which the rows are sorted. One time for all the rows holds them out at random.
        X_val, y_val : optional
            Rows on which the best number of rounds is chosen, in place of `validation_fraction`.
        sample_weight_val : array-like, optional
            The weights of those rows. `class_weight` multiplies them too.
        monitor : callable, optional
            Called after each round with the rounds fitted and the rounds expected. The refits
            that calibration may add are not rounds.
        callback : callable, optional
            Called after each round with its number and its validation loss, which is None without
            validation rows. Boosting stops if it returns True.

        Returns
        -------
        self
        """
        params = self._check_params()
        options = Options.of(params)
        earlier = self._earlier(options)
        data = read_data(options, X, y, sample_weight, earlier)
        data = data.with_keys(groups, times, options.seed)
        validation = read_validation(data, X_val, y_val, sample_weight_val)
        session = start_fit(options, data, validation, earlier)
        fitted = fit_model(session, Progress(monitor, options.verbose, callback), earlier)
        self._finish(fitted, params)
        self._state = with_summary(self._fitted, fitted, session.data, session.folds)
        return self

    def _check_params(self) -> dict[str, Any]:
        params = super()._check_params()
        if (options := Options.of(params)).algorithm not in self._algorithms:
            raise InvalidParameterError(
                f"The 'algorithm' parameter of {type(self).__name__} must be one of "
                f"{', '.join(map(repr, self._algorithms))}. Got {params['algorithm']!r} instead."
            )
        for partner in options.partners:
            own = {name: getattr(partner, name) for name in PARTNER_OPTIONS}
            validate_parameter_constraints(self._parameter_constraints, own, "average_with")
        if options.resample == "balanced" and options.traits.answer == "numbers":
            raise ValueError(
                f"algorithm={params['algorithm']!r} does not fit its learners to classes, so it "
                "cannot draw them with resample='balanced'. Use class_weight='balanced'."
            )
        _ = options.tree  # which refuses options that clash
        return params

    def _earlier(self, options: Options) -> FittedModel | None:
        """Give the fit that a warm start continues."""
        has_rounds = self.__sklearn_is_fitted__() and any(self._fitted.model.alphas)
        if not (self.warm_start and has_rounds):
            return None
        if self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {self.n_estimators_} "
                "rounds already fitted when warm_start=True."
            )
        before = self._fitted_options
        same_learner = (self._fitted.ensemble.forest is None) == (options.tree is None)
        if options.algorithm != before.algorithm or not same_learner:
            raise ValueError("warm_start=True cannot change the algorithm or the kind of learner.")
        fixed = {
            "categorical_features": (options.categorical_features, before.categorical_features),
            "text_features": (options.text_features, before.text_features),
            "monotonic_cst": (options.constraint, before.constraint) if options.tree else (0, 0),
        }
        for name, (now, then) in fixed.items():
            if not np.array_equal(np.array(now, object), np.array(then, object)):
                raise ValueError(f"warm_start=True cannot change {name}.")
        return None if self._fitted.model.traits.has_goal else self._fitted
