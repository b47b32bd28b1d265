"""Derive a date's weekday, month and hour, on the clock of its column's time zone."""

from bisect import bisect_left
from datetime import UTC, datetime, tzinfo
from itertools import pairwise
from operator import or_
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from reweigh.model.schema import Clock, Column
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables.numeric import to_floats

HOUR, DAY = 3600, 86_400
_LAST_CHANGE = int(datetime(2100, 1, 1, tzinfo=UTC).timestamp())
_SHORTEST_MONTH, _YEAR = 28, 366  # days


def with_date_parts(
    column: Column, dates: np.ndarray, zones: list[tzinfo | str | None], comm: Communicator = LOCAL
) -> Column:
    """Give a date column the parts that vary in its dates, and that come round again in them."""
    clocks = set(map(_clock, {str(zone): zone for zone in zones}.values()))
    clock, *others = comm.allreduce(clocks, or_) or {None}
    column = replace(column, clock=None if others else clock)
    seconds = _local_seconds(to_floats(dates, column.offset), column)
    days = comm.allreduce(np.unique(seconds // DAY), np.union1d)
    hours = comm.allreduce(np.unique(_part("hour", seconds)), np.union1d)
    if len(days) < 2:
        return replace(column, clock=None)
    span = days[-1] - days[0]
    resolved = {
        # The weekdays of monthly dates vary too, but mean nothing.
        "weekday": span >= 7 and np.diff(days).min() < _SHORTEST_MONTH and np.ptp(days % 7),
        "month": span >= _YEAR and np.ptp(_part("month", days * DAY)),
        "hour": span >= 2 and len(hours) > 1,
    }
    parts = tuple(part for part, is_resolved in resolved.items() if is_resolved)
    return replace(column, derived=parts, clock=column.clock if parts else None)


def date_parts(floats: np.ndarray, column: Column) -> np.ndarray:
    """Give the codes of an encoded date column's parts, in the shape (n_rows, n_parts)."""
    present = ~np.isnan(floats)
    seconds = _local_seconds(floats[present], column)
    codes = np.full((len(floats), len(column.derived)), np.nan, np.float32, order="F")
    for part, out in zip(column.derived, codes.T, strict=True):
        out[present] = _part(part, seconds)
    return codes


def _part(part: str, seconds: np.ndarray) -> np.ndarray:
    if part == "hour":
        return seconds // HOUR % 24
    if part == "weekday":
        return (seconds // DAY + 3) % 7  # 1970 began on a Thursday
    return (seconds // DAY).view("M8[D]").astype("M8[M]").view(np.int64) % 12


def _local_seconds(floats: np.ndarray, column: Column) -> np.ndarray:
    seconds = (np.floor(floats, dtype=np.float64) + float(column.offset)).astype(np.int64)
    if column.clock is None:
        return seconds
    return seconds + np.take(
        column.clock.offsets, np.searchsorted(column.clock.changes, seconds, "right")
    )


def _clock(zone: tzinfo | str | None) -> Clock | None:
    """Write a zone's rules down, so that no prediction depends on a database of time zones."""
    if zone is None:
        return None
    if isinstance(zone, str):  # Arrow and Polars give a name, or an offset such as "+05:30"
        is_offset = zone.startswith(("+", "-"))
        zone = datetime.strptime(zone, "%z").tzinfo if is_offset else ZoneInfo(zone)

    def offset(seconds: int) -> int:
        ahead = datetime.fromtimestamp(seconds, zone).utcoffset()
        return int(ahead.total_seconds()) if ahead else 0

    weeks = [(start, offset(start)) for start in range(0, _LAST_CHANGE, 7 * DAY)]
    changes = [
        start + bisect_left(range(start, end), True, key=lambda at: offset(at) != before)
        for (start, before), (end, after) in pairwise(weeks)
        if before != after
    ]
    offsets = tuple(map(offset, [0, *changes]))
    return Clock(tuple(changes), offsets) if any(offsets) else None
