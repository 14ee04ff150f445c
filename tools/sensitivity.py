"""How often `gpukit compare` finds a 2% slowdown, and how often it reports one where there is none.

    python -m tools.sensitivity 40 samples.json

times eight kernels, each also with 2% more work, in 40 processes, and then compares every process with every other.
If the file exists, only the comparison is done.
"""

import itertools
import json
import multiprocessing
import random
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from asv_runner.statistics import compute_stats

import gpukit
from gpukit.bench import GpuBenchmark
from gpukit.bench.measure import Case
from gpukit.bench.placement import spread
from gpukit.bench.sampling import Budget
from gpukit.bench.timer import nothing
from gpukit.report.comparison import Change, Verdict, judge
from gpukit.report.results import Result, Spread
from gpukit.runtime import Call

SLOWDOWN = 1.02
SUITE = 100
TIMES = {"10 µs, 16 placements": (1e-5, 16), "25 µs": (2.5e-5, 1), "100 µs": (1e-4, 1), "1 ms": (1e-3, 1)}
UNITS_A_SECOND = {"memory": 8e10, "arithmetic": 8e7}
BLOCK, ARITHMETIC_BLOCKS = 256, 128

Run = dict[str, tuple[list[float], dict[str, float]]]
"""One process's samples and series, by case."""


def sampler() -> Callable[[str, int, int], tuple[list[float], dict[str, float]]]:
    """Takes the samples of a kernel with `n` units of work, on new arrays, as GpuBenchmark would."""
    source = Path(__file__).with_suffix(".cu")
    kernels = {name: gpukit.Kernel.from_file(source, name) for name in UNITS_A_SECOND}

    def prepare(name: str, n: int) -> Case:
        grid = -(-n // BLOCK) if name == "memory" else ARITHMETIC_BLOCKS
        x, y = (gpukit.empty(4 * grid * BLOCK, np.float32) for _ in range(2))
        launch, call = kernels[name].prepare(grid=grid, block=BLOCK), Call(None, [])

        def run() -> None:
            launch(call, (x.pointer, y.pointer, n))

        run()
        return Case(run, nothing, 0, None)

    def sample(name: str, n: int, placements: int) -> tuple[list[float], dict[str, float]]:
        first, others = prepare(name, n), spread(lambda: prepare(name, n), placements - 1)
        return first.device_samples(Budget(*GpuBenchmark.repeat), others)

    return sample


def calibrate() -> dict[str, tuple[str, int, int]]:
    """The work that gives each time, and 2% more than that time."""
    sample, cases = sampler(), {}
    for name, rate in UNITS_A_SECOND.items():
        for label, (seconds, places) in TIMES.items():
            n = int(rate * seconds)
            for _ in range(4 if seconds < 1e-4 else 2):
                n = int(n * seconds / statistics.median(sample(name, n, places)[0]))
            base, tenth_more = (statistics.median(sample(name, m, places)[0]) for m in (n, n + n // 10))
            more = round((SLOWDOWN - 1) * base * (n // 10) / (tenth_more - base))
            cases |= {f"{name}, {label}": (name, n, places), f"{name}, {label}, slower": (name, n + more, places)}
    return cases


def measure(cases: dict[str, tuple[str, int, int]]) -> Run:
    sample = sampler()
    return {label: sample(*cases[label]) for label in random.sample(list(cases), len(cases))}


def as_result(samples: list[float], series: dict[str, float]) -> Result:
    """As asv would store it."""
    value, stats = compute_stats(samples, 1)
    spread = Spread(*(stats[key] for key in ("repeat", "q_25", "q_75", "ci_99_a", "ci_99_b")))
    return Result("time_device", (), value, "1", "", 0, 0, "", None, spread=spread, series=series)


def report(runs: list[Run]) -> None:
    """A slowdown must be found as the only one among SUITE cases; the rest are stand-ins that never vary."""
    results = [{label: as_result(*taken) for label, taken in run.items()} for run in runs]
    kernels = sorted(label for label in results[0] if f"{label}, slower" in results[0])
    pairs = list(itertools.permutations(results, 2))

    def slower(cases: list[tuple[Result, Result]]) -> list[bool]:
        changes = [Change("", "seconds", base, head, Verdict.SAME) for base, head in cases]
        return [change.verdict is Verdict.SLOWER for change in judge(changes, {})]

    print(
        f"{len(runs)} processes, {len(pairs)} ordered pairs\n\n"
        "| Kernel | Slowdown | Found | False alarms |\n|---|--:|--:|--:|"
    )
    for kernel in kernels:
        slow = f"{kernel}, slower"
        planted = statistics.fmean(run[slow].value / run[kernel].value for run in results) - 1
        found = statistics.fmean(
            slower([(a[kernel], b[slow]), *[(a[kernel], a[kernel])] * (SUITE - 1)])[0] for a, b in pairs
        )
        alarms = statistics.fmean(slower([(a[case], b[case])])[0] for a, b in pairs for case in (kernel, slow))
        print(f"| {kernel} | {planted:.2%} | {found:.1%} | {alarms:.1%} |")
    alarms = statistics.fmean(any(slower([(a[case], b[case]) for case in a])) for a, b in pairs)
    print(f"\nComparisons of all {len(results[0])} cases with an alarm: {alarms:.2%}")


def main(processes: str, name: str) -> None:
    path = Path(name)
    if not path.exists():
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            cases = pool.apply(calibrate)
            runs = [pool.apply(measure, [cases]) for _ in range(int(processes))]
        path.write_text(json.dumps({"version": 1, "runs": runs}))
    report(json.loads(path.read_text())["runs"])


if __name__ == "__main__":
    main(*sys.argv[1:])
