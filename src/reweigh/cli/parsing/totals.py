"""Finding the rows that only sum up other rows."""

import numpy as np
import polars as pl

from reweigh.cli.messages import counted, say
from reweigh.cli.parsing.batch import Batch, tidy
from reweigh.cli.parsing.numbers import to_numbers

_WORDS = (
    "(grand|sub)?[- ]?tot(al[es]?|aal)|sum|gesamt(ergebnis)?|summe|somme|итого|[合总總小][计計]"
)
SUMMARY = rf"(?i)^\W*({_WORDS}|average|avg|mean|median)\W*$"
_TOTAL = rf"(?i)\b({_WORDS})\b"
_ENDS = 4  # rows at the end of a table, which may each sum it up
_MOST_COLUMNS = 8  # that are looked at
_FEW_ROWS = 10


def without_totals(batch: Batch) -> Batch:
    """Leave out, and name, totals and subtotals."""
    if batch.options.keep_totals or not (rows := _totals(batch)):
        return batch
    lines = ", ".join(map(str, batch.lines[rows[:8]])) + ", ..." * (len(rows) > 8)
    say(
        f"Left out {counted(len(rows), 'row')} of totals or averages, at {batch.place} {lines}; "
        "--keep-totals reads them as data"
    )
    return batch.filter(~batch.lines.is_in(batch.lines[rows].to_list()))


def _totals(batch: Batch) -> list[int]:
    """Judge the rows with a word such as "Total", and those at either end.

    The word may be a real category, so the row's numbers must be sums too, unless it is among the
    last rows and the only one with that word.
    """
    n_rows, columns = batch.cells.height, batch.cells.get_columns()
    worded, alone, numbers = set(), set(), []
    for column in columns[:-1][: _MOST_COLUMNS - 1] + columns[-1:]:
        if column.dtype == pl.String:
            if 2 * to_numbers(tidy(column.head(20)), ".").count() > min(n_rows, 20):
                numbers.append(to_numbers(tidy(column), batch.decimal.mark))
            words = batch.distinct(column.name)
            if words.str.contains(f"{_TOTAL}|{SUMMARY}").any():
                worded |= set(column.str.contains(_TOTAL).arg_true())
                alone |= set((column.is_unique() & column.str.contains(SUMMARY)).arg_true())
        elif column.dtype.is_numeric():
            numbers.append(column.cast(pl.Float64))
    if not numbers:
        return []
    values = np.nan_to_num([each.to_numpy() for each in numbers], posinf=0, neginf=0).T
    above, last = values.cumsum(axis=0) - values, range(max(0, n_rows - _ENDS), n_rows)
    largest = np.abs(values[1 : last.start]).max(axis=0, initial=0)
    found: list[int] = []
    for row in sorted({0, *last, *worded}):
        own, start = values[row], found[-1] + 1 if found else 0
        sums = [above[row] - above[start], above[row] - values[found].sum(axis=0)]
        is_sum = np.isclose(own, sums if row else [values[1:].sum(axis=0)], 2e-3, 0) & (own != 0)
        if row not in worded:  # a sum of many rows stands out
            is_sum &= (np.abs(own) > largest) & (n_rows > _FEW_ROWS)
        # A year or a rate is not summed, so half of the numbers are enough, but not one of several.
        filled = np.count_nonzero(own)
        adds_up = row != 1 and is_sum.sum(axis=1).max() >= max(np.clip(filled, 1, 2), filled / 2)
        if adds_up or (row in alone and row in last and row > _ENDS):
            found.append(row)
    return found
