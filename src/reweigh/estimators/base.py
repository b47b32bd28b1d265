"""What all the boosting estimators share."""

import os
from collections.abc import Iterable, Iterator
from copy import copy, deepcopy
from functools import cache, cached_property
from itertools import islice
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import check_scalar, get_tags

from reweigh.engine.predict.predictor import Predictor
from reweigh.estimators import persistence
from reweigh.estimators.diagnostics import final_weights, label_scores
from reweigh.estimators.persistence import HoldsModel
from reweigh.explain import importances
from reweigh.explain.curves import merge_stumps
from reweigh.explain.points import PointScale
from reweigh.explain.scorecard import Scorecard, own_card, plain_card, points_card
from reweigh.learners.foreign import Committee
from reweigh.model.document import Document
from reweigh.model.forest import Forest
from reweigh.model.model import Summary
from reweigh.model.outputs import in_log_odds
from reweigh.tables.containers import as_records
from reweigh.training.data import for_sklearn_learner
from reweigh.training.drift import count_steps, one_score, stability_index
from reweigh.training.fitted import FittedModel
from reweigh.training.history import weigh_steps
from reweigh.training.options import Options
from reweigh.training.scorer import needs_scorer
from reweigh.training.terms import without_unused_levels, without_unused_terms
from reweigh.training.weights import starting_weights

_parameter_names = cache(lambda cls: cls._get_param_names())  # which is slow beside a small fit


