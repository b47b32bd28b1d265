"""Recognise free text, and choose the terms that trees may ask about."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any
from zlib import crc32

import numpy as np
from scipy.sparse import csc_array, hstack

from reweigh.model.terms import TOKEN
from reweigh.runtime.collective import LOCAL, Communicator

FEWEST_TEXTS = 5  # different ones, for a term: a rarer one could be a name or a phone number
FEWEST_STRINGS = 20  # different ones, for a column to be taken for text
_MOST_TERMS = 50_000
_ENOUGH_TEXTS, _MOST_CHARACTERS = 1000, 20_000_000  # of the sample that terms are taken from
# The start of a word, or as much of a script without spaces as makes about one word.
_WORD = re.compile(
    r"[\u3040-\u30ff\u3400-\u9fff]{2}|[\u0e00-\u109f\u1780-\u17ff]{4}|(?<!\S)[^\W\d_]"
)
_ITEM = re.compile(r"[^\s,;|]+")


def looks_like_text(rows: Mapping[str, int], comm: Communicator = LOCAL) -> bool:
    """Tell free text from categories and ids, given how many rows have each of a column's strings.

    It is sentences or phrases that recur too seldom to be learned as categories.
    """

    def sampled(counts: Mapping[str, int]) -> Counter[str]:
        texts = heapq.nsmallest(_ENOUGH_TEXTS, filter(str.strip, counts), key=_shuffled)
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


def learn_terms(texts: Iterable[str], comm: Communicator = LOCAL) -> tuple[str, ...]:
    """List the words, pairs of words and pieces of words that enough different texts have."""
    from sklearn.feature_extraction.text import CountVectorizer  # slow to import

    sample = comm.allreduce(_sample(texts), lambda a, b: _sample(a + b))
    tokenize = CountVectorizer(token_pattern=TOKEN).build_tokenizer()
    # Repeats of a text count once, whatever their letter case and spacing.
    spaced = sorted({" ".join(tokenize(text.casefold())) for text in sample} - {""})
    if len(spaced) < FEWEST_TEXTS:
        return ()
    options: dict[str, Any] = {"lowercase": False, "binary": True, "token_pattern": None}
    phrases = CountVectorizer(tokenizer=str.split, ngram_range=(1, 2), **options)
    has_phrase, found = csc_array(phrases.fit_transform(spaced)), phrases.get_feature_names_out()
    # Each word is cut into pieces once, however many texts have it.
    (words,) = np.nonzero([" " not in phrase for phrase in found])
    pieces = CountVectorizer(analyzer="char_wb", ngram_range=(1, 3), lowercase=False)
    has_piece = has_phrase[:, words] @ csc_array(pieces.fit_transform(found[words]))
    terms = [f" {phrase} " for phrase in found] + pieces.get_feature_names_out().tolist()
    return _worth_asking(terms, hstack([has_phrase, has_piece.sign()], format="csc"))


def in_order(terms: Iterable[str]) -> tuple[str, ...]:
    """Put words first, then pairs, then pieces. Of terms that split alike, the first wins."""
    return tuple(sorted(set(terms), key=_readability))


def _worth_asking(terms: list[str], has_term: csc_array) -> tuple[str, ...]:
    """Keep the common terms. Of those that the very same texts have, keep the most readable."""
    n_texts = np.diff(has_term.indptr)
    fingerprint = has_term.T @ np.random.default_rng(0).integers(2**40, size=has_term.shape[0])
    common = np.flatnonzero(n_texts >= FEWEST_TEXTS).tolist()
    chosen: dict[int, int] = {}
    for at in sorted(common, key=lambda at: (-n_texts[at], _readability(terms[at]))):
        if terms[at].strip() and terms[at].isprintable() and len(chosen) < _MOST_TERMS:
            chosen.setdefault(fingerprint[at], at)
    return in_order(terms[at] for at in chosen.values())


def _readability(term: str) -> tuple[bool, int, int, str]:
    is_piece = not term[0] == term[-1] == " "
    return is_piece, len(term.split()), -len(term) * is_piece, term


def _sample(texts: Iterable[str]) -> list[str]:
    """Take the distinct texts, or enough of them. Shards' samples join into that of them all."""
    ordered = sorted(set(texts), key=_shuffled)
    n_fitting = sum(total <= _MOST_CHARACTERS for total in accumulate(map(len, ordered)))
    return ordered[: max(n_fitting, _ENOUGH_TEXTS)]


def _shuffled(text: str) -> tuple[int, str]:
    return crc32(text.encode(errors="surrogatepass")), text
