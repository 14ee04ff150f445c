"""True device times for asv.

This package imports nothing else of gpukit, and uses relative imports, so that a benchmark suite can load it
from the checkout while asv installs an older gpukit to measure. Importing it does not touch CUDA.
"""

from .auditing import Audit, audit
from .benchmark import GpuBenchmark
from .cupti import AuditUnavailableError
from .driver import missing_gpu
from .measure import Work
from .timer import Sample, Timer

__all__ = ["Audit", "AuditUnavailableError", "GpuBenchmark", "Sample", "Timer", "Work", "audit", "missing_gpu"]
