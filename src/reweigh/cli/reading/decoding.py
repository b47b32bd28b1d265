"""From a path to bytes, and from bytes to blocks of whole lines in UTF-8."""

import codecs
import gzip
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, cast

import chardet
import numpy as np

from reweigh.cli.messages import MAX_LINE_BYTES, InputError, say

BLOCK_BYTES = 8 * 2**20

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_WINDOWS = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "cp949"]
_WORD = re.compile(rb"[@-\xff]+")
_NOT_TEXT = "not text, Parquet or a workbook; if it is text, give its --encoding"
_EVIDENCE_BYTES = 200_000
# A lone symbol, such as a pound sign, gets less confidence than this in any code page.
_CHANCE = 0.03


@contextmanager
def open_bytes(path: str) -> Iterator[IO[bytes]]:
    """Open a file, or standard input for "-", as a stream that can seek; undo gzip."""
    with ExitStack() as stack:
        stream: IO[bytes] = (
            sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        )
        if path == "-" or not stream.seekable():
            # Parquet and workbooks are read from their end, so a pipe goes to disk first.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        if starts_with(stream, b"\x1f\x8b"):
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")))
        yield stream


def starts_with(stream: IO[bytes], *signatures: bytes) -> bool:
    """Tell whether `stream` opens with one of `signatures`, and rewind it."""
    stream.seek(0)
    opening = stream.read(8)
    stream.seek(0)
    return opening.startswith(signatures)


def line_blocks(stream: IO[bytes], source: str, encoding: str | None) -> Iterator[bytes]:
    """Yield the text of `stream` as UTF-8, in blocks that end where a line does."""
    rest = b""
    for chunk in _as_utf8(stream, source, encoding):
        # A last carriage return may be half of a line end, so it waits for the next chunk.
        end = (chunk.rfind(b"\n") + 1) or (chunk.rfind(b"\r", 0, -1) + 1)
        if len(rest) + (chunk.find(b"\n") if end else len(chunk)) > MAX_LINE_BYTES:
            raise InputError(f"{source}: a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")
        if end:
            yield b"".join((rest, memoryview(chunk)[:end])).removeprefix(codecs.BOM_UTF8)
            rest = b""
        rest += chunk[end:]
    if rest:
        yield rest.removeprefix(codecs.BOM_UTF8) + b"\n"


def _as_utf8(stream: IO[bytes], source: str, encoding: str | None) -> Iterator[bytes]:
    decoder = None
    for chunk in iter(partial(stream.read, BLOCK_BYTES), b""):
        # Plain ASCII tells nothing of the encoding: the first accent may come at any depth.
        if encoding is None and (not chunk.isascii() or _is_wide(chunk)):
            chunk += stream.read(1024)  # in case the chunk ends with it
            encoding = _encoding_of(chunk, source)
        if encoding is None or encoding.startswith("utf-8"):
            yield chunk
            continue
        decoder = decoder or codecs.getincrementaldecoder(encoding)()
        try:
            yield decoder.decode(chunk).encode()
        except UnicodeError:
            raise InputError(f"{source}: {_NOT_TEXT} (tried {encoding})") from None


def _is_wide(chunk: bytes) -> bool:
    """Tell UTF-16, UTF-32 and binary data by their many zero bytes."""
    start = chunk[:1000]
    return start.count(0) > len(start) // 20


def _encoding_of(chunk: bytes, source: str) -> str:
    evidence = chunk
    if not _is_wide(chunk):
        # The detector judges language, so it is shown the words in doubt, without the numbers.
        first = int((np.frombuffer(chunk, np.uint8) > 127).argmax())
        words = _WORD.findall(chunk[max(0, first - 100) : first + _EVIDENCE_BYTES])
        evidence = b" ".join(word for word in dict.fromkeys(words) if not word.isascii())
    guess = chardet.detect(evidence, include_encodings=_UNICODE + _WINDOWS, compat_names=False)
    encoding = guess["encoding"]
    if encoding is None:
        raise InputError(f"{source}: {_NOT_TEXT}")
    if encoding not in _UNICODE:
        encoding = encoding if guess["confidence"] > _CHANCE else _WINDOWS[0]
        say(f"{source}: read as {encoding} text; --encoding names another")
    return encoding
