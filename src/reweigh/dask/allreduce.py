"""The allreduce between the workers of a fit, over Dask's own connections.

A fit runs in a task's thread, while connections belong to the worker's event loop.
"""

import asyncio
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import numpy as np
from distributed import Status, Worker
from distributed.comm import Comm, connect
from distributed.core import send_recv
from distributed.protocol import Serialized

from reweigh.runtime.collective import Communicator

T = TypeVar("T")

_POLL_SECONDS = 0.05  # how often a waiting fit checks that it is still wanted
_OPEN: dict[tuple[str, int], "ClusterCommunicator"] = {}  # by name and rank


class Interrupted(Exception):
    """Another worker has left the fit, or the client no longer wants it."""


class ClusterCommunicator(Communicator):
    """Allreduce by recursive doubling: in step k, workers whose ranks differ in bit k swap parts.

    Ranks beyond the greatest power of two send their part to a lower rank, their *twin*, and
    wait for the result. Each message carries the number of its allreduce, which is checked.

    The attempt's tasks have the keys "name-rank", and `addresses` lists its workers by rank.
    """

    def __init__(self, worker: Worker, name: str, addresses: Sequence[str], rank: int) -> None:
        self.rank, self.size = rank, len(addresses)
        self._n_allreduces = self._bytes_sent = 0
        self._by_round: list[tuple[int, int]] = []  # those two counts at the end of each round
        self._worker, self._name, self._addresses = worker, name, addresses
        self._comms: dict[int, Comm] = {}
        self._writing = asyncio.Lock()  # it is fair, so messages keep their order
        self._error: Exception | None = None
        self._closed = False
        half = 1 << (self.size.bit_length() - 1)
        self._twin = rank ^ half if rank ^ half < self.size else None
        self._partners = [rank ^ (1 << k) for k in range(half.bit_length() - 1) if rank < half]
        peers = self._partners + ([] if self._twin is None else [self._twin])
        self._inboxes = {peer: SimpleQueue[bytes | None]() for peer in peers}  # None: it has left

    def open(self) -> None:
        """Connect to the workers that this one talks to, as soon as their tasks have begun."""
        _OPEN[self._name, self.rank] = self
        for peer in self._inboxes:
            if peer < self.rank:
                self._worker.loop.add_callback(self._connect, peer)
        for peer in self._inboxes:
            self._receive(peer)

    def close(self) -> None:
        """Disconnect. That interrupts any peer that waits for this worker, and then its peers."""
        _OPEN.pop((self._name, self.rank), None)
        self._worker.loop.add_callback(self._disconnect)

    def end_round(self) -> None:
        """Record the traffic so far, and stop if cancelled: a lone worker may do no allreduce."""
        self._check()
        self._by_round.append((self._n_allreduces, self._bytes_sent))

    def traffic(self) -> dict[str, float]:
        """Count the allreduces and the bytes sent: in all, and in a mean round after the first."""
        marks = self._by_round or [(0, 0)]
        merges, sent = np.subtract(marks[-1], marks[0]) / max(1, len(marks) - 1)
        totals = {"merges": self._n_allreduces, "bytes": self._bytes_sent}
        return totals | {"merges_per_round": float(merges), "bytes_per_round": float(sent)}

    def _check(self) -> None:
        """Raise if the event loop has failed, or the client has cancelled the task or gone."""
        if self._error is not None:
            raise self._error
        task = self._worker.state.tasks.get(f"{self._name}-{self.rank}")
        is_running = task is not None and task.state in ("executing", "long-running")
        if not is_running or self._worker.status in (Status.closing, Status.closed):
            raise Interrupted

    def allreduce(self, part: T, combine: Callable[[T, T], T]) -> T:
        self._check()
        self._n_allreduces += 1
        twin = self._twin
        if twin is not None:
            if twin < self.rank:
                self._send(twin, part)
                return self._receive(twin)
            part = combine(part, self._receive(twin))
        for peer in self._partners:
            self._send(peer, part)
            both = [part, self._receive(peer)]
            part = reduce(combine, both if self.rank < peer else reversed(both))
        if twin is not None:
            self._send(twin, part)
        return part

    def _send(self, peer: int, part: Any) -> None:
        content = pickle.dumps((self._n_allreduces, part), pickle.HIGHEST_PROTOCOL)
        self._bytes_sent += len(content)
        # Dask sends short bytes sooner than a `Serialized` frame, but it cannot send 2 GB of them.
        message = content if len(content) < 2**16 else Serialized({}, [content])
        self._worker.loop.add_callback(self._write, peer, message)

    def _receive(self, peer: int) -> Any:
        while True:
            try:
                message = self._inboxes[peer].get(timeout=_POLL_SECONDS)
            except Empty:
                self._check()
                continue
            if message is None:
                self._check()  # for an error of this worker's own, which made the peer leave
                raise Interrupted
            number, part = pickle.loads(message)
            if number != self._n_allreduces:
                raise RuntimeError(
                    f"The workers are out of step: rank {self.rank} is in allreduce "
                    f"{self._n_allreduces}, but rank {peer} sent its part of allreduce {number}."
                )
            return part

    @contextmanager
    def _reporting(self, peer: int) -> Iterator[None]:
        """Pass an error on the event loop to the fit's thread, which would otherwise wait on."""
        try:
            yield
        except OSError:  # the connection is lost, and another attempt may succeed
            self._inboxes[peer].put(None)
        except Exception as error:
            self._error = error

    async def _connect(self, peer: int) -> None:
        """Connect to a peer, and ask until its task has begun: it may be waiting for a thread."""
        hello = {"op": "reweigh_connect", "key": (self._name, peer), "caller": self.rank}
        with self._reporting(peer):
            comm = await connect(self._addresses[peer], **self._worker.connection_args)
            self._comms[peer] = comm
            while not self._closed and not await send_recv(comm, **hello):
                await asyncio.sleep(_POLL_SECONDS / 5)
            await self._listen(peer, comm)

    async def _listen(self, peer: int, comm: Comm) -> None:
        """Pass a peer's messages to the fit until either side disconnects."""
        self._comms[peer], inbox = comm, self._inboxes[peer]
        # Messages are pickled already, so they need not queue for Dask's serialising thread.
        comm.deserialize = comm.allow_offload = False
        inbox.put(pickle.dumps((0, "connected")))
        try:
            while not self._closed:
                message = await comm.read()
                inbox.put(message.frames[0] if isinstance(message, Serialized) else message)
        finally:
            await comm.close()

    async def _write(self, peer: int, message: bytes | Serialized) -> None:
        async with self._writing:
            if self._error is None:  # after a failed write, the peer would misread this one
                with self._reporting(peer):
                    await self._comms[peer].write(message)

    async def _disconnect(self) -> None:
        async with self._writing:
            self._closed = True
            for comm in list(self._comms.values()):
                await comm.close()  # which first sends what is waiting


async def accept(comm: Comm, key: tuple[str, int], caller: int) -> Any:
    """Hand a peer's connection to this worker's fit, or answer False if it has not begun."""
    if (communicator := _OPEN.get(key)) is None:
        return False
    with communicator._reporting(caller):
        await comm.write(True)
        await communicator._listen(caller, comm)
    return Status.dont_reply
