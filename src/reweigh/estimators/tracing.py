"""Boosting step by step: the real SAMME rule and round loop, over a learner that shows its work."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from reweigh.boosting.loop import Rounds, boost
from reweigh.boosting.rule import Problem
from reweigh.boosting.rules.discrete import Samme
from reweigh.estimators.classifier import AdaBoostClassifier
from reweigh.explain.display import Table, as_html, cell_text
from reweigh.explain.wording import describe_split
from reweigh.learners.protocol import WeakFit
from reweigh.learners.weights import RowWeights, draw_by_weight
from reweigh.tables import encode_labels
from reweigh.tables.cells import Cells, DenseTable, is_missing
from reweigh.tables.containers import as_frame, as_table

MOST_ROWS = 200  # that a table shows
_figure = "{:.4f}".format


class Stump(NamedTuple):
    """Each of its `sides` as a condition and a vote, its `impurity`, and each row's vote."""

    sides: list[tuple[str, Any]]
    impurity: float
    votes: np.ndarray

    def __str__(self) -> str:
        return "; ".join(f"{condition}: {vote}" for condition, vote in self.sides)


class TraceRound(NamedTuple):
    """The best stump of each column, the one chosen, and what it did to the rows' weights."""

    candidates: list[Stump]
    stump: Stump
    error: float
    alpha: float
    weight_before: np.ndarray
    weight_after: np.ndarray


@dataclass(frozen=True, eq=False)
class Trace:
    """The `rounds` of a fit to the labels `y`. Print it, or let a notebook show its tables."""

    rounds: list[TraceRound]
    y: np.ndarray
    _parts: list[str | Table]

    def to_frame(self) -> Any:
        """Give a ``pandas`` data frame with a line for each `round` and `row`, counted from 1.

        It has the round's `stump`, `error` and `alpha`, and the row's `true` class, the stump's
        `vote`, and its `weight_before` and `weight_after`.
        """
        import pandas

        names = ["round", "stump", "error", "alpha", "row", "true", "vote"]
        lines = [
            (number, str(stump), error, alpha, *row)
            for number, (_, stump, error, alpha, *weights) in enumerate(self.rounds, 1)
            for row in zip(count(1), self.y, stump.votes, *weights, strict=False)
        ]
        return pandas.DataFrame(lines, columns=[*names, "weight_before", "weight_after"])

    def __repr__(self) -> str:
        return "\n".join(map(str, self._parts)).rstrip()

    def _repr_html_(self) -> str:
        return as_html(self._parts)


def trace(
    X: Any,
    y: Any,
    *,
    n_estimators: int = 3,
    criterion: str = "gini",
    resample: bool = False,
    random_state: Any = 0,
) -> Trace:
    """Boost stumps by discrete AdaBoost (SAMME), and keep every step.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_columns)
        Only 200 rows are shown, but all are boosted.
    y : array-like of shape (n_rows,)
    n_estimators : int, default=3
        The most rounds.
    criterion : {"gini", "entropy", "error"}
    resample : bool, default=False
        From round 2, grow each stump on rows that are drawn by their weight.
    random_state : int, RandomState or None, default=0
        Seeds those draws.

    Returns
    -------
    Trace
        Its alphas are the classic ones, half of `AdaBoostClassifier`'s. Each round reads the table
        afresh under its weights, so it may split by a rare level that a fit would leave out.
    """
    check_scalar(n_estimators, "n_estimators", Integral, min_val=1)
    check_scalar(resample, "resample", (bool, np.bool_))
    learner: Any = _ShownStumps(X, y, criterion)
    classes, labels, show = learner.classes, learner.labels, learner.show
    n_rows, kept, rounds = len(labels), list[TraceRound](), Rounds()
    rule = Samme(Problem(learner, labels, np.ones(n_rows), len(classes), 1, n_rows, []))
    votes = np.zeros((n_rows, len(classes)))
    learner.show_rows("The table", range(n_rows))
    show("=== Round 1 ===")
    for new in boost(rule, check_random_state(random_state), rounds, n_estimators):
        (weight,) = rule.row_weights()  # they need not add up to 1
        alpha = new.alpha / 2 if new.error else np.inf
        weights = learner.weight, weight / weight.sum()
        kept.append(TraceRound(learner.candidates, learner.stump, new.error, alpha, *weights))
        if rounds.stopped:
            break
        learner.show_update(kept[-1])
        votes += alpha * (learner.stump.votes[:, None] == classes)
        n_right = (votes.argmax(axis=1) == labels).sum()
        show(f"Voting by alpha, the stumps so far get {n_right} of {n_rows} rows right.", "")
        if len(rounds) < n_estimators:
            show(f"=== Round {len(rounds) + 1} ===")
        learner.resamples = resample
    if rounds.stop_reason == "perfect_learner":
        show("The stump is perfect, so it decides alone and boosting stops.")
    elif rounds.stopped:
        show("The stump is no better than chance, so it has no say and boosting stops.")
    return Trace(kept, learner.y, learner.parts)


