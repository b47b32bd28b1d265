"""Dates and times as people write them."""

from itertools import product

import polars as pl

from reweigh.cli.read_options import DateOrder

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SHAPE = (
    rf"(?i)^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}"
    rf"|(\d\d?[- ]{_MONTH}|{_MONTH} \d\d?),?[- ](\d\d){{1,2}})($|[T ]\d\d?:)"
)
# A two-digit year is tried first, because %Y would read 24 as the year 24.
_NAMED = ["%d %B %y", "%d %B %Y", "%B %d %y", "%B %d %Y"]
_NUMBERED = {"day-first": ["%d %m %y", "%d %m %Y"], "month-first": ["%m %d %y", "%m %d %Y"]}
_TIMES = ["", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p"]


def look_like_dates(text: pl.Series) -> pl.Series:
    """Mark the cells that have the shape of a date."""
    return text.str.contains(_SHAPE)


def iso_dates(text: pl.Series) -> pl.Series | None:
    """Read, quickly, a column that holds nothing but ISO dates; None for any other."""
    if not text.str.contains(r"^\d{4}-").all():
        return None
    try:
        return text.str.to_datetime(time_unit="us", time_zone="UTC").dt.replace_time_zone(None)
    except pl.exceptions.PolarsError:
        return None


def to_dates(text: pl.Series, order: DateOrder) -> pl.Series:
    """Read stripped text as date-times, in UTC if it has a zone; null where it is no date."""
    dates = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True).alias(text.name)
    spaced = text.str.replace(r"^(\w+)[-/. ](\w+),?[-/. ](\d+)T?\s*", "$1 $2 $3 ").str.strip_chars()
    shaped = look_like_dates(text)
    year_first = text.str.contains(r"^\d{4}")
    for rows, days in (year_first, ["%Y %m %d"]), (~year_first, _NUMBERED[order] + _NAMED):
        for day, time in product(days, _TIMES):
            unread = (shaped & rows & dates.is_null()).arg_true()
            if unread.is_empty():
                break
            read = spaced[unread].str.to_datetime(day + time, time_unit="us", strict=False)
            dates = dates.scatter(unread, read.dt.replace_time_zone(None))
    return dates


def date_orders(text: pl.Series) -> list[DateOrder]:
    """List the orders that read the most of `text`; none if the order makes no difference."""
    text = text.filter(text.str.contains(r"^\s*\d\d?[-/.]\d")).str.strip_chars()
    day, month = to_dates(text, "day-first"), to_dates(text, "month-first")
    if day.equals(month):
        return []
    if day.null_count() == month.null_count():
        return ["day-first", "month-first"]
    return ["day-first" if day.null_count() < month.null_count() else "month-first"]
