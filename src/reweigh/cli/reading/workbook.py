"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)
from xlsxwriter.utility import xl_cell_to_rowcol

from reweigh.cli.messages import InputError, listed, quoted, say
from reweigh.cli.parsing.batch import RowBatch
from reweigh.cli.reading.grid import GridReader, Row
from reweigh.cli.reading.reader import BATCH_CELLS

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
_FORMULA = re.compile(  # its column, the rest of its cell's tag, and its result
    rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)\d+"([^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)'
    rb"\s*(?:<(?:\w+:)?v\b[^>]*>([^<]*))?"
)
_MERGED_IN_ODS = re.compile(rb'number-rows-spanned="(?!1")')
_SMALL_AREA, _SPARSE = 5_000_000, 50  # cells; cells of the area for each that is filled


class WorkbookReader(GridReader):
    """A table on one sheet of a workbook."""

    def _open(self) -> None:
        is_zip = zipfile.is_zipfile(stream := self._stream)
        uncalculated = _check_sheets(zipfile.ZipFile(stream), self.source) if is_zip else {}
        stream.seek(0)
        self._sheet = self._choose_sheet(book := CalamineWorkbook.from_filelike(stream))
        # The programs that leave formulas uncalculated number the sheets' files in order.
        number = book.sheet_names.index(self._sheet.name) + 1
        self._uncalculated = uncalculated.get(f"xl/worksheets/sheet{number}.xml", set())
        self._merged: dict[int, list[tuple[int, int]]] = {}  # by top row: (column, last row)
        with suppress(MergedCellsNotSupported):  # of which `_check_sheets` has warned
            for (top, column), (bottom, _) in self._sheet.merged_cell_ranges:
                self._merged.setdefault(top, []).append((column, bottom))
        self._survey(self._rows(1))

    def _choose_sheet(self, book: CalamineWorkbook) -> CalamineSheet:
        def load(name: str) -> CalamineSheet:
            with suppress(MergedCellsNotSupported):
                return book.get_sheet_by_name(name, load_merged_cells=True)
            return book.get_sheet_by_name(name, load_merged_cells=False)

        wanted, names = self.options.sheet, book.sheet_names
        if wanted in names:
            return load(wanted)
        if wanted is not None:
            raise InputError(f"{self.source}: no sheet {quoted(wanted)} among {listed(names)}")
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = [load(name) for name in shown or names]
        largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        # Notes are narrow; a sheet about as wide as the largest could be the data too.
        tables = [s.name for s in sheets if s.height > 1 and 2 * s.width > largest.width]
        if len(tables) > 1:
            raise InputError(f"{self.source}: tables on {listed(tables)}; choose with --sheet")
        if len(sheets) > 1:
            say(f"{self.source}: read the sheet {quoted(largest.name)}; --sheet names another")
        return largest

    def batches(self, numbers: Collection[str]) -> Iterator[RowBatch]:
        left = self._sheet.start[1] if self._sheet.start else 0
        empty = (at for at, column in enumerate(self.head, left) if set(column) <= {"", "0"})
        if names := [self.names[at - left] for at in empty if at in self._uncalculated]:
            fault = (
                f"{self.source}: the formulas in {listed(names)} were never calculated; "
                "open the file in a spreadsheet, recalculate it and save it"
            )
            if not set(names).isdisjoint(numbers):
                raise InputError(fault)
            say(f"Warning: {fault}")
        return super().batches(numbers)

    def _pieces(self, numeric: set[str]) -> Iterator[RowBatch]:
        rows = self._rows(self._first_line)
        while piece := list(islice(rows, BATCH_CELLS // len(self.names))):
            yield self._frame(self._used(piece))

    def _rows(self, first: int) -> Iterator[Row]:
        """Yield the rows from number `first`, each with the values that are merged down to it."""
        if self._sheet.start is None:
            return
        left, merged = self._sheet.start[1], dict[int, tuple[object, int]]()
        above: list[str] = []
        for row, values in enumerate(self._sheet.iter_rows()):
            cells = dict(enumerate(values, left))
            merged |= {at: (cells.get(at, ""), last) for at, last in self._merged.get(row, [])}
            filled = {at: value for at, (value, last) in merged.items() if row <= last}
            text = [_as_text(filled.get(at, cells[at])) for at in cells]
            # A row that is merged down as a whole, as a tall header is, is still one row.
            is_same_row = len(filled) > 1 and text == above and set(values) == {""}
            if row >= max(first - 1, self._sheet.start[0]) and not is_same_row:
                yield Row(row + 1, text)
            above = text


def _check_sheets(archive: zipfile.ZipFile, source: str) -> dict[str, set[int]]:
    """Look for what Calamine handles badly, and give each sheet's uncalculated columns."""
    names, uncalculated = archive.namelist(), {}
    # XlsxWriter gives each formula the result 0, and asks for them to be calculated again.
    is_stale = "xl/workbook.xml" in names and b'CalcOnLoad="1"' in archive.read("xl/workbook.xml")
    for name in filter(re.compile(r"xl/worksheets/[^/]*|content\.xml").fullmatch, names):
        columns, bottom, n_filled, is_merged = {b"A"}, 0, 0, False
        formulas, results = set[bytes](), set[bytes]()
        with archive.open(name) as xml:
            chunk = b""
            while more := xml.read(2**22):
                cells = _FILLED_CELL.findall(chunk := chunk[-200:] + more)  # a tag may straddle
                columns.update(column for column, _ in cells)
                bottom = max(bottom, *(int(row) for _, row in cells), 0)
                n_filled += len(cells)
                is_merged |= bool(_MERGED_IN_ODS.search(chunk))
                for column, tag, result in _FORMULA.findall(chunk) if b"f>" in chunk else []:
                    is_done = result.strip(b"0") if is_stale else result or b'"str"' in tag
                    (results if is_done else formulas).add(column)
        uncalculated[name] = {xl_cell_to_rowcol(f"{c.decode()}1")[1] for c in formulas - results}
        corner = max(columns, key=lambda letters: (len(letters), letters)).decode() + str(bottom)
        if bottom * (xl_cell_to_rowcol(corner)[1] + 1) > max(_SMALL_AREA, _SPARSE * n_filled):
            raise InputError(
                f"{source}: a sheet is almost empty but reaches to {corner}, which would fill the "
                "memory; delete its far cells, or save the table alone"
            )
        if is_merged:
            say(f"Warning: {source}: merged cells fill only their first row; save it as .xlsx")
    return uncalculated


def _as_text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    text = str(value).removesuffix(".0")
    # A stored 1.234 is never a thousand, whatever mark the cells stored as text use.
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text
