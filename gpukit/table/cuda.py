"""The table on the GPU: its memory, and the launches of each operation.

An insertion is `collapse`, which finds the repeated keys; `lookup`, which updates those that are present; a sort of
the others by bucket; `place`, which gives them slots; and `move`, which swaps the vectors. In a table with many
buckets for the call's keys, `route` replaces `lookup`, and `place` searches after the sort.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpukit import runtime
from gpukit.primitives import cuda as streaming
from gpukit.primitives import cuda_sort, operators
from gpukit.runtime import Call, DeviceArray
from gpukit.runtime.arguments import Array
from gpukit.runtime.driver import WARP, Active
from gpukit.runtime.memory import Allocation
from gpukit.runtime.pinned import PinnedAllocation
from gpukit.runtime.stream import Event
from gpukit.table import launches
from gpukit.table.entries import Entries
from gpukit.table.launches import ANSWERS, DELTAS, ENTRIES, OFFER, PLAN, STRETCH, SWEEP, TABLE, kernel, over
from gpukit.table.layout import HEADER_BYTES, SLOT_BYTES, Layout
from gpukit.table.request import Request
from gpukit.table.scoring import HIGHEST, Scoring

ALL_ONES = 0xFF
COUNTING = operators.fold("add", None, np.dtype(bool), np.uint32, on_cpu=False, indexed=False)


@dataclasses.dataclass(frozen=True)
class _Offer:
    """The struct `Offer`, and the addresses in it that launches need besides."""

    packed: bytes
    keys: int
    vectors: int


class Store:
    """It has the methods of reference.Store, and gives the same answers."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._headers = Allocation(layout.buckets * HEADER_BYTES)
        self._slots = Allocation(layout.capacity * SLOT_BYTES)
        self._near = Allocation(layout.near_rows * layout.vector_bytes)
        self._far = PinnedAllocation(layout.pinned_bytes) if layout.pinned_bytes else None
        addresses = self._headers.pointer, self._slots.pointer, self._near.pointer, _address(self._far)
        sizes = layout.near_rows, layout.capacity, layout.buckets, *layout.sizes, layout.vector_bytes
        self._table = TABLE.pack(*addresses, *sizes)
        with Active():
            self._last_call = Event()
        self.clear()

    def find(self, request: Request, scoring: Scoring) -> None:
        with self._turn(request) as call:
            self._lookup(call, request, _offer(call, request, scoring, writes=False))

    def assign(self, request: Request, scoring: Scoring) -> None:
        with self._turn(request) as call:
            self._lookup(call, request, _offer(call, request, scoring, writes=True))

    def erase(self, request: Request, scoring: Scoring) -> None:
        with self._turn(request) as call:
            offer, rows = _offer(call, request, scoring, writes=False), call.scratch((request.n,), np.uint64)
            self._lookup(call, request, offer, rows=rows)
            over(kernel("vacate"), request.n)(call, (self._table, offer.keys, rows.pointer, request.n))

    def accumulate(self, request: Request, scoring: Scoring) -> None:
        assert request.values is not None
        n, dim, adding = request.n, self.layout.dim, launches.adding(self.layout.dtype)
        with self._turn(request) as call:
            rows = call.scratch((n,), np.uint64)
            places = None if request.unique else call.scratch((n,), np.uint32)
            self._lookup(call, request, _offer(call, request, scoring, writes=False), rows=rows, places=places)
            if places:
                rows, places = _sorted(call, rows, places, self.layout.capacity)
            deltas = DELTAS.pack(call.input(request.values).pointer, rows.pointer, _address(places), n, dim)
            stretches = -(-n // STRETCH) if places else 0
            parts = call.scratch((stretches, dim), np.uint32)
            launches.over_columns(adding, stretches, dim)(call, (self._table, deltas, parts.pointer, True))
            launches.over_columns(adding, n, dim)(call, (self._table, deltas, parts.pointer, False))

    def insert(self, request: Request, scoring: Scoring) -> Array:
        n, on_device = request.n, request.evicted and isinstance(request.evicted[0], DeviceArray)
        with self._turn(request) as call:
            offer = _offer(call, request, scoring, writes=True)
            buckets, places, rows, leavers, leaves, offsets = call.columns(n, "u4", "u4", "u8", "V16", bool, "u4")
            # Only `lookup` answers for every place of a key, and counts them.
            searches = n <= launches.SPARSE * self.layout.buckets and request.found is None
            searches &= request.unique or not scoring.counts
            if searches:
                over(kernel("route"), n)(call, (self._table, offer.packed, buckets.pointer, places.pointer))
            else:
                self._lookup(call, request, offer, buckets=buckets, places=places)
            buckets, places = _sorted(call, buckets, places, self.layout.buckets)
            plan = PLAN.pack(buckets.pointer, places.pointer, rows.pointer, leavers.pointer, leaves.pointer)

            # Between `place` and `move`, keys have the wrong vectors. So all that can fail is done before either.
            count: Array = call.scalar(np.int64) if on_device else np.zeros((), np.int64)
            evicted, counter, scan = [0, 0, 0], 0, None
            if request.evicted:
                evicted, counter = [call.output(array).pointer for array in request.evicted], call.output(count).pointer
                scan = streaming.ready_scan(call, leaves, offsets, COUNTING, exclusive=True)
                if not n:
                    call.clear(counter, count.nbytes)
            piece = launches.widest_piece(self.layout.vector_bytes, offer.vectors, evicted[1])
            placing, stride = launches.placing(piece if searches else None)
            place, move = over(placing, n, stride), over(launches.copying("move", piece), n)

            place(call, (self._table, offer.packed, plan))
            if scan:
                scan()
            move(call, (self._table, offer.packed, plan, offsets.pointer, ENTRIES.pack(*evicted), counter))
        return count

    def count(self, low: int, high: int, erase: bool = False) -> int:
        return int(self._counts(range(self.layout.buckets), low, high, erase).sum(dtype=np.int64))

    def entries(self, buckets: range, low: int, key_dtype: np.dtype[Any]) -> Entries:
        counts = self._counts(buckets, low, HIGHEST).astype(np.int64)
        n, layout = int(counts.sum()), self.layout
        arrays = runtime.empty(n, key_dtype), runtime.empty((n, layout.dim), layout.dtype), runtime.empty(n, np.uint64)
        with self._turn() as call:
            offsets = call.input(np.cumsum(counts) - counts).pointer
            out = ENTRIES.pack(*(call.output(array).pointer for array in arrays))
            self._sweep(call, buckets, low, HIGHEST, False, 0, offsets, out)
        return Entries(*arrays, n)

    def clear(self) -> None:
        with self._turn() as call:
            call.clear(self._headers.pointer, self._headers.nbytes, ALL_ONES)

    @contextlib.contextmanager
    def _turn(self, request: Request | None = None) -> Iterator[Call]:
        """A call that starts on the GPU when the table's last one is over, whichever stream that was on."""
        with request.job.call() if request else Call(None, ()) as call:
            self._last_call.hold(call.stream)
            try:
                yield call
            finally:
                self._last_call.record(call.stream)

    def _lookup(
        self,
        call: Call,
        request: Request,
        offer: _Offer,
        rows: DeviceArray | None = None,
        buckets: DeviceArray | None = None,
        places: DeviceArray | None = None,
    ) -> None:
        fetched, found = (0 if a is None else call.output(a).pointer for a in (request.fetched, request.found))
        answers = ANSWERS.pack(fetched, found, _address(rows), _address(buckets), _address(places))
        piece = launches.widest_piece(self.layout.vector_bytes, offer.vectors, fetched)
        launch, tile = launches.over_tiles(launches.copying("lookup", piece), request.n)
        launch(call, (self._table, offer.packed, answers, tile))

    def _counts(self, buckets: range, low: int, high: int, erase: bool = False) -> np.ndarray[Any, Any]:
        counts = np.empty(len(buckets), np.uint8)
        with self._turn() as call:
            self._sweep(call, buckets, low, high, erase, call.output(counts).pointer, 0, ENTRIES.pack(0, 0, 0))
        return counts

    def _sweep(self, call: Call, buckets: range, low: int, high: int, *arguments: object) -> None:
        sweep = launches.copying("sweep", launches.widest_piece(self.layout.vector_bytes))
        bounds = SWEEP.pack(low, high, buckets.start, len(buckets))
        over(sweep, WARP * len(buckets))(call, (self._table, bounds, *arguments))


def _offer(call: Call, request: Request, scoring: Scoring, *, writes: bool) -> _Offer:
    """A call that `writes` brings its vectors and scores, and must know the last place of each key."""
    n, keys = request.n, call.input(request.keys).pointer
    vectors, scores = (
        call.input(a).pointer if writes and a is not None else 0 for a in (request.values, request.scores)
    )
    lasts = homes = repeats = None
    if writes and not request.unique:
        lasts, homes = call.scratch((1 << (2 * n - 1).bit_length(),), np.int32), call.scratch((n,), np.uint32)
        call.clear(lasts.pointer, lasts.nbytes, ALL_ONES)
        over(kernel("collapse"), n)(call, (keys, n, lasts.pointer, lasts.size - 1, homes.pointer))
        if scoring.counts:
            repeats = call.scratch((n,), np.uint32, zeroed=True)
    addresses = keys, vectors, scores, _address(lasts), _address(homes), _address(repeats)
    return _Offer(OFFER.pack(*addresses, scoring.stamp, n, scoring.rule), keys, vectors)


def _sorted(call: Call, ranks: DeviceArray, places: DeviceArray, highest: int) -> list[DeviceArray]:
    """The sort is stable, so places of one rank stay in order."""
    outputs = call.columns(ranks.size, ranks.dtype, places.dtype)
    cuda_sort.sort(call, (ranks, places), outputs, cuda_sort.Order(ranks.dtype, False, (0, highest.bit_length())))
    return outputs


def _address(memory: DeviceArray | PinnedAllocation | None) -> int:
    return memory.pointer if memory else 0
