"""What text files and workbooks share: rows of untyped cells, with other things among them."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, dropwhile, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from reweigh.cli.messages import InputError, NoRows, counted, quoted, say
from reweigh.cli.parsing.batch import RowBatch, is_absent, spelled, spellings, tidy
from reweigh.cli.parsing.dates import look_like_dates
from reweigh.cli.parsing.numbers import to_numbers
from reweigh.cli.parsing.totals import without_totals
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.reader import Reader, folded
from reweigh.tables.numeric import EXACT_INTEGERS

_RULER = re.compile(r"[-+=:| ]*---[-+=:| ]*")
_WORD = re.compile(r"[^\W\d]{3}|```")
_CREDIT = re.compile(r"(?i)(data )?(sources?|notes?): ")
_LEAST_SAMPLE, _MOST_SAMPLE, _SAMPLE_CELLS = 50, 1000, 20_000  # rows, rows and cells
_ROWS_FOR_LEVELS = 20  # that show which words a column holds


class Row(NamedTuple):
    """The cells of one row, and the line on which it starts."""

    line: int
    cells: list[str]
    may_be_comment: bool = False


class GridReader(Reader):
    """A table of untyped cells, which may have titles, a header, comments and blank rows."""

    def _survey(self, rows: Iterable[Row], points_may_group: bool = False) -> None:
        """Learn the layout, the decimal mark and the columns of numbers from the first rows."""
        self._passed: Counter[str] = Counter()
        self._held: list[Row] = []  # the empty records and footnotes since the last row of data
        self._has_empty_records = False
        seen, n_cells = [], 0
        for row in islice(self._unskipped(rows), _MOST_SAMPLE):
            self._check_width(len(row.cells))
            seen.append(row)
            if (n_cells := n_cells + len(row.cells)) > _SAMPLE_CELLS and len(seen) >= _LEAST_SAMPLE:
                break
        self._find_table(seen)
        body = self._used([row for row in seen if row.line >= self._first_line])
        cells = self._take_head(self._without_headers(self._frame(body)).cells, points_may_group)
        self._passed, self._held, width = Counter(), [], self.head.width
        absent = is_absent(cells, self.options).to_numpy().reshape(width, -1)
        small = to_numbers(cells, self.decimal.mark).abs() < EXACT_INTEGERS
        plain = (small & ~cells.str.starts_with("=")).fill_null(False).to_numpy().reshape(width, -1)
        numeric = (absent | plain).all(axis=1) & ~absent.all(axis=1)
        self._numeric = list(compress(self.names, numeric))

    def _find_table(self, seen: list[Row]) -> None:
        """Find the names, the first line of data and the columns that hold no words."""
        filled = [row for row in seen if not _is_blank(row) and not _is_ruler(row)]
        if not (first := [row for row in filled if not row.may_be_comment] or filled):
            raise NoRows(f"{self.source}: no rows of data")
        start, header, width = self._find_header(first), self.header, len(self.names)
        titles, body = first[:start], first[start + bool(header) :]
        full = [row.cells for row in body if len(row.cells) >= width]
        # The later rows may be footnotes.
        early = [cells for cells in full[: len(full) // 2 + 1] if cells != first[start].cells]
        words, values = _words_and_values(early or full[:1], width, self.options)
        self._wordless = np.flatnonzero(values.any(axis=0) & ~words.any(axis=0))
        top = first[start].line if header else max(self._invalid(titles), default=0)
        self._pass_over([row for row in titles if row.line <= top], "above")
        below = dropwhile(lambda row: row.line <= top or _is_ruler(row), seen)
        self._first_line = next((row.line for row in below), seen[-1].line + 1)

    def _find_header(self, rows: list[Row]) -> int:
        """Name the columns, and give the number of titles among the first rows."""
        first, has_header = _FirstRows(rows, self.options), self.options.header
        named = _row_of_names(rows, self._expected.names) if has_header is not False else None
        top = first.top(has_header) if named is None else named
        if has_header is None:
            has_header = named is not None or first.is_header(top, self._expected.header)
        if has_header is None:
            raise InputError(
                f"{self.place} {rows[top].line}: this could be column names or data; "
                "give --header or --no-header"
            )
        body = rows[top + 1 :]
        if has_header and len(body) > 2 and first.is_units(top + 1, self.options.missing_words):
            raise InputError(
                f"{self.place} {body[0].line}: a second header or a row of units; leave it out "
                f"with --skip {body[0].line}, or the one above it with --skip {rows[top].line}"
            )
        header = _fitted_header(rows[top], body, first.width, self.place) if has_header else None
        self._name_columns(header, first.width)
        return top

    def batches(self, numbers: Collection[str]) -> Iterator[RowBatch]:
        numeric = set(self._numeric).intersection(numbers)
        pieces = map(self._without_headers, self._pieces(numeric))
        for batch in without_totals(pieces, self._numeric):
            # So that every batch has the same types, however it was parsed.
            unread = [name for name, kind in batch.cells.schema.items() if kind == pl.String]
            parsed = [batch.numbers(name).cast(pl.Float64) for name in unread if name in numeric]
            yield replace(batch, cells=batch.cells.with_columns(parsed))
        for what, count in (self._passed + Counter(blank=sum(map(_is_blank, self._held)))).items():
            hint = "; --no-comments reads them as data" if what == "comment" else ""
            say(f"{self.source}: passed over {counted(count, f'{what} {self.unit}')}{hint}")
        self._pass_over([row for row in self._held if not _is_blank(row)], "below")

    def _pass_over(self, rows: list[Row], where: str) -> None:
        if rows:
            lines, first = counted(len(rows), self.unit), quoted(" ".join(rows[0].cells).strip())
            say(f"{self.source}: passed over {lines} {where} the table, from {first}")

    def _without_headers(self, batch: RowBatch) -> RowBatch:
        """Leave out repeats of the header, unless it is one name or mere numbers."""
        header = dict(zip(self.names, self.header or [], strict=False))
        worded = (name for name in header if any(map(str.isalpha, header[name])))
        name = max(worded, key=lambda name: len(header[name]), default=None)
        if name is None or len(header) == 1 or batch.cells[name].dtype != pl.String:
            return batch
        like = batch.filter(batch.cells[name].str.contains(header[name], literal=True))
        if like.cells.is_empty():
            return batch
        cells = [spelled(like.raw(name)).fill_null("") for name in header]
        same = np.all([a == b for a, b in zip(cells, spellings(header.values()), strict=True)], 0)
        self._passed += Counter({"repeated header": int(same.sum())})
        return batch.without(like.lines.filter(same).to_list())

    @abstractmethod
    def _pieces(self, numeric: set[str]) -> Iterator[RowBatch]:
        """Yield the rows from `_first_line` on, as text or, for `numeric`, as float64."""

    def _used(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Pass on the rows of data. No valid row is a comment, a ruler or a footnote.

        A line of bare separators is a record with every value missing, unless only such lines
        and footnotes follow it. So those are held back until a row of data comes.
        """
        rows = list(self._unskipped(rows))
        kinds = {row.line: kind for row in rows if (kind := self._looks_like(row))}
        invalid = self._invalid([row for row in rows if row.line in kinds])
        for row in rows:
            kind = kinds.get(row.line)
            if kind == "blank" and max(len(row.cells), 1) == len(self.names):
                self._held.append(Row(row.line, [""] * len(self.names)))
            elif kind != "blank" and row.line not in invalid:
                yield from self._release()
                yield row
            elif kind == "footnote":
                self._held.append(row)
            else:
                self._passed[str(kind)] += 1

    def _unskipped(self, rows: Iterable[Row]) -> Iterator[Row]:
        return (row for row in rows if row.line not in (self.options.skip or ()))

    def _looks_like(self, row: Row) -> str | None:
        """Say what a row is if it is not data. A footnote is like "(80 rows)" or "Source: ONS"."""
        if _is_blank(row):
            return "blank"
        if row.may_be_comment or _is_ruler(row):
            return "comment" if row.may_be_comment else "ruled"
        if len(self.names) == 1 or not _WORD.search(first := row.cells[0]):
            return None
        is_short = len(row.cells) < len(self.names)
        is_prose = is_short and (":" in first or first.count(" ") > 1)
        return "footnote" if is_prose or _CREDIT.match(first) or not any(row.cells[1:]) else None

    def _invalid(self, rows: list[Row]) -> set[int]:
        """Find the lines that have the wrong number of cells, or a word among numbers or dates."""
        lines, full = {row.line for row in rows}, [row for row in rows if self._is_full(row)]
        words, _ = _words_and_values([row.cells for row in full], len(self.names), self.options)
        has_words = words[:, self._wordless].any(axis=1)
        return lines - {full[at].line for at in np.flatnonzero(~has_words)}

    def _is_full(self, row: Row) -> bool:
        width = len(self.names)
        return len(row.cells) >= width and not "".join(row.cells[width:]).strip()

    def _release(self) -> list[Row]:
        """Give the rows held back, since data follows them. `_frame` refuses a short one."""
        held, self._held = self._held, []
        if held and _is_blank(held[0]) and not self._has_empty_records:
            self._has_empty_records = True
            say(
                f"{self.place} {held[0].line}: a row of empty cells counts as a row of missing "
                f"values; --skip {held[0].line} leaves it out"
            )
        return held

    def _frame(self, rows: Iterable[Row]) -> RowBatch:
        width = len(self.names)
        cells, lines = [], []
        for row in rows:
            if not self._is_full(row):
                raise InputError(
                    f"{self.place} {row.line}: {counted(len(row.cells), 'cell')} where the table "
                    f"has {width}, starting with {quoted(row.cells[0])}; mend it, leave it out "
                    f"with --skip {row.line}, or give another --separator"
                )
            cells += row.cells[:width]
            lines.append(row.line)
        columns = {name: cells[at::width] for at, name in enumerate(self.names)}
        frame = pl.DataFrame(columns, schema=dict.fromkeys(self.names, pl.String))
        return self._batch(frame, pl.Series(lines, dtype=pl.Int64))


