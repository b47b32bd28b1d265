"""The report's pictures."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from sklearn import metrics

from reweigh import plot
from reweigh.cli.results.scores import ClassScores, Scores
from reweigh.plot.canvas import GUIDE, literal

_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "legend.edgecolor": "0.9",
    "svg.fonttype": "none",  # the browser has letters that Matplotlib's font lacks
    "svg.hashsalt": "reweigh",
}
_SIZE, _LARGE = (4.6, 3.4), (8.0, 7.5)
_MOST_CURVES = 5


class Picture(NamedTuple):
    """An image as a data address, in which nothing can run."""

    title: str
    caption: str
    address: str
    large: bool


def of_scores(model: Any, X: Any, y: np.ndarray, unseen: bool, scores: Scores) -> list[Picture]:
    """Show how the model does on some rows; `unseen` if it was not fitted to them."""

    def draw(title: str, caption: str, function: Any, size: Any = _SIZE) -> Picture:
        return _draw(title, caption, partial(function, model, X, y), size)

    by_round = partial(plot.error_curve, model, *((X, y) if unseen and len(y) else ()))
    caption = "Add rounds while the test error falls."
    pictures = [_draw("Error by round", caption, by_round)] if model.n_estimators_ > 1 else []
    if np.isfinite(getattr(model, "best_score_", np.nan)):
        caption = "How the settings were chosen."
        pictures.append(_draw("Cross-validation", caption, partial(plot.cv_curve, model)))
    if not len(y):
        return pictures
    if not isinstance(scores, ClassScores):
        return [*pictures, draw("Residuals", "A good fit leaves no pattern.", plot.residuals)]
    pictures += [
        draw("Margins", "Rows left of 0 are wrong.", plot.margins),
        draw("Calibration", "True probabilities lie on the diagonal.", plot.calibration_curve),
    ]
    if len(np.unique(y)) > 1:
        caption = "The nearer the top left corner, the better."
        rarest = int(np.where(scores.sizes, scores.sizes, np.inf).argmin())
        if scores.rare or model.n_classes_ == 2:
            pictures.append(_draw("ROC", caption, partial(_roc, scores, rarest)))
            caption = "The dashed line is flagging rows at random."
            pictures.append(
                _draw("Precision and recall", caption, partial(_precision_recall, scores, rarest))
            )
        else:
            pictures.append(draw("ROC", caption, plot.roc_curve))
    size = _LARGE if model.n_classes_ > 10 else _SIZE
    caption = "The colour is the share of the true class."
    return [*pictures, draw("Confusion matrix", caption, plot.confusion_matrix, size)]


def of_model(model: Any, X: Any, y: np.ndarray, columns: list[int]) -> list[Picture]:
    """Show what the model learned from its training rows, with the curves of these columns."""
    caption = "How much each column's splits gained."
    pictures = [_draw("Importance", caption, partial(plot.importances, model, top=12))]
    if hasattr(model, "classes_") and model.n_features_in_ == 2 and not model.schema_.special:
        boundary = partial(plot.decision_boundary, model, X, y)
        if X.drop_nulls().height:
            pictures.append(_draw("Boundary", "A row's area is its boosting weight.", boundary))
    for column in columns[:_MOST_CURVES]:
        curve = partial(plot.feature_curve, model, column)
        pictures.append(_draw("Curve", "What each value adds to the score.", curve))
    return pictures


def _roc(scores: ClassScores, k: int, ax: Any) -> None:
    false, true, _ = metrics.roc_curve(scores.truth == k, scores.chances[:, k])
    ax.plot(false, true)
    ax.plot([0, 1], [0, 1], **GUIDE)
    name, area = literal(scores.classes[k], 16), metrics.auc(false, true)
    ax.set(xlabel="share of the other rows flagged", ylabel=f"share of {name} found")
    ax.set_title(f"{name}: area {area:.3f}", fontsize="medium")


def _precision_recall(scores: ClassScores, k: int, ax: Any) -> None:
    truth, chance = scores.truth == k, scores.chances[:, k]
    precision, recall, _ = metrics.precision_recall_curve(truth, chance)
    ax.step(recall, [*precision[:-1], precision[-2]], where="post")  # the last is only a convention
    ax.axhline(truth.mean(), **GUIDE)
    name, average = literal(scores.classes[k], 16), metrics.average_precision_score(truth, chance)
    ax.set(xlabel=f"recall: share of {name} found", ylabel="precision", ylim=(0, 1.02))
    ax.set_title(f"{name}: average precision {average:.3f}", fontsize="medium")


def _move_legend_below(ax: Any) -> None:
    """Put a legend where it covers no curve, and make the figure taller by as much."""
    if (legend := ax.get_legend()) is None:
        return
    labels, figure = [text.get_text() for text in legend.get_texts()], ax.figure
    legend.remove()
    n_columns = max(1, min(len(labels), 64 // (max(map(len, labels)) + 6)))
    moved = figure.legend(
        legend.legend_handles,
        labels,
        loc="outside lower center",
        ncols=n_columns,
        fontsize="x-small",
    )
    figure.set_figheight(figure.get_figheight() + moved.get_window_extent().height / figure.dpi)


def _draw(
    title: str, caption: str, function: Callable[..., Any], size: tuple[float, float] = _SIZE
) -> Picture:
    image = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        function(ax=(ax := figure.subplots()))
        _move_legend_below(ax)
        unsigned = dict.fromkeys(["Date", "Creator"])
        figure.savefig(image, format="svg", dpi=150, metadata=unsigned)
    address = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return Picture(title, caption, address, size == _LARGE)
