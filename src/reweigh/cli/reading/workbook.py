"""Excel and OpenDocument workbooks."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from reweigh.cli.messages import InputError, listed, quoted, say
from reweigh.cli.parsing.batch import Batch
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.grid import GridReader
from reweigh.cli.reading.header import Expected, Row

_BATCH_CELLS = 2**20
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class WorkbookReader(GridReader):
    """A table on one sheet of a workbook."""

    def __init__(
        self, stream: IO[bytes], source: str, options: ReadOptions, expected: Expected
    ) -> None:
        super().__init__(source, options)
        self._sheet = self._choose_sheet(CalamineWorkbook.from_filelike(stream))
        self._survey(self._rows(1), expected, points_may_group=False)

    def _choose_sheet(self, book: CalamineWorkbook) -> CalamineSheet:
        load = partial(book.get_sheet_by_name, load_merged_cells=False)
        if self.options.sheet in book.sheet_names:
            return load(self.options.sheet)
        if self.options.sheet is not None:
            raise InputError(
                f"{self.source}: no sheet {quoted(self.options.sheet)} "
                f"among {listed(book.sheet_names)}"
            )
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = [load(name) for name in shown or book.sheet_names]
        largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        # Notes are narrow; a sheet about as wide as the largest could be the data too.
        tables = [s.name for s in sheets if s.height > 1 and 2 * s.width > largest.width]
        if len(tables) > 1:
            raise InputError(f"{self.source}: tables on {listed(tables)}; choose with --sheet")
        if len(sheets) > 1:
            say(f"{self.source}: read the sheet {quoted(largest.name)}; --sheet names another")
        return largest

    def _pieces(self, numeric: set[str]) -> Iterator[Batch]:
        rows = self._used(self._rows(self._first_line))
        while piece := list(islice(rows, _BATCH_CELLS // len(self.names))):
            yield self._frame(piece)

    def _rows(self, first: int) -> Iterator[Row]:
        if self._sheet.height:
            for number, values in islice(enumerate(self._sheet.iter_rows(), 1), first - 1, None):
                yield Row(number, [_as_text(value) for value in values])


def _as_text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    text = str(value).removesuffix(".0")
    # A stored 1.234 is never a thousand, whatever mark the cells stored as text use.
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text
