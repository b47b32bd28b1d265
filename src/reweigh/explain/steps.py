"""Cutting a boosted curve down to the few steps of a card."""

from dataclasses import replace

import numpy as np

from reweigh.explain.curves import Curve

_NOISE = 1.0  # chi-squared: what one more step must explain
_PRIOR_ROWS = 10  # missing values keep half of their effect when there are this many


def with_short_edges(curve: Curve, values: np.ndarray) -> Curve:
    """Move each edge to the shortest decimal near the middle of the gap between its values."""
    values, edges = np.unique(values[np.isfinite(values)]).astype(float), []
    offset = curve.column.offset
    for edge, at in zip(
        curve.thresholds, values.searchsorted(curve.thresholds, "right"), strict=True
    ):
        low, high = values[at - 1 : at + 1] if 0 < at < len(values) else (edge, edge)
        middle, room = low / 2 + high / 2, high / 4 - low / 4
        # A spreadsheet keeps 15 digits.
        tries = [float(f"{middle + offset:.{digits}g}") - offset for digits in range(1, 16)]
        edges.append(next((each for each in tries if abs(each - middle) <= room), tries[-1]))
    thresholds, first = np.unique(edges, return_index=True)
    return replace(curve, thresholds=thresholds, points=curve.points[[*first, -1]])


def coarsened(
    curve: Curve, rows: np.ndarray, n_missing: float, spread: float, most: int, least_rows: float
) -> Curve:
    """Give the closest curve of log-odds, by least squares, that keeps to the limits on steps.

    `rows` counts each step's rows, and `spread` is their mean p (1 - p). Levels without an order
    are neighbours by their points, and may be few. The result has a mean of 0.
    """
    if curve.column.kind == "category" and not curve.column.ordered:
        run, least_rows = np.unique(curve.points, return_inverse=True)[1], 0
    else:
        run = np.append(0, np.diff(curve.points) != 0).cumsum()
    if not rows.sum() >= least_rows or not rows.any():
        return replace(curve, points=0 * curve.points, missing=0 * curve.missing)
    mean = np.average(curve.points, weights=rows)
    sums = rows * (curve.points - mean)
    step = _best_steps(
        np.bincount(run, rows), np.bincount(run, sums) * spread**0.5, most, least_rows
    )[run]
    gap = (curve.missing - mean) * n_missing / (n_missing + _PRIOR_ROWS)
    gap *= spread * gap**2 * n_missing >= _NOISE
    shift = gap * n_missing / (n_missing + rows.sum())
    points = np.bincount(step, sums) / np.bincount(step, rows)
    return replace(curve, points=points[step] - shift, missing=gap - shift)


def _best_steps(rows: np.ndarray, sums: np.ndarray, most: int, least_rows: float) -> np.ndarray:
    """Number the step of each run of rows, by dynamic programming over the steps' ends."""
    size, total = (np.subtract.outer(*[np.append(0, x.cumsum())] * 2) for x in (rows, sums))
    fits = (size > 0) & (size >= least_rows * (1 - 1e-12))
    gain = np.where(fits, total**2 / np.where(fits, size, 1) - _NOISE, -np.inf)  # by end and start
    best, starts = np.append(0, np.full(len(rows), -np.inf)), []
    for _ in range(min(most, len(rows))):
        gains = (best + gain).round(9)
        gains[0, 0] = 0  # so that fewer steps will do
        best = gains.max(axis=1)
        starts.append(gains.argmax(axis=1))
    is_start, end = np.zeros(len(rows), bool), len(rows)
    for start in reversed(starts):
        is_start[end := start[end]] = True
    return is_start.cumsum() - 1
