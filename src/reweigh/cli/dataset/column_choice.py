"""Finding the columns that the user names or numbers."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from reweigh.cli.messages import InputError, listed, quoted
from reweigh.cli.reading.reader import Reader, folded


def find_name(table: Reader, name: str) -> str | None:
    """Find a column by its name, or else the only one that differs in letter case or spacing."""
    name = unicodedata.normalize("NFC", name)
    alike = table.names_by_folding.get(folded(name), [])
    return name if name in alike else alike[0] if len(alike) == 1 else None


def choose_column(table: Reader, given: str, option: str) -> str:
    """Find one column by name, or else by number: 1 is the first, and -1 the last."""
    if found := find_name(table, given):
        return found
    width = len(table.names)
    if re.fullmatch(r"-?[0-9]{1,9}", given.strip()):
        if 0 < abs(number := int(given)) <= width:
            return table.names[number - 1 if number > 0 else number]
        hint = f"the columns are numbered from 1 to {width}"
    elif table.header is None:
        hint = f"the file seems to have no header, so give a number from 1 to {width}, or --header"
    elif close := get_close_matches(given, table.names, n=1):
        hint = f"did you mean {quoted(close[0])}?"
    else:
        hint = f"there are {listed(table.names)}"
    raise InputError(f"{table.source}: no column {quoted(given)} for {option}; {hint}")


def choose_columns(table: Reader, given: Iterable[str] | None, option: str) -> list[str]:
    """Find columns from lists of names, numbers and ranges, such as "age,3,5-8"."""
    chosen = []
    for text in given or ():
        for item in [text] if find_name(table, text) else text.split(","):
            span = re.fullmatch(r"\s*([0-9]+)-([0-9]+)\s*", item)
            if span and not find_name(table, item):
                ends = [choose_column(table, end, option) for end in span.groups()]
                first, last = sorted(map(table.names.index, ends))
                chosen += table.names[first : last + 1]
            else:
                chosen.append(choose_column(table, item, option))
    return list(dict.fromkeys(chosen))
