"""Turn numbers, dates and durations into floats, and keep distinct values distinct."""

import math
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from reweigh.model.outputs import bisect_floats
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables.cells import TIME_KINDS

Matrix: TypeAlias = np.ndarray | csr_array
"""An aligned, native float32 or float64 array in any layout, or a canonical CSR array of such."""

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
EXACT_INTEGERS = 2**53
# A 64-bit integer that is a multiple of this is exact in float64. Offsets are such multiples.
OFFSET_STEP = 2**11
_UNITS = ["s", "ms", "us", "ns", "ps", "fs", "as"]
TICKS_PER_SECOND = {unit: 1000**i for i, unit in enumerate(_UNITS)}
_VALUES_AT_ONCE = 2**20


def exact_floats(array: np.ndarray) -> np.ndarray | None:
    """Convert numbers to floats that hold them exactly, or return None if there are none such."""
    if array.dtype in FLOATS and array.flags.aligned:
        return array
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind not in "biuf" or size > 8:
        return None
    if kind == "f" or size <= 2:
        return np.require(array, np.float64 if size == 8 else np.float32, "A")
    largest = max(-int(array.min(initial=0)), int(array.max(initial=0)))
    if largest > EXACT_INTEGERS:
        return None
    return array.astype(np.float32 if largest <= 2**24 else np.float64)


def may_be_rounded(floats: np.ndarray) -> bool:
    """Tell whether integers may have lost digits on their way into `floats`."""
    low, high = (extreme.reduce(floats, axis=None, initial=0) for extreme in (np.fmin, np.fmax))
    return max(-float(low), float(high)) >= EXACT_INTEGERS


def parse_numbers(values: np.ndarray) -> np.ndarray:
    """Replace text by the numbers that it spells, raising ValueError if it spells none."""
    if values.dtype != object:
        return values
    try:
        numbers = [_parse(value) if isinstance(value, str) else value for value in values.tolist()]
    except ValueError as error:
        raise ValueError(
            f"{error}. The column is read as numbers; to fit it as categories, "
            "list it in categorical_features."
        ) from None
    exact = all(
        type(number) is float or (isinstance(number, int) and abs(number) <= EXACT_INTEGERS)
        for number in numbers
    )
    return np.array(numbers, dtype=np.float64 if exact else object)


def spells_number(value: object) -> bool:
    """Tell whether `parse_numbers` can read a value."""
    try:
        return not isinstance(value, str) or _parse(value) is not None
    except ValueError:
        return False


def _parse(text: str) -> int | float:
    number = float(text)
    return int(text) if abs(number) >= EXACT_INTEGERS and text.strip(" +-").isdecimal() else number


def to_floats(values: np.ndarray, offset: int = 0) -> np.ndarray:
    """Subtract `offset`, then round to floats. Times are counted in seconds."""
    if not offset and (floats := exact_floats(values)) is not None:
        return floats
    kind = values.dtype.kind
    if kind in TIME_KINDS:
        seconds, fraction = _split_seconds(values)
        return to_floats(seconds, offset) + fraction
    if kind == "O":
        return np.array([value - offset for value in values.tolist()], dtype=np.float64)
    if kind in "iu" and values.itemsize == 8:
        low = values % OFFSET_STEP  # both parts are exact as floats, so only their sum is rounded
        return ((values - low).astype(np.float64) - float(offset)) + low
    return (values.astype(np.result_type(values, np.float64)) - float(offset)).astype(np.float64)


def _split_seconds(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split times into whole seconds and a fraction, neither of which depends on their unit."""
    unit, _ = np.datetime_data(times.dtype)
    if unit not in TICKS_PER_SECOND:
        unit = "s"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    seconds, rest = np.divmod(ticks, TICKS_PER_SECOND[unit])
    return seconds, rest / TICKS_PER_SECOND[unit]


def is_exact(values: np.ndarray) -> bool:
    """Tell whether floats hold these values as they are."""
    if values.dtype.kind in TIME_KINDS:
        seconds, fraction = _split_seconds(values)
        return not fraction.any() and is_exact(seconds)
    return exact_floats(values) is not None


def choose_offset(values: np.ndarray, comm: Communicator = LOCAL) -> tuple[int, bool]:
    """Find the offset that keeps the most values apart, and tell whether some still collide."""
    ordered = np.sort(values[values == values])
    rough = to_floats(ordered).astype(np.float64)
    rough = rough[np.isfinite(rough)]
    if not (size := comm.sum(rough.size)):
        return 0, False
    low, high = comm.min(rough.min(initial=np.inf)), comm.max(rough.max(initial=-np.inf))
    centres = low / 2 + high / 2, _nth_least(rough, size // 2, comm)
    middle, median = (int(centre) // OFFSET_STEP * OFFSET_STEP for centre in centres)
    # Small decimals read best as they are; integers and times gain digits from being centred.
    small = values.dtype.kind in "Of" and max(-low, high) < EXACT_INTEGERS
    collisions = {}
    for offset in (0, middle, median) if small else (middle, median, 0):
        collisions[offset] = count_collisions(ordered, offset, comm)
        if not collisions[offset]:
            return offset, False
    return min(collisions, key=collisions.__getitem__), True


def count_collisions(ordered: np.ndarray, offset: int, comm: Communicator = LOCAL) -> int:
    """Count the distinct values that round to the same float as the one before them."""
    floats = to_floats(ordered, offset).astype(np.float64, copy=False)
    if comm.size == 1:
        return int(np.count_nonzero((ordered[1:] != ordered[:-1]) & (floats[1:] == floats[:-1])))
    if _tick(ordered.dtype) > 2 * np.spacing(comm.max(np.abs(floats).max(initial=1))):
        return 0
    # Neighbours may lie on different shards, so gather the values, one range at a time.
    ranks = range(_VALUES_AT_ONCE, comm.sum(floats.size), _VALUES_AT_ONCE)
    cuts = np.searchsorted(floats, [_nth_least(floats, rank, comm) for rank in ranks])
    return sum(
        count_collisions(np.sort(comm.allgather(np.unique(ordered[start:stop]))[0]), offset)
        for start, stop in pairwise([0, *cuts, floats.size])
    )


def _tick(dtype: np.dtype) -> float:
    """Give the least gap between two values of a dtype, or 0 if it has no fixed gap."""
    if dtype.kind in TIME_KINDS:
        return 1 / TICKS_PER_SECOND.get(np.datetime_data(dtype)[0], 1)
    return float(dtype.kind in "iu")


def _nth_least(floats: np.ndarray, rank: int, comm: Communicator) -> float:
    """Find the `rank`-th least of all the shards' sorted floats, by bisection on its bits."""
    below = bisect_floats(lambda x: comm.sum(np.searchsorted(floats, x, "right")) > rank, math.inf)
    return math.nextafter(below, math.inf)
