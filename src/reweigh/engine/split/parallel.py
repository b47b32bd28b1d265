"""Sharing a search among threads, without leaving compiled code.

A search can take microseconds, which is less than waking a thread does. So while the *leader*
grows a tree, *workers* spin and wait for it to post a job. Each section of a job goes to whichever
thread claims it first, the leader included, so a worker that is absent or asleep delays nothing.

A thread that fails never finishes its section. So a worker that fails sets a signal, at which the
leader stops waiting; if the leader fails, it clears GROWING, and the workers leave.
"""

from concurrent.futures import Future

from reweigh.engine.constants import NONE
from reweigh.engine.split.histogram import update_histograms
from reweigh.engine.split.splitter import bound_section, scan_contender, scan_section
from reweigh.engine.workspace import Splitter, ThreadScratch
from reweigh.runtime.intrinsics import (
    atomic_add,
    atomic_load,
    atomic_max,
    check_for_ctrl_c,
    yield_core,
)
from reweigh.runtime.jit import inline, inner, kernel, lazy
from reweigh.runtime.threads import executor

# Places in `Splitter.signals`, a cache line apart: the number of the newest job, the sections done
# in all jobs, whether a tree is growing, the contenders taken, and each section's last job claimed.
CACHE_LINE, N_SHARED_SIGNALS = 16, 4
_POSTED, _FINISHED, GROWING, _TICKETS, _CLAIMED = range(0, 5 * CACHE_LINE, CACHE_LINE)
_FIRST_PHASE, _LAST_PHASE, _FAILED = _POSTED + 1, _POSTED + 2, _FINISHED + 1
_SPINS_BEFORE_YIELDING = 4000
_YIELDS_BEFORE_LEAVING = 3000
_YIELDS_BETWEEN_CHECKS = 1024  # for Ctrl-C, which needs the GIL

# A job is a range of these phases. The last scans the contenders of any section.
SUM, BOUND, SCAN, _SCAN_ANY = range(4)
_FEWEST_CELLS_FOR_THREADS = 200
_FEWEST_ROWS_TO_BALANCE = 2000


class WorkerFailed(Exception):
    """Takes the leader out of compiled code, so that it can raise a worker's own error."""


class Workers:
    """A worker for each section but the leader's, with the scratch that each is given."""

    def __init__(self, splitter: Splitter, scratch: list[ThreadScratch]) -> None:
        self._splitter, self._scratch = splitter, scratch
        self._running: dict[int, Future[None]] = {}
        self._error: BaseException | None = None

    def start(self) -> None:
        """Start those that are not running: a worker leaves when it has long had no job."""
        self.raise_error()
        for section, scratch in enumerate(self._scratch, 1):
            if section not in self._running or self._running[section].done():
                self._running[section] = executor().submit(self._work, scratch, section)

    def raise_error(self) -> None:
        """Raise a worker's error, if there has been one."""
        if self._error is not None:
            raise self._error

    def _work(self, scratch: ThreadScratch, section: int) -> None:
        try:
            _worker_loop(self._splitter, scratch, section)
        except BaseException as error:
            self._error, self._splitter.signals[_FAILED] = error, 1


@inner
def run_phases(splitter: Splitter, scratch: ThreadScratch, first: int, last: int) -> None:
    """As the leader, take all the columns through the phases from `first` to `last`."""
    n_sections, n_rows = len(splitter.left.section_start) - 1, 0
    for search in (splitter.left, splitter.right):
        n_rows += 0 if search.number[0] == NONE else search.node[0].stop - search.node[0].start
    if n_sections == 1 or n_rows * splitter.left.data.matrix.n_columns < _FEWEST_CELLS_FOR_THREADS:
        for section in range(n_sections):
            _run_section(splitter, scratch, section, first, last)
    elif last != SCAN or n_rows < _FEWEST_ROWS_TO_BALANCE:
        _post(splitter, scratch, first, last)
    else:  # the few contenders may all be in one section, so they are handed out afresh
        _post(splitter, scratch, first, BOUND)
        splitter.signals[_TICKETS] = 0
        _post(splitter, scratch, _SCAN_ANY, _SCAN_ANY)


@inner
def _post(splitter: Splitter, scratch: ThreadScratch, first: int, last: int) -> None:
    """Offer a job to the workers, take part in it, and wait until it is done."""
    signals, n_sections = splitter.signals, len(splitter.left.section_start) - 1
    signals[_FIRST_PHASE], signals[_LAST_PHASE] = first, last
    job = atomic_add(signals, _POSTED, 1) + 1
    _claim_sections(splitter, scratch, 0, job)
    spins = 0
    while atomic_load(signals, _FINISHED) < job * n_sections:
        if atomic_load(signals, _FAILED):
            raise WorkerFailed
        spins = _wait(spins)
        if spins == _SPINS_BEFORE_YIELDING + _YIELDS_BETWEEN_CHECKS:
            check_for_ctrl_c()
            spins = _SPINS_BEFORE_YIELDING


@kernel
def _worker_loop(splitter: Splitter, scratch: ThreadScratch, own_section: int) -> None:
    """Take part in each job that is posted, until no tree has been growing for a while."""
    seen = spins = 0
    while spins < _SPINS_BEFORE_YIELDING + _YIELDS_BEFORE_LEAVING:
        job = atomic_load(splitter.signals, _POSTED)
        if job > seen:
            _claim_sections(splitter, scratch, own_section, job)
            seen, spins = job, 0
        spins = _wait(spins)
        if atomic_load(splitter.signals, GROWING):
            spins = min(spins, _SPINS_BEFORE_YIELDING)


@inner
def _claim_sections(splitter: Splitter, scratch: ThreadScratch, own_section: int, job: int) -> None:
    """Begin with the thread's own section, whose histograms are in its cache."""
    signals, n_sections = splitter.signals, len(splitter.left.section_start) - 1
    for offset in range(n_sections):
        section = (own_section + offset) % n_sections
        if atomic_max(signals, _CLAIMED + section * CACHE_LINE, job) < job:
            _run_section(splitter, scratch, section, signals[_FIRST_PHASE], signals[_LAST_PHASE])
            atomic_add(signals, _FINISHED, 1)


@lazy
@inner
def _run_section(
    splitter: Splitter, scratch: ThreadScratch, section: int, first: int, last: int
) -> None:
    starts = splitter.left.section_start
    if first == SUM:
        update_histograms(splitter, scratch, starts[section], starts[section + 1])
    for search in (splitter.left, splitter.right):
        if first <= BOUND <= last:
            bound_section(search, scratch, section)
        if last == SCAN:
            scan_section(search, scratch, section)
    if last == _SCAN_ANY:
        _scan_any(splitter, scratch)


@lazy
@inner
def _scan_any(splitter: Splitter, scratch: ThreadScratch) -> None:
    """Scan contenders until none is left. Ticket n stands for the n-th in all the lists."""
    ticket, passed = atomic_add(splitter.signals, _TICKETS, 1), 0
    for section in range(len(splitter.left.section_start) - 1):
        for search in (splitter.left, splitter.right):
            start = search.section_start[section]
            length = search.contenders_stop[section, 0] - start
            while ticket < passed + length:
                scan_contender(search, scratch, start + ticket - passed)
                ticket = atomic_add(splitter.signals, _TICKETS, 1)
            passed += length


@inline
def _wait(spins: int) -> int:
    if spins >= _SPINS_BEFORE_YIELDING:
        yield_core()
    return spins + 1
