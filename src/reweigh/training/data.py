"""The training table, made ready for one kind of weak learner."""

import math
from copy import copy
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import _safe_indexing

from reweigh.boosting.algorithms import ALGORITHMS
from reweigh.engine.data.hashing import hash_rows
from reweigh.learners.foreign import ForeignLearner, weight_keyword
from reweigh.learners.protocol import Ensemble, Learner
from reweigh.learners.tree import TreeLearner
from reweigh.learners.weights import Sampler, draw_balanced, draw_by_weight
from reweigh.model.schema import Schema
from reweigh.runtime.collective import LOCAL
from reweigh.runtime.threads import count_threads
from reweigh.tables import column_names, encode, learn_schema
from reweigh.tables.checks import check_names
from reweigh.training.inputs import check_weights, for_foreign_learner
from reweigh.training.tree_options import engine_options, tree_params


class TrainingTable:
    """X and its sample weights, checked and converted.

    Parameters
    ----------
    params : dict
        The booster's.
    X, sample_weight
        As given to `fit`.
    schema : Schema, optional
        That of an earlier fit, which this one continues.
    """

    advice = ""  # for a model that has learned too little, where deeper trees are no remedy
    comm = LOCAL

    def __init__(
        self, params: dict[str, Any], X: Any, sample_weight: Any, schema: Schema | None = None
    ) -> None:
        self._params, self._tree = params, tree_params(params)
        self._n_threads = count_threads(params["n_jobs"])
        self.sample_weight = check_weights(sample_weight, X)
        if schema is not None:
            self.schema = schema
            self.X = self.convert(X, "X")
        elif self._tree is None:
            self.schema, self.X = for_foreign_learner(X, params["estimator"])
        else:
            categorical = params["categorical_features"]
            self.schema, self.X = learn_schema(X, categorical, self.sample_weight)
        self.n_rows = self.X.shape[0]

    def convert(self, X: Any, name: str) -> Any:
        """Convert other rows as the training rows were converted."""
        check_names(column_names(X), self.schema, name)
        if self._tree is not None:
            return encode(X, self.schema)
        return for_foreign_learner(X, self._params["estimator"], self.schema.n_columns)[1]

    def learner(self, algorithm: str, classes: np.ndarray, cover: np.ndarray | None) -> Learner:
        """Make the weak learner that tells these classes apart, or fits numbers."""
        resample = self._params["resample"]
        sampler: Sampler | None = draw_by_weight if resample else None
        sampler = draw_balanced if resample == "balanced" else sampler
        if self._tree is None:
            return self._foreign_learner(algorithm, classes, sampler)
        categorical = np.zeros(self.schema.n_columns, bool)
        for position, column in self.schema.special.items():
            categorical[position] = column.kind == "category"
        tree = self._tree
        if len(classes) == 1 and algorithm == "samme":  # which stands in for any other
            tree = tree | {"criterion": "gini"}
        options = engine_options(tree, self.comm.sum(self.n_rows), self.schema.n_columns)
        n_rounds = int(self._params["n_estimators"])
        return TreeLearner(
            self.X,
            categorical,
            len(classes),
            cover,
            options,
            sampler,
            n_rounds,
            self._n_threads,
            self.comm,
        )

    def part(self, rows: np.ndarray) -> "TrainingTable":
        """Make a table of some of the rows."""
        part = copy(self)
        part.X, part.n_rows = self.take(rows), len(rows)
        part.sample_weight = None if self.sample_weight is None else self.sample_weight[rows]
        return part

    def under(self, params: dict[str, Any]) -> "TrainingTable":
        """Share the rows with a booster that has other options for the same kind of learner."""
        other = copy(self)
        other._params, other._tree = params, tree_params(params)
        other._n_threads = count_threads(params["n_jobs"])
        return other

    def take(self, rows: np.ndarray) -> Any:
        """Copy some of the rows."""
        return _safe_indexing(self.X, rows) if self._tree is None else self.X[rows]

    def scores(self, ensemble: Ensemble, rows: np.ndarray) -> np.ndarray:
        """Score some of the rows."""
        return ensemble.scores(self.take(rows), self._n_threads)

    def n_parameters(self, ensemble: Any) -> float:
        """Estimate how many free parameters an ensemble is worth. Other learners may have any."""
        if self._tree is None:
            return math.inf
        forest = ensemble.forest
        of_stump = forest.size[forest.tree[forest.splits]] == 3
        stumps = forest.splits[of_stump & (forest.n_levels[forest.splits] == 0)]
        n_distinct = len(
            np.unique(forest.column[stumps] + 1j * forest.threshold[stumps].clip(-1e308, 1e308))
        )
        # Factors measured on held-out rows: a split chosen from very many columns fits more noise.
        width = self.comm.ratio(self.X.size, self.n_rows)  # of a sparse matrix, the stored values
        choice = math.log(max(width, 50), 50) ** 1.5
        return 5 + choice * (n_distinct + 0.7 * (len(forest.splits) - len(stumps)))

    def hashes(self, salt: int) -> np.ndarray:
        """Give each row a number in [0, 1): the same for equal rows, if X is all numbers."""
        X = self.X
        if self._tree is None:
            if getattr(X, "dtype", np.dtype(object)).kind not in "biuf":
                X = np.arange(self.n_rows)[:, None]
            X = X.tocsr().astype(float) if issparse(X) else X.reshape(len(X), -1).astype(float)
        return hash_rows(X, salt, self._n_threads)

    def _foreign_learner(
        self, algorithm: str, classes: np.ndarray, sampler: Sampler | None
    ) -> Learner:
        estimator, answer = self._params["estimator"], ALGORITHMS[algorithm].answer
        name, has_tags = type(estimator).__name__, hasattr(estimator, "__sklearn_tags__")
        fault = None
        if algorithm == "mh":
            fault = "grows its own trees, which vote on every label at once"
        elif answer == "shares" and not hasattr(estimator, "predict_proba"):
            fault = "needs a learner with predict_proba"
        elif algorithm in ("logit", "residual") and has_tags and is_classifier(estimator):
            fault = "fits its learners to numbers, and needs a regressor"
        elif answer == "votes" and has_tags and is_regressor(estimator):
            fault = "needs a classifier"
        if fault:
            raise ValueError(f"algorithm={algorithm!r} {fault}, so it cannot boost this {name}.")
        if sampler is None and weight_keyword(estimator) is None:
            if len(classes):
                raise ValueError(
                    f"{name} doesn't support sample_weight. Boost it with resample=True."
                )
            sampler = draw_by_weight
        return ForeignLearner(estimator, self.X, classes, answer, sampler)
