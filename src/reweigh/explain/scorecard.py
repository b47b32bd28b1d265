"""Boosted stumps as a base score, plus one step curve for each column."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from textwrap import TextWrapper
from typing import Any, cast

import numpy as np

from reweigh.explain.card_table import BASE, SETTINGS
from reweigh.explain.curves import Curve, StumpSums
from reweigh.explain.display import Table, as_html
from reweigh.explain.points import EvenOdds, PointScale, counted
from reweigh.model.forest import by_columns
from reweigh.model.model import Card, Model

_MOST_CLASSES = 4  # on one line
_MOST_LEVELS = 100  # named in one printed step

OfTable = Callable[[Any], Any]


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
    even_odds : EvenOdds or None
        On a card of whole points, the rows whose probability the model holds at one half.
    multiplies : bool
        Whether the points add up to the log of the prediction. They are then shown as multipliers.
    """

    base: np.ndarray
    curves: list[Curve]
    classes: list[str]
    reading: str
    _encode: OfTable
    even_odds: EvenOdds | None = None
    multiplies: bool = False
    _model_scores: OfTable | None = None
    _model: Model | None = None  # if it is this very card

    def score(self, X: Any) -> np.ndarray:
        """Add up each row's points.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            Integers, if the card has whole points.
        """
        rows = by_columns(self._encode(X))
        total = np.repeat([self.base], rows.shape[0], axis=0)
        for curve in self.curves:
            total += curve.points_of(rows)
        if (held := self.even_odds) and self._model_scores:
            scores = self._model_scores(X)[:, 0]
            total[(held.above < scores) & (scores <= held.up_to)] = held.points
        return total

    def to_frame(self) -> Any:
        """Give the card as a table. It needs the package ``pandas``.

        Returns
        -------
        pandas.DataFrame
            A row for the base, and one for each step: its ``column``, the ``step`` in words, the
            exact range that it is ``above`` and goes ``up_to``, its ``points``, and its ``share``
            of the training rows. With more than two classes, each has ``points(label)``. If the
            points are logs, each step also has its ``multiplier``.

            A `ScorecardClassifier`'s table can be edited and given to its `fit`. Each step also has
            its ``levels`` as a JSON list, in which null stands for missing values and new levels,
            its ``count`` of rows, and their ``rate(label)`` of the class that low points stand for.
            The base's row has the ``cutoff``, ``pdo``, ``base_points`` and ``base_odds``.
        """
        import pandas

        return pandas.DataFrame(self.to_dict())

    def to_dict(self, most_levels: int | None = None) -> dict[str, list[Any]]:
        """Give the columns of `to_frame` as lists."""
        rows = [(BASE, "every row", math.nan, math.nan, *self.base.ravel().tolist(), 1.0)]
        for curve in self.curves:
            points = curve.all_points.reshape(len(curve.shares), -1).tolist()
            edges = [-math.inf, *(curve.thresholds + curve.column.offset).tolist(), math.inf]
            for words, places in curve.named_places(most_levels):
                at, share = places[0], float(curve.shares[places].sum())
                is_range = curve.column.kind not in ("category", "text") and at < len(curve.points)
                span = edges[at : at + 2] if is_range else [math.nan] * 2
                rows.append((curve.name, words, *span, *points[at], share))
        of_points = [f"points({label})" for label in self.classes] or ["points"]
        names = ["column", "step", "above", "up_to", *of_points, "share"]
        table = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
        if self.multiplies:
            table["multiplier"] = np.exp(table["points"]).tolist()
        return table | (_for_review(self._model, self.curves) if self._model else {})

    def __getitem__(self, column: int | str) -> Curve:
        """Find a curve by its column's name or position."""
        for curve in self.curves:
            if column in (curve.position, curve.name):
                return curve
        if derived := [each.name for each in self.curves if each.name.startswith(f"{column} ")]:
            raise KeyError(f"There is no curve for {column!r} itself. Try {derived[0]!r}.")
        raise KeyError(f"The model makes no use of a column {column!r}.")

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _repr_html_(self) -> str:
        table = self.to_dict(_MOST_LEVELS)
        heads = ["column", "step", *(head for head in table if head.startswith("points")), "share"]
        rows = [
            [name, words, *map(self._spell, points), f"{share:.1%}".replace("nan%", "")]
            for name, words, *points, share in zip(*(table[head] for head in heads), strict=True)
        ]
        heads[2] = "multiplier" if self.multiplies else heads[2]
        return as_html([self.reading, Table(heads, rows)])

    def lines(self, n_columns: int | None = None) -> Iterator[str]:
        """Yield the scorecard as text, for all the columns or for the most important."""
        yield from self.reading.split("\n")
        yield f"Start at {self.in_words(self.base)}"
        shown = self.curves[:n_columns]
        for curve in shown:
            steps = list(curve.steps(_MOST_LEVELS))
            width = min(max(len(words) for words, _ in steps), 48)
            wrapper = TextWrapper(width, break_long_words=False, break_on_hyphens=False)
            yield from ("", curve.name)
            for words, points in steps:
                *above, last = wrapper.wrap(words) or [""]
                yield from (f"  {line}" for line in above)
                yield f"  {last:<{width}}  {self.in_words(points)}"
        if hidden := len(self.curves) - len(shown):
            has_terms = any(curve.column.kind == "text" for curve in self.curves)
            in_use = f"{len(self.curves)} {'features' if has_terms else 'columns'} in use"
            yield from ("", f"... and {hidden} more of the {in_use}")

    def in_words(self, points: np.ndarray) -> str:
        """Write points, or their multiplier; of many classes' points, only the largest."""
        if not self.classes:
            return self._spell(points)
        largest = np.sort(np.argsort(-np.abs(points), kind="stable")[:_MOST_CLASSES])
        words = [f"{self.classes[k]} {format_points(points[k])}" for k in largest]
        return ", ".join(words + ["..."] * (len(points) > _MOST_CLASSES))

    def _spell(self, points: Any) -> str:
        return format_points(np.exp(points))[1:] if self.multiplies else format_points(points)


