"""The rules' passes over rows, shared among threads."""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from reweigh.runtime.crew import ROW_BLOCK, Crew, shared
from reweigh.runtime.intrinsics import bits_of, from_bits
from reweigh.runtime.jit import inline, kernel, relaxed

_LN_2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_EXPONENT_BIAS = 2.0**52 + 1023  # added to a whole number, it leaves that in the lowest bits
_job: Any = None


def row_pass(n_sums: int = 0) -> Callable[[Callable[..., None]], Callable[..., np.ndarray]]:
    """Turn `task(block, thread, sums, *arguments)` into a function of `(crew, *arguments)`.

    The first of the arguments has an item for each row. A task does the rows `block_of(block)`,
    and may write `n_sums` floats to `sums[block]`. The function returns `sums`, which do not depend
    on the number of threads. Tasks are `relaxed`: they must never meet NaN.
    """

    def decorate(task: Callable[..., None]) -> Callable[..., np.ndarray]:
        # A closure would do, but stock Numba cannot cache one that holds compiled code.
        names = {"__name__": task.__module__, "_job": shared(relaxed(task))}
        lead = FunctionType(_lead.__code__, names)
        lead.__qualname__ = task.__qualname__
        compiled = kernel(lead)

        def run(crew: Crew, *arguments: Any) -> np.ndarray:
            sums = np.empty((-(-len(arguments[0]) // ROW_BLOCK), n_sums))
            crew.run(compiled, crew, sums, *arguments)
            return sums

        return run

    return decorate


def _lead(crew: Crew, sums: np.ndarray, *arguments: Any) -> None:
    _job(crew, len(sums), sums, *arguments)


@inline
def exp(x: float) -> float:
    """Give e to a power, which is clipped to ±700. Unlike `math.exp`, it is vectorised in loops."""
    x = -700.0 if x < -700.0 else 700.0 if x > 700.0 else x
    doublings = np.floor(x * (1 / _LN_2) + 0.5)
    rest, series = x - doublings * _LN_2, 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * from_bits(bits_of(doublings + _EXPONENT_BIAS) << 52)
