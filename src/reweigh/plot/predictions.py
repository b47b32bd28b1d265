"""Pictures of how a model does on some rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn import calibration, metrics
from sklearn.base import is_regressor

from reweigh.estimators.internal import fitted_model
from reweigh.plot.canvas import (
    GUIDE,
    axes,
    class_colours,
    class_legend,
    literal,
    literals,
)

_MOST_COUNTED = 30  # classes, in a confusion matrix whose cells show their counts
_MOST_DOTS = 20_000


def margins(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the share of rows at or below each margin. At 0 that is about the error.

    Parameters
    ----------
    model : fitted classifier
    X, y
    ax : Axes, optional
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
    """Count rows by true and predicted class. The colour is the share of the true class.

    Parameters
    ----------
    model : fitted classifier
    X, y
    ax : Axes, optional
    """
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
    """Draw the ROC curve of the second class or, of more than two, each against the rest.

    Parameters
    ----------
    model : fitted classifier
    X, y
    ax : Axes, optional
    """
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
    """Compare probabilities with what happened: the second class's, or the predicted class's.

    Parameters
    ----------
    model : fitted classifier
    X, y
    ax : Axes, optional
    """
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
    """Draw a regressor's residuals against its predictions, for at most 20,000 of the rows.

    Parameters
    ----------
    model : fitted regressor
    X, y
    ax : Axes, optional
    """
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
