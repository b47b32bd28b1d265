"""Dates and times as people, spreadsheets and databases write them."""

import re
from contextlib import suppress
from itertools import product

import polars as pl

from reweigh.cli.read_options import DateOrder
from reweigh.model.schema import Clock
from reweigh.tables.cells import Cells
from reweigh.tables.dates import on_clock

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH, _WEEKDAY = rf"({_MONTHS})[a-z]*\.?", r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DAY, _YEAR = r"\d\d?(st|nd|rd|th)?", r"(\d\d){1,2}"
_SHAPE = (
    rf"(?i)^(\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?|({_WEEKDAY})?(\d\d?[-/.]\d\d?[-/.]{_YEAR}"
    rf"|{_DAY}[-/. ]*{_MONTH}[-/, ]*{_YEAR}|{_MONTH}[- ]+{_DAY}[-, ]+{_YEAR}|{_MONTH}[- ]\d{{4}})"
    r")($|[T:, ]+\d\d?[:.]\d)"
)
YEAR_AND_MONTH = r"^((?:19|20)\d\d)[-/](0[1-9]|1[0-2])$"  # among others, it could be a season
COMPACT_DATE = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:\.0)?$"
# Rarer forms, and how to give them that shape.
_RARE_FORMS = {
    COMPACT_DATE: "$1-$2-$3",
    r"^q([1-4])[- ](\d{4})$": "${2}q$1",  # Q3 2024
    **{rf"^(\d{{4}})[- ]?q{n}$": f"$1-{3 * n - 2}-1" for n in (1, 2, 3, 4)},  # 2024Q3
    r"([ t]\d\d?:\d\d:\d\d)[:,](\d)": "$1.$2",  # 14:30:00,123 and SQL Server's 2:30:00:123PM
    r"^(\d{4})(\d\d)(\d\d)[t ](\d\d):?(\d\d):?": "$1-$2-$3 $4:$5:",  # 20240902T143000
    r"^(\d{4}-\d\d-\d\d)-(\d\d\.)": "$1 $2",  # Db2's 2024-09-02-14.30.00
    r"^\w{3} (\w{3} +\d\d?) ([\d:]+) (utc |gmt )?(\d{4})$": "$1 $4 $2",  # Mon Sep 2 14:30:00 2024
    r"^(\d{4})-([a-z]{3})-(\d\d?)": "$3 $2 $1",  # 2024-Sep-02
    r"^(\d+)\. (\d+)\. (\d+)\.?": "$1.$2.$3",  # 2. 9. 2024
    r"^(0?[1-9]|1[0-2])/((19|20)\d\d)$": "$2-$1-1",  # 09/2024
    rf"^({_MONTHS})-(\d\d)$": "1 $1 $2",  # Excel's Sep-24
    " at ": " ",
    r"([ap])\. ?m\.": "${1}m",
}
# In this order, these bring a date in lower case to "2 sep 2024 10:30:00 pm".
_REWRITES = {
    f"^{_WEEKDAY}": "",
    r"(\d)(st|nd|rd|th)": "$1",
    _MONTH: " $1 ",
    "年(.*)月": "-$1-",
    YEAR_AND_MONTH: "$1-$2-1",
    rf"^ ({_MONTHS})[- ]+(\d{{4}})$": "1 $1 $2",
    r"^ ?(\w+)[-/., ]+(\w+)[-/., ]+(\d+)[日t:, ]*": "$1 $2 $3 ",
    r" (\d\d?)\.(\d\d)\.(\d\d)": " $1:$2:$3",
    r"\s*([ap]m)": " $1",
    r"\s+$": "",
}
_NAMED = ["%d %b %Y", "%b %d %Y"]
_NUMBERED: dict[DateOrder, str] = {"day-first": "%d %m %Y", "month-first": "%m %d %Y"}
_TIMES = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M %p", " %I:%M:%S%.f %p"]
_SHORT_YEAR = r"^(\w{1,3} \w+ )(\d\d)\b"
_ZONE = (  # a time of day, and the name or the offset of its zone
    r"((?i:[ T:,]\d\d?[:.]\d[\d:.,]*(?: ?[ap]\.? ?m\.?)?|[ T]\d{4,6}))\s*"
    r"((?i:z|utc|gmt)|(?i:utc|gmt)?\s*[-+]\d[\d:]*|[A-Z]{2,3}T|[A-Z]\w+/[\w/+-]+)$"
)
_HOURS_AHEAD = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_HOURS_AHEAD |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6}
_HOURS_AHEAD |= {"PST": -8, "PDT": -7, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}


