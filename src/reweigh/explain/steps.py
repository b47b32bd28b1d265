"""Cutting a column's boosted effect down to the few steps of a card."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from reweigh.model.schema import Column

_NOISE = 1.0  # the chi-squared that one more step must explain
_PRIOR_ROWS = 10  # missing values keep half of their effect when there are this many
_ROUND_TIMES = (86_400, 3600, 60)  # a day, an hour and a minute


class Limits(NamedTuple):
    """What the steps of every column must keep to."""

    most_steps: int
    least_rows: float  # in a step of a column that has an order
    variance: float  # p (1 - p) of all the rows, which turns squared log-odds into chi-squared


def fit_steps(
    column: Column,
    values: np.ndarray,
    effects: np.ndarray,
    rows: np.ndarray,
    n_missing: float,
    limits: Limits,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the steps that come closest, by least squares, to each row's effect in log-odds.

    `rows` says how many rows each value stands for, and is above 0. The result is the thresholds,
    and the log-odds of each range or level and then of missing values. Their mean is 0.
    """
    is_known, codes = ~np.isnan(values), np.arange(len(column.categories))
    missing = effects[~is_known][0] if not is_known.all() else 0.0
    values, effects, rows = values[is_known], effects[is_known], rows[is_known]
    places, least = codes.astype(float), limits.least_rows
    if column.kind == "category" and not column.ordered:
        # Such levels are put in the order of their effects, and a group of them may be small.
        places[values.astype(int)] = effects.round(2)
        values, least = effects.round(2), 0
    if not rows.any() or rows.sum() < least:
        return np.empty(0), np.zeros(max(len(codes), 1) + 1)
    mean, edges = np.average(effects, weights=rows), _edges(column, values, effects, rows)
    run = edges.searchsorted(values)
    sizes, sums = np.bincount(run, rows), np.bincount(run, rows * (effects - mean))
    starts = _best_starts(sizes, sums * limits.variance**0.5, limits.most_steps, least)
    sizes, sums = np.add.reduceat(sizes, starts), np.add.reduceat(sums, starts)
    gain = limits.variance * (sums**2 / sizes).sum() - _NOISE * (len(starts) - 1)
    # With k edges to choose from, a column of noise gains up to about 2 ln k by chance.
    log_odds = sums / sizes * (gain >= 2 * np.log(max(len(edges), 1)))
    edges = edges[starts[1:] - 1]
    if column.kind == "category":
        log_odds, edges = log_odds[edges.searchsorted(places)], np.empty(0)
    lead = (missing - mean) * n_missing / (n_missing + _PRIOR_ROWS)
    if limits.variance * lead**2 * n_missing < _NOISE:
        lead = 0.0
    return edges, np.append(log_odds, lead) - lead * n_missing / (n_missing + rows.sum())


def _edges(column: Column, values: np.ndarray, effects: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """List where a step may end: where the effect changes, and at each percentile.

    The percentiles let a step widen, where too few rows have an effect for a step of their own.
    """
    distinct, first, which = np.unique(values, return_index=True, return_inverse=True)
    percentile = 100 * np.bincount(which, rows).cumsum() // rows.sum()
    ends = (np.diff(effects[first]) != 0) | (np.diff(percentile, prepend=0)[:-1] > 0)
    gaps = np.nan_to_num(np.column_stack([distinct[:-1], distinct[1:]])[ends].astype(float))
    return np.unique([_short_edge(column, low, high) for low, high in gaps.tolist()])


def _short_edge(column: Column, low: float, high: float) -> float:
    """Give the roundest number or time near the middle of the gap between two values."""
    middle, room = low / 2 + high / 2, high / 4 - low / 4
    shown, units = middle + column.offset, _ROUND_TIMES * (column.kind in ("date", "duration"))
    times = (round(shown / unit) * unit for unit in units)
    decimals = (float(f"{shown:.{digits}g}") for digits in range(1, 16))  # a spreadsheet keeps 15
    for edge in chain(times, decimals):
        if abs(edge - column.offset - middle) <= room:
            break
    return edge - column.offset


def _best_starts(rows: np.ndarray, sums: np.ndarray, most: int, least_rows: float) -> np.ndarray:
    """Join runs of rows into steps, by dynamic programming, and give each step's first run."""
    size, total = (np.subtract.outer(*[np.append(0, x.cumsum())] * 2) for x in (rows, sums))
    fits = (size > 0) & (size >= least_rows * (1 - 1e-12))
    # gain[end, start] is that of one step over the runs from `start` to before `end`.
    gain = np.where(fits, total**2 / np.where(fits, size, 1) - _NOISE, -np.inf)
    gain[0, 0] = 0  # an empty first step, so that fewer than `most` will do
    best, choices = np.append(0, np.full(len(rows), -np.inf)), []
    for _ in range(min(most, len(rows))):
        gains = (best + gain).round(9)
        best = gains.max(axis=1)
        choices.append(gains.argmax(axis=1))
    starts = [len(rows)]
    for start_of in reversed(choices):
        starts.append(start_of[starts[-1]])
    return np.unique(starts[1:])
