"""`reweigh evaluate`."""

from dataclasses import replace
from typing import Any

import numpy as np

from reweigh.cli.dataset import saved_model
from reweigh.cli.fitting.sequence_folder import score_folder
from reweigh.cli.messages import InputError, capture_messages, quoted, say_some
from reweigh.cli.options import EvaluateOptions
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results import summary
from reweigh.cli.results.scores import ClassScores, Scores, score_file
from reweigh.cli.terminal import computing
from reweigh.estimators.internal import amount_intervals


def run(model_path: str, path: str, options: EvaluateOptions, reading: ReadOptions) -> None:
    """Score a saved model, perhaps beside another, and print the result."""
    if (rival := options.against) is not None and path == "-":
        raise InputError("--against reads the rows twice; give it a file, not a stream")
    losses = []
    with computing():
        model = saved_model.load_model(model_path)
        if options.interval:
            saved_model.check_intervals(model, model_path, options.interval)
        if rival is not None:
            _check_alike(model, other := saved_model.load_model(rival), rival, options.target)
        with capture_messages(silent=False) as said:
            scores = _score(model, path, options, reading)
        if rival is not None:
            with capture_messages(silent=True) as more:
                theirs = _score(other, path, replace(options, interval=None), reading)
            say_some(f"For {rival}: {line}" for line in more if line not in said)
            if not np.array_equal(_pattern(scores), _pattern(theirs)):
                raise InputError(f"{rival}: reads other true values; give --target or --missing")
            losses = scores.against(theirs)
    if options.as_json:
        compared = {loss.name.lower().replace(" ", "_"): loss.as_json() for loss in losses}
        summary.print_json(scores.as_json() | ({"against": compared} if losses else {}))
    else:
        summary.print_scores({"Test": scores})
        if rival is not None:
            summary.print_comparison(losses, model_path, rival)
    summary.warn_of_weakness(scores)


def _score(model: Any, path: str, options: EvaluateOptions, reading: ReadOptions) -> Scores:
    saved_model.set_decision(model, options, saved_model.classes_of(model))
    if saved_model.takes_sequences(model):
        if options.target or options.weight:
            option = "--target" if options.target else "--weight"
            raise InputError(f"{option} is not for sequences, whose folder names their classes")
        return score_folder(model, path, reading)
    columns: dict[str, Any] = {"target": options.target, "weight": options.weight}
    scores, rows = score_file(model, path, reading, **columns, keeps_X=bool(options.interval))
    if not options.interval or isinstance(scores, ClassScores):
        return scores
    low, high = amount_intervals(model, rows.X, options.interval, rows.exposures)
    y, weight = rows.y, rows.weight
    if rows.exposures is not None:  # amounts are judged, as `predict` writes them
        y, weight = y * rows.exposures, weight / rows.exposures
    coverage, width = np.average([(low <= y) & (y <= high), high - low], 1, weight)
    found = {"interval": options.interval, "coverage": coverage, "interval_width": width}
    return replace(scores, interval=found)


def _check_alike(model: Any, other: Any, other_path: str, target: str | None) -> None:
    """Refuse to compare models that answer different questions."""
    ours, theirs = _kind(model), _kind(other)
    targets = [saved_model.notes_of(each).target for each in (model, other)]
    if ours == theirs and all(targets) and target is None:
        ours, theirs = map(quoted, targets)
    if ours != theirs:
        raise InputError(f"{other_path}: predicts {theirs}, but the first model predicts {ours}")


def _pattern(scores: Scores) -> np.ndarray:
    """Give the true values in a form that does not depend on how a model numbers its classes."""
    return np.diff(scores.truth) == 0 if isinstance(scores, ClassScores) else scores.truth


def _kind(model: Any) -> str:
    if saved_model.classes_of(model) is not None:
        return "classes of sequences" if saved_model.takes_sequences(model) else "classes"
    level = saved_model.aim_of(model).level
    kind = "numbers" if level in (0, 0.5) else f"the quantile {level:g}"
    exposure = saved_model.notes_of(model).exposure
    return f"{kind} for each unit of {quoted(exposure)}" if exposure else kind
