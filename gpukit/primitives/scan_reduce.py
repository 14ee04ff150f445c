"""Scans and reductions: checks their arguments and chooses the device."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpukit.primitives import cuda_scan, reference
from gpukit.primitives.axes import fill_rows, host_rows, one_axis, read, some_axes
from gpukit.primitives.checks import array_or_number, numbers, offsets_into
from gpukit.primitives.operators import Function, Operator, checked_reduction
from gpukit.runtime import Operands
from gpukit.runtime.replay import replayed


@replayed
def scan(
    x: object,
    op: str | Operator = "add",
    exclusive: bool = False,
    *,
    axis: int | None = -1,
    transform: str | Function | None = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Return running totals along an axis: element i combines `x[0]` to `x[i]`, or to `x[i - 1]` if `exclusive`.

    Args:
        x: Numbers, of any shape.
        op: `"add"`, `"min"`, `"max"` or an Operator, which need not be commutative.
        exclusive: Whether each element is left out of its own total. The first is then the identity.
        axis: The axis to go along. None scans all the elements, into one dimension.
        transform: A CUDA expression in `x`, applied to each element as it is read.
        dtype: The type to work in and return. By default a sum has that of `out`, or else NumPy's, in which
            integers have 64 bits. Other operators have that of `x`. For float16 and bfloat16, the work is in float32.
        out: The array to fill and return. It may be `x`.
        stream: The stream to run on. Without it, that of the device arrays.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """
    operands = Operands(device, stream)
    array = numbers(operands, x, "x", any_shape=True)
    axes = one_axis(array, axis)
    reduction = checked_reduction(operands, array, op, transform, dtype, out, indexed=False)
    result = operands.output(out, "out", axes.shape, reduction.result, over="x")
    if operands.on_cpu:
        fill_rows(result, axes, reference.scan(host_rows(array, axes), reduction, bool(exclusive)))
    else:
        with operands.call() as call:
            cuda_scan.scan_along(call, call.input(array), call.output(result), axes, reduction, bool(exclusive))
    return operands.result("out")


@replayed
def reduce(
    x: object,
    op: str | Operator = "add",
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    transform: str | Function | None = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Combine the elements along `axis`, in order. By default that is all of them, into one number.

    `axis` may be a tuple, and `keepdims` leaves each such axis with the length 1. `op` may also be `"argmin"` or
    `"argmax"`, which give the first such index. An empty axis gives the identity, or the index -1. The other arguments
    are those of `scan`.
    """
    operands = Operands(device, stream)
    array = numbers(operands, x, "x", any_shape=True)
    axes = some_axes(array, axis)
    reduction = checked_reduction(operands, array, op, transform, dtype, out, indexed=True)
    result = operands.output(out, "out", axes.resized(1 if keepdims else None), reduction.result)
    if operands.on_cpu:
        np.asarray(result)[...] = reference.reduce(host_rows(array, axes), reduction).reshape(result.shape)
    else:
        with operands.call() as call:
            cuda_scan.reduce_along(call, read(call, array, axes.order), call.output(result), axes, reduction)
    return array_or_number(operands, out)


def argmin(x: object, **options: Any) -> Any:
    """Return the index of the first NaN, or else of the first least element. The options are those of `reduce`."""
    return reduce(x, "argmin", **options)


def argmax(x: object, **options: Any) -> Any:
    """Return the index of the first NaN, or else of the first greatest element. The options are those of `reduce`."""
    return reduce(x, "argmax", **options)


@replayed
def segmented_scan(
    x: object,
    offsets: object,
    op: str | Operator = "add",
    exclusive: bool = False,
    *,
    transform: str | Function | None = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Scan `x`, and start again at each of the `offsets`. The other arguments are those of `scan`.

    Offsets on the device are not checked: wrong ones give wrong totals, but touch no other memory.
    """
    operands = Operands(device, stream)
    array = numbers(operands, x, "x")
    bounds = offsets_into(operands, offsets, array.size)
    reduction = checked_reduction(operands, array, op, transform, dtype, out, indexed=False)
    result = operands.output(out, "out", array.shape, reduction.result, over="x")
    if operands.on_cpu:
        totals = reference.segmented_scan(np.asarray(array), np.asarray(bounds), reduction, bool(exclusive))
        np.asarray(result)[...] = totals
    else:
        with operands.call() as call:
            arrays = call.input(array), call.input(bounds), call.output(result)
            cuda_scan.segmented_scan(call, *arrays, reduction, bool(exclusive))
    return operands.result("out")


@replayed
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
    """Reduce each `x[offsets[i]:offsets[i + 1]]`. Indices from argmin and argmax count from the start of `x`.

    Offsets on the device are not checked: wrong ones give wrong totals, but touch no other memory.
    """
    operands = Operands(device, stream)
    array = numbers(operands, x, "x")
    bounds = offsets_into(operands, offsets, array.size)
    reduction = checked_reduction(operands, array, op, transform, dtype, out, indexed=True)
    result = operands.output(out, "out", (bounds.size - 1,), reduction.result)
    if operands.on_cpu:
        np.asarray(result)[...] = reference.segmented_reduce(np.asarray(array), np.asarray(bounds), reduction)
    else:
        with operands.call() as call:
            cuda_scan.segmented_reduce(call, call.input(array), call.input(bounds), call.output(result), reduction)
    return operands.result("out")
