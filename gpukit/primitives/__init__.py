"""Scans, reductions, selection, sorting and histograms."""

from gpukit.primitives.histograms import histogram
from gpukit.primitives.operators import Function, Operator
from gpukit.primitives.scan_reduce import argmax, argmin, reduce, scan, segmented_reduce
from gpukit.primitives.selection import Selection, partition, run_length_encode, select
from gpukit.primitives.sorting import argsort, sort

__all__ = [
    "Function",
    "Operator",
    "Selection",
    "argmax",
    "argmin",
    "argsort",
    "histogram",
    "partition",
    "reduce",
    "run_length_encode",
    "scan",
    "segmented_reduce",
    "select",
    "sort",
]
