"""The primitives whose result has a length that depends on the data: checks arguments and chooses the device."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.primitives import cuda, operators, reference
from gpukit.primitives.checks import matching, numbers
from gpukit.primitives.operators import Function
from gpukit.runtime import Array, DeviceArray, Operands, as_device_array, interop
from gpukit.runtime.checks import parts
from gpukit.runtime.operands import Lazy

INT64 = np.dtype(np.int64)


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
            cuda.run_length_encode(call, call.input(array), *map(call.output, (values, lengths, count)))
    return _selected(operands, "out[0]", values, given[0]), _selected(operands, "out[1]", lengths, given[1])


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
            cuda.select(call, call.input(array), on_device, predicate, call.output(result), call.output(count), rest)
    return result


def _selected(operands: Operands, name: str, result: Array, out: object) -> Any:
    if isinstance(result, DeviceArray):
        return Selection(operands.result(name), operands.result("count"))
    start = result[: int(operands.result("count"))]
    return start.copy() if out is None else start
