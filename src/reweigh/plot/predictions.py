"""Pictures of how well a model does: round by round, and on some rows."""

from textwrap import fill
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.sparse import issparse
from sklearn import calibration, metrics
from sklearn.base import is_regressor
from sklearn.utils.validation import _num_samples

from reweigh.estimators.internal import encode_rows, fitted_model
from reweigh.model.outputs import winners
from reweigh.plot.canvas import (
    GUIDE,
    axes,
    class_colours,
    class_legend,
    drawable,
    literal,
    literals,
)

_MOST_NAMED = 6  # candidates
_MOST_COUNTED = 30  # classes, in a confusion matrix whose cells show their counts
_MOST_DOTS = 20_000
_PIXELS = 400  # along each side
_MEAN_AREA, _LARGEST_AREA = 24, 600  # square points


def error_curve(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the training error after each round, with its bound and the validation loss if any.

    `X` and `y` are test rows, whose error is drawn too.
    """
    fitted_model(model)  # refuses anything else
    history = model.history_
    curves = {
        "training": history.get("training_error"),
        "test": None if X is None and y is None else _test_errors(model, X, y),
        "validation": history.get("validation_loss"),
    }
    ax, rounds = axes(ax), np.arange(1, model.n_estimators_ + 1)
    marker = "." if len(rounds) < 20 else None
    for at, (name, curve) in enumerate(curves.items()):
        if curve is not None:
            ax.plot(rounds, curve, label=name, color=f"C{at}", marker=marker)
    if (bound := history.get("bound")) is not None and bound.min() < 1:
        ax.plot(rounds, bound, label="bound on training error", marker=marker, **GUIDE)
    if not ax.lines:  # a converted model never saw its training rows
        ax.plot(rounds, history["error"], label="each round's weighted error", marker=marker)
    losses = curves["validation"]  # a loss, which need be neither a share nor positive
    if not is_regressor(model) and losses is None:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
    measure = "root mean squared error" if is_regressor(model) else "error"
    ax.set(xlabel="rounds", ylabel=measure + ("" if losses is None else ", and validation loss"))
    ax.set_ylim(bottom=0 if losses is None else min(0, losses.min()))
    ax.legend(fontsize="small")
    return ax


def _test_errors(model: Any, X: Any, y: Any) -> list[float]:
    if X is None or y is None:
        raise ValueError("X and y must be given together.")
    fitted = fitted_model(model)
    target = fitted.target(y, _num_samples(X))
    even = np.ones(len(target.values))
    stages = fitted.staged_scores(encode_rows(model, X), model.n_jobs)
    return [target.loss(scores, even) for scores in stages]


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each candidate's mean held-out score by round, and mark the one chosen.

    The band around the winner is one standard deviation over the folds.

    `model` is an `AdaBoostClassifierCV` or an `AdaBoostRegressorCV`.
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
    ranked = sorted(
        range(len(means)), key=lambda at: (at != best, -max(means[at], default=-np.inf))
    )
    ax = axes(ax)
    for rank, at in enumerate(ranked):
        given = [f"{key}={options[at][key]}" for key in varied if key in options[at]]
        if rank < _MOST_NAMED:
            label = fill(
                ", ".join(literal(each, 40) for each in given) or "mean over the folds", 55
            )
            ax.plot(rounds[at], means[at], f"C{rank}", label=label, linewidth=1 if rank else 2)
        else:
            ax.plot(rounds[at], means[at], color="0.8", linewidth=0.8, zorder=1)
    mean, spread = np.array(means[best]), np.std(results["split_test_scores"][best], axis=0)
    ax.fill_between(rounds[best], mean - spread, mean + spread, color="C0", alpha=0.15, linewidth=0)
    chosen = model.best_params_["n_estimators"]
    ax.plot(chosen, model.best_score_, "ko", label=f"chosen: {chosen} rounds")
    ax.set(xscale="log", xlabel="rounds", ylabel="held-out score")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.legend(fontsize="x-small")
    return ax


def margins(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the share of rows at or below each margin. At 0 that is about the error.

    Draw on the same Axes twice to compare two sets of rows, or two models.
    """
    _need_classifier(model, "margins")
    values, ax = np.sort(model.margins(X, y), axis=None), axes(ax)
    ax.step([values[0], *values], np.linspace(0, 1, len(values) + 1), where="post")
    ax.axvline(0, **GUIDE)
    ax.set(xlabel="margin", ylabel="rows at or below it", ylim=(0, 1.01))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def confusion_matrix(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Count rows by true and predicted class. The colour is the share of the true class."""
    probabilities, truth = _classified(model, X, y, "confusion_matrix")
    n_classes = model.n_classes_
    counts = np.zeros((n_classes, n_classes), int)
    np.add.at(counts, (truth, probabilities.argmax(axis=1)), 1)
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


def roc_curve(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the ROC curve of the second class or, of more than two, each against the rest."""
    probabilities, truth = _classified(model, X, y, "roc_curve")
    if len(present := np.unique(truth)) < 2:
        raise ValueError("A ROC curve needs rows of two classes.")
    drawn = present[1:] if model.n_classes_ == 2 else present
    ax, lines, areas = axes(ax), [], []
    for k, colour in zip(drawn, class_colours(len(drawn)), strict=True):
        false, true, _ = metrics.roc_curve(truth == k, probabilities[:, k])
        lines += ax.plot(false, true, color=colour, linewidth=1.5 if len(drawn) <= 10 else 0.8)
        areas.append(metrics.auc(false, true))
    ax.plot([0, 1], [0, 1], **GUIDE)
    class_legend(ax, lines, model.classes_[drawn])
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    ax.set_title(f"{'mean ' * (len(areas) > 1)}area {np.mean(areas):.3f}", fontsize="medium")
    return ax


def calibration_curve(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Compare probabilities with what happened: the second class's, or the predicted class's."""
    probabilities, truth = _classified(model, X, y, "calibration_curve")
    binary = model.n_classes_ == 2
    chosen = np.ones_like(truth) if binary else probabilities.argmax(axis=1)
    chance = probabilities[np.arange(len(truth)), chosen]
    n_bins = min(10, max(1, len(truth) // 15))
    observed, predicted = calibration.calibration_curve(
        truth == chosen, chance, pos_label=True, n_bins=n_bins, strategy="quantile"
    )
    ax = axes(ax)
    ax.plot(predicted, observed, "o-", markersize=4)
    ax.plot([0, 1], [0, 1], **GUIDE)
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
    dots = {"s": 14 if len(truth) < 1000 else 4, "alpha": 0.5, "linewidths": 0, "rasterized": True}
    metrics.PredictionErrorDisplay.from_predictions(
        truth,
        predicted,
        subsample=_MOST_DOTS,
        random_state=0,
        ax=ax,
        scatter_kwargs=dots,
        line_kwargs=GUIDE,
    )
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set(xlabel="predicted", ylabel="true - predicted")
    return ax


def _need_classifier(model: Any, name: str) -> None:
    fitted_model(model)  # refuses anything else
    if is_regressor(model):
        raise ValueError(f"{name} needs a classifier. For a regressor, see residuals.")


def _classified(model: Any, X: Any, y: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows' probabilities, and the numbers of their true classes."""
    _need_classifier(model, name)
    probabilities = model.predict_proba(X)
    if (truth := fitted_model(model).target(y, len(probabilities)).labels) is None:
        raise ValueError(f"{name} needs one class for each row, but y has several labels.")
    return probabilities, truth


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
    if (frame := nw.from_native(given, pass_through=True)) is not given:  # as the learners had
        grid = nw.from_numpy(grid, frame.columns, backend=frame.implementation).to_native()
    scores = fitted.scores(grid, model.n_jobs)
    colours = to_rgba_array(class_colours(model.n_classes_))
    regions = colours[
        winners(scores - fitted.model.cutoff, model.n_classes_).reshape(_PIXELS, _PIXELS)
    ]

    ax, extent = axes(ax), (low[0], high[0], low[1], high[1])
    ax.imshow(
        regions, extent=extent, origin="lower", aspect="auto", alpha=0.2, interpolation="none"
    )
    area = weight * min(_MEAN_AREA / weight.mean(), _LARGEST_AREA / weight.max())
    order = np.argsort(-area, kind="stable")  # so that large rows hide no small ones
    style: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.3, "alpha": 0.85}
    across, up = rows[order].T
    ax.scatter(across, up, np.maximum(area[order], 3), colours[truth[order]], **style)
    dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
    class_legend(ax, dots, model.classes_)
    ax.set(
        xlabel=literal(schema.name(0), 40) + notes[0], ylabel=literal(schema.name(1), 40) + notes[1]
    )
    return ax
