"""Messages or sequences, in a file or a folder: one in each file, line or mail."""

import codecs
import email
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from email.header import decode_header
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import polars as pl
import webencodings
from selectolax.lexbor import LexborHTMLParser

from reweigh.cli import messages
from reweigh.cli.messages import InputError, as_text, capture_messages, counted, listed, say
from reweigh.cli.parsing.batch import RowBatch
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.decoding import decoded, open_bytes
from reweigh.cli.reading.reader import Expected, Reader, folded

_TOKENS_BETWEEN_MARKS = re.compile(r"[\w.-]+([,;|][\w.-]+){2,}[,;|]?")
_FIRST_LINES = 20
_ABOUT_THE_DATA = {"readme", "license", "licence"}
_SIDE_FILES = {".csv", ".tsv", ".json", ".md", ".html", ".xlsx", ".msf"}  # unless most files are
_HEADERS = "from|to|subject|date|received|return-path|message-id|mime-version|content-type"
# Bodies may hold an unquoted "From ", so a new mail also needs a date or a header after it.
_FROM_LINE = re.compile(
    rf"(?m)^From (?:.* \w{{3}} \w{{3}} +\d+ \d+:\d\d.*\n|.*\n(?=(?i:{_HEADERS}|x-\S+):))".encode()
)
_BLOCKS = (
    "address,article,aside,blockquote,br,caption,center,dd,div,dt,footer,form,h1,h2,h3,h4,h5,h6,"
    "header,hr,li,main,nav,ol,option,p,pre,section,table,td,th,title,ul"
)


class Record(NamedTuple):
    """One message or sequence."""

    line: int = 1  # or its number in a mailbox
    text: str = ""
    file: str = ""  # within its folder
    label: str = ""


class MessageReader(Reader):
    """A table of each message's file, line, text and class, from a folder or an open file."""

    unit, texts = "message", ("text",)

    def _open(self) -> None:
        stream, source, expected = self._stream, self.source, self._expected
        options = replace(self.options, comments=False)  # any line is a valid message
        if stream is None:
            whole = not expected.labelled and expected.whole_files is not False
            records, whole = read_folder(source, options, whole)
            if expected.labelled:
                check_classes(records, source, self.unit)
            records = [record for record in records if record.text or whole]
            self.ids = ["file", "line"]
        else:
            records = read_file(stream, source, options, bool(expected.whole_files))
            found = counted(len(records), "message")
            say(f"{source}: read as {found}; --separator reads a table instead")
        if not any(record.text for record in records):
            raise InputError(f"{source}: holds no messages")
        rows = [(each.file, each.line, _spaced(each.text), each.label) for each in records]
        self.head = pl.DataFrame(rows, ["file", "line", "text", "class"], orient="row")
        self._name_columns(self.head.columns, self.head.width)

    def batches(self, numbers: Collection[str]) -> Iterator[RowBatch]:
        lines = pl.int_range(1, self.head.height + 1, eager=True)
        yield RowBatch(self.head, lines, self.place, self.options, self.decimal)


def read_folder(folder: str, options: ReadOptions, whole: bool) -> tuple[list[Record], bool]:
    """Read a folder's files, and tell if each was read whole, as those in a class's folder are."""
    labelled, is_nested = list_folder(folder)
    whole, records = whole or is_nested, []
    with capture_messages(silent=True) as notes:
        for label, name, file in labelled:
            try:
                with open_bytes(file, file) as stream:
                    found = read_file(stream, file, options, whole)
            except InputError as error:
                if not whole:  # the file holds a whole class, or many messages
                    raise
                say(f"Warning: {error}; it counts as empty")
                found = []
            records += [Record(each.line, each.text, name, label) for each in found or [Record()]]
    messages.say_some(notes)
    return records, whole


def read_file(stream: IO[bytes], source: str, options: ReadOptions, whole: bool) -> list[Record]:
    """Read each mail of a file, or else its `whole` text, or each line up to the last full one."""
    if mails := _split_mails(raw := stream.read(), source):
        return [Record(n, _mail_text(x, source, options.encoding)) for n, x in enumerate(mails, 1)]
    numbered = enumerate(re.split("\r\n?|\n", decoded(raw, source, options.encoding).rstrip()), 1)
    lines = [Record(n, text) for n, text in numbered if n not in (options.skip or ())]
    kept = [line for line in lines if not (options.comments and line.text.startswith("#"))]
    if len(kept) < len(lines):
        comments = counted(len(lines) - len(kept), "comment line")
        say(f"Passed over {comments} of {source}; --no-comments reads them as data")
    return [Record(1, "\n".join(line.text for line in kept))] if whole else kept


