"""What the boosters over a pool share."""

from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
from msgspec.structs import replace

from reweigh.boosting.rules.discrete import Abstaining
from reweigh.estimators.classifier import AdaBoostClassifier
from reweigh.estimators.methods import BaseClassifier
from reweigh.estimators.pools.data import PoolData
from reweigh.estimators.pools.team import TeamMember, read_team
from reweigh.estimators.pools.votes import vote_column
from reweigh.explain.importances import normalised
from reweigh.learners.pool.trees import silences
from reweigh.model.document import Document
from reweigh.model.forest import Forest
from reweigh.tables import encode_labels
from reweigh.training import targets
from reweigh.training.fit import fit_model
from reweigh.training.fitted import FittedModel
from reweigh.training.options import Options
from reweigh.training.progress import Callback, Monitor, Progress
from reweigh.training.session import FitSession, start_fit
from reweigh.training.validation import read_validation
from reweigh.training.weights import starting_weights

_FEWEST_REUSED_ROUNDS = 50
_SHARED = (
    "learning_rate",
    "random_state",
    "calibration",
    "class_weight",
    "n_iter_no_change",
    "validation_fraction",
    "scoring",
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

    @cached_property
    def members_(self) -> np.ndarray:
        """The position in the pool of each round's choice."""
        return self._forest.column[self._forest.root[:-1]].astype(np.intp)

    @cached_property
    def team_(self) -> list[TeamMember]:
        """Each round's choice, with its weight and how it is used."""
        return read_team(self._forest, self._fitted.model, self.classes_.tolist())

    @property
    def estimator_(self) -> Any:
        """A pool has no weak learner to fit."""
        raise AttributeError(f"{type(self).__name__} chooses its members; see team_.")

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each of the pool's columns' share of the alphas."""
        return normalised(
            np.bincount(self.members_, self._fitted.model.alphas, self.schema_.n_columns)
        )

    def row_weights(self, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
        """Give the boosting weights that the rows have after the last round. They sum to 1."""
        scores = self._scores(X)
        target = self._fitted.target(y, len(scores))
        labels, weight = (
            target.values,
            starting_weights(self._fitted_options, target, sample_weight),
        )
        votes = scores * [-0.5, 0.5] if self.n_classes_ == 2 else scores
        lead = votes[np.arange(len(labels)), labels] - votes.mean(axis=1)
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

    @property
    def _reads_table(self) -> bool:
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
        data: PoolData,
        validation: tuple[Any, Any, Any],
        callback: Callback | None,
        monitor: Monitor | None,
    ) -> FitSession:
        """Choose the team, and become it."""
        n_columns, asked = data.schema.n_columns, params["n_estimators"]
        if params["reuse"]:
            n_rounds = asked or max(n_columns, _FEWEST_REUSED_ROUNDS)
        else:
            n_rounds = min(asked or n_columns, n_columns)
        options = Options.of(params | {"n_estimators": n_rounds})
        session = start_fit(options, data, read_validation(data, *validation), rule=Abstaining)
        model, ensemble = fit_model(session, Progress(monitor, options.verbose, callback))
        if model.stop_reason == "n_estimators" and not params["reuse"] and n_rounds != asked:
            model = replace(model, stop_reason="pool_exhausted")
        if silences(cast(Forest, ensemble.forest)).any():
            model = replace(model, error_bounds=[])  # the rounds' errors leave silent rows out
        self._fitted_params = params
        self.notes_ = {}
        self._adopt(FittedModel(replace(model, planned_rounds=int(asked or n_rounds)), ensemble))
        return session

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
