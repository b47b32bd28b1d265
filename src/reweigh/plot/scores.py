"""Pictures of how well a model does."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn import metrics
from sklearn.base import is_regressor
from sklearn.preprocessing import normalize
from sklearn.utils.validation import _num_samples

from reweigh.estimators.internal import encode_rows, fitted_model
from reweigh.plot.canvas import GUIDE, STEPS, axes, class_colours, class_legend, literal, literals
from reweigh.training.weights import check_weights

_MOST_NAMED = 6  # candidates
_MOST_COUNTED = 30  # classes, in a confusion matrix whose cells show their counts
_MOST_DOTS = 20_000


def error_curve(
    model: Any, X: Any = None, y: Any = None, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the training error after each round, with its bound and the validation loss if any.

    `X` and `y` are test rows, whose error is drawn too. Only that curve can follow a threshold.
    """
    fitted, history, test_errors = fitted_model(model), model.history_, None
    if (X is None) != (y is None):
        raise ValueError("X and y must be given together.")
    if X is not None:
        target, weight = fitted.target(y, _num_samples(X)), _weights(sample_weight, X)
        stages = fitted.staged_scores(encode_rows(model, X), model.n_jobs)
        test_errors = [target.loss(each - fitted.model.cutoff, weight) for each in stages]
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
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=STEPS, integer=True, min_n_ticks=1))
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


def margins(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the share of rows at or below each margin. At 0 that is about the error.

    Draw on the same Axes twice to compare two sets of rows, or two models.
    """
    _need_classifier(model, "margins")
    values, weight, ax = model.margins(X, y).ravel(), _weights(sample_weight, X), axes(ax)
    ax.ecdf(values, weight.repeat(len(values) // len(weight)))  # a row may have several labels
    ax.axvline(0, **GUIDE)
    ax.set(xlabel="margin", ylabel="rows at or below it", ylim=(0, 1.01))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=STEPS))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def confusion_matrix(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Count rows by true and predicted class. The colour is the share of the true class."""
    _, predictions, truth = _classified(model, X, y, "confusion_matrix")
    n_classes = model.n_classes_
    counts = np.zeros((n_classes, n_classes))
    np.add.at(counts, (truth, predictions), _weights(sample_weight, X))
    shares = normalize(counts, "l1")
    ax = axes(ax, (8, 7.5) if n_classes > 10 else None)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    size = "medium" if n_classes <= 5 else "x-small"
    for true, predicted in np.argwhere((counts > 0) & (n_classes <= _MOST_COUNTED)):
        colour = "white" if shares[true, predicted] > 0.55 else "black"
        count = format(counts[true, predicted], ".4g" if (counts % 1).any() else ".15g")
        ax.text(predicted, true, count, ha="center", va="center", color=colour, size=size)
    ticks = range(0, n_classes, -(-n_classes // _MOST_COUNTED))
    names = literals(model.classes_, 16)[:: ticks.step]
    tilt: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    crowded = max(map(len, names)) > max(2, 24 // len(names))
    ax.set_xticks(ticks, names, **(tilt if crowded else {}))
    ax.set_yticks(ticks, names)
    ax.set(xlabel="predicted", ylabel="true")
    return ax


def roc_curve(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    pos_label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw ROC curves, each with a dot where the model's own predictions lie.

    They are of `pos_label`, or else of the second class or, of more than two, each class.
    """
    probabilities, predictions, truth = _classified(model, X, y, "roc_curve")
    weight = _weights(sample_weight, X)
    if len(present := np.unique(truth[weight > 0])) < 2:
        raise ValueError("A ROC curve needs rows of two classes.")
    drawn = present[1:] if model.n_classes_ == 2 else present
    drawn = drawn if pos_label is None else fitted_model(model).target([pos_label], 1).values
    ax, lines, areas = axes(ax), [], []
    for k, colour in zip(drawn, class_colours(len(drawn)), strict=True):
        false, true, _ = metrics.roc_curve(truth == k, probabilities[:, k], sample_weight=weight)
        lines += ax.plot(false, true, color=colour, linewidth=1.2)
        flagged = np.bincount(truth == k, weight * (predictions == k), 2)
        ax.scatter(*flagged / np.bincount(truth == k, weight, 2), color=colour, zorder=3)
        areas.append(metrics.auc(false, true))
    ax.plot([0, 1], [0, 1], **GUIDE)
    class_legend(ax, lines, model.classes_[drawn])
    ax.set(xlabel="false positive rate: others flagged", ylabel="true positive rate: share found")
    ax.set_title(f"{'mean ' * (len(areas) > 1)}area {np.mean(areas):.3f}", fontsize="medium")
    return ax


def calibration_curve(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Compare probabilities with what happened: the second class's, or the predicted class's."""
    probabilities, predictions, truth = _classified(model, X, y, "calibration_curve")
    binary = model.n_classes_ == 2
    chosen = np.ones_like(truth) if binary else predictions
    chance = probabilities[np.arange(len(truth)), chosen]
    weight, n_bins = _weights(sample_weight, X), min(10, max(1, len(truth) // 15))
    edges = np.quantile(
        chance, np.arange(1, n_bins) / n_bins, method="inverted_cdf", weights=weight
    )
    sums = [
        np.bincount(edges.searchsorted(chance), weight * x) for x in (1, chance, truth == chosen)
    ]
    total, predicted, observed = np.array(sums)[:, sums[0] > 0]
    ax = axes(ax)
    ax.plot(predicted / total, observed / total, "o-", markersize=4)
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


def _weights(sample_weight: Any, X: Any) -> np.ndarray:
    weight = check_weights(sample_weight, X)
    return np.ones(_num_samples(X)) if weight is None else weight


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
