"""Capping, or leaving out, the targets of a regressor that lie far beyond all the others."""

from dataclasses import replace

import numpy as np

from reweigh.boosting.quantiles import quantile
from reweigh.training.data import TrainingData
from reweigh.training.options import Options
from reweigh.training.progress import warn
from reweigh.training.targets import Target
from reweigh.training.validation import ValidationRows

_TAIL_ROWS = 2500  # the farthest, which are all that shards exchange
_SPAN = 5  # a tail is fitted between the k-th farthest row and the (5k)-th
_FIRST_RANK = 6  # a lesser k gives too noisy a fit
_CHANCE = 0.001  # of a row beyond one fit's limit; the least of all the limits errs more often
_LEAST_REACH = 3  # times the k-th distance, however abruptly the tail ends
_MOST_NAMED = 10


def handle_outliers(
    data: TrainingData, validation: ValidationRows | None, options: Options
) -> tuple[TrainingData, ValidationRows | None]:
    """Do as `trim` says, with a warning. Where there is nothing to do, give back the same rows."""
    caps = options.trim == "cap"
    if not options.trim or (caps and options.objective.level):
        return data, validation
    y, weight, comm = data.target.values, data.weight, data.comm
    is_log = bool(options.objective.power)
    excess, ends = find_excess(data)
    if is_log:  # which must still see a negative target, to refuse it
        excess, ends = excess.clip(0), (-np.inf, ends[1])
    if not comm.max(excess.any()):
        return data, validation
    if not caps:
        warn(f"{_name(excess, data)} They were left out.")
        return data.scaled(excess == 0), validation
    shift = comm.ratio(excess @ weight, weight.sum())
    factor = 1 + shift / comm.ratio(y.clip(*ends) @ weight, weight.sum()) if is_log else 1
    warn(
        f"{_name(excess, data)} They were capped, and their excess moves the mean prediction by "
        f"{shift:+.3g}. If they are mistakes, correct them or give trim=True."
    )

    def capped(target: Target) -> Target:
        values = target.values.clip(*ends)
        return replace(target, values=values * factor if is_log else values + shift)

    validation = validation and validation._replace(target=capped(validation.target))
    return replace(data, target=capped(data.target)), validation


def find_excess(data: TrainingData) -> tuple[np.ndarray, tuple[float, float]]:
    """Give how far each target lies beyond the ends of the ordinary ones, and those ends."""
    y = data.target.values
    median = quantile(y, data.weight, 0.5, data.comm)
    limit = _limit(_tail(np.abs(y - median), data))
    ends = median - limit, median + limit
    return (y - y.clip(*ends)) * (data.weight > 0), ends


def _tail(distance: np.ndarray, data: TrainingData) -> np.ndarray:
    """Give the greatest distances in descending order. Equal rows count as one."""
    farthest = slice(-_TAIL_ROWS, None)
    distance, hashes = (each[data.weight > 0] for each in (distance, data.hashes(0, 1)))
    for share in (min(1, 1.5 * _TAIL_ROWS / max(len(distance), 1)), 1):  # sorting all is slow
        is_far = distance >= np.quantile(distance, 1 - share) if share < 1 else slice(None)
        if len(own := np.unique(distance[is_far] + 1j * hashes[is_far])[farthest]) == _TAIL_ROWS:
            break
    return data.comm.allreduce(own, lambda *both: np.union1d(*both)[farthest]).real[::-1]


def _limit(tail: np.ndarray) -> float:
    """Give the least distance that a power law through any stretch of the tail seldom reaches.

    Each outlier spoils only the fits that start at it, so the limit grows gradually with them.
    """
    rank = np.arange(_FIRST_RANK, np.count_nonzero(tail) // _SPAN + 1)
    # Ties, as among counts, would make the tail look as if it ended.
    rounding = np.diff(np.union1d(tail, 0)).min(initial=np.inf)
    outer, inner = tail[rank - 1] + rounding, tail[_SPAN * rank - 1]
    with np.errstate(over="ignore"):
        reach = (rank / _CHANCE) ** (np.log(outer / inner) / np.log(_SPAN))
        return float((outer * reach.clip(_LEAST_REACH)).min(initial=np.inf))


def _name(excess: np.ndarray, data: TrainingData) -> str:
    """Name the farthest outliers. A position in one of several shards would mislead."""
    (rows,) = excess.nonzero()
    rows, values, excess = data.comm.allgather(rows, data.target.values[rows], excess[rows])
    names = [
        f"{values[at]:g}" + (f" (row {rows[at]})" if data.comm.size == 1 else "")
        for at in np.argsort(-np.abs(excess), kind="stable")[:_MOST_NAMED]
    ]
    rest = ", ..." if len(rows) > _MOST_NAMED else "."
    return f"{len(rows)} target(s) lie far beyond all the others: {', '.join(names)}{rest}"
