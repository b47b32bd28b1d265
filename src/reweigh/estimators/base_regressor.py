"""The methods of a fitted regressor."""

from collections.abc import Iterator
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_scalar

from reweigh.engine.predict.predictor import Predictor
from reweigh.estimators.base import BaseBoosting
from reweigh.model.outputs import from_logs


class BaseRegressor(RegressorMixin, BaseBoosting):
    """Turns scores into predictions."""

    def predict(self, X: Any) -> np.ndarray:
        """Give the learners' weighted median or, for `algorithm="residual"`, their sum.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._scores(X)[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Give a range that should hold each row's target, wider where the model is less sure.

        It comes from the rows that `AdaBoostRegressorCV` held out, and is saved with the model.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        coverage : float, default=0.9
            The share of new rows whose target should lie in their range.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The low and the high ends.
        """
        check_scalar(coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither")
        if (intervals := self._fitted.model.intervals) is None:
            raise ValueError(
                "This model has no intervals, as no rows were held out from it. "
                "Fit AdaBoostRegressorCV, which keeps them."
            )
        rows = self._prepare(X)
        spread = from_logs(self._spread.scores(rows, self.n_jobs)) if self._spread else np.ones(1)
        return intervals.around(self._fitted.scores(rows, self.n_jobs), spread, coverage)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        for scores in self._staged_scores(X):
            yield scores[:, 0]

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield R² after each round."""
        from sklearn.metrics import r2_score

        for predicted in self.staged_predict(X):
            yield r2_score(y, predicted, sample_weight=sample_weight)

    @cached_property
    def _spread(self) -> Predictor | None:
        intervals = self._fitted.model.intervals
        return Predictor(intervals.trees.to_forest(), 1) if intervals and intervals.trees else None
