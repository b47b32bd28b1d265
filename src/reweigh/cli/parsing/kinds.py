"""Telling what a training column holds."""

from typing import Literal

import polars as pl

from reweigh.cli.parsing.batch import RowBatch, is_absent, spelled
from reweigh.cli.parsing.dates import COMPACT_DATE, YEAR_AND_MONTH, look_like_dates, to_dates
from reweigh.cli.parsing.numbers import to_numbers
from reweigh.tables import looks_like_text

Content = Literal["number", "date", "category", "vote", "text", "id", "empty"]

_JUDGED_VALUES = 2000
_FEW_LEVELS = 12
_MANY_LEVELS = 20
_NUMBER_AND_UNIT = r"^[-+]?\d+([.,]\d+)*\s*[\p{L}°/²³\"']{1,8}$"


def content_of(batch: RowBatch, name: str) -> Content:
    """Tell what most of a column is. Reading it as that names any cell that is not."""
    column = batch.cells[name]
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        may_be_dates = column.head(1).cast(pl.String).str.contains(COMPACT_DATE).all()
        return "date" if may_be_dates and _are_compact_dates(batch.distinct(name)) else "number"
    if column.dtype in (pl.Date, pl.Datetime):
        return "date"
    if column.dtype in (pl.Categorical, pl.Enum):
        return "category"
    distinct = batch.distinct(name)
    step = len(distinct) // _JUDGED_VALUES + 1
    judged = spelled(distinct.gather_every(step))
    if judged.is_in(batch.options.missing_words).all():
        return "empty"
    values = judged.filter(~is_absent(judged, batch.options)).unique()
    if values.is_empty():
        return "category"
    if _are_compact_dates(values):
        return "date"
    levels = len(values) * step
    is_number = to_numbers(values, ".").is_not_null()
    are_codes = distinct.str.contains(r'^\s*="0\d').any()  # guarded, to keep their zeros
    if 2 * is_number.sum() >= len(values) and not are_codes:
        # Levels such as 2, 3, 4 and "5 or more": the words are too common to be strays.
        if levels > _FEW_LEVELS:
            return "number"
        text = batch.text(name)
        words = text.is_in(values.filter(~is_number).to_list()).sum()
        return "category" if words >= max(5, text.count() / 10) else "number"
    are_months = values.str.contains(YEAR_AND_MONTH).all()
    if are_months or 2 * look_like_dates(values).sum() >= len(values):
        return "date"
    counts = column.alias("text").value_counts()
    if looks_like_text(dict(counts.filter(spelled(counts["text"]).is_in(values.implode())).rows())):
        return "text"
    if levels <= _MANY_LEVELS:
        return "category"
    with_unit = values.filter(values.str.contains(_NUMBER_AND_UNIT))
    if 2 * len(with_unit) >= len(values):
        return "number"
    # A model learns nothing from a level that one row has, so an id is a column of only those.
    never_repeats = len(distinct) == len(column) or batch.text(name).drop_nulls().is_unique().all()
    return "id" if never_repeats else "category"


def _are_compact_dates(values: pl.Series) -> bool:
    """Tell whether every one of some values is a day written like 20240131."""
    are_shaped = len(values) > 0 and values.str.contains(COMPACT_DATE).all()
    return are_shaped and not to_dates(values, "day-first").has_nulls()
