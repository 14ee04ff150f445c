"""The table on the GPU: its memory, and the launches of each operation.

An insertion is `deduplicate`, which finds the repeated keys; `lookup`, which updates those that are present; a sort of
the others by bucket; `place` and `overflow`, which give them slots; and `move`, which swaps the vectors. In a table
with many buckets for the call's keys, `bucket_index` replaces `lookup`, and `place` searches after the sort; and for
few keys, `sort_batch` is then all that comes before `place`.
"""

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukit import interrupts, runtime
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
from gpukit.table.layout import COUNTER_BYTES, HEADER_BYTES, SLOT_BYTES, Layout, Words
from gpukit.table.plans import DELTAS, ENTRIES, KEY_BATCH, OUTPUTS, PLAN, RANKING, SWEEP, TABLE
from gpukit.table.request import UINT64, Request
from gpukit.table.scoring import HIGHEST, Clock, Scoring

ALL_ONES, BOOL, UINT32 = 0xFF, np.dtype(bool), np.dtype(np.uint32)
COUNTING = operators.reduction_for("add", None, BOOL, UINT32, on_cpu=False)
_STAMP, _STAMP_OFFSET = struct.Struct("=Q"), KEY_BATCH.dtype.fields["host_stamp"][1]


class Batch(NamedTuple):
    """The struct `KeyBatch`, and what launches need of it besides. `scores` orders the candidates, if they differ."""

    packed: bytes
    n: int
    keys: int
    vectors: int
    scores: tuple[int, np.dtype[Any]]
    last_indices: int
    set_slots: int


class Candidates(NamedTuple):
    """The addresses of each key's bucket and index. If `mixed`, they include the keys that are present."""

    buckets: int
    indices: int
    mixed: bool = False
    sorted: bool = False


