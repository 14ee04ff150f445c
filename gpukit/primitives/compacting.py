"""The primitives whose result has a length that depends on the data: checks arguments and chooses the device."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.primitives import cuda, operators, reference
from gpukit.primitives.job import Job, parts, returned
from gpukit.primitives.operators import Function
from gpukit.runtime import Call, DeviceArray
from gpukit.runtime.arguments import Array
from gpukit.runtime.array import part

INT64 = np.dtype(np.int64)


@dataclasses.dataclass(frozen=True, eq=False)
class Selection:
    """The first `device_count` elements of `buffer`, both on the device.

    Asking for anything else waits for the count. It then serves as a device array of that length.
    """

    buffer: DeviceArray
    device_count: DeviceArray

    @functools.cached_property
    def count(self) -> int:
        return int(self.device_count)

    @property
    def values(self) -> DeviceArray:
        return part(self.buffer, 0, self.count)

    @property
    def shape(self) -> tuple[int]:
        return (self.count,)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self.values.__cuda_array_interface__

    def __len__(self) -> int:
        return self.count

    def numpy(self) -> NDArray[Any]:
        return self.values.numpy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.values.__array__(dtype, copy)


def select(x: object, flags: object, *, out: object = None, stream: object = None, device: str = "cuda") -> Any:
    """The elements of `x` that are flagged, in order: a NumPy array, or a Selection on the device.

    Args:
        x: One dimension of numbers.
        flags: An array as long as `x`, not zero where an element is kept; or a CUDA expression in `x`, or a Function.
        out: An array like `x`, whose start is filled. The rest is left undefined. It may be `x`.
        stream: The stream to run on. Without it, that of the device arrays.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """
    result, count = _split(x, flags, out, Job(device, stream), rest=False)
    return _start(result, count, out)


def partition(
    x: object, flags: object, *, out: object = None, stream: object = None, device: str = "cuda"
) -> tuple[Any, Any]:
    """The flagged elements and then the others, both in order, and the number flagged.

    The arguments are those of `select`. If the elements are on the device, so is the number; `int()` waits for it.
    """
    result, count = _split(x, flags, out, Job(device, stream), rest=True)
    return returned(out, result), count if isinstance(result, DeviceArray) else int(count)


def run_length_encode(x: object, *, out: object = None, stream: object = None, device: str = "cuda") -> tuple[Any, Any]:
    """The first element of each run of equal ones, and the runs' lengths as int64: NumPy arrays, or two Selections.

    Each NaN is a run of its own. `out` is a pair of arrays as long as `x`, and the first may be `x`.
    """
    job = Job(device, stream)
    array = job.input(x, "x")
    given = parts(out, "out", "values", "lengths")
    values = job.output(given[0], "out[0]", array.shape, array.dtype, over="x")
    lengths = job.output(given[1], "out[1]", array.shape, INT64)
    if job.on_cpu:
        found = reference.run_length_encode(np.asarray(array))
        count: Array = np.array(found[0].size)
        np.asarray(values)[: int(count)], np.asarray(lengths)[: int(count)] = found
    else:
        with job.call() as call:
            count = _counter(call, job)
            cuda.run_length_encode(call, call.input(array), *map(call.output, (values, lengths, count)))
    return _start(values, count, given[0]), _start(lengths, count, given[1])


def _split(x: object, flags: object, out: object, job: Job, *, rest: bool) -> tuple[Array, Array]:
    array = job.input(x, "x")
    if isinstance(flags, (str, Function)):
        tested, predicate = None, operators.function(flags, "flags", job.on_cpu)
    elif callable(flags):
        raise ArgumentError("flags is a Python function; give Function(expression, cpu=...), with its CUDA text")
    else:
        tested, predicate = job.input(flags, "flags", like="x"), operators.NONZERO
    result = job.output(out, "out", array.shape, array.dtype, over="x")
    if job.on_cpu:
        parted, kept = reference.partition(
            np.asarray(array), np.asarray(array if tested is None else tested), predicate
        )
        filled = slice(None if rest else kept)
        np.asarray(result)[filled] = parted[filled]
        return result, np.array(kept)
    with job.call() as call:
        count = _counter(call, job)
        on_device = None if tested is None else call.input(tested)
        cuda.select(call, call.input(array), on_device, predicate, call.output(result), call.output(count), rest)
    return result, count


def _counter(call: Call, job: Job) -> Array:
    return call.scalar(INT64) if job.on_device else np.empty((), INT64)


def _start(result: Array, count: Array, out: object) -> Any:
    if isinstance(result, DeviceArray):
        assert isinstance(count, DeviceArray)
        return Selection(result, count)
    return result[: int(count)].copy() if out is None else result[: int(count)]
