"""A fitted model, apart from its weak learners."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from reweigh.model.algorithms import ALGORITHMS, Algorithm
from reweigh.model.forest import ForestLists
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
_BY_ROUND = "alphas errors round_sizes validation_losses training_errors error_bounds"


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


class Intervals(Struct, frozen=True, forbid_unknown_fields=True):
    """A regressor's held-out misses. Each is its row's spread times a draw from a distribution."""

    quantiles: list[float]  # of that distribution, which all rows share, at even steps
    trees: ForestLists | None  # they add up to the log of the spread; without them it is 1
    never_negative: bool  # whether that held of the target
    n_rows: int | None = None  # that were held out; None if that is not known

    def check(self, coverage: float) -> None:
        """Refuse a coverage that too few rows were held out to tell."""
        # A new miss lies beyond all of n others with a chance of 2 / (n + 1).
        if self.n_rows and self.n_rows < (needed := math.ceil(round(2 / (1 - coverage), 6)) - 1):
            raise ValueError(
                f"A coverage of {coverage:g} takes {needed:,} held-out rows, but this model had "
                f"{self.n_rows:,}. Ask for less coverage, or fit it on more rows."
            )

    def around(self, predicted: np.ndarray, spread: np.ndarray, coverage: float) -> np.ndarray:
        """Give each row's low and high end, beyond which equal shares of the targets lie.

        Where the misses lie mostly on one side, the other end is the prediction itself.
        """
        self.check(coverage)
        levels = np.linspace(-1, 1, len(self.quantiles))
        low, high = np.interp([-coverage, coverage], levels, self.quantiles)
        ends = predicted + spread * np.array([min(low, 0), max(high, 0)])
        return ends.clip(np.minimum(predicted, 0)) if self.never_negative else ends


class Distribution(Struct, frozen=True, forbid_unknown_fields=True):
    """How many of some rows lie up to each edge, beyond the last, and are missing."""

    edges: list[float]
    counts: list[int]

    def __post_init__(self) -> None:
        counts, edges = self.counts, self.edges
        fit = len(counts) == len(edges) + 2 and min(counts) >= 0 and 0 < sum(counts) < 2**53
        if not fit or edges != sorted(edges):
            raise ValueError("a summary needs ascending edges, and two counts more than those")


class Summary(Struct, frozen=True, forbid_unknown_fields=True):
    """What a sample of the training rows was like, to measure drift against."""

    n_rows: Annotated[int, Meta(ge=1, le=2**62)]  # in training, less copies
    columns: dict[int, Distribution]  # of those that the trees use, by position
    scores: Distribution | None  # None once the model has lost rounds


class Card(Struct, frozen=True, forbid_unknown_fields=True):
    """The scale of a model whose leaves are whole points, and the training rows in its steps.

    A row's total is `even + sign * score`. Rows are counted by weight, for each of two classes.
    """

    pdo: float
    base_points: float
    base_odds: float
    totals: tuple[float, float]
    counts: dict[int, list[tuple[float, float]]]  # by column: each range or level, then missing

    def __post_init__(self) -> None:
        if not (1 <= abs(self.pdo) <= 1e6 >= abs(self.base_points) and 0 < self.base_odds <= 1e6):
            raise ValueError(
                "pdo must be at least 1 in size, base_odds above 0, and both of them and "
                "base_points at most a million."
            )

    @property
    def sign(self) -> int:
        """1 if high totals stand for the second class, and otherwise -1."""
        return 1 if self.pdo > 0 else -1

    @property
    def even(self) -> int:
        """The last whole total at which the second class is not the likelier."""
        exact = self.base_points - self.pdo * math.log2(self.base_odds)
        return self.sign * math.floor(self.sign * exact)

    def total(self, score: float) -> int:
        """Give the points for the last whole score up to this one."""
        return self.even + self.sign * math.floor(score)

    def log_odds(self, total: Any) -> Any:
        """Give those of the second class."""
        return math.log(self.base_odds) + math.log(2) * (total - self.base_points) / self.pdo


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    """Everything about a fit but its weak learners.

    Probabilities are the `link` of `scale * scores + shift + intercepts`. One score stands for two
    classes, the first of which scores 0. Sigmoids are normalised, unless the task is multilabel.
    The intercepts never make another class likelier than the predicted one, unless a threshold is
    set. The link "exp" is for a regressor whose trees add up to the log of its prediction.
    """

    task: Task
    algorithm: str
    schema: Schema
    classes: Labels | None
    alphas: list[float]  # the weight of each round that was kept
    errors: list[float]  # its error
    round_sizes: list[int]  # its number of members
    validation_losses: list[float]  # for each round that was fitted under early stopping
    planned_rounds: int
    stop_reason: StopReason
    base: list[float]  # each score before the first round
    link: Literal["softmax", "sigmoid", "exp"] = "softmax"
    probability_scale: float = 1.0
    probability_shift: float = 0.0
    probability_intercepts: list[float] = []  # empty, or one for each score
    error_goals: list[float] = []  # RobustBoost's, one for each score
    training_errors: list[float] = []  # empty, or the error of the model after each round
    error_bounds: list[float] = []  # likewise, the bound on that error
    # For a sum of stumps, by column: the share of the training rows in each of its steps.
    # A column is left out where the trees' covers give them. None if they are not known.
    step_shares: dict[int, list[float]] | None = None
    threshold: float | None = None  # the least probability at which the second class is predicted
    cutoff: float = 0.0  # the score above which it is
    intervals: Intervals | None = None  # a regressor's, if rows were held out
    summary: Summary | None = None
    card: Card | None = None  # a `ScorecardClassifier`'s

    def calibrated(self, scale: float, intercepts: np.ndarray) -> "Model":
        """Copy the model with a fitted link. Balanced classes need no intercepts."""
        kept = intercepts.tolist() if np.abs(intercepts).max() > 1e-12 else []
        return replace(self, probability_scale=float(scale), probability_intercepts=kept)

    def with_rounds(self, rounds: slice, **changes: Any) -> "Model":
        """Copy the model with only some of its rounds, and any other changes."""
        kept = {name: getattr(self, name)[rounds] for name in _BY_ROUND.split()}
        return replace(self, **kept | changes)

    @property
    def ran_without_early_stopping(self) -> bool:
        """Whether neither validation rows nor a callback chose its number of rounds."""
        return not self.validation_losses and self.stop_reason != "callback"

    @property
    def traits(self) -> Algorithm:
        """What kind of algorithm made it."""
        return ALGORITHMS[self.algorithm]

    @property
    def n_rows(self) -> int:
        """The number of training rows, less copies; 0 if it is not known."""
        return self.summary.n_rows if self.summary else 0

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
