"""From a path to bytes, and from bytes to blocks of whole lines in UTF-8."""

import codecs
import gzip
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any
from zipfile import BadZipFile

import chardet
import numpy as np
from polars.exceptions import PolarsError
from python_calamine import CalamineError

from reweigh.cli.messages import MAX_LINE_BYTES, InputError, say

BLOCK_BYTES = 4 * 2**20

_WORD = re.compile(rb"[@-\xff]+")
_EVIDENCE_BYTES = 200_000
_TOO_LONG = f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB"
_DAMAGE = (BadZipFile, EOFError, gzip.BadGzipFile, zlib.error, CalamineError, PolarsError)


@contextmanager
def open_bytes(path: str, source: str) -> Iterator[IO[bytes]]:
    """Open a file, or standard input for "-", as a stream that can seek; undo gzip."""
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if path == "-" or not stream.seekable():
            # Parquet and workbooks are read from their end, so a pipe goes to disk first.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        stream.seek(0)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
        try:
            yield stream
        except _DAMAGE as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{source}: damaged, or of an unknown kind ({cause})") from None


@dataclass
class LineBlocks:
    """A stream's text as UTF-8, in blocks that end where a line does. It can be read again."""

    stream: IO[bytes]
    source: str
    encoding: str | None  # as given, or once the text has shown it

    def __iter__(self) -> Iterator[bytes]:
        rest = b""
        for chunk in self._chunks():
            # A last carriage return may be half of a line end, so it waits for the next chunk.
            end = (chunk.rfind(b"\n") + 1) or (chunk.rfind(b"\r", 0, -1) + 1)
            if len(rest) + (chunk.find(b"\n") if end else len(chunk)) > MAX_LINE_BYTES:
                raise InputError(f"{self.source}: {_TOO_LONG}")
            if end:
                yield b"".join((rest, memoryview(chunk)[:end])).removeprefix(codecs.BOM_UTF8)
                rest = b""
            rest += chunk[end:]
        if rest:
            yield rest.removeprefix(codecs.BOM_UTF8) + b"\n"

    def _chunks(self) -> Iterator[bytes]:
        self.stream.seek(0)
        decoder = None
        while chunk := self.stream.read(BLOCK_BYTES):
            if self.encoding is None and not _is_ascii(chunk):  # an accent may come at any depth
                chunk += self.stream.read(1024)  # in case the chunk ends with it
                self.encoding = _encoding_of(chunk, self.source)
            if (name := self.encoding) is None or name.startswith("utf-8"):
                yield chunk
                continue
            decoder = decoder or codecs.getincrementaldecoder(name)()
            try:
                yield decoder.decode(chunk).encode()
            except UnicodeError:
                raise InputError(f"{self.source}: not {name} text; give its --encoding") from None


def decoded(raw: bytes, source: str, encoding: str | None) -> str:
    """Give a whole message as text. A stray byte is no reason to refuse it."""
    encoding = encoding or ("ascii" if _is_ascii(raw) else _encoding_of(raw, source))
    return raw.decode(encoding, "replace").removeprefix("\ufeff")


def _is_ascii(chunk: bytes) -> bool:
    return chunk.isascii() and b"\0" not in chunk[:1000]


def _encoding_of(chunk: bytes, source: str) -> str:
    if b"\0" not in chunk[:1000]:  # as UTF-16 and UTF-32 have
        # The detector judges language, and a table's numbers would drown its few words.
        first = max(0, int((np.frombuffer(chunk, np.uint8) > 127).argmax()) - 100)
        words = dict.fromkeys(_WORD.findall(chunk, first, first + _EVIDENCE_BYTES))
        chunk = b" ".join(word for word in words if not word.isascii())
    web = chardet.EncodingEra.MODERN_WEB
    guess = chardet.detect(chunk, encoding_era=web, prefer_superset=True, compat_names=False)
    if (encoding := guess["encoding"]) is None:
        raise InputError(f"{source}: not text, Parquet or a workbook; for text, give --encoding")
    if not encoding.startswith("utf"):
        say(f"{source}: read as {encoding} text; --encoding names another")
    return encoding
