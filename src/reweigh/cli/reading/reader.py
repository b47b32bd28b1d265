"""A table in a file of any kind, read a batch at a time."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import polars as pl

from reweigh.cli.messages import MAX_COLUMNS, InputError, NoRows, listed, quoted
from reweigh.cli.parsing.batch import RowBatch, join, tidy
from reweigh.cli.parsing.numbers import Decimal, decimal_of
from reweigh.cli.read_options import ReadOptions

BATCH_CELLS = 2**20


@dataclass(frozen=True)
class Expected:
    """What a model knows of a file that is meant for it."""

    names: Collection[str] = ()
    header: bool | None = None
    decimal_comma: bool = False
    labelled: bool = True  # whether the file is to have the target
    is_text: bool = False  # whether the model's only column is text, so that it reads messages
    classes: Collection[str] = ()
    whole_files: bool | None = None  # as in `TableNotes`


class Reader(ABC):
    """A table whose first rows have been seen."""

    unit = "row"
    has_order = True  # whether a column's position says which it is
    names: list[str]  # distinct; "column 3" where the file gives none
    head: pl.DataFrame  # the first rows
    texts: Sequence[str] = ()  # the columns that are text, whatever they look like
    ids: Sequence[str] = ()  # those that name the rows, where the user names none
    decimal = Decimal(None, "assumed")

    def __init__(self, stream: Any, source: str, options: ReadOptions, expected: Expected) -> None:
        self.source = source  # the file's name in messages
        self.place = f"{source}, {self.unit}"
        self.options, self._stream, self._expected = options, stream, expected
        self._open()

    @abstractmethod
    def _open(self) -> None:
        """Name the columns, and read the first rows."""

    @abstractmethod
    def batches(self, numbers: Collection[str]) -> Iterator[RowBatch]:
        """Yield the rows in order, once. Only the columns in `numbers` may come ready parsed."""

    def read(self, numbers: Collection[str] = ()) -> RowBatch:
        """Give all the rows, as one batch."""
        return join(list(self.batches(numbers)))

    @cached_property
    def used_names(self) -> list[str]:
        """The names, but for any last columns that only a separator at the end of each row made."""
        for at, column in reversed(list(enumerate(self.head))):
            is_empty = column.dtype == pl.String and not (tidy(column) != "").any()
            if not is_empty or (self.header and self.header[at]):
                return self.names[: at + 1]
        return self.names

    def find_name(self, name: str) -> str | None:
        """Find a column by its name, or else the only one that differs in case or spacing."""
        name = unicodedata.normalize("NFC", name)
        alike = self._names_by_folding.get(folded(name), [])
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def choose_column(self, given: str, option: str) -> str:
        """Find one column by name, or else by number: 1 is the first, and -1 the last."""
        if found := self.find_name(given):
            return found
        width = len(self.names)
        if re.fullmatch(r"-?[0-9]{1,9}", given.strip()):
            if 0 < abs(number := int(given)) <= width:
                return self.names[number - 1 if number > 0 else number]
            hint = f"the columns are numbered from 1 to {width}"
        elif self.header is None:
            hint = f"it seems to have no header, so give a number from 1 to {width}, or --header"
        elif close := get_close_matches(given, self.names, n=1):
            hint = f"did you mean {quoted(close[0])}?"
        else:
            hint = f"there are {listed(self.names)}"
        raise InputError(f"{self.source}: no column {quoted(given)} for {option}; {hint}")

    def choose_columns(self, given: Iterable[str] | None, option: str) -> list[str]:
        """Find columns from lists of names, numbers and ranges, such as "age,3,5-8"."""
        chosen = []
        for text in given or ():
            for item in [text] if self.find_name(text) else text.split(","):
                span = re.fullmatch(r"\s*([0-9]+)-([0-9]+)\s*", item)
                if span and not self.find_name(item):
                    ends = [self.choose_column(end, option) for end in span.groups()]
                    first, last = sorted(map(self.names.index, ends))
                    chosen += self.names[first : last + 1]
                else:
                    chosen.append(self.choose_column(item, option))
        return list(dict.fromkeys(chosen))

    def _check_width(self, width: int) -> None:
        if width > MAX_COLUMNS:
            raise InputError(f"{self.source}: over the limit of {MAX_COLUMNS:,} columns")

    def _name_columns(self, header: list[str] | None, width: int) -> None:
        self._check_width(width)
        self.header = header and tidy(pl.Series(header)).to_list()  # as the file gives them
        self.names = distinct_names(self.header or [""] * width)
        self._names_by_folding: dict[str, list[str]] = {}
        for name in self.names:
            self._names_by_folding.setdefault(folded(name), []).append(name)

    def _take_head(self, head: pl.DataFrame, points_may_group: bool = False) -> pl.Series:
        """Keep the first rows, judge the decimal mark by their cells of text, and give those."""
        if head.is_empty():
            raise NoRows(f"{self.source}: no rows of data")
        text = [pl.Series(dtype=pl.String), *(each for each in head if each.dtype == pl.String)]
        cells = tidy(pl.concat(text, rechunk=True))
        self.head, self.decimal = head, decimal_of(cells, self.options.decimal, points_may_group)
        return cells

    def _batch(self, cells: pl.DataFrame, lines: pl.Series) -> RowBatch:
        batch = RowBatch(cells, lines.cast(pl.Int64), self.place, self.options, self.decimal)
        return batch.without(self.options.skip)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Add its column's number to a name that is empty, comes again, or is a pattern to Polars."""
    distinct: dict[str, None] = {}
    for number, given in enumerate(names, 1):
        name = given or f"column {number}"
        while name in distinct or name[0] + name[-1] == "^$":
            name = f"{name} ({number})"
        distinct[name] = None
    return list(distinct)


def folded(name: str) -> str:
    """Reduce a column name to what counts when two are compared."""
    return " ".join(name.casefold().split())
