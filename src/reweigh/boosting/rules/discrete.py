"""Rules whose learners cast one vote: SAMME, which is AdaBoost for two classes, and MadaBoost."""

import math
import sys
from functools import reduce
from operator import add
from typing import Any, cast

import numpy as np

from reweigh.boosting.rule import (
    NEGLIGIBLE,
    Problem,
    Round,
    Rule,
    Run,
    beat_chance,
    exponential_factors,
    vote,
    voting_error,
    wrong_share,
)
from reweigh.engine.tree.runs import RunBuffers, grow_next
from reweigh.engine.tree.weights import scale_weights
from reweigh.engine.workspace import Workspace
from reweigh.learners.pool.votes import ABSTAIN
from reweigh.learners.protocol import Arrays, GeneralLearner, Learner, Member, Step, WeakFit
from reweigh.model.model import StopReason
from reweigh.runtime.crew import row_pass
from reweigh.runtime.intrinsics import exp
from reweigh.runtime.jit import Array, for_python, inline, inner, kernel

_LARGEST_EXPONENT = math.log(sys.float_info.max)


class WorseThanRandom(ValueError):
    """The first weak learner errs more often than guessing would."""


class Discrete(Rule):
    """What the voting rules share: a vote's weight, and when to stop."""

    def __init__(self, problem: Problem, rate: float) -> None:
        self._problem, self._rate = problem, rate
        self._n_classes = len(problem.present)
        self._chance = 1 - 1 / self._n_classes
        self._total_alpha = 0.0

    def _vote(self, fit: WeakFit, error: float) -> Round:
        if error == 0:  # it must outvote all the earlier rounds together
            return voting_round(fit, self._total_alpha + 1, error, "perfect_learner")
        if error > self._chance - NEGLIGIBLE:
            if not self._total_alpha and error > self._chance + NEGLIGIBLE:
                raise WorseThanRandom(
                    f"The first weak learner is worse than random (its error is {error:.3g}), "
                    "so the ensemble cannot be fitted."
                )
            return voting_round(fit, 0.0, error, "chance_learner")
        alpha = _alpha(error, self._rate, self._n_classes)
        self._total_alpha += alpha
        return voting_round(fit, alpha, error)


@inline
def _alpha(error: float, rate: float, n_classes: int) -> float:
    return rate * (math.log((1 - error) / error) + math.log(n_classes - 1))


def voting_round(fit: WeakFit, alpha: float, error: float, stop: StopReason | None = None) -> Round:
    """Make a round in which one learner votes with weight alpha."""
    return Round([Member.of(fit, vote, alpha=alpha)], alpha, error, stop)


class Samme(Discrete):
    """Each learner votes with weight alpha, and the rows that it gets wrong gain exp(alpha)."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        super().__init__(problem, problem.learning_rate)
        self._weights = problem.labelled_weights()

    def next_round(self, random: np.random.RandomState) -> Round:
        fit, error = beat_chance(self._attempt, self._chance, self._problem.learner, random)
        new = self._vote(fit, error)
        if new.stop:
            return new
        if new.alpha + math.log(new.error) > _LARGEST_EXPONENT:
            return new._replace(stop="weight_overflow")
        factor = np.empty((len(fit.votes), self._problem.n_classes))
        _fill_factors_now(fit.votes, math.exp(-new.alpha), factor)
        self._weights.scale(factor)
        return new

    def next_run(self, random: np.random.RandomState, n_rounds: int) -> Run | None:
        learner = self._problem.learner
        if not (n_rounds := min(n_rounds, learner.longest_run)):
            return None
        cast(Any, self._weights).enter()
        alphas, errors = np.empty((2, n_rounds))
        given = self._rate, self._n_classes, alphas, errors
        fit = learner.run(_samme_rounds, random, n_rounds, 1, *given)
        sizes = np.diff(fit.hypothesis.root)
        alphas, errors = alphas[: len(sizes)], errors[: len(sizes)]
        self._total_alpha = reduce(add, alphas.tolist(), self._total_alpha)
        member = Member.of(fit, vote, alpha=alphas.repeat(sizes))
        return Run(member, alphas.tolist(), errors.tolist())

    def replay(self, step: Array) -> None:
        self._total_alpha += self._problem.reach(step)
        rate = 0.5 if step.shape[1] == 1 else 1.0
        self._weights.scale_rows(exponential_factors(step, rate, self._problem.comm))

    def _attempt(self, random: np.random.RandomState) -> tuple[WeakFit, float]:
        fit, class_weight = self._weights.fit(random)
        return fit, voting_error(fit.votes, class_weight)

    def row_weights(self) -> list[Array]:
        return [self._weights.weight]


@kernel
def _samme_rounds(
    work: Workspace, run: RunBuffers, rate: float, n_classes: int, alphas: Array, errors: Array
) -> int:
    for i in range(len(alphas)):
        start, stop = grow_next(work, run, i)
        votes, factor = run.votes[start:stop], work.tree.estimate[: stop - start]
        errors[i] = error = wrong_share(votes, run.class_weight[start:stop])
        alphas[i] = alpha = _alpha(error, rate, n_classes)
        if not (error < 1 - 1 / n_classes - NEGLIGIBLE and alpha < _LARGEST_EXPONENT):
            return i
        _fill_factors(votes, math.exp(-alpha), factor)
        scale_weights(work, factor)
    return len(alphas)


@inner
def _fill_factors(votes: Array, of_right: float, factor: Array) -> None:
    for group in range(len(votes)):
        for k in range(factor.shape[1]):
            factor[group, k] = of_right if k == votes[group] else 1.0


_fill_factors_now = for_python(_fill_factors)


class Margins:
    """For rules of two classes that work each row's weight out from its margin.

    The rule fills `margin` and `weight`. `right` is 1 where the last learner is right, or else -1.
    """

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem = problem
        self.margin, self.weight, self.right = np.zeros((3, len(problem.target)))

    def fit(self, random: np.random.RandomState) -> tuple[WeakFit, float]:
        """Fit the learner to the weights, and give its weighted error."""
        return beat_chance(self._attempt, 0.5, self._problem.learner, random)

    def _attempt(self, random: np.random.RandomState) -> tuple[WeakFit, float]:
        problem = self._problem
        fit = problem.learner.classify(problem.target, self.weight, random)
        rows = problem.target, problem.learner.groups(), self.weight
        sums = problem.sum(_mark_right, self.right, rows, fit.votes.copy(), shape=(2,))
        wrong, total = sums.tolist()
        return fit, wrong / total


@row_pass
def _mark_right(
    start: int, stop: int, sums: Array, right: Array, rows: Arrays, votes: Array
) -> None:
    """Fill in `right`. Weigh the rows that are wrong, and all."""
    labels, groups, weight = rows
    wrong = total = 0.0
    for row in range(start, stop):
        right[row] = 1 - 2 * (votes[groups[row]] ^ labels[row])
    for row in range(start, stop):
        wrong += weight[row] * (right[row] < 0)
        total += weight[row]
    sums[0], sums[1] = wrong, total


class Mada(Discrete):
    """Discrete AdaBoost in which no row's weight rises above its starting weight."""

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        super().__init__(problem, problem.learning_rate / 2)
        self._rows, self._perfect = Margins(problem), False
        self._advance(self._rows.right, 0.0)

    def next_round(self, random: np.random.RandomState) -> Round:
        if self._perfect:
            return Round([], 0.0, 0.0, "perfect_learner")
        new = self._vote(*self._rows.fit(random))
        self._advance(self._rows.right, new.alpha)
        return new

    def replay(self, step: Array) -> None:
        gained = (2.0 * self._problem.target - 1) * step[:, 0]
        self._advance(gained, 1.0)
        self._total_alpha += self._problem.reach(step)
        self._perfect |= not self._problem.fraction(self._problem.weight, gained <= 0)

    def row_weights(self) -> list[Array]:
        return [] if self._perfect else [self._rows.weight]

    def _advance(self, gained: Array, factor: float) -> None:
        """Add a multiple of `gained` to the margins, and weigh the rows."""
        problem, rows = self._problem, self._rows
        given = rows.margin, (gained, problem.weight, rows.weight)
        if not problem.sum(_cap_weights, *given, factor, 0.0).item():
            # No row is at the cap, so the weights could underflow. Measure from the heaviest.
            least = problem.comm.min(rows.margin.min(initial=np.inf, where=problem.weight > 0))
            _cap_weights(problem.crew, *given, 0.0, float(least), shape=(1,))


