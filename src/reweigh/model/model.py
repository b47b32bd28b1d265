"""A fitted model, apart from its weak learners."""

from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from reweigh.model.algorithms import ALGORITHMS, Algorithm
from reweigh.model.intervals import Intervals
from reweigh.model.schema import Schema

StopReason = Literal[
    "n_estimators",
    "no_improvement",
    "perfect_learner",
    "chance_learner",
    "loss_too_high",
    "weight_overflow",
    "goal_reached",
    "stalled",
    "pool_exhausted",
    "best_restart",
    "callback",
]
Task = Literal["classification", "multilabel", "regression"]

NEVER = -1e6  # the base score of a class that had no weight in training
MAX_ROUNDS = 10_000_000


class Labels(Struct, frozen=True, forbid_unknown_fields=True):
    """Class labels, with their NumPy dtype. Dates and durations are counts of their unit."""

    dtype: str
    values: list[str | int | float | bool]

    @classmethod
    def of(cls, classes: np.ndarray) -> "Labels":
        """Describe an array of labels."""
        kind = classes.dtype.kind
        if kind == "S":
            return cls(classes.dtype.str, [label.decode("latin-1") for label in classes])
        plain = classes.astype(np.int64) if kind in "Mm" else classes
        values = [str(label) if kind == "O" else label for label in plain.tolist()]
        return cls("T" if kind == "T" else classes.dtype.str, values)

    def to_array(self) -> np.ndarray:
        """Rebuild the array."""
        dtype = np.dtype(self.dtype)
        if dtype.kind == "S":
            return np.array([str(label).encode("latin-1") for label in self.values], dtype)
        return np.array(self.values, dtype)


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    """Everything about a fit but its weak learners.

    Attributes
    ----------
    task, algorithm : str
    schema : Schema
    classes : Labels or None
    alphas, errors, round_sizes : list
        For each round that was kept: its weight, its error, and how many members it has.
    validation_losses : list of float
        For each round that was fitted under early stopping.
    planned_rounds : int
    stop_reason : str
    base : list of float
        The scores before the first round. Its length is the number of scores.
    link : {"softmax", "sigmoid", "exp"}
        "exp" is for a regressor whose trees add up to the log of its prediction.
    probability_scale, probability_shift : float
        Probabilities are the link of `scale * scores + shift`. One score stands for two classes,
        the first of which scores 0. Sigmoids are normalised, unless the task is multilabel.
    probability_intercepts : list of float
        Empty, or one for each score, added to its logit. They never make another class likelier
        than the one that is predicted, unless a threshold is set.
    error_goals : list of float
        RobustBoost's, one for each score.
    training_errors, error_bounds : list of float
        For each round, or empty: the error on the training rows so far, and its bound.
    step_shares : dict or None
        For a sum of stumps, by column: the share of the training rows in each of its steps.
        A column is left out where the trees' covers give them. None if they are not known.
    threshold : float or None
        The probability of the second of two classes from which it is predicted, if one was set.
    cutoff : float
        The score above which that class is predicted.
    intervals : Intervals or None
        A regressor's, if rows were held out.
    """

    task: Task
    algorithm: str
    schema: Schema
    classes: Labels | None
    alphas: list[float]
    errors: list[float]
    round_sizes: list[int]
    validation_losses: list[float]
    planned_rounds: int
    stop_reason: StopReason
    base: list[float]
    link: Literal["softmax", "sigmoid", "exp"] = "softmax"
    probability_scale: float = 1.0
    probability_shift: float = 0.0
    probability_intercepts: list[float] = []
    error_goals: list[float] = []
    training_errors: list[float] = []
    error_bounds: list[float] = []
    step_shares: dict[int, list[float]] | None = None
    threshold: float | None = None
    cutoff: float = 0.0
    intervals: Intervals | None = None

    def calibrated(self, scale: float, intercepts: np.ndarray) -> "Model":
        """Copy the model with a fitted link. Balanced classes need no intercepts."""
        kept = intercepts.tolist() if np.abs(intercepts).max() > 1e-12 else []
        return replace(self, probability_scale=float(scale), probability_intercepts=kept)

    @property
    def ran_without_early_stopping(self) -> bool:
        """Whether neither validation rows nor a callback chose its number of rounds."""
        return not self.validation_losses and self.stop_reason != "callback"

    @property
    def traits(self) -> Algorithm:
        """What kind of algorithm made it."""
        return ALGORITHMS[self.algorithm]

    @property
    def n_classes(self) -> int:
        """The number of classes or labels; 0 for regression."""
        return len(self.classes.values) if self.classes else 0

    @property
    def class_names(self) -> list[str]:
        """The classes or labels as text."""
        return self.classes.to_array().astype(str).tolist() if self.classes else []

    @property
    def is_binary(self) -> bool:
        """Whether it chooses one of two classes."""
        return self.task == "classification" and self.n_classes == 2

    @property
    def possible(self) -> np.ndarray:
        """Mark the scores, but for those of classes that their base score rules out."""
        return np.not_equal(self.base, NEVER)

    @property
    def learner_classes(self) -> int:
        """How many classes each weak learner tells apart; 1 if it fits numbers."""
        if self.traits.answer == "numbers":
            return 1
        return self.n_classes if self.traits.many_classes == "jointly" else min(self.n_classes, 2)

    @property
    def member_per_class(self) -> bool:
        """Whether a round has a member for each class."""
        return len(self.base) > 1 and self.traits.many_classes in ("per_class", "against_rest")

    @property
    def summed(self) -> bool:
        """Whether members are added up; AdaBoost.R2 takes their weighted median."""
        return self.traits.decision != "median"

    @property
    def best_round(self) -> int:
        """The number of rounds that prediction uses: any later ones have no weight."""
        return next((n for n in range(len(self.alphas), 1, -1) if self.alphas[n - 1]), 1)
