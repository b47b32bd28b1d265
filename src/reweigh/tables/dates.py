"""Put dates on the clock of their column's time zone, and derive their weekday, month and hour."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise
from typing import Any, cast
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from reweigh.model.schema import Clock, Column
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables.cells import Cells
from reweigh.tables.numeric import to_floats

HOUR, DAY = 3600, 86_400
_EPOCH, _SECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(seconds=1)
# No zone changes before 1840, or twice within four days. The last probe is in 2100.
_PROBES = range(-47_484 * DAY, 47_484 * DAY, 4 * DAY)
_CLOCKS: dict[str, tuple[tzinfo | str, Clock]] = {}
_SHORTEST_MONTH, _YEAR = 28, 366  # days


def on_clock(cells: Cells, clock: Clock | None) -> Cells:
    """Give dates in UTC if their column has a clock, and otherwise as their local times."""
    dates, ahead = cells.values, cells.ahead
    if dates.dtype.kind != "M" or (ahead is None and (cells.zone is None) == (clock is None)):
        return cells
    seconds = dates.astype("M8[s]").view(np.int64)
    if clock is not None:  # on which a time without a zone is read
        shift = -clock.ahead(seconds, local=True) * (ahead is None or np.isnat(ahead))
    elif ahead is not None:
        shift = np.where(np.isnat(ahead), 0, ahead.view(np.int64))
    else:
        shift = cast(Clock, clock_of(cells.zone)).ahead(seconds)
    return cells._replace(values=dates + shift.astype("m8[s]"))


def one_date(time: datetime, column: Column) -> list[float]:
    """Give the float of a single date, and then the codes of its parts."""
    seconds = (time.replace(tzinfo=UTC) - _EPOCH) // _SECOND
    if column.clock is not None:
        ahead = time.utcoffset()
        seconds -= column.clock.ahead(seconds, local=True) if ahead is None else ahead // _SECOND
    value = float(seconds - column.offset) + time.microsecond / 1e6
    local = _local_seconds(value, column)
    return [value, *(_part(part, local) for part in column.derived)]


def with_date_parts(column: Column, dates: np.ndarray, comm: Communicator = LOCAL) -> Column:
    """Give a date column the parts that vary in its dates, and that come round again in them."""
    seconds = _local_seconds(to_floats(dates, column.offset), column)
    days = comm.allreduce(np.unique(seconds // DAY), np.union1d)
    hours = comm.allreduce(np.unique(_part("hour", seconds)), np.union1d)
    if len(days) < 2:
        return column
    span = days[-1] - days[0]
    resolved = {
        # The weekdays of monthly dates vary too, but mean nothing.
        "weekday": span >= 7 and np.diff(days).min() < _SHORTEST_MONTH and np.ptp(days % 7),
        "month": span >= _YEAR and np.ptp(_part("month", days * DAY)),
        "hour": span >= 2 and len(hours) > 1,
    }
    parts = tuple(part for part, is_resolved in resolved.items() if is_resolved)
    return replace(column, derived=parts)


def date_parts(floats: np.ndarray, column: Column) -> np.ndarray:
    """Give the codes of an encoded date column's parts, in the shape (n_rows, n_parts)."""
    present = ~np.isnan(floats)
    seconds = _local_seconds(floats[present], column)
    codes = np.full((len(floats), len(column.derived)), np.nan, np.float32, order="F")
    for part, out in zip(column.derived, codes.T, strict=True):
        out[present] = _part(part, seconds)
    return codes


def _part(part: str, seconds: Any) -> Any:
    if part == "hour":
        return seconds // HOUR % 24
    if part == "weekday":
        return (seconds // DAY + 3) % 7  # 1970 began on a Thursday
    return (seconds // DAY).view("M8[D]").astype("M8[M]").view(np.int64) % 12


def _local_seconds(floats: Any, column: Column) -> Any:
    seconds = np.int64(np.floor(np.float64(floats)) + float(column.offset))
    return seconds + column.clock.ahead(seconds) if column.clock else seconds


def clock_of(zone: tzinfo | str | None) -> Clock | None:
    """Write a zone's rules down, so that no prediction depends on a database of time zones."""
    if zone is None:
        return None
    # Not every zone can be hashed. Keeping it stops another from taking the address in its repr.
    if (key := repr(zone)) not in _CLOCKS:
        _CLOCKS[key] = zone, _probe(zone)
    return _CLOCKS[key][1]


def _probe(zone: tzinfo | str | None) -> Clock:
    if isinstance(zone, str):  # Arrow and Polars give a name, or an offset such as "+05:30"
        is_offset = zone.startswith(("+", "-"))
        zone = datetime.strptime(zone, "%z").tzinfo if is_offset else ZoneInfo(zone)

    def offset(seconds: int) -> int:
        ahead = (_EPOCH + timedelta(0, seconds)).astimezone(zone).utcoffset()
        return int(ahead.total_seconds()) if ahead else 0

    changes = [
        start + bisect_left(range(start, end), True, key=lambda at: offset(at) != before)
        for (start, before), (end, after) in pairwise((at, offset(at)) for at in _PROBES)
        if before != after
    ]
    return Clock(tuple(changes), tuple(map(offset, [_PROBES[0], *changes])))
