"""Sorting, top-k and searching: checks the arguments and chooses the device."""

from typing import Any

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.primitives import cuda, cuda_scan, cuda_sort, cuda_topk, reference
from gpukit.primitives.axes import fill_rows, host_rows, one_axis, read, written
from gpukit.primitives.checks import INT64, array_or_number, matching, numbers, offsets_into
from gpukit.primitives.cuda_radix import Pair, Rows
from gpukit.primitives.operators import reduction_for
from gpukit.primitives.order import Order
from gpukit.runtime import Array, DeviceArray, Operands
from gpukit.runtime.checks import choose, integer, parts
from gpukit.runtime.replay import replayed


@replayed
def sort(
    keys: object,
    values: object = None,
    descending: bool = False,
    *,
    axis: int | None = -1,
    return_indices: bool = False,
    bits: tuple[int, int] | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Return the sorted keys; or, with `values`, the keys and their values. Equal keys keep their order.

    Args:
        keys: Numbers, of any shape. -0.0 equals 0.0, and NaN is greater than infinity.
        values: An array of the same shape.
        descending: Whether the greatest come first.
        axis: The axis to sort along. None sorts all the keys, into one dimension.
        return_indices: Whether to return the keys and their int64 indices along the axis, in place of values.
        bits: For integers, `(begin, end)`: only the bits from `begin` and below `end` count. Each 8 cost a pass.
        out: The array to fill and return, or a pair of them. They may be `keys` and `values`.
        stream: The stream to run on. Without it, that of the device arrays.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """
    if return_indices and values is not None:
        raise ArgumentError("give values or return_indices, not both")
    operands = Operands(device, stream)
    inputs = _inputs(operands, numbers(operands, keys, "keys", any_shape=True), values)
    axes, order = one_axis(inputs[0], axis), Order.of(inputs[0].dtype, descending, bits)
    results = _outputs(operands, inputs, axes.shape, out, bool(return_indices))
    if operands.on_cpu:
        matrices = [host_rows(array, axes) for array in inputs]
        indices = reference.argsort(matrices[0], order)
        moved = [np.take_along_axis(matrix, indices, 1) for matrix in matrices]
        for result, found in zip(results.values(), [*moved, indices], strict=False):
            fill_rows(result, axes, found)
    else:
        with operands.call() as call:
            rows, last = Rows(axes.length, axes.rows), axes.last
            source = _pair([read(call, array, last) for array in inputs])
            target = _pair([written(call, array, last) for array in results.values()])
            if return_indices:
                cuda_sort.argsort(call, rows, order, source[0], *target)
            else:
                cuda_sort.sort(call, rows, order, _payload(inputs), source, target)
    return operands.result("out") if len(results) == 1 else tuple(map(operands.result, results))


@replayed
def argsort(
    keys: object,
    descending: bool = False,
    *,
    axis: int | None = -1,
    bits: tuple[int, int] | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Return the int64 indices along `axis` that sort `keys`, as `sort` would."""
    operands = Operands(device, stream)
    array = numbers(operands, keys, "keys", any_shape=True)
    axes, order = one_axis(array, axis), Order.of(array.dtype, descending, bits)
    result = operands.output(out, "out", axes.shape, INT64)
    if operands.on_cpu:
        fill_rows(result, axes, reference.argsort(host_rows(array, axes), order))
    else:
        with operands.call() as call:
            source, target = read(call, array, axes.last), written(call, result, axes.last)
            cuda_sort.argsort(call, Rows(axes.length, axes.rows), order, source.pointer, 0, target.pointer)
    return operands.result("out")


@replayed
def segmented_sort(
    keys: object,
    offsets: object,
    values: object = None,
    descending: bool = False,
    *,
    bits: tuple[int, int] | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Cut `keys` at each of the `offsets`, and sort each part. The other arguments are those of `sort`.

    Offsets on the device are not checked: one that falls, or lies outside the keys, makes no cut.
    """
    operands = Operands(device, stream)
    inputs = _inputs(operands, numbers(operands, keys, "keys"), values)
    bounds, order = offsets_into(operands, offsets, inputs[0].size), Order.of(inputs[0].dtype, descending, bits)
    results = _outputs(operands, inputs, inputs[0].shape, out, False)
    if operands.on_cpu:
        indices = reference.segmented_argsort(np.asarray(inputs[0]), np.asarray(bounds), order)
        for result, moved in zip(results.values(), [np.asarray(array)[indices] for array in inputs], strict=True):
            np.asarray(result)[...] = moved
    else:
        with operands.call() as call:
            rising = call.scratch(bounds.shape, INT64)  # segments that overlapped would lead the passes astray
            cuda_scan.scan(call, call.input(bounds), rising, reduction_for("max", None, INT64, None, False), False)
            cuts = cuda_sort.Cuts(rising.pointer, rising.size, rising.size + 1)
            source, target = _pair([*map(call.input, inputs)]), _pair([*map(call.output, results.values())])
            cuda_sort.sort_segments(call, inputs[0].size, cuts, order, _payload(inputs), source, target)
    return operands.result("out") if len(results) == 1 else tuple(map(operands.result, results))


@replayed
def topk(
    x: object,
    k: int,
    axis: int | None = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> tuple[Any, Any]:
    """Return the `k` largest elements along an axis, and their int64 indices: the first `k` of a stable sort.

    So among equal elements the lower indices win, and come first. NaN is greater than infinity.

    Args:
        x: Numbers, of any shape.
        k: How many to take, from 0 to the length of the axis.
        axis: The axis to take them along. None takes them from all the elements.
        largest: Whether to take the largest, or else the smallest.
        sorted: Whether the best must come first. If not, the order is not specified, but the same on every run.
        out: A pair of arrays to fill and return.
        stream: The stream to run on. Without it, that of the device arrays.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """
    operands = Operands(device, stream)
    array = numbers(operands, x, "x", any_shape=True)
    axes, order, given = one_axis(array, axis), Order.of(array.dtype, largest), parts(out, "out", "values", "indices")
    k = integer(k, "k", 0, axes.length)
    values = operands.output(given[0], "out[0]", axes.resized(k), array.dtype)
    indices = operands.output(given[1], "out[1]", axes.resized(k), INT64)
    if operands.on_cpu:
        matrix = host_rows(array, axes)
        best = reference.argsort(matrix, order)[:, :k]
        fill_rows(values, axes, np.take_along_axis(matrix, best, 1))
        fill_rows(indices, axes, best)
    else:
        with operands.call() as call:
            source, rows = read(call, array, axes.last), Rows(axes.length, axes.rows)
            targets = written(call, values, axes.last), written(call, indices, axes.last)
            cuda_topk.topk(call, source, rows, k, order, bool(sorted), *targets)
    return operands.result("out[0]"), operands.result("out[1]")


@replayed
def searchsorted(
    a: object, v: object, side: str = "left", *, out: object = None, stream: object = None, device: str = "cuda"
) -> Any:
    """Return the int64 index at which each of `v` would go into the sorted `a`, as `numpy.searchsorted` does.

    `a` has one dimension, in the order that `sort` gives, which is not checked. `v` has any shape. With
    `side="right"`, a value goes after those that equal it.
    """
    choose("side", side, "left", "right")
    operands = Operands(device, stream)
    array, values = numbers(operands, a, "a"), numbers(operands, v, "v", any_shape=True)
    result = operands.output(out, "out", values.shape, INT64)
    if operands.on_cpu:
        np.asarray(result)[...] = reference.searchsorted(np.asarray(array), np.asarray(values), side == "right")
    else:
        with operands.call() as call:
            cuda.searchsorted(call, call.input(array), call.input(values), call.output(result), side == "right")
    return array_or_number(operands, out)


def _inputs(operands: Operands, keys: Array, values: object) -> list[Array]:
    return [keys] if values is None else [keys, matching(operands, values, "values", keys, "keys")]


def _outputs(
    operands: Operands, inputs: list[Array], shape: tuple[int, ...], out: object, indices: bool
) -> dict[str, Array]:
    """Return a sort's results by name."""
    if len(inputs) == 1 and not indices:
        return {"out": operands.output(out, "out", shape, inputs[0].dtype, over="keys")}
    name, dtype = ("indices", INT64) if indices else ("values", inputs[1].dtype)
    first, second = parts(out, "out", "keys", name)
    return {
        "out[0]": operands.output(first, "out[0]", shape, inputs[0].dtype, over="keys"),
        "out[1]": operands.output(second, "out[1]", shape, dtype, over=name),
    }


def _pair(arrays: list[DeviceArray]) -> Pair:
    return arrays[0].pointer, arrays[1].pointer if len(arrays) > 1 else 0


def _payload(inputs: list[Array]) -> int:
    return inputs[1].dtype.itemsize if len(inputs) > 1 else 0
