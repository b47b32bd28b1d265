"""On the client: waiting for tasks, while watching for workers that die, leave or pause."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import dask
from dask.delayed import Delayed
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, default_client, worker_client
from distributed.worker import thread_state

_POLL_SECONDS = 0.25  # how often the scheduler's list of workers is read


class ClusterError(RuntimeError):
    """The cluster cannot go on: it has no workers, they keep dying, or the data is gone."""


class NoWorkers(ClusterError):
    """No worker has become available."""


class WorkerLost(Exception):
    """A worker has been lost. Another attempt may succeed."""


@contextmanager
def connected(client: Client | None) -> Iterator[Client]:
    """Give the named client, or the current one. Inside a task, free its thread meanwhile."""
    if client is None and hasattr(thread_state, "execution_state"):
        with worker_client() as own:
            yield own
        return
    try:
        client = client or default_client()
    except ValueError:
        raise ClusterError(
            "There is no Dask client. Create one first, as with dask.distributed.Client(), or "
            "set the estimator's client."
        ) from None
    if client.asynchronous:
        raise ClusterError("The Dask client is asynchronous. Use an ordinary one.")
    yield client


class Supervisor:
    """The tasks and workers of one attempt. Leaving its block releases the tasks.

    If `strict`, waiting raises `WorkerLost` when one of `workers` leaves. If not, Dask recovers.
    """

    def __init__(self, client: Client, strict: bool = True) -> None:
        self.client, self._strict = client, strict
        self.workers: list[str] = []
        self._held: list[Future] = []
        self._patience = parse_timedelta(dask.config.get("reweigh.patience", "60s"))
        self._next_poll = 0.0
        self._last_activity = time.monotonic()

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def hold(self, tasks: Iterable[Future]) -> list[Future]:
        """Keep some futures until `release`."""
        tasks = list(tasks)
        self._held += tasks
        return tasks

    def release(self, but: Collection[Future] = ()) -> None:
        """Let Dask forget results, and stop tasks, that nothing else needs."""
        kept = {task.key for task in but}
        for task in self._held:
            if task.key not in kept:
                task.release()
        self._held = list(but)

    def find_workers(self) -> None:
        """Set `workers` to those that can run tasks, and wait if there is none yet."""
        self._next_poll, self._last_activity = 0.0, time.monotonic()
        self.check(needs_tasks=False)
        while True:
            found = self._list_workers()
            if running := sorted(at for at in found if found[at]["status"] == "running"):
                break
            if not self._held:  # a cluster that adapts starts no worker until it has work
                self.hold([self.client.submit(int, pure=False)])
            if time.monotonic() > self._last_activity + self._patience:
                why = "All are paused, for want of memory." if found else "None joined."
                raise NoWorkers(f"Waited {self._patience:g} s for a Dask worker. {why}")
            time.sleep(_POLL_SECONDS)
        new, self.workers = [at for at in running if at not in self.workers], running
        self._last_activity = time.monotonic()
        # A task that cannot be unpickled kills its worker, so a lambda looks for reweigh first.
        probe = partial(self.client.run, lambda: bool(find_spec("reweigh")), workers=new)
        if lacking := [at for at, has_it in self.call(probe).items() if not has_it]:
            raise ClusterError(f"reweigh is not installed on the worker {lacking[0]}.")

    def check(self, needs_tasks: bool = True) -> None:
        """Raise if a worker has left or, with `needs_tasks`, if no task can start for too long."""
        if (now := time.monotonic()) < self._next_poll:
            return
        self._next_poll, found = now + _POLL_SECONDS, self._list_workers()
        if self._strict and (gone := [at for at in self.workers if at not in found]):
            raise WorkerLost(f"the worker {gone[0]} died or left")
        paused = [at for at in found if found[at]["status"] == "paused"]
        busy = any(found[at]["metrics"].get("task_counts", {}).get("executing") for at in found)
        if busy or not needs_tasks or (found and not paused):
            self._last_activity = now
        elif now > self._last_activity + self._patience:
            why = f"the worker {paused[0]} stayed paused" if paused else "no worker is left"
            raise WorkerLost(why)

    def call(self, start: Callable[[], Coroutine], needs_tasks: bool = True) -> Any:
        """Run a coroutine on the client's loop. Dask's own calls wait long for a dead worker."""

        async def answer() -> Any:
            return await start()

        pending = asyncio.run_coroutine_threadsafe(answer(), self.client.loop.asyncio_loop)
        try:
            while not futures.wait([pending], _POLL_SECONDS).done:
                self.check(needs_tasks)
            return pending.result()
        except OSError as error:
            raise WorkerLost(f"a worker did not answer ({error})") from None
        finally:
            pending.cancel()

    def wait(self, tasks: Iterable[Future]) -> None:
        """Wait for tasks. Raise a task's own error as itself, and the cluster's as `WorkerLost`."""
        for task in tasks:
            while not task.done():
                self.check()
                time.sleep(_POLL_SECONDS / 100)
            self._last_activity = time.monotonic()
            if task.status == "cancelled":
                raise WorkerLost("a worker died with data that Dask cannot rebuild")
            if task.status == "error":
                try:
                    task.result()
                except KilledWorker as error:
                    raise WorkerLost(f"the worker {error.last_worker.address} died") from None

    def gather(self, tasks: list[Future]) -> list[Any]:
        """Wait for tasks, and fetch their results."""
        self.wait(tasks)
        return self.call(lambda: self.client.gather(tasks))

    def ask_scheduler(self, question: str, **arguments: Any) -> Any:
        """Call one of the scheduler's handlers, and raise if it is gone or does not answer."""
        if self.client.status == "running":
            with suppress(OSError):  # which includes the timeout
                handler = getattr(self.client.scheduler, question)
                tcp_timeout = parse_timedelta(dask.config.get("distributed.comm.timeouts.tcp"))
                timeout = max(self._patience, tcp_timeout)
                return self.client.sync(handler, callback_timeout=timeout, **arguments)
        raise ClusterError("The client is closed, or has lost its scheduler.")

    def _list_workers(self) -> dict[str, Any]:
        return self.ask_scheduler("identity", n_workers=-1)["workers"]


@contextmanager
def single_attempt(client: Client) -> Iterator[Supervisor]:
    """Supervise ordinary tasks, which Dask itself runs again if a worker dies."""
    try:
        with Supervisor(client, strict=False) as supervisor:
            supervisor.find_workers()
            yield supervisor
    except (WorkerLost, futures.CancelledError) as failure:
        raise ClusterError(f"The cluster cannot go on: {failure}.") from None


def compute(client: Client, *groups: list[Delayed]) -> list[list[Any]]:
    """Compute lists of delayed values, in one graph."""
    with single_attempt(client) as supervisor:
        tasks = supervisor.hold(client.compute([task for group in groups for task in group]))
        results = iter(supervisor.gather(tasks))
    return [[next(results) for _ in group] for group in groups]
