"""What the CV estimators share: a search, a final fit, and becoming the model of that fit."""

from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import structs
from sklearn.base import is_regressor
from sklearn.metrics import get_scorer_names
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from reweigh.estimators.adaboost import BaseAdaBoost
from reweigh.estimators.base import BaseBoosting
from reweigh.estimators.tuning.budget import AFTER_ROUNDS, Budget
from reweigh.estimators.tuning.candidates import SEARCHED, Settings, given_settings
from reweigh.estimators.tuning.intervals import add_intervals
from reweigh.estimators.tuning.scoring import with_link
from reweigh.estimators.tuning.search import Choice, Search
from reweigh.learners.protocol import draw_seed
from reweigh.training.calibration import may_drop_intercept, without_idle_intercept
from reweigh.training.data import TrainingData, TreeData, read_data
from reweigh.training.drift import with_summary
from reweigh.training.fit import fit_model
from reweigh.training.fitted import FittedModel
from reweigh.training.options import Options
from reweigh.training.progress import Monitor, Progress
from reweigh.training.session import FitSession, start_fit
from reweigh.training.terms import without_unused_terms

_NOT_PASSED_ON = {"max_estimators", "cv", "scoring", "time_limit", "verbose", *SEARCHED}
_REFITS = 0.5  # the time that calibration's refits take, as a share of the rounds'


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
    random_state: Any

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
        choice: Choice | None = search.run()
        while choice:
            chosen, session, fitted = _refit(options(choice.params), data, search, choice, budget)
            choice = search.reconsider(chosen, fitted.model)
        self._adopt(without_unused_terms(fitted))  # intervals may need any of the levels
        if chosen.point and data.target.task == "regression":
            rows, scores, weight = search.held_out(chosen)
            X = self._encode(X)[rows] if fitted.predictor else None
            keys = {"groups": data.groups, "times": data.with_sorted_date_as_time().times}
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


def _refit(
    options: Options, data: TrainingData, search: Search, choice: Choice, budget: Budget
) -> tuple[Choice, FitSession, FittedModel]:
    """Fit on all the rows, for as many of the choice's rounds as there is time."""
    traits, point, least = options.traits, choice.point, options.fewest_rounds

    def is_late(n_rounds: int, _: object) -> bool:
        last_steps = (AFTER_ROUNDS + _REFITS * may_refit) * (budget.spent - began)
        return budget.left < last_steps and least <= n_rounds < options.n_estimators

    monitor, began = budget.final_monitor(), budget.spent
    may_stop = (monitor or budget.seconds < np.inf) and not traits.has_goal
    # The folds give the probabilities' link at no cost, unless more rounds would change it.
    # Scores that are log-odds can then keep their own. The others need refits.
    may_refit = bool(point) and options.calibration in ("auto", "cv") and not traits.regression
    stretch = search.stretch if traits.can_average else 1
    has_link = may_refit and point and options.n_estimators <= round(point.n_rounds * stretch)
    if may_refit and (has_link or traits.can_average):
        options = replace(options, calibration=None if traits.can_average else "train")
        may_refit = False
    progress = Progress(monitor, callback=is_late if may_stop else None)
    fitted = fit_model(session := start_fit(options, data), progress)
    model, n_rounds = fitted.model, len(fitted.model.alphas)
    if model.stop_reason == "callback":
        model = structs.replace(model, stop_reason="n_estimators", planned_rounds=n_rounds)
        choice = choice._replace(params=choice.params | {"n_estimators": n_rounds})
    if has_link and point:
        model = with_link(model, point.link, sum(model.alphas[: point.n_rounds]))
        if may_drop_intercept(fitted._replace(model=model)):
            model = without_idle_intercept(model, *search.held_out(choice)[1:])
    return choice, session, fitted._replace(model=model)
