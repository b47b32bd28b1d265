"""On a worker: the task that fits one shard, and the progress that the client polls it for."""

import ctypes
import math
import os
import pickle
import platform
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from distributed import Worker, get_worker, secede
from tblib import Traceback

from reweigh.dask import loading
from reweigh.dask.allreduce import ClusterCommunicator, Interrupted, accept
from reweigh.dask.loading import Piece
from reweigh.runtime.threads import count_threads
from reweigh.tables.learning import learn_shared_schema, with_new_terms
from reweigh.training.data import TreeData
from reweigh.training.drift import with_summary
from reweigh.training.fit import fit_model
from reweigh.training.fitted import FittedModel
from reweigh.training.folds import as_times
from reweigh.training.options import Options
from reweigh.training.progress import Progress, relay, warn
from reweigh.training.session import start_fit
from reweigh.training.terms import without_unused_levels, without_unused_terms
from reweigh.training.validation import ValidationRows

_CHECKPOINT_SECONDS = 1.0
_CHECKPOINT_FRACTION = 0.02  # the most of a fit's time that checkpoints may take
_MAILBOXES: dict[str, "Mailbox"] = {}
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_DEFAULT_MMAP_THRESHOLD = 128 * 2**10

Event = tuple[int, int] | str | Warning  # a call of `monitor`, a line to print, or a warning


class Update(NamedTuple):
    """What has happened since the client last asked."""

    events: list[Event]
    checkpoint: bytes | None  # the packed model so far


class Mailbox:
    """Holds events from the fit's thread until the worker's event loop hands them out.

    All the workers have the same events, so only the first keeps any.
    """

    def __init__(self, rank: int) -> None:
        self._events: deque[Event] = deque(maxlen=0 if rank else None)
        self._checkpoints: deque[bytes] = deque(maxlen=1)
        self._due = math.inf if rank else 0.0
        self.tell = self._events.append

    def offer(self, build: Callable[[], FittedModel]) -> None:
        """Take a checkpoint, if one is due."""
        if (start := time.monotonic()) >= self._due:
            self._checkpoints.append(pack(build()))
            now = time.monotonic()
            self._due = now + max(_CHECKPOINT_SECONDS, (now - start) / _CHECKPOINT_FRACTION)

    def take(self) -> Update:
        """Remove and give what has gathered."""
        checkpoint = self._checkpoints.pop() if self._checkpoints else None
        return Update([self._events.popleft() for _ in range(len(self._events))], checkpoint)


def take_update(name: str) -> bytes | None:
    """Answer the client's poll of the first worker. None means that no such fit is running."""
    return pickle.dumps(_MAILBOXES[name].take()) if name in _MAILBOXES else None


def pack(fitted: FittedModel) -> bytes:
    """Put a model and its trees into a form that can travel."""
    return pickle.dumps((fitted.model, fitted.ensemble.forest), pickle.HIGHEST_PROTOCOL)


def unpack(content: bytes) -> FittedModel:
    """Undo `pack`."""
    model, forest = pickle.loads(content)
    return FittedModel.of_forest(model, forest)


class Job(NamedTuple):
    """What every worker of an attempt is told."""

    options: Options
    earlier: bytes | None  # the packed model that a warm start continues
    addresses: Sequence[str] = ()  # of the workers, by rank
    validates: bool = False  # whether there is a validation set; a worker may have none of it
    checkpoint: bytes | None = None  # the packed model that an earlier attempt reached


class Outcome(NamedTuple):
    """How a worker's task ended. Only the first worker gives its update and its model."""

    is_complete: bool
    update: Update
    fitted: bytes | None
    traffic: dict[str, float]


def prepare(dask_worker: Worker) -> None:
    """Register the handlers by which peers and the client reach a fit on this worker."""
    dask_worker.handlers.update(reweigh_connect=accept, reweigh_update=take_update)


