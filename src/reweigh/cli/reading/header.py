"""Where a table starts among the first rows of a file, and what its columns are called."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from reweigh.cli.messages import MAX_COLUMNS, InputError, counted, quoted
from reweigh.cli.parsing.batch import is_absent, tidy
from reweigh.cli.parsing.dates import look_like_dates
from reweigh.cli.parsing.numbers import to_numbers
from reweigh.cli.read_options import ReadOptions

_SAMPLE_ROWS = range(50, 1000)
_SAMPLE_CELLS = 20_000
_FEW_ROWS = 20


class Row(NamedTuple):
    """The cells of one row, and the line on which it starts."""

    line: int
    cells: list[str]
    may_be_comment: bool = False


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


def sample(rows: Iterable[Row]) -> list[Row]:
    """Take as many of the first rows as it needs to tell a table's layout."""
    taken, cells = [], 0
    for row in rows:
        taken.append(row)
        cells += len(row.cells)
        if len(row.cells) > MAX_COLUMNS or len(taken) == _SAMPLE_ROWS.stop:
            break
        if cells > _SAMPLE_CELLS and len(taken) >= _SAMPLE_ROWS.start:
            break
    return taken


def find_top(
    rows: list[Row], place: str, options: ReadOptions, expected: Expected
) -> tuple[list[Row], list[str] | None, int, list[Row]]:
    """Give the titles, header, width and data of the first rows, none of which is blank."""
    if len(rows[-1].cells) > MAX_COLUMNS:
        raise InputError(f"{place} {rows[-1].line}: over the limit of {MAX_COLUMNS:,} columns")
    grid = _Grid(rows, options)
    named = _row_of_names(rows, expected.names) if options.header is not False else None
    top = grid.top(options.header) if named is None else named
    has_header = options.header
    if has_header is None:
        has_header = named is not None or grid.is_header(top, expected.header)
    if has_header is None:
        raise InputError(
            f"{place} {rows[top].line}: this could be column names or data; "
            "give --header or --no-header"
        )
    if not has_header:
        return rows[:top], None, grid.width, rows[top:]
    body = rows[top + 1 :]
    if len(body) > 2 and grid.is_units(top + 1, options.missing_words):
        raise InputError(
            f"{place} {body[0].line}: a second header or a row of units; leave it out with "
            f"--skip {body[0].line}, or the one above it with --skip {rows[top].line}"
        )
    header = _fitted_header(rows[top], body, grid.width, place)
    return rows[:top], header, len(header), body


def folded(name: str) -> str:
    """Reduce a column name to what counts when two are compared."""
    return " ".join(name.casefold().split())


