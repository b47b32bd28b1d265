"""How well a model predicts some rows, and how that is shown."""

import json
import sys
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text
from scipy.linalg import norm

from reweigh.cli.dataset.classes import match_labels
from reweigh.cli.messages import counted
from reweigh.cli.parsing.batch import spellings
from reweigh.cli.terminal import showable

_LABEL_WIDTH = 24


@dataclass(frozen=True)
class ClassScores:
    """A confusion matrix.

    Attributes
    ----------
    classes : list
        The model's.
    unseen : list of str
        True labels that the model does not know.
    confusion : ndarray of shape (n_classes + n_unseen, n_classes)
        Counts of rows by true and by predicted label.
    truth : ndarray of shape (n_rows,)
        Each row's place among the true labels.
    """

    classes: list[Any]
    unseen: list[str]
    confusion: np.ndarray
    truth: np.ndarray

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
        }

    def summary(self) -> str:
        """Give the words that follow "Test" or "Training"."""
        return f"accuracy: {self.accuracy:.2%} on {counted(self.rows, 'row')}"


@dataclass(frozen=True)
class NumberScores:
    """A regressor's errors. `r2` is None where the true values are all the same."""

    rows: int
    r2: float | None
    rmse: float
    mae: float

    def as_json(self) -> dict[str, Any]:
        """Give the fields that --json prints."""
        return asdict(self)

    def summary(self) -> str:
        """Give the words that follow "Test" or "Training"."""
        r2 = "undefined" if self.r2 is None else f"{self.r2:.4f}"
        errors = f"RMSE: {self.rmse:,.6g}, MAE: {self.mae:,.6g}"
        return f"R2: {r2}, {errors} on {counted(self.rows, 'row')}"


Scores = ClassScores | NumberScores


def score_numbers(truth: np.ndarray, predicted: np.ndarray) -> NumberScores:
    """Measure predictions against the true numbers."""
    # Unlike a sum of squares, this norm neither overflows nor underflows.
    error, spread = (float(norm(truth - other)) for other in (predicted, truth.mean()))
    r2 = 1 - (error / spread) ** 2 if np.ptp(truth) else None
    mae = float(np.abs(truth - predicted).mean())
    return NumberScores(len(truth), r2, error / len(truth) ** 0.5, mae)


def score_classes(
    classes: np.ndarray, labels: pl.Series, predicted: np.ndarray, source: str
) -> ClassScores:
    """Count predictions against labels, which are text as a file spells it."""
    labels = match_labels(labels, classes, source)
    known = spellings(classes.tolist())
    unseen = sorted(set(labels.unique()) - set(known))
    position = {label: at for at, label in enumerate(known + unseen)}
    confusion = np.zeros((len(known) + len(unseen), len(known)), dtype=np.int64)
    truth = labels.replace_strict(position, return_dtype=pl.Int64).to_numpy()
    np.add.at(confusion, (truth, np.searchsorted(classes, predicted)), 1)
    return ClassScores(classes.tolist(), unseen, confusion, truth)


def print_json(fields: dict[str, Any]) -> None:
    """Print one JSON object, on one line."""
    print(json.dumps(fields))


def print_scores(parts: dict[str, Scores]) -> None:
    """Print a line for each titled set of rows, then the last one's confusion matrix."""
    for title, scores in parts.items():
        print(f"{title} {scores.summary()}")
    if isinstance(scores, ClassScores):
        _print_confusion(scores)


def _print_confusion(scores: ClassScores) -> None:
    """Print the confusion matrix; if it is too wide, each class's commonest mistake instead."""
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 200)
    labels = [_shown(label) for label in spellings(scores.classes) + scores.unseen]
    predicted = labels[: len(scores.classes)]
    digits = len(str(scores.confusion.max()))
    fits = sum(max(digits, label.cell_len) + 2 for label in predicted) + 22 < (
        console.width - max(16, *(label.cell_len for label in labels))
    )
    heads = predicted if fits else [Text("most often taken for")]
    table = Table(
        "true \\ predicted" if fits else "class",
        *(Column(head, justify="right") for head in [*heads, Text("rows"), Text("accuracy")]),
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
    )
    for at, (counts, accuracy) in enumerate(
        zip(scores.confusion, scores.class_accuracy, strict=True)
    ):
        wrong = np.where(np.arange(len(counts)) == at, 0, counts)
        mistake = predicted[wrong.argmax()] + f" ({wrong.max()})" if wrong.any() else Text()
        cells = [Text(str(count)) for count in counts] if fits else [mistake]
        share = "" if accuracy is None else f"{accuracy:.2%}"
        table.add_row(labels[at], *cells, str(counts.sum()), share)
    console.print(table)


def _shown(label: str) -> Text:
    text = Text(showable(label))
    text.truncate(_LABEL_WIDTH)
    return text
