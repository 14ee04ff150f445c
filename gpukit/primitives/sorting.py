"""Sorting: checks the arguments and chooses the device."""

import operator
from typing import Any

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.primitives import cuda_sort, reference
from gpukit.primitives.cuda_sort import Order
from gpukit.primitives.job import Job, parts, returned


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
    """The sorted keys; or, with `values`, the keys and the values that go with them. Equal keys keep their order.

    Args:
        keys: One dimension of numbers. -0.0 equals 0.0, and NaN is greater than infinity.
        values: An array as long as `keys`.
        descending: Whether the greatest come first.
        bits: For integers, `(begin, end)`: only the bits from `begin` and below `end` count. Each 8 cost a pass.
        out: The array to fill and return, or a pair of them. They may be `keys` and `values`.
        stream: The stream to run on. Without it, that of the device arrays.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """
    job = Job(device, stream)
    inputs = {"keys": job.input(keys, "keys")}
    order = _order(inputs["keys"].dtype, descending, bits)
    given = {"out": out}
    if values is not None:
        inputs["values"] = job.input(values, "values", like="keys")
        given = dict(zip(("out[0]", "out[1]"), parts(out, "out", "keys", "values"), strict=True))
    results = [
        job.output(given[name], name, array.shape, array.dtype, over=source)
        for name, (source, array) in zip(given, inputs.items(), strict=True)
    ]
    if job.on_cpu:
        indices = reference.argsort(np.asarray(inputs["keys"]), order.descending, order.bits)
        for result, moved in zip(results, [np.asarray(array)[indices] for array in inputs.values()], strict=True):
            np.asarray(result)[...] = moved
    else:
        with job.call() as call:
            cuda_sort.sort(call, [*map(call.input, inputs.values())], [*map(call.output, results)], order)
    answer = tuple(map(returned, given.values(), results))
    return answer[0] if values is None else answer


def argsort(
    keys: object,
    descending: bool = False,
    *,
    bits: tuple[int, int] | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """The int64 indices that sort `keys`, as `sort` would."""
    job = Job(device, stream)
    array = job.input(keys, "keys")
    order = _order(array.dtype, descending, bits)
    result = job.output(out, "out", array.shape, np.dtype(np.int64))
    if job.on_cpu:
        np.asarray(result)[...] = reference.argsort(np.asarray(array), order.descending, order.bits)
    else:
        with job.call() as call:
            cuda_sort.argsort(call, call.input(array), call.output(result), order)
    return returned(out, result)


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
