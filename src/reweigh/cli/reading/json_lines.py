"""JSON Lines: an object on each line.

Polars' own reader names no bad line, and refuses the NaN that Python's `json` writes.
"""

import json
from collections.abc import Collection, Iterator
from itertools import chain, islice

import polars as pl

from reweigh.cli.messages import InputError, quoted
from reweigh.cli.parsing.batch import RowBatch
from reweigh.cli.reading.decoding import LineBlocks
from reweigh.cli.reading.reader import BATCH_CELLS, Reader


class JsonLinesReader(Reader):
    """A column for each key that any line has. Its cells are text, as in any other text file."""

    unit, has_order = "line", False

    def _open(self) -> None:
        self._text = LineBlocks(self._stream, self.source, self.options.encoding)
        self._keys = list(dict.fromkeys(key for _, record in self._records() for key in record))
        self._name_columns(self._keys, len(self._keys))
        first = next(self.batches(())).cells if self._keys else pl.DataFrame()
        self._take_head(first.head(100))

    def batches(self, numbers: Collection[str]) -> Iterator[RowBatch]:
        records, schema = self._records(), dict.fromkeys(self.names, pl.String)
        while piece := dict(islice(records, BATCH_CELLS // len(schema))):
            columns = ([record.get(key) for record in piece.values()] for key in self._keys)
            text = [[None if cell is None else str(cell) for cell in cells] for cells in columns]
            yield self._batch(pl.DataFrame(text, schema, orient="col"), pl.Series(list(piece)))

    def _records(self) -> Iterator[tuple[int, dict]]:
        # Numbers keep their digits, and take the decimal mark of those that are in quotes.
        number = (lambda text: text.replace(".", ",")) if self.decimal.mark == "," else str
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
