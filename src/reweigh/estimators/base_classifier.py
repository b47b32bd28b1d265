"""The methods of a fitted classifier."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from reweigh.estimators.base import BaseBoosting
from reweigh.explain.margins import margins
from reweigh.model.outputs import decision_values, labels, log_probabilities, probabilities


class BaseClassifier(ClassifierMixin, BaseBoosting):
    """Turns scores into classes and probabilities."""

    def predict(self, X: Any) -> np.ndarray:
        """Give the class with the highest score.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,)
            For a multilabel model, 0 and 1 of shape (n_rows, n_labels).
        """
        return self._labels(self._scores(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Give the scores: scikit-learn's normalised votes for SAMME, and otherwise their sum.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            For two classes, of shape (n_rows,) and positive for the second.
        """
        return self._fitted.decision_values(self._scores(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give calibrated probabilities. The likeliest class is always the one predicted.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return probabilities(self._fitted.model, self._scores(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Give the logs of `predict_proba`, finite even where a probability rounds to 0."""
        return log_probabilities(self._fitted.model, self._scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        yield from map(self._labels, self._staged_scores(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function` after each round."""
        yield from map(
            partial(decision_values, self._fitted.model),
            self._staged_scores(X),
            self._fitted.ensemble.reach.cumsum(),
        )

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba` after each round, with the whole model's link."""
        yield from map(partial(probabilities, self._fitted.model), self._staged_scores(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy after each round."""
        from sklearn.metrics import accuracy_score

        truth = None
        for predicted in self.staged_predict(X):
            if truth is not None:
                yield float(np.count_nonzero(predicted == truth) / len(truth))
                continue
            yield accuracy_score(y, predicted, sample_weight=sample_weight)
            if sample_weight is None and predicted.ndim == 1:  # y need not be checked again
                truth = column_or_1d(y)

    def margins(self, X: Any, y: Any) -> np.ndarray:
        """Give each row's margin: its own class's share of the votes, less its best rival's.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)

        Returns
        -------
        ndarray of shape (n_rows,)
            From -1 to 1, and negative for a wrong prediction. A multilabel model gives one for
            each label.
        """
        scores = self._scores(X)
        truth = self._fitted.target(y, len(scores)).values
        return margins(self._fitted.model, self._fitted.ensemble.reach, scores, truth)

    def _labels(self, scores: np.ndarray) -> np.ndarray:
        return labels(self._fitted.model, scores, self.classes_)
