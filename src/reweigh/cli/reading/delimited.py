"""CSV and its kin.

Python's `csv` module reads any block of lines. Polars is some twenty times as fast, but it pads
short rows and gives no line numbers, so it gets the blocks in which each line is one whole row.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from reweigh.cli.messages import MAX_LINE_BYTES, InputError
from reweigh.cli.parsing.batch import RowBatch
from reweigh.cli.parsing.dates import to_dates
from reweigh.cli.read_options import SPREADSHEET_ERRORS
from reweigh.cli.reading.decoding import LineBlocks
from reweigh.cli.reading.grid import GridReader, Row
from reweigh.cli.reading.reader import folded

_SNIFFED_LINES, _SNIFFED_BYTES = 20, 2**11
_PLAIN_NUMBER = re.compile(r" *[-+]?\d*[.,]?\d*([eE][-+]?\d+)?")
# A first cell that is a lone # or a spreadsheet's error starts no comment.
_COMMENT = re.compile(f"(?!{'|'.join(map(re.escape, SPREADSHEET_ERRORS))})#(?![,;|])".encode())


class DelimitedReader(GridReader):
    """A table in a text file."""

    unit = "line"

    def _open(self) -> None:
        csv.field_size_limit(MAX_LINE_BYTES)
        self._levels: dict[int, set[str]] | None = None  # known after the survey
        text = LineBlocks(self._stream, self.source, self.options.encoding)
        first, expected = next(iter(text), b"").splitlines(), self._expected
        mark = self._separator = self.options.separator or _sniff(first, expected.names)
        points_may_group = mark == ";" or (expected.decimal_comma and mark != ",")
        self._blocks, self._line = iter(text), 1
        self._survey(chain.from_iterable(map(self._rows, self._blocks)), points_may_group)
        self._blocks, self._line = iter(text), 1  # for `_pieces`
        self._levels = {
            at: set(column)
            for at, column in enumerate(self.head)
            if self._separator != "\t" and at not in self._wordless and column.is_duplicated().all()
        }

    def _pieces(self, numeric: set[str]) -> Iterator[RowBatch]:
        missing = set(self.options.missing_words)
        heads = {name: set(self.head[name]) for name in numeric}
        plain = [n for n in numeric if all(map(_PLAIN_NUMBER.fullmatch, heads[n] - missing))]
        nulls = {name: min(words) for name in plain if (words := heads[name] & missing - {""})}
        for block in self._blocks:
            if self._line < self._first_line:
                above = block.splitlines(keepends=True)[: self._first_line - self._line]
                block, self._line = block[sum(map(len, above)) :], self._line + len(above)
            cells = self._whole_rows(block, plain, nulls)
            if cells is None:
                yield self._frame(self._used(self._rows(block)))
                continue
            if self._held:
                yield self._frame(self._release())
            lines = pl.int_range(self._line, self._line + cells.height, eager=True)
            self._line += cells.height
            yield self._batch(cells, lines)

    def _rows(self, block: bytes) -> Iterator[Row]:
        """Split a block into rows, reading on into the next where a quoted cell does."""
        lines = deque(block.splitlines())

        def onwards(taken: list[bytes]) -> Iterator[bytes]:
            while lines:
                taken.append(lines.popleft())
                yield taken[-1]
                lines.extend([] if lines else next(self._blocks, b"").splitlines())

        while lines:
            taken: list[bytes] = []
            try:
                cells = self._split(onwards(taken), strict=True)
            except csv.Error:
                cells = None
            if cells is None or (len(taken) > 1 and self._are_rows(taken)):
                # A stray quote must not swallow the rows after it.
                lines.extendleft(reversed(taken[1:]))
                cells = self._split_alone((taken := taken[:1])[0])
            yield Row(self._line, cells, self.options.comments and bool(_COMMENT.match(taken[0])))
            self._line += len(taken)

    def _split(self, lines: Iterable[bytes], **dialect: Any) -> list[str]:
        if self._separator == " ":
            lines = (line.replace(b"\t", b" ") for line in lines)
        text = (line.decode().strip(" ") + "\n" for line in lines)
        rows = csv.reader(text, delimiter=self._separator, skipinitialspace=True, **dialect)
        try:
            return next(rows)
        except UnicodeError:
            raise InputError(
                f"{self.place} {self._line}: not UTF-8 text; give the file's --encoding"
            ) from None

    def _split_alone(self, line: bytes) -> list[str]:
        """Split one line. A quote that it does not close is a plain character."""
        cells = self._split([line])
        is_open = cells and cells[-1].endswith("\n")
        return self._split([line], quoting=csv.QUOTE_NONE) if is_open else cells

    def _are_rows(self, lines: list[bytes]) -> bool:
        """Tell whether most of the lines that a pair of quotes joins are rows of the table.

        Between tabs such quotes are strays. Between other separators they are refused.
        """
        if self._levels is None or len(self.names) == 1:
            return False
        # A comma with a space after it is more likely part of a sentence.
        parted = [line for line in lines if self._separator != "," or b", " not in line]
        rows = [Row(at, self._split_alone(line)) for at, line in enumerate(parted)]
        rows = list(filter(self._is_full, rows))
        for at, levels in self._levels.items():
            counts = Counter(row.cells[at] for row in rows)
            rows = [row for row in rows if row.cells[at] in levels or counts[row.cells[at]] > 1]
        needed = (sum(map(bool, lines)) + 1) // 2 + 1
        if len(rows) < needed or len(rows) - len(self._invalid(rows)) < needed:
            return False
        if self._separator != "\t":
            raise InputError(
                f"{self.place} {self._line}: a quote opens a cell that runs to line "
                f"{self._line + len(lines) - 1}, over lines that look like rows; mend the quote"
            )
        return True

    def _whole_rows(
        self, block: bytes, numbers: list[str], nulls: dict[str, str]
    ) -> pl.DataFrame | None:
        """Read a block with Polars; None unless each of its lines is one row of data."""
        has_comment = b"#" in block and (block.startswith(b"#") or b"\n#" in block)
        if has_comment or b"---" in block or not block.endswith(b"\n") or len(self.names) == 1:
            return None
        last = block[block.rfind(b"\n", 0, -1) + 1 :].decode(errors="replace").rstrip("\r\n")
        if self._looks_like(Row(0, self._split_alone(last.encode()))):
            return None  # the next block may show it to be a footnote
        text = dict.fromkeys(self.names, pl.String)
        # Polars would take the point in 1.234 for a decimal one, whatever the table's mark.
        for typed in [[]] if self.decimal.mark != "." and b"." in block else [numbers, []]:
            with suppress(pl.exceptions.PolarsError, OSError):
                cells = pl.read_csv(
                    block,
                    has_header=False,
                    separator=self._separator,
                    schema=text | dict.fromkeys(typed, pl.Float64),
                    null_values=nulls if typed and nulls else None,
                    decimal_comma=self.decimal.mark == "," and self._separator != ",",
                )
                return cells if _are_whole(cells, block, self._separator) else None
        return None


def _are_whole(cells: pl.DataFrame, block: bytes, separator: str) -> bool:
    """Tell whether Polars found one full row on each line; it does not say so itself."""
    data = np.frombuffer(block, np.uint8)
    if separator == " " and (b"\t" in block or any(cells.null_count().row(0))):
        return False
    if b"\r" in block and (data[np.flatnonzero(data == ord("\r")) + 1] != ord("\n")).any():
        return False
    if b'"' in block:  # the two parsers agree only on quotes that enclose whole cells
        quotes = np.flatnonzero(data == ord('"'))
        outside = data[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])].tobytes()
        strays = outside.translate(None, f'{separator}"\r\n'.encode())
        if strays or len(quotes) % 2 or np.count_nonzero(data == ord("\n")) != cells.height:
            return False
    if not cells.to_series(-1).has_nulls():  # a short or blank row would end in a null
        return True
    quoted = [column for column in cells if column.dtype == pl.String] if b'"' in block else []
    inside = sum(column.str.count_matches(separator, literal=True).sum() for column in quoted)
    has_empty_row = cells.select(pl.all_horizontal(pl.all().is_null()).any()).item()
    between = int(np.count_nonzero(data == ord(separator))) - inside
    return not has_empty_row and between == cells.height * (cells.width - 1)


def _sniff(lines: list[bytes], names: Collection[str]) -> str:
    """Choose the separator from the first lines. Spaces separate where nothing else does."""
    first = list(islice((x for x in lines if x.strip() and not _COMMENT.match(x)), _SNIFFED_LINES))
    first = first or lines[:_SNIFFED_LINES]
    sample = b"\n".join(line[:_SNIFFED_BYTES] for line in first).decode(errors="replace")
    sample = sample.replace("\0", "")  # which CleverCSV refuses
    spaced = 2 * sum(b" " in line.strip() for line in first) > len(first)
    if spaced and len(names) == 1:  # the one column that a model needs may have spaces in it
        top = sample.partition("\n")[0].strip()
        is_date = not to_dates(pl.Series([top]), "day-first").has_nulls()
        spaced = not is_date and folded(top) not in map(folded, names)
    only_decimals = all(re.fullmatch(r"[^,]*|-?\d+,\d+", word) for word in sample.split())
    # A tie goes to the first, and text is likelier to hold a comma than a tab.
    marks = ["", *(mark for mark in ("\t|;" if only_decimals else "\t|;,") if mark in sample)]
    dialects = [SimpleDialect(mark, quote, "") for mark in marks for quote in ('"', "")]
    # CleverCSV's own choice is None when dialects tie, even if they have one separator.
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    return max(dialects, key=lambda each: scores[each].Q or 0).delimiter or (" " if spaced else ",")
