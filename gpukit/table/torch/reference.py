"""An embedding layer's work on the CPU. It is the specification of cuda.py, apart from the last places of floats."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from gpukit.errors import ArgumentError
from gpukit.table import reference
from gpukit.table.layout import hashes
from gpukit.table.table import HashTable
from gpukit.table.torch.rows import BAD_OFFSETS, DTYPES, Backward, Bags, Initializer, RowFormat, Settings

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Engine:
    """Reads and updates rows by their numbers. After the table's comes `absent`, and then those of a `spare` tensor."""

    def __init__(self, table: HashTable, row_format: RowFormat) -> None:
        assert isinstance(table._store, reference.Store)
        self._table, self._store, self._format, self.steps = table, table._store, row_format, 0
        self._rows = torch.from_numpy(self._store.vectors).flatten(0, 1)
        self.absent = len(self._rows)

    def check(self, bags: Bags) -> None:
        """Refuse offsets that make no bags."""
        if bags.offsets is not None and bags.count and (bags.offsets[0] != 0 or (_lengths(bags) < 0).any()):
            raise ArgumentError(BAD_OFFSETS)

    def locate(self, ids: torch.Tensor, *, touch: bool) -> torch.Tensor:
        """Return the row of each id. With `touch`, that is a use of it."""
        if touch:
            self._table.find(ids)
        buckets, slots = self._store.locate(ids.numpy().view(np.uint64))
        return torch.from_numpy(np.where(slots < 0, self.absent, buckets * self._store.taken.shape[1] + slots))

    def initialize(self, ids: torch.Tensor, initializer: Initializer) -> torch.Tensor:
        """Return a new row for each id."""
        if initializer.given is not None:
            return self._format.rows({"weight": initializer.given})
        starts = hashes(ids.numpy().view(np.uint64) ^ np.uint64(initializer.seed))
        bits = hashes(starts[:, None] + np.arange(1, self._format.dim + 1, dtype=np.uint64) * GOLDEN)
        radius = np.sqrt(-2 * np.log(((bits >> np.uint64(40)) + np.uint64(1)) / 2**24))
        normal = radius * np.cos(np.pi * (bits & np.uint64(0xFFFFFF)) / 2**23)
        return self._format.rows({"weight": torch.from_numpy(initializer.deviation * normal).float()})

    def pool(self, rows: torch.Tensor, spare: torch.Tensor | None, ways: Sequence[Bags]) -> list[torch.Tensor]:
        """Return the bags' vectors, for each way of putting the rows into bags. An absent id counts as zeros."""
        vectors, results = self._format.columns(self._gather(rows, spare))["weight"].float(), []
        for bags in ways:
            addends = vectors if bags.weights is None else vectors * bags.weights[:, None]
            total = vectors.new_zeros(bags.count, self._format.dim).index_add_(0, bags.of_each_id(rows.device), addends)
            total /= _lengths(bags).clamp(min=1)[:, None] if bags.mean else 1
            results.append(total.to(DTYPES[self._format.dtype]))
        return results

    def insert_and_pool(self, ids: torch.Tensor, initializer: Initializer, ways: Sequence[Bags]) -> list[torch.Tensor]:
        """Pool the ids, and insert the new ones. What they evict is dropped."""
        rows = self._table.find_or_insert(ids, self.initialize(ids, initializer))[0]
        return self.pool(self.absent + 1 + torch.arange(len(ids), device="cpu"), torch.from_numpy(rows), ways)

    def update(
        self, rows: torch.Tensor, spare: torch.Tensor | None, calls: Sequence[Backward], settings: Settings
    ) -> None:
        """Take one step with the sum of the calls' gradients. `rows` are those of all their ids, end to end."""
        distinct, inverse = rows.unique(return_inverse=True)
        terms, changed = torch.cat([_terms(call) for call in calls]), self._gather(distinct, spare)
        step = terms.new_zeros(len(distinct), self._format.dim).index_add_(0, inverse, terms)
        weight, *states = self._format.columns(changed).values()
        self.steps, step_size = self.steps + 1, settings.lr
        if self._format.optimizer == "adagrad":
            step /= states[0].add_(step.square()).sqrt() + settings.eps
        elif self._format.optimizer == "adam":
            states[0] += (step - states[0]) * (1 - settings.beta1)
            states[1] += (step.square() - states[1]) * (1 - settings.beta2)
            step = states[0] / (states[1].sqrt() + settings.eps)
            step_size *= math.sqrt(1 - settings.beta2**self.steps) / (1 - settings.beta1**self.steps)
        weight.copy_(weight.float() - step_size * step)
        self._rows[distinct[distinct < self.absent]] = changed[distinct < self.absent]
        if spare is not None:
            spare[distinct[distinct > self.absent] - self.absent - 1] = changed[distinct > self.absent]

    def _gather(self, rows: torch.Tensor, spare: torch.Tensor | None) -> torch.Tensor:
        gathered = self._rows.new_zeros(len(rows), self._format.words)
        gathered[rows < self.absent] = self._rows[rows[rows < self.absent]]
        if spare is not None:
            gathered[rows > self.absent] = spare[rows[rows > self.absent] - self.absent - 1]
        return gathered


def _lengths(bags: Bags) -> torch.Tensor:
    if bags.offsets is None:
        return torch.full((bags.count,), bags.size, device="cpu")
    return bags.offsets.diff(append=bags.offsets.new_tensor([bags.n]))


def _terms(call: Backward) -> torch.Tensor:
    """Return what each occurrence of an id adds to the gradient of its vector."""
    bags, of_each = call.bags, call.bags.of_each_id(call.ids.device)
    terms = call.gradient.float()[of_each]
    if bags.mean:
        return terms / _lengths(bags)[of_each, None]
    return terms if bags.weights is None else terms * bags.weights[:, None]
