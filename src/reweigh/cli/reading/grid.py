"""What text files and workbooks share: rows of untyped cells, with other things among them."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import compress, dropwhile

import numpy as np
import polars as pl

from reweigh.cli.messages import InputError, counted, quoted, say
from reweigh.cli.parsing.batch import LARGEST_EXACT, Batch, is_absent, spelled, spellings, tidy
from reweigh.cli.parsing.numbers import decimal_of, to_numbers
from reweigh.cli.parsing.totals import without_totals
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.header import Expected, Row, find_top, sample, words_and_values
from reweigh.cli.reading.reader import Reader

_RULER = re.compile(r"[-+=:| ]*---[-+=:| ]*")
_WORD = re.compile(r"[^\W\d]{3}|```")
_CREDIT = re.compile(r"(?i)(data )?(sources?|notes?): ")


class GridReader(Reader):
    """A table of untyped cells, which may have titles, a header, comments and blank rows."""

    def __init__(self, source: str, options: ReadOptions) -> None:
        super().__init__(source, options)
        self._passed: Counter[str] = Counter()
        self._held: list[Row] = []  # the empty records and footnotes since the last row of data
        self._has_empty_records = False

    def _survey(self, rows: Iterable[Row], expected: Expected, points_may_group: bool) -> None:
        """Learn the layout, the decimal mark and the columns of numbers from the first rows."""
        seen = sample(row for row in rows if row.line not in (self.options.skip or ()))
        self._find_table(seen, expected)
        body = self._used([row for row in seen if row.line >= self._first_line])
        self.head = self._without_headers(self._frame(body)).cells
        if self.head.is_empty():
            raise InputError(f"{self.source}: no rows of data")
        self._passed, self._held = Counter(), []
        cells, width = tidy(pl.concat(self.head.get_columns(), rechunk=True)), self.head.width
        self.decimal = decimal_of(cells, self.options.decimal, points_may_group)
        absent = is_absent(cells, self.options).to_numpy().reshape(width, -1)
        small = to_numbers(cells, self.decimal.mark).abs() < LARGEST_EXACT
        plain = (small & ~cells.str.starts_with("=")).fill_null(False).to_numpy().reshape(width, -1)
        numeric = (absent | plain).all(axis=1) & ~absent.all(axis=1)
        self._numeric = list(compress(self.names, numeric))

    def _find_table(self, seen: list[Row], expected: Expected) -> None:
        """Find the names, the first line of data and the columns that hold no words."""
        filled = [row for row in seen if not _is_blank(row) and not _is_ruler(row)]
        if not (first := [row for row in filled if not row.may_be_comment] or filled):
            raise InputError(f"{self.source}: no rows of data")
        titles, header, width, body = find_top(first, self.place, self.options, expected)
        self._name_columns(header, width)
        full = [row.cells for row in body if len(row.cells) >= width]
        # The later rows may be footnotes.
        early = [cells for cells in full[: len(full) // 2 + 1] if cells != first[len(titles)].cells]
        words, values = words_and_values(early or full[:1], width, self.options)
        self._wordless = np.flatnonzero(values.any(axis=0) & ~words.any(axis=0))
        top = first[len(titles)].line if header else max(self._invalid(titles), default=0)
        if titles := [row for row in titles if row.line <= top]:
            self._pass_over(titles, "above")
        below = dropwhile(lambda row: row.line <= top or _is_ruler(row), seen)
        self._first_line = next((row.line for row in below), seen[-1].line + 1)

    def batches(self, numbers: Collection[str]) -> Iterator[Batch]:
        numeric = set(self._numeric).intersection(numbers)
        for batch in without_totals(
            map(self._without_headers, self._pieces(numeric)), self._numeric
        ):
            # So that every batch has the same types, however it was parsed.
            unread = [name for name, kind in batch.cells.schema.items() if kind == pl.String]
            parsed = [batch.numbers(name).cast(pl.Float64) for name in unread if name in numeric]
            yield replace(batch, cells=batch.cells.with_columns(parsed))
        for what, count in (self._passed + Counter(blank=sum(map(_is_blank, self._held)))).items():
            hint = "; --no-comments reads them as data" if what == "comment" else ""
            say(f"{self.source}: passed over {counted(count, f'{what} {self.unit}')}{hint}")
        if footnotes := [row for row in self._held if not _is_blank(row)]:
            self._pass_over(footnotes, "below")

    def _pass_over(self, rows: list[Row], where: str) -> None:
        lines, first = counted(len(rows), self.unit), quoted(" ".join(rows[0].cells).strip())
        say(f"{self.source}: passed over {lines} {where} the table, from {first}")

    def _without_headers(self, batch: Batch) -> Batch:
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
    def _pieces(self, numeric: set[str]) -> Iterator[Batch]:
        """Yield the rows from `_first_line` on, as text or, for `numeric`, as float64."""

    def _used(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Pass on the rows of data. No valid row is a comment, a ruler or a footnote.

        A line of bare separators is a record with every value missing, unless only such lines
        and footnotes follow it. So those are held back until a row of data comes.
        """
        rows = [row for row in rows if row.line not in (self.options.skip or ())]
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
        words, _ = words_and_values([row.cells for row in full], len(self.names), self.options)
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

    def _frame(self, rows: Iterable[Row]) -> Batch:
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
