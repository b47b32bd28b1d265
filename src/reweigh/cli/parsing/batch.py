"""Some rows of a table, and their columns as numbers, dates or text."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from reweigh.cli.messages import InputError, quoted
from reweigh.cli.parsing.dates import date_orders, lack_century, to_dates, to_utc
from reweigh.cli.parsing.numbers import NO_NUMBER, Decimal, decimal_of, readings, to_numbers
from reweigh.cli.read_options import FIRST_YEAR, DateOrder, ReadOptions
from reweigh.model.schema import UTC, Clock
from reweigh.tables.numeric import EXACT_INTEGERS

_REMEDY = "or give it to --missing, or the column to fit's --categorical or --drop"


def tidy(text: pl.Series) -> pl.Series:
    """Remove the differences that no reader sees: padding, and how accents are stored."""
    return text.str.strip_chars(" \t\r\n\0\xa0\u200b\u3000\ufeff").str.normalize("NFC")


def spelled(text: pl.Series) -> pl.Series:
    """Give each category or label one spelling, whichever program saved it."""
    text = tidy(text).str.replace('^="(.*)"$', "$1")  # as exports guard a code from Excel
    text = text.str.replace_all("\xa0", " ", literal=True).str.replace(r"^(-?\d+)\.0$", "$1")
    return text.str.replace("^(True|TRUE)$", "true").str.replace("^(False|FALSE)$", "false")


def spellings(values: Iterable[object]) -> list[str]:
    """Spell a model's classes or categories as they would be read from a file."""
    return spelled(pl.Series([str(value) for value in values], dtype=pl.String)).to_list()


