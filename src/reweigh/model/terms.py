"""What it means for a text to contain a term.

A text is case-folded and cut into *tokens*: each mark of punctuation is one, and so is each run of
other characters between marks and spaces. The tokens are written out with one space before and
after each, and a *term* is any substring of that: " claim ", " call now " or "www".

The marks and spaces are part of the model file's format. They are listed, and not taken from
Unicode's categories, so that every version of Python and every export cuts a text alike.
"""

import re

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


def quoted(term: str) -> str:
    """Write a term for people, with a star where the word may go on."""
    before, after = ("" if end == " " else "*" for end in (term[0], term[-1]))
    return f'"{before}{term.strip(" ")}{after}"'
