"""How often a paired run finds a small slowdown, in real kernels near 10 µs, 25 µs, 100 µs and 1 ms. It needs a GPU.

    python -m tools.verdicts.sensitivity RUNS [PERCENT [KERNEL...]]

finds the sizes at which the calls of workloads.py take those times, and PERCENT more (2 by default). It commits both,
and makes RUNS paired runs with the default settings. The slowdown that it prints is the mean over all their pairs.
"""

import json
import math
import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path

from gpukit.bench.case import Case
from gpukit.bench.placement import PLACEMENTS, spread
from gpukit.bench.quantities import duration
from gpukit.bench.sampling import Budget
from gpukit.bench.timer import nothing
from tools.verdicts import workloads
from tools.verdicts.scratch import Scratch, compared

SUITE = """
from gpukit.bench import GpuBenchmark
from sizes import SIZES
from tools.verdicts import workloads

class Real(GpuBenchmark):
    params, one_process, time_call = [list(SIZES)], True, None

    def prepare(self, name):
        self.call = getattr(workloads, name)(SIZES[name])

    def run(self, name):
        self.call()
"""


def seconds(name: str, size: int) -> float:
    def prepare() -> Case:
        (call := getattr(workloads, name)(size))()
        return Case(call, nothing, 0, None)

    case = prepare()
    others = spread(prepare, PLACEMENTS - 1 if case.short else 0)
    return statistics.fmean(case.device_samples(Budget(5, 1000, 0.1), others)[0])


def calibrate(share: float, names: list[str]) -> list[dict[str, int]]:
    """The sizes for both sides. A kernel's time rises in steps, so the larger one is found by bisection."""
    base, head = {}, {}
    for name in names:
        size = int(workloads.GUESSES[name] * workloads.SECONDS[name] / seconds(name, workloads.GUESSES[name]))
        low, high, misses = size, int(size * (1 + 6 * share)), {}
        for _ in range(6):
            middle = (low + high) // 2
            misses[middle] = seconds(name, middle) / seconds(name, size) - 1 - share
            low, high = (middle, high) if misses[middle] < 0 else (low, middle)
        base[name], head[name] = size, min(misses, key=lambda tried: abs(misses[tried]))
        if abs(miss := misses[head[name]]) > share / 4:
            raise RuntimeError(f"no size makes {name} {share:.1%} slower; the nearest gives {share + miss:.1%}")
    return [base, head]


def main(root: Path, runs: str, percent: str = "2", *kernels: str) -> None:
    names = list(kernels or workloads.SECONDS)
    with multiprocessing.get_context("fork").Pool(1) as pool:  # its context must be gone before the runs
        sides = pool.apply(calibrate, [float(percent) / 100, names])
    project = Scratch(root, SUITE)
    commits = [project.commit({"sizes.py": f"SIZES = {json.dumps(sizes)}"}) for sizes in sides]
    rows = []
    for number in range(1, int(runs) + 1):
        start = time.monotonic()
        rows += (found := compared(root, *commits, "--run"))
        verdicts = (f"{row['verdict']} {row['ratio'] or 0:.4f} in {len(row['current']['pairs'])}" for row in found)
        print(f"Run {number}, {time.monotonic() - start:.0f} s: {', '.join(verdicts)}", flush=True)
    print("\n| Kernel | Time | Slowdown | Found | Pairs |\n|---|--:|--:|--:|--:|")
    for name in names:
        own = [row for row in rows if f"'{name}'" in row["name"]]
        pairs = [pair for row in own for pair in zip(row["previous"]["pairs"], row["current"]["pairs"], strict=True)]
        slowdown = math.expm1(statistics.fmean(math.log(new / old) for old, new in pairs))
        found = f"{sum(row['verdict'] == 'slower' for row in own)} of {len(own)}"
        print(f"| {name} | {duration(pairs[0][0])} | {slowdown:.1%} | {found} | {len(pairs) / len(own):.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
