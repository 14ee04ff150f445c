"""Scans, reductions, selection, sorting, top-k, searching and histograms."""

from gpukit.primitives.histograms import histogram
from gpukit.primitives.operators import Function, Operator
from gpukit.primitives.scan_reduce import argmax, argmin, reduce, scan, segmented_reduce, segmented_scan
from gpukit.primitives.selection import Selection, partition, reduce_by_key, run_length_encode, select, unique
from gpukit.primitives.sorting import argsort, searchsorted, segmented_sort, sort, topk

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
    "reduce_by_key",
    "run_length_encode",
    "scan",
    "searchsorted",
    "segmented_reduce",
    "segmented_scan",
    "segmented_sort",
    "select",
    "sort",
    "topk",
    "unique",
]
