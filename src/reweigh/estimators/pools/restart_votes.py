"""The pool that restarts make, and the best restart's part in its team.

Scores have the shape (sequences, classes, restarts). The pool's first columns are the restarts'
*verdicts*: with two classes the second's lead over the first, which is a score, and with more a
vote for the likeliest class. Every model's own score follows and then, with more than two
classes, its lead over the best rival in its restart.

A team has few different scores, so it ties many sequences, and on few sequences it fits flukes.
The best restart does neither. So it takes a share of each round's vote, and casts it by its lead.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from reweigh.boosting.aggregate import sum_steps
from reweigh.boosting.rule import plain
from reweigh.engine.data.hashing import hash_rows
from reweigh.engine.predict.predictor import Predictor
from reweigh.estimators.pools.base import PoolData
from reweigh.estimators.pools.votes import vote_column
from reweigh.learners.pool.learner import PoolLearner, PoolWeights
from reweigh.learners.pool.votes import Votes, blank_codes, to_forest
from reweigh.learners.protocol import Learner, Member, Step
from reweigh.model.algorithms import Algorithm
from reweigh.model.forest import Forest
from reweigh.model.restarts import Cut, Restarts
from reweigh.model.schema import Schema
from reweigh.training.options import Options

# The best restart has half the vote where one class has this many groups, and the others plenty.
# Its odds fall with the square, as a team is far worse on 5 groups and clearly better on 30.
_PRIOR_GROUPS = 10


def pool_schema(classes: np.ndarray, n_restarts: int, with_leads: bool = True) -> Schema:
    """Name the pool's columns. A file of version 1 has no leads."""
    kinds = ["model", "lead"] if with_leads and len(classes) > 2 else ["model"]
    owners = ["restart", *(f"{label} {kind}" for kind in kinds for label in classes.tolist())]
    names = tuple(f"{owner} {r}" for owner in owners for r in range(n_restarts))
    voting = dict.fromkeys(range(n_restarts * (len(classes) > 2)), vote_column(classes))
    return Schema(len(names), names, voting)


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


def pool_votes(scores: np.ndarray) -> Votes:
    """Give the same columns as the learner takes them."""
    (n_rows, n_classes, n_restarts), matrix = scores.shape, pool_matrix(scores)
    n_votes = n_restarts * (n_classes > 2)
    codes = blank_codes(n_rows, n_restarts, n_classes)
    codes[:, :n_votes] = np.nan_to_num(matrix[:, :n_votes] + 1)
    return Votes(codes, np.arange(matrix.shape[1]) >= n_votes, matrix.T[n_votes:].copy())


def lone_predictions(scores: np.ndarray, cuts: list[Cut]) -> np.ndarray:
    """Give the class number that each restart predicts, of shape (sequences, restarts)."""
    if not cuts:
        return np.nan_to_num(verdicts(scores))
    threshold, below, above = np.array([(c.threshold, c.below, c.above) for c in cuts], float).T
    return below + (verdicts(scores) > threshold) * (above - below)


def soft_votes(restarts: Restarts, pool: np.ndarray) -> np.ndarray:
    """Give the best restart's votes, which grow with its lead and are no larger than 1."""
    by_class = pool.reshape(len(pool), -1, restarts.n_restarts)[:, 1 : 1 + restarts.n_classes]
    lead = _best_lead(restarts, by_class)
    return np.nan_to_num(lead / (restarts.softness + np.abs(lead)) + (not restarts.cuts))


class Team(Predictor):
    """The chosen members, each of whose votes is shared with the best restart."""

    def __init__(self, forest: Forest, n_outputs: int, restarts: Restarts) -> None:
        super().__init__(forest, n_outputs)
        self.restarts, self._n_outputs = restarts, n_outputs

    def scores(self, X: Any, n_jobs: int | None = 1) -> np.ndarray:
        return sum_steps(self.steps(X, n_jobs), len(X), self._n_outputs)

    def steps(self, X: Any, n_jobs: int | None = 1) -> Iterator[Step]:
        for step, alpha in zip(super().steps(X, n_jobs), self.reach, strict=True):
            yield _shared(Step(*step), alpha, self.restarts, X)


