"""A call's arrays: checked, viewed in place, and given back as the caller's kind of array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime import interop
from gpukit.runtime.array import Array, DeviceArray, scalar
from gpukit.runtime.call import Call
from gpukit.runtime.checks import find_gpu
from gpukit.runtime.driver import Device
from gpukit.runtime.driver import device as current_gpu
from gpukit.runtime.interop import ANY, library_of
from gpukit.runtime.memory import Cell
from gpukit.runtime.stream import LEGACY, CallOrder, Stream


class Lazy:
    """A result that stands for the array in its `values`, whose length the host must first wait for."""

    @property
    def values(self) -> Any:
        raise NotImplementedError


class Operands:
    """Checks the arrays of one call before anything is launched. Name the inputs first, and then the outputs.

    `device` is `"cuda"`, `"cpu"`, a name such as `"cuda:1"`, or a Device. New results are of the first library among
    the arrays that is PyTorch, CuPy or JAX; else they are DeviceArrays if any array is on a GPU, and else NumPy's.
    """

    on_cpu = on_device = _allocates = False
    _library = ANY
    _gpu: Device | None = None

    def __init__(self, device: object = "cuda", stream: object = None) -> None:
        if type(device) is Device:
            self._gpu = device
        elif type(device) is not str or device != "cuda":
            self._gpu = find_gpu(device)
            self.on_cpu = self._gpu is None
        if self.on_cpu and stream is not None:
            raise ArgumentError('stream has no meaning with device="cpu"')
        self._stream = None if stream is None else Stream.wrap(stream)
        self._arrays: dict[str, Array] = {}
        self._results: dict[str, Any] = {}

    def view(self, value: Any, name: str) -> DeviceArray | None:
        """Return a view of an array that is on a GPU, and count it among the operands. For others, return None."""
        if isinstance(value, Lazy):
            value = value.values
        array = interop.view(value, name, self._stream.handle if self._stream else LEGACY)
        if array is None:
            return None
        if self.on_cpu:
            raise ArgumentError(f'{name} is on the GPU, but device is "cpu"')
        self.on_device, self._gpu, self._arrays[name] = True, self._gpu or array.gpu, array
        if self._library is ANY and array is not value:
            self._library = library_of(type(value))
            if self._library.pools_memory:  # and so it has a current stream, which its users expect work to be on
                self._stream = self._stream or array.stream
        return array

    def input(self, value: object, name: str) -> Array:
        """Return a device array's view, or anything else as a NumPy array. The caller checks its type and shape."""
        self._arrays[name] = array = self.view(value, name) or host_array(value, name)
        return array

    def given(self, out: object, name: str) -> Array | None:
        """Return `out` as an array, for a call that must see its type or shape before `output` can check them."""
        return None if out is None else self._given(out, name)

    def output(self, out: object, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], *, over: str = "") -> Array:
        """Return `out` checked, or a new array. It may share its memory only with the input named `over`, exactly."""
        if out is None:
            return self._new(name, shape, dtype)
        array = self._arrays[name] if name in self._results else self._given(out, name)
        if array.dtype != dtype or (array.shape != shape and (shape or array.size != 1)):
            raise ArgumentError(f"{name} must be {dtype} of shape {shape}, not {array.dtype} of shape {array.shape}")
        check_writable(out, array, name)
        for other_name, other in self._arrays.items():
            if other_name != name and _overlap(array, other) and not (other_name == over and _same(array, other)):
                allowed = f"; it may be {over} itself, but no other part of it" if other_name == over else ""
                raise ArgumentError(f"{name} overlaps {other_name}{allowed}")
        return array

    def call(self, order: CallOrder | None = None) -> Call:
        """Return the Call to enqueue the work in."""
        call = Call(self._stream, self._arrays.values(), self._gpu, order)
        if self._allocates:
            call.stream.refuse_capture("own a new result; give out=")
        return call

    def result(self, name: str) -> Any:
        """Return what the caller gave for that output, or else the new array. Ask after the call has ended."""
        result = self._results[name]
        return result if type(result) is not _New else self._library.adopt(result[0])

    def _given(self, out: object, name: str) -> Array:
        array = self.view(out, name) or out
        if not isinstance(array, (DeviceArray, np.ndarray)):
            raise ArgumentError(f"{name} must be an array, not a {type(out).__name__}")
        self._arrays[name], self._results[name] = array, out
        return array

    def _new(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        made: Any
        if not self.on_device:
            made = np.empty(shape, dtype)
        elif self._library is ANY and not shape and dtype.itemsize <= Cell.BYTES:
            made = scalar(dtype, self._gpu or current_gpu())
        else:
            made = self._library.empty(shape, dtype, self._gpu or current_gpu())
            self._allocates |= not self._library.pools_memory
        self._arrays[name], self._results[name] = interop.view(made, name) or made, _New([made])
        return self._arrays[name]


class _New(tuple[Any]):
    """Holds a result that the caller did not give."""


def check_writable(value: object, array: Array, name: str) -> None:
    """Refuse an array that a kernel may not write, and otherwise tell its library that one will."""
    if array.readonly if isinstance(array, DeviceArray) else not array.flags.writeable:
        raise ArgumentError(f"{name} is read-only")
    if 0 in array.strides and array.size and np.any(np.greater(array.shape, 1) & np.equal(array.strides, 0)):
        raise ArgumentError(f"{name} is broadcast, so its elements share memory")
    if array is not value:
        library_of(type(value)).mark_written(value)


def host_array(value: object, name: str) -> NDArray[Any]:
    if np.ma.is_masked(value):
        raise ArgumentError(f"{name} has masked values; fill them or drop them")
    try:
        return library_of(type(value)).on_host(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ArgumentError(f"{name} is not an array of numbers: {error}") from None


def _overlap(a: Array, b: Array) -> bool:
    if isinstance(a, DeviceArray):
        return isinstance(b, DeviceArray) and a.overlaps(b)
    return isinstance(b, np.ndarray) and np.may_share_memory(a, b)


def _same(a: Array, b: Array) -> bool:
    first, second = (array.pointer if isinstance(array, DeviceArray) else array.ctypes.data for array in (a, b))
    return (first, a.dtype.itemsize) == (second, b.dtype.itemsize) and (a.size == 1 or a.strides == b.strides)
