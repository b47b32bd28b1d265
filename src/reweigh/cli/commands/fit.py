"""`reweigh fit`: split, fit, score, refit and save, for any kind of data."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

import reweigh
from reweigh.cli.dataset.leaks import warn_of_leaks
from reweigh.cli.dataset.saved_model import classes_of, set_decision, with_notes
from reweigh.cli.dataset.training_set import TrainingSet, training_set_of
from reweigh.cli.fitting.sequence_folder import SequenceFolder
from reweigh.cli.messages import InputError, capture_messages, counted, say
from reweigh.cli.options import FitOptions
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_reader
from reweigh.cli.results import summary
from reweigh.cli.results.scores import Scored, Scores, fixed_answers, score_file, score_rows
from reweigh.cli.results.series import repeated_pasts, warn_of_trend
from reweigh.cli.results.writing import check_output, naming, open_output
from reweigh.cli.terminal import computing, explain_compiling, fit_with_progress, hurrying
from reweigh.estimators.internal import forget_intervals, learn_intervals
from reweigh.estimators.tuning.budget import Budget
from reweigh.explain.card_table import SETTINGS
from reweigh.training.options import Options

_MAIN_PARAMETERS = ["algorithm", "learning_rate", "max_depth", "n_estimators", "max_steps"]
_MAIN_PARAMETERS += ["n_restarts", "n_states"]  # of sequences
_UNSHOWN = ["random_state", "text_features", "trim", "average_with"]
_CARD_NUMBERS = ["above", "up_to", "points", *SETTINGS]


def run(path: str, options: FitOptions, reading: ReadOptions) -> None:
    """Fit a model, score it, and write what the options ask for."""
    _check_paths(path, options)
    budget = Budget(options.time_limit)
    with capture_messages(silent=False) as notes, _open(path, reading, options) as data:
        train, held = data.split() if options.held_share else (data.rows, None)
        refits = held is not None and options.output is not None
        if options.tunes:
            fitted = _search(data.sample(train), options, budget, 0.5 if refits else 0.9)
            if options.scheduler is not None:  # the search saw only a sample
                fitted = data.fit(train, fitted.best_estimator_.get_params(), "Fitting")
        else:
            fitted = data.fit(train, options.parameters, "Fitting")
        # The holdout may have a class that the training rows lack.
        classes = np.unique(data.sample(data.rows).y) if options.costs else None
        set_decision(fitted, options, classes)
        model = getattr(fitted, "best_estimator_", fitted)
        seen = data.sample(train)
        model.notes_ |= fixed_answers(model, seen.y, seen.weight)
        used = f"the card in {options.card_file}" if options.card_file else _settings(model)
        say(f"{'Chose and used' if options.tunes else 'Used'} {used}")
        if options.class_weight:
            say(
                "With --class-weight, probabilities describe the reweighted classes, not the real "
                "ones; --costs moves the decision without that"
            )
        parts = data.score(model, train, held)
        scores = dict(zip(["Training", "Test" if held is None else "Holdout"], parts, strict=False))
        if not options.as_json:
            _print(model, scores, options)
        summary.warn_of_weakness(parts[-1])
        saved = _refit(data, model, budget) if refits and not budget.is_hurried else model
        if refits and not (refits := saved is not model):
            say("There was no time to refit on the holdout too")
        if refits:
            seen = data.sample(data.rows)
            saved.notes_ |= fixed_answers(saved, seen.y, seen.weight)
            set_decision(saved, options, classes)
            if classes_of(model) is None:
                new = data.sample(held)
                learn_intervals(saved, model, new.X, new.y, new.weights, new.times, new.exposures)
        elif options.exposure:  # the search's folds took the exposures for counts of rows
            forget_intervals(saved)
        if options.report is not None:
            from reweigh.cli.results.report import render

            page = render(fitted, saved if refits else None, data, train, scores, notes)
    if options.output is not None:
        with naming(options.output):
            saved.save(options.output)
        refitted = f", refitted on all {counted(data.n_rows, data.unit)}," if refits else ""
        say(f"Saved the model{refitted} to {options.output}")
    if options.report is not None:
        with open_output(options.report) as stream:
            stream.write(page)
        say(f"Wrote the report to {options.report}")
    if options.as_json:
        summary.print_json(_as_json(model, data, scores))


def _check_paths(path: str, options: FitOptions) -> None:
    """Refuse a mistyped or dangerous path before it costs a fit."""
    test, output, report = options.test, options.output, options.report
    if path == test == "-":
        raise InputError("standard input can be the data or the test file, not both")
    if output == "-":
        raise InputError("give -o the name of a file for the model")
    check_output(output, [path, test, options.card_file])
    if report and (report == "-" or os.path.realpath(report) == os.path.realpath(output or "")):
        raise InputError("give --report the name of a file of its own, such as report.html")
    check_output(report, [path, test, options.card_file], "--report")
    if test not in (None, "-") and options.scheduler is None:
        os.stat(test)


@contextmanager
def _open(path: str, reading: ReadOptions, options: FitOptions) -> Iterator[Any]:
    if options.scheduler is None:
        kind = SequenceFolder if options.learner == "hmm" else LocalTable
        with computing():
            yield kind(path, reading, options)
        return
    options.check_cluster(bool(reading.skip))
    from reweigh.cli.fitting.cluster import open_files

    with explain_compiling(), open_files(path, reading, options) as files:
        yield files


class LocalTable:
    """A table in memory. The classes in `fitting` offer the same, with their own sets of rows."""

    unit = "row"  # what a message calls one

    def __init__(self, path: str, reading: ReadOptions, options: FitOptions) -> None:
        self._reading, self.options, self._is_pool = reading, options, options.learner == "pool"
        self._card = options.card_file and _read_card(options.card_file)
        with open_reader(path, reading) as table:
            self.rows = training_set_of(table, options, not (self._is_pool or options.fits_card))
        if not self._is_pool:
            warn_of_leaks(self.rows)
        warn_of_trend(self.rows)
        self.n_rows, self.fields = len(self.rows.y), self.rows.fields
        self.tested: Scored | None = None  # the rows of the holdout or the test file, for a report

    def split(self) -> tuple[TrainingSet, TrainingSet]:
        """Divide the rows into those for training and the holdout."""
        return self.rows.split(self.options.held_share, self.options.seed)

    def sample(self, rows: TrainingSet) -> TrainingSet:
        """Give as many of some rows as this machine should hold."""
        return rows

    def fit(self, rows: TrainingSet, parameters: dict[str, Any], title: str, **more: Any) -> Any:
        """Fit a booster, and note in it how the data was read."""
        kind = "PoolBoostClassifier" if self._is_pool else rows.booster
        if self.options.fits_card:
            kind, more = "ScorecardClassifier", more | {"card": self._card}
        model = getattr(reweigh, kind)(**parameters | rows.parameters)
        fit_with_progress(model, rows.X, rows.y, title, rows.source, **rows.fit_arguments, **more)
        return with_notes(model, rows.notes)

    def score(self, model: Any, train: TrainingSet, held: TrainingSet | None) -> list[Scores]:
        """Score the training rows, and then the holdout or the --test file if there is one."""
        scores = [score_rows(model, rows.X, rows.y, rows.weight) for rows in (train, held) if rows]
        if held:
            known = held.known_to(model)
            self.tested = Scored(known.X, known.y, known.weight, known.times, known.exposures)
        if (test := self.options.test) is not None:
            reading = replace(self._reading, skip=None, sheet=None)  # which are for the first file
            keeps_X = bool(self.options.report)
            found, self.tested = score_file(model, test, reading, train.keys, keeps_X=keeps_X)
            scores.append(found)
        if self.tested and self.tested.times is not None and train.task == "regression":
            scores[-1] = _beside_the_past(scores[-1], train, self.tested.times)
        return scores


def _read_card(path: str) -> dict[str, Any]:
    """Give the columns of a card that `explain` wrote, for `ScorecardClassifier.fit` to check."""
    with open_reader(path, ReadOptions(header=True, comments=False, keep_totals=True)) as table:
        rows = table.read()
    numbers = [name for name in table.names if name.lower() in _CARD_NUMBERS]
    return {
        n: rows.numbers(n, "and try again") if n in numbers else rows.raw(n) for n in table.names
    }


def _beside_the_past(scores: Any, train: TrainingSet, times: np.ndarray) -> Scores:
    """Take the best repetition of a series' past for the baseline, if the loss can judge one."""
    rivals = [scores.beside(*each) for each in repeated_pasts(train, times)]
    rivals = [each for each in rivals if each.loss.name == scores.loss.name]
    return min(rivals, key=lambda each: each.loss.theirs, default=scores)


