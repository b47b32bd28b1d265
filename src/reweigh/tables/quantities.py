"""Turn numbers, dates and durations into floats without merging distinct values."""

import numpy as np

from reweigh.tables.cells import TIME_KINDS
from reweigh.tables.table import EXACT_INTEGERS, exact_floats

# A 64-bit integer that is a multiple of this is exact in float64. Offsets are such multiples.
OFFSET_STEP = 2**11
TICKS_PER_SECOND = {
    unit: 1000**i for i, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])
}


def parse_numbers(values: np.ndarray) -> np.ndarray:
    """Replace text by the numbers that it spells, raising ValueError if it spells none."""
    if values.dtype != object:
        return values
    numbers = [_parse(value) if isinstance(value, str) else value for value in values.tolist()]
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
