"""Rows that come as dicts, as a service gets them.

Records are opened as a table, and `encode` reads that as it does any other. One record is too small
to repay that, so its ordinary values are converted here, and only the others go to `encode`.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from reweigh.model.schema import Column, Schema
from reweigh.tables.categories import Codes, as_level
from reweigh.tables.cells import Cells, DenseTable, from_objects
from reweigh.tables.containers import Records
from reweigh.tables.dates import one_date
from reweigh.tables.encoding import encode
from reweigh.tables.numeric import Matrix

_NUMBERS = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32, np.bool_}
_LEVEL_TYPES = {str: "text", int: "number", float: "number", bool: "number"}


class RecordReader:
    """Reads records by a model's schema. They need only the columns behind the `used` features."""

    def __init__(self, schema: Schema, used: Iterable[int]) -> None:
        if schema.names is None or len(set(schema.names)) < schema.n_columns:
            raise ValueError(
                "Records are matched by name, and this model's columns have no distinct names. "
                "Pass an array of rows, or name the columns with set_feature_names."
            )
        self._schema, self._names = schema, schema.names
        self._needed = {self._names[schema.source(feature)] for feature in used}
        self._special = dict(sorted(schema.special.items()))
        self._codes = {
            at: Codes(column.categories, schema.normalized)
            for at, column in schema.special.items()
            if column.kind == "category"
        }
        self._is_dense = not schema.text_columns

    def rows(self, records: Records) -> list[list]:
        """List each record's values in the order of the columns, with None for an absent one."""
        return [self._values(record, number) for number, record in enumerate(records)]

    def table(self, records: Records) -> DenseTable:
        """Open records as a table."""
        return _open_rows(self.rows(records), self._schema)

    def frame(self, records: Records) -> Any:
        """Make a data frame of records for a learner that is not ours: pandas', if it is there."""
        rows, names = self.rows(records), list(self._names)
        if not find_spec("pandas"):
            return import_module("polars").DataFrame(
                rows, names, orient="row", infer_schema_length=None
            )
        frame = import_module("pandas").DataFrame(rows, columns=names)
        return frame.where(frame.notna(), np.nan)  # scikit-learn takes None for a level

    def encode(self, records: Records, n_trained: float) -> Matrix:
        """Convert records as `encode` does a frame of them."""
        schema = self._schema
        if len(records) == 1 and self._is_dense:
            values = self._values(records[0], 0)
            for at, column in self._special.items():
                values[at], *derived = self._convert(values[at], at, column)
                values += derived
            if _NUMBERS.issuperset(map(type, values)):
                for at in range(schema.n_columns) if schema.missing_numbers else ():
                    if at not in schema.special and values[at] in schema.number_codes:
                        values[at] = None
                try:
                    return np.array([values], np.float64)
                except OverflowError:
                    pass  # `encode` names the column
        return encode(self.table(records), schema, n_trained=n_trained)

    def _values(self, record: Mapping[str, Any], number: int) -> list:
        if not isinstance(record, (dict, Mapping)):  # the first is the quicker test
            raise TypeError(f"Record {number} is a {type(record).__name__}, not a dict.")
        if not record.keys() >= self._needed:
            absent = ", ".join(map(repr, sorted(self._needed.difference(record))))
            raise ValueError(
                f"Record {number} lacks {absent}, which the model uses. "
                "Give None for a missing value."
            )
        return [*map(record.get, self._names)]

    def _convert(self, value: Any, at: int, column: Column) -> Sequence[float]:
        """Give the float of a value that is no plain number, and those derived from it."""
        schema, held = self._schema, _LEVEL_TYPES.get(type(value))
        if value is None or (held and value != value):
            return [np.nan] * (1 + len(column.derived))
        if at in self._codes and held and (held in column.holds or not column.holds):
            return [self._codes[at][as_level(value)]]
        is_date = column.kind == "date" and isinstance(value, (str, date))
        is_plain = schema.normalized and not schema.missing_dates
        if is_date and is_plain and not getattr(value, "nanosecond", 0):
            with suppress(ValueError):
                return one_date(datetime.fromisoformat(str(value)), column)
        alone = replace(schema, n_columns=1, names=(self._names[at],), special={0: column})
        return encode(_open_rows([[value]], alone), alone)[0].tolist()


def _open_rows(rows: list[list], schema: Schema) -> DenseTable:
    def cells(at: int) -> Cells:
        column = schema.column(at)
        kind = column.holds[0] if len(column.holds) == 1 else column.kind
        values = [row[at] for row in rows]
        if kind in ("date", "duration"):
            values = [_from_iso(each, kind) if isinstance(each, str) else each for each in values]
        return from_objects(values)

    return DenseTable((len(rows), schema.n_columns), schema.names, cells, matrix=lambda: None)


def _from_iso(text: str, kind: str) -> datetime | time | timedelta:
    """Read a date, a time of day such as 14:30, or a duration such as PT2H, as JSON has them."""
    try:
        if kind == "date":
            return datetime.fromisoformat(text)
        return time.fromisoformat(text) if ":" in text else msgspec.convert(text, timedelta)
    except (ValueError, msgspec.ValidationError):
        raise ValueError(f"{text[:60]!r} is no {kind} in ISO 8601") from None
