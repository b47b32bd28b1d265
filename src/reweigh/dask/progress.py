"""A fit's progress and checkpoints, which the client polls the first worker for."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from reweigh.training.fitted import FittedModel

_CHECKPOINT_SECONDS = 1.0
_CHECKPOINT_FRACTION = 0.02  # the most of a fit's time that checkpoints may take
_MAILBOXES: dict[str, "Mailbox"] = {}


class Update(NamedTuple):
    """What has happened since the client last asked.

    Attributes
    ----------
    events : list
        The arguments of each call of `monitor`, lines to print, and warnings.
    checkpoint : bytes or None
        The model so far, as `pack` gives it.
    """

    events: list[tuple[int, int] | str | Warning]
    checkpoint: bytes | None


class Mailbox:
    """Holds events from the fit's thread until the worker's event loop hands them out."""

    def __init__(self) -> None:
        self.events: deque[tuple[int, int] | str | Warning] = deque()
        self._checkpoints: deque[bytes] = deque(maxlen=1)
        self._due = 0.0

    @contextmanager
    def open(self, name: str) -> Iterator[None]:
        """Let `take_update` find this mailbox by its name, within the block."""
        _MAILBOXES[name] = self
        try:
            yield
        finally:
            del _MAILBOXES[name]

    def offer(self, build: Callable[[], FittedModel]) -> None:
        """Take a checkpoint, if one is due."""
        if (start := time.monotonic()) >= self._due:
            self._checkpoints.append(pack(build()))
            now = time.monotonic()
            self._due = now + max(_CHECKPOINT_SECONDS, (now - start) / _CHECKPOINT_FRACTION)

    def take(self) -> Update:
        """Remove and give what has gathered."""
        checkpoint = self._checkpoints.pop() if self._checkpoints else None
        return Update([self.events.popleft() for _ in range(len(self.events))], checkpoint)


def take_update(name: str) -> bytes | None:
    """Answer the client's poll. None means that the fit has not begun, or is over."""
    return pickle.dumps(_MAILBOXES[name].take()) if name in _MAILBOXES else None


def pack(fitted: FittedModel) -> bytes:
    """Put a model and its trees into a form that can travel."""
    return pickle.dumps((fitted.model, fitted.ensemble.forest), pickle.HIGHEST_PROTOCOL)


def unpack(content: bytes) -> FittedModel:
    """Undo `pack`."""
    model, forest = pickle.loads(content)
    return FittedModel.of_forest(model, forest)
