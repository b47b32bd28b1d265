"""Each row's lower weighted median, kept up to date as values arrive.

This is for learners that are added one by one, or are not trees. `median` is quicker for a forest.
"""

from typing import Any

import numpy as np

from reweigh.engine.constants import TIE
from reweigh.runtime.jit import inline, kernel

_ENTRY = np.dtype([("key", "f8"), ("weight", "f8")])
_ROW = np.dtype([("n_lower", "i8"), ("surplus", "f8")])


class RunningMedians:
    """Two heaps for each row: the values up to its median, and those above."""

    def __init__(self, n_rows: int, capacity: int = 16) -> None:
        # Rows come last, so that the heaps' tops lie together and their spare items are untouched.
        self._heaps = np.empty((capacity, 2, n_rows), _ENTRY)
        self._rows = np.zeros(n_rows, _ROW)
        self._count, self._total = 0, 0.0

    def add(self, values: np.ndarray, weights: np.ndarray) -> None:
        """Give every row more values, of shape (n_values, n_rows), with a weight for each line."""
        if (count := self._count + len(values)) > len(self._heaps):
            old, self._heaps = self._heaps, np.empty((2 * count, 2, len(self._rows)), _ENTRY)
            n_lower = self._rows["n_lower"]
            used = np.maximum(n_lower, self._count - n_lower).max(initial=0)
            self._heaps[:used].view(np.float64)[:] = old[:used].view(np.float64)
        values = np.array(values, np.float64, order="C")
        _add(self._heaps, self._rows, self._count, self._total, values, np.array(weights, float))
        self._count = count
        self._total += float(np.sum(weights))

    def medians(self) -> np.ndarray:
        """Give each row's least value whose cumulative weight reaches half of the total."""
        return self._heaps["key"][0, 0].copy()


@kernel
def _add(
    heaps: np.ndarray,
    rows: np.ndarray,
    count: int,
    total: float,
    values: np.ndarray,
    weights: np.ndarray,
) -> None:
    for row in range(len(rows)):
        so_far = total
        for i in range(len(weights)):
            so_far += weights[i]
            _insert(
                heaps[:, :, row], rows[row], count + i, values[i, row], weights[i], TIE * so_far
            )


@inline
def _insert(
    heaps: np.ndarray, row: Any, count: int, value: float, weight: float, tie: float
) -> None:
    """Both heaps keep their greatest key on top, so the upper one holds its values negated."""
    lower, upper = heaps[:, 0], heaps[:, 1]
    n_lower, surplus = row.n_lower, row.surplus  # the lower heap's weight less the upper's
    if n_lower == 0 or value <= lower[0].key:
        _push(lower, n_lower, value, weight)
        n_lower, surplus = n_lower + 1, surplus + weight
    else:
        _push(upper, count - n_lower, -value, weight)
        surplus -= weight
    while surplus < -tie and n_lower <= count:
        surplus += 2 * _move(upper, count + 1 - n_lower, lower, n_lower)
        n_lower += 1
    while n_lower > 1 and surplus - 2 * lower[0].weight >= -tie:
        surplus -= 2 * _move(lower, n_lower, upper, count + 1 - n_lower)
        n_lower -= 1
    row.n_lower, row.surplus = n_lower, surplus


@inline
def _push(heap: np.ndarray, size: int, key: float, weight: float) -> None:
    while size and heap[(size - 1) // 2].key < key:
        heap[size] = heap[(size - 1) // 2]
        size = (size - 1) // 2
    heap[size].key, heap[size].weight = key, weight


@inline
def _move(source: np.ndarray, size: int, other: np.ndarray, other_size: int) -> float:
    """Move one heap's top to the other heap, and return its weight."""
    weight = source[0].weight
    _push(other, other_size, -source[0].key, weight)
    at, last = 0, size - 1
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += child + 1 < last and source[child + 1].key > source[child].key
        if source[child].key <= source[last].key:
            break
        source[at] = source[child]
        at = child
    source[at] = source[last]
    return weight
