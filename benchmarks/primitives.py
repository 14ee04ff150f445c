"""The primitives on the short set of jobs that every commit gets. grid.py has the rest."""

from dataclasses import replace

import numpy as np

from . import tensors
from .harness import WallClock, needs
from .jobs import TARGETS, Timed, with_gpukit


class Scan(Timed):
    """An exclusive sum of int32."""

    params, param_names = [[TARGETS["scan.small"].n, TARGETS["scan"].n]], ["n"]

    def choose(self, n: int) -> tuple:
        return with_gpukit, replace(TARGETS["scan"], n=n)


class Reduce(Timed):
    """The sum of 2^28 float32."""

    def choose(self) -> tuple:
        return with_gpukit, TARGETS["reduce"]


class Select(Timed):
    """2^28 int32, with half of their byte flags set."""

    def choose(self) -> tuple:
        return with_gpukit, TARGETS["select"]


class Histogram(Timed):
    """2^28 float32 in 256 even bins."""

    def choose(self) -> tuple:
        return with_gpukit, TARGETS["histogram"]


class Sort(Timed):
    """Uniformly random uint32 keys."""

    params, param_names = [[TARGETS["sort.small"].n, TARGETS["sort"].n]], ["n"]

    def choose(self, n: int) -> tuple:
        return with_gpukit, replace(TARGETS["sort"], n=n)


class SortPairs(Timed):
    """2^28 uint64 keys with uint32 values. Uniform keys take the shortcut, and skewed ones all eight passes."""

    params, param_names = [["uniform", "skewed"]], ["entropy"]

    def choose(self, entropy: str) -> tuple:
        return with_gpukit, replace(TARGETS["sort.pairs"], entropy=entropy)


class Tensors(Timed):
    """Scans and sorts along an axis, top-k and unique."""

    params, param_names = [list(tensors.TARGETS)], ["job"]
    one_process, timeout = True, 900.0

    def choose(self, name: str) -> tuple:
        return tensors.with_gpukit, tensors.TARGETS[name]


class Cpu(WallClock):
    """The NumPy path on 2^20 uint32, on the wall clock."""

    params, param_names = [["scan", "sort"]], ["operation"]
    repeat = (5, 10, 1.0)
    x = None

    def setup(self, operation: str) -> None:
        if self.x is not None:  # asv calls this before every sample
            return
        self.call = getattr(needs("gpukit.primitives"), operation)
        self.x = np.random.default_rng(0).integers(0, 2**32, 2**20, np.uint32)
        expected = np.sort(self.x) if operation == "sort" else np.cumsum(self.x, dtype=np.uint32)
        np.testing.assert_array_equal(self.time_call(operation), expected)

    def time_call(self, operation: str) -> np.ndarray:
        return self.call(self.x, device="cpu", **({"dtype": np.uint32} if operation == "scan" else {}))
