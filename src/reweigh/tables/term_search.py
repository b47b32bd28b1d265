"""Search texts: for the runs that many of them have, and for the terms that each contains.

Terms are found by walking a trie of them from every character. The trie is a hash table of its
edges. A node is known by the place of the edge that leads to it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from reweigh.engine import NONE
from reweigh.engine.data.hashing import scramble
from reweigh.model.terms import MARKS, SPACES
from reweigh.runtime.jit import Array, inline, inner, kernel
from reweigh.runtime.kernel_struct import KernelStruct

_CELLS_AT_ONCE = 1 << 22
_BLANK = ord(" ")
_LETTER, _SPACE, _MARK = range(3)
_KINDS = np.full(1 << 16, _LETTER, np.uint8)  # the last stands for all later characters too
_KINDS[[*map(ord, SPACES)]], _KINDS[[*map(ord, MARKS)]] = _SPACE, _MARK


class _Strings(KernelStruct):
    """Strings laid end to end."""

    characters: Array  # uint32 code points
    start: Array  # (strings + 1,)

    @classmethod
    def of(cls, strings: Sequence[str]) -> "_Strings":
        return cls(code_points("".join(strings)), _starts(map(len, strings)))


class _Trie(KernelStruct):
    """Its root is `len(edge)`, which is a power of two."""

    edge: Array  # a parent and a character in one number, or NONE
    term: Array  # the term that ends there, or NONE
    last_text: Array  # where each term was last found, so that no text lists one twice


def code_points(text: str) -> Array:
    """Give a text's characters as numbers."""
    return np.frombuffer(bytearray(text, "utf-32-le", "surrogatepass"), np.uint32)


def common_runs(
    symbols: Array, lengths: list[int], size: int, fewest: int
) -> Iterator[tuple[list[int], int, int]]:
    """Find the runs of `size` symbols that start in at least `fewest` texts, laid end to end.

    Each comes with the number of those texts, and a fingerprint of them. A run is packed into one
    number, so that the many rare ones never become Python objects.
    """
    bits, start, runs = 63 // size, _starts(lengths), symbols.astype(np.int64)
    for step in range(1, size):
        runs <<= bits
        runs[:-step] |= symbols[step:]
    common = _recurring(runs, fewest)
    marks = np.random.default_rng(0).integers(2**40, size=(len(lengths), 2))
    marks[:, 0] = 1  # to count the texts; the random column adds up to their fingerprint
    totals = np.zeros((len(common), 2), np.int64)
    for texts in _blocks(start):
        own = start[texts.start : texts.stop + 1]
        place = common.searchsorted(block := runs[own[0] : own[-1]])
        parts = common[place] == block, place, own - own[0]
        has_run = csr_array(parts, (len(own) - 1, len(common))).tocsc()
        has_run.sum_duplicates()
        totals += has_run.T @ marks[texts]
    kept = totals[:, 0] >= fewest
    unpacked = (common[kept, None] >> bits * np.arange(size)[::-1]) & (2**bits - 1)
    return zip(unpacked.tolist(), *totals[kept].T.tolist(), strict=True)


def find_terms(texts: Sequence[str], terms: Sequence[str]) -> csr_array:
    """Give a matrix of shape (n_texts, n_terms), true where a text contains a term."""
    wanted = _Strings.of(terms)
    size = 4 << len(wanted.characters).bit_length()
    last_text = np.empty(len(terms), np.int64)
    trie = _Trie(np.full(size, NONE, np.int64), np.full(size, NONE, np.int32), last_text)
    _plant(trie, wanted)
    found, counts = [], np.zeros(len(texts) + 1, np.int64)
    for rows in _blocks(_starts(map(len, texts), len(terms))):
        given = _Strings.of([*map(str.casefold, texts[rows])])
        spaced = np.empty(2 * np.diff(given.start).max() + 2, np.uint32)
        out = np.empty((rows.stop - rows.start) * len(terms), np.int32)
        last_text.fill(NONE)
        n_found = _match(trie, given, _KINDS, spaced, out, counts[1:][rows])
        found.append(out[:n_found].copy())
    start = counts.cumsum(dtype=np.int32 if counts.sum() < 2**31 else np.int64)
    parts = np.ones(start[-1], bool), np.concatenate(found), start
    del found
    # Going through CSC sorts each row's terms, by counting.
    return csr_array(parts, (len(texts), len(terms))).tocsc().tocsr()


def _starts(lengths: Iterable[int], gap: int = 0) -> Array:
    """Give where each item starts, and where the last ends, if a `gap` follows each."""
    return np.concatenate([[0], (np.fromiter(lengths, np.int64) + gap).cumsum()])


def _blocks(start: Array) -> Iterator[slice]:
    """Group items, given where they start, so that a block's size does not follow their length."""
    cuts = start.searchsorted(range(0, start[-1], _CELLS_AT_ONCE)).tolist()
    return (slice(*ends) for ends in pairwise(sorted({0, *cuts, len(start) - 1})))


def _recurring(runs: Array, fewest: int) -> Array:
    """List the numbers that occur so often, sorted, and then the greatest: no search passes it."""
    ordered = np.sort(runs)
    is_listed = np.append(ordered[1:] != ordered[:-1], True)  # at its last occurrence
    is_listed[fewest - 1 : -1] &= ordered[fewest - 1 : -1] == ordered[:-fewest]
    return ordered[is_listed]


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
    trie: _Trie, texts: _Strings, kinds: Array, spaced: Array, out: Array, counts: Array
) -> int:
    """List each text's terms in `out`, end to end, and count them."""
    last_text, n_found = trie.last_text, 0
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
def _space_out(characters: Array, kinds: Array, spaced: Array) -> int:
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
