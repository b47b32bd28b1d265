"""`reweigh fit --scheduler`: the workers read the files, and only samples and scores come back.

The columns are judged once, on rows drawn from all the files, and each file is then read by that.
"""

import glob
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reweigh.cli import messages
from reweigh.cli.dataset import training_set
from reweigh.cli.dataset.holdout import RowKeys, held_rows, random_for
from reweigh.cli.dataset.leaks import warn_of_leaks
from reweigh.cli.dataset.saved_model import with_notes
from reweigh.cli.dataset.targets import MAX_TARGET_CLASSES, class_numbers, usable_rows
from reweigh.cli.dataset.training_set import TrainingSet, index_columns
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
from reweigh.model.schema import UTC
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
        paths, form, self._like = self._survey(paths, reading)
        shared = [delayed(each, traverse=False) for each in (form, self._like)]
        reads = [_task(read_file, path, *shared) for path in paths]
        self.rows, self.fields = [read[0] for read in reads], self._like.fields
        self._read_messages = [read[1] for read in reads]
        self._tests, self._reading = tests, reading

    def split(self) -> tuple[list, list]:
        how = self._options.held_share, self._options.seed, self._holdout_start
        pairs = [delayed(split_rows)(rows, *how) for rows in self.rows]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def sample(self, rows: list) -> TrainingSet:
        drawn = [delayed(draw_rows)(each, self._sampled_share) for each in rows]
        parts = [part for part in compute(self._client, drawn)[0] if len(part.y)]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("y", "weight", "times", "groups")
            if getattr(self._like, name) is not None
        }
        X = pl.concat([part.X for part in parts], how="vertical_relaxed")
        return replace(self._like, X=X, **joined)

    def fit(self, rows: list, parameters: dict[str, Any], title: str) -> Any:
        model = getattr(boosters, self._like.booster)(**parameters | self._like.parameters)
        model.client = self._client
        X, y = Partitions([each.X for each in rows]), Partitions([each.y for each in rows])
        given = [name for name, each in self._like.fit_arguments.items() if each is not None]
        keys = {name: Partitions([each.fit_arguments[name] for each in rows]) for name in given}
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
        shipped = delayed(model, traverse=False)
        sets = [train, held or self._tests]
        how = shipped, delayed(self._like.keys, traverse=False), self._reading
        jobs = [[_task(score_part, r, *how, len(rows)) for r in rows] for rows in sets]
        said, *found = compute(self._client, self._read_messages, *jobs)
        messages.say_some(line for each in said for line in each)
        totals = [sum(parts[1:], parts[0]) for parts in map(_results, found) if parts]
        if held and len(totals) < 2:
            raise InputError(
                f"{self._pattern}: too few rows or groups to hold any out; give --holdout 0"
            )
        self.n_rows = sum(scores.rows for scores in (totals if held else totals[:1]))
        return totals

    def _survey(
        self, paths: list[str], reading: ReadOptions
    ) -> tuple[list[str], "FileFormat", TrainingSet]:
        """Judge the columns on a sample.

        Give the files that have rows, how to open them, and a training set without rows that has
        the columns' types and, as y, the classes.
        """
        pattern, sizes = self._pattern, list(map(os.path.getsize, paths))
        with open_reader(paths[np.argmax(sizes)], reading) as first:
            target, _, keys = training_set.choose_roles(first, self._options)
        expected = Expected(first.names, bool(first.header), first.decimal.mark == ",")
        form = FileFormat(reading, expected, first.source, index_columns(first))
        budget = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(first.names))
        shares = np.diff(np.ceil(budget * np.cumsum([0, *sizes]) / sum(sizes))).astype(int)
        how = delayed(form, traverse=False), target, [*filter(None, (keys.weight, keys.exposure))]
        draws = [_task(sample_file, *each, *how) for each in zip(paths, shares, strict=True)]
        samples = _results(*compute(self._client, draws))
        n_rows = sum(sample.n_rows for sample in samples)
        say(f"{pattern}: {counted(len(paths), 'file')}, {counted(n_rows, 'row')}")
        is_whole = n_rows == sum(sample.cells.height for sample in samples)
        source = pattern if is_whole else f"a sample of {pattern}"
        data = training_set.training_set_of(SampleReader(first, samples, source), self._options)
        warn_of_leaks(data)
        warn_of_trend(data)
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

    @contextmanager
    def open(self, path: str) -> Iterator[Reader]:
        """Open a file, and refuse it unless it has the same columns."""
        with open_reader(path, self.options, self.expected) as table:
            odd = set(table.names) ^ set(self.expected.names)
            if odd := odd.difference(self.indexes, index_columns(table)):
                cause = f"differs from {self.source} in the columns {listed(sorted(odd))}"
                if bool(table.header) != self.expected.header:
                    has = "a" if table.header else "no"
                    cause = f"has {has} header, unlike {self.source}; give every file the same"
                raise InputError(f"{path}: {cause}")
            yield table


class FileSample(NamedTuple):
    """Some rows of a file, with their places spelled out, and how many rows the file has."""

    path: str
    cells: pl.DataFrame
    lines: pl.Series
    n_rows: int


class SampleReader(Reader):
    """Rows from many files, with the header of one."""

    def __init__(self, first: Reader, samples: list[FileSample], source: str) -> None:
        self._first, self._samples = first, samples
        super().__init__(None, source, first.options, Expected())

    def _open(self) -> None:
        self._name_columns(self._first.header, len(self._first.names))
        self.head, self.decimal, self.place = self._first.head, self._first.decimal, "in"

    def batches(self, numbers: Collection[str]) -> Iterator[RowBatch]:
        try:
            cells = pl.concat([sample.cells for sample in self._samples], how="diagonal_relaxed")
        except pl.exceptions.PolarsError as error:
            cause = f"the files' columns differ in type ({str(error).splitlines()[0]})"
            raise InputError(f"{self.source}: {cause}") from None
        lines = pl.concat([sample.lines for sample in self._samples])
        yield RowBatch(cells, lines, self.place, self.options, self.decimal)


def sample_file(
    path: str, size: int, form: FileFormat, target: str, weights: list[str]
) -> FileSample:
    """Draw `size` rows, and a row for each label and each column that those might miss."""
    with form.open(path) as table:
        batch = table.read()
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
    lines = f"{batch.place} " + batch.lines.cast(pl.String)
    return FileSample(path, batch.cells, lines, n_rows)


def read_file(path: str, form: FileFormat, like: TrainingSet) -> TrainingSet:
    """Read a file as the sample was read. `like` has the sample's columns, and its classes as y."""
    target, orders = like.notes.target or "", like.notes.date_orders
    kinds = {pl.String: "category", pl.Datetime: "date"}
    contents = {column.name: kinds.get(type(column.dtype), "number") for column in like.X}
    contents |= dict.fromkeys(like.texts, "text")
    with form.open(path) as table:
        batch = table.read([name for name in contents if contents[name] == "number"])
    try:
        batch, y, weight = usable_rows(batch, target, like.task, like.keys, path)
    except NoRows:
        say(_PASSED_OVER.format(path))
        return replace(like, y=like.y[:0])
    if like.task == "classification":
        if (codes := class_numbers(y, like.y)).has_nulls():
            raise InputError(f"{path}: {quoted(target)} has over {MAX_TARGET_CLASSES:,} classes")
        y = like.y[codes.to_numpy()]
    clocks = {column.name: UTC for column in like.X if getattr(column.dtype, "time_zone", None)}
    X = pl.DataFrame(
        [batch.read_as(k, name, orders.get(name), clocks.get(name)) for name, k in contents.items()]
    )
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
