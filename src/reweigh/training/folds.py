"""Dividing rows into folds. Everything that holds rows out asks `Folds`."""

import math
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cache
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from reweigh.boosting.early_stopping import rarity
from reweigh.boosting.quantiles import quantile
from reweigh.engine.data.hashing import hash_rows
from reweigh.runtime.collective import LOCAL, Communicator, collective_property
from reweigh.runtime.jit import Array
from reweigh.training.sampling import (
    SAMPLE_SIZE,
    DistinctRows,
    Sample,
    later_digits,
    tell_twins_apart,
)
from reweigh.training.targets import Target
from reweigh.training.weights import count_rows

MOST_COPIES = 5  # of a row, on average, that are believed without a sign that rows recur by nature
_HELD_IN_TIME = 0.5  # the share of the rows that folds in time divide; earlier rows only train
_FOREVER = 1e30


class Split(NamedTuple):
    """What multiplies each row's weight on either side of a fold: as a rule, True or False."""

    train: Array
    held: Array


@dataclass(eq=False)
class Folds:
    """Which rows are held out together, and in what order.

    Rows of one group stay together, and so do equal rows unless they `recur`. If the rows have
    times, the latest are held out, and otherwise the same share of each class. The choice depends
    neither on the order of the rows nor on how they lie among shards.
    """

    hashes: Array  # of each row's columns, in [0, 1)
    target: Target
    sample_weight: Array
    _: KW_ONLY
    weight: Array | None = None  # the same times the class weights
    groups: Array | None = None  # a hash of each row's group
    times: Array | None = None
    columns: Callable[[], Iterable[Array]] = list  # yields the columns, as numbers
    comm: Communicator = LOCAL
    n_threads: int = 1

    def __post_init__(self) -> None:
        self._weight = self._repeats = self.sample_weight
        if self.weight is not None:
            self._weight, self._repeats = self.weight, self.sample_weight * (self.weight > 0)
        if self.times is not None:
            self.times = _group_times(self.times, self.groups, self.comm)

    @property
    def in_time(self) -> bool:
        """Whether the latest rows are the ones held out."""
        return self.times is not None

    @property
    def are_independent(self) -> bool:
        """Whether new rows are like these: neither later, nor of other groups."""
        return self.times is None and self.groups is None

    @collective_property
    def distinct(self) -> DistinctRows:
        """The rows, by their content."""
        return self._by(self.hashes)

    @collective_property
    def recur(self) -> bool:
        """Whether equal rows are separate observations, and not copies that give each other away.

        It takes many of them, and a sign that they are no copies: their targets often differ, or
        the columns allow few other rows.
        """
        n_distinct = len(self.distinct)
        if self._n_repeats < MOST_COPIES * n_distinct:
            return False
        if (len(self._with_target) - n_distinct) * MOST_COPIES >= n_distinct:
            return True
        return self.has_few_combinations

    @collective_property
    def n_rows(self) -> float:
        """How many rows the weights stand for."""
        most = self._n_repeats if self.recur else MOST_COPIES * len(self.distinct)
        return min(self._n_repeats, most)

    @collective_property
    def units(self) -> DistinctRows:
        """The sets of rows that are held out together."""
        if self.groups is not None:
            return self._by(self.groups)
        if not self.recur:
            return self.distinct
        # Twins that differ in weight are told apart by that, and not by their order.
        share = (self._weight / self.comm.max(self._weight.max())).astype(np.float32)
        content = np.column_stack([self.hashes, self.target.values, share])
        return self._by(tell_twins_apart(content, self.comm))

    def sample(self, size: int) -> Sample:
        """Draw about `size` rows, with weights that add up to about `n_independent`."""
        return self.distinct.sample(size, self.n_independent)

    @collective_property
    def usual_sample(self) -> Sample:
        """The sample that all the stages of a fit share."""
        return self.sample(SAMPLE_SIZE)

    @property
    def n_independent(self) -> float:
        """How many rows count as evidence: copies count once."""
        return self.n_rows if self.recur else len(self.distinct)

    @property
    def efficiency(self) -> float:
        """What a row is worth on average, where the weights favour some classes: at most 1."""
        are_repeats = self.comm.min(np.array_equal(self._repeats, self._repeats.round()))
        if are_repeats and self._weight is self._repeats:
            return 1.0
        counts = self._repeats if are_repeats else self._repeats > 0
        labels, n_classes = self.distinct.labels, self.distinct.n_classes
        by_class = [np.bincount(labels, each, n_classes) for each in (counts, self._weight)]
        rows, weight = (each / each.sum() for each in self.comm.sum(np.array(by_class)))
        return 1 / (weight[rows > 0] ** 2 / rows[rows > 0]).sum()

    @property
    def n_observations(self) -> int:
        """How many rows there are, less copies."""
        return len(self._thinnable if self.recur else self._with_target)

    def thinned(self, share: float) -> Array:
        """Mark about that share of the rows at random."""
        return later_digits(self._thinnable.hashes) < share

    @property
    def _thinnable(self) -> DistinctRows:
        return self.units if self.recur and self.groups is None else self.distinct

    def holdout(self, share: float) -> Split:
        """Hold out a share of the rows."""
        return self._split(0, share)

    def splits(self, n_folds: int, n_used: int | None = None) -> list[Split]:
        """Give the first `n_used` of so many folds, less any that is empty.

        In time they are the latest first, and each trains on the rows before its own.
        """
        width = (_HELD_IN_TIME if self.in_time else 1) / n_folds
        splits = (self._split(k * width, (k + 1) * width) for k in range(n_used or n_folds))
        return [each for each in splits if self.comm.max((each.held * self._weight).any())]

    def enough(self, n_folds: int, n_held: float) -> int:
        """Say how many of so many folds hold out `n_held` units; more, if a class is rare."""
        share = self.units.rare_share
        size = len(self.units) * (1 - rarity(share) if share else 1)
        held_by_each = size * (_HELD_IN_TIME if self.in_time else 1) / n_folds
        return min(n_folds, math.ceil(n_held / held_by_each))

    def numbers(self, n_folds: int, in_time: bool = True) -> Array:
        """Give every row a fold, so that it can be judged by all the others.

        Rows that cannot be held out get `n_folds`. The folds cut across those of `splits`.
        Without `in_time` they are drawn at random, even if the rows have times.
        """
        units = self._by(later_digits(self.units.hashes, 12))
        if self.in_time and in_time:
            numbers = self.periods(n_folds)
        else:
            numbers = (np.arange(1, n_folds + 1) / n_folds).searchsorted(units.place, "right")
        labels, size = self.distinct.labels, (n_folds + 1) * self.distinct.n_classes
        cells = np.bincount(labels.astype(np.intp) * (n_folds + 1) + numbers, self._weight, size)
        has_class = self.comm.sum(cells).reshape(-1, n_folds + 1) > 0
        for k in np.flatnonzero(has_class[has_class.sum(axis=1) == 1, :n_folds].any(axis=0)):
            numbers[(numbers == k) & self._needed(numbers != k, units.hashes)] = n_folds
        return numbers

    def periods(self, n_periods: int) -> Array:
        """Number each row's stretch of time, the latest first. Without times, all rows have one."""
        return np.sum([~self.latest(k / n_periods) for k in range(1, n_periods + 1)], axis=0)

    def latest(self, share: float) -> Array:
        """Mark about that share of the rows. Rows of one time stay together."""
        times, weight, comm = self.times, self._repeats, self.comm
        if times is None or not 0 < share < 1:
            return np.full(len(weight), share >= 1)
        edge = -quantile(-times, weight, share, comm)
        sides = times > edge, times == edge, times < edge
        later, tied, earlier = comm.sum(np.array([weight[side].sum() for side in sides]))
        is_nearer = later + tied / 2 < share * (later + tied + earlier)
        return times >= edge if earlier and (is_nearer or not later) else times > edge

    def _split(self, start: float, stop: float) -> Split:
        if self.in_time:
            train = ~self.latest(stop)
            held = ~train & ~self.latest(start)
        elif self._is_frequency_table:
            return self._split_counts(start, stop)
        else:
            held = (start <= self.units.place) & (self.units.place < stop)
            train = ~held
        needed = self._needed(train, self.units.hashes)
        return Split(train | needed, held & ~needed)

    def _needed(self, train: Array, units: Array) -> Array:
        """Mark the classes that training would otherwise lack, with the rest of their units."""
        labels, comm = self.distinct.labels, self.comm
        in_training = comm.sum(np.bincount(labels, self._weight * train, self.distinct.n_classes))
        needed = (in_training == 0)[labels] & (self._weight > 0)
        (theirs,) = comm.allgather(np.unique(units[needed]))
        return np.isin(units, theirs) if len(theirs) else needed

    def _split_counts(self, start: float, stop: float) -> Split:
        """Hold out some of each row's repeats, as if they were rows of their own."""
        from scipy.stats import binom  # slow to import

        draw = 1 - (self.units.place.clip(max=1) - start) % 1
        count = self._repeats.clip(1)
        held = binom.ppf(draw.clip(1e-9, 1 - 1e-9), count, stop - start) / count
        return Split(1 - held, held)

    @collective_property
    def _is_frequency_table(self) -> bool:
        """Whether there is one row for each class and combination, whose weight is its count."""
        if self.groups is not None or self.target.labels is None or not self.recur:
            return False
        return len(self._with_target) == self.comm.sum(np.count_nonzero(self._weight))

    @collective_property
    def _n_repeats(self) -> float:
        return count_rows(self._repeats, self.comm)

    @collective_property
    def _with_target(self) -> DistinctRows:
        return self._by(hash_rows(np.column_stack([self.hashes, self.target.values]), 0, 1))

    @collective_property
    def has_few_combinations(self) -> bool:
        """Whether the columns allow few other rows than these."""
        n_combinations, most = 1, MOST_COPIES * len(self.distinct)
        for column in self.columns():
            own = np.unique(column[self._weight > 0])[: most + 1]
            n_combinations *= len(self.comm.allreduce(own, np.union1d))
            if n_combinations > most:
                return False
        return True

    def _by(self, hashes: Array) -> DistinctRows:
        return DistinctRows(hashes, self.target.labels, self._weight, self.comm, self.n_threads)


