"""A target in time: what repeating its past would predict, and whether it trends."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from reweigh.cli.dataset.training_set import TrainingSet
from reweigh.cli.messages import quoted, say
from reweigh.cli.results.losses import means_by

_DAY = 86_400e6  # microseconds
_PERIODS = 10
_LEAST_CORRELATION = 0.8  # of the periods' means with time; chance gives it once in 200
_LEAST_CHANGE = 0.25  # of the target's standard deviation


def repeated_pasts(past: TrainingSet, times: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the last value and each last season, if `past` is one series that `times` continue."""
    known, first = np.unique(np.asarray(past.times), return_index=True)
    if len(known) < len(past.y) or times.min() <= known[-1] or not np.isfinite(known[0]):
        return
    yield "last value", np.full(len(times), past.y[first[-1]])
    step = float(np.median(np.diff(known)))
    for season in _seasons(known, step, past.keys.is_date):
        if 1.5 * step < season <= np.ptp(known) + 1.5 * step:
            then = times - season * np.ceil((times - known[-1] - step / 2) / season).clip(1)
            nearest = np.searchsorted(known[:-1] / 2 + known[1:] / 2, then)
            yield "last season", past.y[first[nearest]]


def _seasons(times: np.ndarray, step: float, is_date: bool) -> Any:
    if is_date:
        return _DAY, 7 * _DAY, 365.25 * _DAY
    for year in 1, 100:  # as in 2024.5, and in 202407
        if 1500 * year <= times[0] <= times[-1] < 2100 * year:
            return [year]
    return step * np.array([7, 12, 24, 52])  # numbered days, months, hours or weeks


def warn_of_trend(rows: TrainingSet) -> None:
    """Say so if a numeric target keeps rising or falling."""
    if rows.times is None or rows.task != "regression":
        return
    y = rows.y / np.abs(rows.y).max()
    _, means = means_by(rows.times, _PERIODS, rows.weights, y)
    if len(means) < _PERIODS / 2 or np.ptp(means) <= _LEAST_CHANGE * y.std():
        return
    if abs(correlation := np.corrcoef(np.arange(len(means)), means)[0, 1]) > _LEAST_CORRELATION:
        say(
            f"Warning: the target {'rises' if correlation > 0 else 'falls'} with "
            f"{quoted(rows.keys.time)}, and trees cannot continue a trend; fit its differences, "
            "or take the trend out"
        )
