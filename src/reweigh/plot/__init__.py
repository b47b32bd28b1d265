"""Pictures of fitted models, drawn with Matplotlib.

Each function takes a fitted `model`, and perhaps rows `X` with their targets `y`. It draws on the
Axes given as `ax`, or on a new figure, and returns the Axes.
"""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.dates import ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.sparse import issparse
from sklearn import calibration, metrics
from sklearn.base import is_regressor
from sklearn.utils.validation import _num_samples

from reweigh.estimators.internal import encode_rows, fitted_model, main_features
from reweigh.explain.curves import Curve
from reweigh.model.outputs import labels
from reweigh.plot.canvas import (
    GUIDE,
    axes,
    class_colours,
    class_legend,
    drawable,
    literal,
    literals,
)

__all__ = [
    "calibration_curve",
    "confusion_matrix",
    "cv_curve",
    "decision_boundary",
    "error_curve",
    "feature_curve",
    "feature_curves",
    "importances",
    "margins",
    "residuals",
    "roc_curve",
]

_MOST_NAMED = 6  # candidates
_MOST_COUNTED = 30  # classes, in a confusion matrix whose cells show their counts
_MOST_DOTS = 20_000
_PIXELS = 400  # along each side
_MEAN_AREA, _LARGEST_AREA = 24, 600  # square points
_MOST_BARS, _MOST_CLASSES = 12, 5  # in a feature's curve
_PER_ROW = 3  # curves
_STEPS = [1, 2, 5, 10]  # between ticks


