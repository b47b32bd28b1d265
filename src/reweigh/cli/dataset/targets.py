"""Reading a target as classes or as a quantity, and a pool's votes as classes."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl

from reweigh.cli.dataset.holdout import RowKeys
from reweigh.cli.messages import InputError, NoRows, counted, listed, quoted, say
from reweigh.cli.options import Task
from reweigh.cli.parsing.batch import RowBatch, is_absent, spellings
from reweigh.cli.parsing.kinds import content_of
from reweigh.cli.parsing.numbers import to_numbers
from reweigh.cli.reading.reader import Reader, folded
from reweigh.tables.numeric import EXACT_INTEGERS

MAX_TARGET_CLASSES = 1_000
_FEW_CLASSES = 20  # a target of so few whole numbers is likelier classes than a quantity
_MOST_SPELLINGS = 20  # of one class; it saves spelling out a whole column of scores
_LARGEST_WEIGHT = 1e50  # so that a weight times an exposure can be squared


def plain_task(table: Reader, target: str) -> Task | None:
    """Give "regression" if the first rows settle it, so that the target is parsed the quick way."""
    column = table.head[target]
    if column.dtype != pl.String and not column.dtype.is_float():
        return None
    numbers = to_numbers(column.cast(pl.String), table.decimal.mark)
    return "regression" if numbers.filter(numbers % 1 != 0).n_unique() > _FEW_CLASSES else None


def task_of(batch: RowBatch, target: str, source: str) -> Task:
    """Choose the task from the values of the target; refuse numbers that are plainly ids."""
    if batch.cells[target].dtype in (pl.Categorical, pl.Enum):
        return "classification"
    text = batch.text(target).drop_nulls()
    tally = text.alias("value").value_counts()
    tally = tally.filter(~is_absent(tally["value"], batch.options))
    values, counts = tally["value"], tally["count"].to_numpy()
    numbers = to_numbers(values, batch.decimal.mark or ".").drop_nulls().to_numpy()
    few = len(values) <= _FEW_CLASSES
    if len(numbers) < max(3, len(values) / 2):
        # Amounts with a unit, such as 12 kg, get a message instead of a class each.
        has_units = not few and content_of(batch, target) == "number"
        return "regression" if has_units else "classification"
    if (np.floor(numbers) != numbers).any():
        return "regression"
    if values.str.contains(r"^0\d+$").any():  # codes such as 007
        return "classification"
    span, mostly_distinct = np.ptp(numbers) + 1, 2 * len(values) > counts.sum()
    if few:
        return "regression" if mostly_distinct and span > _FEW_CLASSES else "classification"
    if numbers_rows(text):
        raise InputError(
            f"{source}: the target {quoted(target)} numbers the rows, like an id; "
            "name another --target, or give --task regression"
        )
    # Numbered classes are all in use, whereas a count thins out towards its ends.
    codes = numbers.min() in (0, 1) and span == len(numbers) and 5 * counts.min() > counts.mean()
    return "classification" if codes and not mostly_distinct else "regression"


def numbers_rows(column: pl.Series) -> bool:
    """Tell whether a column has each number of a run such as 1, 2, 3 once, in any order."""
    numbers = column.cast(pl.Float64, strict=False).to_numpy()
    return len(numbers) - 1 == np.ptp(numbers) and bool((np.diff(np.sort(numbers)) == 1).all())


def usable_rows(
    batch: RowBatch, target: str, task: Task, keys: RowKeys, source: str
) -> tuple[RowBatch, Any, Any]:
    """Give the rows that have a target and some weight, their numbers or labels, and weights."""
    read = measured_rows if task == "regression" else labelled_rows
    batch, y = read(batch, target, source)
    return weighed_rows(batch, y, keys, source)


def measured_rows(batch: RowBatch, target: str, source: str) -> tuple[RowBatch, np.ndarray]:
    """Give the rows whose target is a number, and those numbers; say how many have none."""
    remedy = "give it to --missing, or fit with --task classification"
    numbers = batch.numbers(target, remedy).cast(pl.Float64).fill_nan(None)
    if len(endless := numbers.is_infinite().arg_true()):
        raise batch.error(target, endless[0], "is not finite; mend it, or give it to --missing")
    return _rows_with(numbers, batch, source), numbers.drop_nulls().to_numpy()


def labelled_rows(
    batch: RowBatch, target: str, source: str, classes: Iterable[object] = ()
) -> tuple[RowBatch, pl.Series]:
    """Give the rows that have a label, and their labels; say how many have none."""
    text = batch.text(target, spellings(classes))
    words = [word for word in batch.raw(target).filter(text.is_null()).unique() if word]
    hint = f"; if {quoted(min(words))} is a class, give it to --not-missing" if words else ""
    return _rows_with(text, batch, source, hint), text.drop_nulls()


def weighed_rows(batch: RowBatch, y: Any, keys: RowKeys, source: str) -> tuple[RowBatch, Any, Any]:
    """Give the rows that have weight, their targets for each unit of exposure, and their weights.

    A row weighs its weight times its exposure. Without either, the weights are None.
    """
    if not (keys.weight or keys.exposure):
        return batch, y, None
    weight = read_amounts(batch, keys.weight, "a weight") if keys.weight else np.ones(len(y))
    if keys.exposure:
        exposure = read_amounts(batch, keys.exposure, "an exposure")
        for row in np.flatnonzero((exposure == 0) & (y != 0) & (weight > 0)):
            cause = f"is no exposure, yet the target is {y[row]:g}; mend one of them"
            raise batch.error(keys.exposure, int(row), cause)
        y, weight = y / np.where(exposure, exposure, 1), weight * exposure
    if not len(kept := weight.nonzero()[0]):
        raise NoRows(f"{source}: every row has a weight or an exposure of 0")
    if n_idle := len(y) - len(kept):
        say(f"Left out {counted(n_idle, 'row')} with a weight or an exposure of 0")
    return batch.filter(pl.Series(weight > 0)), y[kept], weight[kept]


def read_amounts(batch: RowBatch, name: str, what: str) -> np.ndarray:
    """Give a column of weights or exposures, or name the first cell that is none."""
    amounts = batch.numbers(name, f"as it is {what}").cast(pl.Float64).to_numpy()
    faults = {"missing": np.isnan(amounts), "negative": amounts < 0}
    for fault, rows in (faults | {"too large": amounts > _LARGEST_WEIGHT}).items():
        for row in np.flatnonzero(rows):
            raise batch.error(name, int(row), f"is {fault}, but {what} must be a number from 0 up")
    return amounts


def _rows_with(target: pl.Series, batch: RowBatch, source: str, hint: str = "") -> RowBatch:
    """Leave out, and count, the rows whose target is null."""
    if target.null_count() == len(target):
        raise NoRows(f"{source}: no labels in {quoted(target.name)}; name the --target")
    if not target.has_nulls():
        return batch
    say(
        f"Left out {counted(target.null_count(), 'row')} with no label, "
        f"the first at {batch.place} {batch.lines[target.is_null().arg_true()[0]]}{hint}"
    )
    return batch.filter(target.is_not_null())


def as_classes(text: pl.Series, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Give the classes of training labels, as integers, booleans or strings, and each row's."""
    values = text.unique().sort()
    numbers = to_numbers(values.head(MAX_TARGET_CLASSES), ".")
    are_whole = ((numbers % 1 == 0) & (numbers.abs() < EXACT_INTEGERS)).fill_null(False).all()
    where = f"{source}: the target {quoted(text.name)} has {counted(len(values), 'distinct value')}"
    if len(values) > _FEW_CLASSES and 2 * len(values) > len(text):
        raise InputError(
            f"{where} in {len(text):,} rows, like an id, a measurement or free text; "
            "name the column of classes with --target"
        )
    if len(values) > MAX_TARGET_CLASSES:
        raise InputError(
            f"{where}, over the limit of {MAX_TARGET_CLASSES:,} classes; check the --target"
        )
    # Codes such as 007 and amounts such as $5 keep their spelling.
    if are_whole and values.str.contains(r"^[-+]?(0|[1-9]\d*)([.,]0*|\.\d+[eE][-+]\d+)?$").all():
        classes = numbers.cast(pl.Int64)
    else:
        classes = values == "true" if set(values) == {"false", "true"} else values
    if classes.n_unique() < 2:
        raise InputError(
            f"{source}: the target {quoted(text.name)} is always {quoted(values[0])}; "
            "name a column of two or more classes with --target"
        )
    if classes.dtype == pl.String:
        warn_of_look_alikes(values, "classes")
    codes = text.cast(pl.Enum(values)).to_physical().to_numpy()
    of_value = np.array(classes.to_list())
    return np.unique(of_value), of_value[codes]


