"""From a table to the columns and target that a model is fitted on."""

import re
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
from reweigh.cli.dataset.holdout import check_held, first_copies, held_rows
from reweigh.cli.dataset.monotone import monotone_parameters
from reweigh.cli.dataset.row_keys import RowKeys, holds_times
from reweigh.cli.dataset.saved_model import TableNotes
from reweigh.cli.dataset.task import ID_NAME, measured_rows, plain_task, task_of
from reweigh.cli.fit_options import ColumnChoice, FitOptions, Task
from reweigh.cli.messages import InputError, counted, listed, quoted, say
from reweigh.cli.parsing.batch import Batch
from reweigh.cli.parsing.kinds import Content, content_of
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_table
from reweigh.cli.reading.reader import Reader
from reweigh.model.schema import UTC
from reweigh.model.terms import normal_form

_FEW_ROWS = 20
_ROW_NAME = re.compile(r"(?i)row[._ ]?(names?|id)")
_AGE_NAME = re.compile(r"(?i)(^|[\W_])age($|[\W_])")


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
    keys: RowKeys
    times: np.ndarray | None
    groups: np.ndarray | None
    ids: pl.DataFrame
    parameters: dict[str, Any]  # the booster's that name columns

    @property
    def texts(self) -> list[str]:
        """The columns of X that are free text."""
        return self.parameters.get("text_features") or []

    @property
    def fields(self) -> dict[str, Any]:
        """What --json says of the table."""
        return {"target": self.notes.target, "features": self.X.columns, "task": self.task}

    @property
    def fold_keys(self) -> dict[str, Any]:
        """What a booster's `fit` needs to hold rows out as `split` does."""
        has_dates = any(kind.is_temporal() for kind in self.X.dtypes)
        no_order = np.zeros(len(self.y)) if has_dates else None  # or it would seek its own
        return {"groups": self.groups, "times": no_order if self.times is None else self.times}

    def split(self, share: float, seed: int) -> tuple["TrainingSet", "TrainingSet"]:
        """Give the rows for training, and the holdout: the latest, or some of each class."""
        groups = self.groups
        if groups is None and self.notes.whole_files is not None:  # a folder's messages
            groups = first_copies(self.X.rows())
        held = held_rows(self.y, self.task, share, seed, groups, self.times)
        if self.times is None:
            check_held(held, self.source, "row" if self.groups is None else "group")
            if self.groups is not None:
                n_held, n_groups = (
                    len(np.unique(each)) for each in (self.groups[held], self.groups)
                )
                say(f"Held out {n_held:,} of the {n_groups:,} groups in {quoted(self.keys.group)}")
            return self.filter(~held), self.filter(held)
        by = quoted(self.keys.time)
        if not held.any() or len(np.unique(self.y[~held])) < 2:
            cause = "the earlier rows all have one target" if held.any() else "it never changes"
            raise InputError(
                f"{self.source}: cannot hold out by {by}, as {cause}; give --shuffle, and no --time"
            )
        last = "latest rows" if self.groups is None else "groups that end last"
        say(f"Held out the {last} by {by}: {held.sum():,} of {counted(len(held), 'row')}")
        if self.task == "classification" and len(late := np.unique(self.y[held])) == 1:
            say(
                f"Warning: the holdout has only the class {listed(late)}, so its scores say "
                "little; if the rows are sorted by class, give --shuffle, and no --time"
            )
        return self.filter(~held), self.filter(held)

    def known_to(self, model: Any) -> "TrainingSet":
        """Leave out the rows of any class that a model lacks, as it came only in the holdout."""
        return self.filter(np.isin(self.y, model.classes_)) if hasattr(model, "classes_") else self

    def filter(self, keep: np.ndarray) -> "TrainingSet":
        """Keep the marked rows."""
        arrays = {name: getattr(self, name) for name in ("y", "lines", "times", "groups")}
        kept: dict[str, Any] = {
            name: each[keep] for name, each in arrays.items() if each is not None
        }
        ids = self.ids.filter(keep) if self.ids.width else self.ids
        return replace(self, X=self.X.filter(keep), ids=ids, **kept)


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
    keys = RowKeys.chosen(table, choice)
    categorical = set(choose_columns(table, choice.categorical, "--categorical"))
    takes_text = isinstance(choice, FitOptions) and not is_pool
    texts = {*table.texts, *choose_columns(table, getattr(choice, "text", None), "--text")}
    if both := texts & {target, *categorical}:
        raise InputError(f"{listed(both)} cannot be --text, and also the target or --categorical")
    given = task or ("classification" if target in categorical or table.texts else None)
    task = given or plain_task(table, target)
    numbers = {*features, target} if task == "regression" else set(features)
    # Votes such as 1.1 and 1.10 need their spelling.
    batch = table.read(() if is_pool else numbers - categorical - texts)
    for name in table.names[len(columns) :]:
        if len(filled := batch.text(name).is_not_null().arg_true()) and name not in features:
            raise batch.error(name, filled[0], "is in a column that began empty; name the column")
    n_rows = table.n_rows or batch.cells.height
    task = task or task_of(batch, target, table.source)
    batch, y, values = _read_target(batch, target, task, table.source)
    classes = np.unique(y if is_pool else [])

    def judge(name: str) -> Content:
        if is_pool and holds_votes(batch, name, classes):
            return "vote"
        if name in categorical:
            return "category"
        content = "text" if name in texts else content_of(batch, name)
        return "id" if content == "text" and not takes_text else content

    with ThreadPoolExecutor() as pool:
        contents = dict(zip(features, pool.map(judge, features), strict=True))
    keys = keys.settled(batch, [name for name in columns if name != target])
    # A column that the user asks for stays, as does the only one.
    kept = [keys.time, *choose_columns(table, choice.columns, "--columns")]
    kept += features if len(features) == 1 else []
    numeric = [name for name in features if contents[name] == "number" and name not in kept]
    counters = [name for name in numeric if _numbers_rows(batch.cells[name], n_rows)]
    counters = [name for name in counters if not holds_times(batch, name)]
    contents = _usable(contents, table, counters, takes_text)
    orders = {name: batch.date_order(name) for name in contents if contents[name] == "date"}
    clocks = {name: UTC for name in orders if _is_in_utc(batch, name)}
    X = pl.DataFrame(
        [
            read_votes(batch, name, classes)
            if kind == "vote"
            else batch.read_as(kind, name, orders.get(name), clocks.get(name))
            for name, kind in contents.items()
        ]
    )
    layout = f"{counted(len(columns), 'column')}, {'a' if table.header else 'no'} header"
    size = counted(len(y), "message") if table.texts else f"{counted(len(y), 'row')}, {layout}"
    say(f"{table.source}: {size}")
    say(f"Target: {quoted(target)}, {values}")
    say(f"Task: {task}{'' if given else ', judged from the target; --task overrides'}")
    _describe_features(batch, contents, table.head)
    notes = TableNotes(
        columns=columns,
        target=target,
        target_range=(float(y.min()), float(y.max())) if task == "regression" else None,
        header=table.header is not None,
        decimal_comma=table.decimal.mark == ",",
        date_orders={name: order for name, order in orders.items() if order},
        first_year=table.options.first_year,
        missing=table.options.missing or [],
        not_missing=table.options.not_missing or [],
        whole_files=batch.raw(table.texts[0]).str.contains("\n").any() if table.texts else None,
    )
    parameters = monotone_parameters(
        table, choice, X.columns, y if task == "classification" else None
    )
    lines, keyed = batch.lines.to_numpy(), keys.read(batch)
    if takes_text:  # so that the booster does not judge the columns again, on fewer rows
        parameters["text_features"] = [n for n in contents if contents[n] == "text"] or None
    return TrainingSet(
        table.source, X, y, task, notes, lines, batch.place, keys, **keyed, parameters=parameters
    )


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