def hash_groups(groups: Any, seed: int) -> Array:
    """Give each row a number in [0, 1) from its group's label, which is the same on any shard."""

    @cache
    def number(label: Any) -> float:
        if isinstance(label, float) and label.is_integer():  # a missing label makes floats of all
            label = int(label)
        digest = blake2b(f"{seed} {label}".encode(errors="replace"), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    return np.fromiter(map(number, np.ravel(groups).tolist()), float)


def as_times(times: Any) -> Array:
    """Turn dates or numbers into floats. A missing time is the earliest."""
    if (values := np.asarray(times)).dtype.kind not in "biufm":
        values = np.asarray(times, "M8[us]")
    return np.nan_to_num(values.ravel().astype(float), nan=-_FOREVER).clip(-_FOREVER, _FOREVER)


def orderliness(times: Array, comm: Communicator = LOCAL, partitions: Array | None = None) -> float:
    """Give the share by which steps one way in time outnumber the others; 0 if that is no order.

    Rows that are sorted by shop and then by date step back once for each shop, so an order need
    not be perfect. It must be far beyond chance, which takes some twenty rows.
    `partitions` holds the row of the whole table at which each row's partition starts.
    """
    known = times[is_known := np.abs(times) < _FOREVER]
    start = np.zeros(len(known)) if partitions is None else partitions[is_known]
    signs = np.sign(np.diff(known))[np.diff(start) == 0]
    # The steps from each partition to the next, which may lie on another shard.
    starts, first = np.unique(start, return_index=True)
    last = start.searchsorted(starts, "right") - 1
    starts, firsts, lasts = comm.allgather(starts, known[first], known[last])
    order = starts.argsort(kind="stable")
    if comm.rank == 0:
        signs = np.append(signs, np.sign(firsts[order][1:] - lasts[order][:-1]))
    counts = signs.sum(), np.count_nonzero(signs), len(known), len(times)
    lead, n_steps, n_known, n_rows = np.abs(comm.sum(np.array(counts)))
    least = max(2, min(0.9 * n_steps, max(0.3 * n_steps, 3 * n_steps**0.5)))
    is_order = n_rows >= 20 and 2 * n_known > n_rows and lead >= least
    return min(lead / n_steps, 0.9) if is_order else 0.0


def _group_times(times: Array, groups: Array | None, comm: Communicator) -> Array | None:
    """Give each row its group's place among the groups' last times; None if all are one time."""
    if comm.max(times.max()) == comm.min(times.min()):
        return None
    if groups is None:
        return times

    def last_times(groups: Array, times: Array) -> tuple[Array, Array]:
        distinct, group_of = np.unique(groups, return_inverse=True)
        np.maximum.at(last := np.full(len(distinct), -_FOREVER), group_of, times)
        return distinct, last

    distinct, last = last_times(*comm.allgather(*last_times(groups, times)))
    return last.argsort(kind="stable").argsort()[distinct.searchsorted(groups)].astype(float)
