"""Scores and a pool's team in words and tables, for the terminal and the report."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from rich.cells import cell_len, set_cell_size
from sklearn.metrics import roc_curve

from reweigh.cli.messages import counted, listed, quoted, say
from reweigh.cli.parsing.batch import spellings
from reweigh.cli.results.losses import PairedLoss
from reweigh.cli.results.scores import ClassScores, NumberScores, Scores
from reweigh.cli.terminal import output_width, show, show_table, showable

_LABEL_WIDTH = 24
_SHORT_LIST = 0.1  # of the rows
_COMPARED = {"average": "average restart", "best": "best restart", "boosted": "boosted"}
_LEAST_MISSED = 3  # fewer rows of a class may all be missed by chance
# The figures behind each loss's standing, in words that follow "On these rows, ".
_VERDICTS = {
    "error": "the model is right {scores.accuracy:.1%} of the time, and always answering {fixed} "
    "would be right {scores.baseline:.1%} of the time",
    "cost": "the model's mistakes cost {ours} a row. Always answering {fixed}, the cheapest fixed "
    "answer, would cost {theirs}",
    "RMSE": "the model misses by about {ours} (RMSE), and always answering {fixed} would miss by "
    "{theirs}",
    "deviance": "the model's mean deviance is {ours}, and that of always answering {fixed} would "
    "be {theirs}",
    "pinball loss": "the model's pinball loss for the quantile {scores.quantile:g} is {ours}, and "
    "that of always answering {fixed} would be {theirs}",
}


def score_line(scores: Scores) -> str:
    """Give the words that follow "Test" or "Training"."""
    loss, rows = scores.loss, counted(scores.rows, "row")
    judged = f"{loss.name}: {_amount(loss.ours)} on {rows} (baseline: {_amount(loss.theirs)})"
    if isinstance(scores, ClassScores):
        accuracy = f"accuracy: {scores.accuracy:.2%}"
        plain = f"{accuracy} on {rows} (baseline: {scores.baseline:.2%})"
        first = f"mean {judged}, {accuracy}" if scores.costs else plain
        return f"{first}, AUC: {_figure(scores.auc)}, log loss: {_figure(scores.log_loss)}"
    mae = f"MAE: {_amount(scores.losses['MAE'].ours)}"
    if scores.quantile:
        return f"{judged}, {mae}, at or below the prediction: {scores.share_below:.1%}"
    if loss.name == "deviance":
        return f"mean {judged}, RMSE: {_amount(scores.losses['RMSE'].ours)}, {mae}"
    errors = f"R2: {_figure(scores.r2)}, RMSE: {_amount(loss.ours)}, {mae}"
    return f"{errors} on {rows} (baseline RMSE: {_amount(loss.theirs)})"


def remarks(scores: Scores) -> Iterator[str]:
    """Give the lines that follow the last of the scores."""
    return _on_numbers(scores) if isinstance(scores, NumberScores) else _on_classes(scores)


def _on_numbers(scores: NumberScores) -> Iterator[str]:
    if scores.baseline.startswith("last"):
        yield f"The baseline repeats the {scores.baseline} of the training rows"
    if found := scores.interval:
        yield (
            f"Intervals of {100 * found['interval']:g}% cover {found['coverage']:.1%} of the "
            f"targets; their mean width is {_amount(found['interval_width'])}"
        )
    if scores.loss.name == "deviance":
        _, actual, expected, ratio = _actual_by_expected(**scores.totals(1)[0])
        yield f"Actual: {actual}, expected: {expected}, actual / expected: {ratio}"


def _actual_by_expected(weight: float, actual: float, expected: float) -> list[str]:
    return [*map(_amount, (weight, actual, expected)), f"{actual / expected:.3f}"]


def _on_classes(scores: ClassScores) -> Iterator[str]:
    """Say how well a rare class is found, what mistakes cost, and how classes are chosen."""
    if rare := scores.rare:
        yield (
            f"Rare class {quoted(rare['label'])} ({100 * rare['share']:.3g}% of the rows): "
            f"precision: {_figure(rare['precision'], '.2%')}, recall: {rare['recall']:.2%}, "
            f"average precision: {rare['average_precision']:.4f}"
        )
    if scores.costs:
        costs = [f"{_amount(cost)} if it is {quoted(name)}" for name, cost in scores.costs.items()]
        costs += ["otherwise 1"] * (len(costs) < len(scores.confusion))
        fixed = f"the baseline always answers {_fixed_answer(scores)}"
        yield f"Getting a row wrong costs {', '.join(costs)}; {fixed}"
        if len(scores.classes) > 2:
            yield "With over two classes, costs judge the answers but do not change them"
    if scores.threshold is not None:
        second = quoted(scores.classes[1])
        yield f"Threshold: {second} is predicted from a probability of {scores.threshold:.6g}"


def standing(scores: Any) -> str:
    """Give the loss's standing, unless only a shift of the mean makes the baseline look bad."""
    is_shifted = scores.loss.name == "RMSE" and 0 < scores.deviation <= scores.loss.ours
    return "no better" if is_shifted else scores.loss.standing


def _fixed_answer(scores: Scores) -> str:
    if isinstance(scores, ClassScores):
        return quoted(scores.classes[scores.fixed])
    if scores.baseline.startswith("last"):
        return f"with the {scores.baseline}"
    return f"the training rows' {scores.baseline}"


