"""Choose what to subtract from a column whose values floats do not hold as they are."""

import math
from itertools import pairwise

import numpy as np

from reweigh.engine.team import ALONE, Team
from reweigh.tables.cells import TIME_KINDS
from reweigh.tables.quantities import OFFSET_STEP, TICKS_PER_SECOND, to_floats
from reweigh.tables.table import EXACT_INTEGERS

_VALUES_AT_ONCE = 2**20
_INFINITY_BITS = int(np.float64("inf").view(np.int64))


def choose_offset(values: np.ndarray, team: Team = ALONE) -> tuple[int, bool]:
    """Find the offset that keeps the most values apart, and tell whether some still merge."""
    ordered = np.sort(values[values == values])
    rough = to_floats(ordered).astype(np.float64)
    rough = rough[np.isfinite(rough)]
    if not (size := team.sum(rough.size)):
        return 0, False
    low, high = team.min(rough.min(initial=np.inf)), team.max(rough.max(initial=-np.inf))
    middle, median = map(_as_offset, (low / 2 + high / 2, _ranked(rough, size // 2, team)))
    # Small decimals read best as they are; integers and times gain digits from being centred.
    small = values.dtype.kind in "Of" and max(-low, high) < EXACT_INTEGERS
    merges = {}
    for offset in (0, middle, median) if small else (middle, median, 0):
        merges[offset] = count_merges(ordered, offset, team)
        if not merges[offset]:
            return offset, False
    return min(merges, key=merges.__getitem__), True


def count_merges(ordered: np.ndarray, offset: int, team: Team = ALONE) -> int:
    """Count the distinct values that round to the same float as the one before them."""
    floats = to_floats(ordered, offset).astype(np.float64, copy=False)
    if team.size == 1:
        return int(np.count_nonzero((ordered[1:] != ordered[:-1]) & (floats[1:] == floats[:-1])))
    if _tick(ordered.dtype) > 2 * np.spacing(team.max(np.abs(floats).max(initial=1))):
        return 0
    # Neighbours may lie on different shards, so they have to meet: one range at a time.
    ranks = range(_VALUES_AT_ONCE, team.sum(floats.size), _VALUES_AT_ONCE)
    cuts = np.searchsorted(floats, [_ranked(floats, rank, team) for rank in ranks])
    return sum(
        count_merges(np.sort(team.join(np.unique(ordered[start:stop]))[0]), offset)
        for start, stop in pairwise([0, *cuts, floats.size])
    )


def _tick(dtype: np.dtype) -> float:
    """Give the least gap between two values of a dtype, or 0 if there is none to speak of."""
    if dtype.kind in TIME_KINDS:
        return 1 / TICKS_PER_SECOND.get(np.datetime_data(dtype)[0], 1)
    return float(dtype.kind in "iu")


def _ranked(floats: np.ndarray, rank: int, team: Team) -> float:
    """Find the value of a rank among all the shards' sorted floats, by bisecting its bits."""

    def value(bits: int) -> float:
        return math.copysign(np.int64(abs(bits)).view(np.float64), bits)

    low, high = -_INFINITY_BITS, _INFINITY_BITS
    while low < high:
        middle = (low + high) // 2
        if team.sum(np.searchsorted(floats, value(middle), "right")) > rank:
            high = middle
        else:
            low = middle + 1
    return value(low)


def _as_offset(number: float) -> int:
    return int(number) // OFFSET_STEP * OFFSET_STEP
