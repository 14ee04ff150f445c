"""The table on the GPU: its memory, and the launches of each operation.

An insertion is `deduplicate`, which finds the repeated keys; `lookup`, which updates those that are present; a sort of
the others by bucket; `place`, which gives them slots; and `move`, which swaps the vectors. In a table with many
buckets for the call's keys, `bucket_index` replaces `lookup`, and `place` searches after the sort; and for few
keys, `sort_batch` is then all that comes before `place`.
"""

import functools
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from gpukit import runtime
from gpukit.primitives import cuda_scan, cuda_sort, operators
from gpukit.primitives.cuda_radix import Rows
from gpukit.primitives.order import Order
from gpukit.runtime import Call, ContextGuard, Device, DeviceArray, ceil_div
from gpukit.runtime.driver import WARP
from gpukit.runtime.memory import Allocation
from gpukit.runtime.pinned import PinnedAllocation
from gpukit.runtime.replay import Recordings
from gpukit.runtime.stream import CallOrder
from gpukit.table import plans, tuning
from gpukit.table.entries import Entries
from gpukit.table.layout import HEADER_BYTES, SLOT_BYTES, Layout
from gpukit.table.plans import DELTAS, ENTRIES, KEY_BATCH, OUTPUTS, PLAN, SWEEP, TABLE
from gpukit.table.request import UINT64, Request
from gpukit.table.scoring import HIGHEST, Clock, Scoring

ALL_ONES, BOOL, UINT32 = 0xFF, np.dtype(bool), np.dtype(np.uint32)
COUNTING = operators.reduction_for("add", None, BOOL, UINT32, on_cpu=False)
_STAMP, _STAMP_OFFSET = struct.Struct("=Q"), KEY_BATCH.dtype.fields["host_stamp"][1]


class _Batch(NamedTuple):
    """The struct `KeyBatch`, and the addresses in it that launches need besides."""

    packed: bytes
    keys: int
    vectors: int


