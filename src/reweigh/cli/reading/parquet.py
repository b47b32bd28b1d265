"""Parquet files."""

from collections.abc import Collection, Iterator
from typing import IO

import polars as pl
import polars.selectors as cs

from reweigh.cli.messages import MAX_COLUMNS, InputError
from reweigh.cli.parsing.batch import Batch, tidy
from reweigh.cli.parsing.numbers import decimal_of
from reweigh.cli.parsing.totals import without_totals
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.reader import Reader

_UNNAMED_INDEX = r"^__(index_level_\d+|null_dask_index)__$"  # as pandas and Dask store one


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

    def batches(self, numbers: Collection[str]) -> Iterator[Batch]:
        return without_totals(self._pieces(), self.head.select(cs.numeric()).columns)

    def _pieces(self) -> Iterator[Batch]:
        first = 1
        for cells in self._scan.collect_batches():
            rows = pl.int_range(first, first + cells.height, eager=True)
            yield self._batch(cells, rows)
            first += cells.height
