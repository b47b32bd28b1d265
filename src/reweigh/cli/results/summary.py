"""Scores and a pool's team in words and tables, for the terminal and the report."""

from typing import Any

import numpy as np
from rich.cells import cell_len, set_cell_size
from sklearn.metrics import roc_curve

from reweigh.cli.messages import counted, listed, quoted, say
from reweigh.cli.parsing.batch import spellings
from reweigh.cli.results.scores import ClassScores, NumberScores, Scores
from reweigh.cli.terminal import output_width, show, show_table, showable

_LABEL_WIDTH = 24
_SHORT_LIST = 0.1  # of the rows
_COMPARED = {"average": "average restart", "best": "best restart", "boosted": "boosted"}
_LEAST_MISSED = 3  # fewer rows of a class may all be missed by chance


def score_line(scores: Scores) -> str:
    """Give the words that follow "Test" or "Training"."""
    rows = counted(scores.rows, "row")
    if isinstance(scores, NumberScores) and (aimed := scores.quantile):
        return (
            f"pinball loss: {aimed.pinball_loss:,.6g} on {rows} (baseline: {aimed.baseline:,.6g}), "
            f"MAE: {scores.mae:,.6g}, at or below the prediction: {aimed.share_below:.1%}"
        )
    if isinstance(scores, NumberScores):
        errors = f"R2: {_figure(scores.r2)}, RMSE: {scores.rmse:,.6g}, MAE: {scores.mae:,.6g}"
        return f"{errors} on {rows} (baseline RMSE: {scores.baseline:,.6g})"
    return (
        f"accuracy: {scores.accuracy:.2%} on {rows} (baseline: {scores.baseline:.2%}), "
        f"AUC: {_figure(scores.auc)}, log loss: {_figure(scores.log_loss)}"
    )


def rare_class_line(scores: Scores) -> str | None:
    """Say how well a rare class is found, if there is one."""
    if isinstance(scores, NumberScores) or not (rare := scores.rare):
        return None
    return (
        f"Rare class {quoted(rare.label)} ({100 * rare.share:.3g}% of the rows): "
        f"precision: {_figure(rare.precision, '.2%')}, recall: {rare.recall:.2%}, "
        f"average precision: {rare.average_precision:.4f}"
    )


def standing(scores: Scores) -> str:
    """Say whether the model is "better", "not clearly better" or "no better" than the baseline."""
    if isinstance(scores, NumberScores) and (aimed := scores.quantile):
        gain, chance = aimed.baseline - aimed.pinball_loss, 0.01 * aimed.baseline
    elif isinstance(scores, NumberScores):
        gain, chance = scores.baseline - scores.rmse, 0.01 * scores.baseline
        if scores.r2 is not None and scores.r2 <= 0:  # the mean of these rows does as well
            return "no better"
    else:  # from the rows on which just one of the two is right, as in McNemar's test
        k, hits = scores.guessed, scores.confusion.diagonal()
        won, lost = hits.sum() - hits[k], scores.sizes[k] - hits[k]
        gain, chance = won - lost, 2 * (won + lost) ** 0.5
    return "better" if gain > chance else "not clearly better" if gain > 0 else "no better"


def verdict(scores: Scores) -> str:
    """Give the figures behind `standing`, in words that follow "On these rows, "."""
    if isinstance(scores, NumberScores) and (aimed := scores.quantile):
        return (
            f"{aimed.share_below:.1%} of the values are at or below the prediction, which aims at "
            f"{aimed.level:.1%}. Its pinball loss is {aimed.pinball_loss:,.6g}, and that of always "
            f"answering the training rows' quantile would be {aimed.baseline:,.6g}"
        )
    if isinstance(scores, NumberScores):
        return (
            f"the model misses by about {scores.rmse:,.6g} (RMSE), and always answering the "
            f"training mean would miss by {scores.baseline:,.6g}"
        )
    return (
        f"the model is right {scores.accuracy:.1%} of the time, and always answering "
        f"{quoted(scores.classes[scores.guessed])} would be right {scores.baseline:.1%} of the time"
    )


def ranking_line(scores: Scores) -> str | None:
    """Say how many of a rare class a short list would find, which accuracy does not tell."""
    if isinstance(scores, NumberScores) or not (rare := scores.rare) or rare.share > _SHORT_LIST:
        return None
    false, true, _ = roc_curve(*scores.against_rest(scores.rarest))
    found = np.interp(_SHORT_LIST, rare.share * true + (1 - rare.share) * false, true)
    return (
        f"The {_SHORT_LIST:.0%} of rows that it finds likeliest to be {quoted(rare.label)} "
        f"hold {found:.0%} of the rows that are."
    )


