"""`reweigh fit --scheduler`: the workers read the files, and only samples and scores come back."""

import glob
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from reweigh.cli.dataset.holdout import held_rows
from reweigh.cli.dataset.leaks import warn_of_leaks
from reweigh.cli.dataset.saved_model import with_notes
from reweigh.cli.dataset.training_set import (
    TrainingSet,
    choose_target,
    index_columns,
    training_set_of,
)
from reweigh.cli.fit_options import FitOptions
from reweigh.cli.fitting import cluster_tasks as tasks
from reweigh.cli.fitting.tuning import search
from reweigh.cli.messages import InputError, counted, say, say_some
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_table
from reweigh.cli.reading.reader import Expected
from reweigh.cli.results.scores import Scores
from reweigh.cli.results.writing import check_output
from reweigh.cli.terminal import explain_compiling, fit_with_progress

try:
    import reweigh.dask as boosters
except ModuleNotFoundError as missing:
    raise InputError(missing) from None

from dask import delayed
from distributed import Client

from reweigh.dask.partitions import Partitions
from reweigh.dask.supervisor import compute

_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 5_000_000


@contextmanager
def open_files(pattern: str, reading: ReadOptions, options: FitOptions) -> Iterator["ClusterFiles"]:
    """Connect to the cluster, and tell its failures in one line."""
    paths, tests = _find(pattern), _find(options.test) if options.test else []
    check_output(options.output, paths + tests)
    try:
        client = Client(address := options.scheduler)
    except (OSError, ValueError, TypeError) as error:  # the last is for TLS without certificates
        raise InputError(f"cannot reach a Dask scheduler at {address} ({error})") from None
    try:
        with client:
            yield ClusterFiles(client, pattern, paths, tests, reading, options)
    except boosters.ClusterError as error:
        raise InputError(error) from None
    except FileNotFoundError as error:
        raise InputError(f"{error.filename}: every worker must find it at this path") from None


