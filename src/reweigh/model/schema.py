"""What a model remembers about its input columns.

Trees split on *features*: first the table's own columns, and then those derived from them.
"""

import math
import sys
from functools import cached_property
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from reweigh.model.terms import quoted

Kind = Literal["number", "category", "date", "duration", "text"]
ValueType = Literal["text", "number", "date", "duration"]
Level = str | int | float | bool

MAX_LEVELS = 10_000
DATE_PARTS: dict[str, tuple[Level, ...]] = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "hour": tuple(range(24)),
}


class Clock(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """The rules of a time zone."""

    changes: tuple[int, ...]  # when the clocks change, in seconds from the start of 1970 in UTC
    offsets: tuple[int, ...]  # the seconds that they are ahead of UTC: at first, and after each

    def __post_init__(self) -> None:
        changes, offsets = self.changes, self.offsets
        if len(offsets) != len(changes) + 1 or list(changes) != sorted(changes):
            raise ValueError("a clock needs ascending changes, and one offset more than those")
        if max(map(abs, changes + offsets)) > 2**40:
            raise ValueError("a clock's change or offset is out of range")

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        changes, offsets = np.array(self.changes, np.int64), np.array(self.offsets, np.int64)
        return offsets, changes, changes + np.maximum(offsets[:-1], offsets[1:])

    def ahead(self, seconds: Any, local: bool = False) -> Any:
        """Give the offsets at some times. A `local` time that occurs twice is the earlier."""
        offsets, changes, local_changes = self._arrays
        return offsets[(local_changes if local else changes).searchsorted(seconds, "right")]


UTC = Clock((), (0,))


class Column(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How one input column becomes numbers.

    Booleans are numbers. Dates include date-times, and count seconds from the start of 1970 in
    UTC. Durations count seconds. Text is 0, and counts only by its terms.
    """

    kind: Kind = "number"
    categories: tuple[Level, ...] = ()  # a level's code is its position; others count as missing
    offset: int = 0  # subtracted, exactly, before a value is rounded to float64
    # The types of a category's training values. A column with none of these types is refused,
    # where it would otherwise be all missing.
    holds: tuple[ValueType, ...] = ()
    ordered: bool = False  # whether the categories have an order of their own, which splits keep
    uncoded: float = 0.0  # of the training rows that had a level, the share whose level has no code
    derived: tuple[str, ...] = ()  # the features derived from it: a date's parts, or a text's terms
    clock: Clock | None = None  # the training dates' zone; without one, a date is its local time

    def __post_init__(self) -> None:
        levels = self.categories
        if self.kind != "category" and (levels or self.holds or self.ordered):
            raise ValueError(f"a {self.kind} column cannot have categories")
        if self.kind in ("category", "text") and self.offset:
            raise ValueError(f"a {self.kind} column cannot have an offset")
        if len(levels) > MAX_LEVELS or len(set(levels)) < len(levels):
            raise ValueError(f"a column's categories must be distinct and at most {MAX_LEVELS}")
        if any(isinstance(level, float) and not math.isfinite(level) for level in levels):
            raise ValueError("a category that is a number must be finite")
        if not 0 <= self.uncoded <= 1:
            raise ValueError("a column's uncoded share must lie between 0 and 1")
        if abs(self.offset) > sys.float_info.max:
            raise ValueError("a column's offset must lie within the range of float64")
        keys = set(self.derived)
        if len(keys) < len(self.derived) or not all(map(str.strip, keys)):
            raise ValueError("a column's derived features must be distinct and not blank")
        if self.kind != "text" and keys.difference(DATE_PARTS if self.kind == "date" else ()):
            raise ValueError(f"a {self.kind} column cannot have these derived features")


_PLAIN, _TERM = Column(), Column("text")
_PARTS = {part: Column("category", levels, ordered=True) for part, levels in DATE_PARTS.items()}


class Derived(NamedTuple):
    """A feature that is derived from the column at `source`, and listed there as `key`."""

    source: int
    key: str


class Schema(Struct, frozen=True, dict=True, omit_defaults=True, forbid_unknown_fields=True):
    """The input columns of a model."""

    n_columns: int
    names: tuple[str, ...] | None = None  # None if the training table had none
    special: dict[int, Column] = {}  # the columns that are not plain numbers, by position
    # Whether levels and texts count by their `normal_form`, and dates are put on their column's
    # clock. Otherwise, as before format version 3, spelling counts and no zone means UTC.
    normalized: bool = False
    # The codes that stand for a missing value. A date's is its local time, in seconds.
    missing_numbers: tuple[float | Literal["inf", "-inf"], ...] = ()  # JSON has no infinity
    missing_dates: tuple[int, ...] = ()
    missing_levels: tuple[str, ...] = ()  # they have no code, and yet are not new

    def __post_init__(self) -> None:
        if not 0 < self.n_columns <= sys.maxsize:
            raise ValueError(f"a schema cannot have {self.n_columns} columns")
        if self.names is not None and len(self.names) != self.n_columns:
            raise ValueError(f"{len(self.names)} names for {self.n_columns} columns")
        if not all(0 <= position < self.n_columns for position in self.special):
            raise ValueError(f"a column's position is not between 0 and {self.n_columns - 1}")
        if any(abs(code) > 2**40 for code in self.missing_dates):
            raise ValueError("a code for a missing date is out of range")

    @cached_property
    def derived(self) -> dict[int, Derived]:
        """The derived features, by their number. They are in the order of their columns."""
        columns = sorted(self.special)
        features = (Derived(at, key) for at in columns for key in self.special[at].derived)
        return dict(zip(count(self.n_columns), features))

    @cached_property
    def number_codes(self) -> list[float]:
        """The `missing_numbers`, as floats."""
        return [*map(float, self.missing_numbers)]

    @property
    def n_features(self) -> int:
        """The number of columns and derived features together."""
        return self.n_columns + len(self.derived)

    @property
    def text_columns(self) -> list[int]:
        """The positions of the text columns."""
        return [at for at, column in self.special.items() if column.kind == "text"]

    def with_terms(self, terms: dict[int, tuple[str, ...]]) -> "Schema":
        """Copy the schema, with other terms for the text columns at some positions."""
        changed = {at: Column("text", derived=each) for at, each in terms.items()}
        return replace(self, special=self.special | changed)

    def derived_from(self, position: int) -> range:
        """Give the numbers of the features that are derived from a column."""
        before = sum(len(column.derived) for at, column in self.special.items() if at < position)
        first = self.n_columns + before
        return range(first, first + len(self.column(position).derived))

    def source(self, feature: int) -> int:
        """Give the position of the column that a feature is, or is derived from."""
        return self.derived[feature].source if feature in self.derived else feature

    def sources(self, features: np.ndarray) -> np.ndarray:
        """Give the `source` of each of some features."""
        columns, is_derived = features.copy(), features >= self.n_columns
        columns[is_derived] = [*map(self.source, features[is_derived].tolist())]
        return columns

    def is_term(self, feature: int) -> bool:
        """Tell whether a feature is one of a text column's terms."""
        return feature in self.derived and self.special[self.source(feature)].kind == "text"

    def column(self, feature: int) -> Column:
        """Describe a column, or a derived feature.

        A date's part is an ordered category. A term is of the kind "text", and is 1 or 0.
        """
        if feature not in self.derived:
            return self.special.get(feature, _PLAIN)
        return _TERM if self.is_term(feature) else _PARTS[self.derived[feature].key]

    def name(self, feature: int) -> str:
        """Name a column, or a derived feature, for display."""
        if feature not in self.derived:
            return self.names[feature] if self.names else f"x{feature}"
        source, key = self.derived[feature]
        words = f"contains {quoted(key)}" if self.is_term(feature) else f"({key})"
        return f"{self.name(source)} {words}"
