"""The table's public face: checks arguments, keeps the time, and chooses the device."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from gpukit import interrupts
from gpukit.errors import ArgumentError, FileError
from gpukit.files import PathLike
from gpukit.runtime.checks import choose, find_gpu, integer, parts
from gpukit.runtime.interop import library_of
from gpukit.runtime.replay import Recordings, replayed_method
from gpukit.table import cuda, file, reference
from gpukit.table.entries import Entries, SeenKeys, batches
from gpukit.table.layout import MAX_CAPACITY, SLOTS, Layout
from gpukit.table.request import INT64, MAX_KEYS, UINT64, Request
from gpukit.table.scoring import AS_GIVEN, HIGHEST, MAX_EPOCH, STRATEGIES, UNTOUCHED, Clock

Store = cuda.Store | reference.Store


class HashTable:
    """64-bit keys to vectors. Once it is full, a new key evicts the lowest score in its bucket, or is turned away.

    NumPy arrays give NumPy arrays. Device arrays give device arrays, and with `out=` a warm call neither allocates nor
    synchronises. Calls take effect in the order in which they are made, from any stream or thread. If a key is repeated
    in a call, its last vector and score count. `unique=True` promises that none is, and saves the time of looking.

    Args:
        capacity: The number of keys that it holds, up to 2^35.
        dim: The length of a vector, from 1 to 4,096.
        dtype: Its elements: float32, float16, bfloat16 or int8.
        strategy: What a score is: `"lru"`, `"lfu"`, `"epoch_lru"`, `"epoch_lfu"` or `"custom"`.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
        device_budget: The most bytes to keep on the GPU. The vectors that do not fit are kept in pinned host memory.
    """

    def __init__(
        self,
        capacity: int,
        dim: int,
        dtype: DTypeLike = "float32",
        strategy: str = "lru",
        device: str = "cuda",
        *,
        device_budget: int | None = None,
    ) -> None:
        choose("strategy", strategy, *STRATEGIES)
        layout = Layout.checked(capacity, dim, dtype, device_budget)
        self._device, self._gpu, self._clock, self._lock = device, find_gpu(device), Clock(strategy), threading.RLock()
        self._recordings = Recordings()
        self._key_dtype: np.dtype[Any] | None = None
        self._store = self._new_store(layout)

    @property
    def capacity(self) -> int:
        return self._store.layout.capacity

    @property
    def dim(self) -> int:
        return self._store.layout.dim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._store.layout.dtype

    @property
    def strategy(self) -> str:
        return self._clock.strategy

    @property
    def device(self) -> str:
        return self._device

    @property
    def device_bytes(self) -> int:
        """What the table holds on the GPU, without scratch."""
        return self._store.layout.device_bytes if self._gpu else 0

    @property
    def pinned_bytes(self) -> int:
        return self._store.layout.pinned_bytes if self._gpu else 0

    @property
    def clock(self) -> int:
        """The table's time. Under lru and epoch_lru, every key that is used from now on gets a higher score."""
        return self._current_clock().now

    @property
    def epoch(self) -> int:
        """The upper half of the scores of epoch_lru and epoch_lfu. It can be raised, but not lowered."""
        return self._clock.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        if not self.strategy.startswith("epoch"):
            raise ArgumentError(f"only epoch_lru and epoch_lfu have an epoch, and the strategy is {self.strategy}")
        with self._lock:
            if integer(epoch, "epoch", self.epoch, MAX_EPOCH) > self.epoch:
                self._clock.epoch, self._clock.ticks = int(epoch), 0
                if isinstance(self._store, cuda.Store):
                    self._store.sync_clock(write=True)

    def __len__(self) -> int:
        """Count the entries, which waits for the GPU."""
        with self._lock:
            return self._store.size

    def __repr__(self) -> str:
        return f"HashTable({self.capacity}, {self.dim}, {self.dtype.name!r}, {self.strategy!r}, {self.device!r})"

    def __reduce__(self) -> Any:
        raise ArgumentError("a table cannot be pickled or copied this way; use save and load")

    @replayed_method
    def find(self, keys: object, *, touch: bool = True, out: object = None, stream: object = None) -> tuple[Any, Any]:
        """Return each key's vector, or zeros, and whether it was found. That is a use, unless `touch` is False."""
        request, given = self._request(keys, stream), parts(out, "out", "values", "found")
        request.ask_vectors(given[0], "out[0]")
        request.ask_found(given[1], "out[1]")
        with self._lock:
            self._store.find(request, self._clock.tick() if touch else UNTOUCHED)
        return request.operands.result("out[0]"), request.operands.result("out[1]")

    @replayed_method
    def contains(self, keys: object, *, out: object = None, stream: object = None) -> Any:
        """Return whether each key is present. No score changes."""
        return self._found(self._request(keys, stream), "find", out)

    def insert_or_assign(
        self,
        keys: object,
        values: object,
        scores: object = None,
        *,
        unique: bool = False,
        out: object = None,
        stream: object = None,
    ) -> Any:
        """Store the vectors as `insert_and_evict` does, drop what is evicted, and return how many entries that is.

        With device arrays, the number is an int64 array of shape () on the device, so the call does not wait for it.
        """
        library = library_of(type(keys))
        if out is None and self._gpu and library.fingerprint(keys):  # only a call with `out` can be replayed
            out = library.empty((), INT64, self._gpu)
        return self._insert_and_drop(keys, values, scores, unique, stream, out=out)

    def insert_and_evict(
        self,
        keys: object,
        values: object,
        scores: object = None,
        *,
        unique: bool = False,
        out: object = None,
        stream: object = None,
    ) -> Entries:
        """Store the vectors, and give back the entries that were displaced or turned away.

        `out` is three arrays for their keys, values and scores, with at least a row for each of `keys`; or an earlier
        result that is on the device.
        """
        request = self._batch(keys, values, scores, unique, stream)
        request.ask_evicted(out, "out")
        self._insert(request)
        return request.evicted_entries(out, "out")

    def find_or_insert(
        self,
        keys: object,
        values: object,
        scores: object = None,
        *,
        unique: bool = False,
        out: object = None,
        stream: object = None,
    ) -> tuple[Any, Any, Entries]:
        """Insert the absent keys alone. Gives each key's vector, whether it was present before, and the evicted."""
        request = self._batch(keys, values, scores, unique, stream)
        given = parts(out, "out", "values", "found", "evicted")
        request.ask_vectors(given[0], "out[0]")
        request.ask_found(given[1], "out[1]")
        request.ask_evicted(given[2], "out[2]")
        self._insert(request)
        result = request.operands.result
        return result("out[0]"), result("out[1]"), request.evicted_entries(given[2], "out[2]")

    @replayed_method
    def assign(
        self,
        keys: object,
        values: object,
        scores: object = None,
        *,
        unique: bool = False,
        out: object = None,
        stream: object = None,
    ) -> Any:
        """Overwrite the vectors of the keys that are present, and say which those are."""
        return self._found(self._batch(keys, values, scores, unique, stream, inserts=False), "assign", out)

    @replayed_method
    def accumulate(
        self, keys: object, values: object, *, unique: bool = False, out: object = None, stream: object = None
    ) -> Any:
        """Add to the vectors of the keys that are present, and say which those are. Every repeat of a key is added."""
        return self._found(self._batch(keys, values, None, unique, stream, inserts=False), "accumulate", out)

    @replayed_method
    def erase(self, keys: object, *, out: object = None, stream: object = None) -> Any:
        """Remove the keys, and say which were present."""
        return self._found(self._request(keys, stream), "erase", out)

    def erase_if(self, score_below: int) -> int:
        """Remove the entries whose scores are lower, and give their number."""
        below = integer(score_below, "score_below", 0, HIGHEST + 1)
        with self._lock:
            return self._store.erase_below(below) if below else 0

    def export(self, min_score: int = 0, batch_size: int | None = None) -> Iterator[Entries]:
        """Yield the entries with at least that score, as NumPy arrays of at most `batch_size` rows or 16 MiB.

        The table may be used between batches, though not grown. No key comes twice.
        """
        low, store = integer(min_score, "min_score", 0, HIGHEST), self._store
        size = (
            file.chunk_entries(store.layout) if batch_size is None else integer(batch_size, "batch_size", 1, MAX_KEYS)
        )
        return (batch for chunk in self._each_key_once(store, low, size) for batch in batches(chunk, size))

    def clear(self) -> None:
        with self._lock:
            self._store.clear()

    def reserve(self, capacity: int, *, device_budget: int | None = None) -> None:
        """Grow to `capacity`, if that is more than the table has. If it fails, the table is as it was.

        The old table is held until the new one is complete. `device_budget` replaces the table's.
        """
        capacity = integer(capacity, "capacity", 1, MAX_CAPACITY)
        with self._lock:
            old = self._store.layout
            budget = old.budget if device_budget is None else device_budget
            if (layout := Layout.checked(max(capacity, old.capacity), old.dim, old.dtype, budget)) == old:
                return
            if isinstance(self._store, cuda.Store) and self._store.device_clock:
                raise ArgumentError("a CUDA graph holds this table's addresses; save it, and load it with a capacity")
            self._replace_store(self._new_store(layout), self._all_entries(), unique=True)

    def save(self, path: PathLike) -> None:
        """Write the entries, their scores and the table's settings. The file appears whole or not at all."""
        with self._lock:
            header = file.Header(self._store.layout, self._current_clock(), self._key_dtype, len(self))
            file.write(path, header, (chunk.numpy() for chunk in self._all_entries()))

    @classmethod
    def load(
        cls, path: PathLike, device: str = "cuda", *, capacity: int | None = None, device_budget: int | None = None
    ) -> Self:
        """Read a table that was saved on either device. It has the saved `capacity`, unless another is given."""
        with file.reading(path) as (header, chunks):
            saved = header.layout
            capacity = saved.capacity if capacity is None else integer(capacity, "capacity", 1, MAX_CAPACITY)
            if capacity < header.count:
                raise ArgumentError(
                    f"a capacity of {capacity:,} is too small for the {header.count:,} entries of {path}"
                )
            table = cls(capacity, saved.dim, saved.dtype, header.clock.strategy, device, device_budget=device_budget)
            table._replace_store(table._store, chunks, unique=False)
        if repeats := header.count - len(table):
            raise FileError(f"{path} is not as a table saves it: {repeats:,} of its keys repeat")
        table._clock.epoch, table._clock.ticks, table._key_dtype = (
            header.clock.epoch,
            header.clock.ticks,
            header.key_dtype,
        )
        return table

    def _new_store(self, layout: Layout) -> Store:
        return cuda.Store(layout, self._gpu, self._clock, self._recordings) if self._gpu else reference.Store(layout)

    def _current_clock(self) -> Clock:
        with self._lock:
            if isinstance(self._store, cuda.Store):
                self._store.sync_clock()
        return self._clock

    def _replace_store(self, store: Store, chunks: Iterable[Entries], *, unique: bool) -> None:
        """Fill `store` with the entries, and adopt it."""
        for chunk in chunks:
            store.insert(self._scored_request(store, chunk, unique), AS_GIVEN)
        self._store = store
        self._recordings.clear()

    def _restore(self, entries: Entries) -> Entries:
        """Insert entries of the host with their own scores, bring the clock up to those, and return the evicted."""
        request = self._scored_request(self._store, entries, False)
        request.ask_evicted(None, "out")
        with self._lock:
            self._store.insert(request, AS_GIVEN)
            self._clock.ticks = max(self._current_clock().ticks, int(entries.scores.max(initial=0)))
            if isinstance(self._store, cuda.Store):
                self._store.sync_clock(write=True)
        return request.evicted_entries(None, "out")

    def _scored_request(self, store: Store, entries: Entries, unique: bool) -> Request:
        request = Request(store.layout, self._gpu, None, entries.keys, unique)
        request.give_values(entries.values)
        request.give_scores(entries.scores)
        return request

    def _all_entries(self) -> Iterator[Entries]:
        """Yield the entries, on the table's device, for a caller that holds the lock throughout."""
        return (chunk for _, chunk in self._chunks(self._store, 0, file.chunk_entries(self._store.layout)))

    def _each_key_once(self, store: Store, low: int, size: int) -> Iterator[Entries]:
        with self._lock:
            seen = SeenKeys(store.layout, store.guest_keys())
        for buckets, chunk in self._chunks(store, low, size):
            yield seen.unseen(chunk.numpy(), buckets)

    def _chunks(self, store: Store, low: int, size: int) -> Iterator[tuple[range, Entries]]:
        buckets, step = range(store.layout.buckets), max(size // SLOTS, 1)
        for start in buckets[::step]:
            with self._lock:
                if store is not self._store:
                    raise ArgumentError("the table grew during the export, which must start again")
                chunk = store.entries(some := buckets[start : start + step], low, self._key_dtype or UINT64)
            yield some, chunk

    @replayed_method
    def _insert_and_drop(
        self, keys: object, values: object, scores: object, unique: bool, stream: object, *, out: object
    ) -> Any:
        request = self._batch(keys, values, scores, unique, stream)
        request.ask_count(out, "out")
        self._insert(request)
        count = request.operands.result("out")
        return int(count) if out is None and isinstance(count, np.ndarray) else count

    def _request(self, keys: object, stream: object, unique: bool = False) -> Request:
        return Request(self._store.layout, self._gpu, stream, keys, unique)

    def _batch(
        self, keys: object, values: object, scores: object, unique: bool, stream: object, *, inserts: bool = True
    ) -> Request:
        request = self._request(keys, stream, unique)
        request.give_values(values)
        if scores is not None:
            if self.strategy != "custom":
                raise ArgumentError(f'scores are for the strategy "custom"; {self.strategy} makes its own')
            request.give_scores(scores)
        elif self.strategy == "custom" and inserts:
            raise ArgumentError('the strategy "custom" needs scores, one for each key')
        return request

    def _found(self, request: Request, operation: str, out: object) -> Any:
        """Run an operation of the store that says which keys are present. It is a use if it brings vectors."""
        request.ask_found(out, "out")
        with self._lock:
            scoring = UNTOUCHED if request.values is None else self._clock.tick(request.scores is not None)
            getattr(self._store, operation)(request, scoring)
        return request.operands.result("out")

    def _insert(self, request: Request) -> None:
        with self._lock, interrupts.deferred():
            self._store.insert(request, self._clock.tick(request.scores is not None))
            if self._key_dtype is None and request.n:
                self._key_dtype = request.keys.dtype
