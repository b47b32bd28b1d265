"""Boosted stumps as a base score, plus one step curve for each column."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from textwrap import wrap

import numpy as np

from reweigh.explain.wording import describe_value
from reweigh.model.forest import Forest
from reweigh.model.model import Model
from reweigh.model.schema import Column

_MOST_CLASSES = 4  # on one line
_MOST_LEVELS = 100  # named in one printed step


@dataclass(frozen=True, eq=False)
class Curve:
    """The points that one column adds to the score. Their mean on the training rows is 0.

    Attributes
    ----------
    position : int
    name : str
    column : Column
        Its kind, its categories, and the offset that its thresholds are counted from.
    thresholds : ndarray of shape (n_steps - 1,)
        Ascending. A value equal to one belongs to the step below it. Empty for categories.
    points : ndarray of shape (n_steps,)
        For each step or category; with a last axis for classes if there are more than two.
    missing : float or ndarray
        The points for a missing value or an unknown category.
    """

    position: int
    name: str
    column: Column
    thresholds: np.ndarray
    points: np.ndarray
    missing: np.ndarray

    def steps(self, most_levels: int | None = None) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each step in words, with its points. Categories with equal points are one step.

        A step names all its categories, or the first `most_levels` of them.
        """
        if self.column.kind == "category":
            yield from self._groups(most_levels)
            return
        edges = [describe_value(threshold, self.column) for threshold in self.thresholds]
        if len(set(edges)) < len(edges):
            edges = [repr(self.column.offset + value) for value in self.thresholds.tolist()]
        between = [f"{low} to {high}" for low, high in pairwise(edges)]
        words = [f"<= {edges[0]}", *between, f"> {edges[-1]}"] if edges else ["any value"]
        yield from zip(words, self.points, strict=True)
        yield "missing", self.missing

    def _groups(self, most_levels: int | None) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the categories by falling points, and last those that go with missing values."""
        distinct, group = np.unique([*self.points, self.missing], axis=0, return_inverse=True)
        for at in sorted(range(len(distinct)), key=lambda at: (at == group[-1], -at)):
            codes = np.flatnonzero(group[:-1] == at)
            words = [str(self.column.categories[code]) for code in codes[:most_levels]]
            words += [f"{len(codes) - len(words)} more"] * (len(codes) > len(words))
            yield ", ".join(words + ["other or missing"] * bool(at == group[-1])), distinct[at]


@dataclass(frozen=True, eq=False)
class Scorecard:
    """A model of stumps: a row's score is `base` plus its points on each curve. Print it.

    Attributes
    ----------
    base : float or ndarray
    curves : list of Curve
        For each column that makes a difference, the most important first.
    classes : list of str
        Those of the last axis of the points, if they have one.
    reading : str
        How a score becomes a prediction.
    """

    base: np.ndarray
    curves: list[Curve]
    classes: list[str]
    reading: str

    def __getitem__(self, column: int | str) -> Curve:
        """Find a curve by its column's name or position."""
        for curve in self.curves:
            if column in (curve.position, curve.name):
                return curve
        raise KeyError(f"The model makes no use of a column {column!r}.")

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def lines(self, n_columns: int | None = None) -> Iterator[str]:
        """Yield the scorecard as text, for all the columns or for the most important."""
        yield self.reading
        yield f"Start at {self.in_words(self.base)}"
        shown = self.curves[:n_columns]
        for curve in shown:
            steps = list(curve.steps(_MOST_LEVELS))
            width = min(max(len(words) for words, _ in steps), 48)
            yield from ("", curve.name)
            for words, points in steps:
                *above, last = wrap(
                    words, width, break_long_words=False, break_on_hyphens=False
                ) or [""]
                yield from (f"  {line}" for line in above)
                yield f"  {last:<{width}}  {self.in_words(points)}"
        if hidden := len(self.curves) - len(shown):
            yield from ("", f"... and {hidden} more of the {len(self.curves)} columns in use")

    def in_words(self, points: np.ndarray) -> str:
        """Write points; of many classes' points, only the largest."""
        if not self.classes:
            return format_points(points)
        largest = np.sort(np.argsort(-np.abs(points), kind="stable")[:_MOST_CLASSES])
        words = [f"{self.classes[k]} {format_points(points[k])}" for k in largest]
        return ", ".join(words + ["..."] * (len(points) > _MOST_CLASSES))


def format_points(points: float | np.ndarray) -> str:
    """Write one number with its sign, and four digits or all of its whole part."""
    number = float(points) + 0.0  # never -0
    return f"{number:+,.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:+#.4g}"


def scorecard(
    model: Model, forest: Forest, order: Sequence[int], decide: Callable[[np.ndarray], np.ndarray]
) -> Scorecard:
    """Merge stumps by column. `decide` is the linear map from sums to reported scores."""
    value = np.zeros((len(forest.left), len(model.base)))
    np.put_along_axis(value, forest.outputs(np.arange(len(value))), forest.value, axis=1)
    stumps = forest.splits
    left, rise = value[stumps + 1], value[stumps + 2] - value[stumps + 1]
    right_fraction = forest.cover[stumps + 2] / forest.cover[stumps]
    base = (
        model.base + value[forest.root[:-1]].sum(axis=0) + left.sum(axis=0) + right_fraction @ rise
    )
    curves = []
    for position in order:
        own = (forest.column[stumps] == position) & rise.any(axis=1)
        if own.any():
            column = model.schema.column(position)
            thresholds, points = _steps(forest, stumps[own], rise[own], column)
            points = decide(points - right_fraction[own] @ rise[own])
            name = model.schema.name(position)
            curves.append(Curve(position, name, column, thresholds, points[:-1], points[-1]))
    classes = [] if model.classes is None else model.classes.to_array().astype(str).tolist()
    start = decide(base[None])[0]
    return Scorecard(start, curves, classes if start.ndim else [], _how_to_read(model, classes))


def _steps(
    forest: Forest, stumps: np.ndarray, rise: np.ndarray, column: Column
) -> tuple[np.ndarray, np.ndarray]:
    """Sum what going right gains, for each step or category and then for a missing value."""
    missing_right = ~forest.missing_left[stumps]
    if column.kind == "category":
        points = np.zeros((len(column.categories) + 1, rise.shape[1]))
        for node, gain, others_right in zip(stumps, rise, missing_right, strict=True):
            right = np.full(len(points), others_right)
            right[forest.listed(node)] ^= True
            points[right] += gain
        return np.empty(0), points
    thresholds, step = np.unique(forest.threshold[stumps], return_inverse=True)
    jumps = np.zeros((len(thresholds), rise.shape[1]))
    np.add.at(jumps, step, rise)
    real = (thresholds < np.inf) & jumps.any(axis=1)
    points = np.vstack([0 * rise[0], jumps[real].cumsum(axis=0), missing_right @ rise])
    return thresholds[real], points


def _how_to_read(model: Model, classes: list[str]) -> str:
    if model.task == "regression":
        return "Add up a row's points: the total is the prediction."
    if model.task == "multilabel":
        return "Add up a row's points: it has each label whose total is above 0."
    if len(classes) == 2:
        return f"Add up a row's points: above 0 means {classes[1]}, otherwise {classes[0]}."
    return "Add up a row's points: the class with the highest total wins."
