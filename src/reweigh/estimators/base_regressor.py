"""The methods of a fitted regressor."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from reweigh.estimators.base import BaseBoosting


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

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        for scores in self._staged_scores(X):
            yield scores[:, 0]

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield R² after each round."""
        from sklearn.metrics import r2_score

        for predicted in self.staged_predict(X):
            yield r2_score(y, predicted, sample_weight=sample_weight)