class ClusterFiles:
    """`FitData` in many files. A set of rows is a list with a delayed `TrainingSet` for each."""

    unit, n_rows = "row", 0

    def __init__(
        self,
        client: Client,
        pattern: str,
        paths: list[str],
        tests: list[str],
        reading: ReadOptions,
        options: FitOptions,
    ) -> None:
        self._client, self._pattern, self._options = client, pattern, options
        paths, form, self._like = self._survey(paths, reading)
        options.check_task(self._like.task)
        options.threshold_settings(self._like.y)  # refuses before the fit
        shared = [delayed(each, traverse=False) for each in (form, self._like)]
        reads = [_task(tasks.read_file, path, *shared) for path in paths]
        self.rows, self.fields = [read[0] for read in reads], self._like.fields
        self._read_messages = [read[1] for read in reads]
        self._tests, self._reading = tests, reading

    def split(self) -> tuple[list, list]:
        how = self._options.held_share, self._options.seed, self._holdout_start
        pairs = [delayed(tasks.split_rows)(rows, *how) for rows in self.rows]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def sample(self, rows: list) -> TrainingSet:
        drawn = [delayed(tasks.draw_rows)(each, self._sampled_share) for each in rows]
        parts = [part for part in compute(self._client, drawn)[0] if len(part.y)]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("y", "times", "groups")
            if getattr(self._like, name) is not None
        }
        X = pl.concat([part.X for part in parts], how="vertical_relaxed")
        return replace(self._like, X=X, **joined)

    def tune(self, rows: list) -> Any:
        """Search here on a sample of the training rows, and fit the choice on the cluster."""
        with explain_compiling():
            tuned = search(self.sample(rows), self._options.parameters)
        return self.fit(rows, tuned.best_estimator_.get_params(), "Fitting")

    def fit(self, rows: list, parameters: dict[str, Any], title: str) -> Any:
        kind = "Regressor" if self._like.task == "regression" else "Classifier"
        model = getattr(boosters, f"AdaBoost{kind}")(**parameters | self._like.parameters)
        model.client = self._client
        X, y = Partitions([each.X for each in rows]), Partitions([each.y for each in rows])
        given = [name for name, each in self._like.fold_keys.items() if each is not None]
        keys = {name: Partitions([each.fold_keys[name] for each in rows]) for name in given}
        try:
            fit_with_progress(model, X, y, title, self._pattern, **keys)
        except boosters.ClusterError:
            if self._options.output is not None and model.__sklearn_is_fitted__():
                self._noted(model.to_local()).save(path := f"{self._options.output}.partial")
                say(f"Saved the {counted(model.n_estimators_, 'round')} so far to {path}")
            raise
        return self._noted(model.to_local())

    def score(self, model: Any, train: list, held: list | None) -> list[Scores]:
        shipped = delayed(model, traverse=False)
        sets = [train, held or self._tests]
        work = partial(_task, tasks.score_part, shipped)
        jobs = [[work(r, self._reading, _SAMPLE_CELLS // len(rows)) for r in rows] for rows in sets]
        messages, *found = compute(self._client, self._read_messages, *jobs)
        say_some(line for each in messages for line in each)
        totals = [sum(parts[1:], parts[0]) for parts in map(_results, found) if parts]
        if held and len(totals) < 2:
            raise InputError(
                f"{self._pattern}: too few rows or groups to hold any out; give --holdout 0"
            )
        seen = totals if held else totals[:1]
        self.n_rows = sum(scores.rows for scores in seen)
        if self._like.task == "regression":  # the sample may have missed the target's ends
            ends = min(scores.low for scores in seen), max(scores.high for scores in seen)
            self._like.notes.target_range = ends
            self._noted(model)
        return totals

    def _noted(self, model: Any) -> Any:
        return with_notes(model, self._like.notes)

    def _survey(
        self, paths: list[str], reading: ReadOptions
    ) -> tuple[list[str], tasks.FileFormat, TrainingSet]:
        """Judge the columns on a sample.

        Give the files that have rows, how to open them, and a training set without rows that has
        the columns' types and, as y, the classes.
        """
        pattern, sizes = self._pattern, list(map(os.path.getsize, paths))
        with open_table(paths[np.argmax(sizes)], reading) as first:
            target, _ = choose_target(first, self._options)
        expected = Expected(first.names, bool(first.header), first.decimal.mark == ",")
        form = tasks.FileFormat(reading, expected, first.source, index_columns(first))
        budget = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(first.names))
        shares = np.diff(np.ceil(budget * np.cumsum([0, *sizes]) / sum(sizes))).astype(int)
        draw = partial(_task, tasks.sample_file, delayed(form, traverse=False), target)
        samples = _results(*compute(self._client, list(map(draw, paths, shares))))
        n_rows = sum(sample.n_rows for sample in samples)
        say(f"{pattern}: {counted(len(paths), 'file')}, {counted(n_rows, 'row')}")
        is_whole = n_rows == sum(sample.cells.height for sample in samples)
        table = tasks.SampleReader(
            first, samples, pattern if is_whole else f"a sample of {pattern}"
        )
        data = training_set_of(table, self._options, self._options.given_task)
        warn_of_leaks(data)
        self._sampled_share, share = budget / n_rows, self._options.held_share
        self._holdout_start = np.inf
        if (times := data.times) is not None:
            latest = held_rows(data.y, data.task, share, 0, times=times)
            self._holdout_start = times.min(initial=np.inf, where=latest)
        classes = np.unique(data.y) if data.task == "classification" else data.y[:0]
        like = replace(data.filter(np.zeros(len(data.y), bool)), y=classes)
        return [sample.path for sample in samples], form, like


def _find(pattern: str) -> list[str]:
    """List the files that a name or a pattern stands for, as any worker can find them."""
    if pattern == "-":
        raise InputError("the workers cannot read standard input; give --scheduler files")
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "*.parquet")
        raise InputError(f"{pattern}: is a folder; give a pattern in quotes, such as '{example}'")
    found = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    if not (paths := sorted(os.path.abspath(path) for path in found if os.path.isfile(path))):
        raise InputError(f"{pattern}: matches no file")
    return paths


def _task(work: Callable[..., Any], *arguments: Any) -> Any:
    return delayed(tasks.with_messages)(work, *arguments)


def _results(found: list[tuple[Any, list[str]]]) -> list[Any]:
    """Repeat the messages of some `_task`s, and give their results that are not None."""
    say_some(line for _, messages in found for line in messages)
    return [result for result, _ in found if result is not None]