def verdict(scores: Scores) -> str:
    """Give the figures behind `standing`, in words that follow "On these rows, "."""
    ours, theirs, words = scores.loss.ours, scores.loss.theirs, _VERDICTS[scores.loss.name]
    fixed = _fixed_answer(scores)
    return words.format(scores=scores, fixed=fixed, ours=_amount(ours), theirs=_amount(theirs))


def ranking_line(scores: Scores) -> str | None:
    """Say how many of a rare class a short list would find, which accuracy does not tell."""
    if isinstance(scores, NumberScores) or not (rare := scores.rare) or rare["share"] > _SHORT_LIST:
        return None
    false, true, _ = roc_curve(*scores.against_rest(scores.rarest), sample_weight=scores.weight)
    found = np.interp(_SHORT_LIST, false + rare["share"] * (true - false), true)
    return (
        f"The {_SHORT_LIST:.0%} of rows that it finds likeliest to be {quoted(rare['label'])} "
        f"hold {found:.0%} of the rows that are."
    )


def warn_of_weakness(scores: Scores) -> None:
    """Say in words what the figures could hide."""
    loss, name = scores.loss, scores.loss.name.replace("error", "accuracy")
    # A threshold gives up accuracy on purpose.
    is_fair = name != "accuracy" or getattr(scores, "threshold", None) is None
    if standing(scores) != loss.standing:
        say("Warning: the model is no better than one fixed answer, the mean of these rows")
    elif loss.standing != "better" and loss.theirs and is_fair:
        baseline = f"the baseline, which always answers {_fixed_answer(scores)}"
        say(f"Warning: in {name} the model is {loss.standing} than {baseline}")
    if isinstance(scores, NumberScores):
        return
    counts = scores.tallies[: len(scores.classes), :, 0].sum(axis=1)
    missed = np.flatnonzero((counts >= _LEAST_MISSED) & ~scores.confusion.any(axis=0))
    if len(missed):
        say(
            f"Warning: the model never predicts {listed(scores.classes[k] for k in missed)}, and "
            f"so misses all {counts[missed].sum():,.0f} such rows; rank rows with predict "
            f"--proba, or fit with --class-weight balanced{' or --costs' * (not scores.costs)}"
        )


def print_scores(parts: dict[str, Scores]) -> None:
    """Print a line for each titled set of rows, then more on the last."""
    for title, scores in parts.items():
        print(f"{title} {score_line(scores)}")
    for line in remarks(scores):
        show(line)
    if isinstance(scores, ClassScores):
        _print_confusion(scores)
        compared = scores.comparison.items()
        if rows := [[_COMPARED[n], f"{s['accuracy']:.2%}", f"{s['auc']:.4f}"] for n, s in compared]:
            show_table([title, "accuracy", "AUC"], rows)
    elif scores.loss.name == "deviance":
        tenths = enumerate(scores.totals(10), 1)
        rows = [[str(at), *_actual_by_expected(**each)] for at, each in tenths]
        show_table(["by prediction", "weight", "actual", "expected", "ratio"], rows, "right")


def print_comparison(losses: list[PairedLoss], path: str, other_path: str) -> None:
    """Print two models' losses, and say what the first of them shows."""
    rows = []
    for loss in losses:
        low, high = loss.interval
        interval = "undefined" if np.isnan(low) else f"{low:+,.4g} to {high:+,.4g}"
        figures = _amount(loss.ours), _amount(loss.theirs), f"{loss.ours - loss.theirs:+,.4g}"
        rows.append([loss.name, *figures, interval])
    show_table(["", path, other_path, "difference", "95% interval"], rows, "right")
    low, high = losses[0].interval
    how = "better than" if high < 0 else "worse than" if low > 0 else "not clearly different from"
    show(f"In {losses[0].name}, {path} is {how} {other_path}")


def print_json(fields: dict[str, Any]) -> None:
    """Print one JSON object, in which a figure that is not finite becomes null."""
    print(json.dumps(json.loads(json.dumps(fields), parse_constant=lambda _: None)))


def _print_confusion(scores: ClassScores) -> None:
    """Print the confusion matrix; if it is too wide, each class's commonest mistake instead."""
    labels = [showable(label) for label in spellings(scores.classes) + scores.unseen]
    labels = [set_cell_size(label, min(cell_len(label), _LABEL_WIDTH)) for label in labels]
    predicted, digits = labels[: len(scores.classes)], len(_count(scores.confusion.max()))
    needed = sum(max(digits, cell_len(label)) + 2 for label in predicted) + 22
    fits = needed + max(16, *map(cell_len, labels)) < output_width(200)
    rows = []
    for at, (counts, share) in enumerate(zip(scores.confusion, scores.class_accuracy, strict=True)):
        wrong = np.where(np.arange(len(counts)) == at, 0, counts)
        mistake = f"{predicted[wrong.argmax()]} ({_count(wrong.max())})" if wrong.any() else ""
        accuracy = "" if share is None else f"{share:.2%}"
        cells = map(_count, counts) if fits else [mistake]
        rows.append([labels[at], *cells, _count(counts.sum()), accuracy])
    heads = ["true \\ predicted", *predicted] if fits else ["class", "most often taken for"]
    unit = "rows" if scores.total == scores.rows else "weight"
    show_table([*heads, unit, "accuracy"], rows, "right")


def _count(weight: Any) -> str:
    return f"{weight:.6g}" if isinstance(weight, float) else str(weight)


def _amount(value: float) -> str:
    return f"{value:,.6g}"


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
