"""Which spellings of a text are the same, and what it means for a text to contain a term.

A text is case-folded and cut into *tokens*: each mark of punctuation is one, and so is each run of
other characters between marks and spaces. The tokens are written out with one space before and
after each, and a *term* is any substring of that: " claim ", " call now " or "www".

The marks and spaces are part of the model file's format. They are listed, and not taken from
Unicode's categories, so that every version of Python and every export cuts a text alike.
"""

import re
from unicodedata import normalize

SPACES = (
    " \t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
    "\u2008\u2009\u200a\u200b\u2028\u2029\u202f\u205f\u3000"
)
# Underscores are parts of words.
MARKS = (
    "!\"#$%&'()*+,-./:;<=>?@[\\]^`{|}~¡£¥«»¿–—‘’‚“”„•…‹›€₹"  # noqa: RUF001
    "،؛؟।、。《》「」『』【】！（），：；？"  # noqa: RUF001
)
TOKEN = f"[{re.escape(MARKS)}]|[^{re.escape(MARKS + SPACES)}]+"

_LOOK_ALIKES = {
    "'": "\xb4\u02bc\u2018\u2019\u201a\u201b\u2032",
    '"': "\u201c\u201d\u201e\u201f\u2033",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
    "...": "\u2026",
    " ": "\xa0\u202f",
    **{mark: chr(ord(mark) + 0xFEE0) for mark in "!(),:;?"},  # their full-width forms
}
PLAIN_MARKS = {other: mark for mark, others in _LOOK_ALIKES.items() for other in others}
# Case-folding alone would keep Turkish words apart from their capitals. The last has a quote.
PLAIN_LETTERS = {"\u0130": "i", "\u0131": "i", "\u0307": "", "\u0149": "'n"}
_PLAIN = PLAIN_MARKS | PLAIN_LETTERS
_IN_LEVELS, _IN_TEXT = (re.compile(f"[{''.join(table)}]") for table in (PLAIN_MARKS, _PLAIN))


def normal_form(text: str, is_free_text: bool = False) -> str:
    """Compose a level or a free text (NFC), and make its look-alike characters plain."""
    if text.isascii():
        return text
    pattern = _IN_TEXT if is_free_text else _IN_LEVELS
    return pattern.sub(lambda found: _PLAIN[found[0]], normalize("NFC", text))


def quoted(term: str) -> str:
    """Write a term for people, with a star where the word may go on."""
    before, after = ("" if end == " " else "*" for end in (term[0], term[-1]))
    return f'"{before}{term.strip(" ")}{after}"'
