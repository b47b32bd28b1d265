"""The team of a fit on a cluster, whose workers talk over Dask's own connections.

A fit runs in a task's thread, while connections belong to the worker's event loop.
"""

import asyncio
import pickle
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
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

_GLANCE = 0.05  # seconds between looks at something that gives no signal
_LARGE_ARRAY = 2**14  # bytes
_OPEN: dict[tuple[str, int], "ClusterCommunicator"] = {}  # by name and rank


class Interrupted(Exception):
    """Another worker has left the fit, or the client no longer wants it."""


class ClusterCommunicator(Communicator):
    """Merges by recursive doubling: in step k, workers whose ranks differ in bit k swap parts.

    Ranks beyond the greatest power of two hand their part to a lower rank, and wait for the whole.

    Parameters
    ----------
    worker : Worker
        This one. All of them have `join` as their handler for "reweigh_join".
    name : str
        The attempt's. Its tasks have the keys "name-rank".
    addresses : sequence of str
        Of all the workers, by rank.

    Attributes
    ----------
    rank : int
    """

    def __init__(self, worker: Worker, name: str, addresses: Sequence[str], rank: int) -> None:
        self.rank, self.size = rank, len(addresses)
        self._merges = self._bytes_sent = 0
        self._by_round: list[tuple[int, int]] = []  # those two, at the end of each
        self._worker, self._name, self._addresses = worker, name, addresses
        self._comms: dict[int, Comm] = {}
        self._errands: set[asyncio.Task] = set()
        self._closed = False
        half = 1 << (self.size.bit_length() - 1)
        self._twin = rank ^ half if rank ^ half < self.size else None
        self._partners = [rank ^ (1 << k) for k in range(half.bit_length() - 1) if rank < half]
        peers = self._partners + ([] if self._twin is None else [self._twin])
        self._inboxes = {peer: SimpleQueue[list | None]() for peer in peers}  # None: it has left

    def open(self) -> None:
        """Connect to the workers that this one talks to, as soon as their tasks have begun."""
        _OPEN[self._name, self.rank] = self
        for peer in self._inboxes:
            if peer < self.rank:
                self._later(self._call, peer)
        for peer in self._inboxes:
            self._receive(peer)

    def close(self) -> None:
        """Hang up. Any worker that still waits for this one is interrupted, and so on."""
        _OPEN.pop((self._name, self.rank), None)
        self._later(self._hang_up)

    def end_round(self) -> None:
        """Note the end of a round. A worker that is alone may have had no other chance to stop."""
        self._check()
        self._by_round.append((self._merges, self._bytes_sent))

    def traffic(self) -> dict[str, float]:
        """Count the merges and the bytes sent: in all, and in a mean round after the first."""
        marks = self._by_round or [(0, 0)]
        merges, sent = np.subtract(marks[-1], marks[0]) / max(1, len(marks) - 1)
        totals = {"merges": self._merges, "bytes": self._bytes_sent}
        return totals | {"merges_per_round": float(merges), "bytes_per_round": float(sent)}

    def _check(self) -> None:
        """Raise if the client has cancelled the task, or has gone."""
        task = self._worker.state.tasks.get(f"{self._name}-{self.rank}")
        is_running = task is not None and task.state in ("executing", "long-running")
        if not is_running or self._worker.status in (Status.closing, Status.closed):
            raise Interrupted

    def allreduce(self, part: T, combine: Callable[[T, T], T]) -> T:
        self._check()
        self._merges += 1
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
        frames = _frames(part)
        self._bytes_sent += sum(map(len, frames))
        # Dask compresses neither form. The first is quicker to wrap, and the second is not copied.
        self._later(self._write, peer, frames if len(frames) == 1 else Serialized({}, frames))

    def _receive(self, peer: int) -> Any:
        while True:
            try:
                message = self._inboxes[peer].get(timeout=_GLANCE)
            except Empty:
                self._check()
                continue
            if message is None:
                raise Interrupted
            return pickle.loads(message[0], buffers=message[1:])

    def _later(self, errand: Callable[..., Coroutine], *arguments: Any) -> None:
        """Start a coroutine on the event loop. They start in the order of these calls."""

        def start() -> None:
            task = asyncio.ensure_future(errand(*arguments))
            self._errands.add(task)
            task.add_done_callback(self._errands.discard)

        self._worker.loop.add_callback(start)

    async def _call(self, peer: int) -> None:
        """Call a worker until its task answers, which may still wait for a thread or for rows."""
        hello = {"op": "reweigh_join", "key": (self._name, peer), "caller": self.rank}
        try:
            comm = await connect(self._addresses[peer], **self._worker.connection_args)
            while not self._closed and not await send_recv(comm, **hello):
                await asyncio.sleep(_GLANCE / 5)
        except OSError:
            self._inboxes[peer].put(None)
        else:
            await self._listen(peer, comm)

    async def _listen(self, peer: int, comm: Comm) -> None:
        """Pass a worker's messages to the fit until either side hangs up."""
        self._comms[peer], inbox = comm, self._inboxes[peer]
        comm.deserialize = False
        inbox.put(_frames("connected"))
        try:
            with suppress(OSError):
                while not self._closed:
                    message = await comm.read()
                    inbox.put(getattr(message, "frames", message))
        finally:
            inbox.put(None)
            await comm.close()

    async def _write(self, peer: int, message: list | Serialized) -> None:
        with suppress(OSError):  # the listener reports it
            await self._comms[peer].write(message)

    async def _hang_up(self) -> None:
        self._closed = True
        for comm in list(self._comms.values()):
            await comm.close()  # which first sends what is waiting


def _frames(part: Any) -> list[bytearray]:
    """Pickle a part, with each large array in a frame that the receiver can use in place.

    They are copies, since the fit may write to its arrays before they have been sent.
    """
    arrays = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes >= _LARGE_ARRAY:
            arrays.append(bytearray(buffer.raw()))
        return not is_large

    # Dask reads the first frame that is not `bytes` with its own header, and so out of alignment.
    return [bytearray(pickle.dumps(part, 5, buffer_callback=stays_inside)), *arrays]


async def join(comm: Comm, key: tuple[str, int], caller: int) -> Any:
    """Handle a worker's call: hand its connection to the team, or say that there is none yet."""
    if (team := _OPEN.get(key)) is None:
        return False
    await comm.write(True)
    await team._listen(caller, comm)
    return Status.dont_reply
