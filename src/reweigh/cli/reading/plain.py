"""The quick way through a text file: Polars, on blocks in which each line is one whole row."""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from reweigh.cli.reading.reader import Reader

_PLAIN_NUMBER = re.compile(r" *[-+]?\d*[.,]?\d*([eE][-+]?\d+)?")
_AHEAD = 3


class PlainParser:
    """Parses the blocks of one table, with its `numeric` columns as float64 where it can."""

    def __init__(self, table: Reader, separator: str, numeric: set[str]) -> None:
        self._separator = separator
        self._job: tuple[bytes, Future[pl.DataFrame | None]] | None = None
        self._mark = table.decimal.mark
        self._text = pl.Schema(dict.fromkeys(table.names, pl.String))
        self._typed = self._text.copy()
        self._nulls: dict[str, str] = {}
        missing = set(table.options.missing_words)
        for name in numeric:
            cells = set(table.head[name])
            if all(map(_PLAIN_NUMBER.fullmatch, cells - missing)):
                self._typed[name] = pl.Float64()
                if words := (cells & missing) - {""}:
                    self._nulls[name] = min(words)

    def running_ahead(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Pass `blocks` on, starting on the next ones while the caller works on one."""
        yield from islice(blocks, 1)  # holds the header, so it is never parsed whole
        with ThreadPoolExecutor(_AHEAD) as pool:
            jobs = ((block, pool.submit(self._parse, block)) for block in blocks)
            started = deque(islice(jobs, _AHEAD))
            while started:
                started.extend(islice(jobs, 1))
                self._job = started.popleft()
                yield self._job[0]

    def parse(self, block: bytes) -> pl.DataFrame | None:
        """Parse `block`; None if it needs reading row by row."""
        return self._job[1].result() if self._job and self._job[0] is block else self._parse(block)

    def _parse(self, block: bytes) -> pl.DataFrame | None:
        has_comment = b"#" in block and (block.startswith(b"#") or b"\n#" in block)
        if has_comment or not block.endswith(b"\n") or len(self._text) == 1:
            return None
        # Polars would take the point in 1.234 for a decimal one, whatever the table's mark.
        for typed in [False] if self._mark != "." and b"." in block else [True, False]:
            with suppress(pl.exceptions.PolarsError, OSError):
                cells = pl.read_csv(
                    block,
                    has_header=False,
                    separator=self._separator,
                    schema=self._typed if typed else self._text,
                    null_values=self._nulls if typed and self._nulls else None,
                    decimal_comma=self._mark == "," and self._separator != ",",
                )
                return cells if self._is_whole(cells, block) else None
        return None

    def _is_whole(self, cells: pl.DataFrame, block: bytes) -> bool:
        """Tell whether Polars found one full row on each line; it does not say so itself."""

        def count(character: str) -> int:
            return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))

        if self._separator == " " and (b"\t" in block or any(cells.null_count().row(0))):
            return False
        has_quotes = b'"' in block
        if has_quotes:
            padded = (c.str.starts_with(" ").any() for c in cells if c.dtype == pl.String)
            if count('"') % 2 or count("\n") != cells.height or any(padded):
                return False
        # A short row and a blank one both end without a value.
        ends_empty = _is_empty(cells.to_series(-1))
        if not ends_empty.any():
            return True
        doubtful = cells.filter(ends_empty)
        blank = pl.DataFrame(map(_is_empty, doubtful)).select(pl.all_horizontal(pl.all()).any())
        separators = count(self._separator)
        if has_quotes:
            text = (c for c in cells if c.dtype == pl.String)
            separators -= sum(
                int(c.str.count_matches(self._separator, literal=True).sum()) for c in text
            )
        return not blank.item() and separators == cells.height * (cells.width - 1)


def _is_empty(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    maybe = (column < "!").fill_null(True)  # far quicker than stripping every cell
    return (column.str.strip_chars() == "").fill_null(True) if maybe.any() else maybe
