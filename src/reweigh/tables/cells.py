"""Tables and their columns, in a form that does not depend on the container they came in."""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from itertools import count
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from reweigh.model.schema import ValueType

TIME_KINDS: dict[str, Literal["date", "duration"]] = {"M": "date", "m": "duration"}
SIMPLE_TYPES = {str, int, float, bool, Decimal, np.datetime64, np.timedelta64}
_MISSING = np.full(1, np.nan, np.float32)


class Cells(NamedTuple):
    """The cells of one column.

    Its `values` are numbers, datetime64 in UTC, timedelta64, or Python strings and numbers. None
    of them is missing, except that a float may be NaN.
    """

    values: np.ndarray
    positions: np.ndarray | None = None  # of each row's value, -1 if missing; None if one per row
    categorical: bool = False  # by the container's own dtype
    ordered: bool = False  # by that dtype; `values` then lists all its levels, in order
    zone: tzinfo | str | None = None  # that the dates came in
    ahead: np.ndarray | None = None  # for objects with zones: each one's offset, or NaT without one

    @property
    def n_rows(self) -> int:
        """How many rows there are."""
        return len(self.values if self.positions is None else self.positions)

    def types(self) -> set[ValueType]:
        """Tell what the cells hold: nothing, if every row is missing."""
        kind = self.values.dtype.kind
        if kind == "O":
            return {"text" if cls is str else "number" for cls in set(map(type, self.values))}
        blank = np.isnan(self.values).all() if kind == "f" else not self.values.size
        return set() if blank else {TIME_KINDS.get(kind, "number")}

    def per_row(self, per_value: np.ndarray) -> np.ndarray:
        """Spread one float per value over the rows, with NaN for the missing ones."""
        if self.positions is None:
            return per_value
        return np.concatenate([per_value, _MISSING]).take(self.positions)

    def totals(self, per_row: np.ndarray | None) -> np.ndarray:
        """Add up `per_row` (by default, ones) for each value."""
        if self.positions is None:
            return np.ones(self.values.size) if per_row is None else per_row
        return np.bincount(self.positions + 1, per_row, self.values.size + 1)[1:]


class DenseTable(NamedTuple):
    """A dense table whose columns are read on demand."""

    shape: tuple[int, int]
    names: tuple[str, ...] | None
    cells: Callable[[int], Cells]  # reads the column at a position
    matrix: Callable[[], np.ndarray | None]  # converts it all at once, if it is all plain numbers
    is_frame: bool = False


class SparseTable(NamedTuple):
    """A sparse table, as canonical CSR in the dtype that it came in."""

    shape: tuple[int, int]
    names: tuple[str, ...] | None
    rows: csr_array


def from_array(array: np.ndarray) -> Cells:
    """Read a one-dimensional array of any dtype, masked or not."""
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported")
    if kind not in "biufMm":
        return from_objects(array.tolist())
    if kind not in TIME_KINDS and type(array) is np.ndarray:
        return Cells(array)
    values, missing = np.asarray(array), np.ma.getmaskarray(array)
    if kind in TIME_KINDS:
        missing = missing | np.isnat(values)
    return from_present(values[~missing], missing)


def from_present(values: np.ndarray, missing: np.ndarray) -> Cells:
    """Join the values of the rows that have one to the mask of the rows that do not."""
    return Cells(values, np.where(missing, -1, np.cumsum(~missing) - 1) if missing.any() else None)


def from_objects(items: list) -> Cells:
    """Read a list with one Python object per row."""
    if all(type(item) is float or item is None for item in items):
        return Cells(np.array(items, dtype=np.float64))
    cells = from_distinct(*factorize(items))
    # Times in a zone can be equal and yet have different offsets, so none stands for another.
    return cells if cells.ahead is None else from_distinct(items, np.arange(len(items)))


def from_distinct(distinct: list, positions: np.ndarray) -> Cells:
    """Read distinct Python objects, given each row's position among them (-1 if missing)."""
    if set(map(type, distinct)) <= {str, int, bool}:  # none is missing, and all are simple
        return Cells(np.array(distinct, dtype=object), positions)
    items = [item for item in distinct if not is_missing(item)]
    present = [*map(_simplify, items)]
    if len(present) < len(distinct):
        missing = np.array([*map(is_missing, distinct), True])
        positions = np.where(missing, -1, np.cumsum(~missing) - 1)[positions]
    types = set(map(type, present))
    if types.isdisjoint({np.datetime64, np.timedelta64}):
        return Cells(np.array(present, dtype=object), positions)
    if len(types) > 1:
        raise ValueError("it mixes dates or durations with other values")
    zone, *others = zones = [getattr(item, "tzinfo", None) for item in items]
    if not any(zones):
        return Cells(_join_times(present), positions)
    zone = zone if all(str(other) == str(zone) for other in others) else None
    ahead = [item.utcoffset() if isinstance(item, datetime) else None for item in items]
    return Cells(_join_times(present), positions, zone=zone, ahead=np.array(ahead, "m8[s]"))


def _join_times(items: list) -> np.ndarray:
    """Give times the finest unit among them, in which NumPy lets the others overflow silently."""
    times = np.array(items)
    seconds = f"{times.dtype.kind}8[s]"
    coarser = [item for item in items if item.dtype != times.dtype]
    if (np.array(coarser, times.dtype).astype(seconds) != np.array(coarser, seconds)).any():
        raise ValueError("no one time unit holds all its values; convert it to one dtype")
    return times


def factorize(items: list) -> tuple[list, np.ndarray]:
    """Find the distinct items by hashing, and the position of each item among them."""
    position: defaultdict[Any, int] = defaultdict(count().__next__)
    try:
        positions = np.fromiter(map(position.__getitem__, items), np.int32, len(items))
    except TypeError:
        raise _unreadable(next((i for i in items if not isinstance(i, Hashable)), ())) from None
    return list(position), positions


def is_missing(item: Any) -> bool:
    """Recognise None, NaN, NaT and pandas' NA."""
    return item is None or item is getattr(sys.modules.get("pandas"), "NA", None) or item != item


def _simplify(item: Any) -> Any:
    """Reduce an object to a Python string or number, or to a NumPy time."""
    if type(item) in SIMPLE_TYPES:
        return item
    item = getattr(item, "start_time", item)  # a pandas period
    if isinstance(item, time):
        item = datetime.combine(date.min, item, tzinfo=None) - datetime.min
    if isinstance(item, date | timedelta):
        if hasattr(item, "asm8"):  # pandas' times hold nanoseconds, which NumPy would drop
            return item.asm8
        if isinstance(item, datetime) and item.tzinfo:
            item = item.astimezone(UTC).replace(tzinfo=None)
        return np.timedelta64(item) if isinstance(item, timedelta) else np.datetime64(item)
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, Real):
        return item
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    if isinstance(item, str):
        return str.__str__(item)  # the text itself, also for a member of an enumeration
    if isinstance(item, complex):
        raise ValueError("Complex data not supported")
    if type(item).__repr__ is object.__repr__:  # its text would be a memory address
        raise _unreadable(item)
    return str(item)


def _unreadable(item: Any) -> TypeError:
    return TypeError(
        f"each argument must be a string, a number or a date, not {type(item).__name__!r}"
    )
