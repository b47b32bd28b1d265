"""Opening a table by what its file holds, whatever it is called; and Parquet and JSON Lines."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice, pairwise

import polars as pl
import polars.selectors as cs

from reweigh.cli.messages import InputError, quoted
from reweigh.cli.parsing.batch import RowBatch
from reweigh.cli.parsing.totals import without_totals
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.decoding import LineBlocks, open_bytes
from reweigh.cli.reading.delimited import DelimitedReader
from reweigh.cli.reading.message_files import MessageReader, holds_messages
from reweigh.cli.reading.reader import BATCH_CELLS, Expected, Reader
from reweigh.cli.reading.workbook import WorkbookReader

_UNNAMED_INDEX = re.compile(r"^__(index_level_\d+|null_dask_index)__$")  # from pandas and Dask
_JSON = re.compile(rb'[\s\x80-\xff]*([#/`].*\n\s*)*\[?\s*\{\s*(".*"\s*:|\})')  # after any comments


@contextmanager
def open_reader(
    path: str, options: ReadOptions, expected: Expected | None = None
) -> Iterator[Reader]:
    """Open the table in a file, on standard input for "-", or of the messages in a folder."""
    source, expected = "standard input" if path == "-" else path, expected or Expected()
    if os.path.isdir(path):
        yield MessageReader(None, path, options, expected)
        return
    with open_bytes(path, source) as stream:
        first = stream.read(2**16)
        stream.seek(0)
        kind: type[Reader] = DelimitedReader
        if first.startswith(b"PAR1\x15"):
            kind = ParquetReader
        elif first.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            kind = WorkbookReader
        elif _JSON.match(first.replace(b"\0", b"")) and not options.separator:
            kind = JsonLinesReader
        elif holds_messages(first, source, options, expected):
            kind = MessageReader
        yield kind(stream, source, options, expected)


class ParquetReader(Reader):
    """A table whose file gives the names and types of its columns."""

    def _open(self) -> None:
        scan = pl.scan_parquet(self._stream)
        given = scan.collect_schema().names()
        self._name_columns([_UNNAMED_INDEX.sub("", name) for name in given], len(given))
        self._scan = scan.rename(dict(zip(given, self.names, strict=True)))
        self._scan = self._scan.with_columns(cs.duration().dt.total_seconds(fractional=True))
        self._take_head(self._scan.head(100).collect())

    def batches(self, numbers: Collection[str]) -> Iterator[RowBatch]:
        numbered = self._scan.with_row_index("", offset=1).collect_batches()  # no column's name
        pieces = (self._batch(cells.drop(""), cells[""]) for cells in numbered)
        return without_totals(pieces, self.head.select(cs.numeric()).columns)


class JsonLinesReader(Reader):
    """An object on each line, and a column of text for each key. The last ends the most lines."""

    unit, has_order = "line", False

    def _open(self) -> None:
        self._text = LineBlocks(self._stream, self.source, self.options.encoding)
        seen = Counter(pair for _, keys in self._records() for pair in pairwise([*keys, None]))
        self._keys: list = sorted(dict.fromkeys(k for k, _ in seen), key=lambda k: seen[k, None])
        self._name_columns(self._keys, len(self._keys))
        self._take_head(next(self.batches(())).cells.head(100) if self._keys else pl.DataFrame())

    def batches(self, numbers: Collection[str]) -> Iterator[RowBatch]:
        records, schema = self._records(), dict.fromkeys(self.names, pl.String)
        while piece := dict(islice(records, BATCH_CELLS // len(schema))):
            columns = ([record.get(key) for record in piece.values()] for key in self._keys)
            text = [[None if cell is None else str(cell) for cell in cells] for cells in columns]
            yield self._batch(pl.DataFrame(text, schema, orient="col"), pl.Series(list(piece)))

    def _records(self) -> Iterator[tuple[int, dict]]:
        # Numbers keep their digits, and take the decimal mark of those that are in quotes.
        number = (lambda text: text.replace(".", ",")) if self.decimal.mark == "," else str
        # Polars' own reader names no bad line, and refuses the NaN that Python's `json` writes.
        decode = json.JSONDecoder(parse_float=number, parse_int=str).decode
        for at, line in enumerate(chain.from_iterable(map(bytes.splitlines, self._text)), 1):
            if line.strip() and at not in (self.options.skip or ()):
                try:
                    record = decode(line.decode())
                    if b"\\ud" in line.lower():  # JSON can spell half of a character
                        json.dumps(record, ensure_ascii=False).encode()
                except (ValueError, RecursionError):
                    record = None
                if not isinstance(record, dict):
                    raise InputError(
                        f"{self.place} {at}: {quoted(line.decode(errors='replace'))} is not one "
                        f"whole JSON object; mend it, or leave it out with --skip {at}"
                    )
                yield at, record
