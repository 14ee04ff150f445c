"""Sets another project up for benchmarking."""

from gpukit.scaffold.project import Outcome, init

__all__ = ["Outcome", "init"]
