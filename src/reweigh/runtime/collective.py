"""Collective operations between the shards of one fit, as in MPI.

Every shard runs the same fit on its own rows. Wherever a figure depends on all the rows, each
hands its part to the communicator and gets back the whole, so all of them take the same decisions.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")


class Communicator:
    """The communicator of a lone shard. That of a cluster overrides `size` and `allreduce`."""

    size, rank = 1, 0

    def allreduce(self, part: T, combine: Callable[[T, T], T]) -> T:
        """Combine every shard's part, in a fixed order, and give all of them the same result.

        All the shards must make the same calls in the same order. `combine` changes neither of
        its arguments, and the result is only to be read.
        """
        return part

    def sum(self, part: Any) -> Any:
        """Add up numbers, or arrays cell by cell."""
        return self.allreduce(part, np.add)

    def max(self, part: Any) -> Any:
        """Take the greatest of numbers, or of arrays cell by cell."""
        return self.allreduce(part, np.maximum)

    def min(self, part: Any) -> Any:
        """Take the least of numbers, or of arrays cell by cell."""
        return self.allreduce(part, np.minimum)

    def allgather(self, *parts: np.ndarray) -> list[np.ndarray]:
        """Lay each of some arrays end to end with the other shards'."""
        return self.allreduce(
            list(parts), lambda *both: list(map(np.concatenate, zip(*both, strict=True)))
        )

    def ratio(self, numerator: Any, denominator: float) -> Any:
        """Divide one sum over the shards by another."""
        both = self.allreduce((numerator, denominator), lambda a, b: (a[0] + b[0], a[1] + b[1]))
        return both[0] / both[1]


LOCAL = Communicator()


class collective_property(Generic[T]):
    """A cached property that makes a collective call.

    `functools.cached_property` has one lock for all instances in Python 3.11, so two shards in one
    process would deadlock.
    """

    def __init__(self, method: Callable[[Any], T]) -> None:
        self._method = method

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        value = vars(instance)[self._method.__name__] = self._method(instance)
        return value
