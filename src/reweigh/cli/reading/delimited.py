"""CSV and its kin.

Polars parses each block that is plain CSV. It pads short rows, and knows nothing of line numbers
or runs of spaces, so any other block goes row by row through the `csv` module.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO

import clevercsv
import polars as pl

from reweigh.cli.messages import MAX_LINE_BYTES, InputError
from reweigh.cli.parsing.batch import Batch
from reweigh.cli.read_options import SPREADSHEET_ERRORS, ReadOptions
from reweigh.cli.reading.decoding import line_blocks
from reweigh.cli.reading.grid import GridReader
from reweigh.cli.reading.header import Expected, Row
from reweigh.cli.reading.lines import Lines
from reweigh.cli.reading.plain import PlainParser

_SEPARATORS = [",", ";", "\t", "|"]
_SPACED_DECIMAL = re.compile(r"(?<![^ ])(-?\d+),(\d+)(?![^ ])")
_SNIFFED_BYTES = 2**12
# A first cell that is a lone # or a spreadsheet's error starts no comment.
_COMMENT = re.compile(f"(?!{'|'.join(map(re.escape, SPREADSHEET_ERRORS))})#(?![,;|])".encode())


class DelimitedReader(GridReader):
    """A table in a text file."""

    unit = "line"

    def __init__(
        self, stream: IO[bytes], source: str, options: ReadOptions, expected: Expected
    ) -> None:
        super().__init__(source, options)
        csv.field_size_limit(MAX_LINE_BYTES)
        blocks = line_blocks(stream, source, options.encoding)
        seen: list[bytes] = []
        self._blocks = chain(seen, blocks)
        lines = Lines(_noting(blocks, seen))
        lines.load()
        self._separator = options.separator or _sniff(lines.waiting)
        points_may_group = self._separator == ";" or (
            expected.decimal_comma and self._separator != ","
        )
        self._survey(self._rows(lines, whole_file=True), expected, points_may_group)

    def _pieces(self, numeric: set[str]) -> Iterator[Batch]:
        parser = PlainParser(self, self._separator, numeric)
        lines = Lines(parser.running_ahead(self._blocks))
        lines.skip_to(self._first_line)
        while block := lines.take_block():
            cells = parser.parse(block)
            if cells is None:
                # Halving keeps most of a block quick when only a line or two are odd.
                if not lines.halve(block):
                    lines.load(block)
                    yield self._frame(self._used(self._rows(lines)))
                continue
            if self._held:
                yield self._frame(self._release())
            numbers = pl.int_range(lines.number, lines.number + cells.height, eager=True)
            lines.number += cells.height
            batch = self._batch(cells, numbers)
            yield batch.filter(~numbers.is_in(self.options.skip)) if self.options.skip else batch

    def _is_record(self, row: Row) -> bool:
        return len(row.cells) == len(self.names) > 0

    def _rows(self, lines: Lines, whole_file: bool = False) -> Iterator[Row]:
        """Split the waiting lines into cells, reading on where a quoted cell does."""
        while lines.waiting or (whole_file and lines.load()):
            number, line = lines.number, lines.pop()
            if self.options.comments and _COMMENT.match(line):
                self._passed["comment"] += 1
                continue
            try:
                yield Row(number, self._split(line, lines))
            except UnicodeError:
                raise InputError(
                    f"{self.place} {number}: not UTF-8 text; give the file's --encoding"
                ) from None

    def _split(self, line: bytes, lines: Lines) -> list[str]:
        if b'"' not in line:
            text = line.decode().rstrip("\r\n")
            if self._separator == " " or not text.strip(" "):
                return text.split()
            return text.split(self._separator)
        taken = [line]

        def record() -> Iterator[bytes]:
            yield line
            while lines.waiting or lines.load():
                taken.append(lines.pop())
                yield taken[-1]

        try:
            return self._split_quoted(record(), strict=True)
        except csv.Error:
            # A quote that breaks the rules must not swallow the rows after it.
            lines.put_back(taken[1:])
            return self._split_quoted([line.rstrip(b"\r\n")], strict=False)

    def _split_quoted(self, lines: Iterable[bytes], strict: bool) -> list[str]:
        text: Iterable[str] = (line.decode() for line in lines)
        if self._separator == " ":
            text = (line.replace("\t", " ").strip() + "\n" for line in text)
        rows = csv.reader(text, delimiter=self._separator, skipinitialspace=True, strict=strict)
        return [cell.replace("\r\n", "\n") for cell in next(rows)]


def _sniff(lines: Iterable[bytes]) -> str:
    """Choose the separator from the first lines."""
    sample: list[str] = []
    for line in islice((x for x in lines if x.strip() and not _COMMENT.match(x)), 100):
        text = line[:_SNIFFED_BYTES].decode(errors="replace").replace("\0", "")
        text = re.sub(" ?([;|\t]) ?| (?=,)", r"\1", re.sub(" +", " ", text.strip(" \r\n")))
        sample.append(text)
        if len(sample) > 10 and sum(map(len, sample)) > _SNIFFED_BYTES:
            break
    # Between spaces 1,5 is one number, unless some line has nothing but commas to separate it.
    if all(" " in line for line in sample if "," in line):
        sample = [_SPACED_DECIMAL.sub(r"\1.\2", line) for line in sample]
    # Cells may hold spaces, so those separate only where most lines have nothing else.
    bare = [re.sub('"[^"]*"', "", line) for line in sample]
    marked = sum(any(mark in line for mark in _SEPARATORS) for line in bare)
    marks = _SEPARATORS if 2 * marked > len(sample) else [*_SEPARATORS, " "]
    dialect = clevercsv.Detector().detect("\n".join(sample), marks)
    return (dialect and dialect.delimiter) or ","


def _noting(blocks: Iterator[bytes], seen: list[bytes]) -> Iterator[bytes]:
    # itertools.tee would do, but it frees what it holds only dozens of blocks at a time.
    for block in blocks:
        seen.append(block)
        yield block
