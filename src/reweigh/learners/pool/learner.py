"""A pool of classifiers that already exist as the weak learner: fitting is choosing one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reweigh.engine.predict.predictor import Predictor
from reweigh.learners.pool.thresholds import ThresholdSearch
from reweigh.learners.pool.trees import Chosen, to_forest
from reweigh.learners.pool.vote_sums import Marks, VoteSums
from reweigh.learners.pool.votes import ABSTAIN, Voter, Votes
from reweigh.learners.protocol import Member, Step, WeakFit
from reweigh.learners.weights import normalised
from reweigh.runtime.crew import Crew

_TIE, _ROUNDING = 1e-9, 1e-15  # of the best gain, and of the whole weight


class PoolLearner:
    """Chooses among the columns of a table of votes and scores.

    Parameters
    ----------
    votes : Votes
    n_classes : int
    cover : ndarray of sample weights, or None
    reuse : bool
        Whether a column may be chosen again.
    n_threads : int
    """

    def __init__(
        self, votes: Votes, n_classes: int, cover: np.ndarray | None, reuse: bool, n_threads: int
    ) -> None:
        self.votes, self.n_classes, self.reuse, self.n_threads = votes, n_classes, reuse, n_threads
        self.cover = np.ones(len(votes.codes)) if cover is None else cover
        self.crew = Crew.of(1)  # its own passes are long, and use `thread_map`

    def weigh(self, labels: np.ndarray, weight: np.ndarray) -> "PoolWeights":
        """Start a series of choices, with every column unused."""
        return PoolWeights(self, labels, weight)

    def step(self, member: Member, X: np.ndarray) -> Step:
        """Apply a member to rows of class numbers and scores."""
        voter = member.hypothesis.voter
        return member.step.take(voter.groups(X[:, voter.column]))

    def keep(self, member: Member) -> tuple[Chosen, Step]:
        """Give what `assemble` will need of a member."""
        return member.hypothesis, member.step

    def assemble(
        self, kept: Sequence[Any], n_outputs: int, summed: bool, earlier: Any = None
    ) -> Predictor:
        """Lay the members out as a forest."""
        return Predictor(to_forest(kept), n_outputs, summed)

    def skip(self, random: np.random.RandomState) -> None:
        """Do nothing, as a choice draws no random numbers."""


class PoolWeights:
    """Row weights, and the columns that are still free. Ties go to the first column."""

    def __init__(self, pool: PoolLearner, labels: np.ndarray, weight: np.ndarray) -> None:
        votes, active = pool.votes, weight > 0
        self._pool, self._labels, self._free = pool, labels, np.ones(len(votes.is_score), bool)
        self._sums = VoteSums(Marks(votes, labels, pool.n_threads), normalised(weight, active))
        self._thresholds = ThresholdSearch(
            votes.scores, labels, pool.n_classes, active, pool.n_threads
        )

    def fit(self, random: np.random.RandomState) -> tuple[WeakFit, np.ndarray]:
        """Choose a column; also give the weight of each group's rows of each class."""
        pool, voter = self._pool, self._choose()
        self._free[voter.column] = pool.reuse
        groups, shape = pool.votes.groups(voter), (len(voter.votes), pool.n_classes)
        weight, cover = self._sums.count(groups, self._labels, pool.cover, shape)
        return WeakFit(Chosen(voter, weight, cover), weight, voter.votes), weight

    def scale(self, factor: np.ndarray) -> None:
        """Multiply weights by `factor[group, class]` of the last fit, and renormalise."""
        self._sums.scale(factor)

    def _choose(self) -> Voter:
        votes, n_classes = self._pool.votes, self._pool.n_classes
        right, wrong = sums = np.empty((2, len(self._free)))
        sums[:, ~votes.is_score] = self._sums.right_and_wrong()
        sums[:, votes.is_score] = self._thresholds.search(
            self._sums.weight, self._free[votes.is_score]
        )
        gain = np.where(self._free, _gain(right, wrong, n_classes), -1.0)
        column = int((gain >= gain.max() * (1 - _TIE) - _ROUNDING).argmax())
        if votes.is_score[column]:
            return self._thresholds.voter(votes.place[column], column)
        flipped = n_classes == 2 and wrong[column] > right[column]
        return Voter(column, np.array([ABSTAIN, *((1, 0) if flipped else range(n_classes))]))


def _gain(right: np.ndarray, wrong: np.ndarray, n_classes: int) -> np.ndarray:
    """Give the fall in the exponential loss under the best alpha.

    For two classes it is 1 - (W0 + 2 sqrt(right wrong)), which a flip leaves as it is. Among
    classifiers that never abstain, the greatest is that of the least error.
    """
    if n_classes == 2:
        return (np.sqrt(right) - np.sqrt(wrong)) ** 2
    each_wrong = wrong / (n_classes - 1)
    left = n_classes * right ** (1 / n_classes) * each_wrong ** (1 - 1 / n_classes)
    return np.where(right > each_wrong, (right + wrong - left).clip(0), 0.0)
