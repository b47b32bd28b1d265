"""The pool that restarts make.

Scores have the shape (sequences, classes, restarts). The pool's first columns are the restarts'
*verdicts*: with two classes the second's lead over the first, which is a score, and with more a
vote for the likeliest class. Every model's own score follows.
"""

import numpy as np

from reweigh.estimators.pools.votes import vote_column
from reweigh.learners.pool.votes import Votes, blank_codes
from reweigh.model.schema import Schema


def pool_schema(classes: np.ndarray, n_restarts: int) -> Schema:
    """Name the pool's columns."""
    owners = ["restart", *(f"{label} model" for label in classes.tolist())]
    names = tuple(f"{owner} {r}" for owner in owners for r in range(n_restarts))
    voting = dict.fromkeys(range(n_restarts * (len(classes) > 2)), vote_column(classes))
    return Schema(len(names), names, voting)


def models_behind(columns: np.ndarray, n_classes: int, n_restarts: int) -> np.ndarray:
    """Mark the models that some columns need, in the shape (classes, restarts)."""
    marked = np.zeros((1 + n_classes, n_restarts), bool)
    marked.flat[columns] = True
    return marked[1:] | marked[0]


def verdicts(scores: np.ndarray) -> np.ndarray:
    """Give each restart's lead or class number, of shape (sequences, restarts)."""
    if scores.shape[1] == 2:
        return scores[:, 1] - scores[:, 0]
    return np.where(np.isnan(scores[:, 0]), np.nan, scores.argmax(axis=1))


def pool_matrix(scores: np.ndarray) -> np.ndarray:
    """Give the pool's columns, as a forest takes them."""
    return np.hstack([verdicts(scores), scores.reshape(len(scores), -1)])


def pool_votes(scores: np.ndarray) -> Votes:
    """Give the pool's columns, as the learner takes them."""
    matrix, (n_rows, n_classes, n_restarts) = pool_matrix(scores), scores.shape
    n_votes = n_restarts * (n_classes > 2)
    codes = blank_codes(n_rows, n_restarts, n_classes)
    codes[:, :n_votes] = np.nan_to_num(matrix[:, :n_votes] + 1)
    return Votes(codes, np.arange(matrix.shape[1]) >= n_votes, matrix.T[n_votes:].copy())
