"""The options that settle what a file leaves open; every command that reads a table has them."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import typer

DecimalMark = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]

FIRST_YEAR = 1940
# A comma before three digits may group thousands, so such a code counts only as a word.
_CODE = re.compile(r"(?i)[-+]?(inf|(\d+(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)(e[-+]?\d+)?)")
_MISSING = ["?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"]
SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]


def option(text: str, *names: str, **settings: Any) -> Any:
    """Declare an option, by its help and then any names other than its field's."""
    return typer.Option(*names, help=text, **settings)


_option = partial(option, rich_help_panel="Reading")


def _separator(text: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise typer.BadParameter("give one character, 'tab' or 'space'")
    return mark


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise typer.BadParameter(f"'{name}' is not a known text encoding") from None
    return name


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. None leaves the choice to the reader."""

    header: Annotated[
        bool | None, _option("Whether the first row names the columns.", "--header/--no-header")
    ] = None
    separator: Annotated[
        str | None, _option("One character, 'tab' or 'space'.", metavar="CHAR", parser=_separator)
    ] = None
    encoding: Annotated[
        str | None, _option("Such as utf-8 or cp1252.", metavar="NAME", parser=_encoding)
    ] = None
    decimal: Annotated[DecimalMark | None, _option("The decimal mark.", metavar="'.'|','")] = None
    dates: Annotated[DateOrder | None, _option("How to read 01/02/2024.")] = None
    first_year: Annotated[
        int | None,
        _option(
            "The earliest that two digits mean.",
            metavar="YEAR",
            min=1000,
            max=9900,
            show_default="1940",
        ),
    ] = None
    missing: Annotated[
        list[str] | None, _option("One more word for a missing value.", metavar="WORD")
    ] = None
    not_missing: Annotated[
        list[str] | None, _option("A word, such as NA, that is a real value.", metavar="WORD")
    ] = None
    comments: Annotated[bool, _option("Whether # starts a comment line.")] = True
    keep_totals: Annotated[bool, _option("Read rows of totals as data.", "--keep-totals")] = False
    skip: Annotated[list[int] | None, _option("A line to leave out.", metavar="LINE")] = None
    sheet: Annotated[str | None, _option("The sheet of a workbook.", metavar="NAME")] = None

    @property
    def missing_numbers(self) -> list[float]:
        """The codes, such as -999, that stand for a missing value."""
        words = filter(_CODE.fullmatch, self.missing or ())
        codes = [float(word.replace(",", ".")) for word in words]
        # Also as float32 stores them, unless that could be a real count.
        rounded = [code for code in codes if code % 1 > 0 or 1e16 < abs(code) < 3.403e38]
        narrow = np.array(rounded, np.float32).tolist()
        return sorted({*codes, *narrow})

    @property
    def missing_words(self) -> list[str]:
        """The cells that stand for a missing value."""
        words = [*_MISSING, *SPREADSHEET_ERRORS, *(self.missing or ())]
        return ["", *(word for word in words if word not in (self.not_missing or ()))]
