"""What all the boosting estimators share."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import get_tags

from reweigh.boosting.aggregate import staged_scores, weighted_median
from reweigh.engine.predict.predictor import Predictor
from reweigh.estimators import persistence
from reweigh.estimators.explaining import Explaining
from reweigh.explain.importances import normalised, split_importances
from reweigh.model.document import Document
from reweigh.model.forest import Forest
from reweigh.training.inputs import for_foreign_learner
from reweigh.training.tree_options import tree_params


class BaseBoosting(Explaining, MetaEstimatorMixin, BaseEstimator):
    """A fitted sequence of weak learners, with scikit-learn's ensemble conventions."""

    n_jobs: int | None
    _fitted_params: dict[str, Any]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file that `reweigh.load` reads.

        The file appears whole or not at all. It holds no code and no training rows.

        Parameters
        ----------
        path : str or path-like
        """
        self._check_fitted()
        persistence.save(self, path)

    def contributions(self, X: Any) -> np.ndarray:
        """Divide each row's score among the columns, by exact Shapley values.

        They are path-dependent: a column that is left out follows both branches of its splits,
        in proportion to the sample weight of the training rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows, n_columns + 1) or (n_rows, n_columns + 1, n_classes)
            One value for each column, and then the base value. Along axis 1 they add up to
            `decision_function`, or to a regressor's `predict`.

        Raises
        ------
        ValueError
            For AdaBoost.R2, and for weak learners other than reweigh's own trees.
        """
        self._check_fitted()
        if not isinstance(self._ensemble, Predictor):
            raise ValueError(
                "Contributions need reweigh's own trees, and this model has other learners. Fit "
                "with max_depth instead of estimator, or use "
                "sklearn.inspection.permutation_importance."
            )
        if not self._model.summed:
            raise ValueError(
                "AdaBoost.R2 predicts a weighted median, which is not a sum of contributions. Fit "
                "with algorithm='residual', or use sklearn.inspection.permutation_importance."
            )
        values = self._shapley.values(self._prepare(X), self.n_jobs)
        values[:, -1] += self._model.base
        shown = self._decision(values.reshape(-1, values.shape[2]), self._ensemble.reach.sum())
        return shown.reshape(values.shape[:2] + shown.shape[1:])

    @property
    def n_estimators_(self) -> int:
        """The number of rounds that were kept."""
        self._check_fitted()
        return len(self._model.alphas)

    @property
    def best_iteration_(self) -> int:
        """The number of rounds that prediction uses."""
        self._check_fitted()
        alphas = self._model.alphas
        return next((n for n in range(len(alphas), 1, -1) if alphas[n - 1]), 1)

    @property
    def stop_reason_(self) -> str:
        """Why boosting ended."""
        self._check_fitted()
        return self._model.stop_reason

    @cached_property
    def estimator_weights_(self) -> np.ndarray:
        """Each round's alpha, padded with 0 to `n_estimators`."""
        self._check_fitted()
        return self._padded(self._model.alphas, 0.0)

    @cached_property
    def estimator_errors_(self) -> np.ndarray:
        """Each round's weighted error, padded with 1 to `n_estimators`."""
        self._check_fitted()
        return self._padded(self._model.errors, 1.0)

    @cached_property
    def estimator_(self) -> Any:
        """The unfitted weak learner."""
        self._check_fitted()
        if (given := self._fitted_params["estimator"]) is not None:
            return given
        from reweigh.estimators.tree_view import view_type

        return view_type(self._model).unfitted(tree_params(self._fitted_params))

    @cached_property
    def estimators_(self) -> list[Any]:
        """The fitted learner of each round, or a tuple where a round has one for each class."""
        self._check_fitted()
        model, members = self._model, iter(self._members())
        rounds = [tuple(islice(members, size)) for size in model.round_sizes]
        return rounds if model.member_per_class else [member for (member,) in rounds]

    @property
    def feature_importances_(self) -> np.ndarray:
        """The weak learners' importances, averaged by alpha. They sum to 1, unless all are 0."""
        self._check_fitted()
        alphas = np.repeat(self._model.alphas, self._model.round_sizes)
        weights = alphas if alphas.any() else np.ones(len(alphas))
        if isinstance(self._ensemble, Predictor):
            return split_importances(self._ensemble.forest, weights, self.n_features_in_)
        try:
            return normalised(weights @ [each.feature_importances_ for each in self._members()])
        except AttributeError as error:
            raise AttributeError(
                "Unable to compute feature importances since estimator does not have a "
                "feature_importances_ attribute"
            ) from error

    def __len__(self) -> int:
        return self.n_estimators_

    def __bool__(self) -> bool:
        return True  # fitted or not

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        if hasattr(estimator := getattr(self, "estimator", None), "__sklearn_tags__"):
            learner = get_tags(estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = learner.sparse, learner.allow_nan
        return tags

    @cached_property
    def _shapley(self) -> Any:
        from reweigh.explain.shapley import Shapley

        return Shapley(cast(Predictor, self._ensemble))

    def _check_params(self) -> dict[str, Any]:
        """Check the parameters, and return ours. A user's subclass may list more, or fewer."""
        self._validate_params()
        ours: Any = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("reweigh."))
        params = {name: getattr(self, name) for name in ours._get_param_names()}
        # NumPy's narrow integers would overflow in arithmetic.
        return params | {k: int(v) for k, v in params.items() if isinstance(v, np.integer)}

    def _sections(self) -> dict[str, Any]:
        """Give what a file must hold besides the model and its trees, by the document's names."""
        return {}

    def _restore(self, params: dict[str, Any], read: Document, forest: Forest) -> None:
        """Take those sections from a file. Raise ValueError if it does not suit this estimator."""

    def _members(self) -> list[Any]:
        ensemble: Any = self._ensemble
        if not isinstance(ensemble, Predictor):
            return [estimator for estimator, *_ in ensemble.members]
        from reweigh.estimators.tree_view import view_type

        return view_type(self._model).each(
            self._model, ensemble.forest, tree_params(self._fitted_params)
        )

    def _padded(self, per_round: list[float], filler: float) -> np.ndarray:
        padding = self._model.planned_rounds - len(per_round)
        return np.pad(per_round, (0, padding), constant_values=filler)

    def _prepare(self, X: Any) -> Any:
        """Check a table against the training table, and convert it for the weak learners."""
        self._check_names(X)
        if isinstance(self._ensemble, Predictor):
            return self._encode(X)
        estimator, name = self._fitted_params["estimator"], type(self).__name__
        return for_foreign_learner(X, estimator, self.n_features_in_, name)[1]

    def _decision(self, scores: np.ndarray, total_alpha: float) -> np.ndarray:
        """Turn summed scores into those that users see. It must be linear, for `contributions`."""
        return scores[:, 0]

    def _scores(self, X: Any) -> np.ndarray:
        X, model = self._prepare(X), self._model
        if model.summed:
            scores = self._ensemble.scores(X, self.n_jobs)
            return scores + model.base if any(model.base) else scores
        alphas = np.array(model.alphas[: self.best_iteration_])
        return weighted_median(self._ensemble, alphas, X, self.n_jobs)

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        X = self._prepare(X)
        yield from staged_scores(self._model, self._ensemble, X, self.n_jobs)
