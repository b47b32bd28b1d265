"""`reweigh fit`: split, fit, score, refit and save, for any kind of data."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, Protocol

import numpy as np

from reweigh.cli.dataset.saved_model import aimed_quantile, classes_of
from reweigh.cli.fit_options import FitOptions
from reweigh.cli.fitting.local_table import LocalTable
from reweigh.cli.fitting.sequence_folder import SequenceFolder
from reweigh.cli.messages import InputError, capture_messages, counted, say
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results.pool_members import show_team, team_as_json
from reweigh.cli.results.scores import Scores
from reweigh.cli.results.summary import print_scores, warn_of_weakness
from reweigh.cli.results.writing import check_output, naming
from reweigh.cli.terminal import computing
from reweigh.estimators.internal import learn_intervals
from reweigh.files import atomic_write
from reweigh.training.options import Options

_MAIN_PARAMETERS = [
    "algorithm",
    "learning_rate",
    "max_depth",
    "n_estimators",
    "n_restarts",
    "n_states",
]
_UNSHOWN = ["random_state", "text_features", "trim", "average_with"]


class FitData(Protocol):
    """What a class in `fitting` offers. Only it looks inside the sets of rows that it gives out."""

    rows: Any  # all of them
    n_rows: int  # on a cluster, known once they are scored
    unit: str  # what a message calls a row
    fields: dict[str, Any]  # what --json says of the data

    def split(self) -> tuple[Any, Any]:
        """Divide the rows into those for training and the holdout."""

    def sample(self, rows: Any) -> Any:
        """Give as many of some rows as this machine should hold."""

    def tune(self, rows: Any) -> Any:
        """Fit a booster whose settings cross-validation chooses, where the options leave them."""

    def fit(self, rows: Any, parameters: dict[str, Any], title: str) -> Any:
        """Fit a booster, and note in it how the data was read."""

    def score(self, model: Any, train: Any, held: Any) -> list[Scores]:
        """Score the training rows, and then the holdout or the --test file if there is one."""


def run(path: str, options: FitOptions, reading: ReadOptions) -> None:
    """Fit a model, score it, and write what the options ask for."""
    _check_paths(path, options)
    with capture_messages(silent=False) as notes, _open(path, reading, options) as data:
        train, held = data.split() if options.held_share else (data.rows, None)
        fitted = (
            data.tune(train) if options.tunes else data.fit(train, options.parameters, "Fitting")
        )
        options.apply_threshold(fitted)
        model = getattr(fitted, "best_estimator_", fitted)
        say(f"{'Chose and used' if options.tunes else 'Used'} {_settings(model)}")
        if options.class_weight:
            say(
                "With --class-weight, probabilities describe the reweighted classes, not the real "
                "ones; --costs moves the decision without that"
            )
        if (level := aimed_quantile(model)) is not None:
            model.notes_["quantile"] = float(np.quantile(data.sample(train).y, level))
        parts = data.score(model, train, held)
        parts = [replace(part, guess=parts[0].best_guess) for part in parts]
        scores = dict(zip(["Training", "Test" if held is None else "Holdout"], parts, strict=False))
        if not options.as_json:
            _print(model, scores, options)
        warn_of_weakness(parts[-1])
        refits = held is not None and options.output is not None
        saved = data.fit(data.rows, model.get_params(), "Refitting") if refits else model
        options.apply_threshold(saved)
        saved.notes_ = model.notes_ | saved.notes_
        if refits and classes_of(model) is None:
            unseen = data.sample(held)
            learn_intervals(saved, unseen.X, unseen.y, model.predict(unseen.X))
        saved.notes_["baseline"] = (reduce(add, parts) if refits else parts[0]).best_guess
        if options.report is not None:
            from reweigh.cli.results.report import render

            page = render(fitted, data, train, scores, notes)
    if options.output is not None:
        with naming(options.output):
            saved.save(options.output)
        refitted = f", refitted on all {counted(data.n_rows, data.unit)}," if refits else ""
        say(f"Saved the model{refitted} to {options.output}")
    if options.report is not None:
        with naming(options.report), atomic_write(options.report) as stream:
            stream.write(page)
        say(f"Wrote the report to {options.report}")
    if options.as_json:
        print(json.dumps(_as_json(model, data, scores)))


def _check_paths(path: str, options: FitOptions) -> None:
    """Refuse a mistyped or dangerous path before it costs a fit."""
    test, output, report = options.test, options.output, options.report
    if path == test == "-":
        raise InputError("standard input can be the data or the test file, not both")
    if output == "-":
        raise InputError("give -o the name of a file for the model")
    check_output(output, [path, test])
    if report and (report == "-" or os.path.realpath(report) == os.path.realpath(output or "")):
        raise InputError("give --report the name of a file of its own, such as report.html")
    check_output(report, [path, test], "--report")
    if test not in (None, "-") and options.scheduler is None:
        os.stat(test)


@contextmanager
def _open(path: str, reading: ReadOptions, options: FitOptions) -> Iterator[FitData]:
    if options.scheduler is None:
        with computing():
            yield (SequenceFolder if options.learner == "hmm" else LocalTable)(
                path, reading, options
            )
        return
    options.check_cluster(bool(reading.skip))
    from reweigh.cli.fitting.cluster import open_files

    with open_files(path, reading, options) as files:
        yield files


def _settings(model: Any) -> str:
    """List a booster's main parameters, and any other that is not at its default."""
    used, usual = model.get_params(), type(model)().get_params()
    if "max_depth" in used:  # which may be "auto"
        used["max_depth"] = (Options.of(used).tree or used)["max_depth"]
    shown = [name for name in used if name in _MAIN_PARAMETERS or used[name] != usual[name]]
    words = ", ".join(f"{name}={used[name]}" for name in shown if name not in _UNSHOWN)
    others = used.get("average_with")
    return f"{words}, averaged with {counted(len(others), 'other booster')}" if others else words


def _print(model: Any, scores: dict[str, Scores], options: FitOptions) -> None:
    stopped = options.learner != "hmm" and model.n_estimators_ < len(model.estimator_weights_)
    reason = f" (stopped: {model.stop_reason_})" if stopped else ""
    if model.stop_reason_ == "best_restart":
        reason = " (the best restart; --no-tuning keeps a team that is not clearly better)"
    print(f"Fitted {counted(model.n_estimators_, 'round')}{reason}")
    if options.learner == "pool":
        show_team(model)
    print_scores(scores)


def _as_json(model: Any, data: FitData, scores: dict[str, Scores]) -> dict[str, Any]:
    classes, (train, *tests) = classes_of(model), scores.values()
    fields = {
        "rows": data.n_rows,
        **data.fields,
        "classes": None if classes is None else classes.tolist(),
        "rounds": model.n_estimators_,
        "params": model.get_params(),
        "test": tests[0].as_json() if tests else None,
        "train": train.as_json(),
    }
    return fields | ({"team": team_as_json(model)} if hasattr(model, "team_") else {})
