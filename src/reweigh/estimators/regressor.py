"""AdaBoost for regression."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

from sklearn.utils._param_validation import Interval, StrOptions

from reweigh.estimators.adaboost import BaseAdaBoost
from reweigh.estimators.methods import BaseRegressor
from reweigh.model.algorithms import FOR_NUMBERS, LOSSES


@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoostRegressor(BaseRegressor, BaseAdaBoost):
    """AdaBoost.R2, or boosting on residuals, over trees with exact splits or over any regressor.

    Parameters
    ----------
    algorithm : {"r2", "residual"}
        "r2" reweights rows by their error and predicts the learners' weighted median, over the
        first rounds that give the least squared error on the training rows. Later rounds stay,
        with weight 0. "residual" fits each learner to what the others leave, and adds them up.
    loss : str, default="linear"
        For "r2": "linear", "square" or "exponential", which turn a row's error, relative to the
        largest, into its loss. For "residual": "squared_error", which the default also means there,
        "absolute_error", "huber", "quantile", or the deviances "poisson", "tweedie" and "gamma".
    quantile : float, default=0.5
        The share of the targets that `loss="quantile"` puts below the prediction.
    power : float, default=1.5
        For `loss="tweedie"`: the power of the mean by which the variance grows, from 1 to 2.
    trim : bool or "cap", default=False
        For targets far beyond all the others, which a warning then names. True leaves them out.
        "cap" caps them and spreads their excess over all rows, unless the loss is a robust one.
    average_with : list of dict, optional
        As for `AdaBoostClassifier`, with "residual".
    max_depth : int, None or "auto"
        "auto" is 3, or no limit when `max_leaf_nodes` is set. None is no limit.
    criterion : {"auto", "squared_error"}
    resample : bool, default=False
        Whether to draw rows by weight each round, as scikit-learn does. A learner that takes no
        weights is always boosted that way.
    estimator, n_estimators, learning_rate, random_state, max_leaf_nodes, min_samples_leaf
        As for `AdaBoostClassifier`.
    min_weight_fraction_leaf, max_features, max_bins, level_penalty, categorical_features
        As for `AdaBoostClassifier`.
    monotonic_cst : array-like of shape (n_columns,), or dict by column name, optional
        As a column rises, the prediction never falls (1), never rises (-1), or is free (0).
    n_iter_no_change, validation_fraction, scoring
        As for `AdaBoostClassifier`; "loss" is the root mean squared error, or the other `loss`.
    text_features, warm_start, n_jobs, verbose
        As for `AdaBoostClassifier`, whose attributes it also has, but for those about classes.

    Examples
    --------
    >>> from reweigh import AdaBoostRegressor
    >>> AdaBoostRegressor().fit([[0], [1], [2]], [10, 20, 40]).predict([[2]])
    array([40.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseAdaBoost._parameter_constraints,
        "loss": [StrOptions({"linear", *LOSSES})],
        "quantile": [Interval(Real, 0, 1, closed="neither")],
        "power": [Interval(Real, 1, 2, closed="both")],
        "criterion": [StrOptions({"auto", "squared_error"})],
        "resample": ["boolean"],
        "trim": ["boolean", StrOptions({"cap"})],
    }
    _algorithms = FOR_NUMBERS

    algorithm: str = "r2"
    loss: str = "linear"
    quantile: float = 0.5
    power: float = 1.5
    trim: bool | str = False