def _is_blank(row: Row) -> bool:
    return not "".join(row.cells).strip("\x1a\0 \t\xa0")


def _is_ruler(row: Row) -> bool:
    return bool(_RULER.fullmatch("".join(row.cells))) and any("---" in cell for cell in row.cells)


def _words_and_values(
    rows: list[list[str]], width: int, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the cells of some rows that hold words, and those that hold numbers or dates."""
    text = tidy(pl.Series([cell for row in rows for cell in row[:width]], dtype=pl.String))
    value = to_numbers(text, ".").is_not_null() | look_like_dates(text)
    present = (~is_absent(text, options)).to_numpy().reshape(-1, width)
    is_value = value.to_numpy().reshape(-1, width)
    return present & ~is_value, present & is_value


def _row_of_names(rows: list[Row], names: Collection[str]) -> int | None:
    wanted = {folded(name) for name in names}
    found = (len(wanted & set(map(folded, row.cells))) for row in rows[:_LEAST_SAMPLE])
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
    run = list(map(str, range(len(numbers) + 1)))
    return len(numbers) > 2 and numbers in (run[:-1], run[1:])


class _FirstRows:
    """The first rows as arrays (row, column) that tell words from numbers and dates."""

    def __init__(self, rows: list[Row], options: ReadOptions) -> None:
        self.lengths = [len(row.cells) for row in rows]
        # Titles come first, so the later rows show the width; a tie goes to the wider.
        widths = Counter(self.lengths[len(rows) // 3 :])
        self.width = width = max(widths, key=lambda length: (widths[length], length))
        self.cells = [row.cells[:width] + [""] * (width - len(row.cells)) for row in rows]
        self.filled = np.array([sum(bool(cell.strip()) for cell in row) for row in self.cells])
        self.word, self.number = _words_and_values(self.cells, width, options)
        later = slice(max(1, len(rows) // 3), None)
        self.numeric = self.number[later].sum(axis=0) > self.word[later].sum(axis=0)
        self.words_for_numbers = self.word[:, self.numeric].sum(axis=1)
        self.has_numbers = self.number[:, self.numeric].sum(axis=1) > 0
        self.is_words = (self.words_for_numbers > 0) & ~self.has_numbers

    def is_units(self, row: int, missing: list[str]) -> bool:
        """Tell whether a row has more than a stray word for numbers, or nothing but dashes."""
        marks = {cell.strip() for cell in self.cells[row]}.difference(missing)
        return marks == {"-"} or (self.is_words[row] and self.words_for_numbers[row] > 1)

    def top(self, header: bool | None) -> int:
        """Find the first row that is no title."""
        half = np.median(self.filled) / 2
        for row, (length, filled) in enumerate(zip(self.lengths, self.filled, strict=True)):
            below = min(row + 1, len(self.lengths) - 1)
            if self.filled[below] > filled and self.is_words[below]:
                continue  # a caption, above a row that names more columns
            is_data = self.has_numbers[row] and not self.words_for_numbers[row]
            if is_data or (length == self.width and filled > half):
                return row
            # A header with a name too few or too many must be reported, not passed over.
            may_be_header = header is not False and not self.number[row].any()
            is_above_data = self.lengths[below] == self.width and not self.is_words[below]
            if may_be_header and is_above_data and filled > max(1, half):
                return row
        return 0

    def is_header(self, row: int, expected: bool | None) -> bool | None:
        """Tell whether `row` names the columns; None if it could be either."""
        numbers = [self.cells[row][at] for at in np.flatnonzero(self.number[row])]
        worded = np.flatnonzero(self.word[row] & ~self.numeric)
        columns = ([cells[at].strip() for cells in self.cells[row:]] for at in worded)
        words = [(cell, Counter(below)) for cell, *below in columns]
        recurs = any(cell in rest for cell, rest in words)
        if self.is_words[row]:
            # A lone word may be a stray one, if the rest of the row is like the rows below.
            return None if recurs and self.words_for_numbers[row] == 1 else True
        if _counts_up(numbers) and not recurs:
            # pandas names the columns of an array 0, 1, 2; among fractions, that is no data.
            below = self.cells[row + 1 :]
            fractions = any("." in r[at] for r in below for at in np.flatnonzero(self.numeric))
            from_zero = numbers[0].strip() == "0"
            if fractions or from_zero:
                return True if fractions and from_zero else None
        if self.words_for_numbers[row]:
            return None
        alone = sum(
            cell not in rest and rest.total() >= _ROWS_FOR_LEVELS and min(rest.values()) > 1
            for cell, rest in words
        )
        if words and not numbers and not recurs:
            # Where no header is expected, a single new word may be a rare level.
            return None if expected is False and alone == 1 else alone > 0 or expected is not False
        # Names can be numbers, or words that recur, if another is unlike all below it.
        return None if alone and not (numbers and recurs) else False
