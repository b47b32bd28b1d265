"""The stumps on one column, merged into a step curve."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from reweigh.explain.wording import describe_value
from reweigh.learners.levels import column_of
from reweigh.model.forest import Forest, step_edges
from reweigh.model.model import Model
from reweigh.model.schema import Column, Schema


@dataclass(frozen=True, eq=False)
class Curve:
    """The points that one column adds to the score. As fitted, their mean in training is 0.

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
    shares : ndarray of shape (n_steps + 1,)
        The share of the training rows in each step or category, and then of the missing.
    counts : ndarray of shape (n_steps + 1, 2), or None
        For a `ScorecardClassifier`, the weight of those rows in each class.
    """

    position: int
    name: str
    column: Column
    thresholds: np.ndarray
    points: np.ndarray
    missing: np.ndarray
    shares: np.ndarray
    counts: np.ndarray | None = None

    @classmethod
    def of(
        cls, schema: Schema, at: int, thresholds: np.ndarray, points: np.ndarray, shares: Any = None
    ) -> "Curve":
        """Make a feature's curve from `all_points`. Shares that are not known are NaN."""
        shares = np.full(len(points), np.nan) if shares is None else shares
        return cls(
            at, schema.name(at), schema.column(at), thresholds, points[:-1], points[-1], shares
        )

    @property
    def all_points(self) -> np.ndarray:
        """`points`, and then `missing`."""
        return np.concatenate([self.points, [self.missing]])

    @property
    def average(self) -> int:
        """The training rows' mean of whole points, to the nearest point."""
        return round(self.shares @ self.all_points)

    def step_of(self, X: Any) -> np.ndarray:
        """Give each row's place in `all_points`. X is encoded; if sparse, best `by_columns`."""
        values = column_of(X, self.position)
        by_level = self.column.kind == "category"
        edges = np.arange(len(self.points) - 1.0) if by_level else self.thresholds
        return np.where(np.isnan(values), len(self.points), edges.searchsorted(values))

    def points_of(self, X: Any) -> np.ndarray:
        """Give the points of each row of an encoded table."""
        return self.all_points[self.step_of(X)]

    def steps(self, most_levels: int | None = None) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each step in words, with its points. Categories with equal points are one step.

        A step names all its categories, or the first `most_levels` of them.
        """
        points = self.all_points
        return ((words, points[places[0]]) for words, places in self.named_places(most_levels))

    def named_places(self, most_levels: int | None = None) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each step in words, with the places in `all_points` and `shares` that it covers."""
        if self.column.kind == "category":
            yield from self._groups(most_levels)
            return
        if self.column.kind == "text" and len(self.thresholds):  # a term, which is never missing
            yield from zip(["yes", "no"], np.array([[1], [0]]), strict=True)
            return
        digits = 7 if self.counts is None else 15  # a card that is the model is not rounded
        edges = [describe_value(threshold, self.column, digits) for threshold in self.thresholds]
        if len(set(edges)) < len(edges):
            edges = [repr(self.column.offset + value) for value in self.thresholds.tolist()]
        between = [f"{low} to {high}" for low, high in pairwise(edges)]
        words = [f"<= {edges[0]}", *between, f"> {edges[-1]}"] if edges else ["any value"]
        yield from zip([*words, "missing"], np.arange(len(self.shares))[:, None], strict=True)

    def converted(self, convert: Callable[[np.ndarray], np.ndarray]) -> "Curve":
        """Apply a function to the points, and join neighbouring ranges that have equal ones."""
        points, shares, thresholds = convert(self.all_points), self.shares, self.thresholds
        if len(thresholds):
            changes = np.diff(points[:-1], axis=0).reshape(len(thresholds), -1).any(axis=1)
            kept = (thresholds < np.inf) & changes
            (starts,) = np.concatenate([[True], kept, [True]]).nonzero()
            points, shares = points[starts], np.add.reduceat(shares, starts)
            thresholds = thresholds[kept]
        points, missing = points[:-1], points[-1]
        return replace(self, thresholds=thresholds, points=points, missing=missing, shares=shares)

    def _groups(self, most_levels: int | None) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the categories by falling points, and last those that go with missing values."""
        distinct, group = np.unique(self.all_points, axis=0, return_inverse=True)
        for at in sorted(range(len(distinct)), key=lambda at: (at == group[-1], -at)):
            codes = np.flatnonzero(group[:-1] == at)
            words = [str(self.column.categories[code]) for code in codes[:most_levels]]
            words += [f"{len(codes) - len(words)} more"] * (len(codes) > len(words))
            words += ["other or missing"] * bool(at == group[-1])
            yield ", ".join(words), np.flatnonzero(group == at)


class StumpSums(NamedTuple):
    """The mean scores, and what each column adds to them, with a last axis for the scores."""

    base: np.ndarray
    curves: list[Curve]


def merge_stumps(model: Model, forest: Forest, order: Iterable[int]) -> StumpSums:
    """Add up the stumps on each column, in this order. Only a card's sums are not centred."""
    centred = model.card is None
    value = np.zeros((len(forest.left), len(model.base)))
    np.put_along_axis(value, forest.outputs(np.arange(len(value))), forest.value, axis=1)
    stumps = forest.splits
    left, rise = value[stumps + 1], value[stumps + 2] - value[stumps + 1]
    right_fraction = forest.cover[stumps + 2] / forest.cover[stumps]
    base = model.base + value[forest.root[:-1]].sum(axis=0)
    curves = []
    for position in order:
        own, column = forest.column[stumps] == position, model.schema.column(position)
        if not rise[own].any():
            continue
        edges = step_edges(forest, position, column)
        start = -right_fraction[own] @ rise[own] if centred else left[own].sum(axis=0)
        points = _rises(forest, stumps[own], rise[own], edges) + start
        shares = _shares(model, forest, stumps[own], edges)
        thresholds = np.empty(0) if column.kind == "category" else edges
        curves.append(Curve.of(model.schema, position, thresholds, points, shares))
    return StumpSums(base + left.sum(axis=0) + right_fraction @ rise if centred else base, curves)


def _rises(forest: Forest, stumps: np.ndarray, rise: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Sum what going right gains, for each step or category and then for a missing value."""
    missing_right = ~forest.missing_left[stumps]
    points = np.zeros((len(edges) + 2, rise.shape[1]))
    if forest.n_levels[stumps[0]]:
        for node, gain, others_right in zip(stumps, rise, missing_right, strict=True):
            right = np.full(len(points), others_right)
            right[forest.listed(node)] ^= True
            points[right] += gain
        return points
    np.add.at(points, edges.searchsorted(forest.threshold[stumps]) + 1, rise)
    return np.vstack([points[:-1].cumsum(axis=0), missing_right @ rise])


def _shares(model: Model, forest: Forest, stumps: np.ndarray, edges: np.ndarray) -> Any:
    if model.step_shares is None:
        return None
    if counted := model.step_shares.get(forest.column[stumps[0]]):
        return np.array(counted)
    up_to = np.ones(len(edges) + 2)
    left_fraction = forest.cover[stumps + 1] / forest.cover[stumps]
    up_to[edges.searchsorted(forest.threshold[stumps])] = left_fraction
    return np.diff(up_to, prepend=0)
