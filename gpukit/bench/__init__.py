"""True device times for asv.

This package imports nothing else of gpukit, and uses relative imports, so that a benchmark suite can load it
from the checkout while asv installs an older gpukit to measure. Importing it does not touch CUDA.
"""

from .benchmark import GpuBenchmark, Work
from .driver import missing_gpu
from .timer import Sample, Timer

__all__ = ["GpuBenchmark", "Sample", "Timer", "Work", "missing_gpu"]
