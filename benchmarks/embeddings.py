"""The hash table's workloads: a table at a given load, batches made on the device, and checks of what a call did."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .harness import bench, needs, needs_compiler

BLOCK = 256
CAPACITIES = {8: 2**27, 64: 2**26}

OVERFILL = 1.75
"""So many keys for each slot fill the table of any commit, and leave most of its guests in it."""

MAX_BATCHES = 128
"""For a job with few keys, the table is filled in larger calls, so many to its capacity."""


@dataclass(frozen=True)
class Job:
    """`operation` is find, peek (find without touching), insert, evict or accumulate, on float32 under LRU.

    Keys are `unique`, which the table is told; `distinct`, which it is not; or drawn by `zipf`'s law, with exponent 1.
    """

    operation: str
    dim: int = 8
    load: float = 1.0
    keys: str = "unique"
    on_host: bool = False
    capacity: int | None = None
    n: int = 2**20

    @property
    def work(self) -> bench.Work:
        """The bytes are those of reading and writing each vector that moves."""
        return bench.Work(
            bytes=self.n * 4 * self.dim * {"evict": 4, "accumulate": 3}.get(self.operation, 2), items=self.n
        )


@functools.cache
def kernel() -> Any:
    return needs("gpukit.runtime").Kernel.from_file(Path(__file__).with_suffix(".cu"), "embeddings")


class Workload:
    """`find` and `accumulate` hit every key. The keys of `insert` and `evict` are all new to the table."""

    def __init__(self, job: Job) -> None:
        needs_compiler()
        module, runtime = needs("gpukit.table"), needs("gpukit.runtime")
        self.job, self.capacity, n = job, job.capacity or CAPACITIES[job.dim], job.n
        runtime.release_scratch()
        if runtime.memory_info()[0] < (wanted := self.capacity * (22 + 5 * job.dim) + 8 * job.work.bytes):
            raise NotImplementedError(f"needs {wanted / 1e9:.0f} GB of free GPU memory")
        budget = needs("gpukit.table.layout").Layout(self.capacity, job.dim, np.dtype("f4")).index_bytes
        self.table = module.HashTable(self.capacity, job.dim, device_budget=budget if job.on_host else None)

        # An insertion starts by erasing the last batch, so there is one more.
        self.make_arrays(batch := max(n, self.capacity // MAX_BATCHES))
        self.first, fill = 0, job.load if job.load < 1 else OVERFILL
        for _ in range(max(round(fill * self.capacity / batch), 1) + (job.operation == "insert")):
            self.draw(self.first + batch)
            self.table.insert_or_assign(self.keys, self.values, unique=True)
        if abs(len(self.table) - job.load * self.capacity) > (batch + self.capacity / 1000 if job.load < 1 else 0):
            raise AssertionError(f"{len(self.table):,} entries are not the load of {job}")
        if batch > n:
            self.make_arrays(n)
            self.draw(self.first + batch - n)
        self.erasable = job.operation == "insert" and job.load < 1
        if job.keys == "zipf":
            weights = 1 / np.arange(1, n + 1)
            self.numbers = runtime.to_device(np.random.default_rng(0).choice(n, n, p=weights / weights.sum()))
            self.draw(self.first)

    def make_arrays(self, n: int) -> None:
        runtime, dim = needs("gpukit.runtime"), self.job.dim
        self.keys, self.values, self.found = runtime.empty(n, "u8"), runtime.empty((n, dim)), runtime.empty(n, bool)
        self.fetched, self.numbers = runtime.empty((n, dim)), runtime.to_device(np.arange(n))
        self.room = runtime.empty(n, "u8"), runtime.empty((n, dim)), runtime.empty(n, "u8")
        self.ones = runtime.to_device(np.ones((n, dim), "f4")) if self.job.operation == "accumulate" else None

    def draw(self, first: int) -> None:
        self.first = first
        self.launch(self.keys, self.values, self.numbers, None)

    def launch(self, keys: Any, vectors: Any, numbers: Any, wrong: Any) -> None:
        grid = -(-vectors.size // BLOCK)
        kernel()(keys, vectors, keys.size, self.job.dim, self.first, numbers, wrong, grid=grid, block=BLOCK)

    def reset(self) -> None:
        if self.job.operation == "accumulate":
            self.table.assign(self.keys, self.values, out=self.found)
        elif self.job.operation in ("insert", "evict"):
            if self.erasable:
                self.table.erase(self.keys, out=self.found)
            self.draw(self.first + self.job.n)

    def run(self) -> None:
        table, operation, unique = self.table, self.job.operation, self.job.keys == "unique"
        if operation in ("find", "peek"):
            table.find(self.keys, touch=operation == "find", out=(self.fetched, self.found))
        elif operation == "insert":
            table.insert_or_assign(self.keys, self.values, unique=unique)
        elif operation == "evict":
            self.evicted = table.insert_and_evict(self.keys, self.values, unique=unique, out=self.room)
        else:
            table.accumulate(self.keys, self.ones, unique=unique, out=self.found)

    def check(self) -> None:
        operation, numbers = self.job.operation, self.numbers.numpy()
        if operation not in ("find", "peek"):
            self.table.find(self.keys, touch=False, out=(self.fetched, self.found))
        right = self.found.numpy().all()
        if operation == "accumulate":
            right &= (self.fetched.numpy() - self.values.numpy() == np.bincount(numbers)[numbers, None]).all()
        else:
            right &= self.belong(self.keys, self.fetched)
        if operation == "evict":
            gone = self.evicted.trimmed()
            right &= gone.count == np.count_nonzero(np.bincount(numbers)) and np.diff(np.sort(gone.keys.numpy())).all()
            right &= self.belong(gone.keys, gone.values) and not self.table.contains(gone.keys).numpy().any()
        if not right:
            raise AssertionError(f"wrong result of {self.job}")

    def belong(self, keys: Any, vectors: Any) -> bool:
        wrong = np.zeros(1, np.uint64)
        self.launch(keys, vectors, None, wrong)
        return not wrong[0]


class Oversize(Workload):
    """A call with more keys than the table holds. Afterwards the table is full, and of that call's keys alone."""

    def check(self) -> None:
        self.table.find(self.keys, touch=False, out=(self.fetched, self.found))
        found = self.found.numpy()
        if found.sum() != self.capacity or (self.fetched.numpy() != self.values.numpy())[found].any():
            raise AssertionError(f"wrong result of {self.job}")
