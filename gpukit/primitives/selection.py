"""The primitives whose result has a length that depends on the data: checks arguments and chooses the device."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.primitives import cuda_scan, cuda_select, operators, reference
from gpukit.primitives.checks import INT64, matching, numbers
from gpukit.primitives.operators import Function, Operator
from gpukit.runtime import Array, DeviceArray, Operands, as_device_array, interop
from gpukit.runtime.checks import parts
from gpukit.runtime.operands import Lazy


@dataclasses.dataclass(frozen=True, eq=False)
class Selection(Lazy):
    """The first `device_count` elements of `buffer`. Both are on the device, as arrays of the caller's kind.

    Asking for anything else waits for the count. It then serves as a device array of that length.
    """

    buffer: Any
    device_count: Any

    @property
    def count(self) -> int:
        return int(self.device_count)

    @property
    def values(self) -> Any:
        return interop.head(self.buffer, self.count)

    @property
    def shape(self) -> tuple[int]:
        return (self.count,)

    @property
    def dtype(self) -> np.dtype[Any]:
        return as_device_array(self.buffer).dtype

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return as_device_array(self.values).__cuda_array_interface__

    def __dlpack_device__(self) -> Any:
        return self.buffer.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        return self.values.__dlpack__(**options)

    def __repr__(self) -> str:
        return f"Selection({self.values!r})"

    def __len__(self) -> int:
        return self.count

    def numpy(self) -> NDArray[Any]:
        return interop.to_host(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return as_device_array(self.values).__array__(dtype, copy)


def select(x: object, flags: object, *, out: object = None, stream: object = None, device: str = "cuda") -> Any:
    """Return the flagged elements of `x`, in order: a NumPy array, or a Selection on the device.

    Args:
        x: One dimension of numbers.
        flags: An array as long as `x`, not zero where an element is kept; or a CUDA expression in `x`, or a Function.
        out: An array like `x`, whose start is filled. The rest is left undefined. It may be `x`.
        stream: The stream to run on. Without it, that of the device arrays.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """
    operands = Operands(device, stream)
    return _selected(operands, "out", _split(x, flags, out, operands, rest=False), out)


def partition(
    x: object, flags: object, *, out: object = None, stream: object = None, device: str = "cuda"
) -> tuple[Any, Any]:
    """Return the flagged elements and then the others, both in order, and the number flagged.

    The arguments are those of `select`. If the elements are on the device, so is the number; `int()` waits for it.
    """
    operands = Operands(device, stream)
    result, count = _split(x, flags, out, operands, rest=True), operands.result("count")
    return operands.result("out"), count if isinstance(result, DeviceArray) else int(count)


def run_length_encode(x: object, *, out: object = None, stream: object = None, device: str = "cuda") -> tuple[Any, Any]:
    """Return the first element of each run of equal ones, and its int64 length, as NumPy arrays or Selections.

    Each NaN is a run of its own. `out` is a pair of arrays as long as `x`, and the first may be `x`.
    """
    operands = Operands(device, stream)
    array = numbers(operands, x, "x")
    given = parts(out, "out", "values", "lengths")
    values = operands.output(given[0], "out[0]", array.shape, array.dtype, over="x")
    lengths = operands.output(given[1], "out[1]", array.shape, INT64)
    count = operands.output(None, "count", (), INT64)
    if operands.on_cpu:
        found = reference.run_length_encode(np.asarray(array))
        np.asarray(count)[...] = size = found[0].size
        np.asarray(values)[:size], np.asarray(lengths)[:size] = found
    else:
        with operands.call() as call:
            targets = call.output(values), call.output(lengths), call.output(count)
            cuda_select.run_length_encode(call, call.input(array), *targets)
    return _selected(operands, "out[0]", values, given[0]), _selected(operands, "out[1]", lengths, given[1])


def reduce_by_key(
    keys: object,
    values: object,
    op: str | Operator = "add",
    *,
    transform: str | Function | None = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> tuple[Any, Any]:
    """Return the first key of each run of equal ones, and the total of its `values`, as NumPy arrays or Selections.

    Only neighbours form a run, so sort the pairs first for one total a key. Each NaN is a run of its own. `out` is a
    pair of arrays as long as `keys`, and the first may be `keys`. The other arguments are those of `segmented_reduce`.
    """
    operands = Operands(device, stream)
    array = numbers(operands, keys, "keys")
    items, given = matching(operands, values, "values", array, "keys"), parts(out, "out", "keys", "totals")
    reduction = operators.checked_reduction(
        operands, items, op, transform, dtype, given[1], indexed=True, out_name="out[1]"
    )
    heads = operands.output(given[0], "out[0]", array.shape, array.dtype, over="keys")
    totals = operands.output(given[1], "out[1]", array.shape, reduction.result)
    count = operands.output(None, "count", (), INT64)
    if operands.on_cpu:
        found, lengths = reference.run_length_encode(np.asarray(array))
        np.asarray(count)[...] = size = found.size
        np.asarray(heads)[:size] = found
        np.asarray(totals)[:size] = reference.segmented_reduce(
            np.asarray(items), np.append(0, lengths.cumsum()), reduction
        )
    else:
        with operands.call() as call:
            offsets, runs = call.scratch((array.size + 1,), INT64), call.output(count)
            cuda_select.run_length_encode(call, call.input(array), call.output(heads), offsets, runs, starts=True)
            cuda_scan.segmented_reduce(call, call.input(items), offsets, call.output(totals), reduction, runs)
    return _selected(operands, "out[0]", heads, given[0]), _selected(operands, "out[1]", totals, given[1])


def unique(
    x: object,
    *,
    return_inverse: bool = False,
    return_counts: bool = False,
    out: object = None,
    stream: object = None,
    device: str = "cuda",
) -> Any:
    """Return the distinct elements of `x` in rising order, as `numpy.unique` does: a NumPy array, or a Selection.

    All NaNs count as one element, and so do the two zeros, as 0.0.

    Args:
        x: Numbers, of any shape.
        return_inverse: Whether to return next, in the shape of `x`, each element's int64 index among the distinct ones.
        return_counts: Whether to return last how often each distinct element occurs, as int64.
        out: An array for each result, in a tuple if there are several. Those for the elements and the counts have one
            dimension, with room for all of `x`.
        stream: The stream to run on. Without it, that of the device arrays.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """
    operands = Operands(device, stream)
    array = numbers(operands, x, "x", any_shape=True)
    wanted = list(itertools.compress(("values", "inverse", "counts"), (True, return_inverse, return_counts)))
    given = dict(zip(wanted, parts(out, "out", *wanted) if len(wanted) > 1 else [out], strict=True))
    names = {what: f"out[{i}]" if len(wanted) > 1 else "out" for i, what in enumerate(wanted)}
    kinds = {"values": ((array.size,), array.dtype), "inverse": (array.shape, INT64), "counts": ((array.size,), INT64)}
    results = {what: operands.output(given[what], names[what], *kinds[what]) for what in wanted}
    count = operands.output(None, "count", (), INT64)
    if operands.on_cpu:
        found = dict(zip(kinds, reference.unique(np.asarray(array)), strict=True))
        np.asarray(count)[...] = size = found["values"].size
        for what, result in results.items():
            np.asarray(result)[... if what == "inverse" else slice(size)] = found[what]
    else:
        with operands.call() as call:
            to = {what: call.output(result) for what, result in results.items()}
            cuda_select.unique(
                call, call.input(array), to["values"], to.get("inverse"), to.get("counts"), call.output(count)
            )
    returned = tuple(
        operands.result(name) if what == "inverse" else _selected(operands, name, results[what], given[what])
        for what, name in names.items()
    )
    return returned if len(returned) > 1 else returned[0]


def _split(x: object, flags: object, out: object, operands: Operands, *, rest: bool) -> Array:
    array = numbers(operands, x, "x")
    if isinstance(flags, (str, Function)):
        tested, predicate = None, operators.function(flags, "flags", operands.on_cpu)
    elif callable(flags):
        raise ArgumentError("flags is a Python function; give Function(expression, cpu=...), with its CUDA text")
    else:
        tested, predicate = matching(operands, flags, "flags", array, "x"), operators.NONZERO
    result = operands.output(out, "out", array.shape, array.dtype, over="x")
    count = operands.output(None, "count", (), INT64)
    if operands.on_cpu:
        flagged = np.asarray(array if tested is None else tested)
        parted, np.asarray(count)[...] = reference.partition(np.asarray(array), flagged, predicate)
        filled = slice(None if rest else int(count))
        np.asarray(result)[filled] = parted[filled]
    else:
        with operands.call() as call:
            on_device = None if tested is None else call.input(tested)
            targets = call.output(result), call.output(count)
            cuda_select.select(call, call.input(array), on_device, predicate, *targets, rest)
    return result


def _selected(operands: Operands, name: str, result: Array, out: object) -> Any:
    if isinstance(result, DeviceArray):
        return Selection(operands.result(name), operands.result("count"))
    start = result[: int(operands.result("count"))]
    return start.copy() if out is None else start