def _is_in_utc(batch: Batch, name: str) -> bool:
    """Tell whether a column's text marks all its times as UTC. "+00:00" may be a local winter."""
    if batch.cells[name].dtype != pl.String:
        return False
    text = batch.cells[name]
    times = text.filter(text.str.contains(r"\d:\d|\dT\d"))
    return len(times) > 0 and times.str.contains(r"(?i)(z|utc)\s*$").all()


def _describe_features(batch: Batch, contents: dict[str, Content], head: pl.DataFrame) -> None:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(contents.values()).items())
    say(f"Features: {len(contents):,} ({kinds})")
    for kind, title in ("category", "Categories"), ("date", "Dates"), ("text", "Text"):
        if names := [name for name in contents if contents[name] == kind]:
            say(f"{title}: {listed(names)}")
    for name in [name for name in contents if contents[name] == "date"]:
        if note := batch.century_note(name):
            say(note)
    text = [
        name for name in contents if contents[name] == "number" and head[name].dtype == pl.String
    ]
    if times := [name for name in text if ":" in "".join(head[name].head(_FEW_ROWS).drop_nulls())]:
        say(f"Times and durations, read as seconds: {listed(times)}")
    for name in [name for name in contents if contents[name] == "category"]:
        levels = batch.distinct(name).cast(pl.String).str.strip_chars()
        levels = pl.Series([*map(normal_form, levels)], dtype=pl.String).unique(maintain_order=True)
        warn_of_look_alikes(levels, f"levels of {quoted(name)}")


