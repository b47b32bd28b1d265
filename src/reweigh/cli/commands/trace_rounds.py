"""AdaBoost on stumps one step at a time, keeping the figures that a hand calculation needs."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE
from reweigh.estimators.classifier import AdaBoostClassifier
from reweigh.explain.wording import describe_split
from reweigh.learners.weights import draw_by_weight


class Stump(NamedTuple):
    """The best split of some columns.

    Attributes
    ----------
    sides : list of (str, label)
        Each leaf's condition and vote; one leaf if nothing can be split.
    impurity : float
        Of the leaves, averaged by their weight.
    votes : ndarray of shape (n_rows,)
    """

    sides: list[tuple[str, Any]]
    impurity: float
    votes: np.ndarray


class Draw(NamedTuple):
    """A new table: numbers between 0 and 1, and the rows in whose weight ranges they fell."""

    numbers: np.ndarray
    rows: np.ndarray


class TracedRound(NamedTuple):
    """One round. `alpha` is the classic one, half of scikit-learn's.

    It is infinite for a perfect stump and 0 for a useless one; either ends the trace.
    """

    draw: Draw | None
    by_column: list[Stump]
    stump: Stump
    error: float
    alpha: float
    before: np.ndarray
    scaled: np.ndarray  # before they are made to sum to 1
    n_right: int  # by the vote of all the stumps so far


def trace(
    X: Any, y: np.ndarray, criterion: str = "gini", random: np.random.RandomState | None = None
) -> Iterator[TracedRound]:
    """Play rounds on a Polars frame. With `random`, each but the first grows on a drawn table."""
    classes, truth = np.unique(y, return_inverse=True)
    weight, tally = np.full(len(y), 1 / len(y)), np.zeros((len(y), len(classes)))
    draw = None
    while True:
        # Doubled, or a category that was drawn only once would be too rare to split on.
        grown_on = weight if draw is None else 2 * np.bincount(draw.rows, minlength=len(y))
        by_column = [_best_stump(column.to_frame(), y, grown_on, criterion) for column in X]
        stump = _best_stump(X, y, grown_on, criterion)
        wrong = stump.votes != y
        error = float(weight[wrong].sum())
        odds = (1 - error) / error * (len(classes) - 1) if error else math.inf
        alpha = math.log(odds) / 2 if odds > 1 + NEGLIGIBLE else 0.0
        tally[np.arange(len(y)), classes.searchsorted(stump.votes)] += alpha
        scaled = weight * np.exp(np.where(wrong, alpha, -alpha)) if error else weight
        n_right = int((tally.argmax(axis=1) == truth).sum())
        yield TracedRound(draw, by_column, stump, error, alpha, weight, scaled, n_right)
        if not error or not (alpha or draw):  # after an unlucky draw, another may do better
            return
        weight = scaled / scaled.sum()
        if random:
            numbers = random.random_sample(len(y))
            draw = Draw(numbers, draw_by_weight(y, weight, numbers)[0])


def _best_stump(X: Any, y: np.ndarray, weight: np.ndarray, criterion: str) -> Stump:
    with warnings.catch_warnings(action="ignore"):  # one stump is not expected to be any good
        booster = AdaBoostClassifier(n_estimators=1, criterion=criterion, calibration=None)
        (tree,) = booster.fit(X, y, weight)
    forest, votes = tree._forest, tree.classes_[tree._votes].tolist()
    if len(votes) == 1:
        return Stump([("always", votes[0])], forest.impurity[0], tree.predict(X))
    sides = zip(_conditions(tree, X), votes[1:], strict=True)
    return Stump(list(sides), forest.impurity[1:].sum(), tree.predict(X))


def _conditions(tree: Any, X: Any) -> list[str]:
    """Describe a stump's two sides, with no word of values that the table does not have."""
    column = X.to_series(tree.column_)
    if tree.schema_.column(tree.column_).kind == "category":
        sides = (column.filter(tree.apply(X) == leaf).fill_null("missing") for leaf in (1, 2))
        return [f"{column.name} is {' or '.join(side.unique().sort())}" for side in sides]
    conditions = describe_split(tree._forest, tree.schema_, 0)
    return [text if column.has_nulls() else text.removesuffix(" or missing") for text in conditions]
