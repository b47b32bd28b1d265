"""Finding a node's exact split when its rows are on several shards.

No shard can walk through a bin, since it has only some of the rows. So each bin that may hold the
best split is cut into parts, whose sums the shards add up, until every such bin has one value.
The ordinary search then needs no rows.
"""

import numpy as np

from reweigh.engine.constants import NONE
from reweigh.engine.data.binning import Cuts, outline
from reweigh.engine.distributed import sub_bins
from reweigh.engine.distributed.sub_bins import HOME, LOW, SUMS, TOP, Bins
from reweigh.engine.split.prune import has_rows
from reweigh.engine.split.splitter import bound_share, choose, prepare, sweep_share
from reweigh.engine.tree.allocate import new_search
from reweigh.engine.workspace import Workspace
from reweigh.runtime.jit import hot, inner, kernel

# A step cuts its bins into about as many parts as take half the bytes of a histogram.
_BINS_PER_PART, _FEWEST_PARTS, _MOST_PARTS = 8, 16, 256
_MOST_BINS_AT_ONCE = 4096


class BinRefiner:
    """Searches bins that have no rows behind them, for the nodes of a shard's tree."""

    def __init__(self, work: Workspace) -> None:
        self.work = work
        self._make_room(len(work.columns.bin_top))

    def survey(self, node: int, bins: Bins) -> tuple[Bins, Bins] | None:
        """Record the node's best split if the bins are fine enough.

        If not, give those that stay, with the ones that are ruled out merged, and those to cut.
        """
        if bins.ends.shape[1] > self._out.ends.shape[1]:
            self._make_room(2 * bins.ends.shape[1])
        given = self._outline, node, self.work.columns.bin_column, *bins
        if not (count := _survey(*given, *self._out)):
            return None
        integers, ends = self._out.first(count)
        (mixed,) = (ends[LOW] < ends[TOP]).nonzero()
        likeliest = self._outline.search.bound[0, mixed].argsort(kind="stable")[:_MOST_BINS_AT_ONCE]
        chosen = np.zeros(count, bool)
        chosen[mixed[likeliest]] = True
        stay, go = (
            Bins(integers.compress(each, 1), ends.compress(each, 1)) for each in (~chosen, chosen)
        )
        return stay, go

    def cut(self, node: int, bins: Bins, n_threads: int) -> Bins:
        """Sum this shard's rows in the parts of some bins."""
        affordable = len(self.work.columns.bin_top) // _BINS_PER_PART // bins.ends.shape[1]
        n_parts = min(max(affordable, _FEWEST_PARTS), _MOST_PARTS)
        return sub_bins.cut(self.work, node, bins, n_parts, n_threads)

    def _make_room(self, n_bins: int) -> None:
        work, n_channels = self.work, len(self.work.rows.total)
        counts = np.ones(len(work.columns.categorical), np.int64)
        counts[0] += n_bins - len(counts)  # any one column may have nearly all of them
        cuts = Cuts(counts, np.zeros(n_bins, np.int64), np.zeros(n_bins), np.zeros(n_bins))
        columns = outline(cuts, work.columns.categorical)
        search = new_search(columns, np.empty((1, n_channels, n_bins), np.int64), 1)
        self._outline = Workspace(
            work.options, columns, work.rows, work.tree, search, work.progress
        )
        self._out = Bins.empty(n_channels, n_bins)


@kernel
def _survey(
    work: Workspace,
    node: int,
    home_column: np.ndarray,
    integers: np.ndarray,
    ends: np.ndarray,
    out: np.ndarray,
    out_ends: np.ndarray,
) -> int:
    """Choose the node's split and return 0, or else condense its bins and count them."""
    record, mixed = work.tree.nodes[node], work.columns.bin_mixed[: ends.shape[1]]
    _lay_out(work, home_column, integers, ends)
    own_histogram, record.histogram = record.histogram, 0
    prepare(work, 0, node)
    prepare(work, 1, NONE)
    bound_share(work, 0)
    count = 0
    for b in range(len(mixed)):
        if work.search.bound[0, b] <= work.search.ceiling[0] and mixed[b] and has_rows(work, 0, b):
            count = _condense(work, integers, ends, out, out_ends)
            break
    if not count:
        for b in range(len(mixed)):
            mixed[b] = False
        sweep_share(work, 0)
        choose(work, 0)
    record.histogram = own_histogram
    return count


@hot
def _lay_out(
    work: Workspace, home_column: np.ndarray, integers: np.ndarray, ends: np.ndarray
) -> None:
    columns, n_bins = work.columns, ends.shape[1]
    for k in range(len(integers) - SUMS):
        for b in range(n_bins):
            work.search.histograms[0, k, b] = integers[SUMS + k, b]
    for b in range(n_bins):
        columns.bin_top[b], columns.bin_mixed[b] = ends[TOP, b], ends[LOW, b] < ends[TOP, b]
    for b in range(n_bins):
        columns.bin_column[b] = column = home_column[integers[HOME, b]]
        columns.bin_opens[b], columns.first_bin[column + 1] = 0, b + 1
    for column in range(len(columns.categorical)):
        columns.bin_opens[columns.first_bin[column]] = 1
        columns.has_missing[column] = np.isnan(ends[TOP, columns.first_bin[column + 1] - 1])


@inner
def _condense(
    work: Workspace, integers: np.ndarray, ends: np.ndarray, out: np.ndarray, out_ends: np.ndarray
) -> int:
    """Drop the empty bins, and merge each run that is ruled out. Bounds move with their bins.

    Of a run, only the least value matters: a threshold may lie just below it. If that split is the
    best, then a bin of several values there would still be in the running.
    """
    bound, at, run_column = work.search.bound[0], -1, NONE
    for b in range(ends.shape[1]):
        stays = bound[b] <= work.search.ceiling[0] or np.isnan(ends[TOP, b])
        if not stays and work.columns.bin_column[b] == run_column:
            for line in range(SUMS, len(out)):
                out[line, at] += integers[line, b]
        elif has_rows(work, 0, b):
            at, run_column = at + 1, NONE if stays else work.columns.bin_column[b]
            for line in range(len(out)):
                out[line, at] = integers[line, b]
            out_ends[LOW, at], out_ends[TOP, at] = ends[LOW, b], ends[TOP if stays else LOW, b]
            bound[at] = bound[b]
    return at + 1
