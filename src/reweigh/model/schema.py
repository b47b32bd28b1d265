"""What a model remembers about its input columns."""

import math
import sys
from typing import Literal

from msgspec import Struct

Kind = Literal["number", "category", "date", "duration"]
ValueType = Literal["text", "number", "date", "duration"]
Level = str | int | float | bool

MAX_LEVELS = 10_000


class Column(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How one input column becomes numbers.

    Attributes
    ----------
    kind : {"number", "category", "date", "duration"}
        Booleans are numbers. Dates include date-times, and count seconds from the start of
        1970 in UTC. Durations count seconds.
    categories : tuple
        For a category column, the levels that have a code; the code is the position.
        Any other value counts as missing.
    offset : int
        Subtracted, exactly, before a value is rounded to float64.
    holds : tuple of {"text", "number", "date", "duration"}
        For a category column, the types of its training values. A column with none of these
        types is refused, where it would otherwise be all missing.
    ordered : bool
        Whether the categories are in an order of their own, which splits keep.
    uncoded : float
        Of the training rows that had a level, the share whose level has no code.
    """

    kind: Kind = "number"
    categories: tuple[Level, ...] = ()
    offset: int = 0
    holds: tuple[ValueType, ...] = ()
    ordered: bool = False
    uncoded: float = 0.0

    def __post_init__(self) -> None:
        levels = self.categories
        if self.kind != "category" and (levels or self.holds or self.ordered):
            raise ValueError(f"a {self.kind} column cannot have categories")
        if self.kind == "category" and self.offset:
            raise ValueError("a category column cannot have an offset")
        if len(levels) > MAX_LEVELS or len(set(levels)) < len(levels):
            raise ValueError(f"a column's categories must be distinct and at most {MAX_LEVELS}")
        if any(isinstance(level, float) and not math.isfinite(level) for level in levels):
            raise ValueError("a category that is a number must be finite")
        if not 0 <= self.uncoded <= 1:
            raise ValueError("a column's uncoded share must lie between 0 and 1")
        if abs(self.offset) > sys.float_info.max:
            raise ValueError("a column's offset must lie within the range of float64")


_PLAIN = Column()


class Schema(Struct, frozen=True, forbid_unknown_fields=True):
    """The input columns of a model.

    Attributes
    ----------
    n_columns : int
    names : tuple of str or None
        None when the training data had no column names.
    special : dict of int to Column
        The columns that are not plain numbers, by position.
    """

    n_columns: int
    names: tuple[str, ...] | None = None
    special: dict[int, Column] = {}

    def __post_init__(self) -> None:
        if not 0 < self.n_columns <= sys.maxsize:
            raise ValueError(f"a schema cannot have {self.n_columns} columns")
        if self.names is not None and len(self.names) != self.n_columns:
            raise ValueError(f"{len(self.names)} names for {self.n_columns} columns")
        if not all(0 <= position < self.n_columns for position in self.special):
            raise ValueError(f"a column's position is not between 0 and {self.n_columns - 1}")

    def column(self, position: int) -> Column:
        """Describe the column at `position`."""
        return self.special.get(position, _PLAIN)

    def name(self, position: int) -> str:
        """Name the column at `position` for display."""
        return self.names[position] if self.names else f"x{position}"
