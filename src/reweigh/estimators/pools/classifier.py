"""Boosting over classifiers that already exist."""

from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from reweigh.estimators.pools.base import BasePool, PoolData
from reweigh.estimators.pools.votes import encode_votes, learn_votes, named, open_pool
from reweigh.model.schema import Schema
from reweigh.runtime.threads import count_threads
from reweigh.tables.cells import DenseTable
from reweigh.tables.checks import check_names, check_width
from reweigh.tables.containers import as_records
from reweigh.training.options import Options
from reweigh.training.progress import Callback, Monitor, Progress
from reweigh.training.weights import check_weights


@dataclass(eq=False, repr=False)
class PoolBoostClassifier(BasePool):
    """The best weighted team from a pool of rules, detectors or fitted models.

    Each round takes the classifier with the least weighted error or, where some abstain, the least
    `W0 + 2 sqrt(Wright Wwrong)`. With two classes, one that is worse than chance is flipped.

    A classifier *votes* if it gives only class labels, and abstains where it gives a missing
    value. Any other gives a *score*, for which a threshold is learned.

    Parameters
    ----------
    estimators : list, dict or list of (name, classifier), optional
        Fitted estimators, or callables that take X and give a value for each sample. They are
        never fitted, also after `clone`. Give samples that they were not trained on.
        By default X holds the votes, with a column for each classifier.
    n_estimators : int, optional
        The most rounds. By default the size of the pool, and with `reuse` at least 50.
    reuse : bool, default=False
        Whether a classifier may be chosen more than once.
    learning_rate, random_state, calibration, class_weight, n_iter_no_change, \
validation_fraction, scoring, n_jobs, verbose
        As in `AdaBoostClassifier`.

    Attributes
    ----------
    members_ : ndarray of shape (n_estimators_,)
        The chosen classifiers' positions in the pool, in the order of choice.
    team_ : list of TeamMember
        The same, with names, weights, flips, abstentions and thresholds.
    estimators_ : list
        The chosen `estimators`, or else `team_`.
    feature_importances_ : ndarray
        Each classifier's share of the alphas.
    classes_, n_estimators_, estimator_weights_, estimator_errors_, stop_reason_, notes_
        As in `AdaBoostClassifier`.

    Examples
    --------
    >>> from reweigh import PoolBoostClassifier
    >>> votes = [["spam", "ham"], ["spam", "ham"], ["spam", "spam"], ["ham", None]]
    >>> model = PoolBoostClassifier().fit(votes, ["spam", "spam", "ham", "ham"])
    >>> [str(member) for member in model.team_]
    ['x1, flipped', 'x0']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BasePool._parameter_constraints,
        "estimators": [list, tuple, dict, None],
    }
    # Where metadata is routed, these may be meant for a splitter alone.
    __metadata_request__fit: ClassVar = {"groups": False, "times": False}

    estimators: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        monitor: Monitor | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Choose the team.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_classifiers)
            Votes and scores. With `estimators`, whatever they take.
        y : array-like of shape (n_rows,)
        sample_weight, groups, times, X_val, y_val, sample_weight_val, monitor, callback : optional
            As in `AdaBoostClassifier.fit`.

        Returns
        -------
        self
        """
        params = self._check_params()
        params["estimators"] = estimators = copy(self.estimators)
        said = open_pool(X, estimators)
        target = self._read_target(y, said.shape[0])
        weight = check_weights(sample_weight, target.values)
        schema, votes = learn_votes(said, target.classes, count_threads(self.n_jobs))

        def read(X_val: Any) -> np.ndarray:
            other = open_pool(X_val, estimators)
            check_names(other.names, schema, "X_val")
            return self._read(other, schema, np.arange(schema.n_columns))

        data = PoolData(schema, votes, target, weight, given=X, read=read, reuse=self.reuse)
        data = data.with_keys(groups, times, Options.of(params).seed)
        progress = Progress(monitor, self.verbose, callback)
        return self._boost(params, data, (X_val, y_val, sample_weight_val), progress)

    def __sklearn_clone__(self) -> Self:
        """Share the pool, which a clone would otherwise leave unfitted."""
        bare = copy(self)
        bare.estimators = None
        twin = super(PoolBoostClassifier, bare).__sklearn_clone__()
        twin.estimators = self.estimators
        return twin

    @property
    def _reads_table(self) -> bool:
        return self._fitted_params["estimators"] is None

    def _sections(self) -> dict[str, Any]:
        if not self._reads_table:
            raise ValueError(
                "A pool of estimators or callables cannot be saved as JSON, which holds no code. "
                "Use pickle or joblib.dump."
            )
        return {}

    def _members(self) -> list[Any]:
        if self._reads_table:
            return self.team_
        _, pool = named(self._fitted_params["estimators"])
        return [pool[position] for position in self.members_]

    def _prepare(self, X: Any) -> np.ndarray:
        if self._reads_table:
            self._check_names(X)
            X = self._records.table(records) if (records := as_records(X)) else X
        said = open_pool(X, self._fitted_params["estimators"])
        return self._read(said, self.schema_, self._forest.used_columns)

    def _read(self, said: DenseTable, schema: Schema, columns: np.ndarray) -> np.ndarray:
        check_width(said.shape[1], schema.n_columns, type(self).__name__)
        return encode_votes(said, schema, columns, count_threads(self.n_jobs))
