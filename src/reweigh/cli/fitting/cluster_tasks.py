"""A table that lies in many files: what a worker does with one of them.

The columns are judged once, on rows drawn from all the files, and each file is then read by that.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reweigh.cli.dataset.classes import class_numbers, labelled_rows
from reweigh.cli.dataset.task import measured_rows
from reweigh.cli.dataset.training_set import TrainingSet, index_columns
from reweigh.cli.messages import (
    MAX_TARGET_CLASSES,
    InputError,
    capture_messages,
    listed,
    quoted,
    say,
)
from reweigh.cli.parsing.batch import Batch
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_table
from reweigh.cli.reading.reader import Expected, Reader
from reweigh.cli.results.evaluating import score_file, score_rows
from reweigh.cli.results.scores import ClassScores, Scores
from reweigh.model.schema import UTC


@dataclass(frozen=True)
class FileFormat:
    """How to open each file, and the columns that all must have: those of the file `source`."""

    options: ReadOptions
    expected: Expected
    source: str
    indexes: list[str]  # which pandas saves with some parts of a table and not with others

    @contextmanager
    def open(self, path: str) -> Iterator[Reader]:
        """Open a file, and refuse it unless it has the same columns."""
        with open_table(path, self.options, self.expected) as table:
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
        super().__init__(source, first.options)
        self.header, self.names, self.head = first.header, first.names, first.head
        self.decimal, self.place, self._samples = first.decimal, "in", samples
        self.n_rows = sum(sample.n_rows for sample in samples)

    def batches(self, numbers: Collection[str]) -> Iterator[Batch]:
        try:
            cells = pl.concat([sample.cells for sample in self._samples], how="diagonal_relaxed")
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{self.source}: the files' columns differ in type ({cause})"
            ) from None
        lines = pl.concat([sample.lines for sample in self._samples])
        yield Batch(cells, lines, self.place, self.options, self.decimal)


def with_messages(work: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    """Give a function's result and its messages, which the client shows to the user."""
    with capture_messages(silent=True) as lines:
        return work(*arguments), lines


def sample_file(form: FileFormat, target: str, path: str, size: int) -> FileSample | None:
    """Draw `size` rows, and a row for each label and each column that those might miss."""
    try:
        with form.open(path) as table:
            batch = table.read()
    except InputError as error:
        if str(error).startswith(f"{path}: no rows of data"):
            say(f"Passed over {path}, which has no rows")
            return None
        raise
    n_rows, labels = batch.cells.height, batch.raw(target).arg_unique()
    keep = np.zeros(n_rows, bool)
    keep[np.random.default_rng(0).choice(n_rows, min(size, n_rows), replace=False)] = True
    keep[labels if len(labels) <= 2 * MAX_TARGET_CLASSES else []] = (
        True  # some are spellings of others
    )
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
    if batch.text(target).null_count() == batch.cells.height:
        return replace(like, y=like.y[:0])
    if like.task == "regression":
        batch, y = measured_rows(batch, target, path)
    else:
        batch, labels = labelled_rows(batch, target, path)
        codes = class_numbers(labels, like.y)
        if codes.has_nulls():
            raise InputError(f"{path}: {quoted(target)} has over {MAX_TARGET_CLASSES:,} classes")
        y = like.y[codes.to_numpy()]
    clocks = {column.name: UTC for column in like.X if getattr(column.dtype, "time_zone", None)}
    X = pl.DataFrame(
        [batch.read_as(k, name, orders.get(name), clocks.get(name)) for name, k in contents.items()]
    )
    return replace(like, X=X, y=y, lines=batch.lines.to_numpy(), **like.keys.read(batch))


def split_rows(
    rows: TrainingSet, share: float, seed: int, start: float
) -> tuple[TrainingSet, TrainingSet]:
    """Hold out a file's rows from the time `start` on, or else a share of its groups or rows."""
    held = np.zeros(len(rows.y), bool)
    if rows.times is not None:
        held = rows.times >= start
    elif rows.groups is not None:  # by their random numbers, so that all the files agree
        held = rows.groups < share * 2.0**64
    else:
        with suppress(InputError):  # a tiny file is kept for training
            return rows.split(share, seed)
    return rows.filter(~held), rows.filter(held)


def draw_rows(rows: TrainingSet, share: float) -> TrainingSet:
    """Draw a share of the rows, and one of each class, for the search."""
    keep = np.random.default_rng(0).random(len(rows.y)) < share
    if rows.task == "classification":
        keep[np.unique(rows.y, return_index=True)[1]] = True
    return rows.filter(keep)


def score_part(
    model: Any, rows: TrainingSet | str, reading: ReadOptions, n_cells: int
) -> Scores | None:
    """Score a model on some rows, or a test file, and keep the result small enough to send."""
    if not isinstance(rows, str) and not len(rows.y):
        return None
    scores = score_file(model, rows, reading) if isinstance(rows, str) else score_rows(model, rows)
    return scores.thinned(n_cells) if isinstance(scores, ClassScores) else scores
