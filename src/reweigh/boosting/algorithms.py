"""What each algorithm needs of its learner, and how its scores become probabilities."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from reweigh.boosting.rule import Problem, Rule
from reweigh.boosting.rules.confident import Gentle, Real, SammeR
from reweigh.boosting.rules.discrete import Mada, Samme
from reweigh.boosting.rules.hamming import Hamming
from reweigh.boosting.rules.logit import Logit
from reweigh.boosting.rules.one_against_rest import against_rest
from reweigh.learners.foreign import Answer


class Algorithm(NamedTuple):
    """One entry of the family.

    Attributes
    ----------
    answer : {"votes", "shares", "numbers"}
        What it needs of a learner.
    criterion : str
        What its trees split by, unless the user chooses.
    binary : bool
        Whether its rule knows only two classes, and so takes many one against the rest.
    link_scale : float
        By the algorithm's own loss, the log odds of two classes are this times their score.
    rule : callable or None
        Makes its rule. None where that also takes a goal, a loss or a base from the estimator.
    """

    answer: Answer
    criterion: str
    binary: bool = False
    link_scale: float = 2.0
    rule: Callable[[Problem], Rule] | None = None


ALGORITHMS = {
    "samme": Algorithm("votes", "gini", False, 1.0, Samme),
    "samme.r": Algorithm("shares", "gini", False, 2.0, SammeR),
    "real": Algorithm("shares", "z", True, 2.0, partial(against_rest, Real)),
    "gentle": Algorithm("shares", "gini", True, 2.0, partial(against_rest, Gentle)),
    "logit": Algorithm("numbers", "squared_error", False, 2.0, Logit),
    "mh": Algorithm("numbers", "hamming", False, 2.0, Hamming),
    "mada": Algorithm("votes", "gini", True, 1.0, partial(against_rest, Mada)),
    "robust": Algorithm("votes", "gini", True, 2.0),
    "r2": Algorithm("numbers", "squared_error"),
    "residual": Algorithm("numbers", "squared_error"),
}
