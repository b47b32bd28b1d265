"""`reweigh trace`: the real SAMME rule and round loop, over a learner that shows its work."""

import warnings
from contextlib import ExitStack, chdir
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from reweigh import AdaBoostClassifier
from reweigh.boosting.loop import Rounds, boost
from reweigh.boosting.rule import Problem
from reweigh.boosting.rules.discrete import Samme
from reweigh.cli.dataset.training_set import TrainingSet, read_training_set
from reweigh.cli.messages import InputError, counted
from reweigh.cli.options import TraceOptions
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.terminal import cell_text, computing, show, show_table
from reweigh.explain.wording import describe_split
from reweigh.learners.protocol import WeakFit
from reweigh.learners.weights import RowWeights, draw_by_weight

_EXAMPLE = Path(__file__).with_name("heart.csv")
_MOST_ROWS, _MOST_COLUMNS = 200, 30


def run(path: str | None, options: TraceOptions, reading: ReadOptions) -> None:
    """Print every step of boosting stumps on a small table."""
    with computing(), ExitStack() as stack:
        if path is None:  # so that messages name the example without its folder
            stack.enter_context(chdir(_EXAMPLE.parent))
        table = read_training_set(path or _EXAMPLE.name, reading, options, "classification")
        if table.X.height > _MOST_ROWS or table.X.width > _MOST_COLUMNS:
            raise InputError(
                f"{table.source}: too large to follow by hand; trace takes up to {_MOST_ROWS} rows "
                f"and {_MOST_COLUMNS} features, so shorten the file or choose --columns"
            )
        classes, labels = np.unique(table.y, return_inverse=True)
        learner: Any = _ShownStumps(table, options.criterion)
        n_rows = len(labels)
        rule = Samme(Problem(learner, labels, np.ones(n_rows), len(classes), 1, n_rows, []))
        rounds, votes = Rounds(), np.zeros((len(labels), len(classes)))
        _show_rows("The table", table, np.arange(len(labels)))
        show("=== Round 1 ===")
        for _ in boost(rule, np.random.RandomState(options.seed), rounds, options.rounds):
            if rounds.stopped:
                break
            alpha = rounds.alphas[-1] / 2  # the classic alpha is half of SAMME's
            (weight,) = rule.row_weights()  # they need not add up to 1
            _show_update(table, learner, alpha, weight / weight.sum())
            votes += alpha * (learner.votes[:, None] == classes)
            n_right = (votes.argmax(axis=1) == labels).sum()
            show(f"Voting by alpha, the stumps so far get {n_right} of {len(labels)} rows right.")
            show()
            if len(rounds) < options.rounds:
                show(f"=== Round {len(rounds) + 1} ===")
            learner.resamples = options.resample
        if rounds.stop_reason == "perfect_learner":
            show("The stump is perfect, so it decides alone and boosting stops.")
        elif rounds.stopped:
            show("The stump is no better than chance, so it has no say and boosting stops.")


class _ShownStumps:
    """A learner of stumps that prints each fit. Its groups are the rows themselves."""

    resamples = False

    def __init__(self, table: TrainingSet, criterion: str) -> None:
        self._table, self._criterion = table, criterion
        self._booster = AdaBoostClassifier(n_estimators=1, criterion=criterion, calibration=None)

    def weigh(self: Any, labels: np.ndarray, weight: np.ndarray) -> RowWeights:
        return RowWeights(self, labels, weight)

    def groups(self) -> np.ndarray:
        return np.arange(len(self._table.y))

    def classify(self, labels: np.ndarray, weight: np.ndarray, random: Any) -> WeakFit:
        X, self.weight = self._table.X, weight
        if self.resamples:
            # Doubled, or a category that was drawn only once would be too rare to split on.
            weight = 2 * np.bincount(_draw(self._table, weight, random), minlength=X.height)
        rows = []
        for column in X:
            sides, impurity, _ = self._stump(column.to_frame(), weight)
            rows.append([column.name, sides[0][0] if sides[1:] else "none", f"{impurity:.4f}"])
        show_table(["column", "best split", self._criterion.replace("gini", "Gini")], rows)
        sides, _, self.votes = self._stump(X, weight)
        show("The stump:")
        for condition, vote in sides:
            show(f"  {condition}: {vote}")
        wrong = self.votes != self._table.y
        error = _share(self.weight[wrong].sum())
        show(f"error = the weight of the {counted(int(wrong.sum()), 'wrong row')} = {error}")
        voted = self.votes[:, None] == np.unique(self._table.y)
        return WeakFit(None, voted * 1.0, voted.argmax(axis=1))

    def _stump(self, X: pl.DataFrame, weight: np.ndarray) -> tuple[list, float, np.ndarray]:
        """Give the best stump's (condition, vote) pairs, its impurity, and each row's vote."""
        with warnings.catch_warnings(action="ignore"):  # one stump is not expected to be any good
            (tree,) = self._booster.fit(X, self._table.y, weight)
        impurity, votes = tree._forest.impurity, tree.classes_[tree._votes].tolist()
        if len(votes) == 1:
            return [("always", votes[0])], impurity[0], tree.predict(X)
        sides = list(zip(_conditions(tree, X), votes[1:], strict=True))
        return sides, impurity[1:].sum(), tree.predict(X)