def look_like_dates(text: pl.Series) -> pl.Series:
    """Mark the cells that have the shape of a date."""
    return _rewritten(text, _RARE_FORMS).str.contains(_SHAPE)


def lack_century(text: pl.Series) -> bool:
    """Tell whether any of some dates has a year of two digits."""
    text = _rewritten(text.filter(~text.str.contains(r"^\d{4}")), _RARE_FORMS | _REWRITES)
    return text.str.contains(_SHORT_YEAR).any()


def to_dates(cells: pl.Series, order: DateOrder, first_year: int = 2000) -> pl.Series:
    """Read stripped text as local times, whatever their zones; null where it is no date.

    A year of two digits is taken to lie in the hundred years from `first_year`.
    """
    cells = cells.str.replace(_ZONE, "$1")
    if cells.str.contains(r"^\d{4}-").all():  # ISO dates can be read quickly
        with suppress(pl.exceptions.PolarsError):
            return cells.str.to_datetime(time_unit="us", time_zone="UTC").dt.replace_time_zone(None)
    distinct = cells.unique().drop_nulls()
    dates = pl.repeat(None, len(distinct), dtype=pl.Datetime("us"), eager=True)
    text = _rewritten(distinct, _RARE_FORMS)
    plain, shaped = _rewritten(text, _REWRITES), text.str.contains(f"{_SHAPE}|{YEAR_AND_MONTH}")
    short = plain.str.extract(_SHORT_YEAR, 2).cast(pl.Int64, strict=False).fill_null(0)
    years = pl.lit(first_year + (short - first_year) % 100).cast(pl.String)
    plain = plain.to_frame().select(pl.first().str.replace(_SHORT_YEAR, "${1}" + years)).to_series()
    year_first = text.str.contains(r"^\d{4}")
    for rows, days in (year_first, ["%Y %m %d"]), (~year_first, [_NUMBERED[order], *_NAMED]):
        for day, time in product(days, _TIMES):
            unread = (shaped & rows & dates.is_null()).arg_true()
            if unread.is_empty():
                break
            read = plain[unread].str.to_datetime(day + time, time_unit="us", strict=False)
            dates = dates.scatter(unread, read)
    return cells.replace_strict(distinct, dates, default=None, return_dtype=dates.dtype)


def to_utc(local: pl.Series, text: pl.Series, clock: Clock | None) -> pl.Series:
    """Convert local times from the zones that their text names, or else from a clock."""
    zones = text.str.extract(_ZONE, 2)
    dates = pl.Series(local.name, on_clock(Cells(local.to_numpy()), clock).values)
    for zone in zones.drop_nulls().unique():
        there = (zones == zone).arg_true()
        dates = dates.scatter(there, _in_utc(local[there], zone))
    return dates.dt.replace_time_zone("UTC")


def date_orders(text: pl.Series) -> list[DateOrder]:
    """List the orders that read the most of `text`; none if the order makes no difference."""
    text = text.filter(text.str.contains(rf"(?i)^\s*({_WEEKDAY})?\d\d?[-/.] ?\d")).str.strip_chars()
    read = {order: to_dates(text, order) for order in _NUMBERED}
    most = max(dates.count() for dates in read.values())
    orders = [order for order, dates in read.items() if dates.count() == most]
    return [] if read["day-first"].equals(read["month-first"]) else orders


def _in_utc(local: pl.Series, zone: str) -> pl.Series:
    """Convert from a zone such as "+02:00", "CET" or "Europe/Berlin"; null if it is unknown."""
    zone = f"{_HOURS_AHEAD[zone]:+}" if zone in _HOURS_AHEAD else zone
    if found := re.fullmatch(r"(?i)(?:z|utc|gmt)?\s*(?:([-+])(\d\d?):?(\d\d)?:?(\d\d)?)?", zone):
        sign, hours, minutes, seconds = found.groups("0")
        return local.dt.offset_by(f"{'-' * (sign == '+')}{hours}h{minutes}m{seconds}s")
    with suppress(pl.exceptions.PolarsError):
        zoned = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return local.clear(len(local))


def _rewritten(text: pl.Series, rewrites: dict[str, str]) -> pl.Series:
    text = text.str.to_lowercase()
    for pattern, replacement in rewrites.items():
        text = text.str.replace(pattern, replacement)
    return text
