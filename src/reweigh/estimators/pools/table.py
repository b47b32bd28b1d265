"""The training table of a pool."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np

from reweigh.engine.data.hashing import hash_rows
from reweigh.learners.pool.learner import PoolLearner
from reweigh.learners.pool.votes import Votes
from reweigh.learners.protocol import Learner
from reweigh.model.schema import Schema
from reweigh.runtime.threads import count_threads
from reweigh.training.data import TrainingTable


class PoolTable(TrainingTable):
    """What a pool says of the training samples.

    Parameters
    ----------
    params : dict
        The booster's.
    schema : Schema
    votes : Votes
    sample_weight : ndarray or None
    read : callable
        Gives other samples as a forest takes them, with every column filled.
    content : ndarray of shape (n_rows, 1), optional
        What tells the samples apart, where their scores would differ by rounding.

    Attributes
    ----------
    columns : ndarray
        Those that `take` fills.
    """

    advice = "The pool needs members that tell more of the classes apart."

    def __init__(
        self,
        params: dict[str, Any],
        schema: Schema,
        votes: Votes,
        sample_weight: np.ndarray | None,
        read: Callable[[Any], np.ndarray],
        content: np.ndarray | None = None,
    ) -> None:
        self._params, self._n_threads = params, count_threads(params["n_jobs"])
        self.schema, self.votes, self.sample_weight = schema, votes, sample_weight
        self.n_rows, self.columns, self._read = len(votes.codes), np.arange(schema.n_columns), read
        said = votes.codes.view(np.float64), votes.scores.T  # only the bits matter
        self._content = [part for part in said if part.size] if content is None else [content]

    @cached_property
    def X(self) -> np.ndarray:
        """All the rows, as a forest takes them."""
        return self.take(np.arange(self.n_rows))

    def convert(self, X: Any, name: str) -> np.ndarray:
        """Convert other samples as the training samples were converted."""
        return self._read(X)

    def learner(self, algorithm: str, classes: np.ndarray, cover: np.ndarray | None) -> Learner:
        """Make the learner that chooses among the columns."""
        reuse = bool(self._params["reuse"])
        return cast(Learner, PoolLearner(self.votes, len(classes), cover, reuse, self._n_threads))

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Copy some of the rows."""
        return self.votes.matrix(rows, self.columns)

    def scores(self, ensemble: Any, rows: np.ndarray) -> np.ndarray:
        """Score some of the rows."""
        matrix = self.votes.matrix(rows, ensemble.forest.used_columns)
        return ensemble.scores(matrix, self._n_threads)

    def n_parameters(self, ensemble: Any) -> float:
        """Count parameters. The best of m columns fits chance about as well as log(m) would."""
        return len(ensemble.forest) * (1 + math.log(self.schema.n_columns))

    def hashes(self, salt: int) -> np.ndarray:
        """Give each row a number in [0, 1): the same for equal rows."""
        return np.sum([hash_rows(part, salt, self._n_threads) for part in self._content], 0) % 1
