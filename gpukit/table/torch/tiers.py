"""Where a layer's rows are: in its table, or else on disk. Each id is in just one of the two."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from gpukit import interrupts
from gpukit.errors import ArgumentError
from gpukit.files import PathLike
from gpukit.table import file
from gpukit.table.disk import DiskTier
from gpukit.table.entries import Entries
from gpukit.table.table import HashTable
from gpukit.table.torch import cuda, reference
from gpukit.table.torch.rows import Backward, Bags, Initializer, RowFormat, Settings

NO_IDS = np.empty(0, np.int64)


class Tiers:
    """Without a `folder`, what the table evicts is lost, and nothing here waits for the GPU."""

    def __init__(
        self, capacity: int, row_format: RowFormat, device: str, budget: int | None, folder: PathLike | None
    ) -> None:
        self.format, self.budget, self.folder = row_format, budget, folder
        self.disk = None if folder is None else DiskTier(folder, row_format.words)
        self.table = HashTable(capacity, row_format.words, device=device, device_budget=budget)
        engine = cuda.Engine if self.table._gpu else reference.Engine
        self.engine: cuda.Engine | reference.Engine = engine(self.table, row_format)
        self.layout, self.lock = self.table._store.layout, self.table._lock

    def count(self) -> tuple[int, int]:
        with self.lock:
            return len(self.table), 0 if self.disk is None else len(self.disk)

    def read(self, ids: torch.Tensor, ways: Sequence[Bags], initializer: Initializer | None) -> list[torch.Tensor]:
        """Pool the ids. With an `initializer`, that is a use, and brings them all into the table as far as they fit."""
        with self.lock:
            self.engine.check(ways[0])
            if self.disk is None and initializer:
                return self.engine.insert_and_pool(ids, initializer, ways)
            rows = self.engine.locate(ids, touch=initializer is not None)
            if self.disk is None:
                return self.engine.pool(rows, None, ways)
            if initializer is None:
                return self.engine.pool(rows, self._borrow(self.disk, ids, rows)[1], ways)

            places, missing, inverse = self._absent(ids, rows)
            if initializer.given is not None:
                last = torch.zeros_like(missing).scatter_reduce_(0, inverse, places, "amax")
                initializer = initializer._replace(given=initializer.given[last])
            spare, on_host = self.engine.initialize(missing, initializer), missing.cpu().numpy()
            found, stored = self.disk.find(on_host)
            spare[torch.from_numpy(found).to(ids.device)] = torch.from_numpy(stored).to(ids.device)
            rows[places] = self.engine.absent + 1 + inverse
            results = self.engine.pool(rows, spare, ways)
            with interrupts.deferred():
                evicted = self.table.insert_and_evict(missing, spare, unique=True).numpy()
                self.disk.change(on_host[found], evicted.keys, evicted.values)
            return results

    def update(self, calls: Sequence[Backward], settings: Settings) -> None:
        """Take a step. Ids that have gone to disk since the forward pass are updated there."""
        ids = calls[0].ids if len(calls) == 1 else torch.cat([call.ids for call in calls])
        with self.lock:
            rows = self.engine.locate(ids, touch=False)
            if self.disk is None:
                self.engine.update(rows, None, calls, settings)
                return
            borrowed, spare = self._borrow(self.disk, ids, rows)
            with interrupts.deferred():
                self.engine.update(rows, spare, calls, settings)
                if borrowed.size:
                    self.disk.change(NO_IDS, borrowed, spare.cpu().numpy())

    def chunks(self) -> Iterator[Entries]:
        """Yield every entry on the host, for a caller that holds the lock. Those from the disk have the score 0."""
        for chunk in map(Entries.numpy, self.table._all_entries()):
            yield Entries(chunk.keys.view(np.int64), chunk.values, chunk.scores, chunk.count)
        for keys, rows in () if self.disk is None else self.disk.chunks(file.chunk_entries(self.layout)):
            yield Entries(keys, rows, np.zeros(keys.size, np.uint64), keys.size)

    def refuse_too_many(self, count: int) -> None:
        if self.disk is None and count > self.table.capacity:
            raise ArgumentError(
                f"{count:,} ids do not fit a capacity of {self.table.capacity:,}; raise it, or give a store"
            )

    def replace(self, chunks: Iterable[Entries], steps: int) -> None:
        """Hold these entries, whose ids are distinct, and no others."""
        with self.lock:
            self.disk = None if self.folder is None else DiskTier(self.folder, self.format.words)
            self.table.clear()
            self.engine.steps = steps
            for chunk in chunks:
                evicted = self.table._restore(chunk)
                if self.disk is not None:
                    self.disk.change(NO_IDS, evicted.keys, evicted.values)

    def _absent(self, ids: torch.Tensor, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the places of the ids that the table lacks, the distinct ones, and which of them each place has."""
        places = (rows == self.engine.absent).nonzero()[:, 0]
        missing, inverse = ids[places].unique(return_inverse=True)
        return places, missing, inverse

    def _borrow(self, disk: DiskTier, ids: torch.Tensor, rows: torch.Tensor) -> tuple[np.ndarray, torch.Tensor]:
        """Copy the absent ids' rows from the disk, and point `rows` at the copies. Return those ids, and the copies."""
        places, missing, inverse = self._absent(ids, rows)
        found, stored = disk.find(on_host := missing.cpu().numpy())
        rows[places] = self.engine.absent + torch.from_numpy(found.cumsum() * found).to(ids.device)[inverse]
        return on_host[found], torch.from_numpy(stored).to(ids.device)