def match_labels(text: pl.Series, classes: np.ndarray, source: str) -> pl.Series:
    """Spell test labels as the model's classes are spelled, and report those that are none."""
    known = spellings(classes.tolist())
    labels = text.unique().sort().to_list()
    same = _same_as(labels, known)
    unseen = [label for label in labels if label not in known and label not in same]
    if len(unseen) == len(labels):
        raise InputError(
            f"{source}: {quoted(text.name)} holds {listed(unseen)}, but the model's classes are "
            f"{listed(known)}; check the target column"
        )
    if same:
        say(f"{source}: read the labels {listed(same)} as {listed(same.values())}")
    if unseen:
        say(
            f"Warning: {source}: training never saw the labels {listed(unseen, 20)}, "
            f"so {counted(int(text.is_in(unseen).sum()), 'row')} will count as wrong"
        )
    return text.replace(same) if same else text


def class_numbers(text: pl.Series, classes: np.ndarray) -> pl.Series:
    """Give the position of the class that each cell spells, or null."""
    known, cells = spellings(classes.tolist()), text.unique().drop_nulls().to_list()
    found = {label: known.index(label) for label in cells if label in known}
    found |= {label: known.index(same) for label, same in _same_as(cells, known).items()}
    return text.replace_strict(found, default=None, return_dtype=pl.UInt32)


