"""Finding the few targets of a regressor that lie far beyond all the others."""

import math

import numpy as np

from reweigh.boosting.quantiles import quantile
from reweigh.training.data import TrainingData
from reweigh.training.options import Options
from reweigh.training.progress import warn

_FEW, _FEW_SHARE = 12, 0.001  # rows, or that share if it is more; any more are taken to be real
_TAIL = 5  # times the few: the rows that show how the tail falls off
_FEWEST_ROWS = 40
_FALSE_ALARMS = 0.02  # the rows that a table with such a tail would have beyond the limit
_GAP = 3  # the least ratio of a wild target's distance from the median to an ordinary one's


def handle_outliers(data: TrainingData, options: Options) -> TrainingData:
    """Leave out the outliers, if `trim` asks for that."""
    if not options.trim or (wild := wild_targets(data)) is None:
        return data
    (values,) = data.comm.allgather(data.target.values[wild])
    warn(
        f"{len(values)} target(s), such as {max(values, key=abs):g}, lie far beyond all the others "
        "and were left out. If they are real, give trim=False."
    )
    return data.scaled(~wild)


def wild_targets(data: TrainingData) -> np.ndarray | None:
    """Mark the rows of wild targets, if there are any. Equal rows count as one."""
    target, weight, comm = data.target, data.weight, data.comm
    distance = np.abs(target.values - quantile(target.values, weight, 0.5, comm)) * (weight > 0)
    if comm.max(distance.max()) <= _GAP * quantile(distance, weight, 0.5, comm):
        return None
    hashes = data.hashes(0, 1)[weight > 0]
    few = max(_FEW, int(_FEW_SHARE * comm.sum(len(hashes))))
    farthest = slice(-2 * _TAIL * few, None)
    own = np.unique(distance[weight > 0] + 1j * hashes)[farthest]
    tail = comm.allreduce(own, lambda *both: np.union1d(*both)[farthest]).real[::-1]
    wild = distance > _limit(tail)
    return wild if comm.max(wild.any()) else None


def _limit(tail: np.ndarray) -> float:
    """Give the greatest distance that is not wild, from the greatest ones in descending order."""
    few = len(tail) // (2 * _TAIL)
    # Where nearly every target is the same, the others are what there is to learn.
    if len(tail) < _FEWEST_ROWS or not tail[_TAIL * few]:
        return math.inf
    # A power law is heavier than real tails are, so a skewed target keeps its own extremes.
    power = min(math.log(tail[few] / tail[_TAIL * few], _TAIL), 10)
    reach = (few / _FALSE_ALARMS) ** power
    # Under such a law, the ratio of neighbours shrinks with the number of rows beyond them.
    gap = np.maximum(_GAP, _FALSE_ALARMS ** (-power / np.arange(1, few + 1)))
    (gaps,) = (tail[:few] > gap * tail[1 : few + 1]).nonzero()
    return min([tail[few] * max(reach, _GAP), *tail[gaps + 1]])