@dataclass(frozen=True, eq=False, kw_only=True)
class RestartData(PoolData):
    """What the restarts say of the training sequences."""

    restarts: Restarts
    scores: np.ndarray  # out of fold
    content: np.ndarray  # a hash of each sequence, as the scores of copies could differ by rounding
    fallback: bool  # whether the best restart has a share of the vote

    def take(self, rows: np.ndarray | slice, reader: Any = None) -> np.ndarray:
        return pool_matrix(self.scores[rows])

    def hashes(self, salt: int, n_threads: int) -> np.ndarray:
        return hash_rows(self.content[:, None], salt, n_threads)

    def learner(self, options: Options, traits: Algorithm, classes: np.ndarray) -> Learner:
        return _RestartLearner(self, options.n_threads)


class _RestartLearner(PoolLearner):
    """Chooses the best restart anew for each series of rounds, so held-out rows have no say."""

    def __init__(self, data: RestartData, n_threads: int) -> None:
        super().__init__(data.X, data.restarts.n_classes, data.cover, data.reuse, n_threads)
        self._data = data

    def weigh(self, labels: np.ndarray, weight: np.ndarray) -> PoolWeights:
        self._restarts = _with_best(self._data, weight)
        return super().weigh(labels, weight)

    def step(self, member: Member, X: np.ndarray) -> Step:
        return _shared(super().step(member, X), np.abs(member.step.value).max(), self._restarts, X)

    def assemble(self, kept: list, n_outputs: int, summed: bool, earlier: Any) -> Team:
        return Team(to_forest(kept), n_outputs, self._restarts)


def _with_best(data: RestartData, weight: np.ndarray) -> Restarts:
    """Find the restart with the least error, and its share of the vote."""
    kept, groups = weight > 0, data.content if data.groups is None else data.groups
    scores, labels, weight = data.scores[kept], data.target.values[kept], weight[kept]
    cuts = _learn_cuts(scores, labels, weight) if data.restarts.n_classes == 2 else []
    errors = np.average(lone_predictions(scores, cuts) != labels[:, None], axis=0, weights=weight)
    restarts = replace(data.restarts, best=int(errors.round(12).argmin()), cuts=cuts)
    if not data.fallback:
        return restarts
    n_groups = np.array([len(set(groups[kept][labels == k])) for k in np.unique(labels)])
    odds = float((_PRIOR_GROUPS / n_groups).sum()) ** 2
    sizes = np.nan_to_num(np.abs(_best_lead(restarts, scores))).max(axis=1)
    usual_lead = float(np.average(sizes, weights=weight))
    return replace(restarts, softness=usual_lead or 1.0, share=odds / (1 + odds))


def _shared(step: Step, alpha: float, restarts: Restarts, pool: np.ndarray) -> Step:
    """Mix a member's vote with the best restart's."""
    if not restarts.softness:
        return step
    soft = soft_votes(restarts, pool)
    own = step.add_to(np.zeros(soft.shape))
    return plain((1 - restarts.share) * own + restarts.share * alpha * soft)


def _best_lead(restarts: Restarts, scores: np.ndarray) -> np.ndarray:
    """Give the lead over the threshold or, with more than two classes, over the likeliest."""
    own, cuts = scores[:, :, restarts.best], restarts.cuts
    if cuts:
        return np.diff(own) - float(cuts[restarts.best].threshold)
    return own - own.max(axis=1, keepdims=True)


def _learn_cuts(scores: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> list[Cut]:
    """Give each restart the threshold of least error, above which it votes for the second class.

    The sides are never swapped: a few outliers of a rare class would turn its ranking upside down.
    """
    lead, signed = np.nan_to_num(verdicts(scores)), weight * (2.0 * labels - 1)
    order = lead.argsort(axis=0)
    lead = np.take_along_axis(lead, order, axis=0)
    errors = (signed[order].cumsum(axis=0) / weight.sum()).round(12)  # less a constant
    above = np.vstack([lead[1:], lead[-1:]])
    at = np.where(above > lead, errors, np.inf).argmin(axis=0)[None]
    return [Cut(t, 0, 1) for t in np.take_along_axis((lead + above) / 2, at, axis=0)[0].tolist()]