class _ShownStumps:
    """A learner of stumps that writes each step down. Its groups are the rows themselves."""

    resamples = False

    def __init__(self, X: Any, y: Any, criterion: str) -> None:
        if not isinstance(table := as_table(X), DenseTable):
            raise TypeError("A trace shows every cell, so X cannot be sparse. Pass a dense table.")
        self._names = table.names or tuple(f"x{at}" for at in range(table.shape[1]))
        self._table, self._target = table._replace(names=self._names), getattr(y, "name", None)
        frame, columns = as_frame(X), map(_values, map(table.cells, range(table.shape[1])))
        self._cells = np.array([*columns]).T if frame is None else np.array(frame.rows(), object)
        self.classes, self.labels = encode_labels(y, table.shape[0])
        self.y, self.parts = self.classes[self.labels], list[str | Table]()
        self._booster = AdaBoostClassifier(
            n_estimators=1, criterion=criterion, calibration=None, random_state=0
        )

    def weigh(self: Any, labels: np.ndarray, weight: np.ndarray) -> RowWeights:
        return RowWeights(self, labels, weight)

    def groups(self) -> np.ndarray:
        return np.arange(len(self.y))

    def classify(self, labels: np.ndarray, weight: np.ndarray, random: Any) -> WeakFit:
        self.weight = weight
        if self.resamples:
            # Doubled, or a category that was drawn only once would be too rare to split on.
            weight = 2 * np.bincount(self._draw(random), minlength=len(labels))
        self.candidates = [self._stump(weight, at) for at in range(len(self._names))]
        splits = (sides[0][0] if sides[1:] else "none" for sides, *_ in self.candidates)
        impurities = (_figure(each.impurity) for each in self.candidates)
        heads = ["column", "best split", self._booster.criterion.replace("gini", "Gini")]
        self._show_table(heads, zip(self._names, splits, impurities, strict=True))
        self.stump = self._stump(weight)
        self.show("The stump:", *(f"  {condition}: {vote}" for condition, vote in self.stump.sides))
        wrong = self.stump.votes != self.y
        rows = f"{wrong.sum()} wrong row{'' if wrong.sum() == 1 else 's'}"
        self.show(f"error = the weight of the {rows} = {_share(self.weight[wrong].sum())}")
        voted = self.stump.votes[:, None] == self.classes
        return WeakFit(None, voted * 1.0, voted.argmax(axis=1))

    def show(self, *lines: str) -> None:
        self.parts += lines

    def show_rows(self, title: str, rows: Iterable[int]) -> None:
        self.show(title)
        lines = ([row + 1, *map(cell_text, self._cells[row]), self.y[row]] for row in rows)
        self._show_table(["row", *self._names, str(self._target or "y")], lines)

    def show_update(self, new: TraceRound) -> None:
        wrong, rivals, alpha = new.stump.votes != self.y, len(self.classes) - 1, new.alpha
        multiplied = new.weight_before * np.exp(np.where(wrong, alpha, -alpha))
        self.show(
            f"alpha = 1/2 * ln((1 - error) / error{f' * {rivals}' * (rivals > 1)}) = {alpha:.4f}",
            f"Wrong rows are multiplied by exp(alpha) = {np.exp(alpha):.4f},",
            f"right rows by exp(-alpha) = {np.exp(-alpha):.4f},",
            f"and then all are divided by their sum, {multiplied.sum():.4f}.",
        )
        rows = count(1), self.y, new.stump.votes, np.where(wrong, "wrong", "")
        before, after = map(_share, new.weight_before), map(_share, new.weight_after)
        heads = ["row", "true", "stump", "", "weight before", "multiplied", "weight after"]
        self._show_table(heads, zip(*rows, before, map(_figure, multiplied), after, strict=False))

    def _show_table(self, heads: list[str], rows: Iterable[Sequence[object]]) -> None:
        shown = [[*map(str, row)] for row in islice(rows, MOST_ROWS + 1)]
        shown[MOST_ROWS:] = [["..."] * len(heads)] * (len(shown) > MOST_ROWS)
        self.parts.append(Table(heads, shown))

    def _stump(self, weight: np.ndarray, only: int | None = None) -> Stump:
        """Give the best stump of the whole table, or of one column."""
        X = self._table
        if only is not None:
            cells, name = X.cells(only), self._names[only]
            X = DenseTable((len(weight), 1), (name,), lambda _: cells, lambda: None, X.is_frame)
        with warnings.catch_warnings(action="ignore"):  # one stump is not expected to be any good
            (tree,) = self._booster.fit(X, self.y, weight)
            leaves, votes = tree.apply(X), tree.classes_[tree._votes]
        if len(votes) == 1:
            return Stump([("always", votes.item())], tree._forest.impurity.item(), votes[leaves])
        conditions = _conditions(tree, self._cells[:, only or tree.column_], leaves)
        sides = list(zip(conditions, votes[1:].tolist(), strict=True))
        return Stump(sides, tree._forest.impurity[1:].sum().item(), votes[leaves])

    def _draw(self, random: np.random.RandomState) -> np.ndarray:
        """Draw rows by their weight, and show how."""
        numbers, ends = random.random_sample(len(self.y)), self.weight.cumsum()
        rows, _ = draw_by_weight(self.y, self.weight, numbers)
        ranges = map("{:.4f} to {:.4f}".format, [0, *ends], ends)
        self.show("")
        self.show("Each row has a range as wide as its weight, and each random number picks a row.")
        lines = zip(count(1), map(_share, self.weight), ranges, strict=False)
        self._show_table(["row", "weight", "range"], lines)
        self.show("The draws")
        self._show_table(["number", "picks row"], zip(map(_figure, numbers), rows + 1, strict=True))
        self.show_rows("The new table", rows)
        self.show("The stump grows on the new table, whose rows weigh the same.")
        self.show("Its error is measured on the first table, with the weights above.")
        self.show("If that is no better than chance, another table is drawn.")
        return rows


def _values(cells: Cells) -> np.ndarray:
    values = np.array([*cells.values, None], object)
    return values[:-1] if cells.positions is None else values[cells.positions]


def _conditions(tree: Any, cells: np.ndarray, leaves: np.ndarray) -> list[str]:
    """Describe a stump's two sides, with no word of values that its column's cells lack."""
    schema, has_gaps = tree.schema_, any(map(is_missing, cells))
    if schema.column(tree.column_).kind == "category":
        sides = (sorted({*map(cell_text, cells[leaves == leaf])}) for leaf in (1, 2))
        return [f"{schema.name(tree.column_)} is {' or '.join(side)}" for side in sides]
    conditions = describe_split(tree._forest, schema, 0)
    return [text if has_gaps else text.removesuffix(" or missing") for text in conditions]


def _share(value: float) -> str:
    """Write a weight with its fraction, where that is a simple one."""
    fraction = Fraction(value).limit_denominator(1000)
    simple = fraction.denominator > 1 and abs(fraction - value) < 1e-12
    return f"{value:.4f} ({fraction})" if simple else f"{value:.4f}"
