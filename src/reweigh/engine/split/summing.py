"""Bringing the histograms of a batch of nodes up to date, on all the threads.

As few rows as possible are added. The root's histogram is kept from tree to tree, and gets only
the rows whose weight changed. A larger child's is its parent's less the smaller child's.

The rows that are to be added are laid end to end, and cut into equal *runs*; the columns are cut
too. Each task adds one run to some columns. A run that begins within a node's rows adds those to a
spare histogram, which is then merged into the node's.
"""

import numpy as np

from reweigh.engine.arrays import copy, lower_bound
from reweigh.engine.constants import NONE
from reweigh.engine.data.binning import BinnedData
from reweigh.engine.split.histogram import add_rows, clear
from reweigh.engine.workspace import NodeSearch, Splitter, has_channel, histogram_of, indices_of
from reweigh.runtime.crew import shared
from reweigh.runtime.jit import hot, inline, inner, lazy, signed

_CELLS_PER_ROW = 5  # what fetching a row costs, against adding one of its cells


@inner
def sum_histograms(splitter: Splitter, count: int) -> None:
    """Add rows to the histograms of the first `count` searches."""
    data, row_start = splitter.searches[0].data, splitter.row_start
    for i in range(count):
        row_start[i + 1] = row_start[i]
        if _is_summed(splitter, i):  # its rows follow a gap, which stands for the work on its bins
            row_start[i + 1] += _gap(data) + len(_rows_to_add(splitter, i))
    if not row_start[count]:
        return
    n_runs = _count_runs(splitter, row_start[count]) if splitter.crew.size > 1 else 1
    n_parts = min(splitter.crew.size // n_runs, data.matrix.n_columns)
    _sum_run(splitter.crew, n_runs * n_parts, splitter, count, n_runs, n_parts)
    if n_runs > 1:
        _merge_runs(splitter, count, n_runs)


@inline
def _is_summed(splitter: Splitter, i: int) -> bool:
    node = splitter.searches[i].node[0]
    if node.parent_histogram == NONE:
        return node.binned
    return not splitter.searches[i ^ 1].node[0].binned


@inner
def _rows_to_add(splitter: Splitter, i: int) -> np.ndarray:
    """If the smaller child has no histogram, its rows are taken out of the parent's one by one."""
    search = splitter.searches[i]
    if _adds_changes(search):
        return search.rows.changed[: search.rows.n_changed[0]]
    source = splitter.searches[i if search.node[0].parent_histogram == NONE else i ^ 1]
    return indices_of(search.partition, source.node[0])


@inline
def _adds_changes(search: NodeSearch) -> bool:
    return search.node[0].depth == 0 and search.rows.n_changed[0] != NONE


@inline
def _gap(data: BinnedData) -> int:
    return 1 + len(data.bin_top) * data.matrix.n_rows // (1 + data.bin_start[len(data.bin_top)])


@lazy
@inner
def _count_runs(splitter: Splitter, n_rows: int) -> int:
    """More runs have more sums to merge. With fewer, more threads fetch each row."""
    data, n_threads, best, least = splitter.searches[0].data, splitter.crew.size, 1, np.inf
    n_columns, n_sums = data.matrix.n_columns, splitter.searches[0].histograms[0].size
    density = data.bin_start[len(data.bin_top)] / (data.matrix.n_rows * n_columns)
    for n_runs in range(1, min(len(splitter.spares) + 1, n_rows) + 1):
        n_parts = min(n_threads // n_runs, n_columns)
        cells = (n_columns + n_parts - 1) // n_parts * density + _CELLS_PER_ROW
        cost = n_rows / n_runs * cells + (n_runs > 1) * 1.5 * n_sums / n_parts
        if cost < least:
            best, least = n_runs, cost
    return best


@shared
@inner
def _sum_run(
    task: int, thread: int, splitter: Splitter, count: int, n_runs: int, n_parts: int
) -> None:
    run, part, row_start = task // n_parts, task % n_parts, splitter.row_start
    first, last = run * row_start[count] // n_runs, (run + 1) * row_start[count] // n_runs
    data, scratch = splitter.searches[0].data, splitter.scratch[thread]
    start, stop = _first_column(data, part, n_parts), _first_column(data, part + 1, n_parts)
    for i in range(count):
        if max(first, row_start[i]) >= min(last, row_start[i + 1]) or start == stop:
            continue
        search, is_spare = splitter.searches[i], row_start[i] < first
        histogram = splitter.spares[run - 1] if is_spare else histogram_of(search)
        sign = 1 if search.node[0].parent_histogram == NONE else -1
        if is_spare or (sign == 1 and not _adds_changes(search)):
            clear(search, histogram, start, stop)
        offset, indices = row_start[i] + _gap(data), _rows_to_add(splitter, i)
        begin, end = max(0, first - offset), min(max(0, last - offset), len(indices))
        change = search.rows.change[begin : end if _adds_changes(search) else begin]
        add_rows(search, scratch, histogram, indices[begin:end], change, sign, start, stop)


@inner
def _first_column(data: BinnedData, part: int, n_parts: int) -> int:
    """Cut the columns into parts with equally many cells."""
    if not data.matrix.sparse or part == 0 or part == n_parts:
        return part * data.matrix.n_columns // n_parts
    n_bins = len(data.bin_top)
    b = lower_bound(data.bin_start, 0, n_bins - 1, part * data.bin_start[n_bins] // n_parts)
    return signed(data.bin_column[b])


@lazy
@inner
def _merge_runs(splitter: Splitter, count: int, n_runs: int) -> None:
    _merge_section(splitter.crew, len(splitter.section_start) - 1, splitter, count, n_runs)


@shared
@hot
def _merge_section(task: int, thread: int, splitter: Splitter, count: int, n_runs: int) -> None:
    first_bin, row_start = splitter.searches[0].data.first_bin, splitter.row_start
    bins = slice(
        first_bin[splitter.section_start[task]], first_bin[splitter.section_start[task + 1]]
    )
    for run in range(1, n_runs):
        first = run * row_start[count] // n_runs
        after = lower_bound(row_start, 0, count, first)
        search = splitter.searches[after - 1]
        for k in range(len(search.sums) if first < row_start[after] else 0):
            if has_channel(search.options, search.sums, k):
                out, part = histogram_of(search)[k, bins], splitter.spares[run - 1, k, bins]
                for b in range(len(out)):
                    out[b] += part[b]


@lazy
@hot
def subtract(search: NodeSearch, sibling: NodeSearch, start: int, stop: int) -> None:
    """Find some columns of a larger child's histogram, from its parent's and its sibling's."""
    node, first, last = search.node[0], search.data.first_bin[start], search.data.first_bin[stop]
    for k in range(len(search.sums)):
        if has_channel(search.options, search.sums, k):
            out = histogram_of(search)[k, first:last]
            if node.parent_histogram != node.histogram:
                copy(search.histograms[node.parent_histogram, k, first:last], out)
            if has_channel(search.options, sibling.sums, k):
                part = histogram_of(sibling)[k, first:last]
                for b in range(len(out)):
                    out[b] -= part[b]
