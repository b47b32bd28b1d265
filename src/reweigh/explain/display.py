"""Lines and tables that hold the user's text, as plain text or for a notebook."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from reweigh.tables.cells import is_missing


class Table(NamedTuple):
    """Rows of text under their heads."""

    heads: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.heads, *self.rows, strict=True)]
        lines = (map(str.ljust, row, widths) for row in (self.heads, *self.rows))
        return "".join(f"\n {'  '.join(cells)}".rstrip() for cells in lines) + "\n"


def as_html(parts: Iterable[str | Table]) -> str:
    """Write lines and tables for a notebook."""

    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    def written(part: str | Table) -> str:
        if isinstance(part, str):
            return f'<div style="white-space: pre-wrap">{escape(part) or " "}</div>'
        body = "".join(row("td", cells) for cells in part.rows)
        return f"<table>\n{row('th', part.heads)}{body}</table>"

    # The classes keep a notebook from reading the text between two $ signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(written, parts))}</div>'


def cell_text(value: object) -> str:
    """Write a value of a table about as its file does."""
    if is_missing(value):
        return "missing"
    return f"{value:.15g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
