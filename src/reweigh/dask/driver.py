"""On the client: attempts at a fit, until one of them ends."""

import pickle
import time
import uuid
from concurrent.futures import CancelledError
from functools import partial
from operator import itemgetter
from typing import Any

from distributed import Client, Future
from distributed.client import ClosedClientError

from reweigh.dask.loading import Piece
from reweigh.dask.partitions import Aligned, stored_keys
from reweigh.dask.placement import deal
from reweigh.dask.progress import News
from reweigh.dask.supervisor import (
    CLOSED,
    MEMORY_ADVICE,
    ClusterError,
    NoWorkers,
    Watch,
    WorkerLost,
    raise_failure,
)
from reweigh.dask.worker import Job, Outcome, fit_shard, prepare
from reweigh.training.progress import Monitor, warn

MOST_SETBACKS = 3  # in a row, with no new round between them
_NEWS_SECONDS = 0.2
_GRACE_SECONDS = 10  # for the cause of an interruption to show
_PRIORITY = 100  # the other workers are waiting


class Run:
    """One call of `fit`.

    Parameters
    ----------
    client : Client
    params, earlier
        For the workers. See `Job`.
    training, validation : dict
        The inputs, by name. `validation` may be empty.
    monitor : callable or None

    Attributes
    ----------
    checkpoint : bytes or None
        The latest that has arrived.
    """

    def __init__(
        self,
        client: Client,
        params: dict[str, Any],
        earlier: bytes | None,
        training: dict[str, Any],
        validation: dict[str, Any],
        monitor: Monitor | None,
    ) -> None:
        self._client, self._monitor, self._params, self._earlier = client, monitor, params, earlier
        self._training, self._validation = training, validation
        self.checkpoint: bytes | None = None
        self._n_attempts = self._rounds_told = 0
        self._is_new = True  # whether the latest round, whose line may follow, was news
        self._told: set[str] = set()
        self._stored = {name: stored_keys(data) for name, data in (training | validation).items()}

    def finish(self) -> tuple[bytes, dict[str, float]]:
        """Give the packed model, and what it took."""
        setbacks, cause = 0, ""
        while True:
            self._n_attempts, before = self._n_attempts + 1, self._rounds_told
            try:
                with Watch(self._client) as watch:
                    outcomes = self._follow(watch, *self._start(watch))
            except (WorkerLost, ClosedClientError, CancelledError) as setback:
                self._check_data()
                setbacks = 1 if self._rounds_told > before else setbacks + 1
                cause = f" In the last attempt, {setback}. {MEMORY_ADVICE}"
                if setbacks > MOST_SETBACKS:
                    raise ClusterError(
                        f"Gave up after {setbacks} setbacks in a row.{cause}"
                    ) from None
            except NoWorkers as error:
                raise ClusterError(f"{error}{cause}") from None
            else:
                busiest = max((each.traffic for each in outcomes), key=itemgetter("bytes"))
                counts = {"workers": len(outcomes), "attempts": self._n_attempts}
                return outcomes[0].fitted or b"", counts | busiest

    def _check_data(self) -> None:
        if self._client.status != "running":  # which cancels every future
            raise ClusterError(CLOSED)
        for name, keys in self._stored.items():
            states = self._client.sync(self._client.scheduler.get_task_status, keys=keys)
            if None in states.values():
                raise ClusterError(
                    f"Part of {name} is gone from the cluster, and Dask has no recipe to rebuild "
                    "it, as with scattered data whose worker has died. Load it again."
                )

    def _start(self, watch: Watch) -> tuple[str, list[Future]]:
        """Put the rows on the workers, and start a task on each of those."""
        client, name = self._client, f"reweigh-fit-{uuid.uuid4().hex}"
        watch.enlist()
        training = Aligned(watch, self._training)
        validation = Aligned(watch, self._validation) if self._validation else None
        watch.enlist()  # with any that have joined meanwhile
        rows = self._place(watch, training, "X")
        watch.workers = list(rows)
        held = self._place(watch, validation, "X_val") if validation else {}
        pieces = [piece for own in [*rows.values(), *held.values()] for piece in own]
        watch.release(but=pieces)
        watch.ask(partial(client.run, prepare, workers=watch.workers))
        watch.wait(pieces)
        job = Job(self._params, self._earlier, watch.workers, bool(held), self.checkpoint)
        orders = pickle.dumps(job)
        (shared,) = watch.hold([client.submit(bytes, orders, pure=False, priority=_PRIORITY)])
        submit = partial(client.submit, fit_shard, name, priority=_PRIORITY)
        return name, watch.hold(
            submit(rank, shared, rows[at], held.get(at, []), key=f"{name}-{rank}", workers=[at])
            for rank, at in enumerate(watch.workers)
        )

    def _place(self, watch: Watch, inputs: Aligned, name: str) -> dict[str, list[Future]]:
        placed = {}
        dealt = deal(inputs.spans, inputs.homes(), watch.workers, stay=bool(self._stored[name]))
        for worker, spans in dealt.items():
            columns = [s.start for s in spans], [s.stop for s in spans], *inputs.pieces(spans)
            pieces = self._client.map(Piece, *columns, workers=[worker], pure=False)
            placed[worker] = watch.hold(pieces)
        return placed

    def _follow(self, watch: Watch, name: str, tasks: list[Future]) -> list[Outcome]:
        """Pass on the news until the tasks end."""
        question = {"op": "reweigh_news", "name": name}
        first, has_begun, due = watch.workers[0], False, 0.0
        ask = partial(self._client.scheduler.broadcast, msg=question, workers=[first])
        while not any(task.done() for task in tasks):
            watch.check(needs_tasks=not has_begun)
            if time.monotonic() > due:
                answer = watch.ask(partial(ask, on_error="ignore"), needs_tasks=False).get(first)
                has_begun, due = has_begun or bool(answer), time.monotonic() + _NEWS_SECONDS
                if answer:
                    self._tell(pickle.loads(answer))
            time.sleep(_NEWS_SECONDS / 20)
        return self._collect(watch, tasks)

    def _collect(self, watch: Watch, tasks: list[Future]) -> list[Outcome]:
        """Once one task has ended the others follow, unless their worker has been lost."""
        outcomes: dict[int, Outcome] = {}
        deadline = None
        while len(outcomes) < len(tasks):
            for task in tasks:
                raise_failure(task)
            ready = [at for at, task in enumerate(tasks) if task.done() and at not in outcomes]
            if ready:
                fetched = watch.gather([tasks[at] for at in ready])
                outcomes.update(zip(ready, fetched, strict=True))
                if 0 in ready:
                    self._tell(outcomes[0].news)
                continue
            watch.check(needs_tasks=False)
            if not all(outcome.is_complete for outcome in outcomes.values()):
                deadline = deadline or time.monotonic() + _GRACE_SECONDS
                if time.monotonic() > deadline:
                    break
            time.sleep(_NEWS_SECONDS / 100)
        if len(outcomes) < len(tasks) or not outcomes[0].is_complete:
            raise WorkerLost("the workers lost touch with each other")
        return [outcomes[at] for at in range(len(tasks))]

    def _tell(self, news: News) -> None:
        """Pass on what no earlier attempt has."""
        self.checkpoint = news.checkpoint or self.checkpoint
        for event in news.events:
            if isinstance(event, tuple):
                self._is_new = event[0] > self._rounds_told
                if self._is_new:
                    self._rounds_told = event[0]
                    if self._monitor:
                        self._monitor(*event)
            elif isinstance(event, str):
                if self._is_new:
                    print(event)
            elif str(event) not in self._told:
                self._told.add(str(event))
                warn(event)
