"""Falling back on the best restart, where cross-validation does not show a team to be better.

Scores have the shape (sequences, classes, restarts).
"""

from typing import NamedTuple

import numpy as np

from reweigh.boosting.loop import Rounds, boost
from reweigh.estimators.pools.comparing import best_restart
from reweigh.estimators.pools.restart_votes import leads, pool_matrix
from reweigh.estimators.pools.restarts import N_FOLDS, folds
from reweigh.model.outputs import winners
from reweigh.model.restarts import Cut
from reweigh.training.session import FitSession

_FEW_GROUPS = 50
_SOFTNESS = 5  # times the usual lead, so that a soft vote is almost in proportion to it


class Trial(NamedTuple):
    """What cross-validation found."""

    team_wins: bool
    softness: float  # for `soft_votes`
    votes: np.ndarray  # each sequence's soft vote, from the restart that is best without it


def soft_votes(scores: np.ndarray, best: int, cuts: list[Cut], softness: float) -> np.ndarray:
    """Give one restart's votes, in the shape of a team's scores, and no larger than 1.

    They grow with its lead, so they rank the sequences as it does. A plain vote would tie them.
    """
    lead = _lone_leads(scores, best, cuts)
    return np.nan_to_num(lead / (softness + np.abs(lead)) + (not cuts))


def cross_validate(
    session: FitSession, scores: np.ndarray, hashes: np.ndarray, n_rounds: int
) -> Trial:
    """Choose a team and a best restart without each fold, and compare them on it.

    The team wins if its gains in accuracy and in AUC add up to a standard error. With few groups
    it needs more: the folds share the scores, and so the flukes that a team would fit.
    """
    labels, weight, n_classes = session.data.target.values, session.problem.weight, scores.shape[1]
    chosen = best_restart(scores, labels, weight)
    sizes = np.nan_to_num(np.abs(_lone_leads(scores, *chosen))).max(axis=1)
    softness = float(_SOFTNESS * np.average(sizes, weights=weight)) or 1.0
    votes, fold = soft_votes(scores, *chosen, softness), folds(hashes, labels, weight)
    gains = np.zeros((2, len(labels)))
    for held in (fold == number for number in np.unique(fold[fold < N_FOLDS])):
        problem = session.on_part(~held)
        chosen = best_restart(scores, labels, problem.weight)
        votes[held] = soft_votes(scores[held], *chosen, softness)
        rounds = boost(session.make_rule(problem), session.random, Rounds(), n_rounds)
        members = [problem.learner.keep(each) for played in rounds for each in played.members]
        team = problem.learner.assemble(members, len(problem.base), summed=True)
        team_votes = team.scores(
            session.data.take(np.flatnonzero(held), team), session.options.n_threads
        )
        rows = labels[held], weight[held], n_classes
        gains[:, held] = _merits(team_votes, *rows) - _merits(votes[held], *rows)
    gains *= [weight, weight / np.bincount(labels, weight)[labels].clip(1e-300)]
    # A group of copies is one piece of evidence. In AUC a row is ranked, and is ranked against.
    group = np.unique(hashes, return_inverse=True)[1]
    errors = np.linalg.norm([np.bincount(group, each) for each in gains], axis=1) * [1, 2]
    evidence = (gains.sum(axis=1) / errors.clip(1e-9)).sum()
    return Trial(bool(evidence > 1 + _FEW_GROUPS / (group.max() + 1)), softness, votes)


def lone_pool(scores: np.ndarray, best: int, cuts: list[Cut]) -> np.ndarray:
    """Give the pool's columns with all silent but one verdict, which has only its own threshold."""
    matrix = pool_matrix(scores)
    matrix[:, :best] = matrix[:, best + 1 :] = np.nan
    if cuts:
        threshold = float(cuts[best].threshold)
        matrix[:, best] = threshold + np.heaviside(matrix[:, best] - threshold, 0) - 0.5
    return matrix


def _lone_leads(scores: np.ndarray, best: int, cuts: list[Cut]) -> np.ndarray:
    """Give the lead over the threshold or, with more than two classes, over the likeliest."""
    own = scores[:, :, best]
    return np.diff(own) - float(cuts[best].threshold) if cuts else own - own.max(1, keepdims=True)


def _merits(
    votes: np.ndarray, labels: np.ndarray, weight: np.ndarray, n_classes: int
) -> np.ndarray:
    """Tell whether each row is right, and what share of the other classes' rows it outranks."""
    lead = np.hstack([-votes, votes]) if n_classes == 2 else leads(votes)
    outranked = np.zeros(len(labels))
    for k in np.unique(labels):
        own, order = labels == k, lead[:, k].argsort()
        below = np.append(0, (weight * ~own)[order].cumsum())
        ends = [lead[order, k].searchsorted(lead[own, k], side) for side in ("left", "right")]
        outranked[own] = below[ends].mean(axis=0) / (below[-1] or 1)
    return np.array([winners(votes, n_classes) == labels, outranked])
