"""The pool that restarts make.

Scores have the shape (sequences, classes, restarts). The pool's first columns are the restarts'
*verdicts*: with two classes the second's lead over the first, which is a score, and with more a
vote for the likeliest class. Every model's own score follows and then, with more than two
classes, its lead over the best rival in its restart.
"""

import numpy as np

from reweigh.estimators.pools.votes import vote_column
from reweigh.learners.pool.votes import Votes, blank_codes
from reweigh.model.schema import Schema


def pool_schema(classes: np.ndarray, n_restarts: int, with_leads: bool = True) -> Schema:
    """Name the pool's columns. A file of version 1 has no leads."""
    kinds = ["model", "lead"] if with_leads and len(classes) > 2 else ["model"]
    owners = ["restart", *(f"{label} {kind}" for kind in kinds for label in classes.tolist())]
    names = tuple(f"{owner} {r}" for owner in owners for r in range(n_restarts))
    voting = dict.fromkeys(range(n_restarts * (len(classes) > 2)), vote_column(classes))
    return Schema(len(names), names, voting)


def models_behind(columns: np.ndarray, n_classes: int, n_restarts: int) -> np.ndarray:
    """Mark the models that some columns need, in the shape (classes, restarts)."""
    marked = np.zeros((1 + 2 * n_classes, n_restarts), bool)
    marked.flat[columns] = True
    return marked[1 : 1 + n_classes] | marked[0] | marked[1 + n_classes :].any(axis=0)


def verdicts(scores: np.ndarray) -> np.ndarray:
    """Give each restart's lead or class number, of shape (sequences, restarts)."""
    if scores.shape[1] == 2:
        return scores[:, 1] - scores[:, 0]
    return np.where(np.isnan(scores[:, 0]), np.nan, scores.argmax(axis=1))


def leads(scores: np.ndarray) -> np.ndarray:
    """Give each class's score less that of its best rival. Classes lie along axis 1."""
    ranked = np.sort(scores, axis=1)
    first, second = ranked[:, -1:], ranked[:, -2:-1]
    return scores - np.where(scores == first, second, first)


def pool_matrix(scores: np.ndarray) -> np.ndarray:
    """Give the pool's columns, as a forest takes them."""
    parts = [scores, leads(scores)] if scores.shape[1] > 2 else [scores]
    return np.hstack([verdicts(scores), *(part.reshape(len(scores), -1) for part in parts)])


def pool_votes(matrix: np.ndarray, n_classes: int, n_restarts: int) -> Votes:
    """Give the same columns as the learner takes them."""
    n_votes = n_restarts * (n_classes > 2)
    codes = blank_codes(len(matrix), n_restarts, n_classes)
    codes[:, :n_votes] = np.nan_to_num(matrix[:, :n_votes] + 1)
    return Votes(codes, np.arange(matrix.shape[1]) >= n_votes, matrix.T[n_votes:].copy())
