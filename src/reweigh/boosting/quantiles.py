"""Exact weighted quantiles of many groups of rows at once, on any number of shards."""

import numpy as np

from reweigh.engine.constants import TIE
from reweigh.runtime.collective import Communicator
from reweigh.runtime.jit import inline, kernel

_N_BUCKETS = 64


def quantiles(
    values: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray,
    n_groups: int,
    level: float,
    comm: Communicator,
) -> np.ndarray:
    """Give each group's least value with `level` of its weight at or below it; 0 if it has none.

    Each pass cuts a group's range into buckets, and keeps only the rows of the one that holds the
    quantile. So nothing is sorted, and shards share only sums.
    """
    found, wanted, each = np.zeros(n_groups), None, np.arange(n_groups)
    kept = np.empty_like(values), np.empty_like(weight), np.empty_like(groups)
    while True:
        ends = np.full((2, n_groups), -np.inf)
        _find_ends(values, weight, groups, ends)
        below, high = comm.max(ends)
        np.copyto(found, high, where=high == -below)
        if not (span := np.maximum(high + below, 0)).any():
            return found
        sums = np.zeros((n_groups, _N_BUCKETS + 1))  # the first stays 0
        _add_to_buckets(values, weight, groups, below, span, sums)
        sums = comm.sum(sums).cumsum(axis=1)
        wanted = level * (1 - TIE) * sums[:, -1] if wanted is None else wanted
        chosen = (sums[:, :-1] < wanted[:, None]).sum(axis=1)
        wanted -= sums[each, chosen - 1]
        n_kept = _keep(values, weight, groups, below, span, chosen, *kept)
        values, weight, groups = kept[0][:n_kept], kept[1][:n_kept], kept[2][:n_kept]


def quantile(values: np.ndarray, weight: np.ndarray, level: float, comm: Communicator) -> float:
    """Give the quantile of all the rows."""
    return float(quantiles(values, weight, np.zeros(len(values), np.intp), 1, level, comm)[0])


@kernel
def _find_ends(
    values: np.ndarray, weight: np.ndarray, groups: np.ndarray, ends: np.ndarray
) -> None:
    """Fill in minus each group's least value, and its greatest."""
    for row in range(len(values)):
        value, group = values[row], groups[row]
        if (-value > ends[0, group] or value > ends[1, group]) and weight[row] > 0:
            ends[0, group], ends[1, group] = max(ends[0, group], -value), max(ends[1, group], value)


@inline
def _bucket(above_least: float, span: float) -> int:
    """Number the buckets from 1. Rows of weight 0 may lie outside the span."""
    return 1 + int(min(max(above_least / span * _N_BUCKETS, 0.0), _N_BUCKETS - 1.0))


@kernel
def _add_to_buckets(
    values: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray,
    below: np.ndarray,
    span: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(values)):
        group = groups[row]
        if span[group]:
            sums[group, _bucket(values[row] + below[group], span[group])] += weight[row]


@kernel
def _keep(
    values: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray,
    below: np.ndarray,
    span: np.ndarray,
    chosen: np.ndarray,
    kept_values: np.ndarray,
    kept_weight: np.ndarray,
    kept_groups: np.ndarray,
) -> int:
    n_kept = 0
    for row in range(len(values)):
        group = groups[row]
        if span[group] and _bucket(values[row] + below[group], span[group]) == chosen[group]:
            kept_values[n_kept], kept_weight[n_kept] = values[row], weight[row]
            kept_groups[n_kept] = group
            n_kept += 1
    return n_kept
