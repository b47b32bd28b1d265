"""What the command line says on standard error, and how it quotes the user's text."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The largest input that the command line takes.
MAX_COLUMNS = 100_000
MAX_LINE_BYTES = 16 * 2**20

# Control characters, and those that reverse the direction of the text after them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CAPTURED: ContextVar[tuple[list[str], bool]] = ContextVar("captured")
_MOST_LINES = 10


class InputError(Exception):
    """A fault that the user can mend, told in one line."""


class NoRows(InputError):
    """A file has no row to learn from or to score. One among several is passed over."""


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def as_text(name: str) -> str:
    """Spell out the bytes of a file's name that are not text."""
    return name.encode(errors="backslashreplace").decode()


def say(message: object) -> None:
    """Write one line to standard error."""
    lines, silent = _CAPTURED.get(([], False))
    lines.append(str(message))
    if not silent:
        print(printable(message), file=sys.stderr)


def say_some(messages: Iterable[str]) -> None:
    """Write the first few distinct lines, of what may be one for each of many files."""
    lines = list(dict.fromkeys(messages))
    for line in lines[:_MOST_LINES]:
        say(line)
    if len(lines) > _MOST_LINES:
        say(f"and {counted(len(lines) - _MOST_LINES, 'more such line')}")


@contextmanager
def capture_messages(silent: bool) -> Iterator[list[str]]:
    """Collect what this thread says within the block and, if `silent`, write none of it."""
    lines: list[str] = []
    token = _CAPTURED.set((lines, silent))
    try:
        yield lines
    finally:
        _CAPTURED.reset(token)


def quoted(value: object, longest: int = 60) -> str:
    """Quote a name or a cell, cut to a length that fits in a message."""
    text = "" if value is None else str(value)
    return f"'{text}'" if len(text) <= longest else f"'{text[:longest]}...'"


def listed(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few of `values`."""
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest


def counted(count: int, noun: str) -> str:
    """Put a count before a noun, such as "1 row" or "2,000 cells"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
