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
_STATISTIC = rf"(?i)\b({_WORDS}|average|avg|mean|median|(min|max)(imum)?|std\.? ?(d?ev)?|count)\b"
_ENDS = 8  # rows at the end of a table, which may each sum it up
_MOST_COLUMNS, _MOST_NUMBERS = 16, 6  # that are looked at
_FEW_ROWS = 10
_LONGEST_RUN = 1000  # of rows in a subtotal that has no word such as "Total"
_ROUNDING = 2e-3
_NEAR_MEAN = 0.05  # an average beside a sum is often weighted, or has few digits
_LONG_LABEL = 40  # characters; more is a message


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
    """Find them by their numbers, and among the last rows also by their labels."""
    columns, words, numbers = batch.cells.get_columns(), [], []
    for column in columns[:-1][: _MOST_COLUMNS - 1] + columns[-1:]:
        if column.dtype.is_numeric():
            numbers.append(column.cast(pl.Float64))
        elif column.dtype == pl.String:
            if 2 * to_numbers(head := tidy(column.head(20)), ".").count() > len(head):
                numbers.append(to_numbers(tidy(column), batch.decimal.mark))
            else:
                words.append(column)
    if not numbers:
        return []
    values = np.nan_to_num(np.stack(numbers[-_MOST_NUMBERS:]), False, posinf=0, neginf=0).T
    labelled = [each for each in words if batch.distinct(each.name).str.contains(_STATISTIC).any()]
    marks = [each.str.contains(_TOTAL) & (each.str.len_chars() < _LONG_LABEL) for each in labelled]
    worded = {row for marked in marks for row in marked.arg_true()}
    found = set(_sums(values, worded, set(_subtotals(values))))
    found |= {len(values) - 1 - row for row in _subtotals(values[::-1])}
    for row in range(max(len(values) - _ENDS, _FEW_ROWS // 2), len(values)):
        for column in words:
            is_category = 2 * len(batch.distinct(column.name)) < len(column)
            if column.eq_missing(label := column[row : row + 1]).sum() > 1:
                continue
            above = np.delete(values[:row], [each for each in found if each < row], axis=0)
            # Among names, "Max" is data. So is "Max Mara" anywhere, if its numbers are ordinary.
            pattern = rf"^\W*{_STATISTIC}[\W\d]*$" if is_category else SUMMARY
            if row - 1 in found or (is_category and _is_statistic(values[row], above)):
                pattern = _STATISTIC
            if label.str.contains(pattern)[0] or (is_category and _is_mean(values[row], above)):
                found.add(row)
    return sorted(found)


def _sums(values: np.ndarray, worded: set[int], subtotals: set[int]) -> list[int]:
    """Add to the subtotals the sums at either end, and those with a word such as "Total"."""
    last, found = range(max(0, len(values) - _ENDS), len(values)), list[int]()
    rows = sorted({0, *last, *worded, *subtotals})
    run, whole = np.zeros((2, values.shape[1]))  # the sums since the last total, and in all
    for at, (row, onwards) in enumerate(zip(rows, np.add.reduceat(values, rows), strict=True)):
        own, is_total = values[row], row in subtotals
        # If the first rows with the word are no sums, it is a category.
        if not is_total and row != 1 and (found or at < 2 * _FEW_ROWS or row in last):
            sums = np.array([run, whole] if row else [values[1:].sum(0)])
            is_sum = np.isclose(own, sums, _ROUNDING, 0)
            is_sum &= np.abs(own) != 1  # labels of 0 and 1 add up by chance
            if is_sum.any() and row not in worded:  # a sum of many rows stands out
                others = np.delete(values[:row], found, axis=0) if row else values[1:]
                is_sum &= (np.abs(own) > 1.5 * np.abs(others).max(axis=0)) & (
                    len(others) >= _FEW_ROWS
                )
            n_run = row - found[-1] - 1 if found else row
            counts = [[n_run], [row - len(found)]] if row else [[len(values) - 1]]
            is_total = bool(_adds_up(own, is_sum, sums / np.maximum(counts, 1)).any())
        if is_total:
            found.append(row)
            run, whole = -own, whole - own
        run, whole = run + onwards, whole + onwards
    return found


def _subtotals(values: np.ndarray) -> list[int]:
    """Find rows that each sum the run above them, if such runs make up the whole table."""
    found, start = list[int](), 0
    while len(run := values[start : start + _LONGEST_RUN]) > 1:
        sums, counts = run.cumsum(axis=0)[:-1], np.arange(1, len(run))[:, None]
        adds_up = _adds_up(run[1:], np.isclose(run[1:], sums, _ROUNDING, 0), sums / counts)
        if not adds_up.any():
            break
        found.append(start + 1 + int(adds_up.argmax()))
        start = found[-1] + 1
    if len(found) < 2 or start < max(len(values) - 2, _FEW_ROWS):
        return []
    # Small counts, repeated rows and numbers of either sign add up by chance.
    are_varied = len(np.unique(values[:_LONGEST_RUN])) > _FEW_ROWS
    return (
        found if are_varied and np.abs(values[found]).mean() > 1.4 * np.abs(values).mean() else []
    )


def _adds_up(own: np.ndarray, is_sum: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Ask it of half of a row's numbers, as a year or a rate is not summed, and of two at least.

    A mean counts too, beside a sum that is no small count and more than a copy of one row.
    """
    is_mean = np.isclose(own, means, _NEAR_MEAN, 0)
    has_sum = (is_sum & ~is_mean & (np.abs(own) > _FEW_ROWS)).any(axis=-1, keepdims=True)
    agrees, filled = (is_sum | (is_mean & has_sum)) & (own != 0), np.count_nonzero(own, axis=-1)
    return agrees.sum(axis=-1) >= np.maximum(np.clip(filled, 1, 2), filled / 2)


def _is_statistic(own: np.ndarray, above: np.ndarray) -> bool:
    """Tell whether a row's numbers describe those above, or one of them is far larger."""
    statistics = [each(above, axis=0) for each in (np.mean, np.median, np.min, np.max, np.std)]
    describes = (np.abs(own - statistics) <= above.std(axis=0) / 50) | (own == 0)
    return bool(describes.all(axis=1).any() or (own > 1.5 * np.abs(above).max(axis=0)).any())


def _is_mean(own: np.ndarray, above: np.ndarray) -> bool:
    """Tell whether all of a row's numbers, and two at least, are the means of those above."""
    is_mean = np.abs(own - above.mean(axis=0)) < above.std(axis=0) / 200
    return bool(is_mean.sum() == np.count_nonzero(own) > 1)
