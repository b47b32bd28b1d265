"""Leaving out the rows that only sum up the rows above them."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
import polars.selectors as cs

from reweigh.cli.messages import counted, listed, say
from reweigh.cli.parsing.batch import RowBatch, tidy
from reweigh.cli.parsing.numbers import to_numbers

_WORDS = (
    "(grand|sub)?tot(al[es]?|aal)|sum|gesamt(ergebnis)?|summe|somme|итого|[合总總小][计計]"
    "|average|avg|mean|median"
)
_LABEL = rf"(?i)^\W*(({_WORDS})\b.{{0,30}}|.{{0,30}}\b({_WORDS})\W*)$"
_MOST_COLUMNS = 8  # the first that are searched for a label, and the last of numbers that are added


class _Rows:
    """How many rows have been added, and each column's sum and largest magnitude."""

    count, sums, largest = 0, np.zeros(1), np.zeros(1)

    def add(self, rows: np.ndarray) -> None:
        self.count, self.sums = self.count + len(rows), self.sums + rows.sum(axis=0)
        self.largest = np.maximum(self.largest, np.abs(rows).max(axis=0, initial=0))

    def add_up_to(self, row: np.ndarray, is_labelled: bool) -> bool:
        """Tell whether half of a row's numbers are sums or means, and one is a sum beyond doubt."""
        exact = np.array([self.sums, self.sums / max(self.count, 1)])
        is_rounded = (row == [exact.round(decimals) for decimals in range(3)]).any(axis=0)
        is_sum, is_mean = is_rounded | np.isclose(row, exact, rtol=1e-3, atol=0)
        # Counts of one digit add up by chance, and so do the terms of a short series.
        is_clear = is_sum & ((np.abs(row) >= 10) | (row % 1 != 0))
        if is_labelled and self.count == 1:
            return bool(is_sum.all() and is_clear.any())
        is_clear &= np.abs(row) > (1 if is_labelled else 2) * self.largest
        return bool(is_clear.any() and (is_sum | is_mean)[row != 0].mean() >= 1 / 2)


def without_totals(batches: Iterable[RowBatch], numeric: list[str]) -> Iterator[RowBatch]:
    """Leave out, and name, labelled rows that add up and a last row of sums; yield no empty batch.

    A row is judged by the rows above it alone, so it does not matter where a batch ends.
    """
    whole, run = _Rows(), _Rows()  # all the rows of data, and those since the last total
    found, kept = list[int](), dict[str, list[int]]()  # the lines of totals, and of other labels
    last, held = list[int](), list[RowBatch]()  # a row of sums waits to see if more numbers follow
    for batch in batches:
        if numeric and not batch.options.keep_totals:
            values = np.stack([_numbers(batch, name) for name in numeric[-_MOST_COLUMNS:]]).T
            labels, end = _labels(batch), np.flatnonzero(values.any(axis=1))[-1:].tolist()
            start, n_found, last = 0, len(found), [] if end else last
            for row in sorted({*labels, *end}):
                # A label whose first row did not add up is a category.
                if (is_new := row in labels and labels[row] not in kept) or row in end:
                    whole.add(values[start:row])
                    run.add(values[start:row])
                    start = row
                if is_new and any(rows.add_up_to(values[row], True) for rows in (run, whole)):
                    found.append(batch.lines[row])
                    run, start = _Rows(), row + 1
                elif row in end and whole.add_up_to(values[row], False):
                    last = [batch.lines[row]]
                elif row in labels:
                    kept.setdefault(labels[row], []).append(batch.lines[row])
            whole.add(values[start:])
            run.add(values[start:])
            batch = batch.without(found[n_found:])
        held += [batch] if batch.cells.height else []
        while held and not (last and last[0] in held[0].lines):
            yield held.pop(0)
    yield from (rest for each in held if (rest := each.without(last)).cells.height)
    if found := sorted(found + last):
        lines = ", ".join(map(str, found[:8])) + ", ..." * (len(found) > 8)
        say(
            f"Left out {counted(len(found), 'row')} of totals, at {batch.place} {lines}; "
            "--keep-totals reads them as data"
        )
    if alone := [label for label, lines in kept.items() if len(lines) == 1]:
        say(
            f"{batch.place} {kept[alone[0]][0]}: read {listed(alone)} as data, since the numbers "
            "are no sums of those above; --skip LINE leaves out a line"
        )


def _numbers(batch: RowBatch, name: str) -> np.ndarray:
    """Give a column's numbers, with 0 for any other cell."""
    if (column := batch.cells[name]).dtype == pl.String:
        column = to_numbers(tidy(column), batch.decimal.mark)
    cells = column.cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(cells) & ~np.isin(cells, batch.options.missing_numbers), cells, 0)


def _labels(batch: RowBatch) -> dict[int, str]:
    """Find the rows with a short cell that starts or ends with a word such as "Total"."""
    words = cs.string() | cs.categorical() | cs.enum()
    text = batch.cells[:, :_MOST_COLUMNS].select(words.cast(pl.String))
    return {row: each[row] for each in text for row in each.str.contains(_LABEL).arg_true()}
