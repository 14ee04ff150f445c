"""Turns other harnesses' output into asv results. docs/importing.md says what is kept of each format."""

from gpukit.report.importers.model import Measurement, Run
from gpukit.report.importers.reading import read_runs
from gpukit.report.importers.storing import store_runs

__all__ = ["Measurement", "Run", "read_runs", "store_runs"]
