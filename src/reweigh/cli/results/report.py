"""The page that `fit --report` writes, and its pictures."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import style
from matplotlib.figure import Figure
from sklearn import metrics

from reweigh import plot
from reweigh.cli.dataset.training_set import TrainingSet
from reweigh.cli.messages import counted, printable
from reweigh.cli.results import summary
from reweigh.cli.results.scores import ClassScores, NumberScores, Scores
from reweigh.estimators.diagnostics import label_scores
from reweigh.estimators.internal import fitted_model
from reweigh.explain.display import cell_text
from reweigh.plot.canvas import GUIDE, drawable, literal

_MOST_SUSPECTS, _MOST_CURVES, _MOST_SCORED_COLUMNS, _N_FOLDS = 20, 5, 30, 3
_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "legend.edgecolor": "0.9",
    "svg.fonttype": "none",  # the browser has letters that Matplotlib's font lacks
    "svg.hashsalt": "reweigh",
}
_PAGES = Environment(
    loader=PackageLoader("reweigh.cli.results", "."),
    autoescape=True,
    finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(
    model: Any,
    refitted: Any,
    table: Any,
    train: TrainingSet,
    scores: dict[str, Scores],
    notes: list[str],
) -> bytes:
    """Write the page for a model fitted to `train`, which is all or part of a `LocalTable`.

    If it was refitted on all the rows, the page shows what that model learned: it is the one saved.
    """
    saved, seen = (model, train) if refitted is None else (refitted, table.rows)
    # A page is passed on, so the folders of the files are kept out of the terminal's notes.
    for path in sorted(filter(None, [train.source, table.options.test]), key=len, reverse=True):
        notes = [note.replace(path, PurePath(path).name) for note in notes]
    card = None
    with suppress(ValueError):  # unless it is a sum of stumps
        card = saved.scorecard()
    curves = card.curves[:_MOST_SCORED_COLUMNS] if card else []
    X, y, weight, *_ = table.tested or (train.X, train.y, train.weight)
    *_, last = scores.values()
    page = _PAGES.get_template("report.html").render(
        counted=counted,
        summary=summary,
        data=table.rows,
        source=PurePath(train.source).name,
        model=model,
        algorithm=fitted_model(model).model.algorithm,
        scores=scores,
        notes=list(dict.fromkeys(notes)),
        n_left_out=last.rows - len(y),
        score_pictures=_score_pictures(model, X, y, weight, bool(table.tested), last),
        model_pictures=_model_pictures(saved, seen, curves),
        is_refitted=refitted is not None,
        team=summary.team_table(saved) if hasattr(saved, "team_") else None,
        card=card,
        is_card=fitted_model(model).model.card is not None,
        curves=curves,
        suspects=_suspects(model, table.rows.known_to(model)),
        version=version("reweigh"),
    )
    return page.encode(errors="backslashreplace")


def _suspects(model: Any, data: TrainingSet) -> list[tuple[Any, ...]]:
    """Give the headings, and then a line for each of the most suspect rows."""
    # The model has seen some of these rows and not others, so all are judged out of fold.
    judged = label_scores(model, data.X, data.y, _N_FOLDS, **data.fit_arguments)
    ranked = judged.ranked[judged.doubtful[judged.ranked]]
    rows = ranked[: min(_MOST_SUSPECTS, -(-len(data.y) // 4))]
    y, predicted = data.y[rows], judged.predicted[rows]
    if data.task == "regression":
        misses = map("{:+.6g}".format, y - predicted)
        rest: dict[str, Any] = {"Predicted": map("{:.6g}".format, predicted), "Miss": misses}
    else:
        chances = map("{:.3g}".format, np.exp(-judged.surprise[rows]))
        rest = {"Likeliest": predicted, "Probability of its label": chances}
    place = data.place.split()[-1].capitalize()
    ids = [(column.name, map(cell_text, column[rows])) for column in data.ids]
    label = "Rate" if data.keys.exposure else "In the file", map(cell_text, y.tolist())
    heads, columns = zip((place, data.lines[rows]), *ids, label, *rest.items(), strict=True)
    return [heads, *zip(*columns, strict=True)]


def _score_pictures(
    model: Any, X: Any, y: Any, weight: Any, unseen: bool, scores: Scores
) -> Iterator[tuple]:
    """Show how the model does on some rows; `unseen` if it was not fitted to them."""
    rows = model, X, y, weight
    has_rounds = model.n_estimators_ > 1 and not fitted_model(model).model.card
    has_own_loss = scores.loss.name not in ("error", "RMSE") or getattr(scores, "threshold", None)
    if has_rounds and has_own_loss and len(y):
        title, caption = (
            f"{scores.loss.name.capitalize()} by round",
            "The dashed line is the baseline.",
        )
        yield _draw(title, caption, _loss_by_round, *rows, scores)
    elif has_rounds:
        by_round = partial(plot.error_curve, *(rows if unseen and len(y) else [model]))
        yield _draw("Error by round", "Add rounds while the test error falls.", by_round)
    if np.isfinite(getattr(model, "best_score_", np.nan)):
        yield _draw("Cross-validation", "How the settings were chosen.", plot.cv_curve, model)
    if not isinstance(scores, ClassScores):
        if not scores.quantile:
            caption = "By tenths of the prediction. The two should agree."
            yield _draw("Actual against expected", caption, _actual_against_expected, scores)
        yield _draw("Residuals", "A good fit leaves no pattern.", plot.residuals, model, X, y)
    elif len(y):
        yield _draw("Margins", "Rows left of 0 are wrong.", plot.margins, *rows)
        caption = "True probabilities lie on the diagonal."
        yield _draw("Calibration", caption, plot.calibration_curve, *rows)
        if len(np.unique(y)) > 1:
            of_rarest = scores.rare or model.n_classes_ == 2
            label = scores.classes[scores.rarest] if of_rarest else None
            roc = partial(plot.roc_curve, pos_label=label)
            yield _draw("ROC", "Top left is best; a dot marks its answers.", roc, *rows)
            if of_rarest:
                caption = "The dashed line is flagging rows at random."
                yield _draw("Precision and recall", caption, _precision_recall, scores)
        caption, large = "The colour is the share of the true class.", model.n_classes_ > 10
        yield _draw("Confusion matrix", caption, plot.confusion_matrix, *rows, large=large)


def _model_pictures(model: Any, train: TrainingSet, curves: list) -> Iterator[tuple]:
    """Show what the model learned from its training rows."""
    importances = partial(plot.importances, model, top=12)
    yield _draw("Importance", "How much each column's splits gained.", importances)
    is_plane = model.n_features_in_ == 2 and not model.schema_.special
    if is_plane and train.task == "classification" and train.X.drop_nulls().height:
        caption = "A row's area is its boosting weight."
        yield _draw("Boundary", caption, plot.decision_boundary, model, train.X, train.y)
    for curve in curves[:_MOST_CURVES]:
        caption = "What each value adds to the score."
        yield _draw("Curve", caption, plot.feature_curve, model, curve.position)


def _loss_by_round(model: Any, X: Any, y: Any, weight: Any, scores: Scores, ax: Any) -> None:
    if isinstance(scores, ClassScores):
        prices = scores.prices[model.classes_.searchsorted(y)]
        by_row = (prices * (each != y) for each in model.staged_predict(X))
    else:
        by_row = (scores.aim.of_rows(y, each) for each in model.staged_predict(X))
    losses = [np.average(each, weights=weight) for each in by_row]
    ax.plot(range(1, len(losses) + 1), losses)
    ax.axhline(scores.loss.theirs, **GUIDE)
    ax.locator_params("x", integer=True)
    ax.set(xlabel="rounds", ylabel=f"mean {scores.loss.name}")


def _actual_against_expected(scores: NumberScores, ax: Any) -> None:
    weight, *means = scores.by_prediction(10)
    middles, (unit, note) = (weight.cumsum() - weight / 2) / weight.sum(), drawable(np.array(means))
    ax.plot(middles, means[0] / unit, "o", label="actual")
    ax.plot(middles, means[1] / unit, ".-", label="expected", zorder=1)
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.set(xlabel="rows, from the lowest prediction up", ylabel=f"mean{note}", xlim=(0, 1))
    ax.legend()


def _precision_recall(scores: ClassScores, ax: Any) -> None:
    (truth, chance), weight = scores.against_rest(k := scores.rarest), scores.weight
    precision, recall, _ = metrics.precision_recall_curve(truth, chance, sample_weight=weight)
    ax.step(recall, [*precision[:-1], precision[-2]], where="post")  # the last is only a convention
    if (flagged := scores.predicted == k).any():
        ax.plot(*scores.confusion[k, k] / np.array([weight @ truth, weight @ flagged]), "C0o")
    ax.axhline(np.average(truth, weights=weight), **GUIDE)
    name, average = literal(scores.classes[k], 16), -np.diff(recall) @ precision[:-1]
    ax.set(xlabel=f"recall: share of {name} found", ylabel="precision", ylim=(0, 1.02))
    ax.set_title(f"{name}: average precision {average:.3f}", fontsize="medium")


def _draw(
    title: str, caption: str, function: Callable[..., Any], *arguments: Any, large: bool = False
) -> tuple[str, str, str, bool]:
    """Give a picture for the page. Its image is a data address, in which nothing can run."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((8.0, 7.5) if large else (4.6, 3.4), layout="constrained")
        function(*arguments, ax=(ax := figure.subplots()))
        legend: Any = ax.get_legend()
        if legend is not None:  # it is moved below, where it covers no curve
            labels = [text.get_text() for text in legend.get_texts()]
            legend.remove()
            across = max(1, min(len(labels), 64 // (max(map(len, labels)) + 6)))
            below: dict[str, Any] = {"loc": "outside lower center", "fontsize": "x-small"}
            box = figure.legend(legend.legend_handles, labels, ncols=across, **below)
            figure.set_figheight((figure.bbox.height + box.get_window_extent().height) / figure.dpi)
        unsigned = dict.fromkeys(["Date", "Creator"])
        figure.savefig(image := io.BytesIO(), format="svg", dpi=150, metadata=unsigned)
    address = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return title, caption, address, large