def warn_of_weakness(scores: Scores) -> None:
    """Say in words what the figures could hide."""
    how = standing(scores)
    if isinstance(scores, NumberScores):
        if scores.quantile:
            if how != "better" and scores.quantile.baseline:
                say(f"Warning: the model is {how} than the baseline, which is one fixed quantile")
        elif how == "no better" and scores.rmse < scores.baseline:
            say("Warning: the model is no better than one fixed answer, the mean of these rows")
        elif how != "better" and scores.baseline:
            say(f"Warning: the model is {how} than the baseline, which always answers the mean")
        return
    # A threshold gives up accuracy on purpose.
    if how != "better" and scores.baseline < 1 and scores.threshold is None:
        baseline = f"the baseline, which always answers {quoted(scores.classes[scores.guessed])}"
        say(f"Warning: in accuracy the model is {how} than {baseline}")
    missed = np.flatnonzero((scores.sizes >= _LEAST_MISSED) & ~scores.confusion.any(axis=0))
    if len(missed):
        say(
            f"Warning: the model never predicts {listed(scores.classes[k] for k in missed)}, and "
            f"so misses all {scores.sizes[missed].sum():,} such rows; rank rows with predict "
            "--proba, or fit with --class-weight balanced or --costs"
        )


def print_scores(parts: dict[str, Scores]) -> None:
    """Print a line for each titled set of rows, then more on the last."""
    for title, scores in parts.items():
        print(f"{title} {score_line(scores)}")
    if line := rare_class_line(scores):
        show(line)
    if isinstance(scores, ClassScores):
        if scores.threshold is not None:
            second = quoted(scores.classes[1])
            show(f"Threshold: {second} is predicted from a probability of {scores.threshold:.6g}")
        _print_confusion(scores)
        compared = scores.comparison.items()
        if rows := [[_COMPARED[n], f"{s['accuracy']:.2%}", f"{s['auc']:.4f}"] for n, s in compared]:
            show_table([title, "accuracy", "AUC"], rows)


def _print_confusion(scores: ClassScores) -> None:
    """Print the confusion matrix; if it is too wide, each class's commonest mistake instead."""
    labels = [showable(label) for label in spellings(scores.classes) + scores.unseen]
    labels = [set_cell_size(label, min(cell_len(label), _LABEL_WIDTH)) for label in labels]
    predicted, digits = labels[: len(scores.classes)], len(str(scores.confusion.max()))
    needed = sum(max(digits, cell_len(label)) + 2 for label in predicted) + 22
    fits = needed + max(16, *map(cell_len, labels)) < output_width(200)
    rows = []
    for at, (counts, share) in enumerate(zip(scores.confusion, scores.class_accuracy, strict=True)):
        wrong = np.where(np.arange(len(counts)) == at, 0, counts)
        mistake = f"{predicted[wrong.argmax()]} ({wrong.max()})" if wrong.any() else ""
        accuracy = "" if share is None else f"{share:.2%}"
        rows.append([labels[at], *(counts if fits else [mistake]), counts.sum(), accuracy])
    heads = ["true \\ predicted", *predicted] if fits else ["class", "most often taken for"]
    show_table([*heads, "rows", "accuracy"], rows, "right")


def _figure(value: float | None, style: str = ".4f") -> str:
    return "undefined" if value is None else format(value, style)


def show_team(model: Any, most: int = 10) -> None:
    """Print the first members in the order of choice."""
    head, *rows = team_table(model)
    show_table(head, rows[:most])
    if rest := model.team_[most:]:
        flipped, silent = sum(m.flipped for m in rest), sum(m.abstains > 0 for m in rest)
        show(
            f"and {len(rest):,} more ({flipped:,} flipped, {silent:,} abstaining), "
            f"which reweigh explain MODEL --top {len(rows)} lists"
        )


def team_table(model: Any) -> list[list[str]]:
    """Give the headings, and then a line for each round."""
    rows = (
        [str(at), str(m), f"{m.alpha:.4f}", f"{m.error:.4f}", _share(m.abstains)]
        for at, m in enumerate(model.team_, 1)
    )
    return [["round", "member", "alpha", "error", "abstains"], *rows]


def _share(share: float) -> str:
    return f"{100 * share:.3g}%" if share else "never"


def team_as_json(model: Any) -> list[dict[str, Any]]:
    """Give the fields that --json prints. JSON has no infinite thresholds, so those are text."""
    members = [member._asdict() for member in model.team_]
    for member in members:
        if member["threshold"] in (np.inf, -np.inf):
            member["threshold"] = str(member["threshold"])
    return members
