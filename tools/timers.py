"""Set gpukit's timer beside Triton's and PyTorch's, for accuracy and for the time that each takes.

Run it from the repository's root, as `python -m tools.timers`. It needs PyTorch and Triton, and half a minute.

The yardstick is none of the three: it is what PyTorch's profiler reports for the call's kernels, added up, when the
call starts with a cold L2 cache. Each timer runs with its defaults, and is asked for a median.
"""

import statistics
import time
from collections.abc import Callable

import torch
import triton.testing
from torch.profiler import ProfilerActivity, profile
from torch.utils.benchmark import Timer

from gpukit import bench

Work = Callable[[], object]
REPEATS, PROFILED = 5, 50

TIMERS: dict[str, Callable[[Work], float]] = {
    "measure": lambda work: bench.measure(work).seconds,
    "do_bench": lambda work: triton.testing.do_bench(work, return_mode="median") / 1000,
    "torch Timer": lambda work: Timer("work()", globals={"work": work}).blocked_autorange().median,
}


def workloads() -> dict[str, Work]:
    small, medium, large = (torch.randn(rows, 1024, device="cuda") for rows in (1, 2048, 65536))
    matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
    return {
        "add, 4 KiB": lambda: small + 1,
        "add, 8 MiB": lambda: medium + 1,
        "add, 256 MiB": lambda: large + 1,
        "matrix product": lambda: matrix @ matrix,
        "50 adds of 4 KiB": lambda: [small + 1 for _ in range(50)],
    }


def kernel_time(work: Work) -> float:
    flush = torch.empty(2 * torch.cuda.get_device_properties(0).L2_cache_size, dtype=torch.uint8, device="cuda")
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(PROFILED):
            flush.zero_()
            work()
            torch.cuda.synchronize()
    kernels = [event for event in profiler.key_averages() if "FillFunctor" not in event.key]
    return sum(event.self_device_time_total for event in kernels) / PROFILED / 1e6


def main() -> None:
    works, cells = workloads(), {}
    for timer in TIMERS.values():  # each has something to load in its first use
        timer(works["add, 4 KiB"])
    for name, work in works.items():
        work()
        cells[name] = []
        for timer in TIMERS.values():
            start = time.perf_counter()
            found = [timer(work) * 1e6 for _ in range(REPEATS)]
            taken = (time.perf_counter() - start) / REPEATS
            cells[name].append(f"{statistics.median(found):.1f} ± {statistics.stdev(found):.1f} µs, in {taken:.2f} s")
    print(" | ".join(["Work", "Its kernels", *TIMERS]))
    for name, work in works.items():  # last, because the profiler keeps CUPTI, which `measure` uses too
        print(" | ".join([name, f"{kernel_time(work) * 1e6:.1f} µs", *cells[name]]))


if __name__ == "__main__":
    main()
