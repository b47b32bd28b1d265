"""The training rows, made ready for one kind of weak learner."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy.sparse import issparse
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_array, indexable

from reweigh.boosting.quantiles import quantile
from reweigh.engine.data.hashing import hash_rows
from reweigh.engine.grower import Grower
from reweigh.learners.foreign import SklearnLearner, weight_keyword
from reweigh.learners.levels import LevelCodes, column_of
from reweigh.learners.protocol import Ensemble, Learner
from reweigh.learners.tree import TreeLearner
from reweigh.learners.weights import SAMPLERS, draw_by_weight
from reweigh.model.algorithms import Algorithm
from reweigh.model.schema import Schema
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables import column_names, encode, learn_schema
from reweigh.tables.checks import check_names, check_width
from reweigh.tables.containers import as_frame
from reweigh.tables.learning import with_new_terms
from reweigh.training import targets, weights
from reweigh.training.fitted import FittedModel
from reweigh.training.folds import Folds, as_times, hash_groups, orderliness
from reweigh.training.options import Options, engine_options
from reweigh.training.progress import warn
from reweigh.training.targets import Target
from reweigh.training.terms import without_rare_terms

_NO_CHANCE = 10  # rows of a class, which seldom all lie in one half by chance


@dataclass(frozen=True, eq=False)
class TrainingData(ABC):
    """The training rows, or one shard of them."""

    schema: Schema  # the same on every shard
    X: Any  # at least one row, in the form that the weak learner takes
    target: Target
    sample_weight: np.ndarray | None = None
    comm: Communicator = LOCAL
    _: KW_ONLY
    given: Any = None  # X as the user gave it, for a scoring function to look at
    groups: np.ndarray | None = None  # for `Folds`, as are `times`
    times: np.ndarray | None = None
    partitions: np.ndarray | None = None  # on a cluster, where each row's partition starts
    class_factor: np.ndarray | None = None  # what multiplies each class's weights

    @property
    def n_rows(self) -> int:
        """How many rows this shard has."""
        return len(self.target.values)

    @cached_property
    def given_weight(self) -> np.ndarray:
        """The sample weights, which are 1 if none were given."""
        return np.ones(self.n_rows) if self.sample_weight is None else self.sample_weight

    @cached_property
    def weight(self) -> np.ndarray:
        """The weights with which boosting starts."""
        return self.class_weighted(self.given_weight, self.target)

    @property
    def cover(self) -> np.ndarray | None:
        """The same, or None if all are 1."""
        return None if self.sample_weight is None and self.class_factor is None else self.weight

    def class_weighted(self, weight: np.ndarray, target: Target) -> np.ndarray:
        """Multiply any rows' weights by their classes'."""
        return weight if self.class_factor is None else weight * self.class_factor[target.values]

    def with_class_weights(self, options: Options) -> Self:
        """Weigh the classes, and mark those that have no weight."""
        factor = weights.class_factors(options, self.target, self.given_weight, self.comm)
        if factor is None and self.sample_weight is None:
            return self
        weight = replace(self, class_factor=factor).weight
        absent = weights.weightless_classes(self.target, weight, self.comm)
        return replace(self, target=replace(self.target, absent=absent), class_factor=factor)

    def with_keys(self, groups: Any, times: Any, seed: int) -> Self:
        """Take the rows' groups and times as the user gives them. Either may be None."""
        keys: dict[str, Any] = {}
        if groups is not None:
            keys["groups"] = hash_groups(groups, seed)
        if times is not None:
            keys["times"] = as_times(times)
        for name, values in keys.items():
            if len(values) != self.n_rows:
                raise ValueError(f"X has {self.n_rows} rows, but {name} has {len(values)}.")
        return replace(self, **keys) if keys else self

    def with_sorted_date_as_time(self) -> Self:
        """Take a date by which the rows are sorted for their time, unless they have keys.

        If a class comes or goes, the later rows could not judge a model of the earlier ones.
        """
        if self.groups is not None or self.times is not None:
            return self
        best, times = 0.0, None
        for dates in map(as_times, self._dates()):
            if (order := orderliness(dates, self.comm, self.partitions)) > best:
                best, times = order, dates
        if times is None or not self._classes_last(times):
            return self
        return replace(self, times=times)

    def _classes_last(self, times: np.ndarray) -> bool:
        """Say whether each class of some size has rows in both halves of the time."""
        if (labels := self.target.labels) is None:
            return True
        is_late = times > quantile(times, self.given_weight, 0.5, self.comm)
        cells = np.bincount(2 * labels.astype(int) + is_late, None, 2 * len(self.target.classes))
        early, late = self.comm.sum(cells).reshape(-1, 2).T
        return not ((early * late == 0) & (early + late >= _NO_CHANCE)).any()

    def folds(self, options: Options) -> Folds:
        """Say how these rows are to be held out."""
        return Folds(
            self.hashes(options.seed, options.n_threads),
            self.target,
            self.given_weight,
            weight=None if self.class_factor is None else self.weight,
            groups=self.groups,
            times=self.times,
            columns=self._columns,
            comm=self.comm,
            n_threads=options.n_threads,
        )

    def scaled(self, factor: np.ndarray) -> Self:
        """Multiply the sample weights."""
        return replace(self, sample_weight=weights.scale(self.given_weight, factor))

    def part(self, factor: np.ndarray) -> Self:
        """Multiply the sample weights, and copy the rows that keep some weight."""
        (rows,) = (self.weight * factor).nonzero()
        is_plain = self.sample_weight is None and factor.dtype == bool
        weight = None if is_plain else weights.scale(self.given_weight, factor)[rows]
        keys = {"groups": self.groups, "times": self.times, "partitions": self.partitions}
        kept: dict[str, Any] = {name: each[rows] for name, each in keys.items() if each is not None}
        X, target = self.take(rows), self.target[rows]
        return replace(self, X=X, target=target, sample_weight=weight, **kept)

    def take(self, rows: np.ndarray | slice, reader: Ensemble | None = None) -> Any:
        """Give some rows of X. Given their `reader`, columns that it ignores may be left blank."""
        return self.X[rows]

    def take_given(self, rows: np.ndarray, scoring: Any) -> Any:
        """Give some rows as the user gave them, if `scoring` is a function that may look."""
        return _safe_indexing(indexable(self.given)[0], rows) if callable(scoring) else rows

    def hashes(self, salt: int, n_threads: int) -> np.ndarray:
        """Give each row a number in [0, 1): the same for equal rows."""
        return hash_rows(self._numbers(), salt, n_threads)

    @abstractmethod
    def encode(self, X: Any, name: str) -> Any:
        """Convert other rows as the training rows were converted. Errors call them `name`."""

    @abstractmethod
    def learner(self, options: Options, traits: Algorithm, classes: np.ndarray) -> Learner:
        """Make the weak learner that tells these classes apart, or fits numbers."""

    def advice(self, usual: str) -> str:
        """Say what to try when the model has learned too little."""
        return usual

    def _numbers(self) -> Any:
        """Give the rows as a matrix of floats."""
        return self.take(slice(None))

    def _columns(self) -> Iterator[np.ndarray]:
        X = self._numbers()
        X = X.tocsc() if issparse(X) else X
        n_columns = X.shape[1] if self.schema.text_columns else self.schema.n_columns
        return (column_of(X, at) for at in range(min(n_columns, X.shape[1])))

    def _dates(self) -> Iterator[Any]:
        """Yield the columns of dates."""
        special = self.schema.special
        return (column_of(self.X, at) for at in special if special[at].kind == "date")


