"""Pictures of what a model makes of each column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from reweigh.estimators.internal import fitted_model, main_features
from reweigh.explain.curves import Curve
from reweigh.plot.canvas import GUIDE, STEPS, axes, drawable, literal, literals, panels

_MOST_BARS, _MOST_CLASSES = 12, 5  # in a feature's curve


def importances(model: Any, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Draw the largest `gain_importances_`, or `feature_importances_` for other learners.

    A text column's share is divided among its terms. At most `top` bars are drawn.
    """
    fitted_model(model)  # refuses anything else
    by_gain = hasattr(model, "gain_importances_")
    shares = model.gain_importances_ if by_gain else model.feature_importances_
    if model.schema_.text_columns:
        gains = main_features(model)
        shares = np.bincount(np.array([*gains], np.intp), [*gains.values()])
    shown = np.argsort(-shares, kind="stable")[: min(top, np.count_nonzero(shares))]
    ax = axes(ax)
    ax.barh(range(len(shown)), shares[shown])
    ax.set_yticks(range(len(shown)), literals([model.schema_.name(at) for at in shown]))
    ax.set(xlabel="share of the gain" if by_gain else "importance")
    ax.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    return ax


def feature_curve(model: Any, column: int | str, *, ax: Axes | None = None) -> Axes:
    """Draw the points that a model of stumps gives each value of one column.

    Of more than five classes, those five that the column moves most are in colour.
    `column` is a position or a name.
    """
    fitted_model(model)  # refuses anything else
    card = model.scorecard()
    curve, ax = card[column], axes(ax)
    swing = np.ptp([*curve.points, curve.missing], axis=0).reshape(-1)
    main = np.sort(np.argsort(-swing, kind="stable")[:_MOST_CLASSES])
    draw = _steps if _has_ranges(curve) else _levels
    handles = draw(ax, curve, main)
    if card.classes:
        names = np.take(literals(card.classes, 14), main).tolist()
        below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2)}
        across = 5 if max(map(len, names)) < 5 else 2
        ax.legend(handles, names, ncols=across, fontsize="small", frameon=False, **below)
    towards = hasattr(model, "classes_") and not card.classes
    points = f"points for {literal(model.classes_[-1], 16)}" if towards else "points"
    ax.set(**{"ylabel" if draw is _steps else "xlabel": points})
    ax.set_title(literal(curve.name, 36), fontsize="medium")
    return ax


def feature_curves(
    model: Any, columns: Sequence[int | str] | None = None, *, ax: Any = None
) -> np.ndarray:
    """Draw `feature_curve` for several columns, on one scale, and return an array of Axes.

    `ax` has Axes for each column. `columns` are by default the most important: six, or as many as
    there are Axes.
    """
    fitted_model(model)  # refuses anything else
    card = model.scorecard()
    if columns is None:
        columns = [curve.position for curve in card.curves[: 6 if ax is None else np.size(ax)]]
    curves = [card[column] for column in columns]
    if not curves:
        raise ValueError("There is no curve to draw: the model, or `columns`, has no column.")
    grid = panels(ax, len(curves), "columns", (3.8, 3.2), per_row=3)
    reach = 1.1 * max(np.abs([*curve.points, curve.missing]).max() for curve in curves)
    for each, curve in zip(grid, curves, strict=False):
        feature_curve(model, curve.position, ax=each)
        (each.set_ylim if _has_ranges(curve) else each.set_xlim)(-reach, reach)
    return grid


def _has_ranges(curve: Curve) -> bool:
    return len(curve.thresholds) > 0 and curve.column.kind != "text"


def _steps(ax: Axes, curve: Curve, main: np.ndarray) -> list[Any]:
    # A threshold of minus infinity cannot be drawn, and nor can the step below it.
    hidden = np.count_nonzero(curve.thresholds == -np.inf)
    inner = curve.thresholds[hidden:] + float(curve.column.offset)
    inner = inner if len(inner) else np.zeros(1)
    unit, note = drawable(inner)
    inner = inner / unit
    margin = np.ptp(inner) / 8 or (86400 if curve.column.kind == "date" else abs(inner[0]) / 2 or 1)
    edges = np.concatenate([[inner[0] - margin], inner, [inner[-1] + margin]])
    points = curve.points[hidden:].reshape(-1, curve.missing.size)
    points = points[np.minimum(np.arange(len(edges)), len(points) - 1)]
    if curve.column.kind == "date":
        edges = (edges * 1000).astype("datetime64[ms]")
    ax.axhline(0, **GUIDE)
    for others in np.delete(points.T, main, axis=0):
        ax.step(edges, others, where="post", color="0.85", linewidth=0.7, zorder=0)
    lines = ax.step(edges, points[:, main], where="post")
    if curve.column.kind == "date":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=STEPS))
    ax.set_xlabel("seconds" if curve.column.kind == "duration" else note.strip())
    ax.margins(x=0)
    return lines


def _levels(ax: Axes, curve: Curve, main: np.ndarray) -> list[Any]:
    """Draw categories, or a column of which only its absence matters."""
    words, values = zip(*curve.steps(), strict=True)
    points = np.reshape(values, (len(words), -1))[:, main]
    shown = np.sort(np.argsort(-np.abs(points).max(axis=1), kind="stable")[:_MOST_BARS])
    places, height = np.arange(len(shown)), 0.8 / len(main)
    ax.axvline(0, **GUIDE)
    bars = [
        ax.barh(places - 0.4 + k * height, points[shown, k], height, align="edge")
        for k in range(len(main))
    ]
    ax.set_yticks(places, literals([words[at] for at in shown], 22), fontsize="small")
    ax.set_ylim(len(shown) - 0.4, -0.6)
    return bars
