"""`reweigh fit --scheduler`: the workers read the files, and only samples and scores come back.

The columns are judged once, on rows drawn from all the files, and each file is then read by that.
"""

import glob
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from reweigh.cli import messages
from reweigh.cli.dataset import training_set
from reweigh.cli.dataset.holdout import RowKeys, held_rows, random_for
from reweigh.cli.dataset.leaks import warn_of_leaks
from reweigh.cli.dataset.saved_model import with_notes
from reweigh.cli.dataset.targets import MAX_TARGET_CLASSES, class_numbers, usable_rows
from reweigh.cli.dataset.training_set import TrainingSet, choose_roles, index_columns
from reweigh.cli.messages import InputError, NoRows, counted, listed, quoted, say
from reweigh.cli.options import FitOptions
from reweigh.cli.parsing.batch import RowBatch, tidy
from reweigh.cli.parsing.numbers import to_numbers
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_reader
from reweigh.cli.reading.reader import Expected, Reader
from reweigh.cli.results.scores import Scores, score_file, score_rows
from reweigh.cli.results.series import warn_of_trend
from reweigh.cli.results.writing import check_output
from reweigh.cli.terminal import fit_with_progress
from reweigh.training.folds import hash_groups

try:
    import reweigh.dask as boosters
except ModuleNotFoundError as missing:
    raise InputError(missing) from None

from dask import delayed
from distributed import Client

from reweigh.dask.partitions import Partitions
from reweigh.dask.supervisor import compute

