"""On the client: start a fit on the workers, and start it again if one of them is lost."""

import math
import pickle
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import partial
from operator import itemgetter
from typing import Any

from distributed import Client, Future
from distributed.client import ClosedClientError

from reweigh.dask.loading import Piece
from reweigh.dask.partitions import AlignedInputs, stored_keys
from reweigh.dask.supervisor import ClusterError, NoWorkers, Supervisor, WorkerLost
from reweigh.dask.worker import Job, Outcome, Update, fit_shard, prepare
from reweigh.training.progress import Monitor, warn

MAX_RETRIES = 3  # in a row, without a new round
_UPDATE_SECONDS = 0.2
_GRACE_SECONDS = 10  # how long to wait for the error that interrupted a fit
_PRIORITY = 100  # ahead of other tasks, since the other workers wait for this one
_MEMORY_ADVICE = (
    "Most often the workers lack memory: beside its rows of X, each needs about 8 bytes a cell "
    "and 80 a row. Add workers, or raise their memory limit."
)


class Driver:
    """Runs one call of `fit`, in as many attempts as it takes.

    `training` and `validation` hold the inputs by name. `checkpoint` is the latest to arrive.
    """

    def __init__(
        self,
        client: Client,
        job: Job,
        training: dict[str, Any],
        validation: dict[str, Any],
        monitor: Monitor | None,
    ) -> None:
        self._client, self._job, self._monitor = client, job, monitor
        self._training, self._validation = training, validation
        self.checkpoint: bytes | None = None
        self._n_attempts = self._rounds_relayed = 0
        self._is_new = True  # whether the latest round is one that no earlier attempt reached
        self._warned: set[str] = set()
        self._stored = {name: stored_keys(data) for name, data in (training | validation).items()}

    def finish(self) -> tuple[bytes, dict[str, float]]:
        """Give the packed model, and the figures for `traffic_`."""
        n_failures, cause = 0, ""
        while True:
            self._n_attempts, before = self._n_attempts + 1, self._rounds_relayed
            try:
                with Supervisor(self._client) as supervisor:
                    outcomes = self._follow(supervisor, *self._start(supervisor))
            except (WorkerLost, ClosedClientError, CancelledError) as failure:
                self._check_data(supervisor)
                n_failures = 1 if self._rounds_relayed > before else n_failures + 1
                cause = f" In the last attempt, {failure}. {_MEMORY_ADVICE}"
                if n_failures > MAX_RETRIES:
                    summary = f"Gave up after {n_failures} failed attempts in a row."
                    raise ClusterError(summary + cause) from None
            except NoWorkers as error:
                raise ClusterError(f"{error}{cause}") from None
            else:
                busiest = max((each.traffic for each in outcomes), key=itemgetter("bytes"))
                counts = {"workers": len(outcomes), "attempts": self._n_attempts}
                return outcomes[0].fitted or b"", counts | busiest

    def _check_data(self, supervisor: Supervisor) -> None:
        """Raise if another attempt is futile: the client has closed, or an input is gone."""
        for name, keys in self._stored.items():
            states = supervisor.ask_scheduler("get_task_status", keys=keys)
            if None in states.values():
                raise ClusterError(
                    f"Part of {name} is gone from the cluster, and Dask has no recipe to rebuild "
                    "it, as with scattered data whose worker has died. Load it again."
                )

    def _start(self, supervisor: Supervisor) -> tuple[str, list[Future]]:
        """Put the rows on the workers, and start a task on each of those."""
        client, name = self._client, f"reweigh-fit-{uuid.uuid4().hex}"
        supervisor.find_workers()
        training = AlignedInputs(supervisor, self._training)
        validation = AlignedInputs(supervisor, self._validation) if self._validation else None
        supervisor.find_workers()  # with any that have joined meanwhile
        rows = self._place(training, "X")
        supervisor.workers = list(rows)
        held = self._place(validation, "X_val") if validation else {}
        pieces = [piece for own in [*rows.values(), *held.values()] for piece in own]
        supervisor.release(but=pieces)
        supervisor.call(partial(client.run, prepare, workers=supervisor.workers))
        supervisor.wait(pieces)
        job = self._job._replace(
            addresses=supervisor.workers, validates=bool(held), checkpoint=self.checkpoint
        )
        # The job is one task's result, so that it leaves the client once and not once a worker.
        shared = client.submit(bytes, pickle.dumps(job), pure=False, priority=_PRIORITY)
        supervisor.hold([shared])
        submit = partial(client.submit, fit_shard, name, priority=_PRIORITY)
        return name, supervisor.hold(
            submit(rank, shared, rows[at], held.get(at, []), key=f"{name}-{rank}", workers=[at])
            for rank, at in enumerate(supervisor.workers)
        )

    def _place(self, inputs: AlignedInputs, name: str) -> dict[str, list[Future]]:
        """Start to move the rows to their workers, and give each worker's pieces."""
        placed, workers, stay = {}, inputs.supervisor.workers, bool(self._stored[name])
        for worker, spans in assign_rows(inputs.spans, inputs.locations(), workers, stay).items():
            columns = [s.start for s in spans], [s.stop for s in spans], *inputs.pieces(spans)
            pieces = self._client.map(Piece, *columns, workers=[worker], pure=False)
            placed[worker] = inputs.supervisor.hold(pieces)
        return placed

    def _follow(self, supervisor: Supervisor, name: str, tasks: list[Future]) -> list[Outcome]:
        """Relay the first worker's progress until a task ends."""
        question = {"op": "reweigh_update", "name": name}
        first, has_begun, due = supervisor.workers[0], False, 0.0
        broadcast = self._client.scheduler.broadcast
        poll = partial(broadcast, msg=question, workers=[first], on_error="ignore")
        while not any(task.done() for task in tasks):
            supervisor.check(needs_tasks=not has_begun)
            if time.monotonic() > due:
                answer = supervisor.call(poll, needs_tasks=False).get(first)
                has_begun, due = has_begun or bool(answer), time.monotonic() + _UPDATE_SECONDS
                if answer:
                    self._relay(pickle.loads(answer))
            time.sleep(_UPDATE_SECONDS / 20)
        return self._collect(supervisor, tasks)

    def _collect(self, supervisor: Supervisor, tasks: list[Future]) -> list[Outcome]:
        """Fetch every task's outcome. Once one has ended the others follow, or are lost."""
        outcomes: dict[int, Outcome] = {}
        deadline = math.inf
        while len(outcomes) < len(tasks) and time.monotonic() < deadline:
            if ready := [at for at, task in enumerate(tasks) if task.done() and at not in outcomes]:
                outcomes |= zip(ready, supervisor.gather([tasks[at] for at in ready]), strict=True)
                if 0 in ready:
                    self._relay(outcomes[0].update)
                if not all(outcome.is_complete for outcome in outcomes.values()):
                    deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            else:
                supervisor.check(needs_tasks=False)
                time.sleep(_UPDATE_SECONDS / 100)
        if len(outcomes) < len(tasks) or not outcomes[0].is_complete:
            raise WorkerLost("the workers lost touch with each other")
        return [outcomes[at] for at in range(len(tasks))]

    def _relay(self, update: Update) -> None:
        """Pass on rounds, lines and warnings, but for those that an earlier attempt passed on."""
        self.checkpoint = update.checkpoint or self.checkpoint
        for event in update.events:
            if isinstance(event, tuple):
                self._is_new = event[0] > self._rounds_relayed
                if self._is_new:
                    self._rounds_relayed = event[0]
                    if self._monitor:
                        self._monitor(*event)
            elif isinstance(event, str):
                if self._is_new:
                    print(event)
            elif str(event) not in self._warned:
                self._warned.add(str(event))
                warn(event)


def assign_rows(
    spans: Sequence[range], locations: Sequence[Sequence[str]], workers: Sequence[str], stay: bool
) -> dict[str, list[range]]:
    """Give each worker an even share of the rows, and move as few of them as that allows.

    `locations` lists the workers that hold each span. With `stay`, a span stays with one of them
    even beyond its share. A worker that gets no rows is left out.
    """
    quota = -(-sum(map(len, spans)) // len(workers))
    spare = dict.fromkeys(workers, quota)
    assigned: dict[str, list[range]] = {worker: [] for worker in workers}

    def give(span: range, choice: Sequence[str], whole: bool = False) -> range:
        worker = max(choice, key=spare.__getitem__)
        taken = span if whole else span[: max(spare[worker], 0)]
        assigned[worker] += [taken] if taken else []
        spare[worker] -= len(taken)
        return span[len(taken) :]

    present = [[worker for worker in holders if worker in spare] for holders in locations]
    left = [give(span, at, stay) if at else span for span, at in zip(spans, present, strict=True)]
    for span in left:
        while span:
            span = give(span, workers)
    return {at: sorted(own, key=lambda span: span.start) for at, own in assigned.items() if own}
