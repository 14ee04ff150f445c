"""An embedding layer's work on the GPU. Each method enqueues it on PyTorch's current stream, and none waits.

The forward pass is `lookup`, `initialize` for the new ids, `pool`, and the rest of an insertion. The backward pass is
`lookup` again, since ids may have left meanwhile; `list_terms`; a sort of the terms by row; and `update`.
"""

import functools
from collections.abc import Callable, Sequence

import torch

from gpukit import interrupts
from gpukit.errors import ArgumentError
from gpukit.runtime import Call, Device, Launch, cached_plan, ceil_div
from gpukit.runtime.dtypes import as_dtype
from gpukit.table import cuda, plans, tuning
from gpukit.table.plans import BAGS, GRADIENT, INITIALIZER, SETTINGS
from gpukit.table.scoring import UNTOUCHED
from gpukit.table.table import HashTable
from gpukit.table.torch.rows import BAD_OFFSETS, DTYPES, STATES, Backward, Bags, Initializer, RowFormat, Settings

Pools = tuple[tuple[bytes, int, int], ...]
"""For each way of pooling: the struct `Bags`, their number, and the address of the result."""


def current_stream(ordinal: int) -> int:
    """Return the handle of PyTorch's current stream, which is much cheaper to get than its object."""
    return int(torch._C._cuda_getCurrentRawStream(ordinal))


