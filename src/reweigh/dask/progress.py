"""What the first worker of a fit has to tell the client, which keeps asking."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from reweigh.training.fitted import FittedModel

_CHECKPOINT_SECONDS = 1.0
_CHECKPOINT_SHARE = 0.02  # of the time, at most
_DESKS: dict[str, "Mailbox"] = {}


class News(NamedTuple):
    """What has happened since the client last asked.

    Attributes
    ----------
    events : list
        The arguments of each call of `monitor`, lines to print, and warnings.
    checkpoint : bytes or None
        For `unpack`.
    """

    events: list[tuple[int, int] | str | Warning]
    checkpoint: bytes | None


class Mailbox:
    """Takes news from the fit's thread, and hands it out on the event loop."""

    def __init__(self) -> None:
        self.events: deque[tuple[int, int] | str | Warning] = deque()
        self._checkpoints: deque[bytes] = deque(maxlen=1)
        self._due = 0.0

    @contextmanager
    def open(self, name: str) -> Iterator[None]:
        """Answer the client within the block."""
        _DESKS[name] = self
        try:
            yield
        finally:
            del _DESKS[name]

    def offer(self, build: Callable[[], FittedModel]) -> None:
        """Take a checkpoint, if one is due."""
        if (start := time.monotonic()) >= self._due:
            self._checkpoints.append(pack(build()))
            now = time.monotonic()
            self._due = now + max(_CHECKPOINT_SECONDS, (now - start) / _CHECKPOINT_SHARE)

    def take(self) -> News:
        """Hand over the news, once."""
        checkpoint = self._checkpoints.pop() if self._checkpoints else None
        return News([self.events.popleft() for _ in range(len(self.events))], checkpoint)


def answer(name: str) -> bytes | None:
    """Handle the client's question. None says that the fit has not begun, or is over."""
    return pickle.dumps(_DESKS[name].take()) if name in _DESKS else None


def pack(fitted: FittedModel) -> bytes:
    """Put a model and its trees into a form that can travel."""
    return pickle.dumps((fitted.model, fitted.ensemble.forest), pickle.HIGHEST_PROTOCOL)


def unpack(content: bytes) -> FittedModel:
    """Undo `pack`."""
    model, forest = pickle.loads(content)
    return FittedModel.of_forest(model, forest)
