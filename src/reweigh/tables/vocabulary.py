"""Recognise free text, and choose the terms that trees may ask about."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, count
from operator import or_
from zlib import adler32, crc32

import numpy as np

from reweigh.model.terms import TOKEN
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables.term_search import code_points, common_runs

FEWEST_TEXTS = 5  # different ones, for a term: a rarer one could be a name or a phone number
FEWEST_STRINGS = 20  # different ones, for a column to be taken for text
_MOST_TERMS = 50_000
_ENOUGH_TEXTS, _MOST_CHARACTERS = 1000, 20_000_000  # of the sample that terms are taken from
# A column gives up its commonest pieces if its matches would pass both of these limits.
_MOST_MATCHES, _BYTES_PER_MATCH = 24_000_000, 2
# The start of a word, or as much of a script without spaces as makes about one word.
_WORD = re.compile(
    r"[\u3040-\u30ff\u3400-\u9fff]{2}|[\u0e00-\u109f\u1780-\u17ff]{4}|(?<!\S)[^\W\d_]"
)
_ITEM = re.compile(r"[^\s,;|]+")

_Term = tuple[str, int, int]
"""A term, with the number of texts that have it and their fingerprint."""


def looks_like_text(rows: Mapping[str, int], comm: Communicator = LOCAL) -> bool:
    """Tell free text from categories and ids, given how many rows have each of a column's strings.

    It is sentences or phrases that recur too seldom to be learned as categories.
    """

    def sampled(counts: Mapping[str, int]) -> Counter[str]:
        texts = heapq.nsmallest(_ENOUGH_TEXTS, filter(str.strip, counts), key=_hash)
        return Counter({text: counts[text] for text in texts})

    sample = comm.allreduce(sampled(rows), lambda a, b: sampled(a + b))
    if len(sample) < FEWEST_STRINGS:
        return False
    n_words, repeats = mean_words(sample), [*sample.values()]
    # The median, so that sentences may stand beside a common "none".
    return bool(np.median(repeats) < 5 if n_words >= 5 else n_words >= 3 and np.mean(repeats) < 2)


def mean_words(texts: Iterable[str]) -> float:
    """Estimate the words in a text. In a list of numbers or codes, three items count as one."""
    starts = [text[:200] for text in texts]
    counts = [max(len(_WORD.findall(each)), len(_ITEM.findall(each)) / 3) for each in starts]
    return float(np.mean(counts))


def learn_terms(texts: Sequence[str], n_rows: int, comm: Communicator) -> tuple[str, ...]:
    """List the words, pairs of words and pieces of words that enough different texts have.

    `texts` are the distinct ones among this shard's `n_rows`.
    """
    tokens = re.compile(TOKEN).findall
    # Repeats of a text count once, whatever their letter case and spacing.
    spaced = sorted({" ".join(tokens(text.casefold())) for text in _sample(texts, comm)} - {""})
    if len(spaced) < FEWEST_TEXTS:
        return ()
    n_texts = _worth_asking([*_phrases(spaced), *_pieces(spaced)])
    # The fit's memory follows the number of times that a row contains a term.
    n_bytes = sum(len(text.encode(errors="surrogatepass")) for text in spaced)
    room = max(_MOST_MATCHES * len(spaced) / comm.sum(n_rows), n_bytes / _BYTES_PER_MATCH)
    excess = sum(n_texts.values()) - room
    for piece in [*filter(_is_piece, n_texts)]:
        if excess > 0:
            excess -= n_texts.pop(piece)
    return in_order(n_texts)


def in_order(terms: Iterable[str]) -> tuple[str, ...]:
    """Put words first, then pairs, then pieces. Of terms that split alike, the first wins."""
    return tuple(sorted(set(terms), key=_readability))


def _phrases(spaced: list[str]) -> Iterator[_Term]:
    """Find the common words and pairs of words. The word "", number 0, ends each text."""
    number = defaultdict(count(1).__next__, {"": 0})
    in_turn = chain.from_iterable([*text.split(), ""] for text in spaced)
    symbols = np.fromiter(map(number.__getitem__, in_turn), np.uint32)
    words, lengths = list(number), [text.count(" ") + 2 for text in spaced]
    for size in (1, 2):
        for run, n_texts, fingerprint in common_runs(symbols, lengths, size, FEWEST_TEXTS):
            if all(run):
                yield f" {' '.join(words[at] for at in run)} ", n_texts, fingerprint


def _pieces(spaced: list[str]) -> Iterator[_Term]:
    """Find the common runs of up to three characters, within a word and the spaces around it."""
    symbols = code_points(f" {'  '.join(spaced)} ")
    lengths = [len(text) + 2 for text in spaced]
    for size in (1, 2, 3):
        for run, n_texts, fingerprint in common_runs(symbols, lengths, size, FEWEST_TEXTS):
            if (piece := "".join(map(chr, run))).strip() and " " not in piece[1:-1]:
                yield piece, n_texts, fingerprint


def _worth_asking(terms: list[_Term]) -> dict[str, int]:
    """Count the commonest terms, in order. Of those that the same texts have, keep the plainest."""
    chosen: dict[int, tuple[str, int]] = {}
    for term, n_texts, fingerprint in sorted(terms, key=lambda x: (-x[1], _readability(x[0]))):
        if term.isprintable() and len(chosen) < _MOST_TERMS:
            chosen.setdefault(fingerprint, (term, n_texts))
    return dict(chosen.values())


def _is_piece(term: str) -> bool:
    return not term[0] == term[-1] == " "


def _readability(term: str) -> tuple[bool, int, int, str]:
    return _is_piece(term), len(term.split()), -len(term) * _is_piece(term), term


def _sample(texts: Sequence[str], comm: Communicator) -> set[str]:
    """Take as many of all the shards' texts as fit, or else the starts of enough of them.

    The shards agree on the texts by their hashes, so that they send only what is taken.
    """

    def first(*parts: np.ndarray) -> np.ndarray:
        rows = np.concatenate(parts)
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        n_fitting = np.count_nonzero(rows[:, 1].cumsum() <= _MOST_CHARACTERS)
        return rows[: max(n_fitting + 1, _ENOUGH_TEXTS)]

    hashes = np.fromiter(map(_hash, texts), np.int64)
    own = np.column_stack([hashes, np.fromiter(map(len, texts), np.int64)])
    taken = comm.allreduce(first(own), first)
    # The longest texts are cut to one length, at which they share what the others leave.
    lengths = np.sort(taken[:, 1])
    left = _MOST_CHARACTERS - (lengths.cumsum() - lengths)
    longest = (left // np.arange(len(lengths), 0, -1)).max(initial=0)
    starts = {text[:longest] for text in compress(texts, np.isin(hashes, taken[:, 0]))}
    return comm.allreduce(starts, or_)


def _hash(text: str) -> int:
    """Give 63 bits that put texts in a random order, which is the same on every machine."""
    data = text.encode(errors="surrogatepass")
    return crc32(data) << 31 | adler32(data) >> 1
