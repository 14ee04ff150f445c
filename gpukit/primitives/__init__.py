"""Scans, reductions, selection, sorting and histograms."""

from gpukit.primitives.binning import histogram
from gpukit.primitives.compacting import Selection, partition, run_length_encode, select
from gpukit.primitives.folding import argmax, argmin, reduce, scan, segmented_reduce
from gpukit.primitives.operators import Function, Operator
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