def choose_target(table: Reader, choice: ColumnChoice) -> tuple[str, list[str]]:
    """Find the target and the candidates for features."""
    if len(columns := table.used_names) < 2:
        raise InputError(f"{table.source}: only one column; is there another --separator?")
    keys = RowKeys.chosen(table, choice)
    dropped = {*choose_columns(table, choice.drop, "--drop"), keys.group, *keys.ids, *table.ids}
    if choice.target is None:
        passed = {*dropped, keys.time, *index_columns(table)}
        target = next((name for name in reversed(columns) if name not in passed), columns[-1])
    else:
        target = choose_column(table, choice.target, "--target")
    if target in (keys.time, keys.group):
        raise InputError(f"{table.source}: {quoted(target)} is the target, so no --time or --group")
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


def _usable(
    contents: dict[str, Content], table: Reader, counters: list[str], takes_text: bool
) -> dict[str, Content]:
    """Leave out, and report, the columns that nothing can be learned from."""
    indexes = {*index_columns(table), *counters}
    ids = [name for name in contents if contents[name] == "id"]
    left_out = {
        "ids" if takes_text else "free text or ids": ids,
        "empty": [name for name in contents if contents[name] == "empty"],
        "row numbers": [name for name in contents if name in indexes],
    }
    unusable = {name for names in left_out.values() for name in names}
    usable = {name: kind for name, kind in contents.items() if name not in unusable}
    reasons = [f"{listed(names)} ({reason})" for reason, names in left_out.items() if names]
    hints = "; --text reads a column as text" * bool(ids and takes_text)
    hints += "; --columns can name row numbers back in" * bool(counters)
    if not usable:
        but = f" but {', '.join(reasons)}" if reasons else " beside the target"
        raise InputError(f"{table.source}: no columns to learn from{but}{hints}")
    if reasons:
        say(f"Left out {', '.join(reasons)}{hints}")
    return usable


def _numbers_rows(column: pl.Series, n_rows: int) -> bool:
    """Tell whole numbers that never repeat, though chance would make them, or named like "id"."""
    if not column.dtype.is_numeric() or len(column) < _FEW_ROWS or column.has_nulls():
        return False
    if _ROW_NAME.fullmatch(column.name):  # which may start again, where tables were joined
        return True
    values = column.to_numpy()
    if (values[:_FEW_ROWS] % 1).any() or not column.head(1000).is_unique().all():
        return False
    low, high = values.min().item(), values.max().item()
    # By the birthday problem, measurements within this span all but surely repeat,
    is_dense = high - low < max(n_rows, len(values) ** 2 / 28)
    # unless the table has a row for each age, degree or year.
    is_scale = (low not in (0, 1) and high <= 120) or 1700 <= low < high <= 2100
    is_counter = is_dense and not is_scale and not _AGE_NAME.search(column.name)
    return bool(is_counter or ID_NAME.search(column.name)) and column.is_unique().all()
