"""Telling the user how a fit goes."""

import inspect
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reweigh.boosting.loop import Round

Monitor = Callable[[int, int], object]


class Progress:
    """Counts rounds for `monitor` and `verbose`.

    Each round, `offer` is handed a function that builds the model so far.
    """

    def __init__(
        self, monitor: Monitor | None, verbose: int, offer: Callable[[Any], None] = lambda _: None
    ) -> None:
        self._monitor, self._verbose, self.offer = monitor, verbose, offer
        self._done = self._total = 0

    def expect(self, n_rounds: int) -> None:
        """Say how many more rounds there will be, at most."""
        self._total = self._done + n_rounds

    def __call__(self, played: Round) -> None:
        self._done += 1
        if self._monitor:
            self._monitor(self._done, self._total)
        if self._verbose > 1 or (self._verbose and self._done % -(-self._total // 10) == 0):
            print(
                f"round {self._done} of {self._total}: "
                f"error {played.error:.4f}, alpha {played.alpha:.4f}"
            )


def warn(message: str) -> None:
    """Warn at the user's own line."""
    package, level, frame = str(Path(__file__).parents[1]), 1, inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, UserWarning, stacklevel=level)
