"""The primitives' workloads on tensors, which every library gets alike. Inputs are made and checked by NumPy."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .harness import bench, needs, needs_compiler
from .jobs import Runner

CHECKED = 64
"""So many rows or columns of a result are checked, spread evenly from the first to the last."""


@dataclass(frozen=True)
class Job:
    """A scan is an inclusive sum, a sort gives indices too, and `unique` gives the inverse of `k` distinct keys."""

    operation: str
    dtype: str
    shape: tuple[int, ...]
    axis: int = -1
    k: int = 0

    @property
    def work(self) -> bench.Work:
        """The bytes are those of reading the input and writing the output once."""
        n, size = math.prod(self.shape), 2 if self.dtype == "bfloat16" else np.dtype(self.dtype).itemsize
        kept = n // self.shape[-1] * self.k * (size + 8)
        written = {"scan": n * size, "sort": n * (size + 8), "topk": kept, "unique": 8 * n + self.k * size}
        return bench.Work(bytes=n * size + written[self.operation], items=n, read_only=self.operation == "topk")

    @property
    def _distinct(self) -> int:
        return self.k if self.operation == "unique" else 0

    def on_device(self) -> Any:
        needs_compiler()
        runtime = needs("gpukit.runtime")
        if not hasattr(needs("gpukit.primitives"), "topk"):
            raise NotImplementedError("this commit has no primitives for tensors")
        if runtime.memory_info()[0] < 6 * self.work.bytes:
            raise NotImplementedError(f"needs {6 * self.work.bytes / 1e9:.0f} GB of free GPU memory")
        return runtime.to_device(_input(self.dtype, self.shape, self._distinct))

    def results(self) -> tuple[Any, ...]:
        shape = (*self.shape[:-1], self.k) if self.operation == "topk" else self.shape
        dtypes = [self.dtype] if self.operation == "scan" else [self.dtype, "int64"]
        return tuple(needs("gpukit.runtime").empty(shape, dtype) for dtype in dtypes)

    def check(self, results: Sequence[Any]) -> None:
        x = _input(self.dtype, self.shape, self._distinct)
        found = [needs("gpukit.runtime").as_device_array(result).numpy() for result in results]
        if self.operation == "unique":
            right = (found[0][1:] > found[0][:-1]).all() and found[0].size == self.k and (found[0][found[1]] == x).all()
        elif self.operation == "scan":
            right = np.allclose(self._some(found[0]), self._some(x).cumsum(1, np.float64), rtol=0, atol=0.05)
        else:
            x, values, indices = self._some(x).astype("f4", copy=False), *map(self._some, found)
            right = (np.take_along_axis(x, indices, 1) == values).all() and np.diff(np.sort(indices)).all()
            if self.operation == "sort":
                right = right and (indices == np.argsort(x, kind="stable")).all()
            else:  # libraries break ties differently
                right = right and (np.diff(values.astype("f4")) <= 0).all()
                right = right and ((x > values[:, -1:].astype("f4")).sum(1) == (values > values[:, -1:]).sum(1)).all()
        if not right:
            raise AssertionError(f"wrong result of {self}")

    def _some(self, array: np.ndarray) -> np.ndarray:
        if array.ndim == 1:
            return array[None]
        rows = np.moveaxis(array, self.axis, -1)
        return rows[np.linspace(0, len(rows) - 1, CHECKED, dtype=int)]


@functools.cache
def _input(dtype: str, shape: tuple[int, ...], distinct: int) -> np.ndarray:
    """Floats are normal. Integers are drawn from all their bits, and each of the distinct ones occurs."""
    rng = np.random.default_rng(0)
    if not distinct:
        normal = rng.standard_normal(shape, np.float32)
        return normal.astype(needs("ml_dtypes").bfloat16) if dtype == "bfloat16" else normal
    picks = rng.integers(0, distinct, shape)
    picks[rng.choice(picks.size, distinct, replace=False)] = np.arange(distinct)
    return rng.integers(0, 2**64, distinct, np.uint64).view(dtype)[picks]


TARGETS = {
    "scan.rows": Job("scan", "float32", (65_536, 1024)),
    "scan.columns": Job("scan", "float32", (65_536, 1024), axis=0),
    "sort.rows": Job("sort", "float32", (65_536, 1024)),
    "sort.logits": Job("sort", "bfloat16", (256, 131_072)),
    "topk": Job("topk", "float32", (2**28,), k=1024),
    "topk.logits": Job("topk", "bfloat16", (256, 131_072), k=50),
    "topk.experts": Job("topk", "bfloat16", (65_536, 256), k=8),
    "unique": Job("unique", "int64", (2**26,), k=2**22),
}


def with_gpukit(job: Job) -> Runner:
    primitives, x, out = needs("gpukit.primitives"), job.on_device(), job.results()
    calls = {
        "scan": lambda: [primitives.scan(x, axis=job.axis, out=out[0])],
        "sort": lambda: primitives.sort(x, return_indices=True, out=out),
        "topk": lambda: primitives.topk(x, job.k, out=out),
        "unique": lambda: primitives.unique(x, return_inverse=True, out=out),
    }
    return calls[job.operation], job.check
