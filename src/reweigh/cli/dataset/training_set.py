"""From a table to the columns and target that a model is fitted on."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from reweigh.cli.dataset.classes import (
    as_classes,
    holds_votes,
    labelled_rows,
    read_votes,
    warn_of_look_alikes,
)
from reweigh.cli.dataset.column_choice import choose_column, choose_columns
from reweigh.cli.dataset.holdout import held_rows
from reweigh.cli.dataset.saved_model import TableNotes
from reweigh.cli.dataset.task import measured_rows, plain_task, task_of
from reweigh.cli.fit_options import ColumnChoice, Task
from reweigh.cli.messages import InputError, counted, listed, quoted, say
from reweigh.cli.parsing.batch import Batch
from reweigh.cli.parsing.kinds import Content, content_of
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_table
from reweigh.cli.reading.reader import Reader

_FEW_ROWS = 20


@dataclass(frozen=True)
class TrainingSet:
    """The rows of a table that have a label."""

    source: str
    X: pl.DataFrame  # of numbers, date-times and strings
    y: np.ndarray
    task: Task
    notes: TableNotes
    lines: np.ndarray  # where each row starts in the file
    place: str  # what goes before a line number in a message

    @property
    def fields(self) -> dict[str, Any]:
        """What --json says of the table."""
        return {"target": self.notes.target, "features": self.X.columns, "task": self.task}

    def split(self, share: float, seed: int) -> tuple["TrainingSet", "TrainingSet"]:
        """Give the rows for training, and a share of the rows, or of each class, held out."""
        strata = self.y if self.task == "classification" else np.zeros(len(self.y))
        held = held_rows(strata, share, seed, self.source)
        return self.filter(~held), self.filter(held)

    def filter(self, keep: np.ndarray) -> "TrainingSet":
        """Keep the marked rows."""
        return replace(self, X=self.X.filter(keep), y=self.y[keep], lines=self.lines[keep])


def read_training_set(
    path: str,
    options: ReadOptions,
    choice: ColumnChoice,
    task: Task | None = None,
    is_pool: bool = False,
) -> TrainingSet:
    """Read a table to fit on, and say what was understood. A pool's columns may hold votes."""
    with open_table(path, options) as table:
        return training_set_of(table, choice, task, is_pool)


def training_set_of(
    table: Reader, choice: ColumnChoice, task: Task | None = None, is_pool: bool = False
) -> TrainingSet:
    """Do the work of `read_training_set` on a table that is open."""
    columns, (target, features) = table.used_names, choose_target(table, choice)
    categorical = set(choose_columns(table, choice.categorical, "--categorical"))
    given = task or ("classification" if target in categorical else None)
    task = given or plain_task(table, target)
    numbers = {*features, target} if task == "regression" else set(features)
    # Votes such as 1.1 and 1.10 need their spelling.
    batch = table.read(() if is_pool else numbers - categorical)
    for name in table.names[len(columns) :]:
        if len(filled := batch.text(name).is_not_null().arg_true()) and name not in features:
            raise batch.error(name, filled[0], "is in a column that began empty; name the column")
    task = task or task_of(batch, target, table.source)
    batch, y, values = _read_target(batch, target, task, table.source)
    classes = np.unique(y if is_pool else [])

    def judge(name: str) -> Content:
        if is_pool and holds_votes(batch, name, classes):
            return "vote"
        return "category" if name in categorical else content_of(batch, name)

    with ThreadPoolExecutor() as pool:
        contents = _usable(dict(zip(features, pool.map(judge, features), strict=True)), table)
    orders = {name: batch.date_order(name) for name in contents if contents[name] == "date"}
    X = pl.DataFrame(
        [
            read_votes(batch, name, classes)
            if kind == "vote"
            else batch.read_as(kind, name, orders.get(name))
            for name, kind in contents.items()
        ]
    )
    if counters := [column.name for column in X if _counts_rows(column)]:
        say(f"Warning: {listed(counters)} counts the rows; if it is an id, --drop it")
    header = "a header" if table.header else "no header"
    say(f"{table.source}: {counted(len(y), 'row')}, {counted(len(columns), 'column')}, {header}")
    say(f"Target: {quoted(target)}, {values}")
    say(f"Task: {task}{'' if given else ', judged from the target; --task overrides'}")
    _describe_features(batch, contents)
    notes = TableNotes(
        columns=columns,
        target=target,
        target_range=(float(y.min()), float(y.max())) if task == "regression" else None,
        header=table.header is not None,
        decimal_comma=table.decimal.mark == ",",
        date_orders={name: order for name, order in orders.items() if order},
        missing=table.options.missing or [],
        not_missing=table.options.not_missing or [],
    )
    return TrainingSet(table.source, X, y, task, notes, batch.lines.to_numpy(), batch.place)


