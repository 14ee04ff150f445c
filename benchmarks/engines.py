"""The two engines of expr, with the time to compile. Each sample starts with an empty cache of transpiled code."""

import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from unittest import mock

from .harness import WallClock, needs, needs_compiler
from .oracle import verify
from .population import SHAPES, Workload

ENGINES = ["interpreter", "ptx", "auto"]


@contextlib.contextmanager
def cold_cache() -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, GPUKIT_CACHE_DIR=folder),
    ):
        yield


def loop_times(work: Workload, engine: str, calls: Sequence[int]) -> list[float]:
    """The seconds from the text to the end of each of these calls, in a loop that waits for every loss."""
    expr, runtime = needs("gpukit.expr"), needs("gpukit.runtime")
    arrays, out = [runtime.to_device(a) for a in (work.X, work.y, work.params)], runtime.empty(len(work.expressions))
    expr.Batch(work.expressions, fastmath=True, engine="interpreter").loss(*arrays, out=out)  # gpukit's own kernels
    runtime.synchronize()
    with cold_cache():
        start, ends = time.perf_counter(), []
        batch = expr.Batch(work.expressions, fastmath=True, engine=engine)
        for _ in range(max(calls)):
            batch.loss(*arrays, out=out)
            runtime.synchronize()
            ends.append(time.perf_counter() - start)
    verify(work, out.numpy())
    return [ends[n - 1] for n in calls]


class Transpile(WallClock):
    """10,000 expressions from text to loaded code for their losses, on the wall clock, on all cores."""

    repeat, timeout = 3, 300.0
    workload = None

    def setup(self) -> None:
        if self.workload is None:
            needs_compiler()
            needs("gpukit.expr.ptx")
            self.workload = work = Workload.make(10_000, 362)
            verify(work, self.time_cold().loss(work.X, work.y, work.params))

    def time_cold(self) -> object:
        with cold_cache():
            self.batch = needs("gpukit.expr").Batch(self.workload.expressions, fastmath=True, engine="ptx")
            self.batch.compile("mse")
        return self.batch


class Crossover:
    """The wall-clock time of a loop of losses, 1,000 expressions on a million rows, from the text on."""

    params, param_names = [ENGINES, [1, 4, 16, 64, 128, 256, 512, 1024, 2048]], ["engine", "calls"]
    version, unit, timeout = "1", "seconds", 300.0

    def setup_cache(self) -> dict[tuple[str, int], float]:
        """One loop gives the times of all the shorter ones. Those that compile vary, so they run three times."""
        try:
            needs_compiler()
            needs("gpukit.expr.ptx")
        except NotImplementedError:
            return {}
        work, calls, times = Workload.make(*SHAPES["large"]), self.params[1], {}
        for engine in ENGINES:
            loops = [loop_times(work, engine, calls) for _ in range(1 if engine == "interpreter" else 3)]
            times |= {(engine, n): statistics.median(own) for n, *own in zip(calls, *loops, strict=True)}
        return times

    def setup(self, times: dict[tuple[str, int], float], engine: str, calls: int) -> None:
        if not times:
            raise NotImplementedError("needs a GPU, and a commit with the PTX engine")

    def track_loop(self, times: dict[tuple[str, int], float], engine: str, calls: int) -> float:
        return times[engine, calls]
