"""Sequences of tokens in text files: one on each line, or one in each file."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from reweigh.cli.messages import InputError, counted, listed, say
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.decoding import line_blocks, open_bytes

_ABOUT_THE_DATA = {"readme", "license", "licence"}
_SIDE_FILES = {".csv", ".tsv", ".json", ".md", ".html", ".xlsx"}  # unless most files are such
TOKEN_KINDS = {" ": "words", "": "characters"}


class SequenceNotes(Struct, frozen=True):
    """The content of a model's ``notes_["sequences"]``; a model saved from Python has none."""

    separator: str | None = None  # " " is any white space; "" makes each character a token
    whole_files: bool = False  # whether the training sequences ran over several lines


class Record(NamedTuple):
    """One sequence, as its lines of text."""

    label: str
    file: str
    line: int
    text: list[str]

    def tokens(self, separator: str) -> list[str]:
        """Split the text. The end of a line always parts tokens."""
        if separator in TOKEN_KINDS:
            words = " ".join(self.text).split()
            return words if separator else list("".join(words))
        parts = (part.strip() for line in self.text for part in line.split(separator))
        return [part for part in parts if part]


def read_classes(folder: str, options: ReadOptions) -> list[Record]:
    """Read a folder with a file for each class, or with a folder for each class."""
    if not os.path.isdir(folder):
        os.stat(folder)
        raise InputError(
            f"{folder}: is not a folder; give one that holds a file for each class, with a "
            "sequence on each line, or a folder for each class, with a sequence in each file"
        )
    records = read_folder(folder, options, whole_files=False)
    if n_empty := sum(not record.text for record in records):
        say(f"Left out {counted(n_empty, 'empty sequence')}")
    kept = [record for record in records if record.text]
    if empty := {record.label for record in records} - {record.label for record in kept}:
        raise InputError(f"{folder}: no sequences of {listed(sorted(empty))}")
    return kept


def read_folder(folder: str, options: ReadOptions, whole_files: bool) -> list[Record]:
    """Read a folder's files, or each file in its folders as one sequence."""
    labelled, is_nested = list_folder(folder)
    return read_files(labelled, options, whole_files or is_nested)


def list_folder(folder: str) -> tuple[list[tuple[str, Path]], bool]:
    """Give the class and path of each file of data, and whether the classes are folders."""
    entries = _visible(Path(folder).iterdir())
    folders, files = [e for e in entries if e.is_dir()], _data_files(entries)
    if nested := len(folders) > 1 or not files:
        below = {each: _visible(each.rglob("*"), each) for each in folders}
        labelled = [(each.name, file) for each in folders for file in _data_files(below[each])]
        entries += [path for each in folders for path in below[each] if path.is_file()]
    else:
        labelled = list(zip(_class_names(files), files, strict=True))
    used = {path for _, file in labelled for path in (file, *file.parents)}
    if left_out := [entry.relative_to(folder) for entry in entries if entry not in used]:
        say(f"{folder}: left out {listed(left_out)}")
    if not labelled:
        raise InputError(f"{folder}: holds no files of data")
    return labelled, nested


def read_files(
    labelled: Iterable[tuple[str, str | Path]], options: ReadOptions, whole: bool
) -> list[Record]:
    """Read each (label, file) as one sequence, or each line up to its last full one as one."""
    records, n_comments = [], 0
    for label, file in labelled:
        path = str(file)
        text = _numbered_lines(path, options)
        lines = {n: x.strip() for n, x in text.items() if not (options.comments and x[:1] == "#")}
        n_comments += len(text) - len(lines)
        if whole or not lines:
            records.append(Record(label, path, 1, list(filter(None, lines.values()))))
        else:
            records += [Record(label, path, n, [x] if x else []) for n, x in lines.items()]
    if n_comments:
        say(f"Passed over {counted(n_comments, 'comment line')}; --no-comments reads them as data")
    return records


def _numbered_lines(path: str, options: ReadOptions) -> dict[int, str]:
    source = "standard input" if path == "-" else path
    with open_bytes(path) as stream:
        try:
            content = b"".join(line_blocks(stream, source, options.encoding)).rstrip()
            text = [line.decode() for line in content.splitlines()]
        except (UnicodeError, EOFError) as error:
            raise InputError(f"{source}: cannot be read as text ({error})") from None
    return {n: line for n, line in enumerate(text, 1) if n not in (options.skip or ())}


def guess_separator(records: list[Record]) -> str:
    """Take commas or white space if most sequences have them, and otherwise characters."""
    texts = [record.text for record in records if record.text]
    if 2 * sum(all("," in line for line in text) for text in texts) > len(texts):
        return ","
    return " " if 2 * sum(len(t) > 1 or len(t[0].split()) > 1 for t in texts) >= len(texts) else ""


def _visible(paths: Iterable[Path], root: Path | None = None) -> list[Path]:
    def is_hidden(path: Path) -> bool:
        return any(part[0] == "." for part in path.relative_to(root or path.parent).parts)

    return sorted(path for path in paths if not is_hidden(path))


def _data_files(entries: list[Path]) -> list[Path]:
    files = [e for e in entries if e.is_file() and e.stem.lower() not in _ABOUT_THE_DATA]
    kinds = Counter(file.suffix.lower() for file in files)
    aside = {kind for kind in _SIDE_FILES if 2 * kinds[kind] <= len(files)}
    return [file for file in files if file.suffix.lower() not in aside]


def _class_names(files: list[Path]) -> list[str]:
    """Drop the extensions, but not the last part of a name such as Trojan.Zbot."""
    names = [Path(file.name.removesuffix(".gz")) for file in files]
    shared = len({name.suffix for name in names}) == 1
    return [name.stem if shared or name.suffix == ".txt" else name.name for name in names]
