"""What a boosting rule may ask of a weak learner.

A fitted learner sorts the rows into *groups* that it treats alike: a tree's leaves or, for other
estimators, single rows. Rules do their arithmetic on groups wherever they can.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from reweigh.model.forest import Forest
from reweigh.runtime.crew import Crew
from reweigh.runtime.jit import Array

Arrays = tuple[Array, ...]  # that a kernel takes together


class WeakFit(NamedTuple):
    """A fitted learner, and what it makes of each group."""

    hypothesis: Any
    estimate: Array  # (groups, classes) weights or probabilities, or (groups, targets)
    votes: Array  # (groups,) the class that it predicts


class Step(NamedTuple):
    """What each group or row adds to its scores: `value`, to the scores from `output` on."""

    output: Array  # (n,)
    value: Array  # (n, width)

    def take(self, groups: Array) -> "Step":
        """Spread the groups' steps over rows."""
        return Step(self.output.take(groups), self.value.take(groups, 0))

    def add_to(self, scores: Array) -> Array:
        """Add to scores of shape (n, n_outputs), in place, and return them."""
        if self.value.shape[1] == scores.shape[1]:
            scores += self.value
        else:
            scores[np.arange(len(scores)), self.output] += self.value[:, 0]
        return scores


StepFunction = Callable[[WeakFit], Step]
"""A rule's way of turning a weak fit into steps: a `partial` of one of its functions."""


class Member(NamedTuple):
    """A fitted weak learner, and what it adds to the scores."""

    hypothesis: Any
    step_function: StepFunction
    step: Step  # of the groups of the training rows

    @classmethod
    def of(cls, fit: WeakFit, function: Callable[..., Step], **keywords: Any) -> "Member":
        """Work out a weak fit's steps, as `function(fit, **keywords)`."""
        return cls(fit.hypothesis, partial(function, **keywords), function(fit, **keywords))


class Ensemble(Protocol):
    """Members put together for prediction."""

    reach: Array  # (members,) the largest step that each can make

    @property
    def forest(self) -> Forest | None:
        """The members, if they are our own trees."""

    def medians(self, X: Any, alphas: Array, n_jobs: int | None = 1) -> Array:
        """Give each row's lower weighted median of the first `len(alphas)` members."""

    def scores(self, X: Any, n_jobs: int | None = 1) -> Array:
        """Sum all the members, to shape (n_rows, n_outputs)."""

    def steps(self, X: Any, n_jobs: int | None = 1) -> Iterator[tuple[Array, Array]]:
        """Yield each member's `Step` for every row."""


class Weights(Protocol):
    """Labelled rows whose weights change by a factor for each group and class.

    The learner keeps them, so that it can update only what a round changes.
    """

    def fit(self, random: np.random.RandomState) -> tuple[WeakFit, Array]:
        """Fit the learner; also give the weight of each group's rows of each class."""

    def scale(self, factor: Array) -> None:
        """Multiply weights by `factor[group, class]` of the last fit, and renormalise."""


class Learner(Protocol):
    """Training rows, to which one hypothesis after another is fitted.

    Weights may be in any unit. Rows of weight 0 are left out of the fit, but have groups.
    """

    crew: Crew  # the threads that share a fit's passes over rows
    longest_run: int = 0  # how many it can fit without returning to Python

    def weigh(self, labels: Array, weight: Array) -> Weights:
        """Keep weights for a series of fits."""

    def step(self, member: Member, X: Any) -> Step:
        """Apply a member to any rows."""

    def add_step(self, member: Member, X: Any, scores: Array) -> None:
        """Add what a member makes of any rows to their scores."""
        self.step(member, X).add_to(scores)

    def keep(self, member: Member) -> Any:
        """Give what `assemble` will need of a member."""
        return member.hypothesis, member.step

    def assemble(self, kept: list, n_outputs: int, summed: bool, earlier: Any) -> Ensemble:
        """Put members together, after those of an earlier ensemble."""

    def skip(self, random: np.random.RandomState) -> None:
        """Draw the random numbers of one fit, without fitting."""
        return None


class GeneralLearner(Learner, Protocol):
    """A learner that also fits any targets and weights that a rule hands it."""

    resamples: bool
    has_free_leaves: bool  # whether a rule may give each group any step that it likes

    def classify(self, labels: Array, weight: Array, random: np.random.RandomState) -> WeakFit:
        """Fit class numbers."""

    def regress(self, target: Array, weight: Array, random: np.random.RandomState) -> WeakFit:
        """Fit numbers."""

    def groups(self) -> Array:
        """Give each training row's group in the last fit, valid until the next."""


def draw_seed(random: np.random.RandomState, count: int | None = None) -> Any:
    """Draw a learner's seed, or a list of so many, as scikit-learn's ensembles do."""
    return np.asarray(random.randint(2**31 - 1, size=count, dtype=np.int32)).tolist()