def _search(rows: TrainingSet, options: FitOptions, budget: Budget, share: float) -> Any:
    """Fit a CV estimator in a share of the time left. Its folds keep to times or groups."""
    how = "" if rows.groups is None else " over whole groups"
    how = how if rows.times is None else " in time order"
    say(f"Choosing the settings by cross-validation{how}; --no-tuning skips this")
    given = options.parameters
    given = {"max_estimators" if name == "n_estimators" else name: given[name] for name in given}
    model = getattr(reweigh, f"{rows.booster}CV")(**given, **rows.parameters, time_limit=budget)
    budget.seconds = budget.spent + share * budget.left
    with hurrying(budget):
        fit_with_progress(model, rows.X, rows.y, "Searching", rows.source, **rows.fit_arguments)
    budget.seconds = options.time_limit or math.inf
    return with_notes(model, rows.notes)


def _refit(data: Any, model: Any, budget: Budget) -> Any:
    """Fit a model again, on all the rows. If the time runs out, give it back as it was."""
    if not (isinstance(data, LocalTable) and data.options.tunes):
        return data.fit(data.rows, model.get_params(), "Refitting")

    def is_late(*_: object) -> bool:
        return budget.is_hurried or budget.left < 0

    with hurrying(budget):
        refitted = data.fit(data.rows, model.get_params(), "Refitting", callback=is_late)
    return model if refitted.stop_reason_ == "callback" else refitted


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
    if options.fits_card:
        curves = model.scorecard().curves
        n_steps = sum(len([*curve.steps(0)]) for curve in curves)
        print(f"The card has {counted(len(curves), 'column')} and {counted(n_steps, 'step')}")
        return summary.print_scores(scores)
    stopped = options.learner != "hmm" and model.n_estimators_ < len(model.estimator_weights_)
    reason = f" (stopped: {model.stop_reason_})" if stopped else ""
    print(f"Fitted {counted(model.n_estimators_, 'round')}{reason}")
    if options.learner == "pool":
        summary.show_team(model)
    summary.print_scores(scores)


def _as_json(model: Any, data: Any, scores: dict[str, Scores]) -> dict[str, Any]:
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
    return fields | ({"team": summary.team_as_json(model)} if hasattr(model, "team_") else {})
