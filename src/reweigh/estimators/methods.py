"""The methods of a fitted classifier, and of a fitted regressor."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_scalar, column_or_1d

from reweigh.engine.predict.predictor import Predictor
from reweigh.estimators.base import BaseBoosting
from reweigh.explain import points
from reweigh.model import outputs
from reweigh.training.fitted import FittedModel


class BaseClassifier(ClassifierMixin, BaseBoosting):
    """Turns scores into classes and probabilities."""

    def predict(self, X: Any) -> np.ndarray:
        """Give the class with the highest score, or the one that `threshold_` chooses.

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
        """Give calibrated probabilities. Without a threshold, the likeliest class is predicted.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return outputs.probabilities(self._fitted.model, self._scores(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Give the logs of `predict_proba`, finite even where a probability rounds to 0."""
        return outputs.log_probabilities(self._fitted.model, self._scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        yield from map(self._labels, self._staged_scores(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function` after each round."""
        model, ensemble = self._fitted
        for n, scores in enumerate(self._staged_scores(X), 1):
            yield outputs.decision_values(model, scores, ensemble.reach[:n].sum())

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba` after each round, with the whole model's link."""
        yield from map(partial(outputs.probabilities, self._fitted.model), self._staged_scores(X))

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
        return outputs.margins(self._fitted.model, self._fitted.ensemble.reach, scores, truth)

    def set_threshold(
        self, threshold: float | None = None, *, costs: Mapping[Any, float] | None = None
    ) -> Self:
        """Choose between two classes by a probability, and no longer by the vote.

        The threshold is saved and exported with the model, until the next `fit`. Probabilities
        that were held at one half, to agree with the vote, take their calibrated values.

        Parameters
        ----------
        threshold : float, optional
            The least probability at which `classes_[1]` is predicted. Give neither argument to
            remove the threshold.
        costs : dict, optional
            In its place: what it costs to get a row of each class wrong, or 1 if a class is left
            out. The threshold is then the one with the least expected cost.

        Returns
        -------
        self
        """
        fitted = self._binary("A threshold")
        if costs is not None:
            if threshold is not None:
                raise ValueError("Give a threshold or the costs that set it, and not both.")
            threshold = outputs.threshold_of_costs(costs, list(self.classes_))
        self._adopt(fitted._replace(model=outputs.with_threshold(fitted.model, threshold)))
        return self

    @property
    def threshold_(self) -> float | None:
        """The least probability at which `classes_[1]` is predicted; None if the vote decides."""
        return self._fitted.model.threshold

    def reasons(self, X: Any, n: int = 4, *, adverse: Any = None) -> np.ndarray:
        """Name the columns that push each row most towards the adverse one of two classes.

        They are its largest `contributions` in that direction. On a scorecard, they are where it
        falls furthest short of the average training row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        n : int, default=4
        adverse : class label, optional
            By default `classes_[0]`, which low points stand for.

        Returns
        -------
        ndarray of shape (n_rows, n)
            The columns' names, the strongest first, and None where a row has fewer reasons.
        """
        model, ensemble = self._binary("A reason")
        check_scalar(n, "n", Integral, min_val=1)
        sign = points.adverse_sign(adverse, list(self.classes_))
        if ensemble.forest and ensemble.forest.is_stumps:
            harms = points.harms_of_steps(model, ensemble.forest, sign)
            harm, columns = points.harms_of_rows(harms, self._prepare(X)), list(harms)
        else:
            harm = sign * points.without_rounding(self.contributions(X)[:, :-1])
            columns = list(range(harm.shape[1]))
        return points.top_reasons(harm, [*map(model.schema.name, columns)], n)

    def _binary(self, feature: str) -> FittedModel:
        if not self._fitted.model.is_binary:
            raise ValueError(f"{feature} is only for a model that chooses between two classes.")
        return self._fitted

    def _labels(self, scores: np.ndarray) -> np.ndarray:
        return outputs.labels(self._fitted.model, scores, self.classes_)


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
        return self._interval(X, coverage, np.ones(1))

    def _interval(self, X: Any, coverage: float, exposures: np.ndarray) -> np.ndarray:
        check_scalar(coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither")
        if (intervals := self._fitted.model.intervals) is None:
            raise ValueError(
                "This model has no intervals, as no rows were held out from it or it was "
                "truncated. Fit AdaBoostRegressorCV, which keeps them."
            )
        rows = self._prepare(X)
        log_spread = self._spread.scores(rows, self.n_jobs) if self._spread else np.zeros(1)
        spread = outputs.from_logs(log_spread) / exposures[:, None] ** 0.5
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
