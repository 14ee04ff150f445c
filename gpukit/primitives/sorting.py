"""Sorting: checks the arguments and chooses the device."""

import operator
from typing import Any

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.primitives import cuda_sort, reference
from gpukit.primitives.checks import matching, numbers
from gpukit.primitives.cuda_sort import Order
from gpukit.runtime import Operands
from gpukit.runtime.checks import parts
from gpukit.runtime.replay import replayed


@replayed
def sort(
    keys: object,
    values: object = None,
    descending: bool = False,
    *,
    bits: tuple[int, int] | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Return the sorted keys; or, with `values`, the keys and their values. Equal keys keep their order.

    Args:
        keys: One dimension of numbers. -0.0 equals 0.0, and NaN is greater than infinity.
        values: An array as long as `keys`.
        descending: Whether the greatest come first.
        bits: For integers, `(begin, end)`: only the bits from `begin` and below `end` count. Each 8 cost a pass.
        out: The array to fill and return, or a pair of them. They may be `keys` and `values`.
        stream: The stream to run on. Without it, that of the device arrays.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """
    operands = Operands(device, stream)
    inputs = [numbers(operands, keys, "keys")]
    order = _order(inputs[0].dtype, descending, bits)
    if values is None:
        results = [operands.output(out, "out", inputs[0].shape, inputs[0].dtype, over="keys")]
    else:
        inputs.append(matching(operands, values, "values", inputs[0], "keys"))
        results = [
            operands.output(given, f"out[{i}]", inputs[i].shape, inputs[i].dtype, over=("keys", "values")[i])
            for i, given in enumerate(parts(out, "out", "keys", "values"))
        ]
    if operands.on_cpu:
        indices = reference.argsort(np.asarray(inputs[0]), order.descending, order.bits)
        for result, moved in zip(results, [np.asarray(array)[indices] for array in inputs], strict=True):
            np.asarray(result)[...] = moved
    else:
        with operands.call() as call:
            payload = 0 if values is None else inputs[1].dtype.itemsize
            source = call.input(inputs[0]).pointer, payload and call.input(inputs[1]).pointer
            target = call.output(results[0]).pointer, payload and call.output(results[1]).pointer
            cuda_sort.sort(call, inputs[0].size, order, payload, source, target)
    return operands.result("out") if values is None else (operands.result("out[0]"), operands.result("out[1]"))


@replayed
def argsort(
    keys: object,
    descending: bool = False,
    *,
    bits: tuple[int, int] | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Return the int64 indices that sort `keys`, as `sort` would."""
    operands = Operands(device, stream)
    array = numbers(operands, keys, "keys")
    order = _order(array.dtype, descending, bits)
    result = operands.output(out, "out", array.shape, np.dtype(np.int64))
    if operands.on_cpu:
        np.asarray(result)[...] = reference.argsort(np.asarray(array), order.descending, order.bits)
    else:
        with operands.call() as call:
            cuda_sort.argsort(call, call.input(array), call.output(result), order)
    return operands.result("out")


def _order(dtype: np.dtype[Any], descending: bool, bits: Any) -> Order:
    width = 8 * dtype.itemsize
    if bits is None:
        return Order(dtype, bool(descending), (0, width))
    if dtype.kind not in "iu":
        raise ArgumentError(f"bits needs integer keys, not {dtype}")
    try:
        begin, end = map(operator.index, bits)
    except (TypeError, ValueError):
        raise ArgumentError(f"bits must be two integers, (begin, end), not {bits!r}") from None
    if not 0 <= begin < end <= width:
        raise ArgumentError(f"bits must have 0 <= begin < end <= {width} for {dtype}, not {bits!r}")
    return Order(dtype, bool(descending), (begin, end))
