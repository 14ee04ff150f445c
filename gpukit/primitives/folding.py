"""Scans and reductions: checks their arguments and chooses the device."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpukit.errors import ArgumentError
from gpukit.primitives import cuda, reference
from gpukit.primitives.job import Job, returned
from gpukit.primitives.operators import Function, Operator, fold
from gpukit.runtime.arguments import Array


def scan(
    x: object,
    op: str | Operator = "add",
    exclusive: bool = False,
    *,
    transform: str | Function | None = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Running totals: element i combines `x[0]` to `x[i]`, or to `x[i - 1]` if `exclusive`.

    Args:
        x: One dimension of numbers.
        op: `"add"`, `"min"`, `"max"` or an Operator, which need not be commutative.
        exclusive: Whether each element is left out of its own total. The first is then the identity.
        transform: A CUDA expression in `x`, applied to each element as it is read.
        dtype: The type to work in and return. By default a sum has that of `out`, or else NumPy's, in which
            integers have 64 bits. Other operators have that of `x`.
        out: The array to fill and return. It may be `x`.
        stream: The stream to run on. Without it, that of the device arrays.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """
    job = Job(device, stream)
    array = job.input(x, "x")
    given = job.to_fill(out, "out")
    how = fold(op, transform, array.dtype, dtype, job.on_cpu, indexed=False, out=given)
    result = job.output(given, "out", array.shape, how.result, over="x")
    if job.on_cpu:
        np.asarray(result)[...] = reference.scan(np.asarray(array), how, bool(exclusive))
    else:
        with job.call() as call:
            cuda.scan(call, call.input(array), call.output(result), how, bool(exclusive))
    return returned(out, result)


def reduce(
    x: object,
    op: str | Operator = "add",
    *,
    transform: str | Function | None = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """All of `x`, of any shape, combined in order: a NumPy number, or a device array of shape ().

    `op` may also be `"argmin"` or `"argmax"`, which give the first such index. Empty input gives the identity, or
    the index -1. The other arguments are those of `scan`.
    """
    job = Job(device, stream)
    array = job.input(x, "x", any_shape=True)
    given = job.to_fill(out, "out")
    how = fold(op, transform, array.dtype, dtype, job.on_cpu, indexed=True, out=given)
    if out is None and job.on_device:
        with job.call() as call:
            total = call.scalar(how.result)
            cuda.reduce(call, call.input(array), total, how)
        return total
    result = job.output(given, "out", (), how.result)
    if job.on_cpu:
        np.asarray(result)[...] = reference.reduce(np.asarray(array), how)
    else:
        with job.call() as call:
            cuda.reduce(call, call.input(array), call.output(result), how)
    return np.asarray(result)[()] if out is None else out


def argmin(x: object, **options: Any) -> Any:
    """`reduce(x, "argmin")`: the index of the first NaN, or else of the first least element."""
    return reduce(x, "argmin", **options)


def argmax(x: object, **options: Any) -> Any:
    """`reduce(x, "argmax")`: the index of the first NaN, or else of the first greatest element."""
    return reduce(x, "argmax", **options)


def segmented_reduce(
    x: object,
    offsets: object,
    op: str | Operator = "add",
    *,
    transform: str | Function | None = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """`reduce` of each `x[offsets[i]:offsets[i + 1]]`. Indices from argmin and argmax count from the start of `x`.

    Offsets on the device are not checked: wrong ones give wrong totals, but touch no other memory.
    """
    job = Job(device, stream)
    array, bounds = job.input(x, "x"), job.input(offsets, "offsets")
    _check_offsets(bounds, array.size)
    given = job.to_fill(out, "out")
    how = fold(op, transform, array.dtype, dtype, job.on_cpu, indexed=True, out=given)
    result = job.output(given, "out", (bounds.size - 1,), how.result)
    if job.on_cpu:
        np.asarray(result)[...] = reference.segmented_reduce(np.asarray(array), np.asarray(bounds), how)
    else:
        with job.call() as call:
            cuda.segmented_reduce(call, call.input(array), call.input(bounds), call.output(result), how)
    return returned(out, result)


def _check_offsets(offsets: Array, n: int) -> None:
    if not offsets.size:
        raise ArgumentError("offsets is empty, but needs one element more than there are segments")
    if offsets.dtype.kind not in "iu":
        raise ArgumentError(f"offsets must hold integers, not {offsets.dtype}")
    if isinstance(offsets, np.ndarray):
        if (falls := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
            raise ArgumentError(f"offsets must not decrease, but does at index {falls[0] + 1}")
        if int(offsets[0]) < 0 or int(offsets[-1]) > n:
            raise ArgumentError(f"offsets runs from {offsets[0]} to {offsets[-1]}, but x has {n:,} elements")
