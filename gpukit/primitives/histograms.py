"""Histograms: checks the arguments and chooses the device."""

from numbers import Number
from typing import Any

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.primitives import cuda, reference
from gpukit.primitives.bins import EvenBins, even_bins
from gpukit.primitives.checks import numbers
from gpukit.runtime import Array, Operands
from gpukit.runtime.dtypes import widened
from gpukit.runtime.replay import replayed

MAX_BINS = 2**24


@replayed
def histogram(
    x: object,
    bins: object,
    range: tuple[float, float] | None = None,
    *,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Return the int64 counts of `numpy.histogram`. A bin holds its lower edge, and the last its upper edge too.

    Args:
        x: Numbers, of any shape. Those outside the edges, and NaNs, are not counted. Halves count as float32.
        bins: The number of even bins; or an array of rising edges, which is not checked if it is on the device.
        range: The outer edges of even bins.
        out: The array to fill and return.
        stream: The stream to run on. Without it, that of the device arrays.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """
    operands = Operands(device, stream)
    array = numbers(operands, x, "x", any_shape=True)
    edges: EvenBins | Array
    if isinstance(bins, (Number, str)):
        count = _count(bins)
        edges = even_bins(np.dtype(np.uint8) if array.dtype == bool else widened(array.dtype), count, *_ends(range))
    else:
        edges = numbers(operands, bins, "bins")
        count = _count(edges.size - 1)
        if range is not None:
            raise ArgumentError("range has no meaning when bins gives the edges")
        if isinstance(edges, np.ndarray) and not (edges[:-1] <= edges[1:]).all():
            raise ArgumentError("the edges in bins must not decrease, or be NaN")
    result = operands.output(out, "out", (count,), np.dtype(np.int64))
    if operands.on_cpu:
        table = edges.edges() if isinstance(edges, EvenBins) else np.asarray(edges)
        np.asarray(result)[...] = reference.histogram(np.asarray(array), table)
    else:
        with operands.call() as call:
            on_device = edges if isinstance(edges, EvenBins) else call.input(edges)
            cuda.histogram(call, call.input(array), on_device, call.output(result))
    return operands.result("out")


def _count(bins: object) -> int:
    if not isinstance(bins, (int, np.integer)) or not 1 <= int(bins) <= MAX_BINS:
        raise ArgumentError(f"bins must give 1 to {MAX_BINS:,} bins, as an integer or as their edges, not {bins!r}")
    return int(bins)


def _ends(ends: Any) -> tuple[Any, Any]:
    """Check a range. NumPy's own floats are kept, because their type decides that of the edges."""
    if ends is None:
        raise ArgumentError("range is missing: even bins need their outer edges, as (low, high)")
    try:
        if isinstance(ends, (str, bytes)):
            raise TypeError
        low, high = (end if isinstance(end, (np.float32, np.float64)) else float(end) for end in ends)
    except (TypeError, ValueError, OverflowError):
        raise ArgumentError(f"range must be two numbers, (low, high), not {ends!r}") from None
    return low, high