@dataclass(frozen=True, eq=False)
class TreeData(TrainingData):
    """A matrix of floats, for our own trees. See `LevelCodes` and `Draft` for its levels."""

    level_groups: dict[int, np.ndarray] = field(default_factory=dict)
    small_levels: dict[int, dict[int, float]] = field(default_factory=dict)

    def part(self, factor: np.ndarray) -> Self:
        part = super().part(factor)
        if self.schema.text_columns and issparse(part.X):
            return replace(part, X=without_rare_terms(part.X, self.schema))
        return part

    def encode(self, X: Any, name: str) -> Any:
        if not issparse(X):
            check_names(column_names(X), self.schema, name)
        return encode(X, self.schema)

    def learner(self, options: Options, traits: Algorithm, classes: np.ndarray) -> Learner:
        schema, categorical = self.schema, np.zeros(self.schema.n_features, bool)
        dates = [at for at, column in schema.special.items() if column.kind == "date"]
        features = chain(schema.special, *map(schema.derived_from, dates))
        special = [(at, schema.column(at)) for at in features]
        for position, column in special:
            categorical[position] = column.kind == "category" and not column.ordered
        ordered = {at: len(column.categories) for at, column in special if column.ordered}
        tree = (options.tree or {}) | {"max_bins": options.max_bins}
        if options.level_penalty:  # which is in rows, and the engine's in cover
            n_rows = weights.count_rows(self.given_weight, self.comm)
            cover = self.comm.sum(self.weight.sum()) / n_rows
            tree["level_penalty"] = options.level_penalty * cover
        tree["monotonic_cst"] = options.directions(schema)
        if len(classes) == 1 and traits.answer == "votes":  # SAMME stands in for another rule
            tree["criterion"] = "gini"
        shape = engine_options(tree, self.comm.sum(self.n_rows), schema.n_features)
        given = self.X, categorical, len(classes), self.cover, shape
        grower = Grower(*given, options.n_threads, self.comm)
        codes = LevelCodes(self.level_groups, ordered)
        return TreeLearner(grower, codes, SAMPLERS[options.resample])

    def _numbers(self) -> Any:
        return self.X


