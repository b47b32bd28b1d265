"""X and its sample weights, made ready for one kind of weak learner."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy.sparse import issparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import _safe_indexing, indexable

from reweigh.engine.data.hashing import hash_rows
from reweigh.engine.grower import Grower
from reweigh.learners.foreign import SklearnLearner, weight_keyword
from reweigh.learners.levels import LevelCodes
from reweigh.learners.protocol import Ensemble, Learner
from reweigh.learners.tree import TreeLearner
from reweigh.learners.weights import SAMPLERS, draw_by_weight
from reweigh.model.algorithms import Algorithm
from reweigh.model.schema import Schema
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.runtime.threads import count_threads
from reweigh.tables import column_names, encode, learn_schema
from reweigh.tables.checks import check_names
from reweigh.tables.distributed import with_new_terms
from reweigh.training.fitted import FittedModel
from reweigh.training.inputs import check_weights, for_sklearn_learner
from reweigh.training.monotone import directions, given_constraint
from reweigh.training.progress import warn
from reweigh.training.tree_options import engine_options, tree_params
from reweigh.training.trimming.terms import without_rare_terms


@dataclass(eq=False)
class TrainingData(ABC):
    """The training rows, or one shard of them.

    Attributes
    ----------
    schema : Schema
        The same on every shard.
    X
        At least one row, in the form that the weak learner takes.
    sample_weight : ndarray or None
    comm : Communicator
    given
        X as the user gave it, for a scoring function to look at.
    """

    schema: Schema
    X: Any
    sample_weight: np.ndarray | None
    comm: Communicator = LOCAL
    given: Any = None

    @property
    def n_rows(self) -> int:
        """How many rows this shard has."""
        return self.X.shape[0]

    @property
    def weight(self) -> np.ndarray:
        """The sample weights, which are 1 if none were given."""
        return np.ones(self.n_rows) if self.sample_weight is None else self.sample_weight

    def part(self, rows: np.ndarray) -> Self:
        """Copy some of the rows, with their weights."""
        weight = None if self.sample_weight is None else self.sample_weight[rows]
        return replace(self, X=self.take(rows), sample_weight=weight)

    def take(self, rows: np.ndarray | slice, reader: Ensemble | None = None) -> Any:
        """Give some rows of X. Given their `reader`, columns that it ignores may be left blank."""
        return self.X[rows]

    def take_given(self, rows: np.ndarray, scoring: Any) -> Any:
        """Give some rows as the user gave them, if `scoring` is a function that may look."""
        return _safe_indexing(indexable(self.given)[0], rows) if callable(scoring) else rows

    def hashes(self, salt: int, n_threads: int) -> np.ndarray:
        """Give each row a number in [0, 1): the same for equal rows."""
        return hash_rows(self.X, salt, n_threads)

    @abstractmethod
    def encode(self, X: Any, name: str) -> Any:
        """Convert other rows as the training rows were converted. Errors call them `name`."""

    @abstractmethod
    def learner(
        self, params: dict[str, Any], traits: Algorithm, classes: np.ndarray, cover: Any
    ) -> Learner:
        """Make the weak learner that tells these classes apart, or fits numbers.

        `cover` holds the rows' weights, or is None if all are 1.
        """

    @abstractmethod
    def n_parameters(self, ensemble: Ensemble) -> float:
        """Estimate how many free parameters an ensemble is worth."""

    def advice(self, usual: str) -> str:
        """Say what to try when the model has learned too little."""
        return usual


@dataclass(eq=False)
class TreeData(TrainingData):
    """A matrix of floats, for our own trees. It may hold `groups` of levels: see `LevelCodes`."""

    groups: dict[int, np.ndarray] = field(default_factory=dict)

    def part(self, rows: np.ndarray) -> Self:
        part = super().part(rows)
        if self.schema.text_columns and issparse(part.X):
            part.X = without_rare_terms(part.X, self.schema)
        return part

    def encode(self, X: Any, name: str) -> Any:
        if not issparse(X):
            check_names(column_names(X), self.schema, name)
        return encode(X, self.schema)

    def learner(
        self, params: dict[str, Any], traits: Algorithm, classes: np.ndarray, cover: Any
    ) -> Learner:
        schema, categorical = self.schema, np.zeros(self.schema.n_features, bool)
        dates = [at for at, column in schema.special.items() if column.kind == "date"]
        features = chain(schema.special, *map(schema.derived_from, dates))
        special = [(at, schema.column(at)) for at in features]
        for position, column in special:
            categorical[position] = column.kind == "category" and not column.ordered
        codes = LevelCodes(self.groups, {at: len(c.categories) for at, c in special if c.ordered})
        tree = (tree_params(params) or {}) | {"max_bins": params.get("max_bins")}
        tree["monotonic_cst"] = directions(given_constraint(params), schema)
        if len(classes) == 1 and traits.answer == "votes":  # SAMME stands in for another rule
            tree["criterion"] = "gini"
        options = engine_options(tree, self.comm.sum(self.n_rows), schema.n_features)
        n_threads = count_threads(params["n_jobs"])
        given = self.X, categorical, len(classes), cover, options
        grower = Grower(*given, n_threads, self.comm)
        return TreeLearner(grower, codes, cover, SAMPLERS[params["resample"]], self.comm)

    def n_parameters(self, ensemble: Any) -> float:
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


@dataclass(eq=False)
class SklearnData(TrainingData):
    """X much as the user gave it, for a scikit-learn `estimator`."""

    estimator: Any = None

    def take(self, rows: np.ndarray | slice, reader: Ensemble | None = None) -> Any:
        return _safe_indexing(self.X, rows)

    def hashes(self, salt: int, n_threads: int) -> np.ndarray:
        """Equal rows are recognised only where X is all numbers."""
        X = self.X
        if is_into_dataframe(X):
            X = np.asarray(X)
        if X.dtype.kind not in "biuf":
            X = np.arange(self.n_rows)[:, None]
        X = X.tocsr().astype(float) if issparse(X) else X.reshape(len(X), -1).astype(float)
        return hash_rows(X, salt, n_threads)

    def encode(self, X: Any, name: str) -> Any:
        check_names(column_names(X), self.schema, name)
        return for_sklearn_learner(
            X, self.estimator, is_into_dataframe(self.X), self.schema.n_columns
        )[1]

    def learner(
        self, params: dict[str, Any], traits: Algorithm, classes: np.ndarray, cover: Any
    ) -> Learner:
        estimator, sampler = self.estimator, SAMPLERS[params["resample"]]
        name = type(estimator).__name__
        if fault := _mismatch(traits, estimator):
            algorithm = params["algorithm"].lower()
            raise ValueError(f"algorithm={algorithm!r} {fault}, so it cannot boost this {name}.")
        if sampler is None and weight_keyword(estimator) is None:
            if len(classes):
                raise ValueError(
                    f"{name} doesn't support sample_weight. Boost it with resample=True."
                )
            sampler = draw_by_weight
        return SklearnLearner(estimator, self.X, classes, traits.answer, sampler)

    def n_parameters(self, ensemble: Ensemble) -> float:
        return math.inf  # nothing is known of the estimator


def read_data(
    params: dict[str, Any], X: Any, sample_weight: Any, earlier: FittedModel | None = None
) -> TrainingData:
    """Check and convert what `fit` is given: for a warm start, as the `earlier` fit did."""
    weight, estimator = check_weights(sample_weight, X), params["estimator"]
    schema, named = earlier.model.schema if earlier else None, params["categorical_features"]
    if schema is not None and not issparse(X):
        check_names(column_names(X), schema, "X")
    if tree_params(params) is None:
        for name in ("categorical_features", "text_features"):
            if not (params[name] is None or isinstance(params[name], str)):
                warn(f"{name} is ignored: it is only for the built-in trees.")
        as_frame = getattr(earlier.ensemble, "takes_frames", False) if earlier else True
        n_columns = schema.n_columns if schema else None
        learned, rows = for_sklearn_learner(X, estimator, as_frame, n_columns)
        return SklearnData(schema or learned, rows, weight, given=X, estimator=estimator)
    if schema is None:
        return TreeData(*learn_schema(X, named, weight, params["text_features"]), weight, given=X)
    schema = with_new_terms(schema, [X], weight, LOCAL)
    return TreeData(schema, encode(X, schema, most_unseen=0.02), weight, given=X)


def _mismatch(traits: Algorithm, estimator: Any) -> str | None:
    """Say why an algorithm cannot boost an estimator, if it cannot."""
    has_tags = hasattr(estimator, "__sklearn_tags__")
    if traits.multilabel:
        return "grows its own trees, which vote on every label at once"
    if traits.answer == "probabilities" and not hasattr(estimator, "predict_proba"):
        return "needs a learner with predict_proba"
    # A median picks one learner's prediction, so it can be of classes that are numbers.
    adds_numbers = traits.answer == "numbers" and traits.decision != "median"
    if adds_numbers and has_tags and is_classifier(estimator):
        return "fits its learners to numbers, and needs a regressor"
    if traits.answer == "votes" and has_tags and is_regressor(estimator):
        return "needs a classifier"
    return None