def fit_shard(
    name: str, rank: int, pickled_job: bytes, training: list[Piece], validation: list[Piece]
) -> Outcome:
    """Fit on some rows, in step with the other workers."""
    secede()  # frees the thread, since two fits could otherwise wait for each other's
    job, mailbox, fitted = pickle.loads(pickled_job), Mailbox(rank), None
    comm = ClusterCommunicator(get_worker(), name, job.addresses, rank)
    try:
        comm.open()
        comm.sum(0)  # a barrier: the client takes an open mailbox to mean that all have begun
        if rank == 0:
            _MAILBOXES[name] = mailbox
        fitted = copy_context().run(_fit, job, comm, mailbox, training, validation)
    except Interrupted:
        pass
    except Exception as error:
        _forget_variables(error)
        for piece in training + validation:
            piece.X = piece.y = piece.weight = piece.groups = piece.times = None
        raise
    finally:
        if rank == 0:
            _MAILBOXES.pop(name, None)
        comm.close()
    packed = pack(fitted) if fitted and rank == 0 else None
    return Outcome(fitted is not None, mailbox.take(), packed, comm.traffic())


def _fit(
    job: Job,
    comm: ClusterCommunicator,
    mailbox: Mailbox,
    training: list[Piece],
    validation: list[Piece],
) -> FittedModel:
    def monitor(done: int, total: int) -> None:
        comm.end_round()
        mailbox.tell((done, total))

    relay.set(mailbox.tell)
    options, traits = job.options, job.options.traits
    if options.n_jobs is None:
        options = replace(options, n_jobs=min(get_worker().state.nthreads, count_threads(-1)))
    earlier, resumed = (unpack(each) if each else None for each in (job.earlier, job.checkpoint))
    weight = loading.take_weights(training, comm)
    if earlier:
        schema = with_new_terms(earlier.model.schema, [p.X for p in training], weight, comm)
    else:
        categorical, text = options.categorical_features, options.text_features
        schema, concerns = learn_shared_schema(
            [p.X for p in training], categorical, weight, comm, text
        )
        for concern in concerns:
            warn(concern)
    X = loading.take_matrix(training, schema, "X")
    empty = loading.learn_target(training, traits.regression, traits.multilabel, comm)
    target, held = loading.take_target(training, empty), None
    if job.validates:
        X_val = loading.take_matrix(validation, schema, "X_val")
        weight_val = loading.take_weights(validation, comm)
        weight_val = np.ones(X_val.shape[0]) if weight_val is None else weight_val
        held = ValidationRows(X_val, loading.take_target(validation, empty), weight_val)
    before, by_now = (len(m.model.alphas) if m else 0 for m in (earlier, resumed or earlier))
    progress = Progress(monitor, options.verbose, offer=mailbox.offer, done=by_now - before)
    partitions = np.repeat([piece.start for piece in training], [*map(len, training)])
    data = TreeData(schema, X, target, weight, comm, partitions=partitions)
    # The types of groups and times may differ from piece to piece.
    groups = loading.take_vector(training, "groups", lambda part: np.asarray(part).astype(object))
    times = loading.take_vector(training, "times", as_times)
    session = start_fit(options, data.with_keys(groups, times, options.seed), held, earlier)
    with keeping_freed_memory():
        fitted = fit_model(session, progress, earlier, resumed)
    final = without_unused_levels(without_unused_terms(fitted))
    return with_summary(final, fitted, session.data, session.folds)


def _forget_variables(error: BaseException | None) -> None:
    """Copy tracebacks without their variables: Dask keeps errors, which would keep the rows."""
    while error is not None:
        if error.__traceback__:
            error.__traceback__ = Traceback(error.__traceback__).as_traceback()
        error = error.__context__


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Raise glibc's thresholds within the block, and then restore them and trim the heap.

    Dask starts its workers with MALLOC_TRIM_THRESHOLD_=65536, so glibc hands each freed array back
    to the system, and page faults slow a fit down. Dask's setting is fixed once a worker starts.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    is_tuned = "MALLOC_MMAP_THRESHOLD_" in os.environ  # then the user's choice stands
    if not trim.isdecimal() or is_tuned or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_TRIM_THRESHOLD, 64 * 2**20)
    libc.mallopt(_MMAP_THRESHOLD, 8 * 2**20)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, int(trim))
        libc.mallopt(_MMAP_THRESHOLD, _DEFAULT_MMAP_THRESHOLD)
        libc.malloc_trim(0)
