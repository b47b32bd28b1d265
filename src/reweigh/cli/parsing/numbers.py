"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 45%, (3), true, and 1:30 as seconds."""

from typing import Literal, NamedTuple

import polars as pl

from reweigh.cli.read_options import DecimalMark

# These mean "no value" among numbers, but can be real categories or labels.
NO_NUMBER = ["-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "none", "na", "n/a", "n.a.", "null"]
NO_NUMBER += ["0000-00-00", "0000-00-00 00:00:00"]  # as MySQL writes no date

# A time of day or a duration, such as 2:30 pm, 26:30:00 or "1 day, 2:30:00".
_CLOCK = (
    r"(?i)^(?:(?<days>[-+]?\d+) days?,? \+?)?(?<minus>-)?(?<hours>\d+):(?<minutes>[0-5]\d)"
    r"(?::(?<seconds>[0-5]\d(?:\.\d+)?))? ?(?<half>[ap]m)?$"
)
_REWRITES = {
    '^="(.*)"$': "$1",  # as exports guard a cell from Excel
    r"\s*\p{Sc}\s*": "",
    r"\s": " ",
    "\N{MINUS SIGN}": "-",
    r"^\((.+)\)$": "-$1",
    r"^(.+)-$": "-$1",
    r" ?%$": "e-2",
    r"^(\d\d:\d\d\.\d+)$": "0:$1",  # Excel's minutes and seconds
    r"^(\d+)\.(\d\d:\d\d:)": "$1 days $2",  # .NET's durations
    r"^([-+])(\d+) (\d\d:\d\d:)": "$1$2 days $1$3",  # Oracle's
    r"^(\d\d:\d\d:[\d.]+)[-+]\d\d(:?[03]0|:?45)?$": "$1",  # a time of day, on its own clock
    "^true$": "1",
    "^false$": "0",
}


class Decimal(NamedTuple):
    """A table's decimal mark, if it has one, and how that is known."""

    mark: DecimalMark | None
    basis: Literal["given", "shown", "assumed"]

    def doubts(self, text: pl.Series) -> pl.Series:
        """List the rows of the numbers that the evidence for the mark does not cover.

        The mark was judged from the first rows, so a later number may speak against it.
        """
        other = "," if self.mark == "." else "."
        rows = text.str.contains(other, literal=True).arg_true()
        if self.mark is None or self.basis == "given" or rows.is_empty():
            return rows.clear()
        ours, theirs = readings(text[rows])[:: 1 if self.mark == "." else -1]
        differs = ours.ne_missing(theirs) & (self.basis == "assumed")
        return rows.filter(theirs.is_not_null() & (ours.is_null() | differs))


def to_numbers(text: pl.Series, decimal: DecimalMark | None) -> pl.Series:
    """Read stripped text as float64; null where it is no number.

    A cell that only one decimal mark can explain is read by that mark. `decimal` decides a cell
    such as 1,234; without it that cell is null too.
    """
    if decimal == ".":
        plain = text.cast(pl.Float64, strict=False)
        rest = plain.is_null().arg_true()
        rest = rest.filter(text[rest].str.contains(r"(?i)^\W*(\d|true|false)"))
        if rest.is_empty():
            return plain
        point, comma = readings(text[rest])
        return plain.scatter(rest, point.fill_null(comma))
    point, comma = readings(text)
    numbers = comma.fill_null(point)
    return numbers if decimal else numbers.set((point != comma).fill_null(False), None)


def readings(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Read text twice: with a decimal point, and with a decimal comma."""
    text = text.str.to_lowercase()
    for pattern, replacement in _REWRITES.items():
        text = text.str.replace_all(pattern, replacement)
    point, comma = _read(text, ".", ","), _read(text, ",", ".")
    if text.str.contains(":", literal=True).any():
        seconds = _seconds(text)
        return point.fill_null(seconds), comma.fill_null(seconds)
    return point, comma


def _seconds(text: pl.Series) -> pl.Series:
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    names = "days", "hours", "minutes", "seconds"
    days, hours, minutes, seconds = (parts[name].cast(pl.Float64, strict=False) for name in names)
    hours = (hours % 12 + 12 * (parts["half"] == "pm").cast(int)).fill_null(hours)
    clock = 3600 * hours + 60 * minutes + seconds.fill_null(0)
    return 86400 * days.fill_null(0) + clock * (1 - 2 * parts["minus"].is_not_null().cast(int))


def _read(text: pl.Series, mark: str, other: str) -> pl.Series:
    gap = f"[{other} '\N{RIGHT SINGLE QUOTATION MARK}]"
    groups = rf"\d{{0,2}}({gap}\d{{3}})+|\d?(,\d\d)+,\d{{3}}"  # thousands, or lakhs and crores
    grouped = text.str.contains(rf"^[+-]?[1-9]({groups})([{mark}]\d*)?$")
    digits = text.str.replace_all(gap, "").str.replace(mark, ".", literal=True)
    misgrouped = (text.str.contains(gap) & ~grouped).fill_null(False)
    return digits.cast(pl.Float64, strict=False).set(misgrouped, None)


def decimal_of(cells: pl.Series, given: DecimalMark | None, points_may_group: bool) -> Decimal:
    """Find the decimal mark that `cells` show; None where they show both or leave it open."""
    if given:
        return Decimal(given, "given")
    # One cell of each shape stands for the others, as reading them all would be slow.
    marked = cells.filter(cells.str.contains("[.,]")).str.replace_all("[1-9]", "1")
    point, comma = readings(marked.str.replace_all(r"\d{4,}", "1111").unique())
    shows_point = (point.is_not_null() & comma.is_null()).any()
    shows_comma = (comma.is_not_null() & point.is_null()).any()
    if shows_point != shows_comma:
        return Decimal("." if shows_point else ",", "shown")
    # Only a comma, as in 1,234, makes the reading with a decimal point the larger.
    doubtful = shows_comma or points_may_group or (point.abs() > comma.abs()).any()
    return Decimal(None if doubtful else ".", "assumed")
