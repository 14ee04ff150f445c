"""Entries that have left a table, or were copied out of it."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpukit.runtime.interop import head, to_host
from gpukit.table.layout import Layout, Words, hashes


@dataclasses.dataclass(frozen=True, eq=False)
class Entries:
    """Keys, their vectors and their uint64 scores, in no stated order.

    On the host, the arrays have `count` rows. On the device, `count` is a device array too, and says how many of their
    first rows are entries; the rest are undefined.
    """

    keys: Any
    values: Any
    scores: Any
    count: Any

    def trimmed(self) -> "Entries":
        """Wait for the count, and give views of that many rows."""
        count = int(self.count)
        return Entries(head(self.keys, count), head(self.values, count), head(self.scores, count), count)

    def numpy(self) -> "Entries":
        """Wait for the count, and give that many rows on the host."""
        rows = self.trimmed()
        return Entries(to_host(rows.keys), to_host(rows.values), to_host(rows.scores), rows.count)


def batches(entries: Entries, size: int) -> Iterator[Entries]:
    """Split entries that are on the host. No batch is empty."""
    for start in range(0, entries.count, size):
        rows = slice(start, start + size)
        yield Entries(entries.keys[rows], entries.values[rows], entries.scores[rows], min(size, entries.count - start))


class SeenKeys:
    """Keeps an export from giving a key twice, though a key that leaves and returns meanwhile can change its bucket.

    A key that was a guest at the start is given where it is first met, and any other only along with its home bucket.
    """

    def __init__(self, layout: Layout, guests: Words) -> None:
        self._layout, self._guests = layout, np.sort(hashes(guests))  # in the order of their homes, as keys are met
        self._given = np.zeros(guests.size, bool)

    def unseen(self, entries: Entries, buckets: range) -> Entries:
        """Return those of the entries of these buckets that are to be given."""
        keys = entries.keys.view(np.uint64)
        homes, hashed = self._layout.bucket_of(keys), hashes(keys)
        kept = (buckets.start <= homes) & (homes < buckets.stop)
        if self._guests.size:
            places = np.searchsorted(self._guests, hashed) % self._guests.size
            listed = self._guests[places] == hashed
            kept[listed], self._given[places[listed]] = ~self._given[places[listed]], True
        if kept.all():
            return entries
        return Entries(entries.keys[kept], entries.values[kept], entries.scores[kept], int(kept.sum()))
