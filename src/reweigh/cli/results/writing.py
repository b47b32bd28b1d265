"""Writing results, without harm to the inputs or to whoever opens them."""

import io
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from reweigh.cli.messages import InputError, capture_messages, printable
from reweigh.cli.reading.message_files import list_folder
from reweigh.files import atomic_write

_SHEET_ROWS, _CELL_LENGTH = 2**20, 2**15 - 1
_NOT_WRITTEN = {".gz", ".zip", ".json", ".xls", ".ods", ".feather", ".arrow"}


def check_output(path: str | None, inputs: Iterable[str | None], option: str = "-o") -> None:
    """Refuse, before any work, a path that cannot be written or that is one of the inputs."""
    if path is None or path == "-":
        return
    target = Path(path).resolve()
    if target.is_dir() or path.endswith(("/", os.sep)):
        raise InputError(f"{path}: is a folder; give {option} the name of a file")
    if not os.path.exists(path) or os.path.isfile(path):
        if not target.parent.is_dir():
            raise InputError(f"{path}: there is no folder {target.parent}")
        if not all(os.access(p, os.W_OK) for p in (target.parent, target) if p.exists()):
            raise InputError(f"{path}: no permission to write there")
    for given in filter(None, inputs):
        if target.is_file() and os.path.isdir(given):
            with capture_messages(silent=True):
                check_output(path, [file for *_, file in list_folder(given)[0]], option)
        with suppress(OSError):  # a missing input is reported when it is read
            status = os.fstat(sys.stdin.fileno()) if given == "-" else os.stat(given)
            if target.is_file() and os.path.samestat(status, target.stat()):
                raise InputError(f"{path}: is also an input; give {option} another name")


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Give a failure to write, such as a full disk, the name of the file that it was for."""
    try:
        yield
    except OSError as error:
        error.filename = path
        raise


@contextmanager
def open_output(path: str) -> Iterator[BinaryIO]:
    """Open a file that appears whole or not at all, or standard output for "-"."""
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with naming(path), atomic_write(path) as stream:
            yield stream


def write_table(batches: Iterable[pl.DataFrame], path: str, sheet: str = "predictions") -> None:
    """Write batches as they come: to standard output, or to a file of the kind its name gives."""
    if (suffix := Path(path).suffix.lower()) in _NOT_WRITTEN:
        raise InputError(
            f"{path}: cannot write {suffix} files; use .csv, .tsv, .jsonl, .parquet or .xlsx"
        )
    with open_output(path) as stream:
        if suffix == ".xlsx":
            _write_workbook(batches, stream, path, sheet)
        elif suffix == ".parquet":
            pl.concat(batches).write_parquet(stream)
        elif suffix in (".jsonl", ".ndjson"):
            stream.writelines(batch.write_ndjson().encode() for batch in batches)
        else:
            _write_text(batches, stream, "\t" if suffix == ".tsv" else ",")


def _write_text(batches: Iterable[pl.DataFrame], stream: BinaryIO, separator: str) -> None:
    def guarded(text: pl.Series) -> pl.Series:
        if stream.isatty():
            text = text.map_elements(printable, return_dtype=pl.String)
        # A spreadsheet would run such a cell as a formula; an apostrophe marks it as text.
        is_text = text.cast(pl.Float64, strict=False).is_null()
        risky = is_text & text.str.contains(r"(?s)^\s*[=+\-@].")
        return ("'" + text).zip_with(risky.fill_null(False), text).alias(text.name)

    for number, batch in enumerate(batches):
        if number == 0:
            names = guarded(pl.Series(batch.columns)).to_frame().transpose()
            stream.write(names.write_csv(separator=separator, include_header=False).encode())
        safe = batch.with_columns([guarded(each) for each in batch if each.dtype == pl.String])
        stream.write(safe.write_csv(separator=separator, include_header=False).encode())


def _write_workbook(
    batches: Iterable[pl.DataFrame], stream: BinaryIO, path: str, name: str
) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    # XlsxWriter leaves its archive open when writing to it fails, so that is kept in memory.
    try:
        with Workbook(archive := io.BytesIO(), {"constant_memory": True}) as book:
            sheet, row = book.add_worksheet(name), 0
            # Left to itself, XlsxWriter makes formulas and links of text that looks like them.
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            sheet.add_write_handler(int, _write_integer)
            for batch in batches:
                for cells in ([] if row else [batch.columns]) + batch.rows():
                    if sheet.write_row(row, 0, cells):
                        raise InputError(
                            f"{path}: a sheet holds {_SHEET_ROWS:,} rows, and a cell "
                            f"{_CELL_LENGTH:,} characters; write a .csv file"
                        )
                    row += 1
    except FileCreateError as error:  # wraps the OSError of one of its temporary files
        traceback.clear_frames(error.args[0].__traceback__)  # closes that archive
        raise error.args[0] from None
    stream.write(archive.getvalue())


def _write_integer(sheet: Any, row: int, column: int, value: int, *_: Any) -> int | None:
    """Write as text what a spreadsheet would round to 15 digits; None leaves it a number."""
    return sheet.write_string(row, column, str(value)) if abs(value) >= 10**15 else None