@row_pass
def _cap_weights(
    start: int, stop: int, sums: Array, margin: Array, rows: Arrays, factor: float, shift: float
) -> None:
    """Advance the margins, and weigh rows by their lead on `shift`. Sum those that have none."""
    gained, given, weight = rows
    capped = 0.0
    for row in range(start, stop):
        margin[row] += factor * gained[row]
    for row in range(start, stop):
        weight[row] = given[row] * exp(min(max(shift - margin[row], -400.0), 0.0))
        capped += given[row] * (margin[row] <= shift)
    sums[0] = capped


def vote_or_abstain(fit: WeakFit, alpha: float) -> Step:
    """Give alpha to the class that is voted for, if any."""
    output, value = vote(fit, alpha)
    return Step(output.clip(0), np.where((fit.votes == ABSTAIN)[:, None], 0.0, value))


class Abstaining(Rule):
    """SAMME for voters that may abstain. Alpha and the error come from the rows with a vote.

    A vote multiplies the rows that it gets right by exp(-alpha (K - 1) / K), and those that it
    gets wrong by exp(alpha / K). The others keep their weight.
    """

    def __init__(self, problem: Problem[Learner]) -> None:
        self._problem, self._total_alpha = problem, 0.0
        self._weights = problem.learner.weigh(problem.target, problem.weight)

    def next_round(self, random: np.random.RandomState) -> Round:
        fit, weight = self._weights.fit(random)
        n_classes, votes = self._problem.n_classes, fit.votes[:, None]
        is_right = votes == np.arange(n_classes)
        is_wrong = (votes != ABSTAIN) & ~is_right
        right, wrong = float(weight[is_right].sum()), float(weight[is_wrong].sum())
        chance = 1 - 1 / n_classes
        error = wrong / (right + wrong) if right + wrong else chance
        stop: StopReason | None = None
        if error > chance - NEGLIGIBLE:
            alpha, stop = 0.0, "chance_learner"
        elif not weight[~is_right].any():  # it must outvote all the earlier rounds together
            alpha, stop = self._total_alpha + 1, "perfect_learner"
        else:
            smoothing = 0.0 if wrong else 0.5 / self._problem.n_rows  # keeps alpha finite
            odds = (n_classes - 1) * (right + smoothing) / (wrong + smoothing)
            alpha = self._problem.learning_rate * math.log(odds)
            self._total_alpha += alpha
            lead = np.where(is_right, 1.0, np.where(is_wrong, 0.0, 1 / n_classes))
            self._weights.scale(np.exp(-np.minimum(alpha * lead, 600)))
        return Round([Member.of(fit, vote_or_abstain, alpha=alpha)], alpha, error, stop)