def holds_votes(batch: RowBatch, name: str, classes: np.ndarray) -> bool:
    """Tell whether a column's filled cells, of which there are some, all spell classes."""
    if len(batch.distinct(name)) > _MOST_SPELLINGS * len(classes):
        return False
    text = batch.text(name, spellings(classes.tolist())).unique().drop_nulls()
    return len(text) > 0 and not class_numbers(text, classes).has_nulls()


def read_votes(batch: RowBatch, name: str, classes: np.ndarray) -> pl.Series:
    """Give a column as classes, or name the first cell that is none."""
    text = batch.text(name, spellings(classes.tolist()))
    numbers = class_numbers(text, classes)
    if len(strays := (numbers.is_null() & text.is_not_null()).arg_true()):
        cause = f"is not one of the classes {listed(classes)}; mend it, or give it to --missing"
        raise batch.error(name, strays[0], cause)
    return pl.Series(name, classes.tolist())[numbers]


def warn_of_look_alikes(values: Iterable[str], what: str) -> None:
    """Name the distinct values that differ only in how they are typed."""
    groups = _by_likeness(islice(values, MAX_TARGET_CLASSES)).values()
    for alike in [group for group in groups if len(group) > 1 and len(group[0]) > 1][:3]:
        say(f"Warning: {listed(alike)} look alike, but count as different {what}")


def respelled_words(cells: pl.Series, known: list[str]) -> dict[str, str]:
    """Find the cells that are a known word or number typed another way, such as 2139 for 02139.

    Codes that mix letters and digits must be exact.
    """
    words = cells.unique()
    return _same_as(words.filter(words.str.contains(r"^\D+$|^[\d.,]+$")).to_list(), known)


def _same_as(labels: list[str], known: list[str]) -> dict[str, str]:
    """Find the labels that are other spellings of exactly one class."""
    alike, others = _by_likeness(known), sorted(set(labels) - set(known))
    return {
        label: match[0]
        for label, key in zip(others, _likeness(others), strict=True)
        if len(match := alike.get(key, [])) == 1 and (len(label) > 1 or label.isdigit())
    }


def _by_likeness(labels: Iterable[str]) -> dict[object, list[str]]:
    labels = list(labels)
    groups = defaultdict(list)
    for label, key in zip(labels, _likeness(labels), strict=True):
        groups[key].append(label)
    return groups


def _likeness(labels: list[str]) -> list[object]:
    """Reduce labels to what is left without letter case, a full stop or a number's format."""
    numbers = to_numbers(pl.Series(labels, dtype=pl.String), ".")
    return [
        number
        if number is not None and abs(number) < EXACT_INTEGERS
        else folded(normalize("NFKC", label)).rstrip(".")
        for label, number in zip(labels, numbers, strict=True)
    ]
