"""AdaBoost that chooses its own rounds and options, by cross-validation."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import get_scorer_names
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from reweigh.estimators.adaboost import BaseAdaBoost
from reweigh.estimators.base import BaseBoosting
from reweigh.estimators.classifier import AdaBoostClassifier
from reweigh.estimators.methods import BaseClassifier, BaseRegressor
from reweigh.estimators.regressor import AdaBoostRegressor
from reweigh.estimators.tuning.budget import Budget
from reweigh.estimators.tuning.candidates import SEARCHED, Settings, given_settings
from reweigh.estimators.tuning.intervals import add_intervals
from reweigh.estimators.tuning.search import Search
from reweigh.learners.protocol import draw_seed
from reweigh.model.algorithms import ALGORITHMS
from reweigh.training.data import TreeData, read_data
from reweigh.training.drift import with_summary
from reweigh.training.options import Options
from reweigh.training.progress import Monitor
from reweigh.training.terms import without_unused_terms

_NOT_PASSED_ON = {"max_estimators", "cv", "scoring", "time_limit", "verbose", *SEARCHED}


@dataclass(init=False, eq=False, repr=False)
class BaseCV(BaseBoosting):
    """Races candidates over folds, and refits the winner on all the rows."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "max_estimators": BaseAdaBoost._parameter_constraints["n_estimators"],
        "cv": ["cv_object"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "time_limit": [Interval(Real, 0, None, closed="right"), Budget, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _booster: ClassVar[Any]
    __metadata_request__fit: ClassVar = {"times": False}

    estimator: Any = None
    _: KW_ONLY
    algorithm: Any = "auto"
    max_depth: Any = "auto"
    learning_rate: Any = "auto"
    max_estimators: int = 1000
    cv: Any = None
    scoring: Any = None
    time_limit: Any = None
    max_leaf_nodes: Any = "auto"
    min_samples_leaf: Any = "auto"
    min_weight_fraction_leaf: Any = "auto"
    max_features: Any = "auto"
    max_bins: Any = "auto"
    level_penalty: Any = "auto"
    criterion: str = "auto"
    resample: bool | str = False
    categorical_features: Any = "from_dtype"
    text_features: Any = "auto"
    monotonic_cst: Any = None
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        monitor: Monitor | None = None,
        *,
        times: Any = None,
    ) -> Self:
        """Choose the options and the rounds by cross-validation, then fit on all the rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
            For a classifier, also 0 and 1 of shape (n_rows, n_labels).
        sample_weight : array-like of shape (n_rows,), optional
            Weighs the rows both in fitting and in scoring.
        groups : array-like of shape (n_rows,), optional
            Rows of one group are held out together. A splitter given as `cv` is passed them.
        monitor : callable, optional
            Called as the work goes on, with the rounds fitted and an estimate of all the rounds.
        times : array-like of shape (n_rows,), optional
            Dates or numbers, of which the latest are held out. By default, a column of dates by
            which the rows are sorted.

        Returns
        -------
        self
        """
        params = self._check_params()
        budget = limit if isinstance(limit := params["time_limit"], Budget) else Budget(limit)
        budget.monitor = monitor
        shared = {name: value for name, value in params.items() if name not in _NOT_PASSED_ON}
        shared = self._booster().get_params(deep=False) | shared | {"random_state": self._seed()}
        if shared.get("trim") == "auto":
            shared["trim"] = "cap"  # unless the search finds that X predicts the outliers

        def options(settings: Settings) -> Options:
            return Options.of(self._booster(**shared | settings)._check_params())

        given = self._given(params)
        if len({options(each).tree is None for each in given}) > 1:
            raise ValueError("The algorithms listed need different kinds of estimator.")
        first, is_open = options(given[0]), "algorithm" not in given[0]
        data = read_data(first, X, y, sample_weight, multilabel=is_open)
        data = data.with_keys(groups, times, first.seed)
        search = Search(options, given, data, params, groups, budget)
        chosen, session, fitted = search.run()
        self._adopt(without_unused_terms(fitted))  # intervals may need any of the levels
        if chosen.point and data.target.task == "regression":
            rows, scores, weight = search.held_out(chosen)
            X = self._encode(X)[rows] if fitted.predictor else None
            keys = {"groups": data.groups, "times": session.data.times}
            kept: Any = {name: each[rows] for name, each in keys.items() if each is not None}
            held = TreeData(self.schema_, X, data.target[rows], weight, **kept)
            add_intervals(self, held, scores[:, 0], budget)
        self._finish(self._fitted, shared | chosen.params)
        self._state = with_summary(self._fitted, fitted, session.data, session.folds)
        budget.report(budget.done + 1, 0.0)
        self.cv_results_, self.best_index_ = search.results(), chosen.index
        self.best_params_ = chosen.params
        self.best_score_ = chosen.point.score if chosen.point else np.nan
        return self

    @cached_property
    def best_estimator_(self) -> Any:
        """The same model as a plain booster."""
        return self._as_booster()

    def _as_booster(self) -> Any:
        fitted, booster = self._fitted, self._booster(**self._fitted_params)
        booster._adopt(fitted)
        booster._fitted_params, booster.notes_ = self._fitted_params, self.notes_
        return booster

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        return draw_seed(check_random_state(self.random_state))

    def _given(self, params: dict[str, Any]) -> list[Settings]:
        given, learner = given_settings(params), params["estimator"]
        if learner is None or is_regressor(self):
            return given
        fits_numbers = hasattr(learner, "__sklearn_tags__") and is_regressor(learner)
        return [{"algorithm": "logit" if fits_numbers else "samme"} | each for each in given]


@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoostClassifierCV(BaseClassifier, BaseCV):
    """`AdaBoostClassifier`, with its rounds, algorithm, trees and learning rate chosen for you.

    Each candidate is boosted once on each fold and scored as it goes. The best, or an average of
    the best, is refitted on all the rows. This object then has that booster's methods and
    attributes.

    Parameters
    ----------
    estimator : estimator, optional
        The weak learner; by default our own tree.
    algorithm, max_depth, learning_rate : "auto", a value, or a list of values
        A value fixes the option, a list is searched, and "auto" takes it from a short built-in
        list. The values are those of `AdaBoostClassifier`.
    max_estimators : int, default=1000
        The most rounds to try.
    cv : int, splitter or iterable of splits, optional
        By default five stratified folds, of which fewer are used as the rows grow.
    scoring : str or callable, optional
        A scikit-learn scorer. By default accuracy is reported, and the Brier score chooses.
    time_limit : float, optional
        Seconds, once the engine is compiled. The search and the final fit end early to keep to it.
    max_leaf_nodes, min_samples_leaf, min_weight_fraction_leaf, max_features, max_bins
        "auto", a value, or a list. Once a tree size is given, "auto" is the booster's default.
    level_penalty : "auto", float or list
    criterion, resample, class_weight, error_goal, categorical_features, text_features, n_jobs
        As for `AdaBoostClassifier`.
    monotonic_cst : array-like or dict, optional
        As for `AdaBoostClassifier`. It holds for every candidate.
    calibration : {"auto", "train", "cv"} or None
        "auto" and "cv" fit the scale of the probabilities to the folds' held-out rows.
    random_state : int, RandomState or None
        Seeds the folds and the trees. None is 0, so that a fit can be repeated.
    verbose : int, default=0
        1 prints each candidate's result.

    Attributes
    ----------
    best_params_ : dict
        The options chosen, with `n_estimators`.
    best_score_ : float
        Their mean score over the folds; NaN if there were too few rows or classes to hold any out.
    best_index_ : int
        Their place in `cv_results_`.
    best_estimator_ : AdaBoostClassifier
    cv_results_ : dict of lists, with an item for each candidate
        "params" has its options, and "n_estimators" the rounds at which it was scored. For those
        rounds, "mean_test_score" is its curve, "split_test_scores" has a row for each fold, and
        "test_loss" is the Brier score. A candidate that fell behind has a shorter curve.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from reweigh import AdaBoostClassifierCV
    >>> X, y = load_iris(return_X_y=True)
    >>> AdaBoostClassifierCV().fit(X, y).predict(X[[0, 149]])
    array([0, 2])
    """

    _booster = AdaBoostClassifier

    calibration: str | None = "auto"
    class_weight: Any = None
    error_goal: float | str = "auto"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        name = str(self.algorithm).lower()
        may_take_labels = name == "auto" or (name in ALGORITHMS and ALGORITHMS[name].multilabel)
        tags.classifier_tags.multi_label = self.estimator is None and may_take_labels
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoostRegressorCV(BaseRegressor, BaseCV):
    """`AdaBoostRegressor`, with its rounds, algorithm, trees and learning rate chosen for you.

    Parameters and attributes are those of `AdaBoostClassifierCV`, but for those about classes.
    By default R² is reported, and the `loss` chooses. `trim="auto"` is "cap", unless X tells
    which rows are outliers. The held-out rows also give `predict_interval`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from reweigh import AdaBoostRegressorCV
    >>> X, y = make_friedman1(400, random_state=0)
    >>> AdaBoostRegressorCV().fit(X, y).best_score_ > 0.8
    True
    """

    _booster = AdaBoostRegressor

    loss: str = "linear"
    quantile: float = 0.5
    power: float = 1.5
    trim: bool | str = "auto"
