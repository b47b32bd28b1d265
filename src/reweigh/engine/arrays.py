"""Small loops over 1-D arrays. Kernels compile them far sooner than NumPy's equivalents."""

from typing import Any

import numpy as np

from reweigh.runtime.jit import hot, inline


@inline
def fill(out: np.ndarray, value: float) -> None:
    """Set every item to one value."""
    for i in range(len(out)):
        out[i] = value


@hot
def copy(source: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` from the start of `source`."""
    for i in range(len(out)):
        out[i] = source[i]


@inline
def lower_bound(values: np.ndarray, start: int, stop: int, value: Any) -> int:
    """Find the first place in the sorted `values[start:stop]` that is not below `value`."""
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start
