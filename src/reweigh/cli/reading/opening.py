"""Opening a table by what its file holds, whatever it is called; and reading Parquet."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import polars as pl
import polars.selectors as cs

from reweigh.cli.parsing.batch import RowBatch
from reweigh.cli.parsing.totals import without_totals
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.decoding import first_bytes, open_bytes
from reweigh.cli.reading.delimited import DelimitedReader
from reweigh.cli.reading.json_lines import JsonLinesReader
from reweigh.cli.reading.message_files import MessageReader, holds_messages
from reweigh.cli.reading.reader import Expected, Reader
from reweigh.cli.reading.workbook import WorkbookReader

_UNNAMED_INDEX = re.compile(r"^__(index_level_\d+|null_dask_index)__$")  # from pandas and Dask
_JSON = re.compile(rb'[\s\x80-\xff]*\[?\s*\{\s*(".*"\s*:|\})')  # after any byte order mark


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
        kind: type[Reader] = DelimitedReader
        if (first := first_bytes(stream)).startswith(b"PAR1\x15"):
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
