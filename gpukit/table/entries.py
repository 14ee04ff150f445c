"""Entries that have left a table, or were copied out of it."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from gpukit.runtime.interop import head, to_host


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