def check_classes(records: list[Record], folder: str, unit: str) -> None:
    """Refuse a folder in which some class is empty."""
    if empty := {each.label for each in records} - {each.label for each in records if each.text}:
        raise InputError(f"{folder}: no {unit}s of {listed(sorted(empty))}")


def holds_messages(first: bytes, source: str, options: ReadOptions, expected: Expected) -> bool:
    """Tell whether a file's start is mail or new messages. Commas alone do not make a table."""
    if options.separator or options.header is not None:
        return False
    is_mail = bool(_split_mails(first, source))
    is_wanted = expected.is_text and not expected.labelled
    if is_mail and not is_wanted:
        use = "give a folder of classes" if expected.labelled else "the model needs one"
        raise InputError(f"{source}: is mail, not a table; {use}")
    named_so = expected.header and {".csv", ".tsv"} & set(PurePath(source.lower()).suffixes)
    if is_mail or named_so or not is_wanted:
        return is_mail
    with capture_messages(silent=True):
        text = decoded(first, source, options.encoding)
    lines = [line for line in text.split("\n") if line.strip()][:_FIRST_LINES]
    rows = [{folded(cell.strip('" \r')) for cell in re.split("[,;\t|]", line)} for line in lines]
    if not rows or not rows[0].isdisjoint(map(folded, expected.names)):
        return False
    labels = set(map(folded, expected.classes))
    # In a table, most lines have a tab, a class or a row's number beside the message.
    has_more = [
        "\t" in line or (len(cells) > 1 and any(c in labels or c.isdigit() for c in cells))
        for line, cells in zip(lines, rows, strict=True)
    ]
    return bool(expected.whole_files) or 2 * sum(has_more) <= len(lines)


def _spaced(text: str) -> str:
    """Make words of a sequence such as "mov,add,jmp"."""
    return re.sub("[,;|]", " ", text) if _TOKENS_BETWEEN_MARKS.fullmatch(text) else text


def list_folder(folder: str) -> tuple[list[tuple[str, str, str]], bool]:
    """Give the class, name and path of each file of data, and whether the classes are folders."""
    root = Path(folder)
    entries = _entries(root)
    folders = [root] if _is_maildir(root) else [entry for entry in entries if entry.is_dir()]
    files = _data_files(entries)
    if nested := folders == [root] or len(folders) > 1 or not files:
        labelled = [(each.name, file) for each in folders for file in _data_files([*_walk(each)])]
    else:
        labelled = list(zip(_class_names(files), files, strict=True))
    used = {path for _, file in labelled for path in (file, *file.parents)}
    seen = [e for p in used if p.is_dir() and p.is_relative_to(root) for e in _entries(p)]
    used |= {e for e in seen if e.name in ("cur", "new") and _is_maildir(e.parent)}  # even if empty
    if left_out := sorted(entry.relative_to(root) for entry in seen if entry not in used):
        say(f"{folder}: left out {listed(left_out)}")
    if not labelled:
        raise InputError(f"{folder}: holds no files of data")
    return [(as_text(c), as_text(str(f.relative_to(root))), str(f)) for c, f in labelled], nested


def _entries(folder: Path) -> list[Path]:
    """List all but the hidden entries. A Maildir such as .Junk does not count as hidden."""
    return sorted(e for e in folder.iterdir() if e.name[0] != "." or _is_maildir(e))


def _is_maildir(folder: Path) -> bool:
    """Allow for the empty folders that git and some archives drop."""
    names = {entry.name for entry in folder.glob("[!.]*/")}
    return names == {"cur"} or len(names & {"cur", "new", "tmp"}) > 1


def _walk(folder: Path) -> Iterator[Path]:
    for entry in [folder / "cur", folder / "new"] if _is_maildir(folder) else _entries(folder):
        yield from _walk(entry) if entry.is_dir() and not entry.is_symlink() else [entry]