def error_curve(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the training error after each round, with its bound and the validation loss if any.

    `X` and `y` are test rows, whose error is drawn too. Only that curve can follow a threshold.
    """
    fitted, history, test_errors = fitted_model(model), model.history_, None
    if (X is None) != (y is None):
        raise ValueError("X and y must be given together.")
    if X is not None:
        target = fitted.target(y, _num_samples(X))
        stages = fitted.staged_scores(encode_rows(model, X), model.n_jobs)
        test_errors = [
            target.loss(each - fitted.model.cutoff, np.ones(len(each))) for each in stages
        ]
    losses = history.get("validation_loss")  # which need be neither shares nor positive
    curves = {"training": history.get("training_error"), "test": test_errors, "validation": losses}
    ax, rounds = axes(ax), np.arange(1, model.n_estimators_ + 1)
    marker = "." if len(rounds) == 1 else None  # a line needs two points
    for at, (name, curve) in enumerate(curves.items()):
        if curve is not None:
            name += "" if name == "test" else _before_threshold(model)
            ax.plot(rounds, curve, f"C{at}", label=name, marker=marker)
    if (bound := history.get("bound")) is not None and bound.min() < 1:
        ax.plot(rounds, bound, label="bound on training error", marker=marker, **GUIDE)
    if not ax.lines:  # a converted model never saw its training rows
        ax.plot(rounds, history["error"], label="each round's weighted error", marker=marker)
    if not is_regressor(model) and losses is None:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=_STEPS, integer=True, min_n_ticks=1))
    measure = "root mean squared error" if is_regressor(model) else "error"
    ax.set(xlabel="rounds", ylabel=measure + ("" if losses is None else ", and validation loss"))
    ax.set_ylim(bottom=0 if losses is None else min(0, losses.min()))
    ax.legend(fontsize="small")
    return ax


def _before_threshold(model: Any) -> str:
    return "" if fitted_model(model).model.threshold is None else ", without the threshold"


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each candidate's mean held-out score by round, and mark the one chosen.

    `model` is a CV estimator. The band around the winner is one standard deviation over the folds.
    """
    fitted_model(model)  # refuses anything else
    if not hasattr(model, "cv_results_"):
        raise ValueError("cv_curve needs an AdaBoostClassifierCV or an AdaBoostRegressorCV.")
    results, best = model.cv_results_, model.best_index_
    if np.isnan(model.best_score_):
        raise ValueError("This model had too few rows to hold any out, so it has no curve.")
    options, rounds, means = (results[key] for key in ("params", "n_estimators", "mean_test_score"))
    keys = dict.fromkeys(key for each in options for key in each)
    varied = [key for key in keys if len({repr(each.get(key)) for each in options}) > 1]
    peaks = [max(mean, default=-np.inf) for mean in means]
    ranked = sorted(range(len(means)), key=lambda at: (at != best, -peaks[at]))
    ax = axes(ax)
    for rank, at in enumerate(ranked):
        given = [literal(f"{key}={options[at][key]}", 40) for key in varied if key in options[at]]
        if rank < _MOST_NAMED:
            label = fill(", ".join(given) or "mean over the folds", 55)
            ax.plot(rounds[at], means[at], f"C{rank}", label=label, linewidth=1 if rank else 2)
        else:
            ax.plot(rounds[at], means[at], color="0.8", linewidth=0.8, zorder=1)
    mean, spread = np.array(means[best]), np.std(results["split_test_scores"][best], axis=0)
    ax.fill_between(rounds[best], mean - spread, mean + spread, color="C0", alpha=0.15, linewidth=0)
    chosen = model.best_params_["n_estimators"]
    ax.plot(chosen, model.best_score_, "ko", label=f"chosen: {chosen} rounds")
    ax.set(xscale="log", xlabel="rounds", ylabel="held-out score" + _before_threshold(model))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.legend(fontsize="x-small")
    return ax


def margins(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the share of rows at or below each margin. At 0 that is about the error.

    Draw on the same Axes twice to compare two sets of rows, or two models.
    """
    _need_classifier(model, "margins")
    values, ax = model.margins(X, y).ravel(), axes(ax)
    ax.ecdf(values)
    ax.axvline(0, **GUIDE)
    ax.set(xlabel="margin", ylabel="rows at or below it", ylim=(0, 1.01))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=_STEPS))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def confusion_matrix(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Count rows by true and predicted class. The colour is the share of the true class."""
    _, predictions, truth = _classified(model, X, y, "confusion_matrix")
    n_classes = model.n_classes_
    counts = np.zeros((n_classes, n_classes), int)
    np.add.at(counts, (truth, predictions), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = axes(ax, (8, 7.5) if n_classes > 10 else None)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    size = "medium" if n_classes <= 5 else "x-small"
    for true, predicted in np.argwhere((counts > 0) & (n_classes <= _MOST_COUNTED)):
        colour = "white" if shares[true, predicted] > 0.55 else "black"
        count = str(counts[true, predicted])
        ax.text(predicted, true, count, ha="center", va="center", color=colour, size=size)
    ticks = range(0, n_classes, -(-n_classes // _MOST_COUNTED))
    names = literals(model.classes_, 16)[:: ticks.step]
    tilt: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    crowded = max(map(len, names)) > max(2, 24 // len(names))
    ax.set_xticks(ticks, names, **(tilt if crowded else {}))
    ax.set_yticks(ticks, names)
    ax.set(xlabel="predicted", ylabel="true")
    return ax


def roc_curve(model: Any, X: Any, y: Any, *, pos_label: Any = None, ax: Axes | None = None) -> Axes:
    """Draw ROC curves, each with a dot where the model's own predictions lie.

    They are of `pos_label`, or else of the second class or, of more than two, each class.
    """
    probabilities, predictions, truth = _classified(model, X, y, "roc_curve")
    if len(present := np.unique(truth)) < 2:
        raise ValueError("A ROC curve needs rows of two classes.")
    drawn = present[1:] if model.n_classes_ == 2 else present
    drawn = drawn if pos_label is None else fitted_model(model).target([pos_label], 1).values
    ax, lines, areas = axes(ax), [], []
    for k, colour in zip(drawn, class_colours(len(drawn)), strict=True):
        false, true, _ = metrics.roc_curve(truth == k, probabilities[:, k])
        lines += ax.plot(false, true, color=colour, linewidth=1.2)
        flagged = predictions == k
        ax.scatter(flagged[truth != k].mean(), flagged[truth == k].mean(), color=colour, zorder=3)
        areas.append(metrics.auc(false, true))
    ax.plot([0, 1], [0, 1], **GUIDE)
    class_legend(ax, lines, model.classes_[drawn])
    ax.set(xlabel="false positive rate: others flagged", ylabel="true positive rate: share found")
    ax.set_title(f"{'mean ' * (len(areas) > 1)}area {np.mean(areas):.3f}", fontsize="medium")
    return ax


def calibration_curve(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Compare probabilities with what happened: the second class's, or the predicted class's."""
    probabilities, predictions, truth = _classified(model, X, y, "calibration_curve")
    binary = model.n_classes_ == 2
    chosen = np.ones_like(truth) if binary else predictions
    chance = probabilities[np.arange(len(truth)), chosen]
    n_bins = min(10, max(1, len(truth) // 15))
    observed, predicted = calibration.calibration_curve(
        truth == chosen, chance, pos_label=True, n_bins=n_bins, strategy="quantile"
    )
    ax = axes(ax)
    ax.plot(predicted, observed, "o-", markersize=4)
    ax.plot([0, 1], [0, 1], **GUIDE)
    if model.threshold_ is not None:
        ax.legend([ax.axvline(model.threshold_, color="C1", linewidth=1)], ["threshold"])
    name = literal(model.classes_[1], 16) if binary else "the predicted class"
    ax.set(xlabel=f"probability of {name}", ylabel="share of rows in that class")
    return ax


def residuals(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a regressor's residuals against its predictions, for at most 20,000 of the rows."""
    fitted = fitted_model(model)
    if not is_regressor(model):
        raise ValueError("residuals needs a regressor.")
    predicted = model.predict(X)
    truth, ax = fitted.target(y, len(predicted)).values, axes(ax)
    shown = np.sort(np.random.default_rng(0).permutation(len(truth))[:_MOST_DOTS])
    area, misses = np.clip(10_000 / len(truth), 4, 14), truth - predicted
    ax.scatter(predicted[shown], misses[shown], area, alpha=0.5, linewidths=0, rasterized=True)
    ax.axhline(0, **GUIDE)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set(xlabel="predicted", ylabel="true - predicted")
    return ax


def _need_classifier(model: Any, name: str) -> None:
    fitted_model(model)  # refuses anything else
    if is_regressor(model):
        raise ValueError(f"{name} needs a classifier. For a regressor, see residuals.")


def _classified(model: Any, X: Any, y: Any, name: str) -> tuple[np.ndarray, ...]:
    """Give the rows' probabilities, and the numbers of their predicted and their true classes."""
    _need_classifier(model, name)
    probabilities = model.predict_proba(X)
    if (truth := fitted_model(model).target(y, len(probabilities)).labels) is None:
        raise ValueError(f"{name} needs one class for each row, but y has several labels.")
    return probabilities, fitted_model(model).target(model.predict(X), len(truth)).values, truth


def decision_boundary(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Colour the plane by predicted class, and draw each row with an area by its boosting weight.

    `model` is a classifier that was fitted to this `X`, of two columns of numbers.
    """
    fitted = fitted_model(model)
    schema = model.schema_
    if fitted.model.task != "classification" or schema.n_columns != 2 or schema.special:
        raise ValueError("decision_boundary needs a classifier fitted to two columns of numbers.")
    given = encode_rows(model, X)
    rows = np.asarray(given.toarray() if issparse(given) else given, float)
    truth = fitted.target(y, len(rows)).values
    even = np.full(len(rows), 1 / len(rows))  # for RobustBoost, whose weights are not kept
    weight = even if fitted.model.traits.has_goal else model.row_weights(X, y, sample_weight)
    if not (placed := np.isfinite(rows).all(axis=1)).any():
        raise ValueError("decision_boundary needs a row without a missing value.")
    rows, truth, weight = rows[placed], truth[placed], weight[placed]

    units, notes = zip(*map(drawable, rows.T), strict=True)
    rows = rows / units
    margin = [np.ptp(column) / 20 or abs(column[0]) / 2 or 1 for column in rows.T]
    low, high = rows.min(axis=0) - margin, rows.max(axis=0) + margin
    centres = low + (high - low) * ((np.arange(_PIXELS)[:, None] + 0.5) / _PIXELS)
    with np.errstate(over="ignore"):  # the margin may overflow to infinity
        grid = np.stack(np.meshgrid(*centres.T), axis=2).reshape(-1, 2) * units
    if (frame := nw.from_native(given, pass_through=True)) is not given:  # the learners need frames
        grid = nw.from_numpy(grid, frame.columns, backend=frame.implementation).to_native()
    scores = fitted.scores(grid, model.n_jobs)
    colours = to_rgba_array(class_colours(model.n_classes_))
    image = colours[labels(fitted.model, scores, np.arange(len(colours))).reshape(_PIXELS, -1)]

    ax, extent = axes(ax), (low[0], high[0], low[1], high[1])
    ax.imshow(image, extent=extent, origin="lower", aspect="auto", alpha=0.2, interpolation="none")
    area = weight * min(_MEAN_AREA / weight.mean(), _LARGEST_AREA / weight.max())
    order = np.argsort(-area, kind="stable")  # so that large rows hide no small ones
    style: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.3, "alpha": 0.85}
    across, up = rows[order].T
    ax.scatter(across, up, np.maximum(area[order], 3), colours[truth[order]], **style)
    dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
    class_legend(ax, dots, model.classes_)
    xlabel, ylabel = (literal(schema.name(at), 40) + note for at, note in enumerate(notes))
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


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
    if ax is None:
        from matplotlib import pyplot

        across, down = min(len(curves), _PER_ROW), -(-len(curves) // _PER_ROW)
        figure = pyplot.figure(figsize=(3.8 * across, 3.2 * down), layout="constrained")
        ax = [figure.add_subplot(down, across, at + 1) for at in range(len(curves))]
    if (grid := np.ravel(ax)).size < len(curves):
        raise ValueError(f"ax has {grid.size} Axes, which is too few for {len(curves)} columns.")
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
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=_STEPS))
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
