"""What the boosters over a pool share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from reweigh.boosting.rules.discrete import Abstaining
from reweigh.engine.data.hashing import hash_rows
from reweigh.estimators.classifier import AdaBoostClassifier
from reweigh.estimators.methods import BaseClassifier
from reweigh.estimators.pools.votes import vote_column
from reweigh.explain.importances import normalised
from reweigh.learners.pool.learner import PoolLearner
from reweigh.learners.pool.votes import side_votes, silences
from reweigh.learners.protocol import Learner
from reweigh.model.algorithms import Algorithm
from reweigh.model.document import Document
from reweigh.model.forest import Forest
from reweigh.tables import encode_labels
from reweigh.training import targets
from reweigh.training.data import TrainingData
from reweigh.training.fit import fit_model
from reweigh.training.fitted import FittedModel
from reweigh.training.options import Options
from reweigh.training.progress import Progress
from reweigh.training.session import start_fit
from reweigh.training.validation import read_validation
from reweigh.training.weights import starting_weights

_FEWEST_REUSED_ROUNDS = 50


@dataclass(frozen=True, eq=False, kw_only=True)
class PoolData(TrainingData):
    """What a pool says of the training samples. Its `X` is their `Votes`."""

    read: Callable[[Any], np.ndarray]  # gives other samples as a forest takes them, in full
    reuse: bool  # whether a member may be chosen again

    def take(self, rows: np.ndarray | slice, reader: Any = None) -> np.ndarray:
        columns = reader.forest.used_columns if reader else np.arange(self.schema.n_columns)
        return self.X.matrix(np.arange(self.n_rows)[rows], columns)

    def hashes(self, salt: int, n_threads: int) -> np.ndarray:
        said = self.X.codes.view(np.float64), self.X.scores.T  # only the bits matter
        return np.sum([hash_rows(part, salt, n_threads) for part in said if part.size], 0) % 1

    def encode(self, X: Any, name: str) -> np.ndarray:
        return self.read(X)

    def learner(self, options: Options, traits: Algorithm, classes: np.ndarray) -> Learner:
        return PoolLearner(self.X, len(classes), self.cover, self.reuse, options.n_threads)

    def advice(self, usual: str) -> str:
        return "The pool needs members that tell more of the classes apart."

    def _dates(self) -> Iterator[np.ndarray]:
        dates = (at for at, column in self.schema.special.items() if column.kind == "date")
        return (self.X.scores[self.X.place[at]] for at in dates)


class TeamMember(NamedTuple):
    """One round's choice.

    Attributes
    ----------
    column : int
        Its position in the pool.
    name : str
    alpha, error : float
        The error is weighted, over the rows on which it speaks, and after any flip.
    flipped : bool
        With two classes: whether its votes are reversed, or its high scores mean the first class.
    abstains : float
        The share of the training rows on which it is silent, by sample and class weight.
    threshold : float or None
        None for a column of votes.
    below, above : class label or None
        What a score up to the threshold votes for, and what a higher one does.
    """

    column: int
    name: str
    alpha: float
    error: float
    flipped: bool
    abstains: float
    threshold: float | None = None
    below: Any = None
    above: Any = None

    def __str__(self) -> str:
        if self.threshold is None:
            return f"{self.name}, flipped" if self.flipped else self.name
        if self.below == self.above:
            return f"{self.name}, always {self.below}"
        return f"{self.name} > {self.threshold:.7g}: {self.above}, else {self.below}"


@dataclass(eq=False, repr=False, kw_only=True)
class BasePool(BaseClassifier):
    """A weighted team, chosen from the columns of a table of votes and scores."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **AdaBoostClassifier._parameter_constraints,
        "n_estimators": [*AdaBoostClassifier._parameter_constraints["n_estimators"], None],
        "reuse": ["boolean"],
    }

    n_estimators: int | None = None
    reuse: bool = False
    learning_rate: float = 1.0
    random_state: Any = None
    calibration: str | None = "auto"
    class_weight: Any = None
    n_iter_no_change: int | None = None
    validation_fraction: float | None = 0.1
    scoring: Any = "loss"
    n_jobs: int | None = None
    verbose: int = 0

    @cached_property
    def members_(self) -> np.ndarray:
        """The position in the pool of each round's choice."""
        return self._forest.column[self._forest.root[:-1]].astype(np.intp)

    @cached_property
    def team_(self) -> list[TeamMember]:
        """Each round's choice, with its weight and how it is used."""
        forest, model, classes = self._forest, self._fitted.model, self.classes_.tolist()
        team, silent = [], silences(forest).tolist()
        for t, (below, above) in enumerate(side_votes(forest, len(classes)).tolist()):
            root = forest.root[t]
            column, flipped = int(forest.column[root]), len(classes) == 2 and below > above
            name = model.schema.name(column)
            facts = column, name, model.alphas[t], model.errors[t], flipped, silent[t]
            threshold = float(forest.threshold[root]) + model.schema.column(column).offset
            sides = threshold, classes[below], classes[above]
            team.append(TeamMember(*facts, *(() if forest.n_levels[root] else sides)))
        return team

    @property
    def estimator_(self) -> Any:
        """A pool has no weak learner to fit."""
        raise AttributeError(f"{type(self).__name__} chooses its members; see team_.")

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each of the pool's columns' share of the alphas."""
        alphas = self._fitted.model.alphas
        return normalised(np.bincount(self.members_, alphas, self.schema_.n_columns))

    def row_weights(self, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
        """Give the boosting weights that the rows have after the last round. They sum to 1."""
        members = FittedModel.of_forest(self._fitted.model, self._forest)
        scores = members.scores(self._prepare(X), self.n_jobs)
        target = members.target(y, len(scores))
        weight = starting_weights(self._fitted_options, target, sample_weight)
        votes = scores * [-0.5, 0.5] if self.n_classes_ == 2 else scores
        lead = votes[np.arange(len(votes)), target.values] - votes.mean(axis=1)
        return normalised(weight * np.exp(-(lead - lead[weight > 0].min()).clip(0)))

    def scorecard(self, **scale: Any) -> Any:
        """Refuse: `team_` is a pool's readable form."""
        raise ValueError("A pool has no scorecard. Read its team_ instead.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.classifier_tags.poor_score = True  # a team can be no better than its pool allows
        return tags

    @property
    def _forest(self) -> Forest:
        return cast(Forest, self._fitted.ensemble.forest)

    def _members(self) -> list[Any]:
        return self.team_

    def _read_target(self, y: Any, n_rows: int) -> targets.Target:
        found, labels = encode_labels(y, n_rows)
        if len(found) < 2:
            raise ValueError(f"y has only one class, and {type(self).__name__} needs two or more.")
        return targets.Target("classification", labels, found)

    def _boost(
        self, params: dict[str, Any], data: PoolData, validation: tuple, progress: Progress
    ) -> Self:
        """Choose the team, and become it."""
        n_columns, asked = data.schema.n_columns, params["n_estimators"]
        if data.reuse:
            n_rounds = asked or max(n_columns, _FEWEST_REUSED_ROUNDS)
        else:
            n_rounds = min(asked or n_columns, n_columns)
        options = Options.of(params | {"n_estimators": n_rounds})
        session = start_fit(options, data, read_validation(data, *validation), rule=Abstaining)
        fitted = fit_model(session, progress).changed(planned_rounds=int(asked or n_rounds))
        if fitted.model.stop_reason == "n_estimators" and not data.reuse and n_rounds != asked:
            fitted = fitted.changed(stop_reason="pool_exhausted")
        if silences(cast(Forest, fitted.ensemble.forest)).any():
            fitted = fitted.changed(error_bounds=[])  # the rounds' errors leave silent rows out
        self._fitted_params = params
        self.notes_ = {}
        self._adopt(fitted)
        return self

    def _adopt(self, fitted: FittedModel) -> None:
        super()._adopt(fitted)
        if not self._reads_table:  # the schema describes the pool, and not X
            del self.n_features_in_
            self.__dict__.pop("feature_names_in_", None)

    def _restore(self, params: dict[str, Any], read: Document, forest: Forest) -> None:
        model = read.model
        assert model.classes is not None
        voting = vote_column(model.classes.to_array())
        categories = {each for each in model.schema.special.values() if each.kind == "category"}
        n_groups = np.where(forest.n_levels[forest.root[:-1]], len(voting.categories), 2)
        are_chains = (forest.size == 2 * n_groups + 1).all() and n_groups.min() > 1
        has_others = categories - {voting} or model.schema.derived
        if model.algorithm != "samme" or not are_chains or has_others:
            raise ValueError("its trees are not the members of a pool")
