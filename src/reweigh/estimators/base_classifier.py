"""The methods of a fitted classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from reweigh.estimators.base import BaseBoosting
from reweigh.estimators.explaining import Margins
from reweigh.training.targets import winners


class BaseClassifier(ClassifierMixin, Margins, BaseBoosting):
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
        return self._decision(self._scores(X), self._ensemble.reach.sum())

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give calibrated probabilities. The likeliest class is always the one predicted.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return self._probabilities(self._scores(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Give the logs of `predict_proba`, finite even where a probability rounds to 0."""
        return self._log_probabilities(self._scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        yield from map(self._labels, self._staged_scores(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function` after each round."""
        self._check_fitted()
        yield from map(self._decision, self._staged_scores(X), self._ensemble.reach.cumsum())

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba` after each round, with the whole model's scale."""
        yield from map(self._probabilities, self._staged_scores(X))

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

    def _labels(self, scores: np.ndarray) -> np.ndarray:
        if self._model.task == "multilabel":
            return (scores > 0).astype(np.int64)
        return self.classes_.take(winners(scores, self.n_classes_))

    def _decision(self, scores: np.ndarray, total_alpha: float) -> np.ndarray:
        algorithm, n_classes = self._model.algorithm, self.n_classes_
        if n_classes == 1:
            return np.zeros_like(scores)
        if algorithm == "samme":
            scores = scores / (total_alpha or 1.0)
            if n_classes == 2:
                return 2 * scores[:, 0]
            return (n_classes * scores - scores.sum(axis=1, keepdims=True)) / (n_classes - 1)
        if scores.shape[1] == 1:
            return scores[:, 0]
        return scores - scores.mean(axis=1, keepdims=True) if algorithm == "logit" else scores

    def _logits(self, scores: np.ndarray) -> np.ndarray:
        logits = scores * self._model.probability_scale
        logits += self._model.probability_shift
        return logits

    def _log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        model, logits = self._model, self._logits(scores)
        if model.task == "multilabel":
            return log_expit(logits)
        if self.n_classes_ == 2:
            return log_expit(logits * [-1, 1])
        return log_softmax(log_expit(logits) if model.link == "sigmoid" else logits, axis=1)

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Give the exponential of `_log_probabilities`, by a way several times as quick."""
        model, logits = self._model, self._logits(scores)
        if model.task == "multilabel":
            return _sigmoid(logits)
        winner = winners(scores, self.n_classes_)
        if self.n_classes_ == 2:
            probabilities = _sigmoid(np.concatenate([-logits, logits], axis=1))
        else:
            logits = log_expit(logits) if model.link == "sigmoid" else logits
            logits -= logits[np.arange(len(logits)), winner, None]
            probabilities = np.exp(logits, out=logits)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        (tied,) = (probabilities.argmax(axis=1) != winner).nonzero()  # by rounding
        if len(tied):
            probabilities[tied, winner[tied]] = np.nextafter(probabilities[tied].max(axis=1), 1)
        return probabilities


@np.errstate(over="ignore")
def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))
