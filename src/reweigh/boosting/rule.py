"""What the round loop asks of an algorithm, and what an algorithm is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from reweigh.learners.protocol import GeneralLearner, Member, Step, StepFunction, WeakFit, draw_seed
from reweigh.learners.weights import RowWeights
from reweigh.model.losses import Loss
from reweigh.model.model import StopReason
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.runtime.crew import Crew
from reweigh.runtime.jit import Array, for_python, inner

NEGLIGIBLE = 1e-12  # a gain on guessing, or a step, that is only rounding
_REDRAWS = 20

Attempt = Callable[[np.random.RandomState], tuple[WeakFit, float]]
"""Fits the learner to the current weights, and gives its weighted error."""

L = TypeVar("L", covariant=True)


@dataclass(frozen=True)
class Problem(Generic[L]):
    """Weighted targets, and the learner to boost on them: None if rounds are only replayed."""

    learner: L
    target: Array  # class numbers, numbers, or a table of whether each row has each label
    weight: Array  # in any unit
    n_classes: int
    learning_rate: float
    n_rows: float  # that the weights stand for, where a rule smooths
    base: list[float]  # the scores before the first round
    loss: Loss = field(default_factory=Loss)  # a regressor's
    comm: Communicator = LOCAL  # whose other shards have the rest of the rows
    absent: tuple[int, ...] = ()  # classes that have no weight, and so must not count
    error_goals: list[float] = field(default_factory=list)  # RobustBoost's, for each score
    goal_rounds: list[list["Round"]] = field(default_factory=list)  # those that found each goal
    is_monotone: bool = False  # whether steps must keep the order of the leaves' shares or means

    @property
    def present(self) -> list[int]:
        """The classes that count."""
        return [k for k in range(self.n_classes) if k not in self.absent]

    @cached_property
    def crew(self: "Problem") -> Crew:
        """The threads that share a rule's passes over the rows."""
        return Crew.of(1) if self.learner is None else self.learner.crew

    def labelled_weights(self: "Problem") -> RowWeights:
        """Hand the weights to the learner to keep, or keep them in an array if there is none."""
        learner, rows = self.learner, (self.target, self.weight)
        return learner.weigh(*rows) if learner else RowWeights(learner, *rows)

    def sum(self, row_pass: Callable[..., Array], *arguments: Any, shape: tuple = (1,)) -> Array:
        """Run a pass on the crew, and add up its sums over all the blocks and shards."""
        return self.comm.sum(row_pass(self.crew, *arguments, shape=shape).sum(axis=0))

    def reach(self, step: Array) -> float:
        """Give the most that a step adds to any row's score, or takes from it."""
        return self.comm.max(np.abs(step).max())

    def fraction(self, weight: Array, chosen: Array) -> float:
        """Give the fraction of some weights that the chosen rows have."""
        return float(self.comm.ratio((weight * chosen).sum(), weight.sum()))


class Round(NamedTuple):
    """What one round adds to the model. A round without members adds nothing."""

    members: list[Member]
    alpha: float
    error: float
    stop: StopReason | None = None


class Run(NamedTuple):
    """Some rounds that a rule has fitted in one kernel. One member holds all their trees."""

    member: Member
    alphas: list[float]
    errors: list[float]
    size: int = 1  # trees in each round
    stop: StopReason | None = None


class Rule(ABC):
    """One algorithm's mathematics, bound to a problem."""

    _problem: Problem

    @abstractmethod
    def next_round(self, random: np.random.RandomState) -> Round:
        """Fit the learner, decide its steps, and update the weights."""

    def next_run(self, random: np.random.RandomState, n_rounds: int) -> Run | None:
        """Fit up to so many usual rounds in one kernel, if the rule and its learner can."""
        return None

    def replay(self, step: Array) -> float | None:
        """Update the weights for a round of an earlier fit, given what it adds to each score.

        A rule whose models do not keep every alpha returns the round's.
        """
        raise TypeError(f"{type(self).__name__} cannot go on from an earlier fit.")

    def row_weights(self) -> list[Array]:
        """Give the rows' weights, in any unit, for each learner of the first round not replayed."""
        return [self._problem.weight]


def beat_chance(
    attempt: Attempt, chance: float, learner: GeneralLearner, random: np.random.RandomState
) -> tuple[WeakFit, float]:
    """Fit the learner; if it resamples, draw again until its error is below `chance`."""
    fit, error = attempt(random)
    for redraw in range(_REDRAWS if learner.resamples else 0):
        if error == 0 or error < chance - NEGLIGIBLE:
            break
        # A generator of its own, so that each round takes the same from the shared one.
        fit, error = attempt(np.random.RandomState([draw_seed(deepcopy(random)), redraw]))
    return fit, error


def at_chance(members: list[Member], error: float) -> Round:
    """End on members whose steps are only rounding, which must not decide a tie."""
    silent = [
        Member(hypothesis, partial(_silenced, say=function), Step(step.output, 0 * step.value))
        for hypothesis, function, step in members
    ]
    return Round(silent, 0.0, error, "chance_learner")


def _silenced(fit: WeakFit, say: StepFunction) -> Step:
    """Give the steps of the function `say`, with every value set to 0."""
    step = say(fit)
    return Step(step.output, 0 * step.value)


def vote(fit: WeakFit, alpha: float | Array) -> Step:
    """Give alpha, which may differ by group, to the class that the learner predicts."""
    if fit.estimate.shape[1] > 2:
        return Step(fit.votes, np.full(len(fit.votes), alpha)[:, None])
    return plain(np.where(fit.votes, alpha, -alpha)[:, None])


def scaled(fit: WeakFit, factor: float, output: int | Array = 0) -> Step:
    """Add a multiple of the numbers that the learner predicts."""
    return plain(factor * fit.estimate, output)


def plain(value: Array, output: int | Array = 0) -> Step:
    """Make a step whose values go to the scores from `output` on."""
    return Step(np.zeros(len(value), np.intp) + output, value)


def greatest(values: Array) -> float:
    """Give the greatest value. On a tree's few leaves, `max` takes several times as long."""
    return values.item(values.argmax())


@inner
def wrong_share(votes: Array, class_weight: Array) -> float:
    """Give the weighted error of each group's vote."""
    wrong = total = 0.0
    for group in range(len(votes)):
        for k in range(class_weight.shape[1]):
            wrong += class_weight[group, k] if k != votes[group] else 0.0
            total += class_weight[group, k]
    return wrong / total


voting_error = for_python(wrong_share)


def exponential_factors(scores: Array, rate: float, comm: Communicator = LOCAL) -> Array:
    """Give exp(-rate * score) for each class, up to a multiple. One score serves two classes."""
    exponent = scores * (np.array((rate, -rate)) if scores.shape[1] == 1 else -rate)
    exponent -= comm.max(greatest(exponent))
    return np.exp(np.maximum(exponent, -600.0))