class BaseBoosting(HoldsModel, MetaEstimatorMixin, BaseEstimator):
    """A fitted sequence of weak learners, with scikit-learn's ensemble conventions."""

    n_jobs: int | None
    _fitted_params: dict[str, Any]
    _reads_table: Any = True  # whether learners read X's own columns, not what models make of X

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file that `reweigh.load` reads.

        The file appears whole or not at all. It holds no code and no training rows. A CV
        estimator writes its `best_estimator_`, with `notes_`.

        Parameters
        ----------
        path : str or path-like
        """
        persistence.save(self._as_booster(), path)

    def truncated(self, n: int) -> Any:
        """Give the model of the first `n` rounds, without a refit. This one stays as it is.

        It predicts exactly as stage `n` does, so it keeps the whole model's threshold and link to
        the probabilities. It has no `predict_interval` or `score_drift`, which need all the rounds.

        Parameters
        ----------
        n : int
            From 1 to `n_estimators_`.

        Returns
        -------
        estimator
            Fitted, with `n_estimators=n`. A CV estimator gives a plain booster.
        """
        if self._fitted.model.card:
            raise ValueError("A card has no rounds: its steps were merged. Lower max_steps.")
        n = int(check_scalar(n, "n", Integral, min_val=1, max_val=self.n_estimators_))
        first = copy(self._as_booster())
        first._adopt(self._fitted.truncated(n))
        first._fitted_params = self._fitted_params | {"n_estimators": n}
        first.n_estimators, first.notes_ = n, deepcopy(self.notes_)
        return first

    def set_feature_names(self, names: Iterable[str]) -> Self:
        """Name the columns of a model that was fitted to a sparse matrix, which has no names.

        Explanations, plots, exports and the saved file then use them.

        Parameters
        ----------
        names : iterable of str
            One for each column, such as a vectoriser's `get_feature_names_out()`.

        Returns
        -------
        self
        """
        self._change_schema(names=tuple(map(str, names)))
        return self

    def contributions(
        self, X: Any, *, log_odds: bool = False, detailed: bool = False
    ) -> np.ndarray:
        """Divide each row's score among the columns, by exact Shapley values.

        They are path-dependent: a column that is left out follows both branches of its splits,
        in proportion to the sample weight of the training rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        log_odds : bool, default=False
            True makes a classifier's values add up to the logits behind `predict_proba`: for two
            classes, the log-odds of the second.
        detailed : bool, default=False
            A column's value includes those of the features derived from it: a date's parts, or a
            text's terms. True lists these after the columns; `schema_.name(j)` names the j-th.

        Returns
        -------
        ndarray of shape (n_rows, n_columns + 1) or (n_rows, n_columns + 1, n_classes)
            One value for each column, and then the base value. Along axis 1 they add up to
            `decision_function`, or to a regressor's `predict` (its log, for a deviance).

        Raises
        ------
        ValueError
            For AdaBoost.R2, and for weak learners other than reweigh's own trees.
        """
        if self._fitted.predictor is None:
            raise ValueError(
                "Contributions need reweigh's own trees, and this model has other learners. Fit "
                "with max_depth instead of estimator, or use "
                "sklearn.inspection.permutation_importance."
            )
        if not self._fitted.model.summed:
            raise ValueError(
                "AdaBoost.R2 predicts a weighted median, which is not a sum of contributions. Fit "
                "with algorithm='residual', or use sklearn.inspection.permutation_importance."
            )
        if log_odds and self._fitted.model.classes is None:
            raise ValueError("A regressor has no odds. Leave log_odds out.")
        values = self._score_parts(X := self._prepare(X), detailed)
        values[:, -1] += self._fitted.model.base
        if log_odds:
            return in_log_odds(self._fitted.model, values, self._fitted.scores(X, self.n_jobs))
        shown = self._fitted.decision_values(values.reshape(-1, values.shape[2]))
        return shown.reshape(values.shape[:2] + shown.shape[1:])

    def explanation(self, X: Any) -> Any:
        """Give the `contributions` in the form that SHAP's plots take. It needs ``shap``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        shap.Explanation
            For a classifier, in log-odds.
        """
        from reweigh.explain.shapley import to_shap

        model = self._fitted.model
        parts = self.contributions(X, log_odds=model.classes is not None)
        cells = self._records.rows(records) if (records := as_records(X)) else X
        return to_shap(model, parts, cells, self._prepare(X))

    def scorecard(
        self,
        *,
        pdo: float | None = None,
        base_points: float | None = None,
        base_odds: float | None = None,
    ) -> Scorecard:
        """Merge a model of stumps into one step curve for each column.

        Parameters
        ----------
        pdo, base_points, base_odds : float, optional
            Any of these asks for whole points, for two classes: odds of `base_odds` (50) to 1 on
            `classes_[1]` score `base_points` (600), and `pdo` (20) more points double the odds.
            A negative `pdo` gives the high scores to `classes_[0]`. A `ScorecardClassifier` has
            its own scale.

        Returns
        -------
        Scorecard
            Print it to read the model. Whole points agree with `predict_proba` but for rounding.
            Otherwise they add up to `decision_function`, or to a regressor's `predict`.
        """
        model, forest = self._fitted.model, self._fitted.ensemble.forest
        if not model.summed:
            raise ValueError(
                "AdaBoost.R2 predicts a weighted median, which is no sum of curves. "
                "Use algorithm='residual' with max_depth=1."
            )
        if forest is None or not forest.is_stumps:
            raise ValueError(
                "Only stumps make a scorecard, as a deeper learner mixes its columns. "
                "Use max_depth=1, or see gain_importances_ and contributions."
            )
        gains = importances.feature_gains(*self._weighted_trees("scorecard"))
        sums = merge_stumps(model, forest, gains)
        frozen = copy(self)  # the card outlives the next fit
        given = {"pdo": pdo, "base_points": base_points, "base_odds": base_odds}
        if model.card:
            if any(given[name] not in (None, getattr(model.card, name)) for name in given):
                raise ValueError("This card's scale was set when it was fitted. Fit it again.")
            return own_card(model, model.card, sums, frozen._prepare)
        if scale := PointScale.of(**given):
            return points_card(model, sums, scale, frozen._prepare, frozen._scores)
        return plain_card(model, sums, self._fitted.decision_values, frozen._prepare)

    def drift(self, X: Any) -> dict[str, float]:
        """Measure how far each column that the trees use has moved since training.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        dict
            Each such column's name, and its population stability index. By convention, under 0.1
            is stable and over 0.25 a large shift. Chance alone gives about 10 / n_rows.
        """
        known, name = self._summary().columns, self.schema_.name
        counts = count_steps(self._fitted, self._prepare(X), known)
        return {name(at): stability_index(known[at].counts, counts[at]) for at in known}

    def score_drift(self, X: Any) -> float:
        """Give the same index as `drift` for the scores or, of many classes, the predicted one."""
        if (known := self._summary().scores) is None:
            raise ValueError("Only the whole model's scores were summarised. This is truncated.")
        scores = one_score(self._fitted, self._prepare(X), self.n_jobs)
        counts = weigh_steps(scores[:, None], 0, np.array(known.edges), np.ones(len(scores)))
        return stability_index(known.counts, counts)

    def row_weights(self, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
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
        X, options = self._prepare(X), Options.of(self._fitted_params | {"n_jobs": self.n_jobs})
        target = self._fitted.target(y, X.shape[0])
        weight = starting_weights(options, target, sample_weight)
        return final_weights(self._fitted, options, X, target, weight)

    def suspects(self, X: Any, y: Any, *, cv: int | None = None, groups: Any = None) -> np.ndarray:
        """Rank rows by how likely their y is to be wrong.

        A classifier ranks by how unlikely the label is, and a regressor by the size of its miss.
        A large model learns the wrong labels of its training rows too. Those rows are therefore
        judged by copies that are fitted without them, on five folds.

        Parameters
        ----------
        X, y
            The training rows, or any others.
        cv : int, optional
            Refit on this many folds, whether or not the model needs it.
        groups : array-like of shape (n_rows,), optional
            Rows of one group share a fold.

        Returns
        -------
        ndarray of shape (n_rows,)
            The rows' positions, the most suspect first.
        """
        n_folds = None if cv is None else check_scalar(cv, "cv", Integral, min_val=2)
        return label_scores(self, X, y, n_folds, groups).ranked

    @property
    def n_estimators_(self) -> int:
        """The number of rounds that were kept."""
        return len(self._fitted.model.alphas)

    @property
    def best_iteration_(self) -> int:
        """The number of rounds that prediction uses."""
        return self._fitted.model.best_round

    @property
    def stop_reason_(self) -> str:
        """Why boosting ended."""
        return self._fitted.model.stop_reason

    @cached_property
    def estimator_weights_(self) -> np.ndarray:
        """Each round's alpha, padded with 0 to `n_estimators`."""
        return self._padded(self._fitted.model.alphas, 0.0)

    @cached_property
    def estimator_errors_(self) -> np.ndarray:
        """Each round's weighted error, padded with 1 to `n_estimators`."""
        return self._padded(self._fitted.model.errors, 1.0)

    @cached_property
    def estimator_(self) -> Any:
        """The unfitted weak learner."""
        if (given := self._fitted_params.get("estimator")) is not None:
            return given
        from reweigh.estimators.tree_view import view_type

        return view_type(self._fitted.model).unfitted(self._tree_params())

    @cached_property
    def estimators_(self) -> list[Any]:
        """The fitted learner of each round, or a tuple where a round has one for each class."""
        model, members = self._fitted.model, iter(self._members())
        rounds = [tuple(islice(members, size)) for size in model.round_sizes]
        return rounds if model.member_per_class else [member for (member,) in rounds]

    @property
    def feature_importances_(self) -> np.ndarray:
        """The weak learners' importances, averaged by alpha. They sum to 1, unless all are 0."""
        alphas = np.repeat(self._fitted.model.alphas, self._fitted.model.round_sizes)
        weights = alphas if alphas.any() else np.ones(len(alphas))
        if (forest := self._fitted.ensemble.forest) is not None:
            return importances.split_importances(forest, weights, self.schema_)
        try:
            of_members = [each.feature_importances_ for each in self._members()]
        except AttributeError as error:
            raise AttributeError(
                "Unable to compute feature importances since estimator does not have a "
                "feature_importances_ attribute"
            ) from error
        return importances.normalised(weights @ of_members)

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """An array for each of these that applies, with an entry for each round that was kept.

        "error" and "alpha" are the round's own. "training_error" is that of the model so far: the
        weighted share of wrong labels, or the root mean squared error. "validation_loss" is what
        early stopping goes by, as `scoring` sets it.
        "bound" is the most that the training error can be. Beyond 10,000 rows, the training error
        is measured on a sample of about that many.
        """
        model, n_rounds = self._fitted.model, len(self._fitted.model.alphas)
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
        forest, weights = self._weighted_trees("gain_importances_")
        return importances.gain_importances(forest, weights, self.schema_)

    @property
    def feature_order_(self) -> np.ndarray:
        """The positions of the columns that the model splits on, in the order first chosen."""
        return importances.order_of_use(*self._weighted_trees("feature_order_"), self.schema_)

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

        return Shapley(cast(Predictor, self._fitted.predictor), self.schema_)

    @property
    def _fitted_options(self) -> Options:
        return Options.of(self._fitted_params)

    def _finish(self, fitted: FittedModel, params: dict[str, Any]) -> Self:
        """Become the model that a fit with these parameters has made."""
        self._adopt(without_unused_levels(without_unused_terms(fitted)))
        self._fitted_params = {
            name: clone(value, safe=False) if name == "estimator" else value
            for name, value in params.items()
        }
        self.notes_: dict[str, Any] = {}
        return self

    def _check_params(self) -> dict[str, Any]:
        """Check the parameters, and return ours. A user's subclass may list more, or fewer."""
        self._validate_params()
        ours: Any = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("reweigh."))
        params = {name: getattr(self, name) for name in _parameter_names(ours)}
        if isinstance(scoring := params.get("scoring"), str) and needs_scorer(scoring):
            from sklearn.metrics import get_scorer  # slow to import

            get_scorer(scoring)  # refuses an unknown name
        # NumPy's narrow integers would overflow in arithmetic.
        return params | {k: int(v) for k, v in params.items() if isinstance(v, np.integer)}

    def _as_booster(self) -> Any:
        """Give the estimator that holds this model, without any search that chose it."""
        return self

    def _sections(self) -> dict[str, Any]:
        """Give what a file must hold besides the model and its trees, by the document's names."""
        return {}

    def _restore(self, params: dict[str, Any], read: Document, forest: Forest) -> None:
        """Take those sections from a file. Raise ValueError if it does not suit this estimator."""

    def _summary(self) -> Summary:
        if (summary := self._fitted.model.summary) is None:
            raise ValueError(
                "Drift needs the summary that fit keeps of the rows, for reweigh's own trees. "
                "Refit a model that was converted, or saved by an earlier release."
            )
        return summary

    def _weighted_trees(self, name: str) -> tuple[Forest, np.ndarray]:
        if (forest := self._fitted.ensemble.forest) is None:
            raise AttributeError(f"{name} needs reweigh's own trees as the weak learner.")
        return forest, np.repeat(self._fitted.model.alphas, self._fitted.model.round_sizes)

    def _members(self) -> list[Any]:
        model, ensemble = self._fitted
        if ensemble.forest is None:
            return [estimator for estimator, *_ in cast(Committee, ensemble).members]
        from reweigh.estimators.tree_view import view_type

        return view_type(model).each(model, ensemble.forest, self._tree_params())

    def _tree_params(self) -> dict[str, Any]:
        """Give our trees' parameters as scikit-learn's trees take them, with no dict of names."""
        options, schema = self._fitted_options, self._fitted.model.schema
        signs = options.directions(schema)
        listed = None if signs is None else signs[: schema.n_columns].tolist()
        return (options.tree or {}) | {"monotonic_cst": listed}

    def _padded(self, per_round: list[float], filler: float) -> np.ndarray:
        padding = self._fitted.model.planned_rounds - len(per_round)
        return np.pad(per_round, (0, padding), constant_values=filler)

    def _prepare(self, X: Any) -> Any:
        """Check a table against the training table, and convert it for the weak learners."""
        self._check_names(X)
        if self._fitted.ensemble.forest is not None:
            return self._encode(X)
        estimator, name = self._fitted_params["estimator"], type(self).__name__
        as_frame = cast(Committee, self._fitted.ensemble).takes_frames
        X = self._records.frame(records) if (records := as_records(X)) else X
        return for_sklearn_learner(X, estimator, as_frame, self.n_features_in_, name)[1]

    def _scores(self, X: Any) -> np.ndarray:
        return self._fitted.scores(self._prepare(X), self.n_jobs)

    def _score_parts(self, X: Any, detailed: bool) -> np.ndarray:
        return self._shapley.values(X, self.n_jobs, detailed)

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        yield from self._fitted.staged_scores(self._prepare(X), self.n_jobs)
