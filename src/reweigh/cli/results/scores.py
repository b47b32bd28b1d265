"""How well a model predicts some rows, beside a baseline that always gives the same answer."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.linalg import norm
from sklearn.metrics import average_precision_score, roc_auc_score

from reweigh.cli.dataset.holdout import random_for
from reweigh.cli.dataset.matching import open_for_model
from reweigh.cli.dataset.saved_model import Costs, aimed_quantile, classes_of, noted
from reweigh.cli.dataset.targets import labelled_rows, match_labels, measured_rows
from reweigh.cli.parsing.batch import join, spellings
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results.losses import Loss, of_numbers

_RARE = 0.5  # a rare class has less than this part of an even share of the rows
_OF_ROWS = "truth", "predicted", "chances", "weight"


@dataclass(frozen=True)
class ClassScores:
    """A confusion matrix, and the probabilities behind it."""

    classes: list[Any]  # the model's
    unseen: list[str]  # true labels that the model does not know
    confusion: np.ndarray  # counts by true label (classes, then unseen) and by predicted class
    total_loss: float  # the log loss, summed over the rows of known classes
    truth: np.ndarray  # each row's class number; unseen labels follow the classes
    predicted: np.ndarray  # each row's predicted class number
    chances: np.ndarray  # each row's probabilities
    weight: np.ndarray  # how many rows each of those stands for
    threshold: float | None  # the model's
    guessed: int  # the number of the class that the baseline answers
    costs: dict[str, float]  # of getting a row of each class wrong, if any were given
    comparison: dict[str, dict[str, float]] = field(default_factory=dict)  # of sequence models

    def __add__(self, other: "ClassScores") -> "ClassScores":
        """Give the scores of both sets of rows together."""
        n_known, unseen = len(self.classes), sorted({*self.unseen, *other.unseen})
        confusion = np.zeros((n_known + len(unseen), n_known), np.int64)
        for each in self, other:
            rows = [*range(n_known), *(n_known + unseen.index(label) for label in each.unseen)]
            confusion[rows] += each.confusion
        joined: Any = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in _OF_ROWS}
        loss = self.total_loss + other.total_loss
        return replace(self, unseen=unseen, confusion=confusion, total_loss=loss, **joined)

    def thinned(self, n_cells: int) -> "ClassScores":
        """Keep about `n_cells` probabilities, from as many rows of each class, to send them on."""
        most = max(10, n_cells // len(self.classes) ** 2)
        odds = np.minimum(1, most / np.bincount(self.truth)[self.truth])
        kept = random_for("scores").random(len(odds)) < odds
        drawn: Any = {name: getattr(self, name)[kept] for name in _OF_ROWS}
        return replace(self, **drawn | {"weight": (self.weight / odds)[kept]})

    @property
    def rows(self) -> int:
        """The number of rows scored."""
        return int(self.confusion.sum())

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows of each of the model's classes."""
        return self.confusion.sum(axis=1)[: len(self.classes)]

    @property
    def prices(self) -> np.ndarray:
        """What a mistake costs, for each row of the matrix."""
        return np.array([self.costs.get(str(label), 1.0) for label in self.classes + self.unseen])

    @property
    def fixed(self) -> int:
        """The fixed answer to beat: with costs the cheapest on these rows, else the baseline's."""
        at_stake = self.sizes * self.prices[: len(self.classes)]
        return int(at_stake.argmax()) if self.costs else self.guessed

    @cached_property
    def loss(self) -> Loss:
        """The loss that judges the model, beside that of the fixed answer."""
        true, predicted = self.confusion.nonzero()
        ours, theirs = (self.prices[true] * (true != answer) for answer in (predicted, self.fixed))
        name = "cost" if self.costs else "error"
        return Loss.of(name, ours, theirs, self.confusion[true, predicted])

    def against(self, other: Any) -> list[Loss]:
        """Compare with another model's scores on the same rows, the loss that judges first."""
        wrong = np.stack([each.truth != each.predicted for each in (self, other)])
        losses = [Loss.of("cost", *wrong * self.prices[self.truth])] if self.costs else []
        losses.append(Loss.of("error", *wrong))
        logs = np.stack([_log_losses(each.truth, each.chances) for each in (self, other)])
        is_known = ~np.isnan(logs).any(axis=0)
        return losses + ([Loss.of("log loss", *logs[:, is_known])] if is_known.any() else [])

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
    def rare(self) -> dict[str, Any] | None:
        """How well the rarest class of these rows is found, if it is rare."""
        size, hits = int(self.sizes[k := self.rarest]), int(self.confusion[k, k])
        if not 0 < size < _RARE * self.rows / len(self.classes):
            return None
        precision = hits / calls if (calls := int(self.confusion[:, k].sum())) else None
        ranking = average_precision_score(*self.against_rest(k), sample_weight=self.weight)
        found = {"precision": precision, "recall": hits / size, "average_precision": float(ranking)}
        return {"label": self.classes[k], "share": size / self.rows, **found}

    def against_rest(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Give whether each row is of class `k`, and its probability of that."""
        return self.truth == k, self.chances[:, k]

    def as_json(self) -> dict[str, Any]:
        """Give the fields that --json prints."""
        priced = {"cost": self.loss.ours, "baseline_cost": self.loss.theirs, "costs": self.costs}
        names = "rows", "accuracy", "baseline", "auc", "log_loss", "threshold", "classes"
        fields = {name: getattr(self, name) for name in (*names, "class_accuracy")}
        fields |= {"rare_class": self.rare, "unseen_labels": self.unseen, **self.comparison}
        return fields | {"confusion": self.confusion.tolist()} | (priced if self.costs else {})


@dataclass(frozen=True)
class NumberScores:
    """A regressor's losses, and the mean and standard deviation of the true values."""

    losses: dict[str, Loss]  # beside the baseline's
    mean: float
    deviation: float
    quantile: float | None  # that the model aims at
    n_below: int  # true values at or below their prediction
    truth: np.ndarray
    predicted: np.ndarray

    def __add__(self, other: "NumberScores") -> "NumberScores":
        """Give the scores of both sets of rows together."""
        theirs, apart = other.rows / (self.rows + other.rows), other.mean - self.mean
        a, b = (1 - theirs) ** 0.5, theirs**0.5
        return replace(
            self,
            losses={name: loss + other.losses[name] for name, loss in self.losses.items()},
            mean=self.mean + theirs * apart,
            deviation=math.hypot(a * self.deviation, b * other.deviation, a * b * apart),
            n_below=self.n_below + other.n_below,
        )

    def thinned(self, n_cells: int) -> "NumberScores":
        """Leave out the rows, which no figure needs, to send the scores on."""
        return replace(self, truth=np.empty(0), predicted=np.empty(0))

    @property
    def loss(self) -> Loss:
        """The loss that judges the model, beside the baseline's."""
        return next(iter(self.losses.values()))

    @property
    def rows(self) -> int:
        """The number of rows scored."""
        return self.loss.rows

    @property
    def r2(self) -> float | None:
        """None where the true values are all the same."""
        return 1 - (self.losses["RMSE"].ours / self.deviation) ** 2 if self.deviation else None

    def against(self, other: Any) -> list[Loss]:
        """Compare with another model's scores on the same rows, the loss that judges first."""
        return [*of_numbers(self.truth, self.predicted, other.predicted, self.quantile).values()]

    def as_json(self) -> dict[str, Any]:
        """Give the fields that --json prints."""
        rmse, mae, loss = self.losses["RMSE"], self.losses["MAE"], self.loss
        fields = {"rows": self.rows, "r2": self.r2, "rmse": rmse.ours, "mae": mae.ours}
        aimed = {"level": self.quantile, "pinball_loss": loss.ours, "baseline": loss.theirs}
        aimed["share_below"] = self.n_below / self.rows
        return fields | {"baseline": rmse.theirs} | ({"quantile": aimed} if self.quantile else {})


Scores = ClassScores | NumberScores


def fixed_answers(model: Any, y: np.ndarray) -> dict[str, Any]:
    """Give the best fixed answers for some rows, which a model keeps in its notes."""
    if classes_of(model) is not None:
        classes, sizes = np.unique(y, return_counts=True)
        return {"baseline": classes.tolist()[sizes.argmax()]}
    level = aimed_quantile(model)
    aimed = {"quantile": float(np.quantile(y, level))} if level else {}
    # Taken from the first value, the mean of equal values is exact, and their deviation is 0.
    return {"baseline": float(y[0] + (y - y[0]).mean()), **aimed}


def _score_numbers(model: Any, truth: np.ndarray, predicted: np.ndarray) -> NumberScores:
    own, level = fixed_answers(model, truth), aimed_quantile(model)
    # A model from Python has not noted the answers for its training rows.
    fixed = own | {key: model.notes_[key] for key in own if type(model.notes_.get(key)) is float}
    losses = of_numbers(truth, predicted, fixed.get("quantile", fixed["baseline"]), level)
    losses |= of_numbers(truth, predicted, fixed["baseline"])
    deviation = float(norm(truth - own["baseline"])) / len(truth) ** 0.5
    n_below = int((truth <= predicted).sum())
    return NumberScores(losses, own["baseline"], deviation, level, n_below, truth, predicted)


def _log_losses(truth: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Give each row's log loss, or NaN if the model does not know its label."""
    last = chances.shape[1] - 1
    own = chances[np.arange(len(truth)), truth.clip(max=last)].clip(np.finfo(float).eps)
    return np.where(truth <= last, -np.log(own), np.nan)


def score_classes(model: Any, labels: pl.Series, chances: np.ndarray) -> ClassScores:
    """Measure a model's probabilities against labels, which are spelled as its classes are."""
    classes, threshold = np.asarray(classes_of(model)).tolist(), model.threshold_
    known = spellings(classes)
    unseen = sorted(set(labels.unique()) - set(known))
    position = {label: at for at, label in enumerate(known + unseen)}
    confusion = np.zeros((len(known) + len(unseen), len(known)), dtype=np.int64)
    truth = labels.replace_strict(position, return_dtype=pl.Int64).to_numpy()
    predicted = chances.argmax(axis=1) if threshold is None else 1 * (chances[:, 1] >= threshold)
    np.add.at(confusion, (truth, predicted), 1)
    loss = float(np.nansum(_log_losses(truth, chances)))
    rows = truth, predicted, chances, np.ones(len(truth))
    guess, costs = model.notes_.get("baseline"), noted(model, "costs", Costs)
    guessed = classes.index(guess) if guess in classes else confusion[: len(known)].sum(1).argmax()
    return ClassScores(classes, unseen, confusion, loss, *rows, threshold, int(guessed), costs)


def score_rows(model: Any, X: pl.DataFrame, y: np.ndarray) -> Scores:
    """Score a model on rows of the table that it was fitted to."""
    if classes_of(model) is None:
        return _score_numbers(model, y, model.predict(X))
    classes, codes = np.unique(y, return_inverse=True)
    labels = pl.Series(spellings(classes.tolist()))[codes]
    return score_classes(model, labels, model.predict_proba(X))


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
        scores = counts = score_classes(model, labels, answer[at])
        known = counts.truth < len(classes)
        at, y = at[known], classes[counts.truth[known]]
    if into is not None:
        into.append((pl.concat(features, how="vertical_relaxed")[at], y))
    return scores
