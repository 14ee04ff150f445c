"""Benchmarks over many commits, in shards that survive time limits, preemption and crashes: on Slurm, or locally."""

from gpukit.extras import require

for _module in ("asv", "filelock", "psutil", "submitit"):
    require(_module, "snapshot")

from gpukit.snapshot.plan import Plan  # noqa: E402
from gpukit.snapshot.progress import Failure, State, Status  # noqa: E402
from gpukit.snapshot.settings import Settings  # noqa: E402
from gpukit.snapshot.snapshot import Snapshot  # noqa: E402

__all__ = ["Failure", "Plan", "Settings", "Snapshot", "State", "Status"]
