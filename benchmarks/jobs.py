"""The primitives' workloads, which every library gets alike: inputs made on the device, and checks of the outputs."""

import abc
import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .harness import bench, needs, needs_compiler

BINS = 256
BLOCK, SCRAMBLE = 256, 0x9E3779B1

DRAWS = {"uniform": 1, "skewed": 3, "equal": 0}
"""The entropy of a key's bit is 1, 0.54 and 0."""

Step = enum.IntEnum(
    "Step", "FILL FILL_WHOLE FILL_FLAGS FILL_VALUES FIXED_POINT SCAN_ERRORS NEIGHBOURS BIN_SUM CONTENTS ORDER_ERRORS"
)


@dataclass(frozen=True)
class Job:
    """`pairs` is a sort with uint32 values. A scan is an exclusive sum, and a select keeps half by byte flags."""

    operation: str
    dtype: str
    n: int
    entropy: str = "uniform"

    @property
    def work(self) -> bench.Work:
        """The bytes are those of reading the input and writing the output once."""
        size = np.dtype(self.dtype).itemsize
        each = {"reduce": size, "histogram": size, "select": 1.5 * size + 1, "pairs": 2 * size + 8}
        moved = int(self.n * each.get(self.operation, 2 * size))
        return bench.Work(bytes=moved, items=self.n, read_only=self.operation in ("reduce", "histogram"))


TARGETS = {
    "scan": Job("scan", "int32", 2**28),
    "scan.small": Job("scan", "int32", 2**16),
    "reduce": Job("reduce", "float32", 2**28),
    "select": Job("select", "int32", 2**28),
    "histogram": Job("histogram", "float32", 2**28),
    "sort": Job("sort", "uint32", 2**28),
    "sort.pairs": Job("pairs", "uint64", 2**28),
    "sort.small": Job("sort", "uint32", 2**16),
}


@functools.cache
def kernel(dtype: np.dtype) -> Any:
    constants = {"T": dtype, "FLOATING": dtype.kind == "f"} | {step.name: int(step) for step in Step}
    return needs("gpukit.runtime").Kernel.from_file(Path(__file__).with_suffix(".cu"), "survey", constants=constants)


def survey(step: Step, a: Any, b: Any = None, argument: int = 0) -> int:
    a, sums = needs("gpukit.runtime").as_device_array(a), np.zeros(BLOCK, np.uint64)
    kernel(a.dtype)(int(step), a, b, a.size, argument, sums, grid=1024, block=BLOCK)
    return int(sums.sum())


class Arrays:
    """A job's `x`, and as `extra` its flags or values. `out` and `extra_out` are for a library that takes them."""

    def __init__(self, job: Job) -> None:
        needs_compiler()
        runtime, n = needs("gpukit.runtime"), job.n
        runtime.release_scratch()
        if runtime.memory_info()[0] < 2.5 * job.work.bytes:
            raise NotImplementedError(f"needs {2.5 * job.work.bytes / 1e9:.0f} GB of free GPU memory")
        self.job, self.x, self.extra, self.extra_out = job, runtime.empty(n, job.dtype), None, None
        whole = job.operation == "scan" and self.x.dtype.kind == "f"
        survey(Step.FILL_WHOLE if whole else Step.FILL, self.x, argument=DRAWS[job.entropy])
        if job.operation == "select":
            self.extra = runtime.empty(n, bool)
            survey(Step.FILL_FLAGS, self.x, self.extra)
        elif job.operation == "pairs":
            self.extra, self.extra_out = runtime.empty(n, np.uint32), runtime.empty(n, np.uint32)
            survey(Step.FILL_VALUES, self.x, self.extra)
        shape = {"reduce": (1, job.dtype), "histogram": (BINS, np.int64)}.get(job.operation, (n, job.dtype))
        self.out = runtime.empty(*shape)

    def check(self, out: Any, values: Any = None, *, inclusive: bool = False) -> None:
        """`out` is on the device; that of a select has its final length."""
        x, operation, out = self.x, self.job.operation, needs("gpukit.runtime").as_device_array(out)
        if operation == "scan":
            right = out.shape == x.shape and not survey(Step.SCAN_ERRORS, x, out, inclusive)
        elif operation == "reduce":
            total, found = survey(Step.FIXED_POINT, x), out.numpy().item()
            exact = x.dtype.kind != "f"
            right = (total - found) % 256**x.dtype.itemsize == 0 if exact else abs(found * 2**24 / total - 1) < 1e-5
        elif operation == "select":
            right = survey(Step.NEIGHBOURS, x, self.extra) == survey(Step.NEIGHBOURS, out)
        elif operation == "histogram":
            total = sum(int(count) * (i * i * SCRAMBLE + i + 1) for i, count in enumerate(out.numpy().tolist()))
            right = survey(Step.BIN_SUM, x, argument=BINS) == total % 2**64
        else:
            same = survey(Step.CONTENTS, x, self.extra) == survey(Step.CONTENTS, out, values)
            right = same and not survey(Step.ORDER_ERRORS, out, values)
        if not right:
            raise AssertionError(f"wrong result of {self.job}")


Runner = tuple[Callable[[], Any], Callable[[Any], None]]
"""A library's way of doing a job: a call, and a check of what that returned."""


def with_gpukit(job: Job) -> Runner:
    primitives, a = needs("gpukit.primitives"), Arrays(job)
    calls = {
        "scan": lambda: primitives.scan(a.x, exclusive=True, out=a.out),
        "reduce": lambda: primitives.reduce(a.x, out=a.out),
        "select": lambda: primitives.select(a.x, a.extra, out=a.out),
        "histogram": lambda: primitives.histogram(a.x, BINS, (0, 1), out=a.out),
        "sort": lambda: primitives.sort(a.x, out=a.out),
        "pairs": lambda: primitives.sort(a.x, a.extra, out=(a.out, a.extra_out))[0],
    }
    return calls[job.operation], lambda out: a.check(out, a.extra_out)


class Timed(bench.GpuBenchmark):
    """A benchmark of one library on one job. It is abstract, so asv passes it over."""

    @abc.abstractmethod
    def choose(self, *params: Any) -> tuple[Callable[[Job], Runner], Job]: ...

    def prepare(self, *params: Any) -> None:
        library, self.job = self.choose(*params)
        self.call, self.verify = library(self.job)

    def run(self, *params: Any) -> None:
        self.result = None  # so that a library's pool can give the same memory again
        self.result = self.call()

    def check(self, *params: Any) -> None:
        self.verify(self.result)

    def work(self, *params: Any) -> bench.Work:
        return self.job.work
