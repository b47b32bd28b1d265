"""The columns that say which row is which: its time, its group and its id."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reweigh.cli.dataset.column_choice import choose_column, choose_columns
from reweigh.cli.fit_options import ColumnChoice, FitOptions
from reweigh.cli.messages import InputError, counted, quoted, say
from reweigh.cli.parsing.batch import Batch
from reweigh.cli.parsing.kinds import content_of
from reweigh.cli.read_options import DateOrder
from reweigh.cli.reading.reader import Reader
from reweigh.training.folds import orderliness

_FEW_ROWS = 20
# Numbers that stand for times: a pattern for the column's name, and one for its values.
_NUMBERED_TIMES = {
    r"(?i:(^|[\W_])(date|datetime|timestamp))$|[a-z](Date|DateTime|Timestamp)$": "",
    r"(?i:date|time|epoch|^ts$|[\W_](at|on|ts)$)|[a-z]At$": r"^\d{9}|e\+?1\d$",  # since 1970
    r"(?i)year|yr": r"^(1[5-9]|20)\d\d(\.\d+)?$",
    "": r"^(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?(\.0)?$",  # 202401 or 20240131
}


class RowKeys(NamedTuple):
    """The names of those columns, and how to read them."""

    time: str | None = None
    group: str | None = None
    ids: tuple[str, ...] = ()
    seed: int = 0
    seeks_time: bool = False  # whether a date by which the rows are sorted is to be the time
    date_order: DateOrder | None = None  # of the time

    @classmethod
    def chosen(cls, table: Reader, choice: ColumnChoice) -> "RowKeys":
        """Find the columns that the options name. Only `fit` has such options."""
        if not isinstance(choice, FitOptions):
            return cls()
        time = choice.time and choose_column(table, choice.time, "--time")
        group = choice.group and choose_column(table, choice.group, "--group")
        ids = tuple(choose_columns(table, choice.ids, "--id") or table.ids)
        return cls(time, group, ids, choice.seed, not (time or group or choice.shuffle))

    def settled(self, batch: Batch, candidates: list[str]) -> "RowKeys":
        """Seek the time among some columns, if it is open, and learn how its dates are written."""
        orders = {}
        for name in candidates if self.seeks_time else []:
            with suppress(InputError):  # a column that is no feature need not be readable
                if holds_times(batch, name):
                    orders[name] = orderliness(_times(batch, name, batch.date_order(name)))
        if any(orders.values()):
            name = max(orders, key=orders.__getitem__)
            say(
                f"The rows are in the order of {quoted(name)}, so it is taken as --time; "
                "--shuffle holds rows out at random instead"
            )
            return self._replace(time=name, date_order=batch.date_order(name))
        return self._replace(date_order=batch.date_order(self.time)) if self.time else self

    def read(self, batch: Batch) -> dict[str, Any]:
        """Give the `times`, `groups` and `ids` of some rows."""
        times = _times(batch, self.time, self.date_order) if self.time else None
        if times is not None and (n_timeless := int(np.isneginf(times).sum())):
            say(f"Took {counted(n_timeless, 'row')} with no {quoted(self.time)} for the earliest")
        groups = None
        if self.group:
            # A group's number is random, and the same in any file. A row without one stands alone.
            alone = batch.place + batch.lines.cast(pl.String)
            groups = batch.text(self.group).fill_null(alone).hash(self.seed).to_numpy()
        return {"times": times, "groups": groups, "ids": pl.DataFrame(map(batch.raw, self.ids))}


def _times(batch: Batch, name: str, order: DateOrder | None) -> np.ndarray:
    is_number = content_of(batch, name) == "number"
    times = batch.numbers(name) if is_number else batch.dates(name, order).dt.epoch("us")
    return times.cast(pl.Float64).fill_nan(None).fill_null(-np.inf).to_numpy()


def holds_times(batch: Batch, name: str) -> bool:
    """Tell dates, and numbers that stand for them, such as years or any under the name "date"."""
    if (content := content_of(batch, name)) != "number":
        return content == "date"
    first = batch.cells[name].head(_FEW_ROWS).cast(pl.String).replace("", None).drop_nulls()
    return len(first) > 0 and any(
        re.search(names, name) and first.str.contains(values).all()
        for names, values in _NUMBERED_TIMES.items()
    )
