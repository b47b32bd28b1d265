"""What a fitted booster can tell of itself, and of the rows that it was fitted to."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from reweigh.boosting.aggregate import by_round
from reweigh.estimators.diagnostics import final_weights, held_out_verdicts, verdicts
from reweigh.estimators.persistence import HoldsModel
from reweigh.explain.importances import gain_importances, order_of_use
from reweigh.explain.margins import credibility, margins
from reweigh.explain.scorecard import Scorecard, scorecard
from reweigh.model.forest import Forest
from reweigh.training.inputs import check_weights, class_weight_of, weigh_classes
from reweigh.training.targets import Target


class Explaining(HoldsModel):
    """Mixin for all boosters."""

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """An array for each of these that applies, with an entry for each round that was kept.

        "error" and "alpha" are the round's own. "training_error" and "validation_loss" are those
        of the model so far: the weighted share of wrong labels, or the root mean squared error.
        "bound" is the most that the training error can be. Beyond 10,000 rows, the training error
        is measured on a sample of about that many.
        """
        self._check_fitted()
        model, n_rounds = self._model, len(self._model.alphas)
        recorded = {
            "error": model.errors,
            "alpha": model.alphas,
            "training_error": model.training_errors,
            "validation_loss": model.validation_losses,
            "bound": model.error_bounds,
        }
        return {key: np.array(v[:n_rounds]) for key, v in recorded.items() if len(v) >= n_rounds}

    @property
    def gain_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity, weighted by alpha.

        Unlike `feature_importances_`, it counts a weak split for less than a strong one.
        """
        return gain_importances(*self._weighted_trees("gain_importances_"), self.schema_.n_columns)

    @property
    def feature_order_(self) -> np.ndarray:
        """The positions of the columns that the model splits on, in the order first chosen."""
        return order_of_use(*self._weighted_trees("feature_order_"))

    def scorecard(self: Any) -> Scorecard:
        """Merge a model of stumps into one exact step curve for each column.

        Returns
        -------
        Scorecard
            Print it to read the model. Its base and points add up to `decision_function`, or to a
            regressor's `predict`.
        """
        self._check_fitted()
        model, forest = self._model, getattr(self._ensemble, "forest", None)
        if not model.summed:
            raise ValueError(
                "AdaBoost.R2 predicts a weighted median, which is no sum of curves. "
                "Use algorithm='residual' with max_depth=1."
            )
        if forest is None or forest.size.max() > 3:
            raise ValueError(
                "Only stumps make a scorecard, as a deeper learner mixes its columns. "
                "Use max_depth=1, or see gain_importances_ and contributions."
            )

        decide = partial(self._decision, total_alpha=self._ensemble.reach.sum())
        used = self.feature_order_
        order = used[np.argsort(-self.gain_importances_[used], kind="stable")]
        return scorecard(model, forest, order.tolist(), decide)

    def row_weights(self: Any, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
        """Give the boosting weights that the rows have after the last round.

        Parameters
        ----------
        X, y, sample_weight
            As given to `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            They sum to 1. Where each class has weights of its own, this is their mean.
        """
        weight = check_weights(sample_weight, X)
        X, params = self._prepare(X), self._fitted_params
        target = self._target(y, X.shape[0])
        weight = np.ones(X.shape[0]) if weight is None else weight
        if by_class := class_weight_of(params):
            weight *= weigh_classes(by_class, target.classes, target.values, weight)[target.values]
        rounds = by_round(self._ensemble, self._model.round_sizes, X, self.n_jobs)
        return final_weights(self._model, params, rounds, target, weight)

    def suspects(self: Any, X: Any, y: Any, *, cv: int | None = None) -> np.ndarray:
        """Rank rows by how likely their y is to be wrong.

        A classifier ranks by the final margin plus its mean over the rounds, since a wrong label
        stays hard, and so heavy, for longest. A regressor ranks by the size of its miss.

        Parameters
        ----------
        X, y
            The training rows, or any others.
        cv : int, optional
            Refit on this many folds, and judge each row by the copy that never saw it.
            Deep trees need this, as they learn wrong labels at once.

        Returns
        -------
        ndarray of shape (n_rows,)
            The rows' positions, the most suspect first.
        """
        self._check_fitted()
        if cv is not None:
            trust = held_out_verdicts(self, X, y, check_scalar(cv, "cv", Integral, min_val=2)).trust
        elif self._model.task == "regression":
            trust = verdicts(self, X, y).trust
        else:
            truth = self._target(y, len(self._scores(X))).values
            trust = credibility(self._staged_scores(X), truth)
        return trust.reshape(len(trust), -1).min(axis=1).argsort(kind="stable")

    def _target(self, y: Any, n_rows: int) -> Target:
        """Encode y as it was in training."""
        task, classes = self._model.task, getattr(self, "classes_", np.empty(0))
        shape = (0, len(classes)) if task == "multilabel" else (0,)
        return Target(task, np.empty(shape), classes).like(y, n_rows, "y", "the training y")

    def _weighted_trees(self, name: str) -> tuple[Forest, np.ndarray]:
        self._check_fitted()
        if (forest := getattr(self._ensemble, "forest", None)) is None:
            raise AttributeError(f"{name} needs reweigh's own trees as the weak learner.")
        return forest, np.repeat(self._model.alphas, self._model.round_sizes)


class Margins:
    """Mixin for classifiers."""

    def margins(self: Any, X: Any, y: Any) -> np.ndarray:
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
        truth = self._target(y, len(scores)).values
        return margins(self._model, self._ensemble.reach, scores, truth)
