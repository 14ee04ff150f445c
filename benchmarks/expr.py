"""Expression evaluation. But for Text, the batch is parsed and all data is on the device beforehand."""

import numpy as np

from .harness import WallClock, bench, needs, needs_compiler, only_series
from .oracle import share_as_good_as_scipy, verify
from .population import SHAPES, SIZE, Workload


class _OnDevice(bench.GpuBenchmark):
    def upload(
        self,
        shape: tuple[int, int],
        *,
        fastmath: bool,
        loss: bool,
        engine: str = "interpreter",
        last: str | None = None,
    ) -> None:
        """The engine is always named, since "auto" would change over between two samples."""
        needs_compiler()
        expr, runtime = needs("gpukit.expr"), needs("gpukit.runtime")
        self.workload = work = Workload.make(*shape)
        if engine == "ptx":
            needs("gpukit.expr.ptx")
        texts = [*work.expressions[:-1], last or work.expressions[-1]]
        self.batch = expr.Batch(texts, fastmath=fastmath, engine=engine)
        self.X, self.y, self.values = map(runtime.to_device, (work.X, work.y, work.params))
        self.out = runtime.empty(len(work.expressions) if loss else shape)

    def check(self, *_: object) -> None:
        verify(self.workload, self.out.numpy())

    def work(self, *_: object) -> bench.Work:
        """Each operator as written is a flop, `log` and `^` too. A loss adds three for each expression and row."""
        moved, rows = self.X.nbytes + self.values.nbytes + self.out.nbytes, self.X.shape[0]
        flops = self.workload.operators + 3 * len(self.batch) * (self.out.ndim == 1)
        return bench.Work(bytes=moved, items=len(self.batch) * rows, flops=flops * rows)


class Matrix(_OnDevice):
    """250,000 expressions on 362 rows, every value stored."""

    params, param_names = [["fast", "precise"]], ["math"]

    def prepare(self, math: str) -> None:
        self.upload(SHAPES["small"], fastmath=math == "fast", loss=False)

    def run(self, math: str) -> None:
        self.batch.evaluate(self.X, self.values, out=self.out)


class Loss(_OnDevice):
    """Mean squared errors, with fast math: 250,000 expressions on 362 rows, 10,000 on 10,860, and 1,000 on a million.

    The last is on the PTX engine.
    """

    params, param_names = [list(SHAPES)], ["data"]

    def prepare(self, data: str) -> None:
        self.upload(SHAPES[data], fastmath=True, loss=True, engine="ptx" if data == "large" else "interpreter")

    def run(self, data: str) -> None:
        self.batch.loss(self.X, self.y, self.values, out=self.out)


@only_series("ps_per_item", "control", "marks")
class _Sweep(_OnDevice):
    one_process, repeat = True, (5, 30, 0.05)

    def run(self, *_: object) -> None:
        if self.out.ndim == 1:
            self.batch.loss(self.X, self.y, self.values, out=self.out)
        else:
            self.batch.evaluate(self.X, self.values, out=self.out)

    def check(self, *_: object) -> None:
        verify(self.workload, self.out.numpy(), samples=16)


class Count(_Sweep):
    """More and more expressions on 362 rows, with fast math."""

    params, param_names = [["matrix", "loss"], [2**8, 2**11, 2**14, 2**16, SIZE]], ["result", "expressions"]

    def prepare(self, result: str, expressions: int) -> None:
        self.upload((expressions, 362), fastmath=True, loss=result == "loss")


class Rows(_Sweep):
    """The losses of 1,000 expressions on more and more rows, with fast math."""

    params, param_names = [["interpreter", "ptx"], [2**9, 2**12, 2**15, 2**19, 2**21]], ["engine", "rows"]

    def prepare(self, engine: str, rows: int) -> None:
        self.upload((1000, rows), fastmath=True, loss=True, engine=engine)


