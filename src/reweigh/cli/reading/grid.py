"""What text files and workbooks share: rows of untyped cells, with other things among them."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import polars as pl

from reweigh.cli.messages import InputError, counted, quoted, say
from reweigh.cli.parsing.batch import LARGEST_EXACT, Batch, is_absent, tidy
from reweigh.cli.parsing.numbers import decimal_of, to_numbers
from reweigh.cli.parsing.totals import SUMMARY
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.header import Expected, Row, find_top, sample
from reweigh.cli.reading.reader import Reader

_RULER = re.compile(r"[-+=:| ]*---[-+=:| ]*")
_FOOTNOTE = re.compile(r"[^\W\d]{3}|```")
CREDIT = re.compile(r"(?im)^(data )?(sources?|notes?): ")


class GridReader(Reader):
    """A table of untyped cells, which may have titles, a header, comments and blank rows."""

    def __init__(self, source: str, options: ReadOptions) -> None:
        super().__init__(source, options)
        self.names = []
        self._passed: Counter[str] = Counter()
        self._held: list[int] = []  # the lines of the empty records since the last full one
        self._has_empty_records = False
        self._footer: list[Row] = []  # the footnotes since the last full row
        self._has_credits = False  # whether rows of data start with such as "Note: "

    def _survey(self, rows: Iterable[Row], expected: Expected, points_may_group: bool) -> None:
        """Learn the layout, the decimal mark and the columns of numbers from the first rows."""
        seen = sample(row for row in rows if row.cells)
        first = list(self._used(seen))
        titles, header, width, body = find_top(first, self.place, self.options, expected)
        if not body:
            hint = "; --no-comments reads those with #" if self._passed["comment"] else ""
            raise InputError(f"{self.source}: no rows of data{hint}")
        if titles:
            self._pass_over(titles, "above")
        self._name_columns(header, width)
        self._first_line = body[0].line
        self._has_credits = any(CREDIT.match(row.cells[0]) for row in body[: len(body) // 2 + 1])
        if header or not titles:  # the data may open with empty records
            top = first[len(titles)].line if header else 0
            self._first_line = next(row.line for row in seen if row.line > top)
        self.head = self._data_only(self._frame(self._used(body))).cells
        self._passed, self._footer = Counter(), []
        if self.head.is_empty():
            raise InputError(f"{self.source}: no rows of data")
        cells = tidy(pl.concat(self.head.get_columns(), rechunk=True))
        self.decimal = decimal_of(cells, self.options.decimal, points_may_group)
        absent = is_absent(cells, self.options).to_numpy().reshape(width, -1)
        sizes = to_numbers(cells, self.decimal.mark).abs().to_numpy().reshape(width, -1)
        numeric = (absent | (sizes < LARGEST_EXACT)).all(axis=1) & ~absent.all(axis=1)
        self._numeric = {name for name, is_so in zip(self.names, numeric, strict=True) if is_so}

    def batches(self, numbers: Collection[str]) -> Iterator[Batch]:
        numeric = self._numeric.intersection(numbers)
        for piece in self._pieces(numeric):
            batch = self._data_only(piece, numeric)
            # So that every batch has the same types, however it was parsed.
            unread = [name for name, kind in batch.cells.schema.items() if kind == pl.String]
            parsed = [batch.numbers(name).cast(pl.Float64) for name in unread if name in numeric]
            if batch.cells.height:
                yield replace(batch, cells=batch.cells.with_columns(parsed))
        for what, count in (self._passed + Counter(blank=len(self._held))).items():
            hint = "; --no-comments reads them as data" if what == "comment" else ""
            say(f"{self.source}: passed over {counted(count, f'{what} {self.unit}')}{hint}")
        if self._footer:
            self._pass_over(self._footer, "below")

    def _pass_over(self, rows: list[Row], where: str) -> None:
        lines, first = counted(len(rows), self.unit), quoted(" ".join(rows[0].cells).strip())
        say(f"{self.source}: passed over {lines} {where} the table, from {first}")

    def _data_only(self, batch: Batch, numeric: Collection[str] = ()) -> Batch:
        """Drop repeats of the header, and rows with a word such as "Total" in place of a number."""
        text = {column.name: column for column in batch.cells if column.dtype == pl.String}
        marks = [("summary", text[name].str.contains(SUMMARY)) for name in text if name in numeric]
        header = dict(zip(self.names, self.header or [], strict=False))
        word = next((name for name in header if _FOOTNOTE.search(header[name])), self.names[0])
        if (
            header
            and len(text) == len(header) > 1
            and text[word].str.contains(header[word], literal=True).any()
        ):
            same = pl.DataFrame([tidy(text[name]).fill_null("") == header[name] for name in header])
            marks.append(("repeated header", same.select(pl.all_horizontal(pl.all())).to_series()))
        dropped = {line: what for what, marked in marks for line in batch.lines.filter(marked)}
        self._passed.update(dropped.values())
        return batch.filter(~batch.lines.is_in(list(dropped))) if dropped else batch

    @abstractmethod
    def _pieces(self, numeric: set[str]) -> Iterator[Batch]:
        """Yield the rows from `_first_line` on, as text or, for `numeric`, as float64."""

    def _used(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Pass on the rows that hold something.

        A line of bare separators is a record with every value missing, unless only such lines
        follow it. So it is held back until a row that holds something comes.
        """
        is_apart = False  # whether a blank row has come since the last full one
        for row in rows:
            if row.line in (self.options.skip or ()):
                continue
            if _RULER.fullmatch(text := "".join(row.cells)) and any("---" in c for c in row.cells):
                self._passed["ruled"] += 1
            elif self._is_footnote(row.cells, is_apart):
                self._footer.append(row)
            elif is_apart := not text.strip("\x1a\0 \t\xa0"):
                if self.unit == "line" and len(row.cells) == len(self.names) > 0:
                    self._held.append(row.line)
                else:
                    self._passed["blank"] += 1
            else:
                yield from self._release()
                yield row

    def _is_footnote(self, cells: list[str], is_apart: bool) -> bool:
        """Tell whether a row is like "(80 rows)" or "Source: survey, 2024"."""
        if not cells or len(self.names) < 2 or not _FOOTNOTE.search(cells[0]):
            return False
        if CREDIT.match(cells[0]) and not self._has_credits:
            return True
        if len(cells) < len(self.names):
            is_sentence = cells[0].count(" ") > 1 and all(map(_FOOTNOTE.search, cells))
            return len(cells) == 1 or ":" in cells[0] or is_sentence
        # A spreadsheet pads it with empty cells, as it does a row with values missing.
        return len(cells) > 2 and not any(cells[1:]) and (is_apart or ": " in cells[0])

    def _release(self) -> list[Row]:
        """Give the rows held back, since data follows them. `_frame` refuses a short one."""
        held, footer, self._held, self._footer = self._held, self._footer, [], []
        if held and not self._has_empty_records:
            self._has_empty_records = True
            say(
                f"{self.place} {held[0]}: a row of empty cells counts as a row of missing values; "
                f"--skip {held[0]} leaves it out"
            )
        return sorted([Row(line, [""] * len(self.names)) for line in held] + footer)

    def _frame(self, rows: Iterable[Row]) -> Batch:
        width = len(self.names)
        cells, lines = [], []
        for line, row in rows:
            if len(row) < width or "".join(row[width:]).strip():
                raise InputError(
                    f"{self.place} {line}: {counted(len(row), 'cell')} where the table has "
                    f"{width}, starting with {quoted(row[0])}; mend it, leave it out with "
                    f"--skip {line}, or give another --separator"
                )
            cells += row[:width]
            lines.append(line)
        columns = {name: cells[at::width] for at, name in enumerate(self.names)}
        frame = pl.DataFrame(columns, schema=dict.fromkeys(self.names, pl.String))
        return self._batch(frame, pl.Series(lines, dtype=pl.Int64))
