"""Leaving out the rows that only sum up the rows above them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from reweigh.cli.messages import counted, listed, say
from reweigh.cli.parsing.batch import Batch, is_absent, tidy
from reweigh.cli.parsing.numbers import to_numbers
from reweigh.cli.read_options import ReadOptions

_WORDS = "(grand|sub)?tot(al[es]?|aal)|sum|gesamt(ergebnis)?|summe|somme|итого|[合总總小][计計]"
_WORDS += "|average|avg|mean|median"  # such a row may have sums too
_LABEL = rf"(?i)^\W*(({_WORDS})\b.{{0,30}}|.{{0,30}}\b({_WORDS})\W*)$"
_MOST_COLUMNS = 16  # that are looked at


class _Run(NamedTuple):
    """Some rows: how many, and each column's sum and largest magnitude."""

    size: int = 0
    sums: np.ndarray = np.zeros(1)
    largest: np.ndarray = np.zeros(1)

    def plus(self, rows: np.ndarray) -> "_Run":
        largest = np.maximum(self.largest, np.abs(rows).max(axis=0, initial=0))
        return _Run(self.size + len(rows), self.sums + rows.sum(axis=0), largest)

    def is_summed_by(self, row: np.ndarray, is_labelled: bool) -> bool:
        """Tell whether half of a row's numbers are sums or means, and one is a sum beyond doubt."""
        is_sum, is_mean = _agrees(row, self.sums), _agrees(row, self.sums / max(self.size, 1))
        # Counts of one digit add up by chance, and so do the terms of a short series.
        is_clear = is_sum & ((np.abs(row) >= 10) | (row % 1 != 0))
        if is_labelled and self.size == 1:
            return bool(is_sum.all() and is_clear.any())
        is_clear &= np.abs(row) > (1 if is_labelled else 2) * self.largest
        return bool(is_clear.any() and 2 * (is_sum | is_mean)[row != 0].mean() >= 1)


def without_totals(
    batches: Iterable[Batch], head: pl.DataFrame, options: ReadOptions
) -> Iterator[Batch]:
    """Leave out, and name, labelled rows that add up and a last row of sums.

    A row is judged by the rows above it alone, so it does not matter where a batch ends.
    """
    names = head.columns[:-1][: _MOST_COLUMNS - 1] + head.columns[-1:]
    numeric = [name for name in names if _holds_numbers(head[name], options)]
    if options.keep_totals or not numeric:
        yield from batches
        return
    whole = run = _Run()  # all the rows of data, and those since the last total
    found, kept = list[int](), dict[str, list[int]]()  # the lines of totals, and of other labels
    last, held = list[int](), list[Batch]()  # a row of sums waits to see if more numbers follow
    for batch in batches:
        values = np.stack([_numbers(batch, name) for name in numeric]).T
        labels, filled = _labels(batch, names), np.flatnonzero(values.any(axis=1))
        if len(filled):
            yield from held
            last, held = [], []
        start, totals = 0, []
        for row in sorted({*labels, *filled[-1:].tolist()}):
            # A label whose first row did not add up is a category.
            is_new = row in labels and labels[row] not in kept
            if is_new or row in filled[-1:]:
                above, start = values[start:row], row
                whole, run = whole.plus(above), run.plus(above)
            if is_new and any(rows.is_summed_by(values[row], True) for rows in (run, whole)):
                totals.append(batch.lines[row])
                run, start = _Run(), row + 1
                continue
            if row in labels:
                kept.setdefault(labels[row], []).append(batch.lines[row])
            if row in filled[-1:] and whole.is_summed_by(values[row], False):
                last = [batch.lines[row]]
        whole, run = whole.plus(values[start:]), run.plus(values[start:])
        found += totals
        held.append(batch.without(totals))
        if not last:
            yield held.pop()
    yield from (batch.without(last) for batch in held)
    if found := sorted(found + last):
        lines = ", ".join(map(str, found[:8])) + ", ..." * (len(found) > 8)
        say(
            f"Left out {counted(len(found), 'row')} of totals, at {batch.place} {lines}; "
            "--keep-totals reads them as data"
        )
    if alone := [label for label, lines in kept.items() if len(lines) == 1 and lines != last]:
        say(
            f"{batch.place} {kept[alone[0]][0]}: read {listed(alone)} as data, since the numbers "
            "are no sums of those above; --skip LINE leaves out a line"
        )


def _holds_numbers(column: pl.Series, options: ReadOptions) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    filled = (text := tidy(column)).filter(~is_absent(text, options))
    return 2 * to_numbers(filled, ".").count() >= len(filled)


def _numbers(batch: Batch, name: str) -> np.ndarray:
    """Give a column's numbers, with 0 for any other cell."""
    column = batch.cells[name]
    if column.dtype == pl.String:
        plain = column.cast(pl.Float64, strict=False)
        is_plain = batch.decimal.mark == "." and plain.null_count() == column.null_count()
        column = plain if is_plain else to_numbers(tidy(column), batch.decimal.mark)
    values = column.cast(pl.Float64).to_numpy()
    return np.where(
        np.isfinite(values) & ~np.isin(values, batch.options.missing_numbers), values, 0
    )


def _labels(batch: Batch, names: list[str]) -> dict[int, str]:
    """Find the rows with a short cell that starts or ends with a word such as "Total"."""
    labels: dict[int, str] = {}
    for column in (batch.cells[name] for name in names):
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            rows = column.cast(pl.String).str.contains(_LABEL).arg_true()
            labels.update(zip(rows, column[rows], strict=True))
    return labels


def _agrees(shown: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Mark the numbers that are right to three digits, or to the few decimals that they have."""
    rounded = np.array([exact.round(decimals) for decimals in range(3)])
    return np.isclose(shown, exact, rtol=1e-3, atol=0) | (shown == rounded).any(axis=0)
