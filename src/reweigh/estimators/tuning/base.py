"""What the CV estimators share: a search, a final fit, and becoming the model of that fit."""

import os
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from reweigh.estimators.adaboost import BaseAdaBoost
from reweigh.estimators.base import BaseBoosting
from reweigh.estimators.tuning.candidates import SEARCHED
from reweigh.estimators.tuning.intervals import add_intervals
from reweigh.estimators.tuning.scoring import with_link
from reweigh.estimators.tuning.search import Choice, Search
from reweigh.learners.protocol import draw_seed
from reweigh.training.finishing.calibrate import may_drop_intercept, without_idle_intercept
from reweigh.training.progress import Monitor

_NOT_PASSED_ON = {"max_estimators", "cv", "scoring", "verbose", "trim", *SEARCHED}


class BaseCV(BaseBoosting):
    """Races candidates over folds, and refits the winner on all the rows."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "max_estimators": BaseAdaBoost._parameter_constraints["n_estimators"],
        "cv": ["cv_object"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _booster: ClassVar[Any]
    random_state: Any

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        monitor: Monitor | None = None,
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
            Called as the work goes on, with the rounds played and the rounds expected so far.

        Returns
        -------
        self
        """
        params = self._check_params()
        shared = {name: value for name, value in params.items() if name not in _NOT_PASSED_ON}
        template = self._booster(**shared).set_params(random_state=self._seed())
        search = Search(template, params, X, y, sample_weight, groups, monitor)
        choice: Choice | None = search.run()
        while choice:
            chosen, booster = choice, self._refit(search, choice, y)
            choice = search.reconsider(choice, booster)
        if chosen.point and booster._fitted.model.task == "regression":
            rows, truth, scores, weight = search.held_out(chosen)
            add_intervals(booster, X, rows, truth, scores[:, 0], weight)
        self._adopt(booster._fitted)
        self._fitted_params, self.notes_ = booster._fitted_params, dict[str, Any]()
        self.cv_results_, self.best_index_ = search.results(), chosen.index
        self.best_params_ = chosen.params
        self.best_score_ = chosen.point.score if chosen.point else np.nan
        return self

    @cached_property
    def best_estimator_(self) -> Any:
        """The same model as a plain booster."""
        return self._as_booster()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `best_estimator_`, with `notes_`, to a JSON file that `reweigh.load` reads.

        Parameters
        ----------
        path : str or path-like
        """
        self._as_booster().save(path)

    def _as_booster(self) -> Any:
        fitted, booster = self._fitted, self._booster(**self._fitted_params)
        booster._adopt(fitted)
        booster._fitted_params, booster.notes_ = self._fitted_params, self.notes_
        return booster

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        return draw_seed(check_random_state(self.random_state))

    def _refit(self, search: Search, choice: Choice, y: Any) -> Any:
        """Fit on all the rows. The folds give the probabilities' link, at no further cost."""
        booster = search.booster(choice.params)
        calibration = getattr(booster, "calibration", None)
        if calibration not in ("auto", "cv") or choice.point is None:
            return booster._fit_encoded(search.data, y, search.final_monitor())
        booster.set_params(calibration="train")
        booster._fit_encoded(search.data, y, search.final_monitor())
        booster._fitted_params["calibration"] = calibration
        fitted = booster._fitted
        model = with_link(fitted.model, choice.point.link, sum(fitted.model.alphas))
        if may_drop_intercept(fitted._replace(model=model)):
            *_, scores, weight = search.held_out(choice)
            model = without_idle_intercept(model, scores, weight)
        booster._adopt(fitted._replace(model=model))
        return booster
