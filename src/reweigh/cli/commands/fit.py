"""`reweigh fit`."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

import reweigh
from reweigh.cli.dataset.holdout import held_rows
from reweigh.cli.dataset.training_set import ColumnChoice, TrainingSet, read_training_set
from reweigh.cli.messages import InputError, counted, say
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results.evaluating import score_file, score_rows
from reweigh.cli.results.pool_members import team_as_json
from reweigh.cli.results.scores import print_json
from reweigh.cli.results.summary import as_fields, print_result, save_model, with_titles
from reweigh.cli.results.writing import check_output
from reweigh.cli.settings import LearnerName, check_settings, implied_task
from reweigh.cli.terminal import explain_compiling, fit_with_progress, stop_at_once
from reweigh.files import atomic_write

if TYPE_CHECKING:
    from reweigh.cli.dataset.saved_model import Booster

HOLDOUT = 0.25


def run(
    path: str,
    reading: ReadOptions,
    choice: ColumnChoice,
    settings: dict[str, Any],
    *,
    learner: LearnerName = "tree",
    test: str | None = None,
    holdout: float | None = None,
    output: str | None = None,
    report: str | None = None,
    as_json: bool = False,
    scheduler: str | None = None,
) -> None:
    """Fit a model with the given `settings`, score it, and save it if asked."""
    if test is not None and holdout is not None:
        raise InputError("give --test or --holdout, not both")
    if path == test == "-":
        raise InputError("standard input can be the data or the test file, not both")
    if output == "-":
        raise InputError("give -o the name of a file for the model")
    share = 0 if test is not None else HOLDOUT if holdout is None else holdout
    if scheduler is not None:
        from reweigh.cli.fitting import cluster

        given = scheduler, path, reading, choice, settings
        return cluster.run(*given, test=test, share=share, output=output, as_json=as_json)
    if output is not None:
        check_output(output, [path, test])
    if report is not None:
        if report == "-" or (output and os.path.realpath(report) == os.path.realpath(output)):
            raise InputError("give --report the name of a file of its own, such as report.html")
        check_output(report, [path, test], "--report")
    if test not in (None, "-"):
        os.stat(test)  # a mistyped name should not cost a fit
    if learner == "hmm":
        from reweigh.cli.fitting.sequence_folder import fit

        return fit(path, reading, settings, test=test, share=share, output=output, as_json=as_json)
    if os.path.isdir(path):
        raise InputError(f"{path}: is a folder; give a table, or --learner hmm for sequences")
    with stop_at_once():
        task = "classification" if learner == "pool" else choice.task or implied_task(settings)
        data = read_training_set(path, reading, replace(choice, task=task), learner == "pool")
        check_settings(settings, data.task)
        with explain_compiling():
            train, held = _split(data, share, settings["random_state"])
            fitted = _fit(train, learner, settings, "Fitting")
            model: Any = getattr(fitted, "best_estimator_", fitted)
            scores = {"train": score_rows(model, train.X, train.y)}
            tested = [(held.X, held.y)] if held else []
            if test is not None:
                # Lines and sheets are those of the first file.
                options = replace(reading, skip=None, sheet=None)
                scores["test"] = score_file(model, test, options, into=tested if report else None)
            elif held:
                scores["test"] = score_rows(model, held.X, held.y)
            titled = with_titles(scores, is_holdout=bool(held))
            if not as_json:
                print_result(model, titled)
            if report is not None:
                from reweigh.cli.results.report import render

                page = render(fitted, data, train, tested[0] if tested else None, titled)
            saved = (
                _fit(data, learner, model.get_params(), "Refitting") if held and output else model
            )
    if output is not None:
        save_model(saved, output, counted(len(data.y), "row") if held else None)
    if report is not None:
        with atomic_write(report) as stream:
            stream.write(page)
        say(f"Wrote the report to {report}")
    if as_json:
        team = {"team": team_as_json(model)} if learner == "pool" else {}
        print_json(as_fields(model, data, scores) | team)


def _split(data: TrainingSet, share: float, seed: int) -> tuple[TrainingSet, TrainingSet | None]:
    """Hold out a share of the rows, or of each class."""
    if not share:
        return data, None
    strata = data.y if data.task == "classification" else np.zeros(len(data.y))
    held = held_rows(strata, share, seed, data.source)
    train, test = (
        replace(data, X=data.X.filter(m), y=data.y[m], lines=data.lines[m]) for m in (~held, held)
    )
    return train, test


def _fit(
    data: TrainingSet, learner: LearnerName, settings: dict[str, Any], title: str
) -> "Booster":
    """Fit a booster. Without a number of rounds, choose that and whatever else is left open."""
    tunes = learner == "tree" and "n_estimators" not in settings
    kind = "Regressor" if data.task == "regression" else "Classifier"
    family = "PoolBoost" if learner == "pool" else "AdaBoost"
    booster = getattr(reweigh, f"{family}{kind}{'CV' if tunes else ''}")
    if tunes:
        say("Choosing the settings by cross-validation; --rounds N skips this")
    model = fit_with_progress(booster(**settings), data.X, data.y, title, data.source)
    if tunes:
        chosen = {name: value for name, value in model.best_params_.items() if name not in settings}
        say(f"Chose {', '.join(f'{name}={value}' for name, value in chosen.items())}")
    model.notes_["table"] = msgspec.to_builtins(data.notes)
    return model
