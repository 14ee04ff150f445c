"""Paired runs: two commits timed in turns on one machine, in fresh pairs of processes, until each case is decided."""

from gpukit.extras import require

for _module in ("asv", "filelock"):
    require(_module, "bench")

from gpukit.paired.bisection import Bisection  # noqa: E402
from gpukit.paired.run import PairedRun  # noqa: E402

__all__ = ["Bisection", "PairedRun"]
