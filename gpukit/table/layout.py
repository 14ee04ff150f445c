"""A table's shape, and the home bucket of each key. kernels/bucket.cuh has the same sums for the GPU."""

import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime import ceil_div
from gpukit.runtime.checks import integer
from gpukit.runtime.dtypes import as_dtype

SLOTS = 128
"""The most in a bucket. With fewer, more keys would find their home buckets full; more would slow a lookup."""

HEADER_BYTES, FILTER_BYTES, SLOT_BYTES, COUNTER_BYTES = 2 * SLOTS, 16, 16, 24
MAX_CAPACITY, MAX_DIM = 2**35, 4096
DTYPES = ("float32", "float16", "bfloat16", "int8")

Words = NDArray[np.uint64]


def hashes(keys: Words) -> Words:
    """Apply SplitMix64's output function, which maps no two keys to one hash."""
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ keys >> np.uint64(31)


def digests(keys: Words) -> NDArray[np.int64]:
    """Return each key's one-byte digest, from 0 to 254."""
    return (hashes(keys) & np.uint64(0xFFFF)).astype(np.int64) * 255 >> 16


@dataclass(frozen=True)
class Layout:
    """A table's shape: its slots, shared evenly among the fewest buckets, within a `budget` on the GPU."""

    capacity: int
    dim: int
    dtype: np.dtype[Any]
    budget: int | None = None

    @classmethod
    def checked(cls, capacity: object, dim: object, dtype: DTypeLike, budget: object) -> Self:
        try:
            element = as_dtype(dtype, "dtype")
        except ArgumentError:
            element = None
        if element is None or element.name not in DTYPES or not element.isnative:
            raise ArgumentError(f"dtype must be {', '.join(DTYPES[:-1])} or {DTYPES[-1]}, not {dtype!r}")
        layout = cls(
            integer(capacity, "capacity", 1, MAX_CAPACITY),
            integer(dim, "dim", 1, MAX_DIM),
            element,
            None if budget is None else integer(budget, "device_budget", 0, 2**63),
        )
        if layout.budget is not None and layout.budget < layout.index_bytes:
            raise ArgumentError(
                f"device_budget is {layout.budget:,} bytes, but the keys and scores of {layout.capacity:,} entries "
                f"stay on the GPU and take {layout.index_bytes:,}"
            )
        return layout

    @functools.cached_property
    def slots(self) -> int:
        """The capacity and a 24th to spare, so that a key whose home is full soon finds a vacancy.

        A header's worth is left out, to pay for a bucket that the spare slots may add.
        """
        return self.capacity + max(self.capacity // 24 - HEADER_BYTES // SLOT_BYTES, 0)

    @functools.cached_property
    def buckets(self) -> int:
        return ceil_div(self.slots, SLOTS)

    @property
    def sizes(self) -> tuple[int, int]:
        """The slots of a bucket, and how many of the first buckets have one more."""
        return divmod(self.slots, self.buckets)

    def bucket_of(self, keys: Words) -> NDArray[np.int64]:
        return ((hashes(keys) >> np.uint64(28)) * np.uint64(self.buckets) >> np.uint64(36)).astype(np.int64)

    def size_of(self, buckets: NDArray[np.int64]) -> NDArray[np.int64]:
        size, larger = self.sizes
        return np.where(buckets < larger, size + 1, size)

    @functools.cached_property
    def vector_bytes(self) -> int:
        return self.dim * self.dtype.itemsize

    @property
    def filter_bytes(self) -> int:
        """The size of the buckets' filters of guests. A lone bucket has no guests."""
        return self.buckets * FILTER_BYTES if self.buckets > 1 else 0

    @property
    def index_bytes(self) -> int:
        return self.buckets * HEADER_BYTES + self.filter_bytes + COUNTER_BYTES + self.slots * SLOT_BYTES

    @property
    def device_rows(self) -> int:
        """How many of the vectors are on the GPU."""
        if self.budget is None:
            return self.slots
        return min((self.budget - self.index_bytes) // self.vector_bytes, self.slots)

    @property
    def device_bytes(self) -> int:
        return self.index_bytes + self.device_rows * self.vector_bytes

    @property
    def pinned_bytes(self) -> int:
        return (self.slots - self.device_rows) * self.vector_bytes
