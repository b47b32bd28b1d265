"""The training data of a pool."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reweigh.engine.data.hashing import hash_rows
from reweigh.learners.pool.learner import PoolLearner
from reweigh.learners.protocol import Learner
from reweigh.model.algorithms import Algorithm
from reweigh.runtime.threads import count_threads
from reweigh.training.data import TrainingData


@dataclass(eq=False, kw_only=True)
class PoolData(TrainingData):
    """What a pool says of the training samples. Its `X` is their `Votes`.

    Attributes
    ----------
    read : callable
        Gives other samples as a forest takes them, with every column filled.
    content : ndarray of shape (n_rows, 1), optional
        What tells the samples apart, where their scores would differ by rounding.
    groups : ndarray of shape (n_rows,), optional
        A hash of each sample's group.
    """

    read: Callable[[Any], np.ndarray]
    content: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return len(self.X.codes)

    def take(self, rows: np.ndarray | slice, reader: Any = None) -> np.ndarray:
        columns = reader.forest.used_columns if reader else np.arange(self.schema.n_columns)
        return self.X.matrix(np.arange(self.n_rows)[rows], columns)

    def hashes(self, salt: int, n_threads: int) -> np.ndarray:
        said = self.X.codes.view(np.float64), self.X.scores.T  # only the bits matter
        parts = [part for part in said if part.size] if self.content is None else [self.content]
        own = np.sum([hash_rows(part, salt, n_threads) for part in parts], 0) % 1
        # Rows are held out in the order of their hashes, so neighbours go together.
        return own if self.groups is None else (self.groups + own * 2.0**-24) % 1

    def encode(self, X: Any, name: str) -> np.ndarray:
        return self.read(X)

    def learner(
        self, params: dict[str, Any], traits: Algorithm, classes: np.ndarray, cover: Any
    ) -> Learner:
        n_threads = count_threads(params["n_jobs"])
        return PoolLearner(self.X, len(classes), cover, bool(params["reuse"]), n_threads)

    def n_parameters(self, ensemble: Any) -> float:
        """The best of m columns fits chance about as well as log(m) parameters would."""
        return len(ensemble.forest) * (1 + math.log(self.schema.n_columns))

    def advice(self, usual: str) -> str:
        return "The pool needs members that tell more of the classes apart."
