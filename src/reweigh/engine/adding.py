"""Adding rows to a histogram, where most of a fit's time goes.

Dense rows go in blocks. What each adds is first looked up, and then the block is run through four
columns at a time, in a loop that is short and the same for every row.
"""

import numpy as np

from reweigh.engine.intrinsics import AHEAD, add_four, flat, prefetch
from reweigh.engine.jit import hot, inline, inner, lazy, signed
from reweigh.engine.matrix import lower_bound
from reweigh.engine.rows import amount
from reweigh.engine.state import Work

BLOCK = 128  # rows
SUMS_IN_CACHE = 100_000  # wide tables are summed in equal strips of columns, at most this large


@lazy
@inner
def add_rows(
    work: Work, share: int, rows: np.ndarray, sign: int, node: int, start: int, stop: int
) -> None:
    """Add `sign` times the rows' weights to a node's histogram or, for 0, their pending changes."""
    if not len(rows):  # the node may then have no histogram
        return
    first_bin = work.columns.first_bin
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    if work.columns.matrix.sparse:
        _add_sparse(work, share, rows, sign, histogram, start, stop)
        return
    by_fours = work.search.fours.size > 0 and sign != 0
    by_fours &= len(rows) * (stop - start) > 2 * (first_bin[stop] - first_bin[start])
    while start < stop:
        n_bins = first_bin[stop] - first_bin[start]
        n_strips = 1 + n_bins * (4 if by_fours else len(histogram)) // SUMS_IN_CACHE
        end = lower_bound(first_bin, start + 1, stop, first_bin[start] + n_bins // n_strips)
        if by_fours:
            _add_by_fours(work, share, rows, sign, histogram, start, end)
        else:
            _add_dense(work, share, rows, sign, histogram, start, end)
        start = end


@hot
def _add_dense(
    work: Work,
    share: int,
    rows: np.ndarray,
    sign: int,
    histogram: np.ndarray,
    start: int,
    stop: int,
) -> None:
    block, sums = work.search.block[share], flat(histogram)
    for part in range(_count_parts(work, sign)):
        for first in range(0, len(rows), BLOCK):
            places = _locate(work, share, rows, first, start, stop)
            for i in range(len(places)):
                channel, weight = _part(work, rows, first + i, sign, part)
                block[4 * i] = weight
                block[4 * i + 1] = channel * histogram.shape[1]
            for column in range(start, stop, 4):
                _add_ones(work, places, block, sums, column, stop - column)


@lazy
@hot
def _add_by_fours(
    work: Work,
    share: int,
    rows: np.ndarray,
    sign: int,
    histogram: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Sum four channels at a time, side by side, where one instruction adds a row to a bin."""
    block, fours = work.search.block[share], work.search.fours[share]
    first_bin, last_bin = work.columns.first_bin[start], work.columns.first_bin[stop]
    for k in range(0, len(histogram), 4):
        for first in range(0, len(rows), BLOCK):
            places = _locate(work, share, rows, first, start, stop)
            _look_up_fours(work, rows[first : first + BLOCK], k, block)
            for column in range(start, stop, 4):
                sums = fours[4 * (work.columns.first_bin[column] - first_bin) :]
                _add_fours(work, places, block, sums, column, stop - column)
        for lane in range(min(4, len(histogram) - k)):
            sums = histogram[k + lane, first_bin:last_bin]
            for b in range(len(sums)):
                sums[b] += sign * fours[4 * b + lane]
        for b in range(4 * (last_bin - first_bin)):
            fours[b] = 0


@inner
def _locate(
    work: Work, share: int, rows: np.ndarray, first: int, start: int, stop: int
) -> np.ndarray:
    """Find where a block's rows begin among the codes, and start loading the next block."""
    codes, width, own = flat(work.columns.row_codes), work.columns.matrix.n_columns, work.rows
    some, places = rows[first : first + BLOCK], work.search.places[share]
    for i in range(len(some)):
        places[i] = some[i] * width
    later = rows[first + BLOCK : first + 2 * BLOCK]
    if len(later) and later[len(later) - 1] - later[0] > 2 * BLOCK:  # too scattered to be foreseen
        for row in later:
            prefetch(codes, row * width + start)
            prefetch(codes, row * width + stop - 1)
            prefetch(own.weight, row)
            prefetch(flat(own.extra), row * own.extra.shape[1])
    return places[: len(some)]


@hot
def _look_up_fours(work: Work, rows: np.ndarray, k: int, block: np.ndarray) -> None:
    """Fill a block with what each of its rows adds to the four channels from `k` on."""
    own = work.rows
    for i in range(4 * len(rows)):
        block[i] = 0
    for i in range(len(rows) if k < own.n_classes else 0):  # there are fewer than four classes
        block[4 * i + own.label[rows[i]]] = amount(own.weight[rows[i]])
    for channel in range(max(k, own.n_classes), min(k + 4, len(own.total))):
        for i in range(len(rows)):
            block[4 * i + channel - k] = own.extra[rows[i], channel - own.n_classes]


@inner
def _add_ones(
    work: Work, places: np.ndarray, block: np.ndarray, sums: np.ndarray, column: int, width: int
) -> None:
    """Add an amount for each row, in the channel whose start is next to it in the block."""
    _add_to_columns(work, places, block, sums[work.columns.first_bin[column] :], column, width, 1)


@inner
def _add_fours(
    work: Work, places: np.ndarray, block: np.ndarray, sums: np.ndarray, column: int, width: int
) -> None:
    _add_to_columns(work, places, block, sums, column, width, 4)


@inline
def _add_to_columns(
    work: Work,
    places: np.ndarray,
    block: np.ndarray,
    sums: np.ndarray,
    column: int,
    width: int,
    n_lanes: int,
) -> None:
    """Add a block to `width` columns, or to four. `sums` begins with the first one's bins."""
    codes, starts = flat(work.columns.row_codes)[column:], work.columns.first_bin[column:]
    second = sums[n_lanes * (starts[1] - starts[0]) :]
    third = sums[n_lanes * (starts[min(2, width)] - starts[0]) :]
    fourth = sums[n_lanes * (starts[min(3, width)] - starts[0]) :]
    for i in range(len(places) if width > 3 else 0):
        at, added = _unpack(places, block, i)
        _add(sums, codes, at, added, n_lanes)
        _add(second, codes, at + 1, added, n_lanes)
        _add(third, codes, at + 2, added, n_lanes)
        _add(fourth, codes, at + 3, added, n_lanes)
    for i in range(len(places) if width < 4 else 0):
        at, added = _unpack(places, block, i)
        _add(sums, codes, at, added, n_lanes)
        if width > 1:
            _add(second, codes, at + 1, added, n_lanes)
        if width > 2:
            _add(third, codes, at + 2, added, n_lanes)


@inline
def _unpack(places: np.ndarray, block: np.ndarray, i: int) -> tuple[int, tuple[int, ...]]:
    return places[i], (block[4 * i], block[4 * i + 1], block[4 * i + 2], block[4 * i + 3])


@inline
def _add(
    sums: np.ndarray, codes: np.ndarray, at: int, added: tuple[int, ...], n_lanes: int
) -> None:
    if n_lanes == 4:
        add_four(sums, 4 * codes[at], added)
    else:
        sums[codes[at] + added[1]] += added[0]


@lazy
@hot
def _add_sparse(
    work: Work,
    share: int,
    rows: np.ndarray,
    sign: int,
    histogram: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """A row counts as all zeros, but for the entries that it stores."""
    columns, matrix, added = work.columns, work.columns.matrix, work.search.left[share]
    for k in range(len(histogram)):
        added[k] = 0
    for i in range(len(rows)):
        later = matrix.row_start[rows[min(i + AHEAD, len(rows) - 1)]]
        prefetch(matrix.entry_column, later)
        prefetch(columns.entry_bin, later)
        end = matrix.row_start[rows[i] + 1]
        first_entry = lower_bound(matrix.entry_column, matrix.row_start[rows[i]], end, start)
        for part in range(_count_parts(work, sign)):
            channel, weight = _part(work, rows, i, sign, part)
            sums, entry = histogram[channel], first_entry
            added[channel] += weight
            while entry < end and matrix.entry_column[entry] < stop:
                sums[columns.entry_bin[entry]] += weight
                sums[columns.zero_bin[matrix.entry_column[entry]]] -= weight
                entry += 1
    for k in range(len(histogram)):
        if added[k]:
            for b in columns.zero_bin[start:stop]:
                histogram[k, b] += added[k]


@inline
def _count_parts(work: Work, sign: int) -> int:
    return 1 + work.rows.extra.shape[1] if sign else 1


@inline
def _part(work: Work, rows: np.ndarray, i: int, sign: int, part: int) -> tuple[int, int]:
    """Give one of the channels that the i-th row adds to, and what it adds."""
    if part:
        return work.rows.n_classes + part - 1, sign * work.rows.extra[rows[i], part - 1]
    weight = sign * amount(work.rows.weight[rows[i]]) if sign else work.rows.change[i]
    return signed(work.rows.label[rows[i]]), weight
