"""The checks of arguments that every family of kernels makes."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime.array import DeviceArray, as_device_array, is_device_array

Array = NDArray[Any] | DeviceArray


def choose(name: str, value: object, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def integer(value: Any, name: str, least: int, most: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool) or not least <= number <= most:
        raise ArgumentError(f"{name} must be an integer from {least:,} to {most:,}, not {value!r}")
    return number


def host_array(value: object, name: str) -> NDArray[Any]:
    if np.ma.is_masked(value):
        raise ArgumentError(f"{name} has masked values; fill them or drop them")
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ArgumentError(f"{name} is not an array of numbers: {error}") from None


def contiguous(array: Array, name: str) -> Array:
    """A host array may have any strides, since it is copied."""
    if isinstance(array, DeviceArray) and not array.contiguous:
        raise ArgumentError(f"{name} must be C-contiguous, but has strides {array.strides}")
    return array


def given_array(value: object, name: str) -> Array:
    """An array to be filled, so nothing is converted to make one."""
    if is_device_array(value):
        return contiguous(as_device_array(value, name), name)
    if not isinstance(value, np.ndarray):
        raise ArgumentError(f"{name} must be an array, not a {type(value).__name__}")
    return value


def check_fillable(array: Array, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if array.shape != shape or array.dtype != dtype:
        raise ArgumentError(f"{name} must be {dtype} of shape {shape}, not {array.dtype} of shape {array.shape}")
    if array.readonly if isinstance(array, DeviceArray) else not array.flags.writeable:
        raise ArgumentError(f"{name} is read-only")


def overlap(a: Array, b: Array) -> bool:
    if isinstance(a, DeviceArray):
        return isinstance(b, DeviceArray) and a.overlaps(b)
    return isinstance(b, np.ndarray) and np.may_share_memory(a, b)
