"""Find which of some terms each text contains, by walking a trie of them from every character.

The trie is a hash table of its edges. A node is known by the place of the edge that leads to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from reweigh.engine import NONE
from reweigh.engine.data.hashing import scramble
from reweigh.model.terms import MARKS, SPACES
from reweigh.runtime.jit import inline, inner, kernel
from reweigh.runtime.kernel_struct import KernelStruct
from reweigh.runtime.threads import blocks

_CELLS_AT_ONCE = 1 << 22
_BLANK = ord(" ")
_LETTER, _SPACE, _MARK = range(3)
_KINDS = np.full(1 << 16, _LETTER, np.uint8)  # the last stands for all later characters too
_KINDS[[*map(ord, SPACES)]], _KINDS[[*map(ord, MARKS)]] = _SPACE, _MARK


@dataclass(frozen=True, eq=False)
class _Strings(KernelStruct):
    """Strings laid end to end."""

    characters: np.ndarray  # uint32 code points
    start: np.ndarray  # (strings + 1,)

    @classmethod
    def of(cls, strings: Sequence[str]) -> "_Strings":
        joined = bytearray("".join(strings).encode("utf-32-le", "surrogatepass"))
        return cls(np.frombuffer(joined, np.uint32), np.cumsum([0, *map(len, strings)]))


@dataclass(frozen=True, eq=False)
class _Trie(KernelStruct):
    """Its root is `len(edge)`, which is a power of two."""

    edge: np.ndarray  # a parent and a character in one number, or NONE
    term: np.ndarray  # the term that ends there, or NONE


def find_terms(texts: Sequence[str], terms: Sequence[str]) -> csr_array:
    """Give a matrix of shape (n_texts, n_terms), with 1 where a text contains a term."""
    wanted = _Strings.of(terms)
    size = 4 << len(wanted.characters).bit_length()
    trie = _Trie(np.full(size, NONE, np.int64), np.full(size, NONE, np.int32))
    _plant(trie, wanted)
    found, counts = [], np.zeros(len(texts) + 1, np.int64)
    for rows in blocks(len(texts), 1 + _CELLS_AT_ONCE // (len(terms) + 1000)):
        given = _Strings.of([*map(str.casefold, texts[rows])])
        spaced = np.empty(2 * np.diff(given.start).max() + 2, np.uint32)
        out = np.empty((rows.stop - rows.start) * len(terms), np.int32)
        last_text = np.full(len(terms), NONE, np.int64)
        n_found = _match(trie, given, _KINDS, spaced, last_text, out, counts[1:][rows])
        found.append(out[:n_found].copy())
    indices = np.concatenate(found)
    parts = np.ones(len(indices), np.float32), indices, counts.cumsum()
    # Going through CSC sorts each row's terms, by counting.
    return csr_array(parts, (len(texts), len(terms))).tocsc().tocsr()


@inline
def _edge(node: int, character: int) -> int:
    return node * 0x110000 + int(character)


@inline
def _place(trie: _Trie, edge: int) -> int:
    """Find where an edge is, or the free place where it would go."""
    mask = len(trie.edge) - 1
    at = scramble(edge, 0) & mask
    while trie.edge[at] != edge and trie.edge[at] != NONE:
        at = (at + 1) & mask
    return at


@kernel
def _plant(trie: _Trie, terms: _Strings) -> None:
    """Add terms, none of them empty."""
    for term in range(len(terms.start) - 1):
        node = len(trie.edge)
        for at in range(terms.start[term], terms.start[term + 1]):
            edge = _edge(node, terms.characters[at])
            node = _place(trie, edge)
            trie.edge[node] = edge
        trie.term[node] = term


@kernel
def _match(
    trie: _Trie,
    texts: _Strings,
    kinds: np.ndarray,
    spaced: np.ndarray,
    last_text: np.ndarray,
    out: np.ndarray,
    counts: np.ndarray,
) -> int:
    """List each text's terms in `out`, end to end, and count them.

    `last_text` remembers where each term was last found, so that no text lists one twice.
    """
    n_found = 0
    for text in range(len(counts)):
        characters = texts.characters[texts.start[text] : texts.start[text + 1]]
        length = _space_out(characters, kinds, spaced)
        for first in range(length):
            node = len(trie.edge)
            for at in range(first, length):
                node = _place(trie, _edge(node, spaced[at]))
                if trie.edge[node] == NONE:
                    break
                term = trie.term[node]
                if term != NONE and last_text[term] != text:
                    last_text[term], out[n_found] = text, term
                    n_found += 1
                    counts[text] += 1
    return n_found


@inner
def _space_out(characters: np.ndarray, kinds: np.ndarray, spaced: np.ndarray) -> int:
    """Write a text's tokens with a space before and after each, and give the length."""
    spaced[0], length = _BLANK, 1
    for character in characters:
        kind = kinds[min(int(character), len(kinds) - 1)]
        if kind != _LETTER and spaced[length - 1] != _BLANK:
            spaced[length], length = _BLANK, length + 1
        if kind != _SPACE:
            spaced[length], length = character, length + 1
        if kind == _MARK:
            spaced[length], length = _BLANK, length + 1
    spaced[length] = _BLANK
    return length + (spaced[length - 1] != _BLANK)
