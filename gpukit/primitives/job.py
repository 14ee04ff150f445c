"""The checks that every primitive makes of its arrays, and where its results go."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpukit import runtime
from gpukit.errors import ArgumentError
from gpukit.runtime import Call, DeviceArray
from gpukit.runtime.arguments import Array, check_fillable, choose, given_array, host_array, overlap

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


def parts(out: object, name: str, *meanings: str) -> tuple[object, ...]:
    """The `out` of an operation with several results."""
    if out is None:
        return (None,) * len(meanings)
    if not isinstance(out, (tuple, list)) or len(out) != len(meanings):
        raise ArgumentError(f"{name} must be a tuple of {len(meanings)}: {', '.join(meanings)}")
    return tuple(out)


class Job:
    """The arrays of one call. Name the inputs first, and then the outputs."""

    def __init__(self, device: str, stream: object) -> None:
        choose("device", device, "cuda", "cpu")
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
        array = self.any_input(value, name)
        if array.dtype not in _NUMBERS and array.dtype != bool:
            raise ArgumentError(f"{name} must hold {_KINDS}, not {array.dtype}")
        if array.ndim != 1 and not any_shape:
            raise ArgumentError(f"{name} must have one dimension, not the shape {array.shape}")
        if like and array.size != self._arrays[like].size:
            raise ArgumentError(f"{name} has {array.size:,} elements, but {like} has {self._arrays[like].size:,}")
        return array

    def any_input(self, value: object, name: str) -> Array:
        """An array whose type and shape the caller checks."""
        self._arrays[name] = self._given(value, name) if runtime.is_device_array(value) else host_array(value, name)
        return self._arrays[name]

    def to_fill(self, out: object, name: str) -> Array | None:
        """`out` as an array, for a call that needs its type before `output` can check it."""
        return None if out is None else self._given(out, name)

    def output(self, out: object, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], *, over: str = "") -> Array:
        """`out` checked, or a new array. It may be the very memory of the input named `over`, and of no other."""
        if out is None:
            return runtime.empty(shape, dtype) if self.on_device else np.empty(shape, dtype)
        array = self._given(out, name)
        is_scalar = not shape and array.size == 1 and array.dtype == dtype  # of any number of dimensions
        check_fillable(array, name, array.shape if is_scalar else shape, dtype)
        for other_name, other in self._arrays.items():
            if overlap(array, other) and not (other_name == over and _layout(array) == _layout(other)):
                allowed = f"; it may be {over} itself, but no other part of it" if other_name == over else ""
                raise ArgumentError(f"{name} overlaps {other_name}{allowed}")
        self._arrays[name] = array
        return array

    def call(self) -> Call:
        return Call(self._stream, self._arrays.values())

    def _given(self, value: object, name: str) -> Array:
        if self.on_cpu and runtime.is_device_array(value):
            raise ArgumentError(f'{name} is on the GPU, but device is "cpu"')
        return given_array(value, name)


def returned(out: object, array: Array) -> Any:
    """The caller's own object, if one was given to be filled."""
    return array if out is None else out


def _layout(array: Array) -> tuple[int, int, tuple[int, ...]]:
    address = array.pointer if isinstance(array, DeviceArray) else array.ctypes.data
    return address, array.dtype.itemsize, array.strides if array.size > 1 else ()
