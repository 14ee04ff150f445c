"""True device times, for asv and for scripts.

What asv runs of it imports nothing else of gpukit, and uses relative imports, so that a benchmark suite can load it
from the checkout while asv installs an older gpukit to measure. Importing it does not touch CUDA.
"""

from .auditing import Audit, audit
from .benchmark import GpuBenchmark
from .case import Work
from .cupti import AuditUnavailableError
from .driver import missing_gpu
from .outcomes import Ratios, Timing
from .timer import Sample, Timer
from .timing import compare, measure

__all__ = [
    "Audit",
    "AuditUnavailableError",
    "GpuBenchmark",
    "Ratios",
    "Sample",
    "Timer",
    "Timing",
    "Work",
    "audit",
    "compare",
    "measure",
    "missing_gpu",
]
