"""How well a model predicts some rows, beside a baseline that always gives the same answer."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.linalg import norm
from sklearn.metrics import average_precision_score, roc_auc_score

from reweigh.cli.dataset.holdout import RowKeys, random_for
from reweigh.cli.dataset.matching import open_for_model
from reweigh.cli.dataset.saved_model import Costs, aim_of, classes_of, noted
from reweigh.cli.dataset.targets import labelled_rows, match_labels, measured_rows, weighed_rows
from reweigh.cli.messages import InputError
from reweigh.cli.parsing.batch import join, spellings
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results.losses import PairedLoss, means_by, of_numbers, tally
from reweigh.model.losses import Loss

_RARE = 0.5  # a rare class has less than this part of an even share of the rows
_OF_ROWS = "truth", "predicted", "chances", "weight"
_PARTS_SENT = 1000  # of a file's rows, by their prediction, from a cluster's worker


@dataclass(frozen=True)
class ClassScores:
    """A confusion matrix, and the probabilities behind it."""

    classes: list[Any]  # the model's
    unseen: list[str]  # true labels that the model does not know
    tallies: np.ndarray  # by true label (classes, then unseen), predicted class, and `tally`
    total_loss: float  # the weighted log loss, summed over the rows of known classes
    truth: np.ndarray  # each row's class number; unseen labels follow the classes
    predicted: np.ndarray  # each row's predicted class number
    chances: np.ndarray  # each row's probabilities
    weight: np.ndarray  # each row's, and more if it stands for rows that were thinned out
    threshold: float | None  # the model's
    guessed: int  # the number of the class that the baseline answers
    costs: dict[str, float]  # of getting a row of each class wrong, if any were given
    comparison: dict[str, dict[str, float]] = field(default_factory=dict)  # of sequence models

    def __add__(self, other: "ClassScores") -> "ClassScores":
        """Give the scores of both sets of rows together."""
        n_known, unseen = len(self.classes), sorted({*self.unseen, *other.unseen})
        tallies = np.zeros((n_known + len(unseen), n_known, 3))
        for each in self, other:
            rows = [*range(n_known), *(n_known + unseen.index(label) for label in each.unseen)]
            tallies[rows] += each.tallies
        loss, joined = self.total_loss + other.total_loss, _joined(self, other, *_OF_ROWS)
        return replace(self, unseen=unseen, tallies=tallies, total_loss=loss, **joined)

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
        return int(self.tallies[..., 0].sum())

    @cached_property
    def confusion(self) -> np.ndarray:
        """The weight by true label and by predicted class; integers, if it is all whole."""
        cells = self.tallies[..., 1]
        return cells if (cells % 1).any() or cells.sum() > 2**53 else cells.astype(np.int64)

    @property
    def total(self) -> float:
        """The weight of all the rows."""
        return float(self.confusion.sum())

    @property
    def sizes(self) -> np.ndarray:
        """The weight of each of the model's classes."""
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
    def loss(self) -> PairedLoss:
        """The loss that judges the model, beside that of the fixed answer."""
        true, predicted = self.confusion.nonzero()
        ours, theirs = (self.prices[true] * (true != answer) for answer in (predicted, self.fixed))
        name = "cost" if self.costs else "error"
        return PairedLoss.of(name, ours, theirs, self.tallies[true, predicted].T)

    def against(self, other: Any) -> list[PairedLoss]:
        """Compare with another model's scores on the same rows, the loss that judges first."""
        wrong = np.stack([each.truth != each.predicted for each in (self, other)])
        logs = np.stack([_log_losses(each.truth, each.chances) for each in (self, other)])
        found = {"cost": wrong * self.prices[self.truth]} if self.costs else {}
        return [
            PairedLoss.of(name, ours[known], theirs[known], tally(self.weight[known]))
            for name, (ours, theirs) in (found | {"error": wrong, "log loss": logs}).items()
            if (known := ~np.isnan(ours + theirs)).any()
        ]

    @property
    def accuracy(self) -> float:
        """The share of rows labelled rightly."""
        return float(self.confusion.trace()) / self.total

    @property
    def baseline(self) -> float:
        """The baseline's accuracy."""
        return float(self.sizes[self.guessed]) / self.total

    @property
    def class_accuracy(self) -> list[float | None]:
        """The accuracy for each row of the matrix; None where it has no rows."""
        right = [*self.confusion.diagonal().tolist(), *[0] * len(self.unseen)]
        totals = self.confusion.sum(axis=1).tolist()
        return [hits / total if total else None for hits, total in zip(right, totals, strict=True)]

    @property
    def log_loss(self) -> float | None:
        """The mean over the rows of known classes, if there are any."""
        return self.total_loss / float(self.sizes.sum()) if self.sizes.any() else None

    @property
    def rarest(self) -> int:
        """The number of the class that has the fewest of these rows, but some."""
        return int(np.where(self.sizes, self.sizes, np.inf).argmin())

    @cached_property
    def auc(self) -> float | None:
        """The mean area under each class's ROC curve against the rest; None for one class."""
        present = self.sizes.nonzero()[0].tolist() if self.confusion.any(axis=1).sum() > 1 else ()
        areas = [roc_auc_score(*self.against_rest(k), sample_weight=self.weight) for k in present]
        return float(np.mean(areas)) if areas else None

    @cached_property
    def rare(self) -> dict[str, Any] | None:
        """How well the rarest class of these rows is found, if it is rare."""
        size, hits = float(self.sizes[k := self.rarest]), float(self.confusion[k, k])
        if not 0 < size < _RARE * self.total / len(self.classes):
            return None
        precision = hits / calls if (calls := float(self.confusion[:, k].sum())) else None
        ranking = average_precision_score(*self.against_rest(k), sample_weight=self.weight)
        found = {"precision": precision, "recall": hits / size, "average_precision": float(ranking)}
        return {"label": self.classes[k], "share": size / self.total, **found}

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

    aim: Loss  # the model's own
    losses: dict[str, PairedLoss]  # beside the baseline's
    baseline: str  # what that answers, such as "mean" or "last value"
    mean: float
    deviation: float
    share_below: float  # of the true values, at or below their prediction
    truth: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray
    interval: dict[str, float] = field(default_factory=dict)  # how some intervals did

    def __add__(self, other: "NumberScores") -> "NumberScores":
        """Give the scores of both sets of rows together."""
        theirs = other.loss.weight / (self.loss.weight + other.loss.weight)
        a, b, apart = (1 - theirs) ** 0.5, theirs**0.5, other.mean - self.mean
        return replace(
            self,
            losses={name: loss + other.losses[name] for name, loss in self.losses.items()},
            mean=self.mean + theirs * apart,
            deviation=math.hypot(a * self.deviation, b * other.deviation, a * b * apart),
            share_below=self.share_below + theirs * (other.share_below - self.share_below),
            **_joined(self, other, "truth", "predicted", "weight"),
        )

    def thinned(self, n_cells: int) -> "NumberScores":
        """Merge rows of much the same prediction, to send the scores on."""
        weight, truth, predicted = self.by_prediction(_PARTS_SENT)
        return replace(self, truth=truth, predicted=predicted, weight=weight)

    def by_prediction(self, n_parts: int) -> np.ndarray:
        """Give the weight, the actual mean and the expected mean of parts of the rows."""
        return means_by(self.predicted, n_parts, self.weight, self.truth, self.predicted)

    def beside(self, baseline: str, answers: np.ndarray) -> "NumberScores":
        """Give the scores beside another baseline."""
        losses = of_numbers(self.aim, self.truth, self.predicted, answers, self.weight)
        return replace(self, losses=losses, baseline=baseline)

    @property
    def loss(self) -> PairedLoss:
        """The loss that judges the model, beside the baseline's."""
        return next(iter(self.losses.values()))

    @property
    def rows(self) -> int:
        """The number of rows scored."""
        return self.loss.rows

    @property
    def quantile(self) -> float | None:
        """The quantile that the model aims at, unless that is the mean."""
        return self.aim.level or None

    @property
    def r2(self) -> float | None:
        """None where the true values are all the same."""
        return 1 - (self.losses["RMSE"].ours / self.deviation) ** 2 if self.deviation else None

    def totals(self, n_parts: int) -> list[dict[str, float]]:
        """Give the actual and the expected total of parts of the rows, by their prediction."""
        return [
            {"weight": weight, "actual": weight * actual, "expected": weight * expected}
            for weight, actual, expected in self.by_prediction(n_parts).T.tolist()
        ]

    def against(self, other: Any) -> list[PairedLoss]:
        """Compare with another model's scores on the same rows, the loss that judges first."""
        return [*self.beside("other", other.predicted).losses.values()]

    def as_json(self) -> dict[str, Any]:
        """Give the fields that --json prints."""
        rmse, mae, loss = self.losses["RMSE"], self.losses["MAE"], self.loss
        fields = {"rows": self.rows, "r2": self.r2, "rmse": rmse.ours, "mae": mae.ours}
        more: dict[str, Any] = {"baseline": rmse.theirs, "baseline_answer": self.baseline}
        if self.quantile:
            aimed = {"level": self.quantile, "pinball_loss": loss.ours, "baseline": loss.theirs}
            more["quantile"] = aimed | {"share_below": self.share_below}
        if loss.name == "deviance":
            more |= {"deviance": loss.ours, "baseline_deviance": loss.theirs}
            more |= self.totals(1)[0] | {"tenths": self.totals(10)}
        return fields | more | self.interval


