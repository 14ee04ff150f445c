"""The table in NumPy. It is the specification: the GPU puts the same keys in the same slots, with the same scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime import ceil_div
from gpukit.runtime.pinned import require_host_memory
from gpukit.table.entries import Entries
from gpukit.table.layout import Layout, Words, digests
from gpukit.table.request import Request
from gpukit.table.scoring import HIGHEST, MAX_USES, Rule, Scoring

Indices = NDArray[np.int64]

STEP = 4096
"""Keys that are compared with their whole buckets at a time."""


class Store:
    """A table's contents, in arrays with a line for each bucket and a column for each slot."""

    def __init__(self, layout: Layout) -> None:
        self.layout, shape = layout, (layout.buckets, ceil_div(layout.capacity, layout.buckets))
        require_host_memory(shape[0] * shape[1] * (17 + layout.vector_bytes))
        self.taken = np.zeros(shape, bool)
        self.keys, self.scores = np.zeros(shape, np.uint64), np.zeros(shape, np.uint64)
        self.vectors = np.zeros((*shape, layout.dim), layout.dtype)

    def find(self, request: Request, scoring: Scoring) -> None:
        self._look_up(request, scoring)

    def assign(self, request: Request, scoring: Scoring) -> None:
        batch = self._look_up(request, scoring)
        self.vectors[batch.held] = batch.offered[batch.present]

    def accumulate(self, request: Request, scoring: Scoring) -> None:
        batch = self._look_up(request, scoring)
        totals = np.zeros(batch.offered.shape, np.int8 if self.layout.dtype == np.int8 else np.float32)
        with np.errstate(all="ignore"):
            np.add.at(totals, batch.inverse, np.asarray(request.values))
            self.vectors[batch.held] += totals[batch.present]

    def erase(self, request: Request, scoring: Scoring) -> None:
        batch = self._look_up(request, scoring)
        self.taken[batch.held] = False

    def insert(self, request: Request, scoring: Scoring) -> None:
        """Update the keys that are present, and then admit the others in the order of their last occurrences."""
        batch = self._look_up(request, scoring)
        if request.fetched is None:
            self.vectors[batch.held] = batch.offered[batch.present]
        new = np.flatnonzero(~batch.present)
        new = new[np.lexsort((batch.last[new], batch.buckets[new]))]
        # Buckets do not affect each other, so each round takes the next candidate of every one.
        turn = np.arange(new.size) - np.searchsorted(batch.buckets[new], batch.buckets[new])
        rounds = np.split(new[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])
        scores, count = batch.scored(np.zeros_like(batch.keys)), 0
        for members in rounds:
            for some in np.split(members, range(STEP, members.size, STEP)):
                evicted = self._admit(batch.buckets[some], batch.keys[some], batch.offered[some], scores[some])
                for out, part in zip(request.evicted, evicted, strict=False):
                    np.asarray(out)[count : count + len(part)] = part.view(out.dtype)
                count += len(evicted[0])
        if request.evicted:
            np.asarray(request.evicted[3])[...] = count

    def _look_up(self, request: Request, scoring: Scoring) -> "_Batch":
        """Find and rescore the keys, as every operation on keys begins by doing."""
        batch = _Batch(self, request, scoring)
        batch.rescore()
        batch.answer()
        return batch

    def _admit(self, buckets: Indices, keys: Words, vectors: NDArray[Any], scores: Words) -> list[NDArray[Any]]:
        """Admit one candidate to each bucket, and return the keys, vectors and scores that leave."""
        slots = np.arange(self.taken.shape[1], dtype=np.uint8)
        exists = slots < self.layout.size_of(buckets)[:, None]
        vacant = exists & ~self.taken[buckets]
        full, slot = ~vacant.any(axis=1), vacant.argmax(axis=1)

        # In a full bucket, the lowest score gives way. Among equals, the candidate's digest chooses.
        held = np.where(exists[full], self.scores[buckets[full]], np.uint64(HIGHEST))
        lowest = exists[full] & (held == held.min(axis=1, keepdims=True))
        slot[full] = np.where(lowest, slots ^ digests(keys[full])[:, None], 256).argmin(axis=1)
        enters = ~full | (scores >= self.scores[buckets, slot])

        evicted, at = [], (buckets[enters], slot[enters])
        for stored, offered in (self.keys, keys), (self.vectors, vectors), (self.scores, scores):
            leaving = offered.copy()
            leaving[enters], stored[at] = stored[at], offered[enters]
            evicted.append(leaving[full])
        self.taken[at] = True
        return evicted

    def count(self, low: int, high: int, erase: bool = False) -> int:
        """Count the entries with scores from `low` to `high`."""
        chosen = self._between(slice(None), low, high)
        if erase:
            self.taken &= ~chosen
        return int(np.count_nonzero(chosen))

    def entries(self, buckets: range, low: int, key_dtype: np.dtype[Any]) -> Entries:
        lines = slice(buckets.start, buckets.stop)
        chosen = self._between(lines, low, HIGHEST)
        keys = self.keys[lines][chosen].view(key_dtype)
        return Entries(keys, self.vectors[lines][chosen], self.scores[lines][chosen], keys.size)

    def clear(self) -> None:
        self.taken[:] = False

    def _between(self, lines: slice, low: int, high: int) -> NDArray[np.bool_]:
        scores = self.scores[lines]
        chosen: NDArray[np.bool_] = self.taken[lines] & (scores >= np.uint64(low)) & (scores <= np.uint64(high))
        return chosen


