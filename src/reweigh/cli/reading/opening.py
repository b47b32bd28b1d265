"""Choosing the reader for a file by what it holds, whatever it is called."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
from python_calamine import CalamineError

from reweigh.cli.messages import InputError
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.decoding import open_bytes, starts_with
from reweigh.cli.reading.delimited import DelimitedReader
from reweigh.cli.reading.header import Expected
from reweigh.cli.reading.message_files import MessageReader, holds_messages
from reweigh.cli.reading.parquet import ParquetReader
from reweigh.cli.reading.reader import Reader
from reweigh.cli.reading.workbook import WorkbookReader

_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    gzip.BadGzipFile,
    zlib.error,
    CalamineError,
    pl.exceptions.PolarsError,
)


@contextmanager
def open_table(
    path: str, options: ReadOptions, expected: Expected | None = None
) -> Iterator[Reader]:
    """Open the table in a file, on standard input for "-", or of the messages in a folder."""
    source = "standard input" if path == "-" else path
    expected = expected or Expected()
    try:
        if os.path.isdir(path):
            yield MessageReader(None, path, options, expected)
            return
        with open_bytes(path) as stream:
            if starts_with(stream, b"PAR1\x15"):
                yield ParquetReader(stream, source, options)
            elif starts_with(stream, b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                yield WorkbookReader(stream, source, options, expected)
            elif holds_messages(stream, source, options, expected):
                yield MessageReader(stream, source, options, expected)
            else:
                yield DelimitedReader(stream, source, options, expected)
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source}: damaged, or not a table ({cause})") from None