Scores = ClassScores | NumberScores


def _joined(first: Scores, second: Scores, *names: str) -> dict[str, Any]:
    return {name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in names}


class Scored(NamedTuple):
    """The rows of a file that were scored, less any whose label the model does not know."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    times: np.ndarray | None
    exposures: np.ndarray | None


def fixed_answers(model: Any, y: np.ndarray, weight: np.ndarray | None) -> dict[str, Any]:
    """Give the best fixed answers for some rows, which a model keeps in its notes."""
    if classes_of(model) is not None:
        classes, codes = np.unique(y, return_inverse=True)
        return {"baseline": classes.tolist()[np.bincount(codes, weight).argmax()]}
    # Taken from the first value, the mean of equal values is exact, and their deviation is 0.
    answers = {"baseline": float(y[0] + np.average(y - y[0], weights=weight))}
    if level := aim_of(model).level:
        answers["quantile"] = float(np.quantile(y, level, weights=weight, method="inverted_cdf"))
    return answers


def _score_numbers(
    model: Any, truth: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None
) -> NumberScores:
    own, aim = fixed_answers(model, truth, weight), aim_of(model)
    aim.check(truth.min())
    weight = np.ones(len(truth)) if weight is None else weight
    # A model from Python has not noted the answers for its training rows.
    fixed = own | {key: model.notes_[key] for key in own if type(model.notes_.get(key)) is float}
    losses = of_numbers(aim, truth, predicted, fixed.get("quantile", fixed["baseline"]), weight)
    losses |= of_numbers(Loss(), truth, predicted, fixed["baseline"], weight)
    mean, share = own["baseline"], weight / weight.sum()
    figures = mean, float(norm((truth - mean) * share**0.5)), float(share @ (truth <= predicted))
    baseline = "quantile" if aim.level else "mean"
    return NumberScores(aim, losses, baseline, *figures, truth, predicted, weight)


def _log_losses(truth: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Give each row's log loss, or NaN if the model does not know its label."""
    last = chances.shape[1] - 1
    own = chances[np.arange(len(truth)), truth.clip(max=last)].clip(np.finfo(float).eps)
    return np.where(truth <= last, -np.log(own), np.nan)


