"""Telling whether a target holds classes or a quantity, and reading a quantity."""

import re

import numpy as np
import polars as pl

from reweigh.cli.dataset.classes import FEW_CLASSES, rows_with
from reweigh.cli.fit_options import Task
from reweigh.cli.messages import InputError, quoted
from reweigh.cli.parsing.batch import Batch, is_absent
from reweigh.cli.parsing.kinds import content_of
from reweigh.cli.parsing.numbers import to_numbers
from reweigh.cli.reading.reader import Reader

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key))$|[a-z](Id|ID)$")


def plain_task(table: Reader, target: str) -> Task | None:
    """Give "regression" if the first rows settle it, so that the target is parsed the quick way."""
    column = table.head[target]
    if column.dtype != pl.String and not column.dtype.is_float():
        return None
    numbers = to_numbers(column.cast(pl.String), table.decimal.mark)
    return "regression" if numbers.filter(numbers % 1 != 0).n_unique() > FEW_CLASSES else None


def task_of(batch: Batch, target: str, source: str) -> Task:
    """Choose the task from the values of the target; refuse numbers that are plainly ids."""
    if batch.cells[target].dtype in (pl.Categorical, pl.Enum):
        return "classification"
    text = batch.text(target).drop_nulls()
    tally = text.alias("value").value_counts()
    tally = tally.filter(~is_absent(tally["value"], batch.options))
    values, counts = tally["value"], tally["count"].to_numpy()
    numbers = to_numbers(values, batch.decimal.mark or ".").drop_nulls().to_numpy()
    few = len(values) <= FEW_CLASSES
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
        return "regression" if mostly_distinct and span > FEW_CLASSES else "classification"
    numbered = counts.max() == 1 and (span <= 2 * len(values) or _rises(text))
    if numbered or (mostly_distinct and ID_NAME.search(target)):
        raise InputError(
            f"{source}: the target {quoted(target)} has {len(values):,} distinct values in "
            f"{len(text):,} rows, like an id; name another --target, or give --task regression"
        )
    # Numbered classes are all in use, whereas a count thins out towards its ends.
    codes = numbers.min() in (0, 1) and span == len(numbers) and 5 * counts.min() > counts.mean()
    return "classification" if codes and not mostly_distinct else "regression"


def measured_rows(batch: Batch, target: str, source: str) -> tuple[Batch, np.ndarray]:
    """Give the rows whose target is a number, and those numbers; say how many have none."""
    remedy = "give it to --missing, or fit with --task classification"
    numbers = batch.numbers(target, remedy).cast(pl.Float64).fill_nan(None)
    if len(endless := numbers.is_infinite().arg_true()):
        raise batch.error(target, endless[0], "is not finite; mend it, or give it to --missing")
    return rows_with(numbers, batch, source), numbers.drop_nulls().to_numpy()


def _rises(text: pl.Series) -> bool:
    return text.cast(pl.Int64, strict=False).drop_nulls().diff().gt(0).sum() == len(text) - 1
