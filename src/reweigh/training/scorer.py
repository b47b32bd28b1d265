"""Applying a scikit-learn scorer to a model that is still being fitted."""

import inspect
import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from reweigh.model import outputs
from reweigh.model.model import Model
from reweigh.training.progress import warn
from reweigh.training.targets import Target


def needs_scorer(scoring: Any) -> bool:
    """Say whether a value of `scoring` is left to scikit-learn, which needs all the rows."""
    return scoring not in ("loss", "accuracy", None)


class StageScorer:
    """A scorer's name or a function `(model, X, y)`, bound to some rows.

    Only a user's own function can look at `X`, and it expects the rows as they were given.
    """

    def __init__(self, scoring: Any, X: Any, target: Target, weight: np.ndarray | None) -> None:
        from sklearn.metrics import get_scorer, log_loss, make_scorer  # slow to import

        self._scorer, self._X = get_scorer(scoring), X
        if scoring == "neg_log_loss" and target.task == "classification":  # a class may be absent
            options = {"response_method": "predict_proba", "labels": target.classes}
            self._scorer = make_scorer(log_loss, greater_is_better=False, **options)
        self._y = target.values if target.labels is None else target.classes[target.labels]
        self._weighted = {} if weight is None or (weight == 1).all() else {"sample_weight": weight}
        if self._weighted and not _takes_weights(self._scorer):
            warn("The scoring function has no sample_weight argument, so it ignores weights.")
            self._weighted = {}

    def __call__(self, model: Model, scores: np.ndarray, total_alpha: float) -> float:
        """Score a model that has no weak learners yet, from what they have made of the rows."""
        kind = _ClassifierStage if model.classes else _RegressorStage
        stage = kind(model, self._X, scores, total_alpha)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return float(self._scorer(stage, self._X, self._y, **self._weighted))


def _takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(scorer).parameters.values()
    return any(each.name == "sample_weight" or each.kind == each.VAR_KEYWORD for each in parameters)


class _Stage(BaseEstimator):
    """Stands in for a fitted booster before a scorer."""

    def __init__(self, model: Model, X: Any, scores: np.ndarray, total_alpha: float) -> None:
        self.model, self.X, self.scores, self.total_alpha = model, X, scores, total_alpha

    def _scores(self, X: Any) -> np.ndarray:
        if X is not self.X:
            raise TypeError("A scoring function must predict on the very X that it is given.")
        return self.scores


class _RegressorStage(RegressorMixin, _Stage):
    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)[:, 0]


class _ClassifierStage(ClassifierMixin, _Stage):
    classes_ = property(lambda self: self.model.classes.to_array())

    def predict(self, X: Any) -> np.ndarray:
        return outputs.labels(self.model, self._scores(X), self.classes_)

    def decision_function(self, X: Any) -> np.ndarray:
        return outputs.decision_values(self.model, self._scores(X), self.total_alpha)

    def predict_proba(self, X: Any) -> np.ndarray:
        return outputs.probabilities(self.model, self._scores(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return outputs.log_probabilities(self.model, self._scores(X))
