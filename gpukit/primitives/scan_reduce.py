"""Scans and reductions: checks their arguments and chooses the device."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpukit.errors import ArgumentError
from gpukit.primitives import cuda, reference
from gpukit.primitives.checks import numbers
from gpukit.primitives.operators import Function, Operator, reduction_for
from gpukit.runtime import Array, Operands
from gpukit.runtime.replay import replayed


@replayed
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
    """Return running totals: element i combines `x[0]` to `x[i]`, or to `x[i - 1]` if `exclusive`.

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
    operands = Operands(device, stream)
    array = numbers(operands, x, "x")
    reduction = reduction_for(op, transform, array.dtype, dtype, operands.on_cpu, False, _out_type(operands, out))
    result = operands.output(out, "out", array.shape, reduction.result, over="x")
    if operands.on_cpu:
        np.asarray(result)[...] = reference.scan(np.asarray(array), reduction, bool(exclusive))
    else:
        with operands.call() as call:
            cuda.scan(call, call.input(array), call.output(result), reduction, bool(exclusive))
    return operands.result("out")


@replayed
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
    """Combine all of `x`, of any shape, in order, into a NumPy number or a device array of shape ().

    `op` may also be `"argmin"` or `"argmax"`, which give the first such index. Empty input gives the identity, or
    the index -1. The other arguments are those of `scan`.
    """
    operands = Operands(device, stream)
    array = numbers(operands, x, "x", any_shape=True)
    reduction = reduction_for(op, transform, array.dtype, dtype, operands.on_cpu, True, _out_type(operands, out))
    result = operands.output(out, "out", (), reduction.result)
    if operands.on_cpu:
        np.asarray(result)[...] = reference.reduce(np.asarray(array), reduction)
    else:
        with operands.call() as call:
            cuda.reduce(call, call.input(array), call.output(result), reduction)
    return result[()] if out is None and isinstance(result, np.ndarray) else operands.result("out")


def argmin(x: object, **options: Any) -> Any:
    """Return the index of the first NaN, or else of the first least element."""
    return reduce(x, "argmin", **options)


def argmax(x: object, **options: Any) -> Any:
    """Return the index of the first NaN, or else of the first greatest element."""
    return reduce(x, "argmax", **options)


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
    array, bounds = numbers(operands, x, "x"), numbers(operands, offsets, "offsets")
    _check_offsets(bounds, array.size)
    reduction = reduction_for(op, transform, array.dtype, dtype, operands.on_cpu, True, _out_type(operands, out))
    result = operands.output(out, "out", (bounds.size - 1,), reduction.result)
    if operands.on_cpu:
        np.asarray(result)[...] = reference.segmented_reduce(np.asarray(array), np.asarray(bounds), reduction)
    else:
        with operands.call() as call:
            cuda.segmented_reduce(call, call.input(array), call.input(bounds), call.output(result), reduction)
    return operands.result("out")


def _out_type(operands: Operands, out: object) -> np.dtype[Any] | None:
    array = operands.given(out, "out")
    return None if array is None else array.dtype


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
