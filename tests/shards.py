"""Shards that are threads, and meet at a barrier."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from threading import Barrier, BrokenBarrierError

from reweigh.runtime.collective import Communicator


class Threads(Communicator):
    def __init__(self, rank, barrier, parts, last_allreduce):
        self.size, self.rank, self.barrier, self.parts = len(parts), rank, barrier, parts
        self.n_allreduces, self.n_bytes, self.last_allreduce = 0, 0, last_allreduce

    def allreduce(self, part, combine):
        if self.n_allreduces == self.last_allreduce:
            raise ConnectionError
        self.parts[self.rank] = sent = pickle.dumps(part)
        self.n_allreduces, self.n_bytes = self.n_allreduces + 1, self.n_bytes + len(sent)
        self.barrier.wait(60)
        parts = list(self.parts)
        self.barrier.wait(60)
        return reduce(combine, map(pickle.loads, parts))


def together(job, n_shards, last_allreduce=None):
    barrier, parts = Barrier(n_shards), [None] * n_shards
    comms = [Threads(rank, barrier, parts, last_allreduce) for rank in range(n_shards)]

    def run(comm):
        try:
            return job(comm)
        except BrokenBarrierError:
            return None  # another shard has the cause
        except Exception as error:
            if not isinstance(error, ConnectionError):
                barrier.abort()
            raise

    with ThreadPoolExecutor(n_shards) as pool:
        return list(pool.map(run, comms)), comms[0]
