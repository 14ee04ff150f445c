"""The table in NumPy. It is the specification: the GPU puts the same keys in the same slots, with the same scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime import ceil_div
from gpukit.runtime.pinned import require_host_memory
from gpukit.table.entries import Entries
from gpukit.table.layout import SLOTS, Layout, Words, digests, hashes
from gpukit.table.request import Request
from gpukit.table.scoring import HIGHEST, MAX_USES, Rule, Scoring

Indices = NDArray[np.int64]

Places = tuple[Indices, Indices]
"""Buckets, and slots in them."""

Columns = list[NDArray[Any]]
"""The keys, vectors and scores of some entries."""

STEP = 4096
"""Keys that are compared with their whole buckets at a time."""


class Store:
    """A table's contents, in arrays with a line for each bucket and a column for each slot.

    `guests` has the bucket of each key that is not in its home bucket.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, shape = layout, (layout.buckets, ceil_div(layout.slots, layout.buckets))
        require_host_memory(shape[0] * shape[1] * (17 + layout.vector_bytes))
        self.taken, self.size = np.zeros(shape, bool), 0
        self.keys, self.scores = np.zeros(shape, np.uint64), np.zeros(shape, np.uint64)
        self.vectors = np.zeros((*shape, layout.dim), layout.dtype)
        self.guests: dict[int, int] = {}

    def find(self, request: Request, scoring: Scoring) -> None:
        self._look_up(request, scoring)

    def assign(self, request: Request, scoring: Scoring) -> None:
        batch = self._look_up(request, scoring)
        self.vectors[batch.held] = batch.offered[batch.present]

    def accumulate(self, request: Request, scoring: Scoring) -> None:
        batch = self._look_up(request, scoring)
        totals = np.zeros(batch.offered.shape, np.int8 if self.layout.dtype == np.int8 else np.float32)
        with np.errstate(all="ignore"):
            np.add.at(totals, batch.inverse, np.asarray(request.values, totals.dtype))
            self.vectors[batch.held] = self.vectors[batch.held].astype(totals.dtype) + totals[batch.present]

    def erase(self, request: Request, scoring: Scoring) -> None:
        batch = self._look_up(request, scoring)
        self._vacate(batch.held)

    def insert(self, request: Request, scoring: Scoring) -> None:
        """Update the keys that are present. The others take vacancies while the table has room, and then evict.

        They go in the order of their last occurrences; but in a call with more keys than the table has slots, in the
        order of their scores, and only the last SLOTS that would evict from a bucket get to try.
        """
        batch = self._look_up(request, scoring)
        if request.fetched is None:
            self.vectors[batch.held] = batch.offered[batch.present]
        offered = batch.keys, batch.offered, batch.scored(np.zeros_like(batch.keys))
        new, oversized = np.flatnonzero(~batch.present), request.n > self.layout.slots
        new = new[np.lexsort((batch.last[new], offered[2][new]) if oversized else (batch.last[new],))]
        fitting, rest = np.split(new, [self.layout.capacity - self.size])

        at = self._vacancies_at_home(batch.buckets[fitting])
        self._enter(at, [part[fitting] for part in offered])
        waiting = fitting[at[1] < 0]
        self._enter_as_guests([part[waiting] for part in offered])

        hopeless = oversized & (_turns(batch.buckets[rest][::-1])[::-1] >= SLOTS)
        evicted, rest = [[part[rest[hopeless]] for part in offered]], rest[~hopeless]
        # Buckets do not affect each other, so each round takes the next candidate of every one.
        turns = _turns(batch.buckets[rest])
        for members in np.split(rest[np.argsort(turns, kind="stable")], np.cumsum(np.bincount(turns))[:-1]):
            for some in np.split(members, range(STEP, members.size, STEP)):
                evicted.append(self._displace(batch.buckets[some], [part[some] for part in offered]))
        count = sum(len(keys) for keys, _, _ in evicted)
        for out, parts in zip(request.evicted, zip(*evicted, strict=True), strict=False):
            np.asarray(out)[:count] = np.concatenate(parts).view(out.dtype)
        if request.count is not None:
            np.asarray(request.count)[...] = count

    def locate(self, keys: Words) -> Places:
        """Return the bucket that each key is in, or else its home; and its slot, or else -1."""
        buckets = self.layout.bucket_of(keys)
        slots = self._search(buckets, keys)
        if self.guests:
            missed = np.flatnonzero(slots < 0)
            hosts = np.array([self.guests.get(key, -1) for key in keys[missed].tolist()], np.int64)
            found, hosts = missed[hosts >= 0], hosts[hosts >= 0]
            buckets[found], slots[found] = hosts, self._search(hosts, keys[found])
        return buckets, slots

    def _search(self, buckets: Indices, keys: Words) -> Indices:
        slots = np.empty_like(buckets)
        for start in range(0, keys.size, STEP):
            some = slice(start, start + STEP)
            same = self.taken[buckets[some]] & (self.keys[buckets[some]] == keys[some, None])
            slots[some] = np.where(same.any(axis=1), same.argmax(axis=1), -1)
        return slots

    def _look_up(self, request: Request, scoring: Scoring) -> "_Batch":
        """Find and rescore the keys, as every operation on keys begins by doing."""
        batch = _Batch(self, request, scoring)
        batch.rescore()
        batch.answer()
        return batch

    def _vacancies(self, buckets: Indices) -> tuple[Indices, Indices, Indices]:
        """List the vacant slots of some buckets. Return the list, where each bucket's part begins, and its length."""
        distinct, inverse = np.unique(buckets, return_inverse=True)
        vacant = ~self.taken[distinct] & (np.arange(self.taken.shape[1]) < self.layout.size_of(distinct)[:, None])
        counts = vacant.sum(axis=1)
        return vacant.nonzero()[1], (counts.cumsum() - counts)[inverse], counts[inverse]

    def _vacancies_at_home(self, buckets: Indices) -> Places:
        """Give each candidate in turn the first vacancy of its bucket, or -1."""
        (vacant, starts, counts), turns = self._vacancies(buckets), _turns(buckets)
        slots, fits = np.full_like(buckets, -1), turns < counts
        slots[fits] = vacant[(starts + turns)[fits]]
        return buckets, slots

    def _enter_as_guests(self, offered: Columns) -> None:
        """From its second bucket on, each key claims a vacancy of the first that has any. The lowest key gets it."""
        order = np.argsort(offered[0])
        offered = [part[order] for part in offered]
        buckets = self.layout.bucket_of(hashes(offered[0]))
        while buckets.size:
            vacant, starts, counts = self._vacancies(buckets)
            if not counts.all():
                buckets = (buckets + (counts == 0)) % self.layout.buckets
                continue
            slots = vacant[starts + hashes(offered[0]).astype(np.uint32) % counts]
            wins = _turns(buckets * SLOTS + slots) == 0
            self._enter((buckets, np.where(wins, slots, -1)), offered)
            self.guests.update(zip(offered[0][wins].tolist(), buckets[wins].tolist(), strict=True))
            buckets, offered = buckets[~wins], [part[~wins] for part in offered]

    def _displace(self, buckets: Indices, offered: Columns) -> Columns:
        """Offer one candidate to each bucket, and return what leaves."""
        # The lowest score gives way. Among equals, the candidate's digest chooses.
        taken = self.taken[buckets]
        held = np.where(taken, self.scores[buckets], np.uint64(HIGHEST))
        lowest = taken & (held == held.min(axis=1, keepdims=True))
        slots = np.where(lowest, np.arange(taken.shape[1]) ^ digests(offered[0])[:, None], 256).argmin(axis=1)
        enters = taken.any(axis=1) & (offered[2] >= self.scores[buckets, slots])

        leaving, at = [part.copy() for part in offered], (buckets[enters], slots[enters])
        for part, stored in zip(leaving, (self.keys, self.vectors, self.scores), strict=True):
            part[enters] = stored[at]
        self._vacate(at)
        self._enter((buckets, np.where(enters, slots, -1)), offered)
        return leaving

    def _enter(self, places: Places, offered: Columns) -> None:
        """Store the candidates that have a slot."""
        enters = places[1] >= 0
        at = places[0][enters], places[1][enters]
        for stored, part in zip((self.keys, self.vectors, self.scores), offered, strict=True):
            stored[at] = part[enters]
        self.taken[at] = True
        self.size += at[0].size

    def _vacate(self, at: tuple[Indices, ...]) -> None:
        keys = self.keys[at]
        for key in keys[self.layout.bucket_of(keys) != at[0]].tolist():
            del self.guests[key]
        self.taken[at] = False
        self.size -= keys.size

    def erase_below(self, score: int) -> int:
        at = (self.taken & (self.scores <= np.uint64(score - 1))).nonzero()
        self._vacate(at)
        return at[0].size

    def guest_keys(self) -> Words:
        return np.fromiter(self.guests, np.uint64)

    def entries(self, buckets: range, low: int, key_dtype: np.dtype[Any]) -> Entries:
        lines = slice(buckets.start, buckets.stop)
        chosen = self.taken[lines] & (self.scores[lines] >= np.uint64(low))
        keys = self.keys[lines][chosen].view(key_dtype)
        return Entries(keys, self.vectors[lines][chosen], self.scores[lines][chosen], keys.size)

    def clear(self) -> None:
        self.taken[:], self.size, self.guests = False, 0, {}


def _turns(groups: Indices) -> Indices:
    """Return how many elements before each are equal to it."""
    order, turns = np.argsort(groups, kind="stable"), np.empty_like(groups)
    turns[order] = np.arange(groups.size) - np.searchsorted(groups[order], groups[order])
    return turns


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

        self.buckets, slots = store.locate(self.keys)
        self.present = slots >= 0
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
