"""The hash table, on 2^20 keys a call. It holds 2^27 at dim 8, and 2^26 at dim 64."""

import abc
from typing import Any

import numpy as np

from .embeddings import Job, Oversize, Workload
from .harness import WallClock, bench, needs, only_series
from .training import DIM, LR, ROWS, Step, Trainer


class _Timed(bench.GpuBenchmark):
    @abc.abstractmethod
    def choose(self, *params: Any) -> Job: ...

    def prepare(self, *params: Any) -> None:
        self.workload = Workload(self.choose(*params))

    def reset(self, *params: Any) -> None:
        self.workload.reset()

    def run(self, *params: Any) -> None:
        self.workload.run()

    def check(self, *params: Any) -> None:
        self.workload.check()

    def work(self, *params: Any) -> bench.Work:
        return self.workload.job.work


class Find(_Timed):
    """In a full table. Every key is found, and has its score written."""

    params, param_names = [[8, 64]], ["dim"]

    def choose(self, dim: int) -> Job:
        return Job("find", dim)


class Insert(_Timed):
    """insert_or_assign of new keys, into a table that is half full."""

    def choose(self) -> Job:
        return Job("insert", load=0.5)


class Evict(_Timed):
    """insert_and_evict of new keys, into a full table."""

    params, param_names = [[8, 64]], ["dim"]

    def choose(self, dim: int) -> Job:
        return Job("evict", dim)


@only_series("ps_per_item", "control", "marks")
class _Brief(_Timed):
    one_process, repeat = True, (5, 30, 0.1)


class Load(_Brief):
    """At dim 8."""

    params, param_names = [["find", "insert"], [0.5, 0.75, 1.0]], ["operation", "load"]

    def choose(self, operation: str, load: float) -> Job:
        return Job(operation, load=load)


class Keys(_Brief):
    """As Find, Insert and Evict at dim 8, with more and more keys in a call."""

    params, param_names = [["find", "insert", "evict"], [2**12, 2**15, 2**18, 2**20, 2**22]], ["operation", "n"]

    def choose(self, operation: str, n: int) -> Job:
        return Job(operation, load=0.5 if operation == "insert" else 1.0, n=n)


class Peek(_Brief):
    """As Find, with `touch=False`. Like HierarchicalKV's find, it writes no score."""

    params, param_names = [[8, 64]], ["dim"]

    def choose(self, dim: int) -> Job:
        return Job("peek", dim)


class Repeats(_Brief):
    """Without `unique=True`, in a full table at dim 8. Of the Zipf keys, the commonest is 7% of a call."""

    params, param_names = [["find", "evict", "accumulate"], ["distinct", "zipf"]], ["operation", "keys"]

    def choose(self, operation: str, keys: str) -> Job:
        return Job(operation, keys=keys)


class Filling(_Brief):
    """At dim 8, in a table that is 98% full. Many of the newest keys, which `find` gets, are guests."""

    params, param_names = [["find", "insert"]], ["operation"]

    def choose(self, operation: str) -> Job:
        if not hasattr(needs("gpukit.table.layout").Layout, "slots"):
            raise NotImplementedError("the table evicts before it is full")
        return Job(operation, load=0.98)


class Oversized(_Brief):
    """insert_or_assign of 2^20 new keys into a full table of 4,096."""

    def prepare(self) -> None:
        self.workload = Oversize(self.choose())

    def choose(self) -> Job:
        return Job("insert", capacity=4096)


class HostTier(_Brief):
    """A full table of 2^22 slots at dim 64, with every vector in pinned host memory."""

    params, param_names = [["find", "evict"]], ["operation"]

    def choose(self, operation: str) -> Job:
        return Job(operation, 64, on_host=True, capacity=2**22)


class Train(Step):
    """Forward, backward and update of gpukit's EmbeddingBag. Every id is in the table from the second step on."""

    def trainer(self, torch: Any, optimizer: str) -> Trainer:
        layer = needs("gpukit.table.torch").EmbeddingBag(ROWS, DIM, "sum", optimizer, LR, initializer=0.0)
        return layer, lambda ids, offsets: layer(ids, offsets).sum().backward()


class Cpu(WallClock):
    """The NumPy path, on the wall clock: 2^14 new keys into a full table of 2^16 slots at dim 8."""

    repeat = (5, 10, 1.0)
    table = None

    def setup(self) -> None:
        if self.table is None:  # asv calls this before every sample
            self.table, self.values = needs("gpukit.table").HashTable(2**16, 8, device="cpu"), np.ones((2**14, 8), "f4")
            self.keys = np.arange(2**14)
            counts = [self.time_call() for _ in range(8)]
            np.testing.assert_equal((sum(counts), len(self.table)), (2**16, 2**16))

    def time_call(self) -> int:
        self.keys += self.keys.size
        return self.table.insert_and_evict(self.keys, self.values).count