def score_classes(
    model: Any, labels: pl.Series, chances: np.ndarray, weight: np.ndarray | None = None
) -> ClassScores:
    """Measure a model's probabilities against labels, which are spelled as its classes are."""
    classes, threshold = np.asarray(classes_of(model)).tolist(), model.threshold_
    known = spellings(classes)
    unseen = sorted(set(labels.unique()) - set(known))
    position = {label: at for at, label in enumerate(known + unseen)}
    tallies = np.zeros((len(known) + len(unseen), len(known), 3))
    weight = np.ones(len(labels)) if weight is None else weight
    truth = labels.replace_strict(position, return_dtype=pl.Int64).to_numpy()
    predicted = chances.argmax(axis=1) if threshold is None else 1 * (chances[:, 1] >= threshold)
    np.add.at(tallies, (truth, predicted), tally(weight).T)
    loss = float(np.nansum(weight * _log_losses(truth, chances)))
    rows = truth, predicted, chances, weight
    guess, costs = model.notes_.get("baseline"), noted(model, "costs", Costs)
    sizes = tallies[: len(known), :, 1].sum(axis=1)
    guessed = classes.index(guess) if guess in classes else sizes.argmax()
    return ClassScores(classes, unseen, tallies, loss, *rows, threshold, int(guessed), costs)


