"""Passes over rows that Python starts and a crew shares, and an exponential for their loops."""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from reweigh.runtime.crew import ROW_BLOCK, Crew, shared
from reweigh.runtime.intrinsics import bits_of, from_bits
from reweigh.runtime.jit import inline, kernel, relaxed

_ROWS_PER_SUM = 4  # or adding up the blocks would take as long as the pass
_LN_2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_EXPONENT_BIAS = 2.0**52 + 1023  # added to a whole number, it leaves that in the lowest bits
_job: Any = None


def row_pass(task: Callable[..., None]) -> Callable[..., np.ndarray]:
    """Turn `task(block, thread, sums, *arguments)` into `run(crew, *arguments, shape=(0,))`.

    The first of the arguments has an item for each row, and a task does the `rows_of` its block.
    `run` returns `sums`, which start as zeros of that shape for each block. Blocks do not depend on
    the number of threads, so neither do sums. Tasks are `relaxed`: they must never meet NaN.
    """
    # A closure would do, but stock Numba cannot cache one that holds compiled code.
    names = {"__name__": task.__module__, "_job": shared(relaxed(task))}
    lead = FunctionType(_lead.__code__, names)
    lead.__qualname__ = task.__qualname__
    compiled = kernel(lead)

    def run(crew: Crew, *arguments: Any, shape: tuple[int, ...] = (0,)) -> np.ndarray:
        size = max(ROW_BLOCK, _ROWS_PER_SUM * math.prod(shape))
        sums = np.zeros((1 + len(arguments[0]) // size, *shape))
        crew.run(compiled, crew, sums, *arguments)
        return sums

    return run


def _lead(crew: Crew, sums: np.ndarray, *arguments: Any) -> None:
    _job(crew, len(sums), sums, *arguments)


@inline
def rows_of(block: int, sums: np.ndarray, n_rows: int) -> tuple[int, int]:
    """Give the start and the stop of a block of a `row_pass`."""
    return block * n_rows // len(sums), (block + 1) * n_rows // len(sums)


@inline
def exp(x: float) -> float:
    """Give e to a power, which is clipped to ±700. Unlike `math.exp`, it is vectorised in loops."""
    x = -700.0 if x < -700.0 else 700.0 if x > 700.0 else x
    doublings = np.floor(x * (1 / _LN_2) + 0.5)
    rest, series = x - doublings * _LN_2, 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * from_bits(bits_of(doublings + _EXPONENT_BIAS) << 52)
