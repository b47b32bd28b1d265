"""Messages as a table: one in each file of a folder, on each line of a file, or in a mailbox."""

import codecs
import email
import html
import mailbox
import os
import re
from collections.abc import Collection, Iterator
from contextlib import closing
from email.header import decode_header
from pathlib import PurePath
from typing import IO

import polars as pl

from reweigh.cli.messages import (
    InputError,
    as_text,
    capture_messages,
    counted,
    listed,
    say,
    say_some,
)
from reweigh.cli.parsing.batch import Batch
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.decoding import decoded, open_bytes
from reweigh.cli.reading.header import Expected, folded
from reweigh.cli.reading.reader import Reader
from reweigh.cli.reading.sequence_files import list_folder

TEXT, CLASS = "text", "class"
_MAIL_HEADERS = ["from", "to", "subject", "date", "received", "message-id", "content-type"]
_MARKUP = re.compile(r"(?is)<(script|style)\b[^<]*|<[^<>]*>")
_TOKENS_BETWEEN_MARKS = re.compile(r"[\w.-]+([,;|][\w.-]+){2,}[,;|]?")
_FIRST_BYTES, _FIRST_LINES = 2**16, 20


class MessageReader(Reader):
    """A table of each message's file, line, text and class."""

    unit = "message"

    def __init__(self, source: str, options: ReadOptions, rows: list[tuple]) -> None:
        super().__init__(source, options)
        if not any(text for _, _, text, _ in rows):
            raise InputError(f"{source}: holds no messages")
        types = {"file": pl.String, "line": pl.Int64, TEXT: pl.String, CLASS: pl.String}
        self.head = pl.DataFrame(rows, types, orient="row")
        self._name_columns(self.head.columns, self.head.width)
        self.texts, self.ids = [TEXT], ["file", "line"] * os.path.isdir(source)

    def batches(self, numbers: Collection[str]) -> Iterator[Batch]:
        lines = pl.int_range(1, self.head.height + 1, eager=True)
        yield Batch(self.head, lines, self.place, self.options, self.decimal)

    def read(self, numbers: Collection[str] = ()) -> Batch:
        """Give all the messages; none is a total."""
        return next(self.batches(numbers))


def read_folder(folder: str, options: ReadOptions, expected: Expected) -> MessageReader:
    """Read a folder for each class, or a file for each class, or a folder of new messages."""
    labelled, is_nested = list_folder(folder)
    whole, rows = is_nested or (not expected.labelled and expected.whole_files is not False), []
    with capture_messages(silent=True) as notes:
        for label, file in labelled:
            name = as_text(os.path.relpath(file, folder))
            with open_bytes(str(file)) as stream:
                found = _messages(stream.read(), str(file), options, whole)
            rows += [(name, *each, as_text(label)) for each in found if each[1] or whole]
    say_some(notes)
    empty = {as_text(label) for label, _ in labelled} - {row[-1] for row in rows}
    if empty and expected.labelled:
        raise InputError(f"{folder}: no messages of {listed(sorted(empty))}")
    return MessageReader(folder, options, rows)


def read_file(stream: IO[bytes], source: str, options: ReadOptions, whole: bool) -> MessageReader:
    """Read a file as one new message if `whole` or if it is mail, or else each line as one."""
    found = _messages(stream.read(), source, options, whole)
    say(f"{source}: read as {counted(len(found), 'message')}; --separator reads a table instead")
    return MessageReader(source, options, [("", *each, "") for each in found])


def is_bare(stream: IO[bytes], source: str, options: ReadOptions, expected: Expected) -> bool:
    """Tell new messages for a model of text from a table of them. Both have commas."""
    if expected.labelled or not expected.is_text:
        return False
    named_so = expected.header and {".csv", ".tsv"} & set(PurePath(source.lower()).suffixes)
    if options.separator or options.header is not None or named_so:
        return False
    with capture_messages(silent=True):
        text = decoded(stream.read(_FIRST_BYTES), source, options.encoding)
    stream.seek(0)
    lines = [line for line in text.split("\n") if line.strip()][:_FIRST_LINES]
    rows = [{folded(cell.strip('" \r')) for cell in re.split("[,;\t|]", line)} for line in lines]
    if not rows or not rows[0].isdisjoint(map(folded, expected.names)):
        return False
    labels = set(map(folded, expected.classes))
    has_more = [
        "\t" in line or (len(cells) > 1 and any(c in labels or c.isdigit() for c in cells))
        for line, cells in zip(lines, rows, strict=True)
    ]
    return bool(expected.whole_files) or sum(has_more) < 0.7 * len(lines)


def _messages(raw: bytes, path: str, options: ReadOptions, whole: bool) -> list[tuple[int, str]]:
    """Give each message's line, or its number in a mailbox, and its text."""
    if path.lower().endswith("mbox"):
        with closing(mailbox.mbox(path, create=False)) as box:
            return [(n, _mail_text(mail, path)) for n, mail in enumerate(box, 1)]
    if re.match(rb"From |[\w-]+:", raw := raw.removeprefix(codecs.BOM_UTF8)):
        mail = email.message_from_bytes(raw)
        if path.lower().endswith(".eml") or sum(name in mail for name in _MAIL_HEADERS) > 1:
            return [(1, _mail_text(mail, path))]
    text = decoded(raw, path, options.encoding).rstrip()
    if whole:
        return [(1, _spaced(text))]
    lines = enumerate(re.split("\r\n?|\n", text), 1)
    # A hashtag starts no comment.
    return [(n, _spaced(x)) for n, x in lines if not (options.comments and x.startswith("# "))]


def _spaced(text: str) -> str:
    """Make words of a sequence such as "mov,add,jmp"."""
    return re.sub("[,;|]", " ", text) if _TOKENS_BETWEEN_MARKS.fullmatch(text) else text


def _mail_text(mail: email.message.Message, path: str) -> str:
    """Give the subject, and the plain parts of the body or else its HTML without the tags."""

    def text(raw: bytes | str, charset: str | None) -> str:
        try:
            return raw if isinstance(raw, str) else decoded(raw, path, charset)
        except LookupError:  # spam often names a charset that does not exist
            return text(raw, None)

    def body(kind: str) -> str:
        parts = [p for p in mail.walk() if p.get_content_type() == kind and not p.get_filename()]
        raws = [(p.get_payload(decode=True), p.get_content_charset()) for p in parts]
        return "\n".join(text(*each) for each in raws).strip()  # type: ignore[arg-type]

    try:
        subject = "".join(text(*each) for each in decode_header(mail.get("subject", "")))
    except email.errors.HeaderParseError:
        subject = str(mail["subject"])
    return f"{subject}\n{body('text/plain') or html.unescape(_MARKUP.sub(' ', body('text/html')))}"