def words_and_values(
    rows: list[list[str]], width: int, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the cells of some rows that hold words, and those that hold numbers or dates."""
    text = tidy(pl.Series([cell for row in rows for cell in row[:width]], dtype=pl.String))
    value = to_numbers(text, ".").is_not_null() | look_like_dates(text)
    present = (~is_absent(text, options)).to_numpy().reshape(-1, width)
    is_value = value.to_numpy().reshape(-1, width)
    return present & ~is_value, present & is_value


def _row_of_names(rows: list[Row], names: Collection[str]) -> int | None:
    if not names:
        return None
    wanted = {folded(name) for name in names}
    found = (len(wanted & set(map(folded, row.cells))) for row in rows[: _SAMPLE_ROWS.start])
    # A row of small numbers can share some with a header that numbers its columns.
    needed = len(wanted) if any(map(str.isdigit, wanted)) else len(wanted) // 2 + 1
    return next((at for at, count in enumerate(found) if count >= needed), None)


def _fitted_header(header: Row, body: list[Row], width: int, place: str) -> list[str]:
    names = tidy(pl.Series(header.cells, dtype=pl.String)).to_list()
    if not any(names[width:]):
        names = names[:width]
    rows = [row.cells for row in body if len(row.cells) == width]
    if len(names) >= width or not any(cell.strip() for row in rows for cell in row[len(names) :]):
        return names
    if len(names) == width - 1 and _counts_up([row[0] for row in rows]):
        return ["", *names]  # R writes its row numbers without a name
    raise InputError(
        f"{place} {header.line}: the header has {counted(len(names), 'name')} but the rows have "
        f"{width} cells, starting with {quoted(rows[0][0])}; add what is missing, "
        "or give --no-header to number the columns"
    )


def _counts_up(cells: Sequence[str]) -> bool:
    numbers = [cell.strip() for cell in cells]
    return len(numbers) > 2 and any(
        numbers == [str(start + step) for step in range(len(numbers))] for start in (0, 1)
    )


class _Grid:
    """The first rows as arrays (row, column) that tell words from numbers and dates."""

    def __init__(self, rows: list[Row], options: ReadOptions) -> None:
        self.lengths = [len(row.cells) for row in rows]
        # Titles come first, so the later rows show the width; a tie goes to the wider.
        widths = Counter(self.lengths[len(rows) // 3 :])
        self.width = width = max(widths, key=lambda length: (widths[length], length))
        self.cells = [row.cells[:width] + [""] * (width - len(row.cells)) for row in rows]
        self.filled = np.array([[bool(cell.strip()) for cell in row] for row in self.cells])
        self.word, self.number = words_and_values(self.cells, width, options)
        later = slice(max(1, len(rows) // 3), None)
        self.numeric = self.number[later].sum(axis=0) > self.word[later].sum(axis=0)

    def words_for_numbers(self, row: int) -> int:
        """Count the words that stand in columns of numbers."""
        return int(self.word[row, self.numeric].sum())

    def is_words(self, row: int) -> bool:
        """Tell whether a row has words, and no number, in the columns of numbers."""
        return self.words_for_numbers(row) > 0 and not self.number[row, self.numeric].any()

    def is_units(self, row: int, missing: list[str]) -> bool:
        """Tell whether a row has more than a stray word for numbers, or nothing but dashes."""
        marks = {cell.strip() for cell in self.cells[row]}.difference(missing)
        return marks == {"-"} or (self.is_words(row) and self.words_for_numbers(row) > 1)

    def top(self, header: bool | None) -> int:
        """Find the first row that is no title."""
        usual = np.median(self.filled.sum(axis=1))
        for row, length in enumerate(self.lengths):
            filled = self.filled[row].sum()
            if self._is_caption(row):
                continue
            is_data = self.number[row, self.numeric].any() and not self.words_for_numbers(row)
            if is_data or (length == self.width and filled > usual / 2):
                return row
            # A header with a name too few or too many must be reported, not passed over.
            if header is not False and filled > max(1, usual / 2) and self._heads_data(row):
                return row
        return 0

    def _is_caption(self, row: int) -> bool:
        """Tell whether a row with gaps stands above one that names more columns."""
        filled = self.filled[row : row + 2].sum(axis=1)
        return filled[-1] > filled[0] and self.is_words(row + 1)

    def _heads_data(self, row: int) -> bool:
        below = row + 1
        return (
            self.lengths[below : below + 1] == [self.width]
            and not self.is_words(below)
            and not self.number[row].any()
        )

    def _words(self, row: int) -> Iterator[tuple[str, Counter[str]]]:
        """Pair each word of `row` in a column of words with the counts of the cells below it."""
        for at in np.flatnonzero(self.word[row] & ~self.numeric):
            cell, *below = (cells[at].strip() for cells in self.cells[row:])
            yield cell, Counter(below)

    def is_header(self, row: int, expected: bool | None) -> bool | None:
        """Tell whether `row` names the columns; None if it could be either."""
        numbers = [self.cells[row][at] for at in np.flatnonzero(self.number[row])]
        words = list(self._words(row))
        recurs = any(cell in rest for cell, rest in words)
        if self.is_words(row):
            # A lone word may be a stray one, if the rest of the row is like the rows below.
            return None if recurs and self.words_for_numbers(row) == 1 else True
        if _counts_up(numbers) and not recurs:
            # pandas names the columns of an array 0, 1, 2; among fractions, that is no data.
            below = self.cells[row + 1 :]
            fractions = any("." in r[at] for r in below for at in np.flatnonzero(self.numeric))
            from_zero = numbers[0].strip() == "0"
            if fractions or from_zero:
                return True if fractions and from_zero else None
        if self.words_for_numbers(row):
            return None
        alone = sum(
            cell not in rest and rest.total() >= _FEW_ROWS and min(rest.values()) > 1
            for cell, rest in words
        )
        if words and not numbers and not recurs:
            # Where no header is expected, a single new word may be a rare level.
            return None if expected is False and alone == 1 else alone > 0 or expected is not False
        # Names can be numbers, or words that recur, if another is unlike all below it.
        return None if alone and not (numbers and recurs) else False
