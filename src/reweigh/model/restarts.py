"""The hidden Markov models behind a pool, as plain data."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

_Scalar = str | int | float | bool | None
Token = _Scalar | tuple[_Scalar, ...]


def is_plain(token: object) -> bool:
    """Tell whether a token comes back from JSON as it was."""
    return all(
        type(part) in (str, int, bool, type(None)) or (type(part) is float and math.isfinite(part))
        for part in (token if type(token) is tuple else (token,))
    )


class Cut(Struct, frozen=True, array_like=True):
    """A threshold on a restart's lead, and the classes that its two sides vote for."""

    threshold: float | Literal["inf"]
    below: Literal[0, 1]
    above: Literal[0, 1]


class Restarts(Struct, frozen=True, forbid_unknown_fields=True):
    """A model for each class and restart."""

    alphabet: list[Token]  # the tokens that have a symbol; one more symbol stands for all others
    n_classes: int
    n_restarts: int
    n_states: int
    table: list[float]  # probabilities, of shape (classes, restarts, states + 1 + symbols, states)
    n_iter: list[int]  # of shape (classes, restarts); both lists are flat
    best: int = 0  # the restart with the least error in training
    cuts: list[Cut] = []  # with two classes, one for each restart
    # If not 0, the best restart shares the vote: a lead of d casts d / (softness + |d|) of it.
    softness: float = 0.0
    share: float = 1.0  # its part of each round's vote; in version 2, the whole

    def check(self) -> None:
        """Raise ValueError unless the parts agree."""
        n_models, n_rows = self.n_classes * self.n_restarts, self.n_states + len(self.alphabet) + 2
        if (
            min(self.n_classes, self.n_restarts, self.n_states) < 1
            or len(self.table) != n_models * n_rows * self.n_states
            or len(self.n_iter) != n_models
            or len(self.cuts) != self.n_restarts * (self.n_classes == 2)
            or not 0 <= self.best < self.n_restarts
        ):
            raise ValueError("the sizes of its hidden Markov models disagree")
        if self.softness < 0 or not 0 <= self.share <= 1:
            raise ValueError("its best restart's softness or share is out of range")
        if len(set(self.alphabet)) < len(self.alphabet):
            raise ValueError("its alphabet repeats a token")
        table = np.reshape(self.table, (n_models, n_rows, self.n_states))
        states, emission = np.split(table, [self.n_states + 1], axis=1)
        totals = np.append(states.sum(axis=2), emission.sum(axis=1))
        if not (table.min() >= 0 and table.max() <= 1 and np.allclose(totals, 1)):
            raise ValueError("a hidden Markov model's probabilities do not sum to 1")
