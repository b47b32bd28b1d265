"""Small loops over 1-D arrays. Kernels compile them far sooner than NumPy's equivalents."""

from typing import Any

from reweigh.runtime.crew import Crew, shared
from reweigh.runtime.intrinsics import AHEAD
from reweigh.runtime.jit import Array, hot, inline, inner, kernel


@inline
def fill(out: Array, value: float) -> None:
    """Set every item to one value."""
    for i in range(len(out)):
        out[i] = value


@hot
def copy(source: Array, out: Array) -> None:
    """Fill `out` from the start of `source`."""
    for i in range(len(out)):
        out[i] = source[i]


@kernel
def copy_on_threads(crew: Crew, source: Array, out: Array) -> None:
    """Copy a long array."""
    _copy_part(crew, crew.size, crew.size, source, out)


@shared
@inner
def _copy_part(task: int, thread: int, n_parts: int, source: Array, out: Array) -> None:
    start, stop = task * len(out) // n_parts, (task + 1) * len(out) // n_parts
    copy(source[start:], out[start:stop])


@inline
def ahead(indices: Array, i: int) -> int:
    """Give the index to prefetch while the i-th is in use."""
    return indices[min(i + AHEAD, len(indices) - 1)]


@inline
def lower_bound(values: Array, start: int, stop: int, value: Any) -> int:
    """Find the first place in the sorted `values[start:stop]` that is not below `value`."""
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start
