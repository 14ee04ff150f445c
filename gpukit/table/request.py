"""The arguments of one call to a table, checked, and the arrays for its results."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime import Array, Device, DeviceArray, Operands
from gpukit.runtime.checks import parts
from gpukit.runtime.operands import host_array
from gpukit.table.entries import Entries
from gpukit.table.layout import Layout

MAX_KEYS = 2**30
"""In one call. The kernels number its keys with 32 bits."""

BOOL, INT64, UINT64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.uint64)


class Request:
    """Give the inputs first, and then ask for the outputs. `evicted` is keys, vectors and scores."""

    values: Array | None = None
    scores: Array | None = None
    fetched: Array | None = None
    found: Array | None = None
    evicted: tuple[Array, ...] = ()
    count: Array | None = None

    def __init__(self, layout: Layout, gpu: Device | None, stream: object, keys: object, unique: bool = False) -> None:
        self.operands, self._layout, self.unique = Operands(gpu or "cpu", stream), layout, bool(unique)
        self.keys = self._words(keys, "keys")
        self.n = self.keys.size
        if self.n > MAX_KEYS:
            raise ArgumentError(f"keys has {self.n:,} elements, but a call takes at most {MAX_KEYS:,}")

    def give_values(self, values: object) -> None:
        dtype, shape = self._layout.dtype, (self.n, self._layout.dim)
        if isinstance(values, (list, tuple)):
            values = _listed_vectors(values, dtype) if values else np.empty((0, shape[1]), dtype)
        self.values = self.operands.input(values, "values")
        if (self.values.dtype, self.values.shape) != (dtype, shape):
            raise ArgumentError(
                f"values must be {dtype} of shape {shape}, not {self.values.dtype} of shape {self.values.shape}"
            )

    def give_scores(self, scores: object) -> None:
        self.scores = self._words(scores, "scores")
        if self.scores.size != self.n:
            raise ArgumentError(f"scores has {self.scores.size:,} elements, but keys has {self.n:,}")
        if isinstance(self.scores, np.ndarray) and (self.scores < 0).any():
            raise ArgumentError(f"scores are unsigned, but scores[{self.scores.argmin()}] is {self.scores.min()}")

    def ask_vectors(self, out: object, name: str) -> None:
        self.fetched = self.operands.output(out, name, (self.n, self._layout.dim), self._layout.dtype)

    def ask_found(self, out: object, name: str) -> None:
        self.found = self.operands.output(out, name, (self.n,), BOOL)

    def ask_evicted(self, out: object, name: str) -> None:
        """Check an `out` that is None, an earlier result or three arrays, which may have more rows than keys."""
        if isinstance(out, Entries):
            out = out.keys, out.values, out.scores
        given = parts(out, name, "evicted keys", "their values", "their scores")
        kinds = ((), self.keys.dtype), ((self._layout.dim,), self._layout.dtype), ((), UINT64)
        arrays = []
        for i, (buffer, (tail, dtype)) in enumerate(zip(given, kinds, strict=True)):
            rows, array = self.n, self.operands.given(buffer, f"{name}[{i}]")
            if array is not None:
                rows = max((rows, *array.shape[:1]))
                if not tail and array.dtype in (INT64, UINT64):  # the bits are the same
                    dtype = array.dtype
            arrays.append(self.operands.output(buffer, f"{name}[{i}]", (rows, *tail), dtype))
        if len({isinstance(array, DeviceArray) for array in arrays}) > 1:
            raise ArgumentError(f"the arrays of {name} must be all on the GPU or all on the host")
        self.evicted = tuple(arrays)
        self.ask_count(None, "count")

    def ask_count(self, out: object, name: str) -> None:
        self.count = self.operands.output(out, name, (), INT64)

    def evicted_entries(self, out: object, name: str) -> Entries:
        """Return what `ask_evicted` asked for, once the call is over."""
        whole = Entries(*map(self.operands.result, (f"{name}[0]", f"{name}[1]", f"{name}[2]", "count")))
        if isinstance(self.evicted[0], DeviceArray):
            return whole
        rows = whole.trimmed()
        return Entries(rows.keys.copy(), rows.values.copy(), rows.scores.copy(), rows.count) if out is None else rows

    def _words(self, value: object, name: str) -> Array:
        array = self.operands.input(
            _listed_words(value, name) if isinstance(value, (list, tuple, range)) else value, name
        )
        if array.dtype not in (INT64, UINT64):
            raise ArgumentError(f"{name} must hold int64 or uint64, not {array.dtype}")
        if array.ndim != 1:
            raise ArgumentError(f"{name} must have one dimension, not the shape {array.shape}")
        return array


def _listed_words(items: Any, name: str) -> NDArray[Any]:
    """Convert a list of integers, in which NumPy would round a mixture of small and large ones to floats."""
    if len(items) > MAX_KEYS:
        raise ArgumentError(f"{name} has {len(items):,} elements, but a call takes at most {MAX_KEYS:,}")
    try:
        numbers = [operator.index(item) for item in items]
    except TypeError as error:
        raise ArgumentError(f"{name} must be a list of integers: {error}") from None
    least, most = min(numbers, default=0), max(numbers, default=0)
    if most >= 2**64 or least < (0 if most >= 2**63 else -(2**63)):
        raise ArgumentError(f"{name} runs from {least} to {most}, which neither int64 nor uint64 can hold")
    return np.array(numbers, UINT64 if most >= 2**63 else INT64)


def _listed_vectors(rows: object, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert lists of numbers. Floats may be rounded, but no number may be changed beyond that."""
    listed = host_array(rows, "values")
    if listed.dtype.kind not in "biuf":
        raise ArgumentError(f"values must hold numbers, not {listed.dtype}")
    with np.errstate(all="ignore"):
        vectors = listed.astype(dtype)
    changed = vectors != listed if dtype.kind == "i" else np.isfinite(vectors) != np.isfinite(listed)
    if changed.any():
        raise ArgumentError(f"values has {listed[changed][0]}, which {dtype} cannot hold")
    return vectors