@dataclass(frozen=True)
class RowBatch:
    """Some rows of a table."""

    cells: pl.DataFrame
    lines: pl.Series  # where each row starts in the file, from 1
    place: str  # what goes before a line number in a message, such as "data.csv, line"
    options: ReadOptions
    decimal: Decimal
    _distinct: dict[str, pl.Series] = field(default_factory=dict, init=False)

    def filter(self, keep: pl.Series) -> "RowBatch":
        """Keep the marked rows."""
        return replace(self, cells=self.cells.filter(keep), lines=self.lines.filter(keep))

    def without(self, lines: list[int] | None) -> "RowBatch":
        """Leave out the rows that start on some lines."""
        return self.filter(~self.lines.is_in(lines)) if lines else self

    def raw(self, name: str) -> pl.Series:
        """Give a column as the text that the file holds."""
        column = self.cells[name]
        if column.dtype.is_nested() or column.dtype == pl.Binary:
            raise self.error(name, 0, f"is of type {column.dtype}; --drop the column")
        return column.cast(pl.String)

    def distinct(self, name: str) -> pl.Series:
        """Give the distinct raw values of a column, without null."""
        if name not in self._distinct:
            self._distinct[name] = self.raw(name).unique(maintain_order=True).drop_nulls()
        return self._distinct[name]

    def read_as(
        self, name: str, kind: str, order: DateOrder | None, clock: Clock | None
    ) -> pl.Series:
        """Give a column as a "number", a "date", a "duration", "text" or a "category"."""
        if kind == "text":
            return tidy(self.raw(name)).replace("", None)
        if kind == "duration" and self.cells[name].dtype == pl.Time:
            return self.cells[name].cast(pl.Duration("ns"))
        if kind == "duration":
            seconds = self.numbers(name, "as the model needs this duration in seconds")
            return (seconds.cast(pl.Float64) * 1e6).round().cast(pl.Duration("us"), strict=False)
        if kind == "date":
            return self.dates(name, order, clock, self.options.missing or ())
        return self.numbers(name) if kind == "number" else self.text(name)

    def text(self, name: str, known: Collection[str] = ()) -> pl.Series:
        """Give a column as categories or labels; null for a missing value, unless it is `known`."""
        column, values = self.raw(name), self.distinct(name)
        clean = spelled(values)
        missing = [word for word in self.options.missing_words if word not in known]
        clean = clean.set(clean.is_in(missing), None)
        return column if clean.equals(values) else column.replace(values, clean)

    def numbers(self, name: str, remedy: str = _REMEDY) -> pl.Series:
        """Give a column as numbers, or name the first cell that is none."""
        column = self.cells[name]
        numbers = column if column.dtype.is_numeric() else self._parse_numbers(name, remedy)
        numbers = numbers.cast(pl.Float64) if numbers.dtype.is_decimal() else numbers
        if codes := self.options.missing_numbers:
            return numbers.set(numbers.cast(pl.Float64).is_in(codes).fill_null(False), None)
        return numbers

    def _parse_numbers(self, name: str, remedy: str) -> pl.Series:
        text = self._filled(name)
        # Where the table's first rows left the mark open, the column itself may show it.
        decimal = self.decimal if self.decimal.mark else decimal_of(text, None, True)
        numbers = to_numbers(text, decimal.mark).scatter(decimal.doubts(text), None)
        for row in (numbers.is_null() & text.is_not_null()).arg_true():
            ways = sum(reading[0] is not None for reading in readings(text[row : row + 1]))
            if not ways:
                raise self.error(name, row, f"is not a number; mend it, {remedy}")
            cause = "can be read two ways" if ways == 2 else "has a decimal mark unlike those above"
            raise self.error(name, row, f"{cause}; give --decimal . or --decimal ,")
        if (numbers.abs() >= EXACT_INTEGERS).any():
            whole = text.cast(pl.UInt64 if (numbers >= 2.0**63).any() else pl.Int64, strict=False)
            return whole if whole.null_count() == text.null_count() else numbers
        return numbers

    def date_order(self, name: str, usual: DateOrder | None = None) -> DateOrder | None:
        """Find whether a column's dates start with the day; `usual` decides if they do not show."""
        if self.options.dates or self.cells[name].dtype.is_temporal():
            return self.options.dates
        orders = date_orders(self.distinct(name))
        if len(orders) < 2:
            return orders[0] if orders else None
        if usual is None:
            text = self._filled(name)
            row = to_dates(text, orders[0]).ne_missing(to_dates(text, orders[1])).arg_true()[0]
            remedy = "give --dates day-first or --dates month-first"
            raise self.error(name, row, f"can be read two ways; {remedy}")
        return usual

    def dates(
        self, name: str, order: DateOrder | None, clock: Clock | None = UTC, codes: Sequence = ()
    ) -> pl.Series:
        """Give a column as date-times, null for the `codes`, or name the first cell that is none.

        Text gives instants for a column with a clock, and otherwise local times.
        """
        reading = order or "day-first", self.options.first_year or FIRST_YEAR
        if (column := self.cells[name]).dtype in (pl.Date, pl.Datetime):
            dates = column.cast(pl.Datetime("us", getattr(column.dtype, "time_zone", None)))
            local = dates.dt.replace_time_zone(None)
        else:
            local = to_dates(text := self._filled(name), *reading)
            instants = to_utc(local, text, clock)
            for row in (instants.is_null() & text.is_not_null()).arg_true():
                raise self.error(name, row, f"is not a date such as 2024-01-31; mend it, {_REMEDY}")
            dates = instants if clock else local
        missing = to_dates(pl.Series(codes, dtype=pl.String), *reading)
        return dates.scatter(local.is_in(missing.implode()).arg_true(), None)

    def century_note(self, name: str) -> str | None:
        """Say how a column of dates is read, if it leaves the century open."""
        if self.cells[name].dtype != pl.String or not lack_century(tidy(self.distinct(name))):
            return None
        first = self.options.first_year or FIRST_YEAR
        return (
            f"Read the two-digit years of {quoted(name)} as {first} to {first + 99}; "
            "--first-year gives another start"
        )

    def error(self, name: str, row: int, cause: str) -> InputError:
        """Describe a fault in one cell."""
        cell = quoted(self.cells[name].slice(row, 1).to_list()[0])
        return InputError(f"{self.place} {self.lines[row]}, {quoted(name)}: {cell} {cause}")

    def _filled(self, name: str) -> pl.Series:
        text = tidy(self.raw(name))
        return text.set(is_absent(text, self.options), None)


def join(batches: Sequence[RowBatch]) -> RowBatch:
    """Put the batches of one table end to end."""
    cells = pl.concat([batch.cells for batch in batches])
    return replace(batches[0], cells=cells, lines=pl.concat([batch.lines for batch in batches]))


def is_absent(text: pl.Series, options: ReadOptions) -> pl.Series:
    """Mark the tidy cells that stand for no value in a column of numbers or dates."""
    words = [word.lower() for word in options.missing_words + NO_NUMBER]
    return text.str.to_lowercase().is_in(words).fill_null(True)
