"""Which files of a folder hold data, and the class of each."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from reweigh.cli.messages import InputError, as_text, listed, say

_ABOUT_THE_DATA = {"readme", "license", "licence"}
_SIDE_FILES = {".csv", ".tsv", ".json", ".md", ".html", ".xlsx", ".msf"}  # unless most files are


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
