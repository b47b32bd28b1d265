"""Decide what kind of column some cells are, and convert cells as that kind."""

import numpy as np
from scipy.special import bdtrc

from reweigh.model.schema import MAX_LEVELS, Column, Kind
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables.categories import as_levels, learn_levels, to_codes
from reweigh.tables.cells import TIME_KINDS, Cells
from reweigh.tables.dates import on_clock
from reweigh.tables.numeric import choose_offset, is_exact, parse_numbers, spells_number, to_floats
from reweigh.tables.vocabulary import mean_words

Learned = tuple[Column, str | None]
"""A training column, and what the user should be warned of, if anything."""

FEWEST_UNSEEN = 5  # rows; a few new levels are to be expected
CHANCE = 1e-4  # of a false alarm on one column
COLLISIONS = "has distinct values too close together for float64; no split can separate those"
MOSTLY_RARE = "has levels too rare to learn from in most of its rows, which count as missing"
ALL_RARE = (
    "has levels too rare to learn from in all its rows, as an id does, and is left out. "
    "If it is free text, list it in text_features"
)
SENTENCES = (
    "has sentences that recur, and is read as categories, which the model stores whole. If it is "
    "free text, list it in text_features; if not, give it a categorical dtype"
)
TOO_MANY = f"has over {MAX_LEVELS:,} levels; all but that many of the commonest count as missing"
NUMBERS_AS_TEXT = (
    "seems to hold numbers, but is read as categories, most of them too rare to learn from. "
    "If it is a quantity, convert it to numbers"
)


def looks_categorical(cells: Cells, in_frame: bool) -> bool:
    """Apply "from_dtype". Text means categories in a frame; in an array it may spell numbers."""
    if cells.categorical or cells.values.dtype != object:
        return cells.categorical
    types = cells.types()
    if in_frame and types == {"text"}:
        return True
    return "text" in types and not all(map(spells_number, cells.values))


def learn_category(cells: Cells, row_counts: np.ndarray | None) -> Learned:
    """Describe a category column."""
    holds = tuple(sorted(cells.types()))
    if cells.ordered and 0 < cells.values.size <= MAX_LEVELS:
        in_order = tuple(dict.fromkeys(as_levels(cells.values)))
        return Column("category", in_order, holds=holds, ordered=True), None
    levels, uncoded = learn_levels(cells, row_counts)
    column = Column("category", levels, holds=holds * bool(levels), uncoded=round(uncoded, 2))
    if column.uncoded <= 0.5:
        is_wordy = len(levels) >= 50 and mean_words(map(str, levels[:1000])) >= 6
        if is_wordy and not cells.categorical:
            return column, SENTENCES
        return column, TOO_MANY if len(levels) == MAX_LEVELS and uncoded else None
    sample = cells.values[:: cells.values.size // 100 + 1]
    spells_numbers = "text" in holds and 2 * sum(map(spells_number, sample)) > sample.size
    if spells_numbers and not cells.categorical:
        return column, NUMBERS_AS_TEXT
    return column, MOSTLY_RARE if levels else ALL_RARE


def present_quantities(cells: Cells, row_counts: np.ndarray | None) -> np.ndarray:
    """Give the numbers or times of the rows whose weight is above 0."""
    values = parse_numbers(cells.values)
    return values if row_counts is None else values[cells.totals(row_counts) > 0]


def learn_quantity(values: np.ndarray, comm: Communicator = LOCAL) -> Learned:
    """Describe a column of numbers or times, which has the same dtype on every shard."""
    offset, collides = (0, False) if comm.min(is_exact(values)) else choose_offset(values, comm)
    return Column(_kind(values), offset=offset), COLLISIONS if collides else None


def encode_column(cells: Cells, column: Column, normalized: bool = False) -> np.ndarray:
    """Convert cells to one float per row. `normalized` is the schema's."""
    if column.kind == "text":
        _check_types(cells, ("text",))
        return np.zeros(cells.n_rows, np.float32)
    if column.kind == "category":
        _check_types(cells, column.holds)
        return to_codes(cells, column.categories, normalized)
    if _kind(cells.values) == column.kind:
        cells = on_clock(cells, column.clock) if normalized else cells
        return cells.per_row(to_floats(parse_numbers(cells.values), column.offset))
    _check_types(cells, (column.kind,))  # passes only if every row is missing
    return cells.per_row(np.full(cells.values.size, np.nan, dtype=np.float32))


def gained_levels(column: Column, n_unseen: int, n_present: int, n_trained: float) -> bool:
    """Say whether more rows lack a code than training and chance explain.

    By Good and Turing, new rows lack one as often as training rows did or had a level of two rows.
    Those are at most two for each level. If `n_trained` is 0, for unknown, half the rows may.
    """
    coded = 1 - column.uncoded
    lost = 0.02 * coded + 2 * (len(column.categories) + 2) / n_trained if n_trained else coded / 2
    expected = column.uncoded + min(lost, 0.9 * coded)
    return n_unseen >= FEWEST_UNSEEN and bool(bdtrc(n_unseen - 1, n_present, expected) < CHANCE)


def _check_types(cells: Cells, expected: tuple[str, ...]) -> None:
    if expected and (given := cells.types()) and given.isdisjoint(expected):
        raise ValueError(f"it held {' and '.join(expected)} values in training, not {max(given)}")


def _kind(values: np.ndarray) -> Kind:
    return TIME_KINDS.get(values.dtype.kind, "number")
