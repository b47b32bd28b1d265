"""What the boosters over a pool share."""

from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
from msgspec.structs import replace
from sklearn.utils.metadata_routing import UNUSED

from reweigh.boosting.rules.abstaining import Abstaining
from reweigh.engine.predict.predictor import Predictor
from reweigh.estimators.base_classifier import BaseClassifier
from reweigh.estimators.classifier import AdaBoostClassifier
from reweigh.estimators.pools.table import PoolTable
from reweigh.estimators.pools.team import TeamMember, read_team
from reweigh.estimators.pools.votes import vote_column
from reweigh.explain.importances import normalised
from reweigh.learners.pool.trees import silences
from reweigh.learners.protocol import Ensemble
from reweigh.model.document import Document
from reweigh.model.forest import Forest
from reweigh.model.model import Model
from reweigh.tables import encode_labels
from reweigh.training import targets
from reweigh.training.calibrate import with_probabilities
from reweigh.training.history import with_history
from reweigh.training.inputs import check_weights, weigh_classes
from reweigh.training.progress import Monitor, Progress
from reweigh.training.session import FitResult, FitSession

_FEWEST_REUSED_ROUNDS = 50
_SHARED = (
    "learning_rate",
    "random_state",
    "calibration",
    "class_weight",
    "n_iter_no_change",
    "validation_fraction",
    "n_jobs",
    "verbose",
)


class BasePool(BaseClassifier):
    """A weighted team, chosen from the columns of a table of votes and scores."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{name: AdaBoostClassifier._parameter_constraints[name] for name in _SHARED},
        "n_estimators": [*AdaBoostClassifier._parameter_constraints["n_estimators"], None],
        "reuse": ["boolean"],
    }
    __metadata_request__fit: ClassVar[dict[str, str]] = {"monitor": UNUSED}

    @cached_property
    def members_(self) -> np.ndarray:
        """The position in the pool of each round's choice."""
        return self._forest.column[self._forest.root[:-1]].astype(np.intp)

    @cached_property
    def team_(self) -> list[TeamMember]:
        """Each round's choice, with its weight and how it is used."""
        return read_team(self._forest, self._model, self.classes_.tolist())

    @property
    def estimator_(self) -> Any:
        """A pool has no weak learner to fit."""
        raise AttributeError(f"{type(self).__name__} chooses its members; see team_.")

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each of the pool's columns' share of the alphas."""
        return normalised(np.bincount(self.members_, self._model.alphas, self.schema_.n_columns))

    def row_weights(self, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
        """Give the boosting weights that the rows have after the last round. They sum to 1."""
        scores = self._scores(X)
        labels = self._target(y, len(scores)).values
        weight = check_weights(sample_weight, labels)
        weight = np.ones(len(labels)) if weight is None else weight
        if by_class := self._fitted_params["class_weight"]:
            weight *= weigh_classes(by_class, self.classes_, labels, weight)[labels]
        votes = scores * [-0.5, 0.5] if self.n_classes_ == 2 else scores
        lead = votes[np.arange(len(labels)), labels] - votes.mean(axis=1)
        return normalised(weight * np.exp(-(lead - lead[weight > 0].min()).clip(0)))

    def scorecard(self) -> Any:
        """Refuse: `team_` is a pool's readable form."""
        raise ValueError("A pool has no scorecard. Read its team_ instead.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.classifier_tags.poor_score = True  # a team can be no better than its pool allows
        return tags

    @property
    def _forest(self) -> Forest:
        self._check_fitted()
        return cast(Predictor, self._ensemble).forest

    @property
    def _reads_votes(self) -> bool:
        """Whether X itself is the table of votes."""
        return False

    def _members(self) -> list[Any]:
        return self.team_

    def _read_target(self, y: Any, n_rows: int) -> targets.Target:
        found, labels = encode_labels(y, n_rows)
        if len(found) < 2:
            raise ValueError(f"y has only one class, and {type(self).__name__} needs two or more.")
        return targets.Target("classification", labels, found)

    def _boost(
        self,
        params: dict[str, Any],
        table: PoolTable,
        target: targets.Target,
        validation: tuple[Any, Any],
        monitor: Monitor | None,
    ) -> FitSession:
        """Choose the team, and become it."""
        n_columns, asked = table.schema.n_columns, params["n_estimators"]
        if params["reuse"]:
            n_rounds = asked or max(n_columns, _FEWEST_REUSED_ROUNDS)
        else:
            n_rounds = min(asked or n_columns, n_columns)
        options = params | {"n_estimators": n_rounds, "resample": False}
        progress = Progress(monitor, params["verbose"])
        session = FitSession(options, "samme", table, target, validation, progress)
        fitted = session.run(Abstaining, [0.0] * session.problem.n_outputs, None)
        model = with_probabilities(session, fitted, Abstaining)
        if model.stop_reason == "n_estimators" and not params["reuse"] and n_rounds != asked:
            model = replace(model, stop_reason="pool_exhausted")
        forest = cast(Predictor, fitted.ensemble).forest
        table.columns = forest.used_columns
        model, _ = with_history(session, FitResult(model, fitted.ensemble))
        if silences(forest).any():
            model = replace(model, error_bounds=[])  # the rounds' errors leave silent rows out
        self._fitted_params = params
        self.notes_: dict[str, Any] = {}
        self._adopt(replace(model, planned_rounds=int(asked or n_rounds)), fitted.ensemble)
        return session

    def _adopt(self, model: Model, ensemble: Ensemble) -> None:
        super()._adopt(model, ensemble)
        if not self._reads_votes:  # the schema describes the pool, and not X
            del self.n_features_in_
            self.__dict__.pop("feature_names_in_", None)

    def _restore(self, params: dict[str, Any], read: Document, forest: Forest) -> None:
        model = read.model
        assert model.classes is not None
        voting = vote_column(model.classes.to_array())
        categories = {each for each in model.schema.special.values() if each.kind == "category"}
        n_groups = np.where(forest.n_levels[forest.root[:-1]], len(voting.categories), 2)
        are_chains = (forest.size == 2 * n_groups + 1).all() and n_groups.min() > 1
        if model.algorithm != "samme" or not are_chains or categories - {voting}:
            raise ValueError("its trees are not the members of a pool")
