"""How well a model predicts some rows, and how that is shown."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import polars as pl
from rich.cells import cell_len, set_cell_size
from scipy.linalg import norm

from reweigh.cli.dataset.classes import match_labels
from reweigh.cli.messages import counted
from reweigh.cli.parsing.batch import spellings
from reweigh.cli.terminal import output_width, show_table, showable

_LABEL_WIDTH = 24
_COMPARED = {"average": "average restart", "best": "best restart", "boosted": "boosted"}


@dataclass(frozen=True)
class ClassScores:
    """A confusion matrix."""

    classes: list[Any]  # the model's
    unseen: list[str]  # true labels that the model does not know
    confusion: np.ndarray  # counts by true label (classes, then unseen) and by predicted class
    comparison: dict[str, dict[str, float]] = field(default_factory=dict)  # of sequence models

    def __add__(self, other: "ClassScores") -> "ClassScores":
        """Give the scores of both sets of rows together."""
        n_known, unseen = len(self.classes), sorted({*self.unseen, *other.unseen})
        confusion = np.zeros((n_known + len(unseen), n_known), np.int64)
        for each in self, other:
            rows = [*range(n_known), *(n_known + unseen.index(label) for label in each.unseen)]
            confusion[rows] += each.confusion
        return replace(self, unseen=unseen, confusion=confusion)

    @property
    def rows(self) -> int:
        """The number of rows scored."""
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """The share of rows labelled rightly."""
        return int(self.confusion.trace()) / self.rows

    @property
    def class_accuracy(self) -> list[float | None]:
        """The accuracy for each row of the matrix; None where it has no rows."""
        right = [*self.confusion.diagonal().tolist(), *[0] * len(self.unseen)]
        totals = self.confusion.sum(axis=1).tolist()
        return [hits / total if total else None for hits, total in zip(right, totals, strict=True)]

    def as_json(self) -> dict[str, Any]:
        """Give the fields that --json prints."""
        return {
            "rows": self.rows,
            "accuracy": self.accuracy,
            "classes": self.classes,
            "unseen_labels": self.unseen,
            "class_accuracy": self.class_accuracy,
            "confusion": self.confusion.tolist(),
            **msgspec.json.decode(msgspec.json.encode(self.comparison)),  # NaN becomes null
        }

    def summary(self) -> str:
        """Give the words that follow "Test" or "Training"."""
        return f"accuracy: {self.accuracy:.2%} on {counted(self.rows, 'row')}"


@dataclass(frozen=True)
class NumberScores:
    """A regressor's errors, and the mean, standard deviation and range of the true values."""

    rows: int
    rmse: float
    mae: float
    mean: float
    deviation: float
    low: float
    high: float

    def __add__(self, other: "NumberScores") -> "NumberScores":
        """Give the scores of both sets of rows together."""
        rows = self.rows + other.rows
        ours, theirs = self.rows / rows, other.rows / rows
        apart = ours * theirs * (self.mean - other.mean) ** 2
        return NumberScores(
            rows,
            (ours * self.rmse**2 + theirs * other.rmse**2) ** 0.5,
            ours * self.mae + theirs * other.mae,
            ours * self.mean + theirs * other.mean,
            (ours * self.deviation**2 + theirs * other.deviation**2 + apart) ** 0.5,
            min(self.low, other.low),
            max(self.high, other.high),
        )

    @property
    def r2(self) -> float | None:
        """None where the true values are all the same."""
        return 1 - (self.rmse / self.deviation) ** 2 if self.low < self.high else None

    def as_json(self) -> dict[str, Any]:
        """Give the fields that --json prints."""
        return {"rows": self.rows, "r2": self.r2, "rmse": self.rmse, "mae": self.mae}

    def summary(self) -> str:
        """Give the words that follow "Test" or "Training"."""
        r2 = "undefined" if self.r2 is None else f"{self.r2:.4f}"
        errors = f"RMSE: {self.rmse:,.6g}, MAE: {self.mae:,.6g}"
        return f"R2: {r2}, {errors} on {counted(self.rows, 'row')}"


Scores = ClassScores | NumberScores


def score_numbers(truth: np.ndarray, predicted: np.ndarray) -> NumberScores:
    """Measure predictions against the true numbers."""
    # Unlike a sum of squares, this norm neither overflows nor underflows.
    rmse, deviation = (norm(truth - at) / len(truth) ** 0.5 for at in (predicted, truth.mean()))
    figures = (
        rmse,
        np.abs(truth - predicted).mean(),
        truth.mean(),
        deviation,
        truth.min(),
        truth.max(),
    )
    return NumberScores(len(truth), *map(float, figures))


def score_classes(
    classes: np.ndarray, labels: pl.Series, predicted: np.ndarray, source: str
) -> tuple[ClassScores, np.ndarray]:
    """Count predictions against a file's labels. Also give each row's line of the matrix."""
    labels = match_labels(labels, classes, source)
    known = spellings(classes.tolist())
    unseen = sorted(set(labels.unique()) - set(known))
    position = {label: at for at, label in enumerate(known + unseen)}
    confusion = np.zeros((len(known) + len(unseen), len(known)), dtype=np.int64)
    truth = labels.replace_strict(position, return_dtype=pl.Int64).to_numpy()
    np.add.at(confusion, (truth, np.searchsorted(classes, predicted)), 1)
    return ClassScores(classes.tolist(), unseen, confusion), truth


def print_scores(parts: dict[str, Scores]) -> None:
    """Print a line for each titled set of rows, then the last one's confusion matrix."""
    for title, scores in parts.items():
        print(f"{title} {scores.summary()}")
    if isinstance(scores, ClassScores):
        _print_confusion(scores)
        compared = scores.comparison.items()
        if rows := [[_COMPARED[n], f"{s['accuracy']:.2%}", f"{s['auc']:.4f}"] for n, s in compared]:
            show_table([title, "accuracy", "AUC"], rows)


def _print_confusion(scores: ClassScores) -> None:
    """Print the confusion matrix; if it is too wide, each class's commonest mistake instead."""
    labels = [showable(label) for label in spellings(scores.classes) + scores.unseen]
    labels = [set_cell_size(label, min(cell_len(label), _LABEL_WIDTH)) for label in labels]
    predicted, digits = labels[: len(scores.classes)], len(str(scores.confusion.max()))
    needed = sum(max(digits, cell_len(label)) + 2 for label in predicted) + 22
    fits = needed + max(16, *map(cell_len, labels)) < output_width(200)
    rows = []
    for at, (counts, share) in enumerate(zip(scores.confusion, scores.class_accuracy, strict=True)):
        wrong = np.where(np.arange(len(counts)) == at, 0, counts)
        mistake = f"{predicted[wrong.argmax()]} ({wrong.max()})" if wrong.any() else ""
        accuracy = "" if share is None else f"{share:.2%}"
        rows.append([labels[at], *(counts if fits else [mistake]), counts.sum(), accuracy])
    heads = ["true \\ predicted", *predicted] if fits else ["class", "most often taken for"]
    show_table([*heads, "rows", "accuracy"], rows, "right")
