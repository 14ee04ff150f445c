"""Expression evaluation. The batch is parsed and all data is on the device beforehand."""

import numpy as np

from .harness import bench, needs, needs_compiler
from .oracle import verify
from .population import SHAPES, Workload


class _OnDevice(bench.GpuBenchmark):
    def upload(self, shape: str, *, fastmath: bool, loss: bool, last: str | None = None) -> None:
        needs_compiler()
        expr, runtime = needs("gpukit.expr"), needs("gpukit.runtime")
        self.workload = work = Workload.make(*SHAPES[shape])
        self.batch = expr.Batch([*work.expressions[:-1], last or work.expressions[-1]], fastmath=fastmath)
        self.X, self.y, self.values = map(runtime.to_device, (work.X, work.y, work.params))
        self.out = runtime.empty(len(work.expressions) if loss else SHAPES[shape])

    def check(self, _: object) -> None:
        verify(self.workload, self.out.numpy())

    def work(self, _: object) -> bench.Work:
        moved = self.X.nbytes + self.values.nbytes + self.out.nbytes
        return bench.Work(bytes=moved, items=len(self.batch) * self.X.shape[0])


class Matrix(_OnDevice):
    """250,000 expressions on 362 rows, every value stored."""

    params, param_names = [["fast", "precise"]], ["math"]

    def prepare(self, math: str) -> None:
        self.upload("small", fastmath=math == "fast", loss=False)

    def run(self, math: str) -> None:
        self.batch.evaluate(self.X, self.values, out=self.out)


class Loss(_OnDevice):
    """Mean squared errors, with fast math: 250,000 expressions on 362 rows, and 10,000 on 10,860."""

    params, param_names = [list(SHAPES)], ["data"]

    def prepare(self, data: str) -> None:
        self.upload(data, fastmath=True, loss=True)

    def run(self, data: str) -> None:
        self.batch.loss(self.X, self.y, self.values, out=self.out)


class Deep(_OnDevice):
    """The small losses again, with the last expression replaced by one of 10,001 nodes in 2,500 parentheses."""

    params, param_names = [[2500]], ["levels"]
    time_call = None

    def prepare(self, levels: int) -> None:
        self.upload("small", fastmath=True, loss=True, last="(" * levels + "x2" + " * p1 + x2)" * levels)
        self.workload.expressions[-1] = "x2 / (1 - p1)"  # the sum of that series, for the check

    def run(self, levels: int) -> None:
        self.batch.loss(self.X, self.y, self.values, out=self.out)


class Cpu:
    """The NumPy path: the first 10,000 expressions on 362 rows, on the wall clock."""

    params, param_names = [["matrix", "loss"]], ["result"]
    version, number, rounds, repeat, warmup_time = "1", 1, 1, (5, 10, 2.0), 0
    batch = None

    def setup(self, result: str) -> None:
        if self.batch is None:
            self.workload = Workload.make(10_000, 362)
            self.batch = needs("gpukit.expr").Batch(self.workload.expressions, device="cpu")
            verify(self.workload, self.time_call(result))

    def time_call(self, result: str) -> np.ndarray:
        work = self.workload
        if result == "loss":
            return self.batch.loss(work.X, work.y, work.params)
        return self.batch.evaluate(work.X, work.params)