_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 5_000_000
_PASSED_OVER = "Passed over {}, which has no rows to use"
_shipped = partial(delayed, traverse=False)  # makes a value one node, which many tasks share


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
    """A table in many files. A set of rows is a list with a delayed `TrainingSet` for each."""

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
        self._tests, self._reading = tests, reading
        with open_reader(max(paths, key=os.path.getsize), reading) as first:
            expected = Expected(first.names, bool(first.header), first.decimal.mark == ",")
        form = _shipped(FileFormat(reading, expected, first.source, index_columns(first)))
        paths, data = self._survey(paths, first, form)
        self._holdout_start = np.inf
        if (times := data.times) is not None:
            latest = held_rows(data.y, data.task, options.held_share, 0, times=times)
            self._holdout_start = times.min(initial=np.inf, where=latest)
        classes = np.unique(data.y) if data.task == "classification" else data.y[:0]
        # A training set without rows, which has the columns' types and, as y, the classes.
        self._like = replace(data.filter(np.zeros(len(data.y), bool)), y=classes)
        like = _shipped(self._like)
        self._reads = [_task(read_file, path, form, like) for path in paths]
        self.rows, self.fields = [read[0] for read in self._reads], data.fields

    def split(self) -> tuple[list, list]:
        how = self._options.held_share, self._options.seed, self._holdout_start
        pairs = [delayed(split_rows)(rows, *how) for rows in self.rows]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def sample(self, rows: list) -> TrainingSet:
        drawn = [delayed(draw_rows)(each, self._sampled_share) for each in rows]
        parts = [part for part in compute(self._client, drawn)[0] if len(part.y)]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("y", "weight", "times", "groups", "exposures")
            if getattr(self._like, name) is not None
        }
        X = pl.concat([part.X for part in parts], how="vertical_relaxed")
        return replace(self._like, X=X, **joined)

    def fit(self, rows: list, parameters: dict[str, Any], title: str) -> Any:
        model = getattr(boosters, self._like.booster)(**parameters | self._like.parameters)
        model.client = self._client
        X, y = Partitions(each.X for each in rows), Partitions(each.y for each in rows)
        given = [name for name, each in self._like.fit_arguments.items() if each is not None]
        keys = {name: Partitions(each.fit_arguments[name] for each in rows) for name in given}
        try:
            fit_with_progress(model, X, y, title, self._pattern, **keys)
        except boosters.ClusterError:
            if self._options.output is not None and model.__sklearn_is_fitted__():
                path = f"{self._options.output}.partial"
                with_notes(model.to_local(), self._like.notes).save(path)
                say(f"Saved the {counted(model.n_estimators_, 'round')} so far to {path}")
            raise
        return with_notes(model.to_local(), self._like.notes)

    def score(self, model: Any, train: list, held: list | None) -> list[Scores]:
        sets = [train, held or self._tests]
        how = _shipped(model), _shipped(self._like.keys), self._reading
        jobs = [[_task(score_part, r, *how, len(rows)) for r in rows] for rows in sets]
        said, *found = compute(self._client, [read[1] for read in self._reads], *jobs)
        messages.say_some(line for each in said for line in each)
        totals = [sum(parts[1:], parts[0]) for parts in map(_results, found) if parts]
        if held and len(totals) < 2:
            raise InputError(
                f"{self._pattern}: too few rows or groups to hold any out; give --holdout 0"
            )
        self.n_rows = sum(scores.rows for scores in (totals if held else totals[:1]))
        return totals

    def _survey(self, paths: list[str], first: Reader, form: Any) -> tuple[list[str], TrainingSet]:
        """Give the files that have rows, and a sample of them all, whose columns are judged."""
        target, _, keys = choose_roles(first, self._options)
        pattern, sizes = self._pattern, list(map(os.path.getsize, paths))
        budget = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(first.names))
        shares = np.diff(np.ceil(budget * np.cumsum([0, *sizes]) / sum(sizes))).astype(int)
        how = form, target, [*filter(None, (keys.weight, keys.exposure))]
        draws = [_task(sample_file, *each, *how) for each in zip(paths, shares, strict=True)]
        found, counts, cells, lines = zip(*_results(*compute(self._client, draws)), strict=True)
        say(f"{pattern}: {counted(len(paths), 'file')}, {counted(sum(counts), 'row')}")
        self._sampled_share = budget / sum(counts)
        first.source = pattern if sum(counts) == sum(map(len, cells)) else f"a sample of {pattern}"
        try:
            joined = pl.concat(cells, how="diagonal_relaxed")
        except pl.exceptions.PolarsError as error:
            cause = f"the files' columns differ in type ({str(error).splitlines()[0]})"
            raise InputError(f"{first.source}: {cause}") from None
        sample = RowBatch(joined, pl.concat(lines), "in", first.options, first.decimal)
        data = training_set.training_set_of(first, self._options, sample=sample)
        warn_of_leaks(data)
        warn_of_trend(data)
        return list(found), data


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


@delayed
def _task(work: Callable[..., Any], file: Any, *arguments: Any) -> tuple[Any, list[str]]:
    """Give the result of some work on a file, and its messages, which the client shows."""
    with messages.capture_messages(silent=True) as lines:
        try:
            return work(file, *arguments), lines
        except NoRows as error:
            return error, [_PASSED_OVER.format(file)]


def _results(found: list[tuple[Any, list[str]]]) -> list[Any]:
    """Repeat the messages of some `_task`s, and give the results of the files that have rows."""
    if found and all(isinstance(result, NoRows) for result, _ in found):
        raise found[0][0]
    messages.say_some(line for _, said in found for line in said)
    return [result for result, _ in found if not isinstance(result, NoRows | None)]


@dataclass(frozen=True)
class FileFormat:
    """How to open each file, and the columns that all must have: those of the file `source`."""

    options: ReadOptions
    expected: Expected
    source: str
    indexes: list[str]  # columns that pandas saves in some files and not in others

    def read(self, path: str, numbers: Collection[str] = ()) -> RowBatch:
        """Read a file, and refuse it unless it has the same columns."""
        with open_reader(path, self.options, self.expected) as table:
            odd = set(table.names) ^ set(self.expected.names)
            if odd := odd.difference(self.indexes, index_columns(table)):
                cause = f"differs from {self.source} in the columns {listed(sorted(odd))}"
                if bool(table.header) != self.expected.header:
                    has = "a" if table.header else "no"
                    cause = f"has {has} header, unlike {self.source}; give every file the same"
                raise InputError(f"{path}: {cause}")
            return table.read(numbers)