class _Sweep(NamedTuple):
    """The struct `Sweep`."""

    low: int
    high: int
    first: int
    buckets: int
    only_guests: bool = False
    erase: bool = False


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
            self._counts = Allocation(layout.filter_bytes + COUNTER_BYTES)
            self._slots = Allocation(layout.slots * SLOT_BYTES)
            self._device_vectors = Allocation(layout.device_rows * layout.vector_bytes)
            self._host_vectors = PinnedAllocation(layout.pinned_bytes) if layout.pinned_bytes else None
            self.order = CallOrder()
        self._counters = self._counts.pointer + layout.filter_bytes
        index = self._headers.pointer, self._counts.pointer, self._counters, self._slots.pointer
        vectors = self._device_vectors.pointer, self._host_vectors.pointer if self._host_vectors else 0
        sizes = layout.device_rows, layout.slots, layout.capacity, layout.buckets, *layout.sizes, layout.vector_bytes
        self.table = TABLE.pack(*index, *vectors, *sizes)
        self.clear()

    def find(self, request: Request, scoring: Scoring) -> None:
        with request.operands.call(self.order) as call:
            self.lookup(call, self._batch_of(call, request, scoring, writes=False), *_answers(call, request))

    def assign(self, request: Request, scoring: Scoring) -> None:
        with request.operands.call(self.order) as call:
            self.lookup(call, self._batch_of(call, request, scoring, writes=True), *_answers(call, request))

    def erase(self, request: Request, scoring: Scoring) -> None:
        with request.operands.call(self.order) as call:
            batch, rows = self._batch_of(call, request, scoring, writes=False), call.reserve(8 * request.n)
            self.lookup(call, batch, *_answers(call, request), rows=rows)
            plans.each(call.gpu, "erase", request.n)(call, (self.table, batch.keys, rows, request.n))

    def accumulate(self, request: Request, scoring: Scoring) -> None:
        assert request.values is not None
        n, dim = request.n, self.layout.dim
        with request.operands.call(self.order) as call:
            values, batch = call.input(request.values).pointer, self._batch_of(call, request, scoring, writes=False)
            rows, indices = call.reserve(8 * n), call.reserve(4 * n * (not request.unique))
            self.lookup(call, batch, *_answers(call, request), rows=rows, indices=indices)
            if indices:
                rows, indices = sort_by(call, n, UINT64, rows, indices, self.layout.slots)
            deltas = DELTAS.pack(values, rows, indices, n, dim)
            segments = ceil_div(n, tuning.SEGMENT) if indices else 0
            parts = call.reserve(4 * segments * dim)
            for positions, first in (segments, True), (n, False):
                plans.accumulate(call.gpu, self.layout.dtype, positions, dim)(call, (self.table, deltas, parts, first))

    def insert(self, request: Request, scoring: Scoring) -> None:
        n, gpu = request.n, self._gpu
        with request.operands.call(self.order) as call:
            evicted = [call.output(array).pointer for array in request.evicted]
            count = 0 if request.count is None else call.output(request.count).pointer
            # Only `lookup` answers for every occurrence of a key, and counts them.
            searches = n <= min(tuning.SPARSE * self.layout.buckets, self.layout.slots) and request.found is None
            searches &= request.unique or not scoring.counts
            small = searches and n <= tuning.SMALL_BATCH
            batch = self._batch_of(call, request, scoring, writes=True, deduplicate=not small)
            buckets, indices = call.reserve_each(4 * n, 4 * n)
            if small:
                plans.sort_batch(gpu)(call, (self.table, batch.keys, n, buckets, indices))
            elif searches:
                plans.each(gpu, "bucket_index", n)(call, (self.table, batch.packed, buckets, indices))
            else:
                self.lookup(call, batch, *_answers(call, request), buckets=buckets, indices=indices)
            self.admit(call, batch, Candidates(buckets, indices, searches, small), evicted, count)

    def admit(
        self, call: Call, batch: Batch, candidates: Candidates, evicted: Sequence[int] = (), count: int = 0
    ) -> None:
        """Finish an insertion. `evicted` is the addresses for their keys, vectors and scores."""
        n, gpu, (buckets, indices, searches, in_order) = batch.n, self._gpu, candidates
        oversized, order = n > self.layout.slots, 0
        if oversized and batch.scores[0]:
            scores, dtype = batch.scores
            order, buckets = (
                sort_by(call, n, dtype, scores, each, np.iinfo(dtype).max)[1] for each in (indices, buckets)
            )
        if not in_order:
            buckets, indices = sort_by(call, n, UINT32, buckets, order or indices, self.layout.buckets)

        # Between `place` and `move`, keys have the wrong vectors. So all that can fail is done before either.
        piece = math.gcd(16, self.layout.vector_bytes, batch.vectors, *evicted[1:2])
        place, move = plans.place(gpu, n, piece, searches), plans.each(gpu, "move", n, piece, pdl=True)
        overflow, blocks = plans.overflow(gpu, n, piece)
        rows, entries, evicts, offsets, admitted, totals = call.reserve_each(8 * n, 16 * n, n, 4 * n, n, 4 * blocks)
        plan = PLAN.pack(buckets, indices, rows, entries, evicts)
        ranking = RANKING.pack(order, admitted, totals, offsets)  # `overflow` is over before the offsets are summed
        if evicted:
            scan, _, state_bytes = cuda_scan.plan_scan(gpu, BOOL, n, 0, COUNTING, True)
            state = call.tile_state(state_bytes)
        call.clear(count, 8 if count and not n else 0)
        place(call, (self.table, batch.packed, plan, oversized))
        overflow(call, (self.table, batch.packed, plan, ranking, oversized, count))
        if evicted:
            scan(call, (evicts, offsets, n, 0, state))
        move(call, (self.table, batch.packed, plan, offsets, ENTRIES.pack(*evicted or (0, 0, 0)), count))

    @property
    def size(self) -> int:
        entries = np.empty((), np.int64)
        with self._own_call() as call:
            call.copy(call.output(entries).pointer, self._counters, entries.nbytes)
        return int(entries)

    def erase_below(self, score: int) -> int:
        return int(self._count(_Sweep(0, score - 1, 0, self.layout.buckets, erase=True)).sum())

    def entries(self, buckets: range, low: int, key_dtype: np.dtype[Any]) -> Entries:
        return self._copy_out(_Sweep(low, HIGHEST, buckets.start, len(buckets)), key_dtype, with_vectors=True)

    def guest_keys(self) -> Words:
        guests = self._copy_out(_Sweep(0, HIGHEST, 0, self.layout.buckets, only_guests=True), UINT64, False)
        return np.asarray(guests.keys)

    def clear(self) -> None:
        with self._own_call() as call, interrupts.deferred():
            call.clear(self._headers.pointer, self._headers.nbytes, ALL_ONES)
            call.clear(self._counts.pointer, self._counts.nbytes)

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
        return Call(None, (), self._gpu, self.order)

    def _batch_of(
        self, call: Call, request: Request, scoring: Scoring, *, writes: bool, deduplicate: bool = True
    ) -> Batch:
        """Start a call. One that `writes` brings its vectors and scores, and must know each key's last occurrence."""
        keys = call.input(request.keys).pointer
        vectors = call.input(request.values).pointer if writes and request.values is not None else 0
        scores = call.input(request.scores).pointer if writes and request.scores is not None else 0
        repeats = writes and deduplicate and not request.unique
        batch = self.batch(call, scoring, request.n, keys, vectors, scores, may_repeat=repeats)
        if repeats:
            self.deduplicate(call, batch)
        return batch

    def batch(
        self,
        call: Call,
        scoring: Scoring,
        n: int,
        keys: int,
        vectors: int = 0,
        scores: int = 0,
        *,
        may_repeat: bool = False,
    ) -> Batch:
        """Start a call from the addresses of its arrays. If its keys `may_repeat`, `deduplicate` must follow."""
        last_indices = set_slots = repeats = stamp = 0
        if may_repeat:
            last_indices, set_slots = call.reserve_each(4 * _set_size(n), 4 * n)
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
        return Batch(
            packed, n, keys, vectors, (scores, UINT64) if scores else (repeats, UINT32), last_indices, set_slots
        )

    def deduplicate(self, call: Call, batch: Batch, rows: int = 0) -> None:
        """Find each key's last occurrence; or, given their `rows`, only those of the absent keys."""
        n, size = batch.n, _set_size(batch.n)
        call.clear(batch.last_indices, 4 * size, ALL_ONES)
        arguments = batch.keys, n, batch.last_indices, size - 1, batch.set_slots, rows, self.layout.slots
        plans.each(call.gpu, "deduplicate", n)(call, arguments)

    def lookup(
        self,
        call: Call,
        batch: Batch,
        fetched: int = 0,
        found: int = 0,
        rows: int = 0,
        buckets: int = 0,
        indices: int = 0,
    ) -> None:
        """Search for the keys. The addresses are those of `Outputs` in lookup.cu."""
        launch, tile = plans.lookup(call.gpu, batch.n, math.gcd(16, self.layout.vector_bytes, batch.vectors, fetched))
        launch(call, (self.table, batch.packed, OUTPUTS.pack(fetched, found, rows, buckets, indices), tile))

    def _count(self, sweep: _Sweep) -> NDArray[np.int64]:
        counts = np.empty(sweep.buckets, np.uint8)
        with self._own_call() as call:
            self._sweep(call, sweep, call.output(counts), None, ENTRIES.pack(0, 0, 0))
        return counts.astype(np.int64)

    def _copy_out(self, sweep: _Sweep, key_dtype: np.dtype[Any], with_vectors: bool) -> Entries:
        counts, layout = self._count(sweep), self.layout
        n = int(counts.sum())
        with self._own_call() as call:
            keys, scores = runtime.empty(n, key_dtype), runtime.empty(n, UINT64)
            vectors = runtime.empty((n, layout.dim), layout.dtype) if with_vectors else None
            out = (0 if array is None else call.output(array).pointer for array in (keys, vectors, scores))
            self._sweep(call, sweep, None, call.input(np.cumsum(counts) - counts), ENTRIES.pack(*out))
        return Entries(keys, vectors, scores, n)

    def _sweep(self, call: Call, sweep: _Sweep, *arguments: object) -> None:
        launch = plans.each(call.gpu, "sweep", WARP * sweep.buckets, math.gcd(16, self.layout.vector_bytes))
        launch(call, (self.table, SWEEP.pack(*sweep), *arguments))


def _set_size(n: int) -> int:
    """Return the slots of a set that `n` keys fill at most half."""
    return 1 << (2 * n - 1).bit_length()


def _answers(call: Call, request: Request) -> tuple[int, int]:
    """Return the addresses for the vectors that were found and for their flags, or 0 where none are asked for."""
    fetched, found = (0 if array is None else call.output(array).pointer for array in (request.fetched, request.found))
    return fetched, found


def _tick(clock: Clock, batch: bytearray) -> None:
    """Advance the clock for a replayed call, and give that the new stamp."""
    _STAMP.pack_into(batch, _STAMP_OFFSET, clock.tick().stamp)


def sort_by(
    call: Call, n: int, dtype: np.dtype[Any], ranks: int, items: int, highest: int, payload: int = 4
) -> tuple[int, int]:
    """Sort items of `payload` bytes by rank, stably, and return the addresses of both."""
    sorted_ranks, sorted_items = call.reserve_each(n * dtype.itemsize, n * payload)
    order = Order(dtype, False, (0, highest.bit_length()))
    cuda_sort.sort(call, Rows(n), order, payload, (ranks, items), (sorted_ranks, sorted_items))
    return sorted_ranks, sorted_items
