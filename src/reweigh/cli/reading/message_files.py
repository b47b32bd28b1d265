"""Messages or sequences, in a file or a folder: one in each file, line or mail."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from typing import IO, NamedTuple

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
from reweigh.cli.reading.mail import mail_text, split_mails
from reweigh.cli.reading.reader import Expected, Reader, folded

_TOKENS_BETWEEN_MARKS = re.compile(r"[\w.-]+([,;|][\w.-]+){2,}[,;|]?")
_FIRST_BYTES, _FIRST_LINES = 2**16, 20
_ABOUT_THE_DATA = {"readme", "license", "licence"}
_SIDE_FILES = {".csv", ".tsv", ".json", ".md", ".html", ".xlsx", ".msf"}  # unless most files are


class Record(NamedTuple):
    """One message or sequence."""

    line: int = 1  # or its number in a mailbox
    text: str = ""
    file: str = ""  # within its folder
    label: str = ""


class MessageReader(Reader):
    """A table of each message's file, line, text and class, from a folder or an open file."""

    unit = "message"

    def __init__(
        self, stream: IO[bytes] | None, source: str, options: ReadOptions, expected: Expected
    ) -> None:
        super().__init__(source, options)
        options = replace(options, comments=False)  # any line is a valid message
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
        self.texts = ["text"]

    def batches(self, numbers: Collection[str]) -> Iterator[Batch]:
        lines = pl.int_range(1, self.head.height + 1, eager=True)
        yield Batch(self.head, lines, self.place, self.options, self.decimal)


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
    say_some(notes)
    return records, whole


def read_file(stream: IO[bytes], source: str, options: ReadOptions, whole: bool) -> list[Record]:
    """Read each mail of a file, or else its `whole` text, or each line up to the last full one."""
    if mails := split_mails(raw := stream.read(), source):
        return [Record(n, mail_text(x, source, options.encoding)) for n, x in enumerate(mails, 1)]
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


def holds_messages(
    stream: IO[bytes], source: str, options: ReadOptions, expected: Expected
) -> bool:
    """Tell mail, or new messages for a model of text, from a table. Both have commas."""
    if options.separator or options.header is not None:
        return False
    first = stream.read(_FIRST_BYTES)
    stream.seek(0)
    is_mail = bool(split_mails(first, source))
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
    has_more = [
        "\t" in line or (len(cells) > 1 and any(c in labels or c.isdigit() for c in cells))
        for line, cells in zip(lines, rows, strict=True)
    ]
    return bool(expected.whole_files) or sum(has_more) < 0.7 * len(lines)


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