@dataclass(frozen=True, eq=False)
class SklearnData(TrainingData):
    """X much as the user gave it, for a scikit-learn `estimator`."""

    estimator: Any = None

    def take(self, rows: np.ndarray | slice, reader: Ensemble | None = None) -> Any:
        return _safe_indexing(self.X, rows)

    def encode(self, X: Any, name: str) -> Any:
        check_names(column_names(X), self.schema, name)
        takes_frames = is_into_dataframe(self.X)
        return for_sklearn_learner(X, self.estimator, takes_frames, self.schema.n_columns)[1]

    def learner(self, options: Options, traits: Algorithm, classes: np.ndarray) -> Learner:
        estimator, sampler = self.estimator, SAMPLERS[options.resample]
        name = type(estimator).__name__
        if fault := _mismatch(traits, estimator):
            algorithm = options.algorithm
            raise ValueError(f"algorithm={algorithm!r} {fault}, so it cannot boost this {name}.")
        needs_sampler = sampler is None and weight_keyword(estimator) is None
        if needs_sampler and len(classes):
            raise ValueError(f"{name} doesn't support sample_weight. Boost it with resample=True.")
        sampler = draw_by_weight if needs_sampler else sampler
        return SklearnLearner(estimator, self.X, classes, traits.answer, sampler)

    def _numbers(self) -> Any:
        """Equal rows are recognised only where X is all numbers."""
        X: Any = np.asarray(self.X) if is_into_dataframe(self.X) else self.X
        if X.dtype.kind not in "biuf":
            X = np.arange(self.n_rows)[:, None]
        return X.tocsr().astype(float) if issparse(X) else X.reshape(len(X), -1).astype(float)

    def _dates(self) -> Iterator[Any]:
        if (frame := as_frame(self.X)) is not None:
            for name, kind in frame.schema.items():
                if kind in (nw.Date, nw.Datetime):
                    yield frame.get_column(name).to_numpy()


def read_data(
    options: Options,
    X: Any,
    y: Any,
    sample_weight: Any,
    earlier: FittedModel | None = None,
    multilabel: bool = False,
) -> TrainingData:
    """Check and convert what `fit` is given: for a warm start, as the `earlier` fit did.

    `multilabel` allows several labels on a row, whatever the algorithm.
    """
    weight = weights.check_weights(sample_weight, X)
    schema = earlier.model.schema if earlier else None
    if schema is not None and not issparse(X):
        check_names(column_names(X), schema, "X")
    make: Any = TreeData
    if options.tree is None:
        for name in ("categorical_features", "text_features"):
            if not isinstance(getattr(options, name), str | None):
                warn(f"{name} is ignored: it is only for the built-in trees.")
        takes_frames = getattr(earlier.ensemble, "takes_frames", False) if earlier else True
        n_columns = schema.n_columns if schema else None
        learned, rows = for_sklearn_learner(X, options.estimator, takes_frames, n_columns)
        schema, make = schema or learned, partial(SklearnData, estimator=options.estimator)
    elif schema is None:
        schema, rows = learn_schema(X, options.categorical_features, weight, options.text_features)
    else:
        schema = with_new_terms(schema, [X], weight, LOCAL)
        rows = encode(X, schema, n_trained=np.inf)
    if options.traits.regression:
        target = targets.numbers(y, rows.shape[0])
    else:
        target = targets.classes(y, rows.shape[0], multilabel or options.traits.multilabel)
    return make(schema, rows, target, weight, given=X)


def for_sklearn_learner(
    X: Any,
    estimator: Any,
    takes_frames: bool,
    n_columns: int | None = None,
    name: str = "the model",
) -> tuple[Schema, Any]:
    """Pass X on as scikit-learn does, but leave it to the learner to accept NaN or text.

    With `takes_frames`, a data frame stays as it is. Learners that were fitted to arrays get one
    only if they are pipelines, which may pick columns by name, or if it holds more than numbers.
    """
    rows, keeps_frames = X, takes_frames or isinstance(estimator, Pipeline)
    if not (keeps_frames and is_into_dataframe(X) and all(X.shape)):
        rows = check_array(
            X, accept_sparse=["csr", "csc"], allow_nd=True, dtype=None, ensure_all_finite=False
        )
        rows = X if is_into_dataframe(X) and rows.dtype == object else rows
    if n_columns is not None:
        check_width(rows.shape[1], n_columns, name)
    return Schema(rows.shape[1], column_names(X)), rows


def _mismatch(traits: Algorithm, estimator: Any) -> str | None:
    """Say why an algorithm cannot boost an estimator, if it cannot."""
    has_tags = hasattr(estimator, "__sklearn_tags__")
    if traits.has_vector_leaves:
        return "grows its own trees, which serve every class at once"
    if traits.answer == "probabilities" and not hasattr(estimator, "predict_proba"):
        return "needs a learner with predict_proba"
    # A median picks one learner's prediction, so it can be of classes that are numbers.
    adds_numbers = traits.answer == "numbers" and traits.decision != "median"
    if adds_numbers and has_tags and is_classifier(estimator):
        return "fits its learners to numbers, and needs a regressor"
    if traits.answer == "votes" and has_tags and is_regressor(estimator):
        return "needs a classifier"
    return None
