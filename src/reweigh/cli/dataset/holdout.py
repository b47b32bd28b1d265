"""Choosing the rows that `fit` keeps back for scoring, by their classes, times and groups."""

import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reweigh.cli.messages import InputError, counted, quoted, say
from reweigh.cli.options import FitOptions, Task
from reweigh.cli.parsing.batch import RowBatch
from reweigh.cli.parsing.kinds import content_of
from reweigh.cli.read_options import DateOrder
from reweigh.cli.reading.reader import Reader
from reweigh.training.folds import Folds, as_times, hash_groups, orderliness
from reweigh.training.targets import Target

ROLES = "time", "group", "weight", "exposure"
_VALUES_MATCHED = 20  # with the patterns below
# Numbers that stand for times: a pattern for the column's name, and one for its values.
_NUMBERED_TIMES = {
    r"(?i:(^|[\W_])(date|datetime|timestamp))$|[a-z](Date|DateTime|Timestamp)$": "",
    r"(?i:date|time|epoch|^ts$|[\W_](at|on|ts)$)|[a-z]At$": r"^\d{9}|e\+?1\d$",  # since 1970
    r"(?i)year|yr|^time$": r"^(1[5-9]|20)\d\d(\.\d+)?$",
    "": r"^(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?(\.0)?$",  # 202401 or 20240131
}


class RowKeys(NamedTuple):
    """The columns that give a row's time, its group, its ids and its weight."""

    time: str | None = None
    group: str | None = None
    weight: str | None = None
    exposure: str | None = None
    ids: Sequence[str] = ()
    date_order: DateOrder | None = None  # of the time
    is_date: bool = False  # or else the time is a number

    @classmethod
    def chosen(cls, table: Reader, options: FitOptions) -> "RowKeys":
        """Find the columns that the options name."""
        given = {role: name for role in ROLES if (name := getattr(options, role))}
        named: Any = {role: table.choose_column(given[role], f"--{role}") for role in given}
        return cls(**named, ids=table.choose_columns(options.ids, "--id") or table.ids)

    def settled(self, batch: RowBatch, candidates: list[str]) -> "RowKeys":
        """Unless a time or group is given, take as the time a date by which the rows are sorted."""
        time, orders = self.time, {}
        for name in [] if time or self.group else candidates:
            with suppress(InputError):  # a column that is no feature need not be readable
                if holds_times(batch, name):
                    orders[name] = orderliness(_times(batch, name, batch.date_order(name)))
        if any(orders.values()):
            time = max(orders, key=orders.__getitem__)
            say(
                f"The rows are in the order of {quoted(time)}, so it is taken as --time; "
                "--shuffle holds rows out at random instead"
            )
        if not time:
            return self
        is_date = content_of(batch, time) != "number"
        return self._replace(time=time, date_order=batch.date_order(time), is_date=is_date)

    def read(self, batch: RowBatch) -> dict[str, Any]:
        """Give the `times`, `groups`, `exposures` and `ids` of some rows."""
        times = _times(batch, self.time, self.date_order) if self.time else None
        if times is not None and (n_timeless := int(np.isneginf(times).sum())):
            say(f"Took {counted(n_timeless, 'row')} with no {quoted(self.time)} for the earliest")
        groups = None
        if self.group:
            # A hash numbers a group alike in every file. A row without a group is its own.
            alone = batch.place + batch.lines.cast(pl.String)
            groups = batch.text(self.group).fill_null(alone).hash().to_numpy()
        ids = pl.DataFrame(map(batch.raw, self.ids))
        exposures = batch.numbers(name).to_numpy() if (name := self.exposure) else None
        return {"times": times, "groups": groups, "exposures": exposures, "ids": ids}


def _times(batch: RowBatch, name: str, order: DateOrder | None) -> np.ndarray:
    is_number = content_of(batch, name) == "number"
    times = batch.numbers(name) if is_number else batch.dates(name, order).dt.epoch("us")
    return times.cast(pl.Float64).fill_nan(None).fill_null(-np.inf).to_numpy()


def holds_times(batch: RowBatch, name: str) -> bool:
    """Tell dates, and numbers that stand for them, such as years or any under the name "date"."""
    if (content := content_of(batch, name)) != "number":
        return content == "date"
    first = batch.cells[name].head(_VALUES_MATCHED).cast(pl.String).replace("", None).drop_nulls()
    return len(first) > 0 and any(
        re.search(names, name) and first.str.contains(values).all()
        for names, values in _NUMBERED_TIMES.items()
    )


def random_for(purpose: str, seed: int = 0) -> np.random.Generator:
    """Give a stream of its own: `default_rng(seed)` may be the one that simulated a column."""
    return np.random.default_rng([seed, *purpose.encode()])


def held_rows(
    y: np.ndarray,
    task: Task,
    share: float,
    seed: int,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """Mark a share of the rows: the latest, or else some of each class."""
    classes, values = (y[:0], y) if task == "regression" else np.unique(y, return_inverse=True)
    hashes = random_for("holdout", seed).random(len(y))
    groups = None if groups is None else hash_groups(groups, seed)
    times = None if times is None else as_times(times)
    target = Target(task, values, classes)
    folds = Folds(hashes, target, np.ones(len(y)), groups=groups, times=times)
    return folds.holdout(share).held if times is None else folds.latest(share)


def first_copies(rows: Iterable[Hashable]) -> np.ndarray:
    """Number each row by its first copy, so that copies make a group."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(row, at) for at, row in enumerate(rows)])


def check_held(held: np.ndarray, source: str, unit: str) -> None:
    """Refuse a holdout of nothing."""
    if not held.any():
        raise InputError(
            f"{source}: each class has too few {unit}s to hold any out; check the --target, or "
            "give --holdout 0"
        )
