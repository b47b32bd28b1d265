"""Telling the user how a fit goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from reweigh.boosting.rule import Round
from reweigh.caller import warn_caller

Monitor = Callable[[int, int], object]
Callback = Callable[[int, float | None], object]

# Where a fit runs far from its user, this takes each warning and each line to print.
relay: ContextVar[Callable[[str | Warning], object]] = ContextVar("relay")


@dataclass
class Progress:
    """Counts a fit's rounds for `monitor` and `verbose`, and holds its `callback`."""

    monitor: Monitor | None = None
    verbose: int = 0
    callback: Callback | None = None
    offer: Callable[[Any], None] | None = None  # each round, gets a maker of the model so far
    done: int = 0  # rounds, which may start with those of an interrupted attempt
    total: int = 0  # that there will be, at most

    @property
    def follows_rounds(self) -> bool:
        """Whether anyone looks at each round."""
        return bool(self.monitor or self.verbose or self.callback or self.offer)

    def say(self, line: str) -> None:
        """Print a line if the fit is verbose."""
        if self.verbose:
            relay.get(print)(line)

    def __call__(self, new: Round) -> None:
        self.done += 1
        if self.monitor:
            self.monitor(self.done, self.total)
        if self.verbose > 1 or (self.verbose and self.done % -(-self.total // 10) == 0):
            figures = f"error {new.error:.4f}, alpha {new.alpha:.4f}"
            self.say(f"round {self.done} of {self.total}: {figures}")


@contextmanager
def silenced() -> Iterator[None]:
    """Drop this thread's warnings and lines within the block."""
    token = relay.set(lambda _: None)
    try:
        yield
    finally:
        relay.reset(token)


def warn(message: str | Warning) -> None:
    """Warn at the user's own line, also from a fit that runs elsewhere."""
    if (send := relay.get(None)) is None:
        warn_caller(message)
    else:
        send(UserWarning(message) if isinstance(message, str) else message)