def _read_target(
    batch: Batch, target: str, task: Task, source: str
) -> tuple[Batch, np.ndarray, str]:
    """Give the rows that have a target, their targets, and some words on those."""
    if task == "classification":
        batch, labels = labelled_rows(batch, target, source)
        classes, y = as_classes(labels, source)
        return batch, y, f"{len(classes):,} classes: {listed(classes)}"
    batch, y = measured_rows(batch, target, source)
    if y.min() == y.max():
        raise InputError(
            f"{source}: the target {quoted(target)} is always {y[0]:g}; name another --target"
        )
    return batch, y, f"numbers from {y.min():,.10g} to {y.max():,.10g}"


def _describe_features(batch: Batch, contents: dict[str, Content]) -> None:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(contents.values()).items())
    say(f"Features: {len(contents):,} ({kinds})")
    for kind, title in ("category", "Categories"), ("date", "Dates"):
        if names := [name for name in contents if contents[name] == kind]:
            say(f"{title}: {listed(names)}")
    for name in [name for name in contents if contents[name] == "category"]:
        levels = batch.distinct(name).cast(pl.String).str.strip_chars().unique(maintain_order=True)
        warn_of_look_alikes(levels, f"levels of {quoted(name)}")


def choose_target(table: Reader, choice: ColumnChoice) -> tuple[str, list[str]]:
    """Find the target and the candidates for features."""
    if len(columns := table.used_names) < 2:
        raise InputError(f"{table.source}: only one column; is there another --separator?")
    dropped = set(choose_columns(table, choice.drop, "--drop"))
    if choice.target is None:
        passed = {*dropped, *index_columns(table)}
        target = next((name for name in reversed(columns) if name not in passed), columns[-1])
    else:
        target = choose_column(table, choice.target, "--target")
    wanted = choose_columns(table, choice.columns, "--columns") or columns
    return target, [name for name in wanted if name != target and name not in dropped]


def index_columns(table: Reader) -> list[str]:
    """Find the columns of row numbers that pandas and R save without a name."""
    unnamed = [
        table.head[name]
        for name, given in zip(table.names, table.header or [], strict=False)
        if given in ("", "Unnamed: 0")
    ]
    return [
        column.name
        for column in unnamed
        if column.cast(pl.Int64, strict=False).drop_nulls().n_unique() == len(column)
    ]


def _usable(contents: dict[str, Content], table: Reader) -> dict[str, Content]:
    """Leave out, and report, the columns that nothing can be learned from."""
    left_out = {
        "free text or ids": [name for name in contents if contents[name] == "free text"],
        "empty": [name for name in contents if contents[name] == "empty"],
        "row numbers": [name for name in index_columns(table) if name in contents],
    }
    unusable = {name for names in left_out.values() for name in names}
    usable = {name: kind for name, kind in contents.items() if name not in unusable}
    reasons = [f"{listed(names)} ({reason})" for reason, names in left_out.items() if names]
    if not usable:
        hint = (
            "; turn text into columns of numbers or categories first"
            if "free text" in contents.values()
            else ""
        )
        but = f" but {', '.join(reasons)}" if reasons else " beside the target"
        raise InputError(f"{table.source}: no columns to learn from{but}{hint}")
    if reasons:
        say(f"Left out {', '.join(reasons)}")
    return usable


def _counts_rows(column: pl.Series) -> bool:
    if not column.dtype.is_numeric() or len(column) < _FEW_ROWS or column.has_nulls():
        return False
    return column[-1] - column[0] == len(column) - 1 and (column.diff() == 1).all()
