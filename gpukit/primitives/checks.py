"""The checks that the primitives make of their arrays, beyond those of Operands."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpukit.errors import ArgumentError
from gpukit.runtime import Array, Operands
from gpukit.runtime.dtypes import as_dtype, is_bfloat16

INT64 = np.dtype(np.int64)

_NUMBERS = frozenset(map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]))
_KINDS = "bool, integers of 8 to 64 bits, bfloat16, float16, float32 or float64"


def number_type(dtype: DTypeLike, name: str) -> np.dtype[Any]:
    checked = as_dtype(dtype, name)
    if checked not in _NUMBERS and not is_bfloat16(checked):
        raise ArgumentError(f"{name} must be one of {_KINDS}, not {checked}")
    return checked


def numbers(operands: Operands, value: object, name: str, *, any_shape: bool = False) -> Array:
    """Return an input of numbers or bools, which has one dimension unless it may have `any_shape`."""
    array = operands.input(value, name)
    if array.dtype not in _NUMBERS and not is_bfloat16(array.dtype):
        raise ArgumentError(f"{name} must hold {_KINDS}, not {array.dtype}")
    if array.ndim != 1 and not any_shape:
        raise ArgumentError(f"{name} must have one dimension, not the shape {array.shape}")
    return array


def matching(operands: Operands, value: object, name: str, other: Array, other_name: str) -> Array:
    """Return an input that has an element for each of `other`'s."""
    array = numbers(operands, value, name, any_shape=other.ndim != 1)
    if array.size != other.size:
        raise ArgumentError(f"{name} has {array.size:,} elements, but {other_name} has {other.size:,}")
    if array.shape != other.shape:
        raise ArgumentError(f"{name} has the shape {array.shape}, but {other_name} has {other.shape}")
    return array


def offsets_into(operands: Operands, value: object, n: int) -> Array:
    """Return the offsets of segments among `n` elements. Their values are checked if they are on the host."""
    offsets = numbers(operands, value, "offsets")
    if not offsets.size:
        raise ArgumentError("offsets is empty, but needs one element more than there are segments")
    if offsets.dtype.kind not in "iu":
        raise ArgumentError(f"offsets must hold integers, not {offsets.dtype}")
    if isinstance(offsets, np.ndarray):
        if (falls := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
            raise ArgumentError(f"offsets must not decrease, but does at index {falls[0] + 1}")
        if int(offsets[0]) < 0 or int(offsets[-1]) > n:
            raise ArgumentError(f"offsets runs from {offsets[0]} to {offsets[-1]}, but x has {n:,} elements")
    return offsets


def array_or_number(operands: Operands, out: object) -> Any:
    """Return a call's one result. As in NumPy, a new one on the host that has no axis is a number."""
    result = operands.result("out")
    return result[()] if out is None and isinstance(result, np.ndarray) and not result.ndim else result