class Engine:
    """Has the methods of reference.Engine."""

    def __init__(self, table: HashTable, row_format: RowFormat) -> None:
        assert isinstance(table._store, cuda.Store)
        assert table._gpu
        self._store, self._clock, self._gpu, self._format = table._store, table._clock, table._gpu, row_format
        self.absent, self._device = self._store.layout.slots, torch.device("cuda", self._gpu.ordinal)
        self._recordings = table._recordings
        self._progress = torch.zeros(3, dtype=torch.int64, device=self._device)  # `Progress` in terms.cuh
        self._reported = torch.zeros(1, dtype=torch.int32, device="cpu", pin_memory=True).numpy()
        torch.cuda.current_stream(self._device).synchronize()

    @property
    def steps(self) -> int:
        with self._call():
            return int(self._progress[0])

    @steps.setter
    def steps(self, steps: int) -> None:
        with self._call():
            self._progress[0] = steps

    def check(self, bags: Bags) -> None:
        """Report the bad offsets of an earlier call, which only the GPU has seen."""
        if self._reported[0]:
            torch.cuda.synchronize(self._device)
            with self._call():
                self._progress[1] = self._reported[0] = 0
            raise ArgumentError(
                f"in an earlier call, which gave NaN and since which nothing was trained: {BAD_OFFSETS}"
            )

    def locate(self, ids: torch.Tensor, *, touch: bool) -> torch.Tensor:
        rows = torch.empty_like(ids)
        self._enqueue(self._locate, ids.data_ptr(), ids.numel(), rows.data_ptr(), touch)
        return rows

    def initialize(self, ids: torch.Tensor, initializer: Initializer) -> torch.Tensor:
        spare = torch.empty(ids.numel(), self._format.words, dtype=torch.float32, device=self._device)
        with self._call() as call:
            batch = self._store.batch(call, UNTOUCHED, ids.numel(), ids.data_ptr(), spare.data_ptr())
            self._initialize(call, batch, _packed_initializer(initializer), (0, 0, 0))
        return spare

    def pool(self, rows: torch.Tensor, spare: torch.Tensor | None, ways: Sequence[Bags]) -> list[torch.Tensor]:
        results, pools = self._results(ways)
        self._enqueue(self._pool, rows.data_ptr(), _address(spare), pools)
        return results

    def insert_and_pool(self, ids: torch.Tensor, initializer: Initializer, ways: Sequence[Bags]) -> list[torch.Tensor]:
        results, pools = self._results(ways)
        self._enqueue(self._insert_and_pool, ids.data_ptr(), ids.numel(), _packed_initializer(initializer), pools)
        return results

    def update(
        self, rows: torch.Tensor, spare: torch.Tensor | None, calls: Sequence[Backward], settings: Settings
    ) -> None:
        gradients = calls[0].gradient if len(calls) == 1 else torch.cat([each.gradient for each in calls])
        if not gradients.is_contiguous() or gradients.data_ptr() % 16:
            gradients = gradients.clone(memory_format=torch.contiguous_format)
        bags = tuple((_packed_bags(each.bags), each.bags.n, each.bags.count) for each in calls)
        spares = _address(spare), 0 if spare is None else len(spare)
        self._enqueue(self._update, rows.data_ptr(), *spares, gradients.data_ptr(), bags, SETTINGS.pack(*settings))

    def _call(self) -> Call:
        return Call(current_stream(self._gpu.ordinal), (), self._gpu, self._store.order)

    def _enqueue(self, work: Callable[..., None], *arguments: object) -> None:
        """Do work whose arguments are addresses and numbers. A training loop repeats them, and so gets replays."""
        key = work.__name__, current_stream(self._gpu.ordinal), *arguments

        def launch() -> None:
            with self._call() as call, interrupts.deferred():
                work(call, *arguments)

        if not self._recordings.replay(key):
            self._recordings.record(key, launch)

    def _results(self, ways: Sequence[Bags]) -> tuple[list[torch.Tensor], Pools]:
        dim, dtype = self._format.dim, DTYPES[self._format.dtype]
        results = [torch.empty(bags.count, dim, dtype=dtype, device=self._device) for bags in ways]
        pairs = zip(ways, results, strict=True)
        return results, tuple((_packed_bags(bags), bags.count, out.data_ptr()) for bags, out in pairs)

    def _locate(self, call: Call, ids: int, n: int, rows: int, touch: bool) -> None:
        self._store.lookup(call, self._store.batch(call, self._clock.tick() if touch else UNTOUCHED, n, ids), rows=rows)

    def _initialize(self, call: Call, batch: cuda.Batch, initializer: bytes, outputs: tuple[int, int, int]) -> None:
        launch = _plan(self._gpu, "initialize", self._format, threads=batch.n)
        launch(call, (self._store.table, batch.packed, initializer, *outputs))

    def _pool(self, call: Call, rows: int, spare: int, pools: Pools) -> None:
        faults = self._progress.data_ptr() + 8, self._reported.ctypes.data
        for bags, count, out in pools:
            _plan(self._gpu, "pool", self._format, count)(call, (self._store.table, spare, rows, bags, out, *faults))

    def _insert_and_pool(self, call: Call, ids: int, n: int, initializer: bytes, pools: Pools) -> None:
        store = self._store
        rows, buckets, indices, spare = call.reserve_each(8 * n, 4 * n, 4 * n, n * store.layout.vector_bytes)
        batch = store.batch(call, self._clock.tick(), n, ids, spare, may_repeat=True)
        store.lookup(call, batch, rows=rows)
        store.deduplicate(call, batch, rows)
        self._initialize(call, batch, initializer, (rows, buckets, indices))
        self._pool(call, rows, spare, pools)
        store.admit(call, batch, cuda.Candidates(buckets, indices))

    def _update(
        self, call: Call, rows: int, spare: int, spare_rows: int, gradients: int, calls: Pools, settings: bytes
    ) -> None:
        """`calls` has each one's packed bags, its number of ids and its number of bags."""
        plan, n = functools.partial(_plan, self._gpu, row_format=self._format), sum(ids for _, ids, _ in calls)
        segments, progress = ceil_div(n, tuning.GRADIENT_SEGMENT), self._progress.data_ptr()
        short_rows, terms, parts = call.reserve_each(4 * n, 8 * n, 4 * segments * self._format.dim)
        first_id = first_bag = 0
        for number, (bags, ids, count) in enumerate(calls):
            arguments = rows + 8 * first_id, bags, first_bag, short_rows + 4 * first_id, terms + 8 * first_id
            plan("list_terms", threads=max(ids, 1))(call, (*arguments, settings, 0 if number else progress))
            first_id, first_bag = first_id + ids, first_bag + count
        in_order = cuda.sort_by(call, n, cuda.UINT32, short_rows, terms, self.absent + spare_rows, payload=8)
        common = self._store.table, spare, GRADIENT.pack(*in_order, gradients, parts, n), settings, progress
        plan("update_long", vectors=segments)(call, (*common, True))
        plan("update_long", threads=n // tuning.SHORT_RUN, pdl=True)(call, (*common, False))
        plan("update", vectors=n, pdl=True)(call, (*common, False))


def _address(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else int(tensor.data_ptr())


def _packed_initializer(initializer: Initializer) -> bytes:
    return INITIALIZER.pack(_address(initializer.given), initializer.seed, initializer.deviation)


def _packed_bags(bags: Bags) -> bytes:
    return BAGS.pack(_address(bags.offsets), _address(bags.weights), bags.n, bags.count, bags.size, bags.mean)


@cached_plan
def _plan(
    gpu: Device, name: str, row_format: RowFormat, vectors: int = 0, threads: int = 0, pdl: bool = False
) -> Launch:
    """Plan a kernel with a group of threads for each of so many vectors, or else with so many threads."""
    element, states = as_dtype(row_format.dtype, "dtype"), len(STATES[row_format.optimizer])
    shape = row_format.dim, row_format.width, 4 * row_format.weight_words
    kernel, lanes = plans.embedding_kernel(name, element, *shape, states)
    return kernel.prepare(grid=ceil_div(vectors * lanes + threads, tuning.THREADS), block=tuning.THREADS, pdl=pdl)