class Store:
    """Has the methods of reference.Store, and gives the same results.

    A graph's replays must advance the clock without the host. So once a call is captured, the clock moves to
    `device_clock`, and each call that ticks starts with a launch that does so there.
    """

    def __init__(self, layout: Layout, gpu: Device, clock: Clock, recordings: Recordings) -> None:
        self.layout, self._gpu, self._clock, self._recordings = layout, gpu, clock, recordings
        self.device_clock: DeviceArray | None = None
        with ContextGuard(gpu):
            self._headers = Allocation(layout.buckets * HEADER_BYTES)
            self._slots = Allocation(layout.capacity * SLOT_BYTES)
            self._device_vectors = Allocation(layout.device_rows * layout.vector_bytes)
            self._host_vectors = PinnedAllocation(layout.pinned_bytes) if layout.pinned_bytes else None
            self._order = CallOrder()
        memory = self._headers, self._slots, self._device_vectors, self._host_vectors
        sizes = layout.device_rows, layout.capacity, layout.buckets, *layout.sizes, layout.vector_bytes
        self._table = TABLE.pack(*(part.pointer if part else 0 for part in memory), *sizes)
        self.clear()

    def find(self, request: Request, scoring: Scoring) -> None:
        with request.operands.call(self._order) as call:
            self._lookup(call, request, self._batch(call, request, scoring, writes=False))

    def assign(self, request: Request, scoring: Scoring) -> None:
        with request.operands.call(self._order) as call:
            self._lookup(call, request, self._batch(call, request, scoring, writes=True))

    def erase(self, request: Request, scoring: Scoring) -> None:
        with request.operands.call(self._order) as call:
            batch, rows = self._batch(call, request, scoring, writes=False), call.reserve(8 * request.n)
            self._lookup(call, request, batch, rows=rows)
            plans.each(call.gpu, "erase", request.n)(call, (self._table, batch.keys, rows, request.n))

    def accumulate(self, request: Request, scoring: Scoring) -> None:
        assert request.values is not None
        n, dim = request.n, self.layout.dim
        with request.operands.call(self._order) as call:
            values = call.input(request.values).pointer
            rows, indices = call.reserve(8 * n), call.reserve(4 * n * (not request.unique))
            self._lookup(call, request, self._batch(call, request, scoring, writes=False), rows=rows, indices=indices)
            if indices:
                rows, indices = _sorted(call, n, UINT64, rows, indices, self.layout.capacity)
            deltas = DELTAS.pack(values, rows, indices, n, dim)
            segments = ceil_div(n, tuning.SEGMENT) if indices else 0
            parts = call.reserve(4 * segments * dim)
            for positions, first in (segments, True), (n, False):
                plans.accumulate(call.gpu, self.layout.dtype, positions, dim)(call, (self._table, deltas, parts, first))

    def insert(self, request: Request, scoring: Scoring) -> None:
        n, gpu = request.n, self._gpu
        with request.operands.call(self._order) as call:
            evicted = [call.output(array).pointer for array in request.evicted] or [0, 0, 0, 0]
            # Only `lookup` answers for every occurrence of a key, and counts them.
            searches = n <= tuning.SPARSE * self.layout.buckets and request.found is None
            searches &= request.unique or not scoring.counts
            small = searches and n <= tuning.SMALL_BATCH
            batch = self._batch(call, request, scoring, writes=True, deduplicate=not small)
            buckets, indices, rows, entries, evicts, offsets = call.reserve_each(4 * n, 4 * n, 8 * n, 16 * n, n, 4 * n)
            if small:
                plans.sort_batch(gpu)(call, (self._table, batch.keys, n, buckets, indices))
            else:
                if searches:
                    plans.each(gpu, "bucket_index", n)(call, (self._table, batch.packed, buckets, indices))
                else:
                    self._lookup(call, request, batch, buckets=buckets, indices=indices)
                buckets, indices = _sorted(call, n, UINT32, buckets, indices, self.layout.buckets)
            plan = PLAN.pack(buckets, indices, rows, entries, evicts)

            # Between `place` and `move`, keys have the wrong vectors. So all that can fail is done before either.
            piece = math.gcd(16, self.layout.vector_bytes, batch.vectors, evicted[1])
            place, move = plans.place(gpu, n, piece, searches), plans.each(gpu, "move", n, piece)
            if request.evicted:
                scan, _, state_bytes = cuda_scan.plan_scan(gpu, BOOL, n, 0, COUNTING, True)
                state = call.tile_state(state_bytes)
                call.clear(evicted[3], 0 if n else 8)
            place(call, (self._table, batch.packed, plan))
            if request.evicted:
                scan(call, (evicts, offsets, n, 0, state))
            move(call, (self._table, batch.packed, plan, offsets, ENTRIES.pack(*evicted[:3]), evicted[3]))

    def count(self, low: int, high: int, erase: bool = False) -> int:
        return int(self._counts(range(self.layout.buckets), low, high, erase).sum(dtype=np.int64))

    def entries(self, buckets: range, low: int, key_dtype: np.dtype[Any]) -> Entries:
        counts = self._counts(buckets, low, HIGHEST).astype(np.int64)
        n, layout = int(counts.sum()), self.layout
        with self._own_call() as call:
            out = runtime.empty(n, key_dtype), runtime.empty((n, layout.dim), layout.dtype), runtime.empty(n, np.uint64)
            packed = ENTRIES.pack(*(call.output(array).pointer for array in out))
            self._sweep(call, buckets, low, HIGHEST, False, None, call.input(np.cumsum(counts) - counts), packed)
        return Entries(*out, n)

    def clear(self) -> None:
        with self._own_call() as call:
            call.clear(self._headers.pointer, self._headers.nbytes, ALL_ONES)

    def sync_clock(self, *, write: bool = False) -> None:
        """Bring the host's clock up to date with the device's, or else `write` it there."""
        if self.device_clock:
            state = np.array([0, self._clock.ticks, self._clock.epoch], UINT64)
            with self._own_call() as call:
                if write:
                    call.copy(self.device_clock.pointer, call.input(state).pointer, state.nbytes)
                else:
                    call.copy(call.output(state).pointer, self.device_clock.pointer, state.nbytes)
            self._clock.ticks = int(state[1])

    def _own_call(self) -> Call:
        return Call(None, (), self._gpu, self._order)

    def _batch(
        self, call: Call, request: Request, scoring: Scoring, *, writes: bool, deduplicate: bool = True
    ) -> _Batch:
        """Start a call. One that `writes` brings its vectors and scores, and must know each key's last occurrence."""
        n, keys = request.n, call.input(request.keys).pointer
        vectors = call.input(request.values).pointer if writes and request.values is not None else 0
        scores = call.input(request.scores).pointer if writes and request.scores is not None else 0
        last_indices = set_slots = repeats = stamp = 0
        if writes and deduplicate and not request.unique:
            slots = 1 << (2 * n - 1).bit_length()
            last_indices, set_slots = call.reserve_each(4 * slots, 4 * n)
            call.clear(last_indices, 4 * slots, ALL_ONES)
            plans.each(call.gpu, "deduplicate", n)(call, (keys, n, last_indices, slots - 1, set_slots))
            repeats = call.reserve(4 * n, zeroed=True) if scoring.counts else 0
        if call.capturing and not self.device_clock:
            self.device_clock = runtime.to_device([0, self._clock.ticks - scoring.ticks, self._clock.epoch], UINT64)
            self._recordings.clear()
        if self.device_clock and scoring.ticks:
            stamp, has_epoch = self.device_clock.pointer, self._clock.strategy.startswith("epoch")
            plans.each(call.gpu, "tick", 1)(call, (stamp, scoring.rule, has_epoch))
        addresses = keys, vectors, scores, last_indices, set_slots, repeats, stamp
        packed: Any = KEY_BATCH.pack(*addresses, scoring.stamp, n, scoring.rule)
        if call.recording and scoring.ticks:
            call.recording.hooks.append(functools.partial(_tick, self._clock, packed := bytearray(packed)))
        return _Batch(packed, keys, vectors)

    def _lookup(
        self, call: Call, request: Request, batch: _Batch, rows: int = 0, buckets: int = 0, indices: int = 0
    ) -> None:
        fetched = 0 if request.fetched is None else call.output(request.fetched).pointer
        found = 0 if request.found is None else call.output(request.found).pointer
        launch, tile = plans.lookup(call.gpu, request.n, math.gcd(16, self.layout.vector_bytes, batch.vectors, fetched))
        launch(call, (self._table, batch.packed, OUTPUTS.pack(fetched, found, rows, buckets, indices), tile))

    def _counts(self, buckets: range, low: int, high: int, erase: bool = False) -> np.ndarray[Any, Any]:
        counts = np.empty(len(buckets), np.uint8)
        with self._own_call() as call:
            self._sweep(call, buckets, low, high, erase, call.output(counts), None, ENTRIES.pack(0, 0, 0))
        return counts

    def _sweep(self, call: Call, buckets: range, low: int, high: int, *arguments: object) -> None:
        launch = plans.each(call.gpu, "sweep", WARP * len(buckets), math.gcd(16, self.layout.vector_bytes))
        launch(call, (self._table, SWEEP.pack(low, high, buckets.start, len(buckets)), *arguments))


def _tick(clock: Clock, batch: bytearray) -> None:
    """Advance the clock for a replayed call, and give that the new stamp."""
    _STAMP.pack_into(batch, _STAMP_OFFSET, clock.tick().stamp)


def _sorted(call: Call, n: int, dtype: np.dtype[Any], ranks: int, indices: int, highest: int) -> tuple[int, int]:
    """Sort the keys' indices by rank, stably, and return the addresses of both."""
    sorted_ranks, sorted_indices = call.reserve_each(n * dtype.itemsize, 4 * n)
    order = Order(dtype, False, (0, highest.bit_length()))
    cuda_sort.sort(call, Rows(n), order, 4, (ranks, indices), (sorted_ranks, sorted_indices))
    return sorted_ranks, sorted_indices
