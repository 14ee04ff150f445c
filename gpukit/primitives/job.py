"""The checks that every primitive makes of its arrays, and where its results go."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit import runtime
from gpukit.errors import ArgumentError
from gpukit.runtime import Call, DeviceArray

Array = NDArray[Any] | DeviceArray

_NUMBERS = frozenset(map(np.dtype, ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]))
_KINDS = "integers of 8 to 64 bits, float32 or float64"


def number_type(dtype: DTypeLike, name: str) -> np.dtype[Any]:
    try:
        checked = np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{name}: {error}") from None
    if checked not in _NUMBERS:
        raise ArgumentError(f"{name} must be one of the {_KINDS}, not {checked}")
    return checked


def pair(out: object, first: str, second: str) -> tuple[Any, Any]:
    """The `out` of an operation that has two results."""
    if out is None:
        return None, None
    if not isinstance(out, (tuple, list)) or len(out) != 2:
        raise ArgumentError(f"out must be a pair of arrays, for the {first} and the {second}")
    return out[0], out[1]


class Job:
    """The arrays of one call. Name the inputs first, and then the outputs."""

    def __init__(self, device: str, stream: object) -> None:
        if not isinstance(device, str) or device not in ("cuda", "cpu"):
            raise ArgumentError(f"device must be 'cuda' or 'cpu', not {device!r}")
        self.on_cpu, self._stream = device == "cpu", stream
        if self.on_cpu and stream is not None:
            raise ArgumentError('stream has no meaning with device="cpu"')
        self._arrays: dict[str, Array] = {}

    @property
    def on_device(self) -> bool:
        """Whether any array is on the GPU, so that new results go there too."""
        return any(isinstance(array, DeviceArray) for array in self._arrays.values())

    def input(self, value: object, name: str, *, any_shape: bool = False, like: str | None = None) -> Array:
        """An array of numbers or bools, with one dimension unless `any_shape`, and as long as the one named `like`."""
        array = self._view(value, name) if runtime.is_device_array(value) else _host(value, name)
        if array.dtype not in _NUMBERS and array.dtype != bool:
            raise ArgumentError(f"{name} must hold {_KINDS}, not {array.dtype}")
        if array.ndim != 1 and not any_shape:
            raise ArgumentError(f"{name} must have one dimension, not the shape {array.shape}")
        if like and array.size != self._arrays[like].size:
            raise ArgumentError(f"{name} has {array.size:,} elements, but {like} has {self._arrays[like].size:,}")
        self._arrays[name] = array
        return array

    def output(self, out: object, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], *, over: str = "") -> Array:
        """`out` checked, or a new array. It may be the very memory of the input named `over`, and of no other."""
        array: Array
        if out is None:
            return runtime.empty(shape, dtype) if self.on_device else np.empty(shape, dtype)
        if runtime.is_device_array(out):
            array = view = self._view(out, name)
            writable = not view.readonly
        elif isinstance(out, np.ndarray):
            array, writable = out, out.flags.writeable
        else:
            raise ArgumentError(f"{name} must be an array, not a {type(out).__name__}")
        if array.dtype != dtype or (array.shape != shape and (shape or array.size != 1)):
            raise ArgumentError(f"{name} must be {dtype} of shape {shape}, not {array.dtype} of shape {array.shape}")
        if not writable:
            raise ArgumentError(f"{name} is read-only")
        for other_name, other in self._arrays.items():
            if _overlap(array, other) and not (other_name == over and _layout(array) == _layout(other)):
                allowed = f"; it may be {over} itself, but no other part of it" if other_name == over else ""
                raise ArgumentError(f"{name} overlaps {other_name}{allowed}")
        self._arrays[name] = array
        return array

    def call(self) -> Call:
        return Call(self._stream, self._arrays.values())

    def _view(self, value: object, name: str) -> DeviceArray:
        if self.on_cpu:
            raise ArgumentError(f'{name} is on the GPU, but device is "cpu"')
        array = runtime.as_device_array(value, name)
        if not array.contiguous:
            raise ArgumentError(f"{name} must be C-contiguous, but has strides {array.strides}")
        return array


def returned(out: object, array: Array) -> Any:
    """The caller's own object, if one was given to be filled."""
    return array if out is None else out


def _host(value: object, name: str) -> NDArray[Any]:
    if not isinstance(value, (list, tuple, range)) and np.ma.is_masked(value):
        raise ArgumentError(f"{name} has masked values; fill them or drop them")
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ArgumentError(f"{name} is not an array of numbers: {error}") from None


def _overlap(a: Array, b: Array) -> bool:
    if isinstance(a, DeviceArray):
        return isinstance(b, DeviceArray) and a.overlaps(b)
    return isinstance(b, np.ndarray) and np.may_share_memory(a, b)


def _layout(array: Array) -> tuple[int, int, tuple[int, ...]]:
    address = array.pointer if isinstance(array, DeviceArray) else array.ctypes.data
    return address, array.dtype.itemsize, array.strides if array.size > 1 else ()
