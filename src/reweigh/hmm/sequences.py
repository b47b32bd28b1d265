"""Sequences of any tokens, as symbols in one flat array."""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from reweigh.tables.cells import is_missing

_NO_PADDING = "Sequences need no padding: give a list of them, each of its own length."


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence `s` is `symbols[bounds[s]:bounds[s + 1]]`."""

    symbols: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, parts: Sequence[Any]) -> "Sequences":
        """Join arrays of symbols."""
        symbols = np.concatenate([np.empty(0, np.int32), *parts], dtype=np.int32, casting="unsafe")
        return cls(symbols, np.cumsum([0, *map(len, parts)]))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, s: int) -> np.ndarray:
        return self.symbols[self.bounds[s] : self.bounds[s + 1]]

    @property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each sequence."""
        return np.diff(self.bounds)

    def where(self, mask: np.ndarray) -> "Sequences":
        """Copy the sequences that are marked."""
        return Sequences.of([self[s] for s in np.flatnonzero(mask).tolist()])

    def hashes(self) -> np.ndarray:
        """Give each sequence a number in [0, 1): the same for equal sequences."""
        return np.array([zlib.crc32(self[s].data) for s in range(len(self))]) / 2**32


@dataclass(frozen=True, eq=False)
class Tokens:
    """Sequences whose symbols are positions among their `distinct` tokens."""

    distinct: list[Hashable]
    sequences: Sequences
    has_strings: bool  # whether one was read as its characters

    @classmethod
    def read(cls, X: Any) -> "Tokens":
        """Read a collection of sequences. A string is a sequence of characters."""
        if isinstance(X, str | bytes | Mapping | Set) or not hasattr(X, "__iter__"):
            raise TypeError(f"X must be a list of sequences, not {type(X).__name__}.")
        if hasattr(X, "columns"):  # iterating over a data frame would not give its rows
            X = np.asarray(X)
        if isinstance(X, np.ndarray) and X.shape[1:] == (1,) and X.dtype.kind in "OUT":
            X = X[:, 0]  # a column of sequences
        position: defaultdict[Hashable, int] = defaultdict(count().__next__)
        parts, has_strings = [], False
        for s, given in enumerate(X):
            tokens = given.tolist() if hasattr(given, "tolist") else given
            tokens = tokens.as_py() if hasattr(tokens, "as_py") else tokens
            has_strings |= isinstance(tokens, str) and len(tokens) > 0
            if np.ma.is_masked(given):
                raise ValueError(f"X[{s}] has masked tokens. {_NO_PADDING}")
            try:
                if isinstance(tokens, Mapping | Set):
                    raise TypeError(f"a {type(tokens).__name__} has no order")
                parts.append(np.fromiter(map(position.__getitem__, tokens), np.int32))
            except TypeError as error:
                raise TypeError(f"X[{s}] is not a sequence of tokens: {error}.") from None
        if not parts:
            raise ValueError("X holds no sequences.")
        distinct = [t.item() if isinstance(t, np.generic) else t for t in position]
        is_grid = getattr(X, "ndim", 1) == 2  # whose short rows are filled with None
        if any(is_missing(token) for token in distinct if is_grid or token is not None):
            raise ValueError(f"X holds NaN or another missing value. {_NO_PADDING}")
        return cls(distinct, Sequences.of(parts), has_strings)

    def commonest(self, limit: int, weight: np.ndarray) -> list[Hashable]:
        """List up to `limit` tokens, commonest first. Ties do not depend on the order of X."""
        per_token = np.repeat(weight, self.sequences.lengths)
        totals = np.bincount(self.sequences.symbols, per_token, len(self.distinct))
        ranked = sorted(np.flatnonzero(totals), key=lambda t: (-totals[t], repr(self.distinct[t])))
        return [self.distinct[t] for t in ranked[:limit]]

    def encode(self, alphabet: Sequence[Hashable]) -> Sequences:
        """Number tokens by their place in the alphabet. All others get the next number."""
        words = [t for t in alphabet if not (isinstance(t, str) and len(t) == 1)]
        if self.has_strings and words:
            raise ValueError(
                "X holds strings, which are sequences of characters, but the model has tokens "
                f"such as {words[0]!r}. Give a list with a list of tokens for each sequence."
            )
        symbol = {token: place for place, token in enumerate(alphabet)}
        lookup = np.array([symbol.get(token, len(alphabet)) for token in self.distinct], np.int32)
        return Sequences(lookup[self.sequences.symbols], self.sequences.bounds)
