"""Opening a table by what its file holds, whatever it is called; and reading Parquet."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl
import polars.selectors as cs

from reweigh.cli.messages import MAX_COLUMNS, InputError
from reweigh.cli.parsing.batch import RowBatch, tidy
from reweigh.cli.parsing.numbers import decimal_of
from reweigh.cli.parsing.totals import without_totals
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.decoding import first_bytes, open_bytes
from reweigh.cli.reading.delimited import DelimitedReader
from reweigh.cli.reading.message_files import MessageReader, holds_messages
from reweigh.cli.reading.reader import Expected, Reader
from reweigh.cli.reading.workbook import WorkbookReader

_UNNAMED_INDEX = r"^__(index_level_\d+|null_dask_index)__$"  # as pandas and Dask store one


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
        if (first := first_bytes(stream)).startswith(b"PAR1\x15"):
            yield ParquetReader(stream, source, options)
        elif first.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            yield WorkbookReader(stream, source, options, expected)
        elif holds_messages(first, source, options, expected):
            yield MessageReader(stream, source, options, expected)
        else:
            yield DelimitedReader(stream, source, options, expected)


class ParquetReader(Reader):
    """A table whose file gives the names and types of its columns."""

    def __init__(self, stream: IO[bytes], source: str, options: ReadOptions) -> None:
        super().__init__(source, options)
        scan = pl.scan_parquet(stream)
        given = scan.collect_schema().names()
        if len(given) > MAX_COLUMNS:
            raise InputError(f"{source}: over the limit of {MAX_COLUMNS:,} columns")
        header = tidy(pl.Series(given, dtype=pl.String)).str.replace(_UNNAMED_INDEX, "")
        self._name_columns(header.to_list(), len(given))
        self._scan = scan.rename(dict(zip(given, self.names, strict=True)))
        self._scan = self._scan.with_columns(cs.duration().dt.total_seconds(fractional=True))
        self.head = self._scan.head(100).collect()
        if self.head.is_empty():
            raise InputError(f"{source}: no rows of data")
        text = [pl.Series(dtype=pl.String), *(c for c in self.head if c.dtype == pl.String)]
        self.decimal = decimal_of(pl.concat(text), options.decimal, points_may_group=False)

    def batches(self, numbers: Collection[str]) -> Iterator[RowBatch]:
        numbered = self._scan.with_row_index("", offset=1).collect_batches()  # no column's name
        pieces = (self._batch(cells.drop(""), cells[""]) for cells in numbered)
        return without_totals(pieces, self.head.select(cs.numeric()).columns)