class Deep(_OnDevice):
    """The small losses again, with the last expression replaced by one of 10,001 nodes in 2,500 parentheses."""

    params, param_names = [[2500]], ["levels"]
    time_call = None

    def prepare(self, levels: int) -> None:
        self.upload(SHAPES["small"], fastmath=True, loss=True, last="(" * levels + "x2" + " * p1 + x2)" * levels)
        self.workload.expressions[-1] = "x2 / (1 - p1)"  # the sum of that series, for the check

    def run(self, levels: int) -> None:
        self.batch.loss(self.X, self.y, self.values, out=self.out)


class Mixed(_OnDevice):
    """The small losses again, with every hundredth expression replaced by a full tree of sums of so many terms."""

    params, param_names = [[32, 256]], ["terms"]
    time_call = None

    def prepare(self, terms: int) -> None:
        self.upload(SHAPES["small"], fastmath=True, loss=True)
        trees = ["(p1 * x1)", "(x2 / p2)", "log(x1)", "(p3 + x2)"] * (terms // 4)
        while len(trees) > 1:
            trees = [f"({left} + {right})" for left, right in zip(trees[::2], trees[1::2], strict=True)]
        self.workload.expressions[99::100] = trees * (SIZE // 100)
        self.batch = needs("gpukit.expr").Batch(self.workload.expressions, fastmath=True, engine="interpreter")

    def run(self, terms: int) -> None:
        self.batch.loss(self.X, self.y, self.values, out=self.out)


class Fit(bench.GpuBenchmark):
    """Up to 100 steps of Levenberg-Marquardt for 250,000 expressions on 362 rows, with precise math."""

    params, param_names = [["float32", "float64"]], ["dtype"]
    time_call = None

    def prepare(self, dtype: str) -> None:
        needs_compiler()
        needs("gpukit.expr.fitting")
        self.workload = work = Workload.make(*SHAPES["small"])
        self.batch = needs("gpukit.expr").Batch(work.expressions, dtype=dtype)
        self.arrays = [needs("gpukit.runtime").to_device(array, dtype) for array in (work.X, work.y, work.params)]
        self.start, self.out = self.batch.loss(*self.arrays).numpy(), self.batch.fit(*self.arrays, 100)

    def run(self, dtype: str) -> None:
        self.batch.fit(*self.arrays, 100, out=self.out)

    def check(self, dtype: str) -> None:
        work, losses = self.workload, self.out.loss.numpy()
        verify(Workload(work.expressions, work.X.astype(dtype), work.y.astype(dtype), self.out.params.numpy()), losses)
        if (losses > self.start).any():
            raise AssertionError("a loss became worse")
        # The sample is small, so the bar is low. `python -m tools.fit_quality` takes a larger one.
        if (share := share_as_good_as_scipy(work, losses, np.flatnonzero(np.isfinite(self.start))[:40])) < 0.85:
            raise AssertionError(f"only {share:.0%} of the fits are as good as SciPy's")

    def work(self, dtype: str) -> bench.Work:
        return bench.Work(items=len(self.batch))


class Text(WallClock):
    """From 250,000 lines of text, on the wall clock: to a batch on the device, and on through 100 evaluations.

    Each of those has new parameters, which come from the host, and stores every value on 362 rows.
    """

    repeat, timeout = (3, 20, 1.5), 300.0
    workload = None

    def setup(self) -> None:
        if self.workload is None:
            needs_compiler()
            self.runtime, self.workload = needs("gpukit.runtime"), Workload.make(*SHAPES["small"])
            self.X, self.out = self.runtime.to_device(self.workload.X), self.runtime.empty(SHAPES["small"])
            self.params = [self.workload.params + np.float32(step / 1000) for step in reversed(range(100))]
            self.time_job()
            verify(self.workload, self.out.numpy())

    def time_parse(self) -> object:
        return needs("gpukit.expr").Batch(self.workload.expressions, fastmath=True)

    def time_job(self) -> None:
        batch = self.time_parse()
        for params in self.params:
            batch.evaluate(self.X, params, out=self.out)
        self.runtime.synchronize()


class Cpu(WallClock):
    """The NumPy path: the first 10,000 expressions on 362 rows, on the wall clock."""

    params, param_names = [["matrix", "loss"]], ["result"]
    repeat = (5, 10, 2.0)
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