def _data_files(entries: list[Path]) -> list[Path]:
    files = [e for e in entries if e.is_file() and e.stem.lower() not in _ABOUT_THE_DATA]
    kinds = Counter(file.suffix.lower() for file in files)
    aside = {kind for kind in _SIDE_FILES if 2 * kinds[kind] <= len(files)}
    return [file for file in files if file.suffix.lower() not in aside]


def _class_names(files: list[Path]) -> list[str]:
    """Drop the extensions, but not the last part of a name such as Trojan.Zbot."""
    names = [Path(file.name.removesuffix(".gz")) for file in files]
    shared = len({name.suffix for name in names}) == 1
    return [n.stem if shared or n.suffix in (".txt", ".mbox") else n.name for n in names]


def _split_mails(raw: bytes, source: str) -> list[bytes]:
    """Give the mails of a mailbox or the one of a mail's file; none if the file is neither."""
    raw = raw.removeprefix(codecs.BOM_UTF8).lstrip()
    if _FROM_LINE.match(raw):
        return [re.sub(rb"(?m)^>(>*From )", rb"\1", mail) for mail in _FROM_LINE.split(raw)[1:]]
    headers = BytesHeaderParser().parsebytes(raw[: 2**16])
    is_named = len(headers) and source.lower().endswith(".eml")
    return [raw] if is_named or sum(name in headers for name in _HEADERS.split("|")) > 1 else []


def _mail_text(raw: bytes, source: str, encoding: str | None) -> str:
    """Give the subject and body. `encoding` is for the parts that name none."""

    def text(raw: bytes | str, label: str | None) -> str:
        return raw if isinstance(raw, str) else _by_label(raw, label or encoding or "", source)

    def subject_and_body(mail: Message) -> str:
        subject = mail.get("subject", "")
        unfolded = " ".join(subject.split()) if isinstance(subject, str) else subject
        with suppress(email.errors.HeaderParseError):
            subject = "".join(text(*word) for word in decode_header(unfolded))
        return f"{subject}\n{body(mail)}"

    def body(part: Any) -> str:
        kind = part.get_content_type()
        if part.is_multipart():
            inner = part.get_payload()
            if kind == "multipart/alternative":
                plain_first = sorted(inner, key=lambda p: p.get_content_type() != "text/plain")
                return next(filter(None, map(body, plain_first)), "")
            read = subject_and_body if kind.startswith("message/") else body
            return "\n".join(map(read, inner)).strip()
        is_attached = part.get_filename() or part.get_content_disposition() == "attachment"
        # A multipart whose boundary is missing holds its text directly.
        if is_attached or not kind.startswith(("text/plain", "text/html", "multipart/")):
            return ""
        content = text(part.get_payload(decode=True), part.get_content_charset())
        return (_html_text(content) if kind == "text/html" else content).strip()

    try:
        found = subject_and_body(email.message_from_bytes(raw))
    except (RecursionError, TypeError, ValueError):  # as `email` raises on some broken headers
        say(f"Warning: {source}: a mail is malformed, and is read as plain text")
        found = text(raw, None)
    # UTF-7 can spell half of a surrogate pair, which is no character.
    return found.replace("\0", "").encode(errors="replace").decode()


def _by_label(raw: bytes, label: str, source: str) -> str:
    """Read a charset's label as browsers do, or else as Python does; detect an unknown one."""
    with suppress(LookupError, ValueError):
        web = webencodings.lookup(label)
        if web is None or web.name == "replacement":  # browsers refuse some charsets of mail
            return raw.decode(label, "replace")
        # The standard reads GBK as its superset, which webencodings does not.
        return webencodings.decode(raw, "gb18030" if web.name == "gbk" else web)[0]
    with suppress(InputError):
        return decoded(raw.replace(b"\0", b""), source, None)
    return raw.decode(errors="replace")


def _html_text(html: str) -> str:
    """Give the words as a reader sees them: only blocks and line breaks part them."""
    page = LexborHTMLParser(html)
    page.strip_tags(["script", "style"])
    for block in page.css(_BLOCKS):
        block.insert_before(" ")
        block.insert_after(" ")
    return page.text()
