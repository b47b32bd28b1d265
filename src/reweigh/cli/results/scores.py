"""How well a model predicts some rows, beside a baseline that always gives the same answer."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from scipy.linalg import norm
from sklearn.metrics import average_precision_score, mean_pinball_loss, roc_auc_score

from reweigh.cli.dataset.holdout import random_for
from reweigh.cli.dataset.matching import open_for_model
from reweigh.cli.dataset.saved_model import aimed_quantile, classes_of
from reweigh.cli.dataset.targets import labelled_rows, match_labels, measured_rows
from reweigh.cli.parsing.batch import join, spellings
from reweigh.cli.read_options import ReadOptions

_RARE = 0.5  # a rare class has less than this part of an even share of the rows


class RareClass(NamedTuple):
    """How well the rarest class is found. `precision` is None if it is never predicted."""

    label: Any
    share: float
    precision: float | None
    recall: float
    average_precision: float


@dataclass(frozen=True)
class ClassScores:
    """A confusion matrix, and the probabilities behind it."""

    classes: list[Any]  # the model's
    unseen: list[str]  # true labels that the model does not know
    confusion: np.ndarray  # counts by true label (classes, then unseen) and by predicted class
    total_loss: float  # the log loss, summed over the rows of known classes
    truth: np.ndarray  # each row's class number, or the number of classes for an unseen label
    chances: np.ndarray  # each row's probabilities
    weight: np.ndarray  # how many rows each of those stands for
    threshold: float | None = None  # the model's
    guess: Any = None  # the baseline's answer; by default the commonest class of these rows
    comparison: dict[str, dict[str, float]] = field(default_factory=dict)  # of sequence models

    def __add__(self, other: "ClassScores") -> "ClassScores":
        """Give the scores of both sets of rows together."""
        n_known, unseen = len(self.classes), sorted({*self.unseen, *other.unseen})
        confusion = np.zeros((n_known + len(unseen), n_known), np.int64)
        for each in self, other:
            rows = [*range(n_known), *(n_known + unseen.index(label) for label in each.unseen)]
            confusion[rows] += each.confusion
        names = "truth", "chances", "weight"
        joined: Any = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in names}
        loss = self.total_loss + other.total_loss
        return replace(self, unseen=unseen, confusion=confusion, total_loss=loss, **joined)

    def thinned(self, n_cells: int) -> "ClassScores":
        """Keep about `n_cells` probabilities, from as many rows of each class, to send them on."""
        most = max(10, n_cells // len(self.classes) ** 2)
        odds = np.minimum(1, most / np.bincount(self.truth)[self.truth])
        kept = random_for("scores").random(len(odds)) < odds
        weight = (self.weight / odds)[kept]
        return replace(self, truth=self.truth[kept], chances=self.chances[kept], weight=weight)

    @property
    def rows(self) -> int:
        """The number of rows scored."""
        return int(self.confusion.sum())

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows of each of the model's classes."""
        return self.confusion.sum(axis=1)[: len(self.classes)]

    @property
    def best_guess(self) -> Any:
        """The commonest class of these rows."""
        return self.classes[self.sizes.argmax()]

    @property
    def guessed(self) -> int:
        """The number of the class that the baseline answers."""
        return self.classes.index(self.guess if self.guess in self.classes else self.best_guess)

    @property
    def accuracy(self) -> float:
        """The share of rows labelled rightly."""
        return int(self.confusion.trace()) / self.rows

    @property
    def baseline(self) -> float:
        """The baseline's accuracy."""
        return int(self.sizes[self.guessed]) / self.rows

    @property
    def class_accuracy(self) -> list[float | None]:
        """The accuracy for each row of the matrix; None where it has no rows."""
        right = [*self.confusion.diagonal().tolist(), *[0] * len(self.unseen)]
        totals = self.confusion.sum(axis=1).tolist()
        return [hits / total if total else None for hits, total in zip(right, totals, strict=True)]

    @property
    def log_loss(self) -> float | None:
        """The mean over the rows of known classes, if there are any."""
        return self.total_loss / int(self.sizes.sum()) if self.sizes.any() else None

    @property
    def rarest(self) -> int:
        """The number of the class that has the fewest of these rows, but some."""
        return int(np.where(self.sizes, self.sizes, np.inf).argmin())

    @cached_property
    def auc(self) -> float | None:
        """The mean area under each class's ROC curve against the rest; None for one class."""
        present = [k for k in range(len(self.classes)) if 0 < self.sizes[k] < self.rows]
        areas = [roc_auc_score(*self.against_rest(k), sample_weight=self.weight) for k in present]
        return float(np.mean(areas)) if areas else None

    @cached_property
    def rare(self) -> RareClass | None:
        """The rarest class of these rows, if it is rare."""
        size, hits = int(self.sizes[k := self.rarest]), int(self.confusion[k, k])
        if not 0 < size < _RARE * self.rows / len(self.classes):
            return None
        precision = hits / calls if (calls := int(self.confusion[:, k].sum())) else None
        ranking = average_precision_score(*self.against_rest(k), sample_weight=self.weight)
        return RareClass(self.classes[k], size / self.rows, precision, hits / size, float(ranking))

    def against_rest(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Give whether each row is of class `k`, and its probability of that."""
        return self.truth == k, self.chances[:, k]

    def as_json(self) -> dict[str, Any]:
        """Give the fields that --json prints."""
        return {
            "rows": self.rows,
            "accuracy": self.accuracy,
            "baseline": self.baseline,
            "auc": self.auc,
            "log_loss": self.log_loss,
            "threshold": self.threshold,
            "rare_class": self.rare and self.rare._asdict(),
            "classes": self.classes,
            "unseen_labels": self.unseen,
            "class_accuracy": self.class_accuracy,
            "confusion": self.confusion.tolist(),
            **msgspec.json.decode(msgspec.json.encode(self.comparison)),  # NaN becomes null
        }


class QuantileScores(NamedTuple):
    """How well a quantile is predicted. The baseline always answers that of the training rows."""

    level: float
    pinball_loss: float
    baseline: float
    share_below: float  # of the true values, at or below their prediction


@dataclass(frozen=True)
class NumberScores:
    """A regressor's errors, and the mean and standard deviation of the true values."""

    rows: int
    rmse: float
    mae: float
    best_guess: float  # the mean
    deviation: float
    guess: Any = None  # the baseline's answer; by default the mean of these rows
    quantile: QuantileScores | None = None

    def __add__(self, other: "NumberScores") -> "NumberScores":
        """Give the scores of both sets of rows together."""
        rows = self.rows + other.rows
        ours, theirs = self.rows / rows, other.rows / rows
        a, b = ours**0.5, theirs**0.5
        apart = other.best_guess - self.best_guess
        both = np.array([self.quantile or [], other.quantile or []])
        return NumberScores(
            rows,
            math.hypot(a * self.rmse, b * other.rmse),
            ours * self.mae + theirs * other.mae,
            self.best_guess + theirs * apart,
            math.hypot(a * self.deviation, b * other.deviation, a * b * apart),
            quantile=self.quantile and QuantileScores(*([ours, theirs] @ both).tolist()),
        )

    @property
    def r2(self) -> float | None:
        """None where the true values are all the same."""
        return 1 - (self.rmse / self.deviation) ** 2 if self.deviation else None

    @property
    def baseline(self) -> float:
        """The baseline's RMSE."""
        off = self.guess - self.best_guess if isinstance(self.guess, float) else 0
        return math.hypot(self.deviation, off)

    def as_json(self) -> dict[str, Any]:
        """Give the fields that --json prints."""
        fields = {name: getattr(self, name) for name in ("rows", "r2", "rmse", "mae", "baseline")}
        return fields | ({"quantile": self.quantile._asdict()} if self.quantile else {})


Scores = ClassScores | NumberScores


def _score_numbers(model: Any, truth: np.ndarray, predicted: np.ndarray) -> NumberScores:
    # Taken from the first value, the mean of equal values is exact, and their deviation is 0.
    mean, n_rows = float(truth[0] + (truth - truth[0]).mean()), len(truth)
    # Unlike a sum of squares, this norm neither overflows nor underflows.
    rmse, deviation = (float(norm(truth - at)) / n_rows**0.5 for at in (predicted, mean))
    scores = NumberScores(n_rows, rmse, float(np.abs(truth - predicted).mean()), mean, deviation)
    if (level := aimed_quantile(model)) is None:
        return scores
    guess = model.notes_.get("quantile")  # of the training rows; a model from Python has none
    fixed = np.full(n_rows, guess if isinstance(guess, float) else np.quantile(truth, level))
    losses = (float(mean_pinball_loss(truth, each, alpha=level)) for each in (predicted, fixed))
    below = float((truth <= predicted).mean())
    return replace(scores, quantile=QuantileScores._make([level, *losses, below]))


def score_classes(
    classes: np.ndarray, labels: pl.Series, chances: np.ndarray, threshold: float | None = None
) -> ClassScores:
    """Measure probabilities against labels, which are spelled as the classes are."""
    known = spellings(classes.tolist())
    unseen = sorted(set(labels.unique()) - set(known))
    position = {label: at for at, label in enumerate(known + unseen)}
    confusion = np.zeros((len(known) + len(unseen), len(known)), dtype=np.int64)
    truth = labels.replace_strict(position, return_dtype=pl.Int64).to_numpy()
    predicted = chances.argmax(axis=1) if threshold is None else 1 * (chances[:, 1] >= threshold)
    np.add.at(confusion, (truth, predicted), 1)
    (rows,) = (truth < len(known)).nonzero()
    loss = -np.log(chances[rows, truth[rows]].clip(np.finfo(float).eps)).sum()
    truth, weight = truth.clip(max=len(known)), np.ones(len(truth))
    return ClassScores(
        classes.tolist(), unseen, confusion, float(loss), truth, chances, weight, threshold
    )


def score_rows(model: Any, X: pl.DataFrame, y: np.ndarray) -> Scores:
    """Score a model on rows of the table that it was fitted to."""
    if (known := classes_of(model)) is None:
        return _score_numbers(model, y, model.predict(X))
    classes, codes = np.unique(y, return_inverse=True)
    labels = pl.Series(spellings(classes.tolist()))[codes]
    return score_classes(known, labels, model.predict_proba(X), model.threshold_)


def score_file(
    model: Any, path: str, reading: ReadOptions, target: str | None = None, into: list | None = None
) -> Scores:
    """Score a model on the rows of a file that have a target.

    `into` is given X and y of those rows, but for any whose label the model does not know.
    """
    classes = classes_of(model)
    targets, answers, features = [], [], list[Any]()
    with open_for_model(model, path, reading, labelled=True, target=target) as table:
        for batch, X in table.batches():
            targets.append(replace(batch, cells=pl.DataFrame(batch.cells[table.target])))
            answers.append(model.predict(X) if classes is None else model.predict_proba(X))
            features += [] if into is None else [X]
    rows, answer = join(targets), np.concatenate(answers)
    if classes is None:
        kept, y = measured_rows(rows, table.target, table.source)
        at = np.searchsorted(rows.lines, kept.lines)
        scores: Scores = _score_numbers(model, y, answer[at])
    else:
        kept, labels = labelled_rows(rows, table.target, table.source, classes.tolist())
        at = np.searchsorted(rows.lines, kept.lines)
        labels = match_labels(labels, classes, table.source)
        scores = counts = score_classes(classes, labels, answer[at], model.threshold_)
        known = counts.truth < len(classes)
        at, y = at[known], classes[counts.truth[known]]
    if into is not None:
        into.append((pl.concat(features, how="vertical_relaxed")[at], y))
    return scores