def score_rows(
    model: Any, X: pl.DataFrame, y: np.ndarray, weight: np.ndarray | None = None
) -> Scores:
    """Score a model on rows of the table that it was fitted to."""
    if classes_of(model) is None:
        return _score_numbers(model, y, model.predict(X), weight)
    classes, codes = np.unique(y, return_inverse=True)
    labels = pl.Series(spellings(classes.tolist()))[codes]
    return score_classes(model, labels, model.predict_proba(X), weight)


def score_file(
    model: Any,
    path: str,
    reading: ReadOptions,
    keys: RowKeys | None = None,
    *,
    target: str | None = None,
    weight: str | None = None,
    keeps_X: bool = False,
) -> tuple[Scores, Scored]:
    """Score a model on the rows of a file that have a target.

    `keys` are those of the training file. `target` and `weight` are as the user typed them.
    """
    classes = classes_of(model)
    kept, answers, features = [], [], list[Any]()
    with open_for_model(model, path, reading, labelled=True, target=target, weight=weight) as table:
        keys = table.keys_like(keys or RowKeys())
        names = {name for name in (table.target, keys.time, keys.weight, keys.exposure) if name}
        for batch, X in table.batches():
            kept.append(replace(batch, cells=batch.cells[sorted(names)]))
            answers.append(model.predict(X) if classes is None else model.predict_proba(X))
            features += [X] * keeps_X
    rows, where = join(kept), (table.target, table.source)
    y: Any
    if classes is None:
        used, y = measured_rows(rows, *where)
    else:
        used, y = labelled_rows(rows, *where, classes.tolist())
    used, y, weights = weighed_rows(used, y, keys, table.source)
    at = np.searchsorted(rows.lines, used.lines)
    if classes is None:
        try:
            scores: Scores = _score_numbers(model, y, np.concatenate(answers)[at], weights)
        except ValueError as error:
            raise InputError(f"{table.source}: {error}") from None
    else:
        labels = match_labels(y, classes, table.source)
        scores = score_classes(model, labels, np.concatenate(answers)[at], weights)
        known = scores.truth < len(classes)
        at, y = at[known], classes[scores.truth[known]]
        weights = None if weights is None else weights[known]
    kept_X = _stacked(features)[at] if keeps_X else None
    read = keys.read(used) if classes is None else {}
    return scores, Scored(kept_X, y, weights, read.get("times"), read.get("exposures"))


def _stacked(batches: list[Any]) -> Any:
    is_frame = isinstance(batches[0], pl.DataFrame)
    return pl.concat(batches, how="vertical_relaxed") if is_frame else np.concatenate(batches)
