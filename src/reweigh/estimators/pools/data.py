"""The training data of a pool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reweigh.engine.data.hashing import hash_rows
from reweigh.learners.pool.learner import PoolLearner
from reweigh.learners.protocol import Learner
from reweigh.model.algorithms import Algorithm
from reweigh.training.data import TrainingData
from reweigh.training.options import Options


@dataclass(frozen=True, eq=False, kw_only=True)
class PoolData(TrainingData):
    """What a pool says of the training samples. Its `X` is their `Votes`.

    Attributes
    ----------
    read : callable
        Gives other samples as a forest takes them, with every column filled.
    content : ndarray of shape (n_rows, 1), optional
        What tells the samples apart, where their scores would differ by rounding.
    reuse : bool
        Whether a member may be chosen again.
    """

    read: Callable[[Any], np.ndarray]
    content: np.ndarray | None = None
    reuse: bool = False

    def take(self, rows: np.ndarray | slice, reader: Any = None) -> np.ndarray:
        columns = reader.forest.used_columns if reader else np.arange(self.schema.n_columns)
        return self.X.matrix(np.arange(self.n_rows)[rows], columns)

    def hashes(self, salt: int, n_threads: int) -> np.ndarray:
        said = self.X.codes.view(np.float64), self.X.scores.T  # only the bits matter
        parts = [part for part in said if part.size] if self.content is None else [self.content]
        return np.sum([hash_rows(part, salt, n_threads) for part in parts], 0) % 1

    def encode(self, X: Any, name: str) -> np.ndarray:
        return self.read(X)

    def learner(self, options: Options, traits: Algorithm, classes: np.ndarray) -> Learner:
        return PoolLearner(self.X, len(classes), self.cover, self.reuse, options.n_threads)

    def advice(self, usual: str) -> str:
        return "The pool needs members that tell more of the classes apart."
