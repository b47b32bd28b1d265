"""Handing shares of a search to helper threads without leaving compiled code.

A search can take microseconds, less than waking a thread does. So helpers wait awake while a
tree grows, and briefly after it. Every share goes to whichever thread claims it first, the
leader included: a helper that is absent or asleep delays nothing.
"""

from reweigh.engine.constants import NONE
from reweigh.engine.split.histogram import update_histograms
from reweigh.engine.split.splitter import bound_share, sweep_contender, sweep_share
from reweigh.engine.workspace import Workspace, members_of
from reweigh.runtime.intrinsics import atomic_add, atomic_load, atomic_max, yield_core
from reweigh.runtime.jit import inline, inner, kernel, lazy

# Places in `search.signals`, a cache line apart. There is one _CLAIMED for each share.
SPACING, N_SHARED_SIGNALS = 16, 4
_POSTED, _FINISHED, GROWING, _TICKETS, _CLAIMED = range(0, 5 * SPACING, SPACING)
_TASK = _POSTED + 1
_SPINS_BEFORE_YIELDING = 4000
_YIELDS_BEFORE_LEAVING = 3000

# A share's task: go as far as one of the first three steps, or sweep any share's columns.
_SUM, _BOUND, _SWEEP, _SWEEP_ANY = range(4)
_FEWEST_CELLS_TO_SHARE = 200
_FEWEST_ROWS_TO_BALANCE = 2000


@inner
def search_together(work: Workspace) -> None:
    """Search all the columns, with whatever help there is."""
    search, n_shares, n_rows = work.search, len(work.search.share_start) - 1, 0
    for node in search.node:
        n_rows += 0 if node == NONE else len(members_of(work, node))
    if work.progress[0].meeting:  # shards must first add up their histograms
        _post(work, _SUM)
    elif n_shares == 1 or n_rows * work.columns.matrix.n_columns < _FEWEST_CELLS_TO_SHARE:
        for share in range(n_shares):
            _carry_out(work, share, _SWEEP)
    elif n_rows < _FEWEST_ROWS_TO_BALANCE:
        _post(work, _SWEEP)
    else:  # the few columns that are in the running may all be in one share
        _post(work, _BOUND)
        search.signals[_TICKETS] = 0
        _post(work, _SWEEP_ANY)


@inner
def _post(work: Workspace, task: int) -> None:
    signals, n_shares = work.search.signals, len(work.search.share_start) - 1
    signals[_TASK] = task
    job = atomic_add(signals, _POSTED, 1) + 1
    _take_shares(work, 0, job)
    spins = 0
    while atomic_load(signals, _FINISHED) < job * n_shares:
        spins = _wait(spins)


@kernel
def assist(work: Workspace, own_share: int) -> None:
    """Take shares of each search that is posted, until none has come for a while."""
    signals = work.search.signals
    seen = spins = 0
    while spins < _SPINS_BEFORE_YIELDING + _YIELDS_BEFORE_LEAVING:
        job = atomic_load(signals, _POSTED)
        if job > seen:
            _take_shares(work, own_share, job)
            seen, spins = job, 0
        spins = _wait(spins)
        if atomic_load(signals, GROWING):
            spins = min(spins, _SPINS_BEFORE_YIELDING)


@inner
def _take_shares(work: Workspace, own_share: int, job: int) -> None:
    """Begin with the thread's own share, whose histograms are in its cache."""
    signals, starts = work.search.signals, work.search.share_start
    for step in range(len(starts) - 1):
        share = (own_share + step) % (len(starts) - 1)
        if atomic_max(signals, _CLAIMED + share * SPACING, job) < job:
            _carry_out(work, share, signals[_TASK])
            atomic_add(signals, _FINISHED, 1)


@lazy
@inner
def _carry_out(work: Workspace, share: int, task: int) -> None:
    starts = work.search.share_start
    if task == _SWEEP_ANY:
        _sweep_any(work, share)
        return
    update_histograms(work, share, starts[share], starts[share + 1])
    if task >= _BOUND:
        bound_share(work, share)
    if task == _SWEEP:
        sweep_share(work, share)


@lazy
@inner
def _sweep_any(work: Workspace, share: int) -> None:
    """Take a ticket for each of the listed columns, in turn with the other threads."""
    search, passed = work.search, 0
    ticket = atomic_add(search.signals, _TICKETS, 1)
    for owner in range(len(search.share_start) - 1):
        for slot in range(2):
            start = search.share_start[owner]
            length = search.list_stop[owner, slot] - start
            while ticket < passed + length:
                sweep_contender(work, share, slot, start + ticket - passed)
                ticket = atomic_add(search.signals, _TICKETS, 1)
            passed += length


@inline
def _wait(spins: int) -> int:
    if spins >= _SPINS_BEFORE_YIELDING:
        yield_core()
    return spins + 1