def sample_file(
    path: str, size: int, form: FileFormat, target: str, weights: list[str]
) -> tuple[str, int, pl.DataFrame, pl.Series]:
    """Draw `size` rows, and a row for each label and each column that those might miss.

    Give the path, its number of rows, and the drawn rows with their places spelled out.
    """
    batch = form.read(path)
    n_rows = batch.cells.height
    keep = np.zeros(n_rows, bool)
    keep[random_for("survey").choice(n_rows, min(size, n_rows), replace=False)] = True
    if batch.raw(target).n_unique() <= 2 * MAX_TARGET_CLASSES:  # a class may have many spellings
        # Rows of weight 0 are left out, so a label's first row may not do.
        are_zero = [to_numbers(tidy(batch.raw(name)), ".") == 0 for name in weights]
        keep[pl.DataFrame([batch.raw(target), *are_zero]).to_struct().arg_unique()] = True
    for column in batch.cells:
        filled = batch.text(column.name) if column.dtype == pl.String else column
        keep[filled.is_not_null().arg_true()[:1]] = True
    batch = batch.filter(pl.Series(keep))
    return path, n_rows, batch.cells, f"{batch.place} " + batch.lines.cast(pl.String)


def read_file(path: str, form: FileFormat, like: TrainingSet) -> TrainingSet:
    """Read a file as the sample was read. `like` has the sample's columns, and its classes as y."""
    numbers = [name for name, (kind, *_) in like.forms.items() if kind == "number"]
    batch, target = form.read(path, numbers), like.notes.target or ""
    try:
        batch, y, weight = usable_rows(batch, target, like.task, like.keys, path)
    except NoRows:
        say(_PASSED_OVER.format(path))
        return replace(like, y=like.y[:0])
    if like.task == "classification":
        if (codes := class_numbers(y, like.y)).has_nulls():
            raise InputError(f"{path}: {quoted(target)} has over {MAX_TARGET_CLASSES:,} classes")
        y = like.y[codes.to_numpy()]
    X = pl.DataFrame([batch.read_as(name, *each) for name, each in like.forms.items()])
    lines = batch.lines.to_numpy()
    return replace(like, X=X, y=y, weight=weight, lines=lines, **like.keys.read(batch))


def split_rows(
    rows: TrainingSet, share: float, seed: int, start: float
) -> tuple[TrainingSet, TrainingSet]:
    """Hold out a file's rows from the time `start` on, or else a share of its groups or rows."""
    held = np.zeros(len(rows.y), bool)
    if rows.times is not None:
        held = rows.times >= start
    elif rows.groups is not None:  # by a hash, so that all the files agree
        held = hash_groups(rows.groups, seed) < share
    elif len(rows.y):
        with suppress(InputError):  # a tiny file is kept for training
            return rows.split(share, seed)
    return rows.filter(~held), rows.filter(held)


def draw_rows(rows: TrainingSet, share: float) -> TrainingSet:
    """Draw a share of the rows, and one of each class, for the search."""
    keep = random_for("search").random(len(rows.y)) < share
    if rows.task == "classification":
        keep[np.unique(rows.y, return_index=True)[1]] = True
    return rows.filter(keep)


def score_part(
    rows: TrainingSet | str, model: Any, keys: RowKeys, reading: ReadOptions, n_parts: int
) -> Scores | None:
    """Score a model on some rows, or a test file, and keep the result small enough to send."""
    if isinstance(rows, str):
        scores: Scores | None = score_file(model, rows, reading, keys)[0]
    else:
        scores = score_rows(model, rows.X, rows.y, rows.weight) if len(rows.y) else None
    return scores and scores.thinned(_SAMPLE_CELLS // n_parts)
