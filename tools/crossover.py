"""Measure the constants of gpukit/expr/tuning.py on this machine, and how far engine="auto" falls behind.

Run it from the repository's root, as `python -m tools.crossover`. It takes about two minutes on 16 cores.
"""

import statistics
import time
from collections.abc import Callable

import numpy as np

import gpukit
from benchmarks.engines import ENGINES, cold_cache, loop_times
from benchmarks.population import SHAPES, Workload
from gpukit.bench import Timer
from gpukit.expr import Batch, tuning
from gpukit.expr.mode import Mode
from gpukit.expr.ptx import build

CALLS = {"small": 200, "medium": 1000, "large": 1500}


def call_time(work: Callable[[], object]) -> float:
    work()
    timer = Timer(work)
    return statistics.median(timer.call_time() for _ in range(9))


def rates(work: Workload, dtype: str, fastmath: bool) -> None:
    arrays = [gpukit.to_device(a, dtype) for a in (work.X, work.y, work.params)]
    out, rows = gpukit.empty(len(work.expressions), dtype), len(work.X)
    interpreter, ptx = (Batch(work.expressions, None, "gpukit", dtype, name, fastmath) for name in ENGINES[:2])
    ptx.compile("mae")  # brings in the library of functions, which is made once
    with cold_cache():
        start = time.perf_counter()
        ptx.compile("mse")
        compiling = time.perf_counter() - start
    times = [call_time(lambda batch=batch: batch.loss(*arrays, out=out)) for batch in (interpreter, ptx)]
    nodes, mode = len(ptx.postfix.ops), Mode(np.dtype(dtype), fastmath, loss=True)
    model = tuning.estimate(mode, len(ptx), nodes, rows, gpukit.runtime.device().multiprocessors, build.cores())
    print(f"{len(ptx):,} x {rows:,}, {dtype}{', fast' * fastmath}")
    for name, measured, expected in zip(model._fields, [*times, compiling], model, strict=False):
        print(f"  {name:12} {measured * 1e6:12,.0f} µs, which is {measured / expected:.2f} of the model's")


def main() -> None:
    for dtype, fastmath in (("float32", True), ("float32", False), ("float64", False)):
        rates(Workload.make(*SHAPES["large"]), dtype, fastmath)
    rates(Workload.make(*SHAPES["medium"]), "float32", fastmath=True)
    for name, shape in SHAPES.items():
        work = Workload.make(*shape)
        repeats, calls = 1 if name == "small" else 3, range(1, CALLS[name] + 1)
        times = np.median([[loop_times(work, engine, calls) for engine in ENGINES] for _ in range(repeats)], axis=0)
        behind, ahead = times[2] / times[:2].min(axis=0) - 1, np.flatnonzero(times[1] < times[0])
        print(f"{name}: auto takes at most {1 + behind.max():.2f} of the better time, at call {calls[behind.argmax()]}")
        print(f"  ptx leads from call {calls[ahead[0]]}" if len(ahead) else "  ptx never leads")


if __name__ == "__main__":
    main()
