"""The traits of each algorithm. All other code asks this table, and never tests a name."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

Answer = Literal["votes", "probabilities", "numbers"]
"""What a rule needs of a weak learner: predicted classes, their probabilities, or a regression."""


class Link(NamedTuple):
    """How scores become probabilities: the function of `scale * scores + shift`."""

    function: Literal["softmax", "sigmoid"]
    scale: float
    shift: float = 0.0


class Algorithm(NamedTuple):
    """One member of the family."""

    rule: str  # its update rule, as "module:Class" within `reweigh.boosting.rules`
    answer: Answer
    criterion: str = "gini"  # what its trees split by, unless the user chooses
    rates: tuple[float, float] = (1.0, 0.3)  # the large and small learning rates that CV tries
    link: Callable[[int], Link] | None = None  # its loss's own, if any, for a number of classes
    # A round has one learner for all the classes, or one for each class, or runs a two-class rule
    # for each class, or takes them as labels of which a row may have several. None for regression.
    many_classes: Literal["jointly", "per_class", "against_rest", "as_labels"] | None = None
    # What users see of the steps: their sum, that less its mean over the classes, scikit-learn's
    # normalised votes, or their weighted median.
    decision: Literal["sum", "centred", "votes", "median"] = "sum"
    bound: Literal["votes", "labels", "leaves"] | None = None  # what bounds its training error
    leaf_steps: bool = False  # each leaf has a step of its own size, and not the round's one alpha
    least_squares: bool = False  # its steps fit labels of -1 and +1, as a regression tree's would
    # It runs a clock towards an error goal. No model keeps that clock, so a fit cannot continue.
    has_goal: bool = False
    losses: tuple[str, ...] = ()  # the values of a regressor's `loss` that it takes

    @property
    def regression(self) -> bool:
        """Whether it predicts numbers."""
        return self.many_classes is None

    @property
    def fits_residuals(self) -> bool:
        """Whether it starts from the mean, and fits each learner to what the others leave."""
        return self.regression and self.decision == "sum"

    @property
    def can_average(self) -> bool:
        """Whether its scores estimate the same thing whatever its trees and learning rate."""
        return self.answer == "numbers" and self.leaf_steps

    @property
    def has_vector_leaves(self) -> bool:
        """Whether one least-squares or Hamming tree, which must be ours, serves every class."""
        return self.answer == "numbers" and self.many_classes in ("jointly", "as_labels")

    @property
    def multilabel(self) -> bool:
        """Whether it takes several labels for each row."""
        return self.many_classes == "as_labels"


LOG_LOSSES = "poisson", "tweedie", "gamma"

ALGORITHMS = {
    "samme": Algorithm(
        "discrete:Samme",
        "votes",
        link=lambda _: Link("softmax", 1.0),
        many_classes="jointly",
        decision="votes",
        bound="votes",
    ),
    "samme.r": Algorithm(
        "confident:SammeR",
        "probabilities",
        rates=(0.7, 0.15),
        link=lambda n_classes: Link("softmax", 1 / (n_classes - 1) if n_classes > 2 else 2.0),
        many_classes="jointly",
        bound="leaves",
        leaf_steps=True,
    ),
    "real": Algorithm(
        "confident:Real",
        "probabilities",
        criterion="z",
        rates=(0.7, 0.15),
        link=lambda _: Link("sigmoid", 2.0),
        many_classes="against_rest",
        bound="leaves",
        leaf_steps=True,
    ),
    "gentle": Algorithm(
        "confident:Gentle",
        "probabilities",
        rates=(0.7, 0.2),
        link=lambda _: Link("sigmoid", 2.0),
        many_classes="against_rest",
        bound="leaves",
        leaf_steps=True,
        least_squares=True,
    ),
    "logit": Algorithm(
        "logit:Logit",
        "numbers",
        criterion="squared_error",
        rates=(0.7, 0.15),
        link=lambda n_classes: Link("softmax", 1.0 if n_classes > 2 else 2.0),
        many_classes="per_class",
        decision="centred",
        leaf_steps=True,
    ),
    "newton": Algorithm(
        "newton:Newton",
        "numbers",
        criterion="squared_error",
        rates=(0.5, 0.15),
        link=lambda _: Link("softmax", 1.0),
        many_classes="jointly",
        decision="centred",
        leaf_steps=True,
    ),
    "mh": Algorithm(
        "hamming:Hamming",
        "numbers",
        criterion="hamming",
        link=lambda n_classes: Link("sigmoid", 2.0, 0.0 - math.log(n_classes - 1)),
        many_classes="as_labels",
        bound="labels",
    ),
    "mada": Algorithm(
        "discrete:Mada", "votes", link=lambda _: Link("sigmoid", 1.0), many_classes="against_rest"
    ),
    "robust": Algorithm(
        "robust:Robust", "votes", rates=(1.0, 1.0), many_classes="against_rest", has_goal=True
    ),
    "r2": Algorithm(
        "regression:R2",
        "numbers",
        criterion="squared_error",
        decision="median",
        losses=("linear", "square", "exponential"),
    ),
    "residual": Algorithm(
        "losses:for_loss",
        "numbers",
        criterion="squared_error",
        rates=(0.2, 0.05),
        leaf_steps=True,
        losses=("linear", "squared_error", "absolute_error", "huber", "quantile", *LOG_LOSSES),
    ),
}
FOR_CLASSES = tuple(name for name, traits in ALGORITHMS.items() if not traits.regression)
FOR_NUMBERS = tuple(name for name, traits in ALGORITHMS.items() if traits.regression)
LOSSES = {loss: name for name, traits in ALGORITHMS.items() for loss in traits.losses[1:]}
"""The algorithm that each loss belongs to. Both take the default, "linear"."""


def traits_of(name: str) -> Algorithm:
    """Look an algorithm up, in any letter case."""
    return ALGORITHMS[name.lower()]
