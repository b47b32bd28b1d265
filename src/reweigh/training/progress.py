"""Telling the user how a fit goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from reweigh.boosting.rule import Round
from reweigh.caller import warn_caller

Monitor = Callable[[int, int], object]
Callback = Callable[[int, float | None], object]

# Where a fit runs far from its user, this takes each warning and each line to print.
relay: ContextVar[Callable[[str | Warning], object]] = ContextVar("relay")


class Progress:
    """Counts rounds for `monitor` and `verbose`, and holds the `callback` that may stop a fit.

    Each round, `offer` is handed a function that builds the model so far. `done` counts the
    rounds that an interrupted attempt has fitted.
    """

    def __init__(
        self,
        monitor: Monitor | None = None,
        verbose: int = 0,
        callback: Callback | None = None,
        offer: Callable[[Any], None] | None = None,
        done: int = 0,
    ) -> None:
        self._monitor, self._verbose, self.offer = monitor, verbose, offer
        self._done = self._total = done
        self.callback, self.follows_rounds = callback, bool(monitor or verbose or callback or offer)

    def expect(self, n_rounds: int) -> None:
        """Say how many more rounds there will be, at most."""
        self._total = self._done + n_rounds

    def say(self, line: str) -> None:
        """Print a line if the fit is verbose."""
        if self._verbose:
            relay.get(print)(line)

    def __call__(self, new: Round) -> None:
        self._done += 1
        if self._monitor:
            self._monitor(self._done, self._total)
        if self._verbose > 1 or (self._verbose and self._done % -(-self._total // 10) == 0):
            self.say(
                f"round {self._done} of {self._total}: error {new.error:.4f}, alpha {new.alpha:.4f}"
            )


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