class _Batch:
    """The distinct keys of a request, each with the vector and score of its last place, and where the store has it."""

    def __init__(self, store: Store, request: Request, scoring: Scoring) -> None:
        self._store, self._request, self._scoring = store, request, scoring
        backwards = np.asarray(request.keys).view(np.uint64)[::-1]
        self.keys, first, inverse, self._uses = np.unique(backwards, True, True, True)
        self.last, self.inverse = request.n - 1 - first, inverse[::-1]
        if request.unique and self.keys.size < request.n:
            repeated = np.asarray(request.keys)[self.last[self._uses.argmax()]]
            raise ArgumentError(f"unique is True, but the key {repeated} is repeated")
        self.offered = np.empty(0) if request.values is None else np.asarray(request.values)[self.last]

        self.buckets = store.layout.bucket_of(self.keys)
        self.present, slots = np.empty(self.keys.size, bool), np.empty_like(self.buckets)
        for start in range(0, self.keys.size, STEP):
            some = slice(start, start + STEP)
            same = store.taken[self.buckets[some]] & (store.keys[self.buckets[some]] == self.keys[some, None])
            self.present[some], slots[some] = same.any(axis=1), same.argmax(axis=1)
        self.held = self.buckets[self.present], slots[self.present]

    def scored(self, old: Words) -> Words:
        """Return each key's score after this call. That of a candidate starts from 0."""
        rule, stamp, uses = self._scoring.rule, np.uint64(self._scoring.stamp), self._uses.astype(np.uint64)
        if rule is Rule.GIVEN:
            return np.asarray(self._request.scores)[self.last].view(np.uint64)
        if rule is Rule.STAMP:
            return np.full_like(old, stamp)
        if rule is Rule.COUNT_IN_EPOCH:
            return stamp | np.minimum((old & np.uint64(2**32 - 1)) + uses, np.uint64(MAX_USES))
        return old + uses if rule is Rule.COUNT else old

    def rescore(self) -> None:
        old = np.zeros_like(self.keys)
        old[self.present] = self._store.scores[self.held]
        self._store.scores[self.held] = self.scored(old)[self.present]

    def answer(self) -> None:
        request, layout = self._request, self._store.layout
        if request.found is not None:
            np.asarray(request.found)[:] = self.present[self.inverse]
        if request.fetched is not None:
            shape = self.keys.size, layout.dim
            vectors = np.zeros(shape, layout.dtype) if request.values is None else self.offered.copy()
            vectors[self.present] = self._store.vectors[self.held]
            np.asarray(request.fetched)[:] = vectors[self.inverse]
