"""Exact weighted quantiles of many groups of rows at once, on any number of shards."""

import numpy as np

from reweigh.engine import TIE
from reweigh.learners.protocol import Arrays
from reweigh.runtime.collective import Communicator
from reweigh.runtime.crew import Crew, row_pass
from reweigh.runtime.jit import Array, inline

_N_BUCKETS = 64


def quantiles(
    values: Array,
    weight: Array,
    groups: Array,
    n_groups: int,
    level: float,
    comm: Communicator,
    crew: Crew,
) -> Array:
    """Give each group's least value with `level` of its weight at or below it; 0 if it has none.

    Each pass cuts a group's range into buckets, and keeps only the rows of the one that holds the
    quantile. So nothing is sorted, and shards share only sums.
    """
    found, wanted, each = np.zeros(n_groups), None, np.arange(n_groups)
    kept = np.empty_like(values), np.empty_like(weight), np.empty_like(groups)
    while True:
        rows = values, weight
        below, high = comm.max(_find_ends(crew, *rows, groups, shape=(2, n_groups)).max(axis=0))
        np.copyto(found, high, where=high == -below)
        if not (span := np.maximum(high + below, 0)).any():
            return found
        shape = n_groups, _N_BUCKETS + 1  # the first bucket stays empty
        sums = _add_to_buckets(crew, groups, rows, (below, span), shape=shape)
        sums = comm.sum(sums.sum(axis=0)).cumsum(axis=1)
        wanted = level * (1 - TIE) * sums[:, -1] if wanted is None else wanted
        chosen = (sums[:, :-1] < wanted[:, None]).sum(axis=1)
        wanted -= sums[each, chosen - 1]
        runs = _keep(crew, groups, rows, (below, span, chosen), kept, shape=(2,))
        parts = [slice(*run) for run in runs.astype(np.intp).tolist()]
        values, weight, groups = (np.concatenate([each[part] for part in parts]) for each in kept)


def quantile(
    values: Array, weight: Array, level: float, comm: Communicator, crew: Crew | None = None
) -> float:
    """Give the quantile of all the rows."""
    groups = np.zeros(len(values), np.intp)
    return float(quantiles(values, weight, groups, 1, level, comm, crew or Crew.of(1))[0])


@row_pass
def _find_ends(
    start: int, stop: int, ends: Array, values: Array, weight: Array, groups: Array
) -> None:
    """Give minus each group's least value, and its greatest."""
    for group in range(ends.shape[1]):
        ends[0, group] = ends[1, group] = -np.inf
    for row in range(start, stop):
        value, group = values[row], groups[row]
        if (-value > ends[0, group] or value > ends[1, group]) and weight[row] > 0:
            ends[0, group], ends[1, group] = max(ends[0, group], -value), max(ends[1, group], value)


@inline
def _bucket(value: float, below: float, span: float) -> int:
    """Number the buckets from 1. Rows of weight 0 may lie outside the span."""
    return 1 + int(min(max((value + below) / span * _N_BUCKETS, 0.0), _N_BUCKETS - 1.0))


@row_pass
def _add_to_buckets(
    start: int, stop: int, sums: Array, groups: Array, rows: Arrays, ranges: Arrays
) -> None:
    (values, weight), (below, span) = rows, ranges
    for row in range(start, stop):
        group = groups[row]
        if span[group]:
            sums[group, _bucket(values[row], below[group], span[group])] += weight[row]


@row_pass
def _keep(
    start: int, stop: int, sums: Array, groups: Array, rows: Arrays, buckets: Arrays, out: Arrays
) -> None:
    """Copy the rows in the chosen buckets, and give the start and the stop of the copies."""
    (values, weight), (below, span, chosen) = rows, buckets
    kept_values, kept_weight, kept_groups = out
    at = start
    for row in range(start, stop):
        group = groups[row]
        if span[group] and _bucket(values[row], below[group], span[group]) == chosen[group]:
            kept_values[at], kept_weight[at], kept_groups[at] = values[row], weight[row], group
            at += 1
    sums[0], sums[1] = start, at