def _conditions(tree: Any, X: pl.DataFrame) -> list[str]:
    """Describe a stump's two sides, with no word of values that the table does not have."""
    column = X.to_series(tree.column_)
    if tree.schema_.column(tree.column_).kind == "category":
        sides = (column.filter(tree.apply(X) == leaf).fill_null("missing") for leaf in (1, 2))
        return [f"{column.name} is {' or '.join(side.unique().sort())}" for side in sides]
    conditions = describe_split(tree._forest, tree.schema_, 0)
    return [text if column.has_nulls() else text.removesuffix(" or missing") for text in conditions]


def _show_rows(title: str, table: TrainingSet, rows: np.ndarray) -> None:
    show(title)
    show_table(
        ["row", *table.X.columns, str(table.notes.target)],
        ([row + 1, *map(cell_text, table.X.row(row)), table.y[row]] for row in rows.tolist()),
    )


def _draw(table: TrainingSet, weight: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Draw rows by their weight, and show how."""
    numbers, ends = random.random_sample(len(weight)), weight.cumsum()
    rows, _ = draw_by_weight(table.y, weight, numbers)
    ranges = map("{:.4f} to {:.4f}".format, [0, *ends], ends)
    show()
    show("Each row has a range as wide as its weight, and each random number picks a row.")
    lines = zip(range(1, len(rows) + 1), map(_share, weight), ranges, strict=True)
    show_table(["row", "weight", "range"], lines)
    show("The draws")
    show_table(["number", "picks row"], zip(map("{:.4f}".format, numbers), rows + 1, strict=True))
    _show_rows("The new table", table, rows)
    show("The stump grows on the new table, whose rows weigh the same.")
    show("Its error is measured on the first table, with the weights above.")
    show("If that is no better than chance, another table is drawn.")
    return rows


def _show_update(table: TrainingSet, stumps: _ShownStumps, alpha: float, after: np.ndarray) -> None:
    wrong, rivals = stumps.votes != table.y, len(np.unique(table.y)) - 1
    multiplied = stumps.weight * np.exp(np.where(wrong, alpha, -alpha))
    show(f"alpha = 1/2 * ln((1 - error) / error{f' * {rivals}' * (rivals > 1)}) = {alpha:.4f}")
    show(f"Wrong rows are multiplied by exp(alpha) = {np.exp(alpha):.4f},")
    show(f"right rows by exp(-alpha) = {np.exp(-alpha):.4f},")
    show(f"and then all are divided by their sum, {multiplied.sum():.4f}.")
    rows = range(1, len(wrong) + 1), table.y, stumps.votes, np.where(wrong, "wrong", "")
    weights = map(_share, stumps.weight), map("{:.4f}".format, multiplied), map(_share, after)
    heads = ["row", "true", "stump", "", "weight before", "multiplied", "weight after"]
    show_table(heads, zip(*rows, *weights, strict=True))


def _share(value: float) -> str:
    """Write a weight with its fraction, where that is a simple one."""
    fraction = Fraction(value).limit_denominator(1000)
    simple = fraction.denominator > 1 and abs(fraction - value) < 1e-12
    return f"{value:.4f} ({fraction})" if simple else f"{value:.4f}"
