"""The cost of a call: the mean of 2,000 warm calls and one final wait, on PyTorch tensors of 1,024 items, with out=."""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

from .harness import needs, needs_compiler

N, DIM, CALLS, ROUNDS = 1024, 8, 2000, 15

Calls = tuple[Callable[[], object], Callable[[], bool]]
"""A call, and a check of what it did."""


class CallCost:
    """Subclasses have a method for each operation, which takes a tensor and another like it."""

    version, unit, timeout, param_names = "1", "seconds", 300.0, ["operation"]

    def setup(self, operation: str) -> None:
        needs_compiler()
        self.torch = needs("torch")

    def seconds(self, operation: str) -> float:
        """The median of several rounds, after one to warm up."""
        x = self.torch.randint(0, 1000, (N,), generator=self.torch.Generator().manual_seed(0)).float().cuda()
        (call, is_right), means = getattr(self, operation)(x, self.torch.empty_like(x)), []
        for _ in range(1 + ROUNDS):
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            self.torch.cuda.synchronize()
            means.append((time.perf_counter() - start) / CALLS)
        if not is_right():
            raise AssertionError(f"wrong result of {operation}")
        return statistics.median(means[1:])


class Warm(CallCost):
    """The table holds 2^20 slots. Its keys are not declared unique, and are present from the second call on."""

    params = [["scan", "sort", "find", "insert", "evaluate", "scan_moving"]]

    def track_wall(self, operation: str) -> float:
        return self.seconds(operation)

    def scan(self, x: Any, out: Any) -> Calls:
        scan = needs("gpukit.primitives").scan
        return lambda: scan(x, out=out), lambda: out.equal(x.cumsum(0))

    def scan_moving(self, x: Any, out: Any) -> Calls:
        """Each call has its input at another address, so that none is replayed."""
        scan, rows = needs("gpukit.primitives").scan, itertools.cycle(x.repeat(CALLS, 1).unbind())
        return lambda: scan(next(rows), out=out), lambda: out.equal(x.cumsum(0))

    def sort(self, x: Any, out: Any) -> Calls:
        sort = needs("gpukit.primitives").sort
        return lambda: sort(x, out=out), lambda: out.equal(x.sort().values)

    def find(self, x: Any, _: Any) -> Calls:
        table, keys, values = self._table(x)
        table.insert_or_assign(keys, values)
        out = self.torch.empty_like(values), x < 0
        return lambda: table.find(keys, out=out), lambda: out[0].equal(values) and bool(out[1].all())

    def insert(self, x: Any, _: Any) -> Calls:
        table, keys, values = self._table(x)
        return lambda: table.insert_or_assign(keys, values), lambda: (
            table.find(keys.cpu())[0] == values.cpu().numpy()
        ).all()

    def evaluate(self, x: Any, out: Any) -> Calls:
        batch, X, params, row = needs("gpukit.expr").Batch(["p1 * x1 + x1"]), x[:, None], x.new_tensor([[2]]), out[None]
        return lambda: batch.evaluate(X, params, out=row), lambda: out.equal(3 * x)

    def _table(self, x: Any) -> tuple[Any, Any, Any]:
        keys = self.torch.arange(N, device="cuda") * 2654435761
        return needs("gpukit.table").HashTable(2**20, DIM), keys, x[:, None].repeat(1, DIM)
