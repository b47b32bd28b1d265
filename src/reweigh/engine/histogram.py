"""Keeping nodes' histograms, for a range of columns so that threads can share the work."""

from reweigh.engine.adding import add_rows
from reweigh.engine.jit import hot, inline, lazy
from reweigh.engine.rows import has_channel, members_of
from reweigh.engine.state import NONE, Work


@inline
def update_histograms(work: Work, share: int, start: int, stop: int) -> None:
    """Bring columns `start:stop` up to date for the nodes about to be searched."""
    progress = work.progress[0]
    if progress.parent == NONE and progress.n_changed == NONE:
        build(work, share, 0, start, stop)
    elif progress.parent == NONE:
        add_rows(work, share, work.rows.changed[: progress.n_changed], 0, 0, start, stop)
    else:
        _update_children(work, share, start, stop)


@lazy
@hot
def _update_children(work: Work, share: int, start: int, stop: int) -> None:
    progress, nodes, pool = work.progress[0], work.tree.nodes, work.search.histograms
    larger, smaller = progress.larger, progress.smaller
    if nodes[smaller].binned:
        build(work, share, smaller, start, stop)
    if not nodes[larger].binned:
        return
    if progress.parent_histogram == NONE:
        build(work, share, larger, start, stop)
        return
    first, last = work.columns.first_bin[start], work.columns.first_bin[stop]
    for k in range(pool.shape[1]):
        if has_channel(work, larger, k):
            out = pool[nodes[larger].histogram, k, first:last]
            if progress.parent_histogram != nodes[larger].histogram:
                whole = pool[progress.parent_histogram, k, first:last]
                for b in range(len(out)):
                    out[b] = whole[b]
            if nodes[smaller].binned and has_channel(work, smaller, k):
                part = pool[nodes[smaller].histogram, k, first:last]
                for b in range(len(out)):
                    out[b] -= part[b]
    if not nodes[smaller].binned:
        add_rows(work, share, members_of(work, smaller), -1, larger, start, stop)


@lazy
@hot
def build(work: Work, share: int, node: int, start: int, stop: int) -> None:
    """Sum a node's rows afresh."""
    histogram = work.search.histograms[work.tree.nodes[node].histogram]
    for k in range(len(histogram)):
        if has_channel(work, node, k):
            out = histogram[k, work.columns.first_bin[start] : work.columns.first_bin[stop]]
            for b in range(len(out)):
                out[b] = 0
    add_rows(work, share, members_of(work, node), 1, node, start, stop)
