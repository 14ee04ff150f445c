"""The checks that the primitives make of their arrays, beyond those of Operands."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpukit.errors import ArgumentError
from gpukit.runtime import Array, Operands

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


def numbers(operands: Operands, value: object, name: str, *, any_shape: bool = False) -> Array:
    """Return an input of numbers or bools, which has one dimension unless it may have `any_shape`."""
    array = operands.input(value, name)
    if array.dtype not in _NUMBERS and array.dtype != bool:
        raise ArgumentError(f"{name} must hold {_KINDS}, not {array.dtype}")
    if array.ndim != 1 and not any_shape:
        raise ArgumentError(f"{name} must have one dimension, not the shape {array.shape}")
    return array


def matching(operands: Operands, value: object, name: str, other: Array, other_name: str) -> Array:
    """Return an input that has an element for each of `other`'s."""
    array = numbers(operands, value, name)
    if array.size != other.size:
        raise ArgumentError(f"{name} has {array.size:,} elements, but {other_name} has {other.size:,}")
    return array