def format_points(points: float | np.ndarray) -> str:
    """Write one number with its sign, and four digits or all of its whole part."""
    if isinstance(points, int | np.integer):
        return f"{points:+,}"
    number = float(points) + 0.0  # never -0
    return f"{number:+,.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:+#.4g}"


def plain_card(model: Model, sums: StumpSums, decide: Callable, encode: OfTable) -> Scorecard:
    """Make a card of exact points. `decide` is the linear map from sums to reported scores."""
    start, classes = decide(sums.base[None])[0], model.class_names
    if model.task == "regression":
        rule = "the total is the prediction"
    elif model.task == "multilabel":
        rule = "it has each label whose total is above 0"
    elif len(classes) == 2:
        cutoff = 0 if model.threshold is None else decide(np.array([[model.cutoff]]))[0]
        rule = f"above {cutoff:.4g} means {classes[1]}, otherwise {classes[0]}"
    else:
        rule = "the class with the highest total wins"
    curves = [curve.converted(decide) for curve in sums.curves]
    if model.link == "exp":
        reading = "Multiply the start by a row's multipliers: the product is the prediction."
        return Scorecard(start, curves, [], reading, encode, multiplies=True)
    reading = f"Add up a row's points: {rule}."
    return Scorecard(start, curves, classes if start.ndim else [], reading, encode)


def points_card(
    model: Model, sums: StumpSums, scale: PointScale, encode: OfTable, model_scores: OfTable
) -> Scorecard:
    """Make a card of whole points, which measure the log-odds of the second class."""
    if not model.is_binary:
        raise ValueError("Points measure the odds of one class against another, so they need two.")
    slope, start = scale.line(model)
    curves = [curve.converted(lambda score: whole(slope * score[:, 0])) for curve in sums.curves]
    curves = [curve for curve in curves if curve.all_points.any()]
    whole_base, cutoff = whole(start + slope * sums.base[0]), start + slope * model.cutoff
    lines = _reading(model, scale, f"{cutoff:.1f}")
    if held := scale.even_odds(model):
        low, high = sorted([start + slope * held.above, start + slope * held.up_to])
        span = f"a total from {low:.1f} to {high:.1f}"
        lines.append(f"Until the model has a threshold, {span} counts as {held.points}: even odds.")
    reading = "\n".join(lines)
    return Scorecard(whole_base, curves, [], reading, encode, held, _model_scores=model_scores)


def own_card(model: Model, card: Card, sums: StumpSums, encode: OfTable) -> Scorecard:
    """Give the card of a model whose leaves are whole points."""
    curves = [counted(curve, card) for curve in sums.curves]
    reading = "\n".join(_reading(model, card, str(card.total(model.cutoff))))
    return Scorecard(whole(card.total(sums.base[0])), curves, [], reading, encode, _model=model)


def _reading(model: Model, scale: PointScale | Card, cutoff: str) -> list[str]:
    first, second = model.class_names
    side, more = ("above", "more") if scale.pdo > 0 else ("below", "fewer")
    return [
        f"Add up a row's points: {side} {cutoff} means {second}, otherwise {first}.",
        f"At {scale.base_points:g} the odds of {second} are {scale.base_odds:g} to 1, and "
        f"{abs(scale.pdo):g} {more} points double them.",
    ]


def _for_review(model: Model, curves: list[Curve]) -> dict[str, list[Any]]:
    """Give the further columns of the table of a model that is a card."""
    card = cast(Card, model.card)
    levels: list[str | None] = [None]
    counts, adverse = [np.array(card.totals)], int(card.pdo < 0)
    for curve in curves:
        names = dict(enumerate(curve.column.categories)) | {len(curve.points): None}
        for _, places in curve.named_places(0):
            listed = [names[at] for at in places if at in names]
            levels.append(json.dumps(listed, ensure_ascii=False) if listed else None)
            counts.append(cast(np.ndarray, curve.counts)[places].sum(axis=0))
    rates = [float(each[adverse] / each.sum()) if each.any() else math.nan for each in counts]
    values = card.total(model.cutoff), card.pdo, card.base_points, card.base_odds
    blanks = [math.nan] * (len(levels) - 1)
    return {
        "count": np.sum(counts, axis=1).tolist(),
        f"rate({model.class_names[adverse]})": rates,
        "levels": levels,
    } | {name: [float(value), *blanks] for name, value in zip(SETTINGS, values, strict=True)}


def whole(points: Any) -> Any:
    """Round points to integers."""
    return np.rint(points).astype(np.int64)
